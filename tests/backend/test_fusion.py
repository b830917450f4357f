import numpy as np
from numpy.testing import assert_allclose

import pylsaspk
from pylsaspk.methods.sum_rule import SumRule
from pylsaspk.models.enroll import build_method
from tests.synthetic import compute_score_matrix, make_corpus


def test_sum_rule_adds_scores_standardized_on_background_impostors():
    corpus = make_corpus("text")
    parts = build_method("bigram", {}), build_method("lsa", {})
    items = [item for texts in corpus.background.values() for item in texts]
    is_impostor = ~np.repeat(np.eye(len(corpus.background), dtype=bool), 3, axis=1)
    expected = 0
    for part, weight in zip(parts, (1.0, 0.5), strict=True):
        impostors = compute_score_matrix(pylsaspk.enroll(corpus.background, method=part), items)[
            is_impostor
        ]
        scores = compute_score_matrix(
            pylsaspk.enroll(corpus.speakers, corpus.background, part), corpus.tests
        )
        expected += weight * (scores - impostors.mean()) / impostors.std()
    fused = pylsaspk.enroll(corpus.speakers, corpus.background, SumRule(parts, (1.0, 0.5)))
    assert_allclose(compute_score_matrix(fused, corpus.tests), expected, atol=1e-5)


def test_sum_rule_of_streaming_methods_reads_whole_background(monkeypatch):
    monkeypatch.setattr("pylsaspk.models.enroll.STORED_SPEAKER_COUNT", 2)
    corpus = make_corpus("vector")
    models = pylsaspk.fit_background(corpus.background, SumRule((build_method("plda", {}),) * 2))
    assert models.summary()["background"] == list(corpus.background)
