import pytest

from pylsaspk.core.errors import InputError
from pylsaspk.features.idiolect_ngrams import IdiolectNgrams
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.kernels import ngrams
from tests.reference import idiolect as reference

NORMALIZING = IdiolectNgrams(any_transcriber=True)


def count_keys(front_end, text):
    features = front_end.extract(["<s> other words", text, ""])
    return dict(zip(features["keys"][1].tolist(), features["counts"][1].tolist(), strict=True))


def make_random_texts(rng, pieces):
    return ["".join(rng.choice(pieces, length)) for length in rng.integers(0, 30, 200)]


@pytest.mark.parametrize("units", ["words", "auto", "characters"])
@pytest.mark.parametrize("orders", [(1, 3), (3, 4)])
def test_format_1_keys_match_plain_ngram_keys(rng, units, orders):
    for text in make_random_texts(rng, list("aab好好  \n.'")):
        running = count_keys(Ngrams(orders, False, units, line_breaks=False), text)
        with_boundaries = count_keys(Ngrams(orders, True, units), text)
        edges = {
            key & ~ngrams.MAX_ORDER: n for key, n in with_boundaries.items() if key not in running
        }
        assert count_keys(IdiolectNgrams(orders, units), text) == running | edges
        assert count_keys(IdiolectNgrams(orders, units, line_breaks=False), text) == running


def test_extract_matches_reference(rng):
    for text in make_random_texts(
        rng, ["i ", "we're ", "were ", "a ", "ia ", "uh ", "uh-huh ", "\n", ". "]
    ):
        names = NORMALIZING.decode_keys(text)
        assert reference.count_ngrams(text) == {
            (
                reference.KINDS[key & ngrams.MAX_ORDER],
                reference.join_letters(names[key].split()),
            ): count
            for key, count in count_keys(NORMALIZING, text).items()
        }


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("uh-huh, I don't think it's Jo's", "uhhuh I dont think its Jos"),
        ("uh-huh, I don't think it's Jo's", "UH HUH I DON T THINK IT S JO S"),
        ("c'est l'été qu'il aime", "c est l été qu il aime"),
        ("It was 3.5. Was it?", "it was 3 5\nwas it"),
    ],
)
def test_extract_gives_equal_counts_for_transcription_variants(text, variant):
    assert count_keys(NORMALIZING, text) == count_keys(NORMALIZING, variant)


def test_extract_does_not_rejoin_short_words_of_other_languages():
    assert {"ve", "s"} <= set(NORMALIZING.decode_keys("ali ve ayşe, čaj s mlékem").values())


def test_removing_disfluencies_leaves_fluent_ngrams_unchanged():
    verbatim = count_keys(NORMALIZING, "Um, I, I was, uh, it is, it is fine.\nUh-huh.")
    fluent = {key: count for key, count in verbatim.items() if key & ngrams.MAX_ORDER < 2}
    assert count_keys(NORMALIZING, "I was it is fine.") == fluent != verbatim


@pytest.mark.parametrize("front_end", [NORMALIZING, Ngrams((2, 2))])
def test_words_column_holds_unigrams_for_any_orders(front_end):
    texts = ["to be or\nnot to be", ""]
    actual, expected = front_end.extract(texts), Ngrams((1, 1)).extract(texts)
    assert actual["words"][0].tolist() == expected["keys"][0].tolist()
    assert sorted(actual["word_counts"][0]) == [1, 1, 2, 2]


def test_constructor_raises_on_invalid_orders():
    with pytest.raises(InputError, match="orders"):
        IdiolectNgrams(orders=(3, 1))
