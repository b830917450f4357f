"""The column layout of a list: from a known header, a known column order or the `layout` option.

A list that matches none of these, or several column orders, is an error that names `--layout`.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from pylsaspk.core.errors import InputError, format_names, require_choice
from pylsaspk.files.rows import split_fields

#: The layout is determined from this many lines at the start of a list.
SAMPLE_LINE_COUNT = 200


class Label(IntEnum):
    NONTARGET = 0
    TARGET = 1
    #: A third class, such as spoofed trials, that error rates exclude.
    SKIP = 2


#: (line number, line) pairs.
type NumberedLines = Sequence[tuple[int, str]]
#: The role of each column.
type ColumnOrder = tuple[str, ...]

#: In order of precedence.
_SEPARATORS = ("\t", ";", ",", " ")
#: The known header names of each role in order of precedence, as `normalize_header` returns them.
_NAMES_BY_ROLE = {
    "model": "modelid model enrollid enrolid enroll enrol enrollment enrolment reffile "
    "speakerid speaker spkid spk name person",
    "test": "segmentid segment testid test comfile utteranceid utterance uttid utt id file path "
    "filename filepath wav",
    "side": "side",
    "label": "targettype istarget target label lab key",
    "score": "llr score scores sc",
}
_DEFAULT_LABELS = {
    spelling: label
    for label, spellings in {
        Label.TARGET: "target tgt true yes 1 +1 1.0",
        Label.NONTARGET: "nontarget non-target non_target imp impostor false no 0 0.0 -1 -1.0",
        Label.SKIP: "spoof",
    }.items()
    for spelling in spellings.split()
}

_ID_ROLES = ("model", "test")
_VALUE_ROLES = ("label", "score")
_VALUE_ORDERS = [(), ("label",), ("score",), ("label", "score"), ("score", "label")]
_NAMED_ORDERS: dict[str, list[ColumnOrder]] = {
    "kaldi": [("model", "test", *values) for values in _VALUE_ORDERS],
    "voxceleb": [
        *((*values, "model", "test") for values in _VALUE_ORDERS),
        ("label", "model", "test", "score"),
        ("score", "model", "test", "label"),
    ],
    "wespeaker": [
        (
            *("model", "test", "score", "label"),
            *("model_magnitude", "test_magnitude", "model_cohort_mean", "test_cohort_mean"),
        )
    ],
}
_ORDERS_WITHOUT_IDS: list[ColumnOrder] = [("score",), ("score", "label"), ("label", "score")]
#: The role of an ignored column after the label. It must not hold labels itself.
_EXTRA = "..."
_DECIMAL = re.compile(r"[+-]?((\d+[.,]\d*|\.\d+)(e[+-]?\d+)?|\d+e[+-]\d+|inf|infinity|nan)", re.I)
_INTEGER = re.compile(r"[+-]?\d+")
_QUOTED_WORD = re.compile(r'(?<![^ ])"(?:[^"]|"")*+"(?![^ ])')


@dataclass(frozen=True)
class Layout:
    separator: str
    column_by_role: dict[str, int]
    #: The name of every column: from the header line, or else its role.
    header: Sequence[str]
    #: The line number of the first row.
    first_line_number: int

    def find_column(self, name: str) -> int | None:
        """Return the index of the column with this name, or with this number counted from 1."""
        names = list(map(normalize_header, self.header))
        if normalize_header(name) in names:
            return names.index(normalize_header(name))
        return int(name) - 1 if name.isdecimal() and 0 < int(name) <= len(names) else None


def build_label_map(custom_labels: Mapping[str, str] | None) -> dict[str, Label]:
    """Map each lowercase label to its class. `custom_labels` overrides the defaults."""
    label_map = dict(_DEFAULT_LABELS)
    for spelling, meaning in (custom_labels or {}).items():
        require_choice(f"the meaning of {spelling!r}", meaning, ("target", "nontarget", "skip"))
        label_map[str(spelling).lower()] = Label[meaning.upper()]
    return label_map


def find_separators(lines: NumberedLines) -> list[str]:
    """Return the separators that occur in `lines` outside quoted words, and then the space."""
    text = "".join(_QUOTED_WORD.sub("", line) for _, line in lines)
    return [separator for separator in _SEPARATORS if separator == " " or separator in text]


def drop_leading_comments(lines: NumberedLines) -> NumberedLines:
    """Return `lines` from the first one that is not a ``# comment``."""
    start = next((k for k, (_, line) in enumerate(lines) if not line.startswith("# ")), len(lines))
    return lines[start:]


