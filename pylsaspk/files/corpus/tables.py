"""Parquet and CSV tables with one embedding in each row."""

import re
from collections import Counter
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Kind
from pylsaspk.files.binary import require_bounded_expansion
from pylsaspk.files.columns import find_column, find_columns, has_text_columns
from pylsaspk.files.corpus.archives import MatrixCorpus
from pylsaspk.files.error_context import get_suffix
from pylsaspk.files.fork_safety import require_polars_threads
from pylsaspk.files.lines import read_lines
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.rows import parse_table

if TYPE_CHECKING:
    import polars as pl

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|(?i:nan|-?inf)")
_LIST = re.compile(r"\[[-+\d\s.,eE]+\]")
_NUMBERED_NAME = re.compile(r"(\D*)\d+")
#: A transcript row has at most this many decimal numbers, for timestamps and confidences.
_MAX_TRANSCRIPT_DECIMAL_COUNT = 8
#: The number of rows that the layout and column types are inferred from.
_SAMPLE_ROW_COUNT = 20
#: Measuring a row decodes its whole row group, so it is done only for smaller compressed rows.
_MIN_UNCHECKED_ROW_BYTES = 128


class CsvLayout(NamedTuple):
    """The format of a CSV of vectors."""

    separator: str
    #: The one-based number of the first line of data.
    first_line_number: int
    column_names: list[str] | None


def detect_csv_layout(path: Path, options: CorpusOptions) -> CsvLayout | None:
    """Detect the layout of a CSV of vectors, or return None for any other CSV."""
    blocks = [block.text[: 1 << 20] for block in islice(read_lines(path, options.encoding), 1)]
    head = b"".join(blocks).decode(errors="ignore")
    tables = {}
    for separator in ",;\t":
        tables[separator] = parse_table(head, separator)[:_SAMPLE_ROW_COUNT]
        if _is_transcript([cells for _, cells in tables[separator]], options):
            return None
    for separator, rows in reversed(tables.items()):
        width = next((len(cells) for _, cells in rows if _is_vector(cells)), 0)
        column_names = None
        for line_number, cells in rows if width else ():
            # The numbers 0, 1, 2, ... are the default column names of pandas, and not data.
            numbers = list(filter(_NUMBER.fullmatch, cells))
            if numbers != list(map(str, range(len(numbers)))) or _is_vector(cells):
                if 2 * len(cells) > width:
                    return CsvLayout(separator, line_number, column_names)
            elif len(cells) == width:
                column_names = column_names or cells
    return None


def _is_transcript(rows: list[list[str]], options: CorpusOptions) -> bool:
    """Tell a transcript with timestamps from a table of vectors with an `utterance` column."""
    decimal_count = max((len(re.findall(r"\d[.,]\d", " ".join(row))) for row in rows), default=0)
    has_few_decimals = decimal_count <= _MAX_TRANSCRIPT_DECIMAL_COUNT
    for header in takewhile(lambda row: has_few_decimals or not _is_vector(row), rows):
        columns = find_columns(header, options)
        if has_text_columns(columns, options):
            index = header.index(columns["text"][0])
            has_sentences = any(" " in cell for row in rows for cell in row[index : index + 1])
            return has_few_decimals or (has_sentences and Kind.TEXT in options.kinds)
        if has_few_decimals and "start" in columns:
            return True
    return False


def _is_vector(cells: list[str]) -> bool:
    """Return whether a row contains a vector. A row of only integers may be a list of ids."""
    numbers = list(filter(_NUMBER.fullmatch, cells))
    has_one_value_per_cell = len(numbers) > 1 and not all(map(str.isdecimal, numbers))
    return has_one_value_per_cell or any(map(_LIST.fullmatch, cells))


def has_vectors(path: Path) -> bool:
    """Return whether a Parquet file has a list column or several floating-point columns."""
    import polars as pl

    require_polars_threads()
    try:
        with path.open("rb") as stream:
            dtypes = pl.scan_parquet(stream).collect_schema().dtypes()
    except OSError, pl.exceptions.PolarsError:
        return False
    return any(dtype.is_nested() for dtype in dtypes) or sum(d.is_float() for d in dtypes) > 1


