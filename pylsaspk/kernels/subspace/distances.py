"""The subspace distance of Clemins, Ewalt and Johnson between two sequences."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Ragged, validate_pairs
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, require_positive
from pylsaspk.kernels import sequences
from pylsaspk.kernels.dtw.batches import BatchSolver, get_lengths
from pylsaspk.kernels.dtw.distances import warp_validated_pairs
from pylsaspk.kernels.dtw.options import DtwOptions, validate_options
from pylsaspk.kernels.subspace.singular import compute_truncated_svds
from pylsaspk.kernels.views import make_readonly_view

_MULTIPLY_ADDS_PER_CHUNK = 1 << 29
#: Bounds on the warped values in a chunk. Larger chunks give DTW lane groups of more similar
#: lengths; the maximum still fits in the last-level cache.
_MIN_WARPED_VALUES, _MAX_WARPED_VALUES = 1 << 19, 1 << 21
_CHUNKS_PER_WORKER = 4
#: Chunk sizes are multiples of this, so that all SIMD lanes are used.
_PAIRS_PER_GROUP = 16


def pairs(
    templates: sequences.Collection,
    tests: sequences.Collection,
    i: ArrayLike,
    j: ArrayLike,
    rank: int = 10,
    aligned: bool = False,
    relative: bool = False,
    *,
    workers: int | None = None,
    **options: Unpack[DtwOptions],
) -> Floats:
    """Compute the subspace distance of ``tests[j[k]]`` from ``templates[i[k]]`` for each k.

    Let F = U S Vᵀ be the SVD of a (frames, features) sequence, truncated to `rank`, and let
    M = V_testᵀ V_template. The distance is the sum of the squared off-diagonal entries of
    D = Mᵀ S_test M. A pair's result is bit-identical whatever the other pairs are.

    Args:
        templates: A list of (frames, features) sequences, or an array of shape
            (series, frames, features).
        tests: A second collection with the same number of features.
        i: Indices into `templates`, shape (pairs,).
        j: Indices into `tests`, shape (pairs,).
        rank: The number of leading singular vectors to keep.
        aligned: Whether to warp each test onto its template's time axis first, as `dtw.warp` does.
        relative: Whether to divide by the sum of all squared entries of D, which gives a value
            from 0 to 1.
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `dtw.distance`. They require ``aligned=True``.

    Returns:
        The float64 distances, shape (pairs,). Infinity if `aligned` and no warping path exists.

    Raises:
        InputError: If a sequence or option is invalid, or an index is out of range.

    Examples:
        >>> from pylsaspk import subspace
        >>> subspace.pairs([[[2, 0], [0, 1]]], [[[1, 1]]], [0], [0]).round(6)
        array([1.])
    """
    require_positive("rank", rank)
    dtw_options = validate_options(**options)
    if options and not aligned:
        raise InputError(f"the DTW options ({', '.join(options)}) require aligned=True")
    first, second = sequences.view_collections(templates, tests, ("templates", "tests"))
    i, j = validate_pairs(i, j, len(first), len(second))
    if not len(i):
        return np.empty(0)
    templates, i = _select_used_sequences(first, i)
    bases = compute_truncated_svds(templates, rank, workers)
    if aligned:
        solver = BatchSolver(second, sequences.View.from_ragged(templates), dtw_options, workers)
        return _compare_warped(solver, bases, i, j, relative)
    tests, j = _select_used_sequences(second, j)
    return compare_bases(
        bases, compute_truncated_svds(tests, rank, workers), i, j, relative, workers
    )


def compare_bases(
    templates: Batch, tests: Batch, i: Indices, j: Indices, relative: bool, workers: int | None
) -> Floats:
    """Return the distances of pairs from two results of `decompose`. Indices must be in range."""
    from pylsaspk.kernels.subspace.loops import compute_off_diagonal_distances

    first, second, values = templates["vectors"], tests["vectors"], tests["values"]
    if first.ndim != 3 or first.shape[1:] != second.shape[1:] or second.shape[:2] != values.shape:
        raise InputError(f"bases of shapes {first.shape} and {second.shape} cannot be compared")
    _, rank, width = first.shape
    first, second, values = (make_readonly_view(x, np.float64) for x in (first, second, values))
    distances = np.empty(len(i))

    def compare_chunk(span: slice) -> None:
        indices = make_readonly_view(i[span]), make_readonly_view(j[span])
        distances[span] = compute_off_diagonal_distances(
            first, second, values, *indices, bool(relative)
        )

    chunks = threads.split_range(
        len(i), _MULTIPLY_ADDS_PER_CHUNK // ((rank + 4) ** 2 * (width + 16))
    )
    threads.map_chunks(compare_chunk, chunks, workers)
    return distances


def compare_aligned(
    templates: Ragged,
    bases: Batch,
    tests: Ragged,
    i: Indices,
    j: Indices,
    relative: bool,
    workers: int | None,
    **options: Unpack[DtwOptions],
) -> Floats:
    """Warp each test onto its template and return the distances.

    `bases` is the result of `decompose` for `templates`.
    """
    first, second = sequences.view_collections(templates, tests, ("templates", "tests"))
    solver = BatchSolver(second, first, validate_options(**options), workers)
    return _compare_warped(solver, bases, i, j, relative)


def _compare_warped(
    solver: BatchSolver, bases: Batch, i: Indices, j: Indices, relative: bool
) -> Floats:
    templates, workers = solver.ys, solver.workers
    distances = np.full(len(i), np.inf)

    def compare_chunk(pair_indices: Indices) -> None:
        frames, costs = warp_validated_pairs(solver, j[pair_indices], i[pair_indices])
        with_path = np.flatnonzero(np.isfinite(costs))
        if len(with_path):
            warped = frames if len(with_path) == len(frames) else frames.take(with_path)
            warped_bases = compute_truncated_svds(warped, bases["values"].shape[1], workers)
            selected = pair_indices[with_path]
            distances[selected] = compare_bases(
                bases, warped_bases, i[selected], np.arange(len(with_path)), relative, 1
            )

    lengths = get_lengths(templates, i)
    order = np.argsort(lengths * len(templates) + i)
    starts = np.arange(0, len(i), _PAIRS_PER_GROUP)
    sizes = np.add.reduceat(lengths[order] + 16, starts) * templates.features
    target_size = sizes.sum() / (threads.count_workers(workers) * _CHUNKS_PER_WORKER)
    budget = min(max(target_size, _MIN_WARPED_VALUES), _MAX_WARPED_VALUES)
    cuts = [starts[span.start] for span in threads.split_range_by_cost(sizes, budget)]
    threads.map_chunks(compare_chunk, np.split(order, cuts)[1:], workers)
    return distances


def _select_used_sequences(view: sequences.View, indices: Indices) -> tuple[Ragged, Indices]:
    """Drop the sequences that `indices` does not use. Return the others and the new indices."""
    packed = Ragged(view.frames, view.offsets)
    used = np.bincount(indices, minlength=len(packed)) > 0
    if used.mean() > 0.8:  # Copying would cost more than decomposing the unused sequences.
        return packed, indices
    return packed.take(np.flatnonzero(used)), np.cumsum(used)[indices] - 1
