import json
from pathlib import Path


def test_info_data_shows_layout_and_word_counts(run):
    Path("calls").mkdir()
    Path("calls/a.txt").write_text("Mia: is it on\nOmar: yes\nMia: thank you\n")
    Path("calls/b.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Mia>hello there\n")
    assert json.loads(run("info --data calls --json")[1]) == [
        {"id": "a_Mia", "speaker": "Mia", "layout": "Name: text", "words": 5},
        {"id": "a_Omar", "speaker": "Omar", "layout": "Name: text", "words": 1},
        {"id": "b_Mia", "speaker": "Mia", "layout": "subtitles", "words": 2},
    ]


def test_info_data_applies_turn_pattern(run):
    Path("a.txt").write_text("Mia - is it on\nOmar - yes\n" * 3)
    status, _, messages = run("info --data a.txt")
    assert status == 2
    assert "'Mia', 'Omar'" in messages
    output = run(r"info --data a.txt --turn-pattern '(?P<speaker>\w+) - '")[1]
    assert output.splitlines()[1].split() == ["a_Mia", "Mia", "--turn-pattern", "9"]
