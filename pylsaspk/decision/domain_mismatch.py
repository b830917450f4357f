"""Detection of enrolled speakers whose data is unlike the background's.

Impostors are recorded and transcribed as the enrolled speaker is. Whatever both share and the
background lacks raises impostor scores, and trials within the background cannot show that. The
features come from the utterances alone, so no method is fitted.
"""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.decision.cross_validation import FOLD_COUNT, assign_folds
from pylsaspk.kernels import ngrams
from pylsaspk.quality.gate import compute_enrollment_statistics

#: For each feature: what a high value means, and the minimum of its standard deviation, since a
#: background may be uniform in it.
FEATURES = {
    "negative_log_length": ("utterances are shorter", 0.3),
    "negative_audibility": ("recordings are noisier or narrower in band", 0.02),
    "channel_distance": ("utterances come from another microphone or domain", 0),
    "line_length_distance": ("texts are broken into lines differently", 0.2),
    "missing_word_surprisal": ("texts lack more of the most frequent words", 0.5),
    "shared_word_rarity": ("texts share more rare words, as with boilerplate or another genre", 0),
    "oov_rate": ("texts have more out-of-vocabulary words", 0),
    "repeated_oov_rate": (
        "texts repeat more out-of-vocabulary words, as with another spelling",
        0.05,
    ),
}
#: A speaker's distance is the norm of their features' positive z-scores. A mismatch is a distance
#: above this quantile of the background's own, and above this minimum.
DISTANCE_QUANTILE, MIN_DISTANCE_LIMIT = 0.97, 3.3
#: Below that, the threshold rises by this many standard deviations for each unit beyond the second.
MARGIN_SLOPE, MARGIN_ONSET = 0.7, 1.5


@dataclass(frozen=True, eq=False)
class MismatchDetector:
    #: Of each feature. The standard deviation is NaN for a feature that does not apply.
    medians: Floats
    stds: Floats
    distance_limit: float

    def detect_mismatch(self, features: Floats) -> tuple[Floats, list[str]]:
        """Return each speaker's threshold margin, and the reason where that is infinite."""
        z_scores = np.fmax((features - self.medians) / self.stds, 0)
        distances = np.linalg.norm(z_scores, axis=1)
        margins = MARGIN_SLOPE * np.maximum(distances - MARGIN_ONSET, 0)
        margins[distances > self.distance_limit] = np.inf
        meanings = np.array([f"their {meaning}" for meaning, _ in FEATURES.values()])
        reasons = [
            "compared with the background's, " + " and ".join(meanings[row > 0.7 * row.max()])
            if margin == np.inf
            else ""
            for row, margin in zip(z_scores, margins.tolist(), strict=True)
        ]
        return margins, reasons


def fit_mismatch_detector(background: SpeakerSet, sample: SpeakerSet) -> MismatchDetector:
    """Fit on a `sample` of the background's speakers, each compared with the other folds."""
    speaker_ids = list(dict.fromkeys(sample.speaker_ids))
    folds = dict(zip(speaker_ids, assign_folds(len(speaker_ids), FOLD_COUNT), strict=True))
    sample_folds = np.array([folds[id_] for id_ in sample.speaker_ids])
    background_folds = np.array([folds.get(id_, -1) for id_ in background.speaker_ids])
    parts = []
    for fold in range(FOLD_COUNT):
        held_out = sample.take(np.flatnonzero(sample_folds == fold))
        others = background.take(np.flatnonzero(background_folds != fold))
        parts.append(compute_features(held_out, compute_enrollment_statistics(held_out), others))
    features = np.concatenate(parts)
    medians, stds = np.full((2, len(FEATURES)), np.nan)
    for index, (_, min_std) in enumerate(FEATURES.values()):
        if len(values := features[np.isfinite(features[:, index]), index]):
            # Only the upper side matters, and it has outliers. 1.28 is the normal 90th percentile.
            medians[index], upper = np.quantile(values, (0.5, 0.9))
            stds[index] = max((upper - medians[index]) / 1.28, values.std() / 2, min_std) or np.nan
    distances = np.linalg.norm(np.fmax((features - medians) / stds, 0), axis=1)
    limit = max(MIN_DISTANCE_LIMIT, float(np.quantile(distances, DISTANCE_QUANTILE)))
    return MismatchDetector(medians, stds, limit)


