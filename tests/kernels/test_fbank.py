import numpy as np
import pytest

from pylsaspk.kernels.acoustic.fbank import compute_fbank
from tests.reference import fbank as reference


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("window_type", ["povey", "hamming"])
@pytest.mark.parametrize(("rate", "band_count"), [(16000, 80), (8000, 40), (22050, 64)])
@pytest.mark.parametrize("gain", [1e-4, 32768])
def test_compute_fbank_matches_kaldi_native_fbank(rng, window_type, rate, band_count, gain):
    signal = 0.1 + rng.normal(0, 0.2, rate // 4)
    samples = gain * np.concatenate((signal, np.zeros(rate // 10), signal[:333]))
    expected = reference.compute_fbank(samples, rate, band_count, window_type)
    actual = compute_fbank(samples, rate, band_count, window_type)
    np.testing.assert_allclose(actual, expected, atol=2e-3)  # The reference computes in float32.


@pytest.mark.parametrize("sample_count", [0, 1, 399])
def test_compute_fbank_pads_short_signal_to_one_frame(rng, sample_count):
    samples = rng.normal(size=sample_count)
    expected = compute_fbank(np.pad(samples, (0, 400 - sample_count)), 16000, 80, "povey")
    assert expected.shape == (1, 80)
    np.testing.assert_array_equal(compute_fbank(samples, 16000, 80, "povey"), expected)
