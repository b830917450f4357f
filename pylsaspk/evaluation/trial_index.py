"""An index of trials, to which score files are joined by id, in any order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Literal, NamedTuple, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Array, Floats, Indices, Mask
from pylsaspk.core.errors import InputError, format_count, warn_user
from pylsaspk.core.progress import track_progress
from pylsaspk.core.threads import split_range
from pylsaspk.evaluation.roc import BLOCK_SIZE, validate_labels, validate_scores
from pylsaspk.files.column_layout import Label
from pylsaspk.files.dataframes import ListSource, get_source_name
from pylsaspk.files.ids import Codes, IdEncoder
from pylsaspk.files.lists import ListOptions
from pylsaspk.files.trials import Labels, TrialBlock, TrialList
from pylsaspk.kernels._native import lists as native

#: A file, a DataFrame, or a 1-D array with one score or label for each trial.
type TrialSource = ListSource | ArrayLike
#: The scores of one system: one source, or the tuple (target scores, non-target scores).
type ScoreSource = TrialSource | tuple[TrialSource, TrialSource]
type _RequiredColumn = Literal["score", "label"]

MAX_EXAMPLE_COUNT = 3


@dataclass
class TrialSummary:
    """The trials to which some condition applies.

    Attributes:
        count: The number of trials.
        examples: The model and test ids of up to three of them.
    """

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"{format_count(self.count, 'trial')} (such as {', '.join(map(repr, self.examples))})"
        )


class Column(NamedTuple):
    """A dictionary-encoded string column: a trial's value is ``values[codes[trial]]``."""

    values: list[str]
    codes: Array


@dataclass(frozen=True)
class JoinedScores:
    """One system's scores in the order of a `TrialIndex`, with NaN for a missing trial."""

    name: str
    scores: Floats
    missing: TrialSummary
    extra: TrialSummary
    duplicate: TrialSummary
    #: Trials that the file scores NaN. They are -inf in `scores`.
    unreadable: TrialSummary
    unreadable_rows: Indices
    #: Trials that the file scores -inf.
    unscorable: TrialSummary


