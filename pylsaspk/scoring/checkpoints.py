"""On-disk state of a run: the work directory beside the output, and the checksummed record files.

Checkpoints and shard files are both record files. A record is its payload's size, a CRC-32 and the
payload. Reading needs only a byte offset, so `merge` keeps no file open however many shards it has.
"""

import os
import shutil
import struct
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.atomic_write import is_stream
from pylsaspk.core.errors import InputError
from pylsaspk.core.locks import lock_output

_RECORD_HEADER = struct.Struct("<QI")


class CorruptFileError(InputError):
    """A record is truncated or does not match its checksum."""


def write_record(file: BinaryIO, payload: Buffer) -> None:
    file.write(_RECORD_HEADER.pack(memoryview(payload).nbytes, _compute_checksum(payload)))
    file.write(payload)


def _compute_checksum(payload: Buffer) -> int:
    # With a nonzero initial value, zeroed disk blocks are not valid empty records.
    return zlib.crc32(payload, 1)


@dataclass
class RecordReader:
    """Reads the records of a file in order, opening the file for each."""

    path: Path
    offset: int = 0

    def read_record(self) -> bytes:
        """Return the next payload, or raise `CorruptFileError`."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            if len(header := file.read(_RECORD_HEADER.size)) == _RECORD_HEADER.size:
                size, checksum = _RECORD_HEADER.unpack(header)
                self.offset += _RECORD_HEADER.size + size
                if self.offset <= os.fstat(file.fileno()).st_size:
                    payload = file.read(size)
                    if _compute_checksum(payload) == checksum:
                        return payload
        raise CorruptFileError(
            f"{self.path} is corrupt, truncated or not a file from this release's `score --shard`; "
            "run that shard again"
        )


def write_checkpoint(path: Path, numbers: Floats) -> None:
    """Write a block's numbers without fsync: a corrupt checkpoint is detected and recomputed."""
    temporary_path = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary_path.open("wb") as file:
            write_record(file, numbers.ravel().data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_checkpoint(path: Path) -> Floats:
    return np.frombuffer(RecordReader(path).read_record())


def is_valid_checkpoint(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except FileNotFoundError, CorruptFileError:
        return False
    return True


@dataclass(frozen=True)
class Workspace:
    #: Exists only during this run. Shards on other machines stop when it is deleted.
    temporary_directory: Path
    checkpoint_root: Path

    def create_checkpoint_directory(self, fingerprint: str) -> Path:
        """Return the directory for inputs with this `fingerprint`, and delete all others."""
        directory = self.checkpoint_root / fingerprint
        directory.mkdir(parents=True, exist_ok=True)
        for stale_directory in set(self.checkpoint_root.iterdir()) - {directory}:
            shutil.rmtree(stale_directory, ignore_errors=True)
        return directory


@contextmanager
def open_workspace(output_path: Path | None) -> Iterator[Workspace]:
    """Lock `output_path` and yield its workspace, which is kept only if a failed run can resume."""
    if output_path is None or is_stream(output_path):
        with TemporaryDirectory(prefix="pylsaspk-", ignore_cleanup_errors=True) as name:
            yield Workspace(Path(name), Path(name, "checkpoints"))
        return
    output_path = output_path.resolve()
    root = output_path.with_name(f".{output_path.name}.work")
    with lock_output(output_path, wait=False):
        root.mkdir(exist_ok=True)
        for stale_directory in root.glob("run-*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
        has_succeeded = False
        try:
            with TemporaryDirectory(prefix="run-", dir=root, ignore_cleanup_errors=True) as name:
                yield Workspace(Path(name), root / "checkpoints")
            has_succeeded = True
        finally:
            if has_succeeded or not any(root.glob("checkpoints/*/*")):
                shutil.rmtree(root, ignore_errors=True)
