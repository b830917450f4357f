"""Audio decoding with libsndfile and FFmpeg.

libsndfile decodes WAV, AIFF, SPHERE and FLAC, because it opens a file ten times faster and seeks to
the exact sample. FFmpeg decodes the other formats, and FLAC whose header has no valid length.
The most common encoding, 16-bit PCM in WAV or SPHERE, is converted by NumPy, which is faster still.
"""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError
from pylsaspk.files import audio_headers

if TYPE_CHECKING:
    import av
    import soundfile

#: The limit on the samples of all channels of one recording or segment.
MAX_SAMPLES = 1 << 30
#: The limit on decompression. Opus at its lowest bit rate, 6 kbit/s, gives 64 samples per byte.
MAX_SAMPLES_PER_BYTE = 100
#: A recording of up to this many samples is exempt from `MAX_SAMPLES_PER_BYTE`.
_EXEMPT_SAMPLES = 1 << 26
#: This excludes FFmpeg's playlist formats, which would open other files and URLs.
_ALLOWED_CONTAINERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,ogg,w64,wav"
#: Containers round their duration.
_DURATION_TOLERANCE_SECONDS = 0.05
#: In these codecs, an undecodable packet is an untransmitted pause or a tag between frames.
_CODECS_WITH_GAPS = ("amrnb", "amrwb", "mp3float")
_MAX_CODEC_FRAME_SAMPLES = 2048
_HEADER_BYTES = 256

#: A start and an end time in seconds. A negative end time means the end of the recording.
type TimeRange = tuple[float, float]


class Waveform(NamedTuple):
    """Decoded audio: samples of shape (frame_count, channel_count), and their rate in Hz."""

    samples: Array
    rate: int


def get_frame_range(frame_count: int, rate: int, time_range: TimeRange | None) -> slice:
    """Convert `time_range` to a slice of a recording's frames. None selects all of them."""
    if time_range is None:
        return slice(0, frame_count)
    start, stop = (round(min(seconds * rate, 2**63)) for seconds in time_range)
    # As in Kaldi, the end may exceed the recording by up to half a second.
    if start > frame_count or stop > frame_count + rate // 2:
        raise InputError(
            f"lasts {frame_count / rate:g} s, so it has no segment from {time_range[0]:g} to "
            f"{time_range[1]:g} s; fix the segments file"
        )
    return slice(start, frame_count if stop < 0 else min(stop, frame_count))


def decode_seekable(source: Path | bytes, time_range: TimeRange | None) -> Waveform | None:
    """Decode `time_range` of a lossless file, or return None if the file needs FFmpeg."""
    with _open_source(source) as stream:
        header = stream.read(_HEADER_BYTES)
        file_size = stream.seek(0, io.SEEK_END)
        if header.startswith(audio_headers.SPHERE_MAGIC):
            return _decode_raw(stream, audio_headers.read_sphere_header(stream), time_range)
        if layout := audio_headers.parse_pcm16_wav_header(header, file_size):
            return _decode_raw(stream, layout, time_range)
        if header.startswith((b"RIFF", b"RIFX", b"RF64", b"FORM")):
            is_big_endian = header.startswith((b"RIFX", b"FORM"))
            repaired = audio_headers.repair_data_size(
                stream, "big" if is_big_endian else "little", 2 * MAX_SAMPLES
            )
            source = repaired or source
        elif not header.startswith(b"fLaC"):
            return None
        import soundfile

        handle: BinaryIO | int
        if isinstance(source, bytes):
            handle = io.BytesIO(source)
        else:
            # Given a name, soundfile would infer a format from its suffix and require UTF-8.
            handle = os.dup(stream.fileno())
            os.lseek(handle, 0, os.SEEK_SET)
    try:
        with soundfile.SoundFile(handle) as file:
            if file.subtype.startswith("MPEG"):
                return None
            frames = get_frame_range(file.frames, file.samplerate, time_range)
            if _may_be_placeholder(file.frames * file.channels):
                file.seek(file.frames - 1)  # This fails unless the stated length is correct.
                file.seek(0)
            frame_count = frames.stop - frames.start
            _require_sample_limits(frame_count * file.channels, file_size)
            if 0 < frames.start < frames.stop:
                file.seek(frames.start)
            waveform = _read_frames(file, frame_count)
            return waveform if len(waveform.samples) == frame_count else None
    except soundfile.LibsndfileError:
        return None


def _decode_raw(
    stream: BinaryIO, layout: audio_headers.SampleLayout, time_range: TimeRange | None
) -> Waveform:
    frames = get_frame_range(layout.frame_count, layout.rate, time_range)
    frame_count = frames.stop - frames.start
    _require_sample_limits(frame_count * layout.channel_count, frame_count * layout.frame_bytes)
    stream.seek(layout.offset + frames.start * layout.frame_bytes)
    data = stream.read(frame_count * layout.frame_bytes)
    if layout.subtype == "PCM_16":
        samples = np.frombuffer(data, "<i2" if layout.endian == "LITTLE" else ">i2")
        return Waveform(_scale_pcm16(samples).reshape(-1, layout.channel_count), layout.rate)
    import soundfile

    encoding = layout.rate, layout.channel_count, layout.subtype, layout.endian
    with soundfile.SoundFile(io.BytesIO(data), "r", *encoding, "RAW") as file:
        return _read_frames(file, frame_count)


