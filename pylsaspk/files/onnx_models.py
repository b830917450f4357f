"""Locating an ONNX model on disk or on the Hugging Face Hub, and computing its checksum."""

import hashlib
import os
import re
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from pylsaspk.core.errors import InputError, format_names

#: ``owner/name``, optionally followed by ``:file.onnx`` and by ``@revision``.
_HUB_ID = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*(?<!\.onnx))(?::(?P<file>[^@]+))?(?:@(?P<revision>.+))?"
)


class ModelFile(NamedTuple):
    """An ONNX file that is available locally."""

    path: Path
    #: What finds the same file again: an absolute path, or a hub id with its file and commit.
    location: str
    #: The SHA-256 of the file, in hexadecimal.
    checksum: str


def import_onnx_dependency(name: str) -> ModuleType:
    """Import a package of the extra `onnx`, or raise an InputError that says how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"embedding_model requires the package {name}; install it with "
            "`pip install 'pylsaspk[onnx]'` on a Python version that onnxruntime supports"
        ) from error


def find_model_file(embedding_model: str | os.PathLike[str]) -> ModelFile:
    """Resolve an ONNX file, a directory that holds one, or a hub id. A local path has priority."""
    name = os.fspath(embedding_model)
    path = Path(name).expanduser().absolute()
    if name and path.exists():
        path = _find_only_onnx_file(path, name) if path.is_dir() else path
        location = str(path)
    elif hub_id := _HUB_ID.fullmatch(name):
        path, location = _download_model(hub_id)
    else:
        raise InputError(
            f"embedding_model {name!r} does not exist; expected an ONNX file, a directory that "
            "holds one, or a Hugging Face Hub id of the form owner/name"
        )
    if not path.is_file():
        raise InputError(f"embedding_model {name!r} is not a regular file")
    status = path.stat()
    signature = status.st_ino, status.st_size, status.st_ctime_ns
    return ModelFile(path, location, _compute_checksum(path, signature))


def _find_only_onnx_file(directory: Path, embedding_model: str) -> Path:
    # Hidden files include the "._NAME.onnx" resource forks that macOS adds to archives.
    paths = sorted(directory.rglob("[!.]*.onnx", case_sensitive=False))
    if not paths:
        raise InputError(f"embedding_model {embedding_model!r} contains no .onnx file")
    if len(paths) > 1:
        raise InputError(
            f"embedding_model {embedding_model!r} contains {len(paths)} .onnx files: "
            f"{format_names([path.relative_to(directory) for path in paths])}; "
            "select one by its path or, on the hub, as owner/name:FILE"
        )
    return paths[0]


def _download_model(hub_id: re.Match[str]) -> tuple[Path, str]:
    """Return the file in the hub's cache, and a hub id pinned to that file and commit."""
    hub = import_onnx_dependency("huggingface_hub")
    repository, file_name, revision = hub_id.group("repository", "file", "revision")
    try:
        if file_name:  # For a cached commit, this call makes no network request.
            path = Path(hub.hf_hub_download(repository, file_name, revision=revision))
            snapshot = path.parents[len(Path(file_name).parts) - 1]
        else:
            snapshot = Path(
                hub.snapshot_download(repository, revision=revision, allow_patterns="*.onnx")
            )
    except Exception as error:  # The hub's errors and its HTTP client's share no other base class.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"embedding_model {hub_id[0]!r} is not a local path, and downloading it from the "
            f"Hugging Face Hub failed: {reason}"
        ) from error
    if not file_name:
        path = _find_only_onnx_file(snapshot, hub_id[0])
    return path, f"{repository}:{path.relative_to(snapshot).as_posix()}@{snapshot.name}"


@lru_cache(maxsize=16)
def _compute_checksum(path: Path, file_signature: tuple[int, ...]) -> str:
    """Hash the file. `file_signature` is only a cache key, which changes when the file does."""
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
