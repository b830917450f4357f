import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from pylsaspk import InputError, similarity
from pylsaspk.kernels import products
from pylsaspk.kernels.similarity import MEASURES, dots, prepare_rows
from pylsaspk.kernels.similarity import sparse as sparse_kernels
from tests import corpora
from tests.reference import similarity as reference

each_measure = pytest.mark.parametrize("measure", MEASURES)
each_format = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])


def assert_scores(a, b, measure, expected, tolerance=1e-12):
    """Check `cdist` and `pairs`, with the matrices in either order."""
    i, j = np.divmod(np.random.default_rng(0).permutation(expected.size), expected.shape[1])
    for actual, expected_scores in [
        (similarity.cdist(a, b, measure), expected),
        (similarity.cdist(b, a, measure), expected.T),
        (similarity.pairs(a, b, i, j, measure), expected[i, j]),
        (similarity.pairs(b, a, j, i, measure), expected[i, j]),
        (similarity.pairs(a, b, i[:3], j[:3], measure), expected[i[:3], j[:3]]),
    ]:
        assert actual.dtype == (np.float32 if a.dtype == b.dtype == np.float32 else np.float64)
        np.testing.assert_allclose(actual, expected_scores, rtol=0, atol=tolerance)


@each_measure
@each_format
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-12)])
def test_similarity_matches_reference_at_each_width(rng, measure, convert, dtype, tolerance):
    for width in [*range(1, 35), 100, 192]:
        a, b = (rng.normal(size=(n, width)) * (rng.random((n, width)) < 0.6) for n in (5, 7))
        a[0], a[1], b[0], b[1], b[2] = 0, 0.1, 0, -7.3, a[2]
        a, b = a.astype(dtype), b.astype(dtype)
        assert_scores(
            convert(a), convert(b), measure, reference.compute_cdist(a, b, measure), tolerance
        )


@each_measure
def test_cdist_with_blas_matches_reference(rng, measure):
    for row_count, column_count, width in (33, 35, 5), (32, 65, 40):
        a, b = rng.normal(size=(row_count, width)), rng.normal(size=(column_count, width))
        assert_scores(a, b, measure, reference.compute_cdist(a, b, measure))


@each_measure
def test_similarity_of_switchboard_word_counts_matches_reference(measure):
    paths = list(corpora.load_protocol("switchboard").files.values())[:16]
    counts = CountVectorizer().fit_transform([path.read_text() for path in paths])
    dense = counts.toarray()
    expected = reference.compute_cdist(dense[:6], dense[6:], measure)
    for a, b in [(counts[:6], counts[6:].tocoo()), (dense[:6], counts[6:]), (dense[:6], dense[6:])]:
        assert_scores(a, b, measure, expected)


@each_measure
@each_format
@pytest.mark.parametrize("scale", [*np.float32([1e-30, 1e30]), *np.float64([1e-200, 1e200])])
def test_similarity_is_invariant_to_extreme_scales(rng, measure, convert, scale):
    a, b = rng.normal(size=(2, 4, 9)).astype(scale.dtype)
    assert_scores(
        convert(a * scale),
        convert(b * scale),
        measure,
        reference.compute_cdist(a, b, measure),
        2e-6,
    )


@each_format
def test_pearson_is_accurate_with_large_offset(rng, convert):
    a, b = rng.integers(-9, 9, size=(2, 4, 30)).astype(float)
    assert_scores(
        convert(a + 1e12), convert(b - 1e12), "pearson", reference.compute_cdist(a, b, "pearson")
    )


