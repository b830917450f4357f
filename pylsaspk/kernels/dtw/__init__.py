"""Dynamic time warping."""

from pylsaspk.kernels.dtw.distances import (
    Alignment,
    Warped,
    align,
    cdist,
    distance,
    pairs,
    warp,
)
from pylsaspk.kernels.dtw.neighbors import Neighbours, nearest
from pylsaspk.kernels.dtw.subsequences import (
    MatchedFrames,
    Matches,
    search,
    search_pairs,
    search_paths,
)
from pylsaspk.kernels.dtw.templates import template

__all__ = [
    "Alignment",
    "MatchedFrames",
    "Matches",
    "Neighbours",
    "Warped",
    "align",
    "cdist",
    "distance",
    "nearest",
    "pairs",
    "search",
    "search_pairs",
    "search_paths",
    "template",
    "warp",
]
