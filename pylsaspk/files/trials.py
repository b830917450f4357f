"""Streaming readers for trial lists, keys and score files."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pylsaspk.core import pipeline
from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError, warn_user
from pylsaspk.files.column_layout import (
    SAMPLE_LINE_COUNT,
    Label,
    Layout,
    LayoutResolver,
    build_label_map,
)
from pylsaspk.files.dataframes import Frame, ListSource, get_source_name, get_text_path
from pylsaspk.files.fork_safety import require_polars_threads
from pylsaspk.files.ids import Codes, IdEncoder, make_decoder
from pylsaspk.files.lines import LineBlock, read_lines
from pylsaspk.files.lists import DEFAULT_OPTIONS, ListOptions, add_side_suffix
from pylsaspk.files.rows import RowBlock, TextBlock

if TYPE_CHECKING:
    import polars as pl

#: The `Label` of each trial.
type Labels = NDArray[np.uint8]
#: Parses one block. Several may run at once.
type _BlockLoader = Callable[[], RowBlock]


class TrialBlock(NamedTuple):
    """Consecutive trials. In a list without ids, `models` is the trial index and `tests` is 0."""

    models: Codes
    tests: Codes
    labels: Labels | None
    scores: Floats | None
    #: The codes of the requested extra columns that the list has.
    columns: dict[str, Codes]


class TrialList:
    """A trial list that can be iterated once, as non-empty blocks of encoded trials.

    Args:
        source: A file, a DataFrame, or the tuple (model ids, test ids).
        options: The layout, encoding and labels of the list.
        required_role: "label" for a key, or "score" for a score file, whose labels are optional.
        columns: The encoder of each extra column to read if the list has it.
        ids: The encoders of models and tests, to share codes with another list.
        reads_all_columns: If True, `columns` is every column but a score, keyed by its number.
    """

    def __init__(
        self,
        source: ListSource | tuple[Any, Any],
        options: ListOptions = DEFAULT_OPTIONS,
        required_role: str | None = None,
        *,
        columns: Mapping[str, IdEncoder] | None = None,
        ids: tuple[IdEncoder, IdEncoder] | None = None,
        reads_all_columns: bool = False,
    ) -> None:
        self._source, self._options, self._required_role = source, options, required_role
        self.name = "the trials" if isinstance(source, tuple) else get_source_name(source)
        self.models, self.tests = ids or (IdEncoder(), IdEncoder())
        self.columns = dict(columns or {})
        self._reads_all_columns = reads_all_columns
        #: These three are valid once the first block has been read.
        self.has_ids, self.has_sides = True, False
        self.column_names: list[str] = []
        self._label_map = build_label_map(options.labels)
        self._labels, self._segments, self._sides = IdEncoder(), IdEncoder(), IdEncoder()
        self._trial_count = 0

    def __iter__(self) -> Iterator[TrialBlock]:
        yield from (block for block in self._prefetch_blocks() if len(block.models))
        if not self._trial_count:
            raise InputError(f"{self.name} has no trials")

    def _prefetch_blocks(self) -> Iterator[TrialBlock]:
        """Read, parse and encode each block on one thread, in whose cache its text stays."""

        def parse_block(load: _BlockLoader) -> tuple[RowBlock, Floats | None]:
            block = load()
            return block, self._parse_scores(block) if "score" in self._column_by_role else None

        path = None if isinstance(self._source, tuple) else get_text_path(self._source)
        # A pipe may block indefinitely, and only the calling thread receives Ctrl-C.
        is_file = path is not None and str(path) != "-" and path.is_file()
        loaders = self._iter_loaders(path)
        return pipeline.map_in_stages(
            loaders, parse_block, lambda parsed: self._encode_block(*parsed), is_file
        )

    def _iter_loaders(self, text_path: Path | None) -> Iterator[_BlockLoader]:
        source, options = self._source, self._options
        resolver = LayoutResolver(self.name, options.layout, self._required_role, self._label_map)
        if text_path is None:
            frame = Frame.from_ids(*source) if isinstance(source, tuple) else Frame(source)
            self._set_layout(
                resolver.resolve_table(frame.header, frame.read_rows(SAMPLE_LINE_COUNT))
            )
            id_columns = [index for role, index in self._column_by_role.items() if role != "score"]
            id_columns += self._extra_columns.values()
            for block in frame.iter_blocks(id_columns, self._column_by_role.get("score")):
                yield partial(lambda loaded_block: loaded_block, block)
            return
        line_blocks = read_lines(text_path, options.encoding)
        first_block = next(line_blocks, LineBlock(b"", 1))
        layout = resolver.resolve_text(first_block.get_numbered_lines(SAMPLE_LINE_COUNT))
        self._set_layout(layout)
        for lines in chain([first_block.drop_lines_before(layout.first_line_number)], line_blocks):
            yield partial(TextBlock, self.name, lines, layout.separator, len(layout.header))

    def _set_layout(self, layout: Layout) -> None:
        columns = layout.column_by_role
        used_roles = ["model", "test", "side"]
        if self._required_role:
            used_roles += [self._required_role, "label"]
        self.has_ids, self.has_sides = "model" in columns, "side" in columns
        self._column_by_role = {role: columns[role] for role in used_roles if role in columns}
        self._extra_columns = {
            name: index for name in self.columns if (index := layout.find_column(name)) is not None
        }
        if self._reads_all_columns:
            indices = (k for k in range(len(layout.header)) if k != columns.get("score"))
            self._extra_columns = {str(index + 1): index for index in indices}
            self.columns = {name: IdEncoder() for name in self._extra_columns}
        self.column_names = [layout.header[index] for index in self._extra_columns.values()]

    def _parse_scores(self, block: RowBlock) -> Floats:
        scores, invalid_row = block.parse_numbers(self._column_by_role["score"])
        if invalid_row is not None:
            raise self._make_cell_error(block, "score", invalid_row, "a number")
        return scores

    def _encode_block(self, block: RowBlock, scores: Floats | None) -> TrialBlock:
        if not self.has_ids:
            models = np.arange(self._trial_count, self._trial_count + len(block), dtype=np.int32)
            tests = np.zeros_like(models)
        else:
            models = self._encode_role(block, "model", self.models)
            tests = self._encode_role(
                block, "test", self._segments if self.has_sides else self.tests
            )
            if self.has_sides:
                sides = block.encode_column(self._column_by_role["side"], self._sides)
                tests = self._encode_segment_sides(tests, sides)
        labels = self._parse_labels(block) if "label" in self._column_by_role else None
        self._trial_count += len(block)
        columns = {
            name: block.encode_column(index, self.columns[name])
            for name, index in self._extra_columns.items()
        }
        return TrialBlock(models, tests, labels, scores, columns)

    def _encode_role(self, block: RowBlock, role: str, encoder: IdEncoder) -> Codes:
        previous_id_count = len(encoder)
        codes = block.encode_column(self._column_by_role[role], encoder)
        if "" in encoder.names[previous_id_count:]:
            row = int(np.argmax(codes == encoder.names.index("")))
            raise self._make_cell_error(block, role, row, "an id")
        return codes

    def _encode_segment_sides(self, segments: Codes, sides: Codes) -> Codes:
        """Return the test code of each (segment, side) pair."""
        pairs = segments.astype(np.int64) * len(self._sides) + sides
        _, first_rows, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        rows = np.sort(first_rows)
        ids = [
            add_side_suffix(self._segments.names[segment], self._sides.names[side])
            for segment, side in zip(segments[rows].tolist(), sides[rows].tolist(), strict=True)
        ]
        codes: Codes = self.tests.encode(ids)[rows.searchsorted(first_rows)][inverse]
        return codes

    def _parse_labels(self, block: RowBlock) -> Labels:
        codes = self._encode_role(block, "label", self._labels)
        classes = [self._label_map.get(label.lower()) for label in self._labels.names]
        if None in classes:
            row = int(np.argmax(codes == classes.index(None)))
            expected = "target or nontarget, 1 or 0; fix it, or give its meaning with --label"
            raise self._make_cell_error(block, "label", row, expected)
        default_labels = set(self._labels.names) - set(self._options.labels or ())
        if {"0", "-1"} <= {label.removesuffix(".0") for label in default_labels}:
            raise InputError(
                f"{self.name} has both the labels 0 and -1; give the meaning of one, as in "
                "--label=-1=skip"
            )
        return np.array(classes, dtype=np.uint8).take(codes)

    def _make_cell_error(self, block: RowBlock, role: str, row: int, expected: str) -> InputError:
        cell = block.get_cell(row, self._column_by_role[role])
        cause = f"the {role} {cell[:80]!r} is not {expected}" if cell else f"no {role} is given"
        return InputError(f"{block.describe_row(row)}: {cause}")


def read_key(path: ListSource, options: ListOptions = DEFAULT_OPTIONS) -> Iterator[pl.DataFrame]:
    """Read a key, which is a trial list with labels, in blocks.

    Trials of a third class, such as `spoof`, are dropped with a warning.

    Args:
        path: A text or Parquet file, ``"-"`` for standard input, or a pandas or Polars DataFrame.
        options: The layout, encoding and additional labels of the list.

    Returns:
        An iterator of Polars frames with the string columns `model` and `test` and the Boolean
        column `is_target`.

    Raises:
        InputError: During iteration, if the list is empty or malformed, or its layout or a label
            is unknown.

    Examples:
        >>> from pathlib import Path
        >>> from pylsaspk.files.trials import read_key
        >>> _ = Path("key").write_text("ann call1 target")
        >>> [block.rows() for block in read_key("key")]
        [[('ann', 'call1', True)]]
    """
    return _iter_frames(path, options, "label")


def read_scores(path: ListSource, options: ListOptions = DEFAULT_OPTIONS) -> Iterator[pl.DataFrame]:
    """Read a score file in blocks.

    Args:
        path: A text or Parquet file, ``"-"`` for standard input, or a pandas or Polars DataFrame.
        options: The layout, encoding and additional labels of the file.

    Returns:
        An iterator of Polars frames with the columns `model`, `test` and `is_target`, each if the
        file has it, and the float64 column `score`. A score is -inf for an unscorable trial and NaN
        for a trial with an unreadable utterance.

    Raises:
        InputError: During iteration, if the file is empty or malformed, or its layout or a label
            is unknown.

    Examples:
        >>> from pathlib import Path
        >>> from pylsaspk.files.trials import read_scores
        >>> _ = Path("scores").write_text("ann call1 0.25")
        >>> [block.rows() for block in read_scores("scores")]
        [[('ann', 'call1', 0.25)]]
    """
    return _iter_frames(path, options, "score")


def _iter_frames(
    source: ListSource, options: ListOptions, required_role: str
) -> Iterator[pl.DataFrame]:
    require_polars_threads()
    import polars as pl

    trials = TrialList(source, options, required_role)
    decode_models, decode_tests = map(make_decoder, (trials.models.names, trials.tests.names))
    skipped_count = 0
    for block in trials:
        columns: dict[str, Any] = {}
        if trials.has_ids:
            columns = {"model": decode_models(block.models), "test": decode_tests(block.tests)}
        if block.labels is not None:
            columns["is_target"] = block.labels == Label.TARGET
        if block.scores is not None:
            columns["score"] = block.scores
        frame = pl.DataFrame(columns)
        if block.labels is not None:
            frame = frame.filter(block.labels != Label.SKIP)
            skipped_count += len(block.labels) - len(frame)
        if len(frame):
            yield frame
    if skipped_count:
        warn_user(f"{trials.name} has {skipped_count:,} trials of a third class; they are excluded")
