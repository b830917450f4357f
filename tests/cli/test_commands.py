"""The commands that make, change, describe and use a model file."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import pylsaspk
from tests.corpora import load_protocol
from tests.synthetic import get_enrolled_models, make_corpus

TEXT = make_corpus("text")
ENROLL_COMMAND = "enroll --data data --enroll enroll --background background --out models"


def write_speakers(list_name, speakers):
    Path("data").mkdir(exist_ok=True)
    lines = []
    for name, texts in speakers.items():
        ids = [f"{name}{number}" for number in range(len(texts))]
        for id_, text in zip(ids, texts, strict=True):
            Path(f"data/{id_}.txt").write_text(text)
        lines.append(" ".join([name, *ids]) + "\n")
    Path(list_name).write_text("".join(lines))


@pytest.fixture
def corpus(run):
    write_speakers("enroll", TEXT.speakers)
    write_speakers("background", TEXT.background)
    write_speakers("tests", {"test": TEXT.tests})
    Path("trial").write_text("ann test0\n")
    Path("data/more").mkdir()
    Path("data/more/other.txt").touch()


@pytest.fixture(scope="module")
def cached_models_path(tmp_path_factory):
    return tmp_path_factory.mktemp("cache") / "models"


@pytest.fixture
def models(run, corpus, cached_models_path):
    """Provide the output of `ENROLL_COMMAND`, which runs only for the first test."""
    if cached_models_path.exists():
        shutil.copy(cached_models_path, "models")
    else:
        assert run(ENROLL_COMMAND)[0] == 0
        shutil.copy("models", cached_models_path)


def test_identify_gives_scores_of_python_call(run, models):
    _, out, _ = run("identify --models models --top 2 --json data/test2.txt")
    expected = get_enrolled_models("idiolect").identify(TEXT.tests[2], top=2)
    assert [(row["speaker"], row["score"]) for row in json.loads(out)] == expected
    table = run("identify --models models --data data test2")[1]
    assert table.splitlines()[1].split()[:3] == ["test2", "1", "bo"]


def test_verify_exit_status_is_decision(run, models):
    claim = "verify --models models --far 0.05 data/test0.txt --speaker"
    status, out, _ = run(f"{claim} ann")
    assert (status, out.split(":")[0]) == (0, "accept")
    status, out, _ = run(f"{claim} ann --threshold 1000 --json")
    assert (status, json.loads(out)["threshold"]) == (1, 1000)
    assert json.loads(out)["reason_code"] == "below_threshold"


def test_verify_takes_threshold_from_development_key(run, models):
    Path("scores").write_text("".join(f"ann u{k} {k}\n" for k in range(101)))
    Path("key").write_text("".join(f"ann u{k} {'non' * (k < 100)}target\n" for k in range(101)))
    line = "verify --models models --speaker ann --scores scores --key key --far 0.1 --json"
    assert json.loads(run(f"{line} data/test0.txt")[1])["threshold"] == pytest.approx(89)


def test_add_and_remove_on_saved_background_give_same_scores(run, models):
    run("background --data data --background background --out fitted")
    write_speakers("first", {"ann": TEXT.speakers["ann"], "eve": TEXT.tests[:2]})
    write_speakers("later", {"bo": TEXT.speakers["bo"]})
    assert run("enroll --data data --enroll first --background fitted --out own")[0] == 0
    assert run("add --models own --data data --enroll later")[0] == 0
    assert run("remove --models own eve")[0] == 0
    assert json.loads(run("info own --json")[1])["speakers"] == ["ann", "bo"]
    actual, expected = pylsaspk.load("own"), pylsaspk.load("models")
    assert actual.score("bo", TEXT.tests[2]) == expected.score("bo", TEXT.tests[2])


def test_identify_reports_whether_best_match_passes(run, models):
    Path("stranger.txt").write_text(
        make_corpus("text", background_count=13).background["other12"][0]
    )
    Path("own.txt").write_text("".join(TEXT.speakers["bo"]))
    assert "own.txt: bo passes" in run("identify --models models own.txt")[2]
    assert "does not pass" in run("identify --models models stranger.txt")[2]
    _, out, messages = run("identify --models models --far 0.01 --json stranger.txt own.txt")
    assert "stranger.txt: none of these" in messages
    assert [(row["speaker"], row["passes"]) for row in json.loads(out)] == [("bo", True)]


def test_update_gives_model_of_all_utterances(run, models):
    Path("first").write_text("ann ann0\n")
    Path("later").write_text("ann ann1 ann2\n")
    run("enroll --data data --enroll first --background background --out own")
    assert run("update --models own --data data --enroll later")[0] == 0
    actual, expected = pylsaspk.load("own"), pylsaspk.load("models")
    assert actual.score("ann", TEXT.tests[0]) == expected.score("ann", TEXT.tests[0])
    assert run("remove --models own ann --utterance ann1")[0] == 0
    assert pylsaspk.load("own").enrolment_ids == {"ann": ("ann0", "ann2")}


def test_enroll_reads_speaker_ids_from_people_list(run, corpus):
    Path("people").write_text("one ann bo\n")
    run(f"{ENROLL_COMMAND} --people people")
    assert pylsaspk.load("models").snapshot.enrolled.speakers.speaker_ids == (
        "one",
        "one",
        "cy",
        "di",
    )


def test_commands_read_conversations_from_list(run, corpus):
    Path("calls").write_text("monday ann0 bo0 cy0\ntuesday ann1 bo1\n")
    assert run(f"{ENROLL_COMMAND} --conversations calls")[0] == 0
    hashes = pylsaspk.load("models").snapshot.enrolled.speakers.quality["conversation"]
    assert sorted(Counter(hashes[hashes != 0].tolist()).values()) == [2, 3]

    def link_utterances(arguments):
        run(f"link --data data --json --out people {arguments}")
        people = json.loads(Path("people").read_text())
        return {people[f"ann{number}"] for number in range(3)}

    Path("calls").write_text("monday ann0 ann1 ann2\n")
    assert len(link_utterances("")) < len(link_utterances("--conversations calls")) == 3


def test_concurrent_commands_lose_no_change(models):
    write_speakers("first", {"eve": TEXT.tests[:2]})
    write_speakers("later", {"flo": TEXT.tests[2:4]})
    lines = ["add --data data --enroll first", "add --data data --enroll later", "remove bo"]
    command = [sys.executable, "-m", "pylsaspk"]
    runs = [subprocess.Popen([*command, *line.split(), "--models", "models"]) for line in lines]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert sorted(pylsaspk.load("models").names) == ["ann", "cy", "di", "eve", "flo"]
    assert Path("models").stat().st_mode & 0o777 == 0o600


def test_link_separates_speakers_of_one_file_and_output_enrolls(run):
    Path("calls").mkdir()
    for call, text in enumerate([*TEXT.tests, *TEXT.speakers["ann"]]):
        lines = (f"Speaker {k}: {line}\n" for line in text.splitlines() for k in (1, 2))
        Path(f"calls/{call}.txt").write_text("".join(lines))
    assert run("link --data calls --out people")[0] == 0
    person = dict(map(shlex.split, Path("people").read_text().splitlines()))
    assert all(person[f"{k}_Speaker 1"] != person[f"{k}_Speaker 2"] for k in range(11))
    assert run("enroll --data calls --enroll people --out models")[0] == 0
    assert set(pylsaspk.load("models").names) == set(person.values())


def test_enroll_passes_options_to_method(run, corpus):
    run(f"{ENROLL_COMMAND} --method lsa --option rank=7 --option orders=1,2 --option entropy=true")
    assert "entropy=True test_norm=True rank=7 min_count=10 orders=1,2" in run("info models")[1]


def test_enroll_reads_spreadsheet_and_names_stay_plain_text(run):
    names = ["=1+1", "[red]$x$", "\x1b[31m", "007"]
    rows = [
        f"{name},{call},{line}\n"
        for name, texts in zip(names, TEXT.speakers.values(), strict=True)
        for call, text in enumerate(texts)
        for line in text.splitlines()
    ]
    Path("calls.csv").write_text("Who,Call,Text\n" + "".join(rows))
    Path("test.txt").write_text(TEXT.tests[0])
    run("enroll --data calls.csv --speaker-column Who --conversation-column Call --out models")
    _, out, _ = run("identify --models models test.txt")
    assert {line.split()[2] for line in out.splitlines()[1:]} == {*names} - {names[2]} | {
        r"\x1b[31m"
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (ENROLL_COMMAND.replace("--data data", "--data nowhere"), "nowhere does not exist"),
        (ENROLL_COMMAND.replace("--enroll enroll", "--enroll nowhere"), "nowhere: no such file"),
        (
            ENROLL_COMMAND.replace("--data data", "--data data/more"),
            "utterances that data/more lacks",
        ),
        (f"{ENROLL_COMMAND} --method lda", "method must be one of"),
        (f"{ENROLL_COMMAND} --method dtw", "data holds no audio"),
        (f"{ENROLL_COMMAND} --option rank", "KEY=VALUE"),
        (f"{ENROLL_COMMAND} --option rnak=3", "no option 'rnak'"),
        (f"{ENROLL_COMMAND} --option people=2", "not a setting"),
        (ENROLL_COMMAND.replace("--out models", "--out enroll"), "also an input"),
        (ENROLL_COMMAND.replace("--out models", "--out data/ann0.txt"), "also an input"),
        ("link --data data --out data/ann0.txt", "also an input"),
        ("update --models models --data data --enroll tests", "no speaker 'test'"),
        (ENROLL_COMMAND.replace("--out models", "--out no/models"), "directory no does not exist"),
        ("score --models models --data data --trials trial --out data/test0.txt", "also an input"),
        ("enroll --data data", "--out"),
        ("info enroll", "not a pylsaspk model file"),
        ("remove --models models eve", "no speaker 'eve'"),
        ("identify --models models gone.txt", "gone.txt does not exist"),
        ("verify --models models --speaker ann --far 1e-6 data/test0.txt", "impostor trials"),
        ("demo --out data", "holds other files"),
    ],
)
def test_invalid_input_gives_one_line_and_changes_no_file(run, models, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    status, out, messages = run(line)
    assert (status, out, messages.count("\n")) == (2, "", 1)
    assert cause in messages
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_score_appends_to_redirected_standard_output(models):
    score = "-m pylsaspk score --models models --data data --trials trial --out /dev/stdout"
    script = f"(echo before; {shlex.quote(sys.executable)} {score}; echo after) > joined"
    subprocess.run(script, shell=True, check=True)
    lines = Path("joined").read_text().splitlines()
    assert [line.split()[0] for line in lines] == ["before", "ann", "after"]


def test_terminal_shows_progress_bar():
    code = (
        "import time; from pylsaspk.cli import output\n"
        "output.PROGRESS_DELAY_SECONDS = 0\n"
        "with output.make_progress_listener()('[red]Working', 2) as advance: advance(1); "
        "time.sleep(0.5)"
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=environment, check=True)
    output = os.read(screen, 1 << 16).decode()
    assert "[red]Working" in output
    assert "50%" in output


@pytest.mark.parametrize(
    ("name", "method", "expected_eer"), [("switchboard", "lsa", 0.124), ("digits", "dtw", 0.116)]
)
@pytest.mark.slow
def test_real_corpus_eer_matches_numpy_implementation(run, name, method, expected_eer):
    directory = load_protocol(name).directory
    background = f"--background {directory}/background" if load_protocol(name).background else ""
    data = f"--data {directory}/data"
    run(f"enroll {data} --enroll {directory}/enroll {background} --method {method} --out models")
    run(f"score {data} --models models --trials {directory}/trials --out scores")
    report = json.loads(run(f"eval --scores scores --key {directory}/trials --json")[1])
    assert report["eer"] == pytest.approx(expected_eer, abs=0.01)
