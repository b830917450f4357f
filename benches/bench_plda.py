"""PLDA through the command line: a large list beside Kaldi, and training on a million vectors."""

import shutil
from functools import partial
from pathlib import Path

import kaldiio
import numpy as np
import polars as pl
import pytest

from benches.bench_scoring import PYLSASPK, make_utterance_ids, measure_command
from benches.conftest import BaselineComparison
from pylsaspk.core.arrays import Floats


def generate_vectors(speakers: int, vector_count: int, width: int) -> Floats:
    rng = np.random.default_rng(speakers)
    vectors = rng.standard_normal((speakers, vector_count, width), np.float32)
    vectors += rng.standard_normal((speakers, 1, width)) * np.geomspace(3, 0.3, width)
    return vectors.reshape(-1, width)


def format_speaker_list(ids: list[str], vector_count: int) -> str:
    return "".join(
        f"s{k} {' '.join(ids[k : k + vector_count])}\n" for k in range(0, len(ids), vector_count)
    )


@pytest.mark.skipif(not shutil.which("ivector-plda-scoring"), reason="needs Kaldi on PATH")
def test_plda_scoring(
    comparison: BaselineComparison, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """4 M trials of 2,000 models and 40,000 tests of 200 dimensions, on one thread each."""
    monkeypatch.chdir(tmp_path)
    ids, count = make_utterance_ids(40_000), 4_000_000
    kaldiio.save_ark("tests.ark", dict(zip(ids, generate_vectors(2000, 20, 200), strict=True)))
    Path("speakers").write_text(format_speaker_list(ids, 20))
    i, j = np.divmod(np.arange(count) * 2_654_435_761 % (2000 * len(ids)), len(ids))
    trials = {"model": "s" + pl.Series(20 * i).cast(str), "test": pl.Series(ids).gather(j)}
    pl.DataFrame(trials).write_csv("trials", separator=" ", include_header=False)
    measure_command("ivector-compute-plda", "ark:speakers", "ark:tests.ark", "plda")
    measure_command(
        "ivector-mean", "ark:speakers", "ark:tests.ark", "ark:means.ark", "ark,t:counts"
    )
    enroll = "enroll --enroll speakers --method plda --option model=plda --out models"
    measure_command(*PYLSASPK, *enroll.split(), "--data", "tests.ark")

    score = "score --models models --data tests.ark --trials trials --out scores --workers 1"
    command = (*PYLSASPK, *score.split())
    seconds = min(comparison.record_results(partial(measure_command, *command))).seconds
    arguments = "--num-utts=ark:counts plda ark:means.ark ark:tests.ark trials kaldi"
    kaldi_seconds = measure_command("ivector-plda-scoring", *arguments.split()).seconds
    scores = (pl.read_csv(name, separator=" ", has_header=False) for name in ("scores", "kaldi"))
    np.testing.assert_allclose(*(table[:, 2] for table in scores), atol=1e-3, rtol=1e-5)
    timings = f"{seconds / count * 1e6:.2f} µs a trial, Kaldi {kaldi_seconds / count * 1e6:.1f}"
    ratio = kaldi_seconds / seconds
    comparison.add_row(f"{timings}: {ratio:.1f}x  target 10x{' MISSED' * (ratio < 10)}")


@pytest.mark.large
def test_plda_training(
    comparison: BaselineComparison, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """A million vectors of 256 dimensions, which are a gigabyte, with LDA to 150."""
    monkeypatch.chdir(tmp_path)
    ids = make_utterance_ids(1_000_000)
    np.save("train.npy", generate_vectors(8000, 125, 256))
    Path("train.ids").write_text("\n".join(ids))
    Path("speakers").write_text(format_speaker_list(ids, 125))
    fit = "background --data train.npy --background speakers --method plda --option lda=150"
    command = (*PYLSASPK, *fit.split(), "--out", "models", "--workers", 1)
    seconds, gigabytes = min(comparison.record_results(partial(measure_command, *command)))
    size = Path("models").stat().st_size / 1e6
    comparison.add_row(f"{seconds:.0f} s in {gigabytes:.2f} GB; the model file has {size:.0f} MB")
