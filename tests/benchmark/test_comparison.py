import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pylsaspk import DataWarning
from pylsaspk.benchmark.comparison import (
    format_markdown_table,
    load_comparison,
    tabulate_comparison,
)
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.benchmark.results import REFERENCE_PATH, read_results, write_results
from pylsaspk.benchmark.runner import run_benchmark
from pylsaspk.benchmark.tasks import TASKS
from pylsaspk.cli.benchmark import app

pytestmark = pytest.mark.usefixtures("vectors")


def run_command(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_difference_between_files_matches_paired_evaluation():
    methods = {"a.json": "vectors", "b.json": "vectors similarity=pearson"}
    for path, method in methods.items():
        run_benchmark("toy", method, path, conditions="default")
    protocol = Protocol.from_directory(Path("toy"))
    scores = [protocol.score_method("vectors", similarity=name) for name in ("cosine", "pearson")]
    expected = protocol.evaluate_scores(scores)[1].difference

    header, _, row = tabulate_comparison(load_comparison(list(methods)))
    cell = row[header.index("EER difference")]
    percentages = [float(word) for word in cell.replace("(", "").split() if word[-1].isdigit()]
    expected_percentages = 100 * np.array([expected.eer, *expected.eer_interval])
    assert percentages == pytest.approx(expected_percentages, abs=0.01)


def test_baseline_is_same_method_in_earlier_file():
    for path in ("a.json", "b.json"):
        run_benchmark("toy", {"x": np.abs, "y": np.sign}, path, conditions="last")
    header, *rows = tabulate_comparison(load_comparison(["a.json", "b.json"]))
    baselines = [row[header.index("Baseline")] for row in rows]
    assert baselines == ["-", "x (a.json)", "x (a.json)", "y (a.json)"]
    assert rows[-1][header.index("EER difference")] == "0.00 % (0.00 to 0.00 %)"


def test_results_on_different_data_have_no_difference():
    run_benchmark("toy", out="a.json")
    np.save("toy/data/s0_0.npy", np.ones(8))
    run_benchmark("toy", out="b.json")
    with pytest.warns(DataWarning, match="different data"):
        rows = tabulate_comparison(load_comparison(["a.json", "b.json"]))
    assert rows[2][-3:] == ["different data", "-", "-"]


def test_commands_run_several_methods_and_write_comparison():
    Path("my_embedding.py").write_text("def embed(vector):\n    return vector[:3]\n")
    output = run_command("run toy --method vectors my_embedding:embed --out a.json")
    assert [line.split()[2] for line in output.splitlines()[1:3]] == [
        "vectors",
        "my_embedding:embed",
    ]
    assert "EER difference" in run_command("compare a.json --out report")
    assert Path("report/comparison.md").read_text().count("| toy |") == 4
    assert len(list(Path("report").glob("det-*.png"))) == 2


def test_list_command_shows_license_and_credit():
    output = run_command("list")
    assert all(task.license in output and task.credit in output for task in TASKS.values())


def test_reference_results_match_task_fingerprints():
    entries = read_results(REFERENCE_PATH)["results"]
    expected = {(task.name, task.fingerprint) for task in TASKS.values()}
    assert {(entry["task"], entry["fingerprint"]) for entry in entries} == expected


def test_reference_is_limited_to_named_method_and_requested_conditions():
    document = read_results(REFERENCE_PATH)
    own_entry = next(entry for entry in document["results"] if entry["method"] == "idiolect")
    write_results(Path("a.json"), document | {"results": [own_entry]})
    [group] = load_comparison(["reference:lsa", "a.json"]).values()
    assert [row.label for row in group] == ["lsa (reference)", "idiolect (a.json)"]


def test_markdown_table_escapes_markup():
    assert format_markdown_table([["a|b"], ["<lambda>"]]) == "| a\\|b |\n| --- |\n| \\<lambda> |"
