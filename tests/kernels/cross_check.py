"""Calls of the SIMD kernels, to compare results across instruction sets and architectures.

Usage: python -m tests.kernels.cross_check save|compare FILE.npz
"""

import sys

import numpy as np
from numpy.testing import assert_allclose

from pylsaspk import dtw, similarity
from pylsaspk.core.arrays import Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.kernels import products
from pylsaspk.kernels.acoustic import masking, mixture, spectra
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.kernels.subspace import singular


def run_kernels():
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(length, 5)) for length in range(8, 25)]
    samples, window = rng.normal(size=2000), np.hamming(200)
    gmm, trial = mixture.train_mixture(np.vstack(sequences), 2, 1), np.array([[0], [3]])
    columns = Ragged.from_rows([np.arange(400, dtype=np.uint32) * step for step in range(200, 220)])
    values = Ragged(rng.random(8000, dtype=np.float32), columns.offsets)
    rows = Batch(columns=columns, values=values)
    # These sizes are enough for `nearest` and `search` to use their prefilters.
    series = rng.normal(size=(20_000, 5))
    queries, references = (rng.normal(size=(count, 20)).astype(np.float32) for count in (70, 500))
    powers = rng.lognormal(size=(2, 9, masking.BAND_COUNT)).astype(np.float32)
    frames = Ragged.from_rows(powers)
    utterances = Batch(frames=frames, powers=frames, noise_powers=powers[:, 0].copy())
    paths = Ragged.from_rows([np.arange(9)])
    return [
        masking.compare_spectra(utterances, utterances, np.array([0]), np.array([1]), paths),
        dtw.cdist(sequences),
        dtw.cdist([x.astype(np.float32) for x in sequences], radius=3, step="symmetric1"),
        dtw.align(*sequences[:2]).path,
        dtw.search(sequences[0], series, 1).distances,
        products.multiply_batch_invariant(*sequences[-2:]),
        similarity.nearest(samples.reshape(-1, 20)[:5], samples.reshape(-1, 20), 3).scores,
        similarity.nearest(queries, references, 3).scores,
        spectra.compute_lpc_cepstra(samples, window, 80, 0.97, 12)[1],
        spectra.compute_mel_cepstra(samples, window, 80, 0.97, 12, 8000)[1],
        sparse.compute_pair_dots(rows, rows, *np.divmod(np.arange(400), 20), 1),
        singular.compute_truncated_svds(Ragged.from_rows(sequences), 3, 1)["values"],
        mixture.compute_mean_log_likelihoods(
            gmm.compute_quadratic_terms(),
            gmm.compute_linear_terms()[None],
            Ragged.from_rows(sequences),
            *trial,
            1,
        ),
    ]


def assert_results_close(results, expected_results):
    for result, expected in zip(results, expected_results, strict=True):
        assert_allclose(result, expected, rtol=1e-5, atol=1e-9)


if __name__ == "__main__":
    action, path = sys.argv[1:]
    if action == "save":
        np.savez(path, *run_kernels())
    else:
        assert_results_close(run_kernels(), np.load(path).values())
