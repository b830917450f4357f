"""Removal of the topic's effect from the scores between all pairs of an archive's texts.

The topic penalty compares one trial with the background, so it does not act on a topic that many
texts share. With all pairs available, the effect of the topic can be estimated by regression.
Function words are the control: where texts share content words because they share a speaker, their
function words are similar too. docs/idiolect.md gives the formulas.
"""

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, sample_evenly
from pylsaspk.core.batch import Batch
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.methods.text.topic_penalty import build_topic_vectors, fit_word_frequencies

#: Function words are weaker evidence than the whole score, so a shared speaker explains a
#: correlation between score and topic cosine of up to this multiple of theirs.
CONTROL_WEIGHT = 2

_MAX_SAMPLED_TEXT_COUNT = 512
#: With fewer texts, the correlations are too noisy and no word has a reliable document frequency.
_MIN_TEXT_COUNT = 8
_ROWS_PER_BLOCK = 256


def subtract_topic_effect(scores: Floats, unigrams: Batch, workers: int | None) -> None:
    """Subtract in place the part of the square matrix `scores` that only the topic explains.

    `unigrams` has the `keys` and `counts` of each text's words, in the order of the matrix.
    """
    text_count = len(unigrams)
    if text_count < _MIN_TEXT_COUNT:
        return
    vocabulary, frequencies = fit_word_frequencies(unigrams["keys"])
    is_function_word = 2 * frequencies >= text_count
    idf = np.where(is_function_word, 0, np.log((text_count + 1) / np.maximum(frequencies, 1)))
    vectors = build_topic_vectors(unigrams["keys"], unigrams["counts"], vocabulary, idf)

    sample = sample_evenly(text_count, _MAX_SAMPLED_TEXT_COUNT)
    sampled_vectors, sampled_scores = vectors.take(sample), scores[np.ix_(sample, sample)]
    is_pair = np.isfinite(sampled_scores) & (sample[:, None] != sample)
    function_words = vocabulary[is_function_word[:-1]]
    pair_values = np.array([
        sparse.compute_all_dots(sampled_vectors, sampled_vectors, workers)[is_pair],
        sampled_scores[is_pair],
        _compute_function_word_cosines(unigrams.take(sample), function_words)[is_pair],
    ])  # fmt: skip
    if not is_pair.any() or not (stds := pair_values.std(axis=1)).all():
        return
    _, score_correlation, control_correlation = np.corrcoef(pair_values)[0]
    # The control counts only beyond two standard errors. `is_pair` has each pair twice.
    control_correlation = max(control_correlation - 2 / np.sqrt(is_pair.sum() / 2), 0)
    slope = (score_correlation - CONTROL_WEIGHT * control_correlation) * stds[1] / stds[0]
    if slope <= 0:
        return
    mean_cosine = pair_values[0].mean()
    for block in threads.split_range(text_count, _ROWS_PER_BLOCK):
        rows = vectors.take(np.arange(block.start, block.stop))
        scores[block] -= slope * (sparse.compute_all_dots(rows, vectors, workers) - mean_cosine)


def _compute_function_word_cosines(unigrams: Batch, function_words: Array) -> Floats:
    """Return the cosines between the texts' centered unit vectors of log(1 + count)."""
    words = unigrams["keys"]
    # `locate_keys` gives -1 for a content word, which selects the column that is then dropped.
    vectors = np.zeros((len(unigrams), len(function_words) + 1))
    columns = ngrams.locate_keys(words.values, function_words)
    vectors[words.row_indices, columns] = np.log1p(unigrams["counts"].values)
    unit_vectors = _normalize_rows(vectors[:, :-1])
    centered = _normalize_rows(unit_vectors - unit_vectors.mean(axis=0))
    return centered @ centered.T


def _normalize_rows(vectors: Floats) -> Floats:
    unit_vectors: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1)[:, None], 1e-9)
    return unit_vectors
