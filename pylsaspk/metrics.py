"""Error rates, detection costs, thresholds and plots of scored trials.

A trial is accepted when its score is at least the threshold, so tied scores get the same decision
and a score of -inf is a rejection. Rates are fractions.
"""

import math
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.errors import require_choice
from pylsaspk.evaluation.curve import Costs, Curve, Priors
from pylsaspk.evaluation.histogram import select_operating_points
from pylsaspk.evaluation.logistic import compute_mean_log_losses
from pylsaspk.evaluation.plots import plot_det, plot_roc, plot_tippett
from pylsaspk.evaluation.roc import Roc, compute_far_threshold, validate_scores, validate_trials

__all__ = [
    "Costs",
    "Curve",
    "Roc",
    "actual_dcf",
    "cllr",
    "curve",
    "eer",
    "eer_threshold",
    "false_accept_threshold",
    "min_cllr",
    "min_dcf",
    "min_dcf_threshold",
    "plot_det",
    "plot_roc",
    "plot_tippett",
]


def eer(
    scores: ArrayLike, is_target: ArrayLike, method: Literal["rocch", "interpolated"] = "rocch"
) -> float:
    """Compute the equal error rate (EER).

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).
        method: "rocch" uses the ROC convex hull. "interpolated" interpolates linearly between
            adjacent ROC points, and is never lower.

    Returns:
        The rate, as a fraction, at which the miss and false-accept rates are equal.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.eer([1, 3, 0, 2], [1, 1, 0, 0])
        0.25
        >>> metrics.eer([1, 3, 0, 2], [1, 1, 0, 0], method="interpolated")
        0.5
    """
    require_choice("method", method, ("rocch", "interpolated"))
    if method == "rocch":
        return select_operating_points(scores, is_target).equal_error_edge().crossing()
    return Roc(scores, is_target).interpolated_eer()


def min_dcf(
    scores: ArrayLike,
    is_target: ArrayLike,
    *,
    c_miss: float = Costs.c_miss,
    c_fa: float = Costs.c_fa,
    p_target: Priors = Costs.p_target,
) -> float:
    """Compute the minimum of the normalized detection cost over all thresholds (minDCF).

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).
        c_miss: Cost of rejecting a target trial.
        c_fa: Cost of accepting a non-target trial.
        p_target: Prior probability of a target trial. With several priors, the result is the mean
            of their costs, each at its own best threshold.

    Returns:
        The cost, scaled so that the better of accepting and rejecting every trial costs 1.

    Raises:
        InputError: If a score is NaN, the shapes differ, a class has no trial, or a cost or prior
            is out of range.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.min_dcf([1, 3, 0, 2], [1, 1, 0, 0], c_miss=1, p_target=0.05)
        0.5
    """
    return fmean(
        select_operating_points(scores, is_target, costs).weighted(*costs.weights).min()
        for costs in Costs.for_each(c_miss, c_fa, p_target)
    )


def actual_dcf(
    scores: ArrayLike,
    is_target: ArrayLike,
    *,
    c_miss: float = Costs.c_miss,
    c_fa: float = Costs.c_fa,
    p_target: Priors = Costs.p_target,
) -> float:
    """Compute the normalized detection cost of likelihood ratios at the Bayes threshold.

    Args:
        scores: Natural-log likelihood ratios, of shape (trials,).
        is_target: True or 1 for each target trial, of shape (trials,).
        c_miss: Cost of rejecting a target trial.
        c_fa: Cost of accepting a non-target trial.
        p_target: Prior probability of a target trial. With several priors, the result is the mean
            of their costs.

    Returns:
        The cost, on the scale of `min_dcf`. It can exceed 1 if the scores are badly calibrated.

    Raises:
        InputError: If a score is NaN, the shapes differ, a class has no trial, or a cost or prior
            is out of range.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.actual_dcf([1, 3, -1, 2], [1, 1, 0, 0], c_miss=1, p_target=0.5)
        0.5
    """
    scores, labels = validate_trials(scores, is_target)
    target_count = np.count_nonzero(labels)

    def compute_cost(costs: Costs) -> float:
        is_accepted = scores >= np.float64(costs.bayes_threshold)
        hit_count = np.count_nonzero(is_accepted & labels)
        miss_rate = (target_count - hit_count) / target_count
        far = (np.count_nonzero(is_accepted) - hit_count) / (len(labels) - target_count)
        miss_weight, false_accept_weight = costs.weights
        return float(miss_weight * miss_rate + false_accept_weight * far)

    return fmean(map(compute_cost, Costs.for_each(c_miss, c_fa, p_target)))


