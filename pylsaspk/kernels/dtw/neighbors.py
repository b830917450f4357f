"""Exact k-nearest-neighbor search under DTW, with pruning and early abandoning."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple, Unpack

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.errors import InputError, require_positive
from pylsaspk.kernels import sequences
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.dtw.batches import PAIRS_PER_BLOCK, BatchSolver
from pylsaspk.kernels.dtw.options import DtwOptions, validate_options
from pylsaspk.kernels.dtw.prefilter import Prefilter, build_coarse_solver, build_float32_prefilter
from pylsaspk.kernels.sequences import Collection

#: Converting a frame to float32 pays off from this many cells for each frame.
_MIN_CELLS_PER_CONVERTED_FRAME = 100
#: Downsampling costs about as much, but gains nothing if all distances are alike.
_MIN_CELLS_PER_DOWNSAMPLED_FRAME = 300
#: Candidates are solved again in float64, which pays off up to this fraction of the references.
_MAX_RECOMPUTED_FRACTION = 0.25
#: References whose lengths are within about an eighth of each other share lanes.
_LENGTH_CLASSES_PER_OCTAVE = 6
#: Each round of references is this many times as large as the one before.
_ROUND_GROWTH = 6
#: Pruning costs more than it saves if k exceeds this fraction of the references, or if
#: `BatchSolver.estimate_work` of a pair is below this minimum and there is no lower bound.
_MAX_NEIGHBOR_FRACTION = 0.125
_MIN_PAIR_WORK = 9_000
#: Below this much work in all, setting up the prefilter and the tiles takes longer than they save.
_MIN_WORK_TO_PREFILTER = 5e6


class Neighbours(NamedTuple):
    """The result of `nearest`.

    Attributes:
        indices: The indices of each query's nearest references, nearest first, shape (queries, k).
        distances: Their DTW distances, shape (queries, k).
    """

    indices: Indices
    distances: Floats


class _Candidates(NamedTuple):
    """Parallel arrays of query indices, reference indices and distances."""

    queries: Indices
    references: Indices
    distances: Floats

    def select_nearest(self, k: int) -> _Candidates:
        """Keep the `k` nearest per query, sorted by query, distance and reference index."""
        order = np.lexsort((self.references, self.distances, self.queries))
        queries = self.queries[order]
        selected = order[np.arange(len(order)) - np.searchsorted(queries, queries) < k]
        return _Candidates(
            self.queries[selected], self.references[selected], self.distances[selected]
        )


def nearest(
    queries: Collection,
    references: Collection,
    k: int = 1,
    *,
    workers: int | None = None,
    **options: Unpack[DtwOptions],
) -> Neighbours:
    """Find the `k` references with the smallest DTW distance to each query.

    The result is exact: it holds the smallest entries of each row of
    ``cdist(queries, references, **options)``. Ties go to the lower index.

    Args:
        queries: A collection of sequences, as in `cdist`.
        references: The collection to search.
        k: The number of neighbors per query, at most ``len(references)``.
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `distance`, with the query as x.

    Returns:
        The indices and distances of the neighbors, each of shape (len(queries), k).

    Raises:
        InputError: If a sequence or option is invalid, or `k` exceeds the number of references.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.nearest([[0, 3, 1]], [[5, 5], [0, 3, 3, 1], [0, 2, 1]], k=2).indices.tolist()
        [[1, 2]]
    """
    require_positive("k", k)
    xs, ys = sequences.view_collections(queries, references, ("queries", "references"))
    exact_solver = BatchSolver(xs, ys, validate_options(**options), workers)
    if k > len(ys):
        raise InputError(f"k is {k}, but there are only {len(ys)} references")
    shape = len(xs), k
    if not len(xs):
        return Neighbours(np.empty(shape, np.int64), np.empty(shape, xs.dtype))
    if exact_solver.is_small(len(xs) * len(ys), _MIN_WORK_TO_PREFILTER):
        matrix = exact_solver.compute_matrix()
        indices = matrix.argsort(kind="stable")[:, :k].copy()
        matrix.sort()
        return Neighbours(indices, matrix[:, :k].copy())

    n, m = xs.lengths, np.array(ys.offsets[-1] // len(ys))
    cells = exact_solver.options.estimate_cell_count(n, m).sum(dtype=np.float64) * len(ys)
    cells_per_frame = cells / (xs.offsets[-1] + ys.offsets[-1])
    work = exact_solver.estimate_work(n, m)
    should_prune = k <= _MAX_NEIGHBOR_FRACTION * len(ys) and (
        bool(work.mean() >= _MIN_PAIR_WORK) or exact_solver.has_lower_bound
    )
    prefilter, coarse_solver = Prefilter(exact_solver), None
    if (
        xs.dtype == np.float64
        and cells_per_frame > _MIN_CELLS_PER_CONVERTED_FRAME
        and k <= _MAX_RECOMPUTED_FRACTION * len(ys)
    ):
        prefilter = build_float32_prefilter(exact_solver, options)
        options = options | DtwOptions(weights=None)
    should_downsample = should_prune and cells_per_frame > _MIN_CELLS_PER_DOWNSAMPLED_FRAME
    if should_downsample and not prefilter.solver.has_lower_bound:
        coarse_solver = build_coarse_solver(prefilter.solver, options)

    def search_tile(tile: tuple[slice, slice]) -> _Candidates:
        tile_prefilter = prefilter._replace(solver=_select_tile(prefilter.solver, *tile))
        candidates = _find_candidates(
            tile_prefilter, coarse_solver and _select_tile(coarse_solver, *tile), k, should_prune
        )
        if prefilter.solver is not exact_solver:
            distances = _select_tile(exact_solver, *tile).compute_pairs(
                candidates.queries, candidates.references
            )
            candidates = candidates._replace(distances=distances)
        i, j, distances = candidates.select_nearest(k)
        return _Candidates(i + tile[0].start, j + tile[1].start, distances)

    parts = threads.map_chunks(search_tile, _split_into_tiles(exact_solver, work), workers)
    candidates = parts[0]
    if len(parts) > 1:
        candidates = _Candidates(*map(np.concatenate, zip(*parts, strict=True))).select_nearest(k)
    return Neighbours(candidates.references.reshape(shape), candidates.distances.reshape(shape))


def _split_into_tiles(solver: BatchSolver, pair_work: Floats) -> list[tuple[slice, slice]]:
    """Split the (queries, references) matrix into tiles for the threads.

    Pruning is most effective when a query sees all references, so they are split only to bound
    memory or to occupy all workers.
    """
    queries, references = len(solver.xs), len(solver.ys)
    splits_per_query = ceil(threads.count_workers(solver.workers) / queries)
    width = min(ceil(references / splits_per_query), PAIRS_PER_BLOCK)
    return [
        (slice(chunk.start + rows.start, chunk.start + rows.stop), columns)
        for chunk in solver.split_work(pair_work * width, 1)
        for rows in threads.split_range(chunk.stop - chunk.start, PAIRS_PER_BLOCK // width)
        for columns in threads.split_range(references, width)
    ]


def _select_tile(solver: BatchSolver, rows: slice, columns: slice) -> BatchSolver:
    return replace(solver, xs=solver.xs[rows], ys=solver.ys[columns], workers=1)


def _find_candidates(
    prefilter: Prefilter, coarse_solver: BatchSolver | None, k: int, should_prune: bool
) -> _Candidates:
    """Return the pairs that `prefilter` cannot exclude, with their approximate distances."""
    solver = prefilter.solver
    k = min(k, len(solver.ys))
    if should_prune and len(solver.ys) > solver.lane_count:
        order, distances = _compute_pruned_distances(prefilter, coarse_solver, k)
    else:
        distances = solver.compute_matrix()
        order = np.broadcast_to(np.arange(len(solver.ys)), distances.shape)
    is_candidate = distances <= prefilter.compute_limits(distances, k)[:, None]
    i, ranks = np.divmod(np.flatnonzero(is_candidate), len(solver.ys))
    return _Candidates(i, order[i, ranks], distances[i, ranks])


def _compute_pruned_distances(
    prefilter: Prefilter, coarse_solver: BatchSolver | None, k: int
) -> tuple[Indices, Floats]:
    """Return each query's order of the references, and their distances in that order.

    References are solved in rounds of growing size, each pruned with the limit from the earlier
    rounds. A pair whose lower bound exceeds the limit is skipped. A distance above the limit is
    only known to be above it.
    """
    solver = prefilter.solver
    xs, ys, lane_count = solver.xs, solver.ys, solver.lane_count
    start, size = 0, ceil(k / lane_count) * lane_count
    if solver.has_lower_bound:
        bounds = solver.compute_lower_bounds()
        order = bounds.argsort()
        # A lane group is solved or skipped as a whole, according to its smallest bound.
        group_bounds = np.take_along_axis(bounds, order[:, ::lane_count], axis=1)
    else:
        order = _sort_references(solver, coarse_solver, size)
        group_bounds = np.zeros((len(xs), ceil(len(ys) / lane_count)), xs.dtype)
    distances = np.full(order.shape, np.inf, xs.dtype)
    limits = np.full(len(xs), np.inf, xs.dtype)
    while start < len(ys):
        round_distances = distances[:, start : start + size]
        groups = slice(start // lane_count, (start + size) // lane_count)
        is_needed = (group_bounds[:, groups] <= limits[:, None]).repeat(lane_count, axis=1)
        is_needed = is_needed[:, : round_distances.shape[1]]
        j = order[:, start : start + size][is_needed]
        if not len(j):
            break
        i, results = np.arange(len(xs)).repeat(is_needed.sum(axis=1)), np.empty(len(j), xs.dtype)
        native.pairs(xs, ys, i, j, solver.options.settings, results, limits=limits)
        round_distances[is_needed] = results
        start, size = start + size, size * _ROUND_GROWTH
        limits = prefilter.compute_limits(distances[:, :start], k)
    return order, distances


def _sort_references(
    solver: BatchSolver, coarse_solver: BatchSolver | None, first_round_size: int
) -> Indices:
    """Order the references for each query, shape (queries, references).

    The first round has the smallest coarse distances, which gives a tight limit early. The others
    are sorted by length class and coarse distance, so that the lanes of a group are abandoned at
    about the same row.
    """
    lengths = solver.ys.lengths
    if coarse_solver is None:
        return np.tile(lengths.argsort(), (len(solver.xs), 1))
    order = coarse_solver.compute_matrix().argsort()
    classes = (np.log2(lengths) * _LENGTH_CLASSES_PER_OCTAVE).astype(np.uint8)
    if np.ptp(classes):
        remaining = order[:, first_round_size:]
        remaining[:] = np.take_along_axis(
            remaining, classes[remaining].argsort(kind="stable"), axis=1
        )
    return order
