from collections.abc import Sequence
from typing import ClassVar

from pylsaspk.core.arrays import Array

class FilterBank:
    def __init__(self, weights: Array, /) -> None: ...

class Analyzer:
    bands: int
    def __init__(
        self,
        window: Array,
        shift: int,
        shift_seconds: float,
        pre_emphasis: float,
        filters: FilterBank,
        /,
    ) -> None: ...

class Endpoints:
    __members__: ClassVar[dict[str, Endpoints]]

def compute_lpc_cepstra(
    samples: Array, window: Array, shift: int, pre_emphasis: float, order: int, /
) -> Array: ...
def compute_band_energies(
    samples: Array, window: Array, shift: int, pre_emphasis: float, filters: FilterBank, /
) -> Array: ...
def trim_signal(samples: Array, rule: Endpoints, shift: int, /) -> tuple[Array, int]: ...
def select_frames(energies: Array, rule: Endpoints, shift_seconds: float, /) -> Array: ...
def compute_spectrograms(
    recordings: Sequence[Array], analyzer: Analyzer, rule: Endpoints, /
) -> tuple[Array, ...]: ...
def measure_quality(recordings: Sequence[Array], analyzer: Analyzer, /) -> tuple[Array, ...]: ...
def compare_masked(
    templates: tuple[Array, ...],
    tests: tuple[Array, ...],
    i: Array,
    j: Array,
    paths: Array,
    basis: Array,
    noise_factor: float,
    min_mask_ratio: float,
    norm_regularizer: float,
    /,
) -> Array: ...

BAND_COUNT: int
CEPSTRUM_LENGTH: int
