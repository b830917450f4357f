"""The logistic loss, and logistic regression on many trials with few features.

Both work on blocks that fit the CPU cache, where NumPy runs faster than on whole arrays, and
take one logarithm of a product in place of one for each trial.
"""

import math
from collections.abc import Sequence

import numpy as np

from pylsaspk.core.arrays import Floats, Mask
from pylsaspk.core.threads import split_range

#: Number of trials in a block.
CACHE_BLOCK_SIZE = 1 << 15

#: Number of factors that are multiplied before one logarithm is taken.
_FACTORS_PER_LOGARITHM = 16
_MAX_ITERATIONS = 200
#: Newton's method converges quadratically, so a step below this leaves an error near its square.
_STEP_TOLERANCE = 1e-5
#: A large regression starts from the solution for every n-th trial.
_WARM_START_STRIDE = 8


def sum_log_losses(scores: Floats, is_target: bool) -> float:
    """Return the sum of ``log(1 + exp(-score))`` for targets, or of ``log(1 + exp(score))``.

    This form is accurate for scores of any magnitude. It takes one logarithm for each score.
    """
    total = 0.0
    for rows in split_range(len(scores), CACHE_BLOCK_SIZE):
        x = np.multiply(scores[rows], -1 if is_target else 1, dtype=np.float64)
        total += np.maximum(x, 0).sum() + np.log1p(np.exp(-np.abs(x))).sum()
    return float(total)


def compute_mean_log_losses(scores: Floats, is_target: Mask) -> tuple[float, float]:
    """Return the mean log loss of the targets and of the non-targets. A NaN score gives NaN."""
    target_loss = nontarget_loss = 0.0
    with np.errstate(over="ignore", divide="ignore"):
        for rows in split_range(len(scores), CACHE_BLOCK_SIZE):
            factors = np.exp(scores[rows], dtype=np.float64)
            target_indices = is_target[rows].nonzero()[0]
            target_loss += _sum_logarithms(1 + 1 / factors.take(target_indices))
            factors[target_indices] = 0
            factors += 1
            nontarget_loss += _sum_logarithms(factors)
    target_count = int(np.count_nonzero(is_target))
    nontarget_count = len(scores) - target_count
    if not _is_accurate(target_loss / target_count):
        target_loss = sum_log_losses(scores[is_target], is_target=True)
    if not _is_accurate(nontarget_loss / nontarget_count):
        nontarget_loss = sum_log_losses(scores[~is_target], is_target=False)
    return target_loss / target_count, nontarget_loss / nontarget_count


def select_trials(inputs: list[Floats], mask: Mask) -> Floats:
    """Stack the trials of each input that `mask` selects, as float64 of shape (inputs, trials)."""
    features, end = np.empty((len(inputs), np.count_nonzero(mask))), 0
    for rows in split_range(len(mask), CACHE_BLOCK_SIZE):
        indices = np.flatnonzero(mask[rows])
        start, end = end, end + len(indices)
        for feature, values in zip(features, inputs, strict=True):
            feature[start:end] = values[rows].take(indices)
    return features


def standardize_features(class_features: list[Floats]) -> tuple[Floats, Floats]:
    """Standardize in place over both classes, and return the means and standard deviations.

    A constant feature gets an infinite standard deviation, and therefore a weight of zero.
    """
    trial_count = sum(features.shape[1] for features in class_features)
    first_trial = class_features[0][:, :1]
    is_constant = np.all([(f == first_trial).all(axis=1) for f in class_features], axis=0)
    means = np.sum([features.sum(axis=1) for features in class_features], axis=0) / trial_count
    for features in class_features:
        features -= means[:, None]
    squares = np.sum([np.vecdot(features, features) for features in class_features], axis=0)
    stds = np.where(is_constant, np.inf, np.sqrt(squares / trial_count))
    for features in class_features:
        features *= 1 / stds[:, None]
    return means, stds


