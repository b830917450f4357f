"""The public function `cepstra`."""

from typing import TypedDict, Unpack

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Recording, get_kind
from pylsaspk.features.cepstra import Cepstra, SpectrumType
from pylsaspk.files.sources import Source, as_item
from pylsaspk.kernels.acoustic.speech import EndpointRule


class CepstraOptions(TypedDict, total=False):
    """The keyword arguments of `cepstra`."""

    frame_ms: float
    shift_ms: float
    coefficients: int
    spectrum: SpectrumType
    energy: bool
    deltas: bool
    accelerations: bool
    endpoints: EndpointRule


def cepstra(sound: Source, **settings: Unpack[CepstraOptions]) -> Floats:
    """Compute the cepstral features of a recording.

    The defaults give the 39 features of the method `dtw`: 12 LPC cepstra and the log energy, with
    their deltas and delta-deltas.

    Args:
        sound: An audio file as a `Path`, bytes or an open file; an `Utterance` of a corpus; or
            ``(samples, rate)`` with the rate in Hz.
        frame_ms: The frame length in milliseconds, from 1 to 1,000. Default: 10.
        shift_ms: The frame shift in milliseconds, from 1 to 1,000. Default: 10.
        coefficients: The number of cepstra, excluding c0, from 1 to 39. Default: 12.
        spectrum: "lpc" (default) for LPC cepstra, or "mel" for MFCCs.
        energy: Whether to append the log energy relative to the loudest frame. Default: True.
        deltas: Whether to append first-order deltas. Default: True.
        accelerations: Whether `deltas` also appends second-order deltas. Default: True.
        endpoints: The rule that selects frames. "peak" (default) trims leading and trailing frames
            more than 30 dB below the maximum, "floor" also trims stationary noise and clicks,
            "speech" also drops internal pauses, and "none" keeps every frame.

    Returns:
        A float64 array of shape (frames, features), with at least one frame.

    Raises:
        InputError: If `sound` is not readable audio, or an option is out of range.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> audio = np.random.default_rng(0).normal(size=8000), 8000
        >>> pylsaspk.cepstra(audio).shape
        (100, 39)
        >>> pylsaspk.cepstra(audio, spectrum="mel", frame_ms=25, deltas=False).shape
        (98, 13)
    """
    recording = as_item(sound, "the audio")
    if not isinstance(recording, Recording):
        raise InputError(
            f"sound must be the Path of an audio file or (samples, rate), got {get_kind(recording)}"
        )
    return Cepstra(**settings).compute_features(recording)[0]
