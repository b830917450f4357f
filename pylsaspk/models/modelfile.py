"""The container of a model file: an uncompressed zip of a JSON manifest and plain arrays."""

import json
import tokenize
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.core.arrays import Array
from pylsaspk.core.batch import compute_checksum, flatten, unflatten
from pylsaspk.core.errors import InputError
from pylsaspk.methods.table import get_stored_classes
from pylsaspk.models.migration import migrate_record
from pylsaspk.models.serialization import decode_snapshot, encode_caches, encode_snapshot

FORMAT = "pylsaspk models"
VERSION = 3
_MANIFEST = "manifest.json"

#: What parsing malformed bytes, or using what was parsed from them, can raise.
_CORRUPTION_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    NameError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
)


class _FormatError(InputError):
    """The file is intact, but this release cannot read it."""


def flatten_snapshot(snapshot: Snapshot) -> tuple[Any, list[Array]]:
    names = {cls: name for name, cls in get_stored_classes().items()}

    def get_class_name(cls: type) -> str:
        if cls not in names:
            raise InputError(
                f"{cls.__name__} cannot be saved; give it a name in pylsaspk.methods.table.METHODS"
            )
        return names[cls]

    record = encode_snapshot(snapshot) | {"caches": encode_caches(snapshot)}
    contents, arrays = flatten(record, get_class_name)
    return contents, list(map(_validate_dtype, arrays))


def write_archive(stream: IO[bytes], contents: Any, arrays: Sequence[Array]) -> str:
    """Write a flattened snapshot, and return its checksum."""
    checksum = compute_checksum([contents], arrays)
    manifest = {"format": FORMAT, "version": VERSION, "sha256": checksum, "contents": contents}
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return checksum


def read_archive(stream: IO[bytes], label: str) -> tuple[Snapshot, str]:
    """Return the snapshot in a seekable stream of any released format, and its checksum."""
    if not _has_signature(stream):
        raise _FormatError(f"{label} is not a pylsaspk model file; make one with `enroll`")
    try:
        with zipfile.ZipFile(stream) as archive:
            manifest = _read_manifest(archive, label)
            arrays = [_read_array(archive, index) for index in range(len(archive.namelist()) - 1)]
        version = manifest["version"]
        keys = ("description", "arrays") if version == 1 else ("contents",)
        if compute_checksum([manifest[key] for key in keys], arrays) != manifest["sha256"]:
            raise ValueError("its checksum does not match")
        if version < VERSION:
            return decode_snapshot(migrate_record(manifest, arrays)), manifest["sha256"]
        return decode_snapshot(
            unflatten(manifest["contents"], arrays, get_stored_classes())
        ), manifest["sha256"]
    except _FormatError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise InputError(
            f"{label} is truncated, damaged or altered ({error}); restore it or enrol again"
        ) from None


def read_checksum(path: Path) -> str | None:
    """Return the checksum that a model file states, or None if it is missing or unreadable."""
    try:
        with zipfile.ZipFile(path) as archive:
            return str(_read_manifest(archive, str(path))["sha256"])
    except _CORRUPTION_ERRORS:
        return None


def is_model_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _has_signature(stream)


def _has_signature(stream: IO[bytes]) -> bool:
    """A model file starts with a zip member's 30-byte header and the manifest's name."""
    return stream.read(30 + len(_MANIFEST))[30:] == _MANIFEST.encode()


def _read_manifest(archive: zipfile.ZipFile, label: str) -> Any:
    # A compressed member could expand to fill the memory.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it was compressed")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest.get("format") != FORMAT:
        raise _FormatError(f"{label} is not a pylsaspk model file; make one with `enroll`")
    if manifest["version"] > VERSION:
        raise _FormatError(
            f"{label} has format {manifest['version']}, but this release reads formats up to "
            f"{VERSION}; upgrade pylsaspk"
        )
    if manifest["version"] not in range(1, VERSION + 1):
        raise ValueError(f"no release wrote format {manifest['version']}")
    return manifest


def _read_array(archive: zipfile.ZipFile, index: int) -> Array:
    with archive.open(f"{index}.npy") as member:
        return _validate_dtype(np.lib.format.read_array(member, allow_pickle=False))


def _validate_dtype(array: Array) -> Array:
    if array.dtype.kind not in "biuf" or not array.dtype.isnative:
        raise InputError(f"a model file holds only plain numbers, not an array of {array.dtype}")
    return array
