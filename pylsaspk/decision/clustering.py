"""Agglomerative clustering of utterances by speaker, with a stopping rule that needs no labels."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Mask, sample_evenly
from pylsaspk.decision.tail_fit import estimate_threshold

#: Two clusters merge if few clusters of different speakers reach their mean score: at most this
#: fraction, and at most the fraction of pairs that are one speaker. A false link then stays rarer
#: than a true one, for any number of utterances.
MAX_FAR = 0.05
#: The mean score of large clusters varies little, but they were selected for their similarity. It
#: must therefore also reach the threshold of single pairs at this rate.
CLUSTER_FAR = 0.02
#: Impostor pairs are taken from the previous iteration's clusters. The first merges at this rate.
INITIAL_FAR, MAX_ITERATIONS = 0.35, 20
#: The highest impostor pairs may have been merged, so the tail fit uses this fraction of all.
TAIL_FRACTION = 0.2
#: The threshold lies at least this far from the typical impostor score toward the target score.
MIN_TARGET_WEIGHT = 0.6
#: Fewer pairs say nothing about the distribution of impostor scores.
MIN_PAIR_COUNT = 20
MAX_SAMPLED_PAIRS = 1 << 20


def cluster_scores(
    scores: Floats, conversations: Indices, get_min_threshold: Callable[[float], float] | None
) -> Indices:
    """Return a cluster id for each utterance, by average linkage.

    Args:
        scores: The square score matrix, which is overwritten. A pair at -inf is never merged.
        conversations: A code for each utterance. Utterances with equal codes are never merged.
        get_min_threshold: Maps a false-accept rate to the background's threshold, if there is one.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    count = len(scores)
    scores += scores.T
    scores /= 2
    scores[conversations[:, None] == conversations] = -np.inf
    if count**2 <= MAX_SAMPLED_PAIRS:
        i, j = np.triu_indices(count, 1)
    else:
        i, j = np.random.RandomState(0).randint(count, size=(2, MAX_SAMPLED_PAIRS))
    is_finite = scores[i, j] > -np.inf
    i, j, sample = i[is_finite], j[is_finite], scores[i, j][is_finite]
    if not len(sample):
        return np.arange(count)
    max_score, distances = float(scores.max()), squareform(scores, checks=False).astype(np.float64)
    # One forbidden pair must outweigh all other pairs of two clusters.
    max_distance = (max_score - float(sample.min()) + 1) * count**2
    np.minimum(np.subtract(max_score, distances, out=distances), max_distance, out=distances)
    tree = linkage(distances, "average")
    children, means = tree[:, :2].astype(np.int64), max_score - tree[:, 2]
    sizes = np.append(np.ones(count), tree[:, 3])[children]
    if len(sample) < MIN_PAIR_COUNT:
        return _cut_tree(
            children, means >= (get_min_threshold(0.01) if get_min_threshold else np.inf)
        )
    labels = _cut_tree(children, means >= np.quantile(sample, 1 - INITIAL_FAR))
    for _ in range(MAX_ITERATIONS):
        is_target = labels[i] == labels[j]
        far = min(max(is_target.mean(), 1 / len(sample)), MAX_FAR)
        median, threshold, floor = _estimate_thresholds(sample, is_target, far)
        if get_min_threshold:
            threshold = max(threshold, get_min_threshold(far))
        # Only the part of a score that is not due to its two speakers averages out in a cluster.
        correlation = _estimate_score_correlation(scores, labels, i[is_target], j[is_target])
        scales = np.sqrt(np.prod(correlation + (1 - correlation) / sizes, axis=1))
        thresholds = np.maximum(median + (threshold - median) * scales, floor)
        previous_labels, labels = labels, _cut_tree(children, means >= thresholds)
        if np.array_equal(previous_labels, labels):
            break
    return labels if get_min_threshold or _is_significant(sample, is_target) else np.arange(count)


def _cut_tree(children: Indices, is_merged: Mask) -> Indices:
    """Return each leaf's highest merged ancestor. A merged node includes its whole subtree."""
    count = len(children) + 1
    labels = list(range(2 * count - 1))
    for node, (left, right) in reversed(list(enumerate(children.tolist(), count))):
        if is_merged[node - count] or labels[node] != node:
            labels[left] = labels[right] = labels[node]
    return np.array(labels[:count])


def _estimate_thresholds(scores: Floats, is_target: Mask, far: float) -> tuple[float, float, float]:
    """Return the median impostor score, the threshold of a pair, and the floor for clusters."""
    if is_target.all():
        return (float(scores.max()),) * 3
    impostor_scores = np.sort(scores[~is_target])
    median = float(np.median(impostor_scores))
    threshold = estimate_threshold(impostor_scores, far, TAIL_FRACTION)
    if not is_target.any():
        return median, threshold, threshold
    floor = estimate_threshold(impostor_scores, max(far, CLUSTER_FAR), TAIL_FRACTION)
    # False links can lower either statistic, which would admit more of them.
    target_score = float(max(scores[is_target].mean(), np.median(scores[is_target])))
    return median, threshold, max(floor, median + MIN_TARGET_WEIGHT * (target_score - median))


def _estimate_score_correlation(scores: Floats, labels: Indices, i: Indices, j: Indices) -> float:
    """Return the correlation between the impostor scores of two utterances of one speaker."""
    indices = sample_evenly(len(i), 300)
    first, second = scores[i[indices]], scores[j[indices]]
    is_impostor = (labels != labels[i[indices], None]) & np.isfinite(first + second)
    first, second = first[is_impostor], second[is_impostor]
    if len(first) < MIN_PAIR_COUNT or not (np.ptp(first) and np.ptp(second)):
        return 1
    return max(float(np.corrcoef(first, second)[0, 1]), 0)


def _is_significant(scores: Floats, is_target: Mask) -> bool:
    """Return whether the merged pairs score half a standard deviation above what chance gives."""
    if is_target.all() or not is_target.any():
        return False
    impostor_scores = scores[~is_target]
    z_score = NormalDist().inv_cdf(1 - is_target.mean() / 2) + 0.5
    limit = impostor_scores.mean() + z_score * impostor_scores.std()
    return bool(np.median(scores[is_target]) > limit)
