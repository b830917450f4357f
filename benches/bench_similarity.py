"""Similarity and top-k search against SimSIMD, FAISS, NumPy, scikit-learn and plain BLAS.

SimSIMD is the baseline rather than its successor NumKong, whose float32 kernels are slower.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np
import pytest
import simsimd
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import pylsaspk
from benches.conftest import BaselineComparison
from benches.survey_timing import short_timing  # noqa: F401
from pylsaspk import similarity
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.kernels.products import multiply_batch_invariant

assert_close = partial(np.testing.assert_allclose, atol=1e-4)


def make_vectors(count: int, width: int) -> Floats:
    """Generate rows of unit norm, so that a baseline's plain dot product is the cosine."""
    return normalize(np.random.default_rng(count).standard_normal((count, width), np.float32))


def score_gathered_pairs(
    compare: Callable[[Floats, Floats], Floats], a: Floats, b: Floats, i: Indices, j: Indices
) -> Floats:
    """Score the pairs in gathered blocks that fit the cache, which is fastest for the baselines."""
    scores = np.empty(len(i), np.float32)
    for start in range(0, len(i), 512):
        block = slice(start, start + 512)
        scores[block] = compare(a.take(i[block], axis=0), b.take(j[block], axis=0))
    return scores


@pytest.mark.parametrize(
    ("models", "tests", "width"),
    [(5000, 200_000, 192), (1000, 10_000, 100)],
)
def test_similarity_pairs_sparse_list(
    comparison: BaselineComparison, models: int, tests: int, width: int
) -> None:
    a, b = make_vectors(models, width), make_vectors(tests, width)
    rng = np.random.default_rng(0)
    i, j = rng.integers(models, size=1_000_000), rng.integers(tests, size=1_000_000)
    comparison.run(
        lambda: similarity.pairs(a, b, i, j, workers=1),
        {
            "einsum": lambda: score_gathered_pairs(partial(np.einsum, "ij,ij->i"), a, b, i, j),
            "SimSIMD": lambda: score_gathered_pairs(simsimd.dot, a, b, i, j),
        },
        assert_equal=assert_close,
        target=3,
    )


@pytest.mark.parametrize(
    ("rows", "columns", "width"), [(5000, 5000, 192), (2000, 3000, 100), (300, 50_000, 257)]
)
def test_similarity_cdist(
    comparison: BaselineComparison, rows: int, columns: int, width: int
) -> None:
    a, b = make_vectors(rows, width), make_vectors(columns, width)
    comparison.run(
        lambda: similarity.cdist(a, b, workers=1),
        {"a @ b.T": lambda: a @ b.T},
        assert_equal=assert_close,
        target=0.85,
    )


def test_similarity_cdist_sparse(comparison: BaselineComparison) -> None:
    a, b = (sparse.random_array((n, 20_000), density=0.01, rng=n).tocsr() for n in (1000, 2000))
    comparison.run(
        lambda: similarity.cdist(a, b, workers=1),
        {"scikit-learn": lambda: cosine_similarity(a, b)},
        assert_equal=assert_close,
    )


def make_embeddings(count: int, width: int, mean_cosine: float) -> Floats:
    """Generate unit rows with a decaying spectrum and a mean pairwise cosine of `mean_cosine`."""
    rows = normalize(make_vectors(count, width) * np.arange(4, width + 4, dtype=np.float32) ** -0.5)
    return normalize(rows + np.float32((mean_cosine / (1 - mean_cosine) / width) ** 0.5))


def search_in_blocks(a: Floats, b: Floats, k: int) -> Floats:
    """Select the top `k` scores of each cache-sized block of `b`, and merge them."""
    scores, indices = [], []
    for start in range(0, len(b), 4096):
        block = a @ b[start : start + 4096].T
        top_columns = np.argpartition(block, -k)[:, -k:]
        scores.append(np.take_along_axis(block, top_columns, 1))
        indices.append(top_columns + start)
    return -np.sort(-np.hstack(scores))[:, :k]


