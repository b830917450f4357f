"""Resolution of a trial list's ids: to utterances of a corpus or mapping, and to models."""

import hashlib
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Indices
from pylsaspk.core.errors import InputError, UnusableIdsError, format_names
from pylsaspk.core.utterances import Kind
from pylsaspk.files.corpus import Corpus, CorpusOptions, Utterance, open_corpus
from pylsaspk.files.corpus.base import UtteranceList, format_example_ids, hash_file
from pylsaspk.files.lists import FileName
from pylsaspk.files.sources import Source, as_item, get_absolute_path
from pylsaspk.models.feature_pipeline import LoadedSource
from pylsaspk.models.models import Models
from pylsaspk.scoring.encoded_trials import EncodedTrials

#: A corpus, its path, or a mapping from id to utterance.
type DataSource = FileName | Corpus | Mapping[str, Source] | Mapping[int, Source]
#: Enrolls the utterances of each speaker, as `enroll` does.
type EnrollFunction = Callable[[Mapping[str, list[Source]]], Models]

MAX_IDS_IN_MESSAGE = 20


@dataclass(frozen=True)
class TrialData:
    """One interface to the utterances of a corpus or a mapping."""

    store: Corpus | Mapping[str, Source]

    @classmethod
    def from_source(cls, data: DataSource, kinds: tuple[Kind, ...]) -> TrialData:
        if isinstance(data, Mapping):
            return cls({str(id_): _make_portable(source) for id_, source in data.items()})
        return cls(
            data if isinstance(data, Corpus) else open_corpus(data, CorpusOptions(kinds=kinds))
        )

    @property
    def name(self) -> str:
        return str(self.store.name) if isinstance(self.store, Corpus) else "the data"

    @property
    def ids(self) -> Collection[str]:
        return self.store.ids if isinstance(self.store, Corpus) else self.store.keys()

    def format_example_ids(self) -> str:
        """Show a few existing ids, for a message about missing ones."""
        if isinstance(self.store, Corpus):
            return format_example_ids(self.store)
        return f"its ids include {format_names(self.store, 3)}" if self.store else "it is empty"

    def get_sources(self, ids: Sequence[str]) -> Sequence[Any]:
        """Return the unread source of each id. That of a missing id fails when it is read."""
        store = self.store
        if isinstance(store, Corpus):
            return UtteranceList.from_ids(store, ids)
        return [
            store[id_]
            if id_ in store
            else LoadedSource(InputError(f"the data has no utterance {id_!r}"))
            for id_ in ids
        ]

    def sort_sources(self, ids: Sequence[str]) -> tuple[Sequence[Any], Indices]:
        """Return the sources in storage order, the fastest to read, and their indices in `ids`."""
        if not isinstance(sources := self.get_sources(ids), UtteranceList):
            return sources, np.arange(len(ids))
        order = np.argsort(sources.rows, kind="stable")
        return sources.take(order), order

    def find_missing(self, ids: Sequence[str]) -> list[str]:
        if isinstance(self.store, Corpus):
            return self.store.missing(ids)
        return [id_ for id_ in ids if id_ not in self.store]

    def select_first_channel(self) -> TrialData:
        """Return a copy that reads channel A for ids without a channel suffix."""
        if not isinstance(self.store, Corpus):
            return self
        return TrialData(open_corpus(self.store.path, replace(self.store.options, channel="A")))

    def files(self) -> list[Path]:
        """Return the files that the data is read from."""
        if isinstance(self.store, Corpus):
            return self.store.files()
        sources = self.store.values()
        corpora = {source.corpus for source in sources if isinstance(source, Utterance)}
        files = [source for source in sources if isinstance(source, Path)]
        return files + [file for corpus in corpora for file in corpus.files()]

    def compute_fingerprint(self, ids: Sequence[str] | None = None) -> str:
        """Hash the contents of `ids` (default: all), so that equal copies have equal results."""
        if isinstance(self.store, Corpus):
            return self.store.fingerprint(ids)
        digest, ids_by_corpus = hashlib.sha256(), defaultdict(list)
        for id_ in sorted(self.store) if ids is None else ids:
            source = self.store.get(id_)
            if isinstance(source, Utterance):
                ids_by_corpus[source.corpus].append(source.id)
            digest.update(repr(id_).encode() + _serialize_source(source))
        for corpus, corpus_ids in ids_by_corpus.items():
            digest.update(corpus.fingerprint(corpus_ids).encode())
        return digest.hexdigest()


