"""Utterances grouped by speaker: their features alone, and with names and quality measures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, pairwise

import numpy as np

from pylsaspk.core.arrays import Array, Indices, Ragged, compute_offsets
from pylsaspk.core.batch import Batch

#: The background index of a speaker who is not part of the background.
NOT_IN_BACKGROUND = -1


@dataclass(frozen=True, eq=False)
class SpeakerFeatures:
    """The features of utterances, grouped by speaker. Each speaker has at least one utterance."""

    features: Batch
    #: Speaker ``k`` has the rows ``offsets[k]:offsets[k + 1]`` of `features`.
    offsets: Indices
    #: Each speaker's index in the fitted background, or NOT_IN_BACKGROUND. When a
    #: method enrolls a background speaker, it must exclude that speaker from the background.
    background_indices: Indices
    #: Whether the enrolled speakers serve as the background, because none was given.
    is_enrollment_set: bool = False
    #: Streams the full background, if these speakers are only a sample of it.
    iter_background_chunks: Callable[[], Iterator[SpeakerFeatures]] | None = None
    #: The number of speakers held out of this cross-validation fold. They count toward minimum
    #: cohort sizes, so that a fold is normalized if the full background is.
    held_out_count: int = 0

    @classmethod
    def from_counts(
        cls, features: Batch, utterance_counts: Sequence[int] | Indices
    ) -> SpeakerFeatures:
        """Group consecutive rows of `features` into speakers who are not in the background."""
        return cls(
            features,
            compute_offsets(utterance_counts),
            np.full(len(utterance_counts), NOT_IN_BACKGROUND),
        )

    @property
    def rows(self) -> Ragged:
        """The row indices of each speaker's utterances."""
        return Ragged(np.arange(len(self.features)), self.offsets)

    def as_background(self) -> SpeakerFeatures:
        return replace(self, background_indices=np.arange(len(self)))

    def take(self, indices: Indices) -> SpeakerFeatures:
        rows = self.rows.take(indices)
        features = self.features.take(rows.values)
        return SpeakerFeatures(
            features, rows.offsets, self.background_indices[indices], self.is_enrollment_set
        )

    def iter_chunks(self) -> Iterator[SpeakerFeatures]:
        """Iterate over the full background. See `Method.streams_background`."""
        return self.iter_background_chunks() if self.iter_background_chunks else iter([self])

    def with_features(self, features: Batch) -> SpeakerFeatures:
        return replace(self, features=features)

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(frozen=True, eq=False)
class SpeakerSet:
    """Named speakers, with the features and quality measures of each utterance."""

    names: tuple[str, ...]
    #: The person behind each name. One person may be enrolled under several names.
    speaker_ids: tuple[str, ...]
    #: Each speaker's utterance ids, in row order. They are labels; the digest is the identity.
    utterance_ids: tuple[tuple[str, ...], ...]
    features: Batch
    quality: Batch
    #: As in `SpeakerFeatures`, except that a speaker loaded from format 1 may have no rows.
    offsets: Indices

    @classmethod
    def concatenate(cls, parts: Sequence[SpeakerSet]) -> SpeakerSet:
        return cls(
            tuple(chain.from_iterable(part.names for part in parts)),
            tuple(chain.from_iterable(part.speaker_ids for part in parts)),
            tuple(chain.from_iterable(part.utterance_ids for part in parts)),
            Batch.concatenate([part.features for part in parts]),
            Batch.concatenate([part.quality for part in parts]),
            compute_offsets(np.concatenate([part.utterance_counts for part in parts])),
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def rows(self) -> Ragged:
        """The row indices of each speaker's utterances."""
        return Ragged(np.arange(len(self.quality)), self.offsets)

    @property
    def utterance_counts(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def words(self) -> Ragged:
        """Each speaker's word keys, once for each utterance that contains the word."""
        words = self.quality["words"]
        return Ragged(words.values, words.offsets[self.offsets])

    def get_features(self, background_indices: Indices | None = None) -> SpeakerFeatures:
        """Return the view that methods receive. By default no speaker is in the background."""
        if background_indices is None:
            background_indices = np.full(len(self), NOT_IN_BACKGROUND)
        return SpeakerFeatures(self.features, self.offsets, background_indices)

    def take(self, indices: Indices) -> SpeakerSet:
        rows, index_list = self.rows.take(indices), indices.tolist()
        return SpeakerSet(
            tuple(self.names[index] for index in index_list),
            tuple(self.speaker_ids[index] for index in index_list),
            tuple(self.utterance_ids[index] for index in index_list),
            self.features.take(rows.values),
            self.quality.take(rows.values),
            rows.offsets,
        )

    def take_utterances(self, rows: Ragged) -> SpeakerSet:
        """Return the first ``len(rows)`` speakers, giving speaker ``k`` the rows ``rows[k]``."""
        counts = self.utterance_counts.tolist()
        ids = list(chain.from_iterable(map(islice, self.utterance_ids, counts, strict=True)))
        selected_ids = tuple(map(ids.__getitem__, rows.values.tolist()))
        return SpeakerSet(
            self.names[: len(rows)],
            self.speaker_ids[: len(rows)],
            tuple(selected_ids[start:stop] for start, stop in pairwise(rows.offsets.tolist())),
            self.features.take(rows.values),
            self.quality.take(rows.values),
            rows.offsets,
        )

    def sample_rows(self, max_count: int) -> Ragged:
        """Return the rows of each speaker's `max_count` utterances with the lowest digests."""
        speaker_indices = self.rows.row_indices
        order = np.lexsort((self.quality["digest"], speaker_indices))
        return self.rows.filter_values(order.argsort() - self.offsets[speaker_indices] < max_count)

    def argsort_by_digest(self) -> Indices:
        """Order the speakers by a hash of their utterances, independently of their names.

        A prefix of this order is a random sample that rarely changes when a speaker is added.
        """
        sums = np.concatenate((np.zeros(1, np.uint64), np.cumsum(self.quality["digest"])))
        return np.argsort(np.diff(sums[self.offsets]), kind="stable")

    def find_digests(self, digests: Array) -> Indices:
        """Return the index of a speaker who has each utterance digest, or NOT_IN_BACKGROUND."""
        sorted_digests, speaker_indices = self._digest_index
        if not len(sorted_digests):
            return np.full(len(digests), NOT_IN_BACKGROUND)
        positions = sorted_digests.searchsorted(digests).clip(max=len(sorted_digests) - 1)
        return np.where(
            sorted_digests[positions] == digests, speaker_indices[positions], NOT_IN_BACKGROUND
        )

    def find_speaker_indices(self, query: SpeakerSet) -> Indices:
        """Return the index in this set of each speaker of `query`, or NOT_IN_BACKGROUND.

        Speakers match if they have the same name or share an identifying utterance.
        """
        matches = self.find_digests(query.quality["digest"])
        is_match = (matches != NOT_IN_BACKGROUND) & query.quality["is_identifying"]
        indices = np.full(len(query), NOT_IN_BACKGROUND)
        indices[query.rows.row_indices[is_match]] = matches[is_match]
        for name in self.index.keys() & query.index.keys():
            indices[query.index[name]] = self.index[name]
        return indices

    def compute_medians(self, measure: str) -> Array:
        """Return each speaker's lower median of a quality measure, or NaN without utterances."""
        values, counts = self.quality[measure], self.utterance_counts
        sorted_values = np.append(values[np.lexsort((values, self.rows.row_indices))], np.nan)
        return sorted_values.take(np.where(counts, self.offsets[:-1] + (counts - 1) // 2, -1))

    @cached_property
    def _digest_index(self) -> tuple[Array, Indices]:
        order = np.argsort(self.quality["digest"])
        return self.quality["digest"][order], self.rows.row_indices[order]

    def __len__(self) -> int:
        return len(self.names)
