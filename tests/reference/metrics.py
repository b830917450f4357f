"""Slow reference implementations of the detection metrics, from their definitions."""

from itertools import pairwise, product

import numpy as np
from sklearn.isotonic import IsotonicRegression


def compute_error_rates(scores, is_target, threshold):
    return np.mean(scores[is_target] < threshold), np.mean(scores[~is_target] >= threshold)


def compute_operating_points(scores, is_target):
    """Return (miss rate, false-accept rate) at each threshold, from accept-all to reject-all."""
    return [
        *(compute_error_rates(scores, is_target, threshold) for threshold in sorted(set(scores))),
        (1.0, 0.0),
    ]


def _iter_crossings(chords):
    for (miss_a, accept_a), (miss_b, accept_b) in chords:
        start_gap, end_gap = accept_a - miss_a, miss_b - accept_b
        if start_gap > 0 and end_gap >= 0:
            yield (miss_a * end_gap + miss_b * start_gap) / (start_gap + end_gap)


def compute_hull_eer(scores, is_target):
    """Return the lowest EER that a random choice between two thresholds can achieve."""
    return min(_iter_crossings(product(compute_operating_points(scores, is_target), repeat=2)))


def compute_interpolated_eer(scores, is_target):
    return next(_iter_crossings(pairwise(compute_operating_points(scores, is_target))))


def compute_dcf(miss, false_accept, c_miss, c_fa, p_target):
    cost = c_miss * p_target * miss + c_fa * (1 - p_target) * false_accept
    return cost / min(c_miss * p_target, c_fa * (1 - p_target))


def compute_min_dcf(scores, is_target, **costs):
    return min(
        compute_dcf(*point, **costs) for point in compute_operating_points(scores, is_target)
    )


def compute_actual_dcf(scores, is_target, c_miss, c_fa, p_target):
    threshold = np.log(c_fa * (1 - p_target) / (c_miss * p_target))
    return compute_dcf(*compute_error_rates(scores, is_target, threshold), c_miss, c_fa, p_target)


def compute_cllr(scores, is_target):
    targets, nontargets = scores[is_target], scores[~is_target]
    return (np.log2(1 + np.exp(-targets)).mean() + np.log2(1 + np.exp(nontargets)).mean()) / 2


def compute_min_cllr(scores, is_target):
    ranks = np.unique(scores, return_inverse=True)[1]
    posteriors = IsotonicRegression().fit_transform(ranks.astype(float), is_target.astype(float))
    with np.errstate(divide="ignore"):
        log_odds = np.log(posteriors) - np.log(1 - posteriors)
    return compute_cllr(log_odds - np.log(is_target.sum() / (~is_target).sum()), is_target)


def compute_bootstrap_interval(
    metric, scores, is_target, model_speakers, test_speakers, replicate_count, rng
):
    """Return a 95 % interval from trial lists that are materialized for each speaker resampling."""
    speaker_count = model_speakers.max() + 1
    samples = []
    for _ in range(replicate_count):
        multiplicities = np.bincount(
            rng.integers(speaker_count, size=speaker_count), minlength=speaker_count
        )
        pair_weights = multiplicities[model_speakers] * multiplicities[test_speakers]
        repeats = np.where(
            model_speakers == test_speakers, multiplicities[model_speakers], pair_weights
        )
        samples.append(metric(np.repeat(scores, repeats), np.repeat(is_target, repeats)))
    return np.quantile(samples, [0.025, 0.975])
