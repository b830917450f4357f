"""The recipes, each of which converts a copy of one repository into a protocol directory.

A recipe draws no speaker or utterance at random. Except in `digits`, it divides the speakers into
three disjoint sets: enrolled speakers, impostors and background speakers. A change to the output
of a recipe requires a new version and fingerprint in `tasks.py`.
"""

import csv
import io
import json
import re
import wave
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from itertools import batched, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pylsaspk.benchmark.degradations import add_noise, apply_telephone_channel
from pylsaspk.benchmark.protocol_files import (
    SIMULATED_SUFFIX,
    IdsByName,
    Trial,
    write_speaker_list,
    write_speaker_map,
    write_trials,
)

DIGITS_SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
AUDIOMNIST_SPEAKER_COUNT = 60
AUDIOMNIST_DIGITS = (1, 3, 5, 7, 9)
SIMULATED_RATE = 16_000
SIMULATED_SNR_DB = 10
HARPER_VALLEY_RATE = 8000
#: A Harper Valley utterance joins this many calls as the agent and this many as the caller.
CALLS_PER_ROLE = 2
#: The number of enrollment utterances, and the maximum number of other utterances, of a speaker.
HARPER_VALLEY_UTTERANCE_COUNT = 4

#: Transcribers' comments, non-speech events, and the Penn Treebank disfluency markup.
_SWITCHBOARD_MARKUP = re.compile(r"\*.*|<+[^<>]*>+|\{[A-Z]|-?/|--|[][{}()+#]")


@dataclass
class _ProtocolLists:
    """The lists of a protocol while a recipe collects them."""

    enrollment: dict[str, list[str]] = field(default_factory=dict)
    background: dict[str, list[str]] = field(default_factory=dict)
    #: The speaker of each model and test.
    id_to_speaker: dict[str, str] = field(default_factory=dict)
    test_ids: list[str] = field(default_factory=list)

    def add_model(self, speaker: str, model: str, utterance_ids: Iterable[str]) -> None:
        self.enrollment[model] = list(utterance_ids)
        self.id_to_speaker[model] = speaker

    def add_tests(self, speaker: str, utterance_ids: Sequence[str]) -> None:
        self.test_ids += utterance_ids
        self.id_to_speaker |= dict.fromkeys(utterance_ids, speaker)

    def iter_trials(
        self, is_included: Callable[[str, str], bool] = lambda model, test: True
    ) -> Iterator[Trial]:
        """Pair each model with the tests of its own speaker and of unenrolled speakers."""
        enrolled_speakers = {self.id_to_speaker[model] for model in self.enrollment}
        for model, test in product(self.enrollment, self.test_ids):
            is_target = self.id_to_speaker[model] == self.id_to_speaker[test]
            is_impostor = self.id_to_speaker[test] not in enrolled_speakers
            if (is_target or is_impostor) and is_included(model, test):
                yield model, test, is_target

    def list_utterance_ids(self) -> list[str]:
        speaker_lists = *self.enrollment.values(), *self.background.values()
        return [id_ for ids in (*speaker_lists, self.test_ids) for id_ in ids]

    def write_lists(self, directory: Path, trials: Iterable[Trial]) -> None:
        write_speaker_list(directory / "enroll", self.enrollment)
        write_trials(directory / "trials", trials)
        write_speaker_map(directory / "speakers", self.id_to_speaker)
        if self.background:
            write_speaker_list(directory / "background", self.background)


def _has_same_digit(model: str, test: str) -> bool:
    return model.split("_")[1] == test.split("_")[1]


def _write_transcript(directory: Path, utterance_id: str, lines: Iterable[str]) -> None:
    text = "".join(f"{' '.join(words)}\n" for line in lines if (words := line.split()))
    (directory / "data" / f"{utterance_id}.txt").write_bytes(text.encode())


def _list_files(directory: Traversable, suffix: str) -> list[Traversable]:
    files = (file for file in directory.iterdir() if file.name.endswith(suffix))
    return sorted((file for file in files if file.name[0] != "."), key=lambda file: file.name)


