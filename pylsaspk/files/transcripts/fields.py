"""The conversion of columns, from a table or from a list of JSON objects, to turns."""

import math
import re
from collections import defaultdict
from itertools import repeat

from pylsaspk.files.columns import find_columns
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.transcripts.tracks import NotATranscriptError, Turn

#: Columns by name or by role. A column maps the index of each row that has a value to that value.
type Table = dict[str, dict[int, str]]

COLUMN_HINT = "name them with --text-column, --speaker-column, --conversation-column"
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d+)?)s?")
_LETTER = re.compile(r"[^\W\d](?<!\ds)")


def assign_roles(table: Table, options: CorpusOptions, inherited: Table) -> Table:
    """Return the columns of `table` by role, with `inherited` as the default for empty cells.

    If there are no speakers, the other columns are included too, as ``.NAME``.
    """
    names_by_role = find_columns(table, options)
    columns = dict(inherited)
    for role, names in names_by_role.items():
        for name in reversed(names):
            cells = {row: cell for row, cell in table[name].items() if cell or role == "text"}
            columns[role] = columns.get(role, {}) | cells
    senders, messages = columns.pop("sender", {}), columns.pop("message", {})
    if senders or columns.get("speaker"):
        columns["text"] = messages | columns.get("text", {})
    is_time_range = "to" in table and not _LETTER.search(" ".join(senders.values()))
    if columns.get("text") and not is_time_range:
        columns["speaker"] = senders | columns.get("speaker", {})
    if not columns.get("speaker"):
        used_names = {names[0] for role, names in names_by_role.items() if role != "id"}
        columns |= {f".{name}": table[name] for name in table if name not in used_names}
    return {role: column for role, column in columns.items() if column}


def parse_seconds(value: str) -> float:
    """Parse ``1.5``, ``1.500s`` or ``00:00:01,500``, and return NaN for anything else."""
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    if not (match := _TIME.fullmatch(value)):
        return math.nan
    hours, minutes, seconds = match.groups("0")
    return 3600 * float(hours) + 60 * float(minutes) + float(seconds.replace(",", "."))


def make_turns(columns: Table, options: CorpusOptions) -> list[Turn]:
    """Return a turn for each row with a text. `columns` is a result of `assign_roles`."""
    if "speaker" not in columns and not options.text_column:
        _reject_unknown_speaker_column(columns)
    rows = sorted(columns.get("text", ()))
    *strings, start_cells, end_cells = (
        map(columns.get(role, {}).get, rows, repeat(""))
        for role in ("text", "speaker", "conversation", "channel", "start", "end")
    )
    starts, ends = (
        [parse_seconds(cell) if cell else math.nan for cell in cells]
        for cells in (start_cells, end_cells)
    )
    # Turns that last over 50 units on average, all of them whole, are timed in milliseconds.
    durations = [end - start for start, end in zip(starts, ends, strict=True) if end > start]
    if sum(durations) > 50 * len(durations) and sum(durations) % 1 == 0:
        starts, ends = ([time / 1000 for time in times] for times in (starts, ends))
    return list(map(Turn._make, zip(*strings, starts, ends, strict=True)))


def _reject_unknown_speaker_column(columns: Table) -> None:
    """Raise if a column without a role varies like names within a conversation and channel."""
    scope_columns = [columns[role] for role in ("conversation", "channel") if role in columns]
    for key, column in columns.items():
        if key[0] != "." or not _LETTER.search(" ".join(column.values())):
            continue
        names_by_scope = defaultdict(list)
        for row, cell in column.items():
            if row in columns.get("text", ()) and _LETTER.search(cell):
                names_by_scope[tuple(scope.get(row) for scope in scope_columns)].append(cell)
        for names in names_by_scope.values():
            # Beside times, conversations or channels, values that never repeat are taken for ids.
            may_be_ids = ("start" in columns or scope_columns) and not all(map(str.istitle, names))
            if 1 < len(set(names)) <= len(names) / (2 if may_be_ids else 1):
                raise NotATranscriptError(
                    f"may name its speakers under {key[1:]!r}; pass that as --speaker-column, or "
                    "pass only --text-column if it has one speaker"
                )
