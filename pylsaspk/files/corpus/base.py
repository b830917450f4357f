"""The `Corpus` base class: id lookup, reading by id, and content fingerprints."""

import hashlib
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, filterfalse, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.utterances import Item, Kind, Recording, Word
from pylsaspk.files.arrays import remove_batch_axes
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.items import KINDS_BY_SUFFIX
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.text import read_text
from pylsaspk.files.transcripts.nist import get_channel_words, parse_ctm

#: An id that ends in a channel, such as sw2005A, sw2005_b or sw2005:2.
_ID_WITH_CHANNEL = re.compile(r"(.+?)(?:[:_-]?([AB])|[:_-]([ab])|:([1-9]))")
_FINGERPRINT_BATCH_SIZE = 1 << 14


class Corpus(ABC):
    """A read-only collection of utterances, indexed by id. Create one with `open_corpus`.

    An id matches with or without its file extension, and without its directories if the remaining
    name is unique. Relative paths are resolved against the working directory at the time of
    opening, also after `os.chdir` or pickling. Several threads may read from one corpus.

    Attributes:
        path: The absolute path of the file or directory, or the rspecifier of a command.
        name: The path as it appears in messages.
        options: The options that the corpus was opened with, with absolute paths.
        keys: The name of each file or entry. One key has several ids if it contains several
            speakers or channels.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
        >>> corpus = pylsaspk.open_corpus("vectors.npz")
        >>> corpus.ids
        ['a', 'b']
    """

    def __init__(self, path: Path, options: CorpusOptions) -> None:
        self.options = options = resolve_option_paths(options)
        self._working_directory = directory = options.working_folder or Path.cwd()
        self.path = path = directory / path
        path_parts, depth = path.parts, len(directory.parts)
        is_inside = len(path_parts) > depth and path_parts[:depth] == directory.parts
        self.name = Path(*path_parts[depth:]) if is_inside else path
        self.keys = self._build_index()
        self._rows = dict(zip(self.keys, range(len(self.keys)), strict=True))
        if not self.keys:
            raise InputError(f"{self._describe_empty_corpus()}; check the path and file extensions")
        if len(self._rows) < len(self.keys):
            duplicates = [key for key, count in Counter(self.keys).items() if count > 1]
            raise InputError(
                f"{self.name} repeats the id {format_names(duplicates)}; ids must be unique"
            )
        ctm_text = read_text(options.ctm, options.encoding) if options.ctm else ""
        with add_error_context(options.ctm):
            self._word_timings = parse_ctm(ctm_text) if ctm_text else {}

    @property
    def ids(self) -> list[str]:
        """The id of each utterance: a file or entry, or one of its speakers or channels."""
        return self.keys

    @property
    def speakers(self) -> dict[str, list[str]] | None:
        """The ids of each speaker, or None if the corpus has no speaker labels."""
        return None

    @property
    def conversations(self) -> dict[str, str]:
        """The conversation of each id. Ids of the same conversation are different speakers."""
        return {id_: self._get_conversation(id_) or id_ for id_ in self.ids}

    def get_conversation(self, id_: str) -> str | None:
        """Look up the conversation of one utterance, without listing the corpus.

        Args:
            id_: The utterance's id, in any form that `item` accepts.

        Returns:
            The conversation, or None unless the corpus says that the utterance is part of one.

        Raises:
            InputError: If the id matches several utterances.

        Examples:
            >>> from pathlib import Path
            >>> import pylsaspk
            >>> _ = Path("call.csv").write_text("speaker,text\\nAnn,Hello\\nBo,Good morning\\n")
            >>> pylsaspk.open_corpus("call.csv").get_conversation("Ann")
            'call'
        """
        if (match := self._resolve_id(id_)) is None:
            return None
        key, channel = match
        return self._get_conversation(key) or (remove_extension(key) if channel else None)

    def missing(self, ids: Iterable[str]) -> list[str]:
        """Find the ids that match no utterance, without reading any audio or array.

        Args:
            ids: The ids to look up.

        Returns:
            The unknown ids, in the order given.

        Raises:
            InputError: If an id matches several utterances.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").missing(["a", "b.wav", "c"])
            ['c']
        """
        rows_by_id, missing_ids = self._rows_by_id, []
        for id_ in filterfalse(rows_by_id.__contains__, ids):
            if (match := self._resolve_id(id_)) is None:
                missing_ids.append(id_)
            elif match[0] in self._rows:
                rows_by_id[id_] = self._rows[match[0]]
        return missing_ids

    def stored_order(self, ids: Sequence[str]) -> Indices:
        """Sort ids by their position in the corpus, which is the fastest order to read them in.

        Args:
            ids: The ids to sort. One that differs from its key, for example by an extension, is
                sorted first unless it has been passed to `missing`.

        Returns:
            Indices into `ids`, of shape (len(ids),).

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").stored_order(["b", "a"]).tolist()
            [1, 0]
        """
        return np.argsort(self._find_rows(ids), kind="stable")

    def item(self, id_: str) -> Item:
        """Read one utterance.

        Args:
            id_: The utterance's id. For audio it may end in a channel, as in ``sw2005_B``.

        Returns:
            A transcript as a `str`, audio as a `Recording`, an embedding of shape (dimension,), or
            features of shape (frame_count, dimension).

        Raises:
            InputError: If the id is unknown or ambiguous, or its data cannot be read.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").item("b")
            array([0., 1.])
        """
        if (match := self._resolve_id(id_)) is None:
            raise self._make_unknown_id_error(id_)
        key, channel = match[0], match[1] or self.options.channel
        try:
            item = self._read_item(key, channel)
        except (InputError, OSError) as error:
            raise InputError(f"utterance {id_!r}: {error}") from None
        if self.options.ctm and isinstance(item, Recording):
            return replace(item, words=self._get_words(id_, key, channel))
        return remove_batch_axes(item) if isinstance(item, np.ndarray) else item

    def items(self, ids: Sequence[str]) -> list[Item]:
        """Read several utterances.

        Args:
            ids: The utterances' ids.

        Returns:
            The result of `item` for each id.

        Raises:
            InputError: If an id is unknown or ambiguous, or its data cannot be read.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").items(["b", "a"])
            [array([0., 1.]), array([1., 0.])]
        """
        return [self.item(id_) for id_ in ids]

    def vectors(self, ids: Sequence[str]) -> Array:
        """Read embeddings into one matrix, which is much faster than `items`.

        Args:
            ids: The utterances' ids. They may repeat.

        Returns:
            A matrix of shape (len(ids), dimension) in the stored dtype. It is not checked for NaN.

        Raises:
            InputError: If an id is unknown, or the utterances are not vectors of one length.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").vectors(["b", "a"])
            array([[0., 1.],
                   [1., 0.]])
        """
        if (matrix := self._gather_vectors(ids)) is not None:
            return matrix
        items: list[Any] = self.items(ids)
        for id_, item in zip(ids, items, strict=True):
            if not isinstance(item, np.ndarray) or item.ndim != 1 or item.dtype.kind not in "fiub":
                raise InputError(f"utterance {id_!r} is not a vector")
            if len(item) != len(items[0]):
                raise InputError(
                    f"utterance {id_!r} has dimension {len(item)}, but {ids[0]!r} has dimension "
                    f"{len(items[0])}"
                )
        return np.array(items)

    def files(self, ids: Iterable[str] | None = None) -> list[Path]:
        """List the files that utterances are read from.

        Args:
            ids: The utterances' ids, or None for all of them. Unknown ids are ignored.

        Returns:
            `path` and the other input files, including optional ones such as `utt2spk` that may
            not exist.

        Raises:
            InputError: If an id matches several utterances.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> pylsaspk.open_corpus("vectors.npz").files()[0].name
            'vectors.npz'
        """
        keys = self.keys
        if ids is not None:
            keys = [match[0] for match in map(self._resolve_id, ids) if match]
        paths = [self.path, self.options.ctm, get_utt2spk_path(self), *self._list_files(keys)]
        return list(filter(None, dict.fromkeys(paths)))

    def fingerprint(self, ids: Iterable[str] | None = None) -> str:
        """Compute a digest of the options and the data, which does not depend on their location.

        Args:
            ids: The utterances to include, or None for the whole corpus.

        Returns:
            A SHA-256 digest as 64 hexadecimal digits.

        Raises:
            InputError: If an id matches several utterances.

        Examples:
            >>> import numpy as np
            >>> import pylsaspk
            >>> np.savez("first.npz", a=[1.0, 0.0], b=[0.0, 1.0])
            >>> np.savez("second.npz", a=[1.0, 0.0], b=[0.5, 0.5])
            >>> first, second = map(pylsaspk.open_corpus, ["first.npz", "second.npz"])
            >>> [first.fingerprint([id_]) == second.fingerprint([id_]) for id_ in "ab"]
            [True, False]
        """
        options = replace(self.options, ctm=None, ids=None, rttm=None, working_folder=None)
        digest = hashlib.sha256(repr(options).encode() + hash_file(self.options.ctm))
        for data in self._iter_all_contents() if ids is None else self._iter_contents(list(ids)):
            digest.update(b"%d:" % len(data))
            digest.update(data)
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.options)

    @abstractmethod
    def _build_index(self) -> list[str]:
        """Scan the corpus and return its keys. A key's row is its index in this list."""

    @abstractmethod
    def _read_item(self, key: str, channel: str | None) -> Item:
        """Read the utterance of `key`, taking `channel` if it has several."""

    def _get_conversation(self, key: str) -> str | None:
        """Return the conversation that `key` is one side of, if the corpus names one."""
        return None

    def _gather_rows(self, rows: Indices) -> Array | None:
        """Stack the arrays of `rows` in one operation, or return None if the format cannot."""
        return None

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        """Return the files, other than `path`, that `keys` are read from."""
        return ()

    @property
    def _has_channels(self) -> bool:
        """Whether an id may end in a channel."""
        return False

    @property
    def _sidecar_directory(self) -> Path | None:
        """The directory of companion files such as `utt2spk`, if the corpus can have any."""
        return self.path.parent if self.path.is_file() else None

    def _get_example_ids(self) -> list[str]:
        return self.keys[:3]

    def _describe_empty_corpus(self) -> str:
        kinds = self.options.kinds
        return (
            f"{self.name} holds no {'utterances' if kinds == tuple(Kind) else ' or '.join(kinds)}"
        )

    def _iter_all_contents(self) -> Iterable[bytes]:
        """Yield bytes that change whenever any part of the corpus does."""
        return map(hash_file, [self.path, *self._list_files(self.keys)])

    def _iter_contents(self, ids: list[str]) -> Iterable[bytes]:
        """Yield bytes that change whenever the utterance of any of `ids` does."""
        for batch_ids in map(list, batched(ids, _FINGERPRINT_BATCH_SIZE, strict=False)):
            matrix = None
            with suppress(InputError, OSError):
                matrix = self._gather_vectors(batch_ids)
            yield repr(batch_ids).encode()
            if matrix is None:
                yield from map(self._read_content, batch_ids)
            else:
                yield _serialize_item(matrix)

    def _read_content(self, id_: str) -> bytes:
        try:
            return _serialize_item(self.item(id_))
        except InputError:
            return b""

    def _gather_vectors(self, ids: Sequence[str]) -> Array | None:
        if not len(ids) or type(self)._gather_rows is Corpus._gather_rows:
            return None
        if (rows := self._find_rows(ids)).min() < 0:
            if missing_ids := self.missing(ids):
                raise self._make_unknown_id_error(missing_ids[0])
            rows = self._find_rows(ids)
        return self._gather_row_vectors(rows) if rows.min() >= 0 else None

    def _find_rows(self, ids: Sequence[str]) -> Indices:
        """Return the row of each id, or -1 unless it is a key or `missing` has resolved it."""
        return np.fromiter(map(self._rows_by_id.get, ids, repeat(-1)), np.int64, len(ids))

    def _gather_row_vectors(self, rows: Indices) -> Array | None:
        stack = self._gather_rows(rows)
        if stack is None or stack.ndim < 2 or stack[0].size != stack.shape[-1]:
            return None
        return stack.reshape(len(rows), stack.shape[-1])

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        """The row of each key, and of each alias that `missing` has resolved."""
        return self._rows.copy()

    def _make_unknown_id_error(self, id_: str) -> InputError:
        return InputError(f"{self.name} has no utterance {id_!r}; {format_example_ids(self)}")

    def _resolve_id(self, id_: str) -> tuple[str, str | None] | None:
        """Return the key of an id and the channel that the id ends in, or None if it is unknown."""
        if (key := self._find_key(id_)) is not None:
            return key, None
        if (match := _ID_WITH_CHANNEL.fullmatch(id_)) and self._has_channels:
            key = self._find_key(match[1])
            return None if key is None else (key, match[match.lastindex or 0])
        return None

    def _find_key(self, id_: str) -> str | None:
        if id_ in self._rows:
            return id_
        if (stem := remove_extension(id_)) in self._rows:
            return stem
        return self._aliases.find_key(id_)

    @cached_property
    def _aliases(self) -> AliasIndex:
        return AliasIndex(self.name, ((key, key) for key in self.keys))

    def _get_words(self, id_: str, key: str, channel: str | None) -> tuple[Word, ...]:
        """Return an utterance's word timings from the CTM."""
        stem = remove_extension(key)
        return self._find_words(id_, [id_, stem, stem.rpartition("/")[2]], channel)

    def _find_words(self, id_: str, names: list[str], channel: str | None) -> tuple[Word, ...]:
        """Return the word timings of the first of `names` that the CTM has."""
        with add_error_context(self.options.ctm):
            for name in names:
                if name in self._word_timings:
                    return tuple(get_channel_words(self._word_timings[name], name, channel))
            raise InputError(
                f"has no words for {id_!r}; its recordings are "
                f"{format_names(self._word_timings, 3)}"
            )


