"""Each recipe on a miniature repository with the layout of the real one."""

import json
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile

from pylsaspk.benchmark import recipes
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.benchmark.protocol_files import list_conditions


def write_file(name, content):
    path = Path("source", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        soundfile.write(path, *content)


def run_recipe(name):
    """Return the protocol of each condition, after checking that its sets are disjoint."""
    directory = Path("task")
    (directory / "data").mkdir(parents=True)
    recipes.RECIPES[name](Path("source"), directory)
    protocols = {c: Protocol.from_directory(directory, c) for c in list_conditions(directory)}
    for protocol in protocols.values():
        speaker_by_id = {id_: name for name, ids in protocol.speakers.items() for id_ in ids}
        enrolled_speakers = {speaker_by_id[model] for model in protocol.enrollment}
        enrollment_ids = {item.id for items in protocol.enrollment.values() for item in items}
        assert enrollment_ids.isdisjoint(protocol.test_ids)
        assert {key.split("_")[0] for key in protocol.background}.isdisjoint(protocol.speakers)
        for model, test, is_target in protocol.trials.iter_rows():
            assert is_target == (speaker_by_id[model] == speaker_by_id[test])
            assert is_target or name == "digits" or speaker_by_id[test] not in enrolled_speakers
    return protocols


def test_digits_recipe_enrolls_10_recordings_and_tests_16(monkeypatch):
    monkeypatch.setattr(recipes, "DIGITS_SPEAKERS", ("ann", "bo"))
    for digit, speaker, index in product(range(10), ("ann", "bo"), range(26)):
        write_file(f"recordings/{digit}_{speaker}_{index}.wav", f"{digit} {speaker} {index}")
    protocol = run_recipe("digits")["default"]
    assert (len(protocol.enrollment["bo_7"]), len(protocol.trials)) == (10, 20 * 2 * 16)
    assert Path("task/data/bo_7_25.wav").read_text() == "7 bo 25"


def test_audiomnist_recipe_simulates_noise_and_telephone_band(monkeypatch):
    monkeypatch.setattr(recipes, "AUDIOMNIST_SPEAKER_COUNT", 3)
    monkeypatch.setattr(recipes, "AUDIOMNIST_DIGITS", (1,))
    times = np.arange(9600) / 48_000
    tones = 0.1 * (np.sin(2000 * np.pi * times) + np.sin(12_000 * np.pi * times))
    for speaker, index in product(("01", "02", "03"), range(50)):
        write_file(f"data/{speaker}/1_{speaker}_{index}.wav", (tones, 48_000))
    protocols = run_recipe("audiomnist")
    noisy, telephone = (
        protocols[name].corpus.item(protocols[name].test_ids[0]).samples
        for name in ("noisy", "telephone")
    )
    assert 10 * np.log10(tones.var() / (noisy - tones[::3]).var()) == pytest.approx(10, abs=0.1)
    magnitudes = np.abs(np.fft.rfft(telephone))  # The bins are 5 Hz apart.
    assert magnitudes[6000 // 5] < 0.01 * magnitudes[1000 // 5]


def test_harper_valley_recipe_pools_speech_and_tests_on_other_sessions():
    sessions = [(1, 1, 2, 4), (2, 1, 3, 16), (2, 4, 5, 4)]
    for session, first_speaker, second_speaker, call_count in sessions:
        for index in range(call_count):
            call_id = f"{session}{first_speaker}{index:02}"
            agent, caller = (first_speaker, second_speaker)[:: 1 if index % 2 else -1]
            metadata = {"sid": call_id, "session": f"Valley {session}", "start_time_ms": index}
            metadata |= {"agent": {"speaker_id": agent}, "caller": {"speaker_id": caller}}
            write_file(f"data/metadata/{call_id}.json", json.dumps(metadata))
            segments = [
                {"speaker_role": role, "human_transcript": text, "offset_ms": 10, "duration_ms": 5}
                for role, text in [("agent", "hello"), ("caller", "hi"), ("caller", "[noise]")]
            ]
            write_file(f"data/transcript/{call_id}.json", json.dumps(segments))
            for role in ("agent", "caller"):
                write_file(f"data/audio/{role}/{call_id}.wav", (np.arange(200, dtype="i2"), 8000))
    protocol = run_recipe("harper-valley")["default"]
    assert {item.id[:5] for item in protocol.enrollment["s01"]} == {"s01_2"}
    assert protocol.trials.filter("is_target")["test"].to_list() == ["s01_1_00"]
    assert Path("task/data/s01_1_00.txt").read_text() == "hello\nhi\n" * 2
    samples, _ = soundfile.read("task/audio/s01_1_00.wav", dtype="int16")
    assert samples.tolist() == list(range(80, 120)) * 4


def test_switchboard_recipe_removes_markup_and_selects_same_topic_impostors():
    Path("source").mkdir()
    with zipfile.ZipFile("source/swda.zip", "w") as archive:
        metadata = ["conversation_no,topic_description,from_caller,to_caller"]
        for number in range(10, 27):
            metadata.append(f"{number},{'PETS' if number < 20 else 'CARS'},1,{100 + number}")
            archive.writestr(
                f"swda/sw00utt/sw_{number}.utt.csv",
                f"conversation_no,caller,text\n{number},B,Okay. /\n{number},A,<Laughter>.\n"
                f"{number},A,{{F Uh }} [ I + I ] ((do)) # too -/ *[[comment]]\n",
            )
        archive.writestr("swda/swda-metadata.csv", "\n".join(metadata))
    protocols = run_recipe("switchboard")
    assert Path("task/data/sw10A.txt").read_text() == "Uh I I do too\n"
    impostor_ids = [id_ for id_ in protocols["same-topic"].test_ids if id_.endswith("B")]
    assert impostor_ids == ["sw10B", "sw13B", "sw16B", "sw19B"]
    assert [len(items) for items in protocols["16-sides"].enrollment.values()] == [16]
