"""A slow reference for the subspace distance, with a full SVD of each sequence."""

import numpy as np


def compute_truncated_svd(frames, rank):
    _, s, vt = np.linalg.svd(np.asarray(frames, float), full_matrices=False)
    kept_rank = (s**2 > s[0] ** 2 * max(frames.shape) * np.finfo(float).eps)[:rank].sum()
    return s[:kept_rank], vt[:kept_rank].T


def compute_distance(template, test, rank=10, relative=False):
    (_, v_template), (s, v_test) = (
        compute_truncated_svd(template, rank),
        compute_truncated_svd(test, rank),
    )
    rotation = v_test.T @ v_template
    d = rotation.T @ np.diag(s) @ rotation
    off_diagonal_sum = np.sum((d - np.diag(np.diag(d))) ** 2)
    return off_diagonal_sum / np.sum(d**2) if relative and off_diagonal_sum else off_diagonal_sum


def warp_along_path(test, path):
    """Average the test frames aligned with each template frame, and interpolate skipped frames."""
    visited = np.unique(path[:, 1])
    means = np.array([test[path[path[:, 1] == frame, 0]].mean(axis=0) for frame in visited])
    return np.column_stack([np.interp(range(visited[-1] + 1), visited, c) for c in means.T])
