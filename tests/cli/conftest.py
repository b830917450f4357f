import shlex
import sys

import pytest

from pylsaspk.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path`: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["pylsaspk", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_command
