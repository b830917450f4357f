"""The functions on score files, beside Polars with scikit-learn, and `eval` beside `score`.

The survey runs each function on tiny, usual and ten-times lists. Select one size with ``-k usual``.
PYLSASPK_BENCH_TRIALS sets the length of the list on which the two commands are timed.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import pylsaspk
from benches.bench_metrics import (
    compute_numpy_cllr,
    compute_numpy_eer,
    compute_numpy_min_dcf,
    make_trials,
    survey_sizes,
)
from benches.bench_scoring import (
    PYLSASPK,
    TRIAL_COUNT,
    ScoringJob,
    format_upper_target,
    make_utterance_ids,
    measure_command,
)
from benches.conftest import BaselineComparison
from pylsaspk.core.arrays import Floats, Mask

MODEL_COUNT, TEST_COUNT, SPEAKER_COUNT = 5_000, 200_000, 100


def make_scoring_job(directory: Path) -> ScoringJob:
    """Enroll random vectors. The speaker of model or test `k` is ``k % SPEAKER_COUNT``."""
    rng, tests = np.random.default_rng(0), make_utterance_ids(TEST_COUNT)
    means = 0.6 * rng.standard_normal((SPEAKER_COUNT, 192), np.float32)
    enrolled, data = (
        means[np.arange(count) % SPEAKER_COUNT] + rng.standard_normal((count, 192), np.float32)
        for count in (MODEL_COUNT, TEST_COUNT)
    )
    np.save(directory / "data.npy", data)
    (directory / "data.ids").write_text("\n".join(tests))
    speakers = {f"spk{k:05}": [vector] for k, vector in enumerate(enrolled)}
    return ScoringJob(
        directory, pylsaspk.enroll(speakers, method="vectors"), directory / "data.npy", tests
    )


def write_key(job: ScoringJob, path: Path, is_shuffled: bool) -> None:
    """Write the job's trials with their labels, in the order of its list or shuffled."""
    names, tests = pl.Series(job.models.names), pl.Series(job.tests)
    pairs = np.hstack([np.array(block, np.uint32) for block in job.iter_pairs(TRIAL_COUNT)])
    if is_shuffled:
        pairs = pairs[:, np.random.default_rng(0).permutation(TRIAL_COUNT)]
    with path.open("wb") as file:
        for i, j in np.array_split(pairs, 100, axis=1):
            labels = pl.Series(["nontarget", "target"]).gather(
                1 * (i % SPEAKER_COUNT == j % SPEAKER_COUNT)
            )
            block = pl.DataFrame({"m": names.gather(i), "t": tests.gather(j), "label": labels})
            block.write_csv(file, separator=" ", include_header=False)


@pytest.fixture(scope="module")
def scored_job() -> Iterator[tuple[ScoringJob, float]]:
    """A job whose key has been scored, and the seconds that `score` took."""
    with TemporaryDirectory() as directory:
        job = make_scoring_job(Path(directory))
        write_key(job, job.trials, is_shuffled=False)
        yield job, job.run_score().seconds


@pytest.mark.parametrize("is_shuffled", [False, True], ids=["key order", "another order"])
def test_eval_command(
    comparison: BaselineComparison, scored_job: tuple[ScoringJob, float], is_shuffled: bool
) -> None:
    job, score_seconds = scored_job
    key_path = job.trials.with_name("shuffled") if is_shuffled else job.trials
    if is_shuffled:
        write_key(job, key_path, is_shuffled=True)
    command = (*PYLSASPK, "eval", "--scores", job.out, "--key", key_path)
    seconds, gigabytes = min(comparison.record_results(partial(measure_command, *command)))
    comparison.add_row(f"{TRIAL_COUNT:,} trials in {seconds:.1f} s and {gigabytes:.2f} GB")
    comparison.add_row(f"time over that of score {format_upper_target(seconds / score_seconds, 1)}")


