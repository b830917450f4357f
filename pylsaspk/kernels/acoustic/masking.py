"""Distances between time-aligned spectra under noise masking.

Each band of the template and of the test is raised to the test's noise-to-speech ratio, so detail
that the noise hides is ignored on both sides. A band that the test lacks counts as all noise, so
the same step handles additive noise, band limits and microphones. The formulas are in
docs/passphrase.md.
"""

from typing import NamedTuple

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.kernels._native import spectra as native
from pylsaspk.kernels.acoustic import spectra

BAND_COUNT = native.BAND_COUNT
#: Multiplies the test's noise power in the mask, to cover the peaks of the noise.
NOISE_FACTOR = 2.0
#: The minimum mask, relative to a band's speech power. Reverberation and codecs dominate below it.
MIN_MASK_RATIO = 0.01
#: Added to a frame's squared norm, because the direction of a frame with a small norm is unstable.
NORM_REGULARIZER = 5.0
#: The shape distance uses cepstra 0 to this index. Higher cepstra follow the pitch.
MAX_CEPSTRAL_INDEX = 12


class SpectralDistances(NamedTuple):
    """One value per trial. The last two are in natural-log units, with bands weighted by SNR."""

    #: The mean cost along the path minus its mean with frames weighted by audibility.
    cost_reduction: Floats
    #: The mean distance, in [0, 2], between aligned frames after cepstral mean subtraction.
    shape_distance: Floats
    #: The mean absolute difference between the two mean log spectra, after removing the gain.
    mean_distance: Floats
    #: The same for differences between adjacent bands, which depend less on the microphone.
    slope_distance: Floats


def compare_spectra(
    templates: Batch, tests: Batch, i: Indices, j: Indices, paths: Ragged
) -> SpectralDistances:
    """Compare ``templates[i[k]]`` with ``tests[j[k]]`` along ``paths[k]``, for each k.

    ``paths[k]`` holds one test frame index per template frame. Both batches have the columns that
    `get_kernel_arrays` reads. The caller guarantees that `i`, `j` and `paths` are in range.
    """
    arrays = get_kernel_arrays(templates), get_kernel_arrays(tests)
    distances = native.compare_masked(
        *arrays, i, j, paths.values, _BASIS, NOISE_FACTOR, MIN_MASK_RATIO, NORM_REGULARIZER
    )
    return SpectralDistances(*distances.T)


def compute_masked_fractions(utterances: Batch) -> Floats:
    """Return the mean over bands of mask / (mask + speech power), which is 0 without noise."""
    powers, noise = utterances["powers"], utterances["noise_powers"]
    mean_powers = np.add.reduceat(powers.values, powers.offsets[:-1]) / powers.lengths[:, None]
    masks = NOISE_FACTOR * noise
    fractions: Floats = (masks / (masks + np.maximum(mean_powers - noise, 0))).mean(axis=1)
    return fractions


def get_kernel_arrays(batch: Batch) -> tuple[Array, ...]:
    """Return the arrays of ``frames``, ``powers`` and ``noise_powers``, and the frame offsets.

    Raises:
        InputError: If their shapes are inconsistent.
    """
    frames, powers, noise = batch["frames"], batch["powers"].values, batch["noise_powers"]
    expected_shapes = (len(frames.values), BAND_COUNT), (len(frames), BAND_COUNT)
    if (powers.shape, noise.shape) != expected_shapes:
        raise InputError(
            f"powers and noise_powers must have shapes {expected_shapes}, "
            f"got {powers.shape, noise.shape}"
        )
    return frames.values, powers, noise, frames.offsets


def _build_liftered_basis() -> Floats:
    """Return the DCT basis with term k scaled by sqrt(k), which evens out cepstral variances."""
    terms = np.arange(native.CEPSTRUM_LENGTH)
    lifter = np.sqrt(np.maximum(terms, 1)) * (terms <= MAX_CEPSTRAL_INDEX)
    basis: Floats = spectra.get_dct_basis(BAND_COUNT, 0, native.CEPSTRUM_LENGTH - 1) * lifter
    return basis.astype(np.float32)


_BASIS = _build_liftered_basis()