class TrialIndex:
    """The trials of a key or score file, in its order, with a hash table for lookup by id.

    Args:
        source: The key or the scores.
        options: How to read `source`.
        required_column: "label" for a key, and "score" for scores.
        columns: Names of additional columns to keep, from `source` or else from the first joined
            file that has them.
        with_labels: If False, labels in `source` are ignored.
    """

    def __init__(
        self,
        source: ScoreSource,
        options: ListOptions,
        required_column: _RequiredColumn,
        columns: Collection[str] = (),
        *,
        with_labels: bool = True,
    ) -> None:
        self.name = get_scores_name(source, required_column)
        self.models, self.tests = IdEncoder(), IdEncoder()
        self._pending_columns = {name: IdEncoder() for name in columns}
        self.has_ids = True
        # A bytearray grows in place, whereas concatenating blocks would double the peak memory.
        buffers: dict[str, bytearray] = defaultdict(bytearray)
        column_buffers: dict[str, bytearray] = defaultdict(bytearray)
        for block, has_ids in self._iter_blocks(source, options, required_column):
            self.has_ids = has_ids
            buffers["trials"] += _pack_pairs(block).data
            if block.labels is not None and with_labels:
                buffers["labels"] += block.labels.data
            if block.scores is not None:
                buffers["scores"] += np.ascontiguousarray(block.scores, np.float64).data
            for name, codes in block.columns.items():
                column_buffers[name] += codes.data
        # NumPy allocates the copy on huge pages where available, which speeds up lookups.
        self._trials = np.frombuffer(buffers.pop("trials"), np.int64).copy()
        self.has_labels = "labels" in buffers
        #: The label of each trial. A repeated trial has the label SKIP after its first occurrence.
        self.labels: Labels = np.frombuffer(buffers["labels"] or bytearray(len(self)), np.uint8)
        self._source_scores = np.frombuffer(buffers["scores"], np.float64)
        self.columns = {
            name: Column(self._pending_columns.pop(name).names, np.frombuffer(buffer, np.int32))
            for name, buffer in column_buffers.items()
        }
        #: The ids of the indexed trials. `models` and `tests` also get the ids of joined files.
        self.model_ids, self.test_ids = self.models.names[:], self.tests.names[:]
        self._slots = np.zeros(2 * len(self) if self.has_ids else 0, np.uint32)
        if self.has_ids:
            self._repeat_rows, self._original_rows = native.fill_table(self._trials, self._slots)
        else:
            self.pairs[:, 0] = np.arange(len(self))
            self._repeat_rows = self._original_rows = np.empty(0, np.int64)

        self.duplicate = self._summarize_rows(self._repeat_rows)
        is_conflict = self.labels[self._repeat_rows] != self.labels[self._original_rows]
        if (conflicts := self._summarize_rows(self._repeat_rows[is_conflict])).count:
            raise InputError(
                f"{self.name} has conflicting labels for {conflicts}; keep one label for each"
            )
        is_third_class = self.labels == Label.SKIP.value
        is_third_class[self._repeat_rows] = False
        self.skipped = self._summarize_rows(np.flatnonzero(is_third_class))
        self.labels[self._repeat_rows] = Label.SKIP

    def __len__(self) -> int:
        return len(self._trials)

    @property
    def pairs(self) -> Codes:
        """The model and test codes, of shape (trials, 2)."""
        return self._trials.view(np.int32).reshape(-1, 2)

    def join_systems(
        self, sources: Sequence[ScoreSource], options: ListOptions
    ) -> Iterator[JoinedScores]:
        """Yield the scores of each source in the order of the index. Call this only once.

        If the index was built from scores, they stand for the first source, which is not read
        again. Scores are matched by position if they or the index have no ids.
        """
        for number, source in enumerate(sources, 1):
            blocks = (
                self._release_source_scores()
                if len(self._source_scores)
                else self._iter_blocks(source, options, "score")
            )
            joined = self._join_blocks(get_scores_name(source), blocks)
            if number == len(sources):
                del self._slots  # The hash table is as large as the scores.
            yield joined

    def require_all_trials(self, joined: JoinedScores, hint: str) -> None:
        """Raise `InputError`, ending with `hint`, if `joined` lacks a trial of the index."""
        if joined.missing.count:
            extra = f", and has extra scores for {joined.extra}" if joined.extra.count else ""
            raise InputError(
                f"{joined.name} is missing {joined.missing} of {self.name}{extra}; {hint}"
            )

    def warn_of_mismatches(self, joined: JoinedScores) -> None:
        """Warn of extra, duplicate and unreadable trials in `joined`."""
        name = joined.name
        if joined.extra.count:
            warn_user(
                f"{name} has extra scores for {joined.extra}, not in {self.name}; they are ignored"
            )
        if joined.duplicate.count:
            warn_user(f"{name} has duplicates of {joined.duplicate}; each trial counts once")
        if joined.unreadable.count:
            warn_user(
                f"{name} marks {joined.unreadable} as unreadable (NaN); they count as rejected"
            )

    def _release_source_scores(self) -> Iterator[tuple[TrialBlock, bool]]:
        """Yield the scores that were read with the index, which then no longer holds them."""
        scores, self._source_scores = self._source_scores, np.empty(0)
        models, tests = self.pairs.T
        for rows in split_range(len(self), BLOCK_SIZE):
            yield TrialBlock(models[rows], tests[rows], None, scores[rows], {}), self.has_ids

    def _iter_blocks(
        self, source: ScoreSource, options: ListOptions, required_column: _RequiredColumn
    ) -> Iterator[tuple[TrialBlock, bool]]:
        """Yield each block of `source`, and whether the source has ids."""
        parts: dict[Label | None, TrialSource] = (
            {Label.TARGET: source[0], Label.NONTARGET: source[1]}
            if _is_class_pair(source)
            else {None: cast(TrialSource, source)}
        )
        has_ids_values = set()
        for label, part in parts.items():
            columns = self._pending_columns if label is None else {}
            reader = None
            if _is_table(part):
                ids = self.models, self.tests
                reader = TrialList(part, options, required_column, columns=columns, ids=ids)
            with track_progress(f"Reading {get_scores_name(part, required_column)}") as advance:
                for block in reader or _iter_array_blocks(cast(ArrayLike, part), required_column):
                    if label is not None:
                        block = block._replace(labels=np.full(len(block.models), label, np.uint8))
                    has_ids_values.add(has_ids := reader is not None and reader.has_ids)
                    if len(has_ids_values) > 1:
                        raise InputError(
                            f"only one of {get_scores_name(source)} has ids; remove them"
                        )
                    yield block, has_ids
                    advance(len(block.models))

    def _join_blocks(self, name: str, blocks: Iterable[tuple[TrialBlock, bool]]) -> JoinedScores:
        scores, is_unreadable = np.full(len(self), np.nan), np.zeros(len(self), dtype=bool)
        columns: dict[str, Codes] = defaultdict(lambda: np.zeros(len(self), np.int32))
        extra, duplicate, score_conflicts, label_conflicts = (TrialSummary() for _ in range(4))
        trial_count, by_position = 0, False
        for block, has_ids in blocks:
            assert block.scores is not None
            positions = slice(trial_count, trial_count := trial_count + len(block.scores))
            by_position = not (has_ids and self.has_ids)
            if by_position and trial_count > len(self):
                continue
            trials = self._trials[positions] if by_position else _pack_pairs(block)
            rows, in_index = self._find_rows(trials, positions)
            if not isinstance(in_index, slice):
                self._add_to_summary(extra, trials[~in_index])
            trials, values = trials[in_index], block.scores[in_index]
            if block.labels is not None and self.has_labels:
                is_conflict = block.labels[in_index] != self.labels[rows]
                self._add_to_summary(label_conflicts, trials[is_conflict])
            for column, codes in block.columns.items():
                columns[column][rows] = codes[in_index]
            if (is_nan := np.isnan(values)).any():
                is_unreadable[rows] |= is_nan
                values = np.where(is_nan, -np.inf, values)
            previous_values = _swap_scores(scores, rows, values)
            if (is_repeat := ~np.isnan(previous_values)).any():
                self._add_to_summary(duplicate, trials[is_repeat])
                is_conflict = is_repeat & (previous_values != values)
                self._add_to_summary(score_conflicts, trials[is_conflict])

        if by_position and trial_count != len(self):
            raise InputError(
                f"{name} has {trial_count:,} trials and {self.name} has {len(self):,}; without ids "
                "they are matched by position"
            )
        if score_conflicts.count:
            raise InputError(
                f"{name} has conflicting scores for {score_conflicts}; keep one score for each"
            )
        if label_conflicts.count:
            raise InputError(
                f"{name} and {self.name} have conflicting labels for {label_conflicts}; correct "
                "one of them"
            )
        for array in (scores, is_unreadable, *columns.values()):
            array[self._repeat_rows] = array[self._original_rows]
        for column, codes in columns.items():
            self.columns[column] = Column(self._pending_columns.pop(column).names, codes)
        unscored_rows = np.flatnonzero(~(scores > -np.inf))
        unscored_rows = unscored_rows[self.labels[unscored_rows] != Label.SKIP]
        is_missing, was_nan = np.isnan(scores[unscored_rows]), is_unreadable[unscored_rows]
        return JoinedScores(
            name,
            scores,
            missing=self._summarize_rows(unscored_rows[is_missing]),
            extra=extra,
            duplicate=duplicate,
            unreadable=self._summarize_rows(unscored_rows[was_nan]),
            unreadable_rows=np.flatnonzero(is_unreadable),
            unscorable=self._summarize_rows(unscored_rows[~is_missing & ~was_nan]),
        )

    def _find_rows(
        self, trials: Indices, expected_rows: slice
    ) -> tuple[Indices | slice, Mask | slice]:
        """Return the rows of those `trials` that are in the index, and a selector of them."""
        if not len(self._repeat_rows) and np.array_equal(self._trials[expected_rows], trials):
            return expected_rows, slice(None)
        rows = native.find_in_table(self._trials, self._slots, trials)
        return (rows, slice(None)) if rows.min() >= 0 else (rows[rows >= 0], rows >= 0)

    def _add_to_summary(self, summary: TrialSummary, trials: Indices) -> None:
        summary.count += len(trials)
        pairs = trials[: MAX_EXAMPLE_COUNT - len(summary.examples)].view(np.int32).reshape(-1, 2)
        for model, test in pairs.tolist():
            summary.examples.append(
                f"{self.models.names[model]} {self.tests.names[test]}"
                if self.has_ids
                else f"number {model + 1}"
            )

    def _summarize_rows(self, rows: Indices) -> TrialSummary:
        summary = TrialSummary()
        self._add_to_summary(summary, self._trials[rows])
        return summary


