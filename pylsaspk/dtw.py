"""Dynamic time warping of sequences of shape (frames, features)."""

from pylsaspk.kernels.dtw import *  # noqa: F403
from pylsaspk.kernels.dtw import __all__ as __all__
