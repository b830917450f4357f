import gc
import weakref
from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pylsaspk import InputError, similarity
from pylsaspk.core.batch import Batch
from pylsaspk.kernels._native import simd
from pylsaspk.kernels.similarity import MEASURES, dots, find_nearest_rows, prepare_rows, search
from tests.reference import similarity as reference

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(params=["prefilter", "matrix"])
def search_path(request, monkeypatch):
    """Force one of the two search algorithms, whatever the sizes."""
    ratio = 0 if request.param == "prefilter" else np.inf
    monkeypatch.setattr(search, "_MIN_REFERENCES_PER_NEIGHBOR", defaultdict(lambda: ratio))
    monkeypatch.setattr(search, "_MIN_QUERIES_TO_QUANTIZE", 0)


def make_near_ties(rng, shape):
    rows = rng.normal(size=(5, shape[1]))[rng.integers(5, size=shape[0])]
    return rows + rng.normal(size=shape) * 10.0 ** rng.integers(-16, -1, size=(shape[0], 1))


def make_biased_rounding_rows(rng, shape):
    """One large entry sets the quantization step, so all the others are rounded down to zero."""
    rows = rng.random((shape[0], 1)) * rng.uniform(0.3, 0.499, shape)
    rows[:, 0] = 127
    return rows * rng.choice([-1, 1], (shape[0], 1))


ROW_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape) * (rng.random(shape) < 2 / shape[1]),
    "all equal": lambda rng, shape: np.ones(shape),
    "near-ties": make_near_ties,
    "common direction": lambda rng, shape: 300 + rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "any magnitude": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, (shape[0], 1))
    ),
    "biased rounding": make_biased_rounding_rows,
}


def list_all_pairs(count, column_count):
    return np.divmod(np.arange(count * column_count), column_count)


def assert_top_k(neighbors, scores, k):
    indices = reference.argsort_top_k(scores, k)
    assert_array_equal(neighbors.indices, indices)
    assert_array_equal(neighbors.scores, np.take_along_axis(scores, indices, 1), strict=True)


@each_dtype
@pytest.mark.parametrize("kind", ROW_GENERATORS)
def test_nearest_matches_brute_force_bit_for_bit(rng, monkeypatch, instruction_set, dtype, kind):
    # `find_nearest_rows` then uses the prefilter, and `nearest`, with so few queries, does not.
    monkeypatch.setattr(search, "_MIN_REFERENCES_PER_NEIGHBOR", defaultdict(int))
    for width, count in [(1, 70), (3, 1500), (16, 64), (37, 3000), (192, 1025)]:
        rows = ROW_GENERATORS[kind](rng, (count + 9, width)).astype(dtype)
        a, b = np.vstack((rows[:9], rows[-1], np.sign(rows[0]), 0 * rows[0])), rows[9:]
        for measure in MEASURES:
            scores = similarity.pairs(a, b, *list_all_pairs(len(a), count), measure).reshape(
                -1, count
            )
            prepared = prepare_rows(a, measure), prepare_rows(b, measure)
            for k in (1, 7, count // 9, count) if measure != "jaccard" else (count,):
                assert_top_k(find_nearest_rows(*prepared, k, measure, 1), scores, k)
            assert_top_k(similarity.nearest(a, b, 30, measure, workers=1), scores, 30)


@each_dtype
def test_nearest_with_scales_and_offsets_matches_brute_force(
    rng, instruction_set, search_path, dtype
):
    def make_rows(count, offset_std):
        values, scales = rng.normal(1, size=(count, 50)), rng.lognormal(size=count)
        columns = {
            "values": values,
            "scales": scales,
            "offsets": rng.normal(-90, offset_std, count),
        }
        return Batch(**{name: column.astype(dtype) for name, column in columns.items()})

    for offset_std in 0, 30, 1e9:
        a, b = make_rows(70, offset_std), make_rows(2000, offset_std)
        scores = dots.score_pairs(a, b, *list_all_pairs(70, 2000), 1).reshape(70, 2000)
        products = (a["values"] @ b["values"].T) * np.outer(a["scales"], b["scales"])
        expected = products + a["offsets"][:, None] + b["offsets"]
        for actual in scores, dots.score_all_pairs(a, b, 1):
            assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())
        assert_top_k(search.find_top_k(a, b, 20, 1), scores, 20)
        assert_top_k(search.find_top_k(b, a, 3, 1), scores.T, 3)


def test_nearest_with_references_in_ascending_order_returns_last_rows(rng, search_path):
    a, b = rng.normal(size=(32, 24)), rng.normal(size=(9000, 24))
    b = b[np.argsort(similarity.cdist(a, b)[0])]
    assert_array_equal(similarity.nearest(a, b, 50).indices[0], np.arange(8999, 8949, -1))