def get_scores_name(source: ScoreSource, required_column: _RequiredColumn = "score") -> str:
    """Return the name of `source` in reports and messages."""
    if _is_class_pair(source):
        return " + ".join(map(get_scores_name, source))
    return get_source_name(source) if _is_table(source) else f"the {required_column} array"


def require_score_sources(scores: Sequence[ScoreSource]) -> None:
    """Raise `InputError` unless `scores` is a non-empty list or tuple."""
    if not isinstance(scores, list | tuple) or not scores:
        raise InputError("scores must be a non-empty list with one score file for each system")


def index_labeled_trials(
    scores: ScoreSource,
    key: TrialSource | None,
    options: ListOptions,
    key_options: ListOptions,
    columns: Collection[str] = (),
) -> TrialIndex:
    """Index the trials of `key` or, if it is None, those of `scores`, which must have labels."""
    if key is None:
        index = TrialIndex(scores, options, "score", columns)
        if not index.has_labels:
            raise InputError(f"{index.name} has no target or nontarget labels; give a key")
    else:
        index = TrialIndex(key, key_options, "label", columns)
        if index.duplicate.count:
            warn_user(f"{index.name} has duplicates of {index.duplicate}; each trial counts once")
    for label, class_name in ((Label.TARGET, "target"), (Label.NONTARGET, "non-target")):
        if not (index.labels == label.value).any():
            raise InputError(f"{index.name} has no {class_name} trial; both classes are required")
    if index.skipped.count:
        warn_user(
            f"{index.name} has {index.skipped} of a third class, which are ignored; to count them, "
            "map their label, as in --label spoof=nontarget"
        )
    return index


