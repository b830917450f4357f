"""Simulated recording conditions: additive noise and a telephone channel."""

import numpy as np

from pylsaspk.core.arrays import Array

TELEPHONE_RATE = 8000
TELEPHONE_BAND_HZ = (300, 3400)
#: The companding parameter of G.711 mu-law.
MU = 255


def add_noise(samples: Array, rate: int, noise: Array, snr_db: float) -> Array:
    """Add `noise`, which has the shape of `samples`, at a signal-to-noise ratio of `snr_db`.

    The signal power is that of the 20 ms frames within 20 dB of the loudest, so the ratio does not
    depend on the amount of silence around the speech.
    """
    frame_length = min(rate // 50, len(samples))
    frames = samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)
    powers = np.square(frames).mean(axis=1)
    speech_power = powers[powers >= powers.max() / 100].mean()
    gain = np.sqrt(speech_power / np.square(noise).mean()) * 10 ** (-snr_db / 20)
    return np.asarray(samples + gain * noise, np.float32)


def apply_telephone_channel(samples: Array, rate: int) -> Array:
    """Band-pass filter and quantize to 8-bit mu-law at 8 kHz, then resample back to `rate`."""
    import soxr
    from scipy import signal

    band_pass = signal.butter(4, TELEPHONE_BAND_HZ, "bandpass", fs=TELEPHONE_RATE, output="sos")
    filtered = signal.sosfilt(band_pass, soxr.resample(samples, rate, TELEPHONE_RATE))
    filtered *= 0.5 / np.abs(filtered).max()
    codes = np.round(127 * np.sign(filtered) * np.log1p(MU * np.abs(filtered)) / np.log1p(MU))
    decoded = np.sign(codes) * np.expm1(np.abs(codes) / 127 * np.log1p(MU)) / MU
    return np.asarray(soxr.resample(decoded, TELEPHONE_RATE, rate), np.float32)
