import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest


def test_setup_on_windows_exits_and_points_to_wsl(monkeypatch):
    monkeypatch.setitem(sys.modules, "setuptools", Mock())
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(SystemExit, match=r"does not support Windows.*WSL"):
            runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
