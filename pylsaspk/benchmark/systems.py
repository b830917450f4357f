"""The kinds of system that a benchmark can run: a method, an embedding function or a score file."""

import inspect
import os
import pkgutil
import reprlib
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Kind
from pylsaspk.evaluation.trial_index import index_labeled_trials
from pylsaspk.files.corpus import Utterance
from pylsaspk.files.lists import DEFAULT_OPTIONS
from pylsaspk.methods.base import MethodConfig
from pylsaspk.methods.table import METHODS
from pylsaspk.models.enroll import build_method

#: A system to benchmark: a method's name with optional settings, as in ``"lsa rank=50"``; a
#: `Method` class or instance; a function from an utterance to a vector; ``"module:object"`` for
#: one of those; or the path of a score file.
type MethodSpec = (
    str | os.PathLike[str] | MethodConfig | type[MethodConfig] | Callable[[Any], ArrayLike]
)


class System(ABC):
    """A source of scores for the trials of a protocol."""

    #: Whether the scores are computed here, so that CPU time and memory can be measured.
    is_measurable = True

    def get_skip_reason(self, protocol: Protocol) -> str | None:
        """Return why the system cannot score `protocol`, or None if it can."""
        return None

    @abstractmethod
    def score_trials(self, protocol: Protocol, workers: int | None) -> Floats:
        """Return one score for each trial of `protocol`."""


@dataclass
class MethodSystem(System):
    method: str | MethodConfig
    kinds: frozenset[Kind]
    options: dict[str, str] = field(default_factory=dict)

    def get_skip_reason(self, protocol: Protocol) -> str | None:
        if protocol.kind in self.kinds:
            return None
        return f"it takes {' or '.join(sorted(self.kinds))}, but the data is {protocol.kind}"

    def score_trials(self, protocol: Protocol, workers: int | None) -> Floats:
        return protocol.score_method(self.method, workers, **self.options)


@dataclass
class FunctionSystem(System):
    function: Callable[[Any], ArrayLike]

    def score_trials(self, protocol: Protocol, workers: int | None) -> Floats:
        """Return the cosine between each test's embedding and its model's mean unit embedding."""
        loader = self._compute_embedding
        models = protocol.enroll_models("vectors", workers, background={}, loader=loader)
        return protocol.score_models(models, workers, loader)

    def _compute_embedding(self, utterance: Utterance) -> Floats:
        output = self.function(utterance.corpus.item(utterance.id))
        # The copy is needed if the function reuses its output buffer.
        vector = np.atleast_1d(np.squeeze(np.asarray(output))).copy()
        if vector.ndim != 1 or vector.dtype.kind not in "biuf" or not np.isfinite(vector).all():
            raise InputError(
                f"the function must return a vector of finite numbers, but for {utterance.id!r} it "
                f"returned {reprlib.repr(output)}, of shape {np.shape(output)}"
            )
        return vector.astype(np.float64)


@dataclass
class ScoreFileSystem(System):
    path: Path
    is_measurable = False

    def get_skip_reason(self, protocol: Protocol) -> str | None:
        missing_count = np.isnan(self.score_trials(protocol, None)).sum()
        if missing_count:
            return f"it has no score for {missing_count:,} of the {len(protocol.trials):,} trials"
        return None

    def score_trials(self, protocol: Protocol, workers: int | None) -> Floats:
        """Join the file to the key by id. The file may also hold the trials of other conditions."""
        index = index_labeled_trials(self.path, protocol.key, DEFAULT_OPTIONS, DEFAULT_OPTIONS)
        [joined] = index.join_systems([self.path], DEFAULT_OPTIONS)
        return joined.scores


def get_system_name(spec: MethodSpec) -> str:
    """Return the default name of a system in the results."""
    if isinstance(spec, str | os.PathLike):
        return os.fspath(spec)
    return getattr(spec, "__name__", type(spec).__name__)


def resolve_system(spec: MethodSpec) -> System:
    """Build the system that `spec` describes, or raise `InputError`."""
    if isinstance(spec, str):
        if spec.partition(" ")[0] in METHODS:
            return _parse_method(spec)
        if ":" in spec and not Path(spec).exists():
            return _wrap_object(_import_object(spec), spec)
    if isinstance(spec, str | os.PathLike):
        if not Path(spec).is_file():
            raise InputError(
                f"method {os.fspath(spec)!r} is not a score file, MODULE:OBJECT or one of "
                f"{', '.join(METHODS)}"
            )
        return ScoreFileSystem(Path(spec))
    return _wrap_object(spec, get_system_name(spec))


def _parse_method(spec: str) -> MethodSystem:
    """Parse ``NAME KEY=VALUE ...``."""
    try:
        name, *settings = shlex.split(spec)
        options = dict(setting.split("=", 1) for setting in settings)
    except ValueError:
        raise InputError(f"method {spec!r} must have the form 'NAME KEY=VALUE ...'") from None
    # `rate` is an option of `enroll`, not of the method.
    config = build_method(name, {key: value for key, value in options.items() if key != "rate"})
    return MethodSystem(name, frozenset(config.front_end.kinds), options)


def _import_object(spec: str) -> object:
    """Import ``module:object`` or ``file.py:object``. The current directory is searched first."""
    module_name, _, object_name = spec.rpartition(":")
    directory = Path.cwd()
    if module_name.endswith(".py"):
        directory, module_name = Path(module_name).absolute().parent, Path(module_name).stem
    sys.path.insert(0, str(directory))
    try:
        return pkgutil.resolve_name(f"{module_name}:{object_name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the method {spec!r}: {error}") from None
    finally:
        sys.path.remove(str(directory))


def _wrap_object(value: object, name: str) -> System:
    if inspect.isclass(value):
        try:
            value = value()
        except TypeError as error:
            raise InputError(f"cannot create {name} without arguments: {error}") from None
    if isinstance(value, MethodConfig):
        return MethodSystem(value, frozenset(value.front_end.kinds))
    if not callable(value):
        raise InputError(
            f"method {name} must be a Method or a function, not {type(value).__name__}"
        )
    return FunctionSystem(value)
