import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pylsaspk.core.batch import Batch
from pylsaspk.decision.calibration import Calibration
from pylsaspk.decision.calibration_cohort import CalibrationCohort
from pylsaspk.decision.llr_calibration import compute_llr, fit_d_prime_quantiles
from pylsaspk.decision.tail_fit import estimate_threshold


@pytest.mark.parametrize("fraction", [1, 0.4])
def test_cohort_statistics_leave_out_each_group_in_turn(rng, fraction):
    scores, groups = rng.normal(size=(7, 30)), rng.integers(6, size=30)
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    cohort = CalibrationCohort(tuple("abcdef"), None, None, groups, groups, fraction)
    for row, actual in zip(scores, cohort.compute_statistics(scores, groups), strict=True):
        top = sorted(zip(row, groups, strict=True))[-round(fraction * np.isfinite(row).sum()) :]
        for excluded in range(7):
            remaining = [score for score, group in top if group != excluded]
            assert_allclose(actual[excluded], (np.mean(remaining), np.std(remaining)))


@pytest.mark.parametrize("distribution", [stats.norm, stats.logistic, stats.gumbel_r])
@pytest.mark.parametrize("far", [0.5, 0.05, 0.01, 0.001])
def test_estimate_threshold_gives_requested_rate(rng, distribution, far):
    scores = np.sort(distribution.rvs(size=100_000, random_state=rng))
    assert distribution.sf(estimate_threshold(scores, far)) == pytest.approx(far, rel=0.25)


def test_thresholds_rise_with_cohort_statistics_and_never_fall():
    medians = {"model_mean": 0.0, "test_mean": 0.0, "test_std": 1.0, "length": 1.0}
    stds = {"model_mean": 1.0, "test_mean": 1.0}
    cohort = CalibrationCohort((), None, None, np.arange(4), np.arange(4), 1.0)
    calibration = Calibration(cohort, medians, stds, np.full(100, 2.0), np.empty(0), 100)
    *columns, expected = np.array(
        [
            [0.4, 0.4, 1, 1, 0, 2],
            [-1, -1, 0.5, 4, 0, 2],
            [np.nan, np.nan, np.nan, np.nan, 0, 2],
            [1, 0.75, 1, 1, 0, 2.75],
            [0, 0, 8**0.5, 1, 0, 4],
            [0, 0, 2.5, 1 / 4, 0, 4],
            [0, 0, 3, 1 / 100, 0, 6],
            [0, 0, 1, 1, np.inf, np.inf],
        ]
    ).T
    trials = Batch(
        **dict(zip([*medians, "margin"], columns, strict=True)), cohort_mean=np.zeros(len(expected))
    )
    assert_allclose(calibration.compute_thresholds(0.5, trials), expected)


def test_llr_of_low_score_is_bounded_by_condition_weight(rng):
    d_primes, weights = fit_d_prime_quantiles(rng.normal(8, 1, 100)), np.array([1, 0.5, 0.25])
    llrs = compute_llr(np.full(3, -5.0), d_primes, np.ones(3), weights)
    assert llrs[0] < -6
    assert_allclose(llrs[1:], np.log(1 - weights[1:]), atol=0.01)


def test_llr_of_gaussian_scores_is_unbiased_at_bayes_threshold_of_one_percent():
    z_scores, weights = np.array([2.0, 3.15, 50, 1000]), np.ones(4)
    llrs = compute_llr(z_scores, np.array([4.0]), weights, weights)
    assert_allclose(llrs, [0, 4.6, 7, 7], atol=0.03)


def test_llr_matches_formula_and_is_independent_of_batch(rng):
    d_primes = fit_d_prime_quantiles(rng.normal(5, 2, 100))
    z_scores, (w, c) = rng.normal(2, 4, 200), rng.uniform(0, 1.5, (2, 200)).clip(0.1, 1)
    separations = np.outer(d_primes, w * c)
    log_ratios = np.log(1 - c + c * np.exp(separations * (z_scores - separations / 2)).mean(axis=0))
    llrs = compute_llr(z_scores, d_primes, w, c)
    assert_allclose(llrs, log_ratios / (1 + (log_ratios / 7) ** 8) ** (1 / 8), atol=1e-5)
    columns = np.array([z_scores, w, c]).T[..., None]
    assert llrs.tolist() == [compute_llr(z, d_primes, *weights).item() for z, *weights in columns]
