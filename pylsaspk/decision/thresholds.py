"""The thresholds, likelihood ratios and decisions of a snapshot.

Calibrations are fitted on first use. That of the background is cached on the back end, so that it
outlives changes to the speakers, and that of the enrolled speakers on the snapshot.
"""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.backend.speaker_table import EnrolledSpeakers
from pylsaspk.core import progress, threads
from pylsaspk.core.arrays import Floats, Indices, Mask
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, format_names, suppress_warnings, warn_user
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.decision import domain_mismatch
from pylsaspk.decision.calibration import (
    MAX_COHORT_MEAN_Z_SCORE,
    MIN_SAME_PHRASE_COUNT,
    MIN_SPEAKER_COUNT,
    Calibration,
    CalibrationError,
    fit_calibration,
    select_speakers,
)
from pylsaspk.decision.results import Decision, ReasonCode, format_rejection_hint
from pylsaspk.decision.tail_fit import estimate_threshold
from pylsaspk.evaluation.roc import compute_far_threshold, validate_far
from pylsaspk.quality.gate import get_unscorable_reason
from pylsaspk.quality.phrase_matching import count_same_phrase

#: From this many people on, the enrolled speakers serve as one another's impostors.
MIN_ENROLLED_COUNT = 12
_HINT = (
    "enrol a dozen people or more, or use a background of as many, recorded or transcribed in the "
    "same way (for a passphrase, all saying it); or give a development key or a threshold"
)
#: The temporary arrays of this many likelihood ratios fit in the L2 cache.
_TRIALS_PER_CHUNK = 8192
#: A calibration is fitted once. The locks are by process id, since a fork inherits a held lock.
_fit_locks: dict[int, threading.Lock] = {}


class SpeakerCalibration(NamedTuple):
    #: The model's mean score against the calibration cohort.
    model_mean: float
    #: What the threshold gains, in impostor standard deviations. It is infinite on a mismatch.
    margin: float
    mismatch_reason: str


def get_calibration(
    snapshot: Snapshot, workers: int | None, needs_llr: bool = False
) -> Calibration:
    """Return the calibration on the speakers who best represent the real impostors."""
    backend, error = snapshot.backend, ""
    sources = ["enrolled"] * _has_enough_enrolled(snapshot)
    for source in sources + ["background"] * (not backend.is_enrollment_set):
        cache = snapshot.cache if source == "enrolled" else backend.cache
        if "calibration" not in cache:
            with _fit_locks.setdefault(os.getpid(), threading.Lock()):
                if "calibration" not in cache:
                    cache["calibration"] = _try_calibration(snapshot, source == "enrolled", workers)
        if isinstance(calibration := cache["calibration"], str):
            error = f"these models have no impostor trials for a threshold: {calibration}; {_HINT}"
        elif needs_llr and not len(calibration.d_primes):
            error = "likelihood ratios require target trials; give several speakers, enrolled or "
            error += "in the background, two items or more"
        else:
            assert isinstance(calibration, Calibration)
            return calibration
    raise CalibrationError(error)


def fill_caches(snapshot: Snapshot, workers: int | None) -> None:
    """Fit what `verify` needs, before the snapshot is saved or sent to other processes."""
    with suppress(InputError):
        if get_calibration(snapshot, workers) is snapshot.backend.cache.get("calibration"):
            _get_detector(snapshot)


def describe_thresholds(snapshot: Snapshot) -> str:
    if (scores := _get_development_scores(snapshot)) is not None:
        return f"from {len(scores):,} trials of a development key"
    description = "not estimated yet"
    for source, cache in ("background", snapshot.backend.cache), ("enrolled", snapshot.cache):
        if isinstance(calibration := cache.get("calibration"), Calibration):
            description = f"from {len(calibration.impostor_scores):,} trials among the {source}"
        elif calibration and not description.startswith("from"):
            description = f"none, as {calibration}"
    return description


