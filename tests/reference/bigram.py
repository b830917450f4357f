"""Reference `bigram`: the log-likelihood ratio, computed bigram by bigram."""

from math import log
from statistics import mean

from tests.reference.lsa import count_ngrams


def compute_score(speaker, background, test, smoothing):
    """`speaker` and `background` are lists of texts."""
    speaker_counts, background_counts = (
        count_ngrams(speaker, (2, 2)),
        count_ngrams(background, (2, 2)),
    )
    ratios = []
    for bigram in count_ngrams([test], (2, 2)).elements():
        background_probability = (background_counts[bigram] + 1) / (
            background_counts.total() + len(background_counts) + 1
        )
        speaker_probability = (1 - smoothing) * speaker_counts[
            bigram
        ] / speaker_counts.total() + smoothing * background_probability
        ratios.append(log(speaker_probability / background_probability))
    return mean(ratios)
