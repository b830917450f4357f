"""Benchmarks of reading audio, transcripts and vector files, against the decoding libraries."""

import json
from collections.abc import Callable
from pathlib import Path

import kaldiio
import numpy as np
import polars as pl
import pytest
import soundfile
import webvtt
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from safetensors.numpy import load_file, save_file

from benches.conftest import BaselineComparison
from pylsaspk import open_corpus, read_item

DIMENSION = 256


@pytest.mark.parametrize("seconds", [1, 60])
@pytest.mark.parametrize("suffix", ["wav", "flac", "nist", "mp3"])
def test_read_audio(
    comparison: BaselineComparison, tmp_path: Path, suffix: str, seconds: int
) -> None:
    path = tmp_path / f"utterance.{suffix.replace('nist', 'sph')}"
    samples = np.random.default_rng(0).normal(0, 0.1, 16000 * seconds)
    soundfile.write(path, samples, 16000, format=suffix)
    comparison.run(
        lambda: read_item(path).samples,
        {"soundfile": lambda: soundfile.read(path, dtype="float32")[0]},
        assert_equal=lambda actual, expected: assert_allclose(actual, expected, atol=1e-4),
    )


def test_read_600_plain_words(comparison: BaselineComparison, tmp_path: Path) -> None:
    (path := tmp_path / "side.txt").write_text("Well, you know, I think that we could.\n" * 75)
    comparison.run(
        lambda: read_item(path), {"read_text": path.read_text}, assert_equal=assert_equal
    )


def test_read_webvtt_of_1000_cues(comparison: BaselineComparison, tmp_path: Path) -> None:
    cue = "00:{0:02}:00.000 --> 00:{0:02}:04.000\n<v P{1}>well, I think that we could</v>\n\n"
    path = tmp_path / "meeting.vtt"
    path.write_text("WEBVTT\n\n" + "".join(cue.format(k % 60, k % 4) for k in range(1000)))
    comparison.run(
        lambda: open_corpus(path).item("meeting_P0"),
        {"webvtt": lambda: "\n".join(c.text for c in webvtt.read(str(path)) if c.voice == "P0")},
        assert_equal=assert_equal,
    )


def test_read_json_of_1000_segments(comparison: BaselineComparison, tmp_path: Path) -> None:
    text = "well, I think that we could"
    words = [{"word": word, "start": 0.5, "end": 0.75} for word in text.split()]
    segments = [
        {"start": 5 * k, "end": 5 * k + 4, "speaker": f"P{k % 4}", "text": text, "words": words}
        for k in range(1000)
    ]
    (path := tmp_path / "meeting.json").write_text(json.dumps({"segments": segments}))

    def read_with_json() -> str:
        segments = json.loads(path.read_text())["segments"]
        return "\n".join(segment["text"] for segment in segments if segment["speaker"] == "P0")

    comparison.run(
        lambda: open_corpus(path).item("meeting_P0"),
        {"json": read_with_json},
        assert_equal=assert_equal,
    )


@pytest.fixture(scope="module", params=[20, 20_000])
def store_directory(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Path:
    """The same vectors in each format."""
    directory = tmp_path_factory.mktemp("stores")
    ids = [f"speaker{k // 10}/utterance{k}" for k in range(request.param)]
    matrix = np.random.default_rng(0).random((len(ids), DIMENSION), np.float32)
    vectors = dict(zip(ids, matrix, strict=True))
    np.save(directory / "v.npy", matrix)
    (directory / "v.ids").write_text("\n".join(ids))
    np.savez(directory / "v.npz", **vectors)
    kaldiio.save_ark(str(directory / "v.ark"), vectors, str(directory / "v.scp"))
    save_file(vectors, directory / "v.safetensors")
    pl.DataFrame({"id": ids, "embedding": matrix}).write_parquet(directory / "v.parquet")
    return directory


def select_rows(matrix: np.ndarray, row_ids: list[str], ids: list[str]) -> np.ndarray:
    rows = {id_: row for row, id_ in enumerate(row_ids)}
    return matrix[[rows[id_] for id_ in ids]]


def read_npy(path: Path, ids: list[str]) -> np.ndarray:
    return select_rows(np.load(path), path.with_suffix(".ids").read_text().split(), ids)


def read_parquet(path: Path, ids: list[str]) -> np.ndarray:
    table = pl.read_parquet(path)
    return select_rows(table["embedding"].to_numpy(), table["id"].to_list(), ids)


def make_mapping_reader(load: Callable) -> Callable[[Path, list[str]], np.ndarray]:
    def read_vectors(path: Path, ids: list[str]) -> np.ndarray:
        vectors = load(str(path))
        return np.array([vectors[id_] for id_ in ids])

    return read_vectors


BASELINES = {
    "npy": ("NumPy", read_npy),
    "npz": ("NumPy", make_mapping_reader(np.load)),
    "ark": ("kaldiio", make_mapping_reader(lambda path: dict(kaldiio.load_ark(path)))),
    "scp": ("kaldiio", make_mapping_reader(kaldiio.load_scp)),
    "safetensors": ("safetensors", make_mapping_reader(load_file)),
    "parquet": ("Polars", read_parquet),
}


@pytest.mark.parametrize("suffix", BASELINES)
def test_open_and_read_vectors(
    comparison: BaselineComparison, store_directory: Path, suffix: str
) -> None:
    path, (library, read_vectors) = store_directory / f"v.{suffix}", BASELINES[suffix]
    ids = (store_directory / "v.ids").read_text().split()
    np.random.default_rng(0).shuffle(ids)
    comparison.run(
        lambda: open_corpus(path).vectors(ids),
        {library: lambda: read_vectors(path, ids)},
        assert_equal=assert_array_equal,
    )


def test_fingerprint(comparison: BaselineComparison, store_directory: Path) -> None:
    corpus = open_corpus(store_directory / "v.npy")
    bytes_per_second = corpus.path.stat().st_size / comparison.measure_time(corpus.fingerprint)
    comparison.add_row(f"{bytes_per_second / 1e6:10.0f} MB/s")
