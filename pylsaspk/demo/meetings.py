"""Synthetic WebVTT transcripts: meetings with named speakers, and calls with numbered ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pylsaspk.demo.synthetic_text import TextSpeaker

NAMES = ("Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo", "Kit", "Lu")
MEETING_FILES = [f"meetings/meeting{number}.vtt" for number in range(1, len(NAMES) + 1)]
CALL_FILES = [f"unlabelled/call{number}.vtt" for number in (1, 2, 3)]
_LINES_PER_SPEAKER, _SECONDS_PER_LINE = 80, 4
#: These speakers are more distinct than the default, so that one call suffices to identify them.
_CONCENTRATION = 2.0
#: Indices of a meeting's participants relative to its host. Unequal gaps vary the groups.
_PARTICIPANT_OFFSETS = (0, 1, 3, 7)


def write_meetings(directory: Path) -> None:
    """Write 12 meetings, 4 per speaker, and 3 calls of Ann, Bo and a new speaker each."""
    rng = np.random.default_rng(0)
    talkers = {name: TextSpeaker.draw_random(rng, _CONCENTRATION) for name in NAMES}
    for host, file in enumerate(MEETING_FILES):
        participants = (NAMES[(host + offset) % len(NAMES)] for offset in _PARTICIPANT_OFFSETS)
        _write_webvtt(directory / file, {name: talkers[name] for name in participants}, rng)
    for shift, file in enumerate(CALL_FILES):
        callers = [talkers["Ann"], talkers["Bo"], TextSpeaker.draw_random(rng, _CONCENTRATION)]
        numbered = enumerate(callers[shift:] + callers[:shift], 1)
        _write_webvtt(
            directory / file, {f"Speaker {number}": caller for number, caller in numbered}, rng
        )


def _write_webvtt(path: Path, talkers: Mapping[str, TextSpeaker], rng: np.random.Generator) -> None:
    speaker_lines = [
        [f"<v {name}>{line}" for line in talker.generate_text(rng, _LINES_PER_SPEAKER).splitlines()]
        for name, talker in talkers.items()
    ]
    turns = (line for lines in zip(*speaker_lines, strict=True) for line in lines)
    cues = (
        f"{_format_start_time(k)} --> {_format_start_time(k + 1)}\n{line}\n"
        for k, line in enumerate(turns)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["WEBVTT\n", *cues]))


def _format_start_time(line_index: int) -> str:
    minutes, seconds = divmod(line_index * _SECONDS_PER_LINE, 60)
    return f"00:{minutes:02}:{seconds:02}.000"
