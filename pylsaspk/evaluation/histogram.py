"""The operating points that determine an exact EER or minDCF, without sorting all scores.

Both metrics lie where a straight line touches the ROC from below. A histogram gives the exact
operating point at each bin edge. It also gives a lower bound on the points inside a bin: the point
at which all the bin's non-targets are rejected and all its targets are accepted. Only the bins
whose bound lies below the line are sorted.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Array, Floats, Indices, Mask
from pylsaspk.core.threads import split_range
from pylsaspk.evaluation.curve import Costs, Curve
from pylsaspk.evaluation.roc import BLOCK_SIZE, Roc, validate_trials

BIN_COUNT = 1 << 14
#: With fewer scores than this, a full sort is faster.
MIN_SCORE_COUNT = 150_000


def select_operating_points(
    scores: ArrayLike, is_target: ArrayLike, costs: Costs | None = None
) -> Curve:
    """Return a subset of the ROC with the same minDCF under `costs` or, if None, the same EER.

    Only the error rates of the result are meaningful; its thresholds may be bin indices.
    """
    if np.size(scores) < MIN_SCORE_COUNT:
        return Roc(scores, is_target).corners
    histogram = _Histogram(*validate_trials(scores, is_target))
    is_sorted = np.zeros(BIN_COUNT, dtype=bool)
    curve = edges = histogram.edges
    lower_bounds = Curve(edges.thresholds[:-1], edges.misses[:-1], edges.false_accepts[1:])
    while True:
        if costs:
            weights = costs.weights
        else:
            _, misses, false_accepts = curve.equal_error_edge()
            weights = false_accepts[0] - false_accepts[1], misses[1] - misses[0]
        possible_gains = curve.weighted(*weights).min() - lower_bounds.weighted(*weights)
        if not (possible_gains[~is_sorted] > 0).any():
            return curve
        # Bins just above the line are sorted too, because the new points can change its slope,
        # and another pass over the scores costs more than the extra bins.
        is_sorted |= possible_gains + possible_gains.max() / 8 > 0
        curve = histogram.refine_bins(is_sorted)


class _Histogram:
    """Counts of non-target and target trials in bins of ascending score."""

    def __init__(self, scores: Floats, is_target: Mask) -> None:
        self.scores = scores
        #: For each trial, ``2 * bin_index + is_target``.
        self.cells = np.empty(len(scores), dtype=np.uint16)
        counts = np.zeros(2 * BIN_COUNT, dtype=np.int64)
        assign_bins = _make_bin_function(scores)
        for rows in split_range(len(scores), BLOCK_SIZE):
            self.cells[rows] = cells = 2 * assign_bins(scores[rows]) + is_target[rows]
            counts += np.bincount(cells, minlength=2 * BIN_COUNT)
        self.counts = counts.reshape(BIN_COUNT, 2)
        self.class_counts = self.counts.sum(axis=0)
        #: The operating point at each bin edge.
        self.edges = self._make_curve(np.arange(BIN_COUNT + 1), _accumulate_counts(self.counts))

    def refine_bins(self, is_selected: Mask) -> Curve:
        """Return the points at the bin edges and at each target score in the selected bins."""
        first, last = np.flatnonzero(is_selected)[[0, -1]].tolist()
        rows = np.flatnonzero((self.cells >= 2 * first) & (self.cells <= 2 * last + 1))
        rows = rows[np.repeat(is_selected, 2).take(self.cells[rows])]
        scores, is_target = self.scores[rows], self.cells[rows] % 2 == 1
        nontargets, targets = (np.sort(scores.compress(mask)) for mask in (~is_target, is_target))
        bins = np.repeat(np.arange(BIN_COUNT), self.counts[:, 1] * is_selected)
        rejected_counts = _accumulate_counts(self.counts * ~is_selected[:, None])[bins]
        rejected_counts[:, 0] += nontargets.searchsorted(targets)
        rejected_counts[:, 1] += np.arange(len(targets))
        points = self._make_curve(bins, rejected_counts)
        return Curve(*np.insert(np.array(self.edges), bins + 1, points, axis=1))

    def _make_curve(self, bins: Indices, rejected_counts: Indices) -> Curve:
        nontarget_count, target_count = self.class_counts
        false_accepts = (nontarget_count - rejected_counts[:, 0]) / nontarget_count
        return Curve(bins.astype(float), rejected_counts[:, 1] / target_count, false_accepts)


def _make_bin_function(scores: Floats) -> Callable[[Floats], Array]:
    """Return a non-decreasing map from scores to bin indices.

    Any such map gives exact results. Equal-width bins over the bulk of a sample make it fast.
    """
    sample = np.sort(scores[:: 1 + len(scores) // 4096])
    sample = sample[np.abs(sample) < 1e30]
    low, high = sample[[len(sample) // 500, -1 - len(sample) // 500]] if len(sample) else (0, 0)
    scale = (BIN_COUNT - 1) / max(high - low, 1e-30)

    def assign_bins(block: Floats) -> Array:
        positions = np.clip(block, low, high)
        positions -= low
        positions *= scale
        return positions.astype(np.uint16)

    return assign_bins


def _accumulate_counts(counts: Indices) -> Indices:
    """Return the number of trials of each class below each bin edge."""
    return np.vstack([[0, 0], counts.cumsum(axis=0)])