@pytest.mark.parametrize(
    ("queries", "references", "width", "k", "mean_cosine"),
    [
        (300, 100_000, 192, 10, 0.0),
        (300, 100_000, 192, 10, 0.9),
        (500, 30_000, 512, 1, 0.0),
        (2000, 20_000, 100, 50, 0.0),
    ],
)
def test_similarity_nearest(
    comparison: BaselineComparison,
    queries: int,
    references: int,
    width: int,
    k: int,
    mean_cosine: float,
) -> None:
    """The baselines get normalized rows, and the FAISS index is built outside the timing."""
    a, b = (
        make_embeddings(queries, width, mean_cosine),
        make_embeddings(references, width, mean_cosine),
    )
    faiss.omp_set_num_threads(1)
    faiss.cvar.distance_compute_blas_threshold = 1  # Otherwise few queries bypass BLAS.
    index = faiss.IndexFlatIP(width)
    index.add(b)
    comparison.run(
        lambda: similarity.nearest(a, b, k, workers=1).scores,
        {
            "blocked NumPy": lambda: search_in_blocks(a, b, k),
            "faiss": lambda: index.search(a, k)[0],
        },
        assert_equal=assert_close,
        target=3,
    )


def test_identify_among_200k_models(comparison: BaselineComparison) -> None:
    references, query = make_embeddings(200_000, 192, 0.0), make_embeddings(1, 192, 0.0)[0]
    models = pylsaspk.enroll(
        {f"s{k:06}": [row] for k, row in enumerate(references)}, method="vectors"
    )

    def search_with_numpy() -> Floats:
        scores = references @ query
        return -np.sort(-scores[np.argpartition(scores, -5)[-5:]])

    comparison.run(
        lambda: [match.score for match in models.identify(query)],
        {"references @ query": search_with_numpy},
        assert_equal=assert_close,
        target=2,
    )


def normalize_rows(rows: Floats) -> Floats:
    """Normalize with `einsum`, which is several times as fast as `np.linalg.norm`."""
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def compute_numpy_cdist(a: Floats, b: Floats, measure: str = "cosine") -> Floats:
    if measure == "pearson":
        a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
        return (1 + compute_numpy_cdist(a, b)) / 2
    if measure == "cosine" and min(len(a), len(b)) > a.shape[1]:
        return normalize_rows(a) @ normalize_rows(b).T
    # With few rows on one side, scaling the product is cheaper than scaling the rows.
    dots = a @ b.T
    squares_a, squares_b = np.einsum("ij,ij->i", a, a)[:, None], np.einsum("ij,ij->i", b, b)
    if measure == "jaccard":
        return dots / (squares_a + squares_b - dots)
    return dots / np.sqrt(squares_a * squares_b)


def select_top_scores(scores: Floats, k: int) -> Floats:
    columns = np.argpartition(scores, -k)[:, -k:]
    return -np.sort(-np.take_along_axis(scores, columns, 1))


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("density", [0.33, 0.5, 1.0])
@pytest.mark.parametrize(
    ("models", "tests", "width"), [(1000, 4000, 192), (200, 18_000, 256), (800, 3000, 512)]
)
def test_similarity_pairs_dense_list(
    comparison: BaselineComparison, models: int, tests: int, width: int, density: float, order: str
) -> None:
    a, b = make_vectors(models, width), make_vectors(tests, width)
    rng = np.random.default_rng(0)
    entries = np.flatnonzero(rng.random(models * tests) < density)
    i, j = np.divmod(entries if order == "sorted" else rng.permutation(entries), tests)
    comparison.run(
        lambda: similarity.pairs(a, b, i, j, workers=1),
        {"(a @ b.T)[i, j]": lambda: (normalize_rows(a) @ normalize_rows(b).T)[i, j]},
        assert_equal=assert_close,
        target=1.3,
    )


