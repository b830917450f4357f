"""Lists in DataFrames and Parquet files. Only these require importing Polars."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.files.fork_safety import require_polars_threads
from pylsaspk.files.ids import Codes, IdEncoder

if TYPE_CHECKING:
    import polars as pl

BLOCK_ROW_COUNT = 1 << 17
_PARQUET_MAGIC = b"PAR1\x15"


class DataFrame(Protocol):
    """A pandas or Polars DataFrame."""

    @property
    def columns(self) -> Sized: ...


#: A file path.
type FileName = str | PathLike[str]
#: A file path, ``"-"`` for standard input, or a pandas or Polars DataFrame.
type ListSource = FileName | DataFrame


def get_source_name(source: ListSource) -> str:
    """Return the name of `source` for error messages."""
    return str(source) if isinstance(source, str | PathLike) else "the DataFrame"


def iter_paths(*sources: object) -> Iterator[Path]:
    """Yield the paths among `sources`, searching lists and tuples recursively."""
    for source in sources:
        if isinstance(source, list | tuple):
            yield from iter_paths(*source)
        elif isinstance(source, str | PathLike):
            yield Path(source)


def get_text_path(source: ListSource) -> Path | None:
    """Return the path of a text list, or None for a Parquet file or a DataFrame."""
    if not isinstance(source, str | PathLike):
        return None
    path = Path(source)
    if str(path) == "-" or not path.is_file():  # Reading from a pipe would consume its bytes.
        return path
    with path.open("rb") as file:
        return None if file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC else path


class Frame:
    """A lazily read DataFrame or Parquet file."""

    def __init__(self, source: ListSource, name: str | None = None) -> None:
        require_polars_threads()
        import polars as pl

        self.name = name or get_source_name(source)
        self._format_name = "Parquet" if isinstance(source, str | PathLike) else "a table"
        with self._convert_errors():
            if isinstance(source, str | PathLike):
                self._table = pl.scan_parquet(Path(source), glob=False)
            elif isinstance(source, pl.DataFrame | pl.LazyFrame):
                self._table = source.lazy()
            elif hasattr(source, "iloc") and hasattr(source, "columns"):
                self._table = _convert_pandas(source).lazy()
            else:
                raise InputError(f"expected a file or a DataFrame, got {type(source).__name__}")
            self.header = self._table.collect_schema().names()

    @classmethod
    def from_ids(cls, models: Any, tests: Any) -> Frame:
        """Build a trial table from two lists, arrays or series of string or integer ids."""
        require_polars_threads()
        import polars as pl

        if len(models) != len(tests) or not len(models):
            raise InputError(f"cannot pair {len(models):,} model ids with {len(tests):,} test ids")
        try:
            if not isinstance(models, str) and not isinstance(tests, str):
                id_columns = [
                    ids if isinstance(ids, pl.Series | list | tuple) else np.asarray(ids).tolist()
                    for ids in (models, tests)
                ]
                table = pl.DataFrame(id_columns, ["model", "test"], orient="col").cast(pl.String)
                return cls(table, "the trials")
        except TypeError, pl.exceptions.PolarsError:
            pass
        raise InputError("trial ids must be two 1-D sequences, each all strings or all integers")

    def read_rows(self, max_row_count: int | None = None) -> list[list[str]]:
        """Return the first rows as strings. A list cell is expanded to one row per element."""
        import polars as pl

        with self._convert_errors():
            table = self._table.slice(0, max_row_count).collect()
            for column in table.select(pl.selectors.list()).columns:
                table = table.explode(column)
            texts = (
                pl.Series(column.name, [""] * len(table))
                if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object)
                else column.cast(pl.String).fill_null("")
                for column in table
            )
            return [list(row) for row in zip(*texts, strict=True)]

    def iter_blocks(self, id_columns: list[int], score_column: int | None) -> Iterator[FrameBlock]:
        """Yield all rows in blocks, reading only the columns with these indices."""
        import polars as pl

        columns = {index for index in (*id_columns, score_column) if index is not None}
        selection = self._table.select(pl.nth(index).alias(str(index)) for index in columns)
        first_row = 0
        with self._convert_errors():
            for table in selection.collect_batches(chunk_size=BLOCK_ROW_COUNT):
                yield FrameBlock(self, table, first_row, id_columns)
                first_row += len(table)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        import polars as pl

        try:
            yield
        except InputError:
            raise
        # A corrupt page may raise any of these. `PanicException` is not an `Exception`.
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as e:
            cause = str(e).partition("\n")[0]
            raise InputError(f"cannot read {self.name} as {self._format_name}: {cause}") from None


class FrameBlock:
    """A `RowBlock` of consecutive rows of a `Frame`."""

    def __init__(
        self, frame: Frame, table: pl.DataFrame, first_row: int, id_columns: list[int]
    ) -> None:
        import polars as pl

        self._frame, self._table, self._first_row = frame, table, first_row
        # Joining here overlaps with encoding the previous block on another thread.
        self._joined_ids = {
            index: table[str(index)].cast(str).fill_null("").str.join("\0").cast(pl.Binary).item()
            for index in id_columns
        }

    def __len__(self) -> int:
        return len(self._table)

    def encode_column(self, column: int, encoder: IdEncoder) -> Codes:
        return encoder.encode_joined(self._joined_ids[column], len(self))

    def parse_numbers(self, column: int) -> tuple[Floats, int | None]:
        with self._frame._convert_errors():
            numbers = self._table[str(column)].cast(float, strict=False)
        return numbers.to_numpy(), numbers.is_null().arg_max() if numbers.has_nulls() else None

    def get_cell(self, row: int, column: int) -> str:
        value = self._table[row, str(column)]
        return "" if value is None else str(value)

    def describe_row(self, row: int) -> str:
        return f"{self._frame.name}, index {self._first_row + row}"


def _convert_pandas(table: Any) -> pl.DataFrame:
    """Convert column by column, because `pl.from_pandas` requires PyArrow for strings."""
    import polars as pl

    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = []
    for name, column in table.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = column.to_numpy()
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
        columns.append(pl.Series(str(name), values, strict=False))
    return pl.DataFrame(columns)
