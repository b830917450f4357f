"""Exceptions and warnings about the user's input, and helpers that format their messages."""

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import islice
from numbers import Integral
from pathlib import Path

#: A warning is attributed to the first caller outside the package and its standard decorators.
_INTERNAL_FILE_PREFIXES = (
    f"{Path(__file__).parents[1]}/",
    *(str(module.__file__).removesuffix(".py") for module in (contextlib, functools)),
)

_are_warnings_suppressed = ContextVar("are_warnings_suppressed", default=False)


class InputError(ValueError):
    """Raised for invalid input. The one-line message states the cause and how to fix it.

    Examples:
        >>> import pylsaspk
        >>> try:
        ...     pylsaspk.open_corpus("missing.ark")
        ... except pylsaspk.InputError as error:
        ...     print(str(error).partition(";")[0])
        missing.ark does not exist
    """


class UnusableIdsError(InputError):
    """Raised for utterances that cannot be enrolled or scored.

    Args:
        message: A summary that names the first few ids.
        causes: The error message of every id that failed.

    Attributes:
        causes: The error message of every id that failed.
    """

    def __init__(self, message: str, causes: Mapping[str, str]) -> None:
        super().__init__(message, causes)
        self.causes = causes

    def __str__(self) -> str:
        return str(self.args[0])


class DataWarning(UserWarning):
    """Issued for input that was accepted but is probably a mistake, such as a skipped file.

    Examples:
        Turn these warnings into exceptions:

        >>> import warnings
        >>> import pylsaspk
        >>> with warnings.catch_warnings(action="error", category=pylsaspk.DataWarning):
        ...     models = pylsaspk.enroll({"ann": [[1.0, 0.5]]}, method="vectors")
    """


def warn_user(message: str) -> None:
    """Issue a `DataWarning` that points at the user's code."""
    if not _are_warnings_suppressed.get():
        warnings.warn(message, DataWarning, skip_file_prefixes=_INTERNAL_FILE_PREFIXES)


@contextlib.contextmanager
def suppress_warnings() -> Iterator[None]:
    """Suppress `DataWarning` on the current thread only, which a warnings filter cannot do."""
    with _are_warnings_suppressed.set(True):
        yield


def format_names(names: Collection[object], max_count: int = 5) -> str:
    """Format up to `max_count` names for a message, as in ``'a', 'b' and 12 more``."""
    text = ", ".join(repr(str(name)) for name in islice(names, max_count))
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in ``1 file`` or ``1,200 files``."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError` unless `value`, of the parameter named `option`, is in `choices`."""
    valid_values = list(choices)
    if value not in valid_values:
        raise InputError(f"{option} must be one of {', '.join(valid_values)}, not {value!r}")


def require_positive(option: str, value: object) -> None:
    """Raise `InputError` unless `value`, of the parameter named `option`, is a positive integer."""
    if not isinstance(value, (int, Integral)) or value < 1:
        raise InputError(f"{option} must be a positive integer, not {value!r}")