def compute_thresholds(
    snapshot: Snapshot,
    enrolled: EnrolledSpeakers,
    far: float,
    i: Indices,
    tests: Batch | None = None,
    j: Indices | None = None,
    comparison_count: float = 1,
) -> Floats:
    """Return the thresholds for speakers `i` of `enrolled` and tests `j`, or for typical tests.

    `far` is divided among `comparison_count` speakers whom one impostor could match.
    """
    validate_far(far)
    if (scores := _get_development_scores(snapshot)) is not None:
        _require_trial_count(far, len(scores))
        if comparison_count == 1:
            return np.full(len(i), compute_far_threshold(scores, far))
        return np.full(len(i), estimate_threshold(scores, far / comparison_count))
    calibration = get_calibration(snapshot, None)
    _require_trial_count(far, calibration.trial_count)
    far /= max(1, comparison_count * calibration.cohort.same_phrase_fraction)
    # The background may be of another domain, to which only the raw scores carry over.
    is_background = calibration is snapshot.backend.cache.get("calibration")
    trials = _build_trials(snapshot, enrolled, i, tests, j, 1)
    thresholds = calibration.compute_thresholds(far, trials, prefers_raw=is_background)
    if snapshot.development_scores:
        lower_bound = estimate_threshold(snapshot.development_scores.impostor_scores, far)
        thresholds = np.maximum(thresholds, lower_bound)
    return thresholds


def compute_mean_threshold(snapshot: Snapshot, far: float) -> float:
    """Return the mean finite threshold of a sample of the speakers, or of a typical speaker."""
    if not len(snapshot.table):
        validate_far(far)
        if (scores := _get_development_scores(snapshot)) is not None:
            _require_trial_count(far, len(scores))
            return compute_far_threshold(scores, far)
        calibration = get_calibration(snapshot, None)
        _require_trial_count(far, calibration.trial_count)
        return estimate_threshold(calibration.impostor_scores, far)
    enrolled = snapshot.enrolled
    thresholds = compute_thresholds(
        snapshot, enrolled, far, enrolled.speakers.argsort_by_digest()[:128]
    )
    finite = thresholds[thresholds < np.inf]
    return float(finite.mean()) if len(finite) else math.inf


def decide_claim(
    snapshot: Snapshot,
    enrolled: EnrolledSpeakers,
    index: int,
    test: Batch,
    score: float,
    far: float,
    threshold: float | None,
) -> Decision:
    indices, backend = np.array([index]), snapshot.backend
    code, reason = ReasonCode.ACCEPTED, "the score reaches the threshold"
    is_estimated = threshold is None
    if threshold is None:
        threshold = float(
            compute_thresholds(snapshot, enrolled, far, indices, test, indices * 0)[0]
        )
    if score == -math.inf:
        cause = get_unscorable_reason(
            backend.input_spec.kind, enrolled.statistics, test["quality"], index
        )
        code, reason = ReasonCode.UNSCORABLE, f"the test is unscorable, as {cause}"
    elif is_estimated and threshold == math.inf:
        cause = _calibrate_speakers(snapshot, enrolled, indices, 1)[0].mismatch_reason
        code, reason = (
            ReasonCode.DOMAIN_MISMATCH,
            f"no safe threshold is known, as {cause}; {_HINT}",
        )
    elif score < threshold:
        is_phrase = backend.config.text_dependent
        hint = format_rejection_hint(test["quality"], enrolled.statistics, index, is_phrase)
        code, reason = ReasonCode.BELOW_THRESHOLD, "the score is below the threshold" + hint
    return Decision(code == ReasonCode.ACCEPTED, score, threshold, reason, code)


def accept_candidates(
    snapshot: Snapshot, i: Indices, test: Batch, scores: Floats, far: float
) -> Mask:
    """Return which candidates of an open-set identification reach their thresholds."""
    # The rate is also halved, since the tail fit extrapolates that far.
    count = 2 * len(snapshot.table)
    return scores >= compute_thresholds(snapshot, snapshot.enrolled, far, i, test, i * 0, count)


def add_cohort_statistics(snapshot: Snapshot, tests: Batch, workers: int | None) -> Batch:
    """Return `tests` with the column ``cohort``, which many trials of one test can then share."""
    cohort = get_calibration(snapshot, workers).cohort
    statistics = cohort.compute_test_statistics(snapshot.backend.scorer, tests["method"], workers)
    return Batch(**tests.columns, cohort=statistics)


def compute_llrs(
    snapshot: Snapshot,
    enrolled: EnrolledSpeakers,
    tests: Batch,
    i: Indices,
    j: Indices,
    scores: Floats,
    workers: int | None,
) -> Floats:
    trials = _build_trials(snapshot, enrolled, i, tests, j, workers)
    score_model = get_calibration(snapshot, workers, needs_llr=True)
    is_noise_robust = snapshot.backend.config.allows_for_noise
    calibration = get_calibration(snapshot, workers)

    def compute_chunk(span: slice) -> Floats:
        chunk = Batch(**{name: column[span] for name, column in trials.columns.items()})
        return calibration.compute_llr(scores[span], chunk, score_model, is_noise_robust)

    return threads.map_row_chunks(compute_chunk, len(scores), _TRIALS_PER_CHUNK, workers)


