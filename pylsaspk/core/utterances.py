"""The types of an item: one utterance's transcript, audio, feature matrix or embedding."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # Command modules import `Kind`, and `--help` must not wait for NumPy.
    from pylsaspk.core.arrays import Floats


class Word(NamedTuple):
    """A word and its position in a recording.

    Attributes:
        text: The word.
        start_seconds: Its start time, from the start of the recording.
        end_seconds: Its end time, from the start of the recording.
    """

    text: str
    start_seconds: float
    end_seconds: float


@dataclass(frozen=True, eq=False)
class Recording:
    """One channel of audio.

    Attributes:
        samples: Finite floating-point samples of shape (sample_count,), at any scale.
        rate: The sample rate in Hz.
        words: The word timings, or None if they are unknown.
    """

    samples: Floats
    rate: int
    words: tuple[Word, ...] | None = None


#: A transcript with one turn or sentence on each line, or a tuple of tokens that are used as is.
type Text = str | tuple[str, ...]

#: One utterance. An array is a (frame_count, dimension) feature matrix or a 1-D embedding.
type Item = Text | Recording | Floats


class Kind(StrEnum):
    """The type of data in an item.

    Attributes:
        TEXT: A transcript.
        AUDIO: A `Recording`.
        FEATURES: A feature matrix of shape (frame_count, dimension).
        VECTOR: An embedding of shape (dimension,).
    """

    TEXT = "text"
    AUDIO = "audio"
    FEATURES = "features"
    VECTOR = "vector"


def get_kind(item: Item) -> Kind:
    """Return the kind of `item`."""
    if isinstance(item, str | tuple):
        return Kind.TEXT
    if isinstance(item, Recording):
        return Kind.AUDIO
    return Kind.VECTOR if item.ndim == 1 else Kind.FEATURES
