"""A streaming map whose items each pass through a parallel stage between two ordered ones."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from threading import Event

from pylsaspk.core.cpu_count import count_available_cpus

#: The ordered stages leave too little work for more threads.
_MAX_THREAD_COUNT = 4


def map_in_stages[Item, Parsed, Result](
    items: Iterator[Item],
    parallel_stage: Callable[[Item], Parsed],
    ordered_stage: Callable[[Parsed], Result],
    iterates_on_workers: bool,
) -> Iterator[Result]:
    """Yield ``ordered_stage(parallel_stage(item))`` for each item, computing a few ahead.

    `ordered_stage` runs on one item at a time, in order. If `iterates_on_workers` is true, the
    thread that processes an item also takes it from `items`, so `items` must never block for long.
    """

    def process_item(
        source: Iterator[Item],
        may_read: Event,
        has_read: Event,
        previous: Future[list[Result]] | None,
    ) -> list[Result]:
        may_read.wait()
        try:
            taken = list(islice(source, 1))
        finally:
            has_read.set()
        parsed = list(map(parallel_stage, taken))
        if previous:
            previous.result()
        return list(map(ordered_stage, parsed))

    thread_count = min(count_available_cpus(), _MAX_THREAD_COUNT)
    pending: deque[Future[list[Result]]] = deque()
    has_read = Event()
    has_read.set()
    with ThreadPoolExecutor(thread_count) as executor:
        for index in count():
            source = items if iterates_on_workers else iter(list(islice(items, 1)))
            may_read, has_read = has_read, Event()
            previous = pending[-1] if pending else None
            pending.append(executor.submit(process_item, source, may_read, has_read, previous))
            if index >= 2 * thread_count:
                if not (results := pending.popleft().result()):
                    return
                yield from results
