"""Similarities between dense rows. Each is a function of the rows' cosine and their norms.

To score the same rows many times, call `prepare` once and pass its result to the other functions.
"""

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.kernels import _native
from pylsaspk.kernels.products import map_tiles
from pylsaspk.kernels.similarity import dots, search
from pylsaspk.kernels.similarity.measures import JACCARD, MEASURES, require_finite_norms
from pylsaspk.kernels.similarity.search import Neighbours
from pylsaspk.kernels.views import make_readonly_view

_VALUES_PER_CHUNK = 1 << 25
_MULTIPLY_ADDS_PER_STRIP = 1 << 29
#: Enough rows to amortize BLAS's packing of the other matrix, and few enough to fit the cache.
_MIN_STRIP_ROWS, _MAX_STRIP_ROWS = 768, 2048
_ALL = slice(0, None)


def prepare_rows(rows: Floats, measure: str, workers: int | None = 1, name: str = "rows") -> Batch:
    """Compute the row norms of a float matrix, which is copied only if necessary.

    Returns a batch in which ``values * scales[:, None]`` are the length-normalized rows, centered
    first for Pearson, and ``lengths`` are their original L2 norms. A zero row has the scale 0.
    Raises an InputError that refers to the matrix as `name` if a row is not finite.
    """
    rows = make_readonly_view(rows)
    values = np.empty_like(rows) if measure == "pearson" else rows
    norms, scales = np.empty(len(rows)), np.empty(len(rows), rows.dtype)

    def prepare_chunk(chunk: slice) -> bool:
        if measure == "pearson":
            from pylsaspk.kernels.similarity import loops

            loops.center_rows(rows[chunk], values[chunk])
        return _native.products.compute_norms(values[chunk], norms[chunk], scales[chunk])

    if rows.size <= _VALUES_PER_CHUNK:
        is_in_range = prepare_chunk(slice(None))
    else:
        chunks = threads.split_range(len(rows), _VALUES_PER_CHUNK // rows.shape[1])
        is_in_range = all(threads.map_chunks(prepare_chunk, chunks, workers))
    if not is_in_range:
        # Products of these rows' values would overflow or underflow, so normalize a copy.
        is_extreme = np.isnan(scales)
        norms[is_extreme] = np.hypot.reduce(values[is_extreme], 1, np.float64, initial=0)
        require_finite_norms(norms, name)
        values = values.copy()
        values[is_extreme] = values[is_extreme] / norms[is_extreme, None]
        scales[is_extreme] = 1
    return Batch(values=values, scales=scales, lengths=norms)


def score_listed_pairs(
    a: Batch, b: Batch, i: ArrayLike, j: ArrayLike, measure: str, workers: int | None
) -> Floats:
    """Compute the similarity of prepared rows ``a[i[k]]`` and ``b[j[k]]`` for each k."""
    if measure != "jaccard":
        return dots.score_pairs(_apply_pearson_range(a, measure), b, i, j, workers)
    from pylsaspk.kernels.similarity import loops

    scores = dots.score_pairs(a, b, i, j, workers)
    indices = (
        make_readonly_view(np.asarray(i), np.int64),
        make_readonly_view(np.asarray(j), np.int64),
    )
    loops.convert_listed_cosines(scores, *_get_norms(a, b), *indices, MEASURES.index(measure))
    return scores


def score_all_pairs(a: Batch, b: Batch, measure: str, workers: int | None) -> Floats:
    """Compute the similarities of all pairs of prepared rows. Each depends only on its two rows."""
    scores = dots.score_all_pairs(a, b, workers)
    _convert_block(scores, _ALL, _ALL, a, b, measure)
    return scores


def find_nearest_rows(
    a: Batch, b: Batch, k: int, measure: str, workers: int | None, *, reuses_b: bool = True
) -> Neighbours:
    """Find the top `k` rows of `b` for each row of `a`. See `search.find_top_k` for `reuses_b`."""
    if measure != "jaccard":
        return search.find_top_k(_apply_pearson_range(a, measure), b, k, workers, reuses_b=reuses_b)

    def score_rows(rows: slice) -> Floats:
        queries = a.take(np.arange(rows.start, rows.stop))
        return _score_matrix_like_pairs(queries, b, measure, workers)

    return search.find_top_k_by_blocks(score_rows, len(a), len(b), k, workers)


def stream_similarities(a: Floats, b: Floats, measure: str, workers: int | None) -> Floats | None:
    """Compute the similarities of all pairs of unprepared rows, as `score_listed_pairs` does.

    Cosines and the norms that they need take one pass. Returns None if both matrices have enough
    rows for the packed kernel, or if `prepare_rows` is needed for its rescaling, error or threads.
    """
    if not 0 < min(len(a), len(b)) < _native.products.MIN_PACKED_ROWS:
        return None
    if measure != "cosine" and a.size + b.size > _VALUES_PER_CHUNK:
        return None
    if measure == "pearson":
        a, b = _center_rows(a), _center_rows(b)
    scores = np.empty((len(a), len(b)), a.dtype)

    def score_tile(rows: slice, columns: slice) -> bool:
        return _native.products.stream_cosines(a[rows], b[columns], scores[rows, columns])

    if not all(map_tiles(score_tile, len(a), len(b), a.shape[1], workers)):
        return None
    if measure == "pearson":
        scores += 1
        scores /= 2
    elif measure == "jaccard":
        from pylsaspk.kernels.similarity import loops

        loops.convert_cosine_block(scores, 0, 0, _compute_norms(a), _compute_norms(b), JACCARD)
    return scores


def _center_rows(rows: Floats) -> Floats:
    from pylsaspk.kernels.similarity import loops

    centered = np.empty_like(rows)
    loops.center_rows(make_readonly_view(rows), centered)
    return centered


def _compute_norms(rows: Floats) -> Floats:
    norms = np.empty(len(rows))
    _native.products.compute_norms(rows, norms, np.empty(len(rows), rows.dtype))
    norms.setflags(write=False)
    return norms


def compute_blas_cdist(a: Batch, b: Batch, measure: str, workers: int | None) -> Floats:
    """Compute `score_all_pairs` with BLAS if it is large. Rounding depends on the shapes."""
    if min(len(a), len(b)) < _native.products.MIN_PACKED_ROWS:
        return _score_matrix_like_pairs(a, b, measure, workers)
    left, right = dots.validate_sides(a, b)
    scores = np.empty((len(a), len(b)), left.values.dtype)
    # The shorter side is normalized once, and the longer one in strips that fit the cache. Row
    # strips are written faster than column strips, so they are preferred for similar lengths.
    splits_rows = 2 * len(a) >= len(b)
    longer = left if splits_rows else right
    shorter = (right if splits_rows else left).scale_values()

    def score_strip(strip: slice) -> None:
        rows, columns = (strip, _ALL) if splits_rows else (_ALL, strip)
        out = scores[rows, columns]
        # A strip's scales are applied to its rows or to its scores, whichever are fewer values.
        scales_scores = len(shorter) < shorter.shape[1]
        values = longer.values[strip] if scales_scores else longer.scale_values(strip)
        x, y = (values, shorter) if splits_rows else (shorter, values)
        np.matmul(x, y.T, out=out)
        if scales_scores:
            out *= longer.scales[strip, None] if splits_rows else longer.scales[strip]
        _convert_block(scores, rows, columns, a, b, measure)

    strip_rows = max(_MULTIPLY_ADDS_PER_STRIP // max(shorter.size, 1), _MIN_STRIP_ROWS)
    strips = threads.split_range(max(len(a), len(b)), min(strip_rows, _MAX_STRIP_ROWS))
    threads.map_chunks(score_strip, strips, workers)
    return scores


def _score_matrix_like_pairs(a: Batch, b: Batch, measure: str, workers: int | None) -> Floats:
    """Compute the similarities of all pairs, bit-identical to `score_listed_pairs`."""
    scores = dots.score_matrix(*dots.validate_sides(_apply_pearson_range(a, measure), b), workers)
    if measure == "jaccard":
        _convert_block(scores, _ALL, _ALL, a, b, measure)
    return scores


def _convert_block(
    scores: Floats, rows: slice, columns: slice, a: Batch, b: Batch, measure: str
) -> None:
    """Convert the cosines in ``scores[rows, columns]`` to `measure` in place."""
    if measure != "cosine":
        from pylsaspk.kernels.similarity import loops

        norms_a, norms_b = _get_norms(a, b)
        block = rows.start, columns.start, norms_a[rows], norms_b[columns]
        loops.convert_cosine_block(scores, *block, MEASURES.index(measure))


def _apply_pearson_range(rows: Batch, measure: str) -> Batch:
    """For Pearson, fold the map from r to (1 + r) / 2 into the scales and offsets of one side."""
    if measure != "pearson":
        return rows
    scales = rows["scales"] / 2
    return Batch(values=rows["values"], scales=scales, offsets=np.full_like(scales, 0.5))


def _get_norms(a: Batch, b: Batch) -> tuple[Floats, Floats]:
    return make_readonly_view(a["lengths"], np.float64), make_readonly_view(
        b["lengths"], np.float64
    )
