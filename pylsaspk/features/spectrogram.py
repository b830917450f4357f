"""The front end of `passphrase`: log mel spectra of the speech, and a noise estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind, Recording
from pylsaspk.features.base import FrontEnd
from pylsaspk.features.cepstra import PRE_EMPHASIS, VOICE_BAND_HZ, Cepstra
from pylsaspk.kernels.acoustic import spectra, speech
from pylsaspk.kernels.acoustic.masking import BAND_COUNT
from pylsaspk.kernels.products import multiply_batch_invariant

#: A frame averages two adjacent windows, so the frame step is twice `SHIFT_SECONDS`.
WINDOW_SECONDS, SHIFT_SECONDS = 0.025, 0.01
#: The fraction of the cepstral mean that is subtracted. The mean depends more on the channel than
#: on the speaker.
MEAN_SUBTRACTION_FRACTION = 0.5


@dataclass(frozen=True)
class Spectrogram(FrontEnd):
    """Extracts log mel spectra.

    For recordings, `extract` returns the columns ``spectra``, ``heard`` and ``noise``, which are
    the `log_powers`, `speech_mask` and `log_noise` of `speech.Spectrograms`. It passes (frames,
    features) arrays through as the column ``frames``.

    Attributes:
        coefficients: The number of cepstra that `compute_cepstra` returns in addition to c0.
        endpoints: The rule that selects frames.
        warp_exponent: The warping of the mel axis in the cepstra, as in `spectra.get_dct_basis`.
            Format-2 model files use the default, which is no warping.
    """

    coefficients: int = 20
    endpoints: speech.EndpointRule = "floor"
    warp_exponent: float = 1.0

    def __post_init__(self) -> None:
        Cepstra(coefficients=self.coefficients, endpoints=self.endpoints)

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.AUDIO, Kind.FEATURES})

    def extract(self, items: Sequence[Recording | Floats]) -> Batch:
        if not (recordings := [item for item in items if isinstance(item, Recording)]):
            return Cepstra().extract(items)
        spectrograms = self.compute_spectrograms(recordings)
        return Batch(
            spectra=spectrograms.log_powers,
            heard=spectrograms.speech_mask,
            noise=spectrograms.log_noise,
        )

    def compute_spectrograms(self, recordings: Sequence[Recording]) -> speech.Spectrograms:
        """Compute the spectrograms of `recordings`, which must share one sample rate."""
        (rate,) = {recording.rate for recording in recordings}
        samples = [recording.samples for recording in recordings]
        return speech.compute_spectrograms(samples, _get_analyzer(rate), self.endpoints)

    def compute_frame_times(self, recording: Recording) -> Floats:
        """Return the center of each selected frame, in seconds from the start of `recording`."""
        starts: Floats = (
            self.compute_spectrograms([recording]).start_samples.values / recording.rate
        )
        return starts + (WINDOW_SECONDS + SHIFT_SECONDS) / 2

    def compute_cepstra(self, log_powers: Ragged) -> Ragged:
        """Convert log mel spectra to mean-normalized cepstra, including c0, and their deltas."""
        starts, lengths = log_powers.offsets[:-1], log_powers.lengths
        basis = spectra.get_dct_basis(BAND_COUNT, 0, self.coefficients, self.warp_exponent)
        cepstra = multiply_batch_invariant(log_powers.values, basis.T.astype(np.float32))
        # Frames are weighted by their peak amplitude, so pauses barely affect the mean.
        weights = np.exp(log_powers.values.max(axis=1, keepdims=True) / 2)
        means = np.add.reduceat(weights * cepstra, starts) / np.add.reduceat(weights, starts)
        means[:, 1:] *= MEAN_SUBTRACTION_FRACTION
        cepstra -= means.repeat(lengths, axis=0)
        previous_rows, next_rows = np.arange(-1, len(cepstra) - 1), np.arange(1, len(cepstra) + 1)
        previous_rows[starts] += 1
        next_rows[starts + lengths - 1] -= 1
        return Ragged(
            np.hstack((cepstra, cepstra[next_rows] - cepstra[previous_rows])), log_powers.offsets
        )


@lru_cache(maxsize=16)
def _get_analyzer(rate: int) -> speech.Analyzer:
    window = np.hamming(max(round(rate * WINDOW_SECONDS), 2))
    frequencies = spectra.get_bin_frequencies(len(window), rate)
    # The voice filter undoes pre-emphasis, which raises white noise by about 15 dB relative to
    # speech and would make the endpoints less accurate.
    emphasis_gain = np.abs(1 - PRE_EMPHASIS * np.exp(2j * np.pi * frequencies / rate)) ** 2
    voice_filter = (
        (frequencies >= VOICE_BAND_HZ[0]) & (frequencies <= VOICE_BAND_HZ[1])
    ) / emphasis_gain
    filters = spectra.FilterBank(
        np.vstack((voice_filter, spectra.build_mel_weights(len(window), rate, BAND_COUNT)))
    )
    shift = max(round(rate * SHIFT_SECONDS), 1)
    return speech.Analyzer(window, shift, SHIFT_SECONDS, PRE_EMPHASIS, filters)
