"""Progress reporting. Long operations report here, and the command line draws progress bars."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

#: Adds a number of completed steps to an operation. Any thread may call it.
type ProgressCallback = Callable[[int], None]
#: Takes an operation's label and total step count, if known, and tracks it inside a context.
type ProgressListener = Callable[[str, int | None], AbstractContextManager[ProgressCallback]]

_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def track_progress(
    label: str, total: int | None = None
) -> AbstractContextManager[ProgressCallback]:
    """Track an operation of `total` steps in a context that yields ``advance(step_count)``."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda step_count: None)


@contextmanager
def set_progress_listener(listener: ProgressListener) -> Iterator[None]:
    """Send the progress of the operations inside this context to `listener`."""
    with _listener.set(listener):
        yield
