import numpy as np
import pytest

import pylsaspk
from pylsaspk.core.errors import InputError
from tests.synthetic import enroll_ignoring_warnings, get_enrolled_models, make_corpus


@pytest.mark.parametrize("kind", ["audio", "features"])
def test_explain_dtw_path_costs_sum_to_distance(kind):
    corpus = make_corpus(kind)
    explanation = enroll_ignoring_warnings(corpus.speakers, method="dtw").explain(
        "ann", corpus.tests[0]
    )
    # The default step counts a diagonal move twice.
    weights = np.append(1, np.diff(explanation.path, axis=0).sum(axis=1))
    assert weights @ explanation.costs / sum(explanation.cost_map.shape) == pytest.approx(
        explanation.distance, 1e-5
    )
    np.testing.assert_allclose(
        explanation.cost_map[tuple(explanation.path.T)], explanation.costs, rtol=1e-5
    )
    assert (explanation.seconds is None) == (kind == "features")


@pytest.mark.parametrize("kind", ["audio", "features"])
def test_explain_passphrase_distance_equals_mean_cost_with_penalties(kind):
    corpus = make_corpus(kind)
    explanation = enroll_ignoring_warnings(corpus.speakers).explain("ann", corpus.tests[0])
    penalties = 0.25 * np.sum(np.diff(explanation.path[:, 0]) != 1)
    assert (explanation.costs.sum() + penalties) / len(explanation.path) == pytest.approx(
        explanation.distance, 1e-5
    )
    np.testing.assert_allclose(
        explanation.cost_map[tuple(explanation.path.T)], explanation.costs, rtol=1e-5
    )


def test_explain_locates_phrase_among_other_frames():
    corpus = make_corpus("features")
    test = np.vstack((corpus.tests[2], corpus.tests[0], corpus.tests[4]))
    explanation = enroll_ignoring_warnings(corpus.speakers).explain("ann", test)
    assert explanation.start == pytest.approx(len(corpus.tests[2]), abs=2)
    assert explanation.end == pytest.approx(len(test) - len(corpus.tests[4]) - 1, abs=2)
    assert f"from frame {explanation.start:.0f} to frame {explanation.end:.0f}" in repr(explanation)


def test_explain_dtw_distance_equals_negated_score():
    models, test = get_enrolled_models("dtw"), make_corpus("audio").tests[0]
    assert models.explain("bo", test).distance == pytest.approx(-models.score("bo", test))


def test_explain_reports_peak_cost_at_corrupted_frame():
    corpus = make_corpus("features")
    test = corpus.tests[0].copy()
    test[17] += 9
    models = pylsaspk.enroll(corpus.speakers, method="dtw")
    assert "peaks at frame 17" in repr(models.explain("ann", test))


def test_explain_frame_times_include_leading_silence():
    samples, rate = make_corpus("audio").tests[0]
    unpadded_times, padded_times = (
        get_enrolled_models("passphrase")
        .explain("ann", (np.pad(samples, (padding, 0)), rate))
        .seconds
        for padding in (0, rate)
    )
    assert padded_times[0] - unpadded_times[0] == pytest.approx(1, abs=0.03)


def test_explain_raises_when_no_path_exists():
    corpus = make_corpus("features")
    models = pylsaspk.enroll(corpus.speakers, method="dtw", step="symmetricP1")
    with pytest.raises(InputError, match="no path"):
        models.explain("ann", np.repeat(corpus.tests[0], 4, axis=0))


@pytest.mark.parametrize("frame_count", [1, 900])
def test_plot_writes_title_verbatim_and_rejects_unknown_extension(tmp_path, frame_count):
    models = pylsaspk.enroll(make_corpus("features").speakers)
    explanation = models.explain("ann", np.random.default_rng(0).normal(size=(frame_count, 13)))
    explanation.plot(tmp_path / "path.svg", title=r"$\bad$")
    assert r"$\bad$" in (tmp_path / "path.svg").read_text()
    with pytest.raises(InputError, match=r"\.png"):
        explanation.plot(tmp_path / "path.txt")
