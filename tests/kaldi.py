"""Runs Kaldi's binaries, for the tests that use them as a reference."""

import shutil
import subprocess

import pytest

needs_kaldi = pytest.mark.skipif(
    not shutil.which("ivector-plda-scoring"), reason="put Kaldi's binaries on PATH"
)


def run_kaldi(script):
    """Run a shell script in the working directory, and return its standard output."""
    command = ["bash", "-eo", "pipefail", "-c", script]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
