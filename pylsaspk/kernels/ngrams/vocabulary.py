"""Exact n-gram vocabularies in lexicographic order, and sparse count matrices over them."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, compute_offsets
from pylsaspk.core.utterances import Text
from pylsaspk.kernels._native import ngrams as native
from pylsaspk.kernels.ngrams import counts as ngrams
from pylsaspk.kernels.ngrams import tokens

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


_CHARACTERS_PER_CHUNK = 1_000_000
_OCCURRENCES_PER_CHUNK = 200_000


@dataclass(frozen=True)
class Rules:
    """The options of `NgramCounter` that define an n-gram."""

    orders: tuple[int, int]
    boundaries: bool
    units: str
    line_breaks: bool

    @property
    def native_orders(self) -> native.Orders:
        return ngrams.validate_orders(self.orders, self.boundaries)

    def make_tokenizer(self) -> tokens.Tokenizer:
        return tokens.Tokenizer(self.units, self.boundaries, self.line_breaks)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A trie of n-grams, stored as the order and the last word of each node in preorder.

    Nodes whose order `rules` counts are the `size` columns; the other nodes are only prefixes.
    """

    rules: Rules
    words: list[str]
    node_orders: Array
    node_words: Array
    size: int

    @classmethod
    def fit(
        cls, texts: Sequence[Text], rules: Rules, min_count: int, workers: int | None
    ) -> tuple[Vocabulary, csr_matrix]:
        """Find the n-grams that occur at least `min_count` times, and count them in each text."""
        from scipy.sparse import csc_matrix

        orders = rules.native_orders
        corpora = _map_text_chunks(rules.make_tokenizer().tokenize, texts, workers)
        inverted_index = native.InvertedIndex(corpora, min_count)
        words = inverted_index.get_words()
        chunks = threads.split_range_by_cost(
            np.diff(inverted_index.get_offsets()), _OCCURRENCES_PER_CHUNK
        )
        subtrees = threads.map_chunks(
            lambda first_words: inverted_index.build_subtrees(
                first_words.start, first_words.stop, orders
            ),
            chunks or [slice(0, 0)],
            workers,
        )
        node_orders, node_words, lengths, rows, counts = map(
            np.concatenate, zip(*subtrees, strict=True)
        )
        subtrees.clear()
        csc_counts = csc_matrix(
            (counts, rows, compute_offsets(lengths)), (len(texts), len(lengths))
        )
        csr_counts = csc_counts.tocsr()
        csr_counts.data = csr_counts.data.astype(np.int64)
        return cls(rules, words, node_orders, node_words, len(lengths)), csr_counts

    def count_ngrams(self, texts: Sequence[Text], workers: int | None) -> csr_matrix:
        """Count the vocabulary's n-grams in each text."""
        trie, tokenizer = self._trie, self._tokenizer
        chunks = _map_text_chunks(
            lambda chunk: trie.count_ngrams(tokenizer.tokenize(chunk)), texts, workers
        )
        counts, columns, offsets = chunks[0]
        if len(chunks) > 1:
            chunk_counts, chunk_columns, chunk_offsets = zip(*chunks, strict=True)
            counts, columns = np.concatenate(chunk_counts), np.concatenate(chunk_columns)
            offsets = compute_offsets(np.concatenate([np.diff(ends) for ends in chunk_offsets]))
        # SciPy's constructor validates the arrays, which takes longer than counting a sentence.
        matrix = copy(_get_empty_matrix(len(texts), self.size))
        index_dtype = np.int32 if max(*matrix.shape, len(counts)) < 2**31 else np.int64
        matrix.data = counts
        matrix.indices, matrix.indptr = columns.astype(index_dtype), offsets.astype(index_dtype)
        return matrix

    def decode_ngrams(self) -> list[str]:
        """Return each column's n-gram, as its tokens joined by spaces."""
        names, min_order, min_orders = [], 0, self._min_orders
        prefixes = [""] * (ngrams.MAX_ORDER + 1)
        for order, word in zip(self.node_orders.tolist(), self.node_words.tolist(), strict=True):
            if order == 1:
                prefixes[1] = self.words[word]
                min_order = min_orders[word]
            else:
                prefixes[order] = f"{prefixes[order - 1]} {self.words[word]}"
            if order >= min_order:
                names.append(prefixes[order])
        return names

    @cached_property
    def _min_orders(self) -> bytes:
        """The lowest counted order of the n-grams that start with each word."""
        return bytes(map(self.rules.native_orders.get_min_order, self.words))

    @cached_property
    def _tokenizer(self) -> tokens.Tokenizer:
        return self.rules.make_tokenizer()

    @cached_property
    def _trie(self) -> native.Trie:
        return native.Trie(self.words, self.node_orders, self.node_words, self.rules.native_orders)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached native objects, which cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@lru_cache(maxsize=4)
def _get_empty_matrix(row_count: int, column_count: int) -> csr_matrix:
    from scipy.sparse import csr_matrix

    return csr_matrix((row_count, column_count), dtype=np.int64)


def _map_text_chunks[Result](
    task: Callable[[Sequence[Text]], Result], texts: Sequence[Text], workers: int | None
) -> list[Result]:
    """Apply `task` to chunks of `texts`. There is always at least one chunk."""
    lengths = list(map(len, texts))
    if sum(lengths) <= _CHARACTERS_PER_CHUNK and workers in (None, 1):
        return [task(texts)]
    chunks = threads.split_range_by_cost(np.array(lengths), _CHARACTERS_PER_CHUNK) or [slice(0)]
    return threads.map_chunks(lambda chunk: task(texts[chunk]), chunks, workers)
