"""Tables of per-model or per-test attributes, such as gender, language or duration."""

from collections import Counter
from collections.abc import Set
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.files.column_layout import SAMPLE_LINE_COUNT, find_separators, normalize_header
from pylsaspk.files.dataframes import Frame, ListSource, get_source_name, get_text_path
from pylsaspk.files.rows import split_fields
from pylsaspk.files.text import read_numbered_lines


class AttributeTable:
    """A table with a header and a column of ids, or a file of ``id value`` lines.

    The file name identifies the attribute of the latter: `spk2gender` provides both "spk2gender"
    and "gender".
    """

    def __init__(self, source: ListSource, encoding: str) -> None:
        self.name = get_source_name(source)
        if path := get_text_path(source):
            self._rows = _read_text_rows(path, encoding)
        else:
            frame = Frame(source)
            self._rows = [frame.header, *frame.read_rows()]
        if not self._rows:
            raise InputError(f"{self.name} is not a table of ids and attributes")

    def get_values(self, attribute: str, ids: Set[str]) -> dict[str, str] | None:
        """Return `attribute` by id for those `ids` that have it, or None if no column matches.

        The id column is the one that contains the most `ids`.
        """
        if (value_column := self._find_column(normalize_header(attribute))) is None:
            return None
        matches = {(k, cell) for row in self._rows for k, cell in enumerate(row) if cell in ids}
        match_counts = Counter(column for column, _ in matches if column != value_column)
        id_column = max(sorted(match_counts), key=match_counts.__getitem__, default=0)
        values: dict[str, str] = {}
        for row in self._rows:
            id_, value = ("".join(row[column : column + 1]) for column in (id_column, value_column))
            if value and id_ in ids and values.setdefault(id_, value) != value:
                raise InputError(
                    f"{self.name} gives {id_!r} both {values[id_]!r} and {value!r}; keep one"
                )
        return values

    def _find_column(self, name: str) -> int | None:
        for row in self._rows[:SAMPLE_LINE_COUNT]:
            if len(row) > 1 and name in (header := list(map(normalize_header, row))):
                return header.index(name)
        stem = Path(self.name).stem
        matches_file_name = name in map(normalize_header, (self.name, stem, stem.split("2")[-1]))
        return 1 if matches_file_name and len(self._rows[-1]) == 2 else None


def _read_text_rows(path: Path, encoding: str) -> list[list[str]]:
    """Split the file at the first separator that occurs in most lines."""
    lines = read_numbered_lines(path, encoding)
    sample = lines[:SAMPLE_LINE_COUNT]
    for separator in find_separators(sample):
        if 2 * sum(len(split_fields(line, separator)) > 1 for _, line in sample) > len(sample):
            return [split_fields(line, separator) for _, line in lines]
    return []
