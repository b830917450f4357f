"""The method `vectors`: similarities of precomputed embeddings."""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Mask
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import require_choice
from pylsaspk.features.embeddings import Embeddings, compute_speaker_means
from pylsaspk.kernels import similarity
from pylsaspk.kernels.similarity import dots
from pylsaspk.kernels.similarity.single import score_single_pair
from pylsaspk.kernels.views import allocate_aligned_zeros
from pylsaspk.methods.base import Method, SpeakerFeatures


@dataclass(frozen=True)
class Vectors(Method):
    """Center vectors on the background, length-normalize them, and average them by speaker.

    Without a separate background nothing is subtracted, so a score depends on its trial alone.
    """

    #: "cosine", "pearson" or "jaccard".
    similarity: str = "cosine"

    def __post_init__(self) -> None:
        require_choice("similarity", self.similarity, similarity.MEASURES)

    @property
    def front_end(self) -> Embeddings:
        return Embeddings()

    @property
    def symmetric(self) -> bool:
        return True

    @property
    def validates_indices(self) -> bool:
        """`score` raises `InputError` for an invalid index, so callers need not check them."""
        return True

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        vectors = background.features["vectors"]
        if background.is_enrollment_set:
            return {"centre": np.zeros_like(vectors[0])}
        return {"centre": vectors.mean(axis=0, dtype=np.float64).astype(vectors.dtype)}

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        """The model of a single vector is bit-identical to that vector prepared as a test."""
        if len(speakers) == len(speakers.features):
            return self.prepare(state, speakers.features, workers)
        centered, is_single = (
            _center_vectors(state, speakers.features),
            np.diff(speakers.offsets) == 1,
        )
        rows = similarity.prepare_rows(centered, "cosine", workers, "vectors")
        unit_vectors = rows["values"] * rows["scales"][:, None]
        means = compute_speaker_means(unit_vectors, speakers.offsets).astype(centered.dtype)
        means[is_single] = centered[speakers.offsets[:-1][is_single]]
        return _mark_unit_length(
            similarity.prepare_rows(means, self.similarity, workers), is_single
        )

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        centered = _center_vectors(state, features)
        rows = similarity.prepare_rows(centered, self.similarity, workers, "vectors")
        np.sign(rows["lengths"], out=rows["lengths"])  # As `_mark_unit_length` of every row.
        return rows

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        if self.similarity == "cosine":
            return dots.score_pairs(models, tests, i, j, workers)
        return similarity.score_listed_pairs(models, tests, i, j, self.similarity, workers)

    def score_vector(self, state: State, models: Batch, index: int, row: Floats) -> float | None:
        """Return the `score` of model `index` and one row, or None if that needs `prepare`."""
        if self.similarity != "cosine":
            return None
        return score_single_pair(models, index, row, state["centre"])

    def score_all(self, state: State, models: Batch, tests: Batch, workers: int | None) -> Floats:
        return similarity.score_all_pairs(models, tests, self.similarity, workers)

    def nearest(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return similarity.find_nearest_rows(tests, models, k, self.similarity, workers)

    def nearest_tests(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return similarity.find_nearest_rows(models, tests, k, self.similarity, workers)

    def cohort_tests(
        self, state: State, cohort: SpeakerFeatures, workers: int | None
    ) -> tuple[Batch, Indices]:
        """A model can serve as a test, so both sides of S-norm use the same averaged cohort."""
        return self.enroll(state, cohort, workers), np.arange(len(cohort))


def _center_vectors(state: State, features: Batch) -> Floats:
    vectors, center = features["vectors"], state["centre"]
    if len(vectors) == 1:  # Aligning one row takes longer than it saves.
        return np.subtract(vectors, center)  # type: ignore[no-any-return]
    centered = allocate_aligned_zeros(vectors.shape, np.result_type(vectors, center))
    np.subtract(vectors, center, out=centered)
    return centered


def _mark_unit_length(rows: Batch, is_marked: Mask) -> Batch:
    """Treat the marked rows as length-normalized. This affects only the Jaccard similarity."""
    lengths = np.where(is_marked, np.sign(rows["lengths"]), rows["lengths"])
    return Batch(**rows.columns | {"lengths": lengths})
