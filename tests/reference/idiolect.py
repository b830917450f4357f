"""Reference `idiolect` without S-norm, on dense vectors, for lowercase space-separated words."""

import re
from collections import Counter
from functools import cache
from itertools import combinations
from math import log, log1p

import numpy as np

from pylsaspk.features.idiolect_ngrams import BACKCHANNELS, HESITATIONS

KINDS = ("edge", "running", "repetition", "backchannel", "hesitation")


def join_letters(words):
    return "".join(words).replace("'", "").replace("-", "")


FILLER_KINDS = dict.fromkeys(map(join_letters, BACKCHANNELS), 3)
FILLER_KINDS |= dict.fromkeys(map(join_letters, HESITATIONS), 4)


def list_windows(tokens):
    return [tokens[k : k + n] for n in (1, 2, 3) for k in range(len(tokens) - n + 1)]


def list_ngrams(lines, start, end):
    """Return (kind, n-gram) pairs, where the kind is "running" or "edge"."""
    tokens = [token for line in lines for token in line]
    return [("running", ngram) for ngram in list_windows(tokens)] + [
        ("edge", ngram)
        for line in filter(None, lines)
        for ngram in list_windows([start, *line, end])
        if len(ngram) > 1 and (ngram[0] is start or ngram[-1] is end)
    ]


def mark_disfluencies(words):
    """Return each word with the index in KINDS of its disfluent kind, or with 0 if it is fluent."""
    fluent_indices = []
    for k, word in enumerate(words):
        if join_letters(word) not in FILLER_KINDS:
            fluent_indices.append(k)
            recent = [join_letters(words[index]) for index in fluent_indices[-4:]]
            if recent[-1:] == recent[-2:-1]:
                del fluent_indices[-2]
            elif recent[-2:] == recent[-4:-2]:
                del fluent_indices[-4:-2]
    return [
        (word, FILLER_KINDS.get(join_letters(word), 2 * (k not in fluent_indices)))
        for k, word in enumerate(words)
    ]


def count_ngrams(text):
    """Return the count of each (kind, letters)."""
    lines = [mark_disfluencies(line.split()) for line in re.split("[\n.?!]", text)]
    fluent_lines = [[token for token in line if not token[1]] for line in lines]
    boundaries = ("<s>", False), ("</s>", False)
    ngrams = list_ngrams(fluent_lines, *boundaries) + [
        (KINDS[highest_kind], ngram)
        for _, ngram in list_ngrams(lines, *boundaries)
        if (highest_kind := max(kind for _, kind in ngram))
    ]
    return Counter((kind, join_letters(word for word, _ in ngram)) for kind, ngram in ngrams)


def list_fluent_words(text):
    tokens = (token for line in text.splitlines() for token in mark_disfluencies(line.split()))
    return [join_letters(word) for word, kind in tokens if not kind]


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def compute_consistency_weights(speakers):
    speakers = [texts for texts in speakers if len(texts) > 1]
    total = np.vstack(speakers).var(axis=0, ddof=1)
    deviations = np.vstack([texts - texts.mean(axis=0) for texts in speakers])
    within = (deviations**2).sum(axis=0) / (len(deviations) - len(speakers))
    correlation = np.array([1 - w / t if t else 0 for w, t in zip(within, total, strict=True)])
    speaker_counts = sum(texts.any(axis=0).astype(int) for texts in speakers)
    return 1 / (1 - correlation * speaker_counts / (speaker_counts + 10))


