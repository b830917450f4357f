"""A small scoring job on vectors, and helpers that inject failures."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pylsaspk
from pylsaspk.models.models import Models

BLOCK_SIZE, BLOCK_COUNT = 128, 8


@dataclass
class ScoringCase:
    models: Models
    vectors: dict[str, np.ndarray]
    data: Path
    trials: Path
    model_ids: list[str]
    test_ids: list[str]

    @classmethod
    def create_files(cls, directory):
        rng = np.random.default_rng(0)
        vectors = {f"utterance-{k:03}": rng.normal(size=24) for k in range(150)}
        speakers = {f"{k:03}": [rng.normal(size=24)] for k in range(9)}
        count = BLOCK_SIZE * BLOCK_COUNT - 24
        model_ids = rng.choice(list(speakers), count).tolist()
        test_ids = rng.choice(list(vectors), count).tolist()
        np.savez(directory / "data.npz", **vectors)
        (directory / "trials").write_text(
            "".join(map("{} {}\n".format, model_ids, test_ids, strict=True))
        )
        models = pylsaspk.enroll(speakers, method="vectors")
        return cls(
            models, vectors, directory / "data.npz", directory / "trials", model_ids, test_ids
        )

    def score_individually(self):
        pairs = zip(self.model_ids, self.test_ids, strict=True)
        return np.array([self.models.score(name, self.vectors[test]) for name, test in pairs])

    def score_trials(self, out=None, models=None, **options):
        return pylsaspk.score_trials(models or self.models, self.data, self.trials, out, **options)


class InstrumentedModels(Models):
    """Counts prepared tests and `score_pairs` calls, and runs a hook before the third call."""

    def __init__(self, models, on_third_call=None):
        vars(self).update(vars(models))
        self.on_third_call, self.prepared_count, self.score_call_count = on_third_call, 0, 0

    def __copy__(self):
        return self  # `score_trials` copies its models, and the counts must reach the test.

    def __reduce__(self):
        return InstrumentedModels, (Models(self.snapshot), self.on_third_call)

    def prepare_usable(self, items, workers=None, **options):
        self.prepared_count += len(items)
        return super().prepare_usable(items, workers, **options)

    def score_pairs(self, prepared, i, j, workers=None):
        self.score_call_count += 1
        if self.on_third_call and self.score_call_count == 3:
            self.on_third_call()
        return super().score_pairs(prepared, i, j, workers)


def kill_process_once(flag_path):
    """Kill the calling process, unless an earlier call has created `flag_path`."""
    try:
        flag_path.touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def flip_bit(contents, bit):
    corrupt = bytearray(contents)
    corrupt[bit // 8] ^= 1 << bit % 8
    return corrupt
