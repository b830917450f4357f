"""Cepstral frames labeled with words, using a recording's word timings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from pylsaspk.core.arrays import Array, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Kind, Recording
from pylsaspk.features.base import FrontEnd
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels.ngrams import tokens

NO_WORD = 0


@lru_cache(maxsize=1 << 16)
def hash_word(word: str) -> int:
    """Return a 64-bit hash of the tokenized word, or NO_WORD for an event such as ``[noise]``."""
    normalized_word = " ".join(token for line in tokens.tokenize_text(word) for token in line)
    digest = blake2b(normalized_word.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) if normalized_word else NO_WORD


@dataclass(frozen=True)
class WordFrames(FrontEnd):
    """Extracts cepstra with word labels.

    `extract` returns the Ragged columns ``frames``, ``labels`` (the `hash_word` of each frame) and
    ``spoken`` (the `hash_word` of each word token).
    """

    cepstra: Cepstra

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.AUDIO})

    def extract(self, items: Sequence[Recording]) -> Batch:
        frames, labels, word_keys = map(
            Ragged.from_rows, zip(*map(self._label_frames, items), strict=True)
        )
        return Batch(frames=frames, labels=labels, spoken=word_keys)

    def _label_frames(self, recording: Recording) -> tuple[Array, Array, Array]:
        if recording.words is None:
            raise InputError(
                "the options words and frequent_words require word timings for every recording; "
                "supply a CTM file or omit these options"
            )
        frames, frame_times = self.cepstra.compute_features(recording)
        keys = np.array([hash_word(word.text) for word in recording.words], np.int64)
        frame_ranges = frame_times.searchsorted(
            [(w.start_seconds, w.end_seconds) for w in recording.words]
        )
        labels = np.full(len(frames), NO_WORD, np.int64)
        for key, (start, stop) in zip(keys, frame_ranges.tolist(), strict=True):
            labels[start:stop] = key
        return frames, labels, keys[keys != NO_WORD]
