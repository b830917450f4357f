import json
import os
import pickle
import zipfile

import kaldiio
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from pylsaspk import CorpusOptions, InputError, open_corpus
from pylsaspk.core.utterances import Kind
from tests.files.file_tree import write_files

IDS = ["007", "7", "a/b.wav"]
MATRIX = np.float32([[1, 2, -0.5], [3, 4.5, 0], [5, 6, 0.25]])
VECTORS = dict(zip(IDS, MATRIX, strict=True))
COLUMNS = {f"x{k}": column for k, column in enumerate(MATRIX.T)}


def add_ids_file(save):
    return lambda path: (save(path), path.with_suffix(".ids").write_text("\r\n".join(IDS)))


def write_ark_and_scp(path, **options):
    kaldiio.save_ark(
        str(path.with_suffix(".ark")), VECTORS, str(path.with_suffix(".scp")), **options
    )


def write_two_arks(path):
    for k, (id_, vector) in enumerate(VECTORS.items()):
        kaldiio.save_ark(f"{path}.{k % 2}.ark", {id_: vector}, str(path), append=True)


def make_csv_writer(header, format_line):
    rows = [format_line(id_, vector.tolist()) for id_, vector in VECTORS.items()]
    return lambda path: path.write_text("\n".join([*header, *rows]))


def format_row(id_, vector):
    return ",".join([id_, *map(str, vector)])


STORES = {
    "plain.npz": lambda path: np.savez(path, **VECTORS),
    "packed.npz": lambda path: np.savez_compressed(path, **VECTORS),
    "batched.npz": lambda path: np.savez(path, **{k: v[None, None] for k, v in VECTORS.items()}),
    "mixed.npz": lambda path: np.savez(path, **VECTORS | {"7": np.float64([MATRIX[1]])}),
    "matrix.npz": lambda path: np.savez(path, utts=IDS, gender=[0, 1, 0], embeddings=MATRIX),
    "bytes.npz": lambda path: np.savez(path, MATRIX, np.array(IDS, bytes)),
    "plain.npy": add_ids_file(lambda path: np.save(path, MATRIX)),
    "batched.npy": add_ids_file(lambda path: np.save(path, MATRIX[:, None])),
    "fortran.npy": add_ids_file(lambda path: np.save(path, np.asfortranarray(MATRIX))),
    "binary.ark": write_ark_and_scp,
    "binary.scp": write_ark_and_scp,
    "two.scp": write_two_arks,
    "words.ark": lambda path: write_ark_and_scp(path, text=True),
    "words.scp": lambda path: write_ark_and_scp(path, text=True),
    "plain.safetensors": lambda path: save_file(VECTORS, path),
    "matrix.safetensors": lambda path: save_file({"x": MATRIX}, path, {"ids": json.dumps(IDS)}),
    "beside.safetensors": add_ids_file(lambda path: save_file({"x": MATRIX}, path)),
    "array.parquet": pl.DataFrame({"clip": IDS, "x": MATRIX, "seconds": 1.5}).write_parquet,
    "list.parquet": pl.DataFrame({"x": MATRIX.tolist(), "id": IDS}).write_parquet,
    "batched.parquet": pl.DataFrame({"id": IDS, "x": MATRIX[:, None].tolist()}).write_parquet,
    "pitch.csv": pl.DataFrame({"id": IDS, "f0": 110.5, **COLUMNS}).write_csv,
    "wide.parquet": pl.DataFrame({"id": IDS, "seconds": 1.5, **COLUMNS}).write_parquet,
    "wide.csv": pl.DataFrame({"clip": IDS, **COLUMNS}).write_csv,
    "bare.csv": make_csv_writer([], format_row),
    "pandas.csv": make_csv_writer([",0,1,2"], format_row),
    "indexed.csv": make_csv_writer(
        [",id,0,1,2"], lambda id_, v: f"{IDS.index(id_)},{format_row(id_, v)}"
    ),
    "list.csv": make_csv_writer(["id,embedding"], lambda id_, vector: f'{id_},"{vector}"'),
    "excel.csv": make_csv_writer(
        ["My vectors;;;", "", "id;a;b;c"],
        lambda id_, vector: ";".join([id_, *(str(v).replace(".", ",") for v in vector)]),
    ),
}


