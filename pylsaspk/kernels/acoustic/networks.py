"""Small bottleneck autoencoders, trained in batches.

A network is a list of float32 layers of shape (outputs, inputs + 1), whose last column is the bias.
Every layer but the last is followed by tanh. A stack of networks has an extra leading axis.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.kernels.products import multiply_batch_invariant

FRAMES_PER_STEP = 64
LEARNING_RATE = 0.01
#: Adam's decay rates for the first and second moments of the gradient.
ADAM_BETA1, ADAM_BETA2 = 0.9, 0.999


def train_networks(
    frame_sets: Sequence[Floats], widths: Sequence[int], step_count: int
) -> list[Floats]:
    """Train one network per array in `frame_sets` with Adam, and return them as a stack.

    `widths` lists the number of units per layer, including the input. All networks share their
    initial weights and random draws, so each depends only on its own frames. The cost does not
    depend on the number of frames.
    """
    rng = np.random.default_rng(0)
    layers = [
        np.tile(_initialize_layer(rng, inputs, outputs), (len(frame_sets), 1, 1))
        for inputs, outputs in pairwise(widths)
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    frames = np.concatenate(frame_sets, dtype=np.float32)
    frame_counts = np.array([[len(frame_set)] for frame_set in frame_sets])
    start_rows = np.cumsum(frame_counts, axis=0) - frame_counts
    for step in range(1, step_count + 1):
        batch = frames[start_rows + (rng.random(FRAMES_PER_STEP) * frame_counts).astype(np.int64)]
        bias_correction = (1 - ADAM_BETA2**step) ** 0.5 / (1 - ADAM_BETA1**step)
        step_size = LEARNING_RATE * bias_correction * (1 - (step - 1) / step_count)
        for layer, (mean, mean_square), gradient in zip(
            layers, moments, compute_gradients(layers, batch), strict=True
        ):
            mean += (1 - ADAM_BETA1) * (gradient - mean)
            mean_square += (1 - ADAM_BETA2) * (gradient * gradient - mean_square)
            layer -= step_size * mean / (np.sqrt(mean_square) + 1e-6)
    return layers


def compute_gradients(layers: Sequence[Floats], frames: Floats) -> list[Floats]:
    """Compute each layer's gradient of half the summed squared error, per network of a stack."""
    activations = [frames.mT]
    for layer in layers:
        sums = layer[..., :-1] @ activations[-1] + layer[..., -1:]
        activations.append(sums if layer is layers[-1] else np.tanh(sums))
    errors = activations.pop() - frames.mT
    gradients = []
    for layer, inputs in zip(layers[::-1], activations[::-1], strict=True):
        gradients.append(
            np.concatenate([errors @ inputs.mT, errors.sum(-1, keepdims=True)], axis=-1)
        )
        if layer is not layers[0]:
            errors = (layer[..., :-1].mT @ errors) * (1 - inputs * inputs)
    return gradients[::-1]


def compute_reconstruction_errors(layers: Sequence[Floats], frames: Floats) -> Floats:
    """Compute one network's mean squared error per frame, independently of the other frames."""
    activations = frames
    for layer in layers:
        activations = multiply_batch_invariant(activations, layer[:, :-1])
        activations += layer[:, -1]
        if layer is not layers[-1]:
            np.tanh(activations, out=activations)
    activations -= frames
    errors: Floats = np.square(activations, out=activations).mean(axis=1)
    return errors


def _initialize_layer(rng: np.random.Generator, inputs: int, outputs: int) -> Floats:
    """Return Glorot uniform weights with a zero bias."""
    bound = (6 / (inputs + outputs)) ** 0.5
    weights = rng.uniform(-bound, bound, (outputs, inputs))
    return np.column_stack([weights, np.zeros(outputs)]).astype(np.float32)
