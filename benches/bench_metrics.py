"""Every function on score arrays, beside the obvious NumPy or scikit-learn implementation.

The survey runs each on tiny, usual and ten-times inputs. Select one size with ``-k usual``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from benches.conftest import BaselineComparison
from pylsaspk import Fusion, metrics
from pylsaspk.core.arrays import Floats, Mask

#: The weight of false accepts relative to misses under the default costs.
FALSE_ACCEPT_WEIGHT = 9.9

survey_sizes = pytest.mark.parametrize(
    "trial_count",
    [
        pytest.param(300, id="tiny"),
        pytest.param(500_000, id="usual"),
        pytest.param(5_000_000, id="ten times", marks=pytest.mark.large),
    ],
)


def make_trials(
    trial_count: int, target_fraction: float = 0.1, separation: float = 3, system_count: int = 1
) -> tuple[Floats, Mask]:
    """Return Gaussian scores of shape (systems, trials), and their labels."""
    rng = np.random.default_rng(0)
    is_target = rng.random(trial_count) < target_fraction
    return rng.normal(size=(system_count, trial_count)) + separation * (is_target - 0.5), is_target


def compute_numpy_curve(scores: Floats, is_target: Mask) -> tuple[Floats, Floats, Floats]:
    """Return the thresholds, miss rates and false-accept rates of scores without ties."""
    order = scores.argsort()
    target_counts = np.append(0, is_target[order].cumsum())
    nontarget_counts = np.arange(len(target_counts)) - target_counts
    false_accepts = 1 - nontarget_counts / nontarget_counts[-1]
    return np.append(scores[order], np.inf), target_counts / target_counts[-1], false_accepts


def compute_numpy_eer(scores: Floats, is_target: Mask) -> float:
    _, misses, false_accepts = compute_numpy_curve(scores, is_target)
    return float(np.interp(0, misses - false_accepts, misses))


def compute_numpy_min_dcf(scores: Floats, is_target: Mask) -> tuple[float, float]:
    """Return the minimum cost and its threshold."""
    thresholds, misses, false_accepts = compute_numpy_curve(scores, is_target)
    costs = misses + FALSE_ACCEPT_WEIGHT * false_accepts
    return costs.min(), thresholds[costs.argmin()]


def find_numpy_eer_threshold(scores: Floats, is_target: Mask) -> float:
    thresholds, misses, false_accepts = compute_numpy_curve(scores, is_target)
    return thresholds[np.argmax(misses >= false_accepts - 1e-15)]


def compute_numpy_actual_dcf(scores: Floats, is_target: Mask) -> float:
    is_accepted = scores >= np.log(FALSE_ACCEPT_WEIGHT)
    return 1 - is_accepted[is_target].mean() + FALSE_ACCEPT_WEIGHT * is_accepted[~is_target].mean()


def compute_numpy_cllr(scores: Floats, is_target: Mask) -> float:
    """Use log1p and exp, which can overflow but are faster than `np.logaddexp`."""
    target_loss = np.log1p(np.exp(-scores[is_target])).mean()
    return (target_loss + np.log1p(np.exp(scores[~is_target])).mean()) / np.log(4)


def compute_isotonic_min_cllr(scores: Floats, is_target: Mask) -> float:
    posteriors = IsotonicRegression().fit_transform(scores, is_target)
    with np.errstate(divide="ignore"):
        llrs = np.log(posteriors / (1 - posteriors) * (~is_target).sum() / is_target.sum())
    return compute_numpy_cllr(llrs, is_target)


type Metric = Callable[[Floats, Mask], Any]

#: For each metric, our function and the baseline.
METRICS: dict[str, tuple[Metric, Metric]] = {
    "eer": (metrics.eer, compute_numpy_eer),
    "interpolated_eer": (partial(metrics.eer, method="interpolated"), compute_numpy_eer),
    "eer_threshold": (metrics.eer_threshold, find_numpy_eer_threshold),
    "min_dcf": (metrics.min_dcf, lambda *trials: compute_numpy_min_dcf(*trials)[0]),
    "min_dcf_threshold": (metrics.min_dcf_threshold, lambda *t: compute_numpy_min_dcf(*t)[1]),
    "actual_dcf": (metrics.actual_dcf, compute_numpy_actual_dcf),
    "cllr": (metrics.cllr, compute_numpy_cllr),
    "min_cllr": (metrics.min_cllr, compute_isotonic_min_cllr),
    "curve": (metrics.curve, compute_numpy_curve),
    "false_accept_threshold": (
        lambda scores, _: metrics.false_accept_threshold(scores, 0.01),
        lambda scores, _: np.quantile(scores, 0.99, method="inverted_cdf"),
    ),
}


@survey_sizes
@pytest.mark.parametrize("name", METRICS)
def test_metric(comparison: BaselineComparison, name: str, trial_count: int) -> None:
    (scores,), is_target = make_trials(trial_count)
    function, baseline = METRICS[name]
    # The convex-hull EER is below the interpolated one by a few trials' worth.
    tolerance = 10 / is_target.sum() if name == "eer" else 1e-9
    comparison.run(
        partial(function, scores, is_target),
        {"scikit-learn" if name == "min_cllr" else "NumPy": partial(baseline, scores, is_target)},
        assert_equal=partial(np.testing.assert_allclose, atol=tolerance),
        target=1,
    )


@pytest.mark.parametrize("target_fraction", [0.01, 0.5])
def test_cllr_of_5m_trials(comparison: BaselineComparison, target_fraction: float) -> None:
    (scores,), is_target = make_trials(5_000_000, target_fraction)
    comparison.run(
        partial(metrics.cllr, scores, is_target),
        {"NumPy": partial(compute_numpy_cllr, scores, is_target)},
        assert_equal=np.testing.assert_allclose,
        target=2,
    )


@survey_sizes
@pytest.mark.parametrize(("system_count", "target_fraction"), [(1, 0.5), (3, 0.05)])
def test_logistic_fusion(
    comparison: BaselineComparison, trial_count: int, system_count: int, target_fraction: float
) -> None:
    scores, is_target = make_trials(trial_count, target_fraction, 1.5, system_count)
    class_counts = np.bincount(is_target)

    def fit_scikit_learn(solver: str) -> Floats:
        class_weights = dict(enumerate(class_counts.min() / class_counts / 2))
        regression = LogisticRegression(C=100, class_weight=class_weights, solver=solver)
        return regression.fit(scores.T, is_target).coef_[0]

    comparison.run(
        lambda: Fusion.train("logistic", scores, is_target).weights,
        {solver: partial(fit_scikit_learn, solver) for solver in ("lbfgs", "newton-cholesky")},
        assert_equal=partial(np.testing.assert_allclose, rtol=0.02),
        target=3 if trial_count > 1_000_000 else 1,
    )


@survey_sizes
def test_sum_fusion(comparison: BaselineComparison, trial_count: int) -> None:
    scores, _ = make_trials(trial_count, system_count=3)
    comparison.run(
        lambda: Fusion.train("sum", scores).apply(scores),
        {"NumPy": lambda: sum((system - system.mean()) / system.std() for system in scores)},
        assert_equal=partial(np.testing.assert_allclose, atol=1e-9),
        target=1,
    )


@survey_sizes
def test_apply_fusion(comparison: BaselineComparison, trial_count: int) -> None:
    scores, _ = make_trials(trial_count, system_count=3)
    fusion = Fusion.train("sum", scores)
    comparison.run(
        lambda: fusion.apply(scores),
        {
            "NumPy": lambda: (
                sum(map(np.multiply, fusion.weights, scores, strict=True)) + fusion.offset
            )
        },
        assert_equal=partial(np.testing.assert_allclose, atol=1e-9),
        target=1,
    )


@pytest.mark.parametrize(
    ("trial_count", "target_fraction", "separation", "target"),
    [
        pytest.param(10_000_000, 0.01, 3, 15, id="10M, 1% targets"),
        pytest.param(10_000_000, 0.5, 3, 15, id="10M, half targets"),
        pytest.param(1_000_000, 0.5, 0, None, id="1M, at chance"),
        pytest.param(50_000, 0.01, 3, None, id="50k"),
    ],
)
def test_eer_and_min_dcf(
    comparison: BaselineComparison,
    trial_count: int,
    target_fraction: float,
    separation: float,
    target: float | None,
) -> None:
    """Time two of our calls against one call of scikit-learn's `roc_curve`."""
    (scores,), is_target = make_trials(trial_count, target_fraction, separation)

    def run_scikit_learn() -> tuple[float, float]:
        false_accepts, hits, _ = roc_curve(is_target, scores)
        misses = 1 - hits
        eer = np.interp(0, false_accepts - misses, false_accepts)
        return eer, np.min(misses + FALSE_ACCEPT_WEIGHT * false_accepts)

    def assert_equal(actual: tuple[float, float], expected: tuple[float, float]) -> None:
        # The baseline interpolates, and our convex-hull EER is slightly lower.
        assert 0 <= expected[0] - actual[0] < 0.01
        assert actual[1] == pytest.approx(expected[1])

    comparison.run(
        lambda: (metrics.eer(scores, is_target), metrics.min_dcf(scores, is_target)),
        {"scikit-learn": run_scikit_learn},
        assert_equal=assert_equal,
        target=target,
    )


@pytest.mark.parametrize("trial_count", [300_000, 10_000_000])
def test_histogram_eer_against_full_sort(comparison: BaselineComparison, trial_count: int) -> None:
    """Measure what the histogram in `metrics.eer` gains over `Roc.eer`."""
    (scores,), is_target = make_trials(trial_count)
    comparison.run(
        lambda: metrics.eer(scores, is_target),
        {"Roc": lambda: metrics.Roc(scores, is_target).eer()},
        assert_equal=np.testing.assert_allclose,
    )
