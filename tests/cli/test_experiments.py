import csv
import json
import re
from pathlib import Path

import pytest
import soundfile

from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker
from pylsaspk.demo.synthetic_text import TextSpeaker
from pylsaspk.experiments import passphrases, transcripts


@pytest.fixture(autouse=True)
def labeled_corpus(run, rng, monkeypatch):
    """Write four transcripts and four recordings for each of four synthetic speakers."""
    monkeypatch.setattr(passphrases, "RANKS", (2, 10))
    monkeypatch.setattr(transcripts, "SIMILARITIES", ("cosine",))
    Path("data").mkdir()
    Path("audio").mkdir()
    for speaker in "abcd":
        text_speaker, audio_speaker = TextSpeaker.draw_random(rng), AudioSpeaker.draw_random(rng)
        for index in range(4):
            Path(f"data/{speaker}{index}.txt").write_text(text_speaker.generate_text(rng))
            samples = audio_speaker.synthesize_phrase(rng)
            soundfile.write(f"audio/{speaker}{index}.wav", samples, SAMPLE_RATE)
    lines = (f"{speaker}{index} {speaker}\n" for speaker in "abcd" for index in range(4))
    Path("labels").write_text("".join(lines))


def read_table(name):
    return list(csv.DictReader(Path(f"out/{name}.csv").read_text().splitlines()))


def list_figures():
    names = re.findall(r"\]\((.*)\)", Path("out/report.md").read_text())
    assert all(Path("out", name).stat().st_size for name in names)
    return [Path(name).stem for name in names]


def compute_expected_eer(run, data, options, enroll_path="out/lists/enroll"):
    """Return the EER of the sampled trials from the commands `enroll`, `score` and `eval`."""
    run(f"enroll --data {data} --enroll {enroll_path} {options} --out models")
    run(f"score --models models --data {data} --trials out/lists/trials --out scores")
    eer = json.loads(run("eval --scores scores --key out/lists/trials --json")[1])["eer"]
    return f"{100 * eer:.2f} %"


def test_experiments_on_transcripts_with_audio_match_separate_commands(run):
    assert run("experiments --data data --labels labels --audio audio --out out")[0] == 0
    assert (
        " ".join(list_figures()) == "single fused fused-aann fused-gmm background enrollment rank"
    )
    assert read_table("fused")[-1]["System"] == "lsa + bigram + aann + gmm"
    systems = [row["System"] for row in read_table("fused-gmm")]
    assert systems == ["gmm", "lsa + gmm", "lsa + bigram + gmm", "lsa + gmm, logistic"]
    options = "--method lsa --option orders=2,2 --option entropy=true"
    assert read_table("terms")[1]["Weighted EER"] == compute_expected_eer(run, "data", options)


def test_enrollment_experiment_enrolls_first_utterances(run):
    run("experiments --data data --labels labels --only enrollment --out out")
    assert list_figures() == ["enrollment"]
    rows = [line.split() for line in Path("out/lists/enroll").read_text().splitlines()]
    Path("first").write_text("speaker utterance\n" + "".join(f"{r[0]} {r[1]}\n" for r in rows))
    expected_eer = compute_expected_eer(run, "data", "--method lsa", "first")
    assert read_table("enrollment")[1]["System"] == "lsa, enrolled on 1"
    assert read_table("enrollment")[1]["EER"] == expected_eer


def test_experiments_on_passphrases_repeat_from_sampled_protocol(run):
    status, expected_output, _ = run("experiments --data audio --labels labels --out out")
    assert status == 0
    assert list_figures() == ["single", "distances", "alignment", "two-thresholds", "rank"]
    options = "--method aligned-svd --option rank=2"
    assert read_table("rank")[0]["aligned-svd"] == compute_expected_eer(run, "audio", options)
    score_rows = [line.split() for line in Path("out/scores/svd").read_text().splitlines()]
    distances = [-float(score) for model, test, score in score_rows if model == test[0] == "a"]
    assert float(read_table("distances")[0]["Minimum"]) == pytest.approx(min(distances), rel=1e-3)
    lists = "--protocol out/lists --speakers out/lists/speakers"
    assert run(f"experiments {lists} --data audio --out again")[1] == expected_output


def test_experiments_do_not_overwrite_labels_with_sampled_lists(run):
    Path("out/lists").mkdir(parents=True)
    labels = Path("labels").rename("out/lists/speakers")
    assert "also an input" in run(f"experiments --data data --labels {labels} --out out")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give --protocol"),
        ("--data data", "no speaker labels"),
        ("--protocol .", "enroll"),
        ("--protocol . --condition noisy", "--condition must be one of default"),
    ],
)
def test_experiments_report_missing_list_and_write_nothing(run, options, message):
    assert message in run(f"experiments {options} --out out")[2]
    assert not Path("out").exists()
