"""Array layouts that compiled kernels need."""

import math

import numpy as np
from numpy.typing import DTypeLike

from pylsaspk.core.arrays import Array

CACHE_LINE_BYTES = 64


def make_readonly_view(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return a C-contiguous, read-only view or copy of `array`.

    Numba compiles a function again for each array layout and writability; this avoids that.
    """
    view = np.asarray(array, dtype, order="C").view()
    view.setflags(write=False)
    return view


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate zeros aligned to a cache line. Vector loads that cross two lines are slower."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % CACHE_LINE_BYTES)
