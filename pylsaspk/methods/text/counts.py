"""N-gram counts as the text methods use them: pooled per speaker, or without boilerplate.

Boilerplate is a long sentence, such as a legal notice, that most texts of a set contain verbatim.
"""

from collections.abc import Sequence

import numpy as np

from pylsaspk.core.arrays import Array, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.methods.base import SpeakerFeatures

#: If repeated sentences hold a larger fraction of the n-grams, the texts are duplicates instead.
_MAX_BOILERPLATE_FRACTION = 2 / 3


def require_impostors(method_name: str, background: SpeakerFeatures) -> None:
    """Raise InputError if an enrolled speaker would have no background speaker to compare with."""
    if len(background) < 1 + background.is_enrollment_set:
        raise InputError(
            f"{method_name} requires at least 2 enrolled speakers or a background, got "
            f"{len(background)} and no background; enrol a second one, or add a background"
        )


def pool_counts(speakers: SpeakerFeatures) -> tuple[Ragged, Ragged]:
    """Return each speaker's sorted n-gram keys, and their counts summed over the texts."""
    keys, counts = speakers.features["keys"], speakers.features["counts"]
    if len(keys) == len(speakers):
        return keys, counts
    return ngrams.merge_counts(keys, counts, speakers.offsets)


def find_boilerplate(features: Batch, texts: slice) -> Array:
    """Return the hashes of the sentences in more than half, and at least two, of the `texts`."""
    text_count = texts.stop - texts.start
    if "sentences" not in features.columns or text_count < 2:
        return np.empty(0, np.uint32)
    hashes, frequencies = np.unique(get_values(features["sentences"], texts), return_counts=True)
    boilerplate: Array = hashes[2 * frequencies > text_count]
    if len(boilerplate):
        is_boilerplate = np.isin(get_values(features["sources"], texts), boilerplate)
        if is_boilerplate.mean() > _MAX_BOILERPLATE_FRACTION:
            return boilerplate[:0]
    return boilerplate


def subtract_boilerplate(boilerplate: Array, features: Batch, texts: slice) -> Array:
    """Return the concatenated counts of the `texts`, minus 1 for each n-gram of `boilerplate`."""
    counts = get_values(features["counts"], texts)
    if len(boilerplate):
        counts = counts - np.isin(get_values(features["sources"], texts), boilerplate)
    return counts


def subtract_group_boilerplate(
    boilerplates: Sequence[Array], features: Batch, text_groups: Sequence[slice]
) -> Array:
    """Apply `subtract_boilerplate` to each group of texts, and concatenate the results."""
    pairs = zip(boilerplates, text_groups, strict=True)
    return np.concatenate(
        [subtract_boilerplate(hashes, features, texts) for hashes, texts in pairs]
    )


def hash_keys(keys: Array) -> Array:
    """Return the uint32 sparse columns of out-of-vocabulary n-grams: their keys' high bits."""
    columns: Array = np.maximum((keys >> np.uint64(32)).astype(np.uint32), sparse.DIRECT_COLUMNS)
    return columns


def get_values(column: Ragged, rows: slice) -> Array:
    """Return a view of the concatenated values of consecutive `rows`."""
    return column.values[column.offsets[rows.start] : column.offsets[rows.stop]]
