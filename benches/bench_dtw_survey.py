"""Every public `dtw` and `subspace` function on tiny, usual and large input, against SciPy.

The baseline is what a user would write: SciPy's cost matrix, then the recurrence in Numba.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from benches.conftest import BaselineComparison
from benches.survey_timing import short_timing  # noqa: F401
from pylsaspk import dtw, subspace
from pylsaspk.core.arrays import Array
from tests.reference import subspace as subspace_reference

#: The sequence count, mean length and feature count. "large" has ten times the cells of "usual".
SIZES = {"tiny": (2, 8, 2), "usual": (12, 70, 26), "large": (19, 140, 26)}
OPTIONS: dict[str, Any] = {"step": "symmetric1"}


@numba.njit  # type: ignore[untyped-decorator, unused-ignore]
def accumulate_costs(costs: Array, is_search: bool) -> Array:
    """Return the symmetric1 totals, with an extra first row and column."""
    totals = np.full((costs.shape[0] + 1, costs.shape[1] + 1), np.inf)
    totals[0, : totals.shape[1] if is_search else 1] = 0
    for i in range(costs.shape[0]):
        for j in range(costs.shape[1]):
            previous = min(totals[i, j], totals[i, j + 1], totals[i + 1, j])
            totals[i + 1, j + 1] = costs[i, j] + previous
    return totals


@numba.njit  # type: ignore[untyped-decorator, unused-ignore]
def trace_path(totals: Array, j: int) -> Array:
    """Backtrack from column `j` of the last row of `totals`."""
    i, path = len(totals) - 1, []
    while i > 0:
        path.append((i - 1, j - 1))
        diagonal, above, left = totals[i - 1, j - 1], totals[i - 1, j], totals[i, j - 1]
        if diagonal <= min(above, left):
            i, j = i - 1, j - 1
        elif above <= left:
            i -= 1
        else:
            j -= 1
    return np.array(path[::-1])


def compute_distance(x: Array, y: Array) -> Any:
    return accumulate_costs(cdist(x, y), False)[-1, -1]


def compute_path(x: Array, y: Array) -> Any:
    return trace_path(accumulate_costs(cdist(x, y), False), len(y))


def warp_sequence(x: Array, y: Array) -> Any:
    rows, columns = compute_path(x, y).T
    counts = np.bincount(columns)
    return np.add.reduceat(x[rows], counts.cumsum() - counts) / counts[:, None]


def search_series(query: Array, series: Array) -> Any:
    return accumulate_costs(cdist(query, series), True)[-1].min()


def find_matched_frames(query: Array, series: Array) -> Any:
    totals = accumulate_costs(cdist(query, series), True)
    rows, columns = trace_path(totals, totals[-1].argmin()).T
    return columns[np.searchsorted(rows, np.arange(len(query)))]


def make_cases(xs: list[Array], ys: list[Array]) -> dict[str, tuple[Callable[[], Any], ...]]:
    """Return our call and the baseline for each function."""
    i, j = np.divmod(np.random.default_rng(0).permutation(len(xs) * len(ys)), len(ys))
    pairs = [(xs[a], ys[b]) for a, b in zip(i, j, strict=True)]
    series, median = np.concatenate(ys), sorted(xs, key=len)[len(xs) // 2]
    options = OPTIONS | {"workers": 1}

    def compute_matrix() -> Array:
        return np.array([[compute_distance(x, y) for y in ys] for x in xs])

    return {
        "distance": (
            lambda: dtw.distance(*pairs[0], **OPTIONS),
            lambda: compute_distance(*pairs[0]),
        ),
        "align": (lambda: dtw.align(*pairs[0], **OPTIONS).path, lambda: compute_path(*pairs[0])),
        "cdist": (lambda: dtw.cdist(xs, ys, **options), compute_matrix),
        "pairs": (
            lambda: dtw.pairs(xs, ys, i, j, **options),
            lambda: [compute_distance(*pair) for pair in pairs],
        ),
        "nearest": (
            lambda: dtw.nearest(xs, ys, **options).indices[:, 0],
            lambda: compute_matrix().argmin(axis=1),
        ),
        "warp": (
            lambda: dtw.warp(xs, ys, i, j, **options).frames.values,
            lambda: np.concatenate([warp_sequence(*pair) for pair in pairs]),
        ),
        "template": (
            lambda: dtw.template(xs, **options),
            lambda: np.mean([warp_sequence(x, median) for x in xs], axis=0),
        ),
        "search": (
            lambda: dtw.search(xs[0], series).distances[0],
            lambda: search_series(xs[0], series),
        ),
        "search_pairs": (
            lambda: dtw.search_pairs(xs, ys, i, j, **options).distances,
            lambda: [search_series(*pair) for pair in pairs],
        ),
        "search_paths": (
            lambda: dtw.search_paths(xs, ys, i, j, **options).frames.values,
            lambda: np.concatenate([find_matched_frames(*pair) for pair in pairs]),
        ),
        "subspace": (
            lambda: subspace.pairs(xs, ys, i, j, workers=1),
            lambda: compute_subspace_distances(xs, ys, i, j),
        ),
        "aligned_subspace": (
            lambda: subspace.pairs(xs, ys, i, j, aligned=True, **options),
            lambda: compute_subspace_distances(
                xs, [warp_sequence(y, x) for x, y in pairs], i, np.arange(len(i))
            ),
        ),
    }


def compute_subspace_distances(
    templates: list[Array], tests: list[Array], i: Array, j: Array
) -> list[float]:
    """Decompose each sequence once, then compare the pairs."""
    template_svds, test_svds = (
        [subspace_reference.compute_truncated_svd(frames, 10) for frames in side]
        for side in (templates, tests)
    )
    distances = []
    for a, b in zip(i, j, strict=True):
        values, vectors = test_svds[b]
        rotation = vectors.T @ template_svds[a][1]
        d = rotation.T * values @ rotation
        distances.append(np.sum(d**2) - np.sum(d.diagonal() ** 2))
    return distances


def make_sequences(size: str) -> tuple[list[Array], list[Array]]:
    count, length, features = SIZES[size]
    rng = np.random.default_rng(0)
    lengths = rng.permutation(2 * count) + length - count
    sequences = [rng.normal(size=(n, features)).cumsum(axis=0) for n in lengths]
    return sequences[:count], sequences[count:]


@pytest.mark.usefixtures("short_timing")
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("function", make_cases(*make_sequences("tiny")))
def test_dtw_survey(comparison: BaselineComparison, function: str, size: str) -> None:
    call, baseline = make_cases(*make_sequences(size))[function]
    assert_equal = partial(assert_allclose, rtol=1e-6, atol=1e-9)
    comparison.run(call, {"SciPy and Numba": baseline}, assert_equal=assert_equal, target=1)