def normalize_header(name: str) -> str:
    """Return the letters and digits of a column name, in lowercase."""
    return re.sub(r"[\W_]", "", name.casefold())


def get_role(column_name: str) -> str | None:
    name = normalize_header(column_name)
    return next((role for role, names in _NAMES_BY_ROLE.items() if name in names.split()), None)


def get_id_pattern(id_: str) -> str:
    """Replace each run of digits with 0. The ids of one list usually share this pattern."""
    return re.sub(r"\d+", "0", id_)


def find_numbered_columns(header: Sequence[str]) -> list[int]:
    """Return the indices of numbered utterance columns, such as `take1` and `file 2`."""
    stems = ["take", "recording", "audio", "enroll", "enrol"]
    if "test" not in map(get_role, header):  # Otherwise name1 and name2 are a person's names.
        stems.append("name")
    matches = (re.fullmatch(r"(\D+)\d+", normalize_header(name)) for name in header)
    return [
        index
        for index, match in enumerate(matches)
        if match and (get_role(match[1]) == "test" or match[1] in stems)
    ]


def match_header(
    header: Sequence[str], requested_layout: str | None, is_speaker_list: bool = False
) -> dict[str, int]:
    """Return column indices by role, or an empty dict if a required column is missing.

    The ``role=name`` pairs in `requested_layout` override the known names.
    """
    names = list(map(normalize_header, header))
    pairs = (pair.split("=", 1) for pair in (requested_layout or "").split(",") if "=" in pair)
    requested = {role: normalize_header(name) for role, name in pairs}
    columns: dict[str, int] = {}
    for role, known_names in _NAMES_BY_ROLE.items():
        candidates = [name for name in known_names.split() if name not in requested.values()]
        for name in [requested[role]] if role in requested else candidates:
            if name in names:
                columns.setdefault(role, names.index(name))
    if is_speaker_list and "test" not in requested and (numbered := find_numbered_columns(header)):
        columns.setdefault("test", numbered[0])
    return columns if {*_ID_ROLES, *requested} <= columns.keys() else {}


def find_header(
    name: str, lines: NumberedLines, requested_layout: str | None, is_speaker_list: bool = False
) -> Layout | None:
    """Return the layout of the first header in `lines`, if any. Lines above it are a title.

    Raises:
        InputError: A line above the header resembles a row, or `requested_layout` names columns
            that no header has.
    """
    for index, (line_number, line) in enumerate(lines):
        for separator in find_separators([(line_number, line)]):
            header = split_fields(line.removeprefix("# "), separator)
            # A line with a label or a score is a trial, even if its ids are known column names.
            if any(_DECIMAL.fullmatch(cell) or cell in ("0", "1", "nontarget") for cell in header):
                continue
            # With spaces, `spk utt1 utt2` is a spk2utt line and not numbered columns.
            columns = match_header(header, requested_layout, is_speaker_list and separator != " ")
            if not columns:
                continue
            layout = Layout(separator, columns, header, line_number + 1)
            title = drop_leading_comments(lines[:index])
            if (row_number := _find_row_in_title(title, lines[index + 1 :], layout)) is None:
                return layout
            if requested_layout and "=" not in requested_layout:
                return None
            raise InputError(
                f"{name}, line {line_number}: {line[:80]!r} looks like a header, but line "
                f"{row_number} above it like a row; move the header to the top, or give --layout"
            )
    if requested_layout and "=" in requested_layout:
        raise InputError(f"{name} has no header with the columns of --layout {requested_layout!r}")
    return None


def _find_row_in_title(title: NumberedLines, body: NumberedLines, layout: Layout) -> int | None:
    """Return the number of the first `title` line that resembles the rows of `body`."""

    def get_patterns(line: str) -> list[tuple[int, str]]:
        return list(enumerate(map(get_id_pattern, split_fields(line, layout.separator))))

    body_patterns = {pattern for _, line in body for pattern in get_patterns(line)}
    for line_number, line in title:
        if len(patterns := get_patterns(line)) == len(layout.header):
            ends_in_label = patterns[-1][1].lower() in _DEFAULT_LABELS
            if ends_in_label or not body_patterns.isdisjoint(patterns):
                return line_number
    return None


