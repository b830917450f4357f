"""The `score` command's refusals and its start-up."""

import subprocess
import sys

REPORT_BLAS_THREADS = """
import atexit, os
from pylsaspk.cli.main import main
os.environ["OPENBLAS_NUM_THREADS"] = "7"
atexit.register(lambda: print(os.environ["OPENBLAS_NUM_THREADS"]))
main()
"""


def test_norm_without_cohort_is_refused(case, tmp_path):
    inputs = "--data", case.data, "--trials", case.trials, "--out", tmp_path / "out"
    command = [sys.executable, "-m", "pylsaspk", "score", *inputs, "--norm", "as"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "--norm as needs a cohort" in result.stderr
    assert not (tmp_path / "out").exists()


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "pylsaspk", "--help"]
    assert "numpy" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_command_limits_blas_to_one_thread():
    command = [sys.executable, "-c", REPORT_BLAS_THREADS, "--version"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "1"
