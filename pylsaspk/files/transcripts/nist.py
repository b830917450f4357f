"""NIST's formats: CTM for timed words, RTTM for diarization, and STM for reference segments."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Word
from pylsaspk.files.audio import format_channel, parse_channel
from pylsaspk.files.transcripts.tracks import Turn, map_channels

_NULL_WORDS = ("", "@", "IGNORE_TIME_SEGMENT_IN_SCORING")
_NULL_VALUE = r"(?i:<?NA>?|null)"
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?"
_CONFIDENCE = rf"(?:{_NUMBER}|{_NULL_VALUE}|-?nan|-?inf)"
_TOKEN_TYPE = rf"(?i:lex|frag|fp|un-lex|for-lex|non-lex|misc|noscore|{_NULL_VALUE})"
#: The fields of each format, and a pattern for a line whose fields are separated by one space.
_CTM = (
    "recording channel start duration word [confidence [type [speaker]]]",
    rf"(\S+) (\S+) (\S+) (\S+) (\S+)(?: {_CONFIDENCE}(?: {_TOKEN_TYPE}(?: (\S+))?)?)?",
)
_RTTM = (
    "SPEAKER recording channel start duration <NA> <NA> name <NA> <NA>",
    rf"\S+ (\S+) (\S+) (\S+) (\S+) (?!{_NUMBER} )\S+ \S+ (\S+)(?: {_CONFIDENCE}){{0,2}}",
)
_STM = (
    "recording channel speaker start end words",
    r"(\S+) (\S+) (\S+) (\S+) (\S+)(?: <\S*>(?!\S))?(.*)",
)
#: A word is compared with at most this many RTTM segments that start after it does.
_MAX_LOOKAHEAD = 8

#: Words in time order, by recording and channel letter.
type Timings = dict[str, dict[str, list[Word]]]


def parse_ctm_turns(text: str) -> list[Turn]:
    """Return a turn for each word, in time order. Of several alternatives, the first is kept."""
    words = []
    open_alternatives: dict[tuple[str, str], int] = {}
    for line_number, (name, channel, start, duration, token, speaker) in _iter_records(text, _CTM):
        if token.upper() == "<ALT>":
            open_alternatives.setdefault((name, channel), line_number)
        elif token.upper() == "<ALT_END>":
            open_alternatives.pop((name, channel), None)
        elif (name, channel) in open_alternatives:
            if token.upper() == "<ALT_BEGIN>":
                break
        elif token.upper() != "<ALT_BEGIN>":
            # Tags follow the word after a semicolon, and "\;" is a semicolon within it.
            word = re.split(r"(?<!\\);", token)[0].replace("\\;", ";") if ";" in token else token
            if word.upper() not in _NULL_WORDS:
                times = _parse_times(line_number, start, duration)
                words.append(Turn(word, _parse_speaker(speaker), name, channel, *times))
    if open_alternatives:
        raise InputError(f"line {min(open_alternatives.values())}: this <ALT> has no <ALT_END>")
    return _sort_turns(words)


def parse_ctm(text: str) -> Timings:
    """Return the word timings of a CTM."""
    return {
        name: {
            c: [Word(t.text, t.start_seconds, t.end_seconds) for t in turns]
            for c, turns in channels.items()
        }
        for name, channels in _group_turns(parse_ctm_turns(text)).items()
    }


def get_channel_words(
    channels: dict[str, list[Word]], name: str, channel: str | None
) -> list[Word]:
    """Return the words on `channel` of the recording `name`; None means its only channel."""
    if channel is None and len(channels) > 1:
        raise InputError(
            f"has {len(channels)} channels for {name!r}, which may be different speakers; choose "
            f"one with --channel or an id such as {name}_A"
        )
    letter = next(iter(channels)) if channel is None else format_channel(parse_channel(channel))
    if letter not in channels:
        raise InputError(f"has no channel {channel} for {name!r}")
    return channels[letter]


def parse_rttm(text: str) -> list[Turn]:
    """Return a turn without text for each SPEAKER line."""
    records = _iter_records(re.sub(r"(?im)^(?![ \t]*SPEAKER\s).*", "", text), _RTTM)
    segments = [
        Turn("", _parse_speaker(speaker), name, channel, *_parse_times(number, start, duration))
        for number, (name, channel, start, duration, speaker) in records
    ]
    if not any(segment.speaker for segment in segments):
        raise InputError("has no SPEAKER line with a speaker name other than <NA>")
    return _sort_turns(segments)


def assign_speakers(words: list[Turn], segments: list[Turn]) -> Iterator[Turn]:
    """Give each word the speaker of the segment that overlaps it most, or else of the nearest."""
    recordings, diarizations = _group_turns(words), _group_turns(segments)
    if len(recordings) == len(diarizations) == 1:  # Diarizers often rename a single recording.
        diarizations = dict(zip(recordings, diarizations.values(), strict=True))
    for name, channels in recordings.items():
        if (diarization := diarizations.get(name)) is None:
            raise InputError(f"has the recording {name!r}, which its RTTM lacks; check the ids")
        if len(channels) == len(diarization) == 1:
            diarization = dict(zip(channels, diarization.values(), strict=True))
        for channel, channel_words in channels.items():
            if (turns := diarization.get(channel)) is None:
                yield from channel_words
                continue
            starts, ends = _stack_times(turns)
            word_starts, word_ends = _stack_times(channel_words)[..., None]
            # Of the segments that started before a word, the first that reaches furthest is best.
            following = starts.searchsorted(word_starts, "right")
            max_ends = np.maximum.accumulate(ends)
            preceding = max_ends.searchsorted(np.minimum(word_ends, max_ends[following - 1]))
            indices = np.hstack([preceding, following + np.arange(_MAX_LOOKAHEAD)])
            indices = indices.clip(max=len(turns) - 1)
            overlaps = ends[indices].clip(max=word_ends) - starts[indices].clip(min=word_starts)
            best = indices[np.arange(len(indices)), overlaps.argmax(axis=1)]
            for word, index in zip(channel_words, best.tolist(), strict=True):
                yield Turn(word.text, turns[index].speaker, *word[2:])


def parse_stm(text: str) -> list[Turn]:
    """Return a turn for each segment, in time order. Of ``{ a / b }``, the first is kept."""
    segments = []
    for line_number, (name, channel, speaker, start, end, transcript) in _iter_records(text, _STM):
        words, depth, skipped_depth = [], 0, math.inf
        for token in re.findall(r"[{/}]|[^{/}]+", transcript):
            if token == "}" and skipped_depth == depth:
                skipped_depth = math.inf
            elif token == "/" and depth:
                skipped_depth = min(skipped_depth, depth)
            elif token not in "{}" and depth < skipped_depth:
                words.append(token)
            depth = max(0, depth + (token == "{") - (token == "}"))
        if depth:
            raise InputError(f"line {line_number}: an alternation has no closing brace; add one")
        # Parentheses mark a word that scoring may ignore.
        words = [w.strip("()") for w in "".join(words).split() if w.upper() not in _NULL_WORDS]
        if speaker.lower() not in ("inter_segment_gap", "excluded_region"):
            times = _parse_times(line_number, start, end, is_duration=False)
            segments.append(Turn(" ".join(words), speaker, name, channel, *times))
    return _sort_turns(segments)


def _stack_times(turns: list[Turn]) -> Floats:
    return np.array([(turn.start_seconds, turn.end_seconds) for turn in turns]).T


def _iter_records(text: str, format_: tuple[str, str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the number and the validated fields of each line that is not a comment."""
    field_names, match_line = format_[0], re.compile(format_[1]).fullmatch
    for line_number, line in enumerate(text.split("\n"), 1):
        if (line := " ".join(line.split())) and not line.startswith((";;", "#")):
            if not (match := match_line(line)):
                raise InputError(
                    f"line {line_number}: expected the fields `{field_names}`, got {line[:80]!r}; "
                    "an id or name cannot contain a space"
                )
            yield line_number, match.groups("")


