from dataclasses import replace

import numpy as np
import pytest

from pylsaspk.core.utterances import Recording
from pylsaspk.quality import audio_measures
from tests import audio_signals


def measure_recording(recording):
    return audio_measures.SpeechMeasures(
        *(column[0] for column in audio_measures.measure_speech([recording]))
    )


@pytest.mark.parametrize("corpus", ["digits", "commands", "calls"])
def test_measure_speech_finds_real_speech_in_noise(rng, corpus):
    for recording in audio_signals.read_utterances(corpus, step=5):
        assert measure_recording(recording).speech_seconds > 0
        assert (
            measure_recording(
                audio_signals.add_noise(rng, recording, 10, "pink", 0.3)
            ).speech_seconds
            > 0
        )


@pytest.mark.parametrize(
    "samples",
    [np.zeros(0), np.ones(1), np.zeros(8000), np.full(8000, 0.3), np.eye(1, 8000, 4000)[0]],
)
def test_measure_speech_finds_none_in_silence_or_click(samples):
    assert measure_recording(Recording(samples, 8000)).speech_seconds == 0


@pytest.mark.parametrize("rate", [4000, 8000, 22050, 96000])
def test_speech_length_ignores_level_clicks_and_padding(rng, rate):
    word = audio_signals.make_diphthong(rng, rate)
    expected = measure_recording(word)
    assert expected.speech_seconds == pytest.approx(0.5, abs=0.08)
    for gain in 1e-200, 1e-4, 1e200:
        assert measure_recording(replace(word, samples=word.samples * gain))[:2] == pytest.approx(
            expected[:2]
        )
    for degraded in (
        audio_signals.add_click(rng, word),
        audio_signals.add_noise(rng, word, 30, "pink", 2.0),
    ):
        assert measure_recording(degraded).speech_seconds == pytest.approx(
            expected.speech_seconds, abs=0.05
        )


def test_band_audibility_falls_with_noise_and_narrow_band(rng):
    word = audio_signals.make_diphthong(rng, 16000)
    recordings = [
        audio_signals.add_noise(rng, word, snr_db, "white", 0.3) for snr_db in (60, 30, 15, 5)
    ]
    audibilities = [measure_recording(recording).band_audibility for recording in recordings]
    assert audibilities == sorted(set(audibilities), reverse=True)
    assert (
        measure_recording(audio_signals.apply_low_pass(recordings[0], 1500)).band_audibility
        < audibilities[0]
    )
