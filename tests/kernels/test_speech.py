from dataclasses import replace

import numpy as np
import pytest

from pylsaspk.core.utterances import Recording
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.kernels.acoustic import speech
from pylsaspk.quality import audio_measures
from tests import audio_signals
from tests.reference import audio_quality, endpoints, passphrase


@pytest.mark.parametrize("shift_seconds", [0.005, 0.01, 0.2])
def test_select_frames_matches_reference_for_speech_rule(rng, shift_seconds):
    for _ in range(300):
        lengths = rng.integers(1, rng.choice([5, 60]), rng.integers(1, 9))
        levels = rng.choice([0, 1e-4, 1e-2, 0.1, 1], len(lengths)).repeat(lengths)
        energies = levels * rng.lognormal(0, rng.choice([0.1, 0.4, 2]), len(levels))
        expected = endpoints.detect_speech(energies, shift_seconds)
        frame_indices = speech.select_frames(energies, "speech", shift_seconds)
        np.testing.assert_array_equal(frame_indices, np.flatnonzero(expected | ~expected.any()))


@pytest.mark.usefixtures("instruction_set")
def test_spectrograms_match_reference_at_any_length(rng):
    word = audio_signals.add_noise(rng, audio_signals.make_diphthong(rng), 20, "pink", 0.4)
    waveforms = [word.samples[3000:][:length] for length in rng.integers(1500, 9000, 12)]
    waveforms += [np.tile(word.samples, 9), word.samples.astype(np.float32)[::2]]
    spectrograms = Spectrogram().compute_spectrograms(
        [replace(word, samples=samples) for samples in waveforms]
    )
    for samples, log_powers, noise in zip(
        waveforms, spectrograms.log_powers, spectrograms.log_noise, strict=True
    ):
        expected = passphrase.compute_spectrogram(samples.astype(float), word.rate, is_test=True)
        np.testing.assert_allclose(log_powers, expected.rows, atol=1e-5)
        np.testing.assert_allclose(noise, expected.noise, atol=1e-5)


@pytest.mark.usefixtures("instruction_set")
def test_quality_measures_match_reference(rng):
    word = audio_signals.make_diphthong(rng)
    recordings = [
        audio_signals.add_noise(rng, word, snr_db, "pink", rng.random()) for snr_db in (60, 20, 8)
    ]
    measures = audio_measures.measure_speech([*recordings, word])
    for recording, *actual, cepstra in zip(
        [*recordings, word], *measures[:3], measures.compute_cepstra(), strict=True
    ):
        *expected, expected_cepstra = audio_quality.measure_quality(
            recording.samples, recording.rate
        )
        assert actual == pytest.approx(expected)
        np.testing.assert_allclose(cepstra, expected_cepstra, atol=1e-7)


@pytest.mark.parametrize("rule", speech.ENDPOINT_RULES)
def test_spectrograms_are_finite_for_empty_and_tiny_signals(rng, rule):
    waveforms = [np.zeros(0), np.zeros(900), np.full(900, 0.3), np.ones(1), rng.normal(size=281)]
    recordings = [Recording(samples, 8000) for samples in waveforms]
    spectrograms = Spectrogram(endpoints=rule).compute_spectrograms(recordings)
    assert spectrograms.log_powers.lengths.all()
    assert np.isfinite(spectrograms.log_powers.values).all()
    assert audio_measures.measure_speech(recordings).speech_seconds[:4].tolist() == [0] * 4
