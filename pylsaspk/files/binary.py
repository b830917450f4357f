"""Random access to large binary files, from any thread or forked process."""

import gzip
import os
import shutil
import tempfile
import weakref
import zlib
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError

#: The limit on decompression. Embeddings and features compress by a factor below 5.
MAX_EXPANSION_RATIO = 100
#: Data up to this decompressed size is exempt from `MAX_EXPANSION_RATIO`.
_EXEMPT_BYTES = 1 << 25
#: A system call takes about as long as copying this many bytes.
_SYSTEM_CALL_COST_BYTES = 4096
_MAX_READ_BYTES = 1 << 28
_GZIP_BLOCK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


class BinaryFile:
    """A read-only file that is accessed with `pread`.

    It is not memory-mapped, because truncating a mapped file kills the process with SIGBUS. A pipe
    or a gzipped file is first copied to a temporary file.

    Args:
        path: The file to open or, if `stream` is given, its name for error messages.
        stream: An open file to read instead. It is closed.
    """

    def __init__(self, path: Path, stream: IO[bytes] | None = None) -> None:
        self.path = path
        with ExitStack() as stack:
            stream = stack.enter_context(stream or path.open("rb"))
            if not stream.seekable():
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
            stream.seek(0)
            if os.pread(stream.fileno(), 2, 0) == _GZIP_MAGIC:
                compressed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                _decompress_gzip(path, compressed, stream)
            self._descriptor = os.dup(stream.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._signature = self._get_signature()
        self.size = self._signature[0]

    def peek(self, offset: int, max_size: int) -> bytes:
        """Read up to `max_size` bytes, without checking for truncation or modification."""
        return os.pread(self._descriptor, max_size, min(offset, self.size))

    def read(self, offset: int, size: int) -> bytes:
        """Read exactly `size` bytes."""
        return self.read_ranges([offset], [size])[0]

    def read_ranges(self, offsets: list[int], sizes: list[int]) -> list[bytes]:
        """Read exactly ``sizes[k]`` bytes at each ``offsets[k]``."""
        is_in_bounds = (
            min(*offsets, *sizes) >= 0
            and max(map(int.__add__, offsets, sizes, strict=True)) <= self.size
        )
        blocks = (
            list(map(os.pread, repeat(self._descriptor), sizes, offsets)) if is_in_bounds else []
        )
        self._require_complete(list(map(len, blocks)) == sizes)
        return blocks

    def read_records(self, offsets: Indices, size: int) -> Array:
        """Read `size` bytes at each offset into a uint8 array of shape (len(offsets), size)."""
        start, extent = int(offsets.min()), int(np.ptp(offsets)) + size
        if extent <= min(len(offsets) * (size + _SYSTEM_CALL_COST_BYTES), _MAX_READ_BYTES):
            buffer = self._read_array(start, extent)
            if (np.diff(offsets) == size).all():
                return buffer.reshape(len(offsets), size)
            records: Array = sliding_window_view(buffer, size)[offsets - start]
            return records
        data = bytearray().join(self.read_ranges(offsets.tolist(), [size] * len(offsets)))
        return np.frombuffer(data, np.uint8).reshape(len(offsets), size)

    def _read_array(self, offset: int, size: int) -> Array:
        """Return the result of `read` as a writable array."""
        buffer = np.empty(size, np.uint8)
        is_complete = (
            0 <= offset < self.size and os.preadv(self._descriptor, [buffer], offset) == size
        )
        self._require_complete(is_complete)
        return buffer

    def _require_complete(self, is_complete: bool) -> None:
        self.require_unchanged()
        if not is_complete:
            raise InputError(f"{self.path} is corrupt or truncated; write it again")

    def require_unchanged(self) -> None:
        """Raise `InputError` if the file was modified after it was opened."""
        if self._get_signature() != self._signature:
            raise InputError(f"{self.path} was rewritten while it was open; open it again")

    def _get_signature(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


def require_bounded_expansion(path: Path, compressed_size: int, decompressed_size: int) -> None:
    """Raise `InputError` if the sizes, in bytes, exceed the limit on decompression."""
    if decompressed_size > max(_EXEMPT_BYTES, MAX_EXPANSION_RATIO * compressed_size):
        raise InputError(
            f"{path} exceeds the limit of {MAX_EXPANSION_RATIO}-fold expansion: "
            f"{compressed_size:,} bytes decompress to {decompressed_size:,}; if you trust the "
            "file, save it uncompressed"
        )


def _decompress_gzip(path: Path, source: IO[bytes], destination: IO[bytes]) -> None:
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as decompressor:
            while block := decompressor.read(_GZIP_BLOCK_BYTES):
                require_bounded_expansion(path, source.tell(), decompressor.tell())
                destination.write(block)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a corrupt gzip file ({error}); copy it again") from None
    destination.flush()
