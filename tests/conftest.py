import signal
from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest

from pylsaspk.kernels._native import simd

# A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=simd.available())
def instruction_set(request):
    """Run a test once on each instruction set that this CPU has."""
    previous = simd.active()
    simd.select(request.param)
    yield request.param
    simd.select(previous)


@pytest.fixture(scope="session")
def interpreted_peers():
    """Import tslearn and librosa without Numba, whose compilation outlasts their small tests."""
    with patch("numba.config.DISABLE_JIT", True):
        for name in "tslearn.metrics", "tslearn.barycenters", "librosa.sequence":
            import_module(name)