def cllr(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Compute the log-likelihood-ratio cost (Cllr).

    Args:
        scores: Natural-log likelihood ratios, of shape (trials,).
        is_target: True or 1 for each target trial, of shape (trials,).

    Returns:
        The cost in bits. It is 1 if every score is 0, and infinite if a target scores -inf.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.cllr([0, 0], [1, 0])
        1.0
    """
    scores, labels = validate_trials(scores, is_target, allow_nan=True)
    loss = sum(compute_mean_log_losses(scores, labels))
    if math.isnan(loss):
        validate_scores(scores)  # Checking for NaN only now saves a pass over the scores.
    return loss / (2 * math.log(2))


def min_cllr(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Compute Cllr after the optimal monotonic calibration (minCllr).

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).

    Returns:
        The cost in bits, between 0 and 1. It depends only on the order of the scores.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.min_cllr([1, 3, 0, 2], [1, 1, 0, 0])
        0.5
    """
    return Roc(scores, is_target).min_cllr()


def curve(scores: ArrayLike, is_target: ArrayLike, max_points: int | None = None) -> Curve:
    """Compute the operating points of the DET or ROC curve.

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).
        max_points: Approximate limit on the number of points, which are then densest in the tails.
            By default, each distinct score gives a point.

    Returns:
        The arrays `thresholds`, `misses` and `false_accepts`, in ascending order of threshold.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).false_accepts.tolist()
        [1.0, 0.5, 0.5, 0.0, 0.0]
    """
    return Roc(scores, is_target).curve(max_points)


def eer_threshold(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Find the lowest score at which the miss rate reaches the false-accept rate.

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).

    Returns:
        The threshold, or +inf if no score qualifies.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.eer_threshold([1, 3, 0, 2], [1, 1, 0, 0])
        2.0
    """
    return Roc(scores, is_target).eer_threshold()


def min_dcf_threshold(
    scores: ArrayLike,
    is_target: ArrayLike,
    *,
    c_miss: float = Costs.c_miss,
    c_fa: float = Costs.c_fa,
    p_target: float = Costs.p_target,
) -> float:
    """Find the threshold that minimizes the detection cost.

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).
        c_miss: Cost of rejecting a target trial.
        c_fa: Cost of accepting a non-target trial.
        p_target: Prior probability of a target trial.

    Returns:
        The threshold, or +inf if rejecting every trial is best.

    Raises:
        InputError: If a score is NaN, the shapes differ, a class has no trial, or a cost or prior
            is out of range.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.min_dcf_threshold([1, 3, 0, 2], [1, 1, 0, 0])
        3.0
    """
    costs, corners = Costs(c_miss, c_fa, p_target), Roc(scores, is_target).corners
    return float(corners.thresholds[corners.weighted(*costs.weights).argmin()])


def false_accept_threshold(impostor_scores: ArrayLike, rate: float) -> float:
    """Find the lowest threshold whose false-accept rate is at most `rate`.

    Args:
        impostor_scores: Scores of non-target trials, of shape (trials,).
        rate: The false-accept rate, as a fraction.

    Returns:
        The threshold, which is just above the highest score that must be rejected.

    Raises:
        InputError: If a score is NaN, `rate` is not in (0, 1), or there are fewer than
            ``1 / rate`` scores.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.false_accept_threshold([1, 2, 3, 4], 0.25)
        3.0000000000000004
    """
    return compute_far_threshold(validate_scores(impostor_scores), rate, is_sorted=False)
