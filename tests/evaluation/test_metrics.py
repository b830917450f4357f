import numpy as np
import pytest
from sklearn.metrics import roc_curve

from pylsaspk import InputError, metrics
from pylsaspk.evaluation import histogram, logistic, roc
from tests.reference import metrics as reference

COSTS = [
    {"c_miss": 10, "c_fa": 1, "p_target": 0.01},
    {"c_miss": 1, "c_fa": 1, "p_target": 0.05},
    {"c_miss": 1, "c_fa": 2, "p_target": 0.9},
]


def make_edge_case_trials(seed):
    """Return a few trials with ties, infinities, from perfectly separated to reversed."""
    rng = np.random.default_rng(seed)
    is_target = np.append([True, False], rng.random(rng.integers(60)) < rng.random())
    scores = rng.normal(size=len(is_target)) + rng.choice([-2, 0, 1, 2, 9]) * is_target
    scores = scores.round(rng.choice([-1, 0, 1, 9]))
    for infinity in (-np.inf, np.inf):
        scores[rng.random(len(scores)) < rng.choice([0, 0, 0.1, 0.7])] = infinity
    return scores, is_target


@pytest.mark.parametrize("block_size", [3, roc.BLOCK_SIZE])
def test_metrics_match_reference_on_edge_cases(block_size, monkeypatch):
    monkeypatch.setattr(roc, "BLOCK_SIZE", block_size)
    for seed in range(150):
        trials, costs = make_edge_case_trials(seed), COSTS[seed % 3]
        for actual, expected in [
            (metrics.eer(*trials), reference.compute_hull_eer(*trials)),
            (metrics.eer(*trials, "interpolated"), reference.compute_interpolated_eer(*trials)),
            (metrics.min_dcf(*trials, **costs), reference.compute_min_dcf(*trials, **costs)),
            (metrics.actual_dcf(*trials, **costs), reference.compute_actual_dcf(*trials, **costs)),
            (metrics.cllr(*trials), reference.compute_cllr(*trials)),
            (metrics.min_cllr(*trials), reference.compute_min_cllr(*trials)),
        ]:
            assert actual == pytest.approx(expected, abs=1e-12), seed
        points = np.transpose(metrics.curve(*trials)[1:])
        np.testing.assert_allclose(points, reference.compute_operating_points(*trials), atol=1e-12)


def test_eer_methods_differ_on_a_concave_roc():
    trials = [1, 3, 0, 2], [1, 1, 0, 0]
    assert (metrics.eer(*trials), metrics.eer(*trials, "interpolated")) == (0.25, 0.5)


def test_thresholds_give_the_reported_error_rates(rng):
    is_target = rng.random(4000) < 0.2
    scores = rng.normal(size=4000) + 2 * is_target
    error_rates = reference.compute_error_rates(
        scores, is_target, metrics.min_dcf_threshold(scores, is_target)
    )
    assert reference.compute_dcf(*error_rates, **COSTS[0]) == pytest.approx(
        metrics.min_dcf(scores, is_target)
    )
    miss, accept = reference.compute_error_rates(
        scores, is_target, metrics.eer_threshold(scores, is_target)
    )
    assert 0 <= miss - accept < 0.002


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_false_accept_threshold_is_lowest_within_rate(dtype):
    scores = np.arange(100).astype(dtype)
    threshold = metrics.false_accept_threshold(scores, 0.29)
    assert (scores >= threshold).sum() == 29
    assert threshold == pytest.approx(70)
    assert metrics.false_accept_threshold(np.ones(100, dtype), 0.5) > 1
    with pytest.raises(InputError, match="at least 1,000 impostor trials"):
        metrics.false_accept_threshold(scores, 0.001)


def test_false_accept_threshold_rejects_unscorable_impostors():
    assert np.isfinite(metrics.false_accept_threshold(np.full(10, -np.inf), 0.5))


def test_curve_matches_scikit_learn_and_downsamples_to_a_subset(rng):
    is_target = rng.random(50_000) < 0.1
    scores = rng.normal(size=50_000) + is_target
    false_accepts, hits, _ = roc_curve(is_target, scores, drop_intermediate=False)
    full, downsampled = metrics.curve(scores, is_target), metrics.curve(scores, is_target, 500)
    np.testing.assert_allclose(full[1:], [1 - hits[::-1], false_accepts[::-1]], atol=1e-12)
    assert 250 < len(downsampled.misses) <= 502
    np.testing.assert_array_equal(
        downsampled, full.take(full.thresholds.searchsorted(downsampled.thresholds))
    )


