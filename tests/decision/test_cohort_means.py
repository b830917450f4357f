"""Thresholds of a lone user under unscaled adaptive T-norm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pylsaspk
from pylsaspk.methods.audio.passphrase import build_passphrase
from tests.decision.test_thresholds import generate_features, make_feature_speakers
from tests.synthetic import compute_score_matrix

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


def enroll_lone_user(method):
    return pylsaspk.enroll(
        make_feature_speakers([0]), make_feature_speakers(range(100, 120)), method
    )


def test_get_cohort_means_is_raw_score_minus_normalized_score():
    config, tests = build_passphrase(), generate_features(1)
    models, raw_models = map(enroll_lone_user, (config, config.inner))
    expected = compute_score_matrix(raw_models, tests) - compute_score_matrix(models, tests)
    scorer, prepared = models.snapshot.backend.scorer, models.prepare(tests)["method"]
    assert_allclose(scorer.get_cohort_means(prepared, np.arange(3)), expected[0], atol=1e-6)


def test_verify_raises_threshold_for_phrase_that_no_cohort_speaker_says():
    models = enroll_lone_user("passphrase")
    right_phrase, *wrong_phrases = (
        models.verify("000_0", generate_features(0, phrase, session=1)[0], far=0.05)
        for phrase in range(5)
    )
    assert right_phrase
    assert not any(wrong_phrases)
    assert all(decision.threshold > right_phrase.threshold for decision in wrong_phrases)
