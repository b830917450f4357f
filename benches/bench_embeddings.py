"""The embedding front end and back end, beside kaldi-native-fbank, ONNX Runtime and scikit-learn.

The network is `models/campplus.onnx` in PYLSASPK_DATA if that exists, and otherwise a tiny one,
with which the preprocessing takes most of the time.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pylsaspk
from benches.conftest import BaselineComparison
from pylsaspk.core.arrays import Floats
from pylsaspk.core.utterances import Recording
from pylsaspk.features.onnx_extractor import crop_speech
from pylsaspk.kernels.acoustic.fbank import compute_fbank
from tests.reference import fbank as kaldi_native_fbank

RATE, BAND_COUNT = 16_000, 80


def make_signal(seconds: float, seed: int = 0) -> Floats:
    """Return noise whose level varies at the rate of syllables."""
    times = np.arange(int(seconds * RATE)) / RATE
    return np.random.default_rng(seed).normal(0, 0.1, len(times)) * (1.05 + np.sin(25 * times))


def assert_parallel(actual: Floats, expected: Floats) -> None:
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    np.testing.assert_allclose(np.vecdot(actual, expected) / norms, 1, atol=1e-4)


@pytest.mark.parametrize("seconds", [0.5, 5, 50])
def test_fbank(comparison: BaselineComparison, seconds: float) -> None:
    arguments = make_signal(seconds), RATE, BAND_COUNT, "povey"
    comparison.run(
        partial(compute_fbank, *arguments),
        {"kaldi-native-fbank": partial(kaldi_native_fbank.compute_fbank, *arguments)},
        assert_equal=partial(np.testing.assert_allclose, atol=0.01),
        target=1,
    )


@pytest.mark.parametrize(("count", "seconds"), [(1, 1), (10, 1), (2, 10)])
def test_extract_embeddings(
    comparison: BaselineComparison, tmp_path: Path, count: int, seconds: float
) -> None:
    """The baseline gets recordings that are already cropped to their speech."""
    onnxruntime = pytest.importorskip("onnxruntime")
    path = Path(os.environ["PYLSASPK_DATA"], "models", "campplus.onnx")
    if not path.exists():
        from tests.onnx_models import write_model

        path = write_model(tmp_path / "tiny.onnx")
    recordings = [(make_signal(seconds, seed), RATE) for seed in range(count)]
    spans = [crop_speech(Recording(*recording), RATE) for recording in recordings]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def embed_span(span: Floats) -> Floats:
        fbank = kaldi_native_fbank.compute_fbank(span, RATE, BAND_COUNT, "povey")
        inputs = {session.get_inputs()[0].name: np.float32(fbank - fbank.mean(axis=0))[None]}
        return session.run(None, inputs)[0][0]

    comparison.run(
        partial(pylsaspk.extract_embeddings, recordings, path, workers=1),
        {f"ONNX Runtime with {path.name}": lambda: np.array(list(map(embed_span, spans)))},
        assert_equal=assert_parallel,
        target=1,
    )


@pytest.mark.parametrize("speaker_count", [60, 600, 6000])
def test_lda_cosine(comparison: BaselineComparison, speaker_count: int) -> None:
    """Train LDA on 10 vectors of each speaker, and score 100 pairs."""
    rng, kept_dimension = np.random.default_rng(0), 48
    train = rng.standard_normal((speaker_count, 10, 224), np.float32)
    train += rng.standard_normal((speaker_count, 1, 224), np.float32)
    enrollment, tests = rng.standard_normal((2, 100, 224), np.float32)
    background = {f"other{k}": vectors for k, vectors in enumerate(train)}
    speakers, indices = {f"{k:03}": [row] for k, row in enumerate(enrollment)}, np.arange(100)

    def score_with_pylsaspk() -> Floats:
        models = pylsaspk.enroll(
            speakers, background, "vectors", lda=kept_dimension, shrinkage=0, workers=1
        )
        return models.score_pairs(models.prepare(tests, 1), indices, indices, 1)

    def score_with_scikit_learn() -> Floats:
        vectors, labels = np.vstack(train), np.arange(speaker_count).repeat(10)
        lda = LinearDiscriminantAnalysis(n_components=kept_dimension).fit(vectors, labels)
        a, b = lda.transform(enrollment), lda.transform(tests)
        return np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)

    comparison.run(
        score_with_pylsaspk,
        {"scikit-learn": score_with_scikit_learn},
        assert_equal=partial(np.testing.assert_allclose, atol=0.01),
        target=1,
    )
