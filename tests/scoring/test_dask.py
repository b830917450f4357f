import time
from functools import partial
from threading import Thread

import pytest
from distributed import LocalCluster

from pylsaspk import InputError
from pylsaspk.scoring.executors import connect_to_dask
from tests.scoring.trial_case import (
    BLOCK_COUNT,
    InstrumentedModels,
    kill_process_once,
)

CLUSTER_OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def test_dask_run_with_killed_worker_matches_single_run(case, tmp_path):
    case.score_trials(tmp_path / "single")
    models = InstrumentedModels(case.models, partial(kill_process_once, tmp_path / "killed"))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster,
        connect_to_dask(cluster.scheduler_address) as (executor, threads),
    ):
        case.score_trials(tmp_path / "dask", models, executor=executor, shards=threads)
    assert (tmp_path / "killed").exists()
    assert (tmp_path / "dask").read_bytes() == (tmp_path / "single").read_bytes()


def test_dask_run_with_lost_scheduler_raises_and_resumes(case, tmp_path):
    flag_path = tmp_path / "waiting"
    models = InstrumentedModels(case.models, partial(signal_and_sleep, flag_path))
    with LocalCluster(n_workers=1, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster:
        closer = Thread(target=close_on_signal, args=(flag_path, cluster), daemon=True)
        closer.start()
        with (
            pytest.raises(InputError, match="lost the Dask scheduler"),
            connect_to_dask(cluster.scheduler_address) as (executor, _),
        ):
            case.score_trials(tmp_path / "out", models, executor=executor, shards=1)
        closer.join()
    models = InstrumentedModels(case.models)
    case.score_trials(tmp_path / "out", models)
    assert models.score_call_count == BLOCK_COUNT - 2


def signal_and_sleep(flag_path):
    flag_path.touch()
    time.sleep(100)


def close_on_signal(flag_path, cluster):
    while not flag_path.exists():
        time.sleep(0.05)
    cluster.close()
