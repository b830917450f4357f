import multiprocessing
import resource
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from pylsaspk import InputError
from pylsaspk.scoring import encoded_trials
from tests.core.test_atomic import refuse_locks
from tests.scoring.trial_case import (
    BLOCK_COUNT,
    BLOCK_SIZE,
    InstrumentedModels,
    flip_bit,
    kill_process_once,
)

SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/scores").write_text("earlier")
    return tmp_path / "results/scores"


def interrupt_run(case, out, **options):
    with pytest.raises(KeyboardInterrupt):
        case.score_trials(
            out,
            InstrumentedModels(case.models, partial(signal.raise_signal, signal.SIGINT)),
            **options,
        )


def rerun_and_count_blocks(case, out, **options):
    """Rerun, compare the output with that of a fresh run, and return the blocks scored."""
    assert out.read_text() == "earlier"
    models = InstrumentedModels(case.models)
    case.score_trials(out, models, **options)
    assert list(out.parent.iterdir()) == [out]
    case.score_trials(out.with_name("single"), **options)
    assert out.read_bytes() == out.with_name("single").read_bytes()
    return models.score_call_count


def run_in_child(case, out, models):
    encoded_trials.BLOCK_SIZE = BLOCK_SIZE
    case.score_trials(out, models)


def test_run_resumes_after_keyboard_interrupt(case, out):
    interrupt_run(case, out)
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 2


def test_run_resumes_after_sigkill(case, out, tmp_path):
    models = InstrumentedModels(case.models, partial(kill_process_once, tmp_path / "killed"))
    child = SPAWN.Process(target=run_in_child, args=(case, out, models))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 2


def test_run_resumes_after_write_error(case, out):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fail_writes = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            case.score_trials(out, InstrumentedModels(case.models, fail_writes))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 2


@pytest.mark.parametrize("change", ["trials", "data", "models", "settings"])
def test_changed_inputs_invalidate_checkpoints(case, out, change):
    interrupt_run(case, out, skip_unreadable=change == "settings")
    if change == "trials":
        first, second, *remaining_lines = case.trials.read_text().splitlines(keepends=True)
        case.trials.write_text("".join([second, first, *remaining_lines]))
    if change == "data":
        np.savez(case.data, **{id_: -vector for id_, vector in case.vectors.items()})
    if change == "models":
        case.models.remove("000")
        case.models.add({"000": [np.ones(24)]})
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT


def test_changed_vector_invalidates_checkpoints_of_sparsely_used_store(case, out):
    unused = {f"unused-{k}": np.ones(24) for k in range(200)}
    np.savez(case.data, **case.vectors, **unused)
    interrupt_run(case, out)
    case.vectors[case.test_ids[0]][0] += 1
    np.savez(case.data, **case.vectors, **unused)
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT


def test_single_block_run_keeps_no_checkpoint(case, out, monkeypatch):
    def fail_writes(path, schema, blocks, *_):
        list(blocks)
        raise OSError("full")

    case.trials = case.model_ids[:5], case.test_ids[:5]
    with monkeypatch.context() as patch:
        patch.setattr("pylsaspk.scoring.score.write_output", fail_writes)
        with pytest.raises(OSError, match="full"):
            case.score_trials(out)
    np.savez(case.data, **{id_: -vector for id_, vector in case.vectors.items()})
    assert rerun_and_count_blocks(case, out) == 1


def test_corrupt_checkpoint_is_recomputed(case, out):
    interrupt_run(case, out)
    checkpoint = next(out.parent.glob(".*/checkpoints/*/*"))
    checkpoint.write_bytes(flip_bit(checkpoint.read_bytes(), 8 * 500))
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 1


def test_changed_version_invalidates_checkpoints(case, out, monkeypatch):
    interrupt_run(case, out)
    monkeypatch.setattr("pylsaspk.scoring.score.__version__", "99")
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT


def test_run_resumes_without_file_locks(case, out, monkeypatch):
    monkeypatch.setattr("fcntl.flock", refuse_locks)
    interrupt_run(case, out)
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 2


def test_changed_mapping_invalidates_checkpoints(case, out):
    case.data = case.vectors
    interrupt_run(case, out)
    case.vectors[case.test_ids[0]][0] += 1
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT


def test_invalid_run_preserves_checkpoints(case, out):
    interrupt_run(case, out)
    trials, case.trials = case.trials, (["nobody"], ["nothing"])
    with pytest.raises(InputError):
        case.score_trials(out)
    case.trials = trials
    assert rerun_and_count_blocks(case, out) == BLOCK_COUNT - 2


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=SPAWN)]
)
def test_concurrent_run_on_same_output_raises(case, out, pool):
    def start_second_run():
        with pool(1) as executor, pytest.raises(InputError, match="another run"):
            executor.submit(case.score_trials, out).result()

    models = InstrumentedModels(case.models, start_second_run)
    case.score_trials(out, models)
    case.score_trials(out.with_name("single"))
    assert models.score_call_count == BLOCK_COUNT
    assert out.read_bytes() == out.with_name("single").read_bytes()


def test_output_that_is_an_input_raises(case, tmp_path):
    models, vector = tmp_path / "models", tmp_path / "vector.npy"
    case.models.save(models)
    for out in (case.trials, case.data, models):
        with pytest.raises(InputError, match="also an input"):
            case.score_trials(out, models)
    np.save(vector, np.ones(24))
    case.data = case.vectors | {"unlisted": vector}
    with pytest.raises(InputError, match="also an input"):
        case.score_trials(vector)
