"""The penalty of `idiolect` for a test that shares its topic with an enrolment text.

A topic vector holds a text's content words with tf-idf weights, at unit length. The cosine of two
such vectors is compared with the cosines between different speakers in the background.
The root mean square of the excess over a speaker's texts is a trial's topic overlap, from 0 to 1,
which scales the penalty. docs/idiolect.md gives the formulas.

Topic vectors are sparse rows (`columns`, `values`) with a `typicality`: their mean cosine with the
background's texts, relative to the mean cosine between those texts. It grows with a text's length,
so it adapts the threshold to texts that are longer or shorter than the background's.
"""

from collections.abc import Sequence

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, compute_offsets, sample_evenly
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.text.counts import get_values, hash_keys, subtract_group_boilerplate

#: The overlap starts at the 90th percentile of the cosines between the background's texts, which is
#: one spread above their median. It saturates this many spreads higher, so vocabulary that all
#: speakers share and the background lacks shifts their scores equally.
SATURATION_SPREADS = 4
#: The largest penalty, in spreads.
MAX_PENALTY_SPREADS = 3
#: The penalty removes at most this fraction of a positive score, so that the other evidence still
#: ranks the trials that share a topic.
MAX_PENALTY_FRACTION = 2 / 3

_MAX_VOCABULARY_SIZE = 1 << 15
_MAX_SAMPLED_TEXT_COUNT = 256
#: Fewer pairs of texts do not define a 90th percentile.
_MIN_PAIR_COUNT = 10
#: Bounds the memory of a call whose models have many enrolment texts.
_TEXT_PAIRS_PER_CHUNK = 1 << 21
#: If this fraction of all pairs is listed, the full matrix is faster. Both ways give the same bits.
_MIN_DENSE_FRACTION = 0.25


def fit_word_frequencies(text_words: Ragged) -> tuple[Array, Array]:
    """Return the sorted vocabulary and its document frequencies, with a final 0 for other words."""
    words, frequencies = ngrams.count_unique(text_words.values)
    selected = np.sort(np.argsort(-frequencies, kind="stable")[:_MAX_VOCABULARY_SIZE])
    return words[selected], np.append(frequencies[selected], 0)


def fit_topic_model(
    background: SpeakerFeatures, order: Indices, workers: int | None
) -> State | None:
    """Return word weights and the threshold, or None if the background cannot determine them.

    `order` is a permutation of the background's texts that depends only on their content.
    """
    text_count = len(background.features)
    vocabulary, frequencies = fit_word_frequencies(background.features["unigrams"]["keys"])

    def compute_idf(excluded_text_count: int) -> Floats:
        idf = np.log((text_count + 1) / (np.maximum(frequencies - excluded_text_count, 0) + 1))
        return np.where(2 * frequencies < text_count, idf, 0)

    # A background text counts toward the document frequencies of its own words, which a new text
    # does not. So each text is left out of its own weights, and both are left out of a pair's.
    sample = order[sample_evenly(text_count, _MAX_SAMPLED_TEXT_COUNT)]
    words, counts = (background.features["unigrams"][k].take(sample) for k in ("keys", "counts"))
    idf, text_idf, pair_idf = map(compute_idf, range(3))
    vectors = build_topic_vectors(words, counts, vocabulary, text_idf)
    indices = np.minimum(vectors["columns"].values, len(vocabulary))
    values = vectors["values"].values / text_idf[indices]
    pair_values = (values * pair_idf[indices]).astype(np.float32)
    pair_vectors = Batch(
        columns=vectors["columns"], values=Ragged(pair_values, vectors["values"].offsets)
    )

    speaker_indices = background.rows.row_indices[sample]
    cosines = sparse.compute_all_dots(pair_vectors, pair_vectors, workers)
    cosines = cosines[speaker_indices[:, None] < speaker_indices]
    if len(cosines) < _MIN_PAIR_COUNT:
        return None
    median, percentile_90 = np.quantile(cosines, (0.5, 0.9))
    if percentile_90 == median:
        return None
    centroid = np.bincount(indices, values, len(idf)) * text_idf**2 / np.where(idf, idf, 1)
    centroid[-1] = 0
    return {
        "vocabulary": vocabulary,
        "idf": idf,
        "centroid": centroid / (len(sample) * cosines.mean()),
        "median": np.array(median),
        "spread": np.array(percentile_90 - median),
    }


def count_topic_words(
    features: Batch, text_groups: Sequence[slice], boilerplates: Sequence[Array]
) -> tuple[Ragged, Ragged]:
    """Return the words and counts of consecutive groups of texts, each without its boilerplate."""
    unigrams, texts = features["unigrams"], slice(text_groups[0].start, text_groups[-1].stop)
    offsets = unigrams["keys"].offsets[texts.start : texts.stop + 1]
    offsets = offsets - offsets[0]
    counts = subtract_group_boilerplate(boilerplates, unigrams, text_groups)
    return Ragged(get_values(unigrams["keys"], texts), offsets), Ragged(counts, offsets)


def prepare_topic_vectors(state: State, words: Ragged, counts: Ragged) -> Batch:
    """Return the topic vector of each text, given its `words` and their `counts`."""
    vectors = build_topic_vectors(words, counts, state["vocabulary"], state["idf"])
    indices = np.minimum(vectors["columns"].values, len(state["vocabulary"]))
    values = vectors["values"]
    products = Ragged(values.values * state["centroid"][indices], values.offsets)
    return Batch(**vectors.columns, typicality=ngrams.sum_rows(products))


