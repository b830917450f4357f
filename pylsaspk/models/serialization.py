"""The schema of model files: a snapshot as a record of plain values, and back.

The keys below are the format, whatever the classes' fields are called. Changing a key, or the
meaning of a stored array, takes a new format version and a step in `migration`.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from pylsaspk.backend.backend import Backend, InputSpec
from pylsaspk.backend.snapshot import DevelopmentScores, Snapshot
from pylsaspk.backend.speaker_table import EnrolledSpeakers, SpeakerTable
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.core.utterances import Kind
from pylsaspk.decision import thresholds
from pylsaspk.decision.calibration import Calibration
from pylsaspk.decision.calibration_cohort import CalibrationCohort
from pylsaspk.decision.domain_mismatch import MismatchDetector

#: Calibrations are stored by field name, as a cache that is discarded if its version differs.
#: Raise this after any change to how thresholds are estimated.
CACHE_VERSION = 3


def encode_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    """Return all that scores and decisions depend on."""
    backend, scores = snapshot.backend, snapshot.development_scores
    spec, enrolled = backend.input_spec, snapshot.enrolled if len(snapshot.table) else None
    return {
        "method_name": backend.method_name,
        "options": backend.options,
        "config": backend.config,
        "input": (spec.kind.value, spec.rate, spec.dimension, spec.dtype),
        "state": backend.state,
        "error": backend.error,
        # Enrolled speakers who serve as the background are stored once, and listed by name.
        "background": backend.background.names
        if backend.is_enrollment_set and enrolled
        else _encode_speakers(backend.background),
        "is_enrollment_set": backend.is_enrollment_set,
        "cohorts": [_encode_speakers(cohort) for cohort in backend.cohorts],
        "fitted_names": sorted(backend.fitted_names),
        "streamed_name_digests": backend.streamed_name_digests,
        "speakers": enrolled and _encode_speakers(enrolled.speakers),
        "models": enrolled and enrolled.models,
        "enrollment_statistics": enrolled and enrolled.statistics,
        "development_scores": scores and (scores.impostor_scores, scores.is_lower_bound),
    }


def encode_caches(snapshot: Snapshot) -> dict[str, Any]:
    thresholds.fill_caches(snapshot, None)
    detector = snapshot.backend.cache.get("detector")
    record = {"version": CACHE_VERSION, "detector": detector and vars(detector)}
    for key, cache in ("background", snapshot.backend.cache), ("enrolled", snapshot.cache):
        if isinstance(calibration := cache.get("calibration"), Calibration):
            values = {field.name: getattr(calibration, field.name) for field in fields(calibration)}
            record[key] = values | {"cohort": vars(calibration.cohort)}
    return record


def decode_snapshot(record: Mapping[str, Any]) -> Snapshot:
    table, background = SpeakerTable(), record["background"]
    if record["speakers"] is not None:
        speakers = _decode_speakers(record["speakers"])
        table = SpeakerTable(
            EnrolledSpeakers(speakers, record["models"], record["enrollment_statistics"])
        )
    if isinstance(background, Mapping):
        background = _decode_speakers(background)
    elif background == speakers.names:
        background = speakers
    else:
        background = speakers.take(np.array([speakers.index[n] for n in background], np.int64))
    kind, rate, dimension, dtype = record["input"]
    backend = Backend(
        method_name=record["method_name"],
        options=record["options"],
        config=record["config"],
        input_spec=InputSpec(Kind(kind), rate, dimension, dtype),
        background=background,
        is_enrollment_set=record["is_enrollment_set"],
        cohorts=tuple(cohort and _decode_speakers(cohort) for cohort in record["cohorts"]),
        state=record["state"],
        error=record["error"],
        fitted_names=frozenset(record["fitted_names"]),
        streamed_name_digests=record["streamed_name_digests"],
    )
    scores = record["development_scores"]
    snapshot = Snapshot(backend, table, scores and DevelopmentScores(*scores))
    if (caches := record.get("caches", {})).get("version") == CACHE_VERSION:
        if caches["detector"]:
            backend.cache["detector"] = MismatchDetector(**caches["detector"])
        for key, cache in ("background", backend.cache), ("enrolled", snapshot.cache):
            if key in caches:
                cohort = CalibrationCohort(**caches[key]["cohort"])
                cache["calibration"] = Calibration(**caches[key] | {"cohort": cohort})
    _validate_snapshot(snapshot)
    return snapshot


def _encode_speakers(speakers: SpeakerSet | None) -> dict[str, Any] | None:
    if speakers is None:
        return None
    return {
        "names": speakers.names,
        "speaker_ids": speakers.speaker_ids,
        "utterance_ids": speakers.utterance_ids,
        "features": speakers.features,
        "quality": speakers.quality,
        "offsets": speakers.offsets,
    }


def _decode_speakers(record: Mapping[str, Any]) -> SpeakerSet:
    keys = ("names", "speaker_ids", "utterance_ids", "features", "quality", "offsets")
    speakers = SpeakerSet(*(record[key] for key in keys))
    if len(speakers.rows) != len(speakers) or len(speakers.features) != len(speakers.quality):
        raise ValueError("its speakers and their utterances do not match")
    return speakers


def _validate_snapshot(snapshot: Snapshot) -> None:
    """Score a few trials, so that inconsistent arrays fail now and not later in a kernel."""
    backend, segments = snapshot.backend, snapshot.table.segments
    if backend.input_spec.kind not in backend.config.front_end.kinds or any(
        len(s.models) != len(s) or len(s.statistics) != len(s) for s in segments
    ):
        raise ValueError("its names, models and options do not match")
    if backend.state is None:
        return
    scorer, first = backend.scorer, np.arange(1)
    background = backend.background
    test = snapshot.prepare_tests(
        background.features.take(first), background.quality.take(first), 1
    )
    scorer.check(
        segments[0].models if segments else scorer.enroll(background.take(first).get_features(), 1)
    )
    for enrolled in segments:
        snapshot.score_trials(
            enrolled, test, np.array([0, len(enrolled) - 1]), np.zeros(2, np.int64), 1
        )
    for cache in backend.cache, snapshot.cache:
        if (calibration := cache.get("calibration")) is not None:
            calibration.validate(scorer, test["method"], segments[0].models if segments else None)
    if (detector := backend.cache.get("detector")) is not None:
        detector.detect_mismatch(detector.medians[None])
