"""The raw score of `passphrase`: subsequence DTW on WCCN frames, plus masked spectral distances.

The formulas are in docs/passphrase.md.
"""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Mask, Ragged, sample_evenly
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.utterances import Item, Recording
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.kernels import dtw
from pylsaspk.kernels.acoustic import masking
from pylsaspk.kernels.dtw.options import SearchOptions
from pylsaspk.kernels.dtw.templates import align_speaker_utterances, find_median_utterances
from pylsaspk.kernels.similarity.search import select_top_k
from pylsaspk.methods.audio.alignment import AlignmentExplanation, explain_path
from pylsaspk.methods.audio.whitening import fit_whitening, whiten_frames
from pylsaspk.methods.base import Method, SpeakerFeatures

#: The asymmetric step counts each query frame once, so the distance does not favor short matches.
#: The penalty is added to each step that deviates from the query's speaking rate.
SEARCH_OPTIONS = SearchOptions(step="asymmetric", penalty=0.25, normalize=True)
#: The fraction of a template's variance that adds to a squared distance. Warping absorbs the rest.
TEMPLATE_VARIANCE_WEIGHT = 0.8
#: WCCN is fitted on at most this many background speakers. More would not change the estimate.
MAX_WHITENING_SPEAKERS = 512
#: Weights of the `masking.SpectralDistances`. The mean and slope distances enter as reciprocals,
#: because a small value is strong evidence, whereas a large one may be due to the microphone.
SHAPE_WEIGHT, MEAN_WEIGHT, SLOPE_WEIGHT = 0.3, 0.15, 0.065
#: Added to those distances, so the reciprocals are finite for a copy of an enrollment utterance.
MEAN_OFFSET, SLOPE_OFFSET = 0.1, 0.05
#: A mean spectrum changes with the handset and the vocal effort, but it is robust to noise that
#: masks single frames. So its terms have this weight plus the masked fraction of the test.
CLEAN_TEST_WEIGHT = 0.5
#: `nearest` rescores this many candidates for each model that it returns.
CANDIDATES_PER_RESULT = 8

_FRAMES_PER_CHUNK = 4096
_TRIALS_PER_CHUNK = 4096


