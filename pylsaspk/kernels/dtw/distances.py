"""Dynamic time warping: distances, warping paths and warped sequences."""

from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Floats, Indices, Ragged, compute_offsets, validate_pairs
from pylsaspk.kernels import sequences
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.axes import check_pair_axis_order
from pylsaspk.kernels.dtw.batches import BatchSolver, get_lengths
from pylsaspk.kernels.dtw.options import (
    Band,
    DtwOptions,
    Metric,
    Step,
    validate_options,
    validate_pair,
)
from pylsaspk.kernels.sequences import Collection


class Alignment(NamedTuple):
    """The result of `align`.

    Attributes:
        distance: The DTW distance, or infinity if no path exists.
        path: The (frame of x, frame of y) indices along the optimal path, shape (length, 2).
            It is empty if no path exists.
    """

    distance: float
    path: Indices


class Warped(NamedTuple):
    """The result of `warp`.

    Attributes:
        frames: ``frames[k]`` is the warped test of pair k, with the shape of its template. It is
            all zeros if no path exists.
        distances: The DTW distance of each pair, shape (pairs,). Infinity if no path exists.
    """

    frames: Ragged
    distances: Floats


def distance(
    x: ArrayLike,
    y: ArrayLike,
    *,
    metric: Metric = "euclidean",
    step: Step = "symmetric2",
    radius: int | None = None,
    band: Band = "widened",
    weights: ArrayLike | None = None,
    normalize: bool = False,
    penalty: float = 0,
) -> float:
    """Compute the dynamic time warping distance between two sequences.

    The arithmetic is float32 if both sequences are float32, and float64 otherwise.

    Args:
        x: A sequence of shape (n, features), or (n,) for one feature.
        y: A sequence of shape (m, features), or (m,) for one feature.
        metric: The local cost of a pair of frames.
        step: The step pattern, named as in dtw-python.
        radius: The radius of the Sakoe-Chiba band in frames, inclusive. None means no band.
        band: How the band applies if n != m. "widened" extends it by |n - m| to include both
            corners, "strict" requires |i - j| <= radius, and "slanted" follows the line between
            the corners.
        weights: A non-negative factor for each feature's term in the metric, shape (features,).
        normalize: Whether to divide the distance by n + m, or by n for the asymmetric step.
        penalty: A cost added for each off-diagonal move. It requires the step "symmetric1" or
            "asymmetric".

    Returns:
        The accumulated cost of the optimal path, or infinity if `step` and the band allow none.

    Raises:
        InputError: If a sequence is empty or not finite, the feature counts differ, or an option
            is invalid.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.distance([0, 3, 1, 4], [1, 0, 5, 2, 2, 6])
        12.0
        >>> dtw.distance([0, 3, 1, 4], [1, 0, 5, 2, 2, 6], metric="sqeuclidean", step="symmetric1")
        11.0
    """
    options = validate_options(metric, step, radius, band, weights, normalize, penalty)
    # The kernel returns None unless both are valid arrays, so the usual case skips Python
    # validation.
    while (result := native.distance(x, y, options.settings)) is None:
        x, y = validate_pair(x, y, options)
    check_pair_axis_order(x, y, "x")
    return result


def align(
    x: ArrayLike,
    y: ArrayLike,
    *,
    metric: Metric = "euclidean",
    step: Step = "symmetric2",
    radius: int | None = None,
    band: Band = "widened",
    weights: ArrayLike | None = None,
    normalize: bool = False,
    penalty: float = 0,
) -> Alignment:
    """Compute the DTW distance and the optimal warping path of two sequences.

    Ties prefer the diagonal move, and then the move that advances only x.

    Args:
        x: A sequence of shape (n, features), or (n,) for one feature.
        y: A sequence of shape (m, features), or (m,) for one feature.
        metric: The local cost of a pair of frames.
        step: The step pattern, named as in dtw-python.
        radius: The radius of the Sakoe-Chiba band in frames, inclusive. None means no band.
        band: How the band applies if n != m; see `distance`.
        weights: A non-negative factor for each feature's term in the metric, shape (features,).
        normalize: Whether to divide the distance by n + m, or by n for the asymmetric step.
        penalty: A cost added for each off-diagonal move; see `distance`.

    Returns:
        The distance, and the path as an array of shape (length, 2).

    Raises:
        InputError: If the input is invalid as for `distance`, or the traceback would exceed 2 GB.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.align([0, 3, 4], [0, 4]).path.tolist()
        [[0, 0], [1, 1], [2, 1]]
    """
    options = validate_options(metric, step, radius, band, weights, normalize, penalty)
    while (result := native.align(x, y, options.settings)) is None:
        x, y = validate_pair(x, y, options)
    check_pair_axis_order(x, y, "x")
    return Alignment(*result)