def _parse_speaker(field: str) -> str:
    return "" if not field or re.fullmatch(_NULL_VALUE, field) else field


def _parse_times(line_number: int, start: str, end: str, is_duration: bool = True) -> list[float]:
    """Return the start and end in seconds. `end` is relative to `start` if `is_duration`."""
    try:
        times = [float(start), float(end) + is_duration * float(start)]
    except ValueError:
        times = [math.nan, math.nan]
    if 0 <= times[0] <= times[1] < math.inf:
        return times
    raise InputError(
        f"line {line_number}: expected a start and {'a duration' if is_duration else 'an end'} in "
        f"seconds, got {start[:20]!r} and {end[:20]!r}; an id or name cannot contain a space"
    )


def _sort_turns(turns: list[Turn]) -> list[Turn]:
    """Sort by time within each channel. Channels keep the order of their first line."""
    channels = defaultdict(list)
    for turn in turns:
        channels[turn.conversation, turn.channel].append(turn)
    get_start = attrgetter("start_seconds")
    return [turn for channel in channels.values() for turn in sorted(channel, key=get_start)]


def _group_turns(turns: list[Turn]) -> dict[str, dict[str, list[Turn]]]:
    """Group turns by recording and channel letter."""
    letters = map_channels(turn.channel_key for turn in turns)
    groups: dict[str, dict[str, list[Turn]]] = defaultdict(dict)
    for turn in turns:
        groups[turn.conversation].setdefault(letters[turn.channel_key], []).append(turn)
    return groups
