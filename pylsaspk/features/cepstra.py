"""The cepstral front end: cepstra, log energy and deltas of the frames between the endpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.core.utterances import Kind, Recording
from pylsaspk.features.base import FrontEnd
from pylsaspk.kernels.acoustic import spectra, speech

#: "lpc" gives cepstra of the autocorrelation LPC model, and "mel" gives MFCCs.
type SpectrumType = Literal["lpc", "mel"]

PRE_EMPHASIS = 0.97
#: Frame energies are floored 100 dB below the maximum, so digital silence has a finite logarithm.
ENERGY_FLOOR = 1e-10
VOICE_BAND_HZ = (100, 4000)
MAX_FRAME_MS = 1000
MAX_COEFFICIENTS = spectra.MEL_BAND_COUNT - 1

_get_hamming_window = lru_cache(maxsize=16)(np.hamming)


@dataclass(frozen=True)
class Cepstra(FrontEnd):
    """Extracts cepstral features. The defaults are the 39 of Clemins, Ewalt and Johnson.

    A frame holds the cepstra, the log energy, the deltas of both, and the delta-deltas. `extract`
    returns the Ragged column ``frames``, and passes (frames, features) arrays through unchanged.

    Attributes:
        frame_ms: The frame length in milliseconds.
        shift_ms: The frame shift in milliseconds.
        coefficients: The number of cepstra, excluding c0. It is also the LPC order.
        spectrum: The spectral model from which the cepstra are computed.
        energy: Whether to append the log energy relative to the loudest frame.
        deltas: Whether to append first-order deltas.
        accelerations: Whether `deltas` also appends second-order deltas.
        endpoints: The rule that selects frames. With "floor" and "speech", energy is measured in
            `VOICE_BAND_HZ`.
    """

    frame_ms: float = 10.0
    shift_ms: float = 10.0
    coefficients: int = 12
    spectrum: SpectrumType = "lpc"
    energy: bool = True
    deltas: bool = True
    accelerations: bool = True
    endpoints: speech.EndpointRule = "peak"

    def __post_init__(self) -> None:
        require_choice("spectrum", self.spectrum, ("lpc", "mel"))
        require_choice("endpoints", self.endpoints, speech.ENDPOINT_RULES)
        if not isinstance(self.coefficients, int | np.integer):
            raise InputError(f"coefficients must be an integer, got {self.coefficients!r}")
        for name, maximum in [
            ("frame_ms", MAX_FRAME_MS),
            ("shift_ms", MAX_FRAME_MS),
            ("coefficients", MAX_COEFFICIENTS),
        ]:
            if not 1 <= getattr(self, name) <= maximum:
                raise InputError(f"{name} must be from 1 to {maximum}, got {getattr(self, name)!r}")

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.AUDIO, Kind.FEATURES})

    def extract(self, items: Sequence[Recording | Floats]) -> Batch:
        frames = [
            self.compute_features(item)[0] if isinstance(item, Recording) else item
            for item in items
        ]
        return Batch(frames=Ragged.from_rows(frames))

    def compute_frame_times(self, recording: Recording) -> Floats:
        """Return the center of each selected frame, in seconds from the start of `recording`."""
        return self.compute_features(recording)[1]

    def compute_features(self, recording: Recording) -> tuple[Floats, Floats]:
        """Return the (frames, features) array of `recording` and the frame centers in seconds."""
        length = max(round(recording.rate * self.frame_ms / 1000), self.coefficients + 1)
        shift = max(round(recording.rate * self.shift_ms / 1000), 1)
        samples, start = speech.trim_signal(recording.samples, self.endpoints, shift)
        framing = samples, _get_hamming_window(length), shift, PRE_EMPHASIS
        if self.spectrum == "lpc":
            energies, features = spectra.compute_lpc_cepstra(*framing, self.coefficients)
        else:
            energies, features = spectra.compute_mel_cepstra(
                *framing, self.coefficients, recording.rate
            )
        if self.endpoints in ("floor", "speech"):
            # Pre-emphasis would raise white noise by about 15 dB relative to speech, which makes
            # the endpoints less accurate.
            voice_filter = _get_voice_band_filter(recording.rate, length)
            energies = spectra.compute_band_energies(*framing[:3], 0.0, voice_filter)[1][:, 0]
        frame_indices = speech.select_frames(energies, self.endpoints, self.shift_ms / 1000)
        energies, features = energies[frame_indices], features[frame_indices]
        if self.energy:
            relative_energies = np.maximum(energies / (energies.max() or 1.0), ENERGY_FLOOR)
            features = np.concatenate((features, np.log(relative_energies)[:, None]), axis=1)
        if self.deltas:
            deltas = _compute_deltas(features)
            dynamic_features = (
                (deltas, _compute_deltas(deltas)) if self.accelerations else (deltas,)
            )
            features = np.concatenate((features, *dynamic_features), axis=1)
        starts = start + shift * frame_indices
        return features, (starts + length / 2) / recording.rate


@lru_cache(maxsize=16)
def _get_voice_band_filter(rate: int, window_length: int) -> spectra.FilterBank:
    frequencies = spectra.get_bin_frequencies(window_length, rate)
    return spectra.FilterBank(
        ((frequencies >= VOICE_BAND_HZ[0]) & (frequencies <= VOICE_BAND_HZ[1]))[None]
    )


def _compute_deltas(features: Floats) -> Floats:
    first, last = features[:1], features[-1:]
    padded = np.concatenate((first, first, features, last, last))
    deltas: Floats = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return deltas