def fit_logistic_regression(
    class_features: Sequence[Floats], class_weights: Sequence[float], ridge: float
) -> Floats:
    """Minimize the weighted log loss plus ``ridge / 2 * sum(slopes**2)`` by Newton's method.

    Args:
        class_features: The standardized features of the non-target trials and of the target
            trials, each of shape (features, trials).
        class_weights: The total weight of each class, which its trials share equally.
        ridge: Strength of the L2 penalty. The intercept is not penalized.

    Returns:
        The slopes followed by the intercept, of shape (features + 1,).
    """
    penalties = np.append(np.full(len(class_features[0]), ridge), 0)
    coefficients: Floats = np.zeros(len(penalties))
    step: Floats = np.zeros(len(penalties))
    lowest_loss = math.inf
    subsamples = [
        np.ascontiguousarray(features[:, ::_WARM_START_STRIDE])
        if features.shape[1] > CACHE_BLOCK_SIZE
        else features
        for features in class_features
    ]
    if max(features.shape[1] for features in class_features) > CACHE_BLOCK_SIZE:
        # The warm start is a step from zero, and is halved like any other if it raises the loss.
        step = fit_logistic_regression(subsamples, class_weights, ridge)
        lowest_loss = math.log(2) * sum(class_weights)
    for _ in range(_MAX_ITERATIONS):
        candidate = coefficients + step
        loss, gradient, hessian = _compute_derivatives(class_features, class_weights, candidate)
        loss += penalties @ candidate**2 / 2
        if loss > lowest_loss and np.abs(step).max() >= _STEP_TOLERANCE:
            step /= 2
            continue
        coefficients, lowest_loss = candidate, loss
        gradient += penalties * coefficients
        step = -np.linalg.lstsq(hessian + np.diag(penalties), gradient)[0]
        if np.abs(step).max() < _STEP_TOLERANCE:
            return coefficients + step
    return coefficients


def _compute_derivatives(
    class_features: Sequence[Floats], class_weights: Sequence[float], coefficients: Floats
) -> tuple[float, Floats, Floats]:
    """Return the weighted log loss at `coefficients`, its gradient and its Hessian."""
    size = len(coefficients)
    loss, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    for sign, features, class_weight in zip((-1, 1), class_features, class_weights, strict=True):
        weight = class_weight / features.shape[1]
        for rows in split_range(features.shape[1], CACHE_BLOCK_SIZE):
            block = features[:, rows]
            margins = np.dot(sign * coefficients[:-1], block)
            margins += sign * coefficients[-1]
            with np.errstate(over="ignore"):
                factors = 1 + np.exp(-margins)
                block_loss = _sum_logarithms(factors)
            if not _is_accurate(block_loss / len(margins)):
                block_loss = sum_log_losses(margins, is_target=True)
            loss += weight * block_loss
            posteriors = np.reciprocal(factors, out=factors)  # Of the trial's true class.
            errors = np.subtract(1, posteriors, out=margins)
            gradient[:-1] -= sign * weight * (block @ errors)
            gradient[-1] -= sign * weight * errors.sum()
            variances = np.multiply(errors, posteriors, out=errors)
            for index, feature in enumerate(block):
                hessian[index, index:-1] += weight * (block[index:] @ (feature * variances))
            hessian[:-1, -1] += weight * (block @ variances)
            hessian[-1, -1] += weight * variances.sum()
    return loss, gradient, hessian + np.triu(hessian, 1).T


def _sum_logarithms(factors: Floats) -> float:
    """Return ``log(factors).sum()`` for factors of at least 1, or +inf if a product overflows."""
    if len(factors) < _FACTORS_PER_LOGARITHM**3:
        return float(np.log(factors).sum())
    remainder = len(factors) % _FACTORS_PER_LOGARITHM
    products = factors[remainder:].reshape(_FACTORS_PER_LOGARITHM, -1).prod(axis=0)
    return float(np.log(products).sum() + np.log(factors[:remainder]).sum())


def _is_accurate(mean_loss: float) -> bool:
    """Return whether a mean loss from `_sum_logarithms` has a relative error of about 1e-12.

    Adding 1 to the odds causes an absolute error of 1e-16, and large odds can overflow.
    """
    return 1e-4 < mean_loss < math.inf
