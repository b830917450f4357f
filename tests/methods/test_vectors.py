import numpy as np
import pytest

from pylsaspk import InputError
from pylsaspk.core.batch import Batch
from pylsaspk.kernels.similarity import MEASURES
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.vectors import Vectors
from tests.reference import similarity as reference
from tests.synthetic import compute_score_matrix, enroll_ignoring_warnings, make_corpus


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("has_background", [False, True])
def test_scores_match_reference(measure, has_background):
    corpus = make_corpus("vector")
    speakers = {name: items[: 1 + k % 3] for k, (name, items) in enumerate(corpus.speakers.items())}
    background = corpus.background if has_background else None
    center = np.vstack(list(background.values())).mean(axis=0) if background else 0

    def normalize_rows(vectors):
        centered = np.array(vectors) - center
        return centered / np.linalg.norm(centered, axis=1, keepdims=True)

    means = [normalize_rows(items).mean(axis=0) for items in speakers.values()]
    models = enroll_ignoring_warnings(speakers, background, "vectors", similarity=measure)
    expected = reference.compute_cdist(means, normalize_rows(corpus.tests), measure)
    np.testing.assert_allclose(compute_score_matrix(models, corpus.tests), expected, atol=1e-12)


@pytest.mark.parametrize("measure", MEASURES)
def test_score_all_equals_score_and_keeps_float32(rng, measure):
    method, features = Vectors(measure), Batch(vectors=rng.standard_normal((12, 50), np.float32))
    speakers = SpeakerFeatures.from_counts(features, [3, 4, 5])
    state = method.fit(speakers, None, 1)
    arguments = state, method.enroll(state, speakers, 1), method.prepare(state, features, 1)
    matrix, listed = (
        method.score_all(*arguments, 1),
        method.score(*arguments, *np.divmod(range(36), 12), 1),
    )
    assert matrix.dtype == listed.dtype == np.float32
    np.testing.assert_allclose(matrix.ravel(), listed, atol=1e-6)


def test_score_without_background_ignores_other_speakers():
    corpus = make_corpus("vector")
    together = enroll_ignoring_warnings(corpus.speakers, method="vectors")
    single = enroll_ignoring_warnings({"bo": corpus.speakers["bo"]}, method="vectors")
    np.testing.assert_array_equal(
        compute_score_matrix(together, corpus.tests, ["bo"]),
        compute_score_matrix(single, corpus.tests),
    )


def test_vectors_refuses_unknown_similarity():
    with pytest.raises(InputError, match="cosine, pearson, jaccard"):
        Vectors("plda")


@pytest.mark.parametrize("measure", MEASURES)
def test_nearest_equals_sorted_scores(rng, measure):
    method, features = Vectors(measure), Batch(vectors=rng.standard_normal((90, 20), np.float32))
    speakers = SpeakerFeatures.from_counts(features, [1, 2] * 30)
    state = method.fit(speakers, None, 1)
    arguments = state, method.enroll(state, speakers, 1), method.prepare(state, features, 1)
    scores = method.score(*arguments, *np.divmod(range(60 * 90), 90), 1).reshape(60, 90)
    for search, table in (method.nearest, scores.T), (method.nearest_tests, scores):
        indices, best = search(*arguments, 7, 1)
        np.testing.assert_array_equal(indices, reference.argsort_top_k(table, 7))
        np.testing.assert_array_equal(best, np.take_along_axis(table, indices, 1))
    for name, column in arguments[1].columns.items():
        np.testing.assert_array_equal(column[::2], arguments[2][name][::3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dimension", [3, 50, 192])
def test_single_score_is_bit_identical_to_score_pairs(rng, dtype, dimension):
    vectors = rng.normal(size=(30, dimension)).astype(dtype)
    background = {f"other{k}": [vectors[k]] for k in range(10)}
    models = enroll_ignoring_warnings({"ann": list(vectors[10:13])}, background, "vectors")
    center = vectors[:10].mean(axis=0, dtype=np.float64).astype(dtype)
    strided = np.repeat(vectors[13], 2)[::2]
    tests = [*vectors[13:], strided, center, 0 * center, vectors[14] * dtype(1e-30)]
    indices = np.arange(len(tests))
    expected = models.score_pairs(models.prepare(tests), 0 * indices, indices)
    assert [models.score("ann", test) for test in tests] == expected.tolist()


def test_prepared_tests_do_not_share_memory_with_input(rng):
    class StoredVectors(Vectors):
        def prepare(self, state, features, workers):
            return features

    matrix = rng.normal(size=(3, 4))
    models = enroll_ignoring_warnings({"ann": list(matrix)}, None, Vectors())
    vars(models.snapshot.backend.scorer)["method"] = StoredVectors()
    assert not np.shares_memory(models.prepare(matrix)["method"]["vectors"], matrix)