@pytest.mark.parametrize("name", STORES)
def test_store_returns_same_vectors_from_items_and_vectors(tmp_path, name):
    STORES[name](tmp_path / name)
    corpus = pickle.loads(pickle.dumps(open_corpus(tmp_path / name)))
    assert corpus.ids == IDS
    assert_array_equal(corpus.items(["007.m4a", "7", "a/b"]), MATRIX)
    assert_array_equal(corpus.vectors(["a/b", "7", "007", "7"]), MATRIX[[2, 1, 0, 1]])
    with pytest.raises(InputError, match="no utterance '8'; its ids include '007', '7'"):
        corpus.vectors(["7", "8"])


@pytest.mark.parametrize("name", ["v.npy", "v.npz", "v.ark"])
def test_vectors_reads_distant_rows_of_large_store(tmp_path, rng, name):
    matrix, ids = rng.random((300, 64), np.float32), [f"u{k}" for k in range(300)]
    np.save(write_files(tmp_path, {"v.ids": "\n".join(ids)}) / "v.npy", matrix)
    np.savez(tmp_path / "v.npz", **dict(zip(ids, matrix, strict=True)))
    kaldiio.save_ark(str(tmp_path / "v.ark"), dict(zip(ids, matrix, strict=True)))
    assert_array_equal(open_corpus(tmp_path / name).vectors(["u299", "u0"]), matrix[[299, 0]])


@pytest.mark.parametrize("name", ["v.npz", "v.ark"])
def test_vectors_reports_dimension_mismatch(tmp_path, name):
    np.savez(tmp_path / "v.npz", **VECTORS, short=np.float32([1, 2]))
    kaldiio.save_ark(str(tmp_path / "v.ark"), VECTORS | {"short": np.float32([1, 2])})
    with pytest.raises(InputError, match="'short' has dimension 2, but '7' has dimension 3"):
        open_corpus(tmp_path / name).vectors(["7", "short"])


def test_csv_keeps_nan_cells_and_rejects_non_numeric_cell(tmp_path):
    write_files(
        tmp_path, {"a.csv": "id,x,y\na,nan,\nb,0.5,1\n", "b.csv": "id,x,y\na,n/a,2\nb,0.5,1\n"}
    )
    assert_array_equal(
        open_corpus(tmp_path / "a.csv").vectors(["a", "b"]), [[np.nan] * 2, [0.5, 1]]
    )
    with pytest.raises(InputError, match="column 'x'"):
        open_corpus(tmp_path / "b.csv")


def test_csv_with_utterance_column_is_read_by_requested_kind(tmp_path, rng):
    matrix = rng.random((3, 12))
    table = pl.DataFrame(matrix).with_columns(speaker=pl.lit("ann"), utterance=pl.Series(IDS))
    table.write_csv(tmp_path / "ids.csv")
    assert_array_equal(open_corpus(tmp_path / "ids.csv").vectors(IDS), matrix)
    table.with_columns(text=pl.lit("so we left")).write_csv(tmp_path / "both.csv")
    assert "so we left" in open_corpus(tmp_path / "both.csv").item("ann")
    as_vectors = open_corpus(tmp_path / "both.csv", CorpusOptions(kinds=(Kind.VECTOR,)))
    assert_array_equal(as_vectors.vectors(IDS), matrix)


def test_csv_without_header_rejects_integer_label_column(tmp_path):
    write_files(tmp_path, {"v.csv": "".join(f"u{k},0.5,0,{k / 7},{k % 3}\n" for k in range(30))})
    with pytest.raises(InputError, match="add a header"):
        open_corpus(tmp_path / "v.csv")


@pytest.mark.parametrize(
    "template", ["utt1  [ {} ]", "utt1 {}", "tensor([{}])", "a [ {0} ]\nb [ {0} ]"]
)
def test_text_file_of_vectors_with_ids_is_rejected(tmp_path, template):
    write_files(
        tmp_path, {"a.txt": template.format("-0.25 1.5e-05 " * 20), "b.txt": "well 0.5 or 1.5 then"}
    )
    with pytest.raises(InputError, match="contains vectors with ids"):
        open_corpus(tmp_path).item("a")
    assert "or" in open_corpus(tmp_path).item("b")


