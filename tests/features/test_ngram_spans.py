import pytest

from pylsaspk.features.idiolect_ngrams import IdiolectNgrams
from pylsaspk.features.ngram_spans import join_tokens, locate_ngrams, locate_tokens
from pylsaspk.features.ngrams import Ngrams

IDIOLECT = IdiolectNgrams(any_transcriber=True)


@pytest.mark.parametrize(
    ("front_end", "item", "ngram", "expected"),
    [
        (IDIOLECT, "[you know] You, KNOW <you> you knowing", "you know", ["You, KNOW"]),
        (IDIOLECT, "So it is. SO what, so", "<s> so", ["So", "SO"]),
        (IDIOLECT, "I know\r\nyou do", "know you", ["know\r\nyou"]),
        (IDIOLECT, "I don t know", "don't know", ["don t know"]),
        (IDIOLECT, "I <3 it > Don’t go", "it don't", ["it > Don’t"]),
        (IDIOLECT, "Straße ﬁne Cafe\u0301!", "fine café", ["ﬁne Cafe\u0301"]),
        (IDIOLECT, "😀 我觉得，他觉得", "觉 得", ["觉得", "觉得"]),
        (IDIOLECT, "그는 정말 좋다", "정말 좋다", ["정말 좋다"]),
        (IDIOLECT, "هو كَتَـبَ ذلك", "كتب", ["كَتَـبَ"]),
        (IDIOLECT, ("[a]", "B", "c"), "B c", ["B c"]),
        (IdiolectNgrams(units="characters"), "ab\nAb", "<s> a b", ["ab", "Ab"]),
        (Ngrams((2, 2)), "I know\nyou KNOW you", "know you", ["KNOW you"]),
        (Ngrams((2, 2)), "I Know\nknow it", "know </s>", ["Know"]),
    ],
)
def test_locate_ngrams_returns_spans_in_original_text(front_end, item, ngram, expected):
    assert ngram in front_end.decode_keys(item).values()
    spans = locate_ngrams(front_end, locate_tokens(front_end, item), {ngram})[ngram]
    assert [join_tokens(item)[start:stop] for start, stop in spans] == expected