def cdist(
    xs: Collection,
    ys: Collection | None = None,
    *,
    workers: int | None = None,
    **options: Unpack[DtwOptions],
) -> Floats:
    """Compute the DTW distance between every pair of sequences from two collections.

    Args:
        xs: A list of sequences of any lengths, or an array of shape (series, frames, features) or
            (series, frames).
        ys: A second collection. None compares `xs` with itself.
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `distance`.

    Returns:
        The distances, shape (len(xs), len(ys)). They are float32 if all input is, else float64.

    Raises:
        InputError: If a sequence is empty or not finite, the feature counts differ, or an option
            is invalid.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.cdist([[0, 1, 2], [0, 2]], [[0, 1, 1, 2], [5]]).tolist()
        [[0.0, 12.0], [2.0, 8.0]]
    """
    views = sequences.view_collections(xs, xs if ys is None else ys, ("xs", "ys"))
    return BatchSolver(*views, validate_options(**options), workers).compute_matrix()


def pairs(
    xs: Collection,
    ys: Collection,
    i: ArrayLike,
    j: ArrayLike,
    *,
    workers: int | None = None,
    **options: Unpack[DtwOptions],
) -> Floats:
    """Compute the DTW distance between ``xs[i[k]]`` and ``ys[j[k]]`` for each k.

    A pair's distance does not depend on the other pairs or on their order.

    Args:
        xs: A collection of sequences, as in `cdist`.
        ys: A second collection.
        i: Indices into `xs`, shape (pairs,).
        j: Indices into `ys`, shape (pairs,).
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `distance`.

    Returns:
        The distances, shape (pairs,). They are float32 if all input is, else float64.

    Raises:
        InputError: If a sequence or option is invalid, or an index is out of range.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.pairs([[0, 1, 2], [0, 2]], [[0, 1, 1, 2], [5]], [0, 1], [0, 1]).tolist()
        [0.0, 8.0]
    """
    x_view, y_view = sequences.view_collections(xs, ys, ("xs", "ys"))
    i, j = validate_pairs(i, j, len(x_view), len(y_view))
    return BatchSolver(x_view, y_view, validate_options(**options), workers).compute_pairs(i, j)


def warp(
    tests: Collection,
    templates: Collection,
    i: ArrayLike,
    j: ArrayLike,
    *,
    workers: int | None = None,
    **options: Unpack[DtwOptions],
) -> Warped:
    """Warp ``tests[i[k]]`` onto the time axis of ``templates[j[k]]`` for each k.

    Test frames that are aligned with the same template frame are averaged. A template frame that
    the path skips is linearly interpolated.

    Args:
        tests: A collection of sequences, as in `cdist`.
        templates: The collection that provides the time axes.
        i: Indices into `tests`, shape (pairs,).
        j: Indices into `templates`, shape (pairs,).
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `distance`, with the test as x.

    Returns:
        The warped tests and the distances.

    Raises:
        InputError: If a sequence or option is invalid, an index is out of range, or a traceback
            would exceed 2 GB.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.warp([[0, 3, 4]], [[0, 4]], [0], [0]).frames[0].tolist()
        [[0.0], [3.5]]
    """
    xs, ys = sequences.view_collections(tests, templates, ("tests", "templates"))
    i, j = validate_pairs(i, j, len(xs), len(ys))
    return warp_validated_pairs(BatchSolver(xs, ys, validate_options(**options), workers), i, j)


def warp_validated_pairs(solver: BatchSolver, i: Indices, j: Indices) -> Warped:
    """Compute `warp` for the collections of `solver`. Indices must be in range."""
    offsets = compute_offsets(get_lengths(solver.ys, j))
    frames = Ragged(np.empty((offsets[-1], solver.ys.features), solver.ys.dtype), offsets)
    distances = solver.compute_pairs(i, j, frames)
    for index in np.isinf(distances).nonzero()[0].tolist():
        frames[index][:] = 0
    return Warped(frames, distances)
