"""Benchmarks of cepstral features against librosa's MFCC and SciPy's Toeplitz solver."""

from functools import partial
from typing import Any

import librosa
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_toeplitz

import pylsaspk
from benches.conftest import BaselineComparison
from pylsaspk.core.arrays import Floats
from pylsaspk.core.utterances import Recording
from pylsaspk.quality.audio_measures import measure_speech
from tests.audio_signals import make_diphthong

STATIC_OPTIONS: dict[str, Any] = {"energy": False, "deltas": False, "endpoints": "none"}
parametrize_recordings = pytest.mark.parametrize(
    ("rate", "seconds"), [(8000, 1), (16000, 1), (16000, 60), (44100, 5)]
)
assert_features_equal = partial(assert_allclose, atol=1e-6)


def synthesize_speech(rate: int, seconds: int) -> Floats:
    rng = np.random.default_rng(0)
    waveform = np.resize(make_diphthong(rng, rate).samples, rate * seconds)
    return waveform + rng.normal(0, 1e-3, len(waveform))


def apply_pre_emphasis(samples: Floats) -> Floats:
    return np.concatenate((samples[:1], samples[1:] - 0.97 * samples[:-1]))


@parametrize_recordings
def test_mel_cepstra(comparison: BaselineComparison, rate: int, seconds: int) -> None:
    samples, length, shift = synthesize_speech(rate, seconds), round(0.025 * rate), rate // 100
    fft_size = 1 << (length - 1).bit_length()
    window = np.pad(np.hamming(length), (0, fft_size - length))
    # The filters are precomputed, because `mfcc(y=...)` would rebuild them in every call.
    filters = librosa.filters.mel(
        sr=rate, n_fft=fft_size, n_mels=40, htk=True, norm=None, dtype=float
    )

    def compute_with_librosa() -> Floats:
        padded = np.concatenate((apply_pre_emphasis(samples), np.zeros(fft_size - length)))
        spectra = librosa.stft(
            padded, n_fft=fft_size, hop_length=shift, window=window, center=False
        )
        return librosa.feature.mfcc(S=np.log(filters @ np.abs(spectra) ** 2), n_mfcc=21)[1:].T

    settings = {"frame_ms": 25, "coefficients": 20, "spectrum": "mel", **STATIC_OPTIONS}
    compute_cepstra = partial(pylsaspk.cepstra, (samples, rate), **settings)
    comparison.run(
        compute_cepstra,
        {"librosa": compute_with_librosa},
        assert_equal=assert_features_equal,
        target=2,
    )


@parametrize_recordings
def test_lpc_cepstra(comparison: BaselineComparison, rate: int, seconds: int) -> None:
    samples, length, order = synthesize_speech(rate, seconds), rate // 100, 12

    def compute_with_scipy() -> Floats:
        """Vectorized over frames, except for the Toeplitz solver."""
        frames = apply_pre_emphasis(samples).reshape(-1, length) * np.hamming(length)
        lags = [np.vecdot(frames[:, lag:], frames[:, : length - lag]) for lag in range(order + 1)]
        predictors = np.array(
            [solve_toeplitz(row[:-1], row[1:], check_finite=False) for row in np.transpose(lags)]
        )
        cepstra = predictors.copy()
        for m in range(1, order):
            terms = cepstra[:, :m] * predictors[:, m - 1 :: -1]
            cepstra[:, m] += terms @ np.arange(1, m + 1) / (m + 1)
        return cepstra

    compute_cepstra = partial(pylsaspk.cepstra, (samples, rate), **STATIC_OPTIONS)
    comparison.run(
        compute_cepstra,
        {"scipy": compute_with_scipy},
        assert_equal=assert_features_equal,
        target=20,
    )


@parametrize_recordings
def test_quality_measures(comparison: BaselineComparison, rate: int, seconds: int) -> None:
    measure_quality = partial(measure_speech, [Recording(synthesize_speech(rate, seconds), rate)])
    best_seconds = comparison.measure_time(measure_quality)
    comparison.add_row(f"{best_seconds / seconds * 1e3:10.3f} ms per second of audio")
