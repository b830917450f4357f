"""Kaldi's data directories, `text` tables, arks and commands."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.utterances import Item, Kind
from pylsaspk.files.ark import ArkFile, gather_vectors
from pylsaspk.files.audio import make_recording, read_audio
from pylsaspk.files.corpus.base import Corpus
from pylsaspk.files.corpus.directory import iter_file_names
from pylsaspk.files.error_context import add_error_context, get_suffix
from pylsaspk.files.items import get_file_kinds
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.text import read_text

KINDS_BY_TABLE = {
    "text": Kind.TEXT,
    "wav.scp": Kind.AUDIO,
    "feats.scp": Kind.FEATURES,
    "xvector.scp": Kind.VECTOR,
    "ivector.scp": Kind.VECTOR,
}
#: The number of arks that a corpus keeps open, well below the usual limit on file descriptors.
MAX_OPEN_ARKS = 128
#: A key and the rest of its line. As in Kaldi, only ASCII whitespace is a separator.
_TABLE_ROW = re.compile(r"(\S+)[^\S\n]*+((?:.*\S)?)", re.ASCII)
_JOB_NUMBER = re.compile(r"(?i)\d+(?=\.ark(\.gz)?$)")


def find_table(directory: Path, options: CorpusOptions) -> Path | None:
    """Return the table of a Kaldi data directory that has one of `options.kinds`, if any."""
    names = [
        name
        for name, kind in KINDS_BY_TABLE.items()
        if kind in options.kinds and (directory / name).is_file()
    ]
    if len(names) > 1:
        raise InputError(
            f"{directory} contains {' and '.join(names)}; pass the one to use, such as "
            f"{directory / names[0]}"
        )
    return directory / names[0] if names else None


def is_ark_directory(directory: Path, options: CorpusOptions) -> bool:
    """Return whether the utterances of `directory` are in its arks, and not in separate files."""
    if options.kinds == (Kind.TEXT,) or not (ark_names := _list_ark_names(directory)):
        return False
    file_kinds = {kind for name in iter_file_names(directory) for kind in get_file_kinds(name)}
    # Next to the output of extraction jobs, text files are lists and logs.
    if any(map(_JOB_NUMBER.search, ark_names)):
        file_kinds.discard(Kind.TEXT)
    return file_kinds.isdisjoint(options.kinds)


def _list_ark_names(directory: Path) -> list[str]:
    names = os.listdir(directory)  # noqa: PTH208
    return [name for name in names if ".ark" in name.lower() and _is_ark_name(name)]


def _is_ark_name(name: str) -> bool:
    return get_suffix(name) == ".ark" and not name.startswith(".")


def _find_job_arks(directory: Path) -> list[Path]:
    """Return the arks of `directory` whose names differ only in a job number, in job order."""
    names = _list_ark_names(directory)
    names_by_pattern = defaultdict(list)
    # An ark without a job number, such as spk_xvector.ark, is derived from the numbered ones.
    for name in list(filter(_JOB_NUMBER.search, names)) or names:
        names_by_pattern[_JOB_NUMBER.sub("N", name)].append(name)
    if len(names_by_pattern) != 1:
        raise InputError(
            f"{directory} contains the sets of arks {format_names(sorted(names_by_pattern))}; pass "
            "one ark or an scp, or give each set its own directory"
        )
    (job_names,) = names_by_pattern.values()
    return [directory / name for name in sorted(job_names, key=lambda name: (len(name), name))]


def parse_table(text: str) -> tuple[list[str], list[str]]:
    """Split each non-empty line into its key and the rest."""
    rows = _TABLE_ROW.findall(text)
    return [row[0] for row in rows], [row[1] for row in rows]


class KaldiTable(Corpus):
    """An ark or scp. If `command` is given, the table is its output and `path` its rspecifier."""

    def __init__(self, path: Path, options: CorpusOptions, command: str | None = None) -> None:
        self._command = command
        super().__init__(path, options)
        if command:
            self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.options, self._command)

    def _run_command(self, command: str, output: IO[bytes] | None = None) -> bytes:
        """Run a command that ends in `|`. Write its output to `output`, or else return it."""
        import subprocess

        command = command.strip("| ")
        if not self.options.allow_commands:
            raise InputError(
                f"{self.name} would run `{command[:80]}`; pass --allow-commands if you trust it"
            )
        process = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self._working_directory,
        )
        if process.returncode:
            message = " ".join(process.stderr.decode(errors="replace").split())[-200:]
            raise InputError(
                f"`{command[:80]}` in {self.name} failed (status {process.returncode}): {message}"
            )
        return process.stdout

    def _list_command_inputs(self, command: str | None) -> list[Path]:
        """Return a command's words as paths. Its input files are usually among them."""
        return [self._working_directory / word.strip("|'\"") for word in (command or "").split()]


class TextTable(Corpus):
    """Kaldi's `text` file, with a key and a transcript on each line."""

    def _build_index(self) -> list[str]:
        keys, self._texts = parse_table(read_text(self.path, self.options.encoding))
        return keys

    def _read_item(self, key: str, channel: str | None) -> Item:
        return self._texts[self._rows[key]]


class Ark(KaldiTable):
    """One ark, or a directory with an ark for each extraction job."""

    def _build_index(self) -> list[str]:
        self._paths = _find_job_arks(self.path) if self.path.is_dir() else [self.path]
        self._get_ark = lru_cache(MAX_OPEN_ARKS)(self._open_ark)
        indexes = [self._get_ark(index).read_index() for index in range(len(self._paths))]
        self._offsets = np.concatenate([offsets for _, offsets in indexes])
        self._ark_indices = np.repeat(np.arange(len(indexes)), [len(keys) for keys, _ in indexes])
        return [key for keys, _ in indexes for key in keys]

    def _open_ark(self, index: int) -> ArkFile:
        if not self._command:
            return ArkFile(self._paths[index])
        with tempfile.TemporaryFile() as output:
            self._run_command(self._command, output)
            return ArkFile(self.name, output)

    @cached_property
    def _has_channels(self) -> bool:
        return self._get_ark(int(self._ark_indices[0])).is_audio(int(self._offsets[0]))

    @property
    def _sidecar_directory(self) -> Path | None:
        return self.path if self.path.is_dir() else super()._sidecar_directory

    def _read_item(self, key: str, channel: str | None) -> Item:
        row = self._rows[key]
        value = self._get_ark(int(self._ark_indices[row])).read_object(int(self._offsets[row]))
        with add_error_context(self.name):
            return (
                make_recording(*read_audio(value), channel) if isinstance(value, bytes) else value
            )

    def _gather_rows(self, rows: Indices) -> Array | None:
        return gather_vectors(self._get_ark, self._ark_indices[rows], self._offsets[rows])

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        return self._paths if self.path.is_dir() else self._list_command_inputs(self._command)

    def _iter_all_contents(self) -> Iterable[bytes]:
        if self._paths[0].is_file():
            return super()._iter_all_contents()
        return self._iter_contents(self.keys)  # A pipe cannot be read again.
