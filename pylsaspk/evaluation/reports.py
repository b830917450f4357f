"""Evaluation of one or more systems on a list of trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import call
from statistics import fmean
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError, require_choice, warn_user
from pylsaspk.core.threads import map_chunks, split_range
from pylsaspk.evaluation.attributes import Attributes, Bins, validate_bins
from pylsaspk.evaluation.bootstrap import Bootstrap, BootstrapSamples, Trials, compute_interval
from pylsaspk.evaluation.curve import Costs, Priors
from pylsaspk.evaluation.plots import MAX_POINT_COUNT
from pylsaspk.evaluation.results import (
    Condition,
    DetectionCost,
    Difference,
    Identification,
    Report,
)
from pylsaspk.evaluation.roc import Roc, group_indices, validate_far
from pylsaspk.evaluation.speaker_inference import SpeakerAssignment, assign_speakers, invert_groups
from pylsaspk.evaluation.trial_index import (
    Column,
    JoinedScores,
    ScoreSource,
    TrialIndex,
    TrialSource,
    index_labeled_trials,
    require_score_sources,
)
from pylsaspk.files.column_layout import Label
from pylsaspk.files.lists import DEFAULT_OPTIONS, ListOptions, ListSource, read_speakers

#: A list of ``id speaker`` lines, or a mapping from each speaker to model and test ids.
type SpeakerList = ListSource | Mapping[str, Sequence[str]]
#: How to treat a trial of the key that has no score.
type MissingPolicy = Literal["error", "reject", "skip"]

#: Blocks are large, because each costs a pass over all tests.
_IDENTIFICATION_BLOCK_SIZE = 1 << 20


class EvaluationOptions(TypedDict, total=False):
    """The keyword arguments of `compare`."""

    speakers: SpeakerList | None
    by: str | Sequence[str]
    bins: Bins | None
    attributes: ListSource | Sequence[ListSource]
    equalise: bool
    c_miss: float
    c_fa: float
    p_target: Priors
    false_accept: float
    distances: bool
    missing: MissingPolicy
    seed: int
    workers: int | None
    options: ListOptions
    key_options: ListOptions


def evaluate(
    scores: ScoreSource, key: TrialSource | None = None, **settings: Unpack[EvaluationOptions]
) -> Report:
    """Compute the error rates of one system, with confidence intervals.

    Args:
        scores: A score file, a DataFrame, or an array of shape (trials,); or a tuple of two of
            these, with the target scores and the non-target scores.
        key: The labeled trials as a file or DataFrame, or an array of shape (trials,) with True or
            1 for each target. If None, `scores` must contain the labels.
        **settings: The keyword arguments of `compare`.

    Returns:
        The report.

    Raises:
        InputError: If an input is malformed, the scores do not match the key, or a class has no
            trial.

    Examples:
        >>> import pylsaspk
        >>> pylsaspk.evaluate([1, 3, 0, 2], [True, True, False, False]).eer
        0.25
    """
    return compare([scores], key, **settings)[0]


def compare(
    scores: Sequence[ScoreSource],
    key: TrialSource | None = None,
    *,
    speakers: SpeakerList | None = None,
    by: str | Sequence[str] = (),
    bins: Bins | None = None,
    attributes: ListSource | Sequence[ListSource] = (),
    equalise: bool = False,
    c_miss: float = Costs.c_miss,
    c_fa: float = Costs.c_fa,
    p_target: Priors = Costs.p_target,
    false_accept: float = 0.01,
    distances: bool = False,
    missing: MissingPolicy = "error",
    seed: int = 0,
    workers: int | None = None,
    options: ListOptions = DEFAULT_OPTIONS,
    key_options: ListOptions = DEFAULT_OPTIONS,
) -> list[Report]:
    """Evaluate several systems on the same trials, and compare each with the first.

    Args:
        scores: The scores of each system, in any form that `evaluate` accepts.
        key: The labeled trials, as in `evaluate`. Scores are joined to them by id, or by position
            if either has no ids. If None, the first system's scores must contain the labels.
        speakers: The speaker of each model and, optionally, test, for the confidence intervals.
            By default, speakers are inferred from the target trials.
        by: Attributes that define conditions, which are also reported separately. Each is a column
            of the key or of `attributes`, or a file of ``id value`` lines. Several are crossed.
        bins: For a name in `by`, the ascending edges of its bins, or None for one condition per
            value. By default, an attribute with more than 20 distinct numbers is split at its
            quartiles.
        attributes: Tables with a header and a column of model, test or speaker ids.
        equalise: Give each condition equal weight in the pooled metrics, as NIST does.
        c_miss: Cost of rejecting a target trial.
        c_fa: Cost of accepting a non-target trial.
        p_target: Prior probability of a target trial. With several, costs are averaged over them.
        false_accept: The false-accept rate, as a fraction, for which to find a threshold.
        distances: Whether lower scores favor the target hypothesis.
        missing: For a trial of the key with no score, "error" raises an error, "reject" scores it
            -inf, and "skip" excludes it.
        seed: Seed of the bootstrap.
        workers: Number of threads, or None for all cores.
        options: How to read the score files.
        key_options: How to read the key.

    Returns:
        A report for each system, in the order of `scores`.

    Raises:
        InputError: If an input is malformed, the scores do not match the key, a class has no
            trial, or an option is out of range.

    Examples:
        >>> import pylsaspk
        >>> first, second = pylsaspk.compare([[1, 3, 0, 2], [2, 3, 0, 1]], [1, 1, 0, 0])
        >>> second.difference.eer
        -0.25
    """
    costs = Costs.for_each(c_miss, c_fa, p_target)
    require_choice("missing", missing, get_args(MissingPolicy.__value__))
    validate_far(false_accept)
    require_score_sources(scores)
    if equalise and not by:
        raise InputError("--equalise requires conditions; name them with --by")
    id_to_speaker = _read_id_to_speaker(speakers, key_options.encoding)
    conditions = Attributes(by, attributes, key_options.encoding, id_to_speaker)
    bins = {str(name): edges for name, edges in (bins or {}).items()}
    validate_bins(bins, conditions.names)
    index = index_labeled_trials(scores[0], key, options, key_options, conditions.columns)
    evaluator = _Evaluator(
        index=index,
        id_to_speaker=id_to_speaker,
        by=conditions,
        bins=bins,
        equalize=equalise,
        costs=costs,
        false_accept=false_accept,
        distances=distances,
        missing=missing,
        seed=seed,
        workers=workers,
    )
    reports = list(map(evaluator.build_report, index.join_systems(scores, options)))
    return [reports[0], *(_add_differences(report, reports[0]) for report in reports[1:])]


def _read_id_to_speaker(speakers: SpeakerList | None, encoding: str) -> dict[str, str]:
    if speakers is None:
        return {}
    if not isinstance(speakers, Mapping):
        speakers = read_speakers(speakers, ListOptions(encoding=encoding))
    return {name: name for name in speakers} | invert_groups(speakers, "speakers")


@dataclass
class _Evaluator:
    """The trials, options and bootstrap replicates that all systems of a comparison share."""

    index: TrialIndex
    id_to_speaker: Mapping[str, str]
    by: Attributes
    bins: Bins
    equalize: bool
    costs: list[Costs]
    false_accept: float
    distances: bool
    missing: MissingPolicy
    seed: int
    workers: int | None

    @cached_property
    def _speakers(self) -> SpeakerAssignment:
        return assign_speakers(self.index, self.id_to_speaker)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self._speakers.model_speakers, self._speakers.test_speakers, self.seed)

    @cached_property
    def _conditions(self) -> Column:
        return self.by.read_conditions(self.index, self.bins)

    def build_report(self, joined: JoinedScores) -> Report:
        scores = self._apply_missing_policy(joined)
        if self.distances:
            np.negative(scores, out=scores, where=scores > -np.inf)
        is_excluded = (self.index.labels == Label.SKIP.value) | np.isnan(scores)
        rows = ~is_excluded if is_excluded.any() else slice(None)
        is_target = self.index.labels == Label.TARGET.value
        trials = Trials(scores, is_target, self.index.pairs).take(rows)

        condition_trials, codes = {}, None
        if self.by.names:
            codes = self._conditions.codes[rows]
            condition_trials = {
                self._conditions.values[codes[indices[0]]]: trials.take(indices)
                for indices in group_indices(codes)
            }
        roc = Roc(
            trials.scores, trials.is_target, codes if self.equalize else None, workers=self.workers
        )
        self._warn_if_reversed(joined.name, roc)
        partitions = condition_trials.values() if self.equalize else [trials]
        tasks: list[Callable[[], Any]] = [
            lambda: self._bootstrap.sample_metrics(partitions, roc, self.costs),
            lambda: _compute_identification(trials) if self.index.has_ids else None,
            roc.cllr,
        ]
        samples, identification, cllr = map_chunks(call, tasks, self.workers)
        sign = -1 if self.distances else 1
        priors = [
            DetectionCost(
                costs.p_target,
                roc.min_dcf(costs),
                sign * roc.min_dcf_threshold(costs),
                roc.actual_dcf(costs),
            )
            for costs in self.costs
        ]
        eer_threshold = roc.eer_threshold()
        far_threshold = roc.false_accept_threshold(self.false_accept)
        miss_rate = None if far_threshold is None else float(roc.at(far_threshold).misses)
        return Report(
            name=joined.name,
            eer=roc.eer(),
            eer_interval=compute_interval(samples.eer),
            eer_interpolated=roc.interpolated_eer(),
            eer_threshold=sign * eer_threshold,
            min_dcf=fmean(prior.min_dcf for prior in priors),
            min_dcf_interval=compute_interval(samples.min_dcf),
            min_dcf_threshold=priors[0].min_dcf_threshold,
            actual_dcf=fmean(prior.actual_dcf for prior in priors),
            cllr=cllr,
            min_cllr=roc.min_cllr(),
            may_be_llr=not self.distances and _has_llr_range(roc),
            costs=self.costs[0],
            priors=priors,
            false_accept=self.false_accept,
            false_accept_threshold=None if far_threshold is None else sign * far_threshold,
            miss_at_false_accept=miss_rate,
            identification=identification,
            difference=None,
            by=self.by.names,
            conditions={
                name: self._evaluate_condition(subset, eer_threshold)
                for name, subset in condition_trials.items()
            },
            equalised=self.equalize,
            distances=self.distances,
            resampled=self._speakers.unit,
            targets=len(roc.targets),
            nontargets=len(roc.nontargets),
            gated=joined.unscorable,
            unreadable=joined.unreadable,
            missing=joined.missing,
            extra=joined.extra,
            duplicate=joined.duplicate,
            skipped=self.index.skipped,
            curve=roc.curve(MAX_POINT_COUNT),
            draws=samples,
        )

    def _apply_missing_policy(self, joined: JoinedScores) -> Floats:
        """Return the scores of `joined`, with NaN only for the trials to exclude."""
        scores = joined.scores
        if self.missing == "error":
            self.index.require_all_trials(joined, "score them, or set missing to reject or skip")
        elif joined.missing.count:
            effect = "count as rejected" if self.missing == "reject" else "are excluded"
            warn_user(
                f"{joined.name} is missing {joined.missing} of {self.index.name}; they {effect}"
            )
            if self.missing == "reject":
                scores[np.isnan(scores)] = -np.inf
        self.index.warn_of_mismatches(joined)
        return scores

    def _evaluate_condition(self, trials: Trials, threshold: float) -> Condition:
        targets, nontargets = trials.scores[trials.is_target], trials.scores[~trials.is_target]
        condition = Condition(
            len(targets),
            len(nontargets),
            miss_rate=float(np.mean(targets < threshold)) if len(targets) else None,
            false_accept_rate=float(np.mean(nontargets >= threshold)) if len(nontargets) else None,
        )
        if not (len(targets) and len(nontargets)):
            return condition
        roc = Roc(trials.scores, trials.is_target)
        samples = self._bootstrap.sample_metrics([trials], roc, self.costs)
        return replace(
            condition,
            eer=roc.eer(),
            eer_interval=compute_interval(samples.eer),
            min_dcf=fmean(map(roc.min_dcf, self.costs)),
            min_dcf_interval=compute_interval(samples.min_dcf),
            actual_dcf=fmean(map(roc.actual_dcf, self.costs)),
            cllr=roc.cllr(),
            min_cllr=roc.min_cllr(),
            curve=roc.curve(MAX_POINT_COUNT),
            draws=samples,
        )

    def _warn_if_reversed(self, name: str, roc: Roc) -> None:
        """Warn if significantly more than half the targets score below the non-target median."""
        targets, nontargets = _get_scorable_scores(roc)
        if not (trial_count := min(len(targets), len(nontargets))):
            return
        fraction_below = targets.searchsorted(nontargets[len(nontargets) // 2]) / len(targets)
        # The margin is three standard errors of a proportion of one half.
        if fraction_below > 0.5 + min(0.4, 1.5 / math.sqrt(trial_count)):
            warn_user(
                f"in {name}, targets score above non-targets, so these are not distances; "
                "remove --distances"
                if self.distances
                else f"in {name}, targets score below non-targets, so these look like distances; "
                "if they are, give --distances"
            )


def _get_scorable_scores(roc: Roc) -> list[Floats]:
    """Return the sorted target scores and non-target scores that are above -inf."""
    return [s[s.searchsorted(-np.inf, "right") :] for s in (roc.targets, roc.nontargets)]


def _has_llr_range(roc: Roc) -> bool:
    """Return whether the scores have both signs and, unlike cosines, exceed 1 in magnitude."""
    extremes = [scores[k] for scores in _get_scorable_scores(roc) if len(scores) for k in (0, -1)]
    low, high = min(extremes, default=0), max(extremes, default=0)
    return bool(low < 0 < high and round(max(-low, high), 3) > 1)  # A cosine can round above 1.


def _compute_identification(trials: Trials) -> Identification | None:
    """Rank each test's best target score among that test's non-target scores."""
    test_count = trials.pairs[:, 1].max() + 1
    target_tests = trials.pairs[trials.is_target, 1]
    best_target_scores = np.full(test_count, -np.inf)
    np.maximum.at(best_target_scores, target_tests, trials.scores[trials.is_target])
    candidate_counts, error_counts = np.zeros((2, test_count), np.int64)
    for rows in split_range(len(trials.scores), _IDENTIFICATION_BLOCK_SIZE):
        scores, is_target, pairs = trials.take(rows)
        tests = pairs[:, 1].astype(np.int64)
        candidate_counts += np.bincount(tests, minlength=test_count)
        outranks_target = (scores >= best_target_scores.take(tests)) & ~is_target
        error_counts += np.bincount(tests[outranks_target], minlength=test_count)
    target_counts = np.bincount(target_tests, minlength=test_count)
    has_both_classes = (target_counts > 0) & (candidate_counts > target_counts)
    if not has_both_classes.any():
        return None
    ranks = np.where(best_target_scores > -np.inf, error_counts + 1, np.inf)[has_both_classes]
    rates = (float(np.mean(ranks <= rank)) for rank in (1, 5))
    return Identification(len(ranks), float(candidate_counts[has_both_classes].mean()), *rates)


def _add_differences(report: Report, baseline: Report) -> Report:
    conditions = {
        name: replace(each, difference=_compute_difference(each, baseline.conditions.get(name)))
        for name, each in report.conditions.items()
    }
    return replace(report, difference=_compute_difference(report, baseline), conditions=conditions)


def _compute_difference(
    result: Report | Condition, baseline: Report | Condition | None
) -> Difference | None:
    if not (baseline and baseline.draws and result.draws):
        return None
    eer, min_dcf = (getattr(result, f) - getattr(baseline, f) for f in BootstrapSamples._fields)
    eer_samples, min_dcf_samples = np.subtract(result.draws, baseline.draws)
    return Difference(
        eer, compute_interval(eer_samples), min_dcf, compute_interval(min_dcf_samples)
    )
