"""Splits many DTW pairs into chunks for the threads, in an order that keeps the SIMD lanes full.

The kernel solves consecutive pairs of a chunk at once, one per lane, and the longest of them
determines the time. Pairs are therefore sorted by length.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged
from pylsaspk.core.threads import count_workers, map_chunks, split_range, split_range_by_cost
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.dtw.options import Options
from pylsaspk.kernels.sequences import View

# The unit of work is one feature of one cell. These are the overheads of a cell and of a pair.
_WORK_PER_CELL = 5
_WORK_PER_PAIR = 3_000
_MAX_WORK_PER_CHUNK = 1e9
_MIN_WORK_PER_CHUNK = 5e7
_CHUNKS_PER_WORKER = 8
# Below this much work, sorting and chunking the pairs takes longer than solving them.
_MIN_WORK_TO_SCHEDULE = 3e5
# Pairs are sorted in blocks of this size, which bounds memory use and the latency of Ctrl-C.
PAIRS_PER_BLOCK = 1 << 17
_BLOCKS_PER_WORKER = 3


def get_lengths(sequences: Ragged | View, rows: Indices) -> Indices:
    """Return the lengths of the sequences at `rows`, without computing all the others."""
    return sequences.offsets[1:][rows] - sequences.offsets[rows]


@dataclass(slots=True)
class BatchSolver:
    """Runs the DTW kernels on pairs from two validated collections of the same dtype."""

    xs: View
    ys: View
    options: Options
    workers: int | None

    def __post_init__(self) -> None:
        if self.workers not in (None, 1):
            count_workers(self.workers)
        if self.options.weight_count and len(self.xs):
            self.options.require_features(self.xs.features)

    def compute_pairs(self, i: Indices, j: Indices, warped: Ragged | None = None) -> Floats:
        """Return the distance of ``xs[i[k]]`` to ``ys[j[k]]`` for each k. Indices must be in range.

        If `warped` is given, its row k receives ``xs[i[k]]`` warped onto ``ys[j[k]]``.
        """
        distances = np.empty(len(i), self.xs.dtype)

        def solve_chunk(chunk: Indices | slice) -> None:
            frames, starts = (
                (None, None) if warped is None else (warped.values, warped.offsets[chunk])
            )
            arguments = self.xs, self.ys, i[chunk], j[chunk], self.options.settings
            chunk_distances = np.empty(len(arguments[2]), self.xs.dtype)
            native.pairs(*arguments, chunk_distances, frames, starts, None)
            distances[chunk] = chunk_distances

        self._run_pairs(solve_chunk, i, j)
        return distances

    def search_pairs(self, i: Indices, j: Indices, frames: Ragged | None = None) -> Array:
        """Return the best match of ``ys[j[k]]`` in ``xs[i[k]]`` as records of ``native.MATCH``.

        If `frames` is given, its row k receives the frame of x matched with each frame of y.
        """
        search = native.search_pairs32 if self.xs.dtype == np.float32 else native.search_pairs64
        matches = np.empty(len(i), native.MATCH)

        def solve_chunk(chunk: Indices | slice) -> None:
            outputs = (None, None) if frames is None else (frames.values, frames.offsets[chunk])
            arguments = self.xs, self.ys, i[chunk], j[chunk], self.options.settings
            matches[chunk] = search(*arguments, *outputs)

        self._run_pairs(solve_chunk, i, j)
        return matches

    def _run_pairs(
        self, solve_chunk: Callable[[Indices | slice], None], i: Indices, j: Indices
    ) -> None:
        if len(i) and self.is_small(len(i)):
            solve_chunk(slice(len(i)))
            return

        def solve_block(block: slice) -> None:
            n, m = get_lengths(self.xs, i[block]), get_lengths(self.ys, j[block])
            order = self._sort_for_lanes(n, m, j[block])
            work = self.estimate_work(n, m)[order]
            chunks = self.split_work(work, self._get_group_size(work))
            order += block.start
            map_chunks(solve_chunk, [order[chunk] for chunk in chunks], self.workers)

        self._run_blocks(solve_block, split_range(len(i), PAIRS_PER_BLOCK))

    def compute_matrix(self) -> Floats:
        """Return the distances of all pairs, computing one triangle if they are symmetric."""
        distances = np.empty((len(self.xs), len(self.ys)), self.xs.dtype)
        if not distances.size:
            return distances
        if self.is_small(distances.size):
            i, j = np.divmod(np.arange(distances.size), distances.shape[1])
            native.pairs(self.xs, self.ys, i, j, self.options.settings, distances, None, None, None)
            return distances
        mirrored = self.xs is self.ys and self.options.symmetric
        n, m = self.xs.lengths, self.ys.lengths
        x_order, y_order = n.argsort(kind="stable"), m.argsort(kind="stable")
        n, m = n[x_order], m[y_order]
        lanes = self._get_group_size(self.estimate_work(n[-1:], m[-1:]))

        def solve_chunk(segments: Indices) -> None:
            settings = self.options.settings
            native.matrix(self.xs, self.ys, segments, y_order, settings, distances, mirrored)

        def solve_tile(tile: tuple[slice, slice]) -> None:
            rows, starts, stops = _split_tile(*tile, lanes, mirrored)
            work = self.estimate_work(n[rows], m[stops - 1]) * (stops - starts)
            segments = np.stack([x_order[rows], starts, stops], axis=1)
            chunks = self.split_work(work, lanes // min(lanes, len(m)))
            map_chunks(solve_chunk, [segments[chunk] for chunk in chunks], self.workers)

        width = max(1, PAIRS_PER_BLOCK // len(n) // lanes) * lanes
        tiles = [
            (x_span, y_span)
            for y_span in split_range(len(m), width)
            for x_span in split_range(y_span.stop if mirrored else len(n), PAIRS_PER_BLOCK // width)
        ]
        self._run_blocks(solve_tile, tiles[::-1])  # the longest sequences first
        return distances

    @property
    def has_lower_bound(self) -> bool:
        """Whether `compute_lower_bounds` applies to these options and sequence lengths."""
        length = self.xs.offsets[1]
        return self.options.has_lower_bound and all(
            (view.lengths == length).all() for view in (self.xs, self.ys)
        )

    def compute_lower_bounds(self) -> Floats:
        """Return LB_Keogh for all pairs, shape (len(xs), len(ys)). Requires `has_lower_bound`."""
        bounds = np.empty((len(self.xs), len(self.ys)), self.xs.dtype)
        native.compute_lower_bounds(self.xs, self.ys, self.options.settings, bounds)
        return bounds

    def _run_blocks[Chunk](self, task: Callable[[Chunk], None], blocks: list[Chunk]) -> None:
        """Run blocks in parallel if there are enough; otherwise `task` parallelizes its chunks."""
        has_enough_blocks = len(blocks) >= _BLOCKS_PER_WORKER * count_workers(self.workers)
        map_chunks(task, blocks, self.workers if has_enough_blocks else 1)

    @property
    def lane_count(self) -> int:
        return native.lanes(self.xs.dtype.itemsize)

    def _sort_for_lanes(self, n: Indices, m: Indices, j: Indices) -> Indices:
        """Order pairs so that both lengths vary little in a lane group.

        Pairs are bucketed by the length `m` of y, and each bucket is sorted by the length `n` of x.
        """
        by_y = np.argsort(m * len(self.ys) + j)
        buckets = np.arange(len(j)) // (self.lane_count * (isqrt(len(j) // self.lane_count) + 1))
        return by_y.take(np.argsort(buckets * (n.max() + 1) + n[by_y]))

    def is_small(self, pair_count: int, max_work: float = _MIN_WORK_TO_SCHEDULE) -> bool:
        """Return whether `pair_count` pairs of mean length are less work than `max_work`."""
        xs, ys = self.xs, self.ys
        cell_count = xs.offsets.item(-1) * ys.offsets.item(-1) / (len(xs) * len(ys))
        return (
            pair_count * (cell_count * (xs.features + _WORK_PER_CELL) + _WORK_PER_PAIR) < max_work
        )

    def estimate_work(self, n: Indices, m: Indices) -> Floats:
        """Estimate the work for pairs of lengths `n` and `m`, in the unit of `_WORK_PER_CELL`."""
        per_cell = float(self.xs.features + _WORK_PER_CELL)
        return self.options.estimate_cell_count(n, m) * per_cell + _WORK_PER_PAIR

    def _get_group_size(self, work: Floats) -> int:
        """Return the lane count, or 1 if one lane group would exceed the work limit of a chunk."""
        return self.lane_count if work.max() * self.lane_count <= _MAX_WORK_PER_CHUNK else 1

    def split_work(self, work: Floats, size: int) -> list[slice]:
        """Split ``range(len(work))`` into chunks of similar work, at multiples of `size`."""
        workers = count_workers(self.workers)
        total = work.sum()
        target_work = total / (workers * _CHUNKS_PER_WORKER) if workers > 1 else np.inf
        budget = min(max(float(target_work), _MIN_WORK_PER_CHUNK), _MAX_WORK_PER_CHUNK)
        if total <= budget:
            return [slice(0, len(work))]
        groups = split_range_by_cost(np.add.reduceat(work, np.arange(0, len(work), size)), budget)
        return [slice(span.start * size, span.stop * size) for span in groups]


def _split_tile(
    xs: slice, ys: slice, lanes: int, mirrored: bool
) -> tuple[Indices, Indices, Indices]:
    """Split a tile of the matrix into segments of one row and one lane group of columns.

    Returns the row, start column and stop column of each segment. Consecutive segments have the
    same columns, so the kernel interleaves each group of ys only once.
    """
    rows, starts = np.arange(xs.start, xs.stop), np.arange(ys.start, ys.stop, lanes)
    rows, starts = rows[None].repeat(len(starts), axis=0).ravel(), starts.repeat(len(rows))
    stops = np.minimum(starts + lanes, ys.stop)
    if mirrored:
        starts = np.maximum(starts, rows)
    # Partial lane groups go last, because they would misalign all the groups after them.
    is_full = stops - starts == lanes
    order = np.concatenate([np.flatnonzero(is_full), np.flatnonzero(~is_full & (starts < stops))])
    return rows[order], starts[order], stops[order]
