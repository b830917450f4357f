import numpy as np
import pytest

from pylsaspk import metrics
from pylsaspk.evaluation import bootstrap
from tests.reference import metrics as reference

SPEAKER_COUNT = 60


@pytest.fixture
def trials(rng):
    """Trials with a per-speaker offset on the target scores and another on the non-targets."""
    models, tests = np.divmod(np.arange(SPEAKER_COUNT**2), SPEAKER_COUNT)
    models, tests = (
        np.append(side, np.repeat(np.arange(SPEAKER_COUNT), 9)) for side in (models, tests)
    )
    is_target = models == tests
    target_offsets, nontarget_offsets = rng.normal(size=(2, SPEAKER_COUNT))
    scores = rng.normal(size=len(models)) + np.where(
        is_target, 3 + target_offsets[models], nontarget_offsets[tests]
    )
    return bootstrap.Trials(scores, is_target, np.column_stack([models, tests]))


def compute_intervals(trials, seed=0, speaker_count=SPEAKER_COUNT, has_test_speakers=True):
    speaker_indices = np.arange(SPEAKER_COUNT) % speaker_count
    resampler = bootstrap.Bootstrap(
        speaker_indices, speaker_indices if has_test_speakers else None, seed
    )
    samples = resampler.sample_metrics([trials], metrics.Roc(*trials[:2]), [metrics.Costs()])
    return samples._make(map(bootstrap.compute_interval, samples))


@pytest.mark.parametrize("has_test_speakers", [True, False])
def test_bootstrap_interval_matches_materialized_resampling(trials, has_test_speakers, rng):
    sides = trials.pairs[:, 0], trials.pairs[:, int(has_test_speakers)]
    intervals = compute_intervals(trials, has_test_speakers=has_test_speakers)
    for actual, metric in zip(intervals, (metrics.eer, metrics.min_dcf), strict=True):
        expected = reference.compute_bootstrap_interval(metric, *trials[:2], *sides, 1000, rng)
        np.testing.assert_allclose(actual, expected, atol=0.1 * np.ptp(expected))


def test_bootstrap_interval_width_is_preserved_by_grouping_speakers(trials, monkeypatch):
    width = np.ptp(compute_intervals(trials).eer)
    monkeypatch.setattr(bootstrap, "MAX_GROUP_COUNT", 20)
    widths = [np.ptp(compute_intervals(trials, seed).eer) for seed in range(5)]
    assert np.mean(widths) == pytest.approx(width, rel=0.2)


def test_bootstrap_is_deterministic_for_a_seed(trials):
    assert (
        compute_intervals(trials) == compute_intervals(trials) != compute_intervals(trials, seed=1)
    )


def test_bootstrap_with_two_speakers_gives_no_interval(trials):
    assert compute_intervals(trials, speaker_count=2) == (None, None)
