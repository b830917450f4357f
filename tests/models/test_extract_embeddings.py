import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk import DataWarning, InputError
from pylsaspk.features import onnx_extractor
from pylsaspk.features.neural_embeddings import NeuralEmbeddings
from pylsaspk.models.extract_embeddings import extract_embeddings
from tests import audio_signals
from tests.onnx_models import DIMENSION, run_network, write_model
from tests.reference.fbank import compute_fbank

RATE = 16000
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def model_path(tmp_path):
    return write_model(tmp_path / "model.onnx")


@pytest.fixture
def samples(rng):
    """Peak-normalized audio that is speech from its first sample to its last."""
    word = audio_signals.make_diphthong(rng, RATE).samples
    word = word + rng.normal(0, 0.05 * word.std(), len(word))
    return word / np.abs(word).max()


@pytest.mark.parametrize(
    ("export", "preprocessing", "window_type", "full_scale"),
    [
        ({"input_name": "feature"}, "auto", "povey", 1),
        ({"input_name": "feats"}, "auto", "hamming", 32768),
        ({"input_name": "feats", "producer": ""}, "auto", "povey", 1),
        ({"input_name": "x", "framework": "wespeaker"}, "auto", "hamming", 32768),
        ({"input_name": "feats"}, "3d-speaker", "povey", 1),
        ({"input_name": "feature"}, "wespeaker", "hamming", 32768),
    ],
)
def test_extract_embeddings_uses_the_toolkits_filterbanks(
    tmp_path, samples, export, preprocessing, window_type, full_scale
):
    path = write_model(tmp_path / "model.onnx", **export)
    fbank = compute_fbank(samples * full_scale, RATE, 80, window_type)
    (embedding,) = extract_embeddings((samples, RATE), path, embedding_preprocessing=preprocessing)
    assert embedding.dtype == np.float32
    assert_allclose(embedding, run_network(fbank - fbank.mean(axis=0)), atol=1e-4)


def test_extract_embeddings_resamples_to_the_rate_in_the_metadata(tmp_path, samples):
    path = write_model(tmp_path / "model.onnx", sample_rate="8000")
    fbank = compute_fbank(soxr.resample(samples, RATE, 8000), 8000, 80, "povey")
    expected = run_network(fbank - fbank.mean(axis=0))
    assert_allclose(extract_embeddings((samples, RATE), path)[0], expected, atol=1e-4)


def test_extract_embeddings_is_independent_of_batch_and_workers(rng, model_path):
    recordings = [
        audio_signals.make_diphthong(rng, rate, 100 + rate / 500)
        for rate in (8000, 16000, 44100) * 2
    ]
    batched = extract_embeddings(recordings, model_path, workers=2)
    for recording, embedding in zip(recordings, batched, strict=True):
        assert_array_equal(extract_embeddings(recording, model_path, workers=1)[0], embedding)


def test_extract_embeddings_is_invariant_to_gain_and_zero_padding(model_path, samples):
    variants = [samples, samples * 1e-5, samples * 32768, np.pad(samples, (1234, 5000))]
    embeddings = extract_embeddings([(variant, RATE) for variant in variants], model_path)
    assert_allclose(embeddings, embeddings[[0] * 4], atol=1e-5)


def test_crop_speech_keeps_speech_and_margins(rng):
    word = audio_signals.make_diphthong(rng, RATE)
    cropped = onnx_extractor.crop_speech(audio_signals.add_noise(rng, word, 30, "white", 2), RATE)
    assert len(cropped) / RATE == pytest.approx(len(word.samples) / RATE + 0.2, abs=0.06)


