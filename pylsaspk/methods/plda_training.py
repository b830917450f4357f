"""LDA, and the training and adaptation of two-covariance PLDA, as in Kaldi's x-vector recipe."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices
from pylsaspk.core.batch import State
from pylsaspk.core.errors import InputError
from pylsaspk.core.speakers import SpeakerFeatures
from pylsaspk.features.embeddings import compute_speaker_means

#: Kaldi's number of EM iterations, and its floor on variances relative to the largest.
EM_ITERATION_COUNT, VARIANCE_FLOOR = 10, 1e-6


@dataclass(frozen=True)
class Scatter:
    """The sufficient statistics of labelled vectors, whose size hardly grows with their number.

    Speakers with equally many vectors contribute only through the sums of products of their means.
    They are therefore replaced by fewer rows with the same sums: the R of a QR decomposition.
    """

    #: The sum of the outer products of the vectors about their speakers' means.
    within: Floats
    #: A row represents ``weight**2`` speakers of `counts` vectors, with the mean ``row / weight``.
    rows: Floats
    weights: Floats
    counts: Indices

    @property
    def speaker_count(self) -> int:
        return round(float(self.weights @ self.weights))

    @property
    def vector_count(self) -> int:
        return round(float(self.weights**2 @ self.counts))

    @property
    def vector_mean(self) -> Floats:
        return self.weights * self.counts @ self.rows / self.vector_count

    def center_rows(self, mean: Floats) -> Floats:
        return self.rows - np.outer(self.weights, mean)

    def estimate_shrinkage(self, size_factor: float = 1) -> float:
        """Return the weight of a spherical prior, for `size_factor` times this amount of data.

        It is 1 / (1 + r + u r**2), for r observations per dimension. The prior is thus worth one
        observation per dimension, until the data suffice to show a dispersion u of the variances.
        """
        dimension, degrees_of_freedom = len(self.within), self.vector_count - self.speaker_count
        if not self.within.any():
            return 1.0
        ratio = size_factor * min(self.speaker_count - 1, degrees_of_freedom) / dimension
        # John's sphericity statistic, less its expected value for a spherical covariance.
        dispersion = dimension * np.square(self.within / self.within.trace()).sum() - 1
        dispersion = max(float(dispersion) - (dimension + 1) / degrees_of_freedom, 0)
        return 1 / (1 + ratio + dispersion * ratio**2)


def compute_scatter(background: SpeakerFeatures, transform: Callable[[Floats], Floats]) -> Scatter:
    within = np.zeros(())
    rows_by_count: defaultdict[int, list[Any]] = defaultdict(list)
    for chunk in background.iter_chunks():
        vectors = transform(chunk.features["vectors"])
        means, counts = compute_speaker_means(vectors, chunk.offsets), np.diff(chunk.offsets)
        residuals = vectors - np.repeat(means, counts, axis=0)
        within = within + residuals.T @ residuals
        for count in np.unique(counts).tolist():
            blocks = rows_by_count[count]
            blocks.append(np.insert(means[counts == count], 0, 1, axis=1))
            if sum(map(len, blocks)) > 2 * len(within):
                rows_by_count[count] = [np.linalg.qr(np.vstack(blocks), "r")]
    rows = np.vstack([block for blocks in rows_by_count.values() for block in blocks])
    row_counts = [sum(map(len, blocks)) for blocks in rows_by_count.values()]
    return Scatter(within, rows[:, 1:], rows[:, 0], np.repeat(list(rows_by_count), row_counts))


def compute_mean_vector(background: SpeakerFeatures) -> Floats:
    total, count = np.zeros(()), 0
    for chunk in background.iter_chunks():
        total = total + chunk.features["vectors"].sum(axis=0, dtype=np.float64)
        count += len(chunk.features)
    return total / count


def fit_lda(scatter: Scatter, shrinkage: float) -> Floats:
    """Return the LDA directions, best first. At `shrinkage` 1 they are principal components."""
    means = scatter.center_rows(scatter.vector_mean)
    between = means.T * scatter.counts @ means / scatter.vector_count
    within: Floats = scatter.within / scatter.vector_count
    total = within + between
    # Unlabelled vectors have no within-speaker covariance, so the total one replaces it.
    within = _shrink_covariance(within if within.any() else total, shrinkage)
    return _diagonalize_covariances(within, (1 - shrinkage) * between + shrinkage * total)[
        "transform"
    ]


def fit_plda(scatter: Scatter, shrinkage: float) -> dict[str, Array]:
    """Run EM, with each speaker's true mean as the latent variable."""
    mean = scatter.weights @ scatter.rows / scatter.speaker_count
    means, counts, weights = scatter.center_rows(mean), scatter.counts[:, None], scatter.weights**2
    if not (means.any() or scatter.within.any()):
        raise InputError("the background's vectors are all the same; plda cannot be trained on it")
    model = {"transform": np.eye(len(mean)), "psi": np.ones(len(mean))}
    for _ in range(EM_ITERATION_COUNT):
        projected, inverse = means @ model["transform"].T, np.linalg.inv(model["transform"])
        posterior_variances = model["psi"] / (counts * model["psi"] + 1)
        posterior_means = counts * posterior_variances * projected
        residuals = projected - posterior_means
        between = posterior_means.T @ posterior_means + np.diag(weights @ posterior_variances)
        within = residuals.T @ (counts * residuals) + np.diag(
            weights @ (counts * posterior_variances)
        )
        within = (scatter.within + inverse @ within @ inverse.T) / scatter.vector_count
        between = inverse @ between @ inverse.T / scatter.speaker_count
        model = _diagonalize_covariances(
            _shrink_covariance(within, shrinkage), _shrink_covariance(between, shrinkage)
        )
    return {"mean": mean, **model}


def adapt_plda(
    state: State, moments: Floats, within_scale: float, between_scale: float
) -> dict[str, Array]:
    """Add fractions of the adaptation data's excess variance to the two covariances.

    `moments` is the mean outer product of the adaptation vectors, each extended by a 1.
    """
    psi = state["psi"]
    whitening = state["transform"] / np.sqrt(1 + psi)[:, None]
    affine = np.column_stack((whitening, -whitening @ state["mean"]))
    variances, axes = np.linalg.eigh(affine @ moments @ affine.T)
    excess = axes * np.maximum(variances - 1, 0) @ axes.T
    model = _diagonalize_covariances(
        np.diag(1 / (1 + psi)) + within_scale * excess,
        np.diag(psi / (1 + psi)) + between_scale * excess,
    )
    return model | {"mean": moments[-1, :-1], "transform": model["transform"] @ whitening}


def _diagonalize_covariances(within: Floats, between: Floats) -> dict[str, Array]:
    """Return the transform that whitens `within` and makes `between` diagonal, largest first."""
    variances, axes = np.linalg.eigh(within)
    floor = VARIANCE_FLOOR * variances[-1] or 1.0
    whitening = axes.T / np.sqrt(np.maximum(variances, floor))[:, None]
    psi, axes = np.linalg.eigh(whitening @ between @ whitening.T)
    return {"transform": axes.T[::-1] @ whitening, "psi": np.maximum(psi[::-1], 0)}


def _shrink_covariance(covariance: Floats, shrinkage: float) -> Floats:
    """Shrink toward a spherical covariance, under which PLDA ranks as the cosine does."""
    spherical: Floats = np.eye(len(covariance)) * covariance.diagonal().mean()
    return (1 - shrinkage) * covariance + shrinkage * spherical
