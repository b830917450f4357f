"""Tables on standard output; messages and progress bars on standard error."""

import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pylsaspk.core.progress import ProgressCallback, ProgressListener
from pylsaspk.files.escaping import escape_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress

#: A task gets a progress bar once it has run this long.
PROGRESS_DELAY_SECONDS = 0.3


def print_message(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, without wrapping or truncation, so that programs can parse them."""
    from rich.cells import cell_len

    table = [
        [escape_control_characters(cell) for cell in row]
        for row in ([header, *rows] if header else rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (cell + " " * (w - cell_len(cell)) for cell, w in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())


def make_progress_listener() -> ProgressListener:
    """Return a listener that draws a bar for each long task, if standard error is a terminal."""
    display: list[Progress] = []
    lock = threading.Lock()

    @contextmanager
    def show_bar(label: str, total: int | None) -> Iterator[ProgressCallback]:
        if not sys.stderr.isatty():
            yield lambda steps: None
            return
        with lock:
            if not display:
                display.append(_create_display())
            progress = display[0]
            task = progress.add_task(label, total=total)
            progress.start()
        try:
            yield lambda steps: progress.advance(task, steps)
        finally:
            with lock:
                progress.remove_task(task)
                if not progress.tasks:
                    progress.stop()

    return show_bar


def _create_display() -> Progress:
    from rich import progress
    from rich.console import Console, RenderableType

    class DelayedProgress(progress.Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            tasks = [task for task in self.tasks if (task.elapsed or 0) > PROGRESS_DELAY_SECONDS]
            yield self.make_tasks_table(tasks)

    return DelayedProgress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(file=sys.stderr),
        redirect_stdout=False,
        transient=True,
    )
