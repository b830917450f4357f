"""Threshold estimation from the upper tail of impostor scores."""

import math
from statistics import NormalDist

from pylsaspk.core.arrays import Floats

#: The tail holds at least this many scores, and this multiple of the expected false accepts.
MIN_TAIL_COUNT, TAIL_PER_FALSE_ACCEPT = 30, 5


def estimate_threshold(scores: Floats, far: float, min_tail_fraction: float = 0.01) -> float:
    """Return the threshold that a fraction `far` of the ascending impostor `scores` reaches.

    An exponential distribution is fitted to the excesses of the highest scores (peaks over
    threshold). That varies less than an empirical quantile, and extrapolates beyond the data. If
    the tail would hold more than a quarter of the scores, the empirical quantile is used.
    """
    count = len(scores)
    false_accept_count = far * count
    tail_count = max(
        TAIL_PER_FALSE_ACCEPT * false_accept_count,
        min(MIN_TAIL_COUNT, count / 4),
        min_tail_fraction * count,
        1,
    )
    if tail_count > count / 4:
        return float(scores[max(count - 1 - int(false_accept_count), 0)])
    tail, base = scores[-int(tail_count) :], float(scores[-int(tail_count) - 1])
    return base + float(tail.mean() - base) * math.log(len(tail) / false_accept_count)


def compute_predictive_far(far: float, speaker_count: int) -> float:
    """Return the rate to ask of trials among `speaker_count` people, so that others reach `far`.

    This is Student's prediction bound with one observation for each pair of people. The t quantile
    is the first term of its Cornish-Fisher expansion.
    """
    pair_count, normal = math.comb(speaker_count, 2), NormalDist()
    z = -normal.inv_cdf(far)
    t = z + (z**3 + z) / (4 * (pair_count - 1))
    return normal.cdf(-t * math.sqrt(1 + 1 / pair_count))
