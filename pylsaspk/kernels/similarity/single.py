"""The cosine of one pair, without the set-up that the batched functions need."""

from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.kernels._native import products as native


def score_single_pair(rows: Batch, index: int, vector: Floats, center: Floats) -> float | None:
    """Compute the cosine of a prepared row and ``vector - center``, as `score_listed_pairs` does.

    Returns None if an array needs conversion, or the difference needs rescaling by `prepare_rows`.
    """
    columns = rows.columns
    try:
        return native.score_single_pair(columns["values"], columns["scales"], index, vector, center)
    except TypeError:
        return None
