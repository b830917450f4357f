"""`add`, `update` and `remove` give the result of a fresh enrollment, for every method."""

import copy
from collections import Counter

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_array_equal

import pylsaspk
from pylsaspk import DataWarning, InputError
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE
from pylsaspk.models import enroll, feature_pipeline
from pylsaspk.models.enroll import get_input_kinds
from tests.synthetic import (
    SELF_CONTAINED_METHODS,
    compute_score_matrix,
    enroll_ignoring_warnings,
    get_enrolled_models,
    make_corpus,
    make_corpus_for_method,
)

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


def get_enrollment_inputs(method, with_background):
    """Return the speakers, the background and the tests."""
    corpus = make_corpus_for_method(method)
    speakers = corpus.speakers | corpus.background
    extra_speakers = make_corpus(get_input_kinds(method)[0], background_count=20).background
    background = dict(list(extra_speakers.items())[12:]) if with_background else None
    return speakers, background, corpus.tests


@pytest.mark.parametrize("with_background", [True, False])
@pytest.mark.parametrize("method", SELF_CONTAINED_METHODS)
def test_update_and_remove_equal_fresh_enrollment(method, with_background):
    speakers, background, tests = get_enrollment_inputs(method, with_background)
    options = {"steps": 20} if method == "aann" else {}
    models = pylsaspk.enroll(speakers | {"bo": speakers["bo"][:1]}, background, method, **options)
    models.update({"bo": speakers["bo"][1:]})
    models.remove("cy")
    del speakers["cy"]
    fresh = pylsaspk.enroll(speakers, background, method, **options)
    assert_array_equal(compute_score_matrix(models, tests), compute_score_matrix(fresh, tests))
    assert models.fingerprint == fresh.fingerprint


def test_update_needs_only_model_file(tmp_path):
    corpus = make_corpus("audio")
    pylsaspk.enroll({"ann": corpus.speakers["ann"][:1]}, get_enrolled_models("passphrase")).save(
        tmp_path / "m"
    )
    models = pylsaspk.load(tmp_path / "m")
    models.update({"ann": corpus.speakers["ann"][1:]})
    assert models.score("ann", corpus.tests[0]) == get_enrolled_models("passphrase").score(
        "ann", corpus.tests[0]
    )


def test_failed_update_changes_nothing():
    models, corpus = copy.copy(get_enrolled_models("bigram")), make_corpus("text")
    for speakers, message in [
        ({"eve": corpus.tests[:1]}, "no speaker 'eve'"),
        ({"ann": corpus.speakers["ann"][:1]}, "enrolled already"),
        ({"ann": corpus.tests[:1], "bo": [""]}, "nothing to enrol 'bo'"),
    ]:
        with pytest.raises(InputError, match=message):
            models.update(speakers)
    assert models.fingerprint == get_enrolled_models("bigram").fingerprint


def test_remove_succeeds_when_too_few_speakers_remain(tmp_path):
    corpus = make_corpus("text")
    models = enroll_ignoring_warnings({name: corpus.speakers[name] for name in ("ann", "bo")})
    models.remove("bo")
    models.save(tmp_path / "models")
    assert b'"bo"' not in (tmp_path / "models").read_bytes()
    models = pylsaspk.load(tmp_path / "models")
    with pytest.raises(InputError, match="too few speakers are left"):
        models.score("ann", corpus.tests[0])
    models.add({"cy": corpus.speakers["cy"]})
    assert models.identify(corpus.tests[0])[0].name == "ann"
    models.remove("ann", "cy")
    assert not len(models)


def test_remove_erases_shared_utterances_from_background_and_cohort():
    corpus = make_corpus("vector")
    overlapping = corpus.background | {"x": corpus.speakers["bo"][:1]}
    models = pylsaspk.enroll(corpus.speakers, overlapping, "vectors").normalised(
        "s", cohort=overlapping
    )
    models.remove("bo", "other00")
    remaining = {name: items for name, items in corpus.background.items() if name != "other00"}
    speakers = {name: items for name, items in corpus.speakers.items() if name != "bo"}
    fresh = pylsaspk.enroll(speakers, remaining, "vectors").normalised("s", cohort=remaining)
    assert models.fingerprint == fresh.fingerprint


def test_remove_keeps_background_speaker_of_same_name_until_named_again():
    corpus = make_corpus("vector")
    models = pylsaspk.enroll(
        corpus.speakers, corpus.background | {"bo": corpus.tests[:1]}, "vectors"
    )
    with pytest.warns(DataWarning, match="background also has 'bo'"):
        models.remove("bo")
    assert "bo" not in models
    models.remove("bo")
    assert "bo" not in models.summary()["background"]


