"""Validation of the options that all DTW functions share."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.kernels import sequences
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.axes import AXIS_ORDER_HINT, ColumnAligner
from pylsaspk.kernels.sequences import MAX_FRAMES

MAX_WEIGHT = 1e30
MAX_PENALTY = 1e28

#: The local cost of a pair of frames.
type Metric = Literal["euclidean", "sqeuclidean", "cityblock", "cosine"]
#: The step pattern: the moves that a warping path may make.
type Step = Literal[
    "symmetric2", "symmetric1", "asymmetric", "symmetricP05", "symmetricP1", "symmetricP2"
]
#: How the Sakoe-Chiba band applies to sequences of unequal length.
type Band = Literal["widened", "strict", "slanted"]


class SearchOptions(TypedDict, total=False):
    """The keyword options of a subsequence search, which has no band. See `dtw.distance`."""

    metric: Metric
    step: Step
    weights: ArrayLike | None
    normalize: bool
    penalty: float


class DtwOptions(SearchOptions, total=False):
    """The keyword options of the DTW functions. See `dtw.distance`."""

    radius: int | None
    band: Band


@dataclass(frozen=True, slots=True)
class Options:
    """Validated options: the kernel's `settings`, and the values that Python code needs."""

    settings: native.Settings
    radius: int
    widened: bool
    symmetric: bool  # whether swapping x and y preserves the distance
    weight_count: int | None
    has_lower_bound: bool  # whether LB_Keogh applies, if the sequences have equal lengths

    def require_features(self, features: int) -> None:
        if self.weight_count not in (None, features):
            raise InputError(
                f"there are {self.weight_count} weights for {features} features; {AXIS_ORDER_HINT}"
            )

    def estimate_cell_count(self, n: Indices, m: Indices) -> Indices:
        """Estimate the number of cells in the band for sequences of lengths `n` and `m`."""
        if self.radius == MAX_FRAMES:
            return n * m
        extra_width = abs(n - m) if self.widened else m // n
        width: Indices = np.minimum(m, 2 * self.radius + 1 + extra_width)
        return n * width


def validate_options(
    metric: Metric = "euclidean",
    step: Step = "symmetric2",
    radius: int | None = None,
    band: Band = "widened",
    weights: ArrayLike | None = None,
    normalize: bool = False,
    penalty: float = 0,
) -> Options:
    """Validate the keyword options of `dtw.distance`."""
    key = None if weights is None else _encode_weights(weights)
    try:
        return _build_options(metric, step, radius, band, key, normalize, penalty)
    except TypeError:  # an unhashable value: bypass the cache to get the validation error
        return _build_options.__wrapped__(metric, step, radius, band, key, normalize, penalty)


def validate_pair(
    x: ArrayLike, y: ArrayLike, options: Options, names: tuple[str, str] = ("x", "y")
) -> tuple[Floats, Floats]:
    """Return `x` and `y` as (frames, features) arrays of a common dtype that match `options`."""
    pair: tuple[Any, Any] = x, y
    if native.compute_offsets(pair) is not None:  # Both are already valid arrays.
        first, second = pair[0].reshape(len(pair[0]), -1), pair[1].reshape(len(pair[1]), -1)
        options.require_features(first.shape[1])
        return first, second
    columns = ColumnAligner()
    x = sequences.validate_sequence(columns.align(x, names[0]), names[0])
    y = sequences.validate_sequence(columns.align(y, names[1]), names[1])
    sequences.require_same_features(x, y, names)
    options.require_features(x.shape[1])
    dtype = np.promote_types(x.dtype, y.dtype)
    return x.astype(dtype, copy=False), y.astype(dtype, copy=False)


def _encode_weights(weights: ArrayLike) -> bytes:
    array = np.asarray(weights)
    if array.ndim != 1 or array.dtype.kind not in "fiub" or not array.size:
        raise InputError(f"weights must be one number per feature, got {array.dtype} {array.shape}")
    return array.astype(np.float64, copy=False).tobytes()


# Cached because validation takes longer than solving a short pair.
@lru_cache(maxsize=64)
def _build_options(
    metric: Metric,
    step: Step,
    radius: object,
    band: Band,
    weight_bytes: bytes | None,
    normalize: bool,
    penalty: object,
) -> Options:
    require_choice("metric", metric, native.Metric.__members__)
    require_choice("step", step, native.Step.__members__)
    require_choice("band", band, native.Band.__members__)
    if radius is None:
        radius = MAX_FRAMES
    elif not (isinstance(radius, Real) and float(radius).is_integer() and float(radius) >= 0):
        raise InputError(f"radius must be a non-negative integer or None, got {radius!r}")
    radius = min(int(float(radius)), MAX_FRAMES)
    if not (isinstance(penalty, Real) and 0 <= float(penalty) <= MAX_PENALTY):
        raise InputError(f"penalty must be a number from 0 to {MAX_PENALTY:g}, got {penalty!r}")
    if penalty and step not in ("symmetric1", "asymmetric"):
        raise InputError(f"penalty requires step 'symmetric1' or 'asymmetric', got {step!r}")
    weights = np.frombuffer(weight_bytes or b"")
    if len(invalid := np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))):
        raise InputError(
            f"weights[{invalid[0]}] is {weights[invalid[0]]}, not between 0 and {MAX_WEIGHT:g}; "
            "if these are inverse variances, floor the variances"
        )
    symmetric = step != "asymmetric" and (band != "slanted" or radius == MAX_FRAMES)
    settings = native.Settings(
        getattr(native.Metric, metric),
        getattr(native.Step, step),
        getattr(native.Band, band),
        radius,
        float(penalty),
        bool(normalize),
        symmetric,
        weights.tolist(),
    )
    has_lower_bound = (
        radius < MAX_FRAMES
        and step in ("symmetric1", "symmetric2")
        and metric != "cosine"
        and not len(weights)
    )
    weight_count = len(weights) or None
    return Options(settings, radius, band == "widened", symmetric, weight_count, has_lower_bound)
