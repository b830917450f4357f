"""The fusion of `passphrase` with a speaker embedding."""

import math
from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, sample_evenly
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.utterances import Item
from pylsaspk.features.base import CompositeFrontEnd
from pylsaspk.kernels.similarity.search import select_top_k
from pylsaspk.methods.audio.alignment import AlignmentExplanation
from pylsaspk.methods.audio.embedding import EmbeddingCosine
from pylsaspk.methods.audio.whitened_dtw import WhitenedDtw
from pylsaspk.methods.base import Method, SpeakerFeatures

#: The numbers of background speakers and utterances from which impostor statistics are estimated.
SAMPLED_SPEAKER_COUNT, SAMPLED_UTTERANCE_COUNT = 48, 256
#: Each part's score for orthogonal unit vectors: its impostor mean if there are no impostor trials.
ORTHOGONAL_SCORES = {"phrase": -math.sqrt(2), "embedding": 0.0}
#: `nearest` rescores this many candidates for each model that it returns.
CANDIDATES_PER_RESULT = 2
#: The floor of a cohort score, in impostor standard deviations. A higher floor rejects more wrong
#: phrases, and also more noisy tests of the right one.
MIN_COHORT_SCORE = 1.0


@dataclass(frozen=True)
class PhraseEmbeddingFusion(Method):
    """Scores by ``dtw + min(cosine, dtw)``, both standardized on the background's impostor trials.

    An embedding ignores the words, so the cosine is high for the right speaker with any phrase. The
    minimum lets it count only as far as the DTW score confirms the phrase.

    The state, models and tests hold each part's arrays under the name of its field. The state also
    has ``moments``, the impostor mean and standard deviation of each part.
    """

    phrase: WhitenedDtw
    embedding: EmbeddingCosine

    @property
    def front_end(self) -> CompositeFrontEnd:
        return CompositeFrontEnd((self.phrase.front_end, self.embedding.front_end))

    @property
    def text_dependent(self) -> bool:
        return True

    @property
    def allows_for_noise(self) -> bool:
        return self.phrase.allows_for_noise

    @property
    def is_domain_independent(self) -> bool:
        return True

    @property
    def _parts(self) -> dict[str, Method]:
        return {"phrase": self.phrase, "embedding": self.embedding}

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        speaker_indices = sample_evenly(len(background), SAMPLED_SPEAKER_COUNT)
        test_rows = sample_evenly(len(background.features), SAMPLED_UTTERANCE_COUNT)
        is_impostor = speaker_indices[:, None] != background.rows.row_indices[test_rows]
        states, moments = {}, []
        for name, part in self._parts.items():
            speakers = self._select_speakers(part, background)
            states[name] = state = part.fit(speakers, None, workers)
            models = part.enroll(state, speakers.take(speaker_indices), workers)
            tests = part.prepare(state, speakers.features.take(test_rows), workers)
            scores = part.score_all(state, models, tests, workers)[is_impostor].astype(np.float64)
            std = scores.std() if scores.size else 0.0
            moments.append((scores.mean(), std) if std else (ORTHOGONAL_SCORES[name], 1.0))
        return {**states, "moments": np.array(moments)}

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        models = {
            name: part.enroll(state[name], self._select_speakers(part, speakers), workers)
            for name, part in self._parts.items()
        }
        return Batch(**models)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        tests = {
            name: part.prepare(state[name], self._select_features(part, features), workers)
            for name, part in self._parts.items()
        }
        return Batch(**tests)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        phrase_scores = self.phrase.score(
            state["phrase"], models["phrase"], tests["phrase"], i, j, workers
        )
        return self._add_cosines(phrase_scores, state, models, tests, i, j, workers)

    def nearest(
        self, state: State, models: Batch, tests: Batch, k: int, workers: int | None
    ) -> tuple[Indices, Floats]:
        """Rescore the best matches of the DTW alone, whose score bounds the fused one.

        The scores are for T-norm, and are floored at `MIN_COHORT_SCORE`. A phrase that no cohort
        speaker says lowers their scores as much as the claimed speaker's, so without the floor
        T-norm would cancel the mismatch.
        """
        candidates, phrase_scores = self.phrase.nearest(
            state["phrase"], models["phrase"], tests["phrase"], CANDIDATES_PER_RESULT * k, workers
        )
        i, j = candidates.ravel(), np.arange(len(tests)).repeat(candidates.shape[1])
        scores = self._add_cosines(phrase_scores.ravel(), state, models, tests, i, j, workers)
        columns, top_scores = select_top_k(scores.reshape(candidates.shape), k)
        return np.take_along_axis(candidates, columns, axis=1), top_scores.clip(MIN_COHORT_SCORE)

    def explain(self, state: State, model: Batch, item: Item) -> AlignmentExplanation:
        return self.phrase.explain(state["phrase"], model["phrase"], item)

    def check(self, state: State, models: Batch) -> None:
        for name, part in self._parts.items():
            part.check(state[name], models[name])

    def _add_cosines(
        self,
        phrase_scores: Floats,
        state: State,
        models: Batch,
        tests: Batch,
        i: Indices,
        j: Indices,
        workers: int | None,
    ) -> Floats:
        """Return the fused scores of the trials whose raw DTW scores are `phrase_scores`."""
        cosines = self.embedding.score(
            state["embedding"], models["embedding"], tests["embedding"], i, j, workers
        )
        (phrase_mean, phrase_std), (cosine_mean, cosine_std) = state["moments"]
        z_scores = (phrase_scores - phrase_mean) / phrase_std
        scores: Floats = z_scores + np.minimum((cosines - cosine_mean) / cosine_std, z_scores)
        return scores

    def _select_features(self, part: Method, features: Batch) -> Batch:
        part_features: Batch = features[self.front_end.get_column_name(part.front_end)]
        return part_features

    def _select_speakers(self, part: Method, speakers: SpeakerFeatures) -> SpeakerFeatures:
        return speakers.with_features(self._select_features(part, speakers.features))
