"""Compiled and just-in-time compiled routines on plain arrays."""

import os

try:
    from pylsaspk.kernels._native import simd
except ModuleNotFoundError as error:
    raise ImportError(
        f"pylsaspk was imported from {__path__[0]}, which lacks the compiled extension. If that is "
        "a source checkout, start Python in another directory or build it with `pip install -e .`"
    ) from error

if _requested := os.environ.get("PYLSASPK_SIMD"):
    simd.select(_requested)
