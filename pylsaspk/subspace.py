"""The distance between the leading singular vectors of sequences, with optional DTW alignment."""

from pylsaspk.kernels.subspace.distances import pairs

__all__ = ["pairs"]
