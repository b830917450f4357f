"""Z-norm, T-norm, S-norm and adaptive S-norm of any scorer's scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pylsaspk.backend.scorer import MethodScorer, Scorer
from pylsaspk.backend.statistics import compute_statistics, exclude_scores, standardize_scores
from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, sample_evenly
from pylsaspk.core.batch import Batch, State, flatten
from pylsaspk.core.errors import warn_user
from pylsaspk.core.speakers import NOT_IN_BACKGROUND, SpeakerFeatures
from pylsaspk.core.utterances import Item
from pylsaspk.methods.cohort import MIN_COHORT_SIZE, Cohort

SCORES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class NormalizedScorer(Scorer):
    """Standardizes the scores of `inner` as `config` specifies.

    The state has ``cohort_models`` for T-norm and ``cohort_tests`` for Z-norm, and neither if the
    cohort was too small. Models and tests keep their statistics in the column ``cohort``.
    """

    inner: Scorer
    config: Cohort
    state: State

    @classmethod
    def fit(
        cls, inner: Scorer, config: Cohort, cohort: SpeakerFeatures, workers: int | None
    ) -> NormalizedScorer:
        state: dict[str, Any] = {"inner": inner.state}
        # A mean needs fewer scores than a standard deviation does.
        min_count = MIN_COHORT_SIZE if config.scaled else MIN_COHORT_SIZE // 2
        if len(cohort) + cohort.held_out_count < min_count:
            warn_user(
                f"scores are not normalised: that requires a background or cohort of {min_count} "
                f"speakers, and this one has {len(cohort)}"
            )
            return cls(inner, config, state)
        if config.size is not None:
            cohort = cohort.take(sample_evenly(len(cohort), config.size))
        state["background_indices"] = cohort.background_indices
        if config.norm != "z":
            state["cohort_models"] = inner.enroll(cohort, workers)
        if config.norm != "t":
            tests, speaker_indices = inner.prepare_cohort(cohort, workers)
            background_indices = cohort.background_indices[speaker_indices]
            state["cohort_tests"] = Batch(inner=tests, background_index=background_indices)
        return cls(inner, config, state)

    @property
    def has_z_norm(self) -> bool:
        return "cohort_tests" in self.state

    @property
    def has_t_norm(self) -> bool:
        return "cohort_models" in self.state

    @property
    def is_symmetric(self) -> bool:
        """Whether a row has bit-identical statistics as a model and as a test."""
        is_symmetric = isinstance(self.inner, MethodScorer) and self.inner.method.symmetric
        return is_symmetric and self.config.top is not None and self.has_z_norm and self.has_t_norm

    def enroll(self, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        models = self.inner.enroll(speakers, workers)
        return self.add_model_statistics(models, speakers.background_indices, workers)

    def add_model_statistics(
        self, models: Batch, background_indices: Indices, workers: int | None
    ) -> Batch:
        """Complete the enrollment of `models`, which `inner` has built."""
        is_member = np.isin(background_indices, self.state.get("background_indices", ()))
        is_member &= background_indices != NOT_IN_BACKGROUND
        member_indices = np.where(is_member, background_indices, NOT_IN_BACKGROUND)
        if not self.has_z_norm:
            return Batch(inner=models, background_index=member_indices)
        tests, top_k = self.state["cohort_tests"], self.config.top
        # A cohort member's own tests are excluded, so the search must return that many more.
        extra_count = int(np.bincount(tests["background_index"]).max()) if is_member.any() else 0

        def score_cohort(rows: Indices) -> Floats:
            block, test_speakers = models.take(rows), tests["background_index"]
            if top_k is None:
                scores = self.inner.score_all(block, tests["inner"], workers)
            else:
                k = top_k + 1 + extra_count
                indices, scores = self.inner.find_nearest_tests(block, tests["inner"], k, workers)
                test_speakers = test_speakers[indices] if extra_count else test_speakers
            if not extra_count:
                return scores
            scores[is_member[rows, None] & (member_indices[rows, None] == test_speakers)] = -np.inf
            return scores if top_k is None else -np.sort(-scores)

        statistics = self._compute_in_blocks(score_cohort, len(models), len(tests), workers)
        return Batch(inner=models, background_index=member_indices, cohort=statistics)

    def prepare(self, features: Batch, workers: int | None) -> Batch:
        tests = self.inner.prepare(features, workers)
        if not self.has_t_norm:
            return Batch(inner=tests)
        return Batch(inner=tests, cohort=self._compute_test_statistics(tests, workers))

    def prepare_from_models(self, features: Batch, candidates: Batch, workers: int | None) -> Batch:
        """Prepare tests, reusing the statistics of each candidate model that equals its test.

        This requires `is_symmetric`. It halves the work where utterances are on both sides of a
        trial list.
        """
        tests = self.inner.prepare(features, workers)
        is_equal = candidates["background_index"] == NOT_IN_BACKGROUND
        for test, model in zip(flatten(tests)[1], flatten(candidates["inner"])[1], strict=True):
            is_equal &= (test == model).reshape(len(tests), -1).all(axis=1)
        statistics = candidates["cohort"].take(np.arange(len(tests)))
        if len(rows := np.flatnonzero(~is_equal)):
            computed = self._compute_test_statistics(tests.take(rows), workers)
            for name, column in computed.columns.items():
                statistics[name][rows] = column
        return Batch(inner=tests, cohort=statistics)

    def score(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        scores = self.inner.score(models["inner"], tests["inner"], i, j, workers)
        return self._normalize_scores(scores, models, tests, i, j)

    def score_all(self, models: Batch, tests: Batch, workers: int | None) -> Floats:
        scores = self.inner.score_all(models["inner"], tests["inner"], workers)
        i, j = np.divmod(np.arange(scores.size), len(tests))
        return self._normalize_scores(scores.ravel(), models, tests, i, j).reshape(scores.shape)

    def estimate_impostor_statistics(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of each test's normalized impostor scores.

        T-norm makes them constant, and they are then NaN. S-norm removes only half of their
        variation, and the rest follows from the cohort statistics of the two sides.
        """
        if not (self.has_z_norm and self.config.scaled):
            return super().estimate_impostor_statistics(models, tests, i, j, workers)
        mean, std = tests["cohort"]["mean"][j], tests["cohort"]["std"][j]
        if (models["background_index"] != NOT_IN_BACKGROUND).any():
            scores = self.inner.score(models["inner"], tests["inner"], i, j, workers)
            trials, statistics = self._exclude_own_scores(scores, models, tests, i, j)
            mean[trials], std[trials] = statistics["mean"], statistics["std"]
        model_std = np.where(models["cohort"]["std"] > 0, models["cohort"]["std"], np.nan)[i]
        return (mean - models["cohort"]["mean"][i]) / model_std / 2, (std / model_std + 1) / 2

    def explain(self, model: Batch, item: Item) -> object:
        return self.inner.explain(model["inner"], item)

    def count_normalizations(self) -> int:
        return self.inner.count_normalizations() + (self.has_z_norm or self.has_t_norm)

    def get_cohort_means(self, tests: Batch | None, j: Indices) -> Floats:
        if not (self.has_t_norm and self.config.is_unscaled_t_norm):
            return np.zeros(len(j))
        return np.full(len(j), np.nan) if tests is None else tests["cohort"]["mean"][j]

    def check(self, models: Batch) -> None:
        self.inner.check(models["inner"])
        if self.has_t_norm:
            self.inner.check(self.state["cohort_models"])

    def _normalize_scores(
        self, scores: Floats, models: Batch, tests: Batch, i: Indices, j: Indices
    ) -> Floats:
        is_scaled, z_scores = self.config.scaled, scores
        if self.has_z_norm:
            z_scores = standardize_scores(scores, models["cohort"], i, is_scaled)
        if not self.has_t_norm:
            return z_scores
        t_scores = standardize_scores(scores, tests["cohort"], j, is_scaled)
        trials, statistics = self._exclude_own_scores(scores, models, tests, i, j)
        if len(trials):
            rows = np.arange(len(trials))
            t_scores[trials] = standardize_scores(scores[trials], statistics, rows, is_scaled)
        return (z_scores + t_scores) / 2 if self.has_z_norm else t_scores

    def _exclude_own_scores(
        self, scores: Floats, models: Batch, tests: Batch, i: Indices, j: Indices
    ) -> tuple[Indices, Batch]:
        """Return the trials whose score is in their test's statistics, and those without it."""
        if not (is_member := models["background_index"] != NOT_IN_BACKGROUND).any():
            return i[:0], tests["cohort"]
        trials = np.flatnonzero(is_member[i] & (scores > tests["cohort"]["next_best_score"][j]))
        return trials, exclude_scores(tests["cohort"].take(j[trials]), scores[trials])

    def _compute_test_statistics(self, tests: Batch, workers: int | None) -> Batch:
        models, top_k = self.state["cohort_models"], self.config.top

        def score_cohort(rows: Indices) -> Floats:
            if top_k is None:
                return self.inner.score_all(models, tests.take(rows), workers).T
            return self.inner.find_nearest_models(models, tests.take(rows), top_k + 1, workers)[1]

        return self._compute_in_blocks(score_cohort, len(tests), len(models), workers)

    def _compute_in_blocks(
        self,
        score_cohort: Callable[[Indices], Floats],
        row_count: int,
        cohort_size: int,
        workers: int | None,
    ) -> Batch:
        top_k = self.config.top

        def compute_block(block: slice) -> Batch:
            return compute_statistics(score_cohort(np.arange(block.start, block.stop)), top_k)

        block_size = SCORES_PER_BLOCK // min(cohort_size, top_k or cohort_size)
        return threads.map_row_chunks(compute_block, row_count, block_size, workers)