def prepare_digits(source: Traversable, directory: Path) -> None:
    """Follow the TI-46 protocol: 10 recordings of a word enroll, and 16 are tests."""
    lists = _ProtocolLists()
    for speaker, digit in product(DIGITS_SPEAKERS, range(10)):
        ids = [f"{speaker}_{digit}_{index:02}" for index in range(26)]
        for index, id_ in enumerate(ids):
            content = source.joinpath(f"recordings/{digit}_{speaker}_{index}.wav").read_bytes()
            (directory / "data" / f"{id_}.wav").write_bytes(content)
        lists.add_model(speaker, f"{speaker}_{digit}", ids[:10])
        lists.add_tests(speaker, ids[10:])
    trials = (
        (model, test, lists.id_to_speaker[model] == lists.id_to_speaker[test])
        for model, test in product(lists.enrollment, lists.test_ids)
        if _has_same_digit(model, test)
    )
    lists.write_lists(directory, trials)


def prepare_audiomnist(source: Traversable, directory: Path) -> None:
    """Enroll the first 3 recordings of a digit, and test on the last ones in three conditions."""
    lists = _ProtocolLists()
    for number, digit in product(range(1, AUDIOMNIST_SPEAKER_COUNT + 1), AUDIOMNIST_DIGITS):
        speaker = f"s{number:02}"
        ids = [f"{speaker}_{digit}_{index:02}" for index in range(50)]
        if number % 3 == 1:
            lists.add_model(speaker, f"{speaker}_{digit}", ids[:3])
            lists.add_tests(speaker, ids[-5:])
        elif number % 3 == 2:
            lists.add_tests(speaker, ids[-3:])
        else:
            lists.background[f"{speaker}_{digit}"] = ids[:2] + ids[-2:]
    for id_ in lists.list_utterance_ids():
        speaker_number, digit_name, index = id_.removeprefix("s").split("_")
        name = f"data/{speaker_number}/{digit_name}_{speaker_number}_{int(index)}.wav"
        (directory / "data" / f"{id_}.wav").write_bytes(source.joinpath(name).read_bytes())

    trials = list(lists.iter_trials(_has_same_digit))
    for condition in ("noisy", "telephone"):
        suffix = f"_{condition}{Path(SIMULATED_SUFFIX).stem}"
        for id_ in lists.test_ids:
            clean_path = directory / "data" / f"{id_}.wav"
            _simulate_condition(condition, clean_path, clean_path.with_name(f"{id_}{suffix}.flac"))
            lists.id_to_speaker[id_ + suffix] = lists.id_to_speaker[id_]
        write_trials(
            directory / f"trials-{condition}",
            ((model, test + suffix, is_target) for model, test, is_target in trials),
        )
    lists.write_lists(directory, trials)


def _simulate_condition(condition: str, clean_path: Path, output_path: Path) -> None:
    import soundfile
    import soxr

    samples = soxr.resample(*soundfile.read(clean_path), SIMULATED_RATE)
    if condition == "noisy":
        # NumPy guarantees the stream of RandomState across releases, unlike that of Generator.
        rng = np.random.RandomState(zlib.crc32(clean_path.name.encode()))
        samples = add_noise(samples, SIMULATED_RATE, rng.randn(len(samples)), SIMULATED_SNR_DB)
    else:
        samples = apply_telephone_channel(samples, SIMULATED_RATE)
    soundfile.write(output_path, samples, SIMULATED_RATE)


class _CallSide(NamedTuple):
    call_id: str
    role: str