def warn_of_other_speakers(
    snapshot: Snapshot, stored: EnrolledSpeakers, updated: SpeakerSet, workers: int | None
) -> None:
    """Warn if most of a speaker's new utterances in `updated` do not match their `stored` model.

    An utterance matches if it reaches the threshold at 10 % false accepts or, where there is no
    threshold, if no other person's model scores higher.
    """
    rows = np.flatnonzero(~np.isin(updated.quality["digest"], stored.speakers.quality["digest"]))
    if snapshot.backend.state is None or not len(rows):
        return
    tests = snapshot.prepare_tests(updated.features.take(rows), updated.quality.take(rows), workers)
    i, j, limits = updated.rows.row_indices[rows], np.arange(len(rows)), np.full(len(rows), np.inf)
    with suppress(InputError):
        limits = compute_thresholds(snapshot, stored, 0.1, i, tests, j)
    is_other = snapshot.score_trials(stored, tests, i, j, workers) < limits
    for trial in np.flatnonzero(limits == np.inf).tolist():
        best_indices, _ = snapshot.rank_speakers(tests.take(j[trial : trial + 1]), 1)
        best_ids = {snapshot.enrolled.speakers.speaker_ids[index] for index in best_indices}
        is_other[trial] = bool(best_ids - {updated.speaker_ids[i[trial]]})
    is_suspect = 2 * np.bincount(i, is_other) > np.bincount(i)
    if names := [updated.names[index] for index in np.flatnonzero(is_suspect)]:
        warn_user(
            f"the new items of {format_names(names)} score as another person's; if they are, "
            "take them "
            "out with remove_utterances or `pylsaspk remove --utterance`"
        )


def warn_of_mismatch(snapshot: Snapshot, names: Sequence[str]) -> None:
    """Warn of those of `names` whose threshold would have to come from an unsuitable background."""
    if _has_enough_enrolled(snapshot) or _get_development_scores(snapshot) is not None:
        return
    if snapshot.backend.config.is_domain_independent:
        return
    if len(set(snapshot.backend.background.speaker_ids)) < MIN_SPEAKER_COUNT:
        return  # Scores need no threshold, and `verify` will say what it lacks.
    _, reasons = _detect_mismatch(snapshot, snapshot.table.take_speakers(names))
    if causes := {name: reason for name, reason in zip(names, reasons, strict=True) if reason}:
        cause = next(iter(causes.values()))
        warn_user(f"verify will accept nobody as {format_names(causes)}, since {cause}; {_HINT}")


def _has_enough_enrolled(snapshot: Snapshot) -> bool:
    if snapshot.backend.is_enrollment_set or "calibration" in snapshot.cache:
        return True
    speaker_ids = set()
    for speakers in (segment.speakers for segment in snapshot.table.segments):
        for index, speaker_id in enumerate(speakers.speaker_ids):
            if speakers.offsets[index + 1] > speakers.offsets[index]:
                speaker_ids.add(speaker_id)
            if len(speaker_ids) >= MIN_ENROLLED_COUNT:
                return True
    return False


def _try_calibration(
    snapshot: Snapshot, uses_enrolled: bool, workers: int | None
) -> Calibration | str:
    """Return the calibration, or the reason why there is none."""
    speakers, models = snapshot.backend.background, None
    if uses_enrolled and len(snapshot.table):
        speakers, models = snapshot.enrolled.speakers, snapshot.enrolled.models
    indices = select_speakers(speakers)
    try:
        with suppress_warnings(), progress.track_progress("Estimating thresholds"):
            selected_models = None if models is None else models.take(indices)
            return fit_calibration(
                snapshot.backend, speakers.take(indices), selected_models, workers
            )
    except CalibrationError as error:
        return str(error)


def _get_development_scores(snapshot: Snapshot) -> Floats | None:
    scores = snapshot.development_scores
    return scores.impostor_scores if scores and not scores.is_lower_bound else None


def _require_trial_count(far: float, trial_count: int) -> None:
    if far * trial_count < 1:
        raise InputError(
            f"far={far:g} requires at least {math.ceil(1 / far):,} impostor trials, and these "
            f"models have {trial_count:,}; enrol more people or items, or give a larger "
            "development key or a threshold"
        )


def _get_detector(snapshot: Snapshot) -> domain_mismatch.MismatchDetector:
    background, cache = snapshot.backend.background, snapshot.backend.cache
    if "detector" not in cache:
        sample = background.take(select_speakers(background))
        cache["detector"] = domain_mismatch.fit_mismatch_detector(background, sample)
    detector: domain_mismatch.MismatchDetector = cache["detector"]
    return detector


