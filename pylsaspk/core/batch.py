"""Named arrays with a row per item, and the one encoding of trees of arrays."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array, Indices, Ragged
from pylsaspk.core.errors import InputError

type Column = Array | Ragged | Batch

#: Named arrays of any shapes. A value is an array, a Ragged, a Batch or another State.
type State = Mapping[str, Any]


class Batch:
    """Columns of equal length: the form of features, speaker models and prepared tests.

    A column is an array, a `Ragged` or another Batch.
    """

    def __init__(self, **columns: Column) -> None:
        try:
            (self._row_count,) = set(map(len, columns.values()))
        except ValueError:
            lengths = {name: len(column) for name, column in columns.items()}
            raise InputError(
                f"the columns of a batch must have equal lengths, got {lengths}"
            ) from None
        self.columns: dict[str, Any] = columns

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        """Join the rows of `parts`. An empty part need not have the other parts' columns."""
        nonempty_parts = [part for part in parts if len(part)] or parts[:1]
        if len(nonempty_parts) == 1:
            return nonempty_parts[0]
        return cls(
            **{
                name: _concatenate_columns([part[name] for part in nonempty_parts])
                for name in nonempty_parts[0].columns
            }
        )

    def take(self, rows: Indices) -> Batch:
        return Batch(
            **{
                name: column[rows] if isinstance(column, np.ndarray) else column.take(rows)
                for name, column in self.columns.items()
            }
        )

    def drop_columns(self, *names: str) -> Batch:
        """Return a batch without the columns `names`."""
        if self.columns.keys().isdisjoint(names):
            return self
        return Batch(**{name: column for name, column in self.columns.items() if name not in names})

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __len__(self) -> int:
        return self._row_count


def _concatenate_columns(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    return type(columns[0]).concatenate(columns)


def flatten(
    tree: object, get_class_name: Callable[[type], str] = lambda cls: cls.__qualname__
) -> tuple[Any, list[Array]]:
    """Split a tree into a JSON specification and the arrays that it refers to by index.

    A dataclass is stored under ``get_class_name(cls)``, without the fields whose metadata has
    ``stored=False``.
    """
    arrays: list[Array] = []

    def encode_node(node: Any) -> Any:
        if isinstance(node, str):  # This includes np.str_.
            return node
        if isinstance(node, np.ndarray | np.generic):
            arrays.append(np.asarray(node))
            return {"array": len(arrays) - 1}
        if isinstance(node, tuple | list):
            return [child if type(child) is str else encode_node(child) for child in node]
        if isinstance(node, Batch):
            tag, children = "batch", node.columns
        elif isinstance(node, Ragged):
            tag, children = "ragged", {"values": node.values, "offsets": node.offsets}
        elif isinstance(node, Mapping):
            tag, children = "state", dict(node)
        elif dataclasses.is_dataclass(node):
            tag, children = get_class_name(type(node)), _get_stored_fields(node)
        else:
            return node
        return {tag: {name: encode_node(child) for name, child in children.items()}}

    return encode_node(tree), arrays


def _get_stored_fields(instance: Any) -> dict[str, Any]:
    """Return the fields by name. NumPy scalars become Python's, or they would load as arrays."""
    fields = (field for field in dataclasses.fields(instance) if field.metadata.get("stored", True))
    values = {field.name: getattr(instance, field.name) for field in fields}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in values.items()
    }


def unflatten(
    tree_spec: Any, arrays: Sequence[Array], classes: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """Invert `flatten`. `classes` maps each stored class name to its constructor."""
    constructors: dict[str, Any] = {
        "batch": Batch,
        "ragged": Ragged,
        "state": dict,
        **(classes or {}),
    }

    def decode_node(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(child if type(child) is str else decode_node(child) for child in node)
        if not isinstance(node, dict):
            return node
        ((tag, children),) = node.items()
        if tag == "array":
            return arrays[children]
        if tag not in constructors:
            raise ValueError(f"it needs the method {tag!r}, which is not in the table METHODS")
        return constructors[tag](**{name: decode_node(child) for name, child in children.items()})

    return decode_node(tree_spec)


def compute_checksum(tree_specs: Sequence[Any], arrays: Sequence[Array]) -> str:
    """Return the hexadecimal SHA-256 of flattened trees. Model files store this value."""
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([*tree_specs, layouts], sort_keys=True, default=repr)
    digest = hashlib.sha256(header.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def compute_fingerprint(tree: object) -> str:
    """Return the checksum of any tree that `flatten` accepts."""
    tree_spec, arrays = flatten(tree)
    return compute_checksum([tree_spec], arrays)
