"""The front end of `idiolect`: n-gram counts, partitioned into kinds that a transcript may lack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pylsaspk.core.arrays import Ragged, compute_offsets
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind, Text
from pylsaspk.features.base import FrontEnd
from pylsaspk.features.ngrams import count_words
from pylsaspk.kernels import ngrams
from pylsaspk.kernels._native import ngrams as native
from pylsaspk.kernels.ngrams import tokens

#: Filled pauses, which some transcribers omit. One that is a word in another language, such as
#: German "um" or "er", is still counted in that language, but as a hesitation.
HESITATIONS = (
    *("uh", "uhh", "uhm", "um", "umm", "er", "erm", "ah", "eh", "ehm", "em", "hm", "hmm", "mm"),
    *("äh", "ähm", "öh", "øh", "euh", "heu", "eee", "yyy", "э", "ээ", "эм", "呃", "음", "어"),
)
#: A listener's acknowledgements, which some transcribers omit too.
BACKCHANNELS = ("uh-huh", "um-hum", "huh-uh", "uh-uh", "huh", "mm-hmm", "mm-hm", "mhm", "嗯")
#: The kind of running n-grams. Higher kinds are disfluent or, in format 1, of a higher order.
RUNNING_KIND = 1


@dataclass(frozen=True)
class IdiolectNgrams(FrontEnd):
    """Count each text's n-grams, as the Ragged columns `keys` (unsorted) and `counts`.

    `ngrams.get_orders` returns a key's kind. Edge n-grams (kind 0) contain a start or end mark of a
    line. Running n-grams (kind 1) ignore line breaks, so a text that has lost its line breaks
    differs only in its edge n-grams. The columns `words` and `word_counts` are as in `Ngrams`.

    Args:
        orders: The lowest and the highest n-gram order, inclusive.
        units: The tokens. "auto" is words, but characters in scripts without spaces.
        line_breaks: Whether to count edge n-grams.
        any_transcriber: Whether to normalize transcription conventions. If True, variant characters
            are folded, an n-gram is hashed without its spaces, apostrophes and hyphens, and the end
            of a sentence is a line break. N-grams with a repetition, a backchannel or a hesitation
            are kinds 2, 3 and 4, and kinds 0 and 1 skip those tokens. Two more columns support
            boilerplate removal: `sentences` has the hashes of a text's long sentences, and
            `sources` has the hash of each n-gram's sentence, or 0.

    Raises:
        InputError: If `orders` or `units` is invalid.
    """

    orders: tuple[int, int] = (1, 3)
    units: tokens.Units = "auto"
    line_breaks: bool = True
    any_transcriber: bool = False

    def __post_init__(self) -> None:
        # These calls validate the options.
        self._tokenize_texts([])
        self._make_options(self.orders)

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.TEXT})

    def extract(self, items: Sequence[Text]) -> Batch:
        corpus = self._tokenize_texts(items)
        return Batch(**self._count_ngrams(corpus), **count_words(corpus, boundaries=False))

    def decode_keys(self, text: Text) -> dict[int, str]:
        """Return a map from each key of `text` to its n-gram, as tokens joined by spaces."""
        return native.spell_utterances(
            self._tokenize_texts([text]), self._make_options(self.orders)
        )

    def _count_ngrams(self, corpus: native.Corpus) -> dict[str, Any]:
        options = self._make_options(self.orders)
        keys, offsets, counts, sources, *sentences = native.count_utterances(corpus, options)
        columns = {"keys": Ragged(keys, offsets), "counts": Ragged(counts, offsets)}
        if self.any_transcriber:
            columns |= {"sources": Ragged(sources, offsets), "sentences": Ragged(*sentences)}
        return columns

    def _tokenize_texts(self, texts: Sequence[Text]) -> native.Corpus:
        normalization = dict.fromkeys(
            ("fold_variants", "sentences", "rejoin"), self.any_transcriber
        )
        return tokens.Tokenizer(self.units, line_gaps=True, **normalization).tokenize(texts)

    def _make_options(self, orders: tuple[int, int]) -> native.UtteranceOptions:
        # With character tokens, a doubled letter is not a repetition.
        marks_disfluencies = self.any_transcriber and self.units != "characters"
        fillers = (HESITATIONS, BACKCHANNELS) if marks_disfluencies else ((), ())
        checked_orders = ngrams.validate_orders(orders, self.line_breaks)
        return native.UtteranceOptions(checked_orders, self.any_transcriber, *fillers)


class IdiolectNgramsWithWords(IdiolectNgrams):
    """Add the column `unigrams` for the topic penalty: the counts of a text's fluent words.

    It is a Batch of `keys`, `counts` and `sources`, with the same normalization as the n-grams.
    """

    def _count_ngrams(self, corpus: native.Corpus) -> dict[str, Any]:
        options = self._make_options((1, 1))
        keys, offsets, counts, sources, *_ = native.count_utterances(corpus, options)
        is_fluent = ngrams.get_orders(keys) == RUNNING_KIND
        offsets = compute_offsets(is_fluent)[offsets]
        columns = {"keys": keys, "counts": counts, "sources": sources}
        unigrams = Batch(**{k: Ragged(values[is_fluent], offsets) for k, values in columns.items()})
        return {**super()._count_ngrams(corpus), "unigrams": unigrams}
