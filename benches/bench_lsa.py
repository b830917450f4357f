"""Unweighted `lsa` on Switchboard, from counts, against an SVD and a sparse product per model."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import sparse

import pylsaspk
from benches.bench_idiolect import load_transcripts
from benches.bench_survey import RELEASE_DIRECTORY
from benches.conftest import BaselineComparison
from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.kernels import ngrams
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.text.lsa import Lsa
from tests.methods.text.helpers import extract_speakers, load_switchboard

LSA = Lsa()


class Counts:
    """The corpus's counts, both as our features and as the sparse matrices that baselines take."""

    def __init__(self) -> None:
        enrolled, background, tests, self.i, self.j = load_switchboard()
        self.enrolled = extract_speakers(LSA.front_end, enrolled)
        self.background = extract_speakers(LSA.front_end, background).as_background()
        self.tests = LSA.front_end.extract(tests)
        self.state = LSA.fit(self.background, None, 1)
        self.models = LSA.enroll(self.state, self.enrolled, 1)

        # The baselines get only the terms that at least one model uses.
        vocabulary, _ = ngrams.count_unique(
            np.concatenate([self.state["common"]["keys"], self.models["extra"]["keys"].values])
        )
        self.speaker_rows = self._pool_counts(self.enrolled, vocabulary).toarray()
        self.background_columns = self._pool_counts(self.background, vocabulary).T.tocsr()
        self.totals = self.background_columns.sum(axis=1)
        self.test_rows = ngrams.build_csr_matrix(
            self.tests["keys"], self.tests["counts"], vocabulary
        )

    @staticmethod
    def _pool_counts(speakers: SpeakerFeatures, vocabulary: Any) -> Any:
        features = speakers.features
        pooled = ngrams.merge_counts(features["keys"], features["counts"], speakers.offsets)
        return ngrams.build_csr_matrix(*pooled, vocabulary).astype(float)

    def get_terms(self, model: int) -> Any:
        return np.flatnonzero(self.totals + self.speaker_rows[model] >= LSA.min_count)

    def build_matrix(self, model: int) -> Any:
        terms = self.get_terms(model)
        speaker_column = sparse.csr_array(self.speaker_rows[model, terms][:, None])
        return sparse.hstack([speaker_column, self.background_columns[terms]], format="csr")

    @cached_property
    def spaces(self) -> list[tuple[Floats, Floats]]:
        """Each model's T S⁻¹ = W C S⁻², over all the baselines' terms, and C with unit rows."""
        spaces = []
        for model, axes in enumerate(self.models["axes"]):
            projection = np.zeros((len(self.totals), LSA.rank))
            projection[self.get_terms(model)] = (
                self.build_matrix(model) @ axes / self.models["energies"][model]
            )
            spaces.append((projection, axes / np.linalg.norm(axes, axis=1, keepdims=True)))
        return spaces


@pytest.fixture(scope="module")
def counts() -> Counts:
    return Counts()


def decompose_with_scipy(table: Any) -> Any:
    return scipy.linalg.svd(table.toarray(order="F"), False, overwrite_a=True, check_finite=False)[
        1
    ]


def decompose_with_scikit_learn(table: Any) -> Any:
    from sklearn.decomposition import TruncatedSVD

    return TruncatedSVD(LSA.rank, random_state=0).fit(table.T).singular_values_


def assert_same_singular_values(models: Batch, values: list[Floats]) -> None:
    # Only the leading values are compared, because scikit-learn is approximate.
    assert_allclose(np.sqrt(models["energies"][:, :10]), [row[:10] for row in values], rtol=1e-3)


def make_model_loop(
    counts: Counts, decompose: Callable[[Any], Any], models: int
) -> Callable[[], Any]:
    return lambda: [decompose(counts.build_matrix(model)) for model in range(models)]


def test_lsa_add_three_speakers(comparison: BaselineComparison, counts: Counts) -> None:
    baselines = {"SciPy": decompose_with_scipy, "TruncatedSVD": decompose_with_scikit_learn}
    speakers = counts.enrolled.take(np.arange(3))
    comparison.run(
        lambda: LSA.enroll(counts.state, speakers, 1),
        {
            name: make_model_loop(counts, baseline, len(speakers))
            for name, baseline in baselines.items()
        },
        assert_equal=assert_same_singular_values,
    )


