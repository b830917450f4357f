"""Per-trial attributes: the conditions of a report, and the quality measures of a fusion."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Floats, Mask
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.evaluation.speaker_inference import get_speaker_prefix
from pylsaspk.evaluation.trial_index import Column, TrialIndex
from pylsaspk.files.attributes import AttributeTable
from pylsaspk.files.dataframes import ListSource, iter_paths
from pylsaspk.files.ids import IdEncoder

#: For some attribute names, the ascending bin edges, or None for one condition per value.
type Bins = Mapping[str, Sequence[float] | None]

MAX_CONDITION_COUNT = 1000
#: By default, an attribute with more distinct numbers than this is split at its quartiles.
MAX_UNBINNED_VALUE_COUNT = 20
_SIDES = ("model", "test")


class Attributes:
    """Named attributes of trials, from columns of the trial lists or from tables of ids.

    A name refers to the first of these that exists: a column of the key or the first score file;
    the columns `model_NAME` and `test_NAME` there; a column of one of `tables`, or a file of
    ``id value`` lines. A table applies to each side of the trial whose ids it lists, and
    `model.NAME` or `test.NAME` selects one side. An unlisted id gets the value of its speaker.
    """

    def __init__(
        self,
        names: str | Sequence[str],
        tables: ListSource | Sequence[ListSource],
        encoding: str,
        id_to_speaker: Mapping[str, str] | None = None,
    ) -> None:
        self.names = [str(name) for name in _as_sequence(names)]
        self._tables = [AttributeTable(table, encoding) for table in _as_sequence(tables)]
        self._encoding, self._id_to_speaker = encoding, id_to_speaker or {}

    @property
    def columns(self) -> list[str]:
        """The columns of a trial list to which the names can refer."""
        return [f"{side}{name}" for name in self.names for side in ("", "model_", "test_")]

    def read_conditions(self, index: TrialIndex, bins: Bins) -> Column:
        """Return each trial's combination of attribute values, with the combinations sorted.

        If an attribute is `a` for the model and `b` for the test, its value is `a/b`.
        """
        conditions = Column([""], np.zeros(len(index), np.uint16))
        for number, name in enumerate(self.names):
            sides = self._read_sides(index, name)
            column, *test_side = _categorize_values(name, sides, bins)
            for other in test_side:
                column = _cross_columns(column, other, lambda a, b: a if a == b else f"{a}/{b}")
            conditions = _cross_columns(conditions, column, ("{}, {}" if number else "{}{}").format)
        return conditions

    def read_measures(self, index: TrialIndex, is_rejected: Mask) -> list[Floats]:
        """Return each attribute as numbers, of shape (sides, trials).

        A rejected trial's measures have no effect, so a missing one is replaced with another's.
        """
        measures = []
        for name in self.names:
            sides = []
            for values, codes in self._read_sides(index, name):
                numbers = _parse_numbers(values)[codes]
                is_missing = np.isnan(numbers)
                if (is_invalid := is_missing & (~is_rejected | is_missing.all())).any():
                    raise InputError(
                        f"the quality measure {name} must be a finite number, got "
                        f"{values[codes[is_invalid.argmax()]]!r}"
                    )
                numbers[is_missing] = numbers[is_missing.argmin()]
                sides.append(numbers)
            measures.append(np.array(sides))
        return measures

    def _read_sides(self, index: TrialIndex, name: str) -> list[Column]:
        """Return the attribute's column for the trial, or for each side that has it."""
        if name in index.columns:
            return [index.columns[name]]
        side_names = [f"{side}_{name}" for side in _SIDES]
        if columns := [index.columns[each] for each in side_names if each in index.columns]:
            return columns
        sides, attribute = _split_side_prefix(name)
        table = self._read_values(index, attribute)
        for side in sides:
            ids = index.model_ids if side == "model" else index.test_ids
            values = [table.get(id_) or table.get(self._get_speaker(id_), "") for id_ in ids]
            if missing_ids := [id_ for id_, value in zip(ids, values, strict=True) if not value]:
                if len(missing_ids) < len(ids) or (side == sides[-1] and not columns):
                    raise InputError(
                        f"no {attribute} is given for {format_names(missing_ids)}; add them"
                    )
            elif ids:
                columns.append(Column(values, index.pairs[:, _SIDES.index(side)]))
        if not columns:
            raise InputError(f"{index.name} has no ids by which to look up {attribute}")
        return columns

    def _get_speaker(self, id_: str) -> str:
        return self._id_to_speaker.get(id_) or get_speaker_prefix(id_)

    def _read_values(self, index: TrialIndex, attribute: str) -> dict[str, str]:
        """Map the index's ids and their speakers to their value of `attribute` in the tables."""
        tables = self._tables
        if Path(attribute).is_file() or Path(attribute).is_fifo():
            tables = [*tables, AttributeTable(attribute, self._encoding)]
        ids = {*index.model_ids, *index.test_ids}
        ids |= set(map(self._get_speaker, ids))
        mappings = [values for t in tables if (values := t.get_values(attribute, ids)) is not None]
        if not mappings:
            raise InputError(
                f"{attribute!r} is not a column of {index.name} or of an attribute table, nor a "
                "file of `id value` lines; refer to a column without a header by its number"
            )
        return {id_: value for mapping in mappings for id_, value in mapping.items()}


