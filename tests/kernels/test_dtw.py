"""Tests of the DTW functions against the slow reference implementation."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk import DataWarning, dtw
from pylsaspk.kernels.dtw import batches as dtw_batches
from tests.reference import dtw as reference
from tests.reference.dtw import BANDS, METRICS, STEPS

BAND_OPTIONS = [(None, "widened"), *((radius, band) for band in BANDS for radius in (0, 1, 5))]
TOLERANCE = {np.float64: 1e-12, np.float32: 2e-5}
parametrize_dtype = pytest.mark.parametrize("dtype", TOLERANCE)


def make_sequences(rng, lengths, features, dtype=np.float64):
    return [rng.normal(size=(length, features)).astype(dtype) for length in lengths]


@cache
def make_tied_cases(step, radius, band):
    """Use small integers, so that both dtypes are exact and ties are frequent."""
    rng = np.random.default_rng(1)
    sizes = [(1, 1), (1, 2), (2, 1), (1, 9), (9, 1), (2, 2), (3, 5), (4, 4), (3, 70), (70, 68)]
    sizes += [(33, 40), *rng.integers(9, 18, (32, 2))]
    xs, ys = ([rng.integers(0, 4, (n, 2)) for n in side] for side in zip(*sizes, strict=True))
    options = {"step": step, "radius": radius, "band": band, "metric": "cityblock"}
    cases = list(zip(xs, ys, strict=True))
    aligned = [reference.align(x, y, **options) for x, y in cases]
    return xs, ys, options, aligned, [reference.warp(x, y, **options) for x, y in cases]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"step": "symmetric1"}, 7),
        ({"step": "symmetric1", "metric": "sqeuclidean"}, 11),
        ({}, 12),
        ({"normalize": True}, 1.2),
        ({"step": "symmetricP1"}, 16),
        ({"step": "asymmetric"}, 6),
        ({"step": "asymmetric", "normalize": True}, 1.5),
        ({"step": "symmetricP2"}, np.inf),
    ],
)
def test_distance_matches_worked_example(options, expected):
    assert dtw.distance([0, 3, 1, 4], [1, 0, 5, 2, 2, 6], **options) == expected


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_all_functions_match_reference_for_each_step_and_band(instruction_set, step, dtype):
    for radius, band in BAND_OPTIONS:
        xs, ys, options, aligned, warped = make_tied_cases(step, radius, band)
        xs, ys = ([frames.astype(dtype) for frames in side] for side in (xs, ys))
        for x, y, (distance, path) in zip(xs, ys, aligned, strict=True):
            actual = dtw.align(x, y, **options)
            assert (actual.distance, actual.path.tolist()) == (distance, path)
            assert dtw.distance(x, y, **options) == distance
        k = np.arange(len(xs))
        distances = [distance for distance, _ in aligned]
        assert_array_equal(dtw.pairs(xs, ys, k, k, **options), distances)
        batch = dtw.warp(xs, ys, k, k, **options)
        assert_array_equal(batch.distances, distances)
        expected = [
            0 * y if frames is None else frames for y, frames in zip(ys, warped, strict=True)
        ]
        assert_allclose(batch.frames.values, np.concatenate(expected), rtol=1e-6)


@parametrize_dtype
@pytest.mark.parametrize("metric", METRICS)
def test_distance_matches_reference_for_each_metric_and_feature_count(
    instruction_set, rng, metric, dtype
):
    for features in [*range(1, 18), 39]:
        x, y = make_sequences(rng, rng.integers(2, 10, 2), features, dtype)
        x[1] = 0
        for weights in (None, rng.uniform(0, 3, features)):
            expected, _ = reference.align(x, y, metric=metric, weights=weights)
            actual = dtw.distance(x, y, metric=metric, weights=weights)
            assert actual == pytest.approx(expected, rel=TOLERANCE[dtype])


@parametrize_dtype
@pytest.mark.parametrize("features", [1, 5, 39])
def test_batch_functions_are_bit_identical_to_distance(instruction_set, rng, features, dtype):
    for step in STEPS:
        for metric in METRICS:
            radius, band = (
                BAND_OPTIONS[rng.integers(len(BAND_OPTIONS))]
                if rng.random() < 0.7
                else BAND_OPTIONS[0]
            )
            weights = rng.uniform(0, 2, features) if rng.random() < 0.5 else None
            options = {"step": step, "metric": metric, "radius": radius, "band": band}
            options |= {"weights": weights, "normalize": rng.random() < 0.5}
            xs = make_sequences(rng, [1, 150, *rng.integers(55, 80, 17)], features, dtype)
            single_results = np.array(
                [[dtw.distance(x, y, **options) for y in xs] for x in xs], dtype
            )
            assert_array_equal(dtw.cdist(xs, **options), single_results, strict=True)
            assert_array_equal(dtw.cdist(xs[:3], xs, **options), single_results[:3])
            i, j = rng.integers(len(xs), size=(2, 70))
            assert_array_equal(dtw.pairs(xs, xs, i, j, **options), single_results[i, j])
            assert_array_equal(dtw.warp(xs, xs, i, j, **options).distances, single_results[i, j])


@parametrize_dtype
def test_batch_functions_match_distance_with_partial_lane_groups(instruction_set, rng, dtype):
    xs = make_sequences(rng, rng.integers(5, 9, 34), 3, dtype)
    single_results = np.array([[dtw.distance(x, y) for y in xs] for x in xs], dtype)
    for count in range(len(xs)):
        k = np.arange(count)
        assert_array_equal(dtw.pairs(xs, xs, k, k[::-1]), single_results[k, k[::-1]])
        assert_array_equal(dtw.cdist(xs[:count]), single_results[:count, :count])
        assert_array_equal(dtw.cdist(xs[:2], xs[:count]), single_results[:2, :count])


@parametrize_dtype
@pytest.mark.parametrize("step", ["symmetric1", "symmetric2"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_univariate_batches_are_bit_identical_to_align(instruction_set, rng, metric, step, dtype):
    for lengths in ([1, 2, 3, 4, 5] * 4, [24] * 20, rng.integers(33, 42, 20)):
        xs = make_sequences(rng, lengths, 1, dtype)
        for radius, band in [(None, "widened"), *((r, b) for r in (0, 1, 2, 7) for b in BANDS[:2])]:
            options = {"metric": metric, "step": step, "radius": radius, "band": band}
            single_results = np.array(
                [[dtw.align(x, y, **options).distance for y in xs] for x in xs[:5]]
            )
            assert_array_equal(dtw.cdist(xs[:5], xs, **options), single_results)
            i, j = np.divmod(rng.permutation(100), 20)
            assert_array_equal(dtw.pairs(xs, xs, i, j, **options), single_results[i, j])


@pytest.mark.parametrize("workers", [1, 3])
def test_results_are_independent_of_chunk_size_and_workers(rng, monkeypatch, workers):
    xs = make_sequences(rng, rng.integers(1, 30, 45), 4)
    i, j = rng.integers(len(xs), size=(2, 999))
    matrix, warped = dtw.cdist(xs, list(xs), workers=1), dtw.warp(xs, xs, i, j, workers=1)
    monkeypatch.setattr(dtw_batches, "PAIRS_PER_BLOCK", 100)
    monkeypatch.setattr(dtw_batches, "_MAX_WORK_PER_CHUNK", 1e5)
    assert_array_equal(dtw.cdist(xs, workers=workers), matrix)
    assert_array_equal(dtw.cdist(xs, xs[:20], workers=workers), matrix[:, :20])
    assert_array_equal(dtw.pairs(xs, xs, i, j, workers=workers), matrix[i, j])
    assert_array_equal(dtw.warp(xs, xs, i, j, workers=workers).frames.values, warped.frames.values)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**18), (np.float64, 2.0**47)])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_cdist_keeps_accuracy_with_large_offset(rng, metric, dtype, offset):
    xs = (rng.integers(0, 64, (20, 30, 7)) / 16).astype(dtype)
    assert_array_equal(dtw.cdist(xs + offset, metric=metric), dtw.cdist(xs, metric=metric))
    weights = rng.uniform(0, 2, 7)
    centered, shifted = (dtw.cdist(v, metric=metric, weights=weights) for v in (xs, xs + offset))
    assert_allclose(shifted, centered, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weighted_batches_match_distance_with_per_pair_offsets(instruction_set, rng, dtype):
    offsets = rng.choice([0, 1e5, -1e5], (40, 1, 1)) * [1, 0, 0]
    xs = (rng.normal(size=(40, 21, 3)) + offsets).astype(dtype)
    weights = [0.3, 1.7, 0]
    single_results = np.array([[dtw.distance(x, y, weights=weights) for y in xs] for x in xs])
    i, j = rng.integers(40, size=(2, 300))
    assert_array_equal(dtw.cdist(xs, weights=weights), single_results)
    assert_array_equal(dtw.cdist(xs, xs.copy(), weights=weights), single_results)
    assert_array_equal(dtw.pairs(xs, xs, i, j, weights=weights), single_results[i, j])
    expected = [reference.align(xs[0], y, weights=weights)[0] for y in xs.astype(np.float64)]
    assert_allclose(single_results[0], expected, rtol=1e-6)


def test_weighted_distance_keeps_accuracy_with_shared_outlier(rng):
    xs = rng.normal(size=(2, 20, 3)).astype(np.float32)
    xs[:, 0] = -1e10
    expected, _ = reference.align(*xs.astype(np.float64), weights=[1, 2, 3])
    assert_allclose(dtw.distance(*xs, weights=[1, 2, 3]), expected, rtol=1e-6)


@pytest.mark.parametrize("step", ["symmetric1", "symmetric2"])
@pytest.mark.parametrize("radius", [None, 2])
def test_distance_matches_align_for_very_unequal_lengths(instruction_set, rng, step, radius):
    x, y = rng.normal(size=(5, 3)), rng.normal(size=(700, 3))
    options = {"step": step, "radius": radius, "weights": [1, 2, 3], "normalize": True}
    assert dtw.distance(x, y, **options) == dtw.align(x, y, **options).distance


def test_align_finds_banded_path_of_million_frames(rng):
    x = rng.normal(size=1_000_000)
    actual = dtw.align(x, np.insert(x, 500, x[500]), radius=3)
    assert actual.distance == 0
    assert actual.path[[499, 501, -1]].tolist() == [[499, 499], [500, 501], [999_999, 1_000_000]]


@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize("step", STEPS)
def test_template_matches_reference(rng, passes, step):
    utterances, options = (
        make_sequences(rng, [12, 10, 15, 11], 3),
        {"weights": [1, 2, 0.5], "step": step},
    )
    expected = reference.compute_template(utterances, passes, **options)
    assert_allclose(dtw.template(utterances, passes=passes, **options), expected, atol=1e-12)


@pytest.mark.parametrize("step", STEPS)
def test_template_iterations_never_increase_cost(rng, step):
    utterances = [
        utterance.cumsum(axis=0) for utterance in make_sequences(rng, rng.integers(30, 38, 9), 2)
    ]
    options = {"metric": "sqeuclidean", "step": step}
    averages = [dtw.template(utterances, passes=passes, **options) for passes in range(2, 9)]
    costs = dtw.cdist(utterances, averages, **options).sum(axis=0)
    assert (np.diff(costs) <= 1e-9).all()
    assert costs[-1] < costs[0]


@pytest.mark.parametrize("passes", [1, 3])
def test_template_is_independent_of_input_order(rng, passes):
    utterances = make_sequences(rng, [10, 10, 10, 10, 12], 3)
    for _ in range(5):
        shuffled = [utterances[k] for k in rng.permutation(5)]
        assert_array_equal(
            dtw.template(shuffled, passes=passes), dtw.template(utterances, passes=passes)
        )


@pytest.mark.parametrize("passes", [1, 3])
def test_template_excludes_sequence_without_path_and_warns(rng, passes):
    utterances = make_sequences(rng, [10, 50, 11], 3)
    with pytest.warns(DataWarning, match="sequences at indices '1' of takes"):
        actual = dtw.template(utterances, passes=passes, step="symmetricP1")
    assert_array_equal(actual, dtw.template(utterances[::2], passes=passes, step="symmetricP1"))


def test_cosine_distance_is_invariant_to_tiny_scale(rng):
    x, y = make_sequences(rng, [9, 12], 5, np.float32)
    assert dtw.distance(x * 2.0**-100, y, metric="cosine") == dtw.distance(x, y, metric="cosine")


@pytest.mark.parametrize("step", ["asymmetric", "symmetricP05", "symmetricP1", "symmetricP2"])
def test_distance_matches_reference_at_slope_limits(instruction_set, step):
    """The kernel skips unreachable cells; these optimal paths are adjacent to them."""
    for n in (13, 38):
        xs, ys, expected = make_slope_limit_cases(step, n)
        k = np.arange(len(xs))
        assert_array_equal(dtw.pairs(xs, ys, k, k, step=step), expected)
        assert [dtw.distance(x, y, step=step) for x, y in zip(xs, ys, strict=True)] == expected


@cache
def make_slope_limit_cases(step, n):
    limits = {round((n - 1) * slope) for slope in (1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3)}
    lengths = [limit + extra for limit in limits for extra in (0, 1, 2)]
    # A rising or falling ramp forces the path to the minimum or maximum slope.
    ys = [ramp for m in lengths for ramp in (np.arange(m), np.arange(m)[::-1])]
    xs = [np.zeros(n)] * len(ys)
    return xs, ys, [reference.align(x, y, step)[0] for x, y in zip(xs, ys, strict=True)]


@parametrize_dtype
@pytest.mark.parametrize("features", [16, 300])
def test_blocked_cosine_costs_are_bit_identical_to_distance(instruction_set, rng, features, dtype):
    """The lengths span several blocks of rows and several sweeps of columns."""
    xs = make_sequences(rng, [1, 64, 135], features, dtype)
    ys = make_sequences(rng, rng.integers(134, 137, 16), features, dtype)
    i, j = np.divmod(np.arange(48), 16)
    for options in (
        {"weights": rng.uniform(0, 2, features)},
        {"radius": 5},
        {"radius": 7, "band": "slanted", "step": "symmetricP05"},
    ):
        options["metric"] = "cosine"
        expected = np.array([[dtw.distance(x, y, **options) for y in ys] for x in xs], dtype)
        assert_array_equal(dtw.cdist(xs, ys, **options), expected)
    assert_array_equal(dtw.warp(xs, ys, i, j, **options).distances, expected.ravel())


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_pruning_with_upper_bounds_changes_no_distance_or_path(instruction_set, rng, step, dtype):
    """A single long pair of similar sequences is pruned; a full lane group of copies is not."""
    zeros = np.zeros(16, int)
    for length_ratio, max_shift, noise, options in [
        (1, 0, 0, {}),
        (1, 4, 0.1, {"metric": "sqeuclidean", "normalize": True}),
        (0.9, 60, 0.1, {}),
        (1.1, 9, 1, {"radius": 400, "band": "slanted"}),
    ]:
        x = rng.normal(size=1400).cumsum().round()
        times = np.linspace(0, len(x) - 1, round(len(x) * length_ratio))
        y = np.interp(times + max_shift * np.sin(times / 100), range(len(x)), x)
        x, y = x.astype(dtype), (y + noise * rng.normal(size=len(y))).round().astype(dtype)
        options["step"] = step
        expected = dtw.pairs([x], [y], zeros, zeros, **options)[0]
        distance, path = dtw.align(x, y, **options)
        assert dtw.distance(x, y, **options) == distance == expected
        assert path[[0, -1]].tolist() == [[0, 0], [len(x) - 1, len(y) - 1]]
        if step == "symmetric1" and "metric" not in options:
            assert abs(x[path[:, 0]] - y[path[:, 1]]).sum() == distance
