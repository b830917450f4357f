"""Projection of tests into an `lsa` latent space, and their similarities there.

`lsa_space` defines the notation, and the keys of the state and the models.
"""

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.kernels import similarity
from pylsaspk.kernels.ngrams.matching import TermWeights
from pylsaspk.kernels.products import multiply_batch_invariant

#: T-norm does not divide by a variance at or below this value.
_MIN_VARIANCE = 1e-14


def get_shared_column(models: Batch, model: int) -> int | None:
    """Return the model's row of C in the shared decomposition, or None if it has its own."""
    return None if len(models["axes"][model]) else int(models["in_use"][model].argmin())


def get_speaker_vector(state: State, models: Batch, model: int) -> Floats:
    """Return the speaker's row of C, truncated to the numerical rank."""
    column = get_shared_column(models, model)
    vector: Floats = models["axes"][model][0] if column is None else state["shared"]["axes"][column]
    return vector[: np.count_nonzero(models["energies"][model])]


def project_tests(
    state: State, models: Batch, model: int, tests: Batch, test_indices: Indices
) -> Floats:
    """Return the (tests, rank) coordinates of the listed tests in the space of one model."""
    if get_shared_column(models, model) is not None:
        points: Floats = tests["shared"]["points"][test_indices]
        return points
    common, extra = (
        {name: column[model] for name, column in models[group].columns.items()}
        for group in ("common", "extra")
    )
    products = tests["products"][test_indices]

    speaker_weights, changes = np.zeros((2, len(state["common"])))
    speaker_weights[common["places"]], changes[common["places"]] = common["first"], common["scales"]
    weights = TermWeights(speaker_weights, changes, state["common"]["rows"], state["table"])
    weights.add_weighted_counts(products, tests["known"], test_indices)

    weights = TermWeights(extra["first"], extra["scales"], extra["rows"], state["table"])
    weights.add_weighted_counts(products, tests["others"], test_indices, extra["keys"])
    return _project_products(products, models["axes"][model], models["energies"][model])


def project_shared(state: State, products: Floats, measure: str) -> Batch:
    """Return each test's `points` in the shared space, and the `mean` and `variance` of its
    similarities to all background columns. `products` has a row xᵀDW per test.
    """
    axes = state["shared"]["axes"]
    points = _project_products(products, axes, state["shared"]["energies"])
    if not points.size:
        return Batch(points=points, mean=np.zeros(len(points)), variance=np.zeros(len(points)))
    scores = compute_similarities(points, axes[1:, : points.shape[1]], measure)
    return Batch(points=points, mean=scores.mean(axis=1), variance=scores.var(axis=1))


def compute_similarities(points: Floats, columns: Floats, measure: str) -> Floats:
    """Return `similarity.cdist`, with each entry bitwise independent of the other points."""
    a, b = similarity.prepare_rows(points, measure), similarity.prepare_rows(columns, measure)
    return similarity.score_all_pairs(a, b, measure, 1)


def compute_t_norm(points: Floats, columns: Floats, measure: str) -> Floats:
    """Return each point's similarity to ``columns[0]``, standardized by those to the others."""
    if measure == "jaccard":
        scores = compute_similarities(points, columns, measure)
        return _standardize_scores(
            scores[:, 0] - scores[:, 1:].mean(axis=1), scores[:, 1:].var(axis=1)
        )
    # These measures are linear in unit vectors, so the columns' mean and covariance suffice.
    points, columns = _normalize_rows(points, measure), _normalize_rows(columns, measure)
    centered = columns - columns[1:].mean(axis=0)
    transposed = np.ascontiguousarray(centered[1:].T)
    covariance = multiply_batch_invariant(transposed, transposed) / (len(columns) - 1)
    moments = multiply_batch_invariant(points, np.vstack((centered[0], covariance)))
    return _standardize_scores(moments[:, 0], (moments[:, 1:] * points).sum(axis=1))


def compute_shared_t_norm(scores: Floats, means: Floats, variances: Floats, count: int) -> Floats:
    """Apply T-norm, given the moments of `count` similarities that include each score itself."""
    gain = count / (count - 1)
    deviations = (scores - means) * gain
    return _standardize_scores(deviations, variances * gain - deviations**2 / count)


def _project_products(products: Floats, axes: Floats, eigenvalues: Floats) -> Floats:
    rank = np.count_nonzero(eigenvalues)
    return multiply_batch_invariant(products, (axes[:, :rank] / eigenvalues[:rank]).T)


def _standardize_scores(deviations: Floats, variances: Floats) -> Floats:
    scores: Floats = deviations / np.sqrt(np.where(variances > _MIN_VARIANCE, variances, 1))
    return scores


def _normalize_rows(rows: Floats, measure: str) -> Floats:
    """Scale `rows` to unit length, after centering them if `measure` is "pearson"."""
    prepared = similarity.prepare_rows(rows, measure)
    unit_rows: Floats = prepared["values"] * prepared["scales"][:, None]
    return unit_rows
