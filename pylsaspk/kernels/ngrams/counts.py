"""Hashed n-gram keys, which need no vocabulary, and operations on their counts.

The top 60 bits of a key are a hash of the n-gram's tokens, and the low four bits are its order.
Model files store keys, so the key of an n-gram must never change.
"""

from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from pylsaspk.core.arrays import Array, Indices, Ragged, compute_offsets
from pylsaspk.core.errors import InputError
from pylsaspk.kernels._native import ngrams as native

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ORDER = native.MAX_ORDER


def validate_orders(orders: tuple[int, int], boundaries: bool) -> native.Orders:
    """Validate an inclusive range of n-gram orders, and return it in the form of the kernels."""
    is_pair = isinstance(orders, tuple | list) and len(orders) == 2
    if not (
        is_pair
        and all(isinstance(order, Integral) for order in orders)
        and 1 <= orders[0] <= orders[1] <= MAX_ORDER
    ):
        raise InputError(
            f"orders must be (lowest, highest) with 1 <= lowest <= highest <= {MAX_ORDER}, "
            f"got {orders!r}"
        )
    return native.Orders(*orders, boundaries)


def get_orders(keys: Array) -> Indices:
    """Return the number of tokens in each key's n-gram, including <s> and </s>."""
    return (keys & np.uint64(MAX_ORDER)).astype(np.int64)


def count_unique_by_row(rows: Ragged) -> tuple[Ragged, Ragged]:
    """Return each row's sorted unique values and their int32 counts. Sorts `rows` in place."""
    values = rows.values
    for start, stop in pairwise(rows.offsets.tolist()):
        values[start:stop].sort()
    is_first = np.empty(len(values) + 1, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:-1])
    is_first[rows.offsets] = True
    run_starts = np.flatnonzero(is_first)
    offsets = np.searchsorted(run_starts, rows.offsets)
    return Ragged(values[run_starts[:-1]], offsets), Ragged(
        np.diff(run_starts).astype(np.int32), offsets
    )


def merge_counts(keys: Ragged, counts: Ragged, groups: Indices) -> tuple[Ragged, Ragged]:
    """Merge the rows ``groups[k]:groups[k + 1]`` of `keys` and `counts` into row ``k``."""
    offsets = compute_offsets(counts.values)[keys.offsets[groups]]
    return count_unique_by_row(Ragged(np.repeat(keys.values, counts.values), offsets))


def sum_rows(rows: Ragged) -> Array:
    """Sum each row, with a 64-bit accumulator."""
    sums = np.zeros(len(rows), np.promote_types(rows.values.dtype, np.int64))
    is_nonempty = rows.lengths > 0
    sums[is_nonempty] = np.add.reduceat(
        rows.values, rows.offsets[:-1][is_nonempty], dtype=sums.dtype
    )
    return sums


def count_unique(keys: Array) -> tuple[Array, Array]:
    """Return the sorted unique values of `keys` and their counts."""
    vocabulary, counts = count_unique_by_row(Ragged(keys.copy(), compute_offsets([len(keys)])))
    return vocabulary.values, counts.values


def locate_keys(keys: Array, vocabulary: Array) -> Indices:
    """Return each key's index in the sorted `vocabulary`, or -1 if it is absent."""
    return native.locate(keys, vocabulary)


def look_up_values(keys: Array, vocabulary: Array, values: Array) -> Array:
    """Return each key's entry of `values`, which parallels the sorted `vocabulary`, or 0."""
    indices = locate_keys(keys, vocabulary)
    return np.where(indices >= 0, values[indices] if len(values) else 0, 0).astype(values.dtype)


def build_csr_matrix(keys: Ragged, values: Ragged, vocabulary: Array) -> csr_array:
    """Build the (rows, vocabulary) matrix of `values`, dropping keys outside the vocabulary."""
    from scipy.sparse import csr_array

    if not np.array_equal(keys.offsets, values.offsets):
        raise InputError("keys and values must have equal row lengths")
    columns = locate_keys(keys.values, vocabulary)
    in_vocabulary = np.flatnonzero(columns >= 0)
    return csr_array(
        (
            values.values[in_vocabulary],
            columns[in_vocabulary],
            np.searchsorted(in_vocabulary, keys.offsets),
        ),
        shape=(len(keys), len(vocabulary)),
    )
