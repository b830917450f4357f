"""Escaping of user-supplied text for spreadsheets, terminals and this package's own readers."""

import re
from collections.abc import Sequence

from pylsaspk.core.errors import InputError

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
#: Spreadsheets evaluate such a cell as a formula unless an apostrophe precedes it.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@]")
#: The reader strips or rejects these, even inside quotes.
_UNREADABLE_ID = re.compile(r"\A\s|\s\Z|\A\Z|[\n\r\0\ufeff\ud800-\udfff]")
#: A common id, which needs no further checks.
_PLAIN_ID = re.compile(r"[0-9A-Za-z_][0-9A-Za-z_./:-]*+")
_PLAIN_ID_LINES = re.compile(rf"(?:{_PLAIN_ID.pattern}\n)*+")
#: Any separator is quoted, not only the file's own, so that the reader detects the right one.
_QUOTED_IN_TABLE = re.compile(r'[\t,;"]')
_QUOTED_IN_LINES = re.compile(r'[\s,;"]|\A#\Z')


def escape_control_characters(value: object) -> str:
    """Return ``str(value)`` with control and bidirectional characters as backslash escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(value))


def format_cells(
    ids: Sequence[str], separator: str, is_terminal: bool, allows_empty: bool = False
) -> Sequence[str]:
    """Return each id as a cell of delimited text, from which `files.rows` reads the same id.

    With a `separator` other than a space, formulas get a leading apostrophe. If `is_terminal`,
    control characters are escaped.

    Raises:
        InputError: An id cannot be represented in a text file.
    """
    needs_quotes = (_QUOTED_IN_LINES if separator == " " else _QUOTED_IN_TABLE).search

    def format_cell(id_: str) -> str:
        if is_terminal:
            id_ = escape_control_characters(id_)
        if (id_ or not allows_empty) and _UNREADABLE_ID.search(id_):
            raise InputError(
                f"the id {id_!r} cannot be written as text: it is empty or has a line break, outer "
                "whitespace or a character that is not text; rename it"
            )
        if separator != " " and _FORMULA_PREFIX.match(id_):
            id_ = f"'{id_}"
        return '"' + id_.replace('"', '""') + '"' if needs_quotes(id_) else id_

    text = "\n".join(ids) + "\n"
    if text.count("\n") == len(ids) and _PLAIN_ID_LINES.fullmatch(text):
        return ids
    return [id_ if _PLAIN_ID.fullmatch(id_) else format_cell(id_) for id_ in ids]
