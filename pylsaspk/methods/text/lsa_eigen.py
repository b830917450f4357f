"""Leading eigenpairs of a shared symmetric matrix after an update that is specific to one speaker.

Both solvers decompose G + Rᵀ diag(c) R with row and column 0 replaced by `first_row`, restricted to
the columns in `column_mask`. G is the background's Gram matrix, whose row and column 0 are zero,
R is the sparse matrix `update_rows`, and c is `coefficients`.
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack
from scipy.sparse import csr_array

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Mask, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.kernels._native import eigen
from pylsaspk.kernels.ngrams.matching import TermWeights

#: A Ritz pair has converged when its residual is at most this fraction of its eigenvalue, or of
#: `_MIN_RELATIVE_EIGENVALUE` times the largest eigenvalue if that is greater.
_RESIDUAL_TOLERANCE = 1e-11
_MIN_RELATIVE_EIGENVALUE = 1e-6
_LAPACK_BLOCK_SIZE = 64
_ROWS_PER_BLOCK = 1024
#: A row with more than this fraction of nonzero entries is multiplied faster as a dense row.
_MIN_DENSE_FRACTION = 0.1


def compute_gram(rows: csr_array, coefficients: Floats) -> Floats:
    """Return the dense matrix ``rows.T @ diag(coefficients) @ rows``."""
    is_dense = np.diff(rows.indptr) > _MIN_DENSE_FRACTION * rows.shape[1]
    sparse_rows, gram = rows[np.flatnonzero(~is_dense)], np.zeros((rows.shape[1],) * 2)
    # Row k of the product is the sum of the scaled rows, each times its entry in column k.
    term_count, table = sparse_rows.shape[0], _as_batch(sparse_rows, "columns", np.uint16)
    weights = TermWeights(
        np.zeros(term_count), coefficients[~is_dense], np.arange(term_count), table
    )
    weights.add_weighted_counts(
        gram, _as_batch(sparse_rows.T.tocsr(), "keys", np.uint32), np.arange(len(gram))
    )
    for accumulate, has_sign in (np.add, coefficients > 0), (np.subtract, coefficients < 0):
        dense_indices = np.flatnonzero(is_dense & has_sign)
        for span in threads.split_range(len(dense_indices), _ROWS_PER_BLOCK):
            indices = dense_indices[span]
            block = rows[indices].toarray() * np.sqrt(np.abs(coefficients[indices, None]))
            accumulate(gram, block.T @ block, out=gram)  # NumPy calls syrk: half the operations.
    return gram


def solve_dense(
    gram: Floats, first_row: Floats, update_rows: csr_array, coefficients: Floats, column_mask: Mask
) -> tuple[Floats, Floats]:
    """Return all eigenvalues in ascending order, and the eigenvectors as columns."""
    matrix = gram + compute_gram(update_rows, coefficients)
    matrix[0] = matrix[:, 0] = first_row
    return np.linalg.eigh(matrix[column_mask][:, column_mask])


def tridiagonalize_gram(gram: Floats) -> State:
    """Factor `gram` as Q T Qᵀ. Return Q as `basis`, and T as `diagonal` and `off_diagonal`."""
    workspace_size = _LAPACK_BLOCK_SIZE * len(gram)
    reflectors, diagonal, off_diagonal, factors, _ = lapack.dsytrd(
        gram, lower=True, lwork=workspace_size
    )
    basis = np.eye(len(gram))
    basis[1:, 1:] = lapack.dorgqr(reflectors[1:, :-1], factors, workspace_size)[0]
    return {"basis": basis, "diagonal": diagonal, "off_diagonal": off_diagonal}


def solve_lanczos(
    factorization: State,
    first_row: Floats,
    update_rows: csr_array,
    coefficients: Floats,
    column_mask: Mask,
    rank: int,
) -> tuple[Floats, Floats]:
    """Return the `rank` largest eigenvalues in ascending order, and the eigenvectors as columns.

    The iteration runs in the basis of `factorization`, the result of `tridiagonalize_gram`. There
    a matrix-vector product costs O(columns × update rows) instead of O(columns²).
    """
    basis = factorization["basis"]
    # With e the first unit vector, the new row and column are e bᵀ + b eᵀ, which is equal to
    # ((b / s + s e)(b / s + s e)ᵀ - (b / s - s e)(b / s - s e)ᵀ) / 2 for any scale s.
    border = first_row @ basis
    border[0] /= 2
    scale = np.sqrt(np.linalg.norm(border)) or 1.0
    updates = np.vstack((border / scale + np.outer((scale, -scale), basis[0]), update_rows @ basis))
    coefficients = np.append((0.5, -0.5), coefficients)
    matrix = factorization["diagonal"], factorization["off_diagonal"], updates, coefficients

    # The iteration stays orthogonal to the excluded columns, which deflates them from the matrix.
    lanczos_vectors, locked_count = basis[~column_mask], int(np.count_nonzero(~column_mask))
    max_step_count = len(basis) - locked_count
    projection = np.empty((max_step_count, 2))
    step_count = 0
    while True:
        # About 2.3 steps per eigenpair are typical, and a convergence check costs about 20 steps.
        first_step = step_count
        step_count = min(max(step_count + rank // 5, 9 * rank // 4) + 10, max_step_count)
        new_row_count = locked_count + step_count + 1 - len(lanczos_vectors)
        lanczos_vectors = np.pad(lanczos_vectors, ((0, new_row_count), (0, 0)))
        eigen.extend_lanczos(
            *matrix, lanczos_vectors, projection, locked_count, first_step, step_count
        )
        alphas, betas = projection[:step_count].T
        values, vectors = eigh_tridiagonal(alphas, betas[:-1], lapack_driver="stevd")
        values, vectors = values[-rank:], vectors[:, -rank:]
        limits = _RESIDUAL_TOLERANCE * np.maximum(values, _MIN_RELATIVE_EIGENVALUE * values[-1])
        if step_count == max_step_count or (np.abs(betas[-1] * vectors[-1]) <= limits).all():
            ritz_vectors = np.ascontiguousarray(vectors.T) @ lanczos_vectors[locked_count:-1]
            return values, (basis @ ritz_vectors.T)[column_mask]


def _as_batch(counts: csr_array, index_name: str, index_dtype: type) -> Batch:
    offsets = counts.indptr.astype(np.int64)
    indices = Ragged(counts.indices.astype(index_dtype), offsets)
    return Batch(**{index_name: indices}, counts=Ragged(counts.data, offsets))
