"""A parser for Kaldi archives (arks) of vectors, matrices and WAV files."""

import codecs
import io
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError
from pylsaspk.files.binary import BinaryFile
from pylsaspk.files.error_context import add_error_context

MAX_KEY_BYTES = 1000

#: The dtype and number of axes for each type token. The token is followed by "\4" and an int32 for
#: the size of each axis, and then by the values.
_UNCOMPRESSED_TYPES: dict[bytes, tuple[np.dtype[Any], int]] = {
    b"\0BFV ": (np.dtype("<f4"), 1),
    b"\0BDV ": (np.dtype("<f8"), 1),
    b"\0BFM ": (np.dtype("<f4"), 2),
    b"\0BDM ": (np.dtype("<f8"), 2),
}
_TOKEN_BYTES = _AXIS_SIZE_BYTES = 5
_VECTOR_HEADER_BYTES = _TOKEN_BYTES + _AXIS_SIZE_BYTES
#: The bytes per column and per value for each type token of a compressed matrix. The token is
#: followed by a 16-byte header: the minimum, the range, the row count and the column count.
_COMPRESSED_TYPES = {b"\0BCM ": (8, 1), b"\0BCM2 ": (0, 2), b"\0BCM3 ": (0, 1)}
#: Enough for the header of any binary object.
_HEADER_BYTES = 32
_TEXT_BLOCK_BYTES = 4096
#: Reading through a larger vector costs more than seeking past it.
_MAX_SCANNED_VECTOR_BYTES = 8192
_MAX_SCANNED_VECTOR_COUNT = 512
_KEY_PATTERN = rb"(\S{1,%d})[ \t]" % MAX_KEY_BYTES
_KEY = re.compile(_KEY_PATTERN)
_CORRUPT_MESSAGE = "is corrupt or truncated; write the ark again"


