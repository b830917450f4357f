"""Cosine, Pearson and extended Jaccard similarity of matrix rows, and top-k search."""

from pylsaspk.kernels.similarity.dense import (
    find_nearest_rows,
    prepare_rows,
    score_all_pairs,
    score_listed_pairs,
)
from pylsaspk.kernels.similarity.measures import MEASURES, Measure

__all__ = [
    "MEASURES",
    "Measure",
    "find_nearest_rows",
    "prepare_rows",
    "score_all_pairs",
    "score_listed_pairs",
]
