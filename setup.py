import sys

from setuptools import setup

if sys.platform == "win32":
    sys.exit(
        "pylsaspk does not support Windows. Install it in the Windows Subsystem for Linux (WSL): "
        "run `wsl --install`, and then run pip in the Linux shell. "
        "See https://learn.microsoft.com/windows/wsl/install"
    )

setup(cmake_source_dir=".")
