from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pylsaspk import DataWarning, InputError
from pylsaspk.core.batch import Batch
from pylsaspk.methods.base import NOT_IN_BACKGROUND
from pylsaspk.methods.text import lsa, lsa_eigen, lsa_space
from pylsaspk.methods.text.lsa import Lsa
from tests.methods.text.helpers import (
    assert_switchboard_eer,
    extract_speakers,
    fit_and_enroll,
    load_switchboard,
    make_random_speakers,
    score_texts,
)
from tests.reference import lsa as reference


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "jaccard"])
@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"rank": 5}, {"test_norm": False}, {"columns": "conversation", "rank": 12}],
    ids=["truncated", "full-rank", "conversations"],
)
def test_lsa_scores_match_dense_svd(rng, similarity, entropy, options):
    method = Lsa(similarity, entropy, min_count=4, orders=(1, 3), **options)
    background, (new_speaker, impostor) = make_random_speakers(rng, 9), make_random_speakers(rng, 2)
    # A new speaker, a member of the background, and a member enrolled from other texts.
    speakers = [new_speaker, background[2], [background[5][0], impostor[0]]]
    background_indices = [NOT_IN_BACKGROUND, 2, 5]
    tests = [new_speaker[0][200:], background[5][1], impostor[1], "unheard", ""]
    scores = score_texts(
        method, *fit_and_enroll(method, speakers, background, background_indices), tests
    )
    for speaker, member, actual in zip(speakers, background_indices, scores, strict=True):
        other_speakers = [texts for k, texts in enumerate(background) if k != member]
        assert_allclose(
            actual, reference.compute_scores(speaker, other_speakers, tests, method), atol=1e-7
        )


@pytest.mark.parametrize("distinct_count", [5, 40], ids=["rank-deficient", "full-rank"])
@pytest.mark.parametrize("rank", [3, 12, 100])
def test_lanczos_solver_matches_dense_solver(
    rng, monkeypatch, instruction_set, distinct_count, rank
):
    method = Lsa("cosine", min_count=4, orders=(1, 2), rank=rank)
    speaker, tests, *background = make_random_speakers(rng, 2 + distinct_count)
    background *= 40 // distinct_count
    arguments = method, [speaker, background[3]], background, [NOT_IN_BACKGROUND, 3]
    state, models = fit_and_enroll(*arguments)
    expected = score_texts(method, state, models, tests)
    monkeypatch.setattr(lsa_space, "_MIN_LANCZOS_COLUMNS_PER_RANK", 0)
    monkeypatch.delattr(lsa_eigen, "solve_dense")
    assert_allclose(score_texts(method, *fit_and_enroll(*arguments), tests), expected, atol=1e-8)

    # Earlier model files store the Gram matrix, and not its factorization.
    speakers = replace(
        extract_speakers(method.front_end, [speaker]),
        background_indices=np.array([NOT_IN_BACKGROUND]),
    )
    scores = score_texts(method, state, method.enroll(state, speakers, 1), tests)
    assert_allclose(scores, expected[:1], atol=1e-8)


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "jaccard"])
@pytest.mark.parametrize(
    "options",
    [{"rank": 5}, {"test_norm": False}, {"entropy": True, "rank": 5}],
    ids=["truncated", "full-rank", "entropy"],
)
@pytest.mark.parametrize("columns_per_rank", [0, 6], ids=["lanczos", "dense"])
def test_lsa_without_background_shares_one_decomposition_and_matches_svd(
    rng, monkeypatch, similarity, options, columns_per_rank
):
    monkeypatch.setattr(lsa_space, "_MIN_LANCZOS_COLUMNS_PER_RANK", columns_per_rank)
    method = Lsa(similarity, min_count=4, orders=(1, 2), **options)
    impostor, *speakers = make_random_speakers(rng, 10)
    tests = [speakers[4][0], impostor[0], "unheard"]
    state, models = fit_and_enroll(method, speakers, None)
    assert not models["axes"].lengths.any()

    # A new speaker, and a member of the background with other texts, need their own decomposition.
    added = extract_speakers(method.front_end, [impostor, speakers[4][:1]])
    added = replace(added, background_indices=np.array([NOT_IN_BACKGROUND, 4]))
    models = Batch.concatenate([models, method.enroll(state, added, 1)])
    method.check(state, models)
    scores, remaining = score_texts(method, state, models, tests), speakers[:4] + speakers[5:]
    expected = [
        reference.compute_scores(speakers[4], remaining, tests, method),
        reference.compute_scores(impostor, speakers, tests, method),
        reference.compute_scores(speakers[4][:1], remaining, tests, method),
    ]
    assert_allclose(scores[[4, 9, 10]], expected, atol=1e-7)


