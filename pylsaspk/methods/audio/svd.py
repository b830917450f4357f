"""The methods `svd` and `aligned-svd` of Clemins, Ewalt and Johnson."""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import require_positive
from pylsaspk.core.utterances import Item
from pylsaspk.kernels import sequences, subspace
from pylsaspk.kernels.dtw.options import DtwOptions
from pylsaspk.kernels.subspace.singular import compute_truncated_svds
from pylsaspk.methods.audio.alignment import AlignmentExplanation, explain_alignment
from pylsaspk.methods.audio.templates import TemplateMethod
from pylsaspk.methods.base import SpeakerFeatures


@dataclass(frozen=True)
class SubspaceMethod(TemplateMethod):
    """Scores by the negated off-diagonal distance between singular subspaces.

    Models also have ``directions``, the truncated SVD of the template.

    Attributes:
        rank: The number of singular vectors to keep.
        relative: Whether to divide the distance by the sum of all squared entries, which puts it in
            [0, 1].
    """

    rank: int = 10
    relative: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("rank", self.rank)

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        templates = sequences.pack_sequences(
            super().enroll(state, speakers, workers)["template"], "templates"
        )
        return Batch(
            template=templates, directions=compute_truncated_svds(templates, self.rank, workers)
        )


@dataclass(frozen=True)
class Svd(SubspaceMethod):
    """Compares the right singular vectors of the unaligned test with those of the template.

    The options `metric`, `step`, `radius`, `band`, `passes` and `endpoints` are those of `Dtw`. The
    first five affect only how the template is built.

    Args:
        rank: The number of singular vectors to keep.
        relative: Whether to divide the distance by the sum of all squared entries.
    """

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        return compute_truncated_svds(
            sequences.pack_sequences(features["frames"], "tests"), self.rank, workers
        )

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        distances = subspace.compare_bases(
            models["directions"], tests, i, j, self.relative, workers
        )
        return _convert_to_scores(distances, models, i)


@dataclass(frozen=True)
class AlignedSvd(SubspaceMethod):
    """Warps the test onto the template's time axis, then compares them as `Svd` does.

    It has the options of `Svd`, and the DTW options also apply to the test's alignment.

    Args:
        weighted: Whether that alignment weights each feature by its inverse variance.
    """

    weighted: bool = True

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        operands = models["template"], models["directions"], tests["frames"]
        options = self._get_path_options(state)
        distances = subspace.compare_aligned(*operands, i, j, self.relative, workers, **options)
        return _convert_to_scores(distances, models, i)

    def explain(self, state: State, model: Batch, item: Item) -> AlignmentExplanation:
        options = self._get_path_options(state)
        return explain_alignment(item, model["template"][0], self.front_end, **options)

    def _get_path_options(self, state: State) -> DtwOptions:
        return self.get_dtw_options(state["weights"] if self.weighted else None)


def _convert_to_scores(distances: Floats, models: Batch, i: Indices) -> Floats:
    """Negate `distances`. A rank-1 template would match every test, so it scores -inf."""
    template_ranks = np.count_nonzero(models["directions"]["values"], axis=1)
    return np.where(template_ranks[i] > 1, -distances, -np.inf)
