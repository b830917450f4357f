import polars as pl
import pytest

from pylsaspk import DataWarning, InputError
from pylsaspk.experiments.protocol_sampling import sample_protocol
from pylsaspk.files.lists import read_speakers
from pylsaspk.files.trials import read_key


def make_labels(speaker_count, phrases, utterance_count):
    """Return utterance ids of the form speaker-phrase-index, by speaker and by phrase."""
    by_speaker, by_phrase = {}, {}
    for speaker in range(speaker_count):
        for phrase in phrases:
            ids = [f"s {speaker}-{phrase}-{index}" for index in range(utterance_count)]
            by_speaker.setdefault(f"s {speaker}", []).extend(ids)
            by_phrase.setdefault(phrase, []).extend(ids)
    return by_speaker, by_phrase


def test_sample_protocol_writes_disjoint_lists_with_correct_labels(tmp_path):
    sample_protocol(*make_labels(30, "ab", 5), tmp_path, max_enrollment_count=4, seed=0)
    enrollment, background, models_by_speaker = (
        read_speakers(tmp_path / name) for name in ("enroll", "background", "speakers")
    )
    trials = pl.concat(read_key(tmp_path / "trials"))

    assert (len(models_by_speaker), len(enrollment), len(background)) == (20, 40, 20)
    assert not {model.split("/")[0] for model in background} & models_by_speaker.keys()
    assert {len(ids) for ids in enrollment.values()} == {2}
    assert not {id_ for ids in enrollment.values() for id_ in ids} & set(trials["test"])
    assert len(trials.unique()) == len(trials) == 40 * 3 * 20
    for model, test, is_target in trials.iter_rows():
        speaker, phrase, _ = test.split("-")
        assert model.endswith(f"/{phrase}")
        assert is_target == (model in models_by_speaker[speaker])


def test_sample_protocol_depends_on_seed_but_not_input_order(tmp_path):
    speakers, _ = make_labels(4, "a", 6)
    reversed_speakers = {name: ids[::-1] for name, ids in reversed(speakers.items())}
    trial_lists = []
    for labels, seed in (speakers, 0), (reversed_speakers, 0), (speakers, 1):
        sample_protocol(labels, None, tmp_path, 2, seed)
        trial_lists.append((tmp_path / "trials").read_text())
    assert trial_lists[0] == trial_lists[1] != trial_lists[2]


def test_sample_protocol_warns_of_only_utterance_of_phrase(tmp_path):
    speakers, phrases = make_labels(2, "a", 2)
    speakers["s 0"].append("single")
    with pytest.warns(DataWarning, match="'single'"):
        sample_protocol(speakers, {**phrases, "b": ["single"]}, tmp_path, 1, 0)


def test_sample_protocol_raises_with_one_testable_speaker(tmp_path):
    with pytest.raises(InputError, match="two speakers with two utterances"):
        sample_protocol({"a": ["1", "2"], "b": ["3"]}, None, tmp_path, 1, 0)
