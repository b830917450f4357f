import numpy as np
import pytest
from numpy.testing import assert_allclose

from pylsaspk import InputError
from pylsaspk.methods.base import NOT_IN_BACKGROUND
from pylsaspk.methods.text.bigram import Bigram
from tests.methods.text.helpers import (
    assert_switchboard_eer,
    fit_and_enroll,
    make_random_speakers,
    score_texts,
)
from tests.reference import bigram as reference


@pytest.mark.parametrize("smoothing", [0.2, 0.9])
def test_bigram_scores_match_reference(rng, smoothing):
    method = Bigram(smoothing)
    background, (new_speaker, impostor) = make_random_speakers(rng, 3), make_random_speakers(rng, 2)
    speakers, background_indices = (
        [new_speaker, background[1], background[2][:1]],
        [NOT_IN_BACKGROUND, 1, 2],
    )
    tests = [new_speaker[0], background[2][1], impostor[0], "unheard"]
    scores = score_texts(
        method, *fit_and_enroll(method, speakers, background, background_indices), tests
    )
    for speaker, member, actual in zip(speakers, background_indices, scores, strict=True):
        background_texts = [
            text for k, texts in enumerate(background) if k != member for text in texts
        ]
        assert_allclose(
            actual,
            [reference.compute_score(speaker, background_texts, t, smoothing) for t in tests],
        )


def test_bigram_switchboard_eer_matches_independent_implementation():
    assert_switchboard_eer(Bigram(), 0.149)


def test_bigram_scores_short_tests_and_gives_empty_test_negative_infinity():
    state, models = fit_and_enroll(Bigram(), [["you know"], ["I mean"], [""]], None)
    scores = score_texts(Bigram(), state, models, ["well, you know", "I mean it", "?"])
    assert scores[:, :2].argmax(axis=0).tolist() == [0, 1]
    assert np.isneginf(scores).tolist() == [[False, False, True]] * 3


def test_bigram_explanation_sums_to_score():
    state, models = fit_and_enroll(Bigram(), [["you know"]], [["I mean"]])
    explanation = Bigram().explain(state, models, "you know I mean")
    assert {ngram for ngram, _ in explanation.in_favour} == {"<s> you", "you know"}
    total = sum(weight for _, weight in explanation.in_favour + explanation.against)
    assert total == pytest.approx(score_texts(Bigram(), state, models, ["you know I mean"]).item())


def test_bigram_raises_on_invalid_smoothing_or_single_speaker():
    with pytest.raises(InputError, match="smoothing must"):
        Bigram(0)
    with pytest.raises(InputError, match="at least 2 enrolled speakers"):
        fit_and_enroll(Bigram(), [["hello"]], None)
