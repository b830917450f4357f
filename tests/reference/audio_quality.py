"""Reference implementation of the audio quality measures, in NumPy."""

import numpy as np
from scipy.fft import dct

from tests.reference.endpoints import detect_speech


def measure_quality(samples, rate):
    """Return the speech duration, band audibility, non-silent duration and coarse MFCCs."""
    samples, window = np.trim_zeros(samples), np.hanning(rate // 50)
    frames = np.lib.stride_tricks.sliding_window_view(samples - samples.mean(), len(window))
    fft_size = 2 ** int(np.ceil(np.log2(len(window))))
    powers = np.abs(np.fft.rfft(frames[:: rate // 100] * window, fft_size)) ** 2
    frequencies = np.fft.rfftfreq(fft_size, 1 / rate)
    speech_indices = np.flatnonzero(
        detect_speech(powers[:, (frequencies >= 100) & (frequencies < 4000)].sum(1), 0.01)
    )
    corners = np.geomspace(800, 700 + rate / 2, 22) - 700
    filters = [np.interp(frequencies, corners[k : k + 3], (0, 1, 0)) for k in range(20)]
    bands = powers @ np.transpose(filters)
    speech_power = bands[speech_indices].mean(0)
    floor = speech_power.max() / 1e6
    noise = np.maximum(np.sort(bands, axis=0)[len(bands) // 10], floor)
    band_audibility = np.mean(np.clip(10 * np.log10(speech_power / noise), 0, 30)) / 30
    cepstra = dct(np.log(bands[speech_indices[0] : speech_indices[-1] + 1] + floor), norm="ortho")[
        :, 1:11
    ]
    return len(speech_indices) / 100, band_audibility, len(samples) / rate, cepstra