def prepare_harper_valley(source: Traversable, directory: Path) -> None:
    """Enroll 16 calls of one recording session, and test on groups of 4 calls from the others."""
    sides_by_id, ids_by_speaker = _pool_calls(source)
    count = HARPER_VALLEY_UTTERANCE_COUNT
    lists, unenrolled = _ProtocolLists(), {}
    for speaker, sessions in ids_by_speaker.items():
        long_sessions = [ids for ids in sessions if len(ids) >= count]
        if long_sessions and len(sessions) > 1:
            # Most unenrolled speakers attended an early session, so the target tests do too.
            lists.add_model(speaker, speaker, long_sessions[-1][:count])
            test_ids = [id_ for ids in sessions if ids is not long_sessions[-1] for id_ in ids]
            lists.add_tests(speaker, test_ids[:count])
        else:
            unenrolled[speaker] = [id_ for ids in sessions for id_ in ids][:count]
    _split_unenrolled_speakers(lists, unenrolled)

    (directory / "audio").mkdir()
    for id_ in lists.list_utterance_ids():
        lines = []
        with wave.open(str(directory / "audio" / f"{id_}.wav"), "wb") as output:
            output.setparams((1, 2, HARPER_VALLEY_RATE, 0, "NONE", ""))
            for side in sides_by_id[id_]:
                for text, frames in _iter_speech_segments(source, side):
                    lines.append(text)
                    output.writeframes(frames)
        _write_transcript(directory, id_, lines)
    lists.write_lists(directory, lists.iter_trials())


def _pool_calls(
    source: Traversable,
) -> tuple[dict[str, tuple[_CallSide, ...]], dict[str, list[list[str]]]]:
    """Return the call sides of each utterance, and each speaker's utterance ids by session.

    Every utterance has both roles equally often, so the role's script does not identify a speaker.
    """
    calls = [json.loads(f.read_bytes()) for f in _list_files(source / "data" / "metadata", ".json")]
    sides: dict[tuple[int, str], dict[str, list[_CallSide]]] = defaultdict(
        lambda: {"agent": [], "caller": []}
    )
    for call in sorted(calls, key=lambda call: call["start_time_ms"]):
        for role in ("agent", "caller"):
            session = call["session"].split()[-1]
            sides[call[role]["speaker_id"], session][role].append(_CallSide(call["sid"], role))
    sides_by_id: dict[str, tuple[_CallSide, ...]] = {}
    ids_by_speaker = defaultdict(list)
    for (number, session), sides_by_role in sorted(sides.items()):
        alternating = [side for pair in zip(*sides_by_role.values(), strict=False) for side in pair]
        pools = {
            f"s{number:02}_{session}_{index:02}": pool
            for index, pool in enumerate(batched(alternating, 2 * CALLS_PER_ROLE, strict=False))
            if len(pool) == 2 * CALLS_PER_ROLE
        }
        if pools:
            sides_by_id |= pools
            ids_by_speaker[f"s{number:02}"].append(list(pools))
    return sides_by_id, ids_by_speaker


def _iter_speech_segments(source: Traversable, side: _CallSide) -> Iterator[tuple[str, bytes]]:
    """Yield the text and the 16-bit samples of each segment that contains a word."""
    segments = json.loads(source.joinpath(f"data/transcript/{side.call_id}.json").read_bytes())
    content = source.joinpath(f"data/audio/{side.role}/{side.call_id}.wav").read_bytes()
    with wave.open(io.BytesIO(content)) as recording:
        frames = recording.readframes(recording.getnframes())
    bytes_per_ms = 2 * HARPER_VALLEY_RATE // 1000
    for segment in segments:
        text = re.sub(r"\[.*?\]|<.*?>", " ", segment["human_transcript"])
        if segment["speaker_role"] == side.role and text.strip():
            start = segment["offset_ms"] * bytes_per_ms
            yield text, frames[start : start + segment["duration_ms"] * bytes_per_ms]


def _split_unenrolled_speakers(lists: _ProtocolLists, ids_by_speaker: IdsByName) -> None:
    """Make every third speaker an impostor, and the others the background."""
    for index, (speaker, ids) in enumerate(ids_by_speaker.items()):
        if index % 3:
            lists.background[speaker] = list(ids)
        else:
            lists.add_tests(speaker, ids)


