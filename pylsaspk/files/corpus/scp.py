"""Kaldi's scp files, with their `segments` and `reco2file_and_channel`."""

import filecmp
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.utterances import Item, Kind, Word
from pylsaspk.files.ark import ArkFile, gather_vectors, is_binary_array
from pylsaspk.files.arrays import NPY_MAGIC
from pylsaspk.files.audio import make_recording, read_audio
from pylsaspk.files.audio_headers import SPHERE_MAGIC
from pylsaspk.files.corpus.base import hash_file, remove_extension
from pylsaspk.files.corpus.kaldi import KINDS_BY_TABLE, MAX_OPEN_ARKS, KaldiTable, parse_table
from pylsaspk.files.decoders import TimeRange, decode_with_ffmpeg
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.items import as_text, get_file_kinds, parse_bytes_item, read_file
from pylsaspk.files.text import read_numbered_lines, read_text

#: The segments of a recording are usually consecutive, so a small cache of recordings suffices.
_CACHED_RECORDING_COUNT = 2
_RANGE_SUFFIX = re.compile(r"(.+)\[((?:\d{1,9}:\d{1,9}|:)(?:,(?:\d{1,9}:\d{1,9}|:))?)\]")
#: Kaldi lets a row range exceed the matrix by this many rows.
_ROW_RANGE_TOLERANCE = 3
_FIELD = re.compile(r"\S+", re.ASCII)
_MAGIC_BYTES = 64


class Segment(NamedTuple):
    """The part of an scp entry that makes up an utterance. By default it is the whole entry."""

    recording: str
    time_range: TimeRange | None = None
    channel: str | None = None


class Location(NamedTuple):
    """The value of an scp entry, which Kaldi calls an rxfilename."""

    #: A path, or a command including its `|`.
    source: str
    #: The byte offset in an ark, or -1 for a whole file.
    offset: int = -1
    #: A range of rows and optionally of columns, as in ``0:9,2:5``.
    ranges: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = text.endswith("]") and _RANGE_SUFFIX.fullmatch(text)
        text, ranges = match.groups() if match else (text, "")
        source, colon, offset = text.rpartition(":")
        has_offset = colon and offset.isdecimal() and len(offset) < 19
        return cls(source, int(offset), ranges) if has_offset else cls(text, -1, ranges)

    @property
    def is_command(self) -> bool:
        return self.source.startswith("|") or self.source.endswith("|")