def compute_features(speakers: SpeakerSet, statistics: Batch, background: SpeakerSet) -> Floats:
    """Return the (speakers, FEATURES) matrix, with NaN where a feature does not apply."""
    # More utterances than the background's speakers have would make any speaker look unusual.
    max_count = max(2, int(np.median(background.utterance_counts)))
    speakers = speakers.take_utterances(speakers.sample_rows(max_count))
    line_length = np.median(background.quality["line_length"])
    return np.column_stack(
        (
            -np.log(statistics["length"]),
            -statistics["band_audibility"],
            _compute_channel_distances(speakers, background),
            np.abs(np.log(speakers.compute_medians("line_length") / line_length)),
            _compute_word_features(speakers, statistics["words"], background),
        )
    )


def _compute_channel_distances(speakers: SpeakerSet, background: SpeakerSet) -> Floats:
    """Return the Mahalanobis distance of each speaker's channel vector from the background's."""
    vectors, references = _compute_channel_vectors(speakers), _compute_channel_vectors(background)
    # A format-1 background has no audibility, and its coarse MFCCs are of other features.
    is_comparable = not np.isnan(background.quality["band_audibility"]).any()
    if not (vectors.size and references.size and is_comparable):
        return np.full(len(speakers), np.nan)
    mean, std = references.mean(axis=0), references.std(axis=0)
    vectors, references = ((x - mean) / np.where(std > 0, std, 1) for x in (vectors, references))
    shrunk_covariance = 0.9 * references.T @ references / len(references) + 0.1 * np.eye(len(mean))
    distances: Floats = np.sqrt(np.vecdot(vectors, np.linalg.solve(shrunk_covariance, vectors.T).T))
    return distances


def _compute_channel_vectors(speakers: SpeakerSet) -> Floats:
    """Return each speaker's mean embedding, or the mean and log variance of their frames."""
    frames = speakers.quality["coarse_mfcc"]
    rows, offsets = frames.values, frames.offsets[speakers.offsets]
    if has_embeddings := not len(rows) and "vectors" in speakers.features.columns:
        rows, offsets = speakers.features["vectors"], speakers.offsets
    if not (counts := np.diff(offsets)[:, None]).all():
        return np.empty(0)
    means: Floats = np.add.reduceat(rows, offsets[:-1], dtype=float) / counts
    if has_embeddings:
        return means
    squares = np.add.reduceat(np.square(rows, dtype=float), offsets[:-1]) / counts
    return np.hstack([means, np.log(np.maximum(squares - means**2, np.finfo(np.float32).tiny))])


def _compute_word_features(
    speakers: SpeakerSet, stored_words: Ragged, background: SpeakerSet
) -> Floats:
    """Return the last four features. A format-1 speaker has only OOV words, in `stored_words`."""
    features = np.full((len(speakers), 4), np.nan)
    words, counts = background.quality["words"], background.quality["word_counts"]
    vocabulary, document_frequencies = ngrams.count_unique(words.values)
    if not len(vocabulary):
        return features
    frequent_words = vocabulary[document_frequencies > len(words) / 4]
    table = np.zeros((len(background), len(frequent_words) + 1))
    cells = (
        background.rows.row_indices[words.row_indices],
        ngrams.locate_keys(words.values, frequent_words),
    )
    np.add.at(table, cells, counts.values)
    # Counts are negative binomial, since speakers differ in their rate of each word.
    rates = table[:, :-1].sum(axis=0) / table.sum()
    expected = np.outer(table.sum(axis=1), rates)
    excess_variance = (np.square(table[:, :-1] - expected) - expected).sum(axis=0)
    dispersion = np.maximum(excess_variance / np.square(expected).sum(axis=0), 0.05)
    speaker_words = speakers.words
    for index, utterance_count in enumerate(speakers.utterance_counts.tolist()):
        keys, text_counts = ngrams.count_unique(
            (speaker_words if utterance_count else stored_words)[index]
        )
        frequencies = ngrams.look_up_values(keys, vocabulary, document_frequencies)
        if len(speakers.utterance_ids[index]) > 1 or not utterance_count:
            oov_counts = text_counts[frequencies == 0]
            features[index, 3] = (oov_counts[oov_counts > 1].sum() / (oov_counts.sum() + 10)) ** 2
        if not utterance_count:
            continue
        token_count = speakers.quality["word_counts"].take(speakers.rows[index]).values.sum()
        surprisal = np.log1p(token_count * rates * dispersion) / dispersion
        is_missing = ngrams.locate_keys(frequent_words, keys) < 0
        # Only the surprisal beyond 3 nats counts, which is a probability of 5 %.
        features[index, 0] = np.maximum(surprisal[is_missing] - 3, 0).sum()
        if (pair_counts := text_counts * (text_counts - 1.0)).any():
            idf = np.log((len(words) + 1) / (frequencies + 1))
            features[index, 1] = pair_counts @ idf**2 / pair_counts.sum()
        features[index, 2] = text_counts @ (frequencies == 0) / text_counts.sum()
    return np.sqrt(features)
