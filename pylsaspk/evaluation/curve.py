"""Detection cost parameters, and the operating points of a detector with their convex hull."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.errors import InputError

#: One target prior, or several over which a detection cost is averaged.
type Priors = float | Sequence[float]


@dataclass(frozen=True)
class Costs:
    """The parameters of the detection cost function (DCF). The defaults are those of NIST SRE08.

    Attributes:
        c_miss: Cost of rejecting a target trial.
        c_fa: Cost of accepting a non-target trial.
        p_target: Prior probability of a target trial.

    Raises:
        InputError: If a cost is not positive and finite, or `p_target` is not in (0, 1).

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.Costs(c_miss=1, c_fa=1, p_target=0.2).weights
        (1.0, 4.0)
    """

    c_miss: float = 10.0
    c_fa: float = 1.0
    p_target: float = 0.01

    def __post_init__(self) -> None:
        if not 0 < self.p_target < 1:
            raise InputError(f"p_target must be between 0 and 1, got {self.p_target}")
        for name, cost in (("c_miss", self.c_miss), ("c_fa", self.c_fa)):
            if not 0 < cost < math.inf:
                raise InputError(f"{name} must be positive and finite, got {cost}")

    @classmethod
    def for_each(cls, c_miss: float, c_fa: float, p_target: Priors) -> list[Costs]:
        """Create one `Costs` for each target prior.

        Args:
            c_miss: Cost of rejecting a target trial.
            c_fa: Cost of accepting a non-target trial.
            p_target: One target prior, or a sequence of them.

        Returns:
            The cost parameters, in the order of `p_target`.

        Raises:
            InputError: If `p_target` is empty or a parameter is out of range.

        Examples:
            >>> from pylsaspk import metrics
            >>> [costs.p_target for costs in metrics.Costs.for_each(1, 1, [0.01, 0.05])]
            [0.01, 0.05]
        """
        if not (priors := np.ravel(p_target).tolist()):
            raise InputError("p_target must contain at least one prior, got none")
        return [cls(c_miss, c_fa, prior) for prior in priors]

    def __str__(self) -> str:
        return f"miss {self.c_miss:g}, false accept {self.c_fa:g}, target prior {self.p_target:g}"

    @property
    def weights(self) -> tuple[float, float]:
        """The weights of the miss and false-accept rates in the normalized DCF.

        They are scaled so that the better of accepting and rejecting every trial costs 1.
        """
        miss, false_accept = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        default_cost = min(miss, false_accept)
        return miss / default_cost, false_accept / default_cost

    @property
    def bayes_threshold(self) -> float:
        """The threshold on a natural-log likelihood ratio that minimizes the expected cost."""
        miss, false_accept = self.weights
        return math.log(false_accept / miss)


class Curve(NamedTuple):
    """The operating points of a DET or ROC curve, in ascending order of threshold.

    Attributes:
        thresholds: Decision thresholds, of shape (points,).
        misses: Miss rate at each threshold, as a fraction; non-decreasing.
        false_accepts: False-accept rate at each threshold, as a fraction; non-increasing.

    Examples:
        >>> from pylsaspk import metrics
        >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).misses.tolist()
        [0.0, 0.0, 0.5, 0.5, 1.0]
    """

    thresholds: Floats
    misses: Floats
    false_accepts: Floats

    def take(self, points: Indices | list[int] | slice) -> Curve:
        """Select operating points by index.

        Args:
            points: Indices of the points to keep, or a slice.

        Returns:
            A curve of the selected points.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).take([1, 3]).thresholds.tolist()
            [1.0, 3.0]
        """
        return Curve(self.thresholds[points], self.misses[points], self.false_accepts[points])

    def weighted(self, miss: float, false_accept: float) -> Floats:
        """Compute the weighted sum of the two error rates at each point.

        Args:
            miss: Weight of the miss rate.
            false_accept: Weight of the false-accept rate.

        Returns:
            The sums, of shape (points,).

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).weighted(1, 4).tolist()
            [4.0, 2.0, 2.5, 0.5, 1.0]
        """
        return miss * self.misses + false_accept * self.false_accepts

    def hull(self) -> Curve:
        """Compute the lower convex hull of the points by quickhull.

        Returns:
            The vertices of the hull, including the first and last points.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).hull().thresholds.tolist()
            [0.0, 1.0, 3.0, inf]
        """
        vertices, pending = [0], [len(self.misses) - 1]
        while pending:
            vertex = self._find_hull_vertex(vertices[-1], pending[-1])
            if vertex is None:
                vertices.append(pending.pop())
            else:
                pending.append(vertex)
        return self.take(vertices)

    def equal_error_edge(self) -> Curve:
        """Find the edge of the convex hull on which the two error rates become equal.

        Returns:
            The two end points of the edge.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).equal_error_edge().crossing()
            0.25
        """
        first, last = 0, len(self.misses) - 1
        while (vertex := self._find_hull_vertex(first, last)) is not None:
            if self.misses[vertex] >= self.false_accepts[vertex]:
                last = vertex
            else:
                first = vertex
        return self.take(np.array([first, last]))

    def crossing(self) -> float:
        """Compute the equal error rate by linear interpolation between the points.

        Returns:
            The rate, as a fraction, at which the miss and false-accept rates are equal.

        Examples:
            >>> from pylsaspk import metrics
            >>> metrics.curve([1, 3, 0, 2], [1, 1, 0, 0]).crossing()
            0.5
        """
        return float(np.interp(0, self.misses - self.false_accepts, self.misses))

    def _find_hull_vertex(self, first: int, last: int) -> int | None:
        """Return the index of the point furthest below the chord from `first` to `last`, if any."""
        misses, false_accepts = self.misses[first : last + 1], self.false_accepts[first : last + 1]
        heights = (false_accepts[0] - false_accepts[-1]) * misses
        heights += (misses[-1] - misses[0]) * false_accepts
        lowest = int(heights.argmin())
        return first + lowest if heights[lowest] < min(heights[0], heights[-1]) else None
