"""Simulations of other transcription conventions and of ASR errors, for English transcripts.

Each `Rewrite` maps a text to a text. They share no code with the package.
"""

import random
import re
import string
import textwrap
from collections.abc import Callable, Sequence

Rewrite = Callable[[str], str]

NOTICE = (
    "This transcript was generated automatically and may contain errors or omissions.\n"
    "It is confidential, and must not be copied or shared without the consent of all who took part."
)

_FILLERS = "uh-huh|um-hum|huh-uh|uh-uh|mm-hmm|uh|um|er|erm|ah|huh|hm+|mm+"
_FILLER = re.compile(rf"(?<![\w'-])(?:{_FILLERS})(?![\w'-]) ?[,.]?", re.IGNORECASE)
_WORD_FRAGMENT = re.compile(r"\b[\w']+-(?![\w-]) ?,?")
_REPEAT = re.compile(r"(?<![\w'-])((?:[\w']+ )?[\w']+)(?:[, ]+\1(?![\w'-]))+", re.IGNORECASE)


def remove_apostrophes_and_hyphens(text: str) -> str:
    """``don't`` and ``uh-huh`` become ``dont`` and ``uhhuh``."""
    return re.sub("['-]", "", text)


def split_at_apostrophes_and_hyphens(text: str) -> str:
    """``don't`` and ``uh-huh`` become ``don t`` and ``uh huh``."""
    return re.sub("['-]", " ", text)


def remove_disfluencies(text: str) -> str:
    """Remove filled pauses, word fragments and repeats of one or two words, as Whisper does."""
    return _REPEAT.sub(r"\1", _WORD_FRAGMENT.sub("", _FILLER.sub("", text)))


def prepend_notice(text: str) -> str:
    return f"{NOTICE}\n{text}"


def join_lines(text: str) -> str:
    return " ".join(text.split())


def wrap_lines(text: str) -> str:
    return textwrap.fill(text, 72, break_on_hyphens=False)


def convert_to_uppercase(text: str) -> str:
    """Convert to upper case and remove punctuation, as some ASR systems do."""
    return text.upper().translate(
        {ord(mark): " " for mark in string.punctuation if mark not in "'-"}
    )


def make_line_truncator(count: int) -> Rewrite:
    return lambda text: "\n".join(text.splitlines()[:count])


def make_word_truncator(count: int) -> Rewrite:
    """Truncate to `count` words, keeping line breaks. Two CJK characters count as one word."""
    unspaced = "\u3040-\u30ff\u4e00-\u9fff"
    word = re.compile(rf"[{unspaced}]{{1,2}}|[^\W{unspaced}]+(?:['-][^\W{unspaced}]+)*")

    def truncate_text(text: str) -> str:
        starts = [match.start() for match in word.finditer(text)]
        return text[: starts[count]] if len(starts) > count else text

    return truncate_text


def make_error_simulator(rate: float, running_words: Sequence[str]) -> Rewrite:
    """Simulate word errors at `rate`: 60 % substitutions, 25 % deletions and 15 % insertions.

    Substituted and inserted words are drawn uniformly from the tokens in `running_words`. The
    random seed is the text itself.
    """

    def add_errors(text: str) -> str:
        rng = random.Random(text)

        def corrupt_word(word: str) -> str:
            if rng.random() >= rate:
                return word
            substitute = rng.choice(running_words)
            return rng.choices([substitute, "", f"{word} {substitute}"], weights=[60, 25, 15])[0]

        return re.sub(r"\w+(?:['-]\w+)*", lambda match: corrupt_word(match[0]), text)

    return add_errors