def _detect_mismatch(snapshot: Snapshot, enrolled: EnrolledSpeakers) -> tuple[Floats, list[str]]:
    background = snapshot.backend.background
    features = domain_mismatch.compute_features(enrolled.speakers, enrolled.statistics, background)
    return _get_detector(snapshot).detect_mismatch(features)


def _calibrate_speakers(
    snapshot: Snapshot, enrolled: EnrolledSpeakers, indices: Indices, workers: int | None
) -> list[SpeakerCalibration]:
    """Return the calibration of each speaker, which is computed once for a snapshot."""
    results, names = snapshot.cache.setdefault("speakers", {}), enrolled.speakers.names
    if new_indices := [index for index in indices.tolist() if names[index] not in results]:
        backend, calibration = snapshot.backend, get_calibration(snapshot, workers)
        selected, cohort = enrolled.take(np.array(new_indices)), calibration.cohort
        groups = cohort.find_groups(selected.speakers.speaker_ids)
        means = cohort.compute_model_means(backend.scorer, selected.models, groups, workers)
        margins: Floats = np.zeros(len(selected))
        reasons = [""] * len(selected)
        if uses_background := calibration is backend.cache.get("calibration"):
            margins, reasons = _detect_mismatch(snapshot, selected)
        limit = (
            calibration.medians["model_mean"]
            - MAX_COHORT_MEAN_Z_SCORE * calibration.stds["model_mean"]
        )
        if backend.config.text_dependent and len(distant := np.flatnonzero(~(means >= limit))):
            others = backend.background if uses_background else snapshot.enrolled.speakers
            others = others.take(select_speakers(others))
            counts = count_same_phrase(selected.speakers.take(distant), others, workers).mean(
                axis=0
            )
            for index in distant[counts < MIN_SAME_PHRASE_COUNT]:
                margins[index], reasons[index] = (
                    np.inf,
                    "hardly any other speakers say their phrase",
                )
        rows = map(SpeakerCalibration, means.tolist(), margins.tolist(), reasons, strict=True)
        results.update(zip(selected.speakers.names, rows, strict=True))
    return [results[names[index]] for index in indices.tolist()]


def _find_unique_indices(indices: Indices, size: int) -> tuple[Indices, Indices]:
    """Return ``np.unique(indices, return_inverse=True)``, without sorting a long trial list."""
    if len(indices) == 1:
        return indices, np.zeros(1, np.int64)
    if len(indices) < size:
        return np.unique(indices, return_inverse=True)
    is_used = np.bincount(indices, minlength=size) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[indices]


def _build_trials(
    snapshot: Snapshot,
    enrolled: EnrolledSpeakers,
    i: Indices,
    tests: Batch | None,
    j: Indices | None,
    workers: int | None,
) -> Batch:
    """Return the columns that a `Calibration` needs of each trial."""
    indices, inverse = _find_unique_indices(i, len(enrolled))
    rows = [row[:2] for row in _calibrate_speakers(snapshot, enrolled, indices, workers)]
    model_mean, margin = np.reshape(rows, (-1, 2)).T.take(inverse, axis=1)
    columns, scorer = {"model_mean": model_mean, "margin": margin}, snapshot.backend.scorer
    if tests is None or j is None:
        unknown = dict.fromkeys(("test_mean", "test_std", "length"), np.full(len(i), np.nan))
        return Batch(**columns, **unknown, cohort_mean=scorer.get_cohort_means(None, i))
    columns["cohort_mean"] = scorer.get_cohort_means(tests["method"], j)
    cohort = get_calibration(snapshot, workers).cohort
    if cohort.models is None:
        trials = enrolled.models, tests["method"], i, j
        test_mean, test_std = scorer.estimate_impostor_statistics(*trials, workers)
    else:
        if "cohort" not in tests.columns:
            tests = add_cohort_statistics(snapshot, tests, workers)
        speaker_ids = [enrolled.speakers.speaker_ids[index] for index in indices.tolist()]
        statistics, groups = tests["cohort"], cohort.find_groups(speaker_ids)[inverse]
        cells = j * statistics.shape[1] + groups
        test_mean, test_std = statistics.reshape(-1, 2).take(cells, axis=0).T
    quality = {name: tests["quality"][name][j] for name in ("length", "band_audibility")}
    return Batch(**columns, **quality, test_mean=test_mean, test_std=test_std)
