"""The configuration of cohort normalization. `pylsaspk.backend.normalization` applies it."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.features.base import FrontEnd
from pylsaspk.methods.base import Method, MethodConfig

#: Z-norm, T-norm, S-norm or adaptive S-norm.
type Norm = Literal["z", "t", "s", "as"]

#: The number of cohort speakers below which scores are left unnormalized.
MIN_COHORT_SIZE = 8
DEFAULT_ADAPTIVE_TOP = 300


@dataclass(frozen=True)
class Cohort(MethodConfig):
    """Normalize the scores of `inner` against the background.

    Z-norm standardizes a score by the model's scores against the cohort, T-norm by the test's, and
    S-norm averages the two. A speaker is excluded from their own cohort.
    """

    inner: MethodConfig
    norm: Norm = "t"
    #: Use only the highest `top` cohort scores of each side. "as" is "s" with a default of 300.
    top: int | None = None
    #: If False, only subtract the mean. The standard deviation of a few scores is unreliable.
    scaled: bool = True
    #: Limit the cohort to this many evenly spaced speakers.
    size: int | None = None

    def __post_init__(self) -> None:
        require_choice("norm", self.norm, get_args(Norm.__value__))
        if self.top is None and self.norm == "as":
            object.__setattr__(self, "top", DEFAULT_ADAPTIVE_TOP)
        if self.top is not None and self.top < 2:
            raise InputError(f"top must be at least 2, got {self.top}")

    @property
    def is_unscaled_t_norm(self) -> bool:
        """Whether the normalization only subtracts a mean that depends on the test."""
        return self.norm == "t" and not self.scaled

    @property
    def is_domain_independent(self) -> bool:
        return self.is_unscaled_t_norm and self.inner.is_domain_independent

    @property
    def methods(self) -> tuple[Method, ...]:
        return self.inner.methods

    @property
    def front_end(self) -> FrontEnd:
        return self.inner.front_end

    def adapt_for_linking(self) -> MethodConfig:
        inner = self.inner.adapt_for_linking()
        return self if inner is self.inner else replace(self, inner=inner)
