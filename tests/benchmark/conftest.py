from pathlib import Path

import numpy as np
import pytest

from pylsaspk.benchmark.tasks import CACHE_VARIABLE


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    """Make the current directory and the cache temporary."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


@pytest.fixture
def vectors(rng):
    """Write the protocol `toy`, of 12 speakers with 6 vectors each, and return the vectors."""
    Path("toy/data").mkdir(parents=True)
    speakers = [f"s{index}" for index in range(12)]
    vectors = {}
    for speaker in speakers:
        mean = rng.normal(size=8)
        vectors |= {f"{speaker}_{index}": mean + rng.normal(size=8) for index in range(6)}
    for id_, vector in vectors.items():
        np.save(f"toy/data/{id_}.npy", vector)
    Path("toy/enroll").write_text("".join(f"{s} {s}_0 {s}_1\n" for s in speakers))
    for list_name, indices in {"trials": (2, 3, 4), "trials-last": (5,)}.items():
        lines = (
            f"{model} {speaker}_{index} {'target' if model == speaker else 'nontarget'}\n"
            for model in speakers
            for speaker in speakers
            for index in indices
        )
        Path("toy", list_name).write_text("".join(lines))
    return vectors