def test_enroll_and_verify_read_each_file_once(tmp_path, monkeypatch):
    reads, as_item = Counter(), feature_pipeline.as_item
    monkeypatch.setattr(
        feature_pipeline, "as_item", lambda s, name: reads.update([s]) or as_item(s, name)
    )
    speakers = {}
    for name, recordings in make_corpus("audio").background.items():
        speakers[name] = [tmp_path / f"{name}{k}.wav" for k in range(len(recordings))]
        for path, recording in zip(speakers[name], recordings, strict=True):
            soundfile.write(path, *recording)
    test, *_ = speakers.pop("other00")
    pylsaspk.enroll(speakers).verify("other01", test)
    assert list(reads.values()) == [1] * 34


def test_enroll_leaves_out_one_low_rate_recording():
    corpus = make_corpus("audio")
    narrowband = soxr.resample(corpus.tests[0][0], SAMPLE_RATE, SAMPLE_RATE // 2), SAMPLE_RATE // 2
    speakers = corpus.speakers | {"ann": [*corpus.speakers["ann"], narrowband]}
    with pytest.warns(DataWarning, match="left out 1 of 13 items of a lower sample rate"):
        models = pylsaspk.enroll(speakers, corpus.background)
    assert models.fingerprint == get_enrolled_models("passphrase").fingerprint


def test_enroll_refuses_long_phrase_and_suggests_gmm():
    samples, rate = make_corpus("audio").tests[0]
    with pytest.raises(InputError, match="use the method gmm"):
        pylsaspk.enroll({"ann": [(np.tile(samples, 400), rate)]})


def test_remove_erases_cohort_member_and_whole_background():
    corpus = make_corpus("vector")
    members = {f"c{k}": [test] for k, test in enumerate(corpus.tests)}
    models = pylsaspk.enroll(corpus.speakers, corpus.background, "vectors")
    models = models.normalised("t", cohort=members)
    models.remove("c1", *corpus.background)
    del members["c1"]
    fresh = pylsaspk.enroll(corpus.speakers, method="vectors").normalised("t", cohort=members)
    assert models.fingerprint == fresh.fingerprint


def test_pairs_refuse_tests_prepared_before_change():
    corpus = make_corpus("vector")
    models = pylsaspk.enroll(corpus.background, corpus.tests, "vectors")
    prepared = models.prepare(corpus.tests, llr=True)
    models.add(corpus.speakers)
    assert np.isfinite(models.score_pairs(prepared, [0], [0]))
    with pytest.raises(InputError, match="after any change"):
        models.llr_pairs(prepared, [0], [0])
    models.remove("#1")
    with pytest.raises(InputError, match="prepare them again"):
        models.score_pairs(prepared, [0], [0])


def test_add_without_background_equals_fresh_enrollment():
    speakers, _, tests = get_enrollment_inputs("idiolect", with_background=False)
    names = list(reversed(speakers))
    models = pylsaspk.enroll({name: speakers[name] for name in names[:2]})
    for name in names[2:]:
        models.add({name: speakers[name]})
    fresh = pylsaspk.enroll(speakers)
    assert_array_equal(
        compute_score_matrix(models, tests, fresh.names), compute_score_matrix(fresh, tests)
    )


@pytest.mark.parametrize("is_narrowband_first", [True, False])
def test_update_leaves_out_low_rate_recording_as_enroll_does(is_narrowband_first):
    corpus, background = make_corpus("audio"), get_enrolled_models("passphrase")
    narrowband = [
        (soxr.resample(corpus.tests[0][0], SAMPLE_RATE, SAMPLE_RATE // 2), SAMPLE_RATE // 2)
    ]
    first, second = (corpus.speakers["ann"], narrowband)[:: -1 if is_narrowband_first else 1]
    models = pylsaspk.enroll({"ann": first}, background)
    with pytest.warns(DataWarning, match="left out 1 of 4 items of a lower sample rate"):
        models.update({"ann": second})
    assert models.score("ann", corpus.tests[1]) == background.score("ann", corpus.tests[1])


def open_store(path, vectors):
    np.savez(path, **{f"utt{index}": vector for index, vector in enumerate(vectors)})
    return pylsaspk.open_corpus(path)


def test_remove_matches_background_speakers_by_content_and_not_by_id(rng, tmp_path):
    vectors = rng.normal(size=(12, 8))
    background = open_store(tmp_path / "background.npz", vectors[:10])
    store = open_store(tmp_path / "users.npz", vectors[10:])
    speakers = {"ann": [pylsaspk.Utterance(store, "utt0")], "bo": [vectors[4]], "cy": [vectors[11]]}
    models = pylsaspk.enroll(speakers, background, "vectors")
    models.remove("ann")
    assert len(models.summary()["background"]) == 10
    with pytest.warns(DataWarning, match="also erased 'utt4'"):
        models.remove("bo")
    models.save(tmp_path / "models")
    assert vectors[4].tobytes() not in (tmp_path / "models").read_bytes()


def test_remove_keeps_background_speaker_who_shares_only_short_text():
    corpus = make_corpus("text")
    background = corpus.background | {"eve": [corpus.tests[7], "Okay, thanks."]}
    models = pylsaspk.enroll({"ann": [corpus.tests[0], "Okay, thanks."]}, background, "bigram")
    models.remove("ann")
    assert "eve" in models.summary()["background"]


def test_as_background_holds_nothing_of_enrolled_speakers():
    corpus = make_corpus("features")
    overlapping = corpus.background | {"copy": corpus.speakers["ann"]}
    background = pylsaspk.enroll(corpus.speakers, overlapping, "dtw").as_background()
    assert background.fingerprint == pylsaspk.fit_background(corpus.background, "dtw").fingerprint
    with pytest.raises(InputError, match="no background apart from"):
        pylsaspk.enroll(corpus.speakers, method="dtw").as_background()


def test_score_pairs_refuses_tests_prepared_with_other_options():
    corpus = make_corpus("vector")
    first, second = (
        pylsaspk.enroll(corpus.speakers, corpus.background, "plda", shrinkage=s) for s in (0.2, 0.8)
    )
    with pytest.raises(InputError, match="prepare them again"):
        second.score_pairs(first.prepare(corpus.tests), [0], [0])


def test_remove_from_streamed_background_keeps_scores(monkeypatch):
    monkeypatch.setattr(enroll, "STORED_SPEAKER_COUNT", 3)
    corpus = make_corpus("vector")
    models = pylsaspk.enroll(corpus.speakers, corpus.background, "plda")
    expected = compute_score_matrix(models, corpus.tests)
    assert models.summary()["background"] == ["other00", "other04", "other08"]
    with pytest.warns(DataWarning, match="streamed background"):
        models.remove("other00", "other01")
    assert models.summary()["background"] == ["other04", "other08"]
    assert_array_equal(compute_score_matrix(models, corpus.tests), expected)
    with pytest.raises(InputError, match="no speaker 'other01'"):
        models.remove("other01")


def test_remove_utterances_by_id_or_item_equals_fresh_enrollment(tmp_path):
    corpus = make_corpus("text")
    (path := tmp_path / "wrong.txt").write_text(corpus.tests[2])
    speakers = corpus.speakers | {"ann": [path, *corpus.speakers["ann"], corpus.tests[4]]}
    models = pylsaspk.enroll(speakers, corpus.background, "bigram")
    path.unlink()
    models.remove_utterances("ann", [str(path), corpus.tests[4]])
    assert models.fingerprint == get_enrolled_models("bigram").fingerprint
    for items, message in (
        ([corpus.tests[4]], "not among"),
        (corpus.speakers["ann"], "no items left"),
    ):
        with pytest.raises(InputError, match=message):
            models.remove_utterances("ann", items)


@pytest.mark.parametrize("has_background", [True, False])
def test_update_warns_only_of_utterances_by_another_person(has_background):
    corpus = make_corpus("vector")
    background = corpus.background if has_background else None
    models = pylsaspk.enroll(corpus.speakers, background, "vectors")
    with pytest.warns(DataWarning, match="new items of 'bo' score as another person's"):
        models.update({"ann": corpus.tests[:2], "bo": corpus.tests[4:6]})


@pytest.mark.parametrize("method", ["idiolect", "lsa"])
def test_change_warns_when_normalization_switches(method):
    *speakers, last = list(make_corpus("text").background.items())[:8]
    models = pylsaspk.enroll(dict(speakers), method=method)
    with pytest.warns(DataWarning, match="normalisation is now on"):
        models.add(dict([last]))
    with pytest.warns(DataWarning, match="normalisation is now off"):
        models.remove(last[0])


def test_remove_and_as_background_erase_same_person_with_other_utterances():
    corpus = make_corpus("vector")
    background = corpus.background | {"ann_old": corpus.tests[:2], "bo": corpus.tests[2:4]}
    models = pylsaspk.enroll(corpus.speakers, background, "vectors", people={"ann_old": "ann"})
    assert models.as_background().summary()["background"] == list(corpus.background)
    with pytest.warns(DataWarning, match="also erased 'ann_old'"):
        models.remove("ann")
