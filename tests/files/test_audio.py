import io
import os

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk import InputError, open_corpus, read_item
from pylsaspk.files import decoders
from tests.corpora import get_data_directory

TONE = 0.5 * np.sin(np.arange(8000) * 0.2)
SECOND_TONE = 0.5 * np.sin(np.arange(8000) * 0.31)
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 32000)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 0.01),
        ("a.WAV", {"subtype": "PCM_24"}, 1e-6),
        ("a.wav", {"subtype": "DOUBLE"}, 0),
        ("a.wav", {"subtype": "ULAW"}, 0.02),
        ("a.flac", {}, 1e-4),
        ("a.ogg", {}, 0.1),
        ("a.mp3", {}, 0.1),
        ("a.sph", {"format": "NIST"}, 1e-4),
    ],
)
def test_read_item_decodes_each_encoding(tmp_path, name, options, tolerance):
    soundfile.write(tmp_path / name, TONE, 8000, **options)
    recording = read_item(tmp_path / name)
    assert recording.rate == 8000
    assert_allclose(recording.samples[500:-500], TONE[500:-500], rtol=0, atol=tolerance)


def write_stereo(tmp_path, left, right):
    soundfile.write(tmp_path / "call.wav", np.column_stack([left, right]), 8000, "DOUBLE")
    return tmp_path / "call.wav"


@pytest.mark.parametrize(("left", "right"), [(TONE, TONE), (TONE, -TONE), (0 * TONE, TONE)])
def test_read_item_selects_duplicated_or_only_active_channel(tmp_path, left, right):
    assert_array_equal(read_item(write_stereo(tmp_path, left, right)).samples, TONE)


def test_read_item_requires_channel_for_distinct_signals(tmp_path):
    call = write_stereo(tmp_path, TONE, SECOND_TONE)
    with pytest.raises(InputError, match=r"call\.wav has 2 different channels.*--channel"):
        read_item(call)
    assert_array_equal(read_item(call, channel="B").samples, SECOND_TONE)
    assert_array_equal(read_item(call, channel="1").samples, TONE)
    with pytest.raises(InputError, match="no channel C"):
        read_item(call, channel="C")


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encode_audio(container, codec, samples=NOISE, rate=16000, stream=io.BytesIO):
    """Encode with FFmpeg. With a `Pipe`, it cannot seek back to write the length."""
    output = stream()
    with av.open(output, "w", format=container) as file:
        track = file.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32([samples]), "flt", "mono")
        frame.rate, frame.pts = rate, 0
        file.mux([*track.encode(frame), *track.encode(None)])
    return output.getvalue()


CODECS = {
    "a.wav": ("wav", "pcm_s16le"),
    "a.aiff": ("aiff", "pcm_s16be"),
    "a.flac": ("flac", "flac"),
    "a.mp3": ("mp3", "libmp3lame"),
    "a.opus": ("ogg", "libopus"),
    "a.webm": ("webm", "libopus"),
    "a.m4a": ("ipod", "aac"),
}


@pytest.mark.parametrize("name", CODECS)
def test_read_item_accepts_complete_file_and_rejects_truncated_one(tmp_path, name):
    (tmp_path / name).write_bytes(encode_audio(*CODECS[name], np.tile(TONE, 4)))
    if name == "a.mp3":  # FFmpeg 9's encoder counts its own delay as audio.
        soundfile.write(tmp_path / name, np.tile(TONE, 4), 16000)
    data, recording = (tmp_path / name).read_bytes(), read_item(tmp_path / name)
    assert (recording.rate, len(recording.samples)) == (16000, 32000)
    assert_allclose(recording.samples[2000:6000], TONE[2000:6000], atol=0.1)
    for fraction in 0.01, 0.5, 0.8:
        (tmp_path / name).write_bytes(data[: int(fraction * len(data))])
        with pytest.raises(InputError, match=f"{name}.*truncated"):
            read_item(tmp_path / name)


@pytest.mark.parametrize("format_", ["NIST", "RF64", "OGG"])
def test_read_item_rejects_truncated_sphere_rf64_and_ogg(tmp_path, format_):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 8000, format=format_)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        read_item(path)


@pytest.mark.parametrize("name", list(CODECS)[:-1])
def test_read_item_reads_streamed_file_to_end(tmp_path, name):
    (tmp_path / name).write_bytes(encode_audio(*CODECS[name], stream=Pipe))
    assert 2 <= len(read_item(tmp_path / name).samples) / 16000 < 2.15


def test_read_item_reads_vbr_mp3_without_xing_header_to_end(tmp_path):
    loud_then_quiet = np.concatenate([NOISE[:8000], np.zeros(64000)])
    soundfile.write(path := tmp_path / "a.mp3", loud_then_quiet, 16000, bitrate_mode="VARIABLE")
    path.write_bytes(path.read_bytes().replace(b"Xing", bytes(4)))
    assert len(read_item(path).samples) >= 72000


