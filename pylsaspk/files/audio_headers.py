"""Parsers for the audio headers that the decoding libraries misread, trust or parse slowly."""

import io
import re
import struct
from typing import BinaryIO, Literal, NamedTuple

from pylsaspk.core.errors import InputError

#: A program that writes to a pipe cannot know the length, and states 1, 2 or 4 GB instead.
MIN_PLACEHOLDER_BYTES = 10**9
SPHERE_MAGIC = b"NIST_1A"

_MAX_OGG_PAGE_BYTES = 27 + 255 * 256
#: What may follow the samples: a chunk with a printable name and a size below 16 MB, or a tag.
_TRAILING_METADATA = re.compile(rb"(?s)\0?([ -~]{4}(\0...|...\0)|ID3|TAG|APETAG)")
#: A 16-bit PCM WAV header up to its data size, with only metadata between `fmt ` and `data`.
_PCM16_WAV_HEADER = re.compile(rb"(?s)RIFF....WAVEfmt \x10\0{3}\x01\0(.{12})\x10\0.*?data(....)")
_SPHERE_HEADER_SIZE = re.compile(rb"NIST_1A\s+(\d{1,7})\s")
#: A line of the form `name -type value`.
_SPHERE_FIELD = re.compile(r"^(\w+)[ \t]+-\w+[ \t]+(\S+)", re.MULTILINE)
#: libsndfile's subtype for each SPHERE sample coding and sample size in bytes.
_SPHERE_SUBTYPES = {
    ("pcm", 1): "PCM_S8",
    ("pcm", 2): "PCM_16",
    ("pcm", 3): "PCM_24",
    ("pcm", 4): "PCM_32",
    ("ulaw", 1): "ULAW",
    ("mulaw", 1): "ULAW",
    ("alaw", 1): "ALAW",
}
_MAX_CHANNEL_COUNT = 1024


class SampleLayout(NamedTuple):
    """The location and encoding of the samples in an uncompressed file."""

    offset: int
    rate: int
    channel_count: int
    #: The number of samples of each channel that the file contains.
    frame_count: int
    #: The size of one sample of every channel.
    frame_bytes: int
    #: libsndfile's name for the encoding.
    subtype: str
    endian: Literal["BIG", "LITTLE"]


def parse_pcm16_wav_header(data: bytes, file_size: int) -> SampleLayout | None:
    """Parse the start of a 16-bit WAV file whose samples extend exactly to the end of the file.

    Return None for any other file.
    """
    if not (match := _PCM16_WAV_HEADER.match(data)):
        return None
    channel_count, rate, _, frame_bytes = struct.unpack("<HIIH", match[1])
    data_size = int.from_bytes(match[2], "little")
    if match.end() + data_size != file_size or not 0 < frame_bytes == 2 * channel_count or not rate:
        return None
    frame_count = data_size // frame_bytes
    return SampleLayout(
        match.end(), rate, channel_count, frame_count, frame_bytes, "PCM_16", "LITTLE"
    )


