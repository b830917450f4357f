"""The methods dtw, gmm and aann: reference scores, option checks and word selection."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pylsaspk
from pylsaspk import dtw
from pylsaspk.core.errors import DataWarning, InputError
from pylsaspk.core.utterances import Word
from pylsaspk.methods.audio.aann import Aann
from pylsaspk.methods.audio.gmm import Gmm
from pylsaspk.methods.base import SpeakerFeatures
from tests import audio_signals
from tests.reference import acoustic as reference
from tests.synthetic import enroll_ignoring_warnings


@pytest.fixture
def speakers_by_name(rng):
    """Feature matrices of nine speakers, with a different scale in each column."""
    return {
        f"s{k}": [(rng.normal(size=(n, 4)) + center) * [1, 10, 0.1, 3] for n in (20, 31, 26)]
        for k, center in enumerate(rng.normal(size=(9, 4)))
    }


def fit_and_score(method, speakers_by_name, test):
    """Return the fitted state, the models, and the first speaker's score for `test`."""
    features = method.front_end.extract(
        [utterance for utterances in speakers_by_name.values() for utterance in utterances]
    )
    speakers = SpeakerFeatures.from_counts(features, [3] * len(speakers_by_name))
    state = method.fit(speakers, None, 1)
    models = method.enroll(state, speakers, 1)
    tests = method.prepare(state, method.front_end.extract([test]), 1)
    return state, models, method.score_all(state, models, tests, 1)[0, 0]


@pytest.mark.parametrize(
    "options", [{}, {"step": "asymmetric", "metric": "cityblock", "radius": 4}]
)
def test_dtw_weights_use_enrollment_and_background_variance(speakers_by_name, options):
    weights = 1 / np.concatenate(
        [utterance for utterances in speakers_by_name.values() for utterance in utterances]
    ).var(axis=0)
    utterances, test = speakers_by_name.pop("s0"), speakers_by_name["s1"][0]
    template = dtw.template(utterances, weights=weights, **options)
    expected = -dtw.distance(test, template, weights=weights, normalize=True, **options)
    models = pylsaspk.enroll({"ann": utterances}, speakers_by_name, method="dtw", **options)
    assert models.score("ann", test) == pytest.approx(expected)


def test_gmm_score_equals_mean_log_likelihood_ratio(speakers_by_name):
    test = speakers_by_name["s1"][0]
    state, _, score = fit_and_score(Gmm(), speakers_by_name, test)
    background = tuple(state["mixture"].values())
    utterances, test = (
        (x - state["mean"]) / state["deviation"] for x in (np.vstack(speakers_by_name["s0"]), test)
    )
    speaker = reference.adapt_means(background, utterances, Gmm.relevance)
    likelihoods = [
        reference.compute_mean_log_likelihood(model, test) for model in (speaker, background)
    ]
    assert score == pytest.approx(likelihoods[0] - likelihoods[1])
    assert len(background[0]) == 9 * 77 // 50


def test_gmm_raises_for_one_speaker_without_background(speakers_by_name):
    with pytest.raises(InputError, match="add a background"):
        pylsaspk.enroll({"ann": speakers_by_name["s0"]}, method="gmm")


def test_aann_score_equals_mean_frame_confidence(speakers_by_name):
    test = speakers_by_name["s1"][0]
    state, models, score = fit_and_score(Aann(steps=20), speakers_by_name, test)
    layers = [column[0] for column in models.columns.values()]
    errors = reference.compute_reconstruction_errors(
        layers, (test - state["mean"]) / state["deviation"]
    )
    assert score == pytest.approx(np.exp(-errors).mean(), rel=1e-5)


