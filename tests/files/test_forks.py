import os
import subprocess
import sys

import pytest

# The child exits with 1 on InputError and 0 if Polars works; SIGALRM ends a deadlock.
PROGRAM = """
import os, signal, sys
import polars as pl
from pylsaspk import InputError
from pylsaspk.files import fork_safety

def run_child():
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.alarm(60)
    try:
        fork_safety.require_polars_threads()
    except InputError:
        os._exit(1)
    pl.read_csv(b"a\\n1\\n")
    os._exit(0)

print(run_child())
pl.read_csv(b"a\\n1\\n")
fork_safety.POLL_INTERVAL_SECONDS = 0.1
print(run_child())
"""


@pytest.mark.parametrize("thread_count", ["1", "2"])
def test_forked_child_raises_only_after_parent_used_polars(thread_count):
    environment = os.environ | {"POLARS_MAX_THREADS": thread_count}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.split() == ["0", "1"]
