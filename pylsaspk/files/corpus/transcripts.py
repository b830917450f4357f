"""A corpus that is one transcript file, with several speakers or conversations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from pylsaspk.core.errors import format_names, warn_user
from pylsaspk.core.utterances import Item
from pylsaspk.files.corpus.base import Corpus, remove_extension
from pylsaspk.files.error_context import add_error_context, get_suffix
from pylsaspk.files.lists import find_similar_names
from pylsaspk.files.transcripts import find_rttm, read_tracks
from pylsaspk.files.transcripts.tracks import NUMBERED_SPEAKER, Track, select_text


class TranscriptCorpus(Corpus):
    """The text of one speaker in one conversation has the id ``conversation_speaker``."""

    def _build_index(self) -> list[str]:
        tracks = read_tracks(self.path, self.options)
        stem = remove_extension(self.path.name.removesuffix(".gz"))
        self._is_table = get_suffix(self.path.name) in (".csv", ".tsv")
        # A key is a track's id, its conversation or, in a single conversation, its speaker.
        self._tracks_by_key: dict[str, list[Track]] = defaultdict(list)
        for track in tracks:
            self._tracks_by_key[track.conversation].append(track)
        is_named_by_file = self._tracks_by_key.keys() == {stem}
        if is_named_by_file:
            self._tracks_by_key |= {track.speaker: [track] for track in tracks if track.speaker}
        self._tracks_by_key |= {track.id: [track] for track in tracks}
        # In a table without a conversation column, the id is the speaker alone.
        is_by_speaker = self._is_table and is_named_by_file
        ids = [(is_by_speaker and track.speaker) or track.id for track in tracks]
        self._tracks = dict(zip(ids, tracks, strict=True))
        if len(self._tracks) < len(ids):
            return ids  # The base class reports the duplicates.
        if similar_names := find_similar_names(dict.fromkeys(track.speaker for track in tracks)):
            names = format_names(similar_names)
            warn_user(f"{self.name} has the speakers {names}, who count as different people")
        return list(self._tracks_by_key)

    @property
    def ids(self) -> list[str]:
        return [id_ for id_, track in self._tracks.items() if is_selected_speaker(track, self)]

    @property
    def speakers(self) -> dict[str, list[str]] | None:
        speakers: dict[str, list[str]] = defaultdict(list)
        has_local_numbers = not self._is_table and len(set(self.conversations.values())) > 1
        for id_ in self.ids:
            if name := self._tracks[id_].speaker:
                is_local = has_local_numbers and NUMBERED_SPEAKER.fullmatch(name)
                speakers[id_ if is_local else name].append(id_)
        return dict(speakers) or None

    @property
    def conversations(self) -> dict[str, str]:
        return {id_: self._tracks[id_].conversation for id_ in self.ids}

    @cached_property
    def _has_channels(self) -> bool:
        return any(track.channel for track in self._tracks.values())

    def _read_item(self, key: str, channel: str | None) -> Item:
        tracks = self._tracks_by_key[key]
        with add_error_context(self.name):
            return select_text(tracks, self.options.voice if tracks[1:] else None, channel)

    def _get_conversation(self, key: str) -> str | None:
        return self._tracks_by_key[key][0].conversation

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        return filter(None, [find_rttm(self.path, self.options)])


def is_selected_speaker(track: Track, corpus: Corpus) -> bool:
    """Return False if the option `voice` selects another speaker than the track's."""
    return not track.speaker or corpus.options.voice in (None, track.speaker)
