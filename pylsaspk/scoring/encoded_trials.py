"""A trial list as int32 codes in memory or in a temporary file, in blocks and shards."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pylsaspk.core import progress
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.files.ids import Codes
from pylsaspk.files.trials import TrialList

#: Trials per block: enough for a shuffled list to use each model and test several times in one.
BLOCK_SIZE = 1 << 20

#: Holds the blocks that are not in memory.
_SPILL_FILE_NAME = "codes"


class Shard(NamedTuple):
    """Shard `number` of `total`, counted from 1.

    It scores the trials whose test code is ``number - 1`` modulo `total`, so each test is prepared
    by exactly one shard.
    """

    number: int
    total: int

    def select_trials(self, test_codes: Codes | Indices) -> Indices | slice:
        """Return the indices of this shard's entries in `test_codes`."""
        if self.total == 1:
            return slice(None)
        return np.flatnonzero(test_codes % self.total == self.number - 1)


class ScoredBlock(NamedTuple):
    #: Has a row for the models, one for the tests, and one for each copied column of the list.
    codes: Codes
    #: Has a row for the scores, and two for each quality measure.
    numbers: Floats


def interleave_shards(codes: Codes, numbers_by_shard: Sequence[Floats]) -> ScoredBlock:
    """Restore the list order, given the flattened numbers of each shard in order of number."""
    shard_count, trial_count = len(numbers_by_shard), codes.shape[1]
    numbers = np.empty((sum(map(len, numbers_by_shard)) // trial_count, trial_count))
    # NumPy sorts 8-bit and 16-bit integers in linear time.
    shard_indices = (codes[1] % shard_count).astype(np.min_scalar_type(shard_count))
    parts = [part.reshape(len(numbers), -1) for part in numbers_by_shard]
    order = np.argsort(shard_indices, kind="stable")
    for row, values in zip(numbers, np.hstack(parts), strict=True):
        row[order] = values
    return ScoredBlock(codes, numbers)


@dataclass(frozen=True)
class EncodedTrials:
    directory: Path
    trial_count: int
    block_size: int
    #: The distinct ids of each column, indexed by code.
    model_ids: list[str]
    test_ids: list[str]
    #: The name and the distinct values of each column that is copied to the output.
    column_names: list[str]
    column_values: list[list[str]]
    #: Whether the list has a column for the side (channel) of each test.
    has_sides: bool
    fingerprint: str
    #: The first blocks, as `read_block` returns them. The others are in a file in `directory`.
    memory_blocks: list[Codes]

    @property
    def block_count(self) -> int:
        return -(-self.trial_count // self.block_size)

    @property
    def code_row_count(self) -> int:
        """The number of rows in the `codes` of a `ScoredBlock`."""
        return 2 + len(self.column_names)

    def read_block(self, block_index: int) -> Codes:
        """Return the `codes` of a `ScoredBlock`."""
        if (file_index := block_index - len(self.memory_blocks)) < 0:
            return self.memory_blocks[block_index]
        path, size = self.directory / _SPILL_FILE_NAME, self.code_row_count * self.block_size
        codes = np.fromfile(path, np.int32, size, offset=file_index * size * np.int32().itemsize)
        return codes.reshape(self.code_row_count, -1)


def encode_trials(trials: TrialList, directory: Path, budget_bytes: int) -> EncodedTrials:
    """Read `trials` once. Codes past the first `budget_bytes` are written to `directory`."""
    checksum = trial_count = byte_count = 0
    memory_blocks = []
    for block in _iter_code_blocks(trials):
        checksum = zlib.crc32(block.data, checksum)
        trial_count, byte_count = trial_count + block.shape[1], byte_count + block.nbytes
        if byte_count <= budget_bytes:
            memory_blocks.append(block)
        else:
            with (directory / _SPILL_FILE_NAME).open("ab") as file:
                file.write(block.data)
    ids, names = (trials.models.names, trials.tests.names), trials.column_names
    values = [encoder.names for encoder in trials.columns.values()]
    fingerprint = compute_fingerprint(
        trial_count, checksum, *map("\0".join, (*ids, names, *values)), trials.has_sides, BLOCK_SIZE
    )
    return EncodedTrials(
        directory,
        trial_count,
        BLOCK_SIZE,
        *ids,
        names,
        values,
        trials.has_sides,
        fingerprint,
        memory_blocks,
    )


def _iter_code_blocks(trials: TrialList) -> Iterator[Codes]:
    """Yield the codes in arrays of `BLOCK_SIZE` columns. The last may have fewer."""
    filled_count = 0
    with progress.track_progress("Reading trials") as advance:
        for part in trials:
            start, columns = 0, [part.models, part.tests, *part.columns.values()]
            while count := min(len(part.models) - start, BLOCK_SIZE - filled_count):
                if not filled_count:
                    block = np.empty((len(columns), BLOCK_SIZE), np.int32)
                for row, codes in zip(block, columns, strict=True):
                    row[filled_count : filled_count + count] = codes[start : start + count]
                start, filled_count = start + count, (filled_count + count) % BLOCK_SIZE
                if not filled_count:
                    yield block
            advance(len(part.models))
    if filled_count:
        yield block[:, :filled_count].copy()


def compute_fingerprint(*values: object) -> str:
    digests = (hashlib.sha256(str(value).encode()).digest() for value in values)
    return hashlib.sha256(b"".join(digests)).hexdigest()
