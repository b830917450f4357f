import json

import pytest

import pylsaspk


@pytest.fixture
def command(tmp_path):
    speakers = {"ann": ["you know, it was fine, you know"], "bo": ["I mean, it was fine"]}
    pylsaspk.enroll(speakers, method="bigram").save(tmp_path / "models")
    (tmp_path / "call.txt").write_text("It rained, you know.")
    return "explain --models models --speaker ann call.txt"


def test_explain_writes_json_and_html(run, command, tmp_path):
    status, output, errors = run(f"{command} --json --top 1 --html case.html")
    assert status == 0
    assert [entry["ngram"] for entry in json.loads(output)["ngrams_for"]] == ["you know"]
    assert "no likelihood ratio" in errors
    assert ">you know</mark>" in (tmp_path / "case.html").read_text()


@pytest.mark.parametrize("name", ["models", "call.txt"])
def test_explain_html_does_not_overwrite_input(run, command, tmp_path, name):
    content = (tmp_path / name).read_bytes()
    assert run(f"{command} --html {name}")[0] == 2
    assert (tmp_path / name).read_bytes() == content
