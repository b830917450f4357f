"""The method `aann`: an auto-associative neural network (autoencoder) per speaker."""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.core.progress import track_progress
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels.acoustic import networks
from pylsaspk.methods.audio import frames
from pylsaspk.methods.audio.chosen_words import restrict_to_words
from pylsaspk.methods.base import Method, SpeakerFeatures
from pylsaspk.methods.cohort import Cohort

MAX_UNITS = 1024
#: The scaler and each network are fitted on at most this many frames.
MAX_TRAINING_FRAMES = 20_000
#: Standardized features are clipped to this magnitude, so float32 cannot overflow.
MAX_Z_SCORE = 1e4
_NETWORKS_PER_CHUNK = 8
_FRAMES_PER_CHUNK = 4096
_LAYER_NAMES = ("expand", "compress", "restore", "output")

CEPSTRA = Cepstra(
    frame_ms=25, coefficients=19, spectrum="mel", energy=False, deltas=False, endpoints="speech"
)


@dataclass(frozen=True)
class Aann(Method):
    """Scores by the mean over frames of exp(-e), where e is the mean squared reconstruction error.

    Features are standardized with the background's statistics. `aann` documents the options and
    adds T-norm.
    """

    cepstra: Cepstra = CEPSTRA
    hidden: int = 38
    bottleneck: int = 4
    steps: int = 300

    def __post_init__(self) -> None:
        if not (1 <= self.bottleneck <= self.hidden <= MAX_UNITS and self.steps >= 1):
            raise InputError(
                f"aann requires 1 <= bottleneck <= hidden <= {MAX_UNITS} and steps >= 1, got "
                f"bottleneck={self.bottleneck}, hidden={self.hidden}, steps={self.steps}"
            )

    @property
    def front_end(self) -> Cepstra:
        return self.cepstra

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        return frames.fit_scaler(
            frames.pool_frames(background.features["frames"], MAX_TRAINING_FRAMES)
        )

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        feature_count = len(state["mean"])
        widths = (feature_count, self.hidden, self.bottleneck, self.hidden, feature_count)

        def train_chunk(chunk: slice) -> Batch:
            frame_sets = [
                _make_network_inputs(
                    frames.pool_frames(
                        frames.get_speaker_utterances(speakers, speaker_index), MAX_TRAINING_FRAMES
                    ),
                    state,
                )
                for speaker_index in range(chunk.start, chunk.stop)
            ]
            layers = networks.train_networks(frame_sets, widths, self.steps)
            advance(len(frame_sets))
            return Batch(**dict(zip(_LAYER_NAMES, layers, strict=True)))

        chunks = threads.split_range(len(speakers), _NETWORKS_PER_CHUNK)
        with track_progress("Training networks", len(speakers)) as advance:
            return Batch.concatenate(threads.map_chunks(train_chunk, chunks, workers))

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        utterances = features["frames"]
        return Batch(
            frames=Ragged(_make_network_inputs(utterances.values, state), utterances.offsets)
        )

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        scores = np.empty(len(i))
        lengths = tests["frames"].lengths

        def score_model_trials(trials: Indices) -> None:
            layers = [models[name][i[trials[0]]] for name in _LAYER_NAMES]
            utterances = tests["frames"].take(j[trials])
            errors = networks.compute_reconstruction_errors(layers, utterances.values)
            confidences = np.exp(-errors, dtype=np.float64)
            scores[trials] = (
                np.add.reduceat(confidences, utterances.offsets[:-1]) / utterances.lengths
            )

        trial_order = np.argsort(i)
        chunks = [
            trials[span]
            for trials in np.split(trial_order, np.flatnonzero(np.diff(i[trial_order])) + 1)
            for span in threads.split_range_by_cost(lengths[j[trials]], _FRAMES_PER_CHUNK)
        ]
        threads.map_chunks(score_model_trials, chunks, workers)
        return scores


def _make_network_inputs(features: Floats, scaler: State) -> Floats:
    standardized = frames.standardize_frames(features, scaler)
    return standardized.clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32)


def build_aann(
    hidden: int = Aann.hidden,
    bottleneck: int = Aann.bottleneck,
    steps: int = Aann.steps,
    words: tuple[str, ...] = (),
    frequent_words: int = 0,
) -> Cohort:
    """Build the method `aann`: one autoencoder per speaker, with T-norm against the background.

    Args:
        hidden: The number of units in each of the two outer hidden layers, at most 1,024.
        bottleneck: The number of units in the middle layer, from 1 to `hidden`.
        steps: The number of Adam steps per speaker, each on 64 frames.
        words: If not empty, use only the frames of these words. Requires word timings.
        frequent_words: If positive, use the frames of the background's most frequent words, this
            many, in addition to `words`. Requires word timings.

    Returns:
        The method.

    Raises:
        InputError: If an option is out of range.
    """
    method = Aann(hidden=hidden, bottleneck=bottleneck, steps=steps)
    return Cohort(restrict_to_words(method, CEPSTRA, words, frequent_words), "t")
