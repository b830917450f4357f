"""The immutable table of enrolled speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np

from pylsaspk.core.arrays import Indices
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.speakers import SpeakerSet


@dataclass(frozen=True, eq=False)
class EnrolledSpeakers:
    """Speakers with their utterances, and with one row each of `models` and `statistics`."""

    speakers: SpeakerSet
    models: Batch
    #: The result of `compute_enrollment_statistics`.
    statistics: Batch

    @classmethod
    def concatenate(cls, parts: Sequence[EnrolledSpeakers]) -> EnrolledSpeakers:
        return cls(
            SpeakerSet.concatenate([part.speakers for part in parts]),
            Batch.concatenate([part.models for part in parts]),
            Batch.concatenate([part.statistics for part in parts]),
        )

    def take(self, indices: Indices) -> EnrolledSpeakers:
        return EnrolledSpeakers(
            self.speakers.take(indices), self.models.take(indices), self.statistics.take(indices)
        )

    def __len__(self) -> int:
        return len(self.speakers)


class SpeakerTable:
    """Enrolled speakers in segments, which successive tables share.

    Segments are merged as in a log-structured merge tree: each is more than twice as long as the
    next. Appending a speaker therefore copies O(log n) rows on average, and not all n.
    """

    def __init__(self, *segments: EnrolledSpeakers) -> None:
        self.segments = segments
        self._length = sum(map(len, segments))

    def append(self, segment: EnrolledSpeakers) -> SpeakerTable:
        """Return a table with the speakers of `segment` at its end."""
        segments = list(self.segments)
        while segments and len(segments[-1]) <= 2 * len(segment):
            segment = EnrolledSpeakers.concatenate([segments.pop(), segment])
        return SpeakerTable(*segments, segment)

    def merge_segments(self) -> EnrolledSpeakers:
        """Return all speakers as one segment, which then replaces the others to save memory."""
        segments = self.segments
        if len(segments) > 1:
            self.segments = segments = (EnrolledSpeakers.concatenate(segments),)
        return segments[0]

    def locate_speaker(self, name: str) -> tuple[EnrolledSpeakers, int]:
        """Return the segment that holds `name`, and the speaker's index in it."""
        for segment in self.segments:
            if (index := segment.speakers.index.get(name)) is not None:
                return segment, index
        names = format_names(self.merge_segments().speakers.names) if len(self) else "nobody"
        raise InputError(f"these models have no speaker {name!r}; they hold {names}")

    def take_speakers(self, names: Sequence[str]) -> EnrolledSpeakers:
        """Return the speakers `names`, in that order, at a cost that depends on them alone."""
        locations = map(self.locate_speaker, names)
        return EnrolledSpeakers.concatenate(
            [
                segment.take(np.array([index for _, index in run]))
                for segment, run in groupby(locations, itemgetter(0))
            ]
        )

    def __contains__(self, name: object) -> bool:
        return any(name in segment.speakers.index for segment in self.segments)

    def __len__(self) -> int:
        return self._length
