"""Pooling and mean-variance normalization of frames, independent of the order of utterances."""

from collections.abc import Iterable

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged, sample_evenly
from pylsaspk.core.batch import State
from pylsaspk.kernels import sequences
from pylsaspk.methods.base import SpeakerFeatures

#: A feature is constant if its standard deviation is at most this times max(1, |mean|).
MIN_RELATIVE_STD = 1e-12


def pool_frames(utterances: Iterable[Floats], max_frames: int | None = None) -> Floats:
    """Concatenate `utterances` in an order set by their content, and subsample to `max_frames`."""
    frames = np.concatenate(sorted(utterances, key=sequences.get_sort_key), dtype=np.float64)
    if max_frames is None or len(frames) <= max_frames:
        return frames
    return frames[sample_evenly(len(frames), max_frames)]


def get_speaker_utterances(speakers: SpeakerFeatures, speaker_index: int) -> list[Floats]:
    """Return the (frames, features) array of each utterance of one speaker."""
    start, stop = speakers.offsets[speaker_index : speaker_index + 2]
    return [speakers.features["frames"][row] for row in range(start, stop)]


def fit_scaler(frames: Floats) -> dict[str, Floats]:
    """Return each feature's ``mean`` and standard ``deviation``, which is 1 if it is constant."""
    frames = sequences.validate_sequence(frames, "the training frames")
    mean, std = frames.mean(axis=0), frames.std(axis=0)
    is_variable = std > MIN_RELATIVE_STD * np.maximum(1, np.abs(mean))
    return {"mean": mean, "deviation": np.where(is_variable, std, 1.0)}


def standardize_frames(frames: Floats, scaler: State) -> Floats:
    """Subtract the ``mean`` of `scaler` from `frames` and divide by its ``deviation``."""
    frames = sequences.validate_sequence(frames, "an utterance")
    sequences.require_same_features(frames, scaler["mean"][None], ("an utterance", "the model"))
    standardized: Floats = (frames - scaler["mean"]) / scaler["deviation"]
    return standardized


def standardize_utterances(utterances: Ragged, scaler: State) -> Ragged:
    """Apply `standardize_frames` to each utterance."""
    if not len(utterances):
        return utterances
    return Ragged(standardize_frames(utterances.values, scaler), utterances.offsets)
