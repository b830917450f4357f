"""Transcript files: format detection, and parsing into one track for each speaker."""

import re
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.files.error_context import add_error_context, get_suffix
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.text import read_text
from pylsaspk.files.transcripts import json_segments, nist, speaker_labels, subtitles, tabular
from pylsaspk.files.transcripts.tracks import (
    TURN_MARKER,
    NotATranscriptError,
    Track,
    Turn,
    build_tracks,
    drop_repeated_lines,
)

SUFFIXES = (".txt", ".vtt", ".srt", ".json", ".jsonl", ".stm", ".ctm", ".csv", ".tsv", ".xlsx")

_PANDOC_HINT = "save it as plain text, or run `pandoc IN -t plain --wrap=none -o OUT.txt`"
#: Unsupported formats by suffix, each with its name and a way to convert it.
UNSUPPORTED_FORMATS = {
    ".textgrid": "a Praat TextGrid; in Praat, use Tabulate > Down to Table, save that as a .tsv, "
    "and pass --speaker-column tier",
    ".cha": "a CHAT transcript; convert it with CLAN's `chat2srt`, or `flo` for plain text",
    ".eaf": "an ELAN file; in ELAN, export it as tab-delimited text with a header",
    ".docx": f"a Word document; {_PANDOC_HINT}",
    ".doc": "a Word document; save it as plain text",
    ".odt": f"an OpenDocument text; {_PANDOC_HINT}",
    ".rtf": f"rich text; {_PANDOC_HINT}",
    ".pdf": "a PDF; convert it with `pdftotext IN.pdf OUT.txt`",
}
#: Matches the start of a file in each format. The group's name is the format's suffix.
_SIGNATURE = re.compile(
    rf"\s*+(?:(?P<vtt>WEBVTT\b|(?:\d+\s+)?{subtitles.TIME} *--> *{subtitles.TIME}[ \t\r]*\n)"
    r'|(?P<json>(?:\[\s*)?\{\s*"[^"\n]*"\s*:)|(?P<textgrid>File type = "ooTextFile)'
    r"|(?P<cha>@UTF8|@Begin)|(?P<rtf>\{\\rtf)|(?:;;.*\n\s*)*+\S++ +\w +(?:"
    r"(?P<ctm>\d+\.\d+ +[\d.]+ +\S+(?: +(?:[\d.]+|NA)(?: +\S+ +\S+)?)?[ \r]*(?:\n|$))"
    r"|(?P<stm>\S+ +[\d.]+ +\d+\.\d+\s)))"
)


def read_tracks(path: Path, options: CorpusOptions) -> list[Track]:
    """Read a transcript. The conversation is the file's stem, unless the file names one."""
    suffix = get_suffix(path.name)
    if suffix in UNSUPPORTED_FORMATS:
        raise NotATranscriptError(f"{path} is {UNSUPPORTED_FORMATS[suffix]}")
    conversation = re.sub(r"(?i)\.[^.]*(\.gz)?$", "", path.name)
    if suffix == ".xlsx":
        with add_error_context(path):
            turns = tabular.read_workbook(path, options)
            return _normalize_turns(turns, options, conversation, "Excel")
    text = read_text(path, options.encoding)
    if suffix != ".ctm" or not (rttm_path := find_rttm(path, options)):
        with add_error_context(path):
            return parse_tracks(text, options, conversation, suffix)
    rttm_text = read_text(rttm_path, options.encoding)
    with add_error_context(rttm_path):
        segments = nist.parse_rttm(rttm_text)
    with add_error_context(path):
        turns = list(nist.assign_speakers(nist.parse_ctm_turns(text), segments))
    return build_tracks(turns, conversation, "CTM with RTTM")


def parse_tracks(
    text: str, options: CorpusOptions, conversation: str, suffix: str = ".txt"
) -> list[Track]:
    """Parse `text` in the format of `suffix`. The format of a .txt is detected from its start."""
    if suffix == ".txt" and not options.plain_text:
        start = text[:500]
        if signature := _SIGNATURE.match(text):
            suffix = f".{signature.lastgroup}"
        elif "\t" in start or "speaker" in (lowered := start.lower()) or "spk" in lowered:
            suffix = ".csv" if tabular.find_separator(text[:2000], options) else suffix
    match suffix:
        case ".txt":
            turns, layout = _parse_labels(text, options, is_cues=False)
            if not turns:
                return [Track(conversation, text, "", conversation, "", layout)]
            return build_tracks(turns, conversation, layout)
        case ".ctm":
            return build_tracks(nist.parse_ctm_turns(text), conversation, "CTM")
        case ".stm":
            return build_tracks(nist.parse_stm(text), conversation, "STM")
        case ".vtt" | ".srt":
            turns, layout = subtitles.parse_subtitles(text), "subtitles"
        case ".json" | ".jsonl":
            turns, key_path = json_segments.parse_json(text, options)
            layout = f"JSON {key_path}".strip()
        case ".csv" | ".tsv":
            turns, layout = tabular.parse_csv(text, options), "table"
        case _:
            raise NotATranscriptError(f"is {UNSUPPORTED_FORMATS[suffix]}")
    return _normalize_turns(turns, options, conversation, layout)


def find_rttm(ctm_path: Path, options: CorpusOptions) -> Path | None:
    """Return the path of the RTTM that belongs to a CTM, if there is one."""
    default_path = ctm_path.with_suffix(".rttm")
    return options.rttm or (default_path if default_path.is_file() else None)


def _normalize_turns(
    turns: list[Turn], options: CorpusOptions, conversation: str, layout: str
) -> list[Track]:
    """Build tracks from cues, rows or segments, whose text may repeat or hold the labels."""
    turns = drop_repeated_lines(turns)
    if layout == "subtitles":
        turns = [turn._replace(text=subtitles.join_wrapped_lines(turn.text)) for turn in turns]
    if any(turn.speaker or turn.conversation for turn in turns):
        return build_tracks(turns, conversation, layout)
    text = "\n".join(turn.text for turn in turns)
    labeled_turns, label_layout = _parse_labels(text, options, is_cues=True)
    if any(turn.speaker for turn in labeled_turns):
        turns, layout = labeled_turns, f"{layout}, {label_layout}"
    return build_tracks(turns, conversation, layout)


def _parse_labels(text: str, options: CorpusOptions, is_cues: bool) -> tuple[list[Turn], str]:
    """Call `parse_text`, and refuse a text that marks speaker changes without names."""
    if options.plain_text and not is_cues:
        return [], speaker_labels.PROSE
    try:
        turns, layout = speaker_labels.parse_text(text, options.turn_pattern, is_cues)
        # In an email, ">>" comes with ">" and marks a quotation.
        has_arrows = ">" in text and "\n>> " in text and "\n> " not in text
        has_changes = has_arrows or ("[" in text and TURN_MARKER in text)
        if has_changes and not any(turn.speaker for turn in turns):
            raise InputError(
                "marks speaker changes but names no speakers; diarize it, or pass --plain-text to "
                "read it as one speaker"
            )
    except InputError:
        if not options.plain_text:
            raise
        return [], speaker_labels.PROSE
    return turns, layout
