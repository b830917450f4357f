"""Sum-rule fusion of several scorers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pylsaspk.backend.scorer import Scorer
from pylsaspk.backend.statistics import compute_statistics
from pylsaspk.core.arrays import Floats, Indices, sample_evenly
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.speakers import SpeakerFeatures
from pylsaspk.core.utterances import Item
from pylsaspk.methods.sum_rule import SumRule

#: The numbers of background models and tests that estimate a part's impostor statistics.
SAMPLE_SHAPE = 48, 256


@dataclass(frozen=True, eq=False)
class FusedScorer(Scorer):
    """The weighted sum of standardized scores. Part ``k`` keeps its arrays under ``str(k)``."""

    parts: Sequence[Scorer]
    config: SumRule
    state: State

    @classmethod
    def fit(
        cls,
        parts: Sequence[Scorer],
        config: SumRule,
        background: SpeakerFeatures,
        workers: int | None,
    ) -> FusedScorer:
        model_indices = sample_evenly(len(background), SAMPLE_SHAPE[0])
        test_rows = sample_evenly(len(background.features), SAMPLE_SHAPE[1])
        is_impostor = model_indices[:, None] != background.rows.row_indices[test_rows]
        moments = []
        for index, part in enumerate(parts):
            speakers = select_speakers(config, index, background)
            models = part.enroll(speakers.take(model_indices), workers)
            tests = part.prepare(speakers.features.take(test_rows), workers)
            statistics = compute_statistics(
                part.score_all(models, tests, workers)[is_impostor][None]
            )
            moments.append((statistics["mean"][0], statistics["std"][0] or 1.0))
        state = {str(index): part.state for index, part in enumerate(parts)}
        return cls(parts, config, {**state, "moments": np.array(moments)})

    def enroll(self, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        return Batch(
            **{
                str(index): part.enroll(select_speakers(self.config, index, speakers), workers)
                for index, part in enumerate(self.parts)
            }
        )

    def prepare(self, features: Batch, workers: int | None) -> Batch:
        return Batch(
            **{
                str(index): part.prepare(_select_features(self.config, index, features), workers)
                for index, part in enumerate(self.parts)
            }
        )

    def score(
        self, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        total = np.zeros(len(i))
        terms = zip(self.parts, self.config.weights or (), self.state["moments"], strict=True)
        for index, (part, weight, (mean, std)) in enumerate(terms):
            scores = part.score(models[str(index)], tests[str(index)], i, j, workers)
            total += (scores - mean) * (weight / std)
        return total

    def get_cohort_means(self, tests: Batch | None, j: Indices) -> Floats:
        total = np.zeros(len(j))
        terms = zip(self.parts, self.config.weights or (), self.state["moments"], strict=True)
        for index, (part, weight, (_, std)) in enumerate(terms):
            part_tests = None if tests is None else tests[str(index)]
            total += part.get_cohort_means(part_tests, j) * (weight / std)
        return total

    def explain(self, model: Batch, item: Item) -> object:
        return self.parts[0].explain(model["0"], item)

    def check(self, models: Batch) -> None:
        for index, part in enumerate(self.parts):
            part.check(models[str(index)])


def select_speakers(config: SumRule, index: int, speakers: SpeakerFeatures) -> SpeakerFeatures:
    """Return `speakers` with the features of part `index` alone."""
    return speakers.with_features(_select_features(config, index, speakers.features))


def _select_features(config: SumRule, index: int, features: Batch) -> Any:
    return features[config.front_end.get_column_name(config.parts[index].front_end)]
