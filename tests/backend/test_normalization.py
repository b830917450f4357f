import numpy as np
import pytest
from numpy.testing import assert_allclose

import pylsaspk
from pylsaspk.backend import normalization
from tests.reference.cohort import normalize_score
from tests.synthetic import NAMES, compute_score_matrix, make_corpus

NORMS = [("z", None), ("t", None), ("s", None), ("as", 5), ("t", 3), ("as", 500)]


def normalize_length(vector):
    return vector / np.linalg.norm(vector)


def average_vectors(vectors, center):
    return normalize_length(
        np.mean([normalize_length(vector - center) for vector in vectors], axis=0)
    )


@pytest.mark.parametrize(("norm", "top"), NORMS)
@pytest.mark.parametrize("scores_per_block", [30, normalization.SCORES_PER_BLOCK])
def test_normalised_with_cohort_matches_reference(norm, top, scores_per_block, monkeypatch):
    monkeypatch.setattr(normalization, "SCORES_PER_BLOCK", scores_per_block)
    corpus = make_corpus("vector")
    models = pylsaspk.enroll(corpus.speakers, method="vectors")
    members = np.array([average_vectors(items, 0) for items in corpus.background.values()])
    expected = [
        [
            normalize_score(model @ test, members @ model, members @ test, norm, top)
            for test in map(normalize_length, corpus.tests)
        ]
        for model in (average_vectors(corpus.speakers[name], 0) for name in NAMES)
    ]
    actual = compute_score_matrix(models.normalised(norm, top, corpus.background), corpus.tests)
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(("norm", "top"), NORMS)
def test_normalised_excludes_speaker_from_own_cohort(norm, top):
    corpus = make_corpus("features")
    speakers = corpus.speakers | corpus.background
    models = pylsaspk.enroll(speakers, method="dtw")
    raw = compute_score_matrix(models, corpus.tests)
    expected = []
    for row, name in enumerate(models.names):
        impostor_items = [item for other in speakers if other != name for item in speakers[other]]
        model_scores = compute_score_matrix(models, impostor_items, [name])[0]
        test_scores = np.delete(raw, row, axis=0).T
        expected.append(
            [
                normalize_score(s, model_scores, t, norm, top)
                for s, t in zip(raw[row], test_scores, strict=True)
            ]
        )
    assert_allclose(
        compute_score_matrix(models.normalised(norm, top), corpus.tests), expected, atol=1e-8
    )


def test_normalised_with_small_cohort_warns_and_keeps_raw_scores():
    corpus = make_corpus("vector")
    models = pylsaspk.enroll(corpus.speakers, method="vectors")
    with pytest.warns(pylsaspk.DataWarning, match="not normalised.* 8 speakers.* has 4"):
        unnormalized = models.normalised("s")
    assert_allclose(
        compute_score_matrix(unnormalized, corpus.tests), compute_score_matrix(models, corpus.tests)
    )


@pytest.mark.filterwarnings("ignore:.*no path to the template")
def test_normalised_keeps_unscorable_trials_out_of_statistics():
    corpus = make_corpus("features")
    models = pylsaspk.enroll(corpus.speakers, corpus.background, "dtw", band="strict", radius=4)
    raw = compute_score_matrix(models, corpus.tests)
    scores = compute_score_matrix(models.normalised("s"), corpus.tests)
    assert np.isneginf(raw).any()
    assert np.isneginf(scores[np.isneginf(raw)]).all()
    assert np.isfinite(scores).any()
    assert not np.isnan(scores).any()


def test_enroll_on_models_with_separate_cohort_equals_normalised_models():
    corpus = make_corpus("vector")
    background = pylsaspk.fit_background(corpus.tests, "vectors")
    models = pylsaspk.enroll(corpus.speakers, background.normalised("as", 5, corpus.background))
    expected = pylsaspk.enroll(corpus.speakers, background).normalised("as", 5, corpus.background)
    assert_allclose(
        compute_score_matrix(models, corpus.tests), compute_score_matrix(expected, corpus.tests)
    )
