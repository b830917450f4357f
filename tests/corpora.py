"""The real corpora under PYLSASPK_DATA, read independently of the package's readers."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest


def get_data_directory(name):
    """Return the directory of a corpus, or skip the test if PYLSASPK_DATA is not set."""
    if not os.environ.get("PYLSASPK_DATA"):
        pytest.skip("set PYLSASPK_DATA to the directory of real corpora")
    return Path(os.environ["PYLSASPK_DATA"]).resolve() / name


@dataclass(frozen=True)
class Protocol:
    """A corpus's files and lists. `models`, `tests` and `is_target` have one entry per trial."""

    directory: Path
    files: dict[str, Path]
    enroll: dict[str, list[str]]
    background: dict[str, list[str]]
    models: list[str]
    tests: list[str]
    is_target: np.ndarray

    def get_paths(self, speakers):
        """Replace the utterance ids of each speaker with their paths."""
        return {name: [self.files[id_] for id_ in ids] for name, ids in speakers.items()}


def _read_rows(path):
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


@cache
def load_protocol(name):
    directory = get_data_directory(name)
    models, tests, labels = zip(*_read_rows(directory / "trials"), strict=True)
    return Protocol(
        directory,
        {path.stem: path for path in sorted((directory / "data").iterdir())},
        {row[0]: row[1:] for row in _read_rows(directory / "enroll")},
        {row[0]: row[1:] for row in _read_rows(directory / "background")},
        list(models),
        list(tests),
        np.array(labels) == "target",
    )
