"""Statistics of impostor scores, for normalization, fusion and thresholds alike.

Statistics are a Batch with the columns ``count``, ``mean`` and ``std`` (ddof 0). Unscorable trials,
which score -inf, are left out.
"""

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices
from pylsaspk.core.batch import Batch


def compute_statistics(scores: Floats, top_k: int | None = None) -> Batch:
    """Return the statistics of each row of `scores`.

    With `top_k`, each row must be sorted in descending order, and only its first `top_k` scores
    count. The column ``next_best_score`` holds the score after those, or -inf.
    """
    next_best_score = np.full(len(scores), -np.inf)
    if top_k is not None and top_k < scores.shape[1]:
        next_best_score, scores = scores[:, top_k].astype(np.float64), scores[:, :top_k]
    values = np.array(scores, np.float64, order="C")
    unscorable = np.divmod(np.flatnonzero(values == -np.inf), max(values.shape[1], 1))
    count = values.shape[1] - np.bincount(unscorable[0], minlength=len(values))
    values[unscorable] = 0
    mean = values.sum(axis=1) / np.maximum(count, 1)
    values -= mean[:, None]
    values[unscorable] = 0
    variance = np.square(values, out=values).sum(axis=1) / np.maximum(count, 1)
    return Batch(count=count, mean=mean, std=np.sqrt(variance), next_best_score=next_best_score)


def standardize_scores(scores: Floats, statistics: Batch, rows: Indices, is_scaled: bool) -> Floats:
    """Return ``(scores - mean) / std`` by the given `rows` of `statistics`.

    Fewer than two cohort scores have no scale, so such a trial is unscorable.
    """
    mean = np.where(statistics["count"] < 2, np.inf, statistics["mean"])
    std = np.where(is_scaled & (statistics["std"] > 0), statistics["std"], 1.0)
    standardized: Floats = (scores - mean[rows]) / std[rows]
    return standardized


def exclude_scores(statistics: Batch, scores: Floats) -> Batch:
    """Replace one score in each row's statistics by the row's next best score, if it has one."""
    has_next = statistics["next_best_score"] > -np.inf
    removed = scores - statistics["mean"]
    added = np.where(has_next, statistics["next_best_score"] - statistics["mean"], 0.0)
    return _subtract_sums(statistics, 1 - has_next, removed - added, removed**2 - added**2)


def compute_leave_one_out_statistics(scores: Floats, groups: Indices, group_count: int) -> Batch:
    """Return each row's statistics without each group of columns in turn.

    The columns of the result have shape (rows, group_count + 1). Entry ``g`` leaves out the scores
    where ``groups == g``, and the last entry leaves out none.
    """
    statistics = compute_statistics(scores).columns
    broadcast = Batch(**{name: column[:, None] for name, column in statistics.items()})
    is_scorable = scores > -np.inf
    residuals = np.where(is_scorable, scores - broadcast["mean"], 0)
    shape = len(scores), group_count + 1
    cells = (np.arange(shape[0])[:, None] * shape[1] + groups).ravel()
    sums = (
        np.bincount(cells, terms.ravel(), shape[0] * shape[1]).reshape(shape)
        for terms in (is_scorable, residuals, residuals**2)
    )
    return _subtract_sums(broadcast, *sums)


def _subtract_sums(statistics: Batch, count: Array, total: Floats, squares: Floats) -> Batch:
    """Remove `count` scores, given the sum and the sum of squares of their residuals."""
    remaining_count = statistics["count"] - count
    shift = -total / np.maximum(remaining_count, 1)
    remaining_squares = statistics["count"] * statistics["std"] ** 2 - squares
    variance = remaining_squares / np.maximum(remaining_count, 1) - shift**2
    std = np.sqrt(np.maximum(variance, 0.0))
    return Batch(count=remaining_count, mean=statistics["mean"] + shift, std=std)
