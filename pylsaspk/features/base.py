"""The front-end interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Extracts features from utterances.

    A front end has no fitted state, so an utterance's features depend only on that utterance.
    """

    @property
    def kinds(self) -> frozenset[Kind]:
        """The kinds of utterance that `extract` accepts."""
        return frozenset(Kind)

    @abstractmethod
    def extract(self, items: Sequence[Any]) -> Batch:
        """Return one row of finite features per utterance, even for a silent or empty one.

        `items` is not empty and holds one kind of utterance. Recordings share one sample rate.
        Callers pass small batches from several threads.
        """


@dataclass(frozen=True)
class CompositeFrontEnd(FrontEnd):
    """Combines front ends, with one nested Batch for each. Equal front ends are run once."""

    parts: tuple[FrontEnd, ...]

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset.intersection(*(part.kinds for part in self.parts))

    def extract(self, items: Sequence[Any]) -> Batch:
        return Batch(
            **{self.get_column_name(p): p.extract(items) for p in dict.fromkeys(self.parts)}
        )

    def get_column_name(self, part: FrontEnd) -> str:
        """Return the name of the column that holds the features of `part`."""
        return str(self.parts.index(part))
