import numpy as np
import pytest

import pylsaspk
from pylsaspk import InputError
from pylsaspk.methods.projected_vectors import build_vectors
from pylsaspk.methods.vectors import Vectors
from tests.synthetic import compute_score_matrix, enroll_ignoring_warnings

_rng = np.random.default_rng(0)
VECTORS = 3 + _rng.normal(size=(40, 1, 12)) + _rng.normal(size=(40, 5, 12)) * np.arange(1, 13) / 8
BACKGROUND = {f"b{k}": list(VECTORS[k, : 2 + k % 4]) for k in range(10, 40)}
TRAINING, TESTS = np.vstack(list(BACKGROUND.values())), list(VECTORS[:10, 4])
SPEAKERS = {f"s{k}": list(VECTORS[k, : 1 + k % 3]) for k in range(10)}


def fit_reference_lda(dimension):
    """Return the leading eigenvectors of W^-1 B as columns, scaled so that v' W v = 1."""
    groups = list(BACKGROUND.values())
    within = sum(np.cov(group, rowvar=False, bias=True) * len(group) for group in groups)
    between = np.cov(TRAINING, rowvar=False, bias=True) * len(TRAINING) - within
    values, vectors = np.linalg.eig(np.linalg.solve(within, between))
    vectors = vectors.real[:, np.argsort(-values.real)[:dimension]]
    return vectors / np.sqrt(np.diag(vectors.T @ within @ vectors))


def compute_reference_scores(speakers, mean, projection):
    def normalize_rows(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def embed_rows(rows):
        return normalize_rows((np.array(rows) - mean) @ projection)

    means = np.array([embed_rows(rows).mean(axis=0) for rows in speakers.values()])
    return normalize_rows(means) @ embed_rows(TESTS).T


@pytest.mark.parametrize("mean", [None, np.full(12, 2.0)])
@pytest.mark.parametrize("max_count", [1, 3])
def test_lda_scores_match_reference_before_and_after_saving(tmp_path, mean, max_count):
    speakers = {name: rows[:max_count] for name, rows in SPEAKERS.items()}
    models = enroll_ignoring_warnings(
        speakers, BACKGROUND, "vectors", lda=5, shrinkage=0, mean=mean
    )
    center = TRAINING.mean(axis=0) if mean is None else mean
    scores = compute_score_matrix(models, TESTS)
    expected = compute_reference_scores(speakers, center, fit_reference_lda(5))
    np.testing.assert_allclose(scores, expected, atol=1e-10)
    models.save(tmp_path / "models")
    loaded = pylsaspk.load(tmp_path / "models")
    np.testing.assert_array_equal(compute_score_matrix(loaded, TESTS), scores)
    assert loaded.score("s1", TESTS[2]) == scores[1, 2]


def test_lda_supports_normalization_and_calibration():
    models = enroll_ignoring_warnings(SPEAKERS, BACKGROUND, "vectors", lda=8).normalised("s")
    llrs = np.array([[models.llr(name, test) for test in TESTS] for name in SPEAKERS])
    assert np.median(llrs.diagonal()) > 0 > np.median(llrs)


@pytest.mark.parametrize("name", ["train.npz", "train.npy", "mean.npy"])
def test_saved_mean_gives_reference_scores_without_background(tmp_path, name):
    np.savez(tmp_path / "train.npz", **{f"u{k}": row for k, row in enumerate(TRAINING)})
    np.save(tmp_path / "train.npy", TRAINING)
    np.save(tmp_path / "mean.npy", TRAINING.mean(axis=0))
    expected = compute_reference_scores(SPEAKERS, TRAINING.mean(axis=0), np.eye(12))
    saved = tmp_path / "mean.vec"
    for options in {"mean": str(tmp_path / name), "save_mean": str(saved)}, {"mean": saved}:
        enroll_ignoring_warnings(SPEAKERS, None, "vectors", **options).save(
            tmp_path / "models", overwrite=True
        )
        scores = compute_score_matrix(pylsaspk.load(tmp_path / "models"), TESTS)
        np.testing.assert_allclose(scores, expected, atol=1e-10)


def test_build_vectors_without_projection_options_returns_plain_method():
    assert build_vectors("pearson") == Vectors("pearson")


@pytest.mark.parametrize(
    ("background", "options", "message"),
    [
        (BACKGROUND, {"lda": 13}, "only 12 dimensions"),
        (BACKGROUND, {"lda": 0}, "lda must be"),
        (BACKGROUND, {"shrinkage": 0.5}, "shrinkage requires lda"),
        (None, {"lda": 3}, "lda requires a background"),
        (None, {"mean": np.zeros(3)}, "mean has 3 dimensions"),
        (None, {"mean": np.full(12, np.nan)}, "mean.*NaN"),
        (None, {"save_mean": "mean.vec"}, "save_mean requires the option mean"),
    ],
)
def test_invalid_options_raise(background, options, message):
    with pytest.raises(InputError, match=message):
        enroll_ignoring_warnings(SPEAKERS, background, "vectors", **options)