@each_measure
def test_similarity_is_independent_of_workers_and_other_pairs(rng, measure):
    a, b = (rng.normal(size=(rows, 100)).astype(np.float32) for rows in (1100, 2100))
    i, j = rng.integers(1100, size=200_000), rng.integers(2100, size=200_000)
    matrix = similarity.cdist(a, b, measure, workers=1)
    pair_scores = similarity.pairs(a, b, i, j, measure, workers=1)
    np.testing.assert_allclose(pair_scores, matrix[i, j], atol=1e-6)
    np.testing.assert_array_equal(similarity.cdist(a, b, measure, workers=3), matrix)
    np.testing.assert_array_equal(similarity.pairs(a, b, i, j, measure, workers=3), pair_scores)
    subset = similarity.pairs(a, b[j[:99]], i[:99], np.arange(99), measure)
    np.testing.assert_array_equal(subset, pair_scores[:99])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_all_dot_product_kernels_are_bit_identical(rng, instruction_set, dtype):
    for width in [*range(1, 50), 100, 192, 1031]:
        a, b = (rng.normal(size=(rows, width)).astype(dtype) for rows in (37, 71))
        left, right = dots.validate_sides(prepare_rows(a, "cosine"), prepare_rows(b, "cosine"))
        packed = dots.score_matrix(left, right, 1)
        np.testing.assert_allclose(packed, cosine_similarity(a, b), atol=20 * np.finfo(dtype).eps)
        for density in 0.1, 0.5:  # The pairwise kernel, and the masked one.
            i, j = np.nonzero(rng.random(packed.shape) < density)
            np.testing.assert_array_equal(similarity.pairs(a, b, i, j), packed[i, j])
        np.testing.assert_array_equal(dots.score_matrix(right, left, 1), packed.T)
        np.testing.assert_array_equal(similarity.cdist(a[:3], b), packed[:3])
        np.testing.assert_array_equal(similarity.cdist(a, b[:1]), packed[:, :1])


@each_measure
@pytest.mark.parametrize("density", [0.45, 0.95])
@pytest.mark.parametrize("shape", [(3, 2500), (130, 170), (2500, 5)])
def test_pairs_of_dense_list_equal_pairs_scored_alone(rng, monkeypatch, measure, shape, density):
    monkeypatch.setattr(products, "_MULTIPLY_ADDS_PER_TILE", 1)
    monkeypatch.setattr(products, "_MIN_TILE_SIDE", 45)
    monkeypatch.setattr(dots, "_PAIRS_PER_GATHER_CHUNK", 1000)
    a, b = (rng.normal(size=(rows, 37)).astype(np.float32) for rows in shape)
    is_listed = rng.random(shape) < density
    is_listed[-50:, -50:] = True  # One tile is denser than the others.
    is_listed[1::7], is_listed[:, 2::9] = False, False
    i, j = np.nonzero(is_listed)
    with monkeypatch.context() as patch:
        patch.setattr(dots, "_MAX_ENTRIES_PER_PAIR", 0)
        expected = similarity.pairs(a, b, i, j, measure)
    monkeypatch.delattr(dots, "_score_sorted_pairs")
    for order in np.arange(len(i)), np.lexsort((i, j)), rng.integers(len(i), size=2 * len(i)):
        actual = similarity.pairs(a, b, i[order], j[order], measure, workers=2)
        np.testing.assert_array_equal(actual, expected[order])


