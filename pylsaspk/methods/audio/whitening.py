"""Within-class covariance normalization (WCCN) and length normalization of frames.

A class is one position in one speaker's phrase, so the within-class covariance is estimated from
the residuals of DTW-aligned utterances. The formulas are in docs/passphrase.md.
"""

import math

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.batch import State
from pylsaspk.kernels.dtw.templates import align_speaker_utterances
from pylsaspk.kernels.products import multiply_batch_invariant
from pylsaspk.methods.audio import frames

#: The within-class covariance of standardized features is shrunk toward this times the identity.
PRIOR_VARIANCE = 0.5
#: The pseudo-count of that prior, in frames per feature.
PRIOR_FRAMES_PER_FEATURE = 30
#: For a speaker with one utterance, residuals are differences between frames this far apart.
SINGLE_UTTERANCE_LAG = 3
#: The fraction of an utterance's mean frame that is subtracted. The mean carries both speaker and
#: channel information, and at full weight it lets the right speaker pass with the wrong phrase.
MEAN_SUBTRACTION_FRACTION = 1 / 3


def fit_whitening(utterances: Ragged, speaker_rows: Ragged, workers: int | None) -> State:
    """Fit the transform that `whiten_frames` applies.

    Args:
        utterances: One (frames, features) array per utterance.
        speaker_rows: The indices of each speaker's utterances.
        workers: The number of threads.

    Returns:
        The scaler's ``mean`` and ``deviation``, the WCCN matrix ``rotation``, the regularizer of
        length normalization ``slack``, and ``noise``, the within-class variance of a normalized
        frame.
    """
    scaler = frames.fit_scaler(frames.pool_frames(utterances))
    standardized = frames.standardize_utterances(utterances, scaler)
    residuals = frames.pool_frames(_compute_residuals(standardized, speaker_rows, workers))
    feature_count = residuals.shape[1]
    prior_count = PRIOR_FRAMES_PER_FEATURE * feature_count
    scatter = _compute_scatter(residuals) + prior_count * PRIOR_VARIANCE * np.eye(feature_count)
    transform = np.linalg.inv(np.linalg.cholesky(scatter / (len(residuals) + prior_count)))
    all_frames = frames.pool_frames(standardized)
    total_variance = np.sum(transform @ _compute_scatter(all_frames) * transform) / len(all_frames)
    # The global mean has this sampling variance, so a frame that near it has no reliable direction.
    norm_regularizer = total_variance / len(speaker_rows) or 1.0
    # After WCCN, the within-class variance is 1 per feature.
    within_variance = min(1.0, feature_count / (total_variance + norm_regularizer))
    return {
        **scaler,
        "rotation": transform,
        "slack": np.array(norm_regularizer),
        "noise": np.array(within_variance),
    }


def whiten_frames(utterances: Ragged, state: State) -> Ragged:
    """Apply WCCN, partial mean subtraction and length normalization, and return float32 frames.

    Length normalization bounds each frame's cost, so an outlier frame cannot dominate a distance.
    """
    lengths = utterances.lengths
    standardized = frames.standardize_frames(utterances.values, state)
    whitened = multiply_batch_invariant(standardized, state["rotation"])
    means = np.add.reduceat(whitened, utterances.offsets[:-1]) / lengths[:, None]
    whitened -= (MEAN_SUBTRACTION_FRACTION * means).repeat(lengths, axis=0)
    whitened /= np.sqrt(np.square(whitened).sum(axis=1, keepdims=True) + state["slack"])
    return Ragged(whitened.astype(np.float32), utterances.offsets)


def _compute_residuals(
    utterances: Ragged, speaker_rows: Ragged, workers: int | None
) -> list[Floats]:
    """Return each aligned utterance minus its speaker's template, with Bessel's correction."""
    aligned, templates = align_speaker_utterances(utterances, speaker_rows, workers)
    utterance_counts = speaker_rows.lengths.tolist()

    def compute_residual(utterance: Floats, speaker_index: int) -> Floats:
        count, lag = utterance_counts[speaker_index], SINGLE_UTTERANCE_LAG
        if count == 1:
            return (utterance[lag:] - utterance[:-lag]) * math.sqrt(0.5)
        residual: Floats = utterance - templates[speaker_index]
        return residual * math.sqrt(count / (count - 1))

    return list(map(compute_residual, aligned, speaker_rows.row_indices.tolist(), strict=True))


def _compute_scatter(rows: Floats) -> Floats:
    columns = np.ascontiguousarray(rows.T)
    return multiply_batch_invariant(columns, columns)
