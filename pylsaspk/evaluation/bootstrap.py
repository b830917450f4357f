"""Confidence intervals for EER and minDCF, from a bootstrap over speakers.

Trials that share a speaker are not independent, so speakers are resampled with replacement, and
each trial is weighted by the multiplicities of its speakers. The trials are counted once, by
speaker pair and score bin. Each replicate is then a weighted sum of those counts, so its cost does
not depend on the number of trials.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Mask
from pylsaspk.core.threads import split_range
from pylsaspk.evaluation.curve import Costs
from pylsaspk.evaluation.roc import BLOCK_SIZE, Roc, sample_by_log_odds
from pylsaspk.kernels._native import lists as native

#: The lower and upper limits of a 95 % confidence interval.
type Interval = tuple[float, float]

CONFIDENCE = 0.95
REPLICATE_COUNT = 1000
MIN_SPEAKER_COUNT = 3
#: More speakers than this are assigned at random to this many groups, and the groups are resampled.
#: That preserves the variance and bounds the memory, which holds a histogram per pair of groups.
MAX_GROUP_COUNT = 128
#: Replicates are evaluated at the vertices of the ROC convex hull and at this many more thresholds.
THRESHOLD_COUNT = 256


class Trials(NamedTuple):
    """Scored and labeled trials. `pairs` holds the model and test codes, with shape (trials, 2)."""

    scores: Floats
    is_target: Mask
    pairs: Array

    def take(self, rows: Indices | Mask | slice) -> Trials:
        return Trials(self.scores[rows], self.is_target[rows], self.pairs[rows])


class BootstrapSamples(NamedTuple):
    """The metrics of each bootstrap replicate, or NaN where they are undefined.

    Systems with the same trials and seed have the same replicates, so their samples are paired.

    Attributes:
        eer: The equal error rates, of shape (replicates,).
        min_dcf: The minimum detection costs, of shape (replicates,).
    """

    eer: Floats
    min_dcf: Floats


def compute_interval(samples: Floats) -> Interval | None:
    """Return the percentile interval of bootstrap `samples`, or None if all are NaN."""
    if not len(samples := samples[~np.isnan(samples)]):
        return None
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


class Bootstrap:
    """A fixed set of speaker resamplings, which can be applied to any scores of the same trials.

    Args:
        model_speakers: The speaker index of each model.
        test_speakers: The speaker index of each test, or None to resample only the model side.
        seed: Seed of the random number generator.
    """

    def __init__(self, model_speakers: Indices, test_speakers: Indices | None, seed: int) -> None:
        rng = np.random.default_rng(seed)
        speakers = (
            model_speakers if test_speakers is None else np.append(model_speakers, test_speakers)
        )
        is_present = np.bincount(speakers) > 0
        speaker_count = int(is_present.sum())
        group_count = min(speaker_count, MAX_GROUP_COUNT)
        speaker_groups = np.zeros(len(is_present), np.int32)
        speaker_groups[is_present] = rng.permutation(speaker_count) % group_count
        self._model_groups = speaker_groups[model_speakers]
        self._test_groups = None if test_speakers is None else speaker_groups[test_speakers]

        # Unordered pairs of groups. Without test speakers, both sides are always the same group.
        self._first_groups, self._second_groups = first, second = (
            np.diag_indices(group_count) if test_speakers is None else np.triu_indices(group_count)
        )
        self._pair_indices = np.empty((group_count, group_count), np.int64)
        self._pair_indices[first, second] = self._pair_indices[second, first] = np.arange(
            len(first)
        )
        probabilities = np.full(group_count, 1 / group_count)
        multiplicities = rng.multinomial(group_count, probabilities, size=REPLICATE_COUNT).T
        # A trial within one group is weighted once: its second factor is a last row of ones.
        self._multiplicities = np.ones((group_count + 1, REPLICATE_COUNT), np.float32)
        self._multiplicities[:-1] = multiplicities

    def sample_metrics(
        self, partitions: Iterable[Trials], roc: Roc, costs: Sequence[Costs]
    ) -> BootstrapSamples:
        """Compute the metrics of each replicate of the trials in `roc`.

        `partitions` holds those trials in one or more parts, which get equal weight.
        """
        thresholds = np.union1d(
            roc.hull.thresholds, sample_by_log_odds(roc.targets, THRESHOLD_COUNT)
        )
        densities = np.zeros((2, REPLICATE_COUNT, len(thresholds) + 1))
        has_targets = np.zeros(len(self._first_groups), dtype=bool)
        for trials in partitions:
            counts = self._count_trials(trials, thresholds)
            has_targets |= counts[1].any(axis=1)
            for density, class_counts in zip(densities, counts, strict=True):
                histograms = self._resample_counts(class_counts)
                density[:, 1:] += histograms / histograms.sum(axis=1, keepdims=True).clip(min=1)

        rejected = densities.cumsum(axis=2)
        has_both_classes = rejected[:, :, -1].all(axis=0)
        samples = np.full((2, REPLICATE_COUNT), np.nan)
        if np.count_nonzero(has_targets) >= MIN_SPEAKER_COUNT and has_both_classes.any():
            rejected = rejected[:, has_both_classes]
            true_rejects, misses = rejected / rejected[:, :, -1:]
            false_accepts = 1 - true_rejects
            min_dcfs = [
                (miss_weight * misses + false_accept_weight * false_accepts).min(axis=1)
                for miss_weight, false_accept_weight in (each.weights for each in costs)
            ]
            eers = _compute_hull_eers(misses, false_accepts)
            samples[:, has_both_classes] = eers, np.mean(min_dcfs, axis=0)
        return BootstrapSamples(*samples)

    def _count_trials(self, trials: Trials, thresholds: Floats) -> Array:
        """Count trials by label, group pair and the highest threshold that the score reaches."""
        pair_count = len(self._first_groups)
        counts = np.zeros((2, pair_count, len(thresholds)), dtype=np.uint32)
        for rows in split_range(len(trials.scores), BLOCK_SIZE):
            scores, is_target, pairs = trials.take(rows)
            first = self._model_groups.take(pairs[:, 0])
            second = first if self._test_groups is None else self._test_groups.take(pairs[:, 1])
            histogram_indices = self._pair_indices.take(first * len(self._pair_indices) + second)
            histogram_indices[is_target] += pair_count
            native.count_scores(scores, histogram_indices, thresholds, counts)
        return counts

    def _resample_counts(self, counts: Array) -> Floats:
        """Map counts of shape (group pairs, thresholds) to shape (replicates, thresholds)."""
        has_trials = counts.any(axis=1)
        first, second = self._first_groups[has_trials], self._second_groups[has_trials]
        weights = self._multiplicities[first]
        weights *= self._multiplicities[np.where(first == second, -1, second)]
        histograms: Floats = (weights.T @ counts[has_trials].astype(np.float32)).astype(np.float64)
        return histograms


def _compute_hull_eers(misses: Floats, false_accepts: Floats) -> Floats:
    """Return the convex-hull EER of each row: `Curve.equal_error_edge` vectorized over curves."""
    rows = np.arange(len(misses))
    ends = np.tile([0, misses.shape[1] - 1], (len(rows), 1))
    while True:
        columns = slice(ends.min(), ends.max() + 1)
        end_misses, end_accepts = misses[rows[:, None], ends], false_accepts[rows[:, None], ends]
        heights = np.diff(end_misses) * false_accepts[:, columns]
        heights -= np.diff(end_accepts) * misses[:, columns]
        lowest = heights.argmin(axis=1) + columns.start
        chord_heights = heights[rows[:, None], ends - columns.start].min(axis=1)
        is_below = heights[rows, lowest - columns.start] < chord_heights
        is_below &= (ends[:, 0] < lowest) & (lowest < ends[:, 1])
        if not is_below.any():
            gaps = np.abs(end_misses - end_accepts)
            eers: Floats = np.average(end_misses, axis=1, weights=gaps[:, ::-1])
            return eers
        has_crossed = misses[rows, lowest] >= false_accepts[rows, lowest]
        ends[is_below, has_crossed[is_below].astype(int)] = lowest[is_below]
