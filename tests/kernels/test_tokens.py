import unicodedata

import pytest

from pylsaspk.core.errors import InputError
from pylsaspk.kernels.ngrams.tokens import tokenize_text
from tests.corpora import load_protocol
from tests.reference import ngrams as reference


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't, uh-huh.", [["i", "don't", "uh-huh"]]),
        ("I DON’T, UH\u2011HUH", [["i", "don't", "uh-huh"]]),
        ("'cause the dogs' famili-, well--no", [["cause", "the", "dogs", "famili", "well", "no"]]),
        ("\ufeffa\u00a0b\r\n\r\nc\rd\u2028e", [["a", "b"], ["c"], ["d"], ["e"]]),
        ("Cafe\u0301 CAFÉ Straße hy\u00adphen", [["café", "café", "strasse", "hyphen"]]),
        ("हिन्दी ΟΔΟΣ Привет 你好", [["हिन्दी", "οδοσ", "привет", "你好"]]),
        ("می\u200cروم", [["می\u200cروم"]]),
        ("so[laughter]yes <door slams> no\n[noise]", [["so", "yes", "no"]]),
        ("a [b\nc] 1 < 2 > 0", [["a", "b"], ["c", "1", "2", "0"]]),
        ("a\0b\ud800c_d ❤\ufe0f", [["a", "b", "c", "d"]]),
        ("", []),
        (("AH", "[x]", "a b", ""), [["AH", "[x]", "a b", ""]]),
    ],
)
def test_tokenizer_splits_and_normalizes_words(text, expected):
    assert tokenize_text(text) == expected


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ("auto", "it's ok 我 用 iphone で す น้ ำ"),
        ("characters", "i t ' s _ o k 我 用 i p h o n e で す น้ ำ"),
    ],
)
def test_tokenizer_with_character_units_splits_characters(units, expected):
    assert tokenize_text("It's OK, 我 用iPhoneです。น้ำ", units) == [expected.split()]


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("iyi ışık", "İyi IŞIK"),
        ("ok 12 ガ", "ＯＫ １２ ｶﾞ"),
        ("كتب", "كَتَـبَ"),
        ("שלום", "שָׁלוֹם"),
        ("abc d", "\u200fa\u200ebc \u2067d\u2069"),
        ("don't", "don´t"),
        ("i 3 you so much", "i <3 you -> so <noise> <00:01.5> much"),
    ],
)
def test_tokenizer_merges_variants_only_with_fold_variants(text, variant):
    assert tokenize_text(variant, fold_variants=True) == tokenize_text(text, fold_variants=True)
    assert tokenize_text(variant) != tokenize_text(text)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\u0344\u0345\u0316\u0903"])
def test_tokenizer_presorts_long_runs_of_combining_marks(monkeypatch, marks):
    text = "é" + marks * 100 + " b"
    expected, normalize = reference.split_lines(text), unicodedata.normalize

    def normalize_presorted(normal_form, substring):
        assert len(substring) == 1 or unicodedata.is_normalized("NFD", substring[1:])
        return normalize(normal_form, substring)

    monkeypatch.setattr(unicodedata, "normalize", normalize_presorted)
    assert tokenize_text(text) == expected


def test_tokenizer_without_line_breaks_returns_one_line():
    assert tokenize_text("a b\n\nc\n", line_breaks=False) == [["a", "b", "c"]]


def test_tokenizer_rejects_unknown_units():
    with pytest.raises(InputError, match="units must be one of"):
        tokenize_text("a", "phones")


def test_tokenizer_skips_many_unclosed_brackets():
    assert tokenize_text("[<" * 500_000 + "a") == [["a"]]


def test_tokenizer_matches_reference_on_random_text(rng):
    alphabet = list("aaabZ9  ''’--[]<>.\n\r\t\0\x85\u00a0\u0301éßİǰΣकि好𝐀😀")
    for length in rng.integers(0, 40, 3000):
        text = "".join(alphabet[k] for k in rng.integers(0, len(alphabet), length))
        assert tokenize_text(text) == reference.split_lines(text), ascii(text)
        assert tokenize_text(unicodedata.normalize("NFD", text)) == tokenize_text(text), ascii(text)


def test_tokenizer_matches_reference_on_switchboard():
    for path in list(load_protocol("switchboard").files.values())[::40]:
        assert tokenize_text(path.read_text()) == reference.split_lines(path.read_text())
