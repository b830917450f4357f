"""Synthetic audio, real recordings, and degradations of a recording."""

from dataclasses import replace

import numpy as np
import soundfile

from pylsaspk.core.utterances import Recording
from tests.corpora import load_protocol

#: The exponent of frequency in the amplitude spectrum of each type of noise.
NOISE_EXPONENTS = {"hiss": 1, "white": 0, "pink": -0.5, "brown": -1}
#: The first three formants of three vowels, in Hz.
FORMANTS = {"a": (700, 1200, 2500), "i": (300, 2200, 2900), "o": (400, 800, 2400)}


def read_recording(path):
    return Recording(*soundfile.read(path))


def read_utterances(corpus, step=1):
    """Read every `every`-th recording of a real corpus."""
    return [read_recording(path) for path in list(load_protocol(corpus).files.values())[::step]]


def make_noise(rng, sample_count, color="white"):
    """Generate `sample_count` samples of Gaussian noise with unit variance."""
    spectrum = np.fft.rfft(rng.normal(size=sample_count))
    samples = np.fft.irfft(
        spectrum * np.arange(1.0, len(spectrum) + 1) ** NOISE_EXPONENTS[color], sample_count
    )
    return samples / samples.std()


def make_diphthong(rng, rate=8000, pitch=120.0, formant=500.0):
    """Synthesize a 0.5 s diphthong with falling pitch, moving formants and weak noise."""
    progress = np.linspace(0, 1, rate // 2)
    pitches = pitch * rng.uniform(0.97, 1.03) * (1.15 - 0.3 * progress)
    phase = 2 * np.pi * np.cumsum(pitches) / rate
    harmonic_numbers = np.arange(1, int(min(rate / 2, 4000) / pitches.max()))[:, None]
    formant_frequencies = (
        formant * (1.4 - 0.7 * progress),
        formant * (2.4 + 1.6 * progress),
        5 * formant,
    )
    gains = sum(
        1 / (1 + ((harmonic_numbers * pitches - frequency) / 90) ** 2)
        for frequency in formant_frequencies
    )
    voiced_signal = (gains / harmonic_numbers**0.5 * np.sin(harmonic_numbers * phase)).sum(axis=0)
    samples = (voiced_signal + 0.01 * rng.normal(size=len(voiced_signal))) * np.sin(
        np.pi * progress
    ) ** 0.5
    return Recording(samples / np.abs(samples).max(), rate)


def make_steady_vowels(rng, rate, formants, pitch=110, noise_amplitude=0.0):
    """Synthesize 0.2 s of each vowel from a pulse train."""
    waveforms = []
    for formant_frequencies in formants:
        steps = np.arange(rate // 5)
        waveform, decay = steps % round(rate / pitch) == 0, np.exp(-np.pi * 90 * steps / rate)
        for angle in 2 * np.pi * np.array(formant_frequencies) / rate:
            waveform = np.convolve(waveform, decay * np.sin(angle * (steps + 1)))[: len(steps)]
        waveforms.append(waveform / np.abs(waveform).max())
    samples = np.concatenate(waveforms)
    return Recording(samples + noise_amplitude * rng.normal(size=len(samples)), rate)


def make_tones(rng, sample_count, rate):
    """Generate `sample_count` samples of each of several periodic non-speech signals, by name."""
    time = np.arange(sample_count) / rate

    def make_sine(cutoff_hz):
        return np.sin(2 * np.pi * np.cumsum(cutoff_hz + 0 * time) / rate + rng.uniform(0, 7))

    def make_harmonics(cutoff_hz, harmonic_numbers):
        return sum(
            make_sine(cutoff_hz * n) / n for n in harmonic_numbers if cutoff_hz * n < rate / 2
        )

    pitch, mains_frequency = rng.uniform(110, 900), rng.choice([50, 60])
    key_indices = (time / 0.15).astype(int)
    rows, columns = rng.choice([697, 770, 852, 941], 99), rng.choice([1209, 1336, 1477], 99)
    return {
        "tone": make_sine(rng.uniform(100, 3500)),
        "hum": make_harmonics(mains_frequency, range(1, 8)),
        "buzz": make_harmonics(mains_frequency, range(1, 50)),
        "square": make_harmonics(pitch, range(1, 30, 2)),
        "sawtooth": make_harmonics(pitch, range(1, 30)),
        "chord": sum(make_sine(pitch * 2 ** (step / 12)) for step in (0, 4, 7)),
        "beeps": make_sine(3 * pitch) * (time % 0.2 < 0.12),
        "dialling": (make_sine(rows[key_indices]) + make_sine(columns[key_indices]))
        * (time % 0.15 < 0.11),
        "melody": make_sine(rng.uniform(200, 2000, 99)[key_indices]),
        "sweep": make_sine(
            np.linspace(*rng.permutation([pitch, rng.uniform(1000, 3800)]), sample_count)
        ),
        "log sweep": make_sine(np.geomspace(50, 0.45 * rate, sample_count)),
        "siren": make_sine(1000 + 400 * np.sin(2 * np.pi * 3 * time)),
    }


def add_noise(rng, recording, snr_db, color="white", margin_seconds=0.0):
    """Pad both ends with `margin_seconds` of silence, and add noise at an SNR of `snr_db`."""
    samples = np.pad(recording.samples, round(margin_seconds * recording.rate))
    level = recording.samples.std() * 10 ** (-snr_db / 20)
    return replace(recording, samples=samples + level * make_noise(rng, len(samples), color))


def add_click(rng, recording, gain=2.0):
    """Prepend a 10 ms noise burst at `gain` times the peak, with 0.5 s of silence on each side."""
    click = rng.uniform(-gain, gain, recording.rate // 100) * np.abs(recording.samples).max()
    gap = np.zeros(recording.rate // 2)
    return replace(recording, samples=np.concatenate([gap, click, gap, recording.samples]))


def apply_low_pass(recording, cutoff_hz):
    """Apply an ideal low-pass filter with a cutoff of `cutoff_hz`."""
    sample_count = len(recording.samples)
    passband = np.fft.rfftfreq(sample_count, 1 / recording.rate) < cutoff_hz
    return replace(
        recording, samples=np.fft.irfft(np.fft.rfft(recording.samples) * passband, sample_count)
    )


def crop_around_peak(recording, seconds):
    """Extract `seconds` of audio, centered on the peak sample."""
    sample_count = round(seconds * recording.rate)
    start = max(0, np.abs(recording.samples).argmax() - sample_count // 2)
    return replace(recording, samples=recording.samples[start : start + sample_count])
