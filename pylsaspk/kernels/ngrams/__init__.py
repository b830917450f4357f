"""Tokenization, n-gram counting and dot products of sparse count vectors."""

from pylsaspk.kernels.ngrams.counts import (
    MAX_ORDER,
    build_csr_matrix,
    count_unique,
    count_unique_by_row,
    get_orders,
    locate_keys,
    look_up_values,
    merge_counts,
    sum_rows,
    validate_orders,
)

__all__ = [
    "MAX_ORDER",
    "build_csr_matrix",
    "count_unique",
    "count_unique_by_row",
    "get_orders",
    "locate_keys",
    "look_up_values",
    "merge_counts",
    "sum_rows",
    "validate_orders",
]
