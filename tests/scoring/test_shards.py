import multiprocessing
import pickle
import shutil
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from pylsaspk import InputError, merge_shards
from tests.scoring.trial_case import InstrumentedModels, flip_bit

FORK = multiprocessing.get_context("fork")


def run_shards(case, directory, total, models=None):
    parts = [directory / f"part{number}" for number in range(1, total + 1)]
    for number, part in enumerate(parts, 1):
        case.score_trials(part, models, shard=(number, total))
    return parts


def read_output(run, out):
    run(out)
    return out.read_bytes()


@pytest.mark.parametrize("name", ["out", "out.csv.gz", "out.parquet"])
def test_merged_shards_match_single_run_bytes(case, tmp_path, name):
    merge = partial(merge_shards, run_shards(case, tmp_path, 3)[::-1])
    assert read_output(merge, tmp_path / name) == read_output(case.score_trials, tmp_path / name)


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=FORK)]
)
def test_executor_run_matches_single_run_bytes(case, tmp_path, pool):
    with pool(2) as executor:
        pooled = read_output(
            partial(case.score_trials, executor=executor, shards=5), tmp_path / "out"
        )
    assert pooled == read_output(case.score_trials, tmp_path / "out")


def test_shards_prepare_each_test_once(case, tmp_path):
    models = InstrumentedModels(case.models)
    run_shards(case, tmp_path, 3, models)
    assert models.prepared_count == len(set(case.test_ids))


def test_merge_accepts_empty_shards(case, tmp_path):
    case.trials.write_bytes(b"000 utterance-001\n")
    merge = partial(merge_shards, run_shards(case, tmp_path, 3))
    assert read_output(merge, tmp_path / "out") == read_output(case.score_trials, tmp_path / "out")


def test_merge_accepts_shards_of_copied_inputs(case, tmp_path):
    single = read_output(case.score_trials, tmp_path / "out")
    case.score_trials(tmp_path / "first", shard=(1, 2))
    (tmp_path / "node").mkdir()
    case.data, case.trials = (shutil.copy(f, tmp_path / "node") for f in (case.data, case.trials))
    case.score_trials(tmp_path / "second", shard=(2, 2))
    merge = partial(merge_shards, [tmp_path / "first", tmp_path / "second"])
    assert read_output(merge, tmp_path / "out") == single


def test_merge_rejects_shards_of_changed_list(case, tmp_path):
    parts = run_shards(case, tmp_path, 3)
    case.trials.write_text(case.trials.read_text()[:-4] + "149\n")
    case.score_trials(parts[0], shard=(1, 3))
    with pytest.raises(InputError, match="differ in"):
        merge_shards(parts, tmp_path / "out")


def test_merge_rejects_incomplete_or_mixed_shards(case, tmp_path, monkeypatch):
    stale, truncated, older = (tmp_path / name for name in ("stale", "truncated", "older"))
    case.score_trials(stale, shard=(2, 2))
    np.savez(case.data, **{id_: -vector for id_, vector in case.vectors.items()})
    first, second = run_shards(case, tmp_path, 2)
    truncated.write_bytes(second.read_bytes()[:-20])
    with monkeypatch.context() as patch:
        patch.setattr("pylsaspk.scoring.shard_files.__version__", "0.0.1")
        case.score_trials(older, shard=(2, 2))
    for parts, message in [
        ([first], "'2/2' is missing"),
        ([first, second, first], "'1/2' is given twice"),
        ([first, stale], "differ in"),
        ([first, older], "from pylsaspk 0.0.1"),
        ([first, truncated], "is corrupt, truncated or not"),
        ([first, case.trials], "is corrupt, truncated or not"),
    ]:
        with pytest.raises(InputError, match=message):
            merge_shards(parts, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_merge_rejects_flipped_bit_before_any_output(case, tmp_path, rng, capfd):
    parts = run_shards(case, tmp_path, 2)
    contents = parts[1].read_bytes()
    for bit in [*range(0, 96, 7), *rng.integers(8 * len(contents), size=30).tolist()]:
        parts[1].write_bytes(flip_bit(contents, bit))
        with pytest.raises(InputError, match="corrupt"):
            merge_shards(parts, "-")
    assert capfd.readouterr().out == ""


class PicklingExecutor(Executor):
    """Unpickles each task without access to `data`, as a scheduler does, and then runs it."""

    def __init__(self, data, set_up_worker):
        self.data, self.set_up_worker = data, set_up_worker

    def submit(self, task):
        sent, hidden = pickle.dumps(task), self.data.rename(self.data.with_name("hidden"))
        received = pickle.loads(sent)
        hidden.rename(self.data)
        self.set_up_worker()
        future = Future()
        future.set_result(received())
        return future


def test_worker_with_other_working_directory_reads_same_files(case, tmp_path, monkeypatch):
    expected = case.score_trials()
    for directory, sign in (("client", 1), ("worker", -1)):
        (tmp_path / directory / "vectors").mkdir(parents=True)
        for id_, vector in case.vectors.items():
            np.save(tmp_path / directory / "vectors" / id_, sign * vector)
    scp = tmp_path / "xvector.scp"
    scp.write_text("".join(f"{id_} vectors/{id_}.npy\n" for id_ in case.vectors))
    executor = PicklingExecutor(scp, partial(monkeypatch.chdir, tmp_path / "worker"))
    for data in (scp, {id_: Path(f"vectors/{id_}.npy") for id_ in case.vectors}):
        case.data = data
        monkeypatch.chdir(tmp_path / "client")
        np.testing.assert_array_equal(case.score_trials(executor=executor, shards=1), expected)


def test_worker_with_different_data_raises(case):
    negated_vectors = {id_: -vector for id_, vector in case.vectors.items()}
    executor = PicklingExecutor(case.data, partial(np.savez, case.data, **negated_vectors))
    with pytest.raises(InputError, match="reads different data"):
        case.score_trials(executor=executor, shards=1)
