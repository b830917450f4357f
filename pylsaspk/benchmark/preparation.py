"""Downloading a task's repository, running its recipe, and verifying the result."""

import shutil
import sys
import tarfile
import wave
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path

from pylsaspk.benchmark.protocol_files import compute_fingerprint
from pylsaspk.benchmark.recipes import RECIPES
from pylsaspk.benchmark.tasks import TASKS, Task, get_cache_directory
from pylsaspk.core import progress
from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.core.locks import lock_output

ARCHIVE_URL = "https://github.com/{repository}/archive/{commit}.zip"
DOWNLOAD_CHUNK_BYTES = 1 << 20
#: What a recipe raises for a missing, truncated or malformed file of the repository.
_SOURCE_ERRORS = (
    FileNotFoundError,
    NotADirectoryError,
    EOFError,
    LookupError,
    ValueError,
    tarfile.TarError,
    wave.Error,
    zipfile.BadZipFile,
    zlib.error,
)


def prepare_task(name: str, source: Path | None = None) -> Path:
    """Create the protocol directory of a task, unless it is intact already, and return its path.

    `source` is a checkout, zip archive or tar archive of the task's repository, or None to download
    one. The directory gets its final name only after its fingerprint is verified, so an interrupted
    call leaves no partial task.
    """
    require_choice("task", name, TASKS)
    task = TASKS[name]
    if source and not source.exists():
        raise InputError(f"source {source} does not exist; expected a copy of {task.repository}")
    staging_directory = task.directory.with_name(f".{name}.partial")
    task.directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_output(task.directory.with_name(f"{name}.prepare")):
        if compute_fingerprint(task.directory) == task.fingerprint:
            return task.directory
        shutil.rmtree(staging_directory, ignore_errors=True)
        (staging_directory / "protocol" / "data").mkdir(parents=True)
        try:
            repository_path = source or _download_archive(task, staging_directory)
            _run_recipe(task, repository_path, staging_directory / "protocol")
            if task.directory.exists():
                task.directory.rename(staging_directory / "corrupt")
            (staging_directory / "protocol").rename(task.directory)
        finally:
            shutil.rmtree(staging_directory)
    return task.directory


def _download_archive(task: Task, staging_directory: Path) -> Path:
    """Return the cached zip archive of the task's commit, downloading it first if necessary.

    GitHub does not guarantee the bytes of an archive, so the prepared data is verified instead.
    """
    archive_path = get_cache_directory() / "downloads" / f"{task.name}-{task.commit}.zip"
    if zipfile.is_zipfile(archive_path):
        return archive_path
    import pooch

    url = ARCHIVE_URL.format(repository=task.repository, commit=task.commit)
    download = pooch.HTTPDownloader(sys.stderr.isatty(), DOWNLOAD_CHUNK_BYTES)
    partial_path = staging_directory / archive_path.name
    hint = f"try again, or pass a copy of {task.repository} as --source"
    try:
        download(url, str(partial_path), None)
    except OSError as error:  # The base class of the exceptions of `requests`.
        raise InputError(f"cannot download {url}: {error}; {hint}") from None
    if not zipfile.is_zipfile(partial_path):
        raise InputError(f"{url} did not return a complete zip archive; {hint}")
    archive_path.parent.mkdir(exist_ok=True)
    return partial_path.move(archive_path)


def _run_recipe(task: Task, repository_path: Path, output_directory: Path) -> None:
    expected = f"expected a checkout, zip or tar of {task.repository} at commit {task.commit}"
    try:
        with (
            progress.track_progress(f"Preparing {task.name}"),
            _open_repository(repository_path, output_directory.with_name("source")) as root,
        ):
            RECIPES[task.name](root, output_directory)
    except _SOURCE_ERRORS as error:
        raise InputError(f"cannot read {repository_path}: {error}; {expected}") from None
    if (fingerprint := compute_fingerprint(output_directory)) != task.fingerprint:
        raise InputError(
            f"the data prepared from {repository_path} has the fingerprint {fingerprint}, not "
            f"{task.fingerprint}; {expected}"
        )


@contextmanager
def _open_repository(path: Path, extraction_directory: Path) -> Iterator[Traversable]:
    """Yield the root of a checkout or archive. A zip archive is read in place."""
    if path.is_dir():
        yield path
    elif tarfile.is_tarfile(path):
        with tarfile.open(path) as tar_archive:
            tar_archive.extractall(extraction_directory, filter="data")
        yield _get_archive_root(extraction_directory)
    else:
        with zipfile.ZipFile(path) as zip_archive:
            yield _get_archive_root(zipfile.Path(zip_archive))


def _get_archive_root(directory: Traversable) -> Traversable:
    """GitHub puts the repository in one top-level directory, and macOS adds hidden entries."""
    entries = [entry for entry in directory.iterdir() if not entry.name.startswith((".", "__"))]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else directory
