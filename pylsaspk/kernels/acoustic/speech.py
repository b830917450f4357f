"""Endpoint detection, speech spectrograms and audio quality measures."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Ragged
from pylsaspk.kernels._native import spectra

#: Takes a window, the shift in samples, the shift in seconds, a pre-emphasis coefficient and a
#: `FilterBank` whose first filter is the voice band.
Analyzer = spectra.Analyzer

#: The rule that selects frames. "peak" trims leading and trailing frames more than 30 dB below the
#: maximum; "floor" also trims stationary noise and clicks; "speech" also drops internal pauses;
#: "none" keeps every frame.
type EndpointRule = Literal["peak", "floor", "speech", "none"]

ENDPOINT_RULES = spectra.Endpoints.__members__


class Spectrograms(NamedTuple):
    """Spectra of several recordings. Each frame averages two adjacent analysis windows."""

    #: (frames, bands) per recording: log power relative to the mean of the strongest band.
    log_powers: Ragged
    #: (recordings, bands): the estimated log power of the noise, on the same scale.
    log_noise: Floats
    #: False for margin frames that are kept only because noise may mask speech in them.
    speech_mask: Ragged
    #: The index of each frame's first sample in its recording.
    start_samples: Ragged


class AudioQuality(NamedTuple):
    """Quality measures per recording. A recording without speech has zeros and no frames."""

    #: The number of speech frames, excluding silence, pauses and clicks.
    speech_frame_counts: Indices
    #: Band audibility: the mean over bands of SNR / 30 dB, clipped to [0, 1].
    band_audibility: Floats
    #: The number of samples from the first non-zero sample to the last.
    active_sample_counts: Indices
    #: (frames, bands) per recording: positive powers from the first speech frame to the last.
    powers: Ragged


def trim_signal(samples: Floats, endpoints: EndpointRule, shift: int) -> tuple[Floats, int]:
    """Return the float64 samples to frame, and the index of the first one in `samples`.

    Unless `endpoints` is "none", leading and trailing zeros are removed. Samples whose powers
    could overflow or underflow are peak-normalized.
    """
    return spectra.trim_signal(samples, ENDPOINT_RULES[endpoints], shift)


def select_frames(energies: Floats, endpoints: EndpointRule, shift_seconds: float) -> Indices:
    """Return the indices of the frames that `endpoints` keeps, or all if there is no speech."""
    return spectra.select_frames(energies, ENDPOINT_RULES[endpoints], shift_seconds)


def compute_spectrograms(
    waveforms: Sequence[Floats], analyzer: Analyzer, endpoints: EndpointRule
) -> Spectrograms:
    """Compute the log spectra of each waveform's selected frames, and estimate its noise."""
    powers, noise, speech_mask, start_samples, offsets = spectra.compute_spectrograms(
        waveforms, analyzer, ENDPOINT_RULES[endpoints]
    )
    return Spectrograms(
        Ragged(np.log(powers.reshape(len(speech_mask), -1)), offsets),
        np.log(noise.reshape(len(waveforms), -1)),
        Ragged(speech_mask.view(bool), offsets),
        Ragged(start_samples, offsets),
    )


def measure_quality(waveforms: Sequence[Floats], analyzer: Analyzer) -> AudioQuality:
    """Measure the amount of speech in each waveform and its audibility above the noise."""
    frame_counts, audibility, sample_counts, powers, offsets = spectra.measure_quality(
        waveforms, analyzer
    )
    band_powers = Ragged(powers.reshape(-1, analyzer.bands), offsets)
    return AudioQuality(frame_counts, audibility, sample_counts, band_powers)
