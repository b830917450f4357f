"""Fork safety for Polars, whose thread pools do not exist in a forked child.

A child that submits work to a pool that its parent started blocks forever.
"""

import io
import os
import sys
import threading
import time
from functools import cache

from pylsaspk.core.errors import InputError

#: The probe is deadlocked if the process uses less than `MIN_CPU_SECONDS` in one poll interval.
POLL_INTERVAL_SECONDS = 2.0
MIN_CPU_SECONDS = 0.005
#: The timeout in poll intervals, for a process whose other threads keep using CPU time.
MAX_POLL_COUNT = 5


def require_polars_threads() -> None:
    """Raise `InputError` if Polars would deadlock in this process. Call before importing it."""
    if not _is_polars_usable(os.getpid()):
        raise InputError(
            "Polars would deadlock, because this process was forked from one that has used it; "
            'start processes with multiprocessing.get_context("spawn")'
        )


@cache
def _is_polars_usable(process_id: int) -> bool:
    """Run a probe on a daemon thread, since nothing records whether a parent used Polars."""
    if "polars" not in sys.modules:
        return True
    probe = threading.Thread(target=_use_thread_pools, daemon=True)
    probe.start()
    for _ in range(MAX_POLL_COUNT):
        cpu_start = time.process_time()
        probe.join(POLL_INTERVAL_SECONDS)
        if not probe.is_alive() or time.process_time() - cpu_start < MIN_CPU_SECONDS:
            break
    return not probe.is_alive()


def _use_thread_pools() -> None:
    """Write and stream a Parquet file, which uses Polars' compute, streaming and I/O pools."""
    import polars as pl

    buffer = io.BytesIO()
    pl.DataFrame({"value": [2, 0, 1]}).write_parquet(buffer)
    buffer.seek(0)
    list(pl.scan_parquet(buffer).sort("value").collect_batches())
