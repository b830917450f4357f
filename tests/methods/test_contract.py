"""The contract of every method in the table."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylsaspk
from pylsaspk import InputError
from pylsaspk.models.enroll import get_input_kinds
from tests.synthetic import (
    NAMES,
    SELF_CONTAINED_METHODS,
    compute_score_matrix,
    enroll_ignoring_warnings,
    get_enrolled_models,
    make_corpus,
    make_corpus_for_method,
)

pytestmark = [
    pytest.mark.parametrize("method", SELF_CONTAINED_METHODS),
    pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning"),
]


def compute_mean_separation(table):
    """Return the mean target score minus the mean impostor score."""
    is_target = np.repeat(np.eye(len(NAMES), dtype=bool), 2, axis=1)
    return table[is_target].mean() - table[~is_target].mean()


def test_targets_score_higher_for_every_kind(method):
    for kind in get_input_kinds(method):
        corpus = make_corpus(kind)
        models = enroll_ignoring_warnings(corpus.speakers, corpus.background, method)
        table = compute_score_matrix(models, corpus.tests)
        assert np.isfinite(table).all()
        assert compute_mean_separation(table) > 0


def test_score_does_not_depend_on_batch(method):
    models, tests = get_enrolled_models(method), make_corpus_for_method(method).tests
    table = compute_score_matrix(models, tests)
    assert_array_equal([[models.score(name, test) for test in tests] for name in NAMES], table)
    assert_array_equal(
        compute_score_matrix(models, tests[::-1] * 9, workers=3)[:, :8], table[:, ::-1]
    )


def test_score_does_not_depend_on_enrollment_order_or_workers(method):
    def reverse_order(speakers):
        return {name: items[::-1] for name, items in reversed(speakers.items())}

    corpus = make_corpus_for_method(method)
    models = enroll_ignoring_warnings(
        reverse_order(corpus.speakers), reverse_order(corpus.background), method, workers=1
    )
    expected = compute_score_matrix(get_enrolled_models(method), corpus.tests)
    assert_allclose(compute_score_matrix(models, corpus.tests), expected, rtol=1e-6, atol=1e-8)


def test_saved_and_pickled_models_give_same_scores(method, tmp_path):
    models, tests = get_enrolled_models(method), make_corpus_for_method(method).tests
    models.save(tmp_path / "models")
    for duplicate in pylsaspk.load(tmp_path / "models"), pickle.loads(pickle.dumps(models)):
        assert duplicate.fingerprint == models.fingerprint
        assert_array_equal(
            compute_score_matrix(duplicate, tests), compute_score_matrix(models, tests)
        )


def test_add_and_remove_keep_other_scores(method):
    corpus, models = make_corpus_for_method(method), copy.copy(get_enrolled_models(method))
    before, fingerprint = compute_score_matrix(models, corpus.tests), models.fingerprint
    models.add({"twin": corpus.speakers["bo"]})
    assert_array_equal(compute_score_matrix(models, corpus.tests), before[[0, 1, 2, 3, 1]])
    models.remove("twin")
    assert models.fingerprint == fingerprint


def test_enroll_accepts_one_item_each(method):
    corpus = make_corpus_for_method(method)
    speakers = {name: items[:1] for name, items in corpus.speakers.items()}
    table = compute_score_matrix(
        enroll_ignoring_warnings(speakers, corpus.background, method), corpus.tests
    )
    assert np.isfinite(table).all()


def test_enroll_accepts_no_background(method):
    corpus = make_corpus_for_method(method)
    table = compute_score_matrix(
        enroll_ignoring_warnings(corpus.speakers, method=method), corpus.tests
    )
    assert np.isfinite(table).all()
    assert compute_mean_separation(table) > 0


def test_enroll_of_one_speaker_works_or_asks_for_background(method):
    corpus = make_corpus_for_method(method)
    try:
        models = enroll_ignoring_warnings({"ann": corpus.speakers["ann"]}, method=method)
    except InputError as error:
        assert "background" in str(error)  # noqa: PT017
    else:
        assert len(set(compute_score_matrix(models, corpus.tests)[0])) == len(corpus.tests)


def test_normalised_works_for_every_method(method):
    models, tests = (
        get_enrolled_models(method).normalised("as", top=6),
        make_corpus_for_method(method).tests,
    )
    table = compute_score_matrix(models, tests)
    assert np.isfinite(table).all()
    assert_array_equal(compute_score_matrix(models, tests[2:3]), table[:, 2:3])
