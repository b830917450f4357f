import numpy as np
import pytest

from pylsaspk import InputError
from pylsaspk.kernels.products import multiply_batch_invariant


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 39, 257, 600])
def test_stable_product_entry_is_independent_of_other_rows(rng, instruction_set, dtype, width):
    a, b = (rng.normal(size=(rows, width)).astype(dtype) for rows in (150, 800))
    product = multiply_batch_invariant(a, b)
    assert product.dtype == dtype
    exact = a.astype(float) @ b.astype(float).T
    np.testing.assert_allclose(product, exact, atol=4 * width * np.finfo(dtype).eps)
    np.testing.assert_array_equal(multiply_batch_invariant(b, a, workers=2), product.T)
    for count in range(1, 70):
        i, j = rng.integers(150, size=rng.integers(1, 100)), rng.integers(800, size=count)
        np.testing.assert_array_equal(multiply_batch_invariant(a[i], b[j]), product[np.ix_(i, j)])


def test_stable_product_accepts_any_layout_and_empty_matrices(rng):
    a, b = rng.integers(9, size=(5, 8))[:, ::2], np.asfortranarray(rng.integers(9, size=(7, 4)))
    np.testing.assert_array_equal(multiply_batch_invariant(a, b), a @ b.T)
    np.testing.assert_array_equal(multiply_batch_invariant(a[:, :0], b[:, :0]), np.zeros((5, 7)))
    assert multiply_batch_invariant(a[:0], b).shape == (0, 7)


def test_stable_product_rejects_unequal_widths():
    with pytest.raises(InputError, match="equal width"):
        multiply_batch_invariant(np.ones((2, 3)), np.ones((2, 4)))
