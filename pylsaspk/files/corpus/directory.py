"""Corpora with one file for each utterance or conversation: a directory tree, or a single file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pylsaspk.core.errors import InputError, format_count, format_names, warn_user
from pylsaspk.core.utterances import Item, Kind
from pylsaspk.files import audio
from pylsaspk.files.arrays import parse_numeric_text
from pylsaspk.files.corpus.base import AliasIndex, Corpus, hash_file, remove_extension
from pylsaspk.files.corpus.transcripts import is_selected_speaker
from pylsaspk.files.error_context import get_suffix
from pylsaspk.files.items import STANDARD_INPUT, get_file_kinds, read_file
from pylsaspk.files.text import read_text
from pylsaspk.files.transcripts import SUFFIXES, UNSUPPORTED_FORMATS, find_rttm, read_tracks
from pylsaspk.files.transcripts.tracks import NUMBERED_SPEAKER, NotATranscriptError, Track

#: Of the files that share a stem, only those in the first non-empty group are indexed.
_SUFFIX_PRECEDENCE = (
    (".txt", ".npy", *audio.SUFFIXES),
    SUFFIXES,
    audio.RECORDER_SUFFIXES,
    tuple(UNSUPPORTED_FORMATS),
)


class _Entry(NamedTuple):
    """An utterance: a whole file, or one speaker's track in a transcript."""

    id: str
    file_name: str
    track: Track | None = None

    @property
    def conversation(self) -> str | None:
        return self.track and _get_directory_prefix(self.file_name) + self.track.conversation


