from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from pylsaspk import DataWarning, InputError, metrics
from pylsaspk.evaluation import logistic
from pylsaspk.evaluation.fusion import RULES, Fusion

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def trials(rng):
    """Two independent, badly scaled systems, and the true log-likelihood ratio of both together."""
    is_target = rng.random(40_000) < 0.1
    first, second = (rng.normal(size=len(is_target)) + shift * is_target for shift in (2, 1))
    return [1e-3 * first + 500, 40 * second - 7], is_target, (2 * first - 2) + (second - 0.5)


def test_sum_rule_adds_standardized_scores(trials):
    systems = trials[0]
    expected = sum((system - system.mean()) / system.std() for system in systems)
    np.testing.assert_allclose(Fusion.train("sum", systems).apply(systems), expected, atol=1e-8)


@pytest.mark.parametrize("p_target", [0.5, 0.02])
def test_logistic_rule_recovers_true_llr(trials, p_target):
    systems, is_target, true_llrs = trials
    fused = Fusion.train("logistic", systems, is_target, p_target=p_target).apply(systems)
    assert np.abs(fused - true_llrs).mean() < 0.1


def test_logistic_calibration_reaches_min_cllr(trials):
    (system, _), is_target, _ = trials
    llrs = Fusion.train("logistic", [system], is_target).apply([system])
    min_cllr = metrics.min_cllr(system, is_target)
    assert metrics.cllr(llrs, is_target) == pytest.approx(min_cllr, abs=0.01)


def test_two_thresholds_rule_passes_second_score_where_first_accepts(trials):
    (first, second), is_target, _ = trials
    fused = Fusion.train("two-thresholds", [first, second], is_target).apply([first, second])
    passed = first >= metrics.eer_threshold(first, is_target)
    np.testing.assert_array_equal(fused, np.where(passed, second, -np.inf))


@pytest.mark.parametrize("rule", RULES)
def test_saved_fusion_round_trips_and_propagates_rejections(trials, rule, tmp_path):
    (first, second), is_target, _ = trials
    systems = [first, -second]  # A negative weight must not turn -inf into +inf.
    systems[0][:5] = systems[1][3:9] = -np.inf
    fusion = Fusion.train(rule, systems, is_target)
    fusion.save(tmp_path / "fusion.json")
    assert Fusion.load(tmp_path / "fusion.json") == fusion
    fused = fusion.apply(systems)
    assert (fused[:9] == -np.inf).all()
    assert np.isfinite(fused.max())


def test_logistic_rule_warns_on_separable_scores():
    with pytest.warns(DataWarning, match="unreliable"):
        fusion = Fusion.train("logistic", [[0, 1, 5, 6]], [0, 0, 1, 1])
    assert np.sign(fusion.apply([[0, 6]])).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("product", [[0, 1]]), "rule must be one of"),
        (("logistic", [[0, 1]]), "give a key"),
        (("sum", [[0, 1], [2, 2]]), "system 2 do not vary"),
        (("sum", [[0, 1], [2]]), "same trials"),
        (("sum", [[0, np.inf]]), r"\+inf"),
        (("two-thresholds", [[0, 1]], [0, 1]), "two systems"),
    ],
)
def test_train_rejects_invalid_input(arguments, message):
    with pytest.raises(InputError, match=message):
        Fusion.train(*arguments)


def test_apply_rejects_another_system_count():
    with pytest.raises(InputError, match="trained on 2 systems and was given 1"):
        Fusion("sum", (1.0, 1.0)).apply([[0, 1]])


@pytest.mark.parametrize(
    "replacement",
    [
        ("1.5", "NaN"),
        ("1.5", '"x"'),
        ("1.5", "9" * 400),
        ("null", '""'),
        ("fusion 1", "fusion 9"),
        ("offset", "x"),
        ("}", ""),
        ('"systems": []', '"systems": [{"low": 1, "high": 0}]'),
    ],
)
def test_load_rejects_corrupt_file(replacement, tmp_path):
    path = tmp_path / "fusion.json"
    Fusion("sum", (1.5,)).save(path)
    path.write_text(path.read_text().replace(*replacement))
    with pytest.raises(InputError, match="not a fusion"):
        Fusion.load(path)


@pytest.mark.parametrize("block_size", [16, logistic.CACHE_BLOCK_SIZE], ids=["warm start", "cold"])
@pytest.mark.parametrize("separation", [0, 1, 50])
def test_logistic_regression_matches_scikit_learn(rng, separation, block_size, monkeypatch):
    monkeypatch.setattr(logistic, "CACHE_BLOCK_SIZE", block_size)
    labels, class_weights = rng.random(500) < 0.2, [70.0, 30.0]
    features = rng.standard_t(2, size=(3, 500)) + separation * labels
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
        features.T, labels, (class_weights / np.bincount(labels)).take(labels)
    )
    class_features = [features[:, ~labels], features[:, labels]]
    coefficients = logistic.fit_logistic_regression(class_features, class_weights, ridge=1)
    np.testing.assert_allclose(coefficients, [*expected.coef_[0], *expected.intercept_], 1e-5)


def test_quality_measure_removes_its_score_shift(rng, tmp_path):
    is_target = rng.random(40_000) < 0.2
    durations = rng.uniform(1, 30, size=(2, len(is_target)))
    clean = rng.normal(size=len(is_target)) + 2 * is_target
    scores = [clean + np.log(durations.min(axis=0))]
    quality = [durations, np.ones(len(is_target))]
    Fusion.train("logistic", scores, is_target, quality=quality).save(tmp_path / "rule")
    fusion = Fusion.load(tmp_path / "rule")
    assert np.abs(fusion.apply(scores, quality) - (2 * clean - 2)).mean() < 0.1
    # Values outside the training range are clipped to it.
    assert fusion.apply([[1]], [[[0], [99]], [5]]) == fusion.apply([[1]], [[[1], [30]], [1]])
    with pytest.raises(InputError, match=r"given no quality measure; .* with --quality"):
        fusion.apply(scores)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.json")), ids=lambda path: path.stem)
def test_rule_saved_by_earlier_release_gives_its_scores(path):
    """Each RELEASE-RULE.json was saved by that release, which also computed the .scores file."""
    scores = [[-1.0, 0.5, 2.5, 4.0], [420.0, 610.0, 480.0, 700.0]]
    quality = [[[3.0, 9.0, 25.0, 12.0], [7.0, 4.0, 6.0, 1.0]], [10.0, -9.0, 33.0, 21.0]]
    fused = Fusion.load(path).apply(scores, quality if "quality" in path.stem else ())
    np.testing.assert_allclose(fused, np.loadtxt(path.with_suffix(".scores")), rtol=1e-13)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":' * 200_000, "nested too deeply"),
        ('{"format": "pylsaspk fusion 1", "weights": ' + "[" * 1_000_000, "nested too deeply"),
        (" " * 2_000_000 + "{}", "larger than 1,048,576 bytes"),
    ],
    ids=["objects", "arrays in a field", "size"],
)
def test_load_rejects_json_beyond_limits(content, message, tmp_path):
    (tmp_path / "rule").write_text(content)
    with pytest.raises(InputError, match=message):
        Fusion.load(tmp_path / "rule")