@pytest.mark.parametrize("call", ["cdist", "nearest"])
@pytest.mark.parametrize(("references", "width"), [(10_000, 256), (200_000, 192), (30_000, 1024)])
def test_similarity_one_query(
    comparison: BaselineComparison, references: int, width: int, call: str
) -> None:
    a, b = make_vectors(1, width), make_vectors(references, width)
    is_search = call == "nearest"

    def run_pylsaspk() -> Floats:
        if is_search:
            return similarity.nearest(a, b, 10, workers=1).scores
        return similarity.cdist(a, b, workers=1)

    def select_if_search(scores: Floats) -> Floats:
        return select_top_scores(scores, 10) if is_search else scores

    comparison.run(
        run_pylsaspk,
        {
            "NumPy": lambda: select_if_search(compute_numpy_cdist(a, b)),
            "SimSIMD": lambda: select_if_search(1 - np.asarray(simsimd.cosine(a[0], b))[None]),
        },
        assert_equal=assert_close,
        target=1.5,
    )


@pytest.mark.parametrize("cohort_size", [1000, 6000, 20_000])
def test_cohort_top_300(comparison: BaselineComparison, cohort_size: int) -> None:
    """The search of adaptive S-norm."""
    a, b = make_embeddings(500, 192, 0.0), make_embeddings(cohort_size, 192, 0.0)
    comparison.run(
        lambda: similarity.nearest(a, b, 300, workers=1).scores,
        {"NumPy": lambda: -np.sort(-np.partition(a @ b.T, -300)[:, -300:])},
        assert_equal=assert_close,
    )


#: The rows of `a`, the rows of `b` and the width of each size in the survey.
SURVEY_SHAPES = {"tiny": (3, 7, 160), "usual": (170, 1900, 160), "10x": (540, 6000, 160)}


@pytest.mark.usefixtures("short_timing")
@pytest.mark.parametrize("size", SURVEY_SHAPES)
@pytest.mark.parametrize("measure", ["cosine", "pearson", "jaccard", "sparse cosine"])
@pytest.mark.parametrize("call", ["cdist", "pairs", "nearest"])
def test_survey(comparison: BaselineComparison, call: str, measure: str, size: str) -> None:
    """Compare each public call with the obvious NumPy or scikit-learn code."""
    row_count, column_count, width = SURVEY_SHAPES[size]
    a: Any
    b: Any
    if measure == "sparse cosine":
        a, b = (
            sparse.random_array((count, 100 * width), density=0.01, rng=count).tocsr()
            for count in (row_count, column_count)
        )
        compute_matrix = partial(cosine_similarity, a, b)
    else:
        a, b = make_vectors(row_count, width), make_vectors(column_count, width)
        compute_matrix = partial(compute_numpy_cdist, a, b, measure)
    options: dict[str, Any] = {"measure": measure.removeprefix("sparse "), "workers": 1}
    entry_count = row_count * column_count
    entries = np.random.default_rng(0).integers(entry_count, size=entry_count // 10)
    i, j = np.divmod(entries, column_count)
    run_pylsaspk, run_baseline = {
        "cdist": (lambda: similarity.cdist(a, b, **options), compute_matrix),
        "pairs": (lambda: similarity.pairs(a, b, i, j, **options), lambda: compute_matrix()[i, j]),
        "nearest": (
            lambda: similarity.nearest(a, b, 5, **options).scores,
            lambda: select_top_scores(compute_matrix(), 5),
        ),
    }[call]
    baseline = "scikit-learn" if sparse.issparse(a) else "NumPy"
    comparison.run(run_pylsaspk, {baseline: run_baseline}, assert_equal=assert_close, target=1)


def test_stable_product(comparison: BaselineComparison) -> None:
    a, b = make_vectors(2000, 300), make_vectors(1000, 300)
    comparison.run(
        lambda: multiply_batch_invariant(a, b),
        {"a @ b.T": lambda: a @ b.T},
        assert_equal=assert_close,
    )
