"""The quality measures of a trial's two sides that `score --quality` writes for `fuse`."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.core.utterances import Kind

#: The L2 norm of an embedding, its mean score against the cohort, or its words, seconds or frames.
type TrialMeasure = Literal["magnitude", "cohort_mean", "length"]


def validate_model_measures(snapshot: Snapshot, names: Sequence[str]) -> None:
    """Raise `InputError` unless both sides of a trial have each measure in `names`."""
    validate_measures(snapshot, names)
    for name in names:
        if name != "cohort_mean" and not snapshot.enrolled.speakers.utterance_counts.all():
            raise InputError(
                f"the quality measure {name} requires the enrolment utterances, which format 1 "
                "did not store"
            )


def validate_measures(snapshot: Snapshot, names: Sequence[str]) -> None:
    """Raise `InputError` unless tests have each measure in `names`. This takes constant time."""
    scorer, is_vector = snapshot.backend.scorer, snapshot.backend.input_spec.kind == Kind.VECTOR
    for name in names:
        require_choice("quality", name, get_args(TrialMeasure.__value__))
        if name == "cohort_mean":
            is_valid = (
                isinstance(scorer, NormalizedScorer) and scorer.has_z_norm and scorer.has_t_norm
            )
            requirement = "S-norm; give --norm s or --norm as, with a cohort"
        elif name == "magnitude":
            is_valid = is_vector or "vectors" in snapshot.enrolled.speakers.features.columns
            requirement = "a method of embeddings"
        else:
            is_valid = not is_vector
            requirement = "transcripts, audio or frames; for vectors, give utt2dur to `fuse`"
        if not is_valid:
            raise InputError(f"the quality measure {name} requires {requirement}")


def measure_models(snapshot: Snapshot, names: Sequence[str]) -> Floats:
    """Return the measures of the enrolled speakers, of shape (speakers, measures).

    The length of a speaker is the sum over their utterances, and the magnitude is the mean.
    """
    enrolled = snapshot.enrolled
    speakers, measures = enrolled.speakers, np.empty((len(enrolled), len(names)))
    for column, name in enumerate(names):
        values = _get_measure(name, speakers.features, speakers.quality, enrolled.models)
        if name != "cohort_mean":
            values = np.add.reduceat(values, speakers.offsets[:-1])
        measures[:, column] = values / (speakers.utterance_counts if name == "magnitude" else 1)
    return measures


def measure_tests(features: Batch, tests: Batch, names: Sequence[str]) -> Floats:
    """Return the measures of prepared `tests`, of shape (tests, measures)."""
    columns = [_get_measure(name, features, tests["quality"], tests["method"]) for name in names]
    return np.column_stack(columns)


def _get_measure(name: str, features: Batch, quality: Batch, normalized: Batch) -> Floats:
    if name == "magnitude":
        values = np.linalg.vector_norm(features["vectors"].astype(np.float64), axis=1)
    else:
        values = quality["length"] if name == "length" else normalized["cohort"]["mean"]
    return np.asarray(values, np.float64)