class _Candidate(NamedTuple):
    separator: str
    order: ColumnOrder
    #: The sample, split at `separator`.
    rows: list[list[str]]


@dataclass(frozen=True)
class LayoutResolver:
    """Determines the layout of a trial list, key or score file."""

    #: The name of the list in error messages.
    name: str
    requested_layout: str | None
    #: "label" for a key and "score" for a score file.
    required_role: str | None
    label_map: Mapping[str, Label]

    def resolve_text(self, lines: NumberedLines) -> Layout:
        """Return the layout of a text list that starts with `lines`."""
        if layout := find_header(self.name, lines, self.requested_layout):
            if self.required_role and self.required_role not in layout.column_by_role:
                raise InputError(
                    f"{self.name}, line {layout.first_line_number - 1}: the header has no "
                    f"{self.required_role} column; name it with --layout {self.required_role}=NAME"
                )
            return layout
        lines = drop_leading_comments(lines)
        if not lines:
            raise InputError(f"{self.name} has no trials")
        line_number, first_line = lines[0]
        location = f"{self.name}, line {line_number}"
        # A lone number is one cell, even with a decimal comma.
        is_one_column = all(_DECIMAL.fullmatch(line.strip()) for _, line in lines)
        tables = {
            separator: [split_fields(line, separator) for _, line in lines]
            for separator in ([" "] if is_one_column else find_separators(lines))
        }
        for separator, (header, *_) in tables.items():
            if columns := self._match_header_without_ids(header):
                return Layout(separator, columns, header, line_number + 1)
        if layout := self._match_column_order(tables, location):
            return replace(layout, first_line_number=line_number)
        # A header that names the label or the score may have any names for the ids.
        bodies = {separator: rows[1:] for separator, rows in tables.items()}
        if len(lines) > 1 and (layout := self._match_column_order(bodies, location)):
            header = tables[layout.separator][0]
            names_value = any(get_role(name) in _VALUE_ROLES for name in header)
            if names_value and _is_compatible_header(header, layout):
                return replace(layout, header=header, first_line_number=line_number + 1)
        raise self._make_unknown_order_error(location, first_line)

    def resolve_table(self, header: Sequence[str], rows: list[list[str]]) -> Layout:
        """Return the layout of a DataFrame with this `header` and these first `rows`."""
        columns = match_header(header, self.requested_layout)
        columns = columns or self._match_header_without_ids(header)
        if columns and (self.required_role is None or self.required_role in columns):
            return Layout("", columns, header, 1)
        if not rows:
            raise InputError(f"{self.name} has no trials")
        if not columns and "=" not in (self.requested_layout or ""):
            layout = self._match_column_order({"": rows}, f"{self.name}, index 0")
            if layout and (self.requested_layout or _is_compatible_header(header, layout)):
                return replace(layout, header=header)
        roles = filter(None, (*_ID_ROLES, self.required_role))
        raise InputError(
            f"{self.name} has the columns {format_names(header)}; assign their roles with --layout "
            + ",".join(f"{role}=NAME" for role in roles)
        )

    def _match_header_without_ids(self, header: Sequence[str]) -> dict[str, int]:
        """Return the score and label columns of a score file with too few others for two ids."""
        columns = {
            role: k for k, name in enumerate(header) if (role := get_role(name)) in _VALUE_ROLES
        }
        is_score_file = self.required_role == "score" and not self.requested_layout
        return columns if is_score_file and len(columns) == 2 and len(header) <= 3 else {}

    def _match_column_order(
        self, tables: Mapping[str, list[list[str]]], location: str
    ) -> Layout | None:
        """Return the one known column order that fits, or None if none fits the first row.

        `tables` holds the sample as split at each separator. Each row eliminates the orders that do
        not fit it. A row that none fits eliminates nothing; the reader reports it with its cause.
        """
        candidates = [
            _Candidate(separator, order, rows)
            for separator, rows in tables.items()
            for order in self._list_orders(len(rows[0]))
            if self.required_role in (None, *order) and self._is_valid_row(order, rows[0])
        ]
        if not candidates:
            return None
        for index in range(1, len(candidates[0].rows)):
            fitting = [c for c in candidates if self._is_valid_row(c.order, c.rows[index])]
            candidates = fitting or candidates
        # In `1 2 0.5`, the decimal is the score and not an id.
        candidates = [c for c in candidates if not self._has_value_as_id(c)] or candidates
        # In `Lee,A utt 0.5`, the comma is part of an id: the separator gives the most columns.
        separator, order, rows = max(candidates, key=lambda c: len(c.order) - c.order.count(_EXTRA))

        def get_used_columns(order: ColumnOrder) -> list[int]:
            return [order.index(role) for role in (*_ID_ROLES, self.required_role) if role in order]

        alternatives = [
            c.order
            for c in candidates
            if c.separator == separator and get_used_columns(c.order) != get_used_columns(order)
        ]
        if alternatives:
            raise InputError(
                f"{location}: the columns of {' '.join(rows[0])[:80]!r} are ambiguous; "
                "give --layout "
                + " or ".join(map(",".join, (order, *alternatives))).replace(_EXTRA, "-")
            )
        columns = {role: index for index, role in enumerate(order) if role in _NAMES_BY_ROLE}
        return Layout(separator, columns, order, 1)

    def _list_orders(self, column_count: int) -> list[ColumnOrder]:
        """Return the column orders that `requested_layout` allows."""
        if self.requested_layout in _NAMED_ORDERS:
            return _NAMED_ORDERS[self.requested_layout]
        is_score_file = self.required_role == "score"
        if self.requested_layout is None:
            orders = [order for orders in _NAMED_ORDERS.values() for order in orders]
            for prefix in ("model", "test", "label"), ("model", "test", "score", "label"):
                orders.append(prefix + (_EXTRA,) * (column_count - len(prefix)))
            return list(dict.fromkeys(orders + _ORDERS_WITHOUT_IDS * is_score_file))
        order = tuple(role.strip() for role in self.requested_layout.split(","))
        counts = Counter(role for role in order if role != "-")
        has_ids = {*_ID_ROLES} <= counts.keys()
        has_only_scores = (
            is_score_file and "score" in counts and counts.keys().isdisjoint(_ID_ROLES)
        )
        if not (has_ids or has_only_scores) or max(counts.values()) > 1:
            raise InputError(
                f"--layout must be {', '.join(_NAMED_ORDERS)}, or the columns in order, such as "
                f"model,test,score,label (- skips a column), got {self.requested_layout!r}"
            )
        return [order]

    def _is_valid_row(self, order: ColumnOrder, row: list[str]) -> bool:
        return len(row) == len(order) and all(map(self._is_valid_cell, order, row, strict=True))

    def _is_valid_cell(self, role: str, cell: str) -> bool:
        if role in ("label", _EXTRA):
            return (cell.lower() in self.label_map) == (role == "label")
        if role == "score":
            # An integer could be an id, unless the list is known to have scores.
            has_scores = self.required_role == "score" or "," in (self.requested_layout or "")
            return bool(_DECIMAL.fullmatch(cell) or (has_scores and _INTEGER.fullmatch(cell)))
        return bool(cell) or role not in _ID_ROLES

    def _has_value_as_id(self, candidate: _Candidate) -> bool:
        """Return whether an id column holds a decimal number or a non-numeric label."""
        return any(
            _DECIMAL.fullmatch(cell) or (cell.lower() in self.label_map and not cell.isdigit())
            for row in candidate.rows
            for role, cell in zip(candidate.order, row, strict=False)
            if role in _ID_ROLES
        )

    def _make_unknown_order_error(self, location: str, line: str) -> InputError:
        expected = self.requested_layout or f"model test {self.required_role or '[label]'}"
        hint = ", or the meaning of a label with --label" * (self.required_role == "label")
        return InputError(
            f"{location}: expected `{expected}`, got {line[:80]!r}; give the order of the columns "
            f"with --layout{hint}"
        )


def _is_compatible_header(header: Sequence[str], layout: Layout) -> bool:
    """Return whether `header` is not a trial, and no name in it contradicts its column's role."""
    return len(header) == len(layout.header) and all(
        get_role(header[index]) in (None, role) and header[index].lower() != "target"
        for role, index in layout.column_by_role.items()
    )
