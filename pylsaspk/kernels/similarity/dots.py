"""Scores that are scaled dot products of rows, such as cosines and PLDA log-likelihood ratios.

Each side is a batch with the columns ``values``, ``scales`` and, optionally, ``offsets``. The score
of two rows is ``dot * (scale_a * scale_b) + (offset_a + offset_b)``. Each function gives it bit for
bit whatever the other rows; csrc/products/summation.hpp defines the summation order of `pairs`.

This module must not import Numba, whose import takes longer than a short command.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Mask, are_index_vectors, validate_pairs
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels import _native
from pylsaspk.kernels.products import get_result_dtype, map_tiles, multiply_batch_invariant

#: Kernels use 32-bit row indices, and pad the rows to whole panels.
MAX_ROWS = 2**32 - _native.products.PANEL_ROWS

_MULTIPLY_ADDS_PER_CHUNK = 1 << 29
#: Sorting and storing a pair takes about as long as this many multiply-adds.
_PAIR_OVERHEAD = 128
#: This many pairs can be sorted within the cache.
_PAIRS_IN_CACHE = 1 << 16
_PAIRS_PER_GATHER_CHUNK = 1 << 21
#: Bounds the memory of the score matrix: in float32, by that of the two int64 index arrays.
_MAX_ENTRIES_PER_PAIR = 4
#: For a denser list, a mask of the listed entries costs more to build than it saves.
_MAX_MASKED_DENSITY = 0.6
#: For fewer pairs, measuring the density of the list costs more than a matrix product saves.
_MIN_PAIRS_FOR_MATRIX = 1 << 10
#: If the listed rows span this fraction of the matrix, removing the others does not pay off.
_MIN_FRACTION_FOR_ALL_ROWS = 0.95
#: A prime, so that a sample of a sorted list rarely repeats the same columns.
_SAMPLING_STEP = 61


class Rows(NamedTuple):
    """The contiguous arrays of one side, in one dtype."""

    values: Floats
    scales: Floats
    #: None means all zero.
    offsets: Floats | None

    @classmethod
    def from_batch(cls, batch: Batch, dtype: DTypeLike) -> Rows:
        columns = batch.columns
        return cls(
            np.asarray(columns["values"], dtype, "C"),
            np.asarray(columns["scales"], dtype, "C"),
            np.asarray(columns["offsets"], dtype, "C") if "offsets" in columns else None,
        )

    def select(self, rows: slice | Mask) -> Rows:
        values, scales, offsets = self
        return Rows(values[rows], scales[rows], None if offsets is None else offsets[rows])

    def scale_values(self, rows: slice = slice(None)) -> Floats:
        return self.values[rows] * self.scales[rows, None]


def validate_sides(a: Batch, b: Batch) -> tuple[Rows, Rows]:
    """Validate the shapes of both batches, and return their arrays in a common dtype."""
    dtype = get_result_dtype(a["values"], b["values"])
    left, right = Rows.from_batch(a, dtype), Rows.from_batch(b, dtype)
    for values, scales, offsets in left, right:
        if not (
            values.ndim == 2
            and values.shape[1] == left.values.shape[1] > 0
            and scales.ndim == 1
            and (offsets is None or offsets.ndim == 1)
        ):
            raise InputError(
                f"rows of shapes {left.values.shape} and {right.values.shape} cannot be compared"
            )
        if len(values) > MAX_ROWS:
            raise InputError(f"a matrix may have at most {MAX_ROWS:,} rows, got {len(values):,}")
    return left, right


def score_all_pairs(a: Batch, b: Batch, workers: int | None) -> Floats:
    """Compute the (len(a), len(b)) scores of all pairs, equal to those of `pairs` up to rounding.

    It sums each dot product in sequence, which is faster than `score_matrix` for narrow rows.
    """
    left, right = validate_sides(a, b)
    scores = multiply_batch_invariant(left.scale_values(), right.scale_values(), workers)
    if left.offsets is not None or right.offsets is not None:
        row_offsets = 0 if left.offsets is None else left.offsets[:, None]
        scores += row_offsets + (0 if right.offsets is None else right.offsets)
    return scores


def score_pairs(a: Batch, b: Batch, i: ArrayLike, j: ArrayLike, workers: int | None) -> Floats:
    """Compute the score of ``a[i[k]]`` and ``b[j[k]]`` for each k.

    A list that covers enough of the matrix of its distinct rows is scored in cache-sized tiles of
    that matrix. Other lists are scored pair by pair.
    """
    left, right = validate_sides(a, b)
    i, j = np.asarray(i), np.asarray(j)
    if not are_index_vectors(i, j):
        i, j = validate_pairs(i, j, len(a), len(b))
    try:
        if len(i) >= _MIN_PAIRS_FOR_MATRIX and (masks := _select_matrix_rows(i, j, len(a), len(b))):
            return _gather_from_matrix(left, right, *masks, i, j, workers)
        return _score_sorted_pairs(left, right, i, j, workers)
    except IndexError:
        # The kernels check the range in their own pass; this reports which index is outside it.
        validate_pairs(i, j, len(a), len(b))
        raise


def score_matrix(left: Rows, right: Rows, workers: int | None) -> Floats:
    """Compute the scores of all pairs, bit-identical to those of `pairs`."""
    (row_count, width), column_count = left.values.shape, len(right.values)
    scores = np.empty((row_count, column_count), left.values.dtype)

    def score_tile(rows: slice, columns: slice) -> None:
        out = scores[rows, columns]
        _native.products.score_matrix(left.select(rows), right.select(columns), out)

    map_tiles(score_tile, row_count, column_count, width, workers)
    return scores


def _select_matrix_rows(
    i: Indices, j: Indices, left_count: int, right_count: int
) -> tuple[Mask, Mask] | None:
    """Return masks that include the listed rows of each side, or None if the list is too sparse.

    A sample of a long list usually shows that it is too sparse or that it uses nearly all rows,
    which saves a pass over the list.
    """
    masks = np.zeros(left_count, bool), np.zeros(right_count, bool)
    for step in (_SAMPLING_STEP, 1) if len(i) > _PAIRS_IN_CACHE else (1,):
        sample = np.ascontiguousarray(i[::step]), np.ascontiguousarray(j[::step])
        _native.products.mark_listed_rows(*sample, *masks)
        entry_count = int(np.count_nonzero(masks[0])) * int(np.count_nonzero(masks[1]))
        if entry_count > _MAX_ENTRIES_PER_PAIR * len(i):
            return None
        if entry_count >= _MIN_FRACTION_FOR_ALL_ROWS * left_count * right_count:
            return np.ones(left_count, bool), np.ones(right_count, bool)
    return masks


def _gather_from_matrix(
    left: Rows,
    right: Rows,
    is_listed_left: Mask,
    is_listed_right: Mask,
    i: Indices,
    j: Indices,
    workers: int | None,
) -> Floats:
    """Score the listed entries of the matrix of the listed rows, tile by tile, and gather them."""
    # Scores are symmetric, so choose the layout in which a sorted list reads the matrix in order.
    sample = slice(_MIN_PAIRS_FOR_MATRIX)
    if np.count_nonzero(np.diff(i[sample])) > np.count_nonzero(np.diff(j[sample])):
        return _gather_from_matrix(right, left, is_listed_right, is_listed_left, j, i, workers)
    left = left if is_listed_left.all() else left.select(is_listed_left)
    right = right if is_listed_right.all() else right.select(is_listed_right)
    (row_count, width), column_count = left.values.shape, len(right.values)
    matrix = np.empty((row_count, column_count), left.values.dtype)
    row_offsets = (is_listed_left.cumsum() - 1) * column_count
    column_offsets = is_listed_right.cumsum() - 1
    mask = None
    if len(i) < _MAX_MASKED_DENSITY * matrix.size:
        mask = np.zeros(matrix.size // 8 + 9, np.uint8)  # Kernels read eight bytes at a time.
        _native.products.mark_listed_entries(row_offsets, column_offsets, i, j, mask)

    def score_tile(rows: slice, columns: slice) -> None:
        sides, out = (left.select(rows), right.select(columns)), matrix[rows, columns]
        first_bit = rows.start * column_count + columns.start
        if mask is None or not _native.products.score_masked(*sides, mask, first_bit, out):
            _native.products.score_matrix(*sides, out)

    map_tiles(score_tile, row_count, column_count, width, workers)
    scores = np.empty(len(i), matrix.dtype)

    def gather_chunk(chunk: slice) -> None:
        _native.products.gather_scores(
            matrix, row_offsets, column_offsets, i[chunk], j[chunk], scores[chunk]
        )

    threads.map_chunks(gather_chunk, threads.split_range(len(i), _PAIRS_PER_GATHER_CHUNK), workers)
    return scores


def _score_sorted_pairs(
    left: Rows, right: Rows, i: Indices, j: Indices, workers: int | None
) -> Floats:
    """Score each pair on its own, visiting the rows of the longer side in order."""
    if len(left.values) > len(right.values):
        left, right, i, j = right, left, j, i
    row_count, width = right.values.shape
    scores = np.empty(len(i), right.values.dtype)
    max_chunk_size = _MULTIPLY_ADDS_PER_CHUNK // (width + _PAIR_OVERHEAD)
    if len(i) <= min(_PAIRS_IN_CACHE, max_chunk_size) and workers in (None, 1):
        _native.products.score_pairs(left, right, i, j, scores)
        return scores

    def score_chunk(chunk: slice) -> None:
        _native.products.score_pairs(left, right, i[chunk], j[chunk], scores[chunk])

    # A chunk should use each row several times and, if possible, be sorted within the cache.
    pairs_per_worker = -(-len(i) // threads.count_workers(workers))
    chunk_size = max(min(pairs_per_worker, 8 * row_count), _PAIRS_IN_CACHE)
    threads.map_chunks(
        score_chunk, threads.split_range(len(i), min(chunk_size, max_chunk_size)), workers
    )
    return scores
