import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.errors import InputError
from pylsaspk.kernels.acoustic import mixture
from tests.reference import acoustic as reference


def make_mixture(rng, components, features):
    shape = components, features
    weights = rng.dirichlet(np.ones(components))
    return mixture.Mixture(weights, rng.normal(size=shape), rng.uniform(0.05, 2, shape))


@pytest.mark.parametrize(("components", "features"), [(1, 1), (3, 2), (4, 13), (9, 39), (64, 5)])
def test_mean_log_likelihoods_match_reference(rng, instruction_set, components, features):
    ubm = make_mixture(rng, components, features)
    models = [ubm._replace(means=rng.normal(size=ubm.means.shape)) for _ in range(3)]
    tests = [rng.normal(size=(n, features)) * rng.choice([1, 30]) for n in [*range(1, 19), 100]]
    i, j = rng.integers(3, size=60), rng.permutation(60) % len(tests)
    terms = (
        ubm.compute_quadratic_terms(),
        np.stack([model.compute_linear_terms() for model in models]),
    )
    actual = mixture.compute_mean_log_likelihoods(*terms, Ragged.from_rows(tests), i, j, workers=2)
    expected = [
        reference.compute_mean_log_likelihood(models[a], tests[b])
        for a, b in zip(i, j, strict=True)
    ]
    assert_allclose(actual, expected, rtol=1e-12)
    assert (
        mixture.compute_mean_log_likelihoods(*terms, Ragged.from_rows(tests), i[5:6], j[5:6], 1)
        == actual[5]
    )


def test_adapt_means_matches_reference(rng):
    background, frames = make_mixture(rng, 8, 5), rng.normal(size=(40, 5))
    _, expected, _ = reference.adapt_means(background, frames, 4.0)
    assert_allclose(mixture.adapt_means(background, frames, 4.0).means, expected, atol=1e-9)


def test_training_recovers_clusters_with_any_worker_count(rng):
    centers = np.array([[-4.0, 0], [2, -3], [2, 3]])
    frames = centers[rng.choice(3, 60_000, p=[0.2, 0.4, 0.4])] + rng.normal(0, 0.5, (60_000, 2))
    trained = mixture.train_mixture(frames, 3, workers=1)
    nearest = np.linalg.norm(centers[:, None] - trained.means, axis=2).argmin(axis=1)
    assert_allclose(trained.means[nearest], centers, atol=0.02)
    assert_allclose(trained.weights[nearest], [0.2, 0.4, 0.4], atol=0.01)
    assert_allclose(trained.variances, 0.25, atol=0.02)
    assert_array_equal(mixture.train_mixture(frames, 3, workers=3).means, trained.means)


def test_training_is_finite_on_identical_frames():
    trained = mixture.train_mixture(np.zeros((500, 3)), 8, workers=1)
    assert np.isfinite([trained.compute_quadratic_terms(), trained.compute_linear_terms()]).all()


@pytest.mark.parametrize(
    ("linear", "features", "model"), [((1, 2, 4), 4, 0), ((1, 3, 4), 3, 0), ((1, 2, 4), 3, 1)]
)
def test_mean_log_likelihoods_raise_on_invalid_shape_or_index(linear, features, model):
    tests = Ragged.from_rows([np.ones((5, features))])
    with pytest.raises(InputError):
        mixture.compute_mean_log_likelihoods(
            np.ones((2, 4)), np.ones(linear), tests, [model], [0], 1
        )
