"""Synthetic speech: the harmonics of a falling pitch, filtered by the formants of vowels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats

SAMPLE_RATE = 8000
PHRASE = "aiuea"
_FORMANTS_HZ = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (270, 2290, 3010),
    "o": (570, 840, 2410),
    "u": (300, 870, 2240),
}
_BANDWIDTHS_HZ = np.array([70, 100, 150])
_VOWEL_SECONDS = 0.14
_SAMPLES_PER_FRAME = 40


@dataclass(frozen=True)
class AudioSpeaker:
    """A synthetic speaker's source-filter parameters."""

    pitch_hz: float
    #: Scale factors on the three formants of each vowel, for vocal tract length and accent.
    formant_factors: Mapping[str, Floats]
    #: Spectral envelope: gains in nepers, evenly spaced from 0 Hz to the Nyquist frequency.
    log_gains: Floats

    @classmethod
    def draw_random(cls, rng: np.random.Generator) -> AudioSpeaker:
        """Draw a random speaker."""
        tract_factor = rng.uniform(0.93, 1.1)
        factors = {vowel: tract_factor * rng.normal(1, 0.035, 3) for vowel in _FORMANTS_HZ}
        return cls(rng.uniform(100, 170), factors, rng.normal(0, 0.45, 14))

    def synthesize_phrase(self, rng: np.random.Generator, phrase: str = PHRASE) -> Floats:
        """Return a waveform at RATE of the vowels in `phrase`, with silence and weak noise added.

        Durations, formants and pitch vary randomly between calls.
        """
        end_times = np.cumsum(_VOWEL_SECONDS * rng.uniform(0.8, 1.25, len(phrase)))
        frame_times = np.arange(0, end_times[-1], _SAMPLES_PER_FRAME / SAMPLE_RATE)
        targets = np.array([_FORMANTS_HZ[v] * self.formant_factors[v] for v in phrase])
        targets *= rng.normal(1, 0.018, targets.shape)
        formants = np.array(
            [np.interp(frame_times, end_times - _VOWEL_SECONDS / 2, f) for f in targets.T]
        )
        pitch = self.pitch_hz * rng.normal(1, 0.04) * np.linspace(1.12, 0.88, len(frame_times))

        harmonics = np.arange(1, SAMPLE_RATE // 2 // int(pitch.min()) + 1)
        frequencies = pitch[:, None] * harmonics
        gains = (frequencies < SAMPLE_RATE / 2) / harmonics
        gains *= np.exp(
            np.interp(
                frequencies, np.linspace(0, SAMPLE_RATE / 2, len(self.log_gains)), self.log_gains
            )
        )
        for center, bandwidth in zip(formants[:, :, None], _BANDWIDTHS_HZ, strict=True):
            gains *= center**2 / np.hypot(center**2 - frequencies**2, bandwidth * frequencies)
        phase = 2 * np.pi / SAMPLE_RATE * np.cumsum(np.repeat(pitch, _SAMPLES_PER_FRAME))
        gains /= np.linalg.norm(gains, axis=1, keepdims=True)
        gains = np.repeat(gains, _SAMPLES_PER_FRAME, axis=0)
        voiced = (gains * np.sin(phase[:, None] * harmonics)).sum(axis=1)

        seconds = np.arange(len(voiced)) / SAMPLE_RATE
        vowel_positions = np.interp(seconds, [0, *end_times], np.arange(len(phrase) + 1))
        envelope = 0.4 + 0.6 * abs(np.sin(np.pi * vowel_positions))
        voiced *= envelope * np.hanning(len(voiced)) ** 0.25
        waveform = np.pad(0.2 * voiced, rng.integers(SAMPLE_RATE // 10, SAMPLE_RATE // 4, 2))
        noisy_waveform: Floats = waveform + rng.normal(0, 5e-4, len(waveform))
        return noisy_waveform
