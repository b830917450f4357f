"""Reference implementations of Gaussian mixtures and autoencoders, frame by frame."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm


def compute_log_weighted_densities(mixture, frames):
    weights, means, variances = mixture
    return np.log(weights) + norm.logpdf(frames[:, None], means, np.sqrt(variances)).sum(axis=2)


def compute_mean_log_likelihood(mixture, frames):
    return logsumexp(compute_log_weighted_densities(mixture, frames), axis=1).mean()


def adapt_means(mixture, frames, relevance):
    """Reynolds's MAP adaptation of the means."""
    weights, means, variances = mixture
    posteriors = softmax(compute_log_weighted_densities(mixture, frames), axis=1)
    counts = posteriors.sum(axis=0)[:, None] + 1e-300
    alpha = counts / (counts + relevance)
    return weights, alpha * (posteriors.T @ frames / counts) + (1 - alpha) * means, variances


def compute_reconstruction_errors(layers, frames):
    def reconstruct_frame(activations):
        for layer in layers[:-1]:
            activations = np.tanh(layer @ np.append(activations, 1))
        return layers[-1] @ np.append(activations, 1)

    return np.array([np.mean((reconstruct_frame(frame) - frame) ** 2) for frame in frames])
