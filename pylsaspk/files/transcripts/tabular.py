"""Tables with a turn in each row: CSV, TSV and Excel."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.files.columns import find_columns, has_text_columns
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.rows import parse_table
from pylsaspk.files.transcripts.fields import COLUMN_HINT, Table, assign_roles, make_turns
from pylsaspk.files.transcripts.tracks import NotATranscriptError, Turn
from pylsaspk.files.workbooks import read_sheets

MAX_TITLE_ROWS = 20
_TIMED_PAUSE = re.compile(r"\(pause \d+\.\d+\)")
_NO_HEADER = f"has no header with a text column and a speaker column; {COLUMN_HINT}"

#: The line number and the cells of each row.
type Rows = Iterator[tuple[int, list[str]]]


def find_separator(text: str, options: CorpusOptions) -> str | None:
    """Return the separator with which `text` starts with a transcript's header, if any."""
    head = "\n".join(text[: 1 << 16].split("\n")[: 5 * MAX_TITLE_ROWS])  # Some may be blank.
    return next((s for s in ",;\t" if _read_header(iter(parse_table(head, s)), options)), None)


def parse_csv(text: str, options: CorpusOptions) -> list[Turn]:
    if not (separator := find_separator(text, options)):
        raise NotATranscriptError(_NO_HEADER)
    rows = iter(parse_table(text, separator))
    return _parse_rows(rows, _read_header(rows, options), options, separator)


def read_workbook(path: Path, options: CorpusOptions) -> list[Turn]:
    """Return the turns of every sheet with a header. Several sheets are several conversations."""
    sheets = {
        f"{path.stem}_{name}": _parse_rows(rows, header, options)
        for name, cells in read_sheets(path).items()
        if (header := _read_header(rows := enumerate(cells, 1), options))
    }
    if not sheets:
        raise NotATranscriptError(_NO_HEADER)
    return [
        turn if turn.conversation or len(sheets) == 1 else turn._replace(conversation=name)
        for name, turns in sheets.items()
        for turn in turns
    ]


def _read_header(rows: Rows, options: CorpusOptions) -> list[str]:
    """Consume `rows` through the header and return it, or an empty list if there is none."""
    for _, cells in islice(rows, MAX_TITLE_ROWS):
        roles = find_columns(cells, options).keys() if cells[1:] else set()
        if len(roles - {"id", "sender", "message"}) > 1 and has_text_columns(roles, options):
            return cells
    return []


def _parse_rows(
    rows: Rows, header: list[str], options: CorpusOptions, separator: str = "\0"
) -> list[Turn]:
    names_by_role = find_columns(header, options)
    text_index = header.index(names_by_role["text"][0])
    # Two stray quotes make one cell of the rows between them. Prose has a space after a comma.
    find_separators = re.compile(rf"{separator}(?! |$|\d{{3}}\b)").findall
    body = {}
    for line_number, cells in rows:
        inner_lines = [line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]]
        if inner_lines and max(map(len, map(find_separators, inner_lines))) >= len(header) - 1:
            raise InputError(f"line {line_number}: a cell contains later rows; fix its quotes")
        if any(cells[len(header) :]):
            raise InputError(f"line {line_number}: more cells than the header has; quote its text")
        cells += [""] * (len(header) - len(cells))
        if cells[text_index] and cells != header:
            cells[text_index] = _TIMED_PAUSE.sub("", cells[text_index]).strip()
            body[line_number] = cells
    table: Table = {}
    for name, column in zip(header, zip(*body.values(), strict=False), strict=False):
        table.setdefault(name, dict(zip(body, column, strict=True)))
    columns = assign_roles(table, options, {})
    for role in ("speaker", "conversation"):
        if role in names_by_role and (missing := body.keys() - columns.get(role, ())):
            raise InputError(f"line {min(missing)}: no {role}; fill it in")
    return make_turns(columns, options)