class VectorTable(MatrixCorpus):
    """A table of ids, optional speakers, and a list column or one column for each dimension."""

    def _build_index(self) -> list[str]:
        import polars as pl

        require_polars_threads()
        try:
            if get_suffix(self.path.name) == ".parquet":
                table = self._read_parquet()
            else:
                table = self._read_csv()
            labels = self._find_label_columns(table)
            self._matrix = self._extract_matrix(table.drop(labels.values()))
            texts = {
                role: table[name].cast(pl.String).fill_null("").to_list()
                for role, name in labels.items()
            }
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            message = str(error).partition("\n")[0][:120]
            raise InputError(f"{self.name} is not a valid table of vectors ({message})") from None
        self._row_speakers = texts.get("speaker", ())
        return self._load_row_ids(self._matrix.shape, texts.get("id"))

    def _read_parquet(self) -> pl.DataFrame:
        """Read the file, unless its first row and its row count imply too large an expansion."""
        import polars as pl

        with self.path.open("rb") as stream:  # Polars requires a path to be UTF-8.
            scan, file_size = pl.scan_parquet(stream), self.path.stat().st_size
            row_count = scan.select(pl.len()).collect().item()
            if file_size < _MIN_UNCHECKED_ROW_BYTES * row_count:
                row_size = int(scan.head(1).collect().estimated_size())
                require_bounded_expansion(self.path, file_size, row_size * row_count)
            return scan.collect()

    def _read_csv(self) -> pl.DataFrame:
        """Parse the CSV, keeping label columns as strings so that an id such as 007 is intact."""
        import polars as pl

        if (layout := detect_csv_layout(self.path, self.options)) is None:
            raise InputError(f"{self.name} is not a CSV of vectors; save it again")
        separator, first_line_number, column_names = layout
        text = b"".join(block.text for block in read_lines(self.path, self.options.encoding))
        table = pl.read_csv(
            text.split(b"\n", first_line_number - 1)[-1],
            separator=separator,
            has_header=False,
            infer_schema=False,
        ).select(pl.all().str.strip_chars().replace("", None))
        table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
        table = table.select(column for column in table if column.null_count() < len(table))
        if column_names and len(column_names) == table.width:
            table.columns = [
                name or f"column {k + 1} (unnamed)" for k, name in enumerate(column_names)
            ]
        labels = self._find_label_columns(table).values()
        columns = []
        for name, cells in table.head(_SAMPLE_ROW_COUNT).to_dict(as_series=False).items():
            column, non_empty_cells = pl.col(name), list(filter(None, cells))
            if any(map(_LIST.fullmatch, non_empty_cells)):
                column = column.str.extract_all(r"[^\[\],\s]+").cast(pl.List(pl.Float64))
            elif name not in labels and any(map(_NUMBER.fullmatch, non_empty_cells)):
                is_integer = table[name].str.contains(r"^\d+$").all()
                if (
                    is_integer
                    and table[name].n_unique() > 1
                    and not column_names
                    and len(table) >= _SAMPLE_ROW_COUNT
                ):
                    raise InputError(
                        f"{self.name} has a column of integers, which may be labels and not a "
                        "dimension; add a header such as id,label,x0,x1"
                    )
                column = column.str.replace(",", ".", literal=True).cast(pl.Float64)
            columns.append(column)
        return table.select(columns)

    def _find_label_columns(self, table: pl.DataFrame) -> dict[str, str]:
        """Name the speaker and id columns. The id defaults to the first other string column."""
        names, first_row = table.columns, table.row(0, named=True) if len(table) else {}
        indices = {role: find_column(role, names, self.options) for role in ("speaker", "id")}
        labels = {role: names[column] for role, column in indices.items() if column is not None}
        if "id" not in labels and not self.options.ids:
            string_names = [
                name
                for name, cell in first_row.items()
                if isinstance(cell, str)
                and name not in labels.values()
                and not _LIST.fullmatch(cell)
            ]
            non_numeric = [name for name in string_names if not _NUMBER.fullmatch(first_row[name])]
            integers = [name for name in string_names[:1] if first_row[name].isdecimal()]
            if candidates := non_numeric or integers or list(labels.values()):
                labels["id"] = candidates[0]
        return labels

    def _extract_matrix(self, table: pl.DataFrame) -> Array:
        import polars as pl

        lists = [c for c in table if isinstance(c.dtype, pl.List | pl.Array)]
        lists = [c for c in lists if c.dtype.inner.is_float()] or lists  # type: ignore[attr-defined]
        if len(lists) > 1:
            names = " and ".join(column.name for column in lists)
            raise InputError(f"{self.name} has vectors in {names}; save it with only one of them")
        if lists:
            (column,) = lists
            is_nested = isinstance(column.dtype, pl.List) and column.dtype.inner.is_nested()
            if is_nested and (column.list.len() == 1).all():  # Embeddings of shape (1, D).
                column = column.list.first()
            if isinstance(column.dtype, pl.List):
                column = column.list.to_array(len(column.drop_nulls()[0]) if column.count() else 0)
            return column.to_numpy()
        numeric = [column.name for column in table if column.dtype.is_numeric()]
        # If there are columns x0, x1, ..., then one such as `duration` or `f0` is not a dimension.
        stems = {name: match[1] for name in numeric if (match := _NUMBERED_NAME.fullmatch(name))}
        counts = Counter(stems.values())
        numbered = sorted((n for n in stems if counts[stems[n]] > 1), key=lambda n: (len(n), n))
        if not numeric:
            raise InputError(f"{self.name} has no column of numbers or of vectors; save it again")
        return table.select(numbered or numeric).to_numpy(order="c")
