"""A batch-invariant matrix product. BLAS rounds differently for different matrix shapes."""

from collections.abc import Callable

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats
from pylsaspk.core.errors import InputError
from pylsaspk.kernels import _native

_MULTIPLY_ADDS_PER_TILE = 1 << 29
#: Kernels repack their inputs for each tile. This many rows and columns amortize that cost.
_MIN_TILE_SIDE = 768
#: Loading a value from memory takes about as long as this many multiply-adds.
_MULTIPLY_ADDS_PER_LOAD = 32
#: `multiply` transposes its second matrix. With fewer rows in the first, the two are swapped.
_MIN_LEFT_ROWS = 64


def multiply_batch_invariant(a: Array, b: Array, workers: int | None = 1) -> Floats:
    """Compute ``a @ b.T`` for `a` of shape (n, d) and `b` of shape (m, d).

    The result is float32 if both inputs are, and float64 otherwise. Each entry is bit-identical
    for any other rows, any `workers` and either order of the arguments.
    """
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise InputError(
            f"a and b must be matrices of equal width, got shapes {a.shape} and {b.shape}"
        )
    if len(a) < min(len(b), _MIN_LEFT_ROWS):
        return np.ascontiguousarray(multiply_batch_invariant(b, a, workers).T)
    dtype = get_result_dtype(a, b)
    if not (a.size and b.size):
        return np.zeros((len(a), len(b)), dtype)
    a, b = (np.require(matrix, dtype, ["C", "A"]) for matrix in (a, b))
    product = np.empty((len(a), len(b)), dtype)

    def multiply_tile(rows: slice, columns: slice) -> None:
        _native.products.multiply(a[rows], b[columns], product[rows, columns])

    map_tiles(multiply_tile, len(a), len(b), a.shape[1], workers)
    return product


def get_result_dtype(a: Array, b: Array) -> type[np.floating]:
    """Return float32 if both arrays are float32, and float64 otherwise."""
    return np.float32 if a.dtype == b.dtype == np.float32 else np.float64


def map_tiles[Result](
    task: Callable[[slice, slice], Result],
    row_count: int,
    column_count: int,
    width: int,
    workers: int | None,
) -> list[Result]:
    """Run ``task(rows, columns)`` on each tile of a matrix product of inner dimension `width`."""
    entries_per_tile = _MULTIPLY_ADDS_PER_TILE // width
    if (row_count + _MULTIPLY_ADDS_PER_LOAD) * (
        column_count + _MULTIPLY_ADDS_PER_LOAD
    ) <= entries_per_tile and workers in (None, 1):
        return [task(slice(0, row_count), slice(0, column_count))]

    def split_side(count: int, other_side: int) -> list[slice]:
        size = max(entries_per_tile // (other_side + _MULTIPLY_ADDS_PER_LOAD), _MIN_TILE_SIDE)
        return threads.split_range(count, size)

    column_slices = split_side(column_count, min(row_count, _MIN_TILE_SIDE))
    row_slices = split_side(row_count, column_slices[0].stop if column_slices else 0)
    tiles = [(rows, columns) for rows in row_slices for columns in column_slices]
    return threads.map_chunks(lambda tile: task(*tile), tiles, workers)
