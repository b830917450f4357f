"""Exact top-k search. csrc/products/prefilter.hpp describes the 8-bit prefilter."""

import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels import _native
from pylsaspk.kernels.similarity.dots import Rows, score_matrix, validate_sides
from pylsaspk.kernels.views import allocate_aligned_zeros

_PANEL_ROWS = _native.products.PANEL_ROWS
_PANELS_PER_CHUNK = 256
_MULTIPLY_ADDS_PER_CHUNK = 1 << 34
#: More queries in a chunk mean more uses of each reference while it is in the cache.
_MAX_QUERIES_PER_CHUNK, _NEIGHBORS_PER_CHUNK = 512, 1 << 16
_AXIS_SAMPLE_SIZE = 256
_SCORES_PER_BLOCK = 1 << 22
#: Candidates are scored one by one, so the prefilter pays off only if they are a small fraction.
#: Its 8-bit products gain the most over float32 with AVX-512 VNNI.
_MIN_REFERENCES_PER_NEIGHBOR = {"baseline": 128, "avx2": 64, "avx512": 16}
#: Quantizing a reference takes about as long as scoring it against this many queries.
_MIN_QUERIES_TO_QUANTIZE = 64


class Neighbours(NamedTuple):
    """The top k matches of each query, best first. Ties go to the lower index.

    Attributes:
        indices: Row indices of the matches, int64 of shape (queries, k).
        scores: Their similarities, of shape (queries, k).
    """

    indices: Indices
    scores: Floats


class _QuantizedRows(NamedTuple):
    """The members of `References` in csrc/products/search.hpp."""

    axis: Floats
    terms: Floats
    words: Array
    max_terms: Floats


#: A batch is quantized on its first search, and the copy is freed with the batch. The codes
#: depend on the instruction set, which is the inner key.
_quantized_cache: WeakKeyDictionary[Batch, dict[str, _QuantizedRows]] = WeakKeyDictionary()


def find_top_k(
    a: Batch, b: Batch, k: int, workers: int | None, *, reuses_b: bool = True
) -> Neighbours:
    """Find, for each row of `a`, the up to `k` best rows of `b` by `dots.score_pairs`.

    `reuses_b` says that `b` will be searched again, so that quantizing it pays off even for a few
    queries. It does not affect the result.
    """
    queries, references = validate_sides(a, b)
    k = min(k, len(b))
    if not (len(a) and k):
        return _allocate_neighbors(len(a), k, queries.values)
    target = _native.simd.active()
    is_selective = len(b) >= _MIN_REFERENCES_PER_NEIGHBOR[target] * k
    if is_selective and (reuses_b or len(a) >= _MIN_QUERIES_TO_QUANTIZE):
        copies = _quantized_cache.setdefault(b, {})
        if target not in copies:
            copies[target] = _quantize_rows(references, workers)
        return _search_with_prefilter(queries, references, copies[target], k, workers)

    def score_rows(rows: slice) -> Floats:
        scores = score_matrix(queries.select(rows), references, workers)
        # A non-finite query or reference affects a whole row or column.
        _require_finite(scores[0], scores[:, 0])
        return scores

    return find_top_k_by_blocks(score_rows, len(a), len(b), k, workers)


def find_top_k_by_blocks(
    score_rows: Callable[[slice], Floats], rows: int, columns: int, k: int, workers: int | None
) -> Neighbours:
    """Find the top `k` of each row of a (rows, columns) score matrix, a block of rows at a time.

    `score_rows` returns the scores of a slice of the rows.
    """
    rows_per_block = _SCORES_PER_BLOCK // columns
    if rows <= rows_per_block:
        return select_top_k(score_rows(slice(0, rows)), k)
    blocks = threads.split_range(rows, rows_per_block)
    results = threads.map_chunks(lambda block: select_top_k(score_rows(block), k), blocks, workers)
    return Neighbours(*map(np.concatenate, zip(*results, strict=True)))


def select_top_k(scores: Floats, k: int) -> Neighbours:
    """Select the up to `k` highest scores of each row of a float matrix."""
    neighbors = _allocate_neighbors(len(scores), min(k, scores.shape[1]), scores)
    if neighbors.scores.size:
        _native.products.select_top_k(np.ascontiguousarray(scores), *neighbors)
    return neighbors


def _allocate_neighbors(query_count: int, k: int, like: Floats) -> Neighbours:
    return Neighbours(np.empty((query_count, k), np.int64), np.empty((query_count, k), like.dtype))


def _require_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError("rows with NaN or infinite values cannot be searched")


def _search_with_prefilter(
    queries: Rows, references: Rows, quantized: _QuantizedRows, k: int, workers: int | None
) -> Neighbours:
    query_count = len(queries.values)
    neighbors = _allocate_neighbors(query_count, k, queries.values)

    def search_chunk(chunk: slice) -> None:
        out = neighbors.indices[chunk], neighbors.scores[chunk]
        _native.products.search_top_k(queries.select(chunk), references, *quantized, *out)

    chunk_size = min(
        -(-query_count // threads.count_workers(workers)),
        max(_MULTIPLY_ADDS_PER_CHUNK // references.values.size, _PANEL_ROWS),
        max(_NEIGHBORS_PER_CHUNK // k // 4 * 4, 4),  # The kernel takes queries four at a time.
        _MAX_QUERIES_PER_CHUNK,
    )
    threads.map_chunks(search_chunk, threads.split_range(query_count, chunk_size), workers)
    _require_finite(neighbors.scores[:, -1], quantized.max_terms)
    return neighbors


def _quantize_rows(rows: Rows, workers: int | None) -> _QuantizedRows:
    """Quantize `rows` to 8 bits, around the mean direction of a sample of them."""
    row_count, width = rows.values.shape
    sample = rows.scale_values(slice(None, None, -(-row_count // _AXIS_SAMPLE_SIZE)))
    axis = np.zeros(width, np.float32)
    if np.isfinite(sample).all() and (total := sample.sum(axis=0, dtype=np.float64)).any():
        axis[:] = total / math.hypot(*total.tolist())
    panel_count = -(-row_count // _PANEL_ROWS)
    words_per_row = _native.products.count_words_per_row(width)
    terms = allocate_aligned_zeros(
        (panel_count, _native.products.TERM_COUNT, _PANEL_ROWS), np.float32
    )
    words = allocate_aligned_zeros((panel_count, words_per_row, _PANEL_ROWS), np.uint32)

    def quantize_chunk(panels: slice) -> None:
        chunk = rows.select(slice(panels.start * _PANEL_ROWS, panels.stop * _PANEL_ROWS))
        _native.products.quantize(chunk, axis, terms[panels], words[panels])

    threads.map_chunks(quantize_chunk, threads.split_range(panel_count, _PANELS_PER_CHUNK), workers)
    return _QuantizedRows(axis, terms, words, np.abs(terms).max(axis=0).max(axis=1))