@pytest.fixture
def files(trial_count: int) -> Iterator[list[Path]]:
    """A key, and the score files of two systems. The second lists the trials in another order."""
    scores, is_target = make_trials(trial_count, separation=1.5, system_count=2)
    model_count = min(trial_count // 10, 1000)
    tests, models = np.divmod(np.arange(trial_count), model_count)
    trials = pl.DataFrame({"model": models, "test": tests}).select(
        model=pl.format("spk{}", "model"), test=pl.format("utt{}", "test")
    )
    tables = [
        trials.with_columns(label=np.where(is_target, "target", "nontarget")),
        trials.with_columns(score=scores[0]),
        trials.with_columns(score=scores[1]).sample(fraction=1, shuffle=True, seed=0),
    ]
    with TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("key", "first", "second")]
        for path, table in zip(paths, tables, strict=True):
            table.write_csv(path, separator=" ", include_header=False)
        yield paths


def join_with_polars(paths: list[Path]) -> pl.DataFrame:
    """Join files on their ids. Each file's third column is named after the file."""
    table, *other_tables = (
        pl.read_csv(path, separator=" ", has_header=False, new_columns=["model", "test", path.name])
        for path in paths
    )
    for other_table in other_tables:
        table = table.join(other_table, on=["model", "test"], maintain_order="left")
    return table


def read_with_polars(paths: list[Path]) -> tuple[Floats, Mask]:
    """Return the scores, of shape (systems, trials), and the labels of a key and score files."""
    table = join_with_polars(paths)
    return table[:, 3:].to_numpy().T, (table["key"] == "target").to_numpy()


@survey_sizes
@pytest.mark.parametrize("system_count", [1, 2], ids=["evaluate", "compare"])
def test_report(comparison: BaselineComparison, files: list[Path], system_count: int) -> None:
    """The baseline computes three metrics, and none of the report's confidence intervals."""
    key, *systems = files[: 1 + system_count]

    def run_pylsaspk() -> list[tuple[float, float, float]]:
        reports = pylsaspk.compare(systems, key)
        return [(each.eer_interpolated, each.min_dcf, each.cllr) for each in reports]

    def run_baseline() -> list[tuple[float, float, float]]:
        scores, labels = read_with_polars([key, *systems])
        return [
            (
                compute_numpy_eer(s, labels),
                compute_numpy_min_dcf(s, labels)[0],
                compute_numpy_cllr(s, labels),
            )
            for s in scores
        ]

    comparison.run(
        run_pylsaspk,
        {"Polars, NumPy": run_baseline},
        assert_equal=np.testing.assert_allclose,
        target=1,
    )


@survey_sizes
def test_train_fusion(comparison: BaselineComparison, files: list[Path]) -> None:
    def run_baseline() -> Floats:
        scores, labels = read_with_polars(files)
        regression = LogisticRegression(C=100, class_weight="balanced")
        return regression.fit(scores.T, labels).coef_[0]

    comparison.run(
        lambda: pylsaspk.train_fusion(files[1:], files[0]).weights,
        {"Polars, scikit-learn": run_baseline},
        assert_equal=partial(np.testing.assert_allclose, rtol=0.02),
        target=1,
    )


@survey_sizes
def test_fuse(comparison: BaselineComparison, files: list[Path]) -> None:
    output_path, baseline_path = (files[0].with_name(name) for name in ("fused", "baseline"))

    def run_baseline() -> None:
        scores = pl.col("first", "second")
        fused = pl.sum_horizontal((scores - scores.mean()) / scores.std(ddof=0))
        table = join_with_polars(files[1:]).select("model", "test", fused)
        table.write_csv(baseline_path, separator=" ", include_header=False)

    def assert_files_equal(*_: object) -> None:
        table = join_with_polars([output_path, baseline_path])
        np.testing.assert_allclose(table["fused"], table["baseline"], atol=1e-6)

    comparison.run(
        lambda: pylsaspk.fuse(files[1:], output_path),
        {"Polars": run_baseline},
        assert_equal=assert_files_equal,
        target=1,
    )
