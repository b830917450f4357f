"""Regenerate the reference results that `pylsaspk benchmark compare reference` reads.

Usage: python -m benches.reference_results [METHOD...]

Every task must be prepared. With no argument, all results are replaced; otherwise only those of the
named methods are. Each task and method runs in a new process, so its peak memory is its own.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

from pylsaspk.benchmark.results import REFERENCE_PATH
from pylsaspk.benchmark.runner import get_task_directory, run_benchmark

TEXT_METHODS = ("idiolect", "lsa", "bigram")
PASSPHRASE_METHODS = ("passphrase", "dtw", "svd", "aligned-svd", "gmm")
METHODS_BY_TASK = {
    "ami": TEXT_METHODS,
    "switchboard": TEXT_METHODS,
    "harper-valley": (*TEXT_METHODS, "gmm", "aann"),
    "digits": PASSPHRASE_METHODS,
    "audiomnist": PASSPHRASE_METHODS,
}


def main() -> None:
    for task in METHODS_BY_TASK:
        get_task_directory(task)  # Raises before any result is deleted if a task is not prepared.
    if not (selected_methods := sys.argv[1:]):
        REFERENCE_PATH.unlink(missing_ok=True)
    with ProcessPoolExecutor(max_workers=1, max_tasks_per_child=1) as executor:
        for task, methods in METHODS_BY_TASK.items():
            for method in methods:
                if not selected_methods or method in selected_methods:
                    print(task, method, flush=True)
                    executor.submit(run_benchmark, task, method, REFERENCE_PATH, workers=1).result()


if __name__ == "__main__":
    main()
