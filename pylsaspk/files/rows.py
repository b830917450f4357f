"""Delimited text as rows of cells, parsed by `csrc/lists/rows`.

Parsing removes a cell's quotes, its outer whitespace and the apostrophe that escapes a spreadsheet
formula. Trailing empty cells and empty rows are dropped. A cell is quoted only if its closing quote
ends the cell; any other quote is literal text. The separator " " matches any run of whitespace.
"""

from typing import Protocol

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.files.ids import Codes, IdEncoder
from pylsaspk.files.lines import LineBlock
from pylsaspk.kernels._native import lists as native


def parse_table(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Return (first line number, cells) for each row. A quoted cell may span lines."""
    rows = native.Rows(text, separator, True)
    return [(rows.get_line_index(row) + 1, rows.get_cells(row)) for row in range(len(rows))]


def split_fields(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    rows = native.Rows(line, separator, False)
    return rows.get_cells(0) if len(rows) else []


class RowBlock(Protocol):
    """Consecutive rows of a text file or a DataFrame, accessed by column index."""

    def __len__(self) -> int: ...

    def encode_column(self, column: int, encoder: IdEncoder) -> Codes: ...

    def parse_numbers(self, column: int) -> tuple[Floats, int | None]:
        """Return the column as float64, and the first row that is not a number, if any."""

    def get_cell(self, row: int, column: int) -> str: ...

    def describe_row(self, row: int) -> str:
        """Return the location of `row` for an error message."""


class TextBlock:
    """A `RowBlock` of lines with `column_count` cells each.

    Unless the separator is a space, a row may end in empty cells.
    """

    def __init__(self, name: str, lines: LineBlock, separator: str, column_count: int) -> None:
        self._name, self._first_line_number = name, lines.first_line_number
        self._rows = native.Rows(lines.text, separator, False)
        widths = self._rows.get_widths()
        is_invalid = widths != column_count if separator == " " else widths > column_count
        if is_invalid.any():
            row = int(is_invalid.argmax())
            line = separator.join(self._rows.get_cells(row))
            raise InputError(
                f"{self.describe_row(row)}: expected {column_count} fields like the other lines, "
                f"got {widths[row]} in {line[:80]!r}; quote an id that contains a separator"
            )

    def __len__(self) -> int:
        return len(self._rows)

    def encode_column(self, column: int, encoder: IdEncoder) -> Codes:
        return encoder.encode_column(self._rows, column)

    def parse_numbers(self, column: int) -> tuple[Floats, int | None]:
        return self._rows.parse_numbers(column)

    def get_cell(self, row: int, column: int) -> str:
        return "".join(self._rows.get_cells(row)[column : column + 1])

    def describe_row(self, row: int) -> str:
        return f"{self._name}, line {self._first_line_number + self._rows.get_line_index(row)}"