def test_extract_embeddings_averages_segments_of_long_recording(model_path, samples, monkeypatch):
    expected = extract_embeddings((samples, RATE), model_path)
    frame_counts, run_segment = [], onnx_extractor.OnnxExtractor._run_network

    def record_segment(extractor, fbank):
        frame_counts.append(len(fbank))
        return run_segment(extractor, fbank)

    monkeypatch.setattr(onnx_extractor.OnnxExtractor, "_run_network", record_segment)
    monkeypatch.setattr(onnx_extractor, "MAX_SEGMENT_FRAMES", 30)
    assert_allclose(extract_embeddings((samples, RATE), model_path), expected, rtol=0.02)
    assert len(frame_counts) == 2
    assert max(frame_counts) <= 30


def test_extract_embeddings_gives_zeros_and_warns_for_silence(model_path, samples):
    signals = [samples[3000:3700], np.zeros(RATE), np.full(RATE, 0.3)]
    with pytest.warns(DataWarning, match=r"recordings\[1\].*recordings\[2\]"):
        embeddings = extract_embeddings([(signal, RATE) for signal in signals], model_path)
    assert embeddings.any(axis=1).tolist() == [True, False, False]


def test_extract_embeddings_of_no_recordings_has_the_models_dimension(model_path):
    assert extract_embeddings([], model_path).shape == (0, DIMENSION)


def test_extract_embeddings_error_names_item_that_is_not_audio(model_path, samples):
    with pytest.raises(InputError, match=r"recordings\[1\] must be .* got vector"):
        extract_embeddings([(samples, RATE), samples], model_path)


@pytest.mark.parametrize(
    ("export", "message"),
    [
        ({"frame_axis": 200}, "variable frame count"),
        ({"keepdims": 1}, "one output of shape"),
        ({"framework": "nemo"}, "toolkit 'nemo'"),
        ({"sample_rate": "16k"}, "sample_rate '16k'"),
    ],
)
def test_extract_embeddings_raises_for_unsupported_model(tmp_path, samples, export, message):
    with pytest.raises(InputError, match=message):
        extract_embeddings((samples, RATE), write_model(tmp_path / "model.onnx", **export))


@pytest.mark.parametrize("size", [0, 100])
def test_from_model_raises_for_truncated_file(model_path, size):
    model_path.write_bytes(model_path.read_bytes()[:size])
    with pytest.raises(InputError, match="not a valid ONNX model"):
        NeuralEmbeddings.from_model(model_path)


def test_from_model_requires_exactly_one_onnx_file_in_directory(tmp_path):
    with pytest.raises(InputError, match=r"no \.onnx file"):
        NeuralEmbeddings.from_model(tmp_path)
    path = write_model(tmp_path / "onnx" / "a.onnx")
    path.with_name("._a.onnx").write_bytes(b"resource fork")
    assert NeuralEmbeddings.from_model(tmp_path).location == str(path)
    write_model(tmp_path / "b.onnx")
    with pytest.raises(InputError, match=r"2 \.onnx files: 'b.onnx', 'onnx/a.onnx'"):
        NeuralEmbeddings.from_model(tmp_path)


@pytest.fixture
def hub_snapshot(tmp_path, monkeypatch):
    """The snapshot directory of owner/name in a temporary hub cache, with the client offline."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--owner--name"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    return repository / "snapshots" / COMMIT


@pytest.mark.parametrize("hub_id", ["owner/name", "owner/name@main", "owner/name:onnx/a.onnx"])
def test_from_model_pins_hub_id_to_file_and_commit(hub_snapshot, hub_id):
    write_model(hub_snapshot / "onnx" / "a.onnx")
    front_end = NeuralEmbeddings.from_model(hub_id)
    assert front_end.location == f"owner/name:onnx/a.onnx@{COMMIT}"
    assert front_end.load_extractor().dimension == DIMENSION


@pytest.mark.usefixtures("hub_snapshot")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/missing", "downloading it from the Hugging Face Hub failed"),
        ("models/missing.onnx", "does not exist"),
        ("", "does not exist"),
    ],
)
def test_from_model_raises_for_missing_model(name, message):
    with pytest.raises(InputError, match=message):
        NeuralEmbeddings.from_model(name)
