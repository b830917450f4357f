"""The `comparison` fixture, which times a case and its baselines, and the table of speedups."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from benches.corpora import link_substitute_corpora
from pylsaspk.kernels._native import simd

# On a busy machine, PYLSASPK_BENCH_CLOCK=process_time times single-threaded cases more steadily.
CLOCK: Callable[[], float] = getattr(time, os.environ.get("PYLSASPK_BENCH_CLOCK", "perf_counter"))
SECONDS_PER_IMPLEMENTATION = 0.3
MIN_ROUND_COUNT, MAX_ROUND_COUNT = 3, 10_000
TABLE_ROWS = pytest.StashKey[list[str]]()
SYNTHETIC_CORPORA = pytest.StashKey[list[str]]()


def measure_best_time(call: Callable[[], Any]) -> float:
    """Return the shortest time in seconds of the calls that fit `SECONDS_PER_IMPLEMENTATION`."""
    durations: list[float] = []
    total_seconds = 0.0
    while total_seconds < SECONDS_PER_IMPLEMENTATION and len(durations) < MAX_ROUND_COUNT:
        start = CLOCK()
        call()
        durations.append(CLOCK() - start)
        total_seconds += durations[-1]
    return min(durations)


@dataclass
class BaselineComparison:
    """One case's `benchmark` fixture and name, and the rows of the final table."""

    benchmark: Any
    case: str
    rows: list[str]

    def run(
        self,
        implementation: Callable[[], Any],
        baselines: Mapping[str, Callable[[], Any]],
        *,
        assert_equal: Callable[[Any, Any], object],
        target: float | None = None,
    ) -> None:
        """Check ``assert_equal(result, baseline_result)``, then time every implementation.

        `target` is the intended speedup over the fastest baseline. A lower speedup is marked in
        the table, and does not fail the test.
        """
        result = implementation()
        for baseline in baselines.values():
            assert_equal(result, baseline())
        # Timing it before and after the baselines reduces the effect of a varying machine load.
        initial_seconds = measure_best_time(implementation)
        baseline_seconds, name = min((measure_best_time(f), key) for key, f in baselines.items())
        seconds = self._record_rounds(implementation, initial_seconds)
        speedup = baseline_seconds / seconds
        self.benchmark.extra_info.update(baseline=name, speedup=speedup, target=target)
        status = "" if target is None else f"  target {target:g}x{' MISSED' * (speedup < target)}"
        self.add_row(f"{seconds * 1e3:10.3f} ms {speedup:7.2f}x {name}{status}")

    def measure_time(self, call: Callable[[], Any]) -> float:
        """Record pytest-benchmark rounds of a case without baselines, and return its best time."""
        return self._record_rounds(call, measure_best_time(call))

    def report_time(self, call: Callable[[], Any], note: str = "") -> None:
        """Add a row with the result of `measure_time`."""
        self.add_row(f"{self.measure_time(call) * 1e3:10.3f} ms {note}")

    def record_results[T](self, call: Callable[[], T]) -> list[T]:
        """Record a few rounds of a call that measures itself, and return the result of each."""
        results: list[T] = []
        self.benchmark.pedantic(lambda: results.append(call()), rounds=MIN_ROUND_COUNT)
        return results

    def _record_rounds(self, call: Callable[[], Any], initial_seconds: float) -> float:
        round_count = int(SECONDS_PER_IMPLEMENTATION / max(initial_seconds, 1e-9))
        self.benchmark.pedantic(
            call, rounds=min(max(round_count, MIN_ROUND_COUNT), MAX_ROUND_COUNT)
        )
        if self.benchmark.disabled:
            return initial_seconds
        return min(initial_seconds, self.benchmark.stats["min"])

    def add_row(self, text: str) -> None:
        """Add a row for this case to the final table."""
        self.rows.append(f"{self.case:<52}{text}")


@pytest.fixture
def comparison(benchmark: Any, request: pytest.FixtureRequest) -> Iterator[BaselineComparison]:
    rows = request.config.stash.setdefault(TABLE_ROWS, [])
    with threadpool_limits(1):
        yield BaselineComparison(benchmark, request.node.name.removeprefix("test_"), rows)


@pytest.fixture(scope="package", autouse=True)
def substitute_corpora(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    """If PYLSASPK_DATA is not set, point it at prepared tasks and synthetic corpora."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("PYLSASPK_DATA"):
            directory = tmp_path_factory.mktemp("corpora")
            cache_directory = pytestconfig.cache.mkdir("synthetic_corpora")
            synthetic_names = link_substitute_corpora(directory, cache_directory)
            pytestconfig.stash[SYNTHETIC_CORPORA] = synthetic_names
            patch.setenv("PYLSASPK_DATA", str(directory))
        yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "large: a slow case, which `make bench` omits by default")


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    terminalreporter.section(
        f"speedup over the fastest baseline; SIMD {simd.active()}, BLAS {kernels}"
    )
    for row in config.stash.get(TABLE_ROWS, []):
        terminalreporter.line(row)
    if synthetic_names := config.stash.get(SYNTHETIC_CORPORA, []):
        terminalreporter.line(f"Synthetic data replaced the corpora {', '.join(synthetic_names)}.")