@pytest.mark.parametrize("stated_length", [0, 2048, 2_000_000_000, 0x7FFF_F000, 0xFFFF_FFFF])
def test_read_item_ignores_placeholder_length(tmp_path, stated_length):
    for path in tmp_path / "a.wav", tmp_path / "a.flac":
        soundfile.write(path, NOISE, 16000)
        expected, data = read_item(path).samples, path.read_bytes()
        if path.suffix == ".wav":
            path.write_bytes(data[:40] + stated_length.to_bytes(4, "little") + data[44:])
        elif stated_length != 2048:
            path.write_bytes(data[:22] + stated_length.to_bytes(4, "big") + data[26:])
        assert_array_equal(read_item(path).samples, expected, strict=True)


def test_read_item_reads_rf64_without_sizes(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 16000, format="RF64")
    path.write_bytes(path.read_bytes()[:20] + bytes(24) + path.read_bytes()[44:])
    assert_allclose(read_item(path).samples, NOISE, atol=1e-4)


def test_read_item_excludes_trailing_metadata_chunk(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", TONE, 8000)
    path.write_bytes(path.read_bytes() + b"LIST\x0c\0\0\0INFOISFT\0\0\0\0")
    assert len(read_item(path).samples) == len(TONE)


def test_read_item_fills_untransmitted_amr_frames_with_silence(tmp_path):
    speech, pause = b"\x04" + bytes(range(12)), b"\x7c"
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 20 * speech + 10 * pause + 20 * speech)
    recording = read_item(tmp_path / "a.amr")
    assert (recording.rate, len(recording.samples)) == (8000, 8000)


def test_read_item_ignores_non_utf8_tag(tmp_path):
    tagged = encode_audio("flac", "flac", stream=Pipe)
    assert b"Lavf" in tagged
    (tmp_path / "a.flac").write_bytes(tagged.replace(b"Lavf", "Zoë!".encode("latin-1")))
    assert_allclose(read_item(tmp_path / "a.flac").samples, NOISE, atol=1e-4)


def test_read_item_rejects_unknown_encoding(tmp_path):
    data = encode_audio(*CODECS["a.wav"])
    (tmp_path / "a.wav").write_bytes(data[:20] + b"\x77\x77" + data[22:])
    with pytest.raises(InputError, match="no audio track in a supported encoding"):
        read_item(tmp_path / "a.wav")


def test_read_item_does_not_follow_playlist(tmp_path):
    soundfile.write(tmp_path / "other.wav", TONE, 8000)
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="not a supported audio file"):
        read_item(tmp_path / "a.m4a")


def test_read_item_decodes_real_sphere_files():
    directory = get_data_directory("formats") / "sphere"
    sphere, wav = read_item(directory / "123_2alaw.sph"), read_item(directory / "123_2alaw.wav")
    assert_array_equal(sphere.samples, wav.samples)
    assert len(read_item(directory / "example3.sph").samples) == 46242
    with pytest.raises(InputError, match="sph2pipe"):
        read_item(directory / "123_1ulaw_shn.sph")


def test_read_item_decodes_real_wav_variants():
    for path in (get_data_directory("formats") / "wav").iterdir():
        assert len(read_item(path, channel="A").samples) == soundfile.info(path).frames


@pytest.mark.parametrize("name", [os.fsdecode(b"se\xf1or.wav"), "dump.raw", "dump.RAW", "a.mat"])
@pytest.mark.parametrize("format_", ["WAV", "FLAC", "NIST", "OGG"])
def test_decoder_does_not_depend_on_file_name(tmp_path, name, format_):
    soundfile.write(tmp_path / "reference.wav", TONE, 8000, format=format_)
    (tmp_path / name).write_bytes((tmp_path / "reference.wav").read_bytes())
    (tmp_path / "wav.scp").write_text(f"a {name if name.isascii() else 'reference.wav'}\n")
    actual = open_corpus(tmp_path).item("a") if name.isascii() else read_item(tmp_path / name)
    assert_array_equal(actual.samples, read_item(tmp_path / "reference.wav").samples)


