"""Every `Models` call and every command, on tiny, usual and ten-times sets of embeddings.

A call is timed beside the obvious NumPy code where there is any. A command is timed beside starting
Python with NumPy and, if PYLSASPK_BENCH_RELEASE names the directory of a built release, beside
that. `embed` and `experiments` need a model and a corpus, so only their start-up is timed.
"""

import copy
import io
import os
import shutil
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import pylsaspk
from benches.conftest import BaselineComparison, measure_best_time
from benches.survey_timing import short_timing  # noqa: F401
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.demo.synthetic_text import TextSpeaker

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")

SPEAKER_COUNTS = {"tiny": 20, "usual": 700, "ten_times": 7000}
DIMENSION, ENROLLMENT_COUNT, TRIALS_PER_SPEAKER = 224, 3, 50
RELEASE_DIRECTORY = os.environ.get("PYLSASPK_BENCH_RELEASE")

type Call = Callable[[], Any]

assert_close = partial(np.testing.assert_allclose, atol=1e-4)


class SurveyData(NamedTuple):
    names: list[str]
    #: Of shape (speakers, ENROLLMENT_COUNT, DIMENSION).
    enrollment: Floats
    #: One test for each speaker.
    tests: Floats
    cohort: Floats
    i: Indices
    j: Indices


@cache
def make_data(size: str) -> SurveyData:
    rng, count = np.random.default_rng(0), SPEAKER_COUNTS[size]
    vectors = rng.standard_normal((count, ENROLLMENT_COUNT + 1, DIMENSION), np.float32)
    vectors += rng.standard_normal((count, 1, DIMENSION), np.float32)
    cohort = rng.standard_normal((min(count, 1000), DIMENSION), np.float32)
    # Each speaker meets their own test and those of the next speakers.
    i, offsets = np.divmod(
        np.arange(count * min(count, TRIALS_PER_SPEAKER)), min(count, TRIALS_PER_SPEAKER)
    )
    names = [f"speaker{k:05}" for k in range(count)]
    return SurveyData(names, vectors[:, 1:], vectors[:, 0].copy(), cohort, i, (i + offsets) % count)