def read_sphere_header(stream: BinaryIO) -> SampleLayout:
    """Parse and validate a SPHERE header. libsndfile ignores all but its first 1,024 bytes."""
    file_size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    match = _SPHERE_HEADER_SIZE.match(stream.read(32))
    offset = int(match[1]) if match else 0
    stream.seek(0)
    text, terminator, _ = stream.read(offset).decode("latin-1").partition("\nend_head")
    if not terminator or offset > file_size:
        raise InputError("has a corrupt or truncated SPHERE header; copy it again")
    fields = dict(_SPHERE_FIELD.findall(text.lower()))

    def get_integer(name: str, default: int | None = None) -> int:
        value = fields.get(name, default)
        if not (digits := re.fullmatch(r"([0-9]{1,18})(\.0*)?", str(value))):
            raise InputError(f"has {name} {value!r} in its SPHERE header; expected an integer")
        return int(digits[1])

    byte_format = fields.get("sample_byte_format", "01")
    # Older corpora state mu-law coding only as the byte format.
    coding = byte_format if byte_format.endswith("law") else fields.get("sample_coding", "pcm")
    if "embedded-" in fields.get("sample_coding", "") or "shortpack" in byte_format:
        raise InputError("is compressed SPHERE; convert it with `sph2pipe -f wav IN.sph OUT.wav`")
    sample_bytes = get_integer("sample_n_bytes", 2 if coding == "pcm" else 1)
    subtype = _SPHERE_SUBTYPES.get((coding.replace("-", ""), sample_bytes))
    is_little_endian = sample_bytes == 1 or byte_format in "0123"
    if not subtype or not (is_little_endian or byte_format in "3210"):
        raise InputError(
            f"has an unsupported SPHERE encoding (sample_coding {coding}, sample_n_bytes "
            f"{sample_bytes}, sample_byte_format {byte_format}); convert it to WAV"
        )
    rate, channel_count = get_integer("sample_rate"), get_integer("channel_count", 1)
    if not (0 < rate < 1 << 31 and 0 < channel_count <= _MAX_CHANNEL_COUNT):
        raise InputError(f"has an invalid sample_rate {rate} or channel_count {channel_count}")
    if channel_count > 1 and fields.get("channels_interleaved") == "false":
        raise InputError("is SPHERE with channels_interleaved FALSE; convert it to WAV")
    frame_bytes = sample_bytes * channel_count
    frame_count, stated_count = (file_size - offset) // frame_bytes, get_integer("sample_count", 0)
    # Some corpora count the samples of all channels together.
    if stated_count > frame_count and stated_count != frame_count * channel_count:
        raise InputError(
            f"is truncated after {frame_count} of {stated_count} samples; copy it again"
        )
    endian: Literal["BIG", "LITTLE"] = "LITTLE" if is_little_endian else "BIG"
    return SampleLayout(offset, rate, channel_count, frame_count, frame_bytes, subtype, endian)


def repair_data_size(
    stream: BinaryIO, byte_order: Literal["big", "little"], max_size: int
) -> bytes | None:
    """Return a corrected copy of a WAV or AIFF file whose header understates its data size.

    Return None if the header needs no correction. Raise `InputError` if the file is truncated, or
    if its data needs correction and exceeds `max_size` bytes.
    """
    file_size, position, rf64_size_field = stream.seek(0, io.SEEK_END), 12, None
    while True:
        stream.seek(position)
        if len(chunk_header := stream.read(8)) < 8:
            return None
        position, chunk_size = position + 8, int.from_bytes(chunk_header[4:], byte_order)
        if chunk_header.startswith((b"data", b"SSND")):
            break
        if chunk_header.startswith(b"ds64"):
            rf64_size_field = position + 8, 8
        position += chunk_size + chunk_size % 2
    field_offset, field_size = rf64_size_field or (position - 4, 4)
    stream.seek(field_offset)
    stated_size = int.from_bytes(stream.read(field_size), byte_order)
    actual_size = file_size - position
    if actual_size + 1 < stated_size < MIN_PLACEHOLDER_BYTES:
        raise InputError(f"is truncated after {actual_size} of {stated_size} bytes; copy it again")
    stream.seek(min(file_size, position + stated_size))
    if len(trailer := stream.read(9)) < 9 or _TRAILING_METADATA.match(trailer):
        return None
    if actual_size > max_size:
        raise InputError(f"has a wrong data size and is over {max_size:,} bytes; save it again")
    stream.seek(0)
    data = bytearray(stream.read())
    data[4:8] = (file_size - 8).to_bytes(4, byte_order)
    data[field_offset : field_offset + field_size] = actual_size.to_bytes(field_size, byte_order)
    return bytes(data)


def require_complete_ogg(stream: BinaryIO) -> None:
    """Raise `InputError` if `stream` is an Ogg file whose last page is truncated.

    The end-of-stream flag is not required, because messaging apps omit it.
    """
    stream.seek(0)
    if stream.read(4) == b"OggS":
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - _MAX_OGG_PAGE_BYTES))
        tail = stream.read()
        page = tail[tail.rfind(b"OggS") :]
        # Byte 26 is the segment count, and the segment sizes follow it.
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise InputError("is truncated within an Ogg page; copy it again")
    stream.seek(0)
