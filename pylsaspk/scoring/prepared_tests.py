"""Storage for prepared tests that spills to disk past a memory budget."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged
from pylsaspk.core.batch import Batch, flatten, unflatten
from pylsaspk.files.ids import Codes
from pylsaspk.kernels.views import allocate_aligned_zeros

#: Takes the prepared tests, and the model row and test row of each trial.
type PairScorer = Callable[[Batch, Indices, Indices], Floats]

_ALIGNMENT_BYTES = 64
#: A page is reduced to the tests in use if it has at least this many times more.
_COMPACTION_RATIO = 4


def count_bytes(batch: Batch) -> int:
    return sum(array.nbytes for array in flatten(batch)[1])


class PreparedTests:
    """Prepared tests by test code, stored in pages.

    A page holds up to half of `budget_bytes`, because concatenating its ragged columns copies them.
    A single page stays in memory. Otherwise all pages go to `spill_file`, and are mapped in turn.
    """

    def __init__(self, test_count: int, budget_bytes: int, spill_file: IO[bytes]) -> None:
        self._max_page_bytes = budget_bytes // 2
        self._spill_file = spill_file
        self._spilled_pages: list[_SpilledPage] = []
        #: The page that is being filled, and the only page once it is complete.
        self._builder: _BatchBuilder | None = None
        self._memory_page: Batch | None = None
        self._byte_count = 0
        #: The page is -1 for a test that was not added.
        self._page_by_code = np.full(test_count, -1, dtype=np.int32)
        self._row_by_code = np.full(test_count, -1, dtype=np.int64)

    def add_tests(self, codes: Indices, tests: Batch) -> None:
        byte_count = count_bytes(tests)
        if self._byte_count + byte_count > self._max_page_bytes:
            self._spill_page()
        if self._builder is None:
            max_row_count = max(self._max_page_bytes // _count_fixed_row_bytes(tests), len(tests))
            self._builder = _BatchBuilder(tests, min(max_row_count, len(self._row_by_code)))
        self._page_by_code[codes] = len(self._spilled_pages)
        self._row_by_code[codes] = self._builder.row_count + np.arange(len(tests))
        self._builder.append_rows(tests)
        self._byte_count += byte_count

    def finish_pages(self) -> None:
        """Complete the last page. Call this once, between `add_tests` and `score_trials`."""
        if self._spilled_pages:
            self._spill_page()
        elif self._builder:
            self._memory_page, self._builder = self._builder.build_batch(), None

    def _spill_page(self) -> None:
        if self._builder:
            page = _SpilledPage.write_page(self._builder.build_batch(), self._spill_file)
            self._spilled_pages.append(page)
            self._builder, self._byte_count = None, 0

    def score_trials(self, scorer: PairScorer, model_rows: Indices, test_codes: Codes) -> Floats:
        """Return the scores, with NaN where the model row is -1 or the test was not added."""
        test_rows = self._row_by_code.take(test_codes)
        if self._memory_page and len(test_rows) and min(model_rows.min(), test_rows.min()) >= 0:
            return self._score_page(scorer, 0, model_rows, test_rows)
        scores = np.full(len(test_rows), np.nan)
        pages = np.where(model_rows < 0, -1, self._page_by_code.take(test_codes))
        for page in np.flatnonzero(np.bincount(pages + 1)[1:]).tolist():
            trials = np.flatnonzero(pages == page)
            scores[trials] = self._score_page(scorer, page, model_rows[trials], test_rows[trials])
        return scores

    def _score_page(
        self, scorer: PairScorer, page: int, model_rows: Indices, test_rows: Indices
    ) -> Floats:
        tests = self._memory_page or self._spilled_pages[page].map_page(self._spill_file)
        # A method may do work for every test that it is given, including unused ones. That is
        # negligible if there are many more trials than tests.
        if len(test_rows) < _COMPACTION_RATIO * len(tests):
            is_used = np.zeros(len(tests), dtype=bool)
            is_used[test_rows] = True
            if _COMPACTION_RATIO * np.count_nonzero(is_used) < len(tests):
                tests = tests.take(np.flatnonzero(is_used))
                test_rows = (np.cumsum(is_used) - 1)[test_rows]
        return scorer(tests, model_rows, test_rows)


def _count_fixed_row_bytes(column: Batch | Ragged | Array) -> int:
    """Return a lower bound on the bytes of a row, which leaves out the values of ragged columns."""
    if isinstance(column, Batch):
        return sum(map(_count_fixed_row_bytes, column.columns.values()))
    return column.offsets.itemsize if isinstance(column, Ragged) else column[:1].nbytes


class _BatchBuilder:
    """Concatenates batches with the columns of `template`, of up to `max_row_count` rows in all.

    Array columns are copied into aligned storage as they arrive, so that the allocator can reuse
    the memory of each batch for the next. Rows that are never filled take no physical memory.
    """

    def __init__(self, template: Batch, max_row_count: int) -> None:
        self.row_count = 0
        self._arrays: dict[str, Array] = {}
        self._ragged_parts: dict[str, list[Ragged]] = {}
        self._nested_builders: dict[str, _BatchBuilder] = {}
        self._column_names = list(template.columns)
        for name, column in template.columns.items():
            if isinstance(column, Batch):
                self._nested_builders[name] = _BatchBuilder(column, max_row_count)
            elif isinstance(column, Ragged):
                self._ragged_parts[name] = []
            else:
                shape = max_row_count, *column.shape[1:]
                self._arrays[name] = allocate_aligned_zeros(shape, column.dtype)

    def append_rows(self, batch: Batch) -> None:
        rows = slice(self.row_count, self.row_count + len(batch))
        for name, array in self._arrays.items():
            # A method may choose the narrowest dtype for each batch.
            self._arrays[name] = array.astype(np.result_type(array, batch[name]), copy=False)
            self._arrays[name][rows] = batch[name]
        for name, parts in self._ragged_parts.items():
            parts.append(batch[name])
        for name, builder in self._nested_builders.items():
            builder.append_rows(batch[name])
        self.row_count = rows.stop

    def build_batch(self) -> Batch:
        columns: dict[str, Any] = {
            **{name: array[: self.row_count] for name, array in self._arrays.items()},
            **{name: Ragged.concatenate(parts) for name, parts in self._ragged_parts.items()},
            **{name: builder.build_batch() for name, builder in self._nested_builders.items()},
        }
        return Batch(**{name: columns[name] for name in self._column_names})


@dataclass(frozen=True)
class _SpilledPage:
    tree_spec: Any
    #: The shape, dtype and file offset of each array.
    array_specs: list[tuple[tuple[int, ...], np.dtype[Any], int]]

    @classmethod
    def write_page(cls, tests: Batch, file: IO[bytes]) -> _SpilledPage:
        tree_spec, arrays = flatten(tests)
        array_specs = []
        for array in arrays:
            array_specs.append((array.shape, array.dtype, file.tell()))
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
        file.flush()
        return cls(tree_spec, array_specs)

    def map_page(self, file: IO[bytes]) -> Any:
        """Return the page as a memory-mapped `Batch`, which is unmapped when it is released."""
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        arrays = [
            np.ndarray(shape, dtype, buffer, start) for shape, dtype, start in self.array_specs
        ]
        return unflatten(self.tree_spec, arrays)
