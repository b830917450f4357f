"""The amount of speech in recordings, and its audibility above the noise."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import VOICE_BAND_HZ
from pylsaspk.kernels.acoustic import spectra, speech
from pylsaspk.kernels.products import multiply_batch_invariant

WINDOW_SECONDS, SHIFT_SECONDS = 0.02, 0.01
BAND_COUNT, CEPSTRUM_COUNT = 20, 10


class SpeechMeasures(NamedTuple):
    """The quality measures of recordings, and their mel band powers."""

    speech_seconds: Floats
    band_audibility: Floats
    duration: Floats
    powers: Ragged

    def compute_cepstra(self) -> Ragged:
        """Return the low-order MFCCs of each recording."""
        basis = spectra.get_dct_basis(BAND_COUNT, 1, CEPSTRUM_COUNT).T
        return Ragged(
            multiply_batch_invariant(np.log(self.powers.values), basis), self.powers.offsets
        )


def measure_speech(recordings: Sequence[Recording]) -> SpeechMeasures:
    """Measure recordings of one sample rate, regardless of level and of digital silence."""
    (rate,) = {recording.rate for recording in recordings}
    quality = speech.measure_quality(
        [recording.samples for recording in recordings], _get_analyzer(rate)
    )
    seconds = quality.speech_frame_counts * _get_frame_shift(rate) / rate
    return SpeechMeasures(
        seconds, quality.band_audibility, quality.active_sample_counts / rate, quality.powers
    )


def _get_frame_shift(rate: int) -> int:
    return max(1, round(SHIFT_SECONDS * rate))


@lru_cache(maxsize=8)
def _get_analyzer(rate: int) -> speech.Analyzer:
    window = np.hanning(max(3, round(WINDOW_SECONDS * rate)))
    frequencies, (low, high) = spectra.get_bin_frequencies(len(window), rate), VOICE_BAND_HZ
    corners = np.geomspace(700 + low, 700 + rate / 2, BAND_COUNT + 2) - 700
    weights = np.vstack(
        [
            (frequencies >= low) & (frequencies < high),
            spectra.build_triangular_filters(frequencies, corners),
        ]
    )
    return speech.Analyzer(
        window, _get_frame_shift(rate), SHIFT_SECONDS, 0.0, spectra.FilterBank(weights)
    )
