"""The `pylsaspk` command. It imports only the module of the subcommand that runs."""

import atexit
import errno
import gc
import io
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from pylsaspk import __version__
from pylsaspk.cli.output import make_progress_listener, print_message
from pylsaspk.core import progress
from pylsaspk.core.errors import DataWarning, InputError

#: Status 1 is reserved for a rejection by `verify`.
ERROR_EXIT_STATUS = 2
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
#: The module in `pylsaspk.cli` and the function or `typer.Typer` of each command, in help order.
_COMMAND_LOCATIONS = {
    "enroll": "enroll:enroll",
    "score": "score:score",
    "eval": "evaluate:evaluate",
    "fuse": "fuse:fuse",
    "verify": "recognize:verify",
    "identify": "recognize:identify",
    "explain": "recognize:explain",
    "link": "link:link",
    "embed": "embed:embed",
    "background": "enroll:background",
    "add": "enroll:add",
    "update": "enroll:update",
    "remove": "enroll:remove",
    "merge": "score:merge",
    "info": "info:info",
    "benchmark": "benchmark:app",
    "experiments": "experiments:experiments",
    "demo": "demo:demo",
}


@cache
def _load_command(name: str) -> Any:
    """Import and build one command. A function may name its Typer class in `command_class`."""
    module_name, _, attribute = _COMMAND_LOCATIONS[name].partition(":")
    target = getattr(import_module(f"pylsaspk.cli.{module_name}"), attribute)
    parent = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        parent.add_typer(target, name=name)
    else:
        parent.command(name, cls=getattr(target, "command_class", None))(target)
    return typer.main.get_group(parent).commands[name]


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _load_command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMAND_LOCATIONS)

    def __len__(self) -> int:
        return len(_COMMAND_LOCATIONS)


class _RootGroup(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = cast(Any, _LazyCommands())

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _reject_repeated_options(self, args, ctx)
        return super().parse_args(ctx, args)


def _reject_repeated_options(command: Any, arguments: list[str], root_context: Any) -> None:
    """Raise if `command` or a subcommand gets a single-valued option twice.

    Typer would silently use the last value. Other parsing errors are left for Typer to report.
    """
    parser = command.make_parser(typer.Context(command, root_context, resilient_parsing=True))
    _, remaining, parameters = parser.parse_args(list(arguments))
    for parameter, count in Counter(parameters).items():
        if count > 1 and not (parameter.multiple or parameter.is_flag or parameter.count):
            raise InputError(f"{parameter.opts[0]} takes one value, but is given {count} times")
    if isinstance(command, TyperGroup) and remaining and remaining[0] in command.commands:
        _reject_repeated_options(command.commands[remaining[0]], remaining[1:], root_context)


app = typer.Typer(
    cls=_RootGroup,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"pylsaspk {__version__}")
        raise typer.Exit


@app.callback()
def _accept_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Recognise speakers from transcripts, spoken passphrases or embeddings."""


def main() -> None:
    """Run a command, and report any input error as one line on standard error."""
    if "numpy" not in sys.modules:  # False when a host program calls `main`.
        # BLAS threads would oversubscribe the cores and change the rounding.
        os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
        # Collections would scan every module as it is imported, every id, and all again at exit.
        gc.set_threshold(100_000, 10, 1000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The default of standard error.
    warn_once = cache(print_message)
    with warnings.catch_warnings():
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: warn_once(f"warning: {message}")
        try:
            with progress.set_progress_listener(make_progress_listener()):
                status = app(
                    sys.argv[1:] or ["--help"], prog_name="pylsaspk", standalone_mode=False
                )
        except typer.TyperException as error:
            status = _report_error(error.format_message())
        except InputError as error:
            status = _report_error(str(error))
        except OSError as error:
            status = _report_error(_describe_os_error(error))
        except MemoryError:
            status = _report_error("out of memory; use less data at a time")
    sys.exit(status)


def _report_error(message: str) -> int:
    print_message(f"error: {message}")
    return ERROR_EXIT_STATUS


def _describe_os_error(error: OSError) -> str:
    if error.errno is None:
        return str(error)
    hints = {errno.ENOENT: "; check the name", errno.ENOSPC: "; free some space and run again"}
    subject = f"{error.filename}: " if error.filename else ""
    return subject + os.strerror(error.errno).lower() + hints.get(error.errno, "")
