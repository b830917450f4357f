"""The conversations of enrollment utterances, which the caller or their corpus names."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.files.corpus import Utterance
from pylsaspk.files.sources import Source
from pylsaspk.quality.measures import hash_item

#: A map from utterances to their conversation ids. A key is a corpus id, or else the utterance's
#: path or text as it was passed.
type Conversations = Mapping[Any, Hashable]


def validate_conversations(conversations: Conversations | None, sources: Iterable[Source]) -> None:
    """Raise InputError if no key of `conversations` is among `sources`."""
    if conversations and not any(_get_key(source) in conversations for source in sources):
        raise InputError(
            f"conversations has the keys {format_names(conversations)}, but none is the corpus "
            "id, path or text of an utterance here"
        )


def hash_conversations(sources: Sequence[Source], conversations: Conversations) -> Array:
    """Return the quality column ``conversation``. `conversations` overrides a source's corpus."""
    hashes = np.zeros(len(sources), np.uint64)
    for index, source in enumerate(sources):
        conversation = conversations.get(_get_key(source))
        if conversation is None and isinstance(source, Utterance):
            conversation = source.corpus.get_conversation(source.id)
        if conversation is not None:
            hashes[index] = hash_item(str(conversation))
    return hashes


def _get_key(source: Source) -> object:
    if isinstance(source, Utterance):
        return source.id
    return source if isinstance(source, str | os.PathLike) else None
