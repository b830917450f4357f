"""Numba loops for the Pearson and Jaccard measures."""

from typing import Any

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.kernels.intrinsics import prefetch
from pylsaspk.kernels.jit import jit, strict_jit
from pylsaspk.kernels.similarity.measures import COSINE, PEARSON
from pylsaspk.kernels.views import CACHE_LINE_BYTES


@strict_jit
def convert_cosine(cosine: Any, norm_a: float, norm_b: float, measure: int) -> Any:
    """Return the measure from the cosine and the norms of two rows, centered ones for Pearson."""
    if measure == COSINE:
        return cosine
    if measure == PEARSON:
        return (1 + cosine) / 2
    # The ratio of the norms cannot overflow, unlike their squares.
    ratio = min(norm_a, norm_b) / max(norm_a, norm_b, 5e-324)
    return cosine * ratio / (1 + ratio * (ratio - cosine))


@strict_jit
def convert_cosine_block(
    scores: Floats, top: int, left: int, norms_a: Floats, norms_b: Floats, measure: int
) -> None:
    """Apply `convert_cosine` in place to the block that starts at ``scores[top, left]``."""
    for index in range(len(norms_a)):
        row, norm = scores[top + index, left:], norms_a[index]
        for column in range(len(norms_b)):
            row[column] = convert_cosine(row[column], norm, norms_b[column], measure)


@strict_jit
def convert_listed_cosines(
    scores: Floats, norms_a: Floats, norms_b: Floats, i: Indices, j: Indices, measure: int
) -> None:
    """Apply `convert_cosine` in place to the cosines of the pairs ``(i[k], j[k])``."""
    for k in range(len(scores)):
        scores[k] = convert_cosine(scores[k], norms_a[i[k]], norms_b[j[k]], measure)


@jit
def center_rows(rows: Floats, centered: Floats) -> None:
    """Write each row minus its mean to `centered`."""
    for index in range(len(rows)):
        row, out = rows[index], centered[index]
        # Subtracting the first value beforehand makes a constant row exactly zero.
        first_value = row[0]
        total = 0.0
        for k in range(len(row)):
            out[k] = row[k] - first_value
            total += out[k]
        mean = out.dtype.type(total / len(row))
        for k in range(len(row)):
            out[k] -= mean


@strict_jit
def prefetch_row(matrix: Floats, row: int) -> None:
    """Prefetch every cache line of ``matrix[row]``."""
    for byte_offset in range(0, matrix.shape[1] * matrix.itemsize, CACHE_LINE_BYTES):
        prefetch(matrix, row, byte_offset)
