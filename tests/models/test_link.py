import sys

import numpy as np
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError
from tests.synthetic import make_corpus


def compute_b_cubed(labels, true_labels):
    """Return B-cubed precision and recall."""
    is_linked, same = np.equal.outer(labels, labels), np.equal.outer(true_labels, true_labels)
    return [((is_linked & same).sum(1) / side.sum(1)).mean() for side in (is_linked, same)]


def collect_clusters(numbers):
    return {frozenset(i for i in numbers if numbers[i] == n) for n in numbers.values()}


@pytest.mark.parametrize(
    ("kind", "method"), [("text", None), ("audio", None), ("vector", "vectors")]
)
def test_link_groups_items_by_speaker(kind, method):
    corpus = make_corpus(kind)
    items = {
        (name, k): item
        for name, utterances in corpus.background.items()
        for k, item in enumerate(utterances)
    }
    background = dict(list(make_corpus(kind, background_count=30).background.items())[12:])
    labels = pylsaspk.link(items, background, {id_: id_[1] for id_ in items}, method)
    assert list(labels) == list(items)
    precision, recall = compute_b_cubed(list(labels.values()), np.repeat(range(12), 3))
    assert precision > 0.85
    assert recall > 0.6


@pytest.mark.parametrize(
    "sizes", [[30] * 4, [4] * 400, [1] * 300, [1] * 30, [1] * 2, [1] * 200 + [5] * 20]
)
def test_link_finds_any_number_of_speakers(rng, sizes):
    person = np.repeat(range(len(sizes)), sizes)
    vectors = rng.normal(size=(len(sizes), 64))[person] + rng.normal(0, 0.5, (len(person), 64))
    labels = pylsaspk.link(dict(enumerate(vectors)), method="vectors")
    assert min(compute_b_cubed(list(labels.values()), person)) > 0.95


def test_link_merges_clusters_of_weak_scores(rng):
    person = np.repeat(range(120), 8)
    vectors = rng.normal(size=(120, 64))[person] + rng.normal(0, 1.5, (len(person), 64))
    background = {
        f"other{k}": list(utterances) for k, utterances in enumerate(np.split(vectors[480:], 60))
    }
    labels = pylsaspk.link(dict(enumerate(vectors[:480])), background, method="vectors")
    precision, recall = compute_b_cubed(list(labels.values()), person[:480])
    assert precision > 0.8
    assert recall > 0.4


@pytest.mark.parametrize("topic_count", [3, 6])
def test_link_does_not_merge_different_speakers_who_share_topic(rng, topic_count):
    def make_text(topic):
        probabilities = rng.dirichlet(np.full(60, 5))
        words = [f"common{k}" for k in rng.choice(60, 600, p=probabilities)]
        words += [f"topic{topic}word{k}" for k in rng.choice(20, 200)]
        return " ".join(rng.permutation(words))

    items = {k: make_text(k % topic_count) for k in range(48)}
    assert len(set(pylsaspk.link(items, topic_penalty=False).values())) == topic_count
    assert len(set(pylsaspk.link(items).values())) >= 0.75 * len(items)


def test_link_merges_texts_of_speakers_who_each_have_own_topic(rng):
    person, word_probabilities = np.repeat(range(12), 4), rng.dirichlet(np.full(60, 5), 12)
    items = {}
    for index, speaker in enumerate(person):
        words = [f"common{k}" for k in rng.choice(60, 600, p=word_probabilities[speaker])]
        words += [f"topic{speaker}word{k}" for k in rng.choice(20, 200)]
        items[index] = " ".join(rng.permutation(words))
    assert min(compute_b_cubed(list(pylsaspk.link(items).values()), person)) > 0.9


def test_link_scores_without_topic_penalty_for_fitted_and_unfitted_background(monkeypatch):
    corpus, matrices = make_corpus("text"), []
    module = sys.modules[pylsaspk.link.__module__]
    monkeypatch.setattr(module, "subtract_topic_effect", lambda *_: None)

    def record_scores(scores, *_):
        matrices.append(scores)
        return np.arange(len(scores))

    monkeypatch.setattr(module, "cluster_scores", record_scores)
    topic = "\n".join(f"topic{k}" for k in range(30))
    items = {k: f"{text}\n{topic}" for k, text in enumerate(corpus.tests)}
    pylsaspk.link(items, corpus.background, topic_penalty=False)
    pylsaspk.link(items, corpus.background)
    pylsaspk.link(items, pylsaspk.fit_background(corpus.background))
    np.testing.assert_array_equal(matrices[1:], [matrices[0]] * 2)


def test_link_never_joins_speakers_of_one_conversation(rng):
    centroids = rng.normal(size=(10, 32))
    items = {(k, c): centroids[k] + rng.normal(0, 0.1, 32) for k in range(10) for c in range(4)}
    conversations = {(0, 0): "call", (0, 1): "call"}
    labels = pylsaspk.link(items, conversations=conversations, method="vectors")
    assert labels[0, 0] != labels[0, 1]
    assert len(set(labels.values())) == 11


def test_link_uses_background_threshold_for_few_items():
    corpus = make_corpus("vector")
    same, different = (dict(enumerate(corpus.tests[k : k + 2])) for k in (0, 1))
    assert pylsaspk.link(same, corpus.background, method="vectors") == {0: 0, 1: 0}
    assert pylsaspk.link(different, corpus.background, method="vectors") == {0: 0, 1: 1}


def test_link_leaves_empty_item_alone():
    corpus = make_corpus("text")
    items = {"a": corpus.tests[0], "b": "", "c": corpus.tests[1], "d": "", "e": corpus.tests[2]}
    with pytest.warns(DataWarning, match="left out 2 of 5"):
        labels = pylsaspk.link(items, corpus.background)
    assert {frozenset("b"), frozenset("d")} < collect_clusters(labels)


def test_link_names_cause_of_invalid_input():
    with pytest.raises(InputError, match="dict of 2 to 20,000"):
        pylsaspk.link(dict.fromkeys(range(20_001), "hello"))
    with pytest.raises(InputError, match="conversations names none"):
        pylsaspk.link({"a": "hello", "b": "hello"}, conversations={"x": 1})
