"""Similarities between the rows of sparse matrices, accumulated in float64.

A dot product sums its terms in column order without fusing, so all kernels give the same bits.
Inner loops use unsigned indices, for which Numba omits its check for negative values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, validate_indices
from pylsaspk.kernels import _native
from pylsaspk.kernels.jit import jit, strict_jit
from pylsaspk.kernels.products import get_result_dtype
from pylsaspk.kernels.similarity.loops import convert_cosine
from pylsaspk.kernels.similarity.measures import MEASURES, PEARSON, Measure, require_finite_norms

_PRODUCTS_PER_CHUNK = 20_000_000
#: The overheads of the kernels of `score_pairs`, in the time of one product.
_PRODUCTS_PER_TRANSPOSED_ENTRY, _PRODUCTS_PER_VISITED_ENTRY, _PRODUCTS_PER_PAIR = 12, 8, 10
#: Pairs are sorted in blocks of this size, because the kernels index them with 32 bits.
_PAIRS_PER_BLOCK = 1 << 26


class _Rows(NamedTuple):
    """Normalized CSR rows: a cosine is ``dot(values_a, values_b) - mean_a * mean_b``."""

    offsets: Indices
    columns: Indices
    values: Floats
    #: For Pearson, √width times the row mean; subtracting it would make the row dense. Else zero.
    means: Floats
    norms: Floats


def make_row_scorer(
    a: Any, b: Any, measure: Measure, workers: int | None
) -> Callable[[slice], Floats]:
    """Return a function that computes the similarities of a slice of `a` to all rows of `b`."""
    dtype, measure_index = get_result_dtype(a, b), MEASURES.index(measure)
    left, right, width = _prepare_inputs(a, b, measure_index)
    right = _transpose_rows(right, width)
    costs = b.shape[0] + np.diff(left.offsets) * (b.shape[0] / 8)

    def score_rows(rows: slice) -> Floats:
        scores = np.empty((rows.stop - rows.start, b.shape[0]), dtype)

        def score_chunk(chunk: slice) -> None:
            first_row, dots = rows.start + chunk.start, np.zeros(b.shape[0])
            _score_rows(left, right, first_row, measure_index, dots, scores[chunk])

        threads.map_chunks(
            score_chunk, threads.split_range_by_cost(costs[rows], _PRODUCTS_PER_CHUNK), workers
        )
        return scores

    return score_rows


def score_pairs(
    a: Any, b: Any, i: Indices, j: Indices, measure: Measure, workers: int | None
) -> Floats:
    """Compute the similarity of ``a[i[k]]`` to ``b[j[k]]`` for validated indices."""
    dtype, measure_index = get_result_dtype(a, b), MEASURES.index(measure)
    left, right, width = _prepare_inputs(a, b, measure_index)
    scores_whole_rows, should_swap, cost = _plan_pairs(left, right, i, j, width)
    if should_swap:
        left, right, i, j = right, left, j, i
    row_count, kernel, buffer_size = len(left.norms), _score_scattered_rows, width
    if scores_whole_rows:
        right = _transpose_rows(right, width)
        kernel, buffer_size = _score_whole_rows, len(right.norms)
    scores = np.empty(len(i), dtype)
    chunk_size = int(_PRODUCTS_PER_CHUNK / (cost / max(len(i), 1) + _PRODUCTS_PER_PAIR))

    def score_block(block: slice) -> None:
        pairs, out = _native.products.sort_pairs(j[block], i[block], row_count), scores[block]
        threads.map_chunks(
            lambda chunk: kernel(
                left, right, pairs[chunk], measure_index, np.zeros(buffer_size), out
            ),
            threads.split_range(len(pairs), chunk_size),
            workers,
        )

    for block in threads.split_range(len(i), _PAIRS_PER_BLOCK):
        score_block(block)
    return scores


def _plan_pairs(a: _Rows, b: _Rows, i: Indices, j: Indices, width: int) -> tuple[bool, bool, float]:
    """Return whether to score whole rows, whether to swap the sides, and the cost in products."""
    # Pair by pair, the side with longer rows is scattered once, and the other is gathered.
    cost_a, cost_b = float(np.diff(a.offsets)[i].sum()), float(np.diff(b.offsets)[j].sum())
    pair_cost, entry_counts = min(cost_a, cost_b), (len(a.values), len(b.values))
    # For whole rows, the side with fewer entries is transposed.
    matrix_cost = _PRODUCTS_PER_TRANSPOSED_ENTRY * min(entry_counts)
    matrix_cost += (
        _PRODUCTS_PER_VISITED_ENTRY * max(entry_counts) + len(a.norms) * len(b.norms) // 4
    )
    if matrix_cost < pair_cost:
        matrix_cost += int(np.dot(*(np.bincount(rows.columns, minlength=width) for rows in (a, b))))
    if matrix_cost < pair_cost:
        return True, entry_counts[0] < entry_counts[1], matrix_cost
    return False, cost_a < cost_b, pair_cost


def _transpose_rows(rows: _Rows, width: int) -> _Rows:
    """Convert `rows` to CSC format, in which `columns` holds row indices."""
    shape = len(rows.norms), width
    csc = sparse.csr_array((rows.values, rows.columns, rows.offsets), shape=shape).tocsc()
    offsets, indices = (np.asarray(array, np.int64) for array in (csc.indptr, csc.indices))
    return rows._replace(offsets=offsets, columns=indices, values=csc.data)


def _prepare_inputs(a: Any, b: Any, measure: int) -> tuple[_Rows, _Rows, int]:
    """Return both sides and their width. Drops unused columns if most are, as in hashed input."""
    left, right = _prepare_rows(a, measure, "a"), _prepare_rows(b, measure, "b")
    if a.shape[1] <= 8 * (len(left.values) + len(right.values)):
        return left, right, a.shape[1]
    used_columns, columns = np.unique(
        np.concatenate((left.columns, right.columns)), return_inverse=True
    )
    left_columns, right_columns = np.split(columns, [len(left.columns)])
    return (
        left._replace(columns=left_columns),
        right._replace(columns=right_columns),
        len(used_columns),
    )


def _prepare_rows(matrix: Any, measure: int, name: str) -> _Rows:
    unchecked = sparse.csr_array(matrix)
    row_count, width = unchecked.shape
    # SciPy does not validate the index arrays that a matrix is constructed from.
    columns = validate_indices(f"{name}.indices", unchecked.indices.astype(np.int64), width)
    entries = Ragged(unchecked.data.astype(np.float64), unchecked.indptr.astype(np.int64))
    csr = sparse.csr_array((entries.values, columns, entries.offsets), shape=unchecked.shape)
    csr.sum_duplicates()
    offsets, columns = (np.asarray(array, np.int64) for array in (csr.indptr, csr.indices))
    rows = _Rows(offsets, columns, csr.data, np.zeros(row_count), np.zeros(row_count))
    _normalize_rows(rows, width, measure == PEARSON)
    require_finite_norms(rows.norms, name)
    return rows


@jit
def _normalize_rows(rows: _Rows, width: int, is_centered: bool) -> None:
    """Scale each row to unit norm in place, and fill in `rows.means` and `rows.norms`."""
    for index in range(len(rows.norms)):
        row = rows.values[rows.offsets[index] : rows.offsets[index + 1]]
        # Only a row without zeros can have a mean large enough to cause cancellation.
        shift = row[0] if is_centered and len(row) == width else 0.0
        l1_norm = 0.0
        for k in range(len(row)):
            row[k] -= shift
            l1_norm += abs(row[k])
        if l1_norm == 0:
            continue
        total = squares = 0.0
        for k in range(len(row)):
            row[k] /= l1_norm
            total += row[k]
            squares += row[k] ** 2
        mean = total / np.sqrt(width) if is_centered else 0.0
        norm = np.sqrt(squares - mean**2)
        for k in range(len(row)):
            row[k] /= norm
        rows.means[index], rows.norms[index] = mean / norm, norm * l1_norm


@strict_jit
def _add_row_dots(a: _Rows, row_a: int, b: _Rows, dots: Floats) -> None:
    """Add the dot products of one row of `a` with all rows of `b`, which is in CSC format."""
    starts, rows, values = b.offsets, b.columns, b.values
    for position in range(a.offsets[row_a], a.offsets[row_a + 1]):
        column, value = a.columns[position], a.values[position]
        for other_position in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            dots[np.uint64(rows[other_position])] += value * values[other_position]


@strict_jit
def _score_rows(
    a: _Rows, b: _Rows, first_row: int, measure: int, dots: Floats, scores: Floats
) -> None:
    """Score the rows of `a` from `first_row` on against all rows of `b`, which is in CSC format."""
    means, norms = b.means, b.norms
    for row_a in range(first_row, first_row + len(scores)):
        _add_row_dots(a, row_a, b, dots)
        out, mean, norm = scores[row_a - first_row], a.means[row_a], a.norms[row_a]
        for row_b in range(len(dots)):
            out[row_b] = convert_cosine(
                dots[row_b] - mean * means[row_b], norm, norms[row_b], measure
            )
        dots[:] = 0


@strict_jit
def _convert_dot(dot: float, a: _Rows, row_a: int, b: _Rows, row_b: int, measure: int) -> Any:
    cosine = dot - a.means[row_a] * b.means[row_b]
    return convert_cosine(cosine, a.norms[row_a], b.norms[row_b], measure)


@strict_jit
def _score_whole_rows(
    a: _Rows, b: _Rows, pairs: Array, measure: int, buffer: Floats, scores: Floats
) -> None:
    """Score `pairs` of (row of b, row of a, output index) from all dots of each row of `a`."""
    current_row = -1
    for k in range(len(pairs)):
        if pairs[k, 1] != current_row:
            current_row, buffer[:] = pairs[k, 1], 0
            _add_row_dots(a, current_row, b, buffer)
        row_b = pairs[k, 0]
        scores[pairs[k, 2]] = _convert_dot(buffer[row_b], a, current_row, b, row_b, measure)


@strict_jit
def _score_scattered_rows(
    a: _Rows, b: _Rows, pairs: Array, measure: int, buffer: Floats, scores: Floats
) -> None:
    """Score `pairs` like `_score_whole_rows`, scattering each row of `a` into a zeroed `buffer`."""
    for k in range(len(pairs)):
        row_b, row_a = pairs[k, 0], pairs[k, 1]
        if k == 0 or row_a != pairs[k - 1, 1]:
            for position in range(a.offsets[row_a], a.offsets[row_a + 1]):
                buffer[a.columns[position]] = a.values[position]
        dot = 0.0
        for entry in range(np.uint64(b.offsets[row_b]), np.uint64(b.offsets[row_b + 1])):
            dot += b.values[entry] * buffer[np.uint64(b.columns[entry])]
        scores[pairs[k, 2]] = _convert_dot(dot, a, row_a, b, row_b, measure)
        if k + 1 < len(pairs) and row_a != pairs[k + 1, 1]:
            for position in range(a.offsets[row_a], a.offsets[row_a + 1]):
                buffer[a.columns[position]] = 0