def enroll_topic_vectors(
    state: State, words: Ragged, counts: Ragged, offsets: Indices, text_sizes: Floats
) -> Batch:
    """Return a row per speaker with the topic vectors of all their texts.

    Speaker k has the texts ``offsets[k]:offsets[k + 1]``. `text_sizes` is the number of n-grams in
    each text, which determines its weight in the model.
    """
    vectors = prepare_topic_vectors(state, words, counts)
    sizes, word_offsets = Ragged(text_sizes, offsets), vectors["values"].offsets[offsets]
    fractions = text_sizes / np.maximum(ngrams.sum_rows(sizes), 1)[sizes.row_indices]
    return Batch(
        columns=Ragged(vectors["columns"].values, word_offsets),
        values=Ragged(vectors["values"].values, word_offsets),
        word_counts=Ragged(vectors["values"].lengths, offsets),
        typicality=Ragged(vectors["typicality"], offsets),
        text_weights=Ragged(np.sqrt(fractions), offsets),
    )


def compute_pair_overlaps(
    state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
) -> Floats:
    """Return the topic overlap of each trial (``models[i[k]]``, ``tests[j[k]]``)."""
    if len(i) >= _MIN_DENSE_FRACTION * len(models) * len(tests):
        listed_overlaps: Floats = compute_all_overlaps(state, models, tests, workers)[i, j]
        return listed_overlaps
    texts, overlaps = _get_text_vectors(models), np.empty(len(i))
    text_rows = Ragged(np.arange(len(texts)), models["word_counts"].offsets)
    for span in threads.split_range_by_cost(text_rows.lengths[i], _TEXT_PAIRS_PER_CHUNK):
        trial_texts = text_rows.take(i[span])
        text_indices, trial_indices = trial_texts.values, trial_texts.row_indices
        test_indices = j[span][trial_indices]
        cosines = sparse.compute_pair_dots(texts, tests, text_indices, test_indices, workers)
        typicality = texts["typicality"][text_indices] * tests["typicality"][test_indices]
        weights = texts["text_weights"][text_indices]
        squares = _compute_squared_overlaps(state, cosines, typicality, weights)
        overlaps[span] = np.add.reduceat(squares, trial_texts.offsets[:-1])
    return np.sqrt(overlaps)


def compute_all_overlaps(state: State, models: Batch, tests: Batch, workers: int | None) -> Floats:
    """Return the (models, tests) matrix of topic overlaps."""
    texts, overlaps = _get_text_vectors(models), np.empty((len(models), len(tests)))
    offsets, weights = models["word_counts"].offsets, texts["text_weights"][:, None]
    spans = threads.split_range(len(tests), _TEXT_PAIRS_PER_CHUNK // max(len(texts), 1))
    for span in spans:
        chunk = tests.take(np.arange(span.start, span.stop)) if len(spans) > 1 else tests
        cosines = sparse.compute_all_dots(texts, chunk, workers)
        typicality = np.outer(texts["typicality"], chunk["typicality"])
        squares = _compute_squared_overlaps(state, cosines, typicality, weights)
        np.add.reduceat(squares, offsets[:-1], out=overlaps[:, span])
    return np.sqrt(overlaps)


def compute_penalties(state: State, overlaps: Floats, cosines: Floats) -> Floats:
    """Return the amounts to subtract from the `idiolect` `cosines`, 0 for a negative cosine."""
    max_penalty = MAX_PENALTY_SPREADS * state["spread"]
    penalties: Floats = overlaps * np.clip(MAX_PENALTY_FRACTION * cosines, 0, max_penalty)
    return penalties


def validate_topic_arrays(state: State, models: Batch) -> None:
    """Raise InputError if arrays from a model file have inconsistent shapes."""
    sparse.validate_rows(_get_text_vectors(models))
    if not state["idf"].shape == state["centroid"].shape == (len(state["vocabulary"]) + 1,):
        raise InputError("the topic weights of idiolect do not match the size of their vocabulary")


def build_topic_vectors(words: Ragged, counts: Ragged, vocabulary: Array, idf: Floats) -> Batch:
    """Return unit-length rows of log(1 + count) × idf, with vocabulary words first in each."""
    indices = ngrams.locate_keys(words.values, vocabulary)
    values = np.log1p(counts.values) * idf[indices]
    is_content = values > 0
    words, indices, values = (
        words.filter_values(is_content),
        indices[is_content],
        values[is_content],
    )
    text_indices = words.row_indices
    norms = np.sqrt(ngrams.sum_rows(Ragged(values**2, words.offsets)))
    values /= norms[text_indices]
    columns = np.where(indices < 0, hash_keys(words.values), indices.astype(np.uint32))
    order = np.argsort(2 * text_indices + (indices < 0), kind="stable")
    return Batch(
        columns=Ragged(columns[order], words.offsets),
        values=Ragged(values[order].astype(np.float32), words.offsets),
    )


def _get_text_vectors(models: Batch) -> Batch:
    """Return a view of `models` with a row per enrolment text."""
    offsets = compute_offsets(models["word_counts"].values)
    return Batch(
        **{name: Ragged(models[name].values, offsets) for name in ("columns", "values")},
        **{name: models[name].values for name in ("typicality", "text_weights")},
    )


def _compute_squared_overlaps(
    state: State, cosines: Floats, typicality: Floats, text_weights: Floats
) -> Floats:
    """Return the enrollment texts' terms of the weighted mean square overlap with their tests."""
    saturation = SATURATION_SPREADS * state["spread"]
    excess: Floats = cosines - state["spread"]
    excess -= state["median"] * typicality
    excess.clip(0, saturation, out=excess)
    excess *= text_weights / saturation
    return np.square(excess, out=excess)
