"""Property tests: any input gives a result or `InputError`, and valid input round-trips."""

import gzip
import io
from contextlib import suppress
from functools import cache

import kaldiio
import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pylsaspk import InputError, open_corpus, read_item
from pylsaspk.files.arrays import parse_numeric_text
from pylsaspk.files.plda import read_mean, read_plda, read_transform
from tests.files.file_tree import write_files
from tests.files.test_plda import BINARY, TEXT

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

MATRIX = np.float32([[1, 2.5, -3], [4, 5, 6]])
TOKENS = [b"", b"\0", b"\xff" * 4, b"-", b"9" * 30, b"1e999", b"nan", b" ", b"\n", b"[", b"]", b","]
#: An edit replaces up to four bytes at a position, which wraps around the first 400 bytes.
EDITS = st.lists(
    st.tuples(
        st.integers(0, 400), st.integers(0, 4), st.sampled_from(TOKENS) | st.binary(max_size=4)
    ),
    min_size=1,
    max_size=3,
)


def apply_edits(data, edits):
    for position, length, replacement in edits:
        start = position % (len(data) + 1)
        data = data[:start] + replacement + data[start + length :]
    return data


def save_to_bytes(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def encode_ark(arrays, **options):
    return save_to_bytes(lambda stream: kaldiio.save_ark(stream, arrays, **options))


@cache
def encode_tone(format_):
    samples = np.sin(np.arange(800) * [[0.2], [0.3]]).T / 2
    return save_to_bytes(lambda stream: soundfile.write(stream, samples, 8000, format=format_))


CORPUS_FILES = {
    "vectors.ark": encode_ark({f"u{k}": MATRIX[0] for k in range(6)}),
    "matrices.ark": encode_ark({"a": MATRIX, "b": np.float64(MATRIX)}),
    "compressed.ark": encode_ark({"a": MATRIX, "b": MATRIX}, compression_method=2),
    "ascii.ark": encode_ark({"a": MATRIX, "b": MATRIX[0]}, text=True),
    "vectors.ark.gz": gzip.compress(encode_ark({"a": MATRIX[0]}), mtime=0),
    "feats.scp": b"a matrices.ark:2[0:1,1:2]\nb matrices.ark:2\nc matrix.npy\n",
    "xvector.scp": b"u0 vectors.ark:3\nu1 vectors.ark:28\n",
    "matrix.npy": save_to_bytes(lambda stream: np.save(stream, MATRIX)),
    "matrix.ids": b"a\nb\n",
    "arrays.npz": save_to_bytes(lambda stream: np.savez_compressed(stream, a=MATRIX, b=MATRIX)),
    "table.csv": b"id,speaker,x0,x1\na,ann,0.5,1\nb,bo,-2,3e-1\n",
    "lists.csv": b'id,embedding\na,"[0.5, 1]"\nb,"[2, 3.5]"\n',
    "wav.scp": b"call call.wav\n",
    "segments": b"u call 0.01 0.05 1\nv call 0 -1\n",
    "reco2file_and_channel": b"call call B\n",
}


@pytest.mark.parametrize("name", CORPUS_FILES)
@seeded
@given(edits=EDITS)
def test_edited_corpus_gives_items_or_input_error(tmp_path, name, edits):
    if not (tmp_path / name).exists():
        write_files(tmp_path, CORPUS_FILES | {"call.wav": encode_tone("WAV")})
    write_files(tmp_path, {name: apply_edits(CORPUS_FILES[name], edits)})
    opened_name = name.replace(".ids", ".npy") if "." in name else "wav.scp"
    with suppress(InputError):
        corpus = open_corpus(tmp_path / opened_name)
        assert len(corpus.fingerprint()) == 64
        assert len(corpus.items(corpus.ids)) == len(corpus.ids)
        assert corpus.vectors(corpus.ids).ndim == 2


@pytest.mark.parametrize("format_", ["WAV", "RF64", "AIFF", "NIST", "FLAC", "OGG"])
@seeded
@given(edits=EDITS, header_size=st.sampled_from([48, 160]))
def test_edited_audio_header_gives_recording_or_input_error(tmp_path, format_, edits, header_size):
    data = encode_tone(format_)
    write_files(tmp_path, {"a.wav": apply_edits(data[:header_size], edits) + data[header_size:]})
    with suppress(InputError):
        assert np.isfinite(read_item(tmp_path / "a.wav", channel="A").samples).all()


@seeded
@given(data=st.sampled_from([BINARY, TEXT, b" [ 1 2 ]", b" [\n 1 2\n 3 4 ]"]), edits=EDITS)
def test_edited_plda_file_gives_finite_arrays_or_input_error(tmp_path, data, edits):
    write_files(tmp_path, {"file": apply_edits(data, edits)})
    for read in read_plda, read_transform, lambda path: {"mean": read_mean(path)}:
        with suppress(InputError):
            assert all(np.isfinite(array).all() for array in read(tmp_path / "file").values())


@settings(seeded, max_examples=200)
@given(st.lists(st.sampled_from(["-1", "2.5", "3", "nan", "e", *" \n,[]#("])).map("".join))
def test_numeric_text_parser_gives_array_none_or_input_error(text):
    with suppress(InputError):
        array = parse_numeric_text(text)
        assert array is None or (array.ndim in (1, 2) and array.size > 1)


@seeded
@given(
    prefix=st.lists(st.sampled_from("a7/[.é話\u3000"), max_size=8).map("".join),
    runs=st.lists(
        st.tuples(st.sampled_from([(1,), (3,), (40,), (2, 3)]), st.integers(1, 30), st.booleans()),
        min_size=1,
        max_size=4,
    ),
)
def test_ark_round_trips_arrays_of_mixed_shapes(tmp_path, rng, prefix, runs):
    values = [
        rng.normal(size=shape).astype(np.float64 if is_double else np.float32)
        for shape, count, is_double in runs
        for _ in range(count)
    ]
    arrays = {f"{prefix}{index}": array for index, array in enumerate(values)}
    corpus = open_corpus(write_files(tmp_path, {"v.ark": encode_ark(arrays)}) / "v.ark")
    assert corpus.ids == list(arrays)
    for id_, expected in arrays.items():
        assert_array_equal(corpus.item(id_), expected, strict=True)
