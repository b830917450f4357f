"""The truncated SVD of sequences, and the subspace distance between them."""

from pylsaspk.kernels.subspace.distances import compare_aligned, compare_bases, pairs

__all__ = ["compare_aligned", "compare_bases", "pairs"]
