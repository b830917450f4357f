"""Dot products of sparse rows whose columns are vocabulary indices or hashes of other terms.

Rows are a batch of the Ragged columns `columns` (uint32) and `values` (float32). In each row, the
columns below DIRECT_COLUMNS come first. A row of `a` must not repeat a column. Sums are accumulated
in float64.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, validate_pairs
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels._native import ngrams as native

DIRECT_COLUMNS = native.DIRECT_COLUMNS
#: The column of the first vocabulary term. Lower columns hold projections on directions.
FIRST_TERM = native.FIRST_TERM

_TERMS_PER_CHUNK = 2_500_000
#: Several workers get this many chunks each, of at least this fraction of `_TERMS_PER_CHUNK`.
_CHUNKS_PER_WORKER, _MIN_CHUNK_FRACTION = 6, 1 / 32
#: The fixed cost of a trial, in terms.
_TERMS_PER_TRIAL = 20


def compute_pair_dots(a: Batch, b: Batch, i: Indices, j: Indices, workers: int | None) -> Floats:
    """Compute the dot product of ``a[i[k]]`` and ``b[j[k]]`` for each k."""
    i, j = validate_pairs(i, j, len(a), len(b))
    left, right = validate_rows(a), validate_rows(b)
    scan_ids = i // native.GROUP_ROWS * len(b) + j
    order = np.argsort(scan_ids)
    i, j = i[order], j[order]
    products = np.empty(len(order))

    def multiply_chunk(chunk: slice) -> None:
        products[order[chunk]] = native.dot_pairs(left, right, i[chunk], j[chunk])

    # Trials with the same group of rows in `a` and the same row of `b` share one scan of that row.
    terms = b["columns"].lengths[j] * (np.diff(scan_ids[order], prepend=-1) > 0)
    costs = terms + _TERMS_PER_TRIAL
    chunks = threads.split_range_by_cost(costs, _compute_chunk_cost(costs.sum(), workers))
    threads.map_chunks(multiply_chunk, chunks, workers)
    return products


def compute_all_dots(a: Batch, b: Batch, workers: int | None) -> Floats:
    """Compute the (len(a), len(b)) dot products, bit-identical to `compute_pair_dots`."""
    left, right = validate_rows(a), validate_rows(b)
    groups = -(-len(a) // native.GROUP_ROWS)
    products = np.empty((groups * native.GROUP_ROWS, len(b)))

    def multiply_tile(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        # Order the trials by group and then by row of `b`. The last row of `a` pads the last group.
        i = np.arange(rows.start, rows.stop).reshape(-1, 1, native.GROUP_ROWS).clip(max=len(a) - 1)
        i, j = np.broadcast_arrays(i, np.arange(columns.start, columns.stop)[:, None])
        tile_products = native.dot_pairs(left, right, i.ravel(), j.ravel()).reshape(i.shape)
        products[tile] = tile_products.swapaxes(1, 2).reshape(-1, i.shape[1])

    costs = b["columns"].lengths + _TERMS_PER_TRIAL * native.GROUP_ROWS
    tile_cost = _compute_chunk_cost(groups * costs.sum(), workers)
    groups_per_tile = tile_cost // max(1, costs.sum())
    column_slices = threads.split_range_by_cost(costs, tile_cost)
    tiles = [
        (rows, columns)
        for rows in threads.split_range(len(products), max(1, groups_per_tile) * native.GROUP_ROWS)
        for columns in column_slices
    ]
    threads.map_chunks(multiply_tile, tiles, workers)
    return products[: len(a)]


def _compute_chunk_cost(total_cost: int, workers: int | None) -> int:
    """Return the cost of a chunk, in terms, that keeps all workers busy until the end."""
    min_cost = ceil(_MIN_CHUNK_FRACTION * _TERMS_PER_CHUNK)
    if total_cost <= min_cost or (thread_count := threads.count_workers(workers)) == 1:
        return _TERMS_PER_CHUNK
    return min(max(total_cost // (_CHUNKS_PER_WORKER * thread_count), min_cost), _TERMS_PER_CHUNK)


class Pooling(NamedTuple):
    """How rows are summed into models."""

    #: Model ``k`` is the sum of the rows ``groups[k]:groups[k + 1]``.
    groups: Indices
    #: The squared norm to which each row is scaled before the sum.
    energies: Floats
    #: Each term's weight if only one row contains it; the last entry applies to hashed terms.
    singleton_weights: Floats


def damp_directions(
    rows: Batch, directions: Floats, restore_weights: Floats, pooling: Pooling | None = None
) -> tuple[Batch, Floats]:
    """Augment and normalize rows so that their dot product is a cosine with directions damped.

    `directions` has the shape (vocabulary, count). Its last ``restore_weights.shape[1]`` columns,
    R, are restored, and the others, D, are damped. For rows x and y with restore weights s and t,
    the inner product is x·y − (xD)·(yD) + s(xR)·t(yR). Each output row is thus the concatenation of
    xD (negated for a model), s(xR) and x, scaled to unit norm under that inner product.

    With `pooling`, groups of rows are first summed into models; otherwise each row is a test. The
    columns of `rows` may be in any order. Returns the output rows and their scale factors, which
    are 0 if no energy remains.
    """
    if directions.ndim != 2 or not restore_weights.shape[1] <= directions.shape[1] <= FIRST_TERM:
        raise InputError(
            f"directions must be a matrix of at most {FIRST_TERM} columns, "
            f"got shape {directions.shape}"
        )
    if pooling is None:
        pooling = Pooling(np.arange(len(rows) + 1), np.empty(0), np.empty(0, np.float32))
    elif len(Ragged(pooling.energies, pooling.groups).values) != len(rows) or (
        pooling.singleton_weights.shape != (len(directions) + 1,)
    ):
        raise InputError("pooling needs one energy per row and one singleton weight per term")
    groups, energies, singleton_weights = pooling
    restore_weights = np.broadcast_to(
        restore_weights, (len(groups) - 1, restore_weights.shape[1])
    ).astype(np.float32, order="C")
    damped_count = directions.shape[1] - restore_weights.shape[1]
    columns, values, offsets, scales = native.damp_rows(
        validate_rows(rows),
        groups,
        energies,
        directions,
        damped_count,
        restore_weights,
        singleton_weights,
    )
    return Batch(columns=Ragged(columns, offsets), values=Ragged(values, offsets)), scales


def validate_rows(rows: Batch) -> tuple[Array, Array, Indices]:
    """Validate the dtypes and shapes of `rows`, and return its columns, values and offsets."""
    columns, values = rows["columns"], rows["values"]
    if (
        (columns.values.dtype, values.values.dtype) != (np.uint32, np.float32)
        or columns.values.ndim != 1
        or columns.values.shape != values.values.shape
    ):
        raise InputError("a sparse row needs one float32 value for each of its uint32 columns")
    return columns.values, values.values, columns.offsets
