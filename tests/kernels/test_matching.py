import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.kernels.ngrams import matching


def make_sparse_rows(dense, labels):
    return (
        Ragged.from_rows([labels[row > 0] for row in dense]),
        Ragged.from_rows([row[row > 0].astype(np.int32) for row in dense]),
    )


@pytest.mark.parametrize("key_limit", [1000, 2**64 - 1], ids=["clustered", "uniform"])
@pytest.mark.parametrize("size", [0, 1, 60])
def test_weighted_sums_match_dense_products(rng, key_limit, size):
    keys = np.unique(rng.integers(0, key_limit, 200, dtype=np.uint64))
    counts, dense_table = rng.poisson(0.5, (6, len(keys))), rng.poisson(0.5, (9, 4))
    counts[2] = 0
    texts = Batch(**dict(zip(["keys", "counts"], make_sparse_rows(counts, keys), strict=True)))
    columns, entries = make_sparse_rows(dense_table, np.arange(1, 5, dtype=np.uint16))
    table = Batch(columns=columns, counts=entries)
    terms = np.sort(rng.choice(len(keys), size, replace=False))
    weights, rows, text_indices = (
        rng.normal(size=size),
        rng.integers(0, 9, size),
        rng.integers(0, 6, 20),
    )

    weighted = counts[text_indices][:, terms] * weights
    assert_allclose(
        matching.sum_weights(keys[terms], weights, texts, text_indices), weighted.sum(axis=1)
    )
    model = matching.TermWeights(weights, rng.normal(size=size), rows, table)
    background_sums = (counts[text_indices][:, terms] * model.scales) @ dense_table[rows]
    expected = np.column_stack([weighted.sum(axis=1), background_sums])
    parts = matching.split_by_vocabulary(texts, keys[terms])
    for labeled_texts, labels in (texts, keys[terms]), (parts["known"], None):
        sums = np.ones_like(expected)
        model.add_weighted_counts(sums, labeled_texts, text_indices, labels)
        assert_allclose(sums, expected + 1)
    assert_array_equal(parts["others"]["counts"][0], [n for n in np.delete(counts[0], terms) if n])


@pytest.mark.parametrize(
    "overrides", [{"row": 1}, {"row": -1}, {"width": 1}, {"text": 1}, {"term": 1}]
)
def test_weights_reject_indices_out_of_range(overrides):
    def compute_sums(row=0, width=2, text=0, term=0):
        count = Ragged.from_rows([np.int32([3])])
        texts = Batch(keys=Ragged.from_rows([np.uint32([term])]), counts=count)
        table = Batch(columns=Ragged.from_rows([np.uint16([1])]), counts=count)
        weights = matching.TermWeights(np.ones(1), np.ones(1), np.array([row]), table)
        weights.add_weighted_counts(sums := np.zeros((1, width)), texts, np.array([text]))
        return sums

    assert compute_sums().tolist() == [[3, 9]]
    with pytest.raises(IndexError):
        compute_sums(**overrides)


@pytest.mark.parametrize("trials", [0, 5000])
def test_score_by_model_returns_scores_in_list_order(rng, trials):
    i, j = rng.choice([0, 3, 300], trials), rng.integers(0, 1000, trials)
    scores = matching.score_by_model(lambda model, tests: 1000 * model + tests, i, j, 2)
    assert_array_equal(scores, 1000 * i + j)