def normalize_rows(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def compute_cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


@pytest.mark.usefixtures("short_timing")
@pytest.mark.parametrize("size", SPEAKER_COUNTS)
def test_models_calls(comparison: BaselineComparison, size: str) -> None:
    """The recorded rounds are those of `enroll`."""
    names, enrollment, tests, cohort, i, j = make_data(size)
    speakers = dict(zip(names, enrollment, strict=True))
    models = pylsaspk.enroll(speakers, method="vectors", workers=1)
    with_background = pylsaspk.enroll(speakers, list(cohort), "vectors", workers=1)
    means = normalize_rows(enrollment).mean(axis=1)
    name, test, prepared = names[0], tests[0], models.prepare(tests, 1, llr=True)
    scores, model_file = models.score_pairs(prepared, i, j, 1), io.BytesIO()
    models.save(model_file)

    def identify_with_numpy() -> Floats:
        return -np.sort(np.partition(-normalize_rows(means) @ normalize_rows(test), 5)[:5])

    def change_copy(method: str, *arguments: object) -> Call:
        return lambda: getattr(copy.copy(with_background), method)(*arguments)

    compared_calls: dict[str, tuple[Call, Call]] = {
        "score": (lambda: models.score(name, test), lambda: compute_cosine(means[0], test)),
        "verify with a threshold": (
            lambda: models.verify(name, test, threshold=0.3).score,
            lambda: compute_cosine(means[0], test),
        ),
        "identify": (lambda: [match.score for match in models.identify(test)], identify_with_numpy),
        "prepare and score_pairs": (
            lambda: models.score_pairs(models.prepare(tests, 1), i, j, 1),
            lambda: np.vecdot(normalize_rows(means)[i], normalize_rows(tests)[j]),
        ),
    }
    for label, (call, baseline) in compared_calls.items():
        assert_close(call(), baseline())
        seconds = measure_best_time(call)
        ratio = measure_best_time(baseline) / seconds
        comparison.add_row(f"{seconds * 1e3:10.3f} ms {ratio:7.2f}x NumPy: {label}")
    comparison.report_time(lambda: pylsaspk.enroll(speakers, method="vectors", workers=1), "enroll")
    other_calls: dict[str, Call] = {
        "fit_background": lambda: pylsaspk.fit_background(speakers, "vectors", workers=1),
        "verify": lambda: models.verify(name, test, far=0.05),
        "llr": lambda: models.llr(name, test),
        "threshold": lambda: models.threshold(0.05),
        "prepare_usable": lambda: models.prepare_usable(list(tests), 1),
        "llr_pairs": lambda: models.llr_pairs(prepared, i, j, 1),
        "normalised": lambda: with_background.normalised("as", workers=1),
        "calibrate": change_copy("calibrate", scores, i == j),
        "add": change_copy("add", {"new": [-test]}),
        "update": change_copy("update", {name: [test]}),
        "remove_utterances": change_copy("remove_utterances", name, [enrollment[0, 0]]),
        "remove": change_copy("remove", name),
        "as_background": with_background.as_background,
        "save": lambda: models.save(io.BytesIO()),
        "load": lambda: pylsaspk.load(io.BytesIO(model_file.getvalue())),
        "summary": models.summary,
        "enrolment_ids": lambda: models.enrolment_ids,
        "fingerprint": lambda: models.fingerprint,
    }
    for label, call in other_calls.items():
        call()
        comparison.add_row(f"{measure_best_time(call) * 1e3:10.3f} ms {label}")


@pytest.mark.parametrize("turn_factor", [1, 10])
def test_explain(comparison: BaselineComparison, turn_factor: int) -> None:
    rng = np.random.default_rng(0)
    speakers = [TextSpeaker.draw_random(rng) for _ in range(20)]
    texts = {f"speaker{k}": [speaker.generate_text(rng)] for k, speaker in enumerate(speakers)}
    test = "\n".join(speakers[0].generate_text(rng) for _ in range(turn_factor))
    explain = partial(pylsaspk.enroll(texts).explain, "speaker0", test)
    comparison.report_time(explain)


def test_score_one_vector(comparison: BaselineComparison) -> None:
    model, test = make_data("tiny").tests[:2]
    score = partial(pylsaspk.enroll({"ann": [model]}, method="vectors").score, "ann", test)
    baselines = {"NumPy": partial(compute_cosine, model, test)}
    comparison.run(score, baselines, assert_equal=assert_close, target=0.33)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("density", [0.33, 0.5, 1.0])
@pytest.mark.parametrize("shape", [(1000, 3000, 192), (196, 15_000, 256)], ids=str)
def test_score_pairs_dense_list(
    comparison: BaselineComparison, shape: tuple[int, int, int], density: float, order: str
) -> None:
    """Time `prepare` and `score_pairs` together, beside indexing a product of normalized rows."""
    rng, (model_count, test_count, dimension) = np.random.default_rng(0), shape
    a, b = (rng.standard_normal((count, dimension), np.float32) for count in shape[:2])
    entries = rng.permutation(model_count * test_count)[: int(density * model_count * test_count)]
    i, j = np.divmod(np.sort(entries) if order == "sorted" else entries, test_count)
    models = pylsaspk.enroll({f"{k:05}": [row] for k, row in enumerate(a)}, method="vectors")
    comparison.run(
        lambda: models.score_pairs(models.prepare(b, 1), i, j, 1),
        {"NumPy": lambda: (normalize_rows(a) @ normalize_rows(b).T)[i, j]},
        assert_equal=assert_close,
        target=1.3,
    )


COMMAND_LINES = [
    "--help",
    "background --data cohort.npy --background cohort.ids --out background",
    "enroll --data data.npy --enroll enroll --background background --out models",
    "score --models models --data data.npy --trials key --out scores",
    "score --models models --data data.npy --trials key --out llrs --llr",
    "score --models models --data data.npy --trials key --out part --shard 1/1",
    "merge part --out merged",
    "eval --scores scores --key key",
    "fuse --scores scores llrs --key key --out fused",
    "verify --models models --speaker speaker00000 --far 0.05 test.npy",
    "identify --models models test.npy",
    "link --data cohort.npy --out linked",
    "add --models models --data data.npy --enroll new_speaker --out changed",
    "update --models models --data data.npy --enroll new_utterance --out changed",
    "remove --models models speaker00001 --out changed",
    "info models",
]
#: These do not take embeddings, so they run at one size only.
FIXED_SIZE_COMMAND_LINES = [
    "demo --out demo",
    "enroll --data demo/text/data --enroll demo/text/enroll --out text.models",
    "explain --models text.models --speaker speaker01 demo/text/data/speaker01_4.txt",
    "embed --help",
    "experiments --help",
]


def write_inputs(directory: Path, data: SurveyData) -> None:
    names, labels = data.names, np.where(data.i == data.j, "target", "nontarget")
    enrollment_ids = {name: [f"{name}-{k}" for k in range(ENROLLMENT_COUNT)] for name in names}
    lines_by_file = {
        "data.ids": [id_ for ids in enrollment_ids.values() for id_ in ids]
        + [f"{name}-test" for name in names],
        "cohort.ids": [f"other{k}" for k in range(len(data.cohort))],
        "enroll": [f"{name} {' '.join(ids)}" for name, ids in enrollment_ids.items()],
        "new_speaker": [f"new {names[0]}-test {names[1]}-test"],
        "new_utterance": [f"{names[0]} {names[0]}-test {names[1]}-test"],
        "key": [
            f"{names[i]} {names[j]}-test {label}"
            for i, j, label in zip(data.i, data.j, labels, strict=True)
        ],
    }
    directory.mkdir()
    for name, lines in lines_by_file.items():
        (directory / name).write_text("\n".join(lines))
    np.save(directory / "data.npy", np.vstack([*data.enrollment, data.tests]))
    np.save(directory / "cohort.npy", data.cohort)
    np.save(directory / "test.npy", data.tests[0])


def run_command(line: str, directory: Path, package_directory: str | None = None) -> None:
    environment = os.environ | ({"PYTHONPATH": package_directory} if package_directory else {})
    if line.startswith("demo"):
        shutil.rmtree(directory / "demo", ignore_errors=True)
    command = [sys.executable, "-m", "pylsaspk", *line.split()]
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)