@pytest.mark.parametrize("width", [31, 64, 65, 200])
def test_nearest_with_parallel_rows_does_not_overflow_16_bit_sums(
    rng, instruction_set, search_path, width
):
    """Rows of equal magnitudes that are parallel or opposite attain the Cauchy-Schwarz bound."""
    signs = rng.choice(np.float32([-1, 1]), (150, width))
    signs[:50] = rng.random((50, width)) < 0.5
    rows = prepare_rows(np.vstack((signs, -signs)), "cosine")
    assert_array_equal(search.find_top_k(rows, rows, 1, 1).indices[:, 0], range(300))


def test_nearest_with_very_wide_rows_does_not_overflow(rng, instruction_set, search_path):
    signs = rng.choice(np.float32([-1, 1]), (1, 200_000))
    b = np.vstack((signs, -signs, np.roll(signs, 1), -np.roll(signs, 1)))
    rows = prepare_rows(b, "cosine")
    assert_array_equal(search.find_top_k(rows, rows, 1, 1).indices[:, 0], range(4))


@pytest.mark.parametrize("measure", MEASURES)
def test_nearest_is_independent_of_batch_and_workers(rng, monkeypatch, search_path, measure):
    monkeypatch.setattr(search, "_SCORES_PER_BLOCK", 100_000)
    monkeypatch.setattr(search, "_PANELS_PER_CHUNK", 3)
    rows = make_near_ties(rng, (1700, 40)).astype(np.float32)
    expected = similarity.nearest(rows[:700], rows[700:], 5, measure, workers=3)
    for queries in slice(0, 700), slice(3, 4), slice(630, 700):
        neighbors = similarity.nearest(rows[queries], rows[700:], 5, measure, workers=1)
        assert_array_equal(neighbors.indices, expected.indices[queries])
        assert_array_equal(neighbors.scores, expected.scores[queries])


@pytest.mark.parametrize("measure", MEASURES)
def test_nearest_with_sparse_rows_matches_cdist(rng, monkeypatch, measure):
    monkeypatch.setattr(search, "_SCORES_PER_BLOCK", 1000)
    a, b = (sparse.csr_array(ROW_GENERATORS["ties"](rng, (count, 12))) for count in (20, 300))
    assert_top_k(similarity.nearest(a, b, 6, measure), similarity.cdist(a, b, measure), 6)


def test_quantized_copy_is_reused_and_freed_with_its_batch(rng, monkeypatch):
    monkeypatch.setattr(search, "_MIN_REFERENCES_PER_NEIGHBOR", defaultdict(int))
    rows = Batch(values=rng.normal(size=(9, 4)), scales=np.ones(9))
    search.find_top_k(rows, rows, 1, 1)
    words = weakref.ref(search._quantized_cache[rows][simd.active()].words)
    assert search.find_top_k(rows, rows, 99, 1).indices.shape == (9, 9)
    assert search._quantized_cache[rows][simd.active()].words is words()
    del rows
    gc.collect()
    assert words() is None


@pytest.mark.parametrize("column", ["values", "scales", "offsets"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nearest_rejects_non_finite_rows(rng, search_path, column, value):
    valid, corrupt = (
        Batch(values=rng.normal(size=(900, 20)), scales=np.ones(900), offsets=np.zeros(900))
        for _ in range(2)
    )
    corrupt[column][5] = value
    with pytest.raises(InputError, match="NaN or infinite"):
        search.find_top_k(corrupt, valid, 3, 1)
    with pytest.raises(InputError, match="NaN or infinite"):
        search.find_top_k(valid, corrupt, 3, 1)


@each_dtype
def test_select_top_k_with_ties_and_infinities_matches_stable_sort(rng, instruction_set, dtype):
    for column_count in 1, 9, 64, 65, 700:
        scores = rng.normal(size=(6, column_count)).astype(dtype)
        scores[0], scores[1, ::2], scores[2, ::5] = -np.inf, -np.inf, np.inf
        scores[3], scores[4] = scores[3].round(), 1 + scores[4] * 1e-12
        for k in 1, 5, column_count // 3 + 1, column_count + 1:
            assert_top_k(search.select_top_k(np.asfortranarray(scores), k), scores, k)


@pytest.mark.parametrize("measure", MEASURES)
def test_nearest_without_queries_returns_empty_arrays(measure):
    neighbors = similarity.nearest(np.ones((0, 3)), np.ones((4, 3)), 2, measure)
    assert neighbors.indices.shape == neighbors.scores.shape == (0, 2)


@pytest.mark.parametrize(("k", "message"), [(0, "positive"), (1.5, "integer"), (5, "only 4 rows")])
def test_nearest_rejects_invalid_k(k, message):
    with pytest.raises(InputError, match=message):
        similarity.nearest(np.ones((2, 3)), np.ones((4, 3)), k)
