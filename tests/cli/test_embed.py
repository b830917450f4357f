import kaldiio
import numpy as np
import pytest
import soundfile

import pylsaspk
from pylsaspk.models.extract_embeddings import extract_embeddings
from tests.onnx_models import write_model
from tests.synthetic import make_corpus

COMMAND = "embed --data audio --embedding-model model.onnx --out"


@pytest.fixture
def corpus(tmp_path):
    write_model(tmp_path / "model.onnx")
    for name, recordings in make_corpus("audio").speakers.items():
        (tmp_path / "audio" / name).mkdir(parents=True)
        for index, (samples, rate) in enumerate(recordings):
            soundfile.write(tmp_path / "audio" / name / f"{name}{index}.wav", samples, rate)
    return pylsaspk.open_corpus(tmp_path / "audio")


@pytest.mark.parametrize("file_name", ["vectors.npz", "vectors.ark"])
def test_embed_output_opens_as_corpus_with_same_ids_and_vectors(run, corpus, file_name):
    status, _, messages = run(f"{COMMAND} {file_name}")
    assert status == 0, messages
    assert "Wrote 12 embeddings" in messages
    output = pylsaspk.open_corpus(file_name)
    assert output.ids == corpus.ids
    expected = extract_embeddings(corpus, "model.onnx")
    np.testing.assert_array_equal(output.vectors(output.ids), expected)
    if file_name.endswith(".npz"):
        assert output.speakers == corpus.speakers
    else:
        np.testing.assert_array_equal([row for _, row in kaldiio.load_ark(file_name)], expected)


@pytest.mark.parametrize(
    ("recording_name", "file_name", "message"),
    [
        ("extra.wav", "vectors.txt", "must end in .npz or .ark"),
        ("two words.wav", "vectors.ark", "cannot contain whitespace"),
        ("corrupt.wav", "vectors.npz", "corrupt"),
    ],
)
def test_embed_fails_without_output_on_invalid_input(
    run, corpus, tmp_path, recording_name, file_name, message
):
    (corpus.path / "ann" / recording_name).write_bytes(b"RIFF\0\0\0\0WAVE")
    status, _, messages = run(f"{COMMAND} {file_name}")
    assert status == 2
    assert message in messages
    assert not (tmp_path / file_name).exists()
