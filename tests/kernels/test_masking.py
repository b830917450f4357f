import numpy as np
import pytest

from pylsaspk.core.arrays import Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels.acoustic import masking
from tests.reference.passphrase import compute_masked_distances


def make_batch(rng, lengths, features=21):
    def make_rows(width):
        return Ragged.from_rows(
            [rng.lognormal(0, 2, (n, width)).astype(np.float32) for n in lengths]
        )

    noise = rng.lognormal(-1, 3, (len(lengths), masking.BAND_COUNT)).astype(np.float32)
    return Batch(
        frames=make_rows(features), powers=make_rows(masking.BAND_COUNT), noise_powers=noise
    )


@pytest.mark.parametrize("features", [1, 16, 42])
def test_compare_spectra_matches_reference(instruction_set, rng, features):
    templates, tests = make_batch(rng, range(1, 20), features), make_batch(rng, (1, 30), features)
    i, j = np.divmod(np.arange(38), 2)
    sizes = zip(tests["frames"].lengths[j], templates["frames"].lengths[i], strict=True)
    paths = Ragged.from_rows([np.sort(rng.integers(n, size=m)) for n, m in sizes])
    actual = np.transpose(masking.compare_spectra(templates, tests, i, j, paths))
    for model, test, path, row in zip(i, j, paths, actual, strict=True):
        model_spectra = templates["powers"][model], templates["noise_powers"][model]
        test_spectra = tests["powers"][test][path], tests["noise_powers"][test]
        weights, *distances = compute_masked_distances(
            *(x.astype(float) for x in model_spectra + test_spectra)
        )
        costs = np.linalg.norm(templates["frames"][model] - tests["frames"][test][path], axis=1)
        np.testing.assert_allclose(row, [costs.mean() - weights @ costs, *distances], 1e-3, 1e-3)


def test_get_kernel_arrays_raises_on_frame_count_mismatch(rng):
    short_powers = make_batch(rng, [4, 4])["powers"]
    with pytest.raises(InputError, match="powers and noise_powers must have shapes"):
        masking.get_kernel_arrays(
            Batch(**make_batch(rng, [4, 5]).columns | {"powers": short_powers})
        )
