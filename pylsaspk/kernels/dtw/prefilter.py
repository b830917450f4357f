"""Cheap approximations of DTW for `nearest`: float32 with an error bound, and downsampling."""

from dataclasses import replace
from math import expm1, sqrt
from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged, compute_offsets
from pylsaspk.kernels.dtw.batches import BatchSolver
from pylsaspk.kernels.dtw.options import DtwOptions, validate_options
from pylsaspk.kernels.sequences import View

#: The relative error of one float32 operation.
_UNIT_ROUNDOFF = 2.0**-24
#: The t in (a + e)² <= (1 + t) a² + (1 + 1/t) e², chosen to keep both error terms small.
_SQUARE_SPLIT = 2.0**-12
#: Squares of smaller differences underflow in float64 itself.
_MIN_SCALE = 1e-140
#: The number of frames that are averaged into one frame of a downsampled sequence.
_DOWNSAMPLING_FACTOR = 8


class Prefilter(NamedTuple):
    """A solver whose distances identify a superset of the k nearest references.

    The approximate distance of each true k nearest neighbor is at most `factor` times the kth
    smallest approximate distance, plus `margin`. The defaults describe an exact solver.
    """

    solver: BatchSolver
    factor: float = 1
    margin: float = 0

    def compute_limits(self, distances: Floats, k: int) -> Floats:
        """Return, for each row of `distances`, the largest value that a candidate can have."""
        kth = distances.min(axis=1) if k == 1 else np.partition(distances, k - 1)[:, k - 1]
        return (kth.astype(np.float64) * self.factor + self.margin).astype(distances.dtype)


def build_float32_prefilter(solver: BatchSolver, options: DtwOptions) -> Prefilter:
    """Approximate a float64 `solver` in float32, which doubles the number of SIMD lanes.

    Frames are first weighted, shifted and scaled to [-1, 1], so that conversion changes each value
    by less than `_UNIT_ROUNDOFF` whatever the units and offset of the input.
    """
    xs, ys, metric = solver.xs, solver.ys, options.get("metric", "euclidean")
    frames = np.concatenate([xs.frames, ys.frames])
    if metric != "cosine":
        frames -= frames[0].copy()
    if (weights := options.get("weights")) is not None:
        frames *= np.asarray(weights, np.float64) ** (1 if metric == "cityblock" else 0.5)
    penalty = float(options.get("penalty", 0))
    if metric == "cosine":
        frames /= np.maximum(abs(frames).max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    else:
        squared = metric == "sqeuclidean"
        scale = max(frames.max(), -frames.min(), sqrt(penalty) if squared else penalty)
        scale = max(scale, _MIN_SCALE)
        frames *= 1 / scale
        penalty = penalty / scale / (scale if squared else 1)
    x_frames, y_frames = np.split(frames.astype(np.float32), [xs.offsets[-1]])
    float32_solver = BatchSolver(
        View.from_ragged(Ragged(x_frames, xs.offsets)),
        View.from_ragged(Ragged(y_frames, ys.offsets)),
        validate_options(**(options | DtwOptions(weights=None, penalty=penalty))),
        solver.workers,
    )

    # The distance in either precision is at most `growth` times the other plus `error`. A path sums
    # at most `cells` costs, with at most two roundings for each.
    cells = int(xs.lengths.max() + ys.lengths.max())
    relative, absolute = _compute_cost_error_bounds(metric, xs.features)
    growth = 1 + expm1(relative + 1.01 * _UNIT_ROUNDOFF * (2 * cells + 8))
    error = growth * absolute * (1 if options.get("normalize") else cells)
    return Prefilter(float32_solver, growth**2, (growth + 1) * error)


def _compute_cost_error_bounds(metric: str, features: int) -> tuple[float, float]:
    """Bound the relative and absolute float32 error of a local cost, for values in [-1, 1]."""
    arithmetic, difference = 1.01 * _UNIT_ROUNDOFF * (features + 4), 2 * _UNIT_ROUNDOFF
    if metric == "cosine":
        return 0, 4 * arithmetic + 8 * _UNIT_ROUNDOFF
    if metric == "sqeuclidean":
        return arithmetic + _SQUARE_SPLIT, (1 + 1 / _SQUARE_SPLIT) * features * difference**2
    return arithmetic, difference * (features if metric == "cityblock" else sqrt(features))


def build_coarse_solver(solver: BatchSolver, options: DtwOptions) -> BatchSolver:
    """Return a solver on downsampled sequences, which ranks the pairs approximately."""
    radius, step = options.get("radius"), options.get("step", "symmetric2")
    coarse_options = validate_options(
        metric=options.get("metric", "euclidean"),
        step="symmetric1" if step in ("symmetric1", "asymmetric") else "symmetric2",
        radius=None if radius is None else round(radius / _DOWNSAMPLING_FACTOR),
        weights=options.get("weights"),
        normalize=options.get("normalize", False),
    )
    return replace(
        solver,
        xs=_downsample_sequences(solver.xs),
        ys=_downsample_sequences(solver.ys),
        options=coarse_options,
    )


def _downsample_sequences(view: View) -> View:
    """Replace each run of about `_DOWNSAMPLING_FACTOR` frames with its mean."""
    counts = -(-view.lengths // _DOWNSAMPLING_FACTOR)
    offsets = compute_offsets(counts)
    # Use runs of near-equal length, so that the last mean is no noisier than the others.
    sequence_indices = np.repeat(np.arange(len(view)), counts)
    relative_starts = (
        (np.arange(offsets[-1]) - offsets[sequence_indices])
        * view.lengths[sequence_indices]
        // counts[sequence_indices]
    )
    starts = view.offsets[sequence_indices] + relative_starts
    means: Floats = np.add.reduceat(view.frames, starts)
    means /= np.diff(starts, append=view.offsets[-1]).astype(means.dtype)[:, None]
    return View.from_ragged(Ragged(means, offsets))
