import copy
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_array_equal

import pylsaspk
from pylsaspk import DataWarning, InputError
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker
from tests.synthetic import (
    NAMES,
    compute_score_matrix,
    enroll_ignoring_warnings,
    get_enrolled_models,
    make_corpus,
)

TEXT, AUDIO = make_corpus("text"), make_corpus("audio")


@pytest.mark.parametrize(("kind", "method"), [("text", "idiolect"), ("audio", "passphrase")])
def test_enroll_chooses_default_method_by_kind(kind, method):
    assert enroll_ignoring_warnings(make_corpus(kind).speakers).method == method


def test_identify_ranks_by_score():
    models = get_enrolled_models("idiolect")
    matches = models.identify(TEXT.tests[2], top=3)
    scores = {name: models.score(name, TEXT.tests[2]) for name in NAMES}
    assert matches == sorted(scores.items(), key=lambda match: -match[1])[:3]
    assert matches[0].name == "bo"


def test_identify_returns_nobody_for_empty_text():
    with pytest.warns(DataWarning, match="empty of words"):
        assert get_enrolled_models("idiolect").identify("...") == []


def test_verify_accepts_from_threshold_upward():
    models, text = get_enrolled_models("idiolect"), TEXT.tests[0]
    score = models.score("ann", text)
    assert models.verify("ann", text, threshold=score).reason_code == "accepted"
    rejected = models.verify("ann", text, threshold=score + 1e-9)
    assert not rejected
    assert rejected.reason_code == "below_threshold"
    assert (rejected.score, rejected.threshold) == (score, score + 1e-9)


def test_calibrate_sets_threshold():
    models = copy.copy(get_enrolled_models("idiolect"))
    models.calibrate(np.arange(1001.0), np.arange(1001) == 1000)
    assert 989 < models.threshold(0.01) <= 990


NEVER_ACCEPTED = [
    ("lsa", "", "empty"),
    ("idiolect", "[laughter]", "empty"),
    ("idiolect", "zork quux " * 40, "unknown"),
    ("idiolect", "I think the", "short"),
    ("idiolect", "yeah\n" * 200, "short"),
    ("vectors", np.zeros(24), "all zeros"),
    ("svd", (np.zeros(SAMPLE_RATE), SAMPLE_RATE), "silent"),
    ("svd", (np.zeros(0), SAMPLE_RATE), "silent"),
    ("aligned-svd", (AUDIO.tests[0][0][3000:3800], SAMPLE_RATE), "unscorable"),
]


@pytest.mark.parametrize(("method", "item", "reason"), NEVER_ACCEPTED)
def test_verify_never_accepts_unscorable_test(method, item, reason):
    decision = get_enrolled_models(method).verify("ann", item, threshold=-np.inf)
    assert not decision
    assert decision.score == -np.inf
    assert decision.reason_code == "unscorable"
    assert reason in decision.reason


def test_score_accepts_words_that_only_speaker_used():
    speakers = {"ann": ["zork quux frob\n" * 30], "bo": TEXT.speakers["bo"]}
    models = pylsaspk.enroll(speakers, TEXT.background, "bigram")
    assert np.isfinite(models.score("ann", "zork quux frob\n" * 9))
    assert models.score("bo", "zork quux frob\n" * 9) == -np.inf


def test_enroll_on_saved_background_gives_same_scores(tmp_path):
    pylsaspk.fit_background(TEXT.background).save(tmp_path / "background")
    models = pylsaspk.enroll({"ann": TEXT.speakers["ann"]}, tmp_path / "background")
    assert models.score("ann", TEXT.tests[0]) == get_enrolled_models("idiolect").score(
        "ann", TEXT.tests[0]
    )
    assert models.verify("ann", TEXT.tests[0], far=0.05)
    with pytest.raises(InputError, match="fitted for idiolect"):
        pylsaspk.enroll(TEXT.speakers, tmp_path / "background", "lsa")


@pytest.mark.parametrize(
    ("method", "kind", "has_no_background"), [("lsa", "text", 0), ("vectors", "vector", 1)]
)
def test_remove_leaves_no_trace(method, kind, has_no_background):
    corpus = make_corpus(kind)
    background = None if has_no_background else corpus.background
    models = pylsaspk.enroll(corpus.speakers, background, method)
    models.remove("bo")
    remaining = {name: items for name, items in corpus.speakers.items() if name != "bo"}
    assert models.fingerprint == pylsaspk.enroll(remaining, background, method).fingerprint


@pytest.mark.parametrize("overlap", [{"bo": TEXT.tests[2:4]}, {"x": TEXT.speakers["bo"][:1]}])
def test_enroll_warns_of_speaker_in_background(overlap):
    with pytest.warns(DataWarning, match="background holds the enrolled speaker 'bo'"):
        pylsaspk.enroll(TEXT.speakers, TEXT.background | overlap, "bigram")


