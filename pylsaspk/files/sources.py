"""Conversion of the values that the public API accepts as an utterance to validated items."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Item, Recording
from pylsaspk.files.arrays import remove_batch_axes
from pylsaspk.files.audio import make_recording
from pylsaspk.files.corpus import Utterance
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.items import (
    as_path,
    get_file_kinds,
    parse_bytes_item,
    parse_text_item,
    read_item,
)
from pylsaspk.files.options import CorpusOptions

_DEFAULT_OPTIONS = CorpusOptions()
#: Several words, or the end of a sentence in a script without spaces.
_SENTENCE = re.compile(r"\S\s+\S|\w[。！？]")

#: An utterance as the public API accepts it: a transcript as a `str`, a list of lines or a list of
#: tokens; a file as a path, bytes or a file object; an `Utterance` of a corpus; audio samples with
#: their rate in Hz; features of shape (frames, features); or an embedding of shape (features,).
type Source = (
    str
    | Sequence[str]
    | os.PathLike[str]
    | bytes
    | IO[bytes]
    | IO[str]
    | Utterance
    | Recording
    | tuple[ArrayLike, float]
    | tuple[float, ArrayLike]
    | ArrayLike
)


def list_sources(sources: Source | Iterable[Source], vectors: bool = False) -> list[Source]:
    """Return a speaker's sources as a list, wrapping a single source.

    A matrix is the features of one utterance or, if `vectors`, has an embedding in each row.
    """
    value: Any = sources
    if hasattr(sources, "ndim"):
        is_single = value.ndim < (2 if vectors else 3)
    else:
        is_single = isinstance(sources, str | bytes | bytearray | memoryview | Utterance)
    if is_single or hasattr(sources, "read") or is_samples_and_rate(sources):
        return [value]
    return list(value) if isinstance(sources, Iterable) else [value]


def get_absolute_path(path: os.PathLike[str]) -> Path:
    return as_path(path).absolute()


def describe_source(source: Source, default: str = "the item") -> str:
    """Return the name of `source` for messages, or `default` if it has no id or path."""
    if isinstance(source, Utterance):
        return f"utterance {source.id!r}"
    return str(source) if isinstance(source, os.PathLike) else default


def as_item(source: Source, default_name: str = "the item") -> Item:
    """Read and validate `source`. Errors call it `default_name` if it has no id or path."""
    if isinstance(source, Utterance):
        item = source.corpus.item(source.id)
    elif isinstance(source, os.PathLike):
        item = read_item(source)
    else:
        with add_error_context(default_name):
            item = _convert_in_memory_source(source)
    if not isinstance(item, np.ndarray):
        return item
    with add_error_context(describe_source(source, default_name)):
        return validate_array(remove_batch_axes(item))


def _convert_in_memory_source(source: Any) -> Item:
    if hasattr(source, "read"):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        source = source.read()
    if isinstance(source, str):
        if _is_file_name(source):
            raise InputError(f"is the file name {source!r}, not a transcript; wrap it in Path()")
        return parse_text_item(source, _DEFAULT_OPTIONS)
    if isinstance(source, np.ndarray | Recording):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return parse_bytes_item(bytes(source), _DEFAULT_OPTIONS, None)
    if isinstance(source, list | tuple) and all(isinstance(token, str) for token in source):
        return _parse_tokens_or_lines(source)
    if is_samples_and_rate(source):
        return make_recording(*(source if _is_number(source[1]) else source[::-1]))
    if isinstance(source, list) or hasattr(source, "__array__"):
        try:
            return np.asarray(source)
        except ValueError:
            raise InputError("has rows of unequal length; pass one item at a time") from None
    raise InputError(
        f"is a {type(source).__name__}; pass a str, a Path, bytes, (samples, rate) or a NumPy array"
    )


def _parse_tokens_or_lines(strings: Sequence[str]) -> Item:
    """Treat `strings` as lines if most have several words, and as tokens if none has."""
    if strings and all(map(_is_file_name, strings)):
        raise InputError("is a list of file names, not of tokens; pass each as a Path")
    nonempty_strings = [string for string in strings if string.strip()]
    sentences = list(filter(_SENTENCE.search, nonempty_strings))
    if 2 * len(sentences) > len(nonempty_strings):
        return parse_text_item("\n".join(line.rstrip("\r\n") for line in strings), _DEFAULT_OPTIONS)
    if sentences:
        raise InputError(
            f"is a list of tokens, but has {sentences[0][:40]!r}; join lines with newlines into "
            "one str, or the words of one token with _"
        )
    return tuple(strings)


def is_samples_and_rate(source: object) -> bool:
    """Return whether `source` is soundfile's (samples, rate) or SciPy's (rate, samples)."""
    return (
        isinstance(source, tuple | list)
        and len(source) == 2
        and any(
            _is_number(rate) and np.ndim(samples) > 0 for samples, rate in (source, source[::-1])
        )
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number)


def _is_file_name(text: str) -> bool:
    name = text.strip()
    if len(name) > 1024 or "\n" in name or not get_file_kinds(name):
        return False
    words = name.split()
    return len(words) <= 3 or "/" in words[0] or "\\" in words[0] or os.path.isfile(name)  # noqa: PTH113


def validate_array(array: Any) -> Floats:
    """Return `array` if it is a nonempty, finite vector or matrix of numbers."""
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"is a {array.dtype} array of shape {array.shape}; pass numbers as (frames, features) "
            "or as one vector"
        )
    if not np.isfinite(array).all():
        raise InputError("holds NaN or infinity; remove any padding, such as tslearn adds")
    checked: Floats = array
    return checked
