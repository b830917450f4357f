"""Speakers with their unread sources, as callers list them, and reading them into a SpeakerSet."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Indices, compute_offsets, sample_evenly
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, UnusableIdsError, format_names, warn_user
from pylsaspk.core.speakers import SpeakerFeatures, SpeakerSet
from pylsaspk.core.utterances import Item, Kind
from pylsaspk.files.corpus import Corpus, Utterance
from pylsaspk.files.sources import Source, describe_source, list_sources
from pylsaspk.models.conversations import Conversations, hash_conversations, validate_conversations
from pylsaspk.models.feature_pipeline import FeaturePipeline, get_utterance_id, load_source
from pylsaspk.quality.gate import EMPTY_REASONS

#: A map from each speaker's name to one utterance or a list of utterances.
type SpeakerSources = Mapping[str, Source | Iterable[Source]]
#: A background or cohort: named speakers, a corpus, or utterances that each count as a speaker.
type BackgroundSource = SpeakerSources | Corpus | Iterable[Source]


def name_speakers(background: BackgroundSource) -> SpeakerSources:
    if isinstance(background, Corpus):
        speakers = background.speakers or {id_: [id_] for id_ in background.ids}
        return {name: [Utterance(background, id_) for id_ in ids] for name, ids in speakers.items()}
    if isinstance(background, Mapping):
        return background
    if isinstance(background, str | bytes) or not isinstance(background, Iterable):
        raise InputError(
            'a background or cohort must be a list of items or a dict such as {"cy": [item, item]}'
            f", got {type(background).__name__}"
        )
    return {f"#{number}": [source] for number, source in enumerate(background, 1)}


def validate_labels(*manifests: Manifest) -> None:
    """Check the keys of the `people` and `conversations` that the manifests share.

    A misspelt name would make a person their own impostor.
    """
    sources = (source for manifest in manifests for source in manifest.sources)
    validate_conversations(manifests[0].conversations, sources)
    if not (people := manifests[0].people):
        return
    names = {name for manifest in manifests for name in manifest.names}
    if names.isdisjoint(people):
        raise InputError(
            f"people names {format_names(people)}, but no speaker here; check the names"
        )
    if unknown_names := [name for name in people if name not in names]:
        warn_user(
            f"people also names {format_names(unknown_names)}, who are not among these speakers"
        )


@dataclass(frozen=True, eq=False)
class Manifest:
    names: list[str]
    people: Mapping[str, str]
    conversations: Conversations
    sources: list[Source]
    #: Speaker ``k`` has ``sources[offsets[k]:offsets[k + 1]]``.
    offsets: Indices
    #: The sources, with a `LoadedSource` in place of each that `preview_items` has read.
    pending: list[Any]

    @classmethod
    def from_sources(
        cls,
        speakers: SpeakerSources,
        takes_vectors: bool,
        people: Mapping[str, str] | None = None,
        conversations: Conversations | None = None,
    ) -> Manifest:
        if not isinstance(speakers, Mapping) or not speakers:
            raise InputError('speakers must map each name to its items, as {"ann": [item, item]}')
        if invalid_names := [name for name in speakers if not isinstance(name, str) or not name]:
            raise InputError(
                f"a speaker's name must be a str and not empty, got {invalid_names[0]!r}"
            )
        names = sorted(speakers)
        # A list that starts with an `Utterance` cannot be one source, which saves checking that.
        source_lists = [
            value
            if type(value) is list and value and type(value[0]) is Utterance
            else list_sources(value, takes_vectors)
            for value in map(speakers.__getitem__, names)
        ]
        if not all(counts := list(map(len, source_lists))):
            raise InputError(f"speaker {names[counts.index(0)]!r} has no items; give at least one")
        sources = [source for source_list in source_lists for source in source_list]
        offsets = compute_offsets(counts)
        return cls(names, people or {}, conversations or {}, sources, offsets, [*sources])

    def get_label(self, index: int) -> str:
        speaker = int(self.offsets.searchsorted(index, "right")) - 1
        number = index - self.offsets[speaker] + 1
        return describe_source(self.sources[index], f"item {number} of {self.names[speaker]!r}")

    def preview_items(self) -> dict[int, Item]:
        """Return readable items from across the list, by index. They will not be read again."""
        items, errors_by_index = {}, {}
        for indices in sample_evenly(len(self.sources), 32), range(len(self.sources)):
            for index in map(int, indices):
                self.pending[index] = loaded = load_source(
                    self.pending[index], self.get_label(index)
                )
                if isinstance(loaded.item, InputError):
                    errors_by_index[index] = str(loaded.item)
                else:
                    items[index] = loaded.item
            if items:
                return items
        raise self._make_error(errors_by_index)

    def take(self, indices: Indices, max_utterance_count: int = sys.maxsize) -> Manifest:
        """Return the speakers `indices`, each with their first `max_utterance_count` sources."""
        counts = np.diff(self.offsets)[indices].clip(max=max_utterance_count)
        offsets = compute_offsets(counts)
        rows = np.repeat(self.offsets[indices] - offsets[:-1], counts) + np.arange(offsets[-1])
        sources = [self.sources[row] for row in rows.tolist()]
        pending = [self.pending[row] for row in rows.tolist()]
        names = [self.names[k] for k in indices]
        return replace(self, names=names, sources=sources, offsets=offsets, pending=pending)

    def iter_chunks(
        self, pipeline: FeaturePipeline, utterance_count: int, workers: int | None
    ) -> Iterator[SpeakerFeatures]:
        """Yield the features of whole speakers, about `utterance_count` utterances at a time."""
        for chunk in threads.split_range_by_cost(np.diff(self.offsets), utterance_count):
            manifest = self.take(np.arange(chunk.start, chunk.stop))
            yield manifest.read_speakers(pipeline, workers, requires_all=False)[0].get_features()

    def read_speakers(
        self, pipeline: FeaturePipeline, workers: int | None, requires_all: bool
    ) -> tuple[SpeakerSet, Indices]:
        """Return the speakers without their empty utterances, and the source index of each row.

        A speaker with only empty utterances is an error if `requires_all`, and otherwise dropped.
        """
        features, quality, errors = pipeline.extract(self.pending, workers, self.get_label, True)
        speaker_indices = np.repeat(np.arange(len(self.names)), np.diff(self.offsets))
        is_usable = np.zeros(len(self.sources), bool)
        if len(quality):
            is_usable[np.delete(np.arange(len(is_usable)), list(errors))] = quality["length"] > 0
        counts = np.bincount(speaker_indices[is_usable], minlength=len(self.names))
        cause = f"({EMPTY_REASONS[pipeline.spec.kind]})"
        if requires_all or not is_usable.any():
            for index in np.flatnonzero(counts[speaker_indices] == 0).tolist():
                name, label = self.names[speaker_indices[index]], self.get_label(index)
                errors.setdefault(index, f"nothing to enrol {name!r} from: {label} {cause}")
        if errors:
            raise self._make_error(errors)
        rows = np.flatnonzero(is_usable)
        if len(empty_rows := np.flatnonzero(~is_usable)):
            labels = format_labels(list(map(self.get_label, empty_rows.tolist())))
            warn_user(f"left out {len(empty_rows):,} of {len(is_usable):,} items: {labels} {cause}")
            features, quality = features.take(rows), quality.take(rows)
        names = tuple(compress(self.names, counts.tolist()))
        speaker_ids = tuple(str(self.people.get(n, n)) for n in names) if self.people else names
        sources = list(compress(self.sources, is_usable.tolist()))
        # A shared conversation inflates the scores of texts. Other corpora are not queried.
        if self.conversations or pipeline.spec.kind == Kind.TEXT:
            hashes = hash_conversations(sources, self.conversations)
            quality = Batch(**quality.columns | {"conversation": hashes})
        ids = tuple(map(get_utterance_id, sources, quality["digest"].tolist(), strict=True))
        offsets = compute_offsets(counts[counts > 0])
        id_lists = tuple(ids[start:stop] for start, stop in pairwise(offsets.tolist()))
        return SpeakerSet(names, speaker_ids, id_lists, features, quality, offsets), rows

    def _make_error(self, errors_by_index: dict[int, str]) -> UnusableIdsError:
        speaker_indices = self.offsets.searchsorted(list(errors_by_index), "right") - 1
        errors = list(errors_by_index.values())
        causes = {self.names[k]: error for k, error in zip(speaker_indices, errors, strict=True)}
        prefix = f"{len(errors):,} items of {format_names(causes)} cannot be used: " * (
            len(errors) > 1
        )
        return UnusableIdsError(prefix + " | ".join(errors[:20]), causes)


def format_labels(labels: list[str]) -> str:
    return ", ".join(labels[:5]) + f" and {len(labels) - 5:,} more" * (len(labels) > 5)
