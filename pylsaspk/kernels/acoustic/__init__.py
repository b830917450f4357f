"""Kernels for short-time spectra, Gaussian mixtures and autoencoders."""
