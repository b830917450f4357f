"""Log likelihood ratios of standardized scores.

An impostor score is standard normal. A target score is normal around a separation d', which varies
between trials and shrinks with the amount of evidence. The likelihood ratio is the mean over d' of
exp(d' (z - d' / 2)), so it rises with the score z and tends to 1 as the evidence vanishes.
"""

from statistics import NormalDist

import numpy as np

from pylsaspk.core.arrays import Floats

#: The minimum coefficient of variation of d'. Leave-one-out trials miss some session variability.
MIN_D_PRIME_VARIATION = 0.3
#: A few thousand trials cannot support a likelihood ratio above about e**7, or a thousand.
MAX_LLR = 7.0


def fit_d_prime_quantiles(target_z_scores: Floats) -> Floats:
    """Return equally likely values of d', or none if there are fewer than four target trials."""
    if len(target_z_scores) < 4:
        return np.empty(0)
    d_prime, variance = float(target_z_scores.mean()), float(target_z_scores.var())
    std = np.sqrt(max(variance - 1, 0) + (MIN_D_PRIME_VARIATION * d_prime) ** 2)
    quantiles = np.array([NormalDist().inv_cdf((k + 0.5) / 12) for k in range(12)])
    d_primes: Floats = np.maximum(d_prime + std * quantiles, 0)
    return d_primes


def compute_llr(
    z_scores: Floats, d_primes: Floats, duration_weights: Floats, condition_weights: Floats
) -> Floats:
    """Return natural-log likelihood ratios.

    Both weights, from 0 to 1, scale d'. The condition weight is also the probability that a target
    is separated from impostors at all, so a low score says little in a mismatched condition.
    """
    # Log-sum-exp over d', in single precision, where the exponential is several times faster.
    weights = (duration_weights * condition_weights).astype(np.float32)
    separations = d_primes.astype(np.float32)[:, None] * weights
    exponents = z_scores.clip(-1e6, 1e6).astype(np.float32) - 0.5 * separations
    exponents *= separations
    shifts = exponents.max(axis=0)
    terms = np.exp(np.subtract(exponents, shifts, out=exponents), out=exponents)
    # Unlike `np.sum`, the built-in adds the rows in the same order for any number of trials.
    log_ratios = np.add(shifts, np.log(sum(terms) / len(d_primes)), dtype=np.float64)
    if len(trials := np.flatnonzero(condition_weights < 1)):
        weights = condition_weights[trials]
        with np.errstate(divide="ignore"):
            log_ratios[trials] = np.logaddexp(
                log_ratios[trials] + np.log(weights), np.log1p(-weights)
            )
    # A soft limit that keeps the order, and is nearly the identity up to the Bayes thresholds:
    # x / (1 + (x / MAX_LLR)**8)**(1/8), without the slower `np.power`.
    eighth_powers = np.square(np.square(np.square(log_ratios / MAX_LLR)))
    llrs: Floats = log_ratios / np.sqrt(np.sqrt(np.sqrt(1 + eighth_powers)))
    return llrs
