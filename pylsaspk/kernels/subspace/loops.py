"""The Numba kernel of the subspace distance."""

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices
from pylsaspk.kernels import _native
from pylsaspk.kernels.intrinsics import (
    LANES,
    add_product,
    load_vector,
    make_zero_vector,
    store_vector,
)
from pylsaspk.kernels.jit import jit
from pylsaspk.kernels.similarity.loops import prefetch_row


def compute_off_diagonal_distances(
    templates: Floats, tests: Floats, values: Floats, i: Indices, j: Indices, relative: bool
) -> Floats:
    """Sum the squared off-diagonal entries of D = Mᵀ S M, where M = V_testᵀ V_template.

    `templates` and `tests` hold Vᵀ for each sequence, shape (sequences, rank, features), and
    `values` holds the diagonal of S for each test, shape (tests, rank).
    """
    by_template = _native.products.sort_pairs(j, i, len(templates))
    return _compute_sorted_pairs(templates, tests, values, by_template, relative)


@jit
def _compute_sorted_pairs(
    templates: Floats, tests: Floats, values: Floats, sorted_pairs: Array, relative: bool
) -> Floats:
    """Compute the distances for rows of (test, template, output index), sorted by template."""
    _, rank, width = templates.shape
    columns = rank + -rank % LANES
    basis = np.zeros((width, columns))
    m, sm, d = np.zeros((rank, columns)), np.zeros((rank, columns)), np.zeros((rank, columns))
    m_transposed, flat_tests = m[:, :rank].T, tests.reshape(len(tests), rank * width)
    distances = np.empty(len(sorted_pairs))
    for index in range(len(sorted_pairs)):
        test, template, k = sorted_pairs[index, 0], sorted_pairs[index, 1], sorted_pairs[index, 2]
        prefetch_row(flat_tests, sorted_pairs[min(index + 1, len(sorted_pairs) - 1), 0])
        if index == 0 or template != sorted_pairs[index - 1, 1]:
            for p in range(rank):
                for feature in range(width):
                    basis[feature, p] = templates[template, p, feature]
        _multiply_matrices(tests[test], basis, m)

        # Scaling S by 1 / s₁ avoids overflow and underflow in the squares.
        max_value = values[test, 0]
        for p in range(rank):
            weight = values[test, p] / max_value if max_value else 0.0
            for q in range(columns):
                sm[p, q] = weight * m[p, q]
        _multiply_matrices(m_transposed, sm, d)

        off_diagonal_sum = diagonal_sum = 0.0
        for p in range(rank):
            diagonal_sum += d[p, p] ** 2
            for q in range(p):
                off_diagonal_sum += d[p, q] ** 2
        if relative:
            distances[k] = (
                off_diagonal_sum / (off_diagonal_sum + diagonal_sum / 2)
                if off_diagonal_sum
                else 0.0
            )
        else:
            distances[k] = 2 * off_diagonal_sum * max_value**2
    return distances


@jit
def _multiply_matrices(a: Floats, b: Floats, out: Floats) -> None:
    """Compute ``out = a @ b``. The column count of `b` must be a multiple of LANES.

    Five rows are accumulated at once to hide the latency of the additions, which halves the time of
    plain loops. Row indices past the end are clamped to the last row.
    """
    last = len(a) - 1
    for p in range(0, len(a), 5):
        q, r, s, t = min(p + 1, last), min(p + 2, last), min(p + 3, last), min(p + 4, last)
        for column in range(0, b.shape[1], LANES):
            first = second = third = fourth = fifth = make_zero_vector(b)
            for k in range(len(b)):
                terms = load_vector(b, k, column)
                first = add_product(first, a[p, k], terms)
                second = add_product(second, a[q, k], terms)
                third = add_product(third, a[r, k], terms)
                fourth = add_product(fourth, a[s, k], terms)
                fifth = add_product(fifth, a[t, k], terms)
            store_vector(first, out, p, column)
            store_vector(second, out, q, column)
            store_vector(third, out, r, column)
            store_vector(fourth, out, s, column)
            store_vector(fifth, out, t, column)
