import io
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from pylsaspk import CorpusOptions, InputError
from pylsaspk.files.corpus import open_file
from pylsaspk.files.sources import as_item, list_sources

SAMPLES = (20000 * np.sin(np.arange(800) * 0.2)).astype(np.int16)


@pytest.mark.parametrize("format_", ["WAV", "FLAC"])
def test_as_item_reads_audio_from_every_source_type(tmp_path, monkeypatch, format_):
    soundfile.write(audio_file := io.BytesIO(), SAMPLES, 8000, format=format_)
    data = audio_file.getvalue()
    (tmp_path / "upload").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(data)))
    piped = open_file(Path("-"), CorpusOptions())
    pairs = (SAMPLES, 8000), (8000, SAMPLES)
    for source in data, bytearray(data), audio_file, tmp_path / "upload", piped, piped, *pairs:
        assert len(list_sources(source)) == 1
        recording = as_item(source)
        assert recording.rate == 8000
        assert_array_equal(recording.samples, SAMPLES / 2**15)


def test_as_item_reads_text_and_arrays_from_file_objects():
    np.save(array_file := io.BytesIO(), [[1.0, 2.0]])
    assert as_item(array_file).tolist() == [1, 2]
    assert as_item(io.StringIO("Ann: café")) == as_item("\ufeffcafé".encode()) == "café"


@pytest.mark.parametrize("shape", [(4,), (1, 4), (1, 1, 4)])
def test_as_item_removes_batch_axes_of_embedding(shape):
    assert as_item(np.ones(shape)).shape == (4,)


def test_as_item_distinguishes_lines_from_tokens():
    assert (
        as_item(["Well, you know.\n", "Yes.\n", "So we left.\n"])
        == "Well, you know.\nYes.\nSo we left."
    )
    assert as_item(["はい。", "そうです。"]) == "はい。\nそうです。"
    assert as_item(["HH", "AH", " ", "a.json"]) == ("HH", "AH", " ", "a.json")
    with pytest.raises(InputError, match="'new york'; join lines"):
        as_item(["in", "new york", "now"])


@pytest.mark.parametrize("text", ["1 2 3 4", "3.5", "2.5 million people", "555-1234 555-9876"])
def test_as_item_keeps_spoken_numbers_as_text(text):
    assert as_item(text) == text