class Utterance(NamedTuple):
    """A reference to an utterance of a corpus, which is read only when it is needed.

    Every function that takes an item also takes an `Utterance`.

    Attributes:
        corpus: The corpus that contains the utterance.
        id: The utterance's id in `corpus`.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> np.savez("vectors.npz", a=[1.0, 0.0], b=[0.0, 1.0])
        >>> utterance = pylsaspk.Utterance(pylsaspk.open_corpus("vectors.npz"), "a")
        >>> list(pylsaspk.enroll({"ann": [utterance]}, method="vectors").names)
        ['ann']
    """

    corpus: Corpus
    id: str


@dataclass(frozen=True, eq=False)
class UtteranceList(Sequence[Utterance]):
    """Utterances of one corpus, whose vectors can be read without an object for each."""

    corpus: Corpus
    #: The ids, as an array of objects.
    ids: Array
    #: The row of each id in `corpus`, or -1 for an id that has yet to be resolved.
    rows: Indices

    @classmethod
    def from_ids(cls, corpus: Corpus, ids: Sequence[str]) -> UtteranceList:
        return cls(corpus, np.array(ids, dtype=object), corpus._find_rows(ids))

    def take(self, indices: Indices | slice) -> UtteranceList:
        return UtteranceList(self.corpus, self.ids[indices], self.rows[indices])

    def read_vectors(self) -> Array:
        """Return the result of `Corpus.vectors`, without looking up the ids again."""
        matrix = self.corpus._gather_row_vectors(self.rows) if self.rows.min() >= 0 else None
        return self.corpus.vectors(self.ids.tolist()) if matrix is None else matrix

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(index)
        return Utterance(self.corpus, self.ids[index])

    def __iter__(self) -> Iterator[Utterance]:
        return map(Utterance, repeat(self.corpus), self.ids)

    def __len__(self) -> int:
        return len(self.ids)