def test_speaker_column_gives_speakers(tmp_path):
    names = ["ann", "bo", "ann"]
    np.savez(tmp_path / "v.npz", speaker=names, ids=IDS, x=MATRIX)
    pl.DataFrame({"speaker": names, "id": IDS, **COLUMNS}).write_csv(tmp_path / "v.csv")
    for name in "v.npz", "v.csv":
        assert open_corpus(tmp_path / name).speakers == {"ann": ["007", "a/b.wav"], "bo": ["7"]}


@pytest.mark.parametrize("kinds", [tuple(Kind), (Kind.VECTOR,)])
def test_directory_of_text_arrays_is_read_as_vectors(tmp_path, kinds):
    np.savetxt(tmp_path / "column.txt", MATRIX[0], header="an embedding")
    np.savetxt(tmp_path / "row.txt", MATRIX[1:2], delimiter=",", fmt="%g")
    write_files(tmp_path, {"printed.txt": "[5.   6.\n 0.25]"})
    corpus = open_corpus(tmp_path, CorpusOptions(kinds=kinds))
    assert_array_equal(corpus.vectors(["column", "row", "printed"]), MATRIX)


@pytest.mark.parametrize("name", ["plain.npz", "plain.npy", "binary.ark"])
def test_store_rewritten_while_open_is_rejected(tmp_path, name):
    STORES[name](tmp_path / name)
    corpus = open_corpus(tmp_path / name)
    (tmp_path / name).write_bytes(b"")
    for read in (lambda: corpus.item("7"), lambda: corpus.vectors(IDS)):
        with pytest.raises(InputError, match="rewritten"):
            read()


@pytest.mark.parametrize(
    "name", ["plain.npz", "packed.npz", "plain.npy", "binary.ark", "plain.safetensors"]
)
def test_corrupt_store_raises_input_error(tmp_path, name):
    STORES[name](path := tmp_path / name)
    data, error_count = path.read_bytes(), 0
    for offset in range(0, len(data), 3):
        for corrupt_data in (
            data[:offset],
            data[:offset] + bytes([data[offset] ^ 0x91]) + data[offset + 1 :],
        ):
            path.write_bytes(corrupt_data)
            try:
                matrix = open_corpus(path).vectors(IDS)
            except InputError:
                error_count += 1
            else:  # Only a zip has checksums.
                assert path.suffix != ".npz" or (matrix == MATRIX).all()
    assert error_count > len(data) / 3


def test_corrupt_parquet_raises_input_error(tmp_path):
    STORES["array.parquet"](path := tmp_path / "v.parquet")
    data = path.read_bytes()
    for corrupt_data in b"", data[:200], data[:8] + bytes(200) + data[208:]:
        path.write_bytes(corrupt_data)
        with pytest.raises(InputError, match=r"v\.parquet"):
            open_corpus(path)


def test_pickle_is_rejected_with_hint(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    np.savez(tmp_path / "v.npz", ids=np.array(IDS, object), x=MATRIX)
    write_files(tmp_path, {"v.pkl": pickle.dumps(VECTORS)})
    for name in "v.npy", "v.npz", "v.pkl":
        with pytest.raises(InputError, match=r"pickles are never loaded.*np\.savez"):
            open_corpus(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    ["plain.npz", "plain.npy", "binary.ark", "plain.safetensors", "array.parquet", "wide.csv"],
)
def test_store_with_non_utf8_path_is_read(tmp_path, name):
    (tmp_path / "ascii").mkdir()
    STORES[name](tmp_path / "ascii" / name)
    directory = (tmp_path / "ascii").rename(tmp_path / os.fsdecode(b"donn\xe9es"))
    corpus = open_corpus(directory / name)
    assert_array_equal(corpus.vectors(IDS), MATRIX)
    assert len(corpus.fingerprint()) == 64


def test_npz_beyond_expansion_limit_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "v.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.npy", bytes(33 << 20))
    with pytest.raises(InputError, match="limit of 100-fold expansion"):
        open_corpus(tmp_path / "v.npz")


def test_parquet_over_expansion_limit_raises_error(tmp_path):
    vectors = np.zeros((40_000, 256), np.float32)
    pl.DataFrame({"id": "a", "embedding": vectors}).write_parquet(tmp_path / "v.parquet")
    with pytest.raises(InputError, match="100-fold expansion"):
        open_corpus(tmp_path / "v.parquet")
