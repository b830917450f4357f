import numpy as np

from pylsaspk.backend.backend import InputSpec
from pylsaspk.core.batch import flatten
from pylsaspk.core.utterances import Kind
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.models import feature_pipeline
from tests import audio_signals


def test_extract_does_not_depend_on_batch_size(rng, monkeypatch):
    sources = [audio_signals.make_diphthong(rng) for _ in range(9)]
    sources[0] = sources[4] = sources[8] = "not audio"
    spec = InputSpec(Kind.AUDIO, sources[1].rate)
    pipeline = feature_pipeline.FeaturePipeline(spec, Spectrogram())
    expected = pipeline.extract(sources, 1, is_enrollment=True)
    monkeypatch.setattr(feature_pipeline, "_MAX_BATCH_SAMPLES", 1)
    actual = pipeline.extract(sources, 2, is_enrollment=True)
    assert list(expected.errors_by_index) == list(actual.errors_by_index) == [0, 4, 8]
    assert len(actual.quality) == 6
    for arrays in zip(flatten(actual[:2])[1], flatten(expected[:2])[1], strict=True):
        np.testing.assert_array_equal(*arrays)
