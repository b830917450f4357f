"""NgramCounter against scikit-learn's CountVectorizer. Both sort their columns."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from benches.conftest import BaselineComparison
from pylsaspk import NgramCounter
from tests.corpora import load_protocol
from tests.reference.ngrams import make_random_text

TOKEN_PATTERN = r"\w+(?:['-]\w+)*"
TO_CYRILLIC = {ord("a") + k: ord("а") + k for k in range(26)}


def load_transcripts(count: int | None = None) -> list[str]:
    paths = list(load_protocol("switchboard").files.values())[:count]
    # TOKEN_PATTERN treats _ as a letter, and NgramCounter does not.
    return [path.read_text().replace("_", " ") for path in paths]


def fit_ngram_counter(texts: list[str], max_order: int, min_count: int) -> Any:
    # CountVectorizer's n-grams run across lines.
    return NgramCounter((1, max_order), min_count, line_breaks=False, workers=1).fit_transform(
        texts
    )


def fit_count_vectorizer(texts: list[str], max_order: int, min_count: int) -> Any:
    counts = CountVectorizer(ngram_range=(1, max_order), token_pattern=TOKEN_PATTERN).fit_transform(
        texts
    )
    return counts if min_count == 1 else counts[:, min_count <= counts.sum(axis=0).A1]


def assert_equal_counts(a: Any, b: Any) -> None:
    assert a.shape == b.shape
    assert (a != b).nnz == 0


def compare_fit(
    comparison: BaselineComparison,
    texts: list[str],
    max_order: int,
    min_count: int,
    target: float | None = None,
) -> None:
    comparison.run(
        lambda: fit_ngram_counter(texts, max_order, min_count),
        {"CountVectorizer": lambda: fit_count_vectorizer(texts, max_order, min_count)},
        assert_equal=assert_equal_counts,
        target=target,
    )


@pytest.mark.parametrize(("max_order", "target"), [(5, 40), (1, 6)], ids=["1-to-5", "unigrams"])
def test_ngram_counts(comparison: BaselineComparison, max_order: int, target: float) -> None:
    compare_fit(comparison, load_transcripts(), max_order, 2, target)


def test_ngram_counts_short_lines(comparison: BaselineComparison) -> None:
    compare_fit(comparison, "".join(load_transcripts(400)).splitlines(), 3, 1)


def test_ngram_counts_cyrillic(comparison: BaselineComparison) -> None:
    compare_fit(
        comparison, [text.lower().translate(TO_CYRILLIC) for text in load_transcripts(400)], 2, 2
    )


def test_ngram_counts_one_text(comparison: BaselineComparison) -> None:
    compare_fit(comparison, load_transcripts(1), 5, 1)


def test_ngram_transform(comparison: BaselineComparison) -> None:
    texts = load_transcripts(400)
    counter = NgramCounter(line_breaks=False, workers=1).fit(texts[:200])
    vectorizer = CountVectorizer(ngram_range=(1, 5), token_pattern=TOKEN_PATTERN).fit(texts[:200])
    comparison.run(
        lambda: counter.transform(texts[200:]),
        {"CountVectorizer": lambda: vectorizer.transform(texts[200:])},
        assert_equal=assert_equal_counts,
    )


def test_ngram_transform_one_sentence(comparison: BaselineComparison) -> None:
    texts, sentence = load_transcripts(20), ["well you know i think that is what we did"]
    counter = NgramCounter((1, 3), line_breaks=False).fit(texts)
    vectorizer = CountVectorizer(ngram_range=(1, 3), token_pattern=TOKEN_PATTERN).fit(texts)
    comparison.run(
        lambda: counter.transform(sentence),
        {"CountVectorizer": lambda: vectorizer.transform(sentence)},
        assert_equal=assert_equal_counts,
        target=2,
    )


#: The number of texts, and of words in each, for each size in the survey.
SURVEY_SHAPES = {"tiny": (2, 8), "usual": (100, 300), "10x": (1000, 300)}


@pytest.mark.parametrize("size", SURVEY_SHAPES)
@pytest.mark.parametrize("call", ["fit", "fit_transform", "transform", "get_feature_names_out"])
def test_survey(comparison: BaselineComparison, call: str, size: str) -> None:
    """Compare each public call with the same call of CountVectorizer, on synthetic text."""
    text_count, word_count = SURVEY_SHAPES[size]
    rng = np.random.default_rng(0)
    texts = [make_random_text(rng, word_count, words=5000) for _ in range(text_count)]
    counter = NgramCounter((1, 2), line_breaks=False, workers=1).fit(texts)
    vectorizer = CountVectorizer(ngram_range=(1, 2), token_pattern=TOKEN_PATTERN).fit(texts)
    arguments = [] if call == "get_feature_names_out" else [texts]

    def assert_equal(actual: Any, expected: Any) -> None:
        if call == "fit":
            assert actual.vocabulary_ == expected.vocabulary_
        elif call == "get_feature_names_out":
            assert actual.tolist() == expected.tolist()
        else:
            assert_equal_counts(actual, expected)

    comparison.run(
        lambda: getattr(counter, call)(*arguments),
        {"CountVectorizer": lambda: getattr(vectorizer, call)(*arguments)},
        assert_equal=assert_equal,
        target=1,
    )


def read_memory_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def print_peak_growth(fit_function: Any) -> None:
    texts = load_transcripts()
    fit_function(texts[:1], 5, 2)
    before = read_memory_megabytes("VmRSS")
    fit_function(texts, 5, 2)
    print(read_memory_megabytes("VmHWM") - before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ngram_memory(comparison: BaselineComparison) -> None:
    def measure_in_subprocess(fit_function: str) -> float:
        script = f"from benches.bench_ngrams import *; print_peak_growth({fit_function})"
        return float(subprocess.check_output([sys.executable, "-c", script]))

    megabytes = max(comparison.record_results(lambda: measure_in_subprocess("fit_ngram_counter")))
    baseline_megabytes = measure_in_subprocess("fit_count_vectorizer")
    ratio = baseline_megabytes / megabytes
    comparison.add_row(f"{megabytes:10.0f} MB {ratio:7.2f}x CountVectorizer  target 4x")
