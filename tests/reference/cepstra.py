"""Reference implementations of the cepstral features, frame by frame."""

import numpy as np
from scipy.fft import dct
from scipy.linalg import solve_toeplitz


def extract_frames(samples, window, shift, pre_emphasis=0.97):
    emphasized = samples - pre_emphasis * np.concatenate(([0], samples[:-1]))
    starts = range(0, len(samples) - len(window) + 1, shift)
    return np.array([emphasized[start : start + len(window)] * window for start in starts])


def compute_lpc_cepstra(frame, order):
    """Cepstrum n of an all-pole filter is the sum of the n-th powers of its poles, divided by n."""
    if not frame.any():
        return np.zeros(order)
    autocorrelation = np.correlate(frame, frame, "full")[len(frame) - 1 :]
    predictor = solve_toeplitz(autocorrelation[:order], autocorrelation[1 : order + 1])
    poles = np.roots([1, *-predictor])
    return np.array([(poles**n).sum().real / n for n in range(1, order + 1)])


def build_mel_filters(frequencies, bands):
    mels = np.linspace(0, 2595 * np.log10(1 + frequencies[-1] / 700), bands + 2)
    corners = 700 * (10 ** (mels / 2595) - 1)
    filters = [
        np.maximum(
            0, np.minimum((frequencies - low) / (top - low), (high - frequencies) / (high - top))
        )
        for low, top, high in zip(corners, corners[1:], corners[2:], strict=False)
    ]
    return np.array(filters)


def compute_mel_cepstra(frames, count, rate):
    fft_size = 2 ** int(np.ceil(np.log2(frames.shape[1])))
    filters = build_mel_filters(np.fft.rfftfreq(fft_size, 1 / rate), 40)
    bands = np.abs(np.fft.rfft(frames, fft_size)) ** 2 @ filters.T
    return dct(np.log(np.maximum(bands, 1e-10 * bands.max())), norm="ortho")[:, 1 : count + 1]


def compute_deltas(rows):
    def get_row(t):
        return rows[min(max(t, 0), len(rows) - 1)]

    return np.array(
        [
            (get_row(t + 1) - get_row(t - 1) + 2 * (get_row(t + 2) - get_row(t - 2))) / 10
            for t in range(len(rows))
        ]
    )


def compute_paper_features(samples, rate):
    """Return the 39 features of Clemins, Ewalt and Johnson."""
    length = round(rate / 100)
    samples = np.trim_zeros(samples)
    frames = extract_frames(samples, np.hamming(length), length)
    energies = (frames**2).sum(axis=1)
    energies = np.maximum(energies / energies.max(), 1e-10)
    loud_indices = np.flatnonzero(10 * np.log10(energies) >= -30)
    static = np.array(
        [
            [*compute_lpc_cepstra(frames[t], 12), np.log(energies[t])]
            for t in range(loud_indices[0], loud_indices[-1] + 1)
        ]
    )
    return np.hstack([static, compute_deltas(static), compute_deltas(compute_deltas(static))])