class Directory(Corpus):
    """A directory tree, keyed by relative path. Transcripts are parsed only when necessary."""

    _has_warned_of_external_file = False

    def _build_index(self) -> list[str]:
        self._all_names = sorted(iter_file_names(self.path))
        names = list(filter(self._has_requested_kind, self._all_names))
        if not names and {Kind.VECTOR, Kind.FEATURES}.intersection(self.options.kinds):
            names = self._find_text_arrays()
        # Lists and score files are also tables, and must not be indexed as transcripts.
        table_names = (name for name in names if name.endswith((".csv", ".tsv")))
        reasons = {name: reason for name in table_names if (reason := self._parse_tracks(name)[1])}
        self._skip_reasons = list(reasons.values())
        if names and all(
            name in reasons or get_suffix(name) in UNSUPPORTED_FORMATS for name in names
        ):
            raise InputError(self._parse_tracks(names[0])[1])
        names_by_stem = defaultdict(list)
        for name in names:
            if name not in reasons:
                names_by_stem[remove_extension(name)].append(name)
        return [key for group in names_by_stem.values() for key in self._select_files(group)]

    def _has_requested_kind(self, name: str) -> bool:
        return any(map(self.options.kinds.__contains__, get_file_kinds(name)))

    def _find_text_arrays(self) -> list[str]:
        """Return the `.txt` files, if the first of them contains an array."""
        names = [name for name in self._all_names if get_suffix(name) == ".txt"]
        first_text = read_text(self.path / names[0], self.options.encoding) if names else ""
        return [] if parse_numeric_text(first_text) is None else names

    def _select_files(self, names: list[str]) -> list[str]:
        """Select the files to index among several that share a stem."""
        if len(names) == 1:
            return names
        transcript_names = [name for name in names if get_suffix(name) in SUFFIXES]
        if len(transcript_names) > 1:
            transcript_names.sort(key=lambda name: SUFFIXES.index(get_suffix(name)))
            best_name = self._select_transcript(transcript_names)
            names = [name for name in names if name == best_name or name not in transcript_names]
        groups = ([n for n in names if get_suffix(n) in group] for group in _SUFFIX_PRECEDENCE)
        return next(filter(None, groups))

    def _select_transcript(self, names: list[str]) -> str:
        """Select, among the formats of one transcript, the one that labels the most speakers."""
        tracks_by_name = {name: tracks for name in names if (tracks := self._parse_tracks(name)[0])}
        best_name = max(
            tracks_by_name,
            key=lambda name: sum(bool(track.speaker) for track in tracks_by_name[name]),
            default=names[0],
        )
        vocabularies = {
            name: set(re.findall(r"\w+", " ".join(track.text for track in tracks).lower()))
            for name, tracks in tracks_by_name.items()
        }
        self._skip_reasons += [
            f"{name} has the name of {best_name} but different words; rename it"
            for name, vocabulary in vocabularies.items()
            if 2 * len(vocabulary & vocabularies[best_name]) < len(vocabulary)
        ]
        return best_name

    def _parse_tracks(self, name: str) -> tuple[list[Track], str]:
        """Return a file's tracks, and the reason to skip it if it is not a transcript.

        A corrupt file has neither. Its error is raised when the utterance is read.
        """
        try:
            is_text = Kind.TEXT in get_file_kinds(name)
            return read_tracks(self.path / name, self.options) if is_text else [], ""
        except NotATranscriptError as error:
            return [], str(error)
        except InputError, OSError:
            return [], ""

    def _describe_unsupported_files(self) -> str:
        """List the files of unknown type by suffix, except sidecars of files of a known type."""
        stems = {remove_extension(name) for name in self._all_names if get_file_kinds(name)}
        names_by_suffix = defaultdict(list)
        for name in self._all_names:
            stem, suffix = os.path.splitext(name)  # noqa: PTH122
            if not get_file_kinds(name) and stem not in stems:
                names_by_suffix[suffix.lower()].append(name)
        groups = sorted(names_by_suffix.values(), key=len, reverse=True)
        return "; ".join(format_names(names, 2) for names in groups[:10]) + "; ..." * (
            len(groups) > 10
        )

    def _describe_empty_corpus(self) -> str:
        description = super()._describe_empty_corpus()
        unsupported = self._describe_unsupported_files()
        return f"{description} (unsupported files: {unsupported})" if unsupported else description

    @property
    def ids(self) -> list[str]:
        return list(self.conversations)

    @cached_property
    def conversations(self) -> dict[str, str]:
        conversations: dict[str, str] = {}
        for entry in self._list_entries():
            ids = [entry.id] if entry.track else self._list_channel_ids(entry.id, entry.file_name)
            conversations |= dict.fromkeys(ids, entry.conversation or entry.id)
        return conversations

    @property
    def speakers(self) -> dict[str, list[str]] | None:
        """The ids of each speaker, by transcript label or else by top-level subdirectory."""
        entries = self._list_entries()
        entry_counts = Counter(entry.file_name for entry in entries)
        has_one_label = len({entry.track.speaker for entry in entries if entry.track}) == 1
        speakers: dict[str, list[str]] = defaultdict(list)
        for id_, file_name, track in entries:
            name = track.speaker if track else ""
            # "Speaker 1" is a different person in each conversation.
            is_numbered = NUMBERED_SPEAKER.fullmatch(name)
            is_uninformative = not name or is_numbered or has_one_label
            if "/" in file_name and entry_counts[file_name] == 1 and is_uninformative:
                name = file_name.partition("/")[0]
            elif is_numbered:
                name = id_
            speakers[name].append(id_)
        if (unlabeled_ids := speakers.pop("", None)) and speakers:
            warn_user(
                f"skipped {format_names(unlabeled_ids)} in {self.name}, which have no speaker label"
            )
        return dict(speakers) or None

    def _list_entries(self) -> list[_Entry]:
        """Return the utterances of the requested speakers, and warn about skipped files."""
        entries, skip_reasons = self._scan_result
        if not entries:
            raise InputError(skip_reasons[0])
        if skip_reasons:
            reasons = " | ".join(skip_reasons[:5])
            warn_user(
                f"left out {format_count(len(skip_reasons), 'file')} of {self.name}: {reasons}"
            )
        if unsupported := self._describe_unsupported_files():
            warn_user(f"skipped files of unsupported types in {self.name}: {unsupported}")
        return [
            entry
            for entry in entries
            if entry.track is None or is_selected_speaker(entry.track, self)
        ]

    @cached_property
    def _scan_result(self) -> tuple[list[_Entry], list[str]]:
        """The utterances of all files, and the reason for each file that is skipped."""
        entries, skip_reasons = [], self._skip_reasons.copy()
        for key in self.keys:
            tracks, skip_reason = self._parse_tracks(key)
            if skip_reason:
                skip_reasons.append(skip_reason)
            elif len(tracks) > 1 or any(track.speaker for track in tracks):
                prefix = _get_directory_prefix(key)
                entries += [_Entry(prefix + track.id, key, track) for track in tracks]
            else:
                entries.append(_Entry(remove_extension(key), key))
        return entries, skip_reasons

    def _list_channel_ids(self, id_: str, file_name: str) -> list[str]:
        """Return an id for each side of a two-sided call, and otherwise `id_` alone."""
        if self.options.channel is None and Kind.AUDIO in get_file_kinds(file_name):
            with suppress(InputError, OSError):
                if audio.is_two_sided_call(self.path / file_name):
                    return [f"{id_}_A", f"{id_}_B"]
        return [id_]

    @cached_property
    def _track_entries(self) -> dict[str, _Entry]:
        """The tracks of transcripts, under keys of the form ``file_name:track_id``."""
        entries = self._scan_result[0]
        return {f"{entry.file_name}:{entry.track.id}": entry for entry in entries if entry.track}

    @cached_property
    def _track_aliases(self) -> AliasIndex:
        return AliasIndex(
            self.name, ((entry.id, key) for key, entry in self._track_entries.items())
        )

    def _get_track_entry(self, key: str) -> _Entry | None:
        return self._track_entries.get(key) if ":" in key and key not in self._rows else None

    def _get_conversation(self, key: str) -> str | None:
        return entry.conversation if (entry := self._get_track_entry(key)) else None

    def _get_example_ids(self) -> list[str]:
        return [entry.id for entry in self._scan_result[0][:3]]

    def _make_unknown_id_error(self, id_: str) -> InputError:
        error = super()._make_unknown_id_error(id_)
        if (self._working_directory / id_).is_file():
            return InputError(f"{error}; to read a file outside it, give the absolute path")
        return error

    def _find_key(self, id_: str) -> str | None:
        if id_ in self._rows or (self._has_requested_kind(id_) and (self.path / id_).is_file()):
            return id_
        return (
            self._aliases.find_key(id_)
            or self.resolve_path(id_, self._working_directory)
            or self._track_aliases.find_key(id_)
        )

    def resolve_path(self, id_: str, directory: Path) -> str | None:
        """Return the absolute path of an id that is a file path relative to `directory`.

        A file outside the corpus is rejected if the corpus has the id's directory part. Such an id
        denotes a file that the corpus lacks, and `directory` is probably another copy of the data.
        """
        if not (self._has_requested_kind(id_) and (path := directory / id_).is_file()):
            return None
        is_inside = any(
            Path(normalize(path)).is_relative_to(normalize(self.path))
            for normalize in (os.path.abspath, os.path.realpath)
        )
        if not is_inside:
            if (self.path / id_).parent.is_dir():
                return None
            if not self._has_warned_of_external_file:
                self._has_warned_of_external_file = True
                warn_user(f"{id_!r} is not in {self.name}, so it is read from {path}")
        return str(path)

    @cached_property
    def _has_channels(self) -> bool:
        return any(
            Kind.AUDIO in get_file_kinds(key) or key.endswith((".ctm", ".stm")) for key in self.keys
        )

    def _read_item(self, key: str, channel: str | None) -> Item:
        if (entry := self._get_track_entry(key)) and entry.track:
            return entry.track.text
        return read_file(self.path / key, self.options, channel)

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        for key in keys:
            entry = self._get_track_entry(key)
            yield (path := self.path / (entry.file_name if entry else key))
            if path.suffix == ".ctm" and (rttm_path := find_rttm(path, self.options)):
                yield rttm_path

    def _iter_all_contents(self) -> Iterable[bytes]:
        yield repr(self.keys).encode()
        yield from map(hash_file, self._list_files(self.keys))

    def _read_content(self, id_: str) -> bytes:
        match = self._resolve_id(id_)
        if match is None or self._get_track_entry(match[0]):
            return super()._read_content(id_)
        return b"".join(map(hash_file, self._list_files(match[:1])))


