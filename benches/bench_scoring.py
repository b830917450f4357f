"""Large lists, file to file through the command line, on all cores.

PYLSASPK_BENCH_TRIALS sets the length of the `vectors` lists. The targets are for the default of
20,000,000, which needs 4 GB of disk; start-up time weighs more in shorter runs. `lsa` scores a
twentieth and `dtw` a fortieth of that number.
"""

import filecmp
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pytest

import pylsaspk
from benches.conftest import CLOCK, MIN_ROUND_COUNT, BaselineComparison
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.files.trials import read_scores

TRIAL_COUNT = int(os.environ.get("PYLSASPK_BENCH_TRIALS", 20_000_000))
BLOCK_SIZE = 1_000_000
PYLSASPK = (sys.executable, "-c", "from pylsaspk.cli.main import main; main()")

# A child inherits its parent's peak memory, so commands run under this small parent process.
MEASURE_PROGRAM = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
POLARS_COPY_PROGRAM = """
import polars as pl, sys
trials = pl.scan_csv(sys.argv[1], separator=" ", has_header=False, infer_schema=False)
scored = trials.with_row_index().select(pl.nth(1, 2), score=(pl.col("index") + 1) / 7e7)
scored.sink_csv(sys.argv[2], separator=" ", include_header=False)
"""
SYNC_PROGRAM = "import os, sys; os.fsync(os.open(sys.argv[1], os.O_RDONLY))"


class ResourceUsage(NamedTuple):
    seconds: float
    gigabytes: float


