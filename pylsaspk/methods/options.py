"""A method's options, which are the annotated parameters of its class or factory function.

Unions of paths, corpora and arrays are beyond msgspec, and pydantic would slow every command's
start, so values are converted here.
"""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

from pylsaspk.core.errors import InputError

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "0"), False)
_NUMBER_TYPES: dict[type, type] = {int: Integral, float: Real}


def get_default_options(build: Callable[..., object]) -> dict[str, Any]:
    return {name: option.default for name, option in inspect.signature(build).parameters.items()}


def parse_options(
    method: str, build: Callable[..., object], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Check the names of `options`, and convert their values, which may be command-line text."""
    if not options:
        return {}
    defaults, hints = get_default_options(build), get_type_hints(build)
    values = {}
    for key, value in options.items():
        name = key.replace("-", "_")
        if name not in defaults:
            raise InputError(f"{method} has no option {key!r}; it has {', '.join(defaults)}")
        try:
            values[name] = _convert_value(value, hints[name])
        except KeyError, TypeError, ValueError:
            expected = inspect.formatannotation(hints[name])
            raise InputError(f"option {name} takes {expected}, got {reprlib.repr(value)}") from None
    return values


def _convert_value(value: Any, hint: Any) -> Any:
    if isinstance(hint, TypeAliasType):
        return _convert_value(value, hint.__value__)
    if get_origin(hint) is Union:
        return _convert_union(value, get_args(hint))
    if get_origin(hint) is Literal:  # The method reports a wrong choice, with the valid ones.
        return _convert_value(value, str)
    if get_origin(hint) is tuple:
        parts = value.strip("()[]").split(",") if isinstance(value, str) else list(value)
        hints = get_args(hint)
        if hints[-1] is Ellipsis:
            hints = hints[:1] * len(parts)
        return tuple(map(_convert_value, parts, hints, strict=True))
    if hint is bool:
        return _BOOLEANS[str(value).lower()]
    if hint is np.ndarray and (isinstance(value, list | tuple) or hasattr(value, "__array__")):
        return np.array(value)
    if hint is Path:
        return Path(value).expanduser()
    if isinstance(value, str) and hint in (str, *_NUMBER_TYPES):
        return hint(value.strip())
    if not isinstance(value, _NUMBER_TYPES.get(hint, hint)):
        raise TypeError
    return hint(value) if hint in _NUMBER_TYPES else value


def _convert_union(value: Any, hints: tuple[Any, ...]) -> Any:
    if NoneType in hints and (
        value is None or (isinstance(value, str) and value.lower() == "none")
    ):
        return None
    # Any text is a valid str or tuple of str, so numbers are tried first.
    for hint in sorted(
        (h for h in hints if h is not NoneType), key=lambda h: h not in _NUMBER_TYPES
    ):
        with suppress(KeyError, TypeError, ValueError):
            return _convert_value(value, hint)
    raise ValueError