def test_eer_accepts_strided_read_only_arrays_of_any_dtype(rng):
    labels = rng.integers(2, size=200)
    scores = rng.integers(20, size=200) + 5 * labels
    expected = reference.compute_hull_eer(scores, labels == 1)
    for dtype in (np.float16, np.float32, ">f8", np.uint8):
        strided = np.repeat(scores.astype(dtype), 2)[::2]
        strided.flags.writeable = False
        assert metrics.eer(strided, labels.astype(float)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([0, np.nan, 1], [0, 1, 1], r"scores\[1\] is NaN"),
        ([0, 1], [1, 1], "no non-target trial"),
        ([], [], "no target trial"),
        ([0, 1], [0, 1, 1], "shape"),
        ([0, 1], [0.3, 0.8], "pass the scores first"),
        ([0, 1], ["nontarget", "target"], "is 'nontarget'"),
        ([[0, 1]], [[0, 1]], "1-D"),
    ],
)
def test_metrics_reject_invalid_trials(scores, labels, message):
    for metric in (metrics.eer, metrics.min_dcf, metrics.cllr):
        with pytest.raises(InputError, match=message):
            metric(scores, labels)


@pytest.mark.parametrize("costs", [{"p_target": 1}, {"c_miss": 0}, {"c_fa": np.nan}])
def test_min_dcf_rejects_invalid_costs(costs):
    with pytest.raises(InputError, match=next(iter(costs))):
        metrics.min_dcf([0, 1], [0, 1], **costs)


@pytest.mark.parametrize("bin_count", [2, 16, histogram.BIN_COUNT])
def test_histogram_metrics_match_reference_on_edge_cases(bin_count, monkeypatch):
    monkeypatch.setattr(histogram, "MIN_SCORE_COUNT", 0)
    monkeypatch.setattr(histogram, "BIN_COUNT", bin_count)
    for seed in range(150):
        trials, costs = make_edge_case_trials(seed), COSTS[seed % 3]
        assert metrics.eer(*trials) == pytest.approx(reference.compute_hull_eer(*trials)), seed
        expected = reference.compute_min_dcf(*trials, **costs)
        assert metrics.min_dcf(*trials, **costs) == pytest.approx(expected), seed


@pytest.mark.parametrize("separation", [0, 2, 30])
@pytest.mark.parametrize(
    "transform",
    [np.float32, np.round, lambda s: np.exp(8 * s), lambda s: s + 1e12, lambda s: s * 1e-300],
)
def test_histogram_metrics_match_full_sort(separation, transform, rng):
    is_target = rng.random(2 * histogram.MIN_SCORE_COUNT) < 0.3
    scores = transform(rng.normal(size=len(is_target)) + separation * is_target)
    sorted_roc = metrics.Roc(scores, is_target)
    assert metrics.eer(scores, is_target) == pytest.approx(sorted_roc.eer(), abs=1e-14)
    assert metrics.min_dcf(scores, is_target) == pytest.approx(sorted_roc.min_dcf(metrics.Costs()))


def test_roc_sorts_correctly_with_several_workers(rng, monkeypatch):
    monkeypatch.setattr(roc, "BLOCK_SIZE", 8)
    scores, is_target = rng.normal(size=999).round(1), rng.random(999) < 0.3
    threaded_roc = metrics.Roc(scores, is_target, workers=3)
    np.testing.assert_array_equal(threaded_roc.nontargets, np.sort(scores[~is_target]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.01, 3, 100, 1e4])
def test_cllr_matches_logaddexp_on_several_blocks(rng, dtype, scale):
    is_target = rng.random(2 * logistic.CACHE_BLOCK_SIZE + 5001) < 0.3
    scores = (scale * (rng.normal(size=len(is_target)) + 2 * is_target - 1)).astype(dtype)
    scores[np.flatnonzero(~is_target)[:3]] = -np.inf
    losses = np.logaddexp(0, np.where(is_target, -scores, scores).astype(float))
    expected = (losses[is_target].mean() + losses[~is_target].mean()) / np.log(4)
    assert metrics.cllr(scores, is_target) == pytest.approx(expected, rel=1e-12)
    assert metrics.Roc(scores, is_target).cllr() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("search_width", [2, 5, 128])
def test_threshold_searches_match_linear_scan(search_width, monkeypatch):
    monkeypatch.setattr(roc, "_SEARCH_WIDTH", search_width)
    for seed in range(60):
        scores, is_target = make_edge_case_trials(seed)
        rates = {s: reference.compute_error_rates(scores, is_target, s) for s in scores}
        expected = min((s for s, (miss, far) in rates.items() if miss >= far), default=np.inf)
        assert metrics.eer_threshold(scores, is_target) == expected, seed
        if threshold := metrics.Roc(scores, is_target).false_accept_threshold(0.3):
            assert threshold == metrics.false_accept_threshold(scores[~is_target], 0.3), seed


def test_cllr_keeps_relative_accuracy_for_tiny_losses():
    assert metrics.cllr([50, -50], [1, 0]) == pytest.approx(
        np.exp(-50) / np.log(2), abs=0, rel=1e-12
    )