def compute_cosines(background, enrolled, tests, rank):
    """Return the (enrolled, tests) cosines, assuming no boilerplate and the low rarity exponent.

    Each speaker is a list of texts.
    """
    all_texts = [text for speaker in [*background, *enrolled, tests] for text in speaker]
    text_counts = {text: count_ngrams(text) for text in all_texts}
    terms = sorted(set().union(*text_counts.values()))

    def get_counts(texts):
        return np.array([[text_counts[text][term] for term in terms] for text in texts])

    background_counts = np.vstack([get_counts(speaker) for speaker in background])
    in_vocabulary = (background_counts > 0).sum(axis=0) > 1
    frequencies = (background_counts > 0).sum(axis=0) * in_vocabulary + 1
    unweighted = [normalize_rows(np.log1p(get_counts(speaker))) for speaker in background]
    weights = np.where(in_vocabulary, compute_consistency_weights(unweighted), 1)
    weights *= (frequencies + 1.0) ** -0.05
    recurrence_weights = frequencies / (frequencies + background_counts.sum() / 40_000)

    def build_vectors(texts):
        return normalize_rows(np.log1p(get_counts(texts)) * weights)

    vectors = [build_vectors(speaker) * in_vocabulary for speaker in background]
    mean = np.vstack(vectors).mean(axis=0)
    short_counts = background_counts.mean(axis=0) * in_vocabulary / 10
    short = weights * short_counts / np.sqrt(1 + short_counts)
    kinds = np.array([kind for kind, _ in terms])
    lengths = np.array(
        [
            np.linalg.qr(np.column_stack((mean, short)) * (kinds == kind)[:, None])[0][:, 1]
            for kind in KINDS[:2]
        ]
    )
    means = normalize_rows(np.array([mean * (kinds == "edge"), mean * (kinds != "edge")]))
    removed = np.vstack((means, lengths))
    ridge = 3 * (1 - np.mean(np.sum((np.vstack(vectors) @ removed.T) ** 2, axis=1)))
    scaled = np.vstack([v.mean(axis=0) + 6 * (v - v.mean(axis=0)) for v in vectors])
    _, singular, axes = np.linalg.svd(scaled - scaled @ removed.T @ removed, full_matrices=False)
    attenuation = 1 - np.sqrt(ridge / (ridge + singular[:rank] ** 2))
    lengths *= (ridge / (ridge + np.sum((scaled @ lengths.T) ** 2, axis=0)))[:, None] ** 0.25

    def remove_nuisance(vector):
        vector = vector - vector @ removed.T @ removed
        return vector - (vector @ axes[:rank].T * attenuation) @ axes[:rank]

    disfluent_kinds = [kind for kind in KINDS[2:] if kind in kinds[in_vocabulary]]
    disfluent_means = np.transpose([remove_nuisance(mean * (kinds == k)) for k in disfluent_kinds])
    disfluencies = np.linalg.qr(disfluent_means)[0].T
    gate_kind = max(disfluent_kinds, key=lambda kind: background_counts[:, kinds == kind].sum())

    def compute_rates(counts):
        length, disfluent = (
            counts[:, kinds == k].sum(axis=1).mean() for k in ("running", gate_kind)
        )
        return np.array([length, disfluent / length])

    def project_vector(vector, counts):
        ratios = np.maximum(compute_rates(counts) / compute_rates(background_counts), 1e-9)
        gates = np.clip(np.log(6 / np.maximum(ratios, 1 / ratios)) / np.log(6 / 2.5), 0, 1)
        remainder = remove_nuisance(vector)
        disfluency = disfluencies @ remainder
        remainder -= disfluency @ disfluencies
        return normalize_rows(
            np.hstack((remainder, gates[0] * lengths @ vector, gates[1] * disfluency))
        )

    def build_model(texts):
        counts = get_counts(texts)
        factors = np.where((counts > 0).sum(axis=0) > 1, 1, recurrence_weights)
        return project_vector(counts.sum(axis=1) ** 0.5 @ build_vectors(texts) * factors, counts)

    prepared = [project_vector(build_vectors([test])[0], get_counts([test])) for test in tests]
    return np.array([build_model(texts) for texts in enrolled]) @ np.transpose(prepared)


def compute_topic_penalties(background, enrolled, tests, cosines):
    """Return the penalties of the (enrolled, tests) `cosines`, assuming no boilerplate."""
    texts = [(speaker, text) for speaker, texts in enumerate(background) for text in texts]
    frequencies = Counter(word for _, text in texts for word in set(list_fluent_words(text)))

    @cache
    def compute_idf(word, excluded_count):
        if 2 * frequencies[word] >= len(texts):
            return 0
        return log((len(texts) + 1) / (max(frequencies[word] - excluded_count, 0) + 1))

    @cache
    def build_vector(text, norm_excluded_count):
        """Return log(1 + count) for each word, divided by the norm of the tf-idf vector."""
        values = {word: log1p(count) for word, count in Counter(list_fluent_words(text)).items()}
        norm = np.linalg.norm([v * compute_idf(w, norm_excluded_count) for w, v in values.items()])
        return {word: value / (norm or 1) for word, value in values.items()}

    def compute_cosine(a, b, a_in_background, b_in_background):
        a, b = build_vector(a, a_in_background), build_vector(b, b_in_background)
        excluded_count = a_in_background + b_in_background
        return sum(a[w] * b[w] * compute_idf(w, excluded_count) ** 2 for w in a.keys() & b.keys())

    pairs = [compute_cosine(a, b, 1, 1) for (j, a), (k, b) in combinations(texts, 2) if j != k]
    median, spread = np.median(pairs), np.quantile(pairs, 0.9) - np.median(pairs)

    @cache
    def compute_typicality(text):
        return np.mean([compute_cosine(text, other, 0, 1) for _, other in texts]) / np.mean(pairs)

    def compute_overlap(speaker, test):
        sizes = np.array([count_ngrams(text).total() for text in speaker])
        excess = [
            compute_cosine(text, test, 0, 0)
            - median * compute_typicality(text) * compute_typicality(test)
            - spread
            for text in speaker
        ]
        overlaps = np.clip(np.array(excess) / (4 * spread), 0, 1)
        return np.sqrt(np.average(overlaps**2, weights=sizes))

    overlaps = [[compute_overlap(speaker, test) for test in tests] for speaker in enrolled]
    return np.array(overlaps) * np.clip(2 / 3 * cosines, 0, 3 * spread)
