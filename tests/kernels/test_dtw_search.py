"""Tests of subsequence DTW against the distances of all subsequences."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pylsaspk import InputError, dtw
from pylsaspk.kernels.dtw import subsequences
from pylsaspk.kernels.dtw.options import validate_options
from tests.reference import dtw as reference
from tests.reference.dtw import METRICS, STEPS

PENALTY_STEPS = ["symmetric1", "asymmetric"]
parametrize_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def assert_greedy_matches(actual, distances, k):
    remaining = {span: distance for span, distance in distances.items() if distance < np.inf}
    for start, end, distance in zip(*actual, strict=True):
        assert remaining[start, end] == distance
        assert (distance, end) == min((value, span[1]) for span, value in remaining.items())
        remaining = {
            span: remaining[span] for span in remaining if span[1] <= start or span[0] >= end
        }
    assert len(actual.starts) == k or not remaining


@cache
def make_tied_cases(step, penalty=0):
    """Use small integers, so that both dtypes are exact and ties are frequent."""
    rng = np.random.default_rng(3)
    sizes = [(1, 1), (1, 7), (6, 1), (2, 2), (9, 5), (3, 20), (5, 22)]
    cases = [(rng.integers(0, 3, n), rng.integers(0, 3, m)) for n, m in sizes]
    return [
        (*case, reference.compute_subsequence_distances(*case, step=step, penalty=penalty))
        for case in cases
    ]


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_search_matches_reference(instruction_set, step, dtype):
    for query, series, distances in make_tied_cases(step):
        actual = dtw.search(query.astype(dtype), series.astype(dtype), 30, step=step)
        assert_greedy_matches(actual, distances, 30)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("tied", [False, True])
def test_search_matches_cdist_across_blocks_and_strips(instruction_set, rng, step, tied):
    query, series = (rng.normal(size=(n, 2)).cumsum(axis=0) % 3 for n in (11, 140))
    if tied:
        query, series = query.round(), series.round()
    spans = [(start, end) for end in range(len(series) + 1) for start in range(end)]
    distances = dtw.cdist([query], [series[start:end] for start, end in spans], step=step)[0]
    actual = dtw.search(query, series, 25, step=step)
    assert_greedy_matches(actual, dict(zip(spans, distances, strict=True)), 25)


def assert_prefilter_is_exact(monkeypatch, query, series, k_values=(1, 2, 5), **options):
    """Compare with a search of every cell, and check pruning without the prefilter too."""

    def assert_matches_are_expected():
        for k in k_values:
            assert_array_equal(dtw.search(query, series, k, **options), expected[:, :k])

    search_blocks = subsequences.native.search
    with monkeypatch.context() as patch:
        patch.setattr(subsequences, "_MIN_BLOCKS_PER_LANE", np.inf)
        with monkeypatch.context() as unpruned:
            unpruned.setattr(
                subsequences.native, "search", lambda *args: search_blocks(*args[:-1], 0)
            )
            expected = np.array(dtw.search(query, series, max(k_values), **options))
        assert_matches_are_expected()
    assert_matches_are_expected()


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_search_is_unchanged_by_prefilter(instruction_set, monkeypatch, rng, step, dtype):
    for metric in METRICS:
        for features, tied, length in [(1, True, 9), (1, False, 40), (13, False, 1), (2, True, 70)]:
            series = rng.normal(size=(11_001, features)).cumsum(axis=0) % 7 - 2
            start = rng.integers(10_000)
            query = (
                series[start : start + length] + rng.normal(size=(length, features)) * rng.random()
            )
            query, series = ((x.round() if tied else x).astype(dtype) for x in (query, series))
            options = {"step": step, "metric": metric, "normalize": step == "asymmetric" and tied}
            options["penalty"] = rng.choice([0, 0.5]) * (step in PENALTY_STEPS)
            options["weights"] = None if tied else rng.uniform(0, 2, features)
            assert_prefilter_is_exact(monkeypatch, query, series, **options)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("offset", "scale", "outlier"),
    [(1e9, 1, 1), (0, 1e-100, 1), (0, 1e100, 1), (0, 1, 1e60), (0, 1, 1e-60), (0, 1, 0)],
)
def test_search_prefilter_is_exact_beyond_float32_range(
    instruction_set, monkeypatch, rng, metric, offset, scale, outlier
):
    """Several copies of the query differ from it by less than the precision of float32."""
    query, series = rng.normal(size=(20, 5)), rng.normal(size=(8000, 5))
    for start in range(980, 8000, 1000):
        series[start : start + 20] = query + rng.normal(size=query.shape) * 1e-7
    series[2900:3100] *= outlier
    query, series = query * scale + offset, series * scale + offset
    assert_prefilter_is_exact(monkeypatch, query, series, (1, 3, 9), metric=metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("step", STEPS)
def test_search_prefilter_excludes_most_of_noise(instruction_set, rng, metric, step):
    query, series = rng.normal(size=(30, 6)), rng.normal(size=(20_000, 6))
    options = validate_options(metric, step)
    ranges, limit = subsequences._prefilter_series(query, series, options, 1, 1)
    distance = dtw.search(query, series, metric=metric, step=step).distances[0]
    assert distance < limit < 1.01 * distance
    assert np.diff(ranges).sum() < len(series) / 10


@pytest.mark.parametrize("k", [1, 4, 300])
def test_search_of_exact_copies_returns_earliest(instruction_set, k):
    series = np.tile([1, 5, 2, *[9] * 47], 400)
    starts, _, distances = dtw.search([1, 5, 2], series, k)
    assert starts.tolist() == list(range(0, 50 * k, 50))
    assert not distances.any()


def test_search_finds_matches_above_pruning_limit(instruction_set):
    """One long match is the best of many blocks, so the limit excludes the second match."""
    series = np.concatenate([[1], np.full(500, 5), [2], np.full(9000, 50), [8, 12, 9]])
    actual = dtw.search([1, 5, 2], series, 2)
    assert [part.tolist() for part in actual] == [[0, 9502], [502, 9503], [0, 16]]


@pytest.mark.parametrize("length", [100, 700, 2000, 5000])
def test_search_finds_match_much_longer_than_query(instruction_set, length):
    """The match spans several blocks, or several segments of the prefilter's lanes."""
    series = np.full(6000, 9)
    series[500 : 502 + length] = [1, *[5] * length, 2]
    assert [part.tolist() for part in dtw.search([1, 5, 2], series)] == [[500], [502 + length], [0]]
    assert dtw.search([1, 5, 2], series, 2).distances.tolist() == [0, 19]


