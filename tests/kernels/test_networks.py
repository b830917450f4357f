import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from pylsaspk.kernels.acoustic import networks
from tests.reference import acoustic as reference

SHAPES = [(5, 4), (2, 6), (5, 3), (3, 6)]


def test_reconstruction_errors_match_reference(rng, instruction_set):
    layers, frames = [rng.normal(size=shape) for shape in SHAPES], rng.normal(size=(70, 3))
    expected = reference.compute_reconstruction_errors(layers, frames)
    assert_allclose(networks.compute_reconstruction_errors(layers, frames), expected)


def test_gradients_match_finite_differences(rng):
    layers, frames = [rng.normal(size=shape) for shape in SHAPES], rng.normal(size=(9, 3))

    def compute_loss():
        return reference.compute_reconstruction_errors(layers, frames).sum() * 3 / 2

    for layer, gradients in zip(layers, networks.compute_gradients(layers, frames), strict=True):
        for index in np.ndindex(layer.shape):
            initial_loss = compute_loss()
            layer[index] += 1e-7
            assert_allclose(
                (compute_loss() - initial_loss) / 1e-7, gradients[index], rtol=1e-3, atol=1e-3
            )


def test_train_networks_fits_each_frame_set_independently(rng):
    frame_sets = [rng.normal(size=(count, 2)) @ rng.normal(size=(2, 8)) / 2 for count in (50, 333)]
    widths = (8, 16, 2, 16, 8)
    second_network = [layer[1] for layer in networks.train_networks(frame_sets, widths, 300)]
    impostor_error, target_error = (
        networks.compute_reconstruction_errors(second_network, frames).mean()
        for frames in frame_sets
    )
    assert target_error < 0.05 * frame_sets[1].var()
    assert impostor_error > 10 * target_error
    for single_layer, batched_layer in zip(
        networks.train_networks(frame_sets[1:], widths, 300), second_network, strict=True
    ):
        assert_array_equal(single_layer[0], batched_layer)
