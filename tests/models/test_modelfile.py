import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pylsaspk
from pylsaspk import InputError
from pylsaspk.methods.plda import Plda
from pylsaspk.models import modelfile
from tests.synthetic import SELF_CONTAINED_METHODS, enroll_ignoring_warnings, get_enrolled_models


@pytest.fixture
def saved(tmp_path):
    get_enrolled_models("vectors").save(tmp_path / "models")
    return tmp_path / "models"


def rewrite_archive(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_load_refuses_truncated_or_corrupted_file(saved, rng):
    contents, fingerprint = saved.read_bytes(), pylsaspk.load(saved).fingerprint
    for length in rng.integers(len(contents), size=50):
        saved.write_bytes(contents[:length])
        with pytest.raises(InputError, match="models"):
            pylsaspk.load(saved)
    for position in rng.integers(len(contents), size=300):
        saved.write_bytes(
            contents[:position] + bytes([contents[position] ^ 4]) + contents[position + 1 :]
        )
        try:
            models = pylsaspk.load(saved)
        except InputError:
            continue
        assert models.fingerprint == fingerprint  # The byte was a zip field that nothing reads.


def test_save_accepts_numpy_names_and_options(saved, rng):
    names, vectors = np.array([*"abcdefgh"]), rng.normal(size=(8, 3, 6))
    models = enroll_ignoring_warnings(
        dict(zip(names, vectors, strict=True)), None, Plda(np.int64(4))
    )
    models.save(saved)
    test = rng.normal(size=6)
    assert pylsaspk.load(saved).identify(test) == models.identify(test)


def test_save_refuses_array_that_could_not_be_loaded(saved):
    original = saved.read_bytes()
    models = pylsaspk.load(saved)
    models.snapshot.backend.state["names"] = np.array(["ann"])
    with pytest.raises(InputError, match="only plain numbers"):
        models.save(saved)
    assert saved.read_bytes() == original


def test_load_refuses_edited_manifest(saved):
    rewrite_archive(
        saved, lambda m: m.update({"manifest.json": m["manifest.json"].replace(b"ann", b"eve")})
    )
    with pytest.raises(InputError, match=r"altered.*checksum"):
        pylsaspk.load(saved)


def test_load_of_newer_format_asks_for_upgrade(saved):
    def raise_version(members):
        members["manifest.json"] = json.dumps(
            json.loads(members["manifest.json"]) | {"version": 99}
        )

    rewrite_archive(saved, raise_version)
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        pylsaspk.load(saved)


def test_load_refuses_other_zip_file(tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones(3))
    with pytest.raises(InputError, match="not a pylsaspk model file"):
        pylsaspk.load(tmp_path / "other.npz")


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_load_never_unpickles(saved, tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([FileCreatingPickle(tmp_path / "created")]))
    rewrite_archive(
        saved, lambda members: members.update({"0.npy": (tmp_path / "pickle.npy").read_bytes()})
    )
    with pytest.raises(InputError, match="damaged"):
        pylsaspk.load(saved)
    assert not (tmp_path / "created").exists()


def test_failed_save_keeps_earlier_file(saved, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        get_enrolled_models("bigram").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def iter_forged_arrays(array):
    if array.dtype.kind in "iu":
        yield np.full_like(array, np.iinfo(array.dtype).max // 2)
        yield ~array
    if array.ndim:
        yield array[..., : array.shape[-1] // 2]
    if array.ndim > 1:
        yield array[: len(array) // 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", SELF_CONTAINED_METHODS)
def test_forged_arrays_with_valid_checksum_never_crash_kernel(method, monkeypatch):
    """A read far out of bounds would kill the process, or be reported by the sanitizers."""
    directory = Path(__file__).parents[1] / "fixtures" / f"format-{modelfile.VERSION}"
    models = pylsaspk.load(directory / f"{method}.models")
    item = directory / {"text": "ann.txt", "audio": "ann.flac", "vector": "ann.npy"}[models.kind]
    contents, arrays = modelfile.flatten_snapshot(models.snapshot)
    modelfile.write_archive(file := io.BytesIO(), contents, arrays)
    checksum = modelfile.compute_checksum([contents], arrays)
    # Writing and parsing every array for each forgery would take most of the time.
    monkeypatch.setattr(modelfile, "compute_checksum", lambda *_: checksum)
    monkeypatch.setattr(modelfile, "_read_array", lambda _, index: members[index].copy())
    refused_count = 0
    for index, array in enumerate(arrays):
        for forged in iter_forged_arrays(array):
            members = [*arrays[:index], forged, *arrays[index + 1 :]]
            try:
                pylsaspk.load(io.BytesIO(file.getvalue())).identify(item)
            except InputError:
                refused_count += 1
    assert refused_count
    members = arrays
    assert pylsaspk.load(io.BytesIO(file.getvalue())).identify(item) == models.identify(item)


def test_save_and_load_accept_unseekable_file_objects():
    class Stream(io.BytesIO):
        def seekable(self):
            return False

        def seek(self, *arguments):
            raise io.UnsupportedOperation

    get_enrolled_models("vectors").save(stream := Stream())
    assert (
        pylsaspk.load(Stream(stream.getvalue())).fingerprint
        == get_enrolled_models("vectors").fingerprint
    )
    with pytest.raises(InputError, match="file object is not a pylsaspk model file"):
        pylsaspk.load(io.BytesIO(b"text"))


def test_save_refuses_to_undo_change_made_since_load(saved):
    stale, current = pylsaspk.load(saved), pylsaspk.load(saved)
    for name in "ann", "bo":
        current.remove(name)
        current.save(saved)
    with pytest.raises(InputError, match="has changed since it was loaded"):
        stale.save(saved)
    assert pylsaspk.load(saved).names == ("cy", "di")
    stale.save(saved, overwrite=True)
    assert len(pylsaspk.load(saved)) == 4
