"""Log mel filterbank features, as Kaldi's ``compute-fbank-feats`` computes them without dither."""

from functools import lru_cache
from typing import Literal

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.kernels.acoustic import spectra

#: "povey" is Kaldi's default window: the Hann window raised to the power 0.85.
type WindowType = Literal["povey", "hamming"]

FRAME_LENGTH_MS, FRAME_SHIFT_MS = 25, 10
PRE_EMPHASIS = 0.97
LOW_FREQUENCY_HZ = 20
#: Kaldi floors mel energies at the float32 epsilon. The floor is absolute, so gain matters.
ENERGY_FLOOR = float(np.finfo(np.float32).eps)


def compute_fbank(samples: Floats, rate: int, band_count: int, window_type: WindowType) -> Floats:
    """Return the (frames, band_count) natural-log mel energies of `samples`.

    Frames lie entirely within the signal, as with ``--snip-edges=true``. A signal shorter than one
    frame is zero-padded.
    """
    length, shift = rate * FRAME_LENGTH_MS // 1000, rate * FRAME_SHIFT_MS // 1000
    padded = np.pad(samples.astype(np.float64), (0, max(0, length - len(samples))))
    frames = np.lib.stride_tricks.sliding_window_view(padded, length)[::shift]
    # Kaldi removes the DC offset and applies pre-emphasis within each frame, whereas the kernel
    # pre-emphasizes across frames. So the kernel gets the finished frames, laid end to end.
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= PRE_EMPHASIS * frames[:, :-1]
    frames[:, 0] *= 1 - PRE_EMPHASIS
    window = np.hanning(length) ** 0.85 if window_type == "povey" else np.hamming(length)
    filters = _get_filter_bank(length, rate, band_count)
    _, energies = spectra.compute_band_energies(frames.ravel(), window, length, 0.0, filters)
    log_energies: Floats = np.log(np.maximum(energies, ENERGY_FLOOR))
    return log_energies


@lru_cache(maxsize=16)
def _get_filter_bank(window_length: int, rate: int, band_count: int) -> spectra.FilterBank:
    """Return Kaldi's filters, which are triangular on the mel axis instead of the Hz axis."""
    bin_mels = np.log1p(spectra.get_bin_frequencies(window_length, rate) / 700)
    corners = np.linspace(np.log1p(LOW_FREQUENCY_HZ / 700), bin_mels[-1], band_count + 2)
    return spectra.FilterBank(spectra.build_triangular_filters(bin_mels, corners))
