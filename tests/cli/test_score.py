import subprocess
import sys

import kaldiio
import numpy as np
import pytest

import pylsaspk
from tests.scoring.trial_case import ScoringCase

INPUTS = "--models models --data data.npz --trials trials"


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = ScoringCase.create_files(tmp_path)
    case.models.save("models")
    return case


@pytest.fixture
def run(run):
    """Wrap the shared fixture to assert the exit status and return standard error."""

    def run_command(line, fails=False):
        status, _, messages = run(line)
        assert bool(status) == fails, messages
        return messages

    return run_command


def load_scores(name):
    return np.loadtxt(name, usecols=2)


def test_merge_of_shards_matches_score(case, run, tmp_path):
    assert "Scored 1,000 trials" in run(f"score {INPUTS} --out single")
    np.testing.assert_array_equal(load_scores("single"), case.score_trials())
    run(f"score {INPUTS} --shard 1/2 --out a")
    run(f"score {INPUTS} --shard 2/2 --out b")
    run("merge b a --out merged")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "single").read_bytes()


@pytest.mark.parametrize("by", ["speaker", "utterance"])
def test_score_with_cohort_matches_normalised_models(case, run, tmp_path, rng, by):
    members = {f"c{k}": rng.normal(size=24) for k in range(24)}
    np.savez("cohort.npz", **members)
    (tmp_path / "cohort").write_text("".join(f"s{k % 8} c{k}\n" for k in range(24)))
    cohort = f"--cohort cohort --cohort-data cohort.npz --cohort-by {by}"
    run(f"score {INPUTS} --out out --norm as --top 3 {cohort}")
    groups = 8 if by == "speaker" else 24
    speakers = {f"s{k}": list(members.values())[k::groups] for k in range(groups)}
    expected = case.score_trials(models=case.models.normalised("as", 3, speakers))
    np.testing.assert_allclose(load_scores("out"), expected)


@pytest.mark.parametrize("store", ["ark:others/a.ark", "scp:listed", "others"])
def test_score_rejects_output_named_in_method_option(case, run, tmp_path, store):
    (tmp_path / "others").mkdir()
    kaldiio.save_ark("others/a.ark", case.vectors, scp="listed")
    np.save("others/a.npy", np.ones(24))
    out = "others/a.npy" if store == "others" else "others/a.ark"
    line = f"score --data data.npz --trials trials --method plda --option adapt={store} --out {out}"
    assert "also an input" in run(line, fails=True)


def test_background_reports_speaker_count_before_sampling(case, run, tmp_path, monkeypatch):
    monkeypatch.setattr("pylsaspk.models.enroll.STORED_SPEAKER_COUNT", 4)
    lines = (f"s{k // 2} {id_}\n" for k, id_ in enumerate(case.vectors))
    (tmp_path / "others").write_text("".join(lines))
    messages = run("background --data data.npz --background others --method plda --out trained")
    assert f"on {(len(case.vectors) + 1) // 2} speakers" in messages


@pytest.mark.parametrize("cohort_path", ["ids", "others/store.npz"])
def test_score_accepts_unlabelled_cohort_and_background(case, run, tmp_path, rng, cohort_path):
    members = {f"c{k}": rng.normal(size=24) + 1 for k in range(24)}
    (tmp_path / "others").mkdir()
    np.savez("others/store.npz", **members)
    np.savez(case.data, **case.vectors, **members)
    (tmp_path / "ids").write_text("\n".join(members))
    speakers = {id_: [vector] for id_, vector in members.items()}
    run(f"score {INPUTS} --out out --norm as --top 5 --cohort {cohort_path}")
    expected = case.score_trials(models=case.models.normalised("as", 5, speakers))
    np.testing.assert_allclose(load_scores("out"), expected)
    assert "also an input" in run(
        f"score {INPUTS} --out {cohort_path} --norm s --cohort {cohort_path}", True
    )

    (tmp_path / "pair").write_text("1 utterance-001 utterance-002\n")
    run(f"score --data data.npz --trials pair --out out --background {cohort_path}")
    centre = np.mean(list(members.values()), axis=0)
    a, b = (case.vectors[f"utterance-00{k}"] - centre for k in (1, 2))
    assert load_scores("out") == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def test_score_through_pipes_imports_only_numpy(case, run, tmp_path):
    run(f"score {INPUTS} --out single")
    options = ["score", "--models", "models", "--data", "data.npz", "--trials", "-", "--out", "-"]
    command = [sys.executable, "-X", "importtime", "-m", "pylsaspk", *options]
    piped = subprocess.run(command, input=case.trials.read_text(), capture_output=True, text=True)
    assert piped.stdout == (tmp_path / "single").read_text()
    imported = {line.rpartition("|")[2].strip() for line in piped.stderr.splitlines()}
    assert imported & {"av", "numba", "numpy", "polars", "scipy", "soundfile"} == {"numpy"}


def test_score_llr_matches_models_llr_with_and_without_shards(case, run, tmp_path, rng):
    means = rng.normal(size=(60, 24))
    speakers = {f"{k:03}": mean + rng.normal(size=(3, 24)) for k, mean in enumerate(means)}
    models = pylsaspk.enroll(speakers, method="vectors")
    models.save("models")
    run(f"score {INPUTS} --llr --out single")
    trials = zip(case.model_ids[:20], case.test_ids, strict=False)
    expected = [models.llr(name, case.vectors[test]) for name, test in trials]
    assert len(set(expected)) > 1
    assert load_scores("single")[:20].tolist() == expected
    run(f"score {INPUTS} --llr --shard 1/2 --out a")
    run(f"score {INPUTS} --shard 2/2 --out b")
    assert "differ in" in run("merge a b --out merged", fails=True)
    run(f"score {INPUTS} --llr --shard 2/2 --out b")
    run("merge a b --out merged")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "single").read_bytes()


def test_score_without_models_applies_method_options(case, run, tmp_path):
    (tmp_path / "pairs").write_text("1 utterance-001 utterance-002\n0 utterance-003 utterance-002")
    run("score --data data.npz --trials pairs --out out --option similarity=pearson")
    a, b, c = (case.vectors[f"utterance-00{k}"] for k in (1, 2, 3))
    np.testing.assert_allclose(load_scores("out"), (1 + np.corrcoef([b, a, c])[0, 1:]) / 2)


def test_score_saves_many_unusable_ids_to_file(case, run, tmp_path):
    case.trials.write_text("".join(f"000 absent-{k}\n" for k in range(50)))
    assert "listed in unusable-ids-out.txt" in run(f"score {INPUTS} --out out", fails=True)
    assert len((tmp_path / "unusable-ids-out.txt").read_text().splitlines()) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{INPUTS} --out out --shard 0/2", "count from 1"),
        (f"{INPUTS} --out out --shard half", "takes I/N"),
        (f"{INPUTS} --out out --top 5", "need --norm"),
        (f"{INPUTS} --out out --method dtw", "--models fixes the method"),
        (f"{INPUTS} --out models", "also an input"),
        (f"{INPUTS} --out out --trials=trials", "--trials takes one value"),
        ("--models models --data data.npz --trials absent --out out", "no such file"),
    ],
)
def test_score_with_invalid_options_prints_one_line_and_writes_nothing(
    case, run, tmp_path, options, message
):
    before = set(tmp_path.iterdir())
    (line,) = run(f"score {options}", fails=True).splitlines()
    assert message in line
    assert set(tmp_path.iterdir()) == before