def test_search_handles_query_longer_than_one_sweep(instruction_set, rng):
    series = rng.normal(size=(2000, 3))
    actual = dtw.search(series[700:1100].repeat(2, axis=0), series)
    assert [part.tolist() for part in actual] == [[700], [1100], [0]]


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_search_pairs_is_bit_identical_to_search_and_distance(instruction_set, rng, step, dtype):
    for metric in METRICS:
        features = rng.choice([1, 5])
        options = {"step": step, "metric": metric, "normalize": rng.random() < 0.5}
        options["weights"] = rng.uniform(0, 2, features) if rng.random() < 0.5 else None
        queries, series = (
            [rng.normal(size=(n, features)).astype(dtype) for n in lengths]
            for lengths in (rng.integers(20, 30, 20), [3, 90, 95, 101])
        )
        i, j = np.divmod(rng.permutation(80), 4)
        batch_results = dtw.search_pairs(queries, series, i, j, **options)
        assert batch_results.distances.dtype == dtype
        for a, b, start, end, distance in zip(i, j, *batch_results, strict=True):
            single_results = list(zip(*dtw.search(queries[a], series[b], **options), strict=True))
            if distance == np.inf:
                assert (single_results, start, end) == ([], 0, 0)
            else:
                assert single_results == [(start, end, distance)]
                assert distance == dtw.distance(queries[a], series[b][start:end], **options)


@pytest.mark.parametrize("step", STEPS)
def test_normalized_matches_are_sorted_and_disjoint(rng, step):
    query, series = rng.normal(size=(12, 2)), rng.normal(size=(3000, 2))
    starts, ends, distances = dtw.search(query, series, 40, step=step, normalize=True)
    assert_array_equal(distances, np.sort(distances))
    assert (np.sort(starts)[1:] >= np.sort(ends)[:-1]).all()
    assert_array_equal(dtw.search(query, series, 3, step=step, normalize=True).ends, ends[:3])


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_search_paths_frames_match_align(instruction_set, rng, step, dtype):
    queries, series = (
        [rng.normal(size=(n, 3)).astype(dtype) for n in lengths]
        for lengths in (rng.integers(20, 30, 20), [3, 90, 95])
    )
    options = {"step": step, "penalty": 0.5 * (step in PENALTY_STEPS), "normalize": True}
    for i, j in (np.divmod(rng.permutation(60), 3), ([0], [1])):
        *matches, frames = dtw.search_paths(queries, series, i, j, **options)
        assert_array_equal(matches, dtw.search_pairs(queries, series, i, j, **options))
        for a, b, start, end, actual in zip(i, j, *matches[:2], frames, strict=True):
            expected = np.zeros(len(queries[a]))
            if end:
                path = dtw.align(queries[a], series[b][start:end], **options).path
                expected = start + path[np.searchsorted(path[:, 0], range(len(expected))), 1]
            assert_array_equal(actual, expected)


@pytest.mark.parametrize("step", PENALTY_STEPS)
def test_penalty_matches_reference(instruction_set, step):
    for query, series, distances in make_tied_cases(step, 0.5):
        actual = dtw.search(query, series, 30, step=step, penalty=0.5)
        assert_greedy_matches(actual, distances, 30)
        aligned = dtw.align(query, series, step=step, penalty=0.5)
        expected = reference.align(query, series, step, penalty=0.5)
        assert (aligned.distance, aligned.path.tolist()) == expected
        assert dtw.distance(query, series, step=step, penalty=0.5) == aligned.distance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 3}, "does not accept the option radius"),
        ({"penalty": -1}, "penalty must be a number from 0"),
        ({"penalty": np.nan}, "penalty must be a number from 0"),
        ({"penalty": 1, "step": "symmetric2"}, "penalty requires step"),
    ],
)
def test_search_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        dtw.search([1], [1, 2], **options)


def test_search_uses_constant_memory_and_exact_indices_past_2_to_the_24():
    series = np.zeros(2**24 + 100, np.float32)
    series[-9:-6] = query = np.array([1, 2, 3], np.float32)
    tracemalloc.start()
    actual = dtw.search(query, series, 3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (actual.starts[0], actual.ends[0]) == (len(series) - 9, len(series) - 6)
    assert peak < 200_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 2, 3], 0), "k must be"),
        (([1, 2], [1, np.nan, 3]), "series has NaN at frame 1"),
        ((np.ones((4, 2)), np.ones((2, 9))), "query has 2 features and series has 9"),
    ],
)
def test_search_rejects_invalid_input(arguments, message):
    with pytest.raises(InputError, match=message):
        dtw.search(*arguments)
