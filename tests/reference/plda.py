"""The two-covariance model, straight from its Gaussian densities."""

import numpy as np
from scipy.stats import multivariate_normal


def compute_log_likelihood(vectors, mean, within, between):
    """Return the log likelihood that all `vectors` are of one speaker."""
    count = len(vectors)
    covariance = np.kron(np.eye(count), within) + np.kron(np.ones((count, count)), between)
    return multivariate_normal(np.tile(mean, count), covariance).logpdf(np.ravel(vectors))


def compute_llr(enrolment, test, *model):
    joint = compute_log_likelihood([*enrolment, test], *model)
    return (
        joint - compute_log_likelihood(enrolment, *model) - compute_log_likelihood([test], *model)
    )


def train_plda(speakers, iteration_count=10):
    """Return the mean and both covariances, by EM over one speaker at a time."""
    mean = np.mean([vectors.mean(axis=0) for vectors in speakers], axis=0)
    within = between = np.eye(len(mean))
    for _ in range(iteration_count):
        precision, prior = np.linalg.inv(within), np.linalg.inv(between)
        within = between = 0
        for vectors in speakers:
            posterior_covariance = np.linalg.inv(prior + len(vectors) * precision)
            posterior_mean = posterior_covariance @ precision @ (vectors - mean).sum(axis=0)
            residuals = vectors - mean - posterior_mean
            between += (np.outer(posterior_mean, posterior_mean) + posterior_covariance) / len(
                speakers
            )
            within += (residuals.T @ residuals + len(vectors) * posterior_covariance) / sum(
                map(len, speakers)
            )
    return mean, within, between
