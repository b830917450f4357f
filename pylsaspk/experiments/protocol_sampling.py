"""Random enrollment, background and trial lists for labeled utterances."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

from pylsaspk.benchmark.protocol_files import (
    IdsByName,
    Trial,
    write_speaker_list,
    write_speaker_map,
    write_trials,
)
from pylsaspk.core.errors import InputError, format_names, require_positive, warn_user
from pylsaspk.evaluation.speaker_inference import invert_groups

#: If at least this many speakers could be tested, a third of them become the background.
MIN_SPEAKER_COUNT_FOR_BACKGROUND = 30
#: Each test is scored against its own model and at most this many others.
MAX_NONTARGET_MODEL_COUNT = 100


def sample_protocol(
    speakers: IdsByName,
    phrases: IdsByName | None,
    output_directory: Path,
    max_enrollment_count: int,
    seed: int,
) -> None:
    """Write the lists `enroll`, `trials`, `speakers` and, unless it is empty, `background`.

    `speakers` and `phrases` map a name to utterance ids. A model is one speaker saying one phrase.
    It enrolls half of its utterances, up to `max_enrollment_count`, and the rest are tests for the
    models of that phrase. No background speaker occurs in a trial.
    """
    require_positive("max_enrollment_count", max_enrollment_count)
    rng = Random(seed)
    utterance_groups = _group_by_speaker_and_phrase(speakers, phrases)
    test_speakers = sorted({name for (name, _), ids in utterance_groups.items() if len(ids) > 1})
    if len(test_speakers) >= MIN_SPEAKER_COUNT_FOR_BACKGROUND:
        test_speakers = rng.sample(test_speakers, len(test_speakers) - len(test_speakers) // 3)

    background, enrollment, model_to_speaker, unused_ids = {}, {}, {}, []
    tests_by_phrase: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for (speaker, phrase), ids in utterance_groups.items():
        model = f"{speaker}/{phrase}" if phrases else speaker
        if speaker not in test_speakers:
            background[model] = ids
        elif len(ids) == 1:
            unused_ids += ids
        else:
            rng.shuffle(ids)
            enrollment_count = min(max_enrollment_count, len(ids) // 2)
            enrollment[model] = ids[:enrollment_count]
            model_to_speaker[model] = speaker
            tests_by_phrase[phrase][model] = ids[enrollment_count:]
    if all(len(tests_by_model) < 2 for tests_by_model in tests_by_phrase.values()):
        raise InputError("experiments require two speakers with two utterances each of one phrase")
    if unused_ids:
        warn_user(
            f"skipped {format_names(unused_ids)}: each is its speaker's only utterance of a phrase"
        )

    output_directory.mkdir(parents=True, exist_ok=True)
    write_speaker_list(output_directory / "enroll", enrollment)
    write_speaker_map(output_directory / "speakers", model_to_speaker)
    trials = (trial for tests in tests_by_phrase.values() for trial in _sample_trials(tests, rng))
    write_trials(output_directory / "trials", trials)
    if background:
        write_speaker_list(output_directory / "background", background)
    else:
        (output_directory / "background").unlink(missing_ok=True)


def _group_by_speaker_and_phrase(
    speakers: IdsByName, phrases: IdsByName | None
) -> dict[tuple[str, str], list[str]]:
    """Return the utterance ids of each (speaker, phrase), independent of the input order."""
    id_to_speaker = invert_groups(speakers, "speakers")
    id_to_phrase = invert_groups(phrases or {}, "phrases")
    if phrases and (missing_ids := sorted(id_to_speaker.keys() - id_to_phrase.keys())):
        raise InputError(f"phrases has no entry for {format_names(missing_ids)}; add them")
    utterance_groups = defaultdict(list)
    for id_, speaker in sorted(id_to_speaker.items()):
        utterance_groups[speaker, id_to_phrase.get(id_, "")].append(id_)
    return utterance_groups


def _sample_trials(tests_by_model: IdsByName, rng: Random) -> Iterator[Trial]:
    for model, test_ids in tests_by_model.items():
        other_models = [name for name in tests_by_model if name != model]
        nontarget_count = min(MAX_NONTARGET_MODEL_COUNT, len(other_models))
        for test in test_ids:
            yield model, test, True
            for nontarget_model in rng.sample(other_models, nontarget_count):
                yield nontarget_model, test, False
