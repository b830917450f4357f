"""Limits on measured error rates that follow from the number of trials."""

from scipy.stats import binom

CONFIDENCE = 0.99


def compute_rate_limit(expected_rate, trial_count):
    """Return the one-sided binomial bound on a rate measured over `trial_count` trials.

    For an EER, pass the number of target trials, which dominates its variance.
    """
    return binom.ppf(CONFIDENCE, trial_count, expected_rate) / trial_count
