"""The cohort that shows how high one model or one test scores against impostors."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pylsaspk.backend.scorer import Scorer
from pylsaspk.backend.statistics import compute_leave_one_out_statistics
from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch

_ROWS_PER_BLOCK = 512


@dataclass(frozen=True, eq=False)
class CalibrationCohort:
    """The models and tests of the calibration speakers.

    A side that the back end already normalizes against the same speakers is None: the back end's
    statistics are reused for it. Both are None if the method overfits these speakers.
    """

    speaker_ids: tuple[str, ...]
    models: Batch | None
    tests: Batch | None
    #: The index in `speaker_ids` of each model and of each test.
    model_groups: Indices
    test_groups: Indices
    #: The fraction of the cohort that says any one phrase. Only that many top scores count.
    same_phrase_fraction: float

    def find_groups(self, speaker_ids: Sequence[str]) -> Indices:
        """Return each id's index in `speaker_ids`, or its length for any other speaker."""
        index = dict(zip(self.speaker_ids, itertools.count()))
        return np.array([index.get(id_, len(index)) for id_ in speaker_ids], np.int64)

    def compute_statistics(self, scores: Floats, groups: Indices) -> Floats:
        """Return the (rows, speaker_ids + 1, 2) means and standard deviations of cohort scores.

        Entry ``g`` leaves out the columns of group ``g``, so that a trial's own speakers are not in
        its cohort. The last entry leaves out none. With fewer than two scores an entry is NaN.
        """
        if self.same_phrase_fraction < 1:
            counts = np.rint(self.same_phrase_fraction * (scores > -np.inf).sum(axis=1)).astype(int)
            limits = np.sort(scores)[np.arange(len(scores)), -counts.clip(3, scores.shape[1])]
            scores = np.where(scores >= limits[:, None], scores, -np.inf)
        statistics = compute_leave_one_out_statistics(scores, groups, len(self.speaker_ids))
        values = np.stack((statistics["mean"], statistics["std"]), axis=-1)
        return np.where(statistics["count"][..., None] > 1, values, np.nan)

    def compute_model_means(
        self, scorer: Scorer, models: Batch, groups: Indices, workers: int | None
    ) -> Floats:
        """Return each model's mean score against the tests of the other groups, as in Z-norm."""
        if (tests := self.tests) is None:
            return np.full(len(models), np.nan)

        def compute_block(block: slice) -> Floats:
            rows = np.arange(block.start, block.stop)
            scores = scorer.score_all(models.take(rows), tests, workers)
            scores[groups[rows, None] == self.test_groups] = -np.inf
            return self.compute_statistics(scores, self.test_groups)[:, -1, 0]

        return threads.map_row_chunks(compute_block, len(models), _ROWS_PER_BLOCK, workers)

    def compute_test_statistics(self, scorer: Scorer, tests: Batch, workers: int | None) -> Floats:
        """Return `compute_statistics` of each test's scores against the models, as in T-norm."""
        if (models := self.models) is None:
            return np.empty((len(tests), 0, 2))

        def compute_block(block: slice) -> Floats:
            rows = np.arange(block.start, block.stop)
            block_tests = tests if len(rows) == len(tests) else tests.take(rows)
            scores = scorer.score_all(models, block_tests, workers).T
            return self.compute_statistics(scores, self.model_groups)

        return threads.map_row_chunks(compute_block, len(tests), _ROWS_PER_BLOCK, workers)