def _scale_pcm16(samples: Array) -> Array:
    """Convert to float32 exactly as libsndfile does, so that all decoders give equal scores."""
    scaled: Array = np.multiply(samples, 2.0**-15, dtype=np.float32)
    return scaled


def _read_frames(file: soundfile.SoundFile, frame_count: int) -> Waveform:
    lossless_dtype = "float64" if file.subtype in ("DOUBLE", "PCM_32") else "float32"
    return Waveform(file.read(frame_count, lossless_dtype, always_2d=True), file.samplerate)


def decode_with_ffmpeg(source: Path | bytes) -> Waveform:
    """Decode the whole of a file's first audio track."""
    import av

    with _open_source(source) as stream:
        file_size = stream.seek(0, io.SEEK_END)
        audio_headers.require_complete_ogg(stream)
        try:
            with av.open(
                stream, "r", options={"format_whitelist": _ALLOWED_CONTAINERS}
            ) as container:
                tracks = [track for track in container.streams.audio if track.codec_context]
                if not tracks:
                    raise InputError("has no audio track in a supported encoding; save it as WAV")
                return _decode_track(container, tracks[0], file_size)
        except (av.FFmpegError, OSError) as error:
            raise InputError(
                f"is not a supported audio file, or is truncated ({error.strerror}); copy it "
                "again, or save it as WAV or FLAC"
            ) from None


def _decode_track(
    container: av.container.InputContainer, track: av.AudioStream, file_size: int
) -> Waveform:
    import av

    blocks: list[Array] = []
    rates_and_channel_counts = set()
    sample_count = start_timestamp = end_timestamp = 0
    for packet in container.demux(track):
        if packet.pts is not None:
            start_timestamp = min(start_timestamp, packet.pts)
            end_timestamp = packet.pts + (packet.duration or 0)
        try:
            for frame in track.decode(packet):
                blocks.append(block := frame.to_ndarray())
                rates_and_channel_counts.add((frame.rate, block.size // frame.samples))
                sample_count += block.size
        except av.FFmpegError:
            if track.codec_context.name not in _CODECS_WITH_GAPS:
                raise
            if blocks:
                blocks.append(np.zeros_like(blocks[-1]))
                sample_count += blocks[-1].size
        _require_sample_limits(sample_count, file_size)
    duration = float((end_timestamp - start_timestamp) * (track.time_base or 0))
    stated_duration = _get_stated_duration(container, track)
    if duration < stated_duration - _DURATION_TOLERANCE_SECONDS:
        raise InputError(
            f"is truncated after {duration:.2f} of {stated_duration:.2f} s; copy it again"
        )
    if not rates_and_channel_counts:
        raise InputError("contains no decodable audio; save it as WAV or FLAC")
    if len(rates_and_channel_counts) > 1:
        raise InputError("changes its sample rate or channel count; save it as WAV or FLAC")
    rate, channel_count = rates_and_channel_counts.pop()
    # A block has one row for each channel, or else one row of interleaved channels.
    samples = np.concatenate(blocks, axis=1).T.reshape(-1, channel_count)
    return _restore_original_format(Waveform(samples, rate), track)


def _get_stated_duration(container: av.container.InputContainer, track: av.AudioStream) -> float:
    """Return the header's duration in seconds, or 0 if FFmpeg estimates it from the bit rate."""
    format_name = container.format.name.partition(",")[0]
    if format_name == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    # Only an MP3 with a Xing header, which states the length, has a nonzero start time.
    if format_name not in ("au", "flac", "mov") and not (format_name == "mp3" and track.start_time):
        return 0
    duration = float((track.duration or 0) * (track.time_base or 0))
    sample_count = duration * track.codec_context.sample_rate * track.codec_context.channels
    return 0 if format_name == "flac" and _may_be_placeholder(sample_count) else duration


def _restore_original_format(waveform: Waveform, track: av.AudioStream) -> Waveform:
    """Remove the padding of the last codec frame, and undo Opus's resampling to 48 kHz."""
    samples, rate = waveform
    codec = track.codec_context
    stated_length = round((track.duration or 0) * (track.time_base or 0) * rate)
    is_padded = codec.name == "vorbis" or track.container.format.name.startswith("mov")
    if is_padded and stated_length and 0 < len(samples) - stated_length < _MAX_CODEC_FRAME_SAMPLES:
        samples = samples[:stated_length]
    if codec.name == "opus" and codec.extradata:
        original_rate = int.from_bytes(codec.extradata[12:16], "little")
        if 8000 <= original_rate < rate:
            import soxr

            return Waveform(soxr.resample(samples, rate, original_rate), original_rate)
    return Waveform(_scale_pcm16(samples) if samples.dtype == np.int16 else samples, rate)


def _open_source(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _may_be_placeholder(sample_count: float) -> bool:
    return 4 * sample_count >= audio_headers.MIN_PLACEHOLDER_BYTES


def _require_sample_limits(sample_count: int, file_size: int) -> None:
    if sample_count > MAX_SAMPLES:
        raise InputError(f"exceeds the limit of {MAX_SAMPLES:,} samples; split it into segments")
    if sample_count > max(_EXEMPT_SAMPLES, MAX_SAMPLES_PER_BYTE * file_size):
        raise InputError(
            f"exceeds the limit of {MAX_SAMPLES_PER_BYTE} samples per byte: {file_size:,} bytes "
            f"decode to at least {sample_count:,} samples; trim its silence, or save it as WAV"
        )
