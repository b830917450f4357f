"""Substitutes for the corpora under PYLSASPK_DATA: prepared benchmark tasks, or synthetic data."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from pylsaspk.benchmark.protocol_files import write_speaker_list, write_trials
from pylsaspk.benchmark.tasks import TASKS
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker
from pylsaspk.demo.synthetic_text import TextSpeaker

#: The corpora that the speed benchmarks read, and the kind of synthetic data that replaces each.
SYNTHETIC_KINDS = {
    "switchboard": "text",
    "meetings": "text",
    "digits": "audio",
    "commands": "audio",
    "calls": "audio",
    "series": "series",
}
#: The benchmark task that is built from the same source as a corpus.
EQUIVALENT_TASKS = {"switchboard": "switchboard", "meetings": "ami", "digits": "digits"}
SERIES_NAMES = ("Adiac", "CricketX", "FiftyWords", "MedicalImages")


def link_substitute_corpora(directory: Path, cache_directory: Path) -> list[str]:
    """Link each corpus name in `directory` to its substitute, and return the synthetic ones."""
    synthetic_names = []
    for name, kind in SYNTHETIC_KINDS.items():
        if name in EQUIVALENT_TASKS and TASKS[EQUIVALENT_TASKS[name]].directory.is_dir():
            target = TASKS[EQUIVALENT_TASKS[name]].directory
        else:
            synthetic_names.append(name)
            if not (target := cache_directory / kind).exists():
                partial_directory = target.with_suffix(".partial")
                (partial_directory / "data").mkdir(parents=True, exist_ok=True)
                WRITERS[kind](partial_directory, np.random.default_rng(0))
                partial_directory.rename(target)
        (directory / name).symlink_to(target)
    return synthetic_names


def write_text_corpus(directory: Path, rng: np.random.Generator) -> None:
    """Write about as many speakers, transcripts and words as `switchboard` has."""
    ids_by_speaker = write_lists(directory, enrolled_count=100, background_count=240)
    for ids in ids_by_speaker.values():
        speaker = TextSpeaker.draw_random(rng)
        for id_ in ids:
            (directory / "data" / f"{id_}.txt").write_text(speaker.generate_text(rng, lines=50))


def write_audio_corpus(directory: Path, rng: np.random.Generator) -> None:
    ids_by_speaker = write_lists(directory, enrolled_count=90, background_count=50)
    for ids in ids_by_speaker.values():
        speaker = AudioSpeaker.draw_random(rng)
        for id_ in ids:
            samples = speaker.synthesize_phrase(rng)
            soundfile.write(directory / "data" / f"{id_}.wav", samples, SAMPLE_RATE)


def write_lists(
    directory: Path, enrolled_count: int, background_count: int
) -> dict[str, list[str]]:
    """Write lists with 4 enrollment and 5 test utterances per model, and return all their ids."""
    enrolled = {f"s{i}": [f"s{i}_{k}" for k in range(9)] for i in range(enrolled_count)}
    background = {f"b{i}": [f"b{i}_{k}" for k in range(4)] for i in range(background_count)}
    write_speaker_list(directory / "enroll", {name: ids[:4] for name, ids in enrolled.items()})
    write_speaker_list(directory / "background", background)
    trials = (
        (model, test, model == speaker)
        for model in enrolled
        for speaker, ids in enrolled.items()
        for test in ids[4:]
    )
    write_trials(directory / "trials", trials)
    return enrolled | background


def write_series(directory: Path, rng: np.random.Generator) -> None:
    """Write standardized random walks in place of each UCR data set."""
    for name in SERIES_NAMES:
        walks = rng.normal(size=(600, 128)).cumsum(axis=1)
        walks = (walks - walks.mean(axis=1, keepdims=True)) / walks.std(axis=1, keepdims=True)
        np.savez(directory / f"{name}.npz", train=walks[:300], test=walks[300:])


WRITERS: dict[str, Callable[[Path, np.random.Generator], None]] = {
    "text": write_text_corpus,
    "audio": write_audio_corpus,
    "series": write_series,
}
