"""The front end for precomputed embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind
from pylsaspk.features.base import FrontEnd


@dataclass(frozen=True)
class Embeddings(FrontEnd):
    """Stacks 1-D vectors into the column ``vectors``."""

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.VECTOR})

    def extract(self, items: Sequence[Floats]) -> Batch:
        return Batch(vectors=np.asarray(items))


def compute_speaker_means(vectors: Floats, offsets: Indices) -> Floats:
    """Return the float64 mean of ``vectors[offsets[k] : offsets[k + 1]]`` for each speaker k.

    Speakers with equal counts are averaged together, because `reduceat` is slow on matrices.
    """
    counts = np.diff(offsets)
    means = np.empty((len(counts), vectors.shape[1]))
    for count in np.flatnonzero(np.bincount(counts)):  # `np.unique` would import numpy.ma.
        speaker_indices = np.flatnonzero(counts == count)
        means[speaker_indices] = vectors[offsets[speaker_indices, None] + np.arange(count)].mean(
            1, np.float64
        )
    return means
