"""The commands `eval` and `fuse`."""

import json
from pathlib import Path

import numpy as np
import pytest

from pylsaspk import metrics
from tests.corpora import get_data_directory

IS_TARGET = np.arange(600) % 4 == 0


@pytest.fixture
def systems(run, rng):
    scores = rng.normal(size=(2, 600)) + 2 * IS_TARGET
    files = {"a": scores[0], "[red]b": scores[1], "key": np.where(IS_TARGET, "target", "nontarget")}
    for name, values in files.items():
        Path(name).write_text("".join(f"m{k % 7} t{k} {value}\n" for k, value in enumerate(values)))
    Path("link.png").symlink_to("a")
    return scores


def test_eval_json_reports_requested_costs(run, systems):
    status, out, _ = run("eval --scores a --key key --json --c-miss 1 --p-target 0.05 --roc r.svg")
    report = json.loads(out)
    assert status == 0
    assert report["eer"] == pytest.approx(metrics.eer(systems[0], IS_TARGET))
    expected = metrics.min_dcf(systems[0], IS_TARGET, c_miss=1, p_target=0.05)
    assert report["min_dcf"] == pytest.approx(expected)
    assert report["costs"] == {"c_miss": 1, "c_fa": 1, "p_target": 0.05}


@pytest.mark.parametrize("files", ["a [red]b", "a --scores [red]b"])
def test_eval_with_several_files_gives_one_table_and_plot(run, systems, files):
    _, out, _ = run(f"eval --scores {files} --key key --plot det.png")
    header, eers = (line.replace("%", "").split() for line in out.splitlines()[:2])
    assert header == ["a", "[red]b"]
    assert eers == ["EER", *(f"{100 * metrics.eer(scores, IS_TARGET):.2f}" for scores in systems)]
    assert "miss 10, false accept 1, target prior 0.01" in out
    assert Path("det.png").stat().st_size


def test_eval_reads_labels_from_real_score_table(run):
    Path("s.csv").symlink_to(get_data_directory("formats") / "scores" / "bt4vt_scores_1a.csv")
    report = json.loads(run("eval --scores s.csv --json")[1])
    assert report["targets"] + report["nontargets"] == 4


def test_saved_fusion_improves_eer_and_is_calibrated(run, systems):
    run("fuse --scores a [red]b --key key --save rule.json")
    run("fuse --scores a [red]b --load rule.json --out fused")
    fused, *parts = json.loads(run("eval --scores fused a [red]b --key key --json")[1])["systems"]
    assert fused["eer"] < min(part["eer"] for part in parts)
    assert fused["cllr"] < fused["min_cllr"] + 0.05


def test_fuse_sum_rule_reports_its_training_data(run, systems):
    assert "on the score files given" in run("fuse --scores a [red]b --out fused")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --scores a", "give a key"),
        ("eval --scores key --key a", "a, line 1"),
        ("eval --scores a --key key --plot det.txt", "end its name in .png"),
        ("eval --scores a --key key --false-accept 1", "between 0 and 1"),
        ("eval --targets a", "both --targets and --nontargets"),
        ("eval --scores a --key key --by gender", "'gender' is not a column"),
        ("eval --scores a --key key --equalise", "name them with --by"),
        ("eval --scores a --key key --label spoof=imp", "target, nontarget, skip"),
        ("eval --scores a --key key --plot p.png --tippett p.png", "two outputs"),
        ("eval --scores a --key key --plot link.png", "also an input"),
        ("eval --scores a --key key --bins dur=1,2", "not among the --by attributes"),
        ("eval --scores a --key key --by dur --bins dur=2,1", "ascending"),
        ("eval --scores a --key key --by dur --bins dur=short", "such as utt2dur=2,5,10"),
        ("fuse --scores a --save f --out f", "two outputs"),
        ("fuse --scores - --key key --out f", "read twice"),
        ("fuse --scores a", "give --out"),
        ("fuse --scores a --out a", "also an input"),
        ("fuse --scores a --quality test.key --out key", "also an input"),
        ("fuse --scores a --load key --out f", "not a fusion"),
        ("fuse --scores a --rule logistic --out f", "give a key"),
    ],
)
def test_invalid_input_gives_one_line_error(run, systems, line, message):
    status, out, err = run(line)
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


def test_eval_reports_conditions_and_several_priors(run, systems):
    lines = Path("key").read_text().splitlines()
    Path("key").write_text("".join(f"{line} {'xyz'[k % 3]}\n" for k, line in enumerate(lines)))
    line = "eval --scores a [red]b --key key --by 4 --p-target 0.01 --p-target 0.05"
    report = json.loads(run(f"{line} --json")[1])
    assert report["min_dcf"] == pytest.approx(
        np.mean([metrics.min_dcf(systems[0], IS_TARGET, p_target=p) for p in (0.01, 0.05)])
    )
    eer = metrics.eer(systems[0][1::3], IS_TARGET[1::3])
    assert report["conditions"]["y"]["eer"] == pytest.approx(eer)
    out = run(f"{line} --tippett tippett.png")[1]
    assert f"\ny  {100 * eer:.2f} %" in out
    assert "target prior 0.01, 0.05" in out


