"""`idiolect` on switchboard: sparse scoring against baselines, and end-to-end calls."""

from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

import pylsaspk
from benches.conftest import BaselineComparison
from benches.trials import load_protocol, read_item
from pylsaspk import similarity
from pylsaspk.benchmark.protocol import UtterancesByName
from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.methods.text.idiolect import build_idiolect
from tests.methods.text.helpers import fit_and_enroll, load_switchboard


@cache
def load_transcripts() -> list[str]:
    corpus = load_protocol("switchboard").corpus
    return corpus.items(corpus.ids)


def read_texts(speakers: UtterancesByName) -> dict[str, list[str]]:
    return {name: list(map(read_item, utterances)) for name, utterances in speakers.items()}


def make_speakers(speaker_count: int) -> dict[str, list[str]]:
    """Return synthetic speakers whose two texts are random lines of switchboard."""
    rng = np.random.default_rng(0)
    lines = np.array("\n".join(load_transcripts()).splitlines(), dtype=object)
    return {
        f"s{k}": ["\n".join(rng.choice(lines, 85)) for _ in range(2)] for k in range(speaker_count)
    }


@pytest.mark.parametrize("baseline", ["SciPy", "similarity"])
@pytest.mark.parametrize("percent_of_pairs", [2, 100])
def test_idiolect_pairs(
    comparison: BaselineComparison, percent_of_pairs: int, baseline: str
) -> None:
    """The `similarity` baseline shows why `idiolect` has a sparse product of its own."""
    method, (speakers, background, *_) = (
        build_idiolect(topic_penalty=False).inner,
        load_switchboard(),
    )
    state, models = fit_and_enroll(method, speakers, background)
    tests = method.prepare(state, method.front_end.extract(load_transcripts()), 1)
    pairs = np.random.default_rng(0).permutation(len(models) * len(tests))
    i, j = np.divmod(pairs[: len(pairs) * percent_of_pairs // 100], len(tests))
    vectors = Batch.concatenate([models, tests])
    _, columns = np.unique(vectors["columns"].values, return_inverse=True)
    rows = csr_array((vectors["values"].values, columns, vectors["columns"].offsets))
    left, right = rows[: len(models)], rows[len(models) :]
    inverted, lengths = right.T.tocsr(), np.sqrt(rows.power(2).sum(axis=1))
    baselines = {
        "SciPy": lambda: (left @ inverted).toarray()[i, j],
        "similarity": lambda: (
            similarity.pairs(left, right, i, j, workers=1) * lengths[i] * lengths[len(models) + j]
        ),
    }

    def assert_close(actual: Floats, expected: Floats) -> None:
        np.testing.assert_allclose(actual, expected, atol=1e-4)

    comparison.run(
        lambda: sparse.compute_pair_dots(models, tests, i, j, 1),
        {baseline: baselines[baseline]},
        assert_equal=assert_close,
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_idiolect_enroll_then_score(comparison: BaselineComparison, workers: int) -> None:
    protocol = load_protocol("switchboard")
    speakers, background = read_texts(protocol.enrollment), read_texts(protocol.background)
    tests = protocol.load_tests(read_item)
    i, j = np.divmod(np.arange(len(speakers) * len(tests)), len(tests))

    def enroll_and_score() -> Floats:
        models = pylsaspk.enroll(speakers, background, workers=workers)
        return models.score_pairs(models.prepare(tests, workers=workers), i, j, workers=workers)

    comparison.report_time(enroll_and_score)


@pytest.fixture(scope="module")
def models() -> pylsaspk.Models:
    return load_protocol("switchboard").enroll_models()


def test_idiolect_verify(comparison: BaselineComparison, models: pylsaspk.Models) -> None:
    comparison.report_time(lambda: models.verify(models.names[0], load_transcripts()[0]))


def test_idiolect_prepare(comparison: BaselineComparison, models: pylsaspk.Models) -> None:
    texts = load_transcripts()
    comparison.report_time(lambda: models.prepare(texts, workers=1), f"for {len(texts):,} tests")


def test_idiolect_score_1m_shuffled_trials(
    comparison: BaselineComparison, models: pylsaspk.Models
) -> None:
    tests, rng = models.prepare(load_transcripts()), np.random.default_rng(0)
    i, j = rng.integers(len(models), size=10**6), rng.integers(len(tests), size=10**6)
    comparison.report_time(lambda: models.score_pairs(tests, i, j, workers=1))


@pytest.mark.parametrize("speaker_count", [1000, pytest.param(4000, marks=pytest.mark.large)])
def test_idiolect_enroll(comparison: BaselineComparison, speaker_count: int) -> None:
    speakers = make_speakers(speaker_count)
    background = read_texts(load_protocol("switchboard").background)
    comparison.report_time(lambda: pylsaspk.enroll(speakers, background, workers=1))


@pytest.mark.large
def test_idiolect_fit_background_of_2000_texts(comparison: BaselineComparison) -> None:
    speakers = make_speakers(1000)
    comparison.report_time(lambda: pylsaspk.fit_background(speakers, workers=1), "with thresholds")