def measure_command(*command: object) -> ResourceUsage:
    output = subprocess.check_output([sys.executable, "-c", MEASURE_PROGRAM, *map(str, command)])
    wall, cpu, peak = map(float, output.split())
    seconds = cpu if CLOCK.__name__ == "process_time" else wall
    return ResourceUsage(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def format_upper_target(value: float, target: float, unit: str = "x") -> str:
    return f"{value:.2f}{unit}, target {target:g}{unit}{' MISSED' * (value > target)}"


class ScoringJob:
    """Saved models and a store of tests, with commands that generate and score trial lists."""

    def __init__(self, directory: Path, models: Any, data: Path, tests: Sequence[str]) -> None:
        self.directory, self.models, self.data, self.tests = directory, models, data, tests
        self.trials, self.out = directory / "trials", directory / "scores"
        models.save(directory / "models")
        self.write_list(1000)
        self.run_score()  # Numba compiles once, at first use.

    def iter_pairs(self, count: int, order: str = "shuffled") -> Iterator[tuple[Indices, Indices]]:
        """Yield distinct trials: shuffled over all pairs, or model by model over all tests."""
        cells = len(self.models) * len(self.tests)
        step = 2_654_435_761 if order == "shuffled" else 1
        for start in range(0, count, BLOCK_SIZE):
            cell = np.arange(start, min(start + BLOCK_SIZE, count)) * step % cells
            if order == "shuffled":
                np.random.default_rng(start).shuffle(cell)
            yield np.divmod(cell, len(self.tests))

    def write_list(self, count: int, order: str = "shuffled") -> None:
        names, tests = pl.Series(self.models.names), pl.Series(self.tests)
        with self.trials.open("wb") as file:
            for i, j in self.iter_pairs(count, order):
                block = pl.DataFrame({"model": names.gather(i), "test": tests.gather(j)})
                block.write_csv(file, separator=" ", include_header=False)

    def run_score(self, *options: object, out: Path | None = None) -> ResourceUsage:
        inputs = (
            "--models",
            self.directory / "models",
            "--data",
            self.data,
            "--trials",
            self.trials,
        )
        (out := out or self.out).unlink(missing_ok=True)  # Freeing its blocks would be timed.
        os.sync()
        return measure_command(*PYLSASPK, "score", *inputs, "--out", out, *options)

    def run_polars_copy(self) -> tuple[float, float]:
        """Return the seconds of the copy, and those of then syncing it, as `score` does."""
        path = self.directory / "copy"
        copy = measure_command(sys.executable, "-c", POLARS_COPY_PROGRAM, self.trials, path)
        sync = measure_command(sys.executable, "-c", SYNC_PROGRAM, path)
        path.unlink()
        return copy.seconds, sync.seconds


def make_utterance_ids(count: int) -> list[str]:
    """Return ids of the form that VoxCeleb uses."""
    return [f"id{k // 100:05}/{k // 10 * 7919:011x}/{k % 10:05}" for k in range(count)]


@pytest.fixture
def directory() -> Iterator[Path]:
    with TemporaryDirectory() as name:  # pytest would keep gigabytes in `tmp_path`.
        yield Path(name)


@pytest.fixture
def vectors(directory: Path) -> ScoringJob:
    rng, tests = np.random.default_rng(0), make_utterance_ids(200_000)
    speakers = {f"spk{k:05}": [rng.standard_normal(192, np.float32)] for k in range(5000)}
    np.save(directory / "data.npy", rng.standard_normal((len(tests), 192), np.float32))
    (directory / "data.ids").write_text("\n".join(tests))
    return ScoringJob(
        directory, pylsaspk.enroll(speakers, method="vectors"), directory / "data.npy", tests
    )


@pytest.mark.parametrize("order", ["shuffled", "dense"])
def test_score_vectors(comparison: BaselineComparison, vectors: ScoringJob, order: str) -> None:
    vectors.write_list(TRIAL_COUNT // 10, order)
    small_usage = vectors.run_score()
    vectors.write_list(TRIAL_COUNT, order)
    usage = min(comparison.record_results(vectors.run_score))
    copy_seconds, sync_seconds = min(vectors.run_polars_copy() for _ in range(MIN_ROUND_COUNT))
    comparison.add_row(
        f"{TRIAL_COUNT:,} trials in {usage.seconds:.1f} s; a Polars copy {copy_seconds:.1f} s, and "
        f"{sync_seconds:.1f} s more to sync it"
    )
    target = 1 if order == "shuffled" else 0.67
    ratio, growth = usage.seconds / copy_seconds, usage.seconds / small_usage.seconds / 10
    comparison.add_row(f"time over the copy's {format_upper_target(ratio, target)}")
    comparison.add_row(f"time per trial over a tenth's {format_upper_target(growth, 1.3)}")
    memory = format_upper_target(usage.gigabytes, 1.5, " GB")
    comparison.add_row(f"memory {memory}; a tenth {small_usage.gigabytes:.2f} GB")


@pytest.mark.parametrize("options", ["--out-format nist", "--quality magnitude"])
def test_score_extra_columns(
    comparison: BaselineComparison, vectors: ScoringJob, options: str
) -> None:
    vectors.write_list(TRIAL_COUNT // 10)
    plain_seconds = min(vectors.run_score() for _ in range(MIN_ROUND_COUNT)).seconds
    seconds = min(comparison.record_results(partial(vectors.run_score, *options.split()))).seconds
    comparison.add_row(
        f"{TRIAL_COUNT // 10:,} trials in {seconds:.1f} s; {plain_seconds:.1f} s without"
    )


def test_score_vectors_in_shards(comparison: BaselineComparison, vectors: ScoringJob) -> None:
    trial_count = TRIAL_COUNT // 2
    vectors.write_list(trial_count)
    single = vectors.run_score()
    parts = [vectors.directory / f"part-{k}" for k in range(8)]
    shards = [vectors.run_score("--shard", f"{k}/8", out=part) for k, part in enumerate(parts, 1)]
    command = (*PYLSASPK, "merge", *parts, "--out", vectors.directory / "merged")
    merge = min(comparison.record_results(partial(measure_command, *command)))
    assert filecmp.cmp(vectors.out, vectors.directory / "merged", shallow=False)
    comparison.add_row(
        f"{trial_count:,} trials in {single.seconds:.1f} s; merge {merge.seconds:.1f} s"
    )
    comparison.add_row(f"the slowest of 8 shards {max(shards).seconds:.1f} s")


def save_vectors(path: Path, count: int, rng: np.random.Generator) -> tuple[Floats, list[str]]:
    """Save 256-dimensional embeddings, 100 per speaker, and return them with their ids."""
    speakers = np.arange(count) // 100
    vectors = rng.standard_normal((count, 256), np.float32)
    vectors += rng.standard_normal((speakers[-1] + 1, 256), np.float32)[speakers]
    ids = [f"{path.stem}{k // 100:05}/{k // 10 * 7919:011x}/{k % 10:05}" for k in range(count)]
    np.save(path, vectors)
    path.with_suffix(".ids").write_text("\n".join(ids))
    return vectors, ids


def save_pairs(path: Path, ids: list[str], count: int, rng: np.random.Generator) -> list[Indices]:
    """Save a VoxCeleb-style list: each utterance is a model a few times, with random tests."""
    i, j = np.arange(count) * len(ids) // count, rng.integers(len(ids), size=count)
    path.write_text("".join(f"0 {ids[a]}.wav {ids[b]}.wav\n" for a, b in zip(i, j, strict=True)))
    return [i, j]


def test_score_voxceleb1_o_sized_list(comparison: BaselineComparison, directory: Path) -> None:
    rng = np.random.default_rng(0)
    save_pairs(directory / "trials", save_vectors(directory / "id.npy", 4708, rng)[1], 37_720, rng)
    inputs = ("--data", directory / "id.npy", "--trials", directory / "trials")
    command = (*PYLSASPK, "score", *inputs, "--out", directory / "scores")
    seconds = min(comparison.record_results(partial(measure_command, *command))).seconds
    import_numpy = partial(measure_command, sys.executable, "-c", "import numpy")
    startup_seconds = min(import_numpy() for _ in range(MIN_ROUND_COUNT)).seconds
    comparison.add_row(
        f"37,720 trials in {seconds:.2f} s; starting Python with NumPy {startup_seconds:.2f} s"
    )


def compute_as_norm_with_numpy(vectors: Floats, cohort: Floats, i: Indices, j: Indices) -> Floats:
    vectors, cohort = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (vectors, cohort))
    mean, std = np.empty((2, len(vectors)))
    for start in range(0, len(vectors), 1000):
        rows = slice(start, start + 1000)
        top = np.partition(vectors[rows] @ cohort.T, -300)[:, -300:]
        mean[rows], std[rows] = top.mean(axis=1), top.std(axis=1)
    blocks = zip(np.array_split(i, 500), np.array_split(j, 500), strict=True)
    raw = np.concatenate([np.einsum("td,td->t", vectors[a], vectors[b]) for a, b in blocks])
    return ((raw - mean[i]) / std[i] + (raw - mean[j]) / std[j]) / 2


def test_score_with_as_norm(comparison: BaselineComparison, directory: Path) -> None:
    """Compare the command, file to file, with NumPy on arrays in memory, on one thread each."""
    rng = np.random.default_rng(0)
    vectors, ids = save_vectors(directory / "id.npy", 120_000, rng)
    cohort, _ = save_vectors(directory / "cohort.npy", 5000, rng)
    i, j = save_pairs(directory / "trials", ids, 580_000, rng)
    inputs = ("--data", directory / "id.npy", "--trials", directory / "trials", "--workers", 1)
    norm = ("--norm", "as", "--cohort", directory / "cohort.npy")
    command = (*PYLSASPK, "score", *inputs, *norm, "--out", directory / "scores")
    usage = min(comparison.record_results(partial(measure_command, *command)))
    start = CLOCK()
    expected = compute_as_norm_with_numpy(vectors, cohort, i, j)
    seconds = CLOCK() - start
    np.testing.assert_allclose(
        pl.concat(read_scores(directory / "scores"))["score"], expected, atol=1e-3
    )
    comparison.add_row(f"{usage.seconds:.1f} s and {usage.gigabytes:.2f} GB; NumPy {seconds:.1f} s")
    comparison.add_row(f"time over NumPy's {format_upper_target(usage.seconds / seconds, 0.67)}")


def compare_with_in_memory_scoring(
    comparison: BaselineComparison, job: ScoringJob, items: list[Any], count: int
) -> None:
    job.write_list(count)
    (copy_seconds, _), usage = job.run_polars_copy(), min(comparison.record_results(job.run_score))
    i, j = map(np.concatenate, zip(*job.iter_pairs(count), strict=True))
    job.models.score(job.models.names[0], items[0])
    start = CLOCK()
    scores = job.models.score_pairs(job.models.prepare(items), i, j)
    seconds = CLOCK() - start
    np.testing.assert_array_equal(pl.concat(read_scores(job.out))["score"], scores)
    ratio = usage.seconds / (seconds + copy_seconds)
    comparison.add_row(
        f"{count:,} trials in {usage.seconds:.1f} s; in memory {seconds:.1f} s and a copy "
        f"{copy_seconds:.1f} s: {format_upper_target(ratio, 1.5)}"
    )


def test_score_lsa(comparison: BaselineComparison, directory: Path) -> None:
    rng, count = np.random.default_rng(0), TRIAL_COUNT // 20

    def make_texts(count: int, word_count: int) -> list[str]:
        return [
            " ".join(f"w{k}" for k in row) for row in rng.zipf(1.3, (count, word_count)) % 20_000
        ]

    speakers = {f"spk{k:05}": [text] for k, text in enumerate(make_texts(350, 2000))}
    background = {name: speakers.pop(name) for name in list(speakers)[250:]}
    tests = make_utterance_ids(max(100, count // 250))
    items = make_texts(len(tests), 300)
    (directory / "text").write_text("".join(map("{} {}\n".format, tests, items, strict=True)))
    models = pylsaspk.enroll(speakers, background, method="lsa")
    compare_with_in_memory_scoring(
        comparison, ScoringJob(directory, models, directory / "text", tests), items, count
    )


def test_score_dtw(comparison: BaselineComparison, directory: Path) -> None:
    rng, count = np.random.default_rng(0), TRIAL_COUNT // 40

    def make_feature_matrices(count: int) -> list[Any]:
        return [rng.standard_normal((frames, 39)) for frames in rng.integers(60, 140, count)]

    tests = make_utterance_ids(max(100, count // 1000))
    items = make_feature_matrices(len(tests))
    np.savez(directory / "data.npz", **dict(zip(tests, items, strict=True)))
    models = pylsaspk.enroll(
        {f"spk{k:05}": make_feature_matrices(1) for k in range(1000)}, method="dtw"
    )
    compare_with_in_memory_scoring(
        comparison, ScoringJob(directory, models, directory / "data.npz", tests), items, count
    )
