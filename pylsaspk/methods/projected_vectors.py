"""The options of `vectors` that transform embeddings before scoring: a fixed mean, and LDA."""

from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Array, Floats
from pylsaspk.core.atomic_write import require_writable, write_atomically
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError, require_positive
from pylsaspk.files.corpus import Corpus, open_corpus
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.plda import read_mean
from pylsaspk.files.sources import as_item, validate_array
from pylsaspk.kernels.products import multiply_batch_invariant
from pylsaspk.methods.base import Method, SpeakerFeatures
from pylsaspk.methods.plda_training import compute_scatter, fit_lda
from pylsaspk.methods.vectors import Vectors

_VECTORS_PER_CHUNK = 1 << 14
#: The binary marker, the type token, and the size in bytes of the length that follows.
_KALDI_DOUBLE_VECTOR_HEADER = b"\0BDV \4"


def build_vectors(
    similarity: str = "cosine",
    mean: Path | Corpus | np.ndarray | None = None,
    save_mean: Path | None = None,
    lda: int | None = None,
    shrinkage: float | None = None,
) -> Method:
    """Score embeddings by their similarity, after mean subtraction and optionally LDA.

    Args:
        similarity: "cosine", "pearson" or "jaccard".
        mean: The vector to subtract: Kaldi's `mean.vec`, a .npy file or an array of shape
            (dimension,); or training vectors to average, as a store or a matrix. By default it is
            the mean of the background, or zero without one.
        save_mean: A .vec file to which `mean` is written in Kaldi's binary format, for reuse.
        lda: The number of dimensions that LDA keeps. It is trained on the background's speakers.
            By default there is no LDA.
        shrinkage: The regularization of LDA, from 0 for none to 1 for PCA. By default it falls as
            the background gains speakers.

    Returns:
        The method, to pass as `method` to `enroll`, `fit_background` or `link`.

    Raises:
        InputError: If an option is out of range, or `mean` is unreadable or not finite.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> from pylsaspk.methods.projected_vectors import build_vectors
        >>> method = build_vectors(mean=np.array([5.0, 5.0]))
        >>> pylsaspk.enroll({"ann": [[6.0, 5.0]]}, method=method).score("ann", [4.0, 5.0])
        -1.0
    """
    if save_mean and (mean is None or save_mean.suffix != ".vec"):
        raise InputError(f"save_mean requires the option mean and a .vec file, got {save_mean}")
    if mean is None and lda is None and shrinkage is None:
        return Vectors(similarity)
    if isinstance(mean, Path) and mean.suffix not in (".vec", ".npy"):
        mean = open_corpus(mean)
    require_writable(save_mean, sources=[] if isinstance(mean, np.ndarray) else [mean])
    mean_vector = None if mean is None else _compute_mean(mean)
    method = ProjectedVectors(similarity, mean_vector, lda, shrinkage)
    if save_mean and mean_vector is not None:
        with write_atomically(save_mean) as stream:
            header = _KALDI_DOUBLE_VECTOR_HEADER + len(mean_vector).to_bytes(4, "little")
            stream.write(header + mean_vector.astype("<f8").tobytes())
    return method


@dataclass(frozen=True)
class ProjectedVectors(Vectors):
    """`Vectors` of embeddings that are first centered and projected. See `build_vectors`."""

    mean: Array | None = None
    lda: int | None = None
    shrinkage: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lda is not None:
            require_positive("lda", self.lda)
        if self.shrinkage is not None and not (self.lda and 0 <= self.shrinkage <= 1):
            raise InputError(
                f"shrinkage requires lda and a value from 0 to 1, got {self.shrinkage}"
            )

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        vectors = background.features["vectors"]
        dimension, mean = vectors.shape[1], self.mean
        if mean is None:
            mean = super().fit(background, enrolled, workers)["centre"]
        elif len(mean) != dimension:
            raise InputError(f"mean has {len(mean)} dimensions, but the vectors have {dimension}")
        if self.lda is None:
            return {"centre": mean.astype(vectors.dtype)}
        if self.lda > dimension:
            raise InputError(f"lda is {self.lda}, but the vectors have only {dimension} dimensions")
        if background.is_enrollment_set or not 1 < len(background) < len(vectors):
            raise InputError("lda requires a background of several speakers with several vectors")
        scatter = compute_scatter(background, lambda chunk: chunk)
        shrinkage = scatter.estimate_shrinkage() if self.shrinkage is None else self.shrinkage
        return {
            "mean": mean.astype(vectors.dtype),
            "lda": fit_lda(scatter, shrinkage)[: self.lda].astype(vectors.dtype),
            # `Vectors` subtracts this after the projection.
            "centre": np.zeros(self.lda, vectors.dtype),
        }

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        projected = speakers.with_features(_project_vectors(state, speakers.features, workers))
        # `super().enroll` may call `self.prepare`, which would project a second time.
        return Vectors(self.similarity).enroll(state, projected, workers)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        return super().prepare(state, _project_vectors(state, features, workers), workers)

    def score_vector(self, state: State, models: Batch, index: int, row: Floats) -> float | None:
        return super().score_vector(state, models, index, row) if self.lda is None else None


def _project_vectors(state: State, features: Batch, workers: int | None) -> Batch:
    if "lda" not in state:
        return features
    centered = features["vectors"] - state["mean"]
    return Batch(vectors=multiply_batch_invariant(centered, state["lda"], workers))


def _compute_mean(source: Path | Corpus | Array) -> Array:
    """Return the float64 vector that `source` holds, or the mean of its vectors."""
    if isinstance(source, Path) and source.suffix == ".vec":
        return read_mean(source)
    mean: Array
    with add_error_context("mean"):
        if isinstance(source, Corpus):
            chunks = batched(source.ids, _VECTORS_PER_CHUNK, strict=False)
            sums = [source.vectors(list(ids)).sum(axis=0, dtype=np.float64) for ids in chunks]
            mean = validate_array(np.sum(sums, axis=0) / len(source.ids))
        else:
            vectors = validate_array(as_item(source) if isinstance(source, Path) else source)
            mean = np.atleast_2d(vectors).mean(axis=0, dtype=np.float64)
    return mean
