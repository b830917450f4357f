"""Reference implementations of the similarity measures, one pair at a time."""

import numpy as np


def compute_cosine(a, b):
    return a @ b / np.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else 0.0


def compute_pearson(a, b):
    return (1 + np.corrcoef(a, b)[0, 1]) / 2 if np.ptp(a) and np.ptp(b) else 0.5


def compute_jaccard(a, b):
    return a @ b / (a @ a + b @ b - a @ b) if a.any() or b.any() else 0.0


def compute_cdist(a, b, measure):
    compare = {"cosine": compute_cosine, "pearson": compute_pearson, "jaccard": compute_jaccard}[
        measure
    ]
    return np.array([[compare(x, y) for y in np.asarray(b, float)] for x in np.asarray(a, float)])


def argsort_top_k(scores, k):
    """Return the columns of each row's k highest scores. Ties go to the lower index."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]
