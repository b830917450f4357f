"""The interface of a method, which is all that the other stages know of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.core.speakers import NOT_IN_BACKGROUND as NOT_IN_BACKGROUND
from pylsaspk.core.speakers import SpeakerFeatures as SpeakerFeatures
from pylsaspk.core.utterances import Item
from pylsaspk.features.base import FrontEnd
from pylsaspk.kernels.similarity.search import find_top_k_by_blocks


@dataclass(frozen=True)
class MethodConfig(ABC):
    """A `Method`, or a `Cohort` or `SumRule` that configures the stage after methods."""

    @property
    @abstractmethod
    def front_end(self) -> FrontEnd:
        """The extractor of the features that `fit`, `enroll` and `prepare` receive."""

    @property
    @abstractmethod
    def methods(self) -> tuple[Method, ...]:
        """The methods that compute the raw scores."""

    @property
    def text_dependent(self) -> bool:
        """Whether a test must contain the enrolled phrase."""
        return any(method.text_dependent for method in self.methods if method is not self)

    @property
    def allows_for_noise(self) -> bool:
        """Whether target scores stay high in noisy or narrowband tests."""
        return all(method is not self and method.allows_for_noise for method in self.methods)

    @property
    def is_domain_independent(self) -> bool:
        """Whether impostor scores, with the cohort mean added back, vary little between domains."""
        return False

    @property
    def overfits_background(self) -> bool:
        """Whether scores against the background's own speakers are unlike other impostor scores."""
        return False

    @property
    def fits_enrolled(self) -> bool:
        """Whether `fit` uses the enrolled speakers, so that removing one requires a new fit."""
        return any(method.fits_enrolled for method in self.methods if method is not self)

    @property
    def streams_background(self) -> bool:
        """Whether `fit` iterates over the background's chunks, so that only a sample is stored."""
        return all(method is not self and method.streams_background for method in self.methods)

    def adapt_for_linking(self) -> MethodConfig:
        """Choose the variant that `link` uses, which has the same front end.

        Returns:
            The variant, or by default this object itself.
        """
        return self


