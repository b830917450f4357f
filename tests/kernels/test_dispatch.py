"""Smoke tests of every SIMD kernel. CI also runs this file on a CPU without AVX-512."""

import os
import subprocess
import sys

import pytest

from pylsaspk.kernels._native import simd
from tests.kernels.cross_check import assert_results_close, run_kernels


def test_kernels_match_baseline_on_each_instruction_set(instruction_set):
    results = run_kernels()
    simd.select("baseline")
    assert_results_close(results, run_kernels())


def test_select_rejects_unsupported_instruction_set():
    with pytest.raises(ValueError, match="no instruction set 'avx1024'"):
        simd.select("avx1024")


def test_environment_variable_selects_instruction_set():
    code = "from pylsaspk.kernels._native import simd; assert simd.active() == 'baseline'"
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYLSASPK_SIMD": "baseline"}
    )
    assert run.returncode == 0
