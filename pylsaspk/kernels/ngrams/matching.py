"""Weighted sums over the n-grams that texts share with a model's terms.

`texts` is a batch with the Ragged columns `keys` and `counts`, and a model's `keys` are in
ascending order. A text's result is bit-identical whatever the other texts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Mask, Ragged, compute_offsets
from pylsaspk.core.batch import Batch
from pylsaspk.kernels._native import ngrams as native
from pylsaspk.kernels.ngrams import counts as ngrams

_TRIALS_PER_CHUNK = 1024


def sum_weights(keys: Array, weights: Floats, texts: Batch, text_indices: Indices) -> Floats:
    """Sum count × weight over the terms `keys`, for each text in `text_indices`."""
    return native.sum_weights(
        keys, weights, _get_csr_arrays(texts["keys"], texts["counts"]), text_indices
    )


def split_by_vocabulary(texts: Batch, vocabulary: Array) -> Batch:
    """Split each text's n-grams by membership in the sorted `vocabulary`.

    The column `known` labels its n-grams by vocabulary index, which is faster to look up than a
    key. The column `others` has the out-of-vocabulary n-grams, labeled by key.
    """
    keys, counts = texts["keys"], texts["counts"].values
    indices = ngrams.locate_keys(keys.values, vocabulary)

    def select_entries(labels: Array, is_selected: Mask) -> Batch:
        entries = np.flatnonzero(is_selected)
        offsets = np.searchsorted(entries, keys.offsets)
        return Batch(keys=Ragged(labels[entries], offsets), counts=Ragged(counts[entries], offsets))

    in_vocabulary = select_entries(indices.astype(np.uint32), indices >= 0)
    return Batch(known=in_vocabulary, others=select_entries(keys.values, indices < 0))


class TermWeights(NamedTuple):
    """A (terms, columns) weight matrix in factored form.

    Row ``t`` has ``first[t]`` in column 0, and ``scales[t]`` times row ``rows[t]`` of `table` in
    the other columns. `table` is a sparse matrix of uint16 `columns` and int32 `counts`.
    """

    first: Floats
    scales: Floats
    rows: Indices
    table: Batch

    def add_weighted_counts(
        self, sums: Floats, texts: Batch, text_indices: Indices, keys: Array | None = None
    ) -> None:
        """Add count × weight to `sums`, a contiguous float64 matrix with a row per text index.

        If the terms' `keys` are omitted, `texts` must be labeled by term index instead of by key.
        """
        table = _get_csr_arrays(self.table["columns"], self.table["counts"])
        weights = self.first, self.scales, self.rows, table
        text_arrays = _get_csr_arrays(texts["keys"], texts["counts"])
        if keys is None:
            native.add_indexed_columns(sums, weights, text_arrays, text_indices)
        else:
            native.add_keyed_columns(sums, weights, text_arrays, text_indices, keys)


def score_by_model(
    score: Callable[[int, Indices], Floats], i: Indices, j: Indices, workers: int | None
) -> Floats:
    """Score the trials in groups by ``score(model, tests)``, and return them in list order."""
    offsets = compute_offsets(np.bincount(i)).tolist()
    # A narrow dtype lets NumPy use a radix sort.
    order = np.argsort(i.astype(np.min_scalar_type(len(offsets))), kind="stable")
    chunks = [
        (model, order[start : min(start + _TRIALS_PER_CHUNK, offsets[model + 1])])
        for model in range(len(offsets) - 1)
        for start in range(offsets[model], offsets[model + 1], _TRIALS_PER_CHUNK)
    ]
    scores = np.empty(len(i))

    def score_chunk(chunk: tuple[int, Indices]) -> None:
        model, trials = chunk
        scores[trials] = score(model, j[trials])

    threads.map_chunks(score_chunk, chunks, workers)
    return scores


def _get_csr_arrays(labels: Ragged, counts: Ragged) -> tuple[Array, Array, Indices]:
    return labels.values, counts.values, labels.offsets
