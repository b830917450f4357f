"""Trials among known speakers, in which no impostor is part of the fitted state."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pylsaspk.backend.backend import Backend
from pylsaspk.backend.scorer import Scorer
from pylsaspk.core.arrays import Floats, Indices, Mask
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.core.speakers import NOT_IN_BACKGROUND, SpeakerFeatures, SpeakerSet
from pylsaspk.decision.calibration_cohort import CalibrationCohort

FOLD_COUNT = 3
#: With fewer background speakers to a phrase, the folds are half the size, so that holding one out
#: changes the cohort less.
MIN_SPEAKERS_PER_PHRASE = 20
#: The split into folds is repeated until there are this many fits or this many trials.
MAX_FIT_COUNT, TARGET_TRIAL_COUNT = 12, 3000


class _Fold(NamedTuple):
    scorer: Scorer
    models: Batch
    tests: Batch
    #: Which speakers form the cohort, which are claimed, and which make the claims.
    is_cohort: Mask
    is_model: Mask
    is_test: Mask


def assign_folds(count: int, fold_count: int, seed: int = 0) -> Indices:
    # The stream of RandomState is the same in every NumPy release, and so are the thresholds.
    return np.random.RandomState(seed).permutation(count) % fold_count


def run_trials(
    backend: Backend,
    cohort: CalibrationCohort,
    speakers: SpeakerSet,
    probes: SpeakerSet,
    models: Batch,
    tests: Batch,
    workers: int | None,
) -> tuple[Batch, Batch]:
    """Return the impostor and the target trials of `speakers`, tested with their `probes`.

    `models` and `tests` are those of the unchanged back end. The columns are ``score``,
    ``speaker_index``, ``probe_index``, ``length``, ``cohort_mean``, ``model_mean``, ``test_mean``
    and ``test_std``.
    """
    is_unseen = _find_unseen_speakers(backend, speakers, cohort.model_groups)
    folds: Iterable[_Fold]
    if is_unseen.mean() >= 0.5:
        everyone = np.ones(len(speakers), bool)
        folds = [_Fold(backend.scorer, models, tests, everyone, everyone, is_unseen)]
    else:
        folds = (
            _fit_fold(backend, speakers, probes, is_held_out, workers)
            for is_held_out in _iter_held_out_masks(backend, cohort)
        )
    results = [_run_fold(fold, cohort, speakers, probes, workers) for fold in folds]
    impostors, targets = map(Batch.concatenate, zip(*results, strict=True))
    return impostors, targets


def find_shared_conversations(impostors: Batch, speakers: SpeakerSet, probes: SpeakerSet) -> Mask:
    """Mark the impostor trials whose probe is from one of the model's enrollment conversations.

    A shared topic and transcriber inflate their scores. If they are the majority, they are the
    typical impostor trials, and none is marked.
    """
    conversations = speakers.quality["conversation"]
    rows = np.flatnonzero(conversations)
    indices, columns = np.nonzero(conversations[rows, None] == probes.quality["conversation"])
    is_shared = np.zeros((len(speakers), len(probes.quality)), bool)
    is_shared[speakers.rows.row_indices[rows[indices]], columns] = True
    is_shared_trial: Mask = is_shared[impostors["speaker_index"], impostors["probe_index"]]
    return is_shared_trial & (is_shared_trial.mean() <= 0.5)


def _find_unseen_speakers(backend: Backend, speakers: SpeakerSet, groups: Indices) -> Mask:
    """Mark the speakers of whose group nobody is in the background or in a cohort."""
    is_seen = np.zeros(len(speakers), bool)
    for members in filter(None, (backend.background, *backend.cohorts)):
        is_seen |= members.find_speaker_indices(speakers) != NOT_IN_BACKGROUND
    return ~np.isin(groups, groups[is_seen])


def _iter_held_out_masks(backend: Backend, cohort: CalibrationCohort) -> Iterator[Mask]:
    """Yield the speakers of each fold of a repeated k-fold split by group."""
    fraction, group_count = cohort.same_phrase_fraction, len(cohort.speaker_ids)
    is_sparse = fraction * len(backend.background) < MIN_SPEAKERS_PER_PHRASE <= group_count
    fold_count = FOLD_COUNT * (2 if is_sparse else 1)
    trials_per_split = fraction * len(cohort.model_groups) * len(cohort.test_groups)
    if not backend.is_enrollment_set:  # The claimed speaker must be in the test's fold.
        trials_per_split /= fold_count
    split_count = min(MAX_FIT_COUNT // fold_count, math.ceil(TARGET_TRIAL_COUNT / trials_per_split))
    for seed in range(split_count):
        fold_indices = assign_folds(group_count, fold_count, seed)[cohort.model_groups]
        for index in range(fold_count):
            yield fold_indices == index


def _fit_fold(
    backend: Backend,
    speakers: SpeakerSet,
    probes: SpeakerSet,
    is_held_out: Mask,
    workers: int | None,
) -> _Fold:
    """Refit the back end without the held-out speakers, and enroll and prepare with it."""
    held_out, background = speakers.take(np.flatnonzero(is_held_out)), backend.background
    background_indices = background.find_speaker_indices(speakers)
    is_in_background = background_indices != NOT_IN_BACKGROUND
    held_out_ids = set(held_out.speaker_ids)
    is_kept = np.array([id_ not in held_out_ids for id_ in background.speaker_ids])
    is_kept[background_indices[is_held_out & is_in_background]] = False
    if not is_kept.any():
        raise InputError("a cross-validation fold has no background speakers")
    scorer = backend.fit_fold(np.flatnonzero(is_kept), held_out, workers)
    kept_indices = (np.cumsum(is_kept) - 1)[background_indices]
    fold_indices = np.where(is_in_background & ~is_held_out, kept_indices, NOT_IN_BACKGROUND)
    models = scorer.enroll(speakers.get_features(fold_indices), workers)
    tests = scorer.prepare(probes.features, workers)
    # Without a separate background, the claimed speakers are members of it, as in use.
    is_model = ~is_held_out if backend.is_enrollment_set else is_held_out
    return _Fold(scorer, models, tests, ~is_held_out, is_model, is_held_out)


def _run_fold(
    fold: _Fold,
    cohort: CalibrationCohort,
    speakers: SpeakerSet,
    probes: SpeakerSet,
    workers: int | None,
) -> tuple[Batch, Batch]:
    """Return the impostor and the target trials of one fold."""
    model_groups, test_groups = cohort.model_groups, cohort.test_groups
    is_claim = np.isin(test_groups, model_groups[fold.is_test])
    is_impostor = model_groups[:, None] != test_groups
    scores = np.where(is_impostor, _score_matrix(fold, cohort, is_claim, workers), -np.inf)
    model_statistics, test_statistics = _compute_cohort_statistics(fold, cohort, scores)

    def build_trials(trial_scores: Floats, i: Indices, j: Indices) -> Batch:
        if cohort.models is None:
            trials = fold.models, fold.tests, i, j
            test_mean, test_std = fold.scorer.estimate_impostor_statistics(*trials, workers)
        else:
            test_mean, test_std = test_statistics[j, model_groups[i]].T
        return Batch(
            score=trial_scores,
            speaker_index=i,
            probe_index=j,
            length=probes.quality["length"][j],
            cohort_mean=fold.scorer.get_cohort_means(fold.tests, j),
            model_mean=model_statistics[i, test_groups[j], 0],
            test_mean=test_mean,
            test_std=test_std,
        )

    i, j = np.nonzero(fold.is_model[:, None] & is_claim & is_impostor)
    targets = _score_targets(fold, speakers, probes, workers)
    return build_trials(scores[i, j], i, j), build_trials(*targets)


def _score_matrix(
    fold: _Fold, cohort: CalibrationCohort, is_claim: Mask, workers: int | None
) -> Floats:
    """Return the (speakers, probes) scores, with -inf where no trial or statistic needs one."""
    scores = np.full((len(fold.models), len(fold.tests)), -np.inf)
    is_claimed = fold.is_model | fold.is_test
    for is_row, is_column in (
        (is_claimed | (cohort.models is not None), is_claim),
        (is_claimed & (cohort.tests is not None), ~is_claim),
    ):
        if len(rows := np.flatnonzero(is_row)) and len(columns := np.flatnonzero(is_column)):
            block = fold.models.take(rows), fold.tests.take(columns)
            scores[np.ix_(rows, columns)] = fold.scorer.score_all(*block, workers)
    return scores


def _compute_cohort_statistics(
    fold: _Fold, cohort: CalibrationCohort, scores: Floats
) -> tuple[Floats, Floats]:
    """Return `CalibrationCohort.compute_statistics` of the models and of the tests."""
    model_groups, test_groups = cohort.model_groups, cohort.test_groups
    is_cohort_test = np.isin(test_groups, model_groups[fold.is_cohort]) & (cohort.tests is not None)
    is_cohort_model = fold.is_cohort & (cohort.models is not None)
    return (
        cohort.compute_statistics(np.where(is_cohort_test, scores, -np.inf), test_groups),
        cohort.compute_statistics(np.where(is_cohort_model, scores.T, -np.inf), model_groups),
    )


def _score_targets(
    fold: _Fold, speakers: SpeakerSet, probes: SpeakerSet, workers: int | None
) -> tuple[Floats, Indices, Indices]:
    """Score probes against leave-one-out models. Return the scores, speakers and probe indices."""
    probe_speakers = probes.rows.row_indices
    j = np.flatnonzero(fold.is_test[probe_speakers])
    rows = speakers.rows.take(probe_speakers[j])
    rows = rows.filter_values(
        speakers.quality["digest"][rows.values] != probes.quality["digest"][j][rows.row_indices]
    )
    trials = np.flatnonzero(rows.lengths)
    # Enrollment can be slow, so a large set gives one trial for each speaker.
    max_count, trial_speakers = 1 if len(speakers) > 32 else 3, probe_speakers[j[trials]]
    ranks = np.arange(len(trials)) - trial_speakers.searchsorted(trial_speakers)
    trials = trials[ranks < max_count]
    j, rows = j[trials], rows.take(trials)
    if not len(j):
        return np.empty(0), j, j
    features = SpeakerFeatures.from_counts(speakers.features.take(rows.values), rows.lengths)
    models = fold.scorer.enroll(features, workers)
    return (
        fold.scorer.score(models, fold.tests, np.arange(len(j)), j, workers),
        probe_speakers[j],
        j,
    )
