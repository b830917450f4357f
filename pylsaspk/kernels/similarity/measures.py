"""The names of the similarity measures, and the check that dense and sparse rows share."""

from typing import Literal, get_args

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError

#: "cosine" is a·b / (‖a‖ ‖b‖), "pearson" is (1 + r) / 2 for the correlation r, and "jaccard" is
#: a·b / (‖a‖² + ‖b‖² − a·b).
type Measure = Literal["cosine", "pearson", "jaccard"]

MEASURES: tuple[Measure, ...] = get_args(Measure.__value__)
#: Numba kernels take a measure as its index in `MEASURES`.
COSINE, PEARSON, JACCARD = range(len(MEASURES))


def require_finite_norms(norms: Floats, name: str) -> None:
    """Raise an InputError that names the first row of matrix `name` with a non-finite norm."""
    if not (is_finite := np.isfinite(norms)).all():
        raise InputError(
            f"{name}[{np.argmin(is_finite)}] has NaN, infinite or overflowing values; "
            "remove or fix that row"
        )
