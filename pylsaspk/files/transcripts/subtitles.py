"""WebVTT and SRT."""

import html
import re

from pylsaspk.core.errors import InputError
from pylsaspk.files.transcripts import layouts
from pylsaspk.files.transcripts.fields import parse_seconds
from pylsaspk.files.transcripts.speaker_labels import is_name
from pylsaspk.files.transcripts.tracks import Turn

TIME = r"(?:\d+:)?[0-5]?\d:[0-5]?\d[.,]\d{1,3}"
#: An optional identifier, which is a number or starts a block, and the line with the times.
_CUE_HEADER = rf"(?m)^(?:((?<=\n\n).+|\d+)\n)?({TIME}) *--> *({TIME}).*"
_BAD_TIMES = rf"(?m)^(?!{TIME} *--> *{TIME})\d.*-->.*"
_COMMENT = r"(?s)\n\n(?:NOTE|STYLE|REGION)\b.*?(?=\n\n|\Z)"
_VOICE_TAG = r"<v(?:\.[^\s<>]*)?\s([^<>]*)>"
_MARKUP = rf"</?[A-Za-z][^<>]*>|<{TIME}>|\{{\\[^{{}}]*\}}"


def parse_subtitles(text: str) -> list[Turn]:
    """Return a turn for each cue or voice tag. A cue without a tag continues the last speaker."""
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    if match := re.search(_BAD_TIMES, text):
        line_number = text.count("\n", 0, match.start()) + 1
        raise InputError(f"line {line_number}: {match[0][:80]!r} is not a cue's times; fix it")
    preamble, *parts = re.split(_CUE_HEADER, re.sub(_COMMENT, "", f"\n\n{text}"))
    if not parts and not re.match(r"\s*(?:WEBVTT|$)", preamble):
        raise InputError("has no cues; if it is plain text, rename it to .txt")
    turns, speaker = [], ""
    for identifier, start, end, body in zip(*[iter(parts)] * 4, strict=True):
        # Webex names the speaker in the identifier.
        if match := re.fullmatch(r'\d+ "(.+)" \(\d+\)', identifier or ""):
            speaker = match[1]
        pieces = [speaker, *re.split(_VOICE_TAG, body)]
        for speaker, speech in zip(pieces[::2], pieces[1::2], strict=True):
            if speech := _strip_markup(speech):
                times = parse_seconds(start), parse_seconds(end)
                turns.append(Turn(speech, html.unescape(speaker), "", "", *times))
    # Some programs put the name alone on the first line of every cue.
    names, texts = ([turn.text.partition("\n")[k] for turn in turns] for k in (0, 2))
    are_names = (is_name(name) and not re.search(r"[:：]|[.,…]$", name) for name in names)
    if not speaker and len(set(names)) < len(names) and all(texts) and all(are_names):
        return list(map(Turn, texts, names, strict=True))
    return turns


def join_wrapped_lines(cue: str) -> str:
    """Join the lines of a cue, except before one that starts with a name or a speaker change."""
    cue = cue.replace("\n- ", "\n>> ") if cue.startswith("- ") else cue
    first_line, *lines = cue.split("\n")
    pieces = [first_line]
    for line in lines:
        header = re.match(layouts.UNTIMED[0].pattern, line)
        starts_turn = line.startswith(">>") or (header and is_name(header["speaker"]))
        pieces += "\n" if starts_turn else " ", line
    return "".join(pieces)


def _strip_markup(text: str) -> str:
    lines = html.unescape(re.sub(_MARKUP, "", text)).split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
