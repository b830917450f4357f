"""Parsers for embeddings and feature matrices that NumPy saved, as `.npy` or as text."""

import io
import re
import tokenize
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError

NPY_MAGIC = b"\x93NUMPY"
MAX_NPY_HEADER_BYTES = 1 << 14
PICKLE_HINT = "pickles are never loaded, so save plain arrays with np.savez(path, **arrays_by_id)"
_CORRUPT_MESSAGE = "is not a valid .npy file; save it again"
#: The start of a numeric text: comments, an optional id as in an ark, and numbers of which one is
#: negative or fractional. Integers alone do not match, since they may transcribe spoken digits.
_NUMERIC_PREFIX = re.compile(
    r"(?:#.*\n)*+(?:[^\s,(]++[\s,(]++)?[\s\[]*+(?:\d++\.?[\s,]++){0,1000}+(?:-\d|\d+\.\d|\de-\d|nan\b)"
)
_DECIMAL_POINT = re.compile(r"\d\.\d")
#: A transcript with timestamps has a smaller fraction of decimal numbers among its tokens.
_MIN_DECIMAL_FRACTION = 0.9


class NpyHeader(NamedTuple):
    """The fields of an `.npy` header, and the byte offset of the values."""

    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[np.generic]
    offset: int


def parse_npy_header(data: bytes) -> NpyHeader:
    """Parse the header at the start of `data`."""
    length_end = 10 if data[6:7] == b"\1" else 12  # Version 1 has a 2-byte length, later ones 4.
    length = min(int.from_bytes(data[8:length_end], "little"), MAX_NPY_HEADER_BYTES)
    return _parse_header_bytes(data[: length_end + length])


# Parsing a header takes ten times as long as reading a vector, and most in a corpus are equal.
@lru_cache(64)
def _parse_header_bytes(data: bytes) -> NpyHeader:
    stream = io.BytesIO(data)
    try:
        if npy.read_magic(stream) == (1, 0):
            shape, is_fortran_order, dtype = npy.read_array_header_1_0(stream)
        else:
            shape, is_fortran_order, dtype = npy.read_array_header_2_0(stream)
    except IndexError, RecursionError, SyntaxError, TypeError, ValueError, tokenize.TokenError:
        raise InputError(_CORRUPT_MESSAGE) from None
    if dtype.hasobject:
        raise InputError(f"contains Python objects; {PICKLE_HINT}")
    if min(shape, default=0) < 0:
        raise InputError(_CORRUPT_MESSAGE)
    return NpyHeader(shape, is_fortran_order, dtype, stream.tell())


def parse_npy(data: bytes) -> Array:
    """Parse a complete `.npy` file."""
    shape, is_fortran_order, dtype, offset = parse_npy_header(data)
    try:
        values = np.frombuffer(data, dtype, offset=offset)
        return values.reshape(shape, order="F" if is_fortran_order else "C").copy()
    except ValueError:
        raise InputError(_CORRUPT_MESSAGE) from None


def parse_numeric_text(text: str) -> Array | None:
    """Parse a vector or matrix as `np.savetxt` or `print` writes it. Return None for other text."""
    if not _NUMERIC_PREFIX.match(text):
        return None
    lines = (line.partition("#")[0] for line in re.sub(r"[\[\],]", " ", text).splitlines())
    rows = [row for line in lines if (row := line.split())]
    try:
        values = np.array([value for row in rows for value in row], np.float64)
    except ValueError:
        if len(_DECIMAL_POINT.findall(text)) > _MIN_DECIMAL_FRACTION * sum(map(len, rows)):
            raise InputError(
                "contains vectors with ids or other text; save only the numbers, or open a Kaldi "
                "archive as ark:FILE"
            ) from None
        return None
    widths = set(map(len, rows))
    # A vector is one row, one column or, as NumPy prints it, several lines in one pair of brackets.
    if len(rows) <= 1 or widths == {1} or (text.count("[") == 1 and "[\n" not in text):
        return values if len(values) > 1 else None
    if len(widths) > 1:
        raise InputError(
            f"has rows of {min(widths)} and of {max(widths)} numbers; all must have one length"
        )
    return values.reshape(len(rows), -1)


def remove_batch_axes(array: Array) -> Array:
    """Remove leading axes of length 1, which neural networks add to a single embedding."""
    while array.ndim > 1 and len(array) == 1:
        array = array[0]
    return array
