import numpy as np
import pytest
from numpy.testing import assert_allclose

from pylsaspk.kernels.acoustic import spectra
from tests.reference import cepstra as reference

FRAMINGS = [(2, 1), (3, 5), (13, 13), (64, 17), (81, 80), (400, 160)]


def make_signal(rng, length, shift, frames):
    return rng.normal(size=length + (frames - 1) * shift + rng.integers(shift)).cumsum()


@pytest.mark.parametrize(("length", "shift"), FRAMINGS)
def test_lpc_cepstra_match_reference_at_every_lane_remainder(rng, instruction_set, length, shift):
    window, order = np.hamming(length), min(12, length - 1)
    for count in range(1, 11):
        samples = make_signal(rng, length, shift, count)
        frames = reference.extract_frames(samples, window, shift)
        energies, cepstra = spectra.compute_lpc_cepstra(samples, window, shift, 0.97, order)
        assert_allclose(energies, (frames**2).sum(axis=1))
        assert_allclose(
            cepstra, [reference.compute_lpc_cepstra(f, order) for f in frames], atol=1e-9
        )


@pytest.mark.parametrize(("length", "shift"), FRAMINGS)
def test_band_energies_match_numpy_at_every_lane_remainder(rng, instruction_set, length, shift):
    window, bins = np.hamming(length), len(spectra.get_bin_frequencies(length, 8000))
    filters = np.vstack([np.eye(bins), np.zeros(bins), rng.random(bins)])
    for count in range(1, 11):
        samples = make_signal(rng, length, shift, count)
        frames = reference.extract_frames(samples, window, shift)
        energies, bands = spectra.compute_band_energies(
            samples, window, shift, 0.97, spectra.FilterBank(filters)
        )
        assert_allclose(energies, (frames**2).sum(axis=1))
        power = np.abs(np.fft.rfft(frames, 2 * (bins - 1))) ** 2
        assert_allclose(bands, power @ filters.T, atol=1e-12 * power.max())


def test_mel_cepstra_match_reference(rng, instruction_set):
    samples, window = make_signal(rng, 400, 160, 21), np.hamming(400)
    expected = reference.compute_mel_cepstra(
        reference.extract_frames(samples, window, 160), 20, 16000
    )
    assert_allclose(spectra.compute_mel_cepstra(samples, window, 160, 0.97, 20, 16000)[1], expected)


def test_lpc_cepstra_of_pure_tone_come_from_stable_filter(instruction_set):
    tone = np.sin(0.3 * np.arange(4000))
    _, cepstra = spectra.compute_lpc_cepstra(tone, np.blackman(1000) ** 3, 500, 0.0, 30)
    assert (np.abs(cepstra) <= 30 / np.arange(1, 31)).all()


@pytest.mark.parametrize(
    ("call", "shift", "last_argument"),
    [
        (spectra.compute_lpc_cepstra, 0, 4),
        (spectra.compute_lpc_cepstra, 1, 8),
        (spectra.compute_band_energies, 1, spectra.FilterBank(np.ones((2, 3)))),
    ],
)
def test_frame_analysis_raises_on_invalid_shift_order_or_fft_size(call, shift, last_argument):
    with pytest.raises(ValueError, match="window"):
        call(np.ones(20), np.ones(8), shift, 0.0, last_argument)


@pytest.mark.parametrize("shape", [(9,), (2, 2), (2, 7)])
def test_filter_bank_raises_on_invalid_weight_shape(shape):
    with pytest.raises(ValueError, match="weights must have"):
        spectra.FilterBank(np.ones(shape))