def test_score_warns_of_enrollment_utterance(tmp_path):
    file = tmp_path / "ann.txt"
    file.write_text(TEXT.tests[0])
    models = pylsaspk.enroll({"ann": [file]}, TEXT.background, "bigram")
    with pytest.warns(DataWarning, match="part of the enrolment"):
        models.score("ann", file)


def test_enroll_warns_of_utterance_of_another_phrase(rng):
    speaker = AudioSpeaker.draw_random(rng)
    recordings = [
        (speaker.synthesize_phrase(rng, phrase), SAMPLE_RATE)
        for phrase in ("aiuea", "aiuea", "ouoio", "aiuea")
    ]
    with pytest.warns(DataWarning, match="differs from.*: item 3 of 'ann'$"):
        pylsaspk.enroll({"ann": recordings}, method="dtw")


def test_enroll_leaves_out_empty_item_unless_it_is_the_only_one():
    speakers = TEXT.speakers | {"ann": ["", *TEXT.speakers["ann"]]}
    with pytest.warns(DataWarning, match=r"item 1 of 'ann' \(it is empty"):
        models = pylsaspk.enroll(speakers, TEXT.background, "bigram")
    assert_array_equal(
        compute_score_matrix(models, TEXT.tests),
        compute_score_matrix(get_enrolled_models("bigram"), TEXT.tests),
    )
    with pytest.raises(InputError, match="nothing to enrol 'ann' from"):
        pylsaspk.enroll(TEXT.speakers | {"ann": [""]})


def test_score_is_equal_for_every_form_of_recording(tmp_path):
    models, (samples, _) = get_enrolled_models("dtw"), AUDIO.tests[0]
    score = models.score("ann", (samples, SAMPLE_RATE))
    soundfile.write(tmp_path / "take.flac", samples, SAMPLE_RATE, "PCM_24")
    for source in [
        tmp_path / "take.flac",
        (samples * 1e-3, float(SAMPLE_RATE)),
        ((samples * 2**31).astype(np.int32), SAMPLE_RATE),
        (np.column_stack([samples, -samples]), SAMPLE_RATE),
        (np.vstack([samples, samples]), SAMPLE_RATE),
    ]:
        assert models.score("ann", source) == pytest.approx(score, rel=1e-3)
    upsampled = soxr.resample(samples, SAMPLE_RATE, 44100)
    assert models.score("ann", (upsampled, 44100)) == pytest.approx(score, rel=0.1)


@pytest.mark.parametrize(
    ("method", "item", "message"),
    [
        ("lsa", "a.wav", "file name.*Path"),
        ("lsa", "calls/my first call today.txt", "file name"),
        ("lsa", AUDIO.tests[0], "a recording, but these models take a transcript"),
        ("dtw", "hello there", "a transcript, but these models take a recording"),
        ("dtw", np.ones(800), r"\(samples, rate\)"),
        ("dtw", (np.full(800, np.nan), SAMPLE_RATE), "NaN"),
        ("dtw", (np.ones(800), 8), "rate of 8"),
        ("dtw", Path("nowhere.wav"), "does not exist"),
        ("vectors", np.ones(5), "5 features.* 24"),
        ("vectors", np.full(24, np.inf), "infinity"),
        ("vectors", None, "NoneType"),
    ],
)
def test_score_names_cause_of_invalid_item(method, item, message):
    with pytest.raises(InputError, match=message):
        get_enrolled_models(method).score("ann", item)


@pytest.mark.parametrize(
    ("speakers", "method", "message"),
    [
        ({}, None, "map each name"),
        ({"ann": []}, None, "'ann' has no items"),
        ({7: ["hello"]}, None, "must be a str"),
        ({"ann": [np.ones(9)]}, None, 'method="vectors"'),
        ({"ann": ["hello"], "bo": AUDIO.tests[:1]}, None, "item 1 of 'bo' is a recording"),
        ({"ann": [Path("x.txt"), Path("y.txt")]}, None, "2 items.*x.txt.*y.txt"),
        (TEXT.speakers, "dtw", "dtw takes audio or features"),
        (TEXT.speakers, "lda", "method must be one of"),
    ],
)
def test_enroll_names_cause_of_invalid_input(speakers, method, message):
    with pytest.raises(InputError, match=message):
        pylsaspk.enroll(speakers, method=method)


def test_score_names_unknown_speaker():
    with pytest.raises(InputError, match="no speaker 'eve'; they hold 'ann'"):
        get_enrolled_models("bigram").score("eve", "hello")
