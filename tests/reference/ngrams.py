"""Reference tokenizer and n-gram counter, with regular expressions and dictionaries."""

import re
import unicodedata
from collections import Counter


def _classify_character(character):
    if unicodedata.category(character)[0] in "LNM":
        return "w"
    return "-" if character in "'-" else " "


def split_lines(text):
    if not isinstance(text, str):
        return [list(text)] if text else []
    text = re.sub("[‘’]", "'", text)
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())
    token_lines = []
    for line in text.splitlines():
        line = re.sub(r"\[[^\[\]]*\]|<(?! )[^<>]*>", " ", line)
        words = re.finditer("w+(-w+)*", "".join(map(_classify_character, line)))
        token_lines.append([line[word.start() : word.end()] for word in words])
    return [tokens for tokens in token_lines if tokens]


def count_ngrams(text, orders=(1, 5), boundaries=False):
    counts = Counter()
    for line in split_lines(text):
        for order in range(orders[0], orders[1] + 1):
            tokens = ["<s>", *line, "</s>"] if boundaries and order > 1 else line
            counts.update(" ".join(tokens[k : k + order]) for k in range(len(tokens) - order + 1))
    return counts


def make_random_text(rng, length, words=6):
    """Generate lines of Zipf-distributed words from a small vocabulary, so that n-grams repeat."""
    ranks = (words ** rng.random(length)).astype(int)
    ends = rng.choice([" ", "\n"], length, p=[0.85, 0.15])
    return "".join(f"w{rank}{end}" for rank, end in zip(ranks, ends, strict=True))
