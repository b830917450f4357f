"""Whole features as people call them: start-up, one decision, and ten times the data."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import pylsaspk
from benches.conftest import BaselineComparison, measure_best_time
from pylsaspk.demo.protocols import write_demo
from pylsaspk.models.enroll import get_input_kinds
from tests.synthetic import (
    GENERATOR_FACTORIES,
    SELF_CONTAINED_METHODS,
    enroll_ignoring_warnings,
    get_enrolled_models,
    make_corpus_for_method,
)

CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
DEMO_KINDS = ("text", "audio")
DEMO_ARGUMENTS = {
    "enroll": "--data data --enroll enroll --background background --out models",
    "score": "--models models --data data --trials trials --out scores",
    "eval": "--scores scores --key trials",
    "fuse": "--scores scores --key trials --out fused",
    "verify": "--models models --speaker speaker01 --threshold=-99",
    "identify": "--models models",
}


def run_python(*arguments: object, cwd: Path | None = None) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, check=True)


@pytest.mark.parametrize("call", ["-c:import pylsaspk", "-m:pylsaspk:--help"])
def test_start_up(comparison: BaselineComparison, call: str) -> None:
    baselines = {"import numpy": partial(run_python, "-c", "import numpy")}
    comparison.run(partial(run_python, *call.split(":")), baselines, assert_equal=lambda *_: None)


@pytest.mark.parametrize("method", SELF_CONTAINED_METHODS)
def test_warm_verify(comparison: BaselineComparison, method: str) -> None:
    verify = partial(
        get_enrolled_models(method).verify,
        "ann",
        make_corpus_for_method(method).tests[0],
        threshold=0,
    )
    comparison.report_time(verify)


def run_demo_command(name: str, directory: Path) -> None:
    test_path = next(directory.glob("data/speaker01_4.*"))
    arguments = DEMO_ARGUMENTS[name].split() + [test_path] * (name in ("verify", "identify"))
    run_python("-m", "pylsaspk", name, *arguments, cwd=directory)


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The demo's protocols, with the models and scores that the other commands read."""
    directory = write_demo(tmp_path_factory.mktemp("demo"))[0].parent
    for kind, name in product(DEMO_KINDS, ("enroll", "score")):
        run_demo_command(name, directory / kind)
    return directory


@pytest.mark.parametrize("name", DEMO_ARGUMENTS)
@pytest.mark.parametrize("kind", DEMO_KINDS)
def test_demo_command(comparison: BaselineComparison, demo: Path, kind: str, name: str) -> None:
    comparison.report_time(partial(run_demo_command, name, demo / kind))


def vary_item(item: Any, rng: np.random.Generator) -> Any:
    """Return Cyrillic text, or audio at an unusual rate, of varying length; or a longer vector."""
    repeats = int(rng.choice([1, 1, 1, 4]))
    if isinstance(item, str):
        return item.lower().translate(CYRILLIC) * repeats
    if isinstance(item, tuple):
        return np.tile(item[0], repeats), 8820
    return np.resize(item, 101)


def measure_peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def make_stages(method: str, count: int, path: Path) -> dict[str, Callable[[], object]]:
    """Return the stages of a job of `count` speakers with one test each."""
    rng = np.random.default_rng(0)

    def generate_items(items: int) -> list[Any]:
        generate = GENERATOR_FACTORIES[get_input_kinds(method)[0]](rng)
        return [vary_item(generate(), rng) for _ in range(items)]

    background = {f"other{k:02}": generate_items(2) for k in range(15)}
    fitted = pylsaspk.fit_background(background, method)
    speakers = {f"speaker{k:04}": generate_items(3) for k in range(count)}
    tests, rows = [items.pop() for items in speakers.values()], np.arange(count)
    models = enroll_ignoring_warnings(speakers, fitted, workers=1)
    return {
        "enroll": lambda: enroll_ignoring_warnings(speakers, fitted, workers=1),
        "score": lambda: models.score_pairs(models.prepare(tests, 1), rows, rows, 1),
        "save and load": lambda: (models.save(path, overwrite=True), pylsaspk.load(path)),
    }


@pytest.mark.large
@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
@pytest.mark.parametrize("method", SELF_CONTAINED_METHODS)
def test_speaker_count_scaling(comparison: BaselineComparison, method: str, tmp_path: Path) -> None:
    """The recorded rounds are those of scoring the larger job."""
    small, large = (make_stages(method, count, tmp_path / "models") for count in (20, 200))
    for name, stage in large.items():
        seconds = (comparison.measure_time if name == "score" else measure_best_time)(stage)
        time_ratio = seconds / measure_best_time(small[name])
        memory_ratio = measure_peak_bytes(stage) / measure_peak_bytes(small[name])
        growth = f"{time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory"
        comparison.add_row(f"{seconds * 1e3:10.3f} ms {name}: {growth}")
