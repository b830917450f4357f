"""Speaker lists (spk2utt, utt2spk and tables), and the options of all list readers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pylsaspk.core.errors import InputError, format_names, warn_user
from pylsaspk.files.column_layout import (
    SAMPLE_LINE_COUNT,
    NumberedLines,
    drop_leading_comments,
    find_header,
    find_numbered_columns,
    find_separators,
    get_id_pattern,
    get_role,
    match_header,
)
from pylsaspk.files.dataframes import FileName as FileName
from pylsaspk.files.dataframes import Frame, get_source_name, get_text_path
from pylsaspk.files.dataframes import ListSource as ListSource
from pylsaspk.files.rows import split_fields
from pylsaspk.files.text import read_numbered_lines

#: The cells of each row, by line number or DataFrame index.
type _Rows = Mapping[int, list[str]]
#: (speaker, utterance id) pairs.
type _Pairs = list[tuple[str, str]]

#: `link` names its clusters person1, person2 and so on.
LINKED_SPEAKER_PREFIX = "person"


@dataclass(frozen=True)
class ListOptions:
    """Options for reading a list whose layout, encoding or labels are not the defaults.

    Attributes:
        layout: The roles of the columns; None requires a known header or column order. For speaker
            lists: "spk2utt" or "utt2spk". For trial lists, keys and score files: "kaldi" (ids
            first), "voxceleb" (label or score first), "wespeaker", or the roles in order, such as
            "model,test,score,label". For any table with a header: the column name of each role,
            such as "model=talker,test=clip".
        encoding: The encoding of a text file.
        labels: The class of each additional label, such as ``{"spoof": "nontarget"}``. The classes
            are "target", "nontarget" and "skip".

    Examples:
        >>> from pathlib import Path
        >>> from pylsaspk.files.lists import ListOptions, read_speakers
        >>> _ = Path("speakers").write_text("call1 ann")
        >>> read_speakers("speakers", ListOptions(layout="utt2spk"))
        {'ann': ['call1']}
    """

    layout: str | None = None
    encoding: str = "utf-8"
    labels: Mapping[str, str] | None = None


DEFAULT_OPTIONS = ListOptions()


def read_speakers(path: ListSource, options: ListOptions = DEFAULT_OPTIONS) -> dict[str, list[str]]:
    """Read the utterance ids of each speaker from a list.

    The list has ``speaker utt1 utt2 ...`` lines, ``utt speaker`` lines or a header. In a list of
    one id per line, each utterance is its own speaker.

    Args:
        path: A text or Parquet file, ``"-"`` for standard input, or a pandas or Polars DataFrame.
        options: The layout and encoding of the list.

    Returns:
        The utterance ids by speaker, both in the order of the list.

    Raises:
        InputError: The list is empty, undecodable or malformed, or its layout is unknown.

    Examples:
        >>> from pathlib import Path
        >>> from pylsaspk.files.lists import read_speakers
        >>> _ = Path("spk2utt").write_text("ann call1 call2")
        >>> read_speakers("spk2utt")
        {'ann': ['call1', 'call2']}
    """
    name = get_source_name(path)
    if options.layout not in (None, "spk2utt", "utt2spk") and "=" not in str(options.layout):
        raise InputError(
            "--layout of a speaker list must be spk2utt, utt2spk or model=NAME,test=NAME, "
            f"got {options.layout!r}"
        )
    if text_path := get_text_path(path):
        pairs = _read_text_pairs(text_path, options)
    else:
        pairs = _read_frame_pairs(Frame(path), options.layout)
    if not pairs:
        raise InputError(f"{name} lists no speakers")
    counts = Counter(pairs)
    if duplicates := [" ".join(pair) for pair, count in counts.items() if count > 1]:
        warn_user(f"{name} repeats {format_names(duplicates)}; each counts once")
    speakers: dict[str, list[str]] = {}
    for speaker, utterance in counts:
        speakers.setdefault(speaker, []).append(utterance)
    if similar_names := find_similar_names(speakers):
        warn_user(
            f"{name} has names that differ only in case or Unicode form, and are treated as "
            f"different speakers: {format_names(similar_names)}"
        )
    return speakers


def find_similar_names(names: Iterable[str]) -> list[str]:
    """Return the names that differ from another only in case or Unicode normalization form."""
    normalized = {name: unicodedata.normalize("NFKC", name).casefold() for name in names}
    counts = Counter(normalized.values())
    return [name for name, normalized_name in normalized.items() if counts[normalized_name] > 1]


def add_side_suffix(segment: str, side: str) -> str:
    """Return the id of one side of a call: `segment` for side A, and ``segment:B`` for side B."""
    return segment if side.upper() in ("A", "1", "") else f"{segment}:{side.upper()}"


def _read_frame_pairs(frame: Frame, layout: str | None) -> _Pairs:
    rows = frame.read_rows()
    if len(frame.header) == 1:
        return [(id_, id_) for (id_,) in rows if id_]
    return _parse_table(f"{frame.name}, index", frame.header, dict(enumerate(rows)), layout)


def _read_text_pairs(path: Path, options: ListOptions) -> _Pairs:
    lines: NumberedLines = read_numbered_lines(path, options.encoding)
    location = f"{path}, line"
    sample = lines[:SAMPLE_LINE_COUNT]
    if table := find_header(str(path), sample, options.layout, is_speaker_list=True):
        body = (line for line in lines if line[0] >= table.first_line_number)
        rows = {number: split_fields(line, table.separator) for number, line in body}
        return _parse_table(location, table.header, rows, options.layout)
    lines = drop_leading_comments(lines)
    if _has_comma_joined_utterances(lines[:SAMPLE_LINE_COUNT]):
        lines = [(number, line.replace(",", " ")) for number, line in lines]
    separator = _select_separator(lines[:SAMPLE_LINE_COUNT])
    rows = {number: list(filter(None, split_fields(line, separator))) for number, line in lines}
    if separator == " " and (options.layout or path.name) in ("spk2utt", "utt2spk"):
        # Kaldi splits only at ASCII whitespace, so its keys may contain U+3000 or U+00A0.
        for number, line in lines:
            if not line.isascii() and '"' not in line and len(keys := line.encode().split()) > 1:
                rows[number] = [key for key in map(bytes.decode, keys) if not key.isspace()]
    if options.layout is None and all(len(row) == 1 for row in rows.values()):
        ids = [id_ for (id_,) in rows.values()]
        has_header = len(ids) > 1 and get_role(ids[0]) == "test"
        return [(id_, id_) for id_ in ids[has_header:]]
    is_utt2spk = (options.layout or _select_layout(path, list(rows.values()))) == "utt2spk"
    for number, line in lines:
        if len(rows[number]) < 2 or (is_utt2spk and len(rows[number]) > 2):
            expected = "utt name" if is_utt2spk else "name utt1 utt2 ..."
            raise InputError(
                f"{location} {number}: expected `{expected}`, got {line[:80]!r}; fix the line, or "
                "give --layout"
            )
    if is_utt2spk:
        return [(name, utterance) for utterance, name in rows.values()]
    return [(name, utterance) for name, *utterances in rows.values() for utterance in utterances]


def _select_separator(sample: NumberedLines) -> str:
    """Return the first separator that occurs in most lines; a space for ``name<TAB>utt1 utt2``."""
    for separator in find_separators(sample):
        rows = [split_fields(line, separator) for _, line in sample]
        if 2 * sum(len(row) > 1 for row in rows) > len(rows) and not (
            separator == "\t" and all(len(row) == 2 and " " not in row[0] for row in rows)
        ):
            return separator
    return " "


def _select_layout(path: Path, rows: list[list[str]]) -> str:
    """Return the layout in the file name, or else "spk2utt" unless two columns imply "utt2spk".

    They imply it if only the second column has duplicates, or if it holds the names from `link`.
    """
    for layout in ("spk2utt", "utt2spk"):
        if layout in path.name:
            return layout
    if rows and all(len(row) == 2 for row in rows):
        first_ids, second_ids = map(set, zip(*rows, strict=True))
        linked_names = {f"{LINKED_SPEAKER_PREFIX}{k + 1}" for k in range(len(second_ids))}
        if len(first_ids) == len(rows) and (
            len(second_ids) < len(rows) or second_ids == linked_names
        ):
            return "utt2spk"
    return "spk2utt"


def _has_comma_joined_utterances(sample: NumberedLines) -> bool:
    """Return whether the lines are ``name a,b,c``, and not CSV rows whose first cell has a space.

    In the CSV row ``Ann Lee,a,b``, the word after the space has a different pattern from the ids
    after the commas. Other CSV files repeat the whole first cell, or start every line with the same
    word, as in ``Speaker 1,3,4``.
    """

    def get_letter_pattern(id_: str) -> str:
        return re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", get_id_pattern(id_)))

    rows = [re.sub(r"\s*,\s*", ",", line).split() for _, line in sample]
    if any(len(row) != 2 or "," in row[0] for row in rows):
        return False
    patterns = [list(map(get_letter_pattern, ids.split(","))) for _, ids in rows]
    first_patterns = {row[0] for row in patterns}
    later_patterns = {pattern for row in patterns for pattern in row[1:]}
    names, first_cells = {name for name, _ in rows}, {line.partition(",")[0] for _, line in sample}
    has_distinct_names = len(first_cells) == len(rows) and len(names) >= min(2, len(rows))
    return has_distinct_names and not first_patterns.isdisjoint(later_patterns)


def _parse_table(location: str, header: Sequence[str], rows: _Rows, layout: str | None) -> _Pairs:
    columns = match_header(header, layout, is_speaker_list=True)
    if not columns:
        raise InputError(
            f"a speaker list has the columns {format_names(header)}; assign their roles with "
            "--layout model=NAME,test=NAME"
        )
    speaker_column, utterance_columns = columns["model"], [columns["test"]]
    if "test=" not in (layout or ""):
        same_name_columns = [k for k, name in enumerate(header) if name == header[columns["test"]]]
        utterance_columns = sorted(
            {*same_name_columns, *find_numbered_columns(header)} - {speaker_column}
        )
        _validate_ignored_columns(location, header, rows, speaker_column, utterance_columns)
    pairs = []
    for number, row in rows.items():
        row = row + [""] * (len(header) - len(row))
        extra_cells = row[len(header) :]
        if extra_cells and utterance_columns[-1] != len(header) - 1:
            raise InputError(
                f"{location} {number}: expected {len(header)} fields like the header, got "
                f"{len(row)}; quote an id that contains a separator"
            )
        ids = list(filter(None, [row[column] for column in utterance_columns] + extra_cells))
        if any(row) and not (row[speaker_column] and ids):
            raise InputError(f"{location} {number}: the speaker or the utterance is empty")
        side = row[columns["side"]] if "side" in columns else ""
        pairs += [(row[speaker_column], add_side_suffix(id_, side)) for id_ in ids]
    return pairs


def _validate_ignored_columns(
    location: str,
    header: Sequence[str],
    rows: _Rows,
    speaker_column: int,
    utterance_columns: list[int],
) -> None:
    """Raise if an ignored column holds ids like those of the utterances, which would be lost."""

    def get_suffix_or_pattern(id_: str) -> str:
        suffix = Path(id_).suffix
        return suffix if suffix[1:2].isalpha() else get_id_pattern(id_)

    sample = list(rows.items())[:SAMPLE_LINE_COUNT]
    ids = {cell for _, row in sample for k, cell in enumerate(row) if k in utterance_columns}
    patterns = {get_suffix_or_pattern(id_) for id_ in ids if re.search(r"[^\W\d]", id_)}
    for number, row in sample:
        for column, (name, cell) in enumerate(zip(header, row, strict=False)):
            is_ignored = column != speaker_column and cell not in ids
            if is_ignored and get_suffix_or_pattern(cell) in patterns:
                raise InputError(
                    f"{location} {number}: {cell!r} under {name!r} looks like an utterance too; "
                    "number the utterance columns (take1, take2), or choose one with --layout "
                    "test=NAME"
                )
