import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError
from pylsaspk.benchmark.runner import run_benchmark
from pylsaspk.core.batch import Batch
from pylsaspk.features.embeddings import Embeddings

pytestmark = pytest.mark.usefixtures("vectors")


@dataclass(frozen=True)
class SumDot(pylsaspk.Method):
    front_end = Embeddings()

    def enroll(self, state, speakers, workers):
        return Batch(vectors=np.add.reduceat(speakers.features["vectors"], speakers.offsets[:-1]))

    def score(self, state, models, tests, i, j, workers):
        return np.vecdot(models["vectors"][i], tests["vectors"][j])


def truncate_vector(vector):
    return vector[:4]


def write_score_file(path, score_trial):
    """Score the default trials in reverse order, and return the evaluation of the file."""
    trials = [line.split()[:2] for line in Path("toy/trials").read_text().splitlines()]
    lines = (f"{model} {test} {score_trial(model, test)}\n" for model, test in reversed(trials))
    Path(path).write_text("".join(lines))
    return pylsaspk.evaluate(path, "toy/trials")


def assert_entry_matches_report(entry, report):
    for name in ("eer", "min_dcf", "eer_interval", "min_dcf_interval"):
        assert entry[name] == pytest.approx(getattr(report, name))


def read_entries():
    return json.loads(Path("out.json").read_text())["results"]


def test_function_is_scored_by_cosine(vectors):
    units = {id_: vector[:4] / np.linalg.norm(vector[:4]) for id_, vector in vectors.items()}

    def compute_cosine(model, test):
        mean = units[f"{model}_0"] + units[f"{model}_1"]
        return mean @ units[test] / np.linalg.norm(mean)

    document = run_benchmark("toy", truncate_vector, "out.json")
    default_entry, last_entry = read_entries()
    assert_entry_matches_report(default_entry, write_score_file("scores", compute_cosine))
    assert [last_entry[name] for name in ("task", "condition", "targets")] == ["toy", "last", 12]
    assert default_entry["cpu_seconds"] > 0 < default_entry["peak_memory_mb"]
    assert document["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize("method", [SumDot, SumDot(), f"{__name__}:SumDot"])
def test_method_class_matches_its_score_file(vectors, method):
    def compute_dot(model, test):
        return (vectors[f"{model}_0"] + vectors[f"{model}_1"]) @ vectors[test]

    report = write_score_file("scores", compute_dot)
    with pytest.warns(DataWarning, match=r"scores cannot run on toy \(last\): .* 144 of the 144"):
        method_entry, file_entry, _ = run_benchmark("toy", [method, "scores"])["results"]
    assert_entry_matches_report(method_entry, report)
    assert_entry_matches_report(file_entry, report)
    assert file_entry["cpu_seconds"] is None


def test_method_settings_are_applied():
    methods = ["vectors", "vectors similarity=cosine", "vectors similarity=pearson"]
    entries = run_benchmark("toy", methods, conditions="default")["results"]
    assert entries[0]["eer"] == entries[1]["eer"] != entries[2]["eer"]


def test_interrupted_run_keeps_finished_entries_and_resumes():
    def interrupt_run(vector):
        raise KeyboardInterrupt

    options = {"out": "out.json", "conditions": "default"}
    with pytest.raises(KeyboardInterrupt):
        run_benchmark("toy", {"a": truncate_vector, "b": interrupt_run}, **options)
    [finished_entry] = read_entries()
    run_benchmark("toy", {"a": interrupt_run, "b": np.abs}, resume=True, **options)
    assert read_entries()[0] == finished_entry
    run_benchmark("toy", {"a": np.abs}, **options)
    assert [entry["method"] for entry in read_entries()] == ["a", "b"]
    assert read_entries()[0]["eer"] == read_entries()[1]["eer"] != finished_entry["eer"]


def test_resume_recomputes_entry_after_data_changes():
    first_entry = run_benchmark("toy", out="out.json")["results"][0]
    np.save("toy/data/s0_0.npy", np.ones(8))
    second_entry = run_benchmark("toy", out="out.json", resume=True)["results"][0]
    assert first_entry["fingerprint"] != second_entry["fingerprint"]


def test_systems_get_audio_if_they_require_or_prefer_it():
    Path("toy/data").rename("toy/audio")
    Path("toy/data").mkdir()
    for path in Path("toy/audio").iterdir():
        Path(f"toy/data/{path.stem}.txt").write_text("some words")
    methods = ["vectors", lambda item: [1, len(item)]]
    for prefer_audio, expected_input in (False, "text"), (True, "vector"):
        entries = run_benchmark("toy", methods, prefer_audio=prefer_audio)["results"]
        assert [entry["input"] for entry in entries[:2]] == ["vector", expected_input]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": "digits"}, "run `pylsaspk benchmark prepare digits`"),
        ({"tasks": "absent"}, "'absent' is not a directory"),
        ({"tasks": ["toy", "./toy"]}, "several tasks have the name 'toy'"),
        ({"methods": "lsa"}, "lsa cannot run on toy: it takes text"),
        ({"methods": "lsa rank"}, "NAME KEY=VALUE"),
        ({"methods": "lsb"}, "'lsb' is not a score file"),
        ({"methods": "absent:embed"}, "cannot import"),
        ({"methods": "math:pi"}, "must be a Method or a function"),
        ({"methods": [lambda x: x, lambda x: -x]}, "several methods have the name"),
        ({"methods": lambda x: np.eye(2)}, r"for 's0_0' .* shape \(2, 2\)"),
        ({"methods": lambda x: None}, "returned None"),
        ({"conditions": "noisy"}, "the conditions are default, last"),
    ],
)
def test_invalid_argument_raises_and_writes_nothing(arguments, message):
    with pytest.raises(InputError, match=message):
        run_benchmark(**{"tasks": "toy", "out": "out.json"} | arguments)
    assert not Path("out.json").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("notes", "not a benchmark results file"),
        ('{"format": 1, "results": [{}]}', "has no field"),
        ('{"format": 2}', "results format 2"),
        ('{"format": 1, "cpu": "other", "results": []}', "different 'versions', 'cpu'"),
    ],
)
def test_incompatible_output_file_is_not_overwritten(content, message):
    Path("out.json").write_text(content)
    with pytest.raises(InputError, match=message):
        run_benchmark("toy", out="out.json")
    assert Path("out.json").read_text() == content
