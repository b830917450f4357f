"""The leading singular values and right singular vectors of many sequences."""

from math import ceil

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Mask, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import require_positive
from pylsaspk.kernels._native import eigen
from pylsaspk.kernels.products import multiply_batch_invariant

#: The SIMD eigensolver takes cubic time in the size of the Gram matrix. Larger ones use LAPACK.
_MAX_GRAM_SIZE = 256
#: Up to this feature count, FᵀF is faster even for short sequences, as all lengths share the lanes.
_MAX_NARROW_FEATURES = 64
_WORK_PER_CHUNK = 2e8
#: Chunk sizes are multiples of this, so that all SIMD lanes are used.
_LANES = 8


def compute_truncated_svds(sequences: Ragged, rank: int, workers: int | None) -> Batch:
    """Compute the truncated SVD of each sequence, in float64.

    Returns `values` of shape (n, rank) and right singular `vectors` of shape (n, rank, features).
    `rank` is capped at the number of features, and entries beyond a sequence's numerical rank are
    zero. A sequence's result is bit-identical whatever the other sequences are.
    """
    require_positive("rank", rank)
    width, lengths = sequences.values.shape[1], sequences.lengths
    rank = min(rank, width)
    if width <= _MAX_NARROW_FEATURES:
        values, vectors, is_accurate = _decompose_gram(sequences, rank, workers)
    else:
        values, vectors = np.zeros((len(lengths), rank)), np.zeros((len(lengths), rank, width))
        is_accurate = np.zeros(len(lengths), dtype=bool)
        sizes = np.minimum(lengths, width)
        for size in np.unique(sizes[sizes <= _MAX_GRAM_SIZE]).tolist():
            rows, kept_rank = np.flatnonzero(sizes == size), min(rank, size)
            solve = _decompose_gram if size == width else _decompose_transposed_gram
            result = solve(sequences.take(rows), kept_rank, workers)
            values[rows, :kept_rank], vectors[rows, :kept_rank], is_accurate[rows] = result

    def solve_with_lapack(row: int) -> None:
        values[row], vectors[row] = _compute_svd(sequences[row], rank)

    if not is_accurate.all():
        threads.map_chunks(solve_with_lapack, np.flatnonzero(~is_accurate).tolist(), workers)
    return Batch(values=values, vectors=vectors)


def _decompose_gram(
    sequences: Ragged, rank: int, workers: int | None
) -> tuple[Floats, Floats, Mask]:
    """Decompose FᵀF with the SIMD eigensolver. Return values, vectors and an accuracy mask."""
    count, width = len(sequences), sequences.values.shape[1]
    values, vectors = np.empty((count, rank)), np.empty((count, rank, width))
    is_accurate = np.empty(count, dtype=bool)

    def solve_chunk(span: slice) -> None:
        offsets = sequences.offsets[span.start : span.stop + 1]
        eigen.decompose(sequences.values, offsets, values[span], vectors[span], is_accurate[span])

    work = (len(sequences.values) / max(count, 1) + 4 * width) * width**2 + 20_000
    threads.map_chunks(
        solve_chunk,
        threads.split_range(count, _LANES * ceil(_WORK_PER_CHUNK / work / _LANES)),
        workers,
    )
    return values, vectors, is_accurate


def _decompose_transposed_gram(
    sequences: Ragged, rank: int, workers: int | None
) -> tuple[Floats, Floats, Mask]:
    """Decompose F Fᵀ instead, for sequences of one length that is below their feature count."""
    columns = Ragged.from_rows([np.ascontiguousarray(frames.T) for frames in sequences])
    values, left, is_accurate = _decompose_gram(columns, rank, workers)
    vectors = np.zeros((len(sequences), rank, sequences.values.shape[1]))
    for row in np.flatnonzero(is_accurate):
        inverse = np.divide(1, values[row], out=np.zeros(rank), where=values[row] > 0)
        vectors[row] = multiply_batch_invariant(left[row] * inverse[:, None], columns[row])
    return values, vectors, is_accurate


def _compute_svd(frames: Floats, rank: int) -> tuple[Floats, Floats]:
    """Compute one sequence's truncated SVD with LAPACK."""
    _, all_values, all_vectors = np.linalg.svd(frames.astype(np.float64), full_matrices=False)
    tolerance = all_values[0] * np.sqrt(max(frames.shape) * np.finfo(np.float64).eps)
    kept_rank = np.count_nonzero(all_values[:rank] > tolerance)
    values, vectors = np.zeros(rank), np.zeros((rank, frames.shape[1]))
    values[:kept_rank], vectors[:kept_rank] = all_values[:kept_rank], all_vectors[:kept_rank]
    return values, vectors