def test_lsa_rank_excludes_duplicate_and_empty_columns(rng):
    method = Lsa(min_count=3)
    speaker, test, *background = make_random_speakers(rng, 9)
    background += [background[0], [""]]
    state, models = fit_and_enroll(method, [speaker], background)
    assert np.count_nonzero(models["energies"]) == 8
    expected = reference.compute_scores(speaker, background, test, method)
    assert_allclose(score_texts(method, state, models, test)[0], expected, atol=1e-7)


@pytest.mark.parametrize("entropy", [False, True])
def test_lsa_switchboard_scores_match_dense_svd(entropy):
    method = Lsa("pearson", entropy, rank=20)
    enrolled, background, tests, _, _ = load_switchboard()
    scores = score_texts(method, *fit_and_enroll(method, enrolled[:1], background[:30]), tests[:5])
    assert_allclose(
        scores[0], reference.compute_scores(enrolled[0], background[:30], tests[:5], method)
    )


@pytest.mark.parametrize(("test_norm", "expected"), [(False, 0.123), (True, 0.124)])
@pytest.mark.slow
def test_lsa_switchboard_eer_matches_independent_implementation(test_norm, expected):
    assert_switchboard_eer(Lsa(test_norm=test_norm), expected)


def test_lsa_with_two_speakers_and_no_background_skips_t_norm(rng):
    speakers = make_random_speakers(rng, 2)
    with pytest.warns(DataWarning, match="not normalised"):
        state, models = fit_and_enroll(Lsa(), speakers, None)
    scores = score_texts(Lsa(), state, models, speakers[0])
    expected = reference.compute_scores(
        speakers[0], speakers[1:], speakers[0], Lsa(test_norm=False)
    )
    assert_allclose(scores[0], expected)


def test_lsa_speaker_without_terms_scores_negative_infinity(rng):
    speaker, *background = make_random_speakers(rng, 9)
    with pytest.warns(DataWarning, match="1 of 2 speakers"):
        state, models = fit_and_enroll(Lsa(), [speaker, ["unheard"]], background)
    assert np.isneginf(score_texts(Lsa(), state, models, speaker)).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("speakers", "message"),
    [
        ([["hello"]], "at least 2 enrolled speakers"),
        ([["hello"], [""]], "lower min_count"),
        ([["hello"]] * 4, "at most 3 background speakers"),
    ],
)
def test_lsa_raises_on_too_few_or_too_many_speakers_or_no_terms(monkeypatch, speakers, message):
    monkeypatch.setattr(lsa, "MAX_COLUMNS", 3)
    with pytest.raises(InputError, match=message):
        fit_and_enroll(Lsa(test_norm=False), speakers, None)


@pytest.mark.parametrize(
    ("similarity", "neutral"), [("cosine", 0), ("pearson", 0.5), ("jaccard", 0)]
)
def test_lsa_explanation_sums_to_score(rng, similarity, neutral):
    method = Lsa(similarity, test_norm=False, min_count=4)
    speaker, *background = make_random_speakers(rng, 6)
    state, models = fit_and_enroll(method, [speaker], background)
    test = speaker[0][-150:]
    explanation = method.explain(state, models, test)
    weights = dict(explanation.in_favour + explanation.against)
    assert weights[test.splitlines()[-1]] > 0
    assert sum(weights.values()) + neutral == pytest.approx(
        score_texts(method, state, models, [test]).item()
    )
    assert not method.explain(state, models, "").in_favour


def test_lsa_check_raises_on_out_of_range_row_index(rng):
    speaker, *background = make_random_speakers(rng, 9)
    state, models = fit_and_enroll(Lsa(), [speaker], background)
    Lsa().check(state, models)
    common = Batch(**{**state["common"].columns, "rows": state["common"]["rows"] + 10**6})
    with pytest.raises(InputError, match="inconsistent shapes"):
        Lsa().check({**state, "common": common}, models)
