"""The `benchmark` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pylsaspk.cli import options as shared
from pylsaspk.cli.output import print_message, print_table

app = Typer(help="Prepare public tasks, run methods on them, and compare the results.")


@app.command("list")
def list_tasks() -> None:
    """List the tasks, with their download sizes, licenses and credits."""
    from pylsaspk.benchmark.tasks import TASKS

    rows = [
        [
            task.name,
            str(task.version),
            "yes" if task.directory.is_dir() else "no",
            f"{task.download_mb} MB",
            task.license,
            task.description,
        ]
        for task in TASKS.values()
    ]
    print_table(["Task", "Version", "Prepared", "Download", "License", "Data"], rows)
    print()
    for task in TASKS.values():
        print(f"{task.name}: {task.credit}; github.com/{task.repository}")


@app.command("prepare")
def prepare_task(
    task: Annotated[str, Argument(metavar="TASK", help="A task that `list` shows.")],
    source: Annotated[
        Path | None,
        Option(metavar="PATH", help="A checkout, zip or tar of the task's repository."),
    ] = None,
) -> None:
    """Download a task's corpus, build its protocol directory, and print the directory's path.

    The directory is in the user's cache directory, or in PYLSASPK_CACHE if that is set.
    """
    from pylsaspk.benchmark import preparation
    from pylsaspk.benchmark.tasks import TASKS

    if task in TASKS:
        print_message(f"{TASKS[task].credit}. License: {TASKS[task].license}.")
    print(preparation.prepare_task(task, source))


@app.command("run")
def run_methods(
    tasks: Annotated[
        list[str], Argument(metavar="TASK...", help="Prepared tasks or protocol directories.")
    ],
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="METHOD...",
            help="A method's name, with any settings as in 'lsa rank=50'; MODULE:OBJECT for a "
            "Method class or an embedding function; or a score file. Default: the default method "
            "of each task's data.",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The JSON results file to create or update.")
    ] = None,
    conditions: Annotated[
        list[str] | None,
        Option("--condition", metavar="NAME", help="Run only this condition; may be repeated."),
    ] = None,
    prefer_audio: Annotated[
        bool,
        Option("--prefer-audio", help="Pass audio to a function, if a task also has transcripts."),
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Skip the entries that the results file already has.")
    ] = False,
    workers: shared.Workers = None,
) -> None:
    """Measure the EER, minDCF, CPU time and memory of methods on tasks."""
    from pylsaspk.benchmark.comparison import METRIC_HEADER, format_metrics
    from pylsaspk.benchmark.results import get_entry_key
    from pylsaspk.benchmark.runner import run_benchmark
    from pylsaspk.benchmark.tasks import TASKS

    if methods:
        # An option takes one value, so in `--method a b` the method b is a positional argument.
        more_methods = [name for name in tasks[1:] if name not in TASKS and not Path(name).is_dir()]
        methods = methods + more_methods
        tasks = [name for name in tasks if name not in more_methods]
    document = run_benchmark(
        tasks,
        methods or (),
        out,
        conditions=conditions or (),
        prefer_audio=prefer_audio,
        resume=resume,
        workers=workers,
    )
    rows = [[*get_entry_key(entry), *format_metrics(entry)] for entry in document["results"]]
    print_table(["Task", "Condition", "Method", *METRIC_HEADER], rows)


@app.command("compare")
def compare_results(
    results: Annotated[
        list[str],
        Argument(
            metavar="RESULTS...",
            help="Results files. `reference` or `reference:METHOD` names the project's results.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The directory for the Markdown table and DET plots.")
    ] = Path("comparison"),
) -> None:
    """Print paired differences between results, and write DET plots and a Markdown table."""
    from pylsaspk.benchmark.comparison import load_comparison, tabulate_comparison, write_comparison

    comparison = load_comparison(results)
    rows = tabulate_comparison(comparison)
    print_table(rows[0], rows[1:])
    print_message(f"Wrote {write_comparison(comparison, rows, out)}")
