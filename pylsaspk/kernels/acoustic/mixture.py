"""Diagonal Gaussian mixtures: EM training, MAP adaptation of means, and batched likelihoods.

Frames are float64 arrays of shape (frames, features). They should be standardized, because log
densities are expanded into powers of x and the variance floor is absolute.
"""

from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Ragged, validate_pairs
from pylsaspk.core.errors import InputError
from pylsaspk.core.threads import map_chunks, split_range, split_range_by_cost
from pylsaspk.kernels import _native

MAX_COMPONENTS = 4096
VARIANCE_FLOOR = 0.01
#: A split puts the two new means this many standard deviations apart, along the feature with the
#: largest variance.
SPLIT_DISTANCE_STDS = 1.0
ITERATIONS_PER_SPLIT = 3
FINAL_ITERATIONS = 8
#: Added to each occupancy, so a component with no frames has a finite mean and log weight.
_MIN_OCCUPANCY = 1e-10
_POSTERIORS_PER_CHUNK = 1 << 17
_MULTIPLY_ADDS_PER_CHUNK = 2e8


class Mixture(NamedTuple):
    """Weights of shape (components,); means and variances of shape (components, features)."""

    weights: Floats
    means: Floats
    variances: Floats

    def compute_quadratic_terms(self) -> Floats:
        """Return the coefficients of (x², 1) in each log weighted density that exclude the mean."""
        constants = np.log(self.weights) - np.log(2 * np.pi * self.variances).sum(axis=1) / 2
        return np.column_stack([-0.5 / self.variances, constants])

    def compute_linear_terms(self) -> Floats:
        """Return the coefficients of (x, 1) in each log weighted density that involve the mean."""
        scaled_means = self.means / self.variances
        return np.column_stack([scaled_means, -(scaled_means * self.means).sum(axis=1) / 2])


def train_mixture(frames: Floats, component_count: int, workers: int | None) -> Mixture:
    """Train a mixture by EM, splitting components from one Gaussian. It is deterministic."""
    variances = np.maximum(frames.var(axis=0, keepdims=True), VARIANCE_FLOOR)
    mixture = Mixture(np.ones(1), frames.mean(axis=0, keepdims=True), variances)
    expanded_frames = _expand_frames(frames)
    while len(mixture.weights) < component_count:
        mixture = _split_components(mixture, component_count - len(mixture.weights))
        is_final = len(mixture.weights) == component_count
        for _ in range(FINAL_ITERATIONS if is_final else ITERATIONS_PER_SPLIT):
            counts, sums, squares = _accumulate_statistics(mixture, expanded_frames, workers)
            means = sums / counts
            variances = np.maximum(squares / counts - means**2, VARIANCE_FLOOR)
            mixture = Mixture(counts[:, 0] / counts.sum(), means, variances)
    return mixture


def adapt_means(mixture: Mixture, frames: Floats, relevance: float) -> Mixture:
    """MAP-adapt the means of `mixture` to `frames`, with the relevance factor `relevance`."""
    counts, sums, _ = _accumulate_statistics(mixture, _expand_frames(frames), workers=1)
    return mixture._replace(means=(sums + relevance * mixture.means) / (counts + relevance))


def compute_mean_log_likelihoods(
    quadratic: Floats, linear: Floats, tests: Ragged, i: Indices, j: Indices, workers: int | None
) -> Floats:
    """Compute the mean frame log likelihood of ``tests[j[k]]`` under model ``i[k]``, for each k.

    All models share `quadratic`, of shape (components, features + 1). `linear` has shape (models,
    components, features + 1). Every test must have at least one frame.
    """
    frames = np.require(tests.values, np.float64, ["C", "A"])
    quadratic, linear = (np.require(terms, np.float64, ["C", "A"]) for terms in (quadratic, linear))
    if not (
        frames.ndim == quadratic.ndim == 2
        and 1 <= len(quadratic) <= MAX_COMPONENTS
        and linear.shape[1:] == quadratic.shape == (len(quadratic), frames.shape[1] + 1)
    ):
        raise InputError(
            f"quadratic of shape {quadratic.shape} and linear of shape {linear.shape} do not match "
            f"frames of shape {frames.shape}; enroll and test with the same features"
        )
    i, j = validate_pairs(i, j, len(linear), len(tests))
    lengths = tests.offsets[j + 1] - tests.offsets[j]
    trial_order = np.argsort(j)
    sums = np.empty(len(i))

    def score_chunk(chunk: slice) -> None:
        trials = trial_order[chunk]
        sums[trials] = _native.mixture.sum_log_likelihoods(
            quadratic, linear, frames, tests.offsets, i[trials], j[trials]
        )

    map_chunks(
        score_chunk,
        split_range_by_cost(lengths[trial_order], _MULTIPLY_ADDS_PER_CHUNK / quadratic.size),
        workers,
    )
    return sums / lengths


def _expand_frames(frames: Floats) -> Floats:
    """Return (x², x, 1) per frame. Log densities and EM statistics are linear in these terms."""
    return np.column_stack([frames**2, frames, np.ones(len(frames))])


def _accumulate_statistics(
    mixture: Mixture, expanded_frames: Floats, workers: int | None
) -> tuple[Floats, Floats, Floats]:
    """Return each component's zeroth-, first- and second-order Baum-Welch statistics."""
    quadratic = mixture.compute_quadratic_terms()
    terms = np.hstack([quadratic[:, :-1], mixture.compute_linear_terms()])
    terms[:, -1] += quadratic[:, -1]

    def accumulate_chunk(chunk: slice) -> Floats:
        posteriors = terms @ expanded_frames[chunk].T
        posteriors -= posteriors.max(axis=0)
        # Clipping avoids subnormal numbers, which are slow and contribute nothing.
        np.exp(np.maximum(posteriors, -200, out=posteriors), out=posteriors)
        posteriors /= posteriors.sum(axis=0)
        return posteriors @ expanded_frames[chunk]

    chunks = split_range(len(expanded_frames), _POSTERIORS_PER_CHUNK // max(terms.shape))
    totals = np.sum(map_chunks(accumulate_chunk, chunks, workers), axis=0)
    squares, sums = np.hsplit(totals[:, :-1], 2)
    return totals[:, -1:] + _MIN_OCCUPANCY, sums, squares


def _split_components(mixture: Mixture, max_split_count: int) -> Mixture:
    """Split the `max_split_count` components with the largest weights in two."""
    weights, means, variances = mixture
    split_indices = np.argsort(-weights, kind="stable")[:max_split_count]
    # Standardized features start with equal variances, so rounding errors must not break the tie.
    split_features = np.isclose(variances, variances.max(axis=1, keepdims=True))[
        split_indices
    ].argmax(axis=1)
    displacements = np.zeros_like(means)
    displacements[split_indices, split_features] = (
        np.sqrt(variances[split_indices, split_features]) * SPLIT_DISTANCE_STDS / 2
    )
    split_weights = weights.copy()
    split_weights[split_indices] /= 2
    return Mixture(
        np.concatenate([split_weights, split_weights[split_indices]]),
        np.concatenate([means - displacements, (means + displacements)[split_indices]]),
        np.concatenate([variances, variances[split_indices]]),
    )
