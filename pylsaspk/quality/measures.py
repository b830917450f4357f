"""Quality measures: one row for each utterance, with the same columns for every kind.

| Column | Content |
|---|---|
| ``length`` | Words, seconds of speech or frames; 0 if the utterance is empty |
| ``duration`` | Seconds from a recording's first non-silent sample to its last |
| ``band_audibility`` | The mean over bands of SNR / 30 dB, clipped to the range 0 to 1 |
| ``words``, ``word_counts`` | The sorted keys of a text's distinct words, and their counts |
| ``line_length`` | A text's mean number of words in a line |
| ``coarse_mfcc`` | Subsampled low-order MFCCs or features of an enrollment utterance |
| ``digest`` | A 64-bit hash of the content |
| ``conversation`` | A 64-bit hash of an enrollment utterance's conversation id; 0 if unknown |
| ``is_identifying`` | False for a text so short that two people may have said the same |
| ``is_upsampled`` | Whether a recording had a lower sample rate than the models |
| ``has_id`` | False if the utterance ids were loaded in another order than the rows |
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Ragged, compute_offsets, sample_evenly
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Item, Kind, Recording, get_kind
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.quality import audio_measures
from pylsaspk.quality.gate import MIN_LENGTH

WORD_COLUMNS = ("words", "word_counts")
#: ``coarse_mfcc`` has every second frame, up to this many.
MAX_COARSE_FRAMES = 500


def make_default_columns(count: int, coarse_dimension: int = 0) -> dict[str, Any]:
    """Return the columns for `count` utterances of which nothing has been measured."""
    offsets = np.zeros(count + 1, np.int64)
    return {
        "length": np.ones(count),
        "duration": np.full(count, np.nan, np.float32),
        "band_audibility": np.ones(count, np.float32),
        "words": Ragged(np.empty(0, np.uint64), offsets),
        "word_counts": Ragged(np.empty(0, np.int32), offsets),
        "line_length": np.full(count, np.nan, np.float32),
        "coarse_mfcc": Ragged(np.empty((0, coarse_dimension), np.float32), offsets),
        "digest": np.zeros(count, np.uint64),
        "conversation": np.zeros(count, np.uint64),
        "is_identifying": np.ones(count, bool),
        "is_upsampled": np.zeros(count, bool),
        "has_id": np.ones(count, bool),
    }


#: Shared by all single vectors, because allocating the columns takes longer than scoring one.
_SINGLE_ROW_DEFAULTS = make_default_columns(1)


def measure_quality(items: Sequence[Any], features: Batch, is_enrollment: bool) -> Batch:
    """Measure utterances of one kind, reusing the word counts in a text front end's `features`."""
    if (kind := get_kind(items[0])) == Kind.VECTOR:
        return _measure_vectors(np.asarray(items))
    columns = make_default_columns(len(items))
    columns["digest"][:] = [hash_item(item) for item in items]
    if kind == Kind.TEXT:
        unigrams = features if "words" in features.columns else Ngrams((1, 1)).extract(items)
        words, counts = (unigrams[name] for name in WORD_COLUMNS)
        token_counts = np.diff(compute_offsets(counts.values)[counts.offsets])
        # Repeating one or two words does not make a text longer.
        columns["length"][:] = np.minimum(token_counts, words.lengths**2)
        line_counts = [1 + x.strip().count("\n") if isinstance(x, str) else 1 for x in items]
        columns["line_length"][:] = token_counts / line_counts
        columns["is_identifying"] = is_identifying(kind, columns["length"])
        return Batch(**columns | {"words": words, "word_counts": counts})
    sequences: Iterable[Floats] = items
    if kind == Kind.AUDIO:
        speech = audio_measures.measure_speech(items)
        columns["length"][:], columns["band_audibility"][:], columns["duration"][:] = speech[:3]
        sequences = speech.compute_cepstra() if is_enrollment else ()
    else:
        columns["length"][:] = [len(x) * (len(x) == 1 or (x != x[0]).any()) for x in items]
    if is_enrollment:
        columns["coarse_mfcc"] = Ragged.from_rows(
            [subsample_frames(frames) for frames in sequences]
        )
    return Batch(**columns)


def is_identifying(kind: Kind, lengths: Floats) -> Array:
    """Return whether speakers who share an utterance of each length must be the same person."""
    return (kind != Kind.TEXT) | (lengths >= MIN_LENGTH[Kind.TEXT][2])


def subsample_frames(frames: Floats) -> Floats:
    indices = sample_evenly(len(frames), min(MAX_COARSE_FRAMES, (len(frames) + 1) // 2))
    return frames[indices].astype(np.float32)


def hash_item(item: Item) -> int:
    if isinstance(item, str | tuple):
        content = str(item).encode(errors="replace")
    else:
        content = (item.samples if isinstance(item, Recording) else item).tobytes()
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def hash_strings(strings: Iterable[str]) -> Array:
    return np.array([hash_item(string) for string in strings], np.uint64)


def hash_vectors(vectors: Floats) -> Array:
    """Return the digest of each row. It is a multilinear hash, as SHA-256 would be slow."""
    words = np.ascontiguousarray(vectors).view(np.uint32)
    multipliers = _get_multipliers(words.shape[1])
    # `einsum` converts the words in blocks, whereas `dot` copies them but starts sooner.
    digests: Array = (
        words.dot(multipliers)
        if len(words) == 1
        else np.einsum("rw,w->r", words, multipliers, dtype=np.uint64)
    )
    return digests


def _measure_vectors(vectors: Floats) -> Batch:
    columns = _SINGLE_ROW_DEFAULTS if len(vectors) == 1 else make_default_columns(len(vectors))
    columns = columns | {"digest": hash_vectors(vectors)}
    # A row whose first value is nonzero is not empty, so the other values rarely need reading.
    if np.count_nonzero(vectors[:, 0]) < len(vectors):
        columns["length"] = vectors.any(axis=1).astype(np.float64)
    return Batch(**columns)


@cache
def _get_multipliers(count: int) -> Array:
    return np.frombuffer(hashlib.shake_128().digest(8 * count), "<u8")
