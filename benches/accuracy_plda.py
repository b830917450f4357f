"""Print the EER of PLDA with few training speakers, and of the cosine, on real x-vectors.

Usage: PYLSASPK_DATA=... python -m benches.accuracy_plda

Of the 40 speakers, 5 or 20 are the background and 20 others are tested, each enrolled on two
vectors. Each EER is the mean over random splits.
"""

import warnings
from typing import Any

import numpy as np
import polars as pl

import pylsaspk
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.files.corpus import load_speakers
from tests.corpora import get_data_directory

SPLIT_COUNT = 4
TEST_SPEAKER_COUNT = 20
BACKGROUND_SIZES = (5, 20)
ENROLLMENT_COUNT = 2
SYSTEMS: dict[str, tuple[str, dict[str, Any]]] = {
    "`vectors`": ("vectors", {}),
    "`plda`": ("plda", {}),
    "`plda`, `lda=150`": ("plda", {"lda": 150}),
    "`plda`, `lda=150`, `shrinkage=0`": ("plda", {"lda": 150, "shrinkage": 0}),
}


def make_protocols(background_size: int) -> list[Protocol]:
    """Return one protocol for each random split of the speakers."""
    directory = get_data_directory("xvectors")
    corpus = pylsaspk.open_corpus(directory / "xvector.ark")
    speakers = load_speakers(corpus, directory / "utt2spk", pylsaspk.ListOptions())
    rng, protocols = np.random.default_rng(0), []
    for _ in range(SPLIT_COUNT):
        names = rng.permutation(sorted(speakers)).tolist()
        enrollment = {
            name: speakers[name][:ENROLLMENT_COUNT] for name in names[-TEST_SPEAKER_COUNT:]
        }
        background = {name: speakers[name] for name in names[:background_size]}
        trials = pl.DataFrame(
            {"model": model, "test": utterance.id, "is_target": model == name}
            for model in enrollment
            for name in enrollment
            for utterance in speakers[name][ENROLLMENT_COUNT:]
        )
        protocols.append(Protocol(corpus, enrollment, background, trials, speakers=None))
    return protocols


def compute_eer(protocol: Protocol, method: str, options: dict[str, Any]) -> float:
    return pylsaspk.metrics.eer(protocol.score_method(method, **options), protocol.is_target)


def main() -> None:
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    columns = [make_protocols(size) for size in BACKGROUND_SIZES]
    print("| Method | 5 training speakers | 20 |\n|---|---|---|")
    for label, system in SYSTEMS.items():
        eers = (np.mean([compute_eer(split, *system) for split in splits]) for splits in columns)
        print(f"| {label} | {' | '.join(f'{100 * eer:.1f} %' for eer in eers)} |")


if __name__ == "__main__":
    main()
