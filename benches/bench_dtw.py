"""Benchmarks of DTW against dtaidistance, aeon, tslearn, librosa and dtw-python."""

import ctypes
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import dtw as dtw_python
import librosa
import numpy as np
import pytest
import soundfile
from aeon import distances as aeon
from dtaidistance import dtw as dtai
from dtaidistance import dtw_ndim as dtai_ndim
from numpy.testing import assert_allclose, assert_array_equal
from tslearn import metrics as tslearn

from benches.bench_dtw_survey import accumulate_costs
from benches.conftest import BaselineComparison, measure_best_time
from pylsaspk import dtw
from pylsaspk.core.arrays import Array
from pylsaspk.core.threads import count_workers
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from tests.corpora import load_protocol

# The only DTW variant that all baselines implement. dtaidistance and tslearn return its root.
COMMON_OPTIONS: dict[str, Any] = {"metric": "sqeuclidean", "step": "symmetric1"}
SINGLE_PAIRS = [(40, 13), (100, 39), (700, 24), (3000, 39)]
Call = Callable[[], Any]
assert_close = partial(assert_allclose, rtol=1e-9)


def make_random_walks(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).normal(size=shape).cumsum(axis=1)


@cache
def load_utterances(corpus: str, count: int) -> list[Array]:
    paths = list(load_protocol(corpus).files.values())
    indices = np.random.default_rng(0).choice(len(paths), count, replace=False)
    return list(
        Cepstra().extract([Recording(*soundfile.read(paths[k])) for k in indices])["frames"]
    )


def make_cdist_baselines(xs: Array, ys: Array, radius: int | None) -> dict[str, Call]:
    """Convert the input to each library's native layout outside the timed call.

    tslearn is left out of the batch cases, where it is never the fastest and takes the longest.
    """
    all_series = np.concatenate([xs, ys])
    block = ((0, len(xs)), (len(xs), len(all_series)))
    window = None if radius is None else radius + 1
    matrix = dtai_ndim.distance_matrix_fast
    if xs.ndim == 2:
        matrix = partial(dtai.distance_matrix_fast, use_pruning=False)
    by_channel = [np.atleast_3d(side).transpose(0, 2, 1).copy() for side in (xs, ys)]
    window_fraction = None if radius is None else (radius + 0.5) / xs.shape[1]
    return {
        "dtaidistance": lambda: np.square(
            matrix(all_series, block=block, window=window, compact=True, parallel=False)
        ).reshape(len(xs), len(ys)),
        "aeon": lambda: aeon.dtw_pairwise_distance(*by_channel, window=window_fraction),
    }


def compare_in_batches(
    comparison: BaselineComparison,
    length: int,
    call: Call,
    baselines: dict[str, Call],
    assert_equal: Any,
) -> None:
    """Time short pairs in batches of 100 calls, because one call is too fast to measure."""

    def repeat_call(function: Call) -> Call:
        return lambda: [function() for _ in range(100 if length <= 100 else 1)]

    comparison.run(
        repeat_call(call),
        {name: repeat_call(baselines[name]) for name in baselines},
        assert_equal=assert_equal,
        target=4,
    )


@pytest.mark.parametrize("radius", [None, 10], ids=["full", "banded"])
@pytest.mark.parametrize(("dtype", "target"), [("float64", 12), ("float32", 24)])
def test_dtw_cdist_100x39(
    comparison: BaselineComparison, dtype: str, target: int, radius: int | None
) -> None:
    xs, ys = make_random_walks(32, 100, 39), make_random_walks(48, 100, 39, seed=1)
    call = partial(dtw.cdist, xs.astype(dtype), ys.astype(dtype), radius=radius, **COMMON_OPTIONS)
    assert_equal = assert_close if dtype == "float64" else partial(assert_allclose, rtol=1e-5)
    comparison.run(
        partial(call, workers=1),
        make_cdist_baselines(xs, ys, radius),
        assert_equal=assert_equal,
        target=target,
    )