def write_sphere(path, fields, samples=TONE, subtype="PCM_16", endian="LITTLE", header_size=1024):
    padding = "".join(f"note_{k} -s20 {'x' * 20}\n" for k in range((header_size - 1024) // 34))
    lines = "\n".join(fields.split("; "))
    header = f"NIST_1A\n{header_size:7}\nsample_rate -i 8000\n{padding}{lines}\nend_head\n"
    soundfile.write(data := io.BytesIO(), samples, 8000, subtype, endian, "RAW")
    path.write_bytes(header.encode().ljust(header_size) + data.getvalue())
    return path


@pytest.mark.parametrize("header_size", [1024, 3072])
@pytest.mark.parametrize(
    ("fields", "subtype", "endian"),
    [
        ("sample_n_bytes -i 2; sample_byte_format -s2 10", "PCM_16", "BIG"),
        ("sample_n_bytes -s1 2; sample_rate -r 8000.000", "PCM_16", "LITTLE"),
        ("sample_n_bytes -i 3; sample_byte_format -s3 012", "PCM_24", "LITTLE"),
        ("sample_n_bytes -i 4; sample_byte_format -s4 3210", "PCM_32", "BIG"),
        ("sample_n_bytes -i 1; sample_coding -s3 pcm", "PCM_S8", "LITTLE"),
        ("sample_n_bytes -i 1; sample_byte_format -s6 mu-law", "ULAW", "LITTLE"),
        ("sample_coding -s6 mu-law; sample_byte_format -s1 1", "ULAW", "LITTLE"),
        ("sample_coding -s4 ALAW; sample_byte_format -s3 N/A", "ALAW", "LITTLE"),
    ],
)
def test_sphere_header_variants_decode_correctly(tmp_path, fields, subtype, endian, header_size):
    fields += "; channel_count -i 2; sample_count -i 8000"
    call = np.column_stack([TONE, SECOND_TONE])
    write_sphere(tmp_path / "a.sph", fields, call, subtype, endian, header_size)
    recording = read_item(tmp_path / "a.sph", channel="B")
    assert recording.rate == 8000
    assert_allclose(recording.samples, SECOND_TONE, atol=0.02)
    (tmp_path / "wav.scp").write_text("a a.sph\n")
    (tmp_path / "segments").write_text("u a 0.25 0.5 1\n")
    assert_array_equal(open_corpus(tmp_path).item("u").samples, recording.samples[2000:4000])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("sample_coding -s26 pcm,embedded-shorten-v2.00", "sph2pipe"),
        ("sample_byte_format -s12 shortpack-v0", "sph2pipe"),
        ("sample_n_bytes -i 4; sample_byte_format -s4 1032", "sample_byte_format 1032"),
        ("sample_coding -s6 pculaw", "sample_coding pculaw"),
        ("channel_count -i 0", "channel_count 0"),
        ("channel_count -s3 two", "channel_count 'two'"),
        ("channel_count -i 2; channels_interleaved -s5 FALSE", "channels_interleaved"),
    ],
)
def test_sphere_header_with_unsupported_field_is_rejected(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_item(write_sphere(tmp_path / "a.sph", fields))


@pytest.mark.parametrize("stream", [io.BytesIO, Pipe])
def test_flac_beyond_expansion_limit_is_rejected(tmp_path, monkeypatch, stream):
    monkeypatch.setattr(decoders, "_EXEMPT_SAMPLES", 10_000)
    (tmp_path / "noise.flac").write_bytes(encode_audio("flac", "flac", stream=stream))
    assert len(read_item(tmp_path / "noise.flac").samples) == len(NOISE)
    silence = encode_audio("flac", "flac", np.zeros(1 << 22), rate=48000, stream=stream)
    (tmp_path / "silence.flac").write_bytes(silence)
    with pytest.raises(InputError, match="limit of 100 samples per byte"):
        read_item(tmp_path / "silence.flac")


def test_sample_limit_applies_to_segment_of_lossless_file(tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "MAX_SAMPLES", 4000)
    soundfile.write(tmp_path / "a.flac", TONE, 8000)
    (tmp_path / "wav.scp").write_text("a a.flac\n")
    (tmp_path / "segments").write_text("short a 0 0.5\nlong a 0 0.75\n")
    assert len(open_corpus(tmp_path).item("short").samples) == 4000
    with pytest.raises(InputError, match="limit of 4,000 samples"):
        open_corpus(tmp_path).item("long")


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("format_", ["WAV", "NIST"])
def test_pcm16_samples_equal_those_of_libsndfile(tmp_path, rng, format_, channel_count):
    samples = rng.integers(-(2**15), 2**15, (999, channel_count), np.int16)
    soundfile.write(path := tmp_path / "a.wav", samples, 11025, format=format_)
    recording = read_item(path, channel=str(channel_count))
    expected, rate = soundfile.read(path, dtype="float32", always_2d=True)
    assert recording.rate == rate
    assert_array_equal(recording.samples, expected[:, -1], strict=True)


@pytest.mark.parametrize("format_", ["AU", "OGG"], ids=["interleaved", "planar"])
def test_ffmpeg_keeps_channels_separate(tmp_path, format_):
    call = np.column_stack([TONE, SECOND_TONE])
    soundfile.write(tmp_path / "a.wav", call, 8000, format=format_)
    for channel, expected in zip("AB", call.T, strict=True):
        actual = read_item(tmp_path / "a.wav", channel=channel).samples
        assert_allclose(actual[500:-500], expected[500:-500], atol=0.1)
