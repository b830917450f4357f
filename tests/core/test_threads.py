import threading
from contextlib import nullcontext
from functools import partial

import pytest
from numpy.testing import assert_array_equal

from pylsaspk import InputError
from pylsaspk.core import cpu_count, progress, threads
from pylsaspk.core.batch import Batch


@pytest.mark.parametrize("workers", [1, 3, None])
def test_driver_returns_results_in_chunk_order(workers):
    assert threads.map_chunks(lambda k: k * k, range(50), workers) == [k * k for k in range(50)]


def test_driver_runs_chunks_concurrently():
    both_running = threading.Barrier(2, timeout=30)
    assert sorted(threads.map_chunks(lambda _: both_running.wait(), range(2), 2)) == [0, 1]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_driver_cancels_remaining_chunks_after_exception(error):
    started = []

    def run_task(chunk):
        started.append(chunk)
        if chunk == 0:
            raise error
        threading.Event().wait(0.001)

    with pytest.raises(error):
        threads.map_chunks(run_task, range(100_000), 2)
    assert len(started) < 100_000


def test_driver_runs_nested_call_on_one_thread():
    def run_task(_):
        return set(threads.map_chunks(lambda _: threading.get_ident(), range(8), 4))

    assert all(len(idents) == 1 for idents in threads.map_chunks(run_task, range(4), 2))


def test_driver_reports_progress_for_many_chunks():
    steps = []
    with progress.set_progress_listener(lambda label, total: nullcontext(steps.append)):
        threads.map_chunks(str, range(100), 2)
    assert sum(steps) == 100


def test_count_workers_defaults_to_python_cpu_count(monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "7")
    assert (threads.count_workers(None), threads.count_workers(3)) == (7, 3)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/c", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, 1),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_count_workers_is_limited_by_cgroup_quota(tmp_path, monkeypatch, groups, files, expected):
    cgroup_files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (cgroup_files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.delenv("PYTHON_CPU_COUNT", raising=False)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr(cpu_count, "read_cpu_quotas", partial(cpu_count.read_cpu_quotas, tmp_path))
    assert threads.count_workers(None) == expected


@pytest.mark.parametrize("workers", [0, -2, 1.5, "2"])
def test_driver_rejects_invalid_worker_count(workers):
    with pytest.raises(InputError, match="workers"):
        threads.map_chunks(str, [], workers)


def test_split_range_by_cost_covers_each_index_once(rng):
    costs = rng.integers(0, 30, 200)
    spans = threads.split_range_by_cost(costs, 20)
    assert [k for span in spans for k in range(200)[span]] == list(range(200))
    assert max(costs[span][1:].sum() for span in spans) <= 20


@pytest.mark.parametrize(
    ("count", "lengths"), [(0, []), (10, [10]), (90, [45, 45]), (250, [63, 63, 63, 61])]
)
def test_split_range_evenly_balances_slices_above_minimum_length(count, lengths):
    assert [span.stop - span.start for span in threads.split_range_evenly(count, 100, 2)] == lengths


def test_timed_lock_lets_second_thread_proceed_after_timeout():
    lock, barrier = threads.TimedLock(), threading.Barrier(2, timeout=30)
    results = threads.map_chunks(
        lambda chunk: lock.run_task(lambda _: barrier.wait(), chunk), "ab", 2
    )
    assert sorted(results) == [0, 1]


@pytest.mark.parametrize("row_count", [0, 3, 50])
@pytest.mark.parametrize("has_costs", [False, True])
def test_map_row_chunks_concatenates_results_in_order(rng, row_count, has_costs):
    values = rng.random((row_count, 2))
    rows = rng.integers(1, 9, row_count) if has_costs else row_count
    assert_array_equal(threads.map_row_chunks(lambda s: -values[s], rows, 7, 2), -values)
    batch = threads.map_row_chunks(lambda s: Batch(values=values[s]), rows, 7, 2)
    assert_array_equal(batch["values"], values)


def test_consume_in_background_keeps_order_and_propagates_errors():
    consumed = []
    threads.consume_in_background(consumed.append, range(20))
    assert consumed == list(range(20))
    with pytest.raises(ZeroDivisionError):
        threads.consume_in_background(lambda block: 1 / block, [1, 0])
