"""Tests of `dtw.nearest` against the full matrix from `dtw.cdist`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk import InputError, dtw
from pylsaspk.kernels.dtw import neighbors, prefilter
from pylsaspk.kernels.dtw.batches import BatchSolver
from pylsaspk.kernels.dtw.options import validate_options
from pylsaspk.kernels.sequences import view_collections
from tests.reference.dtw import BANDS, METRICS, STEPS, compute_lb_keogh

parametrize_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture(params=[True, False], ids=["with_prefilter", "without_prefilter"])
def prefilter_mode(request, monkeypatch):
    """Force pruning on, and the prefilter on or off, regardless of the input size."""
    monkeypatch.setattr(neighbors, "_MIN_PAIR_WORK", 0)
    monkeypatch.setattr(neighbors, "_MAX_NEIGHBOR_FRACTION", 0.25)
    monkeypatch.setattr(neighbors, "_MIN_WORK_TO_PREFILTER", 0)
    for name in "_MIN_CELLS_PER_CONVERTED_FRAME", "_MIN_CELLS_PER_DOWNSAMPLED_FRAME":
        monkeypatch.setattr(neighbors, name, 0 if request.param else np.inf)


def assert_matches_cdist(queries, references, k, workers=1, **options):
    matrix = dtw.cdist(queries, references, workers=1, **options)
    expected = matrix.argsort(kind="stable")[:, :k]
    actual = dtw.nearest(queries, references, k, workers=workers, **options)
    assert_array_equal(actual.indices, expected, strict=True)
    assert_array_equal(actual.distances, np.take_along_axis(matrix, expected, 1), strict=True)


def make_random_walks(rng, lengths, features, dtype=np.float64):
    return [rng.normal(size=(n, features)).cumsum(axis=0).astype(dtype) for n in lengths]


@parametrize_dtype
@pytest.mark.parametrize("step", STEPS)
def test_nearest_matches_cdist_for_random_options(
    instruction_set, prefilter_mode, rng, step, dtype
):
    for metric in METRICS * 3:
        features, (low, high) = rng.choice([1, 1, 4]), [(1, 9), (30, 31), (20, 45)][rng.integers(3)]
        options = {"step": step, "metric": metric, "normalize": rng.random() < 0.5}
        options |= {"radius": rng.choice([None, 0, 2, 9]), "band": rng.choice(BANDS)}
        if rng.random() < 0.3:
            options["weights"] = rng.uniform(0, 3, features)
        if step in ("symmetric1", "asymmetric") and rng.random() < 0.3:
            options["penalty"] = 0.7
        series = make_random_walks(rng, rng.integers(low, high, 96), features, dtype)
        assert_matches_cdist(series[:6], series[6:], rng.choice([1, 2, 20]), **options)


@parametrize_dtype
@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("step", ["symmetric1", "symmetric2", "asymmetric", "symmetricP1"])
def test_nearest_breaks_ties_by_lower_index(
    instruction_set, prefilter_mode, rng, step, features, dtype
):
    series = [rng.integers(0, 2, (n, features)).astype(dtype) for n in rng.integers(7, 12, 150)]
    for normalize in (False, True):
        assert_matches_cdist(series[:9], series, 3, step=step, normalize=normalize)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e7), (1e-170, 0), (1e100, 0)])
def test_nearest_resolves_ties_below_float32_precision(
    instruction_set, prefilter_mode, rng, metric, scale, offset
):
    for features in (1, 3):
        base, other = make_random_walks(rng, [40, 40], features)
        noise = rng.normal(size=(80, 40, features)) * 10.0 ** rng.integers(-12, -5, (80, 1, 1))
        queries, references = (x * scale + offset for x in (np.stack([base, other]), base + noise))
        assert_matches_cdist(queries, references, 3, metric=metric, radius=5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("normalize", [False, True])
def test_float32_prefilter_stays_within_error_bound(instruction_set, rng, metric, normalize):
    """Distances near zero test the absolute term, and large ones the relative term."""
    base = rng.uniform(-1, 1, (200, 5))
    xs = base + rng.normal(size=(12, 200, 5)) * 10.0 ** np.arange(-12, 0)[:, None, None]
    xs[0, 0], xs[0, 1] = 0, 1
    xs = xs.clip(-1, 1)  # so that the prefilter does not rescale
    options = {"metric": metric, "normalize": normalize}
    exact = BatchSolver(*view_collections(xs, xs, ("xs", "ys")), validate_options(**options), 1)
    float32_solver, factor, margin = prefilter.build_float32_prefilter(exact, options)
    exact_distances, approximate_distances = exact.compute_matrix(), float32_solver.compute_matrix()
    assert (exact_distances != approximate_distances).any()
    assert (
        np.maximum(exact_distances, approximate_distances)
        <= np.minimum(exact_distances, approximate_distances) * factor**0.5 + margin / 2
    ).all()
    assert factor < 1.001


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("queries", [1, 7])
def test_nearest_is_independent_of_tiles_and_workers(
    prefilter_mode, rng, monkeypatch, workers, queries
):
    series = [x.round() for x in make_random_walks(rng, rng.integers(8, 20, 130), 1)]
    monkeypatch.setattr(neighbors, "PAIRS_PER_BLOCK", 64)
    for k in (1, 5, 130):
        assert_matches_cdist(series[:queries], series, k, workers)


def test_nearest_of_short_series_without_pruning_matches_cdist(instruction_set, rng):
    series = np.round(make_random_walks(rng, [6] * 420, 1), 1)
    for k in (1, 90):
        assert_matches_cdist(series[:20], series[20:], k)


def test_nearest_ranks_references_without_path_last(prefilter_mode, rng):
    references = make_random_walks(rng, [50] * 40 + [10, 11] + [50] * 40, 2)
    actual = dtw.nearest(make_random_walks(rng, [10], 2), references, 4, step="symmetricP1")
    assert sorted(actual.indices[0, :2]) == [40, 41]
    assert actual.indices[0, 2:].tolist() == [0, 1]
    assert np.isinf(actual.distances[0, 2:]).all()


def test_nearest_handles_no_queries_and_rejects_invalid_references():
    assert dtw.nearest([], [[1, 2], [3]], 2).indices.shape == (0, 2)
    with pytest.raises(InputError, match="k is 3, but there are only 2 references"):
        dtw.nearest([[1]], [[1, 2], [3]], 3)
    with pytest.raises(InputError, match=r"references\[1\] has NaN"):
        dtw.nearest([[1]], [[1, 2], [np.nan]])


@parametrize_dtype
@pytest.mark.parametrize("step", ["symmetric1", "symmetric2"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_lower_bounds_match_reference_and_never_exceed_distance(
    instruction_set, rng, metric, step, dtype
):
    for length, features, radius in [(1, 2, 1), (20, 1, 0), (30, 1, 5), (25, 3, 2), (9, 3, 40)]:
        xs = np.array(make_random_walks(rng, [length] * 19, features, dtype))
        options = validate_options(metric, step, radius)
        solver = BatchSolver(*view_collections(xs, xs[1:], ("xs", "ys")), options, 1)
        bounds = solver.compute_lower_bounds()
        assert (bounds <= solver.compute_matrix()).all()
        expected = [compute_lb_keogh(x, xs[-1], radius, step, metric) for x in xs]
        assert_allclose(bounds[:, -1], expected, rtol=1e-3, atol=1e-30)


@parametrize_dtype
@pytest.mark.parametrize("step", ["symmetric1", "symmetric2"])
def test_nearest_with_lower_bounds_matches_cdist(instruction_set, prefilter_mode, rng, step, dtype):
    """Rounded values give ties, and radius 0 makes the bound almost equal to the distance."""
    for features, radius, k in [(1, 0, 1), (1, 3, 5), (3, 2, 2), (1, 50, 20)]:
        series = np.round(make_random_walks(rng, [24] * 140, features, dtype))
        for options in ({}, {"metric": "sqeuclidean", "normalize": True}):
            assert_matches_cdist(series[:9], series[5:], k, radius=radius, step=step, **options)


def test_nearest_with_blocked_cosine_costs_matches_cdist(instruction_set, prefilter_mode, rng):
    series = make_random_walks(rng, rng.integers(66, 75, 50), 16)
    queries = [x + rng.normal(size=x.shape) for x in series[:3]]
    for radius in (None, 6):
        assert_matches_cdist(queries, series, 1, metric="cosine", radius=radius)
