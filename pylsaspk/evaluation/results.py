"""The results of an evaluation. Rates are fractions, and confidence intervals are at 95 %."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from pylsaspk.evaluation.bootstrap import BootstrapSamples, Interval
from pylsaspk.evaluation.curve import Costs, Curve
from pylsaspk.evaluation.speaker_inference import ResamplingUnit
from pylsaspk.evaluation.trial_index import TrialSummary


@dataclass(frozen=True)
class DetectionCost:
    """The detection costs at one target prior.

    Attributes:
        p_target: The target prior.
        min_dcf: The normalized cost at the best threshold.
        min_dcf_threshold: That threshold.
        actual_dcf: The normalized cost at the Bayes threshold.
    """

    p_target: float
    min_dcf: float
    min_dcf_threshold: float
    actual_dcf: float


@dataclass(frozen=True)
class Difference:
    """A system's metrics minus those of the first system, with paired bootstrap intervals.

    Attributes:
        eer: The difference in equal error rate.
        eer_interval: Its confidence interval.
        min_dcf: The difference in minimum detection cost.
        min_dcf_interval: Its confidence interval.
    """

    eer: float
    eer_interval: Interval | None
    min_dcf: float
    min_dcf_interval: Interval | None


@dataclass(frozen=True)
class Identification:
    """Closed-set identification rates, over the tests with both target and non-target trials.

    Attributes:
        tests: The number of such tests.
        candidates: The mean number of models that such a test was scored against.
        rank_1: The fraction of tests whose best target model ranks first. A tie is an error.
        rank_5: The fraction whose best target model ranks among the first five.
    """

    tests: int
    candidates: float
    rank_1: float
    rank_5: float


@dataclass(frozen=True)
class Condition:
    """The metrics of the trials of one condition.

    The fields that `Report` also has mean the same here. They are None unless the condition has
    both target and non-target trials.

    Attributes:
        targets: The number of target trials.
        nontargets: The number of non-target trials.
        miss_rate: The miss rate at the `eer_threshold` of all trials, or None without targets.
        false_accept_rate: The false-accept rate at that threshold, or None without non-targets.
    """

    targets: int
    nontargets: int
    miss_rate: float | None
    false_accept_rate: float | None
    eer: float | None = None
    eer_interval: Interval | None = None
    min_dcf: float | None = None
    min_dcf_interval: Interval | None = None
    actual_dcf: float | None = None
    cllr: float | None = None
    min_cllr: float | None = None
    difference: Difference | None = None
    curve: Curve | None = field(default=None, repr=False, compare=False)
    draws: BootstrapSamples | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Report:
    """The metrics of one system, as `evaluate` and `compare` return them.

    Rates are fractions. Intervals are 95 % bootstrap intervals, or None with too few speakers.

    Attributes:
        name: The name of the score file.
        eer: The equal error rate on the ROC convex hull.
        eer_interval: Its confidence interval.
        eer_interpolated: The equal error rate by linear interpolation between ROC points.
        eer_threshold: The lowest score at which the miss rate reaches the false-accept rate.
        min_dcf: The minimum normalized detection cost, averaged over the priors.
        min_dcf_interval: Its confidence interval.
        min_dcf_threshold: The threshold that minimizes the cost at the first prior.
        actual_dcf: The normalized cost at the Bayes threshold, averaged over the priors.
        cllr: The log-likelihood-ratio cost in bits.
        min_cllr: Cllr after the optimal monotonic calibration.
        may_be_llr: False if the scores are distances, all have one sign, or all lie between -1 and
            1. `actual_dcf` and `cllr` are meaningful only for natural-log likelihood ratios.
        costs: The cost parameters at the first prior.
        priors: The costs at each prior.
        false_accept: The requested false-accept rate.
        false_accept_threshold: The lowest threshold that does not exceed that rate, or None with
            too few non-target trials.
        miss_at_false_accept: The miss rate at that threshold, or None likewise.
        identification: The closed-set identification rates, or None if no test qualifies.
        difference: The difference from the first system, or None for the first system.
        by: The attributes that define the conditions.
        conditions: The metrics of each condition.
        equalised: Whether each condition has equal weight in the pooled metrics.
        distances: Whether lower scores favor the target hypothesis. If so, a trial is accepted at
            or below a threshold, and `curve` is that of the negated scores.
        resampled: The unit of the bootstrap: "speakers", "models" or "trials".
        targets: The number of target trials.
        nontargets: The number of non-target trials.
        gated: The unscorable trials, which have the score -inf.
        unreadable: The trials with the score NaN, which count as rejected.
        missing: The trials of the key that have no score.
        extra: The scored trials that are not in the key.
        duplicate: The trials that the score file repeats.
        skipped: The key's trials of a third class, such as `spoof`.
        curve: About 4,000 operating points at most, for plotting.
        draws: The EER and minDCF of each bootstrap replicate.

    Examples:
        >>> import pylsaspk
        >>> report = pylsaspk.evaluate([1, 3, 0, 2], [1, 1, 0, 0])
        >>> report.eer, report.targets
        (0.25, 2)
    """

    name: str
    eer: float
    eer_interval: Interval | None
    eer_interpolated: float
    eer_threshold: float
    min_dcf: float
    min_dcf_interval: Interval | None
    min_dcf_threshold: float
    actual_dcf: float
    cllr: float
    min_cllr: float
    may_be_llr: bool
    costs: Costs
    priors: list[DetectionCost]
    false_accept: float
    false_accept_threshold: float | None
    miss_at_false_accept: float | None
    identification: Identification | None
    difference: Difference | None
    by: list[str]
    conditions: dict[str, Condition]
    equalised: bool
    distances: bool
    resampled: ResamplingUnit
    targets: int
    nontargets: int
    gated: TrialSummary
    unreadable: TrialSummary
    missing: TrialSummary
    extra: TrialSummary
    duplicate: TrialSummary
    skipped: TrialSummary
    curve: Curve = field(repr=False, compare=False)
    draws: BootstrapSamples = field(repr=False, compare=False)

    def to_json(self) -> dict[str, object]:
        """Convert the report to values that `json.dumps` accepts.

        Returns:
            Every field except `curve` and `draws`. Infinite values become None.

        Examples:
            >>> import pylsaspk
            >>> pylsaspk.evaluate([1, 3, 0, 2], [1, 1, 0, 0]).to_json()["costs"]
            {'c_miss': 10.0, 'c_fa': 1.0, 'p_target': 0.01}
        """
        return _convert_fields(self)


def _convert_fields(record: Any) -> dict[str, object]:
    return {f.name: _convert_value(getattr(record, f.name)) for f in fields(record) if f.repr}


def _convert_value(value: object) -> object:
    if is_dataclass(value):
        return _convert_fields(value)
    if isinstance(value, dict):
        return {name: _convert_value(element) for name, element in value.items()}
    if isinstance(value, list):
        return [_convert_value(element) for element in value]
    return None if isinstance(value, float) and math.isinf(value) else value