@pytest.mark.parametrize("method", ["dtw", "gmm", Aann(steps=20)])
def test_score_is_invariant_to_large_offset_with_constant_feature(speakers_by_name, method):
    def score_with_offset(offset):
        shifted = {
            name: [
                np.column_stack([utterance, np.ones(len(utterance))]) + offset
                for utterance in utterances
            ]
            for name, utterances in speakers_by_name.items()
        }
        models = pylsaspk.enroll(
            {"ann": shifted["s0"][:1]}, {"bo": shifted["s1"][:1]}, method=method
        )
        return models.score("ann", shifted["s0"][1])

    assert score_with_offset(1e8) == pytest.approx(score_with_offset(0), rel=1e-4)


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("dtw", {"step": "fast"}),
        ("dtw", {"passes": 0}),
        ("gmm", {"components": 0}),
        ("gmm", {"relevance": -1}),
        ("gmm", {"frequent_words": -1}),
        ("aann", {"bottleneck": 99}),
    ],
)
def test_enroll_error_names_invalid_option(speakers_by_name, method, option):
    with pytest.raises(InputError, match=next(iter(option))):
        pylsaspk.enroll(speakers_by_name, method=method, **option)


def test_enroll_and_score_do_not_import_numba_scipy_or_sklearn():
    program = """
import sys, numpy, pylsaspk
from tests.audio_signals import make_diphthong
recordings = [make_diphthong(numpy.random.default_rng(0), pitch=pitch) for pitch in (100, 200)]
for method in "dtw", "gmm", "aann":
    models = pylsaspk.enroll({"ann": recordings[:1], "bo": recordings[1:]}, method=method)
    models.score("bo", recordings[0])
assert not {"numba", "scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)


def make_sentence(rng, *words):
    """Synthesize a recording from (text, speaker index) pairs, with one word every 0.6 s."""
    parts = [audio_signals.make_diphthong(rng, 8000, 100 + 15 * k, 420 + 25 * k) for _, k in words]
    samples = np.concatenate([np.pad(part.samples, (0, 800)) for part in parts])
    timings = tuple(Word(text, 0.6 * n, 0.6 * n + 0.5) for n, (text, _) in enumerate(words))
    return replace(parts[0], samples=samples, words=timings)


@pytest.fixture
def timed_speakers(rng):
    return {
        f"s{k}": [make_sentence(rng, ("Yeah", k), (f"rare{k}", k), ("YEAH", k), ("so", k))]
        for k in range(9)
    }


@pytest.mark.parametrize("method", ["gmm", "aann"])
@pytest.mark.parametrize("choice", [{"words": "yeah"}, {"frequent_words": 1}])
def test_word_selection_scores_only_selected_words(rng, timed_speakers, tmp_path, method, choice):
    enroll_ignoring_warnings(timed_speakers, method=method, **choice).save(tmp_path / "models")
    models = pylsaspk.load(tmp_path / "models")
    mixed_recording = make_sentence(rng, ("so", 7), ("yeah", 2), ("well", 7), ("[noise]", 7))
    assert models.score("s2", mixed_recording) > models.score("s7", mixed_recording)
    assert models.score("s2", make_sentence(rng, ("so", 2), ("well", 2))) == -np.inf
    assert models.score("s2", replace(mixed_recording, words=())) == -np.inf


@pytest.mark.filterwarnings("ignore:.*part of the enrolment")
def test_word_selection_warns_and_rejects_speaker_without_selected_words(timed_speakers):
    with pytest.warns(DataWarning, match="8 of 9 speakers"):
        models = pylsaspk.enroll(timed_speakers, method="gmm", words=["rare0"])
    assert (
        models.score("s1", timed_speakers["s0"][0])
        == -np.inf
        < models.score("s0", timed_speakers["s0"][0])
    )


def test_word_selection_raises_without_timings_or_occurrences(rng, timed_speakers):
    with pytest.raises(InputError, match="CTM"):
        pylsaspk.enroll(
            {"ann": [audio_signals.make_diphthong(rng)]}, method="gmm", frequent_words=10
        )
    with pytest.raises(InputError, match="no background recording"):
        pylsaspk.enroll(timed_speakers, method="gmm", words="never")
