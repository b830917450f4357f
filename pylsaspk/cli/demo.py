"""The `demo` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from pylsaspk.cli.output import print_message


def demo(
    context: Context,
    out: Annotated[
        Path, Option(metavar="DIR", help="Output directory for the generated files.")
    ] = Path("demo"),
) -> None:
    """Generate small synthetic corpora, then enrol, score and evaluate on them."""
    from pylsaspk.demo.protocols import protect_modified_files, write_demo

    def run_command(*words: object) -> None:
        arguments = [str(word) for word in words]
        print_message("")
        print_message(f"$ pylsaspk {shlex.join(arguments)}")
        context.find_root().command.main(arguments, "pylsaspk", standalone_mode=False)

    with protect_modified_files(out):
        protocol_directories = write_demo(out)
        print_message(f"Wrote transcripts and recordings of synthetic speakers to {out}")
        for directory in protocol_directories:
            data = "--data", directory / "data"
            lists = "--enroll", directory / "enroll", "--background", directory / "background"
            models, scores, trials, plot = (
                directory / name for name in ("models", "scores", "trials", "det.png")
            )
            run_command("enroll", *data, *lists, "--out", models)
            run_command("score", "--models", models, *data, "--trials", trials, "--out", scores)
            run_command("eval", "--scores", scores, "--key", trials, "--plot", plot)
    print_message("")
    print_message(
        f"The data is generated, so these rates do not apply to real speech. Output is in {out}"
    )
