"""Short-time analysis of a waveform: LPC cepstra, mel cepstra and filterbank energies.

The analysis functions return the energy of each windowed frame, of shape (frames,), and the
features, of shape (frames, features). `shift` is in samples. A waveform shorter than the window is
zero-padded to one frame.
"""

from functools import lru_cache

import numpy as np

from pylsaspk.core.arrays import Array, Floats
from pylsaspk.kernels._native import spectra

#: Takes weights of shape (bands, bins), where the bins are those of `get_bin_frequencies`.
FilterBank = spectra.FilterBank

MEL_BAND_COUNT = 40
#: Mel energies are floored 100 dB below the maximum, so an empty band has a finite logarithm.
MEL_FLOOR = 1e-10


def compute_lpc_cepstra(
    samples: Floats, window: Floats, shift: int, pre_emphasis: float, order: int
) -> tuple[Floats, Floats]:
    """Compute cepstra 1 to `order` by autocorrelation LPC. A silent frame gives zeros."""
    rows = spectra.compute_lpc_cepstra(
        _pad_to_window(window, samples), window, shift, pre_emphasis, order
    )
    return rows[:, 0], rows[:, 1:]


def compute_band_energies(
    samples: Floats, window: Floats, shift: int, pre_emphasis: float, filters: FilterBank
) -> tuple[Floats, Floats]:
    """Apply `filters` to the power spectrum of each frame."""
    rows = spectra.compute_band_energies(
        _pad_to_window(window, samples), window, shift, pre_emphasis, filters
    )
    return rows[:, 0], rows[:, 1:]


def compute_mel_cepstra(
    samples: Floats, window: Floats, shift: int, pre_emphasis: float, cepstrum_count: int, rate: int
) -> tuple[Floats, Floats]:
    """Compute MFCCs 1 to `cepstrum_count`: the orthonormal DCT-II of natural-log mel energies."""
    filters = _get_mel_filter_bank(len(window), rate)
    energies, band_energies = compute_band_energies(samples, window, shift, pre_emphasis, filters)
    log_energies = np.maximum(band_energies, band_energies.max() * MEL_FLOOR or 1.0)
    return energies, np.log(log_energies, out=log_energies) @ get_dct_basis(
        MEL_BAND_COUNT, 1, cepstrum_count
    )


def get_bin_frequencies(window_length: int, rate: int) -> Floats:
    """Return the bin frequencies in Hz of the smallest power-of-two FFT that fits the window."""
    return np.fft.rfftfreq(max(4, 1 << (window_length - 1).bit_length()), 1 / rate)


def build_triangular_filters(frequencies: Floats, corners: Floats) -> Floats:
    """Build triangular filters. Filter k is 1 at ``corners[k + 1]`` and 0 at its neighbors."""
    center_indices = range(1, len(corners) - 1)
    return np.array(
        [np.interp(frequencies, corners[k - 1 : k + 2], (0, 1, 0)) for k in center_indices]
    )


def build_mel_weights(window_length: int, rate: int, band_count: int) -> Floats:
    """Build triangular filters of height 1, with corners evenly spaced on the HTK mel scale."""
    corners = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), band_count + 2))
    return build_triangular_filters(get_bin_frequencies(window_length, rate), corners)


@lru_cache(maxsize=16)
def get_dct_basis(
    band_count: int, first_term: int, last_term: int, warp_exponent: float = 1.0
) -> Array:
    """Return the (band_count, terms) DCT-II basis on the axis u = x ** warp_exponent.

    x is a band's position in (0, 1), and each band is weighted by du/dx. Without warping, every
    term but term 0 has unit norm.
    """
    positions = (np.arange(band_count)[:, None] + 0.5) / band_count
    angles = np.pi * positions**warp_exponent * np.arange(first_term, last_term + 1)
    weights = warp_exponent * positions ** (warp_exponent - 1)
    basis: Array = np.cos(angles) * weights * np.sqrt(2 / band_count)
    return basis


def _pad_to_window(window: Floats, samples: Floats) -> Floats:
    padding = len(window) - len(samples)
    return np.pad(samples, (0, padding)) if padding > 0 else samples


@lru_cache(maxsize=16)
def _get_mel_filter_bank(window_length: int, rate: int) -> FilterBank:
    return FilterBank(build_mel_weights(window_length, rate, MEL_BAND_COUNT))
