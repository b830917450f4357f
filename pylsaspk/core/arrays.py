"""Array types, index helpers, and rows of unequal length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pylsaspk.core.errors import InputError

#: An array of any dtype.
Array = NDArray[Any]
#: A float32 or float64 array.
Floats = NDArray[np.floating[Any]]
#: An int64 array.
Indices = NDArray[np.int64]
#: A boolean array.
Mask = NDArray[np.bool_]


def compute_offsets(lengths: ArrayLike) -> Indices:
    """Return the cumulative sums of `lengths`, starting with 0."""
    lengths = np.asarray(lengths).ravel()
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def sample_evenly(count: int, max_count: int) -> Indices:
    """Return at most `max_count` evenly spaced indices of ``range(count)``."""
    return np.arange(min(count, max_count)) * count // max(1, min(count, max_count))


def are_index_vectors(i: Array, j: Array) -> bool:
    """Return whether `i` and `j` are contiguous int64 vectors of one length, of any values."""
    return (
        i.dtype == j.dtype == np.int64
        and i.ndim == 1
        and i.shape == j.shape
        and i.flags.c_contiguous
        and j.flags.c_contiguous
    )


def validate_indices(name: str, indices: ArrayLike, count: int) -> Indices:
    """Return `indices` as a contiguous int64 vector, or raise if one is not below `count`."""
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a 1-D array of integers, not {array.dtype} {array.shape}")
    validated = np.ascontiguousarray(array, dtype=np.int64)
    # Seen as unsigned, a negative index is huge, so one pass checks both ends.
    if validated.size and validated.view(np.uint64).max() >= count:
        position = int(np.argmax(validated.view(np.uint64) >= count))
        raise InputError(f"{name}[{position}] is {array[position]}, out of range for {count} items")
    return validated


def validate_pairs(i: ArrayLike, j: ArrayLike, rows: int, columns: int) -> tuple[Indices, Indices]:
    """Return the index vectors of listed pairs, validated against the two sizes."""
    first, second = validate_indices("i", i, rows), validate_indices("j", j, columns)
    if len(first) != len(second):
        raise InputError(
            f"i has {len(first)} entries and j has {len(second)}; the lengths must be equal"
        )
    return first, second


#: From this many values in a row, copying by slices is faster than fancy indexing.
_MIN_SLICE_SIZE = 128


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of unequal length: row ``k`` is ``values[offsets[k]:offsets[k + 1]]``.

    The offsets are checked here, so compiled code may trust those of any instance.
    """

    values: Array
    offsets: Indices

    def __post_init__(self) -> None:
        offsets = self.offsets
        if not (
            offsets.dtype == np.int64
            and offsets.ndim == 1
            and offsets.size
            and self.values.ndim
            and offsets[0] == 0
            and offsets[-1] == len(self.values)
            and (offsets[1:] >= offsets[:-1]).all()
        ):
            raise InputError("row offsets must ascend from 0 to the number of values")

    @classmethod
    def from_rows(cls, rows: Sequence[Array]) -> Ragged:
        values = np.concatenate(rows) if len(rows) else np.empty(0)
        return cls(values, compute_offsets([len(row) for row in rows]))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        return cls(
            np.concatenate([part.values for part in parts]),
            compute_offsets(np.concatenate([part.lengths for part in parts])),
        )

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def row_indices(self) -> Indices:
        """The row index of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: Indices) -> Ragged:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = compute_offsets(lengths)
        if len(rows) and offsets[-1] * self.values[:1].size >= _MIN_SLICE_SIZE * len(rows):
            bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
            return Ragged(np.concatenate([self.values[a:b] for a, b in bounds]), offsets)
        positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[positions], offsets)

    def filter_values(self, keep: Mask) -> Ragged:
        """Return the same rows with only the values where `keep` is true."""
        return Ragged(self.values[keep], compute_offsets(keep)[self.offsets])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int | np.integer[Any]) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))
