"""Benchmarks of the subspace distance against dtaidistance's paths and batched NumPy."""

from functools import cache, partial

import numpy as np
import pytest
import soundfile
from dtaidistance import dtw_cc

from benches.conftest import MIN_ROUND_COUNT, BaselineComparison, measure_best_time
from pylsaspk import subspace
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from tests import corpora

RANK = 10
#: The only DTW variant that dtaidistance implements.
DTAIDISTANCE_OPTIONS = {"metric": "sqeuclidean", "step": "symmetric1"}
assert_equal = partial(np.testing.assert_allclose, rtol=1e-5)


@cache
def load_sequences(kind: str) -> list[Floats]:
    """Return 60 templates, then the tests: spoken digits, or random walks of about 100 x 39."""
    if kind == "digits":
        paths = corpora.load_protocol(kind).files.values()
        return list(Cepstra().extract([Recording(*soundfile.read(p)) for p in paths])["frames"])
    rng = np.random.default_rng(0)
    return [rng.normal(size=(n, 39)).cumsum(axis=0) for n in rng.integers(90, 110, 560)]


def make_trials(kind: str, count: int) -> tuple[list[Floats], list[Floats], Indices, Indices]:
    templates, tests = load_sequences(kind)[:60], load_sequences(kind)[60:]
    rng = np.random.default_rng(1)
    return templates, tests, rng.integers(60, size=count), rng.integers(len(tests), size=count)


def compute_truncated_svds(matrices: list[Floats]) -> tuple[Floats, Floats]:
    squares, vectors = np.linalg.eigh(np.stack([frames.T @ frames for frames in matrices]))
    squares, vectors = squares[:, : -RANK - 1 : -1], vectors[:, :, : -RANK - 1 : -1]
    is_significant = squares > 1e-13 * squares[:, :1]
    return np.sqrt(squares * is_significant), vectors * is_significant[:, None]


def compute_off_diagonal_sums(templates: Floats, values: Floats, tests: Floats) -> Floats:
    rotation = tests.mT @ templates
    d = rotation.mT @ (values[:, :, None] * rotation)
    return np.einsum("kpq,kpq->k", d, d) - np.einsum("kpp,kpp->k", d, d)


def compute_unaligned_baseline(
    templates: list[Floats], tests: list[Floats], i: Indices, j: Indices
) -> Floats:
    (_, bases), (values, vectors) = compute_truncated_svds(templates), compute_truncated_svds(tests)
    blocks = [slice(start, start + 128) for start in range(0, len(i), 128)]
    return np.concatenate(
        [compute_off_diagonal_sums(bases[i[b]], values[j[b]], vectors[j[b]]) for b in blocks]
    )


def compute_aligned_baseline(
    templates: list[Floats], tests: list[Floats], i: Indices, j: Indices
) -> Floats:
    def warp_test(test: Floats, template: Floats) -> Floats:
        rows, columns = np.array(dtw_cc.warping_path_ndim(test, template, test.shape[1])).T
        counts = np.bincount(columns)
        return np.add.reduceat(test[rows], counts.cumsum() - counts) / counts[:, None]

    warped = [warp_test(tests[b], templates[a]) for a, b in zip(i, j, strict=True)]
    return compute_off_diagonal_sums(
        compute_truncated_svds(templates)[1][i], *compute_truncated_svds(warped)
    )


@pytest.mark.parametrize("kind", ["digits", "100x39"])
@pytest.mark.parametrize("count", [6_000, 200_000])
def test_subspace_unaligned(comparison: BaselineComparison, kind: str, count: int) -> None:
    pair_list = make_trials(kind, count)
    comparison.run(
        lambda: subspace.pairs(*pair_list, workers=1),
        {"NumPy": lambda: compute_unaligned_baseline(*pair_list)},
        assert_equal=assert_equal,
        target=3,
    )


@pytest.mark.parametrize("kind", ["digits", "100x39"])
def test_subspace_aligned(comparison: BaselineComparison, kind: str) -> None:
    pair_list = make_trials(kind, 4_000)
    comparison.run(
        lambda: subspace.pairs(*pair_list, aligned=True, workers=1, **DTAIDISTANCE_OPTIONS),
        {"dtaidistance + NumPy": lambda: compute_aligned_baseline(*pair_list)},
        assert_equal=assert_equal,
        target=12,
    )


def test_subspace_aligned_on_two_workers(comparison: BaselineComparison) -> None:
    score = partial(subspace.pairs, *make_trials("100x39", 20_000), aligned=True)
    two_workers = comparison.measure_time(partial(score, workers=2))
    one_worker = min(measure_best_time(partial(score, workers=1)) for _ in range(MIN_ROUND_COUNT))
    comparison.add_row(
        f"{two_workers * 1e3:10.3f} ms {one_worker / two_workers:7.2f}x one worker  target 1.7x"
    )