class SingleFile(Corpus):
    """One file or pipe, as a corpus of one utterance."""

    def _build_index(self) -> list[str]:
        self._piped_item: Item | None = None
        return [self.path.stem]

    def _read_item(self, key: str, channel: str | None) -> Item:
        if self.name != STANDARD_INPUT and self.path.is_file():
            return read_file(self.path, self.options, channel)
        if self._piped_item is None:  # A pipe can be read only once.
            source = self.name if self.name == STANDARD_INPUT else self.path
            self._piped_item = read_file(source, self.options, channel)
        return self._piped_item


def iter_file_names(root: Path) -> Iterator[str]:
    """Yield the relative path of each visible file below `root`, following symbolic links."""

    def warn_of_error(error: OSError) -> None:
        warn_user(f"skipped the directory {error.filename}: {error.strerror}")

    for directory, subdirectories, names in os.walk(root, onerror=warn_of_error, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if _should_visit(directory, name)]
        prefix = f"{directory}/"[len(str(root)) :].lstrip("/")
        # Microsoft Office keeps a lock file, ~$NAME, next to each open document.
        yield from (prefix + name for name in names if not name.startswith((".", "~$")))


def _should_visit(parent: str, name: str) -> bool:
    """Exclude hidden directories, and symbolic links to an ancestor, which would form a cycle."""
    path = Path(parent, name)
    return not (
        name.startswith(".") or (path.is_symlink() and any(map(path.samefile, path.parents)))
    )


def _get_directory_prefix(name: str) -> str:
    return name[: name.rfind("/") + 1]