def prepare_switchboard(source: Traversable, directory: Path) -> None:
    """Enroll the first 4 conversation sides of each speaker who has more, and test on the rest."""
    archive = zipfile.Path(io.BytesIO((source / "swda.zip").read_bytes()), "swda/")
    metadata = {row["conversation_no"]: row for row in _read_csv(archive / "swda-metadata.csv")}
    ids_by_speaker, topics = defaultdict(list), {}
    for file in archive.glob("sw*utt/*.utt.csv"):
        rows = _read_csv(file)
        conversation = metadata[rows[0]["conversation_no"]]
        for channel, column in (("A", "from_caller"), ("B", "to_caller")):
            id_ = f"sw{conversation['conversation_no']}{channel}"
            ids_by_speaker[f"s{conversation[column]}"].append(id_)
            topics[id_] = conversation["topic_description"]
            texts = (row["text"] for row in rows if row["caller"] == channel)
            lines = (_SWITCHBOARD_MARKUP.sub(" ", text) for text in texts)
            _write_transcript(directory, id_, (line for line in lines if re.search(r"\w", line)))
    sides = {speaker: sorted(ids) for speaker, ids in sorted(ids_by_speaker.items())}
    unenrolled = {speaker: ids for speaker, ids in sides.items() if len(ids) <= 4}
    lists, long_lists = (_enroll_first_sides(sides, unenrolled, count) for count in (4, 16))

    def is_same_topic_trial(model: str, test: str) -> bool:
        is_target = lists.id_to_speaker[model] == lists.id_to_speaker[test]
        return is_target or any(topics[id_] == topics[test] for id_ in lists.enrollment[model])

    write_trials(directory / "trials-same-topic", lists.iter_trials(is_same_topic_trial))
    write_speaker_list(directory / "enroll-16-sides", long_lists.enrollment)
    write_trials(directory / "trials-16-sides", long_lists.iter_trials())
    lists.id_to_speaker |= long_lists.id_to_speaker
    lists.write_lists(directory, lists.iter_trials())


def _enroll_first_sides(sides: IdsByName, unenrolled: IdsByName, count: int) -> _ProtocolLists:
    lists = _ProtocolLists()
    for speaker, ids in sides.items():
        if len(ids) > count:
            lists.add_model(speaker, f"{speaker}_{count}", ids[:count])
            lists.add_tests(speaker, ids[count:])
    _split_unenrolled_speakers(lists, unenrolled)
    return lists


def _read_csv(file: Traversable) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(file.read_bytes().decode(), newline="")))


def prepare_ami(source: Traversable, directory: Path) -> None:
    """Enroll a participant's first 2 meetings, and test on the rest. Teams are never divided."""
    ids_by_speaker = defaultdict(list)
    for file in _list_files(source.joinpath("data/Product/all"), ".json"):
        meeting = file.name.removesuffix(".json")
        for role, lines in _group_turns_by_role(json.loads(file.read_bytes())).items():
            _write_transcript(directory, f"{meeting}_{role}", lines)
            ids_by_speaker[meeting[:-1], role].append(f"{meeting}_{role}")
    teams = sorted({team for team, _ in ids_by_speaker})
    lists = _ProtocolLists()
    for (team, role), ids in sorted(ids_by_speaker.items()):
        speaker, team_set = f"{team}_{role}", teams.index(team) % 3
        if team_set == 2:
            lists.background[speaker] = ids
            continue
        if team_set == 0:
            lists.add_model(speaker, speaker, ids[:2])
        lists.add_tests(speaker, ids[2:])
    write_trials(
        directory / "trials-same-role",
        lists.iter_trials(lambda model, test: model.split("_")[1] == test.split("_")[1]),
    )
    lists.write_lists(directory, lists.iter_trials())


def _group_turns_by_role(meeting: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the turns of each role, such as PM for the project manager, without event markup."""
    turns = defaultdict(list)
    for turn in meeting["meeting_transcripts"]:
        text = re.sub(r"\{.*?\}", " ", turn["content"])
        if re.search(r"\w", text):
            turns["".join(word[0] for word in turn["speaker"].split())].append(text)
    return turns


#: The recipe of each task. It reads a repository's root, and fills a directory that has `data/`.
RECIPES: dict[str, Callable[[Traversable, Path], None]] = {
    "digits": prepare_digits,
    "audiomnist": prepare_audiomnist,
    "harper-valley": prepare_harper_valley,
    "switchboard": prepare_switchboard,
    "ami": prepare_ami,
}
