"""All the state of a `Models` as one immutable value, and the scoring of trials with it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pylsaspk.backend.backend import Backend
from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.speaker_table import EnrolledSpeakers, SpeakerTable
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch
from pylsaspk.quality import gate


@dataclass(frozen=True, eq=False)
class DevelopmentScores:
    """Impostor scores that the user supplied. They are valid for one back end only."""

    #: In ascending order.
    impostor_scores: Floats
    #: True for the scores in a format-1 file, which only bound the threshold from below.
    is_lower_bound: bool = False


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A back end and the speakers enrolled on it. A reader uses one snapshot throughout."""

    backend: Backend
    table: SpeakerTable
    development_scores: DevelopmentScores | None = None
    #: Values that later stages derive from this snapshot. A modified copy starts with none.
    cache: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def enrolled(self) -> EnrolledSpeakers:
        return self.table.merge_segments()

    def prepare_tests(self, features: Batch, quality: Batch, workers: int | None) -> Batch:
        """Return the columns ``method`` and ``quality`` that `score_trials` needs of each test."""
        scorer = self.backend.scorer
        can_reuse = len(features) > 1 and len(self.table) > 0
        if can_reuse and isinstance(scorer, NormalizedScorer) and scorer.is_symmetric:
            indices = self.enrolled.speakers.find_digests(quality["digest"]).clip(0)
            tests = scorer.prepare_from_models(
                features, self.enrolled.models.take(indices), workers
            )
        else:
            tests = scorer.prepare(features, workers)
        return Batch(method=tests, quality=gate.prepare_tests(quality, self.backend.vocabulary))

    def score_trials(
        self, enrolled: EnrolledSpeakers, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        """Score speaker ``i[k]`` of `enrolled` against test ``j[k]``; -inf if unscorable."""
        backend = self.backend
        scores = backend.scorer.score(enrolled.models, tests["method"], i, j, workers)
        kind = backend.input_spec.kind
        if len(trials := gate.find_unscorable(kind, enrolled.statistics, tests["quality"], i, j)):
            scores[trials] = -np.inf
        return scores

    def rank_speakers(self, test: Batch, top: int) -> tuple[Indices, Floats]:
        """Return the indices and scores of the best `top` scorable speakers for one test."""
        enrolled, scorer = self.enrolled, self.backend.scorer
        for count in top, len(enrolled):
            (indices,), _ = scorer.find_nearest_models(enrolled.models, test["method"], count, None)
            scores = self.score_trials(enrolled, test, indices, np.zeros_like(indices), None)
            if scores.min() > -np.inf:
                break
        order = np.lexsort((indices, -scores))[: min(top, np.count_nonzero(scores > -np.inf))]
        return indices[order], scores[order]
