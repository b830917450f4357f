"""The character offsets of n-grams in a text as it was written, before normalization."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pylsaspk.core.utterances import Text
from pylsaspk.features.idiolect_ngrams import IdiolectNgrams
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.kernels.ngrams.tokens import tokenize_text

#: The start and stop offsets of a substring, in code points.
type Span = tuple[int, int]

_BRACKETED_TEXT = re.compile(r"\[[^\[\]\n]*\]|<[^<>\n]*>")


class Token(NamedTuple):
    #: The normalized form, as it appears in a decoded n-gram.
    text: str
    #: None for a token without letters or digits, such as a line marker.
    span: Span | None = None


def join_tokens(item: Text) -> str:
    """Return the string that the spans of `item` index."""
    return item if isinstance(item, str) else " ".join(item)


def locate_tokens(front_end: Ngrams | IdiolectNgrams, item: Text) -> list[list[Token]]:
    """Return the tokens of each line, as `front_end` splits them, with their spans.

    The tokenizer reports no offsets, so the tokens are aligned with the text by their base letters.
    """
    if isinstance(front_end, Ngrams):
        options = {"line_breaks": front_end.line_breaks, "fold_variants": front_end.fold_variants}
    else:
        options = dict.fromkeys(("fold_variants", "sentences", "rejoin"), front_end.any_transcriber)
        options["line_gaps"] = True

    def tokenize(text: Text) -> list[list[str]]:
        return tokenize_text(text, front_end.units, **options)

    text = join_tokens(item)
    if isinstance(item, str):  # Blank out annotations such as [laughter], which yield no tokens.
        text = _BRACKETED_TEXT.sub(lambda m: m[0] if tokenize(m[0]) else " " * len(m[0]), text)
    letters_by_character = {character: _get_base_letters(character) for character in set(text)}
    letters = "".join(map(letters_by_character.__getitem__, text))
    offsets = [k for k, character in enumerate(text) for _ in letters_by_character[character]]
    cursor = 0

    def locate_next_token(token: str) -> Token:
        nonlocal cursor
        token_letters = _get_base_letters(token)
        if not token_letters or (start := letters.find(token_letters, cursor)) < 0:
            return Token(token)
        cursor = start + len(token_letters)
        stop = offsets[cursor - 1] + 1
        while stop < len(text) and unicodedata.category(text[stop]).startswith("M"):
            stop += 1
        return Token(token, (offsets[start], stop))

    return [list(map(locate_next_token, line)) for line in tokenize(item)]


def locate_ngrams(
    front_end: Ngrams | IdiolectNgrams, lines: list[list[Token]], ngrams: Collection[str]
) -> dict[str, list[Span]]:
    """Return the spans where each of the decoded `ngrams` occurs as consecutive tokens."""
    spans = defaultdict[str, set[Span]](set)
    max_order = max((ngram.count(" ") + 1 for ngram in ngrams), default=0)
    for tokens in _iter_token_sequences(front_end, lines):
        for start in range(len(tokens)):
            for stop in range(start + 1, min(start + max_order, len(tokens)) + 1):
                window = tokens[start:stop]
                ngram = " ".join(token.text for token in window)
                if ngram in ngrams and (located := [token.span for token in window if token.span]):
                    spans[ngram].add((located[0][0], located[-1][1]))
    return {ngram: sorted(spans[ngram]) for ngram in ngrams}


def _iter_token_sequences(
    front_end: Ngrams | IdiolectNgrams, lines: list[list[Token]]
) -> Iterator[list[Token]]:
    for line in lines:
        # With character units, a line may start with the separator from the previous line.
        has_separator = front_end.units == "characters" and line[0].span is None
        yield [Token("<s>"), *line[has_separator:], Token("</s>")]
    if isinstance(front_end, IdiolectNgrams):  # Its running n-grams cross line breaks.
        yield [token for line in lines for token in line]


def _get_base_letters(text: str) -> str:
    """Return the letters and digits of `text` in a form that no token normalization changes."""
    folded = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i")
    return "".join(c for c in folded if c.isalnum() and unicodedata.category(c) != "Lm")
