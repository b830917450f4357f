"""The thread driver that all parallel code uses.

Kernels are serial and release the GIL. This module distributes chunks of work over threads that
exist for one call only, because OpenMP, Numba's `prange` and persistent thread pools deadlock after
`fork` or under concurrent calls.
"""

import concurrent.futures
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from pylsaspk.core import progress
from pylsaspk.core.arrays import Array
from pylsaspk.core.batch import Batch
from pylsaspk.core.cpu_count import count_available_cpus
from pylsaspk.core.errors import InputError

#: A call with fewer chunks is too short for a progress bar.
_MIN_CHUNKS_FOR_PROGRESS = 32

#: On a thread that is running a task, `errors` is the list of exceptions of the current call.
_thread_state = threading.local()


def count_workers(workers: int | None) -> int:
    """Return the thread count for `workers`, where None and -1 mean all available CPUs."""
    if workers is None or workers == -1:
        return count_available_cpus()
    if not isinstance(workers, (int, Integral)) or workers < 1:
        raise InputError(f"workers must be a positive integer or None, got {workers!r}")
    return int(workers)


def split_range(count: int, size: int) -> list[slice]:
    """Split ``range(count)`` into slices of length `size`. The last one may be shorter."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def split_range_evenly(count: int, size: int, workers: int | None) -> list[slice]:
    """Split ``range(count)`` into equal slices, with the same number for each worker.

    The slice length is at most `size`, and at least ``size // 8`` to amortize the overhead.
    """
    thread_count, size = count_workers(workers), max(1, size)
    chunk_count = thread_count * math.ceil(count / size / thread_count) or 1
    return split_range(count, max(math.ceil(count / chunk_count), size // 8))


def split_range_by_cost(costs: Array, budget: float) -> list[slice]:
    """Split ``range(len(costs))`` into non-empty slices whose costs each sum to about `budget`."""
    chunk_indices = np.cumsum(costs, dtype=np.float64) // budget
    boundaries = [0, *(np.flatnonzero(np.diff(chunk_indices)) + 1).tolist(), len(costs)]
    return [slice(start, stop) for start, stop in pairwise(boundaries) if stop > start]


def map_chunks[Chunk, Result](
    task: Callable[[Chunk], Result], chunks: Sequence[Chunk], workers: int | None
) -> list[Result]:
    """Return ``[task(chunk) for chunk in chunks]``, computed on up to `workers` threads.

    The calling thread is one of them. An exception or Ctrl-C stops each thread after its current
    chunk, so a chunk should take 10 to 50 ms. A nested call runs serially on its own thread.
    """
    if len(chunks) < _MIN_CHUNKS_FOR_PROGRESS:
        return _run_chunks(task, chunks, workers)
    with progress.track_progress("Computing", len(chunks)) as advance:

        def run_and_advance(chunk: Chunk) -> Result:
            result = task(chunk)
            advance(1)
            return result

        return _run_chunks(run_and_advance, chunks, workers)


def map_row_chunks[Rows: (Array, Batch)](
    task: Callable[[slice], Rows], rows: int | Array, chunk_size: int, workers: int | None
) -> Rows:
    """Apply `task` to consecutive slices of rows in parallel, and concatenate its results.

    The slices do not depend on `workers`. If there are no rows, `task` gets one empty slice.

    Args:
        task: Returns an array or a `Batch` for a slice of rows.
        rows: The row count, or an array with the cost of each row.
        chunk_size: The number of rows in a slice or, with costs, their approximate total cost.
        workers: The maximum thread count. None means all available CPUs.
    """
    split_rows: Any = split_range_by_cost if isinstance(rows, np.ndarray) else split_range
    results: Any = map_chunks(task, split_rows(rows, chunk_size) or [slice(0, 0)], workers)
    concatenate: Any = Batch.concatenate if isinstance(results[0], Batch) else np.concatenate
    concatenated: Rows = results[0] if len(results) == 1 else concatenate(results)
    return concatenated


def consume_in_background[Block](
    consume: Callable[[Block], object], blocks: Iterable[Block]
) -> None:
    """Call `consume` on each block in order, on a second thread, while the next one is produced.

    `blocks` is iterated on the calling thread, which receives Ctrl-C.
    """
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        pending: concurrent.futures.Future[object] | None = None
        for block in blocks:
            if pending:
                pending.result()
            pending = executor.submit(consume, block)
        if pending:
            pending.result()


class TimedLock:
    """A lock with a timeout, which serializes work that consists of Python and short system calls.

    Two threads that read small files contend for the GIL and take twice as long as one. With this
    lock, one thread reads while the others run kernels. After the timeout a thread proceeds without
    the lock, so slow disks and decoders still run concurrently.
    """

    _TIMEOUT_SECONDS = 0.005

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def run_task[Chunk, Result](self, task: Callable[[Chunk], Result], chunk: Chunk) -> Result:
        """Return ``task(chunk)``, holding the lock if it is acquired before the timeout."""
        is_acquired = self._lock.acquire(timeout=self._TIMEOUT_SECONDS)
        try:
            return task(chunk)
        finally:
            if is_acquired:
                self._lock.release()


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if another thread of this call has failed. Long tasks poll this."""
    if getattr(_thread_state, "errors", None):
        raise concurrent.futures.CancelledError


def _run_chunks[Chunk, Result](
    task: Callable[[Chunk], Result], chunks: Sequence[Chunk], workers: int | None
) -> list[Result]:
    thread_count = min(count_workers(workers), len(chunks))
    if thread_count > 1 and getattr(_thread_state, "errors", None) is None:
        return _run_on_threads(task, chunks, thread_count)
    results = []
    for chunk in chunks:
        raise_if_cancelled()
        results.append(task(chunk))
    return results


def _run_on_threads[Chunk, Result](
    task: Callable[[Chunk], Result], chunks: Sequence[Chunk], thread_count: int
) -> list[Result]:
    results: list[Any] = [None] * len(chunks)
    errors: list[BaseException] = []
    pending_indices = iter(range(len(chunks)))

    def process_chunks() -> None:
        _thread_state.errors = errors
        try:
            for index in pending_indices:
                if errors:
                    break
                results[index] = task(chunks[index])
        except BaseException as error:
            errors.append(error)
        finally:
            _thread_state.errors = None

    threads = [threading.Thread(target=process_chunks, daemon=True) for _ in range(1, thread_count)]
    try:
        for thread in threads:
            thread.start()
        process_chunks()
        for thread in threads:
            thread.join()
    except BaseException as interrupt:
        errors.append(interrupt)
        raise
    if errors:
        raise errors[0]
    return results
