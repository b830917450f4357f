"""Validation of scored trials, and the metrics that are computed from their sorted scores."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Array, Floats, Indices, Mask
from pylsaspk.core.errors import InputError
from pylsaspk.core.threads import count_workers, map_chunks, split_range
from pylsaspk.evaluation.curve import Costs, Curve
from pylsaspk.evaluation.logistic import sum_log_losses

#: Number of trials that are processed at a time, which bounds the size of temporary arrays.
BLOCK_SIZE = 1 << 16

#: Number of thresholds that a search evaluates in one NumPy call.
_SEARCH_WIDTH = 128
_ACCEPT_ALL = Curve(*np.array([[-np.inf], [0], [1]]))
_REJECT_ALL = Curve(*np.array([[np.inf], [1], [0]]))


def validate_scores(scores: ArrayLike, *, allow_nan: bool = False) -> Floats:
    """Return `scores` as a 1-D array: float32 if they are float32, and otherwise float64."""
    array = np.asarray(scores)
    if array.ndim != 1 or array.dtype.kind not in "fiub":
        raise InputError(
            f"scores must be a 1-D array of numbers, got {array.dtype} of shape {array.shape}"
        )
    if array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    if not allow_nan and array.size and math.isnan(array.max()):
        raise InputError(
            f"scores[{np.isnan(array).argmax()}] is NaN; use -inf for an unscorable trial"
        )
    return array


def validate_labels(is_target: ArrayLike) -> Mask:
    """Return labels that are Booleans, or ones and zeros, as a 1-D Boolean array."""
    labels = np.asarray(is_target)
    if labels.ndim != 1:
        raise InputError(f"is_target must be a 1-D array, got shape {labels.shape}")
    if labels.dtype == np.bool_:
        return labels
    mask: Mask = labels == 1
    if not (is_valid := mask | (labels == 0)).all():
        index = is_valid.argmin()
        raise InputError(
            f"is_target[{index}] is {labels.item(index)!r}; use True or 1 for a target and False "
            "or 0 for a non-target, and pass the scores first"
        )
    return mask


def validate_trials(
    scores: ArrayLike, is_target: ArrayLike, *, allow_nan: bool = False
) -> tuple[Floats, Mask]:
    """Validate scores and their labels, and require at least one trial of each class."""
    scores, labels = validate_scores(scores, allow_nan=allow_nan), validate_labels(is_target)
    if labels.shape != scores.shape:
        raise InputError(f"scores has shape {scores.shape} but is_target has shape {labels.shape}")
    target_count = np.count_nonzero(labels)
    if target_count in (0, len(labels)):
        missing_class = "non-target" if target_count else "target"
        raise InputError(f"is_target has no {missing_class} trial; both classes are required")
    return scores, labels


class Roc:
    """The receiver operating characteristic (ROC) of scored trials: one sort for many metrics.

    A trial is accepted when its score is at least the threshold, so tied scores get the same
    decision and -inf is rejected at every finite threshold. The ROC includes the two points that
    accept and reject every trial, so its convex hull is never worse than chance.

    Args:
        scores: Trial scores, of shape (trials,). Higher scores favor the target hypothesis.
        is_target: True or 1 for each target trial, of shape (trials,).
        partitions: The partition number of each trial, of shape (trials,). If given, each error
            rate is the mean of the partitions' rates, as in NIST's equalized metrics.
        workers: Number of threads for sorting, or None for all cores.

    Attributes:
        targets: The target scores in ascending order.
        nontargets: The non-target scores in ascending order.

    Raises:
        InputError: If a score is NaN, the shapes differ, or a class has no trial.

    Examples:
        >>> from pylsaspk import metrics
        >>> roc = metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0])
        >>> roc.eer(), roc.min_cllr()
        (0.25, 0.5)
    """

    def __init__(
        self,
        scores: ArrayLike,
        is_target: ArrayLike,
        partitions: ArrayLike | None = None,
        *,
        workers: int | None = 1,
    ) -> None:
        scores, is_target = validate_trials(scores, is_target)
        if partitions is not None and np.shape(partitions) != scores.shape:
            raise InputError(
                f"scores has shape {scores.shape} but partitions has shape {np.shape(partitions)}"
            )

        def sort_class(in_class: Mask) -> tuple[Floats, list[Floats]]:
            pooled: Floats = scores[in_class].astype(np.float64, copy=False)
            groups = [] if partitions is None else group_indices(np.asarray(partitions)[in_class])
            by_partition: list[Floats] = [np.sort(pooled[rows]) for rows in groups]
            _sort_in_place(pooled, workers)
            return pooled, by_partition or [pooled]

        self.targets, self._target_partitions = sort_class(is_target)
        self.nontargets, self._nontarget_partitions = sort_class(~is_target)

    def at(self, thresholds: ArrayLike) -> Curve:
        """Compute the error rates at the given thresholds.

        Args:
            thresholds: One threshold or an array of them.

        Returns:
            The operating points, with the shape of `thresholds`.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).at([1, 2.5]).false_accepts.tolist()
            [0.5, 0.0]
        """
        values = np.asarray(thresholds, dtype=np.float64)
        return Curve(
            values,
            _average_rates(self._target_partitions, lambda s: s.searchsorted(values)),
            _average_rates(self._nontarget_partitions, lambda s: len(s) - s.searchsorted(values)),
        )

    def curve(self, max_points: int | None = None) -> Curve:
        """Compute the operating points of the DET or ROC curve.

        Args:
            max_points: Approximate limit on the number of points, which are then densest in the
                tails. By default, each distinct score gives a point.

        Returns:
            The operating points, ending with the one that rejects every trial.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).curve().thresholds.tolist()
            [0.0, 1.0, 2.0, 3.0, inf]
        """
        classes: list[Floats] = [self.targets, self.nontargets]
        if max_points is not None and sum(map(len, classes)) > max_points:
            classes = [sample_by_log_odds(scores, max_points // 2) for scores in classes]
        elif len(self._target_partitions) == len(self._nontarget_partitions) == 1:
            return _merge_classes(self.targets, self.nontargets)
        return _concatenate_curves(self.at(np.unique(np.concatenate(classes))), _REJECT_ALL)

    @property
    def corners(self) -> Curve:
        """The two end points and the point at each target score, which dominate all others."""
        return _concatenate_curves(_ACCEPT_ALL, self.at(self.targets), _REJECT_ALL)

    @cached_property
    def hull(self) -> Curve:
        """The vertices of the ROC convex hull."""
        blocks = split_range(len(self.targets), BLOCK_SIZE)
        if len(blocks) == 1:
            return self.corners.hull()
        block_hulls = (self.at(self.targets[rows]).hull() for rows in blocks)
        return _concatenate_curves(_ACCEPT_ALL, *block_hulls, _REJECT_ALL).hull()

    def eer(self) -> float:
        """Compute the equal error rate on the ROC convex hull.

        Returns:
            The rate, as a fraction.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).eer()
            0.25
        """
        return self.hull.crossing()

    def interpolated_eer(self) -> float:
        """Compute the equal error rate by linear interpolation between adjacent ROC points.

        Returns:
            The rate, as a fraction. It is never lower than `eer`.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).interpolated_eer()
            0.5
        """
        upper = self.eer_threshold()
        lower = max(
            scores[index - 1] if (index := scores.searchsorted(upper)) else -np.inf
            for scores in (self.targets, self.nontargets)
        )
        # Scores of +inf pass every threshold, so the crossing can lie next to an end point.
        return _concatenate_curves(_ACCEPT_ALL, self.at([lower, upper]), _REJECT_ALL).crossing()

    def eer_threshold(self) -> float:
        """Find the lowest score at which the miss rate reaches the false-accept rate.

        Returns:
            The threshold, or +inf if no score qualifies.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).eer_threshold()
            2.0
        """

        def has_crossed(thresholds: Floats) -> Mask:
            points = self.at(thresholds)
            return points.misses >= points.false_accepts

        return min(
            _find_lowest_score(self.targets, has_crossed),
            _find_lowest_score(self.nontargets, has_crossed),
        )

    def false_accept_threshold(self, rate: float) -> float | None:
        """Find the lowest threshold whose false-accept rate is at most `rate`.

        Args:
            rate: The false-accept rate, as a fraction.

        Returns:
            The threshold, or None if there are fewer than ``1 / rate`` non-target trials.

        Raises:
            InputError: If `rate` is not in (0, 1).

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([2, 4, 1, 3], [1, 1, 0, 0]).false_accept_threshold(0.5)
            1.0000000000000002
        """
        if count_allowed_false_accepts(len(self.nontargets), rate) < 1:
            return None

        def is_within_rate(scores: Floats) -> Mask:
            return self.at(np.nextafter(scores, np.inf)).false_accepts.round(14) <= rate

        return math.nextafter(_find_lowest_score(self.nontargets, is_within_rate), math.inf)

    def min_dcf(self, costs: Costs) -> float:
        """Compute the minimum of the normalized detection cost over all thresholds.

        Args:
            costs: The parameters of the cost function.

        Returns:
            The cost, between 0 and 1.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).min_dcf(metrics.Costs())
            0.5
        """
        return float(self.hull.weighted(*costs.weights).min())

    def min_dcf_threshold(self, costs: Costs) -> float:
        """Find the threshold that minimizes the detection cost.

        Args:
            costs: The parameters of the cost function.

        Returns:
            The threshold, or +inf if rejecting every trial is best.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).min_dcf_threshold(metrics.Costs())
            3.0
        """
        return float(self.hull.thresholds[self.hull.weighted(*costs.weights).argmin()])

    def actual_dcf(self, costs: Costs) -> float:
        """Compute the normalized detection cost of natural-log likelihood ratios.

        Args:
            costs: The parameters of the cost function, which set the Bayes threshold.

        Returns:
            The cost at the Bayes threshold. It can exceed 1.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).actual_dcf(metrics.Costs())
            0.5
        """
        return float(self.at(costs.bayes_threshold).weighted(*costs.weights))

    def cllr(self) -> float:
        """Compute the log-likelihood-ratio cost (Cllr) of natural-log likelihood ratios.

        Returns:
            The cost in bits.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([0, 0], [1, 0]).cllr()
            1.0
        """
        targets = _average_rates(self._target_partitions, lambda s: sum_log_losses(s, True))
        nontargets = _average_rates(self._nontarget_partitions, lambda s: sum_log_losses(s, False))
        return float(targets + nontargets) / (2 * math.log(2))

    def min_cllr(self) -> float:
        """Compute Cllr after the optimal monotonic calibration.

        Returns:
            The cost in bits, between 0 and 1.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.Roc([1, 3, 0, 2], [1, 1, 0, 0]).min_cllr()
            0.5
        """
        # The optimal likelihood ratio of the trials on a hull edge is the slope of that edge.
        fractions = np.array([np.diff(self.hull.misses), -np.diff(self.hull.false_accepts)])
        fractions = fractions[:, fractions.all(axis=0)]  # An edge of one class costs nothing.
        return float((fractions * np.log2(fractions.sum(axis=0) / fractions)).sum() / 2)


def validate_far(rate: float) -> None:
    """Raise `InputError` unless the false-accept rate `rate` is in (0, 1)."""
    if not 0 < rate < 1:
        raise InputError(f"the false-accept rate must be a fraction between 0 and 1, got {rate}")


def count_allowed_false_accepts(impostor_count: int, rate: float) -> int:
    """Return how many of `impostor_count` trials may be accepted at the false-accept `rate`."""
    validate_far(rate)
    # Without rounding, 0.29 * 100 would give 28.
    return min(math.floor(round(rate * impostor_count, 6)), impostor_count - 1)


def compute_far_threshold(impostor_scores: Floats, rate: float, *, is_sorted: bool = True) -> float:
    """Return the lowest threshold that accepts at most the fraction `rate` of `impostor_scores`."""
    allowed_count = count_allowed_false_accepts(len(impostor_scores), rate)
    if allowed_count < 1:
        raise InputError(
            f"a false-accept rate of {rate:g} needs at least {math.ceil(1 / rate):,} impostor "
            f"trials, got {len(impostor_scores):,}; add trials or use a higher rate"
        )
    index = -allowed_count - 1
    scores = impostor_scores if is_sorted else np.partition(impostor_scores, index)
    return float(np.nextafter(scores[index], np.inf))


def sample_by_log_odds(sorted_scores: Floats, count: int) -> Floats:
    """Return up to `count` of `sorted_scores`, evenly spaced in the log odds of their quantile."""
    if len(sorted_scores) <= count:
        return sorted_scores
    max_log_odds = math.log(2 * len(sorted_scores))
    quantiles = 1 / (1 + np.exp(np.linspace(max_log_odds, -max_log_odds, count)))
    return np.unique(sorted_scores[(quantiles * len(sorted_scores)).astype(np.int64)])


def group_indices(values: Array) -> list[Indices]:
    """Return the indices of each distinct value, in ascending order of value."""
    order = values.argsort(kind="stable")
    sorted_values = values[order]
    return np.split(order, np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1)


def _concatenate_curves(*curves: Curve) -> Curve:
    return Curve(*map(np.concatenate, zip(*curves, strict=True)))


def _merge_classes(targets: Floats, nontargets: Floats) -> Curve:
    """Return all operating points of two sorted arrays, in linear time."""
    scores = np.concatenate([targets, nontargets, [np.inf]])
    order = scores.argsort(kind="stable")  # Timsort, which merges the sorted runs.
    scores = scores.take(order)
    is_point = np.ones(len(scores), dtype=bool)
    np.not_equal(scores[1:-1], scores[:-2], out=is_point[1:-1])
    rejected_counts = np.flatnonzero(is_point)
    miss_counts = np.append(0, (order < len(targets)).cumsum()).take(rejected_counts)
    false_accepts = (len(nontargets) - rejected_counts + miss_counts) / len(nontargets)
    return Curve(scores.take(rejected_counts), miss_counts / len(targets), false_accepts)


def _find_lowest_score(sorted_scores: Floats, predicate: Callable[[Floats], Mask]) -> float:
    """Return the lowest score that satisfies a monotonic `predicate`, or +inf if none does."""
    lowest = math.inf
    while len(sorted_scores):
        stride = 1 + len(sorted_scores) // _SEARCH_WIDTH
        candidates = sorted_scores[stride - 1 :: stride]
        index = predicate(candidates).searchsorted(True)
        if index < len(candidates):
            lowest = float(candidates[index])
        sorted_scores = sorted_scores[index * stride : (index + 1) * stride - 1]
    return lowest


def _sort_in_place(scores: Floats, workers: int | None) -> None:
    """Sort `scores`, after splitting them at medians into one chunk for each thread."""
    chunks, worker_count = [scores], count_workers(workers)
    while len(chunks) < worker_count and len(chunks[0]) > 4 * BLOCK_SIZE:
        map_chunks(lambda chunk: chunk.partition(len(chunk) // 2), chunks, workers)
        chunks = [half for chunk in chunks for half in np.split(chunk, [len(chunk) // 2])]
    if len(chunks) == 1:
        scores.sort()
    else:
        map_chunks(np.ndarray.sort, chunks, workers)


def _average_rates(
    partitions: list[Floats], compute_total: Callable[[Floats], Array | float]
) -> Floats:
    """Return the mean over `partitions` of ``compute_total(scores) / len(scores)``."""
    if len(partitions) == 1:
        return np.asarray(compute_total(partitions[0]) / len(partitions[0]))
    rates = (compute_total(scores) / len(scores) for scores in partitions)
    return np.asarray(sum(rates) / len(partitions))
