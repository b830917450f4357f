"""An acoustic method restricted to the frames of chosen words, as in Khan and Yegnanarayana."""

from dataclasses import dataclass, replace

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Mask, compute_offsets
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError, warn_user
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.features.word_frames import NO_WORD, WordFrames, hash_word
from pylsaspk.methods.base import Method, SpeakerFeatures


def restrict_to_words(
    method: Method, cepstra: Cepstra, words: tuple[str, ...], frequent_words: int
) -> Method:
    """Return `method` restricted to those words, or unchanged if none are requested."""
    if not (words or frequent_words):
        return method
    return ChosenWords(method, replace(cepstra, endpoints="none"), words, frequent_words)


@dataclass(frozen=True)
class ChosenWords(Method):
    """Passes only the frames of the chosen words to `inner`, a method that pools frames.

    The chosen words are `words` and the background's `frequent_words` most frequent. A trial is
    unscorable if its test or its speaker has none of them.
    """

    inner: Method
    cepstra: Cepstra
    words: tuple[str, ...] = ()
    frequent_words: int = 0

    def __post_init__(self) -> None:
        if self.frequent_words < 0:
            raise InputError(f"frequent_words must be 0 or more, got {self.frequent_words}")
        for word in self.words:
            if hash_word(word) == NO_WORD:
                raise InputError(f"{word!r} is not a word; list words as in words=yeah,the")

    @property
    def front_end(self) -> WordFrames:
        return WordFrames(self.cepstra)

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        keys, counts = np.unique(background.features["spoken"].values, return_counts=True)
        frequent_keys = keys[np.argsort(-counts, kind="stable")[: self.frequent_words]]
        word_keys = np.union1d(frequent_keys, np.array(list(map(hash_word, self.words)), np.int64))
        is_selected = np.isin(background.features["labels"].values, word_keys)
        if not is_selected.any():
            raise InputError("no background recording has one of the chosen words; choose others")
        features = Batch(frames=background.features["frames"].filter_values(is_selected))
        return {
            "inner": self.inner.fit(background.with_features(features), None, workers),
            "words": word_keys,
        }

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        features, has_words = _select_frames(state, speakers.features, speakers.offsets)
        if not has_words.all():
            warn_user(
                f"{np.count_nonzero(~has_words)} of {len(has_words)} speakers say none of the "
                "chosen words and will match nothing; choose more words"
            )
        models = self.inner.enroll(state["inner"], speakers.with_features(features), workers)
        return Batch(inner=models, has_words=has_words)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        features, has_words = _select_frames(state, features, np.arange(len(features) + 1))
        tests = self.inner.prepare(state["inner"], features, workers)
        return Batch(inner=tests, has_words=has_words)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        scores = self.inner.score(state["inner"], models["inner"], tests["inner"], i, j, workers)
        return np.where(models["has_words"][i] & tests["has_words"][j], scores, -np.inf)

    def check(self, state: State, models: Batch) -> None:
        self.inner.check(state["inner"], models["inner"])


def _select_frames(state: State, features: Batch, offsets: Indices) -> tuple[Batch, Mask]:
    """Return the chosen words' frames, and whether each group of rows between `offsets` has any.

    A group without any keeps its first frame, so that the inner method gets no empty input.
    """
    labels = features["labels"]
    is_selected = np.isin(labels.values, state["words"])
    starts = labels.offsets[offsets]
    has_words = np.diff(compute_offsets(is_selected)[starts]) > 0
    is_selected[starts[:-1][~has_words]] = True
    return Batch(frames=features["frames"].filter_values(is_selected)), has_words
