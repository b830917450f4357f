"""Doddington's baseline: the log-likelihood ratio of a test's bigrams."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import matching
from pylsaspk.kernels.ngrams.tokens import Units
from pylsaspk.methods.base import NOT_IN_BACKGROUND, Method, SpeakerFeatures
from pylsaspk.methods.text.counts import pool_counts, require_impostors
from pylsaspk.methods.text.explanations import TextExplanation, sum_by_ngram


@dataclass(frozen=True)
class Bigram(Method):
    """Score a test by the mean, over its bigrams, of log((1 − smoothing) f / b + smoothing).

    f is the bigram's relative frequency in the speaker's texts. b is that in the background with
    add-one smoothing, where all bigrams that the background lacks share one entry.

    Args:
        smoothing: The weight of the background in the speaker's interpolated bigram frequencies,
            between 0 and 1, exclusive.
        units: The tokens. "auto" is words, but characters in scripts without spaces.
        line_breaks: Whether bigrams end at line breaks. False treats a text as one line.
        fold_variants: Whether variant characters, such as full-width letters, are normalized.

    Raises:
        InputError: If `smoothing` is out of range.

    Examples:
        >>> import pylsaspk
        >>> speakers = {"ann": ["you know, it was fine"], "bo": ["I mean, it was fine"]}
        >>> models = pylsaspk.enroll(speakers, method="bigram", smoothing=0.5)
        >>> models.identify("it rained, you know")[0].name
        'ann'
    """

    smoothing: float = 0.9
    units: Units = "auto"
    line_breaks: bool = True
    fold_variants: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.smoothing < 1:
            raise InputError(f"smoothing must be between 0 and 1, exclusive, got {self.smoothing}")

    @property
    def front_end(self) -> Ngrams:
        return Ngrams((2, 2), True, self.units, self.line_breaks, self.fold_variants)

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        require_impostors("bigram", background)
        keys, counts = pool_counts(background)
        vocabulary, totals = ngrams.merge_counts(keys, counts, np.array([0, len(background)]))
        return {
            "members": Batch(keys=keys, counts=counts),
            "all": Batch(keys=vocabulary.values, counts=totals.values),
        }

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        keys, counts = pool_counts(speakers)
        vocabulary, totals = state["all"]["keys"], state["all"]["counts"]
        background_counts = Ragged(
            ngrams.look_up_values(keys.values, vocabulary, totals), keys.offsets
        )
        denominators = np.full(len(speakers), totals.sum() + len(totals) + 1)
        # Remove from the background the counts of a speaker who is a member of it.
        for speaker in np.flatnonzero(speakers.background_indices != NOT_IN_BACKGROUND):
            member = state["members"].take(speakers.background_indices[[speaker]])
            member_keys, member_counts = member["keys"].values, member["counts"].values
            overlap = ngrams.look_up_values(keys[speaker], member_keys, member_counts)
            background_counts[speaker][:] -= overlap
            is_exclusive = ngrams.look_up_values(member_keys, vocabulary, totals) == member_counts
            denominators[speaker] -= member_counts.sum() + is_exclusive.sum()

        speaker_indices = keys.row_indices
        frequencies = counts.values / ngrams.sum_rows(counts)[speaker_indices]
        ratios = frequencies * denominators[speaker_indices] / (background_counts.values + 1)
        # Gains are relative to log(smoothing), the score of a bigram that the speaker never used.
        gains = np.log1p(ratios * (1 - self.smoothing) / self.smoothing)
        return Batch(keys=keys, gains=Ragged(gains, keys.offsets))

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        keys, counts = features["keys"], features["counts"]
        return Batch(keys=keys, counts=counts, size=ngrams.sum_rows(counts))

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        def score_model(model: int, test_indices: Indices) -> Floats:
            keys, gains = models["keys"][model], models["gains"][model]
            sums = matching.sum_weights(keys, gains, tests, test_indices)
            bigram_counts = tests["size"][test_indices]
            scores = sums / np.maximum(bigram_counts, 1) + np.log(self.smoothing)
            return np.where(bigram_counts, scores, -np.inf)

        return matching.score_by_model(score_model, i, j, workers)

    def explain(self, state: State, model: Batch, item: Any) -> TextExplanation:
        """Return weights that sum to the score."""
        features = self.front_end.extract([item])
        keys, counts = features["keys"].values, features["counts"].values
        gains = ngrams.look_up_values(keys, model["keys"][0], model["gains"][0])
        weights = (gains + np.log(self.smoothing)) * counts / counts.sum()
        return TextExplanation.from_weights(
            sum_by_ngram(keys, weights, self.front_end.decode_keys(item))
        )
