"""Fusion rules, which combine the scores of several systems into one score for each trial."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Floats, Mask
from pylsaspk.core.atomic_write import write_atomically
from pylsaspk.core.errors import InputError, require_choice, warn_user
from pylsaspk.core.threads import split_range
from pylsaspk.evaluation.curve import Costs
from pylsaspk.evaluation.input_order import check_input_order, remove_common_directory
from pylsaspk.evaluation.logistic import (
    CACHE_BLOCK_SIZE,
    fit_logistic_regression,
    select_trials,
    standardize_features,
)
from pylsaspk.evaluation.roc import Roc, validate_scores, validate_trials

#: The name of a fusion rule. `Fusion.train` describes each.
type Rule = Literal["sum", "logistic", "two-thresholds"]

RULES: tuple[Rule, ...] = get_args(Rule.__value__)
#: Format 2 marks a rule with quality measures, which a reader of format 1 would ignore.
FORMATS = ("pylsaspk fusion 1", "pylsaspk fusion 2")
MAX_FILE_BYTES = 1 << 20

#: The L2 penalty keeps the weights finite on separable scores, and is negligible otherwise.
_RIDGE = 0.01


@dataclass(frozen=True)
class SystemSummary:
    """A system's training scores, as recorded to check the order of the systems later.

    Attributes:
        low: The lowest finite training score.
        high: The highest training score.
        name: The name of the score file, or "" if unknown.
    """

    low: float
    high: float
    name: str = ""


@dataclass(frozen=True)
class QualityTerm:
    """The contribution of one quality measure, such as duration, to a fused score.

    Attributes:
        low: The lowest training value. Values are clipped to the range from `low` to `high`, and
            their logarithm is used if `low` is positive.
        high: The highest training value.
        weights: One weight or, for a measure of both model and test, the weights of the smaller
            and the larger value.
        name: The name of the measure, or "" if unknown.
    """

    low: float
    high: float
    weights: tuple[float, ...] = ()
    name: str = ""

    def compute_features(self, measure: Floats) -> Floats:
        """Return the features that `weights` multiply, with the shape of `measure`."""
        values = measure.clip(self.low, self.high)
        if len(values) == 2:
            values = np.array([np.minimum(*values), np.maximum(*values)])
        return np.log(values) if self.low > 0 else values


@dataclass(frozen=True)
class Fusion:
    """A trained fusion rule: ``offset + sum(weights * scores)``, plus any quality terms.

    A trial that any system scores -inf gets the fused score -inf.

    Attributes:
        rule: The rule that was trained.
        weights: The weight of each system.
        offset: The constant term.
        first_threshold: If set, a trial whose first score is below this also gets -inf.
        quality: The term of each quality measure.
        systems: The name and score range of each system in training. It is empty for a rule that
            was saved before release 0.3.

    Raises:
        InputError: If `rule` is unknown or a parameter is not finite.

    Examples:
        >>> from pylsaspk import Fusion
        >>> Fusion("sum", weights=(1.0, 0.5), offset=-1.0).apply([[1, 2], [4, 0]]).tolist()
        [2.0, 1.0]
    """

    rule: Rule
    weights: tuple[float, ...]
    offset: float = 0.0
    first_threshold: float | None = None
    quality: tuple[QualityTerm, ...] = ()
    systems: tuple[SystemSummary, ...] = ()

    def __post_init__(self) -> None:
        require_choice("rule", self.rule, RULES)
        inputs: list[SystemSummary | QualityTerm] = [*self.systems, *self.quality]
        numbers = [*self.weights, self.offset]
        numbers += [] if self.first_threshold is None else [self.first_threshold]
        numbers += [weight for term in self.quality for weight in term.weights]
        numbers += [limit for each in inputs for limit in (each.low, each.high)]
        if not all(map(math.isfinite, numbers)):
            raise InputError("the weights, offset, threshold and ranges of a fusion must be finite")
        if not all(isinstance(each.name, str) and each.low <= each.high for each in inputs):
            raise InputError("each input of a fusion must have a string name and low <= high")
        if self.systems:
            self.require_systems(len(self.systems))

    def __str__(self) -> str:
        if self.first_threshold is not None:
            return f"first threshold {self.first_threshold:.7g}"
        groups = [("weights", self.weights), *(("quality", term.weights) for term in self.quality)]
        texts = [f"{name} {', '.join(f'{w:.4g}' for w in weights)}" for name, weights in groups]
        return "; ".join([*texts, f"offset {self.offset:.4g}"])

    @classmethod
    def train(
        cls,
        rule: Rule,
        scores: Sequence[ArrayLike],
        is_target: ArrayLike | None = None,
        *,
        p_target: float = 0.5,
        quality: Sequence[ArrayLike] = (),
        system_names: Sequence[str] = (),
        quality_names: Sequence[str] = (),
    ) -> Fusion:
        """Train a fusion rule on development trials.

        Args:
            rule: "sum" adds the standardized scores, and needs no labels. "logistic" fits
                prior-weighted logistic regression and gives natural-log likelihood ratios; with one
                system, this is calibration. "two-thresholds" gives the second system's score to
                the trials that pass the first system's EER threshold.
            scores: The scores of each system, each of shape (trials,).
            is_target: True or 1 for each target trial, of shape (trials,).
            p_target: The target prior at which the logistic rule fits best. The likelihood ratios
                do not include it, so they apply at any prior.
            quality: Quality measures for the logistic rule. Each has the shape (trials,), or
                (2, trials) for the values of the model and the test.
            system_names: A name for each system, by which `apply` can check their order.
            quality_names: A name for each quality measure, for the same purpose.

        Returns:
            The trained rule.

        Raises:
            InputError: If the shapes differ, a score is NaN or +inf, a system's scores are
                constant, or the rule lacks the labels or the number of systems that it needs.

        Examples:
            >>> from pylsaspk import Fusion
            >>> print(Fusion.train("sum", [[0, 2], [10, 30]]))
            weights 1, 0.1; offset -3
        """
        require_choice("rule", rule, RULES)
        systems, is_scorable = _validate_systems(scores)
        if len(quality) and rule != "logistic":
            raise InputError(f"quality measures require the logistic rule and a key, got {rule!r}")
        finite_scores = systems if is_scorable is None else [s[s > -np.inf] for s in systems]
        names = _validate_names("system_names", system_names, len(systems))
        summaries = tuple(
            SystemSummary(float(s.min(initial=np.inf)), float(s.max(initial=-np.inf)), name)
            for s, name in zip(finite_scores, remove_common_directory(names), strict=True)
        )
        for number, summary in enumerate(summaries, 1):
            if summary.low >= summary.high:
                raise InputError(f"the scores of system {number} do not vary; remove that system")
        if rule == "sum":
            means = np.array([s.mean(dtype=np.float64) for s in finite_scores])
            stds = np.array([s.std(dtype=np.float64) for s in finite_scores])
            offset = float(-(means / stds).sum())
            return cls(rule, tuple((1 / stds).tolist()), offset, systems=summaries)
        if is_target is None:
            raise InputError(f"the rule {rule!r} requires labeled trials; give a key")
        _, labels = validate_trials(systems[0], is_target, allow_nan=True)
        if rule == "logistic":
            measures = _validate_measures(quality, len(labels))
            names = _validate_names("quality_names", quality_names, len(measures))
            terms = [
                QualityTerm(float(measure.min()), float(measure.max()), name=name)
                for measure, name in zip(measures, remove_common_directory(names), strict=True)
            ]
            prior = Costs(1, 1, p_target)
            fusion = _train_logistic_rule(systems, measures, terms, labels, is_scorable, prior)
            return replace(fusion, systems=summaries)
        if len(systems) != 2:
            raise InputError(f"the rule {rule!r} requires two systems, got {len(systems)}")
        threshold = Roc(systems[0], labels).eer_threshold()
        return cls(rule, (0.0, 1.0), first_threshold=threshold, systems=summaries)

    def apply(
        self,
        scores: Sequence[ArrayLike],
        quality: Sequence[ArrayLike] = (),
        *,
        system_names: Sequence[str] = (),
        quality_names: Sequence[str] = (),
    ) -> Floats:
        """Compute the fused score of each trial.

        Args:
            scores: The scores of each system, each of shape (trials,), in the order of training.
            quality: The quality measures, with the order and shapes described in `train`.
            system_names: A name for each system, to compare with those of the training.
            quality_names: A name for each quality measure, to compare with those of the training.

        Returns:
            The fused scores, of shape (trials,).

        Raises:
            InputError: If a score is NaN or +inf, the systems or measures differ in number or
                shape from those of the training, or their names or value ranges indicate another
                order.

        Examples:
            >>> from pylsaspk import Fusion
            >>> Fusion.train("sum", [[0, 2], [0, 8]]).apply([[2, 0], [8, 4]]).tolist()
            [2.0, -1.0]
        """
        self.require_systems(len(scores))
        systems, is_accepted = _validate_systems(scores)
        measures = _validate_measures(quality, len(systems[0]))
        if len(measures) == len(self.quality):
            quality_names = _validate_names("quality_names", quality_names, len(measures))
            check_input_order("quality measures", self.quality, quality_names, measures)
        expected_sides = [len(term.weights) for term in self.quality]
        if (sides := list(map(len, measures))) != expected_sides:
            raise InputError(
                f"the fusion was trained with {_describe_measures(expected_sides)} and was given "
                f"{_describe_measures(sides)}; name the same measures with --quality, in the same "
                "order"
            )
        system_names = _validate_names("system_names", system_names, len(systems))
        check_input_order("systems", self.systems, system_names, systems)

        fused = np.full(len(systems[0]), self.offset, np.float64)
        for rows in split_range(len(fused), CACHE_BLOCK_SIZE):
            block = fused[rows]
            with np.errstate(invalid="ignore"):  # Trials with a score of -inf are replaced below.
                for weight, system in zip(self.weights, systems, strict=True):
                    block += np.float64(weight) * system[rows]
            for term, measure in zip(self.quality, measures, strict=True):
                features = term.compute_features(measure[:, rows])
                for weight, feature in zip(term.weights, features, strict=True):
                    block += weight * feature
        if is_accepted is not None:
            fused[~is_accepted] = -np.inf
        if self.first_threshold is not None:
            fused[systems[0] < np.float64(self.first_threshold)] = -np.inf
        return fused

    def require_systems(self, count: int) -> None:
        """Check that the rule was trained on `count` systems.

        Args:
            count: The number of systems to be fused.

        Raises:
            InputError: If the rule has another number of systems.

        Examples:
            >>> from pylsaspk import Fusion
            >>> Fusion("sum", (1.0, 1.0)).require_systems(2)
        """
        if count != len(self.weights):
            raise InputError(
                f"the fusion was trained on {len(self.weights)} systems and was given {count}; "
                "give the same systems, in the same order"
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the rule to a JSON file, atomically.

        Args:
            path: The file to create or replace.

        Raises:
            InputError: If `path` is not writable.

        Examples:
            >>> from pylsaspk import Fusion
            >>> Fusion.train("sum", [[0, 2], [10, 30]]).save("fusion.json")
        """
        fields = {"format": FORMATS[bool(self.quality)], **asdict(self)}
        with write_atomically(Path(path)) as stream:
            stream.write(json.dumps(fields, indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Fusion:
        """Read a rule that `save` wrote, in this or an earlier release.

        Args:
            path: The JSON file, of at most 1 MiB.

        Returns:
            The rule.

        Raises:
            InputError: If the file is not a valid fusion rule.
            OSError: If the file cannot be read.

        Examples:
            >>> from pylsaspk import Fusion
            >>> Fusion("sum", (1.0, 0.5)).save("fusion.json")
            >>> Fusion.load("fusion.json").weights
            (1.0, 0.5)
        """
        with Path(path).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
        try:
            if len(content) > MAX_FILE_BYTES:
                raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            fields = json.loads(content)
            require_choice("format", fields["format"], FORMATS)
            terms = fields["quality"] if fields["format"] == FORMATS[1] else ()
            return cls(
                fields["rule"],
                tuple(fields["weights"]),
                fields["offset"],
                fields["first_threshold"],
                tuple(QualityTerm(**term | {"weights": tuple(term["weights"])}) for term in terms),
                tuple(SystemSummary(**summary) for summary in fields.get("systems", ())),
            )
        except KeyError as error:
            reason = f"the field {error} is missing"
        except RecursionError:
            reason = "the JSON is nested too deeply"
        except (ValueError, TypeError, OverflowError) as error:
            reason = str(error)[:200]
        raise InputError(f"{path} is not a fusion rule saved by `fuse --save`: {reason}")


def _validate_systems(scores: Sequence[ArrayLike]) -> tuple[list[Floats], Mask | None]:
    """Return each system's scores, and the mask of trials without a -inf if any trial has one."""
    systems = [validate_scores(system, allow_nan=True) for system in scores]
    lengths = [len(system) for system in systems]
    if len(set(lengths)) != 1:
        raise InputError(f"all systems must score the same trials, got the lengths {lengths}")
    is_scorable = None
    for number, system in enumerate(systems, 1):
        if not (is_finite := np.isfinite(system)).all():
            if validate_scores(system).max() == np.inf:
                raise InputError(f"system {number} has a score of +inf; clip it to a finite value")
            is_scorable = is_finite if is_scorable is None else is_scorable & is_finite
    return systems, is_scorable


def _validate_measures(quality: Sequence[ArrayLike], trial_count: int) -> list[Floats]:
    """Return each quality measure as a float64 array of shape (sides, trials)."""
    measures: list[Floats] = [np.atleast_2d(np.asarray(each, np.float64)) for each in quality]
    for number, measure in enumerate(measures, 1):
        if measure.shape not in ((1, trial_count), (2, trial_count)):
            raise InputError(
                f"quality measure {number} must have the shape ({trial_count},) or "
                f"(2, {trial_count}), got {np.shape(quality[number - 1])}"
            )
        if not np.isfinite(measure).all():
            raise InputError(f"quality measure {number} must be finite, but contains NaN or inf")
    return measures


def _validate_names(parameter: str, names: Sequence[str], count: int) -> list[str]:
    """Return `count` names, which are empty strings if `names` is empty."""
    if len(names) not in (0, count):
        raise InputError(f"{parameter} must contain {count} names, got {len(names)}")
    return list(names) or [""] * count


def _describe_measures(side_counts: list[int]) -> str:
    """Describe quality measures by whether each applies to one side of a trial or to both."""
    phrases = ["of one side" if count == 1 else "of both sides" for count in side_counts]
    return "a quality measure " + ", then one ".join(phrases) if phrases else "no quality measure"


def _train_logistic_rule(
    systems: list[Floats],
    measures: list[Floats],
    terms: list[QualityTerm],
    is_target: Mask,
    is_scorable: Mask | None,
    prior: Costs,
) -> Fusion:
    """Fit prior-weighted logistic regression to the trials that every system scored."""
    inputs = [*systems]
    for term, measure in zip(terms, measures, strict=True):
        inputs.extend(term.compute_features(measure))
    class_masks = [~is_target, is_target]
    if is_scorable is not None:
        validate_trials(systems[0][is_scorable], is_target[is_scorable])
        class_masks = [mask & is_scorable for mask in class_masks]
    class_features = [select_trials(inputs, mask) for mask in class_masks]
    means, stds = standardize_features(class_features)

    # The class weights follow the prior, and sum to the trial count of the smaller class.
    total_weight = min(features.shape[1] for features in class_features)
    class_weights = [total_weight * (1 - prior.p_target), total_weight * prior.p_target]
    coefficients = fit_logistic_regression(class_features, class_weights, _RIDGE)
    slopes, intercept = coefficients[:-1], coefficients[-1]
    if (slopes @ class_features[1]).min() > (slopes @ class_features[0]).max():
        warn_user(
            "the training trials are perfectly separable, so the likelihood ratios are unreliable; "
            "add trials"
        )
    slopes /= stds
    offset = intercept + prior.bayes_threshold - slopes @ means
    ends = np.cumsum([len(systems), *map(len, measures)])
    weights, *term_weights = (tuple(part.tolist()) for part in np.split(slopes, ends[:-1]))
    quality = tuple(replace(term, weights=w) for term, w in zip(terms, term_weights, strict=True))
    return Fusion("logistic", weights, float(offset), quality=quality)
