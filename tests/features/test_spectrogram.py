from dataclasses import replace

import numpy as np
import pytest

from pylsaspk.core.errors import InputError
from pylsaspk.features.spectrogram import Spectrogram
from tests import audio_signals


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_spectrogram_noise_estimate_tracks_added_noise(rng, rate):
    word = audio_signals.make_diphthong(rng, rate)
    high_snr, low_snr = (
        Spectrogram().compute_spectrograms(
            [audio_signals.add_noise(rng, word, snr_db, "white", 0.5)]
        )
        for snr_db in (25, 15)
    )
    assert np.median(low_snr.log_noise - high_snr.log_noise) == pytest.approx(np.log(10), abs=0.5)
    margin_spectra = low_snr.log_powers.values[~low_snr.speech_mask.values]
    assert np.median(low_snr.log_noise - margin_spectra.mean(axis=0)) == pytest.approx(0, abs=0.5)
    assert len(low_snr.log_powers[0]) > len(high_snr.log_powers[0]) > high_snr.speech_mask[0].sum()


def test_spectrogram_frame_count_is_invariant_to_pause_length(rng):
    word = audio_signals.make_diphthong(rng)

    def compute_times(pause_seconds):
        samples = np.concatenate((word.samples, np.zeros(pause_seconds * word.rate), word.samples))
        return Spectrogram().compute_frame_times(replace(word, samples=samples))

    short_pause_times, long_pause_times = compute_times(1), compute_times(20)
    assert len(long_pause_times) == pytest.approx(len(short_pause_times), abs=2)
    assert long_pause_times[-1] - short_pause_times[-1] == pytest.approx(19, abs=0.04)


@pytest.mark.parametrize("setting", [{"coefficients": 40}, {"endpoints": "ends"}])
def test_spectrogram_error_names_invalid_option(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Spectrogram(**setting)