@dataclass(frozen=True)
class Method(MethodConfig):
    """The base class of scoring methods.

    A method is a frozen dataclass whose fields are its options. Everything that it learns is in the
    arrays that it returns. A model, a prepared test or a score must not depend on the rest of the
    batch or on `workers`, to the last bit, so that shards and resumed runs give identical output.

    Examples:
        >>> from dataclasses import dataclass
        >>> import numpy as np
        >>> import pylsaspk
        >>> from pylsaspk.features.embeddings import Embeddings
        >>> @dataclass(frozen=True)
        ... class FirstVector(pylsaspk.Method):
        ...     front_end = Embeddings()
        ...
        ...     def enroll(self, state, speakers, workers):
        ...         return speakers.features.take(speakers.offsets[:-1])
        ...
        ...     def score(self, state, models, tests, i, j, workers):
        ...         return np.vecdot(models["vectors"][i], tests["vectors"][j])
        >>> models = pylsaspk.enroll({"ann": [np.array([1.0, 2.0])]}, method=FirstVector())
        >>> models.score("ann", np.array([3.0, 4.0]))
        11.0
    """

    @property
    def methods(self) -> tuple[Method, ...]:
        return (self,)

    @property
    def symmetric(self) -> bool:
        """Whether models and tests are interchangeable rows of dense arrays."""
        return False

    @property
    def validates_indices(self) -> bool:
        """Whether `score` raises `InputError` for an invalid index."""
        return False

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        """Learn the state that all speakers share.

        Args:
            background: The background speakers' features.
            enrolled: The enrolled speakers' features if `fits_enrolled` is true and there is a
                separate background, and otherwise None.
            workers: The number of threads, or None for one per core.

        Returns:
            Named arrays of any shapes. By default there are none.
        """
        return {}

    @abstractmethod
    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        """Build the speakers' models.

        Args:
            state: The result of `fit`.
            speakers: The features of the enrollment utterances, grouped by speaker.
            workers: The number of threads, or None for one per core.

        Returns:
            One row for each speaker.
        """

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        """Do the work on tests that does not depend on a model.

        Args:
            state: The result of `fit`.
            features: One row for each test utterance.
            workers: The number of threads, or None for one per core.

        Returns:
            One row for each test. By default these are the features.
        """
        return features

    @abstractmethod
    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        """Score ``models[i[k]]`` against ``tests[j[k]]`` for each trial ``k``.

        Args:
            state: The result of `fit`.
            models: The result of `enroll`.
            tests: The result of `prepare`.
            i: Model indices of shape (trials,), in range and in any order.
            j: Test indices of shape (trials,), in range and in any order.
            workers: The number of threads, or None for one per core.

        Returns:
            Scores of shape (trials,), higher for a likelier match. An unscorable trial is -inf,
            never NaN.
        """

    def score_all(self, state: State, models: Batch, tests: Batch, workers: int | None) -> Floats:
        """Score every model against every test.

        Args:
            state: The result of `fit`.
            models: The result of `enroll`.
            tests: The result of `prepare`.
            workers: The number of threads, or None for one per core.

        Returns:
            Scores of shape (models, tests), equal to those of `score` up to rounding.
        """
        i, j = np.divmod(np.arange(len(models) * len(tests)), len(tests))
        return self.score(state, models, tests, i, j, workers).reshape(len(models), len(tests))

    def nearest(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        """Find the highest-scoring models of each test.

        Args:
            state: The result of `fit`.
            models: The result of `enroll`.
            tests: The result of `prepare`.
            k: The maximum number of models for each test.
            workers: The number of threads, or None for one per core.

        Returns:
            Model indices and scores of shape (tests, k), best first. Ties go to the lower index.
        """
        return find_nearest_models(partial(self.score_all, state), models, tests, k, workers)

    def nearest_tests(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        """Find the highest-scoring tests of each model.

        Args:
            state: The result of `fit`.
            models: The result of `enroll`.
            tests: The result of `prepare`.
            k: The maximum number of tests for each model.
            workers: The number of threads, or None for one per core.

        Returns:
            Test indices and scores of shape (models, k), best first. Ties go to the lower index.
        """
        return find_nearest_tests(partial(self.score_all, state), models, tests, k, workers)

    def cohort_tests(
        self, state: State, cohort: SpeakerFeatures, workers: int | None
    ) -> tuple[Batch, Indices]:
        """Prepare the tests that Z-norm scores each model against.

        Args:
            state: The result of `fit`.
            cohort: The features of the cohort's utterances, grouped by speaker.
            workers: The number of threads, or None for one per core.

        Returns:
            The prepared tests, by default one for each utterance, and the speaker index of each.
        """
        return self.prepare(state, cohort.features, workers), cohort.rows.row_indices

    def explain(self, state: State, model: Batch, item: Item) -> object:
        """Describe what contributes to the score of one trial.

        Args:
            state: The result of `fit`.
            model: One row of the result of `enroll`.
            item: The test utterance.

        Returns:
            An object that prints as a report.

        Raises:
            InputError: If the method has no explanation, as by default.
        """
        raise InputError(f"the method {type(self).__name__} does not explain its scores")

    def score_vector(self, state: State, models: Batch, index: int, row: Floats) -> float | None:
        # This is a fast path for model `index` and one embedding. None selects the general path.
        return None

    def count_normalizations(self, state: State) -> int:
        # This is for a method with a normalization of its own, as `lsa` has.
        return 0

    def check(self, state: State, models: Batch) -> None:
        """Validate loaded arrays whose indices or shapes reach compiled code unchecked.

        Args:
            state: The state as read from a model file.
            models: The models as read from that file.

        Raises:
            InputError: If the arrays could lead a kernel out of bounds.
        """


type _ScoreAll = Callable[[Batch, Batch, int | None], Floats]


def find_nearest_models(
    score_all: _ScoreAll, models: Batch, tests: Batch, k: int, workers: int | None
) -> tuple[Indices, Floats]:
    """Implement `Method.nearest` by scoring all pairs, one block of tests at a time."""

    def score_block(block: slice) -> Floats:
        return score_all(models, tests.take(np.arange(block.start, block.stop)), workers).T

    return find_top_k_by_blocks(score_block, len(tests), len(models), k, workers)


def find_nearest_tests(
    score_all: _ScoreAll, models: Batch, tests: Batch, k: int, workers: int | None
) -> tuple[Indices, Floats]:
    """Implement `Method.nearest_tests` by scoring all pairs, one block of models at a time."""

    def score_block(block: slice) -> Floats:
        return score_all(models.take(np.arange(block.start, block.stop)), tests, workers)

    return find_top_k_by_blocks(score_block, len(models), len(tests), k, workers)
