"""Subsequence DTW: finding the occurrences of a short query in a long series."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, compute_offsets, validate_pairs
from pylsaspk.core.errors import InputError, require_positive
from pylsaspk.kernels import sequences
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.axes import check_pair_axis_order
from pylsaspk.kernels.dtw.batches import BatchSolver, get_lengths
from pylsaspk.kernels.dtw.options import Options, SearchOptions, validate_options, validate_pair
from pylsaspk.kernels.sequences import Collection

#: The kernel returns one match per block of the series. With this many blocks per requested match,
#: repeated searches of single blocks take a few percent of the time.
_BLOCKS_PER_MATCH = 64
#: The blocks that pass the prefilter are searched whole, so smaller ones save work.
_PREFILTER_BLOCKS_PER_MATCH = 256
#: The prefilter pays off from this many blocks for each SIMD lane and for each block that passes.
_MIN_BLOCKS_PER_LANE, _MIN_BLOCKS_PER_RANK = 2, 4
_DEFAULT_OPTIONS = SearchOptions(step="symmetric1")


class Matches(NamedTuple):
    """The result of `search` and `search_pairs`. Match k is ``series[starts[k]:ends[k]]``.

    Attributes:
        starts: The first frame of each match, shape (matches,).
        ends: The frame after the last frame of each match, shape (matches,).
        distances: The DTW distance between each match and its query, shape (matches,).
    """

    starts: Indices
    ends: Indices
    distances: Floats


class MatchedFrames(NamedTuple):
    """The result of `search_paths`.

    Attributes:
        starts: The first frame of each match, shape (pairs,).
        ends: The frame after the last frame of each match, shape (pairs,).
        distances: The DTW distance between each match and its query, shape (pairs,).
        frames: ``frames[k]`` holds, for each frame of pair k's query, the first frame of the series
            that is aligned with it. With the asymmetric step this is the complete path. It is all
            zeros if there is no match.
    """

    starts: Indices
    ends: Indices
    distances: Floats
    frames: Ragged


def search(
    query: ArrayLike,
    series: ArrayLike,
    k: int = 1,
    **options: Unpack[SearchOptions],
) -> Matches:
    """Find the `k` non-overlapping subsequences of `series` that are nearest to `query`.

    Matches are selected greedily: each is the best subsequence that overlaps no earlier match, and
    ties go to the earlier end. Its distance is ``distance(query, series[start:end], **options)``.
    Working memory does not grow with the length of the series.

    Args:
        query: A sequence of shape (m, features), or (m,) for one feature.
        series: The sequence to search, of shape (n, features) or (n,).
        k: The maximum number of matches.
        **options: The keyword options of `distance`, except `radius` and `band`. The default step
            is "symmetric1", because "symmetric2" favors very short matches. With `normalize`, the
            start for each end minimizes the unnormalized cost, and the ends are ranked by
            normalized distance.

    Returns:
        The matches, best first. There are fewer than `k` if no more fit in the series.

    Raises:
        InputError: If a sequence or option is invalid, or `k` is not a positive integer.

    Examples:
        >>> from pylsaspk import dtw
        >>> matches = dtw.search([1, 5, 2], [0, 1, 5, 5, 2, 0, 0, 1, 4, 2], k=2)
        >>> matches.starts.tolist(), matches.ends.tolist(), matches.distances.tolist()
        ([1, 7], [5, 10], [0.0, 1.0])
    """
    require_positive("k", k)
    search_options = _validate_search_options(options)
    query, series = validate_pair(query, series, search_options, ("query", "series"))
    check_pair_axis_order(query, series, "query")
    k = min(int(k), len(series))
    # Pruning bounds unnormalized totals, so it requires the same normalizer for all matches.
    can_prune = not options.get("normalize") or options.get("step") == "asymmetric"
    # One match can be the best of its block and of both adjacent blocks.
    rank = 3 * k - 2 if can_prune else 0
    ranges, limit = _prefilter_series(query, series, search_options, k, rank)
    if k == 1 and limit == inf:
        block = _compute_block_size(query, series, _BLOCKS_PER_MATCH)
        records, _ = native.search(series, query, search_options.settings, block, 0, inf, rank)
        best = records[records["distance"].argmin(), np.newaxis]
        return _convert_records(best if best.item()[0] < inf else best[:0], series.dtype)
    matches, limit = _find_top_matches(query, series, search_options, k, ranges, limit, rank)
    if len(matches) < k and limit < inf:
        matches, _ = _find_top_matches(query, series, search_options, k, [[0, len(series)]], inf, 0)
    return Matches(
        np.array([match.start for match in matches], np.int64),
        np.array([match.end for match in matches], np.int64),
        np.array([match.distance for match in matches], series.dtype),
    )


def search_pairs(
    queries: Collection,
    series: Collection,
    i: ArrayLike,
    j: ArrayLike,
    *,
    workers: int | None = None,
    **options: Unpack[SearchOptions],
) -> Matches:
    """Find the best match of ``queries[i[k]]`` in ``series[j[k]]`` for each k.

    Args:
        queries: A collection of sequences, as in `cdist`.
        series: The collection of sequences to search.
        i: Indices into `queries`, shape (pairs,).
        j: Indices into `series`, shape (pairs,).
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `search`.

    Returns:
        One match per pair. If `step` allows none, start and end are 0 and the distance is infinite.

    Raises:
        InputError: If a sequence or option is invalid, or an index is out of range.

    Examples:
        >>> from pylsaspk import dtw
        >>> matches = dtw.search_pairs([[1, 5], [2, 0]], [[0, 1, 5, 2, 0]], [0, 1], [0, 0])
        >>> matches.starts.tolist(), matches.ends.tolist()
        ([1, 3], [3, 5])
    """
    query_view, series_view = sequences.view_collections(queries, series, ("queries", "series"))
    i, j = validate_pairs(i, j, len(query_view), len(series_view))
    return _find_best_matches(
        BatchSolver(series_view, query_view, _validate_search_options(options), workers), i, j, None
    )


def search_paths(
    queries: Collection,
    series: Collection,
    i: ArrayLike,
    j: ArrayLike,
    *,
    workers: int | None = None,
    **options: Unpack[SearchOptions],
) -> MatchedFrames:
    """Find the matches of `search_pairs`, and the series frame aligned with each query frame.

    Args:
        queries: A collection of sequences, as in `cdist`.
        series: The collection of sequences to search.
        i: Indices into `queries`, shape (pairs,).
        j: Indices into `series`, shape (pairs,).
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `search`.

    Returns:
        One match per pair, with its aligned frames.

    Raises:
        InputError: If a sequence or option is invalid, an index is out of range, or a traceback
            would exceed 2 GB.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.search_paths([[1, 5, 2]], [[0, 1, 5, 5, 2, 0]], [0], [0]).frames[0].tolist()
        [1, 2, 4]
    """
    query_view, series_view = sequences.view_collections(queries, series, ("queries", "series"))
    i, j = validate_pairs(i, j, len(query_view), len(series_view))
    offsets = compute_offsets(get_lengths(query_view, i))
    frames = Ragged(np.zeros(offsets[-1], np.int64), offsets)
    solver = BatchSolver(series_view, query_view, _validate_search_options(options), workers)
    return MatchedFrames(*_find_best_matches(solver, i, j, frames), frames)


def _validate_search_options(options: SearchOptions) -> Options:
    if "band" in options or "radius" in options:
        name = "band" if "band" in options else "radius"
        raise InputError(
            f"subsequence search does not accept the option {name}; to limit "
            "warping, use penalty or a step such as 'symmetricP1'"
        )
    return validate_options(**(_DEFAULT_OPTIONS | options))


def _find_best_matches(
    solver: BatchSolver, i: Indices, j: Indices, frames: Ragged | None
) -> Matches:
    return _convert_records(solver.search_pairs(j, i, frames), solver.xs.dtype)


def _convert_records(records: Array, dtype: DTypeLike) -> Matches:
    distances = records["distance"].astype(dtype)
    return Matches(records["start"].copy(), records["end"].copy(), distances)


class _Candidate(NamedTuple):
    """The best subsequence among those with ``ends_after < end <= max_end``."""

    distance: float
    end: int
    start: int
    ends_after: int
    max_end: int
    earliest_start: int  # minimum start of the best subsequences for all those ends


def _compute_block_size(query: Floats, series: Floats, block_count: int) -> int:
    return native.BLOCK_UNIT * ceil(max(len(series) / block_count, len(query)) / native.BLOCK_UNIT)


def _prefilter_series(
    query: Floats, series: Floats, options: Options, k: int, rank: int
) -> tuple[list[list[int]], float]:
    """Return [start, end) ranges of frames that hold every match within a limit, and that limit.

    The limit is about the distance of the block at `rank`. It is infinite if `rank` is 0, or if the
    prefilter does not pay off.
    """
    block = _compute_block_size(query, series, _PREFILTER_BLOCKS_PER_MATCH * k)
    min_block_count = _MIN_BLOCKS_PER_LANE * native.lanes(4) + _MIN_BLOCKS_PER_RANK * rank
    if not rank or len(series) < min_block_count * block:
        return [[0, len(series)]], inf
    is_needed, limit = native.prefilter_search(series, query, options.settings, block, rank)
    padded = np.concatenate(([False], is_needed, [False]))
    boundaries = np.flatnonzero(padded[1:] != padded[:-1]) * block
    return np.minimum(boundaries, len(series)).reshape(-1, 2).tolist(), limit


def _find_top_matches(
    query: Floats,
    series: Floats,
    options: Options,
    k: int,
    ranges: list[list[int]],
    limit: float,
    rank: int,
) -> tuple[list[_Candidate], float]:
    """Return up to `k` matches inside the frame `ranges`, and the limit that they are within.

    Cells above `limit` are pruned. Unless `rank` is 0, the limit falls to the distance of the block
    at that rank.

    Selecting a match can only worsen the best match of another block. A block is therefore searched
    again only when it reaches the front of the queue, and only in the frames that are still free.
    """

    def scan_range(
        first: int, ends_after: int, max_end: int, block: int = native.MAX_FRAMES, rank: int = 0
    ) -> list[_Candidate]:
        """Search ``series[first:max_end]``, and return each block's best match."""
        nonlocal limit
        part, skipped_ends = series[first:max_end], ends_after - first
        best, limit = native.search(part, query, options.settings, block, skipped_ends, limit, rank)
        bounds = [ends_after, *range(first + block, max_end, block), max_end]
        return [
            _Candidate(distance, first + end, first + start, *ends, first + earliest)
            for (distance, start, end, earliest), ends in zip(
                best.tolist(), pairwise(bounds), strict=True
            )
            if distance < inf
        ]

    block = _compute_block_size(query, series, _BLOCKS_PER_MATCH * k)
    queue: list[_Candidate] = []
    for first, end in ranges:
        if limit > 0:  # At 0 the kernel stops early, as no later match can be better.
            queue += scan_range(first, first, end, block, rank)
    heapify(queue)
    matches: list[_Candidate] = []
    occupied = [(0, 0), (len(series), len(series))]
    while queue and queue[0].distance <= limit:
        best = heappop(queue)
        if occupied[bisect_left(occupied, (best.end, 0)) - 1][1] <= best.start:
            matches.append(best)
            insort(occupied, (best.start, best.end))
        if len(matches) == k:
            break
        for first, last in _iter_gaps(occupied, best.ends_after, best.max_end):
            first = max(first, best.earliest_start)
            ends_after, max_end = max(first, best.ends_after), min(last, best.max_end)
            if ends_after < max_end:
                for candidate in scan_range(first, ends_after, max_end):
                    heappush(queue, candidate)
    return matches, limit


def _iter_gaps(occupied: list[tuple[int, int]], first: int, last: int) -> Iterator[tuple[int, int]]:
    """Yield the gaps between the sorted `occupied` ranges that may overlap [first, last]."""
    for index in range(bisect_left(occupied, (first, inf)), bisect_left(occupied, (last, 0)) + 1):
        yield occupied[index - 1][1], occupied[index][0]
