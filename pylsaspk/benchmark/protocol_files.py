"""The files of a protocol directory: writing its lists, naming its conditions, and hashing it."""

import csv
import hashlib
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pylsaspk.core.atomic_write import write_atomically

#: The condition of the lists `enroll` and `trials`. Any other condition has a list `trials-NAME`.
DEFAULT_CONDITION = "default"
#: Marks a file computed in floating point, whose last bits can differ between machines.
SIMULATED_SUFFIX = "-simulated.flac"
_FILE_PATTERNS = ("data/**/*", "audio/**/*", "enroll*", "trials*", "background", "speakers")

#: A model id, a test id, and whether they have the same speaker.
type Trial = tuple[str, str, bool]
#: The ids that belong to each name.
type IdsByName = Mapping[str, Sequence[str]]


def list_conditions(directory: Path) -> list[str]:
    """Return the conditions of a protocol, starting with the default."""
    names = sorted(path.name.removeprefix("trials-") for path in directory.glob("trials-*"))
    return [DEFAULT_CONDITION, *names]


def get_list_path(directory: Path, list_name: str, condition: str) -> Path:
    """Return the path of a condition's own list if it has one, or else of the shared list."""
    path = directory / f"{list_name}-{condition}"
    return path if path.exists() else directory / list_name


def compute_fingerprint(directory: Path) -> str:
    """Hash the names and contents of a protocol's files. A simulated file adds only its name."""
    paths = {
        path.relative_to(directory).as_posix(): path
        for pattern in _FILE_PATTERNS
        for path in directory.glob(pattern)
        if path.is_file() and not path.name.startswith(".")
    }
    digest = hashlib.sha256()
    for name, path in sorted(paths.items()):
        digest.update(name.encode(errors="surrogateescape") + b"\0")
        if not name.endswith(SIMULATED_SUFFIX):
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def write_rows(path: Path, rows: Iterable[Sequence[str]], delimiter: str = " ") -> None:
    """Write a table atomically, with CSV quoting for a field that contains `delimiter`."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    with write_atomically(path) as stream:
        stream.write(text.getvalue().encode())


def write_speaker_list(path: Path, ids_by_name: IdsByName) -> None:
    """Write lines of ``name id1 id2 ...``."""
    write_rows(path, ([name, *ids] for name, ids in ids_by_name.items()))


def write_speaker_map(path: Path, id_to_speaker: Mapping[str, str]) -> None:
    """Write the speaker of each model or test id, under a header."""
    write_rows(path, [("utterance", "speaker"), *id_to_speaker.items()])


def write_trials(path: Path, trials: Iterable[Trial]) -> None:
    """Write lines of ``model test target|nontarget``."""
    labels = {True: "target", False: "nontarget"}
    write_rows(path, ((model, test, labels[is_target]) for model, test, is_target in trials))