def test_lsa_enrolment(comparison: BaselineComparison, counts: Counts) -> None:
    """Fitting the background included. The case above shows which baseline is the fastest."""
    speakers = counts.enrolled.take(np.arange(20))
    comparison.run(
        lambda: LSA.enroll(LSA.fit(counts.background, None, 1), speakers, 1),
        {"SciPy": make_model_loop(counts, decompose_with_scipy, len(speakers))},
        assert_equal=assert_same_singular_values,
        target=10,
    )


def test_lsa_scoring(comparison: BaselineComparison, counts: Counts) -> None:
    def score_with_lsa() -> Floats:
        tests = LSA.prepare(counts.state, counts.tests, 1)
        return LSA.score(counts.state, counts.models, tests, counts.i, counts.j, 1)

    def score_with_scipy() -> Floats:
        scores = []
        for projection, columns in counts.spaces:
            cosines = (test_rows @ projection) @ columns.T  # The test's length cancels.
            scores.append(
                (cosines[:, 0] - cosines[:, 1:].mean(axis=1)) / cosines[:, 1:].std(axis=1)
            )
        return np.array(scores)[counts.i, counts.j]

    test_rows = counts.test_rows.astype(float)
    comparison.run(
        score_with_lsa,
        {"SciPy": score_with_scipy},
        assert_equal=lambda a, b: assert_allclose(a, b, atol=1e-8),
        target=3,
    )


def test_lsa_100k_shuffled_trials(comparison: BaselineComparison, counts: Counts) -> None:
    rng = np.random.default_rng(0)
    i, j = (rng.integers(0, len(side), 100_000) for side in (counts.models, counts.tests))
    tests = LSA.prepare(counts.state, counts.tests, 1)
    comparison.report_time(lambda: LSA.score(counts.state, counts.models, tests, i, j, 1))


def make_texts(count: int, seed: int) -> dict[str, list[str]]:
    """Return synthetic speakers whose one text is random lines of switchboard."""
    rng = np.random.default_rng(seed)
    lines = np.array("\n".join(load_transcripts()).splitlines(), dtype=object)
    return {f"s{seed}_{k}": ["\n".join(rng.choice(lines, 85))] for k in range(count)}


#: Reads a job from standard input, and writes the seconds that it takes and its scores.
JOB_SCRIPT = """
import pickle, sys, time, numpy, pylsaspk
def run_job(speakers, background, tests):
    start = time.process_time()
    models = pylsaspk.enroll(speakers, background, method="lsa", workers=1)
    i, j = numpy.divmod(numpy.arange(len(speakers) * len(tests)), len(tests))
    scores = models.score_pairs(models.prepare(tests, workers=1), i, j, workers=1)
    return time.process_time() - start, scores
speakers, background, tests = pickle.load(sys.stdin.buffer)
run_job(speakers, dict(list(background.items())[:10]), tests[:1])  # Completes the late imports.
pickle.dump(run_job(speakers, background, tests), sys.stdout.buffer)
"""


@pytest.mark.parametrize("background_size", [1000, 2000])
def test_lsa_large_background(
    comparison: BaselineComparison, background_size: int, tmp_path: Path
) -> None:
    """Enroll 30 speakers and score 100 tests; also in PYLSASPK_BENCH_RELEASE, if that is set."""
    tests = [text for (text,) in make_texts(100, 2).values()]
    job = pickle.dumps((make_texts(30, 1), make_texts(background_size, 0), tests))

    def run_job(package_directory: str | None = None) -> Any:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        environment |= {"PYTHONPATH": package_directory} if package_directory else {}
        command = [sys.executable, "-c", JOB_SCRIPT]
        return pickle.loads(
            subprocess.check_output(command, input=job, cwd=tmp_path, env=environment)
        )

    seconds, scores = min(comparison.record_results(run_job), key=itemgetter(0))
    note = "of CPU time"
    if RELEASE_DIRECTORY:
        release_seconds, release_scores = run_job(RELEASE_DIRECTORY)
        assert_allclose(scores, release_scores, atol=1e-7)
        note = f"{release_seconds / seconds:7.2f}x the release  target 3x"
    comparison.add_row(f"{seconds * 1e3:10.3f} ms {note}")


@pytest.mark.parametrize("speaker_count", [100, 1000])
def test_lsa_without_background(comparison: BaselineComparison, speaker_count: int) -> None:
    speakers = make_texts(speaker_count, 0)
    comparison.report_time(lambda: pylsaspk.enroll(speakers, method="lsa", workers=1))
