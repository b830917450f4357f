"""Tokenization. Python normalizes the text and classifies characters, and C++ scans it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from typing import Literal

from pylsaspk.core.errors import require_choice
from pylsaspk.core.utterances import Text
from pylsaspk.kernels._native import ngrams as native

#: The unit of a token: "words", "characters", or "auto" for words, but characters in scripts that
#: are written without spaces.
type Units = Literal["words", "characters", "auto"]

#: Variants of the apostrophe and the hyphen, and invisible characters that would split a word.
_REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u02bc\uff07", "'"),
    **dict.fromkeys("\u2010\u2011", "-"),
    **dict.fromkeys("\u00ad\u2060\ufe0e\ufe0f\ufeff", ""),
}

#: With `fold_variants`, also the acute accent typed as an apostrophe, and the two half-width
#: voicing marks, which NFKC would turn into combining marks after they have been sorted.
_VARIANT_REPLACEMENTS = _REPLACEMENTS | {"\u00b4": "'", "\uff9e": "\u3099", "\uff9f": "\u309a"}

#: Optional characters: Hebrew points, Arabic vowel marks, the tatweel and bidirectional marks.
_OPTIONAL_CHARACTERS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652\u0670"
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)

#: A long run of characters that may be combining marks.
_COMBINING_RUN = re.compile(r"[^\w\x00-\x7f]{32,}")

#: Periods, question marks and exclamation marks: Latin, CJK, Arabic, Urdu, Indic and Ethiopic.
_SENTENCE_ENDS = ".?!\u3002\u061f\u06d4\u0964\u0965\u1362"

#: Rules that restore punctuation which a transcript has replaced with spaces, splitting frequent
#: English and French words. Each has the punctuation mark, phrases that show it was stripped, and a
#: pattern that matches the text before each such space.
_REJOIN_RULES = (
    (b"'", (b"don t ", b"it s ", b"that s ", b"i m "), rb"([a-z]) (?=(?:[stdm]|re|ve|ll)\b)"),
    (b"'", (b"c est ", b"j ai ", b"qu il "), rb"((?<![^ \n])(?:[cdjlmnst]|qu)) (?=[aeiouyh\xc3])"),
    (b"-", (b"h huh", b"m hum", b"m hmm"), rb"\b(uh(?= huh)|um(?= hum)|huh(?= uh)|mm(?= hmm)) "),
)

#: Persian and the Indic scripts write the two zero-width joiners inside words.
_JOINERS = "'-\u200c\u200d"

#: Prefixes of the Unicode letter names of scripts that are written without spaces.
_UNSPACED_NAME_PREFIXES = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TAI THAM", "NEW TAI LUE", "JAVANESE", "BALINESE"),
)


def _classify_character(code_point: int) -> native.CharacterClass:
    character = chr(code_point)
    category = unicodedata.category(character)[0]
    if category == "M":
        return native.CharacterClass.COMBINING_MARK
    if category in "LN":
        is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_NAME_PREFIXES)
        return native.CharacterClass.UNSPACED if is_unspaced else native.CharacterClass.LETTER
    if character in _JOINERS:
        return native.CharacterClass.JOINER
    if character in _SENTENCE_ENDS:
        return native.CharacterClass.SENTENCE_END
    return (
        native.CharacterClass.LINE_END
        if character.splitlines() == [""]
        else native.CharacterClass.SEPARATOR
    )


@cache
def _get_classifier() -> native.CharacterClassifier:
    return native.CharacterClassifier(_classify_character)


def _sort_combining_marks(match: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in match[0])
    runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)


def _normalize_text(text: str, fold_variants: bool) -> bytes:
    """Normalize and case-fold `text`, and encode it as UTF-8."""
    if text.isascii():
        return text.encode().lower()
    for variant, replacement in (_VARIANT_REPLACEMENTS if fold_variants else _REPLACEMENTS).items():
        text = text.replace(variant, replacement)
    # `normalize` reorders combining marks with a quadratic insertion sort, so presort long runs.
    text = _COMBINING_RUN.sub(_sort_combining_marks, text)
    text = unicodedata.normalize("NFKC" if fold_variants else "NFC", text).casefold()
    if fold_variants:
        # The lowercase of I depends on the language, so dotted and dotless i are merged.
        text = _OPTIONAL_CHARACTERS.sub("", text).replace("i\u0307", "i").replace("\u0131", "i")
        text = _COMBINING_RUN.sub(_sort_combining_marks, text)
    # Case folding can decompose a letter, so normalize again.
    return unicodedata.normalize("NFC", text).encode(errors="replace")


def _rejoin_split_words(text: bytes) -> bytes:
    for punctuation, phrases, pattern in [rule for rule in _REJOIN_RULES if rule[0] not in text]:
        if any(phrase in text for phrase in phrases):
            text = re.sub(pattern, rb"\1" + punctuation, text)
    return text


@dataclass(frozen=True)
class Tokenizer:
    """Options for splitting texts into lines and tokens."""

    units: str = "words"
    #: Whether each line is wrapped in <s> and </s>.
    boundaries: bool = False
    line_breaks: bool = True
    #: Whether variant spellings of a letter give the same token, and ``<3`` opens no annotation.
    fold_variants: bool = False
    #: Whether sentence-final punctuation ends a line.
    sentences: bool = False
    #: Whether ``don t`` is read as ``don't``.
    rejoin: bool = False
    #: With character units, whether the word separator is also inserted across a line break.
    line_gaps: bool = False

    @cached_property
    def _native_options(self) -> native.TokenOptions:
        require_choice("units", self.units, native.Units.__members__)
        return native.TokenOptions(
            native.Units[self.units],
            self.boundaries,
            self.line_breaks,
            self.sentences,
            self.line_gaps,
            self.fold_variants,
        )

    def tokenize(self, texts: Sequence[Text]) -> native.Corpus:
        """Tokenize `texts` into the word ids that the other n-gram kernels take."""
        normalized = [
            _normalize_text(text, self.fold_variants) if isinstance(text, str) else text
            for text in texts
        ]
        if self.rejoin:
            normalized = [
                _rejoin_split_words(text) if isinstance(text, bytes) else text
                for text in normalized
            ]
        return native.Corpus(normalized, _get_classifier(), self._native_options)


def tokenize_text(text: Text, units: str = "words", **options: bool) -> list[list[str]]:
    """Return the tokens of each nonempty line. `options` are the other tokenizer options."""
    corpus = Tokenizer(units, **options).tokenize([text])
    words = corpus.get_words()
    lines: list[list[str]] = [[]]
    for token in corpus.get_tokens().tolist():
        if token == native.BREAK:
            lines.append([])
        else:
            lines[-1].append(words[token])
    return lines[:-1]
