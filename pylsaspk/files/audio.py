"""Reading audio files and sample arrays, selecting a channel, and resampling."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Recording
from pylsaspk.files.decoders import (
    TimeRange,
    Waveform,
    decode_seekable,
    decode_with_ffmpeg,
    get_frame_range,
)

SUFFIXES = (".wav", ".flac", ".sph", ".aif", ".aiff", ".mp3", ".ogg", ".oga", ".opus")
#: The formats of phones, browsers and meeting tools. Corpora often keep these originals next to
#: converted copies, which take precedence.
RECORDER_SUFFIXES = (
    ".m4a",
    ".aac",
    ".amr",
    ".3gp",
    ".caf",
    ".wma",
    ".webm",
    ".mp4",
    ".mov",
    ".mkv",
)
#: The supported sample rates, in Hz.
MIN_RATE, MAX_RATE = 4_000, 768_000
#: Two channels carry the same signal if their absolute correlation is at least this.
_MIN_DUPLICATE_CORRELATION = 0.99
#: A channel is silent if its standard deviation is below this fraction of the loudest channel's.
_MAX_SILENT_LEVEL = 1e-3
_COVARIANCE_BLOCK_FRAMES = 1 << 16


def read_audio(
    source: Path | bytes,
    time_range: TimeRange | None = None,
    decode: Callable[[Path | bytes], Waveform] = decode_with_ffmpeg,
) -> Waveform:
    """Decode all channels of an audio file or of its contents, optionally only `time_range`.

    A lossy file is decoded in full with `decode`, because seeking would change its samples. To read
    many segments of one file, pass a `decode` that caches its result.
    """
    if waveform := decode_seekable(source, time_range):
        return waveform
    samples, rate = decode(source)
    return Waveform(samples[get_frame_range(len(samples), rate, time_range)], rate)


def make_recording(samples: Any, rate: Any, channel: str | None = None) -> Recording:
    """Validate audio and select one channel. Integer samples are scaled to the range [-1, 1).

    `samples` has the shape (frames,), (frames, channels) or (channels, frames). `channel` may be
    None if the channels are duplicates or silent.
    """
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(f"needs 1-D or 2-D real samples, got {array.dtype} of shape {array.shape}")
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise InputError(
            f"has a sample rate of {rate}; expected an integer from {MIN_RATE} to {MAX_RATE} Hz"
        )
    if array.dtype.kind != "f":
        limits = np.iinfo(array.dtype)
        half_range = (limits.max - limits.min + 1) / 2
        array = (array - (limits.min + half_range)) / half_range
    elif not np.isfinite(array).all():
        raise InputError("has NaN or infinite samples; remove them")
    elif array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    if array.ndim == 1:
        array = array[:, None]
    elif 0 < array.shape[0] < array.shape[1]:
        array = array.T
    return Recording(np.ascontiguousarray(array[:, _select_channel(array, channel)]), int(rate))


def parse_channel(channel: str) -> int:
    """Convert a channel name to a zero-based index: A and 1 give 0, B and 2 give 1, and so on."""
    if re.fullmatch("[A-Za-z]", channel):
        return ord(channel.upper()) - ord("A")
    if not re.fullmatch("[1-9][0-9]{0,8}", channel):
        raise InputError(f"channel must be A, B, ... or 1, 2, ..., not {channel!r}")
    return int(channel) - 1


def format_channel(index: int) -> str:
    """Convert a zero-based channel index to a letter or, after Z, to a one-based number."""
    return chr(ord("A") + index) if 0 <= index < 26 else str(index + 1)


def _select_channel(samples: Array, channel: str | None) -> int:
    channel_count = samples.shape[1]
    if channel is not None:
        if (index := parse_channel(channel)) >= channel_count:
            raise InputError(f"has no channel {channel}; its channel count is {channel_count}")
        return index
    indices = _find_distinct_channels(samples)
    if len(indices) > 1:
        raise InputError(
            f"has {channel_count} different channels, which may be different speakers; select one "
            "with --channel, an id such as call_A, or read_item(path, channel=...)"
        )
    return indices[0]


def is_two_sided_call(path: Path) -> bool:
    """Return whether channels A and B of a file, and no others, carry distinct signals."""
    # An empty time range gives the channel count without decoding any samples.
    empty_waveform = decode_seekable(path, (0, 0))
    if empty_waveform and empty_waveform.samples.shape[1] == 1:
        return False
    return _find_distinct_channels(read_audio(path).samples) == [0, 1]


def _find_distinct_channels(samples: Array) -> list[int]:
    """Return the first channel that is not silent, and the channels that differ from it."""
    if samples.shape[1] == 1 or not len(samples):
        return [0]
    with np.errstate(all="ignore"):  # The samples may not have been checked for NaN yet.
        means = np.array([channel.mean(dtype=np.float64) for channel in samples.T])
        scatter = np.zeros((len(means), len(means)))
        # Blocks avoid a float64 copy of the whole recording.
        for start in range(0, len(samples), _COVARIANCE_BLOCK_FRAMES):
            block = samples[start : start + _COVARIANCE_BLOCK_FRAMES].T.astype(
                np.float64, order="C"
            )
            block -= means[:, None]
            scatter += block @ block.T
        levels = np.sqrt(np.diag(scatter))
        active = np.flatnonzero(~(levels < _MAX_SILENT_LEVEL * levels.max()))
        first = int(active[0])
        thresholds = _MIN_DUPLICATE_CORRELATION * levels[first] * levels[active]
        return [first, *active[abs(scatter[first, active]) < thresholds].tolist()]


def resample_recording(recording: Recording, rate: int) -> Recording:
    """Resample `recording` to `rate` Hz."""
    if recording.rate == rate:
        return recording
    import soxr

    samples = soxr.resample(recording.samples.astype(np.float64), recording.rate, rate)
    return replace(recording, samples=samples, rate=rate)
