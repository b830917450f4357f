"""Tests of DTW against other libraries, on random arrays and on real utterances."""

import dtw as dtw_python
import numpy as np
import pytest
import soundfile
from dtaidistance import dtw as dtaidistance
from dtaidistance import dtw_ndim
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk import dtw
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from tests.corpora import get_data_directory, load_protocol
from tests.reference import dtw as reference
from tests.reference.dtw import BANDS, METRICS, STEPS

SQUARED_OPTIONS = {"metric": "sqeuclidean", "step": "symmetric1"}


@pytest.fixture(scope="module", params=["random", "digits", "commands"])
def utterances(request):
    rng = np.random.default_rng(2)
    if request.param == "random":
        return [rng.normal(size=(length, 5)) for length in (2, 17, 30, 33, 41, 50, 90, 140)]
    paths = rng.choice(list(load_protocol(request.param).files.values()), 8, replace=False)
    return list(Cepstra().extract([Recording(*soundfile.read(path)) for path in paths])["frames"])


def run_dtw_python(x, y, step, metric="euclidean", radius=None, band=None):
    def window(i, j, **_):
        cells = np.vectorize(lambda i, j: reference.is_in_band(i, j, len(x), len(y), radius, band))
        return cells(i, j)

    try:
        actual = dtw_python.dtw(x, y, metric, step, window_type=None if radius is None else window)
    except ValueError as error:
        if "No warping path" not in str(error):
            raise
        return np.inf, np.empty((0, 2))
    return actual.distance, np.column_stack([actual.index1, actual.index2])


@pytest.mark.parametrize("step", STEPS)
def test_align_matches_dtw_python(utterances, step):
    cases = [{"metric": metric} for metric in METRICS]
    cases += [{"radius": 4, "band": band} for band in BANDS]
    for case, x, y in zip(cases, utterances, utterances[1:], strict=False):
        distance, path = run_dtw_python(x, y, step, **case)
        actual = dtw.align(x, y, step=step, **case)
        assert actual.distance == pytest.approx(distance, rel=1e-12)
        assert_array_equal(actual.path, path)


@pytest.mark.parametrize("step", ["asymmetric", "symmetricP05", "symmetricP1", "symmetricP2"])
def test_distance_matches_dtw_python_in_narrow_slanted_band(rng, step):
    for n, m in rng.integers(8, 20, (20, 2)):
        x, y = rng.normal(size=(n, 2)), rng.normal(size=(m, 2))
        distance, _ = run_dtw_python(x, y, step, radius=1, band="slanted")
        assert dtw.distance(x, y, step=step, radius=1, band="slanted") == pytest.approx(distance)


@pytest.mark.parametrize("radius", [None, 0, 7])
def test_cdist_matches_dtaidistance(instruction_set, utterances, radius):
    window = None if radius is None else radius + 1
    roots = [[dtw_ndim.distance_fast(x, y, window) for y in utterances] for x in utterances]
    options = {**SQUARED_OPTIONS, "radius": radius}
    assert_allclose(dtw.cdist(utterances, **options), np.square(roots), rtol=1e-12)
    utterances_float32 = [x.astype(np.float32) for x in utterances]
    assert_allclose(dtw.cdist(utterances_float32, **options), np.square(roots), rtol=1e-5)


def test_align_breaks_ties_like_other_libraries(rng, interpreted_peers):
    from librosa.sequence import dtw as librosa_dtw
    from tslearn.metrics import dtw_path

    asymmetric_tie_count = 0
    for lengths in rng.integers(4, 14, (100, 2)):
        x, y = (rng.integers(0, 3, length).astype(float) for length in lengths)
        path, swapped = (
            dtw.align(x, y, **SQUARED_OPTIONS).path,
            dtw.align(y, x, **SQUARED_OPTIONS).path[:, ::-1],
        )
        asymmetric_tie_count += not np.array_equal(path, swapped)
        assert_array_equal(path, dtw_path(x, y)[0])
        assert_array_equal(path, dtaidistance.warping_path(x, y))
        assert_array_equal(swapped, dtaidistance.warping_path_fast(x, y))
        assert_array_equal(swapped, librosa_dtw(x[None], y[None], metric="sqeuclidean")[1][::-1])
        assert_array_equal(dtw.align(y, x).path[:, ::-1], run_dtw_python(x, y, "symmetric2")[1])
    assert asymmetric_tie_count


def test_penalty_equals_squared_dtaidistance_penalty(rng):
    x, y = rng.normal(size=30), rng.normal(size=41)
    root = dtaidistance.distance_fast(x, y, penalty=0.7, use_pruning=False)
    assert dtw.distance(x, y, penalty=0.7**2, **SQUARED_OPTIONS) == pytest.approx(root**2)


def test_search_matches_tslearn_and_dtw_python(utterances, interpreted_peers):
    from tslearn.metrics import dtw_subsequence_path

    query, series = utterances[1], np.concatenate(utterances[2:])
    path, root = dtw_subsequence_path(query, series)
    actual = np.ravel(dtw.search(query, series, **SQUARED_OPTIONS))
    assert_allclose(actual, [path[0][1], path[-1][1] + 1, root**2])
    expected = dtw_python.dtw(
        query, series, step_pattern="asymmetric", open_begin=True, open_end=True
    )
    actual = np.ravel(dtw.search(query, series, step="asymmetric", normalize=True))
    assert_allclose(
        actual, [expected.index2[0], expected.index2[-1] + 1, expected.normalizedDistance]
    )


@pytest.mark.parametrize("passes", [2, 10])
def test_template_matches_tslearn_barycenter(rng, passes, interpreted_peers):
    from tslearn.barycenters import dtw_barycenter_averaging

    utterances = [rng.normal(size=(length, 2)).cumsum(axis=0) for length in range(30, 37)]
    expected = dtw_barycenter_averaging(
        utterances, init_barycenter=utterances[3], max_iter=passes, tol=0
    )
    assert_allclose(
        dtw.template(utterances, passes=passes, **SQUARED_OPTIONS), expected, atol=1e-12
    )


def test_weighted_warp_matches_reference(utterances):
    weights = 1 / np.concatenate(utterances).var(axis=0)
    k = np.arange(len(utterances))
    warped = dtw.warp(utterances, utterances, k, k[::-1], weights=weights).frames
    for x, y, actual in zip(utterances, utterances[::-1], warped, strict=True):
        assert_allclose(actual, reference.warp(x, y, weights=weights), atol=1e-12)


# From the UCR archive's DataSummary.csv (Dau and others, 2018): the error rates with no warping,
# with the learned window, which is a percentage of the length, and with any warping.
@pytest.mark.parametrize(
    ("name", "window", "published"),
    [
        ("Adiac", 3, [0.3887, 0.3913, 0.3964]),
        ("CricketX", 10, [0.4231, 0.2282, 0.2462]),
        ("FiftyWords", 6, [0.3692, 0.2418, 0.3099]),
        ("MedicalImages", 20, [0.3158, 0.2526, 0.2632]),
    ],
)
def test_nearest_reproduces_published_ucr_error_rates(name, window, published):
    data = np.load(get_data_directory("series") / f"{name}.npz")
    rates = []
    for radius in (0, np.ceil(window * data["train"].shape[1] / 100), None):
        options = {**SQUARED_OPTIONS, "radius": radius}
        actual = dtw.nearest(data["test"], data["train"], **options).indices[:, 0]
        rates.append(round(np.mean(data["train_labels"][actual] != data["test_labels"]), 4))
    assert rates == published
