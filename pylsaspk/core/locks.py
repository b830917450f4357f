"""An exclusive lock on an output file, across threads and processes."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pylsaspk.core.atomic_write import is_stream, remove_temporary_files, require_writable
from pylsaspk.core.errors import InputError

#: A soft lock can outlive a killed process, so waiting for one has a timeout.
_SOFT_LOCK_TIMEOUT_SECONDS = 300
_LOCKS_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def lock_output(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the write lock of `path`, and remove the temporary files of killed writers.

    Hold it from reading a file until replacing it. The lock is reentrant, is not inherited by a
    forked child, and is released when the process exits for any reason. If another writer holds
    it and `wait` is false, raise `InputError`.
    """
    require_writable(path)
    if is_stream(path):
        yield
        return
    from filelock import FileLock, SoftFileLock, Timeout

    target = path.resolve()
    lock_path, soft_lock_path = (target.with_name(f".{target.name}.{s}") for s in ("lock", "busy"))
    with ExitStack() as stack:
        # The mode lets the other users of the directory wait on the same file.
        lock = FileLock(lock_path, mode=0o666, is_singleton=True, fallback_to_soft=False)
        try:
            stack.enter_context(lock.acquire(blocking=wait))
            if lock.lock_counter == 1:
                # A waiter that then locks the unlinked file detects that, and retries.
                stack.callback(lock_path.unlink, missing_ok=True)
        except Timeout:
            raise InputError(
                f"another run is writing {path}; wait for it or choose another output"
            ) from None
        except OSError as error:
            if error.errno not in _LOCKS_UNSUPPORTED:
                raise
            lock_path.unlink(missing_ok=True)
            # A job that does not wait must be resumable, which a stale soft lock would prevent.
            if wait:
                soft_lock = SoftFileLock(soft_lock_path, is_singleton=True)
                try:
                    stack.enter_context(soft_lock.acquire(_SOFT_LOCK_TIMEOUT_SECONDS))
                except Timeout:
                    raise InputError(
                        f"another command holds {soft_lock_path}; if none is running, delete it"
                    ) from None
        remove_temporary_files(target)
        yield