@pytest.mark.parametrize(("length", "count"), [(100, 64), (500, 16)])
def test_dtw_cdist_1d(comparison: BaselineComparison, length: int, count: int) -> None:
    xs, ys = make_random_walks(count, length), make_random_walks(count, length, seed=1)
    call = partial(dtw.cdist, xs, ys, workers=1, **COMMON_OPTIONS)
    comparison.run(call, make_cdist_baselines(xs, ys, None), assert_equal=assert_close, target=30)


@pytest.mark.parametrize("radius", [2, 4])
@pytest.mark.parametrize(("length", "count"), [(100, 128), (1000, 16)])
def test_dtw_cdist_1d_narrow(
    comparison: BaselineComparison, length: int, count: int, radius: int
) -> None:
    xs, ys = make_random_walks(count, length), make_random_walks(count, length, seed=1)
    comparison.run(
        partial(dtw.cdist, xs, ys, radius=radius, workers=1, **COMMON_OPTIONS),
        make_cdist_baselines(xs, ys, radius),
        assert_equal=assert_close,
        target=12,
    )


@pytest.mark.parametrize("corpus", ["digits", "commands"])
def test_dtw_pairs_shuffled(comparison: BaselineComparison, corpus: str) -> None:
    xs = load_utterances(corpus, 900)
    by_channel = [x.T.copy() for x in xs]
    i, j = np.random.default_rng(0).integers(len(xs), size=(2, 2000))
    pair_list = list(zip(i.tolist(), j.tolist(), strict=True))
    baselines = {
        "dtaidistance": lambda: [dtai_ndim.distance_fast(xs[a], xs[b]) ** 2 for a, b in pair_list],
        "aeon": lambda: [aeon.dtw_distance(by_channel[a], by_channel[b]) for a, b in pair_list],
    }
    comparison.run(
        lambda: dtw.pairs(xs, xs, i, j, workers=1, **COMMON_OPTIONS),
        baselines,
        assert_equal=assert_close,
        target=10,
    )


@pytest.mark.parametrize(("length", "features"), SINGLE_PAIRS)
def test_dtw_distance(comparison: BaselineComparison, length: int, features: int) -> None:
    x, y = make_random_walks(2, length, features)
    xt, yt = x.T.copy(), y.T.copy()
    baselines = {
        "dtaidistance": lambda: dtai_ndim.distance_fast(x, y) ** 2,
        "aeon": lambda: aeon.dtw_distance(xt, yt),
        "tslearn": lambda: tslearn.dtw(x, y) ** 2,
        "librosa": lambda: librosa.sequence.dtw(xt, yt, metric="sqeuclidean", backtrack=False)[
            -1, -1
        ],
    }
    compare_in_batches(
        comparison, length, lambda: dtw.distance(x, y, **COMMON_OPTIONS), baselines, assert_close
    )


@pytest.mark.parametrize(("length", "features"), SINGLE_PAIRS)
def test_dtw_align(comparison: BaselineComparison, length: int, features: int) -> None:
    x, y = make_random_walks(2, length, features)
    xt, yt = x.T.copy(), y.T.copy()
    baselines = {
        "dtaidistance": lambda: dtai.warping_path_fast(x, y),
        "aeon": lambda: aeon.dtw_alignment_path(xt, yt)[0],
        "tslearn": lambda: tslearn.dtw_path(x, y)[0],
        "librosa": lambda: librosa.sequence.dtw(xt, yt, metric="sqeuclidean")[1][::-1],
    }
    compare_in_batches(
        comparison,
        length,
        lambda: dtw.align(x, y, **COMMON_OPTIONS).path,
        baselines,
        assert_array_equal,
    )


@pytest.mark.parametrize("features", [256, 1024])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dtw_cdist_wide_cosine(comparison: BaselineComparison, dtype: str, features: int) -> None:
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(n, features)).astype(dtype) for n in rng.integers(80, 120, 40)]
    xs, ys = sequences[:8], sequences[8:]

    def run_blas() -> list[list[float]]:
        units = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in sequences]
        return [
            [accumulate_costs(1 - x @ y.T, False)[-1, -1] for y in units[len(xs) :]]
            for x in units[: len(xs)]
        ]

    comparison.run(
        lambda: dtw.cdist(xs, ys, metric="cosine", step="symmetric1", workers=1),
        {"BLAS and Numba": run_blas},
        assert_equal=partial(assert_allclose, rtol=1e-5),
        target=1.25,
    )


