"""The writer of all result tables: score files from `score`, `merge` and `fuse`, and `link` lists.

The file name selects the format. ``.parquet``, ``.csv`` and ``.tsv`` are tables with a header, any
other name gets space-separated lines, with a header only if there are extra columns, and ``.gz``
compresses a text format. Writes are atomic.
"""

import gzip
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from operator import call
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats
from pylsaspk.core.atomic_write import sync_in_background, write_atomically
from pylsaspk.files.dataframes import FileName
from pylsaspk.files.escaping import format_cells
from pylsaspk.files.fork_safety import require_polars_threads
from pylsaspk.files.ids import IdEncoder, make_decoder
from pylsaspk.kernels._native import lists as native

if TYPE_CHECKING:
    import polars as pl

#: The codes of each text column, and the values of each number column, of consecutive rows.
type TableBlock = tuple[Sequence[Array] | Array, Sequence[Floats] | Floats]

SCORE_HEADER = ("model", "test", "score")
PARQUET_ROW_GROUP_SIZE = 1 << 18

_SEPARATOR_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}
#: A thread formats this many lines at a time.
_CHUNK_LINE_COUNT = 1 << 14
#: Longer blocks are split, because Ctrl-C waits for the current block.
_MAX_BLOCK_LINE_COUNT = 1 << 20


class TableSchema(NamedTuple):
    """The columns of a table: first those of dictionary-encoded text, and then those of numbers."""

    header: Sequence[str]
    #: For each text column, the value of each code. These lists may grow between blocks.
    values: Sequence[Sequence[str]]
    #: A NIST submission is tab-separated under any file name, and its cells may be empty.
    is_nist: bool = False


def write_scores(path: FileName, frames: Iterable[pl.DataFrame]) -> None:
    """Write a score file from Polars frames with the columns `model`, `test` and `score`."""
    models, tests = IdEncoder(), IdEncoder()
    blocks = (
        ([models.encode(frame["model"]), tests.encode(frame["test"])], [frame["score"].to_numpy()])
        for frame in frames
    )
    write_table(path, TableSchema(SCORE_HEADER, [models.names, tests.names]), blocks)


def write_utt2spk(path: FileName, speaker_by_utterance: Mapping[str, str]) -> None:
    """Write a speaker list with one row per utterance."""
    speakers = IdEncoder()
    speaker_codes = speakers.encode(speaker_by_utterance.values())
    codes: list[Array] = [np.arange(len(speaker_codes)), speaker_codes]
    schema = TableSchema(["utterance", "speaker"], [list(speaker_by_utterance), speakers.names])
    write_table(path, schema, [(codes, [])], workers=1)


def write_table(
    path: FileName,
    schema: TableSchema,
    blocks: Iterable[TableBlock],
    temporary_directory: Path | None = None,
    workers: int | None = None,
) -> None:
    if str(path).lower().endswith(".parquet"):
        _write_parquet(Path(path), schema, blocks, temporary_directory)
    else:
        _write_text(Path(path), schema, blocks, threads.count_workers(workers))


def _write_text(
    path: Path, schema: TableSchema, blocks: Iterable[TableBlock], thread_count: int
) -> None:
    """Format chunks of lines in parallel and write them in order, while the next block is made."""
    name = path.name.lower()
    suffix = ".tsv" if schema.is_nist else Path(name.removesuffix(".gz")).suffix
    separator = _SEPARATOR_BY_SUFFIX.get(suffix, " ")
    cell_tables = [native.CellTable() for _ in schema.values]

    def compress_text(text: bytes | memoryview) -> bytes | memoryview:
        # Without a timestamp, equal scores give equal bytes.
        return gzip.compress(text, compresslevel=1, mtime=0) if name.endswith(".gz") else text

    def escape_cells(values: Sequence[str]) -> Sequence[str]:
        return format_cells(values, separator, file.isatty(), allows_empty=schema.is_nist)

    def format_new_values() -> None:
        for cells, values in zip(cell_tables, schema.values, strict=True):
            cells.extend(escape_cells(values[len(cells) :]))

    def write_block(block: TableBlock) -> None:
        def format_chunk(rows: slice) -> bytes | memoryview:
            codes, numbers = ([column[rows] for column in columns] for columns in block)
            return compress_text(native.format_lines(cell_tables, codes, numbers, separator).data)

        format_new_values()
        chunks = threads.split_range(len(block[0][0]), _CHUNK_LINE_COUNT)
        if thread_count == 1:
            file.writelines(map(format_chunk, chunks))
        else:
            file.writelines(executor.map(format_chunk, chunks, buffersize=thread_count))
        start_sync()

    with (
        write_atomically(path) as file,
        sync_in_background(file) as start_sync,
        ThreadPoolExecutor(thread_count) as executor,
    ):
        format_new_values()  # Rejects an unwritable id before any block is computed.
        if separator != " " or len(schema.header) > len(SCORE_HEADER):
            file.write(compress_text(f"{separator.join(escape_cells(schema.header))}\n".encode()))
        threads.consume_in_background(write_block, _split_blocks(blocks))


def _split_blocks(blocks: Iterable[TableBlock]) -> Iterator[TableBlock]:
    for codes, numbers in blocks:
        for rows in threads.split_range(len(codes[0]), _MAX_BLOCK_LINE_COUNT):
            yield [column[rows] for column in codes], [column[rows] for column in numbers]


def _write_parquet(
    path: Path, schema: TableSchema, blocks: Iterable[TableBlock], temporary_directory: Path | None
) -> None:
    require_polars_threads()
    import polars as pl

    decoders = list(map(make_decoder, schema.values))

    def decode_block(codes: Iterable[Array], numbers: Iterable[Floats]) -> list[Any]:
        return [*map(call, decoders, codes, strict=True), *numbers]

    frames = (
        pl.DataFrame(dict(zip(schema.header, decode_block(*block), strict=True)))
        for block in blocks
    )
    # Polars cannot append to a Parquet file, so each block goes to a temporary file first.
    with (
        _convert_os_errors(path),
        write_atomically(path) as file,
        TemporaryDirectory(dir=temporary_directory) as directory,
    ):
        paths = (Path(directory, f"{index:09}") for index in count())
        threads.consume_in_background(
            lambda frame: frame.write_parquet(next(paths), compression="lz4"), frames
        )
        table = pl.scan_parquet(sorted(Path(directory).iterdir()), glob=False)
        table.sink_parquet(file, row_group_size=PARQUET_ROW_GROUP_SIZE)


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    """Restore the errno and file name of OS errors, which Polars reports only as text."""
    import polars as pl

    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if match := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(match[1]), os.strerror(int(match[1])), str(path)) from None
        raise
