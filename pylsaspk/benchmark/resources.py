"""Measurement of CPU time and memory, and a description of the machine and its software."""

import platform
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from pylsaspk.core.version import __version__

MEMORY_SAMPLE_INTERVAL_SECONDS = 0.01
_LIBRARIES = ("numba", "numpy", "scipy", "soundfile", "soxr")


@dataclass
class ResourceUsage:
    """The CPU time of all threads, the elapsed time, and the process's peak resident memory."""

    cpu_seconds: float | None = None
    wall_seconds: float | None = None
    peak_memory_mb: float | None = None


@contextmanager
def measure_resources() -> Iterator[ResourceUsage]:
    """Yield a `ResourceUsage` that is filled in when the context exits.

    Memory is sampled, because the peak that the operating system keeps covers the whole process
    lifetime and cannot be reset portably.
    """
    usage, process, is_finished = ResourceUsage(), psutil.Process(), threading.Event()
    peak_bytes = 0

    def sample_memory() -> None:
        nonlocal peak_bytes
        while not is_finished.wait(MEMORY_SAMPLE_INTERVAL_SECONDS):
            peak_bytes = max(peak_bytes, process.memory_info().rss)

    sampler = threading.Thread(target=sample_memory, daemon=True)
    sampler.start()
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    try:
        yield usage
    finally:
        usage.cpu_seconds = round(time.process_time() - cpu_start, 4)
        usage.wall_seconds = round(time.perf_counter() - wall_start, 4)
        is_finished.set()
        sampler.join()
        usage.peak_memory_mb = round(max(peak_bytes, process.memory_info().rss) / 1e6, 1)


def describe_environment() -> dict[str, Any]:
    """Return the software versions, the CPU model and the operating system."""
    versions = {"pylsaspk": __version__, "python": platform.python_version()}
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    return {
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "cpu": model[1] if model else platform.processor() or platform.machine(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
