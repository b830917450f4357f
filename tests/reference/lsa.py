"""Reference `lsa`: a dense matrix of counts and a full SVD for each model, as in the paper."""

from collections import Counter

import numpy as np

from tests.reference import ngrams


def count_ngrams(texts, orders):
    return sum((ngrams.count_ngrams(text, orders, boundaries=True) for text in texts), Counter())


def compute_similarity(a, b, similarity):
    if similarity == "jaccard":
        return a @ b / (a @ a + b @ b - a @ b) if a.any() else 0.0
    if similarity == "pearson":
        return (1 + compute_similarity(a - a.mean(), b - b.mean(), "cosine")) / 2
    return a @ b / np.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else 0.0


def compute_scores(speaker, background, tests, method):
    """`speaker` is a list of texts, and `background` is a list of such lists."""
    speakers = [count_ngrams(texts, method.orders) for texts in [speaker, *background]]
    if method.columns == "conversation":
        background = [[text] for texts in background for text in texts]
    columns = [count_ngrams(texts, method.orders) for texts in [speaker, *background]]
    totals = Counter()
    for column in columns:
        totals.update(column)
    terms = [term for term, total in totals.items() if total >= method.min_count]
    w = np.array([[column[term] for column in columns] for term in terms], dtype=float)

    weights = np.ones(len(terms))
    if method.entropy:
        p = (
            np.array([[counts[term] for counts in speakers] for term in terms])
            / w.sum(axis=1)[:, None]
        )
        weights /= np.maximum(-(p * np.log(np.where(p > 0, p, 1))).sum(axis=1), 0.1)
    w *= weights[:, None]

    t, s, ct = np.linalg.svd(w, full_matrices=False)
    rank = min(method.rank, np.linalg.matrix_rank(w))
    t, s, c = t[:, :rank], s[:rank], ct[:rank].T
    signs = np.array([np.sign(max(axis, key=abs)) for axis in c.T])
    t, c = t * signs, c * signs * w.any(axis=0)[:, None]

    scores = []
    for test in tests:
        x = count_ngrams([test], method.orders)
        q = (np.array([x[term] for term in terms]) * weights) @ t / s
        score, *cohort = (compute_similarity(q, row, method.similarity) for row in c)
        scores.append(
            (score - np.mean(cohort)) / (np.std(cohort) or 1) if method.test_norm else score
        )
    return np.array(scores)
