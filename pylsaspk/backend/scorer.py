"""A method together with its fitted state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.speakers import SpeakerFeatures
from pylsaspk.core.utterances import Item
from pylsaspk.methods.base import Method, find_nearest_models, find_nearest_tests


class Scorer(ABC):
    """Enrolls, prepares and scores. Each operation is that of `Method`, with the state bound."""

    state: State

    @property
    def validates_indices(self) -> bool:
        """Whether `score` itself raises `InputError` for an index that is out of range."""
        return False

    @abstractmethod
    def enroll(self, speakers: SpeakerFeatures, workers: int | None) -> Batch: ...

    @abstractmethod
    def prepare(self, features: Batch, workers: int | None) -> Batch: ...

    @abstractmethod
    def score(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats: ...

    @abstractmethod
    def explain(self, model: Batch, item: Item) -> object: ...

    @abstractmethod
    def check(self, models: Batch) -> None: ...

    def score_vector(self, models: Batch, index: int, row: Floats) -> float | None:
        """Return the score of model `index` and one embedding, or None if that needs `prepare`."""
        return None

    def count_normalizations(self) -> int:
        """Return how many normalizations are active. One is inactive if its cohort is too small."""
        return 0

    def estimate_impostor_statistics(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of each test's impostor scores, or NaN."""
        return np.full(len(i), np.nan), np.full(len(i), np.nan)

    def get_cohort_means(self, tests: Batch | None, j: Indices) -> Floats:
        """Return the amount that unscaled T-norm subtracts from the score of each test in `j`.

        It is 0 without such a normalization, and otherwise NaN if `tests` is None. It is low if
        nobody in the cohort resembles the test, as with another phrase or domain.
        """
        return np.zeros(len(j))

    def score_all(self, models: Batch, tests: Batch, workers: int | None) -> Floats:
        i, j = np.divmod(np.arange(len(models) * len(tests)), len(tests))
        return self.score(models, tests, i, j, workers).reshape(len(models), len(tests))

    def find_nearest_models(
        self, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return find_nearest_models(self.score_all, models, tests, k, workers)

    def find_nearest_tests(
        self, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return find_nearest_tests(self.score_all, models, tests, k, workers)

    def prepare_cohort(self, cohort: SpeakerFeatures, workers: int | None) -> tuple[Batch, Indices]:
        return self.prepare(cohort.features, workers), cohort.rows.row_indices


@dataclass(frozen=True, eq=False)
class MethodScorer(Scorer):
    """The raw scores of one method."""

    method: Method
    state: State

    @property
    def validates_indices(self) -> bool:
        return self.method.validates_indices

    def enroll(self, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        return self.method.enroll(self.state, speakers, workers)

    def prepare(self, features: Batch, workers: int | None) -> Batch:
        return self.method.prepare(self.state, features, workers)

    def score(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        return self.method.score(self.state, models, tests, i, j, workers)

    def explain(self, model: Batch, item: Item) -> object:
        return self.method.explain(self.state, model, item)

    def check(self, models: Batch) -> None:
        self.method.check(self.state, models)

    def score_vector(self, models: Batch, index: int, row: Floats) -> float | None:
        return self.method.score_vector(self.state, models, index, row)

    def count_normalizations(self) -> int:
        return self.method.count_normalizations(self.state)

    def score_all(self, models: Batch, tests: Batch, workers: int | None) -> Floats:
        return self.method.score_all(self.state, models, tests, workers)

    def find_nearest_models(
        self, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return self.method.nearest(self.state, models, tests, k, workers)

    def find_nearest_tests(
        self, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        return self.method.nearest_tests(self.state, models, tests, k, workers)

    def prepare_cohort(self, cohort: SpeakerFeatures, workers: int | None) -> tuple[Batch, Indices]:
        return self.method.cohort_tests(self.state, cohort, workers)