def test_eval_reads_class_files_of_distances(run, systems):
    for name, mask in (("same", IS_TARGET), ("different", ~IS_TARGET)):
        np.savetxt(name, -systems[0][mask])
    assert "give --distances" in run("eval --targets same --nontargets different")[2]
    _, out, err = run("eval --targets same --nontargets different --distances --json")
    assert (json.loads(out)["eer"], err) == (pytest.approx(metrics.eer(systems[0], IS_TARGET)), "")


def test_fuse_reads_quality_from_files_and_wespeaker_columns(run, systems, rng):
    seconds, magnitudes = rng.uniform(1, 20, size=(2, 600))
    scores = systems[0] + np.log(seconds * magnitudes)
    Path("utt2dur").write_text("".join(f"t{k} {value}\n" for k, value in enumerate(seconds)))
    rows = zip(scores, np.where(IS_TARGET, "target", "nontarget"), magnitudes, strict=True)
    Path("eight").write_text(
        "".join(f"m{k % 7} t{k} {s} {y} 25.5 {m} 0.1 0.2\n" for k, (s, y, m) in enumerate(rows))
    )
    measures = "--scores eight --quality utt2dur --quality magnitude"
    run(f"fuse {measures} --key key --save rule")
    run(f"fuse {measures} --load rule --out fused")
    raw, fused = json.loads(run("eval --scores eight fused --json")[1])["systems"]
    assert fused["eer"] < metrics.eer(systems[0], IS_TARGET) + 0.01 < raw["eer"] - 0.03


@pytest.mark.parametrize("command", ["eval --json", "fuse --quality dur --out o"])
@pytest.mark.parametrize(
    ("utf16_files", "hint", "options"),
    [
        (["a"], "--encoding", "--encoding utf-16 --list-encoding utf-8"),
        (["key", "dur"], "--list-encoding", "--list-encoding utf-16"),
        (["a", "key", "dur"], "-encoding", "--encoding utf-16"),
    ],
)
def test_scores_and_lists_may_differ_in_encoding(run, systems, command, utf16_files, hint, options):
    Path("dur").write_text("".join(f"t{k} {1 + k % 9}\n" for k in range(600)))
    line = f"{command} --scores a --key key"
    expected = run(line)
    assert expected[0] == 0
    for path in map(Path, utf16_files):
        path.write_text(path.read_text(), "utf-16")
    assert hint in run(line)[2]
    assert run(f"{line} {options}") == expected
    if utf16_files == ["a"]:
        assert "--list-encoding" in run(f"{line} --encoding utf-16")[2]


def test_enroll_data_and_lists_may_differ_in_encoding(run):
    Path("talk.txt").write_text("Ann: you know it was fine\nBo: I mean it was fine\n")
    Path("list").write_text("ann talk_Ann\nbo talk_Bo\n", "utf-16")
    line = "enroll --data talk.txt --enroll list --method bigram --out models"
    assert "--list-encoding" in run(line)[2]
    assert run(f"{line} --list-encoding utf-16")[0] == 0


def test_fuse_load_rejects_swapped_score_files_and_quality_measures(run, systems, rng):
    for name in ("utt2dur", "utt2snr"):
        Path(name).write_text("".join(f"t{k} {rng.uniform(1, 20)}\n" for k in range(600)))
    quality = "--quality utt2dur --quality utt2snr"
    run(f"fuse --scores a [red]b {quality} --key key --save rule")
    for arguments, expected_order in (
        (f"[red]b a {quality}", "order a, [red]b"),
        ("a [red]b --quality utt2snr --quality utt2dur", "order utt2dur, utt2snr"),
    ):
        status, _, err = run(f"fuse --scores {arguments} --load rule --out fused")
        assert (status, Path("fused").exists()) == (2, False)
        assert expected_order in err
    assert run(f"fuse --scores a [red]b {quality} --load rule --out fused")[0] == 0


def test_eval_by_bins_durations_from_a_file(run, systems):
    Path("utt2dur").write_text("".join(f"t{k} {k / 20}\n" for k in range(600)))
    report = json.loads(run("eval --scores a --key key --by utt2dur --bins utt2dur=5 --json")[1])
    assert list(report["conditions"]) == ["< 5", ">= 5"]
    expected = metrics.eer(systems[0][:100], IS_TARGET[:100])
    assert report["conditions"]["< 5"]["eer"] == pytest.approx(expected)


@pytest.mark.parametrize("transform", [np.tanh, np.exp], ids=["cosine range", "one sign"])
def test_eval_omits_inapplicable_rows_but_keeps_json_keys(run, systems, transform):
    Path("raw").write_text("".join(f"{score}\n" for score in transform(systems[0])))
    names = {line.split("  ")[0] for line in run("eval --scores raw --key key")[1].splitlines()}
    assert {"EER", "minDCF", "minCllr"} <= names
    assert not names & {"Actual DCF", "Cllr", "Identified at rank 1", "Unreadable (NaN)"}
    report = json.loads(run("eval --scores raw --key key --json")[1])
    assert report["cllr"] == pytest.approx(metrics.cllr(transform(systems[0]), IS_TARGET))
    rows = [line.split() for line in run("eval --scores raw a --key key")[1].splitlines()]
    assert ["Cllr", "-", f"{metrics.cllr(systems[0], IS_TARGET):.4f}"] in rows