@dataclass(frozen=True)
class WhitenedDtw(Method):
    """Scores by the negated DTW distance between whitened frames, plus spectral similarity terms.

    Models and tests have the Ragged column ``frames``. Models also have ``noise``, the
    within-class variance of a template frame after averaging. If the input is audio and the front
    end is a `Spectrogram`, both also have ``powers`` and ``noise_powers``.

    Attributes:
        cepstra: The front end. Format-1 model files use `Cepstra`.
        search: Whether to use subsequence DTW instead of aligning the whole test.
        weights_by_noise: Whether the weight of the mean and slope distances rises with the test's
            column ``masked_fraction``. Format-2 model files use the default, a weight of 1.
    """

    cepstra: Cepstra | Spectrogram
    search: bool = False
    weights_by_noise: bool = False

    @property
    def front_end(self) -> Cepstra | Spectrogram:
        return self.cepstra

    @property
    def text_dependent(self) -> bool:
        return True

    @property
    def allows_for_noise(self) -> bool:
        return isinstance(self.cepstra, Spectrogram)

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        sample = background.take(sample_evenly(len(background), MAX_WHITENING_SPEAKERS))
        frames = self._compute_frames(_drop_noise_margins(sample.features))
        return fit_whitening(frames, sample.rows, workers)

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        column = _get_frame_column_name(speakers.features)

        def enroll_chunk(span: slice) -> Batch:
            chunk = speakers.take(np.arange(span.start, span.stop))
            features, speaker_rows = _drop_noise_margins(chunk.features), chunk.rows
            frames = whiten_frames(self._compute_frames(features), state)
            if self.search:
                in_phrase = _find_phrase_frames(frames, speaker_rows)
                features = Batch(
                    **features.columns | {column: features[column].filter_values(in_phrase)}
                )
                frames = whiten_frames(self._compute_frames(features), state)
            templates = _build_templates(frames, features, speaker_rows)
            return Batch(**templates, noise=state["noise"] / speaker_rows.lengths)

        frame_counts = np.diff(speakers.features[column].offsets[speakers.offsets])
        return threads.map_row_chunks(enroll_chunk, frame_counts, _FRAMES_PER_CHUNK, workers)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        def prepare_chunk(span: slice) -> Batch:
            rows = np.arange(span.start, span.stop)
            chunk = features if len(rows) == len(features) else features.take(rows)
            frames = whiten_frames(self._compute_frames(chunk), state)
            if "spectra" not in chunk.columns:
                return Batch(frames=frames)
            tests = Batch(**_make_spectral_columns(frames, chunk["spectra"].values, chunk["noise"]))
            if not self.weights_by_noise:
                return tests
            return Batch(**tests.columns, masked_fraction=masking.compute_masked_fractions(tests))

        frame_counts = features[_get_frame_column_name(features)].lengths
        return threads.map_row_chunks(prepare_chunk, frame_counts, _FRAMES_PER_CHUNK, workers)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        frames, templates = tests["frames"], models["frames"]
        if not self.search:
            distances = dtw.pairs(frames, templates, j, i, normalize=True, workers=workers)
            return -_compensate_averaging(distances, state, models["noise"][i])
        scores = np.empty(len(i))
        # Sorted by length and test, a chunk's trials fill the SIMD lanes and fit in the cache.
        order = np.argsort(frames.lengths[j] * len(frames) + j, kind="stable")

        def score_chunk(span: slice) -> None:
            trials = order[span]
            scores[trials] = self._score_subsequences(state, models, tests, i[trials], j[trials])

        threads.map_chunks(
            score_chunk, threads.split_range_evenly(len(i), _TRIALS_PER_CHUNK, workers), workers
        )
        return scores

    def nearest(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        """Find each test's `k` best models among candidates from a search at half the frame rate.

        The result is approximate. A model that the first pass misses has a low rank, so the mean
        of the top cohort scores changes little.
        """
        candidate_count = CANDIDATES_PER_RESULT * k
        if not self.search or len(models) < 2 * candidate_count:
            return super().nearest(state, models, tests, k, workers)
        templates, frames = _decimate_frames(models["frames"]), _decimate_frames(tests["frames"])

        def search_chunk(span: slice) -> tuple[Indices, Floats]:
            rows = np.arange(span.start, span.stop)
            i, j = np.tile(np.arange(len(models)), len(rows)), rows.repeat(len(models))
            matches = dtw.search_pairs(templates, frames, i, j, workers=1, **SEARCH_OPTIONS)
            coarse_scores = -matches.distances.reshape(len(rows), -1)
            candidates = np.sort(select_top_k(coarse_scores, candidate_count)[0])
            i, j = candidates.ravel(), rows.repeat(candidate_count)
            scores = self._score_subsequences(state, models, tests, i, j)
            columns, top_scores = select_top_k(scores.reshape(candidates.shape), k)
            return np.take_along_axis(candidates, columns, axis=1), top_scores

        spans = threads.split_range_evenly(len(tests), _TRIALS_PER_CHUNK // len(models), workers)
        indices, scores = zip(*threads.map_chunks(search_chunk, spans, workers), strict=True)
        return np.concatenate(indices), np.concatenate(scores)

    def explain(self, state: State, model: Batch, item: Item) -> AlignmentExplanation:
        features = self.cepstra.extract([item])  # type: ignore[list-item]
        test, template = self.prepare(state, features, 1)["frames"][0], model["frames"][0]
        seconds = self.cepstra.compute_frame_times(item) if isinstance(item, Recording) else None
        if self.search:
            matches = dtw.search_paths([template], [test], [0], [0], **SEARCH_OPTIONS)
            distance = float(matches.distances[0])
            path = np.column_stack((matches.frames[0], np.arange(len(template))))
        else:
            distance, path = dtw.align(test, template, normalize=True)
        return explain_path(test, template, distance, path, seconds)

    def check(self, state: State, models: Batch) -> None:
        if "powers" in models.columns:
            masking.get_kernel_arrays(models)

    def _compute_frames(self, features: Batch) -> Ragged:
        """Return the cepstra of audio input, or feature matrices unchanged."""
        if isinstance(self.cepstra, Spectrogram) and "spectra" in features.columns:
            return self.cepstra.compute_cepstra(features["spectra"])
        frames: Ragged = features["frames"]
        return frames

    def _score_subsequences(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices
    ) -> Floats:
        """Score each template ``i[k]`` against its best-matching subsequence of test ``j[k]``."""
        templates, template_variances = models["frames"], models["noise"][i]
        matches = dtw.search_paths(templates, tests["frames"], i, j, workers=1, **SEARCH_OPTIONS)
        if "powers" not in models.columns:
            return -_compensate_averaging(matches.distances, state, template_variances)
        spectral = masking.compare_spectra(models, tests, i, j, matches.frames)
        distances = matches.distances - spectral.cost_reduction
        similarities = MEAN_WEIGHT / (spectral.mean_distance + MEAN_OFFSET)
        similarities += SLOPE_WEIGHT / (spectral.slope_distance + SLOPE_OFFSET)
        if self.weights_by_noise:
            similarities *= CLEAN_TEST_WEIGHT + tests["masked_fraction"][j]
        scores: Floats = (
            similarities
            - SHAPE_WEIGHT * spectral.shape_distance
            - _compensate_averaging(distances, state, template_variances)
        )
        return scores


def _drop_noise_margins(features: Batch) -> Batch:
    """Drop the margin frames that only a test needs. In a template they would add noise."""
    if "spectra" not in features.columns:
        return features
    spectra = features["spectra"].filter_values(features["heard"].values)
    return Batch(spectra=spectra, noise=features["noise"])


def _find_phrase_frames(utterances: Ragged, speaker_rows: Ragged) -> Mask:
    """Mark the subsequence of each utterance that matches its speaker's median-length utterance.

    One frame is added on each side. This excludes breaths, clicks and words around the phrase.
    """
    queries = find_median_utterances(utterances, speaker_rows, upper=False)
    matches = dtw.search_pairs(
        utterances, utterances, queries, speaker_rows.values, workers=1, **SEARCH_OPTIONS
    )
    rows, frame_indices = utterances.row_indices, _get_frame_indices(utterances)
    return (frame_indices >= matches.starts[rows] - 1) & (frame_indices <= matches.ends[rows])


def _build_templates(
    frames: Ragged, features: Batch, speaker_rows: Ragged
) -> dict[str, Floats | Ragged]:
    """Average each speaker's aligned frames and, for audio, their log spectra and log noise."""
    if "spectra" not in features.columns:
        return {"frames": align_speaker_utterances(frames, speaker_rows, 1)[1]}
    # The spectra get zero weight in the distance, so they are warped along the frames' path.
    feature_count = frames.values.shape[1]
    stacked = Ragged(np.hstack((frames.values, features["spectra"].values)), frames.offsets)
    weights = np.arange(stacked.values.shape[1]) < feature_count
    _, averages = align_speaker_utterances(stacked, speaker_rows, 1, weights=weights)
    templates, log_powers = np.hsplit(averages.values, [feature_count])
    noise_sums = np.add.reduceat(features["noise"], speaker_rows.offsets[:-1])
    log_noise = noise_sums / speaker_rows.lengths[:, None]
    return _make_spectral_columns(Ragged(templates.copy(), averages.offsets), log_powers, log_noise)


def _compensate_averaging(distances: Floats, state: State, template_variances: Floats) -> Floats:
    """Add back the variance that averaging removed, so one threshold fits any enrollment size."""
    removed_variances = TEMPLATE_VARIANCE_WEIGHT * (state["noise"] - template_variances)
    compensated: Floats = np.sqrt(np.square(distances, dtype=np.float64) + removed_variances)
    return compensated


def _get_frame_indices(utterances: Ragged) -> Indices:
    """Return each frame's index within its utterance."""
    return np.arange(len(utterances.values)) - utterances.offsets[:-1].repeat(utterances.lengths)


def _decimate_frames(utterances: Ragged) -> Ragged:
    return utterances.filter_values(_get_frame_indices(utterances) % 2 == 0)


def _get_frame_column_name(features: Batch) -> str:
    return "spectra" if "spectra" in features.columns else "frames"


def _make_spectral_columns(
    frames: Ragged, log_powers: Floats, log_noise: Floats
) -> dict[str, Floats | Ragged]:
    return {
        "frames": frames,
        "powers": Ragged(np.exp(log_powers), frames.offsets),
        "noise_powers": np.exp(log_noise, dtype=np.float32),
    }
