import doctest
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from pylsaspk import InputError, NgramCounter
from pylsaspk.features import counter as counter_module
from pylsaspk.kernels.ngrams import vocabulary
from tests.corpora import load_protocol
from tests.reference import ngrams as reference


def count_with_reference(texts, names, orders, boundaries):
    rows = [reference.count_ngrams(text, orders, boundaries) for text in texts]
    return [[row[name] for name in names] for row in rows]


@pytest.mark.parametrize("boundaries", [False, True])
@pytest.mark.parametrize("min_count", [1, 2, 7])
@pytest.mark.parametrize("orders", [(1, 1), (1, 5), (2, 3), (4, 4)])
def test_counter_matches_reference_for_any_chunking(
    rng, monkeypatch, orders, min_count, boundaries
):
    monkeypatch.setattr(vocabulary, "_CHARACTERS_PER_CHUNK", 500)
    monkeypatch.setattr(vocabulary, "_OCCURRENCES_PER_CHUNK", 100)
    texts = [reference.make_random_text(rng, length) for length in (0, 1, 2, 60, 0, 700)]
    texts += [reference.make_random_text(rng, 1200, words=900), ["W1", "w1", "é"], []]
    unseen = ["", reference.make_random_text(rng, 300, words=9), "w1 new w1 w1", ("w1", "w2")]
    totals = sum((reference.count_ngrams(text, orders, boundaries) for text in texts), Counter())
    names = sorted(name for name, total in totals.items() if total >= min_count)

    for workers, ordered_texts in [(1, texts), (3, texts[::-1])]:
        counter = NgramCounter(orders, min_count, boundaries, workers=workers)
        fitted = counter.fit_transform(iter(ordered_texts))
        assert counter.get_feature_names_out().tolist() == names
        for counts, rows in [(fitted, ordered_texts), (counter.transform(unseen), unseen)]:
            assert counts.toarray().tolist() == count_with_reference(
                rows, names, orders, boundaries
            )
            counts.check_format()
            assert counts.has_canonical_format
            assert (counts.format, counts.dtype) == ("csr", np.int64)
        assert (counter.transform(ordered_texts) != fitted).nnz == 0


def test_counter_matches_scikit_learn_on_switchboard():
    from sklearn.feature_extraction.text import CountVectorizer

    paths = list(load_protocol("switchboard").files.values())[:30]
    lines = [line for path in paths for line in path.read_text().splitlines()]
    baseline = CountVectorizer(ngram_range=(1, 5), token_pattern=r"\w+(?:['-]\w+)*")
    counter = NgramCounter()
    assert (counter.fit_transform(lines) != baseline.fit_transform(lines)).nnz == 0
    assert counter.vocabulary_ == baseline.vocabulary_


@pytest.mark.parametrize("texts", [[], ["", "?"], ["rare"]])
def test_counter_without_frequent_ngrams_returns_no_columns(texts):
    counter = NgramCounter(min_count=2)
    assert counter.fit_transform(texts).shape == (len(texts), 0)
    assert counter.transform(["a"]).shape == (1, 0)


def test_unpickled_counter_keeps_fitted_options_until_refit():
    counter = NgramCounter((2, 2), units="auto", line_breaks=False).fit(["你好\n吗"])
    assert counter.transform([]).shape == (0, 2)
    copy = pickle.loads(pickle.dumps(counter)).set_params(orders=(1, 1), units="words")
    assert copy.transform(["好吗"]).toarray().tolist() == [[0, 1]]
    assert copy.vocabulary_ == {"你 好": 0, "好 吗": 1}
    assert copy.fit(["好吗"]).vocabulary_ == {"好吗": 0}


def test_grid_search_selects_best_orders():
    from sklearn.model_selection import GridSearchCV
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    texts, labels = ["dog bites man", "man bites dog"] * 4, [0, 1] * 4
    grid = {"ngramcounter__orders": [(1, 1), (1, 2)]}
    search = GridSearchCV(make_pipeline(NgramCounter(), MultinomialNB()), grid, cv=2)
    best = search.fit(texts, labels).best_estimator_
    assert search.best_params_ == {"ngramcounter__orders": (1, 2)}
    assert best.predict(["a man bites"]).tolist() == [1]
    assert best[:1].transform(["dog"]).shape == (1, len(best[:1].get_feature_names_out()))


def test_fit_does_not_import_scikit_learn():
    script = (
        "import sys, pylsaspk; pylsaspk.NgramCounter().fit(['a']); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_counter_doctests_pass():
    results = doctest.testmod(counter_module)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NgramCounter().fit("one text"), "put it in a list"),
        (lambda: NgramCounter().fit(["a", float("nan")]), r"texts\[1\] must be a string"),
        (lambda: NgramCounter().fit([b"bytes"]), r"texts\[0\] must be a string"),
        (lambda: NgramCounter().fit([["a", 1]]), r"texts\[0\] must be a string"),
        (lambda: NgramCounter(min_count=0.5).fit(["a"]), "min_count must be"),
        (lambda: NgramCounter().transform(["a"]), "call fit first"),
        (lambda: NgramCounter().set_params(min_df=2), "'min_df'"),
    ],
)
def test_counter_error_names_invalid_argument(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_counter_with_dataframe_counts_rows_of_single_column():
    pl = pytest.importorskip("polars")
    texts = ["so we left", "you know", "right"]
    expected = NgramCounter().fit_transform(texts).toarray()
    assert (NgramCounter().fit_transform(pl.DataFrame({"text": texts})) == expected).all()
    with pytest.raises(InputError, match="choose among 'text', 'who'"):
        NgramCounter().fit(pl.DataFrame({"text": texts, "who": texts}))
    with pytest.raises(InputError, match="not a mapping"):
        NgramCounter().fit({"ann": texts[0]})


def test_counter_rejects_sentences_in_token_list():
    with pytest.raises(InputError, match="join sentences with newlines"):
        NgramCounter().fit([["Well, you know.", "So we left."]])