def _make_portable(source: Source) -> Source:
    """Return a source that can be read repeatedly, and from any working directory."""
    if isinstance(source, os.PathLike):
        return get_absolute_path(source)
    return as_item(source) if hasattr(source, "read") else source


def _serialize_source(source: Source | None) -> bytes:
    if isinstance(source, np.ndarray):
        return f"{source.dtype.str}{source.shape}".encode() + source.tobytes()
    if isinstance(source, Utterance):
        return source.id.encode()
    if isinstance(source, Path):
        return hash_file(source)
    return pickle.dumps(source)


def validate_ids(
    trials: EncodedTrials, models: Models | None, data: TrialData, skip_unreadable: bool
) -> None:
    """Raise `UnusableIdsError` with every model that is not enrolled and every missing utterance.

    Without `models`, both columns are utterances. `skip_unreadable` allows all but one to be
    missing.
    """
    if models is None:
        unknown_models, utterance_ids = [], list(dict.fromkeys(trials.model_ids + trials.test_ids))
    else:
        unknown_models = list(filterfalse(set(models.names).__contains__, trials.model_ids))
        utterance_ids = trials.test_ids
    missing_ids = data.find_missing(utterance_ids)
    if skip_unreadable and len(missing_ids) < len(utterance_ids):
        missing_ids = []
    messages = []
    if models is not None and unknown_models:
        messages.append(
            f"{len(unknown_models):,} of the list's models are not enrolled: "
            f"{format_names(unknown_models, MAX_IDS_IN_MESSAGE)}; the enrolled models are "
            f"{format_names(models.names, 3) or 'none'}"
        )
    if missing_ids:
        hints = ["Check the spelling of the ids"]
        if models is None and set(missing_ids).isdisjoint(trials.test_ids):
            hints.append("give --models if the first column names speakers")
        if len(missing_ids) < len(utterance_ids):
            hints.append("use --skip-unreadable")
        messages.append(
            f"{len(missing_ids):,} of the list's utterances are not in {data.name}: "
            f"{format_names(missing_ids, MAX_IDS_IN_MESSAGE)}; {data.format_example_ids()}. "
            f"{', or '.join(hints)}"
        )
    if messages:
        causes = dict.fromkeys(unknown_models, "not enrolled")
        causes |= dict.fromkeys(missing_ids, f"not in {data.name}")
        raise UnusableIdsError(". ".join(messages), causes)


def enroll_utterances(
    ids: list[str], enroll: EnrollFunction, data: TrialData, skip_unreadable: bool
) -> Models:
    """Enroll each utterance in `ids` as its own model."""
    speakers = {id_: [source] for id_, source in zip(ids, data.get_sources(ids), strict=True)}
    try:
        return enroll(speakers)
    except UnusableIdsError as error:
        if not error.causes.keys() < speakers.keys():
            raise
        if not skip_unreadable:
            raise make_unreadable_error(error.causes) from None
        return enroll({id_: speakers[id_] for id_ in ids if id_ not in error.causes})


def make_unreadable_error(causes: Mapping[str, str]) -> UnusableIdsError:
    return UnusableIdsError(
        f"{len(causes):,} unreadable: {format_names(causes, MAX_IDS_IN_MESSAGE)} "
        f"({next(iter(causes.values()))}); fix them, or use --skip-unreadable",
        causes,
    )
