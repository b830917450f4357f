"""Trials between the participants of one conversation, which do not set thresholds."""

import io
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pylsaspk
from pylsaspk import InputError, Utterance
from pylsaspk.decision.thresholds import get_calibration
from pylsaspk.decision.validation_trials import run_validation_trials
from pylsaspk.demo.synthetic_text import TextSpeaker
from tests.synthetic import enroll_ignoring_warnings, make_corpus

SPEAKER_COUNT, TEXT_COUNT = 12, 3
TRIAL_COUNT = SPEAKER_COUNT * (SPEAKER_COUNT - 1) * TEXT_COUNT


@cache
def get_background():
    return pylsaspk.fit_background(make_corpus("text").background, "bigram")


@cache
def make_calls():
    """Return speakers who each talk to three others, and each text's call, which has a topic."""
    rng, speakers, conversations = np.random.default_rng(0), {}, {}
    for index in range(SPEAKER_COUNT):
        speaker = TextSpeaker.draw_random(rng)
        for number in range(1, TEXT_COUNT + 1):
            call = f"call{min(index, index ^ number)}x{number}"
            topic = "".join(f"{call}a {call}{letter} {call}b.\n" for letter in "cdefgh" * 3)
            text = speaker.generate_text(rng) + topic
            speakers.setdefault(f"Person{chr(65 + index)}", []).append(text)
            conversations[text] = call
    return speakers, conversations


def get_impostor_scores(models):
    return get_calibration(models.snapshot, 1).impostor_scores


def test_conversations_exclude_exactly_the_trials_of_partners():
    speakers, conversations = make_calls()
    unlabeled = enroll_ignoring_warnings(speakers, get_background())
    labeled = enroll_ignoring_warnings(speakers, get_background(), conversations=conversations)
    # The shared topic gives the trials of partners the highest scores.
    expected_count = TRIAL_COUNT - SPEAKER_COUNT * TEXT_COUNT
    assert len(get_impostor_scores(unlabeled)) == TRIAL_COUNT
    assert_allclose(get_impostor_scores(labeled), get_impostor_scores(unlabeled)[:expected_count])
    assert labeled.threshold(0.01) < unlabeled.threshold(0.01)
    assert len(run_validation_trials(labeled.snapshot, 1).nontarget_log10_lrs) == expected_count
    assert np.isfinite(labeled.threshold(1.01 / TRIAL_COUNT))


def test_trials_are_kept_if_most_are_within_one_conversation():
    speakers, conversations = make_calls()
    conversations = dict.fromkeys(conversations, "meeting")
    models = enroll_ignoring_warnings(speakers, get_background(), conversations=conversations)
    assert len(get_impostor_scores(models)) == TRIAL_COUNT


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
def test_conversations_persist_through_save_add_and_update():
    speakers, conversations = make_calls()
    first_name, *other_names = speakers
    models = pylsaspk.enroll(
        {first_name: speakers[first_name][:1]}, get_background(), conversations=conversations
    )
    models.add({name: speakers[name] for name in other_names}, conversations=conversations)
    models.save(file := io.BytesIO())
    models = pylsaspk.load(io.BytesIO(file.getvalue()))
    models.update({first_name: speakers[first_name][1:]}, conversations=conversations)
    expected = pylsaspk.enroll(speakers, get_background(), conversations=conversations)
    assert_allclose(get_impostor_scores(models), get_impostor_scores(expected))


@pytest.mark.parametrize("layout", ["directory", "table"])
def test_corpus_of_labeled_transcripts_supplies_conversations(tmp_path, layout):
    speakers, conversations = make_calls()
    rows = [
        (conversations[text], name, line)
        for name, texts in speakers.items()
        for text in texts
        for line in text.splitlines()
    ]
    if layout == "table":
        path = tmp_path / "calls.tsv"
        path.write_text("\n".join(map("\t".join, [("conversation", "speaker", "text"), *rows])))
    else:
        path = tmp_path
        for call in set(conversations.values()):
            lines = (f"{name}: {line}\n" for other, name, line in rows if other == call)
            (path / f"{call}.txt").write_text("".join(lines))
    corpus = pylsaspk.open_corpus(path)
    assert {id_: corpus.get_conversation(id_) for id_ in corpus.ids} == corpus.conversations
    assert corpus.get_conversation("unknown") is None
    utterances = {
        name: [Utterance(corpus, id_) for id_ in ids] for name, ids in corpus.speakers.items()
    }
    models = enroll_ignoring_warnings(utterances, get_background())
    assert len(get_impostor_scores(models)) == TRIAL_COUNT - SPEAKER_COUNT * TEXT_COUNT


def test_conversations_without_known_key_raise_error():
    with pytest.raises(InputError, match="conversations has the keys 'PersonA', but none is"):
        pylsaspk.enroll(make_calls()[0], get_background(), conversations={"PersonA": "call"})