class Scp(KaldiTable):
    """A table that maps each key to a file, an offset in an ark, or a command."""

    def _build_index(self) -> list[str]:
        keys, values = parse_table(self._read_table_text())
        self._values = dict(zip(keys, values, strict=True))
        self._get_directories = cache(self._find_directories)
        self._get_path = cache(self._resolve_path)
        self._get_ark = lru_cache(MAX_OPEN_ARKS)(lambda name: ArkFile(self._get_path(name)))
        self._get_command_output = lru_cache(_CACHED_RECORDING_COUNT)(self._run_command)
        self._decode_cached = lru_cache(_CACHED_RECORDING_COUNT)(decode_with_ffmpeg)
        self._segments: dict[str, Segment] = {}
        # Duplicate keys are returned as they are, for the base class to report.
        if len(self._values) == len(keys) and (segments := self._read_segments()):
            self._segments = dict(segments)
            return [key for key, _ in segments]
        return keys

    def _read_table_text(self) -> str:
        if self._command:
            return os.fsdecode(self._run_command(self._command))
        return read_text(self.path, self.options.encoding)

    def _get_location(self, recording: str) -> Location:
        return Location.parse(self._values[recording])

    def _get_segment(self, key: str) -> Segment:
        return self._segments.get(key) or Segment(key)

    @cached_property
    def _has_channels(self) -> bool:
        """Whether the table contains audio, judged by its first entry."""
        location = Location.parse(next(iter(self._values.values()), ""))
        if location.is_command and self.path.name in KINDS_BY_TABLE:
            return KINDS_BY_TABLE[self.path.name] == Kind.AUDIO
        if not location.is_command and (kinds := get_file_kinds(location.source)):
            return Kind.AUDIO in kinds
        with suppress(InputError, OSError):
            if location.is_command:
                magic = self._get_command_output(location.source)[:_MAGIC_BYTES]
            else:
                magic = self._get_ark(location.source).peek(max(location.offset, 0), _MAGIC_BYTES)
            # SPHERE is the only audio format whose header is text.
            is_binary = as_text(magic, "ascii") is None or magic.startswith(SPHERE_MAGIC)
            return is_binary and not magic.startswith((b"\0B", NPY_MAGIC))
        return location.offset < 0

    def _iter_sidecar_rows(self, name: str) -> Iterator[tuple[str, list[str]]]:
        """Yield the location and fields of each line of a file that describes the recordings."""
        directory = self._sidecar_directory
        if directory and (path := directory / name).is_file() and self._has_channels:
            for line_number, line in read_numbered_lines(path, self.options.encoding):
                yield f"{path}, line {line_number}", _FIELD.findall(line)

    def _read_segments(self) -> list[tuple[str, Segment]]:
        """Read `segments`, unless it describes another table than this one."""
        rows = list(self._iter_sidecar_rows("segments"))
        recordings = (recording for _, fields in rows for recording in fields[1:2])
        if self.path.name != "wav.scp" and self._values.keys().isdisjoint(recordings):
            return []
        segments = []
        for context, fields in rows:
            try:
                key, recording, start, end, *channels = fields
                start_seconds, end_seconds = float(start), float(end)
                channel = str(int(channels[0]) + 1) if channels else None  # It is zero-based.
            except ValueError:
                raise InputError(f"{context}: expected `utterance recording start end`") from None
            if not 0 <= start_seconds < math.inf or not (
                start_seconds <= end_seconds < math.inf or end_seconds == -1
            ):
                raise InputError(f"{context}: {start} to {end} is not a valid time range")
            if recording not in self._values:
                raise InputError(
                    f"{context}: {self.name} has no recording {recording!r}; its keys are "
                    f"{format_names(self._values, 3)}"
                )
            segments.append((key, Segment(recording, (start_seconds, end_seconds), channel)))
        return segments

    @cached_property
    def _call_sides(self) -> dict[str, tuple[str, str]]:
        """The call and channel of each recording in `reco2file_and_channel`."""
        call_sides = {}
        for context, fields in self._iter_sidecar_rows("reco2file_and_channel"):
            if len(fields) != 3:
                raise InputError(f"{context}: expected `recording file A`")
            call_sides[fields[0]] = fields[1], fields[2]
        return call_sides

    def _get_conversation(self, key: str) -> str | None:
        return None if self._segments or key not in self._call_sides else self._call_sides[key][0]

    def _read_item(self, key: str, channel: str | None) -> Item:
        recording, time_range, segment_channel = self._get_segment(key)
        location = self._get_location(recording)
        value = self._load_location(location)
        subject = f"its command's output in {self.name}" if location.is_command else location.source
        if isinstance(value, np.ndarray):
            item: Item = value
        elif self._has_channels and not (isinstance(value, bytes) and _is_kaldi_array(value)):
            with add_error_context(subject):
                decode = self._decode_cached if time_range else decode_with_ffmpeg
                samples, rate = read_audio(value, time_range, decode)
                # With one channel, the command or file has already selected the side of the call.
                if samples.shape[1] > 1 and recording in self._call_sides:
                    channel = self._call_sides[recording][1]
                return make_recording(samples, rate, segment_channel or channel)
        elif isinstance(value, Path) and get_file_kinds(value.name):
            item = read_file(value, self.options, channel)
        else:
            with add_error_context(subject):
                data = value if isinstance(value, bytes) else value.read_bytes()
                item = parse_bytes_item(data, self.options, channel)
        with add_error_context(subject):
            return _slice_matrix(item, location.ranges) if location.ranges else item

    def _load_location(self, location: Location) -> Array | Path | bytes:
        if location.is_command:
            return self._get_command_output(location.source)
        if location.offset < 0:
            return self._get_path(location.source)
        return self._get_ark(location.source).read_object(location.offset)

    @cached_property
    def _ark_index(self) -> tuple[list[str], Indices, Indices] | None:
        """The ark names, and each row's ark and offset. None unless all values are `ark:offset`."""
        indices_by_name: dict[str, int] = {}
        ark_indices, offsets = [], []
        for value in self._values.values():
            name, _, offset = value.rpartition(":")
            if not (name and offset.isdecimal() and len(offset) < 19):
                return None
            ark_indices.append(indices_by_name.setdefault(name, len(indices_by_name)))
            offsets.append(int(offset))
        return list(indices_by_name), np.array(ark_indices), np.array(offsets)

    def _gather_rows(self, rows: Indices) -> Array | None:
        if self._segments or self._ark_index is None:
            return None
        names, ark_indices, offsets = self._ark_index
        try:
            return gather_vectors(
                lambda index: self._get_ark(names[index]), ark_indices[rows], offsets[rows]
            )
        except OSError:  # Reading one utterance at a time gives an error that names it.
            return None

    def _find_directories(self, name: str) -> list[Path]:
        """Return the existing directories that the relative path `name` could refer to.

        Kaldi starts at the working directory. The scp may also have been written in its own
        directory or in a parent of it, such as the root of another copy of a recipe.
        """
        working_directory = self._working_directory.resolve()
        roots = [self._working_directory]
        if self._sidecar_directory:
            scp_directory = self._sidecar_directory.resolve()
            roots.append(scp_directory)
            roots += [p for p in scp_directory.parents if not working_directory.is_relative_to(p)]
        return [root / name for root in dict.fromkeys(roots) if (root / name).is_dir()]

    def _find_paths(self, name: str) -> list[Path]:
        """Return the files that a path in the scp could refer to."""
        if not name.startswith("/"):
            directory_name, _, base_name = name.rpartition("/")
            paths = [directory / base_name for directory in self._get_directories(directory_name)]
            if existing_paths := list(filter(os.path.exists, paths)):
                return existing_paths
        return [self._working_directory / name]

    def _resolve_path(self, name: str) -> Path:
        path, *alternatives = self._find_paths(name)
        for alternative in alternatives:
            if not (path.samefile(alternative) or filecmp.cmp(path, alternative, shallow=False)):
                raise InputError(
                    f"{name} in {self.name} is ambiguous: {path} and {alternative} differ; "
                    "use absolute paths in the scp, or run from a directory without such a file"
                )
        return path

    def _list_inputs(self, source: str) -> list[Path]:
        is_command = Location(source).is_command
        return self._list_command_inputs(source) if is_command else self._find_paths(source)

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        yield from self._list_command_inputs(self._command)
        if directory := self._sidecar_directory:
            yield from (directory / "segments", directory / "reco2file_and_channel")
        recordings = (self._get_segment(key).recording for key in keys)
        for source in dict.fromkeys(self._get_location(name).source for name in recordings):
            yield from self._list_inputs(source)

    def _iter_all_contents(self) -> Iterable[bytes]:
        return self._iter_contents(self.keys)

    def _iter_contents(self, ids: list[str]) -> Iterable[bytes]:
        """For audio and commands, hash the input files and not their location-dependent names."""
        if not any("|" in value for value in self._values.values()) and not self._has_channels:
            yield from super()._iter_contents(ids)
            return

        @cache
        def hash_word(word: str, is_command: bool) -> bytes:
            paths = self._list_command_inputs(word) if is_command else self._find_paths(word)
            return b"".join(dict.fromkeys(map(hash_file, paths))) or os.fsencode(word)

        for id_ in ids:
            if match := self._resolve_id(id_):
                segment = self._get_segment(match[0])
                location = self._get_location(segment.recording)
                call_side = self._call_sides.get(segment.recording)
                yield repr((id_, segment, location.offset, location.ranges, call_side)).encode()
                words = location.source.split() if location.is_command else [location.source]
                yield from (hash_word(word, location.is_command) for word in words)

    def _get_words(self, id_: str, key: str, channel: str | None) -> tuple[Word, ...]:
        """Look the words up by utterance, by call or by recording, whichever the CTM uses."""
        if key in self._word_timings and key not in self._call_sides and key not in self._values:
            return super()._get_words(id_, key, channel)
        recording, time_range, segment_channel = self._get_segment(key)
        name, call_channel = self._call_sides.get(recording, (recording, None))
        if name not in self._word_timings:
            name, call_channel = recording, None
        start, end = time_range or (0, -1)
        names = [name] if time_range else [id_, name, remove_extension(key)]
        return tuple(
            Word(word.text, word.start_seconds - start, word.end_seconds - start)
            for word in self._find_words(id_, names, segment_channel or call_channel or channel)
            if start <= word.start_seconds and (end < 0 or word.start_seconds < end)
        )


def _is_kaldi_array(data: bytes) -> bool:
    return is_binary_array(data) or data[:_MAGIC_BYTES].lstrip().startswith(b"[")


def _slice_matrix(item: Item, ranges: str) -> Array:
    """Apply Kaldi's row and column ranges, which include both ends."""
    axis_bounds = [[int(bound) for bound in text.split(":") if bound] for text in ranges.split(",")]
    if not isinstance(item, np.ndarray) or len(axis_bounds) > item.ndim:
        raise InputError(f"is not a matrix, so it has no range [{ranges}]")
    tolerances = (_ROW_RANGE_TOLERANCE, 0)
    for bounds, size, tolerance in zip(axis_bounds, item.shape, tolerances, strict=False):
        if bounds and not (bounds[0] <= bounds[1] < size + tolerance and bounds[0] < size):
            raise InputError(f"has shape {item.shape}, so it has no range [{ranges}]; fix the scp")
    slices = (slice(bounds[0], bounds[1] + 1) if bounds else slice(None) for bounds in axis_bounds)
    return item[tuple(slices)]