@pytest.mark.parametrize("max_shift", [0, 20])
@pytest.mark.parametrize(("length", "features"), [(2000, 1), (10_000, 1), (3000, 13)])
def test_dtw_distance_similar(
    comparison: BaselineComparison, length: int, features: int, max_shift: int
) -> None:
    """y is x with added noise, warped by up to `max_shift` frames."""
    (x,), times = make_random_walks(1, length, features), np.arange(length)
    shifts = np.round(max_shift * np.sin(6 * np.pi * times / length)).astype(int)
    y = x[times + shifts] + np.random.default_rng(1).normal(scale=0.3, size=x.shape)
    baseline = partial(dtai_ndim.distance_fast, x, y, use_pruning=True)
    if features == 1:
        baseline = partial(dtai.distance_fast, x.ravel(), y.ravel(), use_pruning=True)
    comparison.run(
        lambda: dtw.distance(x, y, **COMMON_OPTIONS),
        {"dtaidistance with pruning": lambda: baseline() ** 2},
        assert_equal=assert_close,
        target=3,
    )


@pytest.mark.parametrize("step", ["symmetricP05", "symmetricP1", "symmetricP2"])
def test_dtw_slope_constrained(comparison: BaselineComparison, step: str) -> None:
    xs, ys = make_random_walks(16, 100, 39), make_random_walks(24, 100, 39, seed=1)
    run_dtw_python = partial(dtw_python.dtw, step_pattern=step, distance_only=True)
    baselines = {"dtw-python": lambda: [[run_dtw_python(x, y).distance for y in ys] for x in xs]}
    comparison.run(
        lambda: dtw.cdist(xs, ys, step=step, workers=1),
        baselines,
        assert_equal=assert_close,
        target=30,
    )


def test_dtw_cost_of_weights(comparison: BaselineComparison) -> None:
    unweighted = partial(
        dtw.cdist, make_random_walks(64, 100, 39), make_random_walks(64, 100, 39, seed=1), workers=1
    )
    weighted = comparison.measure_time(partial(unweighted, weights=np.linspace(0.5, 2, 39)))
    ratio = weighted / measure_best_time(unweighted)
    comparison.add_row(f"{weighted * 1e3:10.3f} ms {ratio:7.2f}x the unweighted time")


@pytest.mark.skipif(count_workers(None) < 2, reason="needs two cores")
def test_dtw_two_workers(comparison: BaselineComparison) -> None:
    xs, ys = make_random_walks(80, 100, 39), make_random_walks(80, 100, 39, seed=1)
    one_worker = min(measure_best_time(partial(dtw.cdist, xs, ys, workers=1)) for _ in range(2))
    two_workers = comparison.measure_time(partial(dtw.cdist, xs, ys, workers=2))
    comparison.add_row(
        f"{two_workers * 1e3:10.3f} ms {one_worker / two_workers:7.2f}x one worker  target 1.7x"
    )


def test_dtw_fraction_of_peak(comparison: BaselineComparison, tmp_path: Path) -> None:
    """Count one multiply-add per feature and cell, and ignore all other work."""
    library, source = tmp_path / "peak.so", Path(__file__).with_name("multiply_add.c")
    subprocess.run(
        ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-o", library, source], check=True
    )
    multiply_add = ctypes.CDLL(str(library)).multiply_add
    xs, ys = make_random_walks(64, 100, 39), make_random_walks(64, 100, 39, seed=1)
    count = 64 * 64 * 100 * 100 * 39
    peak_seconds = measure_best_time(
        lambda: multiply_add(ctypes.c_long(count), ctypes.c_double(0.5))
    )
    seconds = comparison.measure_time(lambda: dtw.cdist(xs, ys, workers=1, **COMMON_OPTIONS))
    peak_rate = count / peak_seconds / 1e9
    comparison.add_row(f"{peak_seconds / seconds:.0%} of {peak_rate:.0f} G float64 multiply-adds/s")
