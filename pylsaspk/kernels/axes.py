"""Checks that the axes and columns of user sequences mean what the kernels assume."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError, warn_user

AXIS_ORDER_HINT = (
    "a sequence is (frames, features), so transpose the (features, frames) arrays of librosa, "
    "torchaudio or aeon"
)
#: The axis order is examined only if features / frames is at least this.
MIN_ASPECT_RATIO = 2
#: The axis order test reads at most this many sequences, and frames and features of each.
SAMPLE_SEQUENCES, _SAMPLE_FRAMES, _SAMPLE_FEATURES = 8, 8, 256


def check_pair_axis_order(x: Any, y: Any, name: str) -> None:
    """Warn if the validated arrays `x` and `y` appear to be (features, frames)."""
    if x.ndim == 2 and x.shape[1] >= MIN_ASPECT_RATIO * len(x) and len(x) == len(y):
        warn_if_transposed([x], name)


def warn_if_transposed(sequences: list[Floats], name: str) -> None:
    """Warn if a sample of equally shaped `sequences` appears to be (features, frames).

    Call this only if all sequences of a call have one shape. Otherwise transposed input already
    fails, because its feature counts differ.

    Adjacent frames of a signal are more similar than adjacent features, so the time axis is the one
    with the smaller mean squared difference. If neither is clearly smoother, the shape decides.
    """
    frame_count, feature_count = shape = sequences[0].shape
    if feature_count < max(MIN_ASPECT_RATIO * frame_count, 8):
        return
    sample = np.array([x[:_SAMPLE_FRAMES, :_SAMPLE_FEATURES] for x in sequences], np.float64)
    across_features = sample[:, :, 1:] - sample[:, :, :-1]
    across_frames = sample[:, 1:] - sample[:, :-1]
    feature_roughness = np.vdot(across_features, across_features) / across_features.size
    if frame_count > 1:
        frame_roughness = np.vdot(across_frames, across_frames) / across_frames.size
    else:
        frame_roughness = 2 * sample.var(axis=2).mean()  # expected for values in random order
    margin = 3 if _is_plausible_shape(frame_count, feature_count) else 1 / 2
    if feature_roughness * margin < frame_roughness:
        warn_user(
            f"{name} has shape {shape} and is read as {frame_count:,} frames of "
            f"{feature_count:,} features, but its last axis looks like time; {AXIS_ORDER_HINT}"
        )


def _is_plausible_shape(frame_count: int, feature_count: int) -> bool:
    """Return whether the shape is typical of cepstral features or of neural network outputs."""
    is_layer_width = feature_count % 64 == 0 and feature_count <= 4096
    return feature_count < max(100, 4 * frame_count) or is_layer_width


class ColumnAligner:
    """Puts the columns of pandas, Polars and Arrow tables in the order of the first one seen."""

    def __init__(self) -> None:
        self._reference: tuple[str, list[str]] | None = None

    def align(self, sequence: ArrayLike, name: str) -> ArrayLike:
        """Return `sequence` with its columns reordered by name, if it is a table.

        Tables that share no column name with the first are matched by position, like arrays.
        """
        columns = _get_column_names(sequence)
        if columns is None:
            return sequence
        self._reference = self._reference or (name, columns)
        reference_name, expected = self._reference
        indices = {column: index for index, column in enumerate(columns)}
        if len(columns) != len(expected) or all(
            actual == column or column not in indices
            for actual, column in zip(columns, expected, strict=True)
        ):
            return sequence
        if len(indices) < len(columns) or indices.keys() != set(expected):
            raise InputError(
                f"{name} has the columns {columns}, but {reference_name} has {expected}; select "
                "the same columns from both, or pass arrays to match columns by position"
            )
        return np.asarray(sequence)[:, [indices[column] for column in expected]]


def _get_column_names(sequence: Any) -> list[str] | None:
    # Arrow's `columns` holds the data. The type is inspected because pandas exposes each column as
    # an attribute of the instance.
    for attribute in ("column_names", "columns"):
        if hasattr(type(sequence), attribute):
            return [str(column) for column in getattr(sequence, attribute)]
    return None
