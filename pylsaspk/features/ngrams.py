"""The n-gram front end of the `lsa` and `bigram` methods."""

from collections.abc import Sequence
from dataclasses import dataclass

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind, Text
from pylsaspk.features.base import FrontEnd
from pylsaspk.kernels import ngrams
from pylsaspk.kernels._native import ngrams as native
from pylsaspk.kernels.ngrams import tokens


@dataclass(frozen=True)
class Ngrams(FrontEnd):
    """Counts each text's n-grams into the Ragged columns `keys` (uint64, ascending) and `counts`.

    The columns `words` and `word_counts` hold the unigrams, whatever `orders` is.
    `kernels.ngrams.counts` defines the keys and the operations on them.
    """

    #: The lowest and the highest order, inclusive.
    orders: tuple[int, int] = (1, 5)
    #: Whether n-grams of order 2 and up include <s> and </s> at the ends of each line.
    boundaries: bool = True
    #: "words", "characters" or "auto": words, but characters in scripts without spaces.
    units: str = "auto"
    #: Whether a line break ends an n-gram. If False, a text is one line.
    line_breaks: bool = True
    #: Whether variant spellings of a letter, such as full-width forms, give the same token.
    fold_variants: bool = False

    def __post_init__(self) -> None:
        self._tokenize([])  # Validate the options now rather than at first use.

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.TEXT})

    def extract(self, items: Sequence[Text]) -> Batch:
        corpus, orders = self._tokenize(items)
        keys, counts = ngrams.count_unique_by_row(Ragged(*native.list_keys(corpus, orders)))
        return Batch(keys=keys, counts=counts, **count_words(corpus, self.boundaries))

    def decode_keys(self, text: Text) -> dict[int, str]:
        """Map each n-gram key of `text` to its tokens, joined by spaces."""
        return native.decode_keys(*self._tokenize([text]))

    def _tokenize(self, texts: Sequence[Text]) -> tuple[native.Corpus, native.Orders]:
        tokenizer = tokens.Tokenizer(
            self.units, self.boundaries, self.line_breaks, self.fold_variants
        )
        return tokenizer.tokenize(texts), ngrams.validate_orders(self.orders, self.boundaries)


def count_words(corpus: native.Corpus, boundaries: bool) -> dict[str, Ragged]:
    """Count the unigrams of each text, as the columns `words` and `word_counts`."""
    unigrams = native.list_keys(corpus, ngrams.validate_orders((1, 1), boundaries))
    words, counts = ngrams.count_unique_by_row(Ragged(*unigrams))
    return {"words": words, "word_counts": counts}
