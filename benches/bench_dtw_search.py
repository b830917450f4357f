"""Benchmarks of `dtw.nearest` against `dtw.cdist`, and of `dtw.search` against other libraries."""

import timeit
from functools import partial
from typing import Any

import librosa
import numpy as np
import pytest
from dtaidistance.subsequence.dtw import subsequence_alignment
from numpy.testing import assert_array_equal
from tslearn.metrics import dtw_subsequence_path

from benches.bench_dtw import COMMON_OPTIONS, assert_close, load_utterances
from benches.conftest import CLOCK, BaselineComparison, measure_best_time
from benches.survey_timing import short_timing  # noqa: F401
from pylsaspk import dtw
from pylsaspk.core.arrays import Array, sample_evenly
from tests.corpora import get_data_directory

#: The windows that the UCR archive learned, as percentages of the length.
WINDOWS = {"Adiac": 3, "CricketX": 10, "FiftyWords": 6, "MedicalImages": 20}
parametrize_options = pytest.mark.parametrize(
    "options", [COMMON_OPTIONS, {}], ids=["squared", "default"]
)


def compare_with_cdist(
    comparison: BaselineComparison,
    queries: Any,
    references: Any,
    k: int,
    target: float,
    **options: Any,
) -> None:
    comparison.run(
        lambda: dtw.nearest(queries, references, k, workers=1, **options).distances,
        {"cdist": lambda: dtw.cdist(queries, references, workers=1, **options)},
        assert_equal=lambda distances, matrix: assert_array_equal(
            distances, np.sort(matrix)[:, :k]
        ),
        target=target,
    )


@parametrize_options
def test_dtw_nearest_series(comparison: BaselineComparison, options: dict[str, Any]) -> None:
    """Search all references for a sample of the queries. A round runs every case once."""
    calls, cdist_seconds = {}, []
    for name, window in WINDOWS.items():
        data = np.load(get_data_directory("series") / f"{name}.npz")
        references = data["train"]
        for radius, query_count in (
            (int(np.ceil(window * references.shape[1] / 100)), 80),
            (None, 16),
        ):
            queries = data["test"][sample_evenly(len(data["test"]), query_count)]
            arguments = options | {"radius": radius, "workers": 1}
            calls[f"{name}, radius {radius}"] = call = partial(
                dtw.nearest, queries, references, **arguments
            )
            compute_matrix = partial(dtw.cdist, queries, references, **arguments)
            assert_array_equal(call().indices[:, 0], compute_matrix().argmin(axis=1))
            cdist_seconds.append(measure_best_time(compute_matrix))
    rounds = comparison.record_results(
        lambda: [timeit.timeit(call, timer=CLOCK, number=1) for call in calls.values()]
    )
    speedups = np.divide(cdist_seconds, np.min(rounds, axis=0))
    for label, speedup in zip(calls, speedups, strict=True):
        comparison.add_row(f"{speedup:21.2f}x cdist, {label}  target 1.5x")
    comparison.add_row(f"{np.exp(np.log(speedups).mean()):21.2f}x cdist, geometric mean  target 4x")


@parametrize_options
@pytest.mark.parametrize("corpus", ["digits", "commands"])
def test_dtw_nearest_speech(
    comparison: BaselineComparison, corpus: str, options: dict[str, Any]
) -> None:
    utterances = load_utterances(corpus, 900)
    compare_with_cdist(comparison, utterances[:20], utterances[200:], 1, 2, **options)


@pytest.mark.usefixtures("short_timing")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("length", "features", "k"), [(100, 1, 1), (50, 13, 1), (12, 3, 1), (100, 1, 60)]
)
def test_dtw_nearest_worst_case(
    comparison: BaselineComparison, length: int, features: int, k: int, dtype: str
) -> None:
    """All distances between noise series are alike, so hardly any cell can be pruned."""
    noise = np.random.default_rng(0).normal(size=(330, length, features)).astype(dtype)
    compare_with_cdist(comparison, noise[:30], noise[30:], k, 1.5)


def make_query_and_series(kind: str, features: int) -> tuple[Array, Array]:
    """The query does not occur in the series, since an exact match would exaggerate pruning."""
    if kind == "series":
        data = np.load(get_data_directory("series") / "MedicalImages.npz")
        return data["train"][0, :, None], data["test"].reshape(-1, 1)
    if kind == "noise":
        noise = np.random.default_rng(0).normal(size=(60_060, features))
        return noise[:60], noise[60:]
    word, *other_words = (
        utterance[:, :features].copy() for utterance in load_utterances(kind, 900)
    )
    return word, np.concatenate(other_words)


@pytest.mark.usefixtures("short_timing")
@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize(
    ("kind", "features"),
    [("series", 1), ("digits", 13), ("commands", 39), ("noise", 4), ("noise", 13), ("noise", 39)],
)
def test_dtw_search(comparison: BaselineComparison, kind: str, features: int, k: int) -> None:
    """The baselines find only the best match, whatever `k` is."""
    query, series = make_query_and_series(kind, features)
    by_channel = query.T.copy(), series.T.copy()
    sides = (query, series) if features > 1 else (query.ravel(), series.ravel())

    def run_dtaidistance() -> Array:
        match = subsequence_alignment(*sides, penalty=0, use_c=True).best_match()
        return np.square(match.value * len(query))

    baselines = {
        "dtaidistance": run_dtaidistance,
        "tslearn": lambda: dtw_subsequence_path(query, series)[1] ** 2,
        "librosa": lambda: librosa.sequence.dtw(
            *by_channel, metric="sqeuclidean", subseq=True, backtrack=False
        )[-1].min(),
    }
    # If the best match is a single frame, dtaidistance returns a slightly worse one of two frames.
    (start,), (end,), _ = dtw.search(query, series, **COMMON_OPTIONS)
    comparison.run(
        lambda: dtw.search(query, series, k, **COMMON_OPTIONS).distances[0],
        baselines,
        assert_equal=partial(assert_close, rtol=0.02) if end - start == 1 else assert_close,
        target=10,
    )


def test_dtw_search_pairs(comparison: BaselineComparison) -> None:
    """Search one test utterance for each of 300 cohort templates."""
    utterances = [utterance.astype(np.float32) for utterance in load_utterances("digits", 305)]
    templates, test = utterances[:300], [np.concatenate(utterances[300:])]
    i, j = np.arange(300), np.zeros(300, int)
    seconds = comparison.measure_time(lambda: dtw.search_pairs(templates, test, i, j, workers=1))
    distance_seconds = measure_best_time(
        lambda: dtw.pairs(test, templates, j, i, step="symmetric1", workers=1)
    )
    comparison.add_row(
        f"{seconds * 1e3:10.3f} ms {seconds / distance_seconds:7.2f}x the time of full distances"
    )
