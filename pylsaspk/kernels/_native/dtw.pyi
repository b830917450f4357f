from collections.abc import Sequence
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array

MATCH: np.dtype[np.void]
BLOCK_UNIT: int
MAX_FRAMES: int
MAX_MAGNITUDE: dict[str, float]
Metric: Any
Step: Any
Band: Any

class Settings:
    def __init__(
        self,
        metric: Any,
        step: Any,
        band: Any,
        radius: int,
        penalty: float,
        normalize: bool,
        symmetric: bool,
        weights: Sequence[float],
        /,
    ) -> None: ...

def lanes(itemsize: int, /) -> int: ...
def in_range(values: Array) -> bool: ...
def distance(x: object, y: object, settings: Settings, /) -> float | None: ...
def align(x: object, y: object, settings: Settings, /) -> tuple[float, Array] | None: ...
def compute_offsets(sequences: tuple[object, ...], /) -> Array | None: ...
def pairs(
    xs: object,
    ys: object,
    i: Array,
    j: Array,
    settings: Settings,
    distances: Array,
    warped: Array | None = None,
    starts: Array | None = None,
    limits: Array | None = None,
) -> None: ...
def compute_lower_bounds(xs: object, ys: object, settings: Settings, bounds: Array) -> None: ...
def search_pairs32(
    xs: object,
    ys: object,
    i: Array,
    j: Array,
    settings: Settings,
    frames: Array | None,
    starts: Array | None,
    /,
) -> Array: ...

search_pairs64 = search_pairs32

def search(
    series: Array,
    query: Array,
    settings: Settings,
    block: int,
    skipped_ends: int,
    limit: float,
    limiting_rank: int,
) -> tuple[Array, float]: ...
def prefilter_search(
    series: Array, query: Array, settings: Settings, block: int, rank: int
) -> tuple[Array, float]: ...
def matrix(
    xs: object,
    ys: object,
    pieces: Array,
    y_order: Array,
    settings: Settings,
    distances: Array,
    mirrored: bool,
) -> None: ...