class AliasIndex:
    """Looks up a key by a full path or a base name, each with or without its extension."""

    def __init__(self, corpus_name: Path, paths_and_keys: Iterable[tuple[str, str]]) -> None:
        self._corpus_name = corpus_name
        self._keys_by_path: dict[str, list[str]] = defaultdict(list)
        self._keys_by_base_name: dict[str, list[str]] = defaultdict(list)
        for path, key in paths_and_keys:
            normalized_path = _normalize_id(path)
            for alias in {normalized_path, remove_extension(normalized_path)}:
                self._keys_by_path[alias].append(key)
                if "/" in alias:
                    self._keys_by_base_name[alias.rpartition("/")[2]].append(key)

    def find_key(self, id_: str) -> str | None:
        """Return the key that `id_` matches, or None. Raise `InputError` if it matches several."""
        normalized_id = _normalize_id(id_)
        for alias in (normalized_id, remove_extension(normalized_id)):
            for keys_by_alias in (self._keys_by_path, self._keys_by_base_name):
                if len(keys := keys_by_alias.get(alias, ())) > 1:
                    raise InputError(
                        f"{id_!r} could be {format_names(keys)} in {self._corpus_name}; rename "
                        "one, or "
                        "give the id with its directory and extension"
                    )
                if keys:
                    return keys[0]
        return None


