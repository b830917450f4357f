import numpy as np
import pytest

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.kernels.ngrams.sparse import DIRECT_COLUMNS, compute_pair_dots

# Few enough columns that rows overlap. Includes the limits of each range, and colliding hashes.
COLUMNS = np.array(
    [*range(40), DIRECT_COLUMNS - 1, *(DIRECT_COLUMNS * np.arange(1, 40)), 2**32 - 1], np.uint32
)


def make_random_rows(rng, count):
    """Return sparse rows of each length from 0 up, and their dense matrix over COLUMNS."""
    dense = rng.normal(size=(count, len(COLUMNS))).astype(np.float32)
    for length, row in enumerate(dense):
        row[rng.permutation(len(row))[length:]] = 0
    columns = Ragged.from_rows([COLUMNS[row != 0] for row in dense])
    return Batch(columns=columns, values=Ragged.from_rows([row[row != 0] for row in dense])), dense


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    (a, dense_a), (b, dense_b) = make_random_rows(rng, 85), make_random_rows(rng, 90)
    i, j = rng.integers(85, size=30_000), rng.integers(90, size=30_000)
    return a, b, i, j, (dense_a.astype(float) @ dense_b.T)[i, j]


def test_dot_pairs_matches_dense_product(case, instruction_set):
    *arguments, expected = case
    np.testing.assert_allclose(compute_pair_dots(*arguments, 1), expected, atol=1e-12)


def test_dot_pairs_is_independent_of_chunks_and_workers(case, monkeypatch):
    *arguments, _ = case
    expected = compute_pair_dots(*arguments, 1)
    monkeypatch.setattr(sparse, "_TERMS_PER_CHUNK", 5000)
    np.testing.assert_array_equal(compute_pair_dots(*arguments, 3), expected)


def test_dot_pairs_is_independent_of_other_pairs(case, instruction_set):
    a, b, i, j, _ = case
    single_products = [
        compute_pair_dots(a, b, i[k : k + 1], j[k : k + 1], 1)[0] for k in range(500)
    ]
    np.testing.assert_array_equal(compute_pair_dots(a, b, i, j, 1)[:500], single_products)


@pytest.mark.parametrize("trials", [100, 30_000])
def test_dot_pairs_with_misordered_columns_stays_in_bounds(case, instruction_set, trials):
    a, _, i, _, _ = case
    rng, size = np.random.default_rng(1), len(a["columns"].values)
    columns = rng.integers(2**32, size=size) >> rng.integers(32, size=size)
    misordered = Batch(
        columns=Ragged(columns.astype(np.uint32), a["columns"].offsets), values=a["values"]
    )
    assert np.isfinite(
        compute_pair_dots(misordered, misordered, i[:trials], i[-trials:][::-1], 1)
    ).all()


def test_dot_pairs_without_pairs_returns_empty_array(case):
    a, b, i, j, _ = case
    assert compute_pair_dots(a, b, i[:0], j[:0], 1).shape == (0,)


def test_dot_pairs_rejects_invalid_indices_and_rows(case):
    a, b, i, j, _ = case
    with pytest.raises(InputError, match="out of range"):
        compute_pair_dots(a, b, i + 1, j, 1)
    truncated = Batch(
        columns=a["columns"], values=Ragged.from_rows([row[1:] for row in a["values"]])
    )
    with pytest.raises(InputError, match="one float32 value"):
        compute_pair_dots(truncated, b, i, j, 1)


@pytest.mark.parametrize("rows", [0, 1, 85])
def test_dot_all_is_bit_identical_to_dot_pairs(case, monkeypatch, rows):
    a, b, *_ = case
    a = a.take(np.arange(85 - rows, 85))
    expected = compute_pair_dots(a, b, *np.divmod(np.arange(rows * 90), 90), 1).reshape(rows, 90)
    np.testing.assert_array_equal(sparse.compute_all_dots(a, b, 1), expected)
    monkeypatch.setattr(sparse, "_TERMS_PER_CHUNK", 5000)
    np.testing.assert_array_equal(sparse.compute_all_dots(a, b, 3), expected)


def test_damp_rejects_inconsistent_shapes(case):
    rows, directions, groups = case[0], np.zeros((4, 2), np.float32), np.array([0, 85])
    weights = np.ones(5, np.float32)
    for pooling in [(groups + 1, np.ones(85), weights), (groups, np.ones(85), weights[1:])]:
        with pytest.raises(InputError):
            sparse.damp_directions(rows, directions, np.ones((1, 2)), sparse.Pooling(*pooling))
    with pytest.raises(InputError, match="at most"):
        sparse.damp_directions(rows, np.zeros((4, 2000), np.float32), np.ones((1, 2)))
