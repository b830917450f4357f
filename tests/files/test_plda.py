import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pylsaspk import InputError
from pylsaspk.files.plda import read_mean, read_plda, read_transform

MODEL = {"mean": [0, 0.5], "transform": [[2, 0], [0.25, 1]], "psi": [3, 1]}
TEXT = b"<Plda>  [ 0 0.5 ]\n [\n  2 0 \n  0.25 1 ]\n [ 3 1 ]\n</Plda> "


def pack_array(values):
    array = np.array(values, "<f8")
    sizes = b"".join(b"\4" + size.to_bytes(4, "little") for size in array.shape)
    return (b"DV " if array.ndim == 1 else b"DM ") + sizes + array.tobytes()


BINARY = b"\0B<Plda> " + b"".join(map(pack_array, MODEL.values())) + b"</Plda> "


@pytest.fixture
def write_file(tmp_path):
    def write_data(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return write_data


@pytest.mark.parametrize("data", [BINARY, TEXT, b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")])
def test_read_plda_accepts_complete_model_and_rejects_truncated_one(write_file, data):
    for name, array in read_plda(write_file(data)).items():
        assert_array_equal(array, MODEL[name])
    for length in range(len(data) - 1):
        with pytest.raises(InputError, match="file is not a complete Kaldi PLDA"):
            read_plda(write_file(data[:length]))


@pytest.mark.parametrize(
    ("read", "data", "message"),
    [
        (read_plda, TEXT.replace(b"3 1", b"3"), "of one dimension"),
        (read_plda, TEXT.replace(b"3 1", b"3 -1"), "negative"),
        (read_plda, TEXT.replace(b"3 1", b"3 nan"), "NaN"),
        (read_plda, TEXT.replace(b"3 1", b"3 x"), "corrupt"),
        (read_plda, b"<Plda> </Plda>", "of one dimension"),
        (read_plda, BINARY.replace(b"DV \4\2", b"DV \4\3"), "corrupt"),
        (read_mean, TEXT, "Kaldi vector"),
        (read_mean, b" [ 1 2", "Kaldi vector"),
        (read_mean, b" [ ]", "empty"),
        (read_mean, b"\0B" + pack_array([1, 2])[:-1], "corrupt"),
        (read_transform, b"\0B" + pack_array([1, 2]), "Kaldi matrix"),
        (read_transform, b"\x89HDF", "corrupt"),
    ],
)
def test_readers_reject_invalid_file_with_specific_message(write_file, read, data, message):
    with pytest.raises(InputError, match=f"file .*{message}"):
        read(write_file(data))


def test_read_plda_reports_missing_file(tmp_path):
    with pytest.raises(InputError, match="plda cannot be read: No such file"):
        read_plda(tmp_path / "plda")


def test_read_transform_rejects_vbx_file_without_mean2(tmp_path):
    h5py = pytest.importorskip("h5py", reason="h5py has no build for Python 3.15")
    with h5py.File(tmp_path / "transform.h5", "w") as file:
        file["mean1"], file["lda"] = np.ones(3), np.ones((3, 2))
    with pytest.raises(InputError, match="lacks VBx's arrays"):
        read_transform(tmp_path / "transform.h5")