@pytest.mark.parametrize(("density", "row_step"), [(0.02, 1), (0.4, 1), (0.9, 1), (0.9, 3)])
@pytest.mark.parametrize("shape", [(2000, 61 * 4), (40, 200_000)])
def test_pairs_of_long_list_equal_matrix_entries(rng, shape, density, row_step):
    """Such lists are sampled to select the rows, and sorted in two passes if they are sparse."""
    a, b = (rng.normal(size=(rows, 17)).astype(np.float32) for rows in shape)
    sides = dots.validate_sides(prepare_rows(a, "cosine"), prepare_rows(b, "cosine"))
    i, j = np.divmod(np.arange(140_000) * int(100 / density) // 100, shape[1])
    i = i * row_step % shape[0]
    expected = dots.score_matrix(*sides, 1)[i, j]
    np.testing.assert_array_equal(similarity.pairs(a, b, i, j, workers=1), expected)


@pytest.mark.parametrize("pair_count", [3, 5000, 100_000])
@pytest.mark.parametrize("index", [-1, 4, 2**32])
@pytest.mark.parametrize("name", ["i", "j"])
def test_pairs_error_names_index_out_of_range(pair_count, index, name):
    indices = {"i": np.zeros(pair_count, int), "j": np.zeros(pair_count, int)}
    indices[name][2] = index
    with pytest.raises(InputError, match=rf"{name}\[2\] is {index}"):
        similarity.pairs(np.ones((4, 3)), np.ones((4, 3)), **indices)


def test_pairs_error_names_non_finite_row_when_few_rows_are_listed():
    rows = np.ones((2000, 3))
    rows[1234, 1] = np.nan
    with pytest.raises(InputError, match=r"b\[1234\] has NaN"):
        similarity.pairs(rows[:2], rows, [0], [1234])


@each_measure
def test_similarity_accepts_any_layout_and_leaves_input_unchanged(rng, tmp_path, measure):
    a = rng.integers(-5, 5, size=(6, 8)).astype(float)
    np.save(tmp_path / "a.npy", a)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    duplicate_entries = sparse.csr_array(
        (np.tile(a / 2, 2).ravel(), np.tile(np.arange(8), 12), np.arange(7) * 16)
    )
    expected = reference.compute_cdist(a, a, measure)
    for matrix in (
        mapped,
        np.asfortranarray(a),
        a.repeat(2, 1)[:, ::2],
        a.astype("i1"),
        duplicate_entries,
    ):
        assert_scores(matrix, a.astype(np.float32), measure, expected)
    np.testing.assert_allclose(similarity.cdist(a, measure=measure), expected, atol=1e-12)
    np.testing.assert_array_equal(a, mapped)
    assert duplicate_entries.nnz == 96


@each_measure
def test_sparse_pairs_equal_cdist_with_either_kernel(rng, monkeypatch, measure):
    monkeypatch.setattr(sparse_kernels, "_PRODUCTS_PER_CHUNK", 5000)
    monkeypatch.setattr(sparse_kernels, "_PAIRS_PER_BLOCK", 3000)
    a, b = (sparse.random_array((rows, 900), density=0.1, rng=rng) for rows in (60, 90))
    matrix = similarity.cdist(a, b, measure)
    for pair_count, unused_kernel in (40, "_score_whole_rows"), (4000, "_score_scattered_rows"):
        i, j = rng.integers(60, size=pair_count), rng.integers(90, size=pair_count)
        with monkeypatch.context() as patch:
            patch.setattr(sparse_kernels, unused_kernel, None)
            np.testing.assert_array_equal(similarity.pairs(a, b, i, j, measure), matrix[i, j])
            np.testing.assert_array_equal(similarity.pairs(b, a, j, i, measure), matrix[i, j])


@each_measure
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_few_rows_score_as_in_large_batch(rng, measure, dtype):
    a, b = (rng.normal(size=(rows, 37)).astype(dtype) for rows in (40, 50))
    i, j = np.divmod(np.arange(21), 7)
    expected = similarity.pairs(a, b, i, j, measure)
    np.testing.assert_array_equal(similarity.pairs(a[:3], b[:7], i, j, measure), expected)
    np.testing.assert_array_equal(similarity.cdist(a[:3], b[:7], measure).ravel(), expected)


def test_sparse_similarity_with_huge_width_ignores_unused_columns():
    rows = sparse.csr_array(([3.0, 4.0, 2.0], [5, 2**40, 2**40], [0, 2, 3]), shape=(2, 2**41))
    assert_scores(rows, rows, "cosine", np.array([[1, 0.8], [0.8, 1]]))


@each_format
def test_similarity_accepts_empty_and_zero_matrices(convert):
    rows, zeros = np.ones((3, 2)), convert(np.zeros((2, 2)))
    assert similarity.cdist(convert(rows[:0]), convert(rows)).shape == (0, 3)
    assert similarity.pairs(convert(rows), convert(rows), [], []).shape == (0,)
    assert_scores(zeros, zeros, "jaccard", np.zeros((2, 2)))


@each_measure
@each_format
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_cdist_error_names_non_finite_row(measure, convert, value):
    rows = np.ones((4, 3))
    rows[2, 1] = value
    with pytest.raises(InputError, match=r"b\[2\] has NaN"):
        similarity.cdist(convert(rows[:2]), convert(rows), measure)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"b": np.ones((2, 4))}, "3 columns and b has 4"),
        ({"a": np.ones(3)}, "2-D matrix"),
        ({"a": np.ones((2, 3), complex)}, "real numbers"),
        ({"a": [[1, 2, 3], [1]]}, "differ in length"),
        ({"a": sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 3))}, r"a.indices\[0\] is 7"),
        ({"workers": 0}, "workers"),
        ({"j": [2]}, r"j\[0\] is 2"),
        ({"measure": "dice"}, "cosine, pearson, jaccard"),
    ],
)
def test_pairs_rejects_invalid_arguments(overrides, message):
    arguments = {"a": np.ones((2, 3)), "b": np.ones((2, 3)), "i": [0], "j": [0]}
    with pytest.raises(InputError, match=message):
        similarity.pairs(**arguments | overrides)