def format_example_ids(corpus: Corpus) -> str:
    """Show a few ids of `corpus`, for a message about an id that it does not have."""
    return f"its ids include {format_names(corpus._get_example_ids())}"


def get_utt2spk_path(corpus: Corpus) -> Path | None:
    """Return the path that the corpus's own `utt2spk` would have. The file may not exist."""
    directory = corpus._sidecar_directory
    return directory and directory / "utt2spk"


def resolve_option_paths(options: CorpusOptions) -> CorpusOptions:
    """Make the paths in `options` absolute, so that they do not depend on the working directory."""
    paths = {name: path for name in ("ctm", "ids", "rttm") if (path := getattr(options, name))}
    directory = options.working_folder
    if not paths and isinstance(directory, Path) and directory.is_absolute():
        return options
    directory = Path(directory).absolute() if directory else Path.cwd()
    absolute_paths: dict[str, Any] = {name: directory / path for name, path in paths.items()}
    return replace(options, working_folder=directory, **absolute_paths)


def remove_extension(name: str) -> str:
    """Remove the extension of `name`, if it is that of a supported file type."""
    stem, dot, extension = name.rpartition(".")
    return stem if dot + extension.lower() in KINDS_BY_SUFFIX else name


def hash_file(path: Path | None) -> bytes:
    """Return a file's SHA-256 digest, or no bytes if it is unreadable. Its reader reports that."""
    if path is not None and path.is_file():
        with suppress(OSError), path.open("rb", buffering=0) as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    return b""


def _serialize_item(item: Item) -> bytes:
    if isinstance(item, Recording):
        return repr((item.rate, item.words)).encode() + item.samples.tobytes()
    if isinstance(item, np.ndarray):
        return repr((item.dtype.str, item.shape)).encode() + item.tobytes()
    return repr(item).encode()


def _normalize_id(id_: str) -> str:
    # macOS stores file names in decomposed Unicode, and Windows paths use backslashes.
    return unicodedata.normalize("NFC", id_).replace("\\", "/").removeprefix("./")
