"""Cosine, Pearson and extended Jaccard similarity between the rows of dense or sparse matrices."""

import sys
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, validate_pairs
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, require_choice, require_positive
from pylsaspk.kernels.products import get_result_dtype
from pylsaspk.kernels.similarity import dense, search
from pylsaspk.kernels.similarity.measures import MEASURES, Measure
from pylsaspk.kernels.similarity.search import Neighbours

__all__ = ["Neighbours", "cdist", "nearest", "pairs"]

#: Copying and normalizing the two rows of a pair costs as much as the norms of this many rows.
_ROWS_PER_COPIED_PAIR = 6
#: The fixed cost of copying the listed rows, in the same unit.
_ROWS_PER_COPY = 256
#: Up to this many multiply-adds, scoring all pairs takes less time than preparing the rows.
_MAX_SMALL_PRODUCT_SIZE = 1 << 15


class SparseMatrix(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> object: ...


#: A 2-D array or a SciPy sparse matrix of real numbers, with one vector in each row.
type Matrix = ArrayLike | SparseMatrix


def cdist(
    a: Matrix, b: Matrix | None = None, measure: Measure = "cosine", *, workers: int | None = None
) -> Floats:
    """Compute the similarity of each row of `a` to each row of `b`.

    Args:
        a: Dense or sparse matrix of shape (n, d).
        b: Dense or sparse matrix of shape (m, d). Defaults to `a`.
        measure: "cosine", "pearson" for (1 + r) / 2 with the correlation r, or "jaccard" for
            a·b / (‖a‖² + ‖b‖² − a·b). A zero row has the similarity 0, except for Pearson, where
            any constant row has ½.
        workers: Number of threads. None uses all available cores.

    Returns:
        Similarities of shape (n, m): float32 if both inputs are, and float64 otherwise.

    Raises:
        InputError: If an input is not a real matrix, the widths differ, a row has NaN or infinite
            values, or `measure` is unknown.

    Examples:
        >>> from pylsaspk import similarity
        >>> similarity.cdist([[3, 4]], [[3, 4], [4, 3]]).round(2)
        array([[1.  , 0.96]])
    """
    left, right, is_sparse = _validate_inputs(a, a if b is None else b, measure, workers)
    if is_sparse:
        from pylsaspk.kernels.similarity import sparse

        return sparse.make_row_scorer(left, right, measure, workers)(slice(0, left.shape[0]))
    if (scores := dense.stream_similarities(left, right, measure, workers)) is not None:
        return scores
    prepared = _prepare_inputs(left, right, measure, workers)
    return dense.compute_blas_cdist(*prepared, measure, workers)


def pairs(
    a: Matrix,
    b: Matrix,
    i: ArrayLike,
    j: ArrayLike,
    measure: Measure = "cosine",
    *,
    workers: int | None = None,
) -> Floats:
    """Compute the similarity of ``a[i[k]]`` to ``b[j[k]]`` for each k.

    The pairs may be in any order, and a pair's result does not depend on the other pairs.

    Args:
        a: Dense or sparse matrix of shape (n, d).
        b: Dense or sparse matrix of shape (m, d).
        i: Row indices into `a`, of shape (pairs,).
        j: Row indices into `b`, of shape (pairs,).
        measure: "cosine", "pearson" or "jaccard", as in `cdist`.
        workers: Number of threads. None uses all available cores.

    Returns:
        Similarities of shape (pairs,): float32 if both inputs are, and float64 otherwise.

    Raises:
        InputError: If an index is negative or out of range, `i` and `j` differ in length, or the
            other arguments are invalid as for `cdist`. Rows that no pair uses may go unchecked.

    Examples:
        >>> from pylsaspk import similarity
        >>> models, tests = [[1, 0], [0, 1]], [[3, 4], [1, 0]]
        >>> similarity.pairs(models, tests, [0, 1, 0], [0, 0, 1]).round(2)
        array([0.6, 0.8, 1. ])
    """
    left, right, is_sparse = _validate_inputs(a, b, measure, workers)
    if is_sparse:
        from pylsaspk.kernels.similarity import sparse

        i, j = validate_pairs(i, j, left.shape[0], right.shape[0])
        return sparse.score_pairs(left, right, i, j, measure, workers)
    if left.size * len(right) <= _MAX_SMALL_PRODUCT_SIZE:
        i, j = validate_pairs(i, j, len(left), len(right))
        if (scores := dense.stream_similarities(left, right, measure, 1)) is not None:
            return scores[i, j]
    if _ROWS_PER_COPIED_PAIR * np.size(i) + _ROWS_PER_COPY < len(left) + len(right):
        # Most rows are unused, so copying the listed ones is faster than computing every norm.
        i, j = validate_pairs(i, j, len(left), len(right))
        with suppress(InputError):  # Raised again below, with the row's index in the whole matrix.
            listed_rows = _prepare_inputs(left[i], right[j], measure, workers)
            indices = np.arange(len(i))
            return dense.score_listed_pairs(*listed_rows, indices, indices, measure, workers)
    prepared = _prepare_inputs(left, right, measure, workers)
    return dense.score_listed_pairs(*prepared, i, j, measure, workers)


def nearest(
    a: Matrix, b: Matrix, k: int = 1, measure: Measure = "cosine", *, workers: int | None = None
) -> Neighbours:
    """Find the `k` rows of `b` that are most similar to each row of `a`.

    The search is exact, and a query's result does not depend on the other queries.

    Args:
        a: Dense or sparse queries of shape (n, d).
        b: Dense or sparse references of shape (m, d).
        k: Number of neighbors of each query, from 1 to m.
        measure: "cosine", "pearson" or "jaccard", as in `cdist`.
        workers: Number of threads. None uses all available cores.

    Returns:
        The row `indices` in `b` and their `scores`, each of shape (n, k). The best match comes
        first, and ties go to the lower index.

    Raises:
        InputError: If `k` is out of range, or the other arguments are invalid as for `cdist`.

    Examples:
        >>> from pylsaspk import similarity
        >>> neighbors = similarity.nearest([[1, 0]], [[0, 1], [2, 0], [1, 1]], k=2)
        >>> neighbors.indices
        array([[1, 2]])
        >>> neighbors.scores.round(2)
        array([[1.  , 0.71]])
    """
    left, right, is_sparse = _validate_inputs(a, b, measure, workers)
    require_positive("k", k)
    if k > right.shape[0]:
        raise InputError(f"k is {k}, but b has only {right.shape[0]} rows")
    if is_sparse:
        from pylsaspk.kernels.similarity import sparse

        score_rows = sparse.make_row_scorer(left, right, measure, workers)
        return search.find_top_k_by_blocks(score_rows, left.shape[0], right.shape[0], k, workers)
    if (scores := dense.stream_similarities(left, right, measure, workers)) is not None:
        return search.select_top_k(scores, k)
    prepared = _prepare_inputs(left, right, measure, workers)
    return dense.find_nearest_rows(*prepared, k, measure, workers, reuses_b=False)


def _validate_inputs(
    a: Matrix, b: Matrix, measure: str, workers: int | None
) -> tuple[Any, Any, bool]:
    """Return both matrices and whether either is sparse. If not, they are C-contiguous floats."""
    require_choice("measure", measure, MEASURES)
    if workers not in (None, 1):
        threads.count_workers(workers)
    left = _validate_matrix(a, "a")
    right = left if b is a else _validate_matrix(b, "b")
    if left.shape[1] != right.shape[1]:
        raise InputError(
            f"a has {left.shape[1]} columns and b has {right.shape[1]}; they must be equal"
        )
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return left, right, True
    dtype = get_result_dtype(left, right)
    left = np.asarray(left, dtype, "C")
    return left, left if b is a else np.asarray(right, dtype, "C"), False


def _validate_matrix(rows: Any, name: str) -> Any:
    # scipy.sparse is slow to import, and is already loaded if the caller has a sparse matrix.
    scipy_sparse = None if isinstance(rows, np.ndarray) else sys.modules.get("scipy.sparse")
    try:
        matrix = rows if scipy_sparse and scipy_sparse.issparse(rows) else np.asarray(rows)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; they must be equal") from None
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a 2-D matrix of real numbers with a vector in each row, "
            f"got dtype {matrix.dtype} and shape {matrix.shape}"
        )
    return matrix


def _prepare_inputs(a: Floats, b: Floats, measure: str, workers: int | None) -> tuple[Batch, Batch]:
    prepared_a = dense.prepare_rows(a, measure, workers, "a")
    return prepared_a, prepared_a if b is a else dense.prepare_rows(b, measure, workers, "b")
