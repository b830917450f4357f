"""Reasons, domain mismatch and likelihood ratios for synthetic transcripts and recordings."""

import re
from functools import cache

import numpy as np
import pytest
from scipy import stats

import pylsaspk
from pylsaspk import DataWarning
from pylsaspk.core.utterances import Recording
from pylsaspk.decision.thresholds import compute_thresholds
from tests import audio_signals
from tests.synthetic import enroll_ignoring_warnings, make_corpus


@cache
def get_background(kind, method):
    return pylsaspk.fit_background(make_corpus(kind, background_count=30).background, method)


def enroll_lone_speaker(kind, method):
    return enroll_ignoring_warnings(
        {"ann": make_corpus(kind).speakers["ann"]}, get_background(kind, method)
    )


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (
            lambda text: text + "\nThis call was monitored for quality assurance purposes" * 3,
            "(share more rare|repeat more)",
        ),
        (lambda text: "\n".join(text.splitlines()[:8]), "shorter"),
        (lambda text: text.replace("\n", " "), "broken into lines"),
        (lambda text: re.sub(r"\b(the|I|a|and|to) ", "", text), "lack"),
    ],
)
def test_enroll_warns_how_texts_differ_from_background(change, difference):
    texts = [*map(change, make_corpus("text").speakers["ann"])]
    with pytest.warns(DataWarning, match=f"accept nobody.*{difference}"):
        models = pylsaspk.enroll({"ann": texts}, get_background("text", "bigram"))
    assert not models.verify("ann", change(make_corpus("text").tests[0]))


def test_llr_shrinks_with_text_length():
    corpus = make_corpus("text", background_count=30)
    models = enroll_ignoring_warnings(corpus.speakers, get_background("text", "idiolect"))
    mean_llrs = []
    for lines in 100, 10, 3:
        tests = ["\n".join(text.splitlines()[:lines]) for text in corpus.tests]
        llrs = np.array([[models.llr(name, test) for test in tests] for name in models.names])
        is_target = np.repeat(np.eye(4, dtype=bool), 2, axis=1)
        mean_llrs.append((llrs[is_target].mean(), -llrs[~is_target].mean()))
    assert min(mean_llrs[0]) > 0
    assert sum(mean_llrs[0]) > sum(mean_llrs[1]) > abs(sum(mean_llrs[2]))
    assert models.llr("ann", "") == 0


def test_rejection_reason_names_test_quality(rng):
    models, (samples, rate) = (
        enroll_lone_speaker("audio", "passphrase"),
        make_corpus("audio").tests[2],
    )
    noisy = audio_signals.add_noise(rng, Recording(samples, rate), 3, "white", 0.2)
    middle = len(samples) // 2
    for item, hint in [
        ((samples, rate), "below the threshold$"),
        (noisy, "too noisy"),
        ((samples[middle - rate // 8 : middle + rate // 8], rate), "too short"),
        ((np.tile(samples, 4), rate), "too long"),
    ]:
        reason = models.verify("ann", item, threshold=np.finfo(float).max).reason
        assert hint in reason + "$"


@pytest.mark.parametrize("method", ["passphrase", "dtw", "svd", "gmm"])
def test_verify_rejects_noise_and_tones(rng, method):
    models = enroll_ignoring_warnings(
        make_corpus("audio", background_count=30).background, method=method
    )
    rate = make_corpus("audio").tests[0][1]
    noises = [
        audio_signals.make_noise(rng, rate, color) * np.hanning(rate)
        for color in audio_signals.NOISE_EXPONENTS
    ]
    non_speech = [
        (samples, rate)
        for samples in (*noises, *audio_signals.make_tones(rng, rate, rate).values())
    ]
    i, j = np.divmod(np.arange(len(models) * len(non_speech)), len(non_speech))
    tests = models.prepare(non_speech)
    scores = models.score_pairs(tests, i, j)
    assert np.isfinite(scores).mean() > 0.8
    limits = compute_thresholds(models.snapshot, models.snapshot.enrolled, 0.01, i, tests, j)
    assert np.count_nonzero(scores >= limits) <= stats.binom.ppf(0.999, len(scores), 0.01)
