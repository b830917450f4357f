"""A slow reference for dynamic time warping, computed cell by cell as in Sakoe and Chiba."""

from fractions import Fraction

import numpy as np

# A move is the offset of its origin, and the (rows back, columns back, weight) of each cost term.
DIAGONAL = ((1, 1), [(0, 0, 2)])
STEPS = {
    "symmetric2": [DIAGONAL, ((1, 0), [(0, 0, 1)]), ((0, 1), [(0, 0, 1)])],
    "symmetric1": [((1, 1), [(0, 0, 1)]), ((1, 0), [(0, 0, 1)]), ((0, 1), [(0, 0, 1)])],
    "asymmetric": [((1, 1), [(0, 0, 1)]), ((1, 0), [(0, 0, 1)]), ((1, 2), [(0, 0, 1)])],
    "symmetricP05": [
        DIAGONAL,
        ((2, 1), [(1, 0, 2), (0, 0, 1)]),
        ((3, 1), [(2, 0, 2), (1, 0, 1), (0, 0, 1)]),
        ((1, 2), [(0, 1, 2), (0, 0, 1)]),
        ((1, 3), [(0, 2, 2), (0, 1, 1), (0, 0, 1)]),
    ],
    "symmetricP1": [DIAGONAL, ((2, 1), [(1, 0, 2), (0, 0, 1)]), ((1, 2), [(0, 1, 2), (0, 0, 1)])],
    "symmetricP2": [
        DIAGONAL,
        ((3, 2), [(2, 1, 2), (1, 0, 2), (0, 0, 1)]),
        ((2, 3), [(1, 2, 2), (0, 1, 2), (0, 0, 1)]),
    ],
}
METRICS = ("euclidean", "sqeuclidean", "cityblock", "cosine")
BANDS = ("widened", "strict", "slanted")


def as_frames(sequence):
    return np.asarray(sequence, float).reshape(len(sequence), -1)


def compute_local_costs(x, y, metric="euclidean", weights=None):
    a, b = as_frames(x)[:, None], as_frames(y)[None]
    w = 1 if weights is None else np.asarray(weights, float)
    if metric == "cityblock":
        return (w * abs(a - b)).sum(-1)
    if metric == "cosine":
        norms = np.sqrt((w * a * a).sum(-1) * (w * b * b).sum(-1))
        return 1 - (w * a * b).sum(-1) / np.where(norms > 0, norms, 1)
    squares = (w * (a - b) ** 2).sum(-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def is_in_band(i, j, n, m, radius, band):
    if radius is None:
        return True
    if band == "strict":
        return abs(i - j) <= radius
    if band == "slanted":
        return n == 1 or abs(j - Fraction(i * (m - 1), n - 1)) <= radius
    return -radius - max(0, n - m) <= j - i <= radius + max(0, m - n)


def align(
    x, y, step="symmetric2", radius=None, band="widened", normalize=False, penalty=0, **metric
):
    """Return the distance, and the path as a list of [i, j]."""
    cost = compute_local_costs(x, y, **metric).tolist()
    n, m = len(x), len(y)
    total, predecessors = {(0, 0): cost[0][0]}, {}
    for i, j in np.ndindex(n, m):
        if not is_in_band(i, j, n, m, radius, band):
            continue
        for (rows, columns), cells in STEPS[step]:
            if (origin := (i - rows, j - columns)) in total:
                candidate = total[origin] + penalty * (rows != columns)
                for up, back, weight in cells:
                    candidate += weight * cost[i - up][j - back]
                if candidate < total.get((i, j), np.inf):
                    total[i, j], predecessors[i, j] = candidate, (origin, cells)
    end = cell = (n - 1, m - 1)
    if end not in total:
        return np.inf, []
    path = []
    while cell != (0, 0):
        origin, cells = predecessors[cell]
        path = [[cell[0] - up, cell[1] - back] for up, back, _ in cells] + path
        cell = origin
    divisor = (n if step == "asymmetric" else n + m) if normalize else 1
    return total[end] / divisor, [[0, 0], *path]


def warp(x, y, **options):
    """Return x warped onto the time axis of y, or None if there is no path."""
    _, path = align(x, y, **options)
    if not path:
        return None
    i, j = np.transpose(path)
    reached = np.unique(j)
    means = np.array([as_frames(x)[i[j == column]].mean(0) for column in reached])
    return np.transpose([np.interp(range(len(y)), reached, feature) for feature in means.T])


def compute_template(utterances, passes=1, **options):
    """Return the DTW average of utterances, whose lengths must all differ."""
    average = sorted(utterances, key=lambda utterance: (len(utterance), np.abs(utterance).sum()))[
        len(utterances) // 2
    ]
    if passes == 1:
        return np.mean([warp(utterance, average, **options) for utterance in utterances], axis=0)
    diagonal_weight = STEPS[options.get("step", "symmetric2")][0][1][0][2]
    for _ in range(passes):
        matched = [[] for _ in average]
        for utterance in utterances:
            _, path = align(utterance, average, **options)
            for previous_cell, (i, j) in zip([None, *path], path, strict=False):
                matched[j] += [utterance[i]] * (
                    diagonal_weight if previous_cell == [i - 1, j - 1] else 1
                )
        average = np.array(
            [
                np.mean(aligned_frames or [previous_frame], 0)
                for aligned_frames, previous_frame in zip(matched, average, strict=True)
            ]
        )
    return average


def compute_subsequence_distances(query, series, **options):
    """Return the distance of `query` to every ``series[start:end]``, keyed by (start, end)."""
    spans = [(start, end) for end in range(len(series) + 1) for start in range(end)]
    return {(start, end): align(query, series[start:end], **options)[0] for start, end in spans}


def compute_lb_keogh(x, y, radius, step, metric):
    """Return the two-sided LB_Keogh of equal-length sequences, without their first frames."""

    def sum_envelope_costs(a, b):
        total = 0
        for i in range(1, len(a)):
            window = b[max(0, i - radius) : i + radius + 1]
            nearest = a[i].clip(window.min(axis=0), window.max(axis=0))
            total += compute_local_costs([a[i]], [nearest], metric).item()
        return total

    sums = sum_envelope_costs(x, y), sum_envelope_costs(y, x)
    return sum(sums) if step == "symmetric2" else max(sums)
