"""The library inside a host program: pools, forks, BLAS settings and imports."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import pylsaspk
from pylsaspk.core import progress
from tests.synthetic import compute_score_matrix, get_enrolled_models, make_corpus_for_method

POOLS = {
    "threads": ThreadPoolExecutor,
    "fork": partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork")),
    "spawn": partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
}


@pytest.mark.parametrize("pool", POOLS)
def test_pool_workers_give_scores_of_parent(pool):
    jobs = [
        (get_enrolled_models(m), make_corpus_for_method(m).tests * 8)
        for m in ("idiolect", "passphrase", "vectors")
    ]
    expected = [compute_score_matrix(*job, workers=2) for job in jobs]
    with POOLS[pool](2) as executor:
        futures = [executor.submit(compute_score_matrix, *job, workers=2) for job in jobs * 2]
        for future, table in zip(futures, expected * 2, strict=True):
            assert_array_equal(future.result(timeout=300), table)


def test_enroll_leaves_blas_threads_unchanged():
    pool_states = []

    def record_pools(label, total):
        pool_states.append(threadpool_info())
        return nullcontext(lambda steps: None)

    speakers = {name: [np.eye(3)[k]] for k, name in enumerate("abc")}
    pylsaspk.enroll(speakers, method="vectors")  # This may load another BLAS.
    with threadpool_limits(2), progress.set_progress_listener(record_pools):
        before = threadpool_info()
        pylsaspk.enroll(speakers, method="vectors", workers=2)
        assert pool_states
        assert all(during == before for during in [*pool_states, threadpool_info()])


def run_python(code, **keywords):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **keywords)
    assert not run.returncode, run.stderr
    return run.stdout.strip()


def test_kernels_run_without_writable_cache(tmp_path):
    # Root ignores permissions, so plain files take the place of the cache directories.
    package = tmp_path / "pylsaspk"
    shutil.copytree(
        Path(pylsaspk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    code = (
        "import pylsaspk as p; print(p.similarity.pairs([[3, 4]], [[6, 8]], [0], [0]), p.__path__)"
    )
    assert run_python(code, cwd=tmp_path, env=os.environ | blocked) == f"[1.] {[str(package)]}"


def test_import_loads_no_slow_library():
    code = "import sys, pylsaspk.cli.main; print({'numpy', 'rich'} & set(sys.modules))"
    assert run_python(code) == "set()"
    slow_modules = {"matplotlib", "numba", "polars", "scipy", "sklearn"}
    code = "import sys; from pylsaspk import dtw, enroll, load; "
    code += f"print({slow_modules} & set(sys.modules))"
    assert run_python(code) == "set()"


FORK_AFTER_POLARS = """
import os, polars as pl
pl.DataFrame({"model": ["a"], "test": ["b"]}).write_parquet("trials.parquet")
if os.fork():
    os.wait()
else:
    import signal, numpy as np, pylsaspk
    signal.alarm(100)
    vectors = {"a": np.array([1.0, 0.0]), "b": np.array([3.0, 4.0])}
    models = pylsaspk.enroll({"a": [vectors["a"]]}, method="vectors")
    try:
        pylsaspk.score_trials(models, vectors, "trials.parquet")
    except pylsaspk.InputError as error:
        print(error)
"""


def test_fork_after_polars_raises_and_does_not_hang(tmp_path):
    assert "spawn" in run_python(FORK_AFTER_POLARS, cwd=tmp_path)
