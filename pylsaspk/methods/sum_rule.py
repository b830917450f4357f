"""The configuration of sum-rule fusion. `pylsaspk.backend.fusion` applies it."""

from dataclasses import dataclass

from pylsaspk.core.errors import InputError
from pylsaspk.features.base import CompositeFrontEnd
from pylsaspk.methods.base import Method, MethodConfig


@dataclass(frozen=True)
class SumRule(MethodConfig):
    """Add the scores of `parts`, each standardized on the background's impostor trials."""

    parts: tuple[MethodConfig, ...]
    #: One positive weight for each part. By default all are 1.
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.weights is None:
            object.__setattr__(self, "weights", (1.0,) * len(self.parts))
        elif len(self.weights) != len(self.parts) or min(self.weights) <= 0:
            raise InputError(
                f"weights must be {len(self.parts)} positive numbers, got {self.weights}"
            )

    @property
    def methods(self) -> tuple[Method, ...]:
        return tuple(method for part in self.parts for method in part.methods)

    @property
    def streams_background(self) -> bool:
        return False

    @property
    def front_end(self) -> CompositeFrontEnd:
        return CompositeFrontEnd(tuple(part.front_end for part in self.parts))
