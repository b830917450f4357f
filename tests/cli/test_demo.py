import pytest

from pylsaspk import InputError, enroll, open_corpus
from pylsaspk.demo.meetings import NAMES, write_meetings
from pylsaspk.demo.protocols import protect_modified_files, write_demo


def test_demo_rerun_overwrites_only_unmodified_files(tmp_path, monkeypatch):
    monkeypatch.setattr("pylsaspk.demo.protocols._make_audio_writer", lambda rng: lambda path: None)
    for _ in range(2):
        with protect_modified_files(tmp_path):
            text, _ = write_demo(tmp_path)
            (text / "models").write_text("demo output")
        (text / "notes").write_text("user data")
    for name in ("text/models", "text/trials", "text/data/other01_1.txt", "unlabelled/call1.vtt"):
        (tmp_path / name).write_text("user data")
        with (
            pytest.raises(InputError, match=f"overwrite '{name}'"),
            protect_modified_files(tmp_path),
        ):
            pass
        assert (tmp_path / name).read_text() == (text / "notes").read_text() == "user data"
        (tmp_path / name).unlink()


def test_speakers_enrolled_from_meetings_are_identified_in_call(tmp_path):
    write_meetings(tmp_path)
    meetings, call = (
        open_corpus(tmp_path / "meetings"),
        open_corpus(tmp_path / "unlabelled/call1.vtt"),
    )
    assert {name: len(ids) for name, ids in meetings.speakers.items()} == dict.fromkeys(NAMES, 4)
    models = enroll({name: meetings.items(ids) for name, ids in meetings.speakers.items()})
    matches = [
        [name for name, _ in models.identify(item, far=0.05)] for item in call.items(call.ids)
    ]
    assert matches == [["Ann"], ["Bo"], []]