def iter_attribute_files(names: str | Sequence[str], tables: object) -> Iterator[Path]:
    """Yield the files that `Attributes` may read for these `names` and `tables`."""
    return iter_paths([_split_side_prefix(str(name))[1] for name in _as_sequence(names)], tables)


def validate_bins(bins: Bins, names: Sequence[str]) -> None:
    """Raise `InputError` unless each entry of `bins` is one of `names` and has valid edges."""
    for name, edges in bins.items():
        if name not in names:
            raise InputError(f"bins names {name!r}, which is not among the --by attributes {names}")
        if edges is not None and not (
            np.ndim(edges) == 1 and len(edges) and (np.diff([-np.inf, *edges, np.inf]) > 0).all()
        ):
            raise InputError(f"the bin edges of {name} must be finite and ascending, got {edges}")


def _split_side_prefix(name: str) -> tuple[Sequence[str], str]:
    """Split `model.NAME` or `test.NAME` into the sides that it selects and the attribute."""
    side, _, attribute = name.partition(".")
    return ([side], attribute) if side in _SIDES and attribute else (_SIDES, name)


def _as_sequence(sources: ListSource | Sequence[ListSource]) -> Sequence[ListSource]:
    return sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]


def _parse_numbers(values: list[str]) -> Floats:
    """Parse numbers with a decimal point or comma. Any other value, or infinity, becomes NaN."""

    def parse_number(value: str) -> float:
        try:
            return number if math.isfinite(number := float(value.replace(",", "."))) else math.nan
        except ValueError:
            return math.nan

    numbers = {value: parse_number(value) for value in set(values)}
    return np.array([numbers[value] for value in values])


def _categorize_values(name: str, sides: list[Column], bins: Bins) -> list[Column]:
    """Encode each side by sorted categories: numeric bins, if any, then the remaining values."""
    values = sorted({value for side in sides for value in side.values})
    numbers = _parse_numbers(values)
    is_number = ~np.isnan(numbers)
    edges = bins.get(name)
    if edges is not None and not is_number.any():
        raise InputError(f"bins are given for {name}, but its values are {format_names(values, 3)}")
    if name not in bins and len(np.unique(numbers[is_number])) > MAX_UNBINNED_VALUE_COUNT:
        edges = _compute_quartile_edges(sides)
    labels: list[str] = []
    value_to_label = dict(zip(values, values, strict=True))
    if edges is not None:
        texts = [f"{edge:.12g}" for edge in edges]
        labels = [f"< {texts[0]}", *(f"{a} to {b}" for a, b in pairwise(texts)), f">= {texts[-1]}"]
        bin_indices = np.searchsorted(edges, numbers, side="right")
        value_to_label |= {values[k]: labels[bin_indices[k]] for k in np.flatnonzero(is_number)}
    labels = list(dict.fromkeys([*labels, *value_to_label.values()]))
    _require_condition_limit(labels)
    label_codes = {label: code for code, label in enumerate(labels)}
    return [
        Column(
            labels,
            np.array([label_codes[value_to_label[v]] for v in side.values], np.uint16)[side.codes],
        )
        for side in sides
    ]


def _compute_quartile_edges(sides: list[Column]) -> list[float]:
    """Return the distinct quartiles of an attribute's numbers, over all trials and sides."""
    numbers = np.concatenate([_parse_numbers(side.values) for side in sides])
    trial_counts = np.concatenate([np.bincount(c, minlength=len(values)) for values, c in sides])
    is_number = ~np.isnan(numbers)
    quartiles = np.quantile(
        numbers[is_number],
        [0.25, 0.5, 0.75],
        weights=trial_counts[is_number],
        method="inverted_cdf",
    )
    # A quartile belongs to the bin below, so the edge is the next value. This keeps a value that
    # most trials share, such as a maximum duration, from leaving a single bin.
    distinct = np.unique(numbers[is_number])
    edge_indices = distinct.searchsorted(quartiles, side="right").clip(max=len(distinct) - 1)
    return sorted(set(distinct[edge_indices].tolist()))


def _require_condition_limit(conditions: list[str]) -> None:
    if len(conditions) > MAX_CONDITION_COUNT:
        raise InputError(
            f"--by gives {len(conditions):,} conditions, such as {format_names(conditions, 3)}, "
            "and "
            f"the limit is {MAX_CONDITION_COUNT:,}; group the values into fewer classes"
        )


def _cross_columns(first: Column, second: Column, format_pair: Callable[[str, str], str]) -> Column:
    """Encode the combinations of two columns' values that occur, in lexicographic code order."""
    pair_codes = first.codes.astype(np.int32) * len(second.values) + second.codes
    occurs = np.bincount(pair_codes) > 0
    pairs = zip(*np.divmod(np.flatnonzero(occurs), len(second.values)), strict=True)
    distinct = IdEncoder()
    codes = distinct.encode([format_pair(first.values[a], second.values[b]) for a, b in pairs])
    _require_condition_limit(distinct.names)
    return Column(distinct.names, codes.astype(np.uint16)[occurs.cumsum() - 1][pair_codes])
