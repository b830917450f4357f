"""The likelihood ratios of a calibration's cross-validated trials, for a Tippett plot."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import suppress_warnings
from pylsaspk.decision.calibration import prepare_trials, select_speakers
from pylsaspk.decision.cross_validation import find_shared_conversations, run_trials
from pylsaspk.decision.thresholds import get_calibration


@dataclass(frozen=True)
class ValidationTrials:
    """The scorable cross-validated trials that the likelihood ratio was calibrated on.

    Attributes:
        source: Which speakers the trials are among.
        speaker_count: The number of those speakers.
        target_log10_lrs: The base-10 log likelihood ratios of same-speaker trials, ascending.
        nontarget_log10_lrs: Those of different-speaker trials, ascending.
    """

    source: Literal["enrolled", "background"]
    speaker_count: int
    target_log10_lrs: tuple[float, ...]
    nontarget_log10_lrs: tuple[float, ...]


def run_validation_trials(snapshot: Snapshot, workers: int | None) -> ValidationTrials:
    """Repeat the trials of `fit_calibration`, which are deterministic but are not stored.

    Raises:
        CalibrationError: If the snapshot has too few speakers or utterances for likelihood ratios.
    """
    backend, calibration = snapshot.backend, get_calibration(snapshot, workers, needs_llr=True)
    is_enrolled = calibration is snapshot.cache.get("calibration")
    speakers = snapshot.enrolled.speakers if is_enrolled else backend.background
    indices = select_speakers(speakers)
    models = snapshot.enrolled.models.take(indices) if is_enrolled else None
    with suppress_warnings():
        speakers, probes, models, tests = prepare_trials(
            backend, speakers.take(indices), models, workers
        )
        nontargets, targets = run_trials(
            backend, calibration.cohort, speakers, probes, models, tests, workers
        )
    is_shared = find_shared_conversations(nontargets, speakers, probes)
    nontargets = nontargets.take(np.flatnonzero(~is_shared))

    def compute_log10_lrs(trials: Batch) -> tuple[float, ...]:
        audibility = probes.quality["band_audibility"][trials["probe_index"]]
        trials = Batch(**trials.columns, margin=np.zeros(len(trials)), band_audibility=audibility)
        scores, is_noise_robust = trials["score"], backend.config.allows_for_noise
        llrs = calibration.compute_llr(scores, trials, calibration, is_noise_robust)
        return tuple(np.sort(llrs[scores > -np.inf] / np.log(10)).tolist())

    return ValidationTrials(
        "enrolled" if is_enrolled else "background",
        len(calibration.cohort.speaker_ids),
        compute_log10_lrs(targets),
        compute_log10_lrs(nontargets),
    )
