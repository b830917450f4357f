"""The method `plda`: the two-covariance model of embeddings, with the steps of Kaldi's recipe.

A vector is centered, optionally projected by LDA, and length-normalized. The state's ``mean`` and
``transform`` then map it to a space in which the within-speaker covariance is the identity and the
between-speaker covariance is ``diag(psi)``.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError, require_positive, warn_user
from pylsaspk.features.embeddings import Embeddings, compute_speaker_means
from pylsaspk.files.corpus import Corpus, open_corpus
from pylsaspk.files.plda import read_mean, read_plda, read_transform
from pylsaspk.kernels import similarity
from pylsaspk.kernels.products import multiply_batch_invariant
from pylsaspk.kernels.similarity import dots, search
from pylsaspk.methods.base import Method, SpeakerFeatures
from pylsaspk.methods.plda_training import (
    Scatter,
    adapt_plda,
    compute_mean_vector,
    compute_scatter,
    fit_lda,
    fit_plda,
)

#: A projected vector with a larger component could make scores overflow.
MAX_STANDARD_SCORE = 1e9


def build_plda(
    lda: int | None = None,
    shrinkage: float | None = None,
    model: Path | None = None,
    transform: Path | None = None,
    mean: Path | None = None,
    adapt: Path | Corpus | np.ndarray | None = None,
    within_scale: float = 0.3,
    between_scale: float = 0.7,
    normalize_length: bool = True,
) -> Method:
    """Score embeddings by PLDA, trained on the background or read from Kaldi's files.

    Args:
        lda: The dimensions that LDA keeps. By default there is no LDA.
        shrinkage: From 0, which trains as Kaldi does, to 1, which scores as the cosine does. By
            default it falls as the background gains speakers.
        model: Kaldi's `plda`, in place of training.
        transform: Kaldi's `transform.mat` or VBx's `transform.h5`, in place of `lda`.
        mean: Kaldi's `mean.vec`, in place of the mean of the background or of `adapt`.
        adapt: Unlabelled vectors of the domain to adapt to, as a store or a matrix.
        within_scale: The fraction of their excess variance added to the within-speaker covariance.
        between_scale: The fraction added to the between-speaker covariance.
        normalize_length: Whether vectors are also scaled to the length that the model expects.
    """
    imported = (read_plda(model) if model else {}) | (
        read_transform(transform) if transform else {}
    )
    if mean:
        imported["centre"] = read_mean(mean)
    if model and not (transform or mean):
        imported["lengths"] = np.zeros(2)
    if isinstance(adapt, Path):
        adapt = open_corpus(adapt)
    if isinstance(adapt, Corpus):
        adapt = adapt.vectors(adapt.ids)
    return Plda(lda, shrinkage, imported, adapt, within_scale, between_scale, normalize_length)


@dataclass(frozen=True)
class Plda(Method):
    """The fields are as in `plda`. A score is the natural log of the model's likelihood ratio."""

    lda: int | None = None
    shrinkage: float | None = None
    #: The parts of the state that come from files, and are not learned.
    given: State | None = None
    #: These vectors are unlabelled, so `remove` could not erase any. A file stores only `domain`.
    adapt: Array | None = field(default=None, metadata={"stored": False})
    within_scale: float = 0.3
    between_scale: float = 0.7
    normalize_length: bool = True
    #: The mean and second moments of `adapt`. With `lda`, they are those before the projection.
    domain: State | None = None

    def __post_init__(self) -> None:
        imported, adapt = self.given or {}, self.adapt
        if self.lda is not None:
            require_positive("lda", self.lda)
            if "lda" in imported or "psi" in imported:
                raise InputError("lda is for training; omit it with a model or a transform")
        if self.shrinkage is not None and "psi" in imported:
            raise InputError("shrinkage is for training; omit it with a model")
        for name in "shrinkage", "within_scale", "between_scale":
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        if adapt is None:
            return
        is_matrix = adapt.ndim == 2 and adapt.size and adapt.dtype.kind in "fiu"
        if not (is_matrix and np.isfinite(adapt).all()):
            raise InputError("adapt must hold vectors of one length, without NaN or infinity")
        initial_state = self._build_initial_state(adapt.shape[1])
        if "centre" not in imported and initial_state["lengths"].any():
            initial_state["centre"] = adapt.mean(axis=0, dtype=np.float64)
        moments = _compute_moments(
            initial_state | {"lengths": np.zeros(2)} if self.lda else initial_state, adapt
        )
        object.__setattr__(self, "domain", {"centre": initial_state["centre"], "moments": moments})

    @property
    def front_end(self) -> Embeddings:
        return Embeddings()

    @property
    def streams_background(self) -> bool:
        return True

    @property
    def overfits_background(self) -> bool:
        return "psi" not in (self.given or {})

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        vectors = background.features["vectors"]
        state = self._build_initial_state(vectors.shape[1])
        if "psi" not in state:
            state = self._train_model(state, background, workers)
        if self.domain:
            state["centre"], moments = self.domain["centre"], self.domain["moments"]
            if self.lda and self.adapt is not None:
                moments = _compute_moments(state, self.adapt)
            elif self.lda:  # Without the vectors, all are scaled by one factor.
                lda = state["lda"]
                scale = (len(lda) / np.trace(lda @ moments @ lda.T)) ** 0.5
                affine = np.vstack((scale * lda, np.eye(len(moments))[-1]))
                moments = affine @ moments @ affine.T
            state |= adapt_plda(state, moments, self.within_scale, self.between_scale)
        return {name: array.astype(vectors.dtype) for name, array in state.items()}

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        """The log likelihood ratio is linear in a prepared test, and a model holds the weights."""
        vectors, psi = speakers.features["vectors"], state["psi"].astype(np.float64)
        distinct_counts, count_indices = np.unique(np.diff(speakers.offsets), return_inverse=True)
        counts = distinct_counts[:, None]

        def expand_by_speaker(table: Floats) -> Floats:
            return table.astype(vectors.dtype)[count_indices]

        means = compute_speaker_means(vectors, speakers.offsets).astype(vectors.dtype)
        points = self._project_vectors(state, means, expand_by_speaker(psi + 1 / counts), workers)
        gain = counts * psi / (counts * psi + 1)
        # The mean and variance of a target's vectors, in impostor standard deviations.
        expected, variance = (
            points * expand_by_speaker(gain / np.sqrt(1 + psi)),
            (1 + gain / counts) / (1 + psi),
        )
        linear, quadratic = expected / expand_by_speaker(variance), (1 - 1 / variance) / 2
        constants = (quadratic - np.log(variance) / 2).sum(axis=1)
        offsets = expand_by_speaker(constants) - (linear * expected).sum(axis=1) / 2
        values = np.hstack((linear, expand_by_speaker(quadratic)))
        return Batch(values=values, scales=np.ones_like(offsets), offsets=offsets)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        variances = state["psi"] + 1
        points = self._project_vectors(state, features["vectors"], variances, workers) / np.sqrt(
            variances
        )
        values = np.hstack((points, points**2 - 1))
        return Batch(values=values, scales=np.ones(len(values), values.dtype))

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        return dots.score_pairs(models, tests, i, j, workers)

    def score_all(self, state: State, models: Batch, tests: Batch, workers: int | None) -> Floats:
        return dots.score_all_pairs(models, tests, workers)

    def nearest(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return search.find_top_k(tests, models, k, workers)

    def nearest_tests(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return search.find_top_k(models, tests, k, workers)

    def check(self, state: State, models: Batch) -> None:
        dots.validate_sides(models, self.prepare(state, Batch(vectors=state["centre"][None]), 1))

    def _project_vectors(
        self, state: State, vectors: Floats, variances: Floats, workers: int | None
    ) -> Floats:
        """Map vectors to the model's space, where `variances` are their expected variances."""
        centered = _preprocess_vectors(state, vectors, workers) - state["mean"]
        points = multiply_batch_invariant(centered, state["transform"], workers)
        if self.normalize_length:
            stds = np.sqrt(variances)
            points = _normalize_length(points / stds, points.shape[1] ** 0.5) * stds
        elif np.abs(points).max() > MAX_STANDARD_SCORE:
            raise InputError("a vector is far too long for the model; leave normalize_length on")
        return points

    def _build_initial_state(self, dimension: int) -> dict[str, Array]:
        """Return the imported part of the state, after checking it against the dimension."""
        state = {"centre": np.zeros(dimension), **(self.given or {})}
        if "lda" in state and state["lda"].shape[1] == dimension and "lengths" not in state:
            state["lda"] = np.pad(state["lda"], ((0, 0), (0, 1)))
        output_dimension = len(state["lda"]) if "lda" in state else self.lda or dimension
        sizes = {
            "mean": len(state["centre"]),
            "transform": state["lda"].shape[1] - 1 if "lda" in state else dimension,
            "adapt": len(self.domain["centre"]) if self.domain else dimension,
        }
        for option, size in sizes.items():
            if size != dimension:
                raise InputError(
                    f"{option} is for {size} dimensions, but the vectors have {dimension}"
                )
        if "psi" in state and len(state["psi"]) != output_dimension:
            raise InputError(
                f"model is for {len(state['psi'])} dimensions, but gets {output_dimension}; give "
                "the transform that it was trained with"
            )
        if self.lda and self.lda > dimension:
            raise InputError(f"lda is {self.lda}, but the vectors have only {dimension} dimensions")
        # The lengths to scale to before the LDA and after it. Zero leaves a vector as it is.
        return {"lengths": np.array([0, output_dimension**0.5]), **state}

    def _train_model(
        self, state: dict[str, Array], background: SpeakerFeatures, workers: int | None
    ) -> dict[str, Array]:
        if len(background) < 2:
            raise InputError("plda requires a background of several speakers, or the option model")
        state = dict(state)
        raw = compute_scatter(background, lambda vectors: vectors) if self.lda else None
        if "centre" not in (self.given or {}):
            state["centre"] = raw.vector_mean if raw else compute_mean_vector(background)
        if raw:
            projection = fit_lda(raw, self._get_shrinkage(raw, background))[: self.lda]
            offset = projection @ (state["centre"] - raw.vector_mean)
            state["lda"] = np.column_stack((projection, offset))
        scatter = compute_scatter(background, partial(_preprocess_vectors, state, workers=workers))
        if scatter.vector_count == scatter.speaker_count:
            warn_user(
                "plda scores as the cosine does, as no background speaker has several vectors"
            )
        return state | fit_plda(scatter, self._get_shrinkage(scatter, background))

    def _get_shrinkage(self, scatter: Scatter, background: SpeakerFeatures) -> float:
        if self.shrinkage is not None:
            return self.shrinkage
        # The weight sets the scale of unseen speakers' scores, so a fold takes the background's.
        held_out_count = 0 if background.is_enrollment_set else background.held_out_count
        return scatter.estimate_shrinkage(1 + held_out_count / len(background))


def _compute_moments(state: State, vectors: Array) -> Floats:
    """Return the mean outer product of the preprocessed vectors, each extended by a 1."""
    points = np.column_stack((_preprocess_vectors(state, vectors, None), np.ones(len(vectors))))
    return points.T @ points / len(points)


def _preprocess_vectors(state: State, vectors: Floats, workers: int | None) -> Floats:
    length_before_lda, length_after_lda = state["lengths"].tolist()
    points = _normalize_length(vectors - state["centre"], length_before_lda)
    if "lda" in state:
        points = (
            multiply_batch_invariant(points, state["lda"][:, :-1], workers) + state["lda"][:, -1]
        )
    return _normalize_length(points, length_after_lda)


def _normalize_length(vectors: Floats, length: float) -> Floats:
    if not length:
        return vectors
    rows = similarity.prepare_rows(vectors, "cosine", name="vectors")
    scaled: Floats = rows["values"] * (length * rows["scales"][:, None])
    return scaled