@pytest.mark.parametrize("size", ["tiny", "ten_times"])
def test_commands(comparison: BaselineComparison, size: str, tmp_path: Path) -> None:
    """A round runs every command once. The release runs once, after them.

    The usual size is left out: start-up dominates its times, as it does those of the tiny size.
    """
    for name in "current", "release":
        write_inputs(tmp_path / name, make_data(size))
    import_numpy = partial(subprocess.check_call, [sys.executable, "-c", "import numpy"])
    comparison.add_row(f"{min(timeit.repeat(import_numpy, number=1)) * 1e3:10.3f} ms import numpy")
    lines = COMMAND_LINES + FIXED_SIZE_COMMAND_LINES * (size == "tiny")
    rounds: list[list[float]] = []

    def time_command(line: str, name: str, package_directory: str | None = None) -> float:
        return timeit.timeit(
            lambda: run_command(line, tmp_path / name, package_directory), number=1
        )

    comparison.benchmark.pedantic(
        lambda: rounds.append([time_command(line, "current") for line in lines]), rounds=2
    )
    for line, seconds in zip(lines, np.min(rounds, axis=0), strict=True):
        ratio = ""
        if RELEASE_DIRECTORY:
            try:
                release_seconds = time_command(line, "release", RELEASE_DIRECTORY)
                ratio = f"{release_seconds / seconds:7.2f}x the release: "
            except subprocess.CalledProcessError:
                ratio = "fails in the release: "
        comparison.add_row(f"{seconds * 1e3:10.3f} ms {ratio}{line}")
