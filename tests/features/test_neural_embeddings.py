"""Errors of the embedding front end that do not require the extra `onnx`."""

import sys

import pytest

from pylsaspk import InputError
from pylsaspk.features.neural_embeddings import NeuralEmbeddings
from tests import audio_signals


def test_front_end_without_onnxruntime_raises_install_hint(rng, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    hint = r"pip install 'pylsaspk\[onnx\]'"
    with pytest.raises(InputError, match=hint):
        NeuralEmbeddings.from_model(tmp_path / "model.onnx")
    with pytest.raises(InputError, match=hint):
        NeuralEmbeddings(str(tmp_path / "model.onnx"), "0" * 64).extract(
            [audio_signals.make_diphthong(rng)]
        )


def test_extract_without_model_names_the_missing_option(rng):
    with pytest.raises(InputError, match="requires the option embedding_model"):
        NeuralEmbeddings().extract([audio_signals.make_diphthong(rng)])


def test_front_end_raises_for_unknown_preprocessing():
    with pytest.raises(InputError, match=r"embedding_preprocessing .* 'nemo'"):
        NeuralEmbeddings(preprocessing="nemo")