def read_labeled_scores(
    scores: ScoreSource, key: ListSource | None, options: ListOptions, key_options: ListOptions
) -> tuple[Floats, Mask]:
    """Read the score and the label of every target and non-target trial."""
    index = index_labeled_trials(scores, key, options, key_options)
    [joined] = index.join_systems([scores], options)
    index.require_all_trials(joined, "score them too")
    index.warn_of_mismatches(joined)
    is_included = index.labels != Label.SKIP.value
    return joined.scores[is_included], index.labels[is_included] == Label.TARGET.value


def _is_table(source: object) -> TypeGuard[ListSource]:
    return isinstance(source, str | PathLike) or hasattr(type(source), "columns")


def _is_class_pair(source: object) -> TypeGuard[tuple[TrialSource, TrialSource]]:
    """Return whether `source` is a tuple of two sources, as opposed to a tuple of numbers."""
    if (
        not isinstance(source, tuple)
        or not source
        or isinstance(source[0], int | float | np.number | np.bool_)
    ):
        return False
    if len(source) != 2:
        raise InputError(
            f"a tuple of scores must be (targets, nontargets), got {len(source)} elements"
        )
    return True


def _iter_array_blocks(values: ArrayLike, column: _RequiredColumn) -> Iterator[TrialBlock]:
    """Yield an array of scores or labels as blocks of trials without ids."""
    array = (
        validate_scores(values, allow_nan=True) if column == "score" else validate_labels(values)
    )
    if not len(array):
        raise InputError(f"the {column} array has no trials")
    for rows in split_range(len(array), BLOCK_SIZE):
        codes = np.zeros(rows.stop - rows.start, np.int32)
        if column == "score":
            yield TrialBlock(codes, codes, None, array[rows].astype(np.float64), {})
        else:
            yield TrialBlock(codes, codes, array[rows].astype(np.uint8), None, {})


def _pack_pairs(block: TrialBlock) -> Indices:
    """Pack the model code and the test code of each trial into one 64-bit integer."""
    return np.column_stack([block.models, block.tests]).view(np.int64).ravel()


def _swap_scores(scores: Floats, rows: Indices | slice, values: Floats) -> Floats:
    """Store `values` at `rows`, and return for each the other value of its row, or NaN if none."""
    previous_values = scores[rows].copy()
    if not isinstance(rows, slice):
        # To find repeats within `rows`, each position is written to its row and read back. Only
        # one position survives in each row, and the others see that one.
        scores[rows] = positions = np.arange(len(rows))
        stored_positions = scores[rows].astype(np.int64)
        repeats = np.flatnonzero(stored_positions != positions)
        previous_values[repeats] = values[stored_positions[repeats]]
    scores[rows] = values
    return previous_values
