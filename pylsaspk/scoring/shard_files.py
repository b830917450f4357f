"""The files that independently started shards write, and their merge.

A shard file is a record file: a JSON header, the JSON schema of the output, and the shard's float64
numbers for each block. What all shards share is stored once. The schema is in the first shard's
file. The int32 codes of block b precede its numbers in the file of shard ``b % shard_count + 1``.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pylsaspk.core import progress
from pylsaspk.core.atomic_write import is_stream, require_writable, write_atomically
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.version import __version__
from pylsaspk.files.lists import FileName
from pylsaspk.files.table_writer import TableSchema
from pylsaspk.scoring.checkpoints import RecordReader, open_workspace, write_record
from pylsaspk.scoring.encoded_trials import EncodedTrials, ScoredBlock, Shard, interleave_shards
from pylsaspk.scoring.output_table import write_output


class _ShardHeader(NamedTuple):
    version: str
    #: Covers the list, the models, the data and the options.
    fingerprint: str
    trial_count: int
    block_count: int
    code_row_count: int
    shard_count: int
    shard_number: int


def write_shard_file(
    path: Path,
    trials: EncodedTrials,
    schema: TableSchema,
    blocks: Iterable[ScoredBlock],
    shard: Shard,
    fingerprint: str,
) -> None:
    sizes = trials.trial_count, trials.block_count, trials.code_row_count
    header = _ShardHeader(__version__, fingerprint, *sizes, shard.total, shard.number)
    with write_atomically(path) as file:
        write_record(file, json.dumps(header._asdict()).encode())
        write_record(file, json.dumps(schema if shard.number == 1 else []).encode())
        for block_index, block in enumerate(blocks):
            if block_index % shard.total == shard.number - 1:
                write_record(file, np.array(trials.read_block(block_index), "<i4").data)
            write_record(file, np.asarray(block.numbers, "<f8").ravel().data)


def merge_shards(parts: Sequence[FileName], out: FileName) -> int:
    """Merge the files of all shards into the score file that a single run would write.

    Args:
        parts: The file that `score_trials` wrote for each shard, in any order.
        out: The score file to write, or ``"-"`` for standard output. Its suffix selects the format.

    Returns:
        The number of trials.

    Raises:
        InputError: A file is corrupt, a shard is missing or repeated, the files come from different
            inputs or releases, or `out` cannot be written.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> models = pylsaspk.enroll({"ann": [np.array([1.0, 0.0])]}, method="vectors")
        >>> data = {"call1": np.array([3.0, 4.0]), "call2": np.array([0.0, 2.0])}
        >>> trials = (["ann", "ann"], ["call1", "call2"])
        >>> for i in (1, 2):
        ...     _ = pylsaspk.score_trials(models, data, trials, f"part{i}", shard=(i, 2))
        >>> pylsaspk.merge_shards(["part1", "part2"], "scores")
        2
    """
    paths, output_path = [Path(part) for part in parts], Path(out)
    require_writable(output_path, sources=paths)
    header, readers = _open_shard_files(paths)
    schema_records = [reader.read_record() for reader in readers]
    schema = TableSchema(*json.loads(schema_records[0]))
    if is_stream(output_path):  # A stream is not written atomically, so verify every record first.
        for _ in _merge_blocks(header, [replace(reader) for reader in readers]):
            pass
    with open_workspace(output_path) as workspace:
        blocks = _merge_blocks(header, readers)
        write_output(output_path, schema, blocks, workspace.temporary_directory)
    return header.trial_count


def _open_shard_files(paths: Sequence[Path]) -> tuple[_ShardHeader, list[RecordReader]]:
    """Check that `paths` are all the shards of one run; return a header and the sorted readers."""
    if not paths:
        raise InputError("there is nothing to merge; give the file of every shard")
    readers = [RecordReader(path) for path in paths]
    headers = [_read_header(reader) for reader in readers]
    first = headers[0]
    for path, header in zip(paths, headers, strict=True):
        if header._replace(shard_number=first.shard_number) != first:
            raise InputError(
                f"{path} and {paths[0]} differ in their list, models, data, options or number of "
                "shards; run the outdated shard again"
            )
    file_counts = Counter(header.shard_number for header in headers)
    all_numbers = range(1, first.shard_count + 1)
    for problem, numbers in (
        ("missing", [number for number in all_numbers if number not in file_counts]),
        ("given twice", [number for number, count in file_counts.items() if count > 1]),
    ):
        if numbers:
            shards = format_names([f"{number}/{first.shard_count}" for number in numbers])
            raise InputError(f"shard {shards} is {problem}; give the file of each shard once")
    return first, [readers[index] for index in np.argsort([h.shard_number for h in headers])]


def _read_header(reader: RecordReader) -> _ShardHeader:
    fields = json.loads(reader.read_record())
    if fields["version"] != __version__:
        raise InputError(
            f"{reader.path} is from pylsaspk {fields['version']}, and this is {__version__}; score "
            "and merge with one release"
        )
    return _ShardHeader(**fields)


def _merge_blocks(header: _ShardHeader, readers: list[RecordReader]) -> Iterator[ScoredBlock]:
    with progress.track_progress("Merging", header.block_count) as advance:
        for block_index in range(header.block_count):
            code_record = readers[block_index % len(readers)].read_record()
            codes = np.frombuffer(code_record, "<i4").reshape(header.code_row_count, -1)
            parts = [np.frombuffer(reader.read_record(), "<f8") for reader in readers]
            yield interleave_shards(codes, parts)
            advance(1)
