"""The explicit fit that turns cross-validated trials into thresholds and likelihood ratios."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pylsaspk.backend.backend import Backend
from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.scorer import Scorer
from pylsaspk.core.arrays import Floats, Indices, Mask
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.decision.calibration_cohort import CalibrationCohort
from pylsaspk.decision.cross_validation import find_shared_conversations, run_trials
from pylsaspk.decision.llr_calibration import compute_llr, fit_d_prime_quantiles
from pylsaspk.decision.tail_fit import compute_predictive_far, estimate_threshold
from pylsaspk.quality.phrase_matching import count_same_phrase

#: These bound the cost of a calibration, however many speakers there are.
MAX_SPEAKER_COUNT, MAX_PROBE_COUNT = 128, 384
#: Fewer people say too little about the next impostor, however many utterances they have.
MIN_SPEAKER_COUNT = 6
#: A phrase is shared if `count_same_phrase` finds this many other speakers.
MIN_SAME_PHRASE_COUNT = 2.5
#: A test or a model is out of domain if the z-score of its mean cohort score exceeds this.
MAX_COHORT_MEAN_Z_SCORE = 2.5
#: The mean that unscaled T-norm subtracts is floored at this quantile of the calibration tests'.
COHORT_MEAN_FLOOR_QUANTILE = 0.05


class CalibrationError(InputError):
    """The speakers do not allow a calibration."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The distributions of impostor and target scores, after each trial's cohort statistics."""

    cohort: CalibrationCohort
    #: The median over the impostor trials of each trial statistic and test quality measure.
    medians: dict[str, float]
    #: The standard deviations of ``model_mean`` and ``test_mean``.
    stds: dict[str, float]
    #: The adjusted scores of the impostor trials with the right phrase, in ascending order.
    impostor_scores: Floats
    #: Equally likely separations of a target score. Empty if there were too few target trials.
    d_primes: Floats
    #: The size of `impostor_scores` before duplicates and shared conversations were excluded.
    trial_count: int
    #: The floor of ``cohort_mean``. Without it, T-norm cancels the mismatch of a wrong phrase.
    cohort_mean_floor: float = 0.0
    #: Like `impostor_scores`, but before T-norm. Empty unless the method `is_domain_independent`.
    raw_impostor_scores: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def impostor_moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of `impostor_scores`."""
        return float(self.impostor_scores.mean()), float(self.impostor_scores.std()) or 1.0

    def validate(self, scorer: Scorer, test: Batch, models: Batch | None) -> None:
        """Use every array once, so that a corrupt file fails when it is loaded."""
        cohort, first = self.cohort, np.arange(1)
        if cohort.models is not None:
            scorer.check(models := cohort.models)
        cohort.compute_test_statistics(scorer, test, 1)
        if models is not None:
            cohort.compute_model_means(scorer, models.take(first), first, 1)
        estimate_threshold(self.impostor_scores, 0.01)

    def compute_adjustment(self, trials: Batch) -> tuple[Floats, Floats]:
        """Return the offset and scale of each trial's impostor scores, as in Z-norm and T-norm.

        A cohort mean counts only as far as it exceeds its median by more than its sampling error.
        The variance grows as the test gets shorter, between half and all of its measured value.
        """
        cohort_size = max(self.cohort.same_phrase_fraction * len(self.cohort.model_groups), 2)
        error = self.medians["test_std"] / cohort_size**0.5
        offset = sum(
            np.fmax(trials[name] - (self.medians[name] + np.fmin(error, std)), 0)
            for name, std in self.stds.items()
        )
        offset += np.fmax(self.cohort_mean_floor - trials["cohort_mean"], 0)
        measured = (trials["test_std"] / self.medians["test_std"]) ** 2
        expected = self.medians["length"] / np.maximum(trials["length"], 1e-6)
        scale = np.sqrt(np.fmax(expected.clip(measured / 2, measured), 1))
        center = 0.0 if math.isnan(self.medians["test_mean"]) else self.medians["test_mean"]
        return offset + center * (1 - scale), scale

    def adjust_scores(self, scores: Floats, trials: Batch) -> Floats:
        offset, scale = self.compute_adjustment(trials)
        return (scores - offset) / scale

    def compute_thresholds(self, far: float, trials: Batch, prefers_raw: bool = False) -> Floats:
        """Return each trial's threshold. ``margin`` is in impostor standard deviations.

        If there are `raw_impostor_scores`, they set the threshold where the margin is infinite, and
        everywhere if `prefers_raw`. Otherwise an infinite margin gives an infinite threshold.
        """
        margins = trials["margin"] * self.impostor_moments[1]
        offset, scale = self.compute_adjustment(trials)
        thresholds: Floats = offset + scale * (
            estimate_threshold(self.impostor_scores, far) + margins
        )
        if not len(self.raw_impostor_scores):
            return thresholds
        raw_far = compute_predictive_far(far, len(self.cohort.speaker_ids))
        raw_threshold = estimate_threshold(self.raw_impostor_scores, raw_far)
        raw_thresholds = raw_threshold - trials["cohort_mean"]
        is_raw = (prefers_raw | np.isinf(margins)) & np.isfinite(raw_thresholds)
        return np.where(is_raw, raw_thresholds, thresholds)

    def compute_z_scores(self, adjusted_scores: Floats) -> Floats:
        mean, std = self.impostor_moments
        return (adjusted_scores - mean) / std

    def compute_llr(
        self, scores: Floats, trials: Batch, score_model: Calibration, is_noise_robust: bool
    ) -> Floats:
        """Return log likelihood ratios, with the score distributions of `score_model`."""
        is_valid = (scores > -np.inf) & (trials["margin"] < np.inf)
        margins = np.where(is_valid, trials["margin"], 0)
        z_scores = self.compute_z_scores(self.adjust_scores(np.where(is_valid, scores, 0), trials))
        duration_weights = np.sqrt(np.fmin(trials["length"] / self.medians["length"], 1))
        audibility = np.fmin(trials["band_audibility"] / self.medians["band_audibility"], 1)
        # A test that is near to or far from every speaker has some other cause than its speaker.
        distances = np.abs(trials["test_mean"] - self.medians["test_mean"]) / self.stds["test_mean"]
        # The power 1/4 or 4, without the slower `np.power`.
        power = np.sqrt if is_noise_robust else np.square
        condition_weights = power(power(audibility))
        condition_weights /= np.fmax(distances / MAX_COHORT_MEAN_Z_SCORE, 1) ** 2
        duration_weights /= 1 + margins
        llrs = compute_llr(
            z_scores - margins, score_model.d_primes, duration_weights, condition_weights
        )
        return np.where(is_valid, llrs, 0.0)


def select_speakers(speakers: SpeakerSet) -> Indices:
    """Return the indices of the speakers whom a calibration uses, chosen by content."""
    order = speakers.argsort_by_digest()
    return order[speakers.utterance_counts[order] > 0][:MAX_SPEAKER_COUNT]


def fit_calibration(
    backend: Backend, speakers: SpeakerSet, models: Batch | None, workers: int | None
) -> Calibration:
    """Fit on trials among `speakers`: enrolled ones with their `models`, or else the background's.

    Raises:
        CalibrationError: If the speakers are too few, or do not share a phrase.
    """
    speaker_ids = tuple(dict.fromkeys(speakers.speaker_ids))
    if len(speaker_ids) < MIN_SPEAKER_COUNT:
        raise CalibrationError(
            f"threshold estimation requires {MIN_SPEAKER_COUNT} people, got {len(speaker_ids)}"
        )
    groups = np.array([speaker_ids.index(speaker_id) for speaker_id in speakers.speaker_ids])
    fraction = _estimate_same_phrase_fraction(backend, speakers, groups, workers)
    is_background = models is None or backend.is_enrollment_set
    omits_models, omits_tests = _find_omitted_sides(backend) if is_background else (False, False)
    speakers, probes, models, tests = prepare_trials(backend, speakers, models, workers)
    cohort = CalibrationCohort(
        speaker_ids,
        None if omits_models else models,
        None if omits_tests else tests,
        groups,
        groups[probes.rows.row_indices],
        fraction,
    )
    try:
        impostors, targets = run_trials(backend, cohort, speakers, probes, models, tests, workers)
    except InputError as error:
        raise CalibrationError(
            f"{len(speaker_ids)} people are too few to cross-validate {backend.method_name}"
        ) from error
    has_fallback = backend.config.is_domain_independent
    is_shared = find_shared_conversations(impostors, speakers, probes)
    return _fit_distributions(cohort, impostors, targets, probes, is_shared, has_fallback)


def prepare_trials(
    backend: Backend, speakers: SpeakerSet, models: Batch | None, workers: int | None
) -> tuple[SpeakerSet, SpeakerSet, Batch, Batch]:
    """Return the ``speakers``, ``probes``, ``models`` and ``tests`` arguments of `run_trials`."""
    probes = speakers.take_utterances(speakers.sample_rows(MAX_PROBE_COUNT // len(speakers)))
    if models is None:
        if backend.config.overfits_background:
            # No cohort can offset a model's utterance count then. Impostors score highest against
            # a model of one utterance, so its threshold holds for any count.
            speakers = speakers.take_utterances(speakers.sample_rows(1))
        background_indices = backend.background.find_speaker_indices(speakers)
        models = backend.scorer.enroll(speakers.get_features(background_indices), workers)
    return speakers, probes, models, backend.scorer.prepare(probes.features, workers)


def _find_omitted_sides(backend: Backend) -> tuple[bool, bool]:
    """Return whether a cohort of background speakers omits its models, and whether its tests."""
    scorer = backend.scorer
    if isinstance(scorer, NormalizedScorer) and not any(backend.cohorts[:1]):
        return scorer.has_t_norm, scorer.has_z_norm
    # Such statistics depend on the number of training speakers, so a fold's do not carry over.
    # Without a separate background, the claimed models are overfitted too, and need them.
    is_overfitted = backend.config.overfits_background and not backend.is_enrollment_set
    return is_overfitted, is_overfitted


def _fit_distributions(
    cohort: CalibrationCohort,
    impostors: Batch,
    targets: Batch,
    probes: SpeakerSet,
    is_shared: Mask,
    has_fallback: bool,
) -> Calibration:
    if np.mean(impostors["score"] > -np.inf) <= 0.5:
        raise CalibrationError("most trials among the speakers are unscorable")
    columns = {name: impostors[name] for name in ("model_mean", "test_mean", "test_std")}
    columns |= {name: probes.quality[name] for name in ("length", "band_audibility")}
    finite = {name: values[np.isfinite(values)] for name, values in columns.items()}
    finite = {
        name: values if len(values) else np.array([np.nan]) for name, values in finite.items()
    }
    medians = {name: float(np.median(values)) for name, values in finite.items()}
    medians["test_std"] = medians["test_std"] or np.nan
    stds = {name: float(finite[name].std()) or np.nan for name in ("model_mean", "test_mean")}
    cohort_means = impostors["cohort_mean"][impostors["score"] > -np.inf]
    floor = float(np.quantile(cohort_means, COHORT_MEAN_FLOOR_QUANTILE))
    fraction = cohort.same_phrase_fraction
    trial_count = len(_keep_highest(impostors["score"], fraction))
    calibration = Calibration(cohort, medians, stds, np.empty(0), np.empty(0), trial_count, floor)
    scores = calibration.adjust_scores(impostors["score"], impostors)
    target_scores = calibration.adjust_scores(targets["score"], targets)
    target_scores = target_scores[target_scores > -np.inf]
    test_speakers = probes.rows.row_indices[impostors["probe_index"]]
    pairs = np.sort([impostors["speaker_index"], test_speakers], axis=0)
    is_kept = ~(is_shared | _find_duplicates(scores, pairs, target_scores, fraction))
    calibration = replace(calibration, impostor_scores=_keep_highest(scores[is_kept], fraction))
    if has_fallback:
        raw_scores = (impostors["score"] + impostors["cohort_mean"])[is_kept]
        calibration = replace(calibration, raw_impostor_scores=_keep_highest(raw_scores, fraction))
    d_primes = fit_d_prime_quantiles(calibration.compute_z_scores(target_scores))
    return replace(calibration, d_primes=d_primes)


def _keep_highest(scores: Floats, fraction: float) -> Floats:
    """Return the highest `fraction` of the finite scores, in ascending order."""
    scores = np.sort(scores[scores > -np.inf])
    return scores[-max(1, round(fraction * len(scores))) :]


def _find_duplicates(
    scores: Floats, pairs: Indices, target_scores: Floats, fraction: float
) -> Mask:
    """Mark the trials between two names that must be one person, who registered twice.

    The mean score of such a pair is an outlier among all pairs, at a family-wise error rate of
    1 %, and also as high as a quarter of the target scores. A method whose median target
    score is no such outlier cannot tell a duplicate from a similar impostor.
    """
    if not len(target_scores):
        return np.zeros(len(scores), bool)
    _, pair_indices = np.unique(pairs[0] * MAX_SPEAKER_COUNT + pairs[1], return_inverse=True)
    means = np.bincount(pair_indices, scores) / np.bincount(pair_indices)
    candidates, normal = _keep_highest(means, fraction), NormalDist()
    median, upper = np.quantile(candidates, (0.5, normal.cdf(1)))
    limit = median + (upper - median) * normal.inv_cdf(1 - 0.01 / len(candidates))
    lower_quartile, median = np.quantile(target_scores, (0.25, 0.5))
    is_duplicate: Mask = (means[pair_indices] > max(limit, lower_quartile)) & (median > limit)
    return is_duplicate


def _estimate_same_phrase_fraction(
    backend: Backend, speakers: SpeakerSet, groups: Indices, workers: int | None
) -> float:
    """An impostor is presumed to know the phrase, so rates are fractions of those trials alone."""
    counts = count_same_phrase(speakers, speakers, workers)
    if not counts.mean() >= MIN_SAME_PHRASE_COUNT:
        if backend.config.text_dependent and np.isfinite(counts).all():
            raise CalibrationError("too few people appear to say the same phrase")
        return 1.0
    # An overcount would lower the threshold, and the harmonic mean leans to the lower count.
    count = np.mean(2 * counts.prod(axis=0) / np.maximum(counts.sum(axis=0), 1))
    impostor_count = (groups[:, None] != groups).sum() / len(groups)
    return float(max(count, MIN_SAME_PHRASE_COUNT) / impostor_count)
