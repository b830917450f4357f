"""The normalization that every format shares: from turns to one track for each speaker."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from pylsaspk.core.errors import InputError, format_names
from pylsaspk.files.audio import format_channel, parse_channel

#: A label that is local to one recording: SPEAKER_00, spk_1, Speaker A, 0, B, or A_0 on channel A.
NUMBERED_SPEAKER = re.compile(r"(?:[A-Z]_)?(?i:(?:speaker|spk)[ _-])?(?:\d{1,2}|[A-Z])")
#: How whisper.cpp marks a change to an unnamed speaker.
TURN_MARKER = "[SPEAKER_TURN]"
MIN_PAUSE_SECONDS = 0.5
_MAX_SCREEN_LINES = 8


class NotATranscriptError(InputError):
    """A file of a transcript's type that holds something else."""


class Turn(NamedTuple):
    """One line, cue, row or word. A field that the file lacks is empty or NaN."""

    text: str
    speaker: str = ""
    conversation: str = ""
    channel: str = ""
    start_seconds: float = math.nan
    end_seconds: float = math.nan

    @property
    def channel_key(self) -> tuple[str, str]:
        return self.conversation, self.channel


class Track(NamedTuple):
    """The text of one speaker in one conversation, and the layout that it was parsed from."""

    id: str
    text: str
    speaker: str
    conversation: str
    channel: str
    layout: str


def is_word_level(texts: Sequence[str]) -> bool:
    """Return whether `texts` are single words. The length limit excludes unspaced sentences."""
    is_short = sum(map(len, texts)) <= 10 * len(texts)
    return is_short and sum(" " not in text for text in texts) >= 0.95 * len(texts)


def map_channels(keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Map each (recording, channel) to a letter. Numbers start at 1 unless there is a channel 0."""
    numbers = {key: re.sub(r"(?i)^ch_?(?=\d)", "", key[1]) for key in set(keys)}
    zero_based = {recording for (recording, _), number in numbers.items() if number == "0"}
    return {
        key: format_channel(int(number) - (key[0] not in zero_based))
        if re.fullmatch(r"\d{1,3}", number)
        else number.upper()
        for key, number in numbers.items()
    }


def drop_repeated_lines(turns: list[Turn]) -> list[Turn]:
    """Remove text that repeats the last lines of the previous cue, if a third of the cues do."""
    if is_word_level([turn.text for turn in turns]):
        return turns
    result, repeat_count = turns[:1], 0
    for previous, turn in pairwise(turns):
        if (
            turn.start_seconds - previous.end_seconds < MIN_PAUSE_SECONDS
            and turn[1:4] == previous[1:4]
            and turn.text.partition(" ")[0].partition("\n")[0] in previous.text
        ):
            lines = previous.text.split("\n")[-_MAX_SCREEN_LINES:]
            for suffix in ("\n".join(lines[index:]) for index in range(len(lines))):
                if f"{turn.text} ".startswith((f"{suffix} ", f"{suffix}\n")):
                    turn = turn._replace(text=turn.text.removeprefix(suffix).strip())
                    repeat_count += 1
                    break
        result.append(turn)
    return result if 3 * repeat_count >= max(4, len(turns)) else turns


def build_tracks(turns: list[Turn], conversation: str, layout: str) -> list[Track]:
    """Group turns by speaker, or else by channel. `conversation` is the default for the turns."""
    groups = _assign_groups(list({turn[1:4]: turn for turn in turns}.values()))
    texts = [turn.text for turn in turns if turn.text]
    # A few untimed one-word turns are short answers rather than word-level output.
    joins_words = is_word_level(texts) and (
        len(texts) >= 10 or any(turn.start_seconds >= 0 for turn in turns)
    )
    # The channel and the turn indices of each track, by conversation and then by id suffix.
    conversations: dict[str, dict[tuple[str, str], tuple[str, list[int]]]] = defaultdict(dict)
    indices_by_key = {}
    for key, (speaker, channel) in groups.items():
        members = conversations[key[1] or conversation]
        _, indices_by_key[key] = members.setdefault((speaker, speaker or channel), (channel, []))
    for index, turn in enumerate(turns):
        if turn.text and (indices := indices_by_key.get(turn[1:4])) is not None:
            indices.append(index)
    tracks = []
    for name, members in conversations.items():
        for (speaker, suffix), (channel, indices) in members.items():
            id_ = f"{name}_{suffix}" if speaker or (suffix and len(members) > 1) else name
            if joins_words:
                text = _join_words(turns, indices)
            else:
                text = "\n".join([turns[index].text for index in indices])
            tracks.append(Track(id_, text, speaker, name, channel, layout))
    return tracks


def _join_words(turns: list[Turn], indices: list[int]) -> str:
    """Join the words at `indices`. A pause starts a line or, without times, another's word does."""
    pieces = [turns[index].text for index in indices[:1]]
    for previous, index in pairwise(indices):
        gap_seconds = turns[index].start_seconds - turns[previous].end_seconds
        is_pause = gap_seconds >= MIN_PAUSE_SECONDS
        starts_line = index > previous + 1 if math.isnan(gap_seconds) else is_pause
        pieces += "\n" if starts_line else " ", turns[index].text
    return "".join(pieces)


def _assign_groups(turns: list[Turn]) -> dict[tuple[str, str, str], tuple[str, str]]:
    """Map each (speaker, conversation, channel) to its normalized speaker and channel letter.

    `turns` has one turn for each. Those without a speaker are omitted if their channel also has
    labeled turns.
    """
    letters = map_channels(turn.channel_key for turn in turns)
    labeled_channels = {turn.channel_key for turn in turns if turn.speaker}
    channel_counts = Counter((turn.speaker, turn.conversation) for turn in turns)
    groups = {}
    for turn in turns:
        speaker = unicodedata.normalize("NFC", " ".join(turn.speaker.rstrip(":").split()))
        letter = letters[turn.channel_key]
        if channel_counts[turn[1:3]] > 1 and NUMBERED_SPEAKER.fullmatch(speaker):
            speaker = f"{letter}_{speaker}"
        if speaker or turn.channel_key not in labeled_channels:
            groups[turn[1:4]] = speaker, letter
    return groups


def select_text(tracks: Sequence[Track], speaker: str | None, channel: str | None) -> str:
    """Return the text of the one track that matches. The caller prefixes errors with the file."""
    if speaker is not None and (names := [track.speaker for track in tracks if track.speaker]):
        tracks = [track for track in tracks if track.speaker == speaker]
        if not tracks:
            raise InputError(f"has no speaker {speaker!r}, only {format_names(names, 20)}")
    if channel is not None and any(track.channel for track in tracks):
        letter = format_channel(parse_channel(channel))
        tracks = [track for track in tracks if track.channel == letter]
        if not tracks:
            raise InputError(f"has no channel {channel}; choose another")
    if len(tracks) < 2:
        return tracks[0].text if tracks else ""
    if len(conversations := dict.fromkeys(track.conversation for track in tracks)) > 1:
        contents, option = f"conversations, {format_names(conversations)}", ""
    elif tracks[0].speaker:
        contents = f"speakers, {format_names([track.speaker for track in tracks], 20)}"
        option = "--voice NAME, read_item(path, voice=NAME), or "
    else:
        contents, option = "channels, which may be different speakers", "--channel, or "
    raise InputError(
        f"has {len(conversations if len(conversations) > 1 else tracks)} {contents}; choose one "
        f"with {option}an id such as {tracks[0].id!r} in the file as --data or open_corpus(path)"
    )
