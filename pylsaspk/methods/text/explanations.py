"""The explanation of a transcript's score: the contribution of each of its n-grams."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from pylsaspk.core.arrays import Array, Floats

#: Number of n-grams of each sign that a printed explanation lists.
PRINTED_NGRAM_COUNT = 10


class Evidence(NamedTuple):
    """One n-gram's contribution to a score.

    Attributes:
        ngram: The tokens, joined by spaces. `<s>` and `</s>` mark the start and end of a line.
        weight: The contribution, in the units of the score before cohort normalization.
    """

    ngram: str
    weight: float


@dataclass(frozen=True, repr=False)
class TextExplanation:
    """The contributions of a transcript's n-grams to its score before cohort normalization.

    `Models.explain` returns it for the text methods. Printing it lists the ten largest
    contributions of each sign.

    Attributes:
        in_favour: All n-grams with a positive weight, as (ngram, weight), largest first.
        against: All n-grams with a negative weight, largest magnitude first.

    Examples:
        >>> import pylsaspk
        >>> speakers = {"ann": ["you know, it was fine, you know"], "bo": ["I mean, it was fine"]}
        >>> models = pylsaspk.enroll(speakers, method="bigram")
        >>> models.explain("ann", "it rained, you know").in_favour[0].ngram
        'you know'
    """

    in_favour: tuple[Evidence, ...]
    against: tuple[Evidence, ...]

    @classmethod
    def from_weights(cls, weights: Mapping[str, float]) -> Self:
        """Sort n-grams by the magnitude of their weights, and split them by sign.

        Args:
            weights: The contribution of each n-gram. Those with weight 0 are dropped.

        Returns:
            The explanation. Equal weights are in alphabetical order.
        """
        ranked = sorted(
            (Evidence(ngram, float(weight)) for ngram, weight in weights.items()),
            key=lambda evidence: (-abs(evidence.weight), evidence.ngram),
        )
        return cls(
            tuple(evidence for evidence in ranked if evidence.weight > 0),
            tuple(evidence for evidence in ranked if evidence.weight < 0),
        )

    def __repr__(self) -> str:
        lines = []
        for title, entries in (("For the match", self.in_favour), ("Against it", self.against)):
            lines.append(f"{title}:" if entries else f"{title}: nothing")
            lines += [f"  {weight:+9.3g}  {text}" for text, weight in entries[:PRINTED_NGRAM_COUNT]]
            if omitted := entries[PRINTED_NGRAM_COUNT:]:
                omitted_weight = sum(weight for _, weight in omitted)
                lines.append(f"  {omitted_weight:+9.3g}  ({len(omitted):,} more)")
        return "\n".join(lines)


def sum_by_ngram(keys: Array, weights: Floats, key_to_ngram: Mapping[int, str]) -> dict[str, float]:
    """Return the total weight of each n-gram string. Several keys may decode to one string."""
    totals = defaultdict[str, float](float)
    for key, weight in zip(keys.tolist(), weights.tolist(), strict=True):
        totals[key_to_ngram[key]] += weight
    return totals
