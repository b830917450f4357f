"""Error rates of dtw, gmm and aann, and the audio quality check, on real speech."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soxr

import pylsaspk
from pylsaspk import metrics
from tests import audio_signals
from tests.corpora import load_protocol
from tests.methods.audio.limits import compute_rate_limit

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


@cache
def enroll_corpus(corpus, method):
    lists = load_protocol(corpus)
    background = lists.get_paths(lists.background) or None
    return pylsaspk.enroll(lists.get_paths(lists.enroll), background, method=method)


def score_corpus(corpus, method, trials=slice(None), transform=lambda recording: recording):
    lists, models = load_protocol(corpus), enroll_corpus(corpus, method)
    ids, j = np.unique(np.array(lists.tests)[trials], return_inverse=True)
    i = np.array([models.names.index(name) for name in np.array(lists.models)[trials]])
    tests = models.prepare(
        [transform(audio_signals.read_recording(lists.files[id_])) for id_ in ids]
    )
    return models.score_pairs(tests, i, j)


def sample_target_trials(corpus):
    return np.flatnonzero(load_protocol(corpus).is_target)[::7]


@pytest.mark.parametrize(("corpus", "expected"), [("digits", 0.116), ("commands", 0.129)])
def test_dtw_eer_matches_independent_implementation(corpus, expected):
    scores, is_target = score_corpus(corpus, "dtw"), load_protocol(corpus).is_target
    assert metrics.eer(scores, is_target) == pytest.approx(expected, abs=0.01)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("corpus", "method", "documented_eer"),
    [("commands", "gmm", 0.038), ("digits", "aann", 0.021)],
)
@pytest.mark.slow
def test_gmm_and_aann_eer_is_within_sampling_error_of_documented_rate(
    corpus, method, documented_eer
):
    is_target = load_protocol(corpus).is_target
    limit = compute_rate_limit(documented_eer, is_target.sum())
    assert metrics.eer(score_corpus(corpus, method), is_target) <= limit


@pytest.mark.parametrize("corpus", ["digits", "commands"])
@pytest.mark.parametrize(
    ("method", "level", "max_shift_stds"),
    [("dtw", 0, 0), ("dtw", 3e-4, 0.6), ("passphrase", 0, 0), ("passphrase", 3e-4, 0.35)],
)
def test_leading_silence_shifts_score_less_than_within_speaker_std(
    rng, corpus, method, level, max_shift_stds
):
    def prepend_silence(recording):
        silence = rng.normal(0, level * np.abs(recording.samples).max(), rng.integers(9000))
        return replace(recording, samples=np.concatenate([silence, recording.samples]))

    lists = load_protocol(corpus)
    trials = np.flatnonzero(lists.is_target)[:100]
    original_scores, delayed_scores = (
        score_corpus(corpus, method, trials),
        score_corpus(corpus, method, trials, prepend_silence),
    )
    names = np.array(lists.models)[trials]
    within_speaker_std = np.mean([original_scores[names == name].std() for name in set(names)])
    assert np.abs(delayed_scores - original_scores).mean() <= max_shift_stds * within_speaker_std


@pytest.mark.parametrize(
    ("corpus", "seconds", "min_rejection_rate"),
    [
        ("digits", 0.05, 1),
        ("digits", 0.1, 0.95),
        ("commands", 0.1, 0.95),
    ],
)
def test_verify_rejects_short_fragments_as_unscorable(corpus, seconds, min_rejection_rate):
    lists, models = load_protocol(corpus), enroll_corpus(corpus, "dtw")
    fragments = [
        (
            lists.models[trial],
            audio_signals.crop_around_peak(
                audio_signals.read_recording(lists.files[lists.tests[trial]]), seconds
            ),
        )
        for trial in sample_target_trials(corpus)
    ]
    decisions = [models.verify(name, fragment, threshold=-np.inf) for name, fragment in fragments]
    assert np.mean([not decision for decision in decisions]) >= min_rejection_rate
    assert np.mean([decision.score == -np.inf for decision in decisions]) >= min_rejection_rate


def test_narrowband_tests_get_finite_scores_against_wideband_models():
    def downsample_recording(recording):
        return soxr.resample(recording.samples, 16000, 8000), 8000

    assert np.isfinite(
        score_corpus("commands", "dtw", sample_target_trials("commands"), downsample_recording)
    ).all()
