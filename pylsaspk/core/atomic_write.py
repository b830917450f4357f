"""Atomic writes, and checks that an output does not overwrite an input."""

import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from pylsaspk.core.errors import InputError

_ACL_ATTRIBUTE = "system.posix_acl_access"
#: A smaller file is synced once, and stays in the page cache.
_MIN_BACKGROUND_SYNC_BYTES = 1 << 25


class MultiFileInput(Protocol):
    """An input that is read from several files, such as a corpus."""

    def files(self) -> Iterable[Path]: ...


def require_writable(
    *outputs: Path | None, sources: Iterable[Path | MultiFileInput | None] = ()
) -> None:
    """Raise `InputError` if an output is unwritable, is repeated, or is one of `sources`.

    Call it before a long computation. Files are compared by inode, so links are detected.
    """
    output_paths = [path for path in outputs if path and not is_stream(path)]
    outputs_by_file_id: dict[object, Path] = {}
    for path in output_paths:
        if path.is_dir():
            raise InputError(f"{path} is a directory; the output must be a file")
        if not (directory := path.resolve().parent).is_dir():
            raise InputError(
                f"cannot write {path}: the directory {path.parent} does not exist; create it"
            )
        if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path} or its directory is read-only; write to another file")
        file_id = _get_file_id(path) or path.resolve()
        if file_id in outputs_by_file_id:
            raise InputError(f"{path} is used for two outputs; give each its own file")
        outputs_by_file_id[file_id] = path
    # Only an existing output can be an input, and listing a corpus may take a million `stat` calls.
    if not any(map(Path.exists, output_paths)):
        return
    for source in (source for source in sources if source is not None):
        for input_path in [source] if isinstance(source, Path) else source.files():
            if output := outputs_by_file_id.get(_get_file_id(input_path)):
                raise InputError(f"{output} is also an input; write to another file")


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers, or None if there is no such file. `-` is stdin."""
    try:
        status = os.fstat(0) if str(path) == "-" else path.stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, device or open descriptor, which cannot be replaced."""
    return _parse_descriptor(path) is not None or (
        path.exists() and not (path.is_file() or path.is_dir())
    )


def _parse_descriptor(path: Path) -> int | None:
    """Return the output descriptor that a path such as `-` or `/dev/fd/3` refers to."""
    if str(path.parent) in ("/dev/fd", "/proc/self/fd") and path.name.isdecimal():
        return int(path.name)
    return {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


@contextmanager
def write_atomically(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the context exits without an exception.

    An existing file keeps its owner and permissions. A new file has mode 0600 if `private` is true.
    A pipe or device is written directly.
    """
    require_writable(path)
    if is_stream(path):
        descriptor = _parse_descriptor(path)
        with (
            path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream
        ):
            yield stream
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    mode = 0o600 if private or path.exists() else 0o666
    try:
        anonymous_descriptor = _open_anonymous_file(path.parent, mode)
        descriptor = anonymous_descriptor or os.open(
            temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode
        )
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
            if anonymous_descriptor:
                # `src_dir_fd` is unused, but makes Python call linkat() with AT_SYMLINK_FOLLOW.
                os.link(f"/proc/self/fd/{descriptor}", temporary_path, src_dir_fd=descriptor)
            if path.exists():
                _copy_permissions(path, descriptor)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def sync_in_background(file: BinaryIO) -> Iterator[Callable[[], None]]:
    """Yield a function that starts to sync what has been written, so the last fsync waits less.

    Starting the writeback alone would not do, as the device has a write cache of its own.
    """
    from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import for `--help`.

    descriptor = file.fileno()
    is_regular_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    pending: list[Future[None]] = []

    def sync_file() -> None:
        os.fsync(descriptor)
        if hasattr(os, "posix_fadvise"):  # Later writes then reuse the pages, which is faster.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def start_sync() -> None:
        if pending and pending[0].done():
            pending.pop().result()  # The system reports a write error to one fsync only.
        if is_regular_file and not pending and file.tell() >= _MIN_BACKGROUND_SYNC_BYTES:
            pending.append(executor.submit(sync_file))

    with ThreadPoolExecutor(1) as executor:
        yield start_sync
        for future in pending:
            future.result()


def _open_anonymous_file(directory: Path, mode: int) -> int | None:
    """Open an O_TMPFILE file, which a killed process cannot leave behind. None if unsupported."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(directory, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _copy_permissions(source: Path, descriptor: int) -> None:
    """Copy the owner, group, mode and ACL of `source` to an open file, as far as is permitted."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.fchown(descriptor, -1, status.st_gid)
    except OSError:
        # The file has a different group, which must get no more access than other users have.
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError, AttributeError):
        os.setxattr(descriptor, _ACL_ATTRIBUTE, os.getxattr(source, _ACL_ATTRIBUTE))
    with suppress(OSError):
        os.fchmod(descriptor, mode)
        os.fchown(descriptor, status.st_uid, -1)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files of killed writers of `path`. The caller must hold its lock."""
    for temporary_path in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        temporary_path.unlink(missing_ok=True)
