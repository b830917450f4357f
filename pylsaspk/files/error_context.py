"""File suffixes, and file names as the context of error messages."""

from pylsaspk.core.errors import InputError


def get_suffix(name: str) -> str:
    """Return the lowercase suffix of a file name, ignoring a final `.gz`."""
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return dot + extension if dot else ""


class add_error_context:
    """Prefix `subject` to the message of an `InputError` raised inside this context.

    Parsers do not know the name of their input, so their messages start with a verb or a line
    number, as in "has no channel B". It is a class because `contextmanager` is several times slower
    to enter, and every item passes through it.
    """

    def __init__(self, subject: object) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            comma = "," if str(error).startswith("line ") else ""
            error.args = (f"{self._subject}{comma} {error}", *error.args[1:])
