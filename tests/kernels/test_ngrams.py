from collections import Counter

import numpy as np
import pytest

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.errors import InputError
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.kernels import ngrams
from tests.reference import ngrams as reference


def decode_counts(front_end, texts, keys, counts):
    names = {key: name for text in texts for key, name in front_end.decode_keys(text).items()}
    return {names[key]: count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)}


@pytest.mark.parametrize("boundaries", [False, True])
@pytest.mark.parametrize("orders", [(1, 1), (1, 5), (2, 2), (3, 15)])
def test_ngrams_front_end_matches_reference(rng, orders, boundaries):
    texts = [reference.make_random_text(rng, length) for length in (0, 1, 2, 30, 0, 400, 0)]
    texts += [("A", "b", "A"), (), " ".join("x" * n + end for n in range(20) for end in "ab")]
    front_end = Ngrams(orders, boundaries)
    features = front_end.extract(texts)
    for text, keys, counts in zip(texts, features["keys"], features["counts"], strict=True):
        decoded = decode_counts(front_end, [text], keys, counts)
        assert decoded == reference.count_ngrams(text, orders, boundaries)
        assert ngrams.get_orders(keys).tolist() == [len(name.split()) for name in decoded]
        assert (keys[1:] > keys[:-1]).all()


def test_ngram_keys_equal_those_in_released_model_files():
    assert Ngrams((1, 2)).decode_keys("I misunderstood") == {
        0x0E5C6A9A475CE102: "i misunderstood",
        0x22817FFB9611F5B1: "i",
        0x8A07EEE30FADDDC2: "<s> i",
        0xBC3F0D1CF3875792: "misunderstood </s>",
        0xF5D5B7D767763241: "misunderstood",
    }


def test_pool_sums_counts_of_each_group(rng):
    texts = [reference.make_random_text(rng, length) for length in (50, 0, 70, 0, 20)]
    features = Ngrams().extract(texts)
    keys, counts = ngrams.merge_counts(features["keys"], features["counts"], np.array([0, 3, 4, 5]))
    for row, group in enumerate([texts[:3], texts[3:4], texts[4:]]):
        expected = sum((reference.count_ngrams(text, boundaries=True) for text in group), Counter())
        assert decode_counts(Ngrams(), texts, keys[row], counts[row]) == expected


@pytest.mark.parametrize("key_limit", [50, 2**64 - 1], ids=["clustered", "uniform"])
@pytest.mark.parametrize(("size", "queries"), [(0, 0), (0, 5), (1, 9), (40, 300), (5000, 7)])
def test_locate_matches_dictionary_lookup(rng, key_limit, size, queries):
    random_keys = rng.integers(0, key_limit, 2 * size + 1, dtype=np.uint64)
    vocabulary, _ = ngrams.count_unique(random_keys[:size])
    assert vocabulary.tolist() == sorted(set(random_keys[:size].tolist()))
    indices = {key: index for index, key in enumerate(vocabulary.tolist())}
    keys = rng.choice(random_keys, queries)
    assert ngrams.locate_keys(keys, vocabulary).tolist() == [
        indices.get(k, -1) for k in keys.tolist()
    ]


def test_tabulate_drops_out_of_vocabulary_keys():
    offsets = np.array([0, 0, 3, 4, 5])
    keys = Ragged(np.array([1, 5, 9, 2, 5], dtype=np.uint64), offsets)
    table = ngrams.build_csr_matrix(keys, Ragged(np.arange(1, 6), offsets), np.uint64([5, 7, 9]))
    assert table.toarray().tolist() == [[0, 0, 0], [2, 0, 3], [0, 0, 0], [5, 0, 0]]


@pytest.mark.parametrize("orders", [(0, 1), (3, 2), (1, 16), (1.0, 2), 3, "12"])
def test_ngrams_rejects_invalid_orders(orders):
    with pytest.raises(InputError, match="orders must be"):
        Ngrams(orders)