class ArkFile(BinaryFile):
    """A sequence of entries, each of which is a key, a space and an object."""

    def read_index(self) -> tuple[list[str], Indices]:
        """Return the key of each entry and the byte offset of its object."""
        keys: list[bytes] = []
        offsets: list[int] = []
        position = len(codecs.BOM_UTF8) if self.peek(0, 3) == codecs.BOM_UTF8 else 0
        previous_header = b""
        while data := self.peek(position, MAX_KEY_BYTES + _HEADER_BYTES):
            if data[:1].isspace():
                position += len(data) - len(data.lstrip())
                continue
            if not (match := _KEY.match(data)):
                raise InputError(
                    f"{self.path} has no key of up to {MAX_KEY_BYTES:,} bytes at byte {position}, "
                    f"so it is not a Kaldi ark or {_CORRUPT_MESSAGE}"
                )
            offset, header = position + match.end(), data[match.end() :]
            size = self._get_object_size(offset, header)
            if (position := offset + size) > self.size:
                raise InputError(f"{self.path} {_CORRUPT_MESSAGE}")
            keys.append(match[1])
            offsets.append(offset)
            header = header[:_VECTOR_HEADER_BYTES]
            if header == previous_header and _get_vector_dtype(header) is not None:
                position = self._scan_vectors(position, header, size, keys, offsets)
            previous_header = header
        texts = b" ".join(keys).decode(errors="replace").split(" ") if keys else []
        return texts, np.array(offsets, np.int64)

    def is_audio(self, offset: int) -> bool:
        """Return whether the object at `offset` is a WAV file."""
        return self.peek(offset, 4) == b"RIFF"

    def read_object(self, offset: int) -> Array | bytes:
        """Return the array, or the bytes of the WAV file, at `offset`."""
        data = self.read(offset, self._get_object_size(offset))
        if data.startswith(b"RIFF"):
            return data
        with add_error_context(f"{self.path}, byte {offset},"):
            return parse_array(data)

    def read_vectors(self, offsets: Indices) -> Array | None:
        """Stack the objects at `offsets`, or return None unless they are equal binary vectors.

        Equal means that they have the same dtype and length.
        """
        header = self.peek(int(offsets[0]), _VECTOR_HEADER_BYTES)
        size = self._get_object_size(int(offsets[0]))
        if (dtype := _get_vector_dtype(header)) is None or offsets.max() + size > self.size:
            return None
        records = self.read_records(offsets, size)
        if (records[:, : len(header)] != np.frombuffer(header, np.uint8)).any():
            return None
        return np.ascontiguousarray(records[:, len(header) :]).view(dtype)

    def _scan_vectors(
        self, position: int, header: bytes, size: int, keys: list[bytes], offsets: list[int]
    ) -> int:
        """Index the run of entries at `position` that have `header`, and return where it ends.

        One regular expression extracts all keys of a block, with no Python code for each entry.
        """
        if size > _MAX_SCANNED_VECTOR_BYTES:
            return position
        # The second alternative consumes the rest of the block, and yields an empty key.
        pattern = re.compile(
            rb"(?s)%b%b.{%d}|.+" % (_KEY_PATTERN, re.escape(header), size - len(header))
        )
        vector_count = 4  # It doubles, so that a short run wastes little reading.
        while True:
            block = self.peek(position, MAX_KEY_BYTES + vector_count * size)
            if not (block_keys := list(filter(None, pattern.findall(block)))):
                return position
            ends = position + np.cumsum(np.fromiter(map(len, block_keys), np.int64) + 1 + size)
            keys += block_keys
            offsets += (ends - size).tolist()
            position = int(ends[-1])
            vector_count = min(2 * vector_count, _MAX_SCANNED_VECTOR_COUNT)

    def _get_object_size(self, offset: int, header: bytes = b"") -> int:
        """Return the size in bytes of the object at `offset`, which starts with `header`."""
        if len(header) < _HEADER_BYTES:
            header = self.peek(offset, _HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")
        if array_type := _UNCOMPRESSED_TYPES.get(header[:_TOKEN_BYTES]):
            dtype, axis_count = array_type
            row_count, column_count = struct.unpack_from("<xIxI", header, _TOKEN_BYTES)
            value_count: int = row_count if axis_count == 1 else row_count * column_count
            return _TOKEN_BYTES + axis_count * _AXIS_SIZE_BYTES + value_count * dtype.itemsize
        for token, (column_bytes, value_bytes) in _COMPRESSED_TYPES.items():
            if header.startswith(token):
                row_count, column_count = struct.unpack_from("<8xII", header, len(token))
                return int(
                    len(token) + 16 + column_count * (column_bytes + row_count * value_bytes)
                )
        if header.startswith(b"RIFF"):
            return 8 + int.from_bytes(header[4:8], "little")
        self.require_unchanged()
        if not header.lstrip().startswith(b"["):
            raise InputError(
                f"{self.path}, byte {offset}, is not a Kaldi vector, matrix or WAV file; pickled "
                "entries are never loaded"
            )
        position = offset
        while (text := self.peek(position, _TEXT_BLOCK_BYTES)) and b"]" not in text:
            position += len(text)
        # Without a closing bracket the size extends past the file, which callers report.
        return position - offset + (text.find(b"]") + 1 or 1)


def gather_vectors(
    open_ark: Callable[[int], ArkFile], ark_indices: Indices, offsets: Indices
) -> Array | None:
    """Stack vectors from several arks, or return None unless they are binary and of one length."""
    if not np.ptp(ark_indices):
        return open_ark(int(ark_indices[0])).read_vectors(offsets)
    order = np.argsort(ark_indices, kind="stable")
    blocks: list[Array] = []
    for rows in np.split(order, np.flatnonzero(np.diff(ark_indices[order])) + 1):
        block = open_ark(int(ark_indices[rows[0]])).read_vectors(offsets[rows])
        if block is None or (blocks and block.shape[1] != blocks[0].shape[1]):
            return None
        blocks.append(block)
    return np.concatenate(blocks)[np.argsort(order)]


def is_binary_array(data: bytes) -> bool:
    """Return whether `data` starts with a binary Kaldi vector or matrix."""
    return data.startswith((*_UNCOMPRESSED_TYPES, *_COMPRESSED_TYPES))


def parse_array(data: bytes) -> Array:
    """Parse one Kaldi vector or matrix, in binary form or as text in brackets."""
    try:
        if array_type := _UNCOMPRESSED_TYPES.get(data[:_TOKEN_BYTES]):
            dtype, axis_count = array_type
            shape = struct.unpack_from("<" + "xI" * axis_count, data, _TOKEN_BYTES)
            offset = _TOKEN_BYTES + axis_count * _AXIS_SIZE_BYTES
            return np.frombuffer(data, dtype, offset=offset).reshape(shape)
        with np.errstate(all="ignore"):  # Callers reject values that are not finite.
            return _decompress_matrix(data) if is_binary_array(data) else _parse_text_array(data)
    except ModuleNotFoundError:
        raise InputError("is compressed, which needs kaldiio; run `pip install kaldiio`") from None
    except AssertionError, MemoryError, OverflowError, ValueError, struct.error:
        raise InputError(_CORRUPT_MESSAGE) from None


def _parse_text_array(data: bytes) -> Array:
    # kaldiio is not used, because it parses an array as integers if its first value has no point.
    lines = data.strip().splitlines()
    rows = [row for line in lines if (row := line.translate(None, b"[]").split())]
    return np.array(rows[0] if len(lines) == 1 and rows else rows, dtype=np.float32)


def _decompress_matrix(data: bytes) -> Array:
    from kaldiio.matio import read_matrix_or_vector

    matrix: Array = read_matrix_or_vector(io.BytesIO(data))
    return matrix


def _get_vector_dtype(header: bytes) -> np.dtype[Any] | None:
    """Return the dtype of a binary vector, or None for any other object."""
    dtype, axis_count = _UNCOMPRESSED_TYPES.get(header[:_TOKEN_BYTES], (None, 0))
    return dtype if axis_count == 1 else None
