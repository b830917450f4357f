"""Validation of frame sequences, and their conversion to the layout of the compiled kernels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, compute_offsets, sample_evenly
from pylsaspk.core.errors import InputError
from pylsaspk.core.threads import split_range
from pylsaspk.kernels._native import dtw as native
from pylsaspk.kernels.axes import (
    AXIS_ORDER_HINT,
    MIN_ASPECT_RATIO,
    SAMPLE_SEQUENCES,
    ColumnAligner,
    warn_if_transposed,
)

#: A list of sequences, a (series, frames, features) or (series, frames) array, or a Ragged.
type Collection = Iterable[ArrayLike] | Array | Ragged

MAX_FRAMES = native.MAX_FRAMES
_VALUES_PER_SCAN = 1 << 24

# Ragged arrays that `pack` has validated, and returns without another scan.
_validated: WeakSet[Ragged] = WeakSet()


@dataclass(eq=False, slots=True)
class View:
    """A collection of validated sequences that references the caller's arrays.

    Attributes:
        storage: All frames as one (total_frames, features) array, or one array per sequence.
        offsets: The index of each sequence's first frame in the concatenation, and the total.
        features: The number of features per frame.
        dtype: float32 or float64.
    """

    storage: Floats | tuple[Floats, ...]
    offsets: Indices
    features: int
    dtype: np.dtype[Any]

    @classmethod
    def from_ragged(cls, packed: Ragged) -> View:
        return cls(packed.values, packed.offsets, packed.values.shape[1], packed.values.dtype)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, span: slice) -> View:
        offsets = self.offsets[span.start : span.stop + 1]
        is_tuple = isinstance(self.storage, tuple)
        storage = self.storage[span if is_tuple else slice(offsets[0], offsets[-1])]
        return View(storage, offsets - offsets[0], self.features, self.dtype)

    @property
    def lengths(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def frames(self) -> Floats:
        """The concatenated sequences. This is a copy if `storage` is a tuple."""
        if not isinstance(self.storage, tuple):
            return self.storage
        return np.concatenate(self.storage, axis=None).reshape(-1, self.features)


def validate_sequence(sequence: ArrayLike, name: str) -> Floats:
    """Validate `sequence` and return it as a contiguous (frames, features) array.

    float32 input stays float32; any other type becomes float64. Errors refer to it as `name`.
    """
    frames = _as_floats(_as_frames(sequence, name))
    if not _is_in_range(frames):
        raise _make_value_error(frames, name)
    return frames


def pack_sequences(
    collection: Collection, name: str, columns: ColumnAligner | None = None
) -> Ragged:
    """Validate and concatenate `collection`, in float32 if every sequence is, else in float64.

    Errors refer to the sequences as ``name[0]``, ``name[1]`` and so on. A contiguous Ragged or
    array of the right type is not copied, and a Ragged is validated only once. Tables are
    reordered by `columns`, which two collections share if they are compared.
    """
    if isinstance(collection, Ragged) and collection in _validated:
        return collection
    if view := _view_valid_arrays(collection):
        _validated.add(packed := Ragged(view.frames, view.offsets))
        return packed
    packed = _concatenate_collection(collection, name, columns or ColumnAligner())
    lengths = packed.lengths
    if len(packed) and not (
        packed.values.size and 0 < lengths.min() <= lengths.max() <= MAX_FRAMES
    ):
        for index, sequence in enumerate(packed):
            _as_frames(sequence, f"{name}[{index}]")
    if not _is_in_range(packed.values):
        index = next(index for index, frames in enumerate(packed) if not _is_in_range(frames))
        raise _make_value_error(packed[index], f"{name}[{index}]")
    _validated.add(packed)
    return packed


def _pack_collections(
    first: Collection, second: Collection, names: tuple[str, str]
) -> tuple[Ragged, Ragged]:
    """Pack two collections to a common dtype, and check that their feature counts are equal."""
    xs = pack_sequences(first, names[0])
    ys = xs if second is first else pack_sequences(second, names[1])
    if len(xs) and len(ys):
        require_same_features(xs.values, ys.values, names)
    if xs.values.dtype == ys.values.dtype:
        return xs, ys
    return _as_float64(xs), _as_float64(ys)


def view_collections(
    first: Collection, second: Collection, names: tuple[str, str]
) -> tuple[View, View]:
    """Validate two collections and return views with a common dtype and feature count.

    A list is not copied if its arrays are already contiguous and of that dtype.
    """
    columns = ColumnAligner()
    xs = _view_collection(first, names[0], columns)
    ys = xs if second is first else _view_collection(second, names[1], columns)
    if (xs.features, xs.dtype) != (ys.features, ys.dtype):
        xs, ys = map(
            View.from_ragged, _pack_collections(_get_sequences(xs), _get_sequences(ys), names)
        )
    if not isinstance(first, Ragged) and not isinstance(second, Ragged):
        check_axis_order(names[0], xs, ys)
    return xs, ys


def check_axis_order(name: str, *views: View) -> None:
    """Warn if all sequences have one shape, and it appears to be (features, frames).

    Ragged input needs no check, because its offsets identify the time axis.
    """
    first = views[0]
    if not len(first) or first.features < MIN_ASPECT_RATIO * (length := first.offsets.item(1)):
        return
    if all((view.lengths == length).all() for view in views):
        indices = sample_evenly(len(first), SAMPLE_SEQUENCES).tolist()
        warn_if_transposed([first[k : k + 1].frames for k in indices], f"{name}[0]")


def require_same_features(first: Array, second: Array, names: tuple[str, str]) -> None:
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"{names[0]} has {first.shape[1]} features and {names[1]} has {second.shape[1]}; "
            + AXIS_ORDER_HINT
        )


def _view_collection(collection: Collection, name: str, columns: ColumnAligner) -> View:
    view = _view_valid_arrays(collection)
    return View.from_ragged(pack_sequences(collection, name, columns)) if view is None else view


def _view_valid_arrays(collection: Collection) -> View | None:
    """Return a view of a list of valid, contiguous arrays of one dtype, or else None."""
    if isinstance(collection, list | tuple) and collection:
        rows: tuple[Any, ...] = tuple(collection)
        if (offsets := native.compute_offsets(rows)) is not None:
            return View(rows, offsets, rows[0].size // len(rows[0]), rows[0].dtype)
    return None


def _get_sequences(view: View) -> Collection:
    return view.storage if isinstance(view.storage, tuple) else Ragged(view.storage, view.offsets)


def _as_float64(packed: Ragged) -> Ragged:
    return Ragged(packed.values.astype(np.float64, copy=False), packed.offsets)


def _concatenate_collection(collection: Any, name: str, columns: ColumnAligner) -> Ragged:
    if isinstance(collection, Ragged):
        values = collection.values
        if len(collection):
            _as_frames(collection[0], f"{name}[0]")
        frames = _as_floats(values[:, None] if values.ndim == 1 else values)
        return collection if frames is values else Ragged(frames, collection.offsets)
    if hasattr(collection, "__array__") and (array := _as_array(collection, name)).dtype != object:
        if array.ndim not in (2, 3):
            raise InputError(
                f"{name} has shape {array.shape}, but a collection is a list of sequences, "
                "(series, frames) or (series, frames, features); put one sequence in a list"
            )
        if array.size:
            count, length = array.shape[:2]
            _as_frames(array[0], f"{name}[0]")
            values = _as_floats(array).reshape(count * length, -1)
            return Ragged(values, np.arange(count + 1, dtype=np.int64) * length)
    if not isinstance(collection, Iterable):
        raise InputError(f"{name} must be a list of sequences, not {type(collection).__name__}")
    rows = []
    for index, row in enumerate(collection):
        row_name = f"{name}[{index}]"
        rows.append(_as_frames(columns.align(row, row_name), row_name))
    return _concatenate_sequences(rows, name)


def _concatenate_sequences(rows: list[Array], name: str) -> Ragged:
    if not rows:
        return Ragged(np.empty((0, 0)), compute_offsets([]))
    features = rows[0].shape[1]
    for index, row in enumerate(rows):
        if row.shape[1] != features:
            require_same_features(rows[0], row, (f"{name}[0]", f"{name}[{index}]"))
    offsets = compute_offsets([len(row) for row in rows])
    is_float32 = all(row.dtype.type is np.float32 for row in rows)
    values = np.empty((offsets[-1], features), np.float32 if is_float32 else np.float64)
    return Ragged(np.concatenate(rows, out=values), offsets)


def _as_array(values: ArrayLike, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):  # type: ignore[no-untyped-call, unused-ignore]
        raise InputError(f"{name} has masked values; fill or remove them")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(
            f"{name} is not rectangular; all frames must have the same number of features"
        ) from None


def _as_frames(sequence: ArrayLike, name: str) -> Array:
    array = _as_array(sequence, name)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise InputError(
            f"{name} has shape {array.shape}, but a sequence is (frames,) or (frames, features)"
        )
    if not array.size:
        raise InputError(f"{name} is empty, of shape {array.shape}; it needs at least one frame")
    if len(array) > MAX_FRAMES:
        raise InputError(f"{name} has {len(array):,} frames, over the limit of {MAX_FRAMES:,}")
    return array if array.ndim == 2 else array[:, None]


def _as_floats(array: Array) -> Floats:
    dtype = np.float32 if array.dtype.type is np.float32 else np.float64
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _is_in_range(frames: Floats) -> bool:
    if frames.size <= _VALUES_PER_SCAN:
        return native.in_range(frames)
    values = frames.reshape(-1)
    return all(native.in_range(values[span]) for span in split_range(len(values), _VALUES_PER_SCAN))


def _make_value_error(frames: Floats, name: str) -> InputError:
    limit = native.MAX_MAGNITUDE[frames.dtype.name]
    frame, feature = divmod(int(np.argmin(np.abs(frames) <= limit)), frames.shape[1])
    value, location = frames[frame, feature], f"at frame {frame}, feature {feature}"
    if np.isnan(value):
        hint = "if that is padding, as tslearn adds, pass a list of the unpadded sequences"
        return InputError(f"{name} has NaN {location}; {hint}")
    if np.isinf(value):
        return InputError(
            f"{name} has infinity {location}; if it is log(0), floor the input of the log"
        )
    return InputError(
        f"{name} has {value:g} {location}; scale {frames.dtype} features to within {limit:.0e}"
    )


def get_sort_key(frames: Floats) -> tuple[int, float, bytes]:
    """Return a key that orders sequences by length, then by L1 norm, then by their bytes.

    The norm comes before the bytes so that rounding differences rarely change the order.
    """
    return len(frames), float(np.abs(frames).sum(dtype=np.float64)), frames.tobytes()
