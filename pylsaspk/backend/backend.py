"""The fitted back end: everything that scores depend on, apart from the enrolled models."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pylsaspk.backend.fusion import FusedScorer, select_speakers
from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.scorer import MethodScorer, Scorer
from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.batch import State, compute_fingerprint
from pylsaspk.core.errors import InputError
from pylsaspk.core.speakers import SpeakerFeatures, SpeakerSet
from pylsaspk.core.utterances import Kind
from pylsaspk.kernels import ngrams
from pylsaspk.methods.base import Method, MethodConfig
from pylsaspk.methods.cohort import Cohort
from pylsaspk.methods.sum_rule import SumRule


@dataclass(frozen=True)
class InputSpec:
    """The form that utterances are converted to before feature extraction."""

    kind: Kind
    #: The sample rate of recordings, in Hz.
    rate: int = 0
    #: The number of features of arrays, and their dtype.
    dimension: int = 0
    dtype: str = ""


@dataclass(frozen=True, eq=False)
class Backend:
    """A method and its normalization, with their state and the data that it was fitted on."""

    method_name: str
    #: The method's options, for display. `config` determines the scores.
    options: Mapping[str, Any]
    config: MethodConfig
    input_spec: InputSpec
    #: The speakers that the state was fitted on, as its background.
    background: SpeakerSet
    #: Whether `background` consists of enrolled speakers, because no background was given.
    is_enrollment_set: bool
    #: The cohort of each outer `Cohort` of `config` that `Models.normalised` added, outermost
    #: first. None stands for the background.
    cohorts: tuple[SpeakerSet | None, ...] = ()
    #: None until the back end is fitted, or if `error` prevented that.
    state: State | None = None
    error: str = ""
    #: The enrolled speakers whose data is part of the state.
    fitted_names: frozenset[str] = frozenset()
    #: If `background` is only a sample of a streamed one, the name digests of all its speakers.
    streamed_name_digests: Array | None = None
    #: Values that later stages derive from this back end. A modified copy starts with none.
    cache: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def scorer(self) -> Scorer:
        if self.state is None:
            raise InputError(f"too few speakers are left to score with: {self.error}")
        return _build_scorer(self.config, self.state)

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the method, its options and its state."""
        return compute_fingerprint((self.config, self.input_spec, self.state))

    @cached_property
    def vocabulary(self) -> Array:
        """The sorted word keys of the background. It is empty unless the utterances are texts."""
        return ngrams.count_unique(self.background.quality["words"].values)[0]

    def fit(
        self,
        enrolled: SpeakerFeatures | None,
        workers: int | None,
        iter_background_chunks: Callable[[], Iterator[SpeakerFeatures]] | None = None,
    ) -> Backend:
        """Return a copy that is fitted on `background`, and on `enrolled` if the method uses it.

        A streamed background cannot be read again, so the method's own parameters are then kept,
        and only the cohorts are rebuilt.
        """
        background = replace(self._get_background(), iter_background_chunks=iter_background_chunks)
        is_streamed = self.streamed_name_digests is not None and self.state is not None
        fitted = self.scorer if is_streamed else None
        cohorts = [None if cohort is None else cohort.get_features() for cohort in self.cohorts]
        scorer = _fit_scorer(self.config, background, enrolled, cohorts, fitted, workers)
        return replace(self, state=scorer.state, error="")

    def fit_fold(self, kept_indices: Indices, held_out: SpeakerSet, workers: int | None) -> Scorer:
        """Fit a scorer on part of the background, and on cohorts without `held_out`."""
        background = self._get_background().take(kept_indices).as_background()
        background = replace(background, held_out_count=len(self.background) - len(kept_indices))
        cohorts: list[SpeakerFeatures | None] = []
        for cohort in self.cohorts:
            if cohort is None:
                cohorts.append(None)
                continue
            indices = np.flatnonzero(held_out.find_speaker_indices(cohort) < 0)
            members = cohort.get_features().take(indices)
            cohorts.append(replace(members, held_out_count=len(cohort) - len(indices)))
        return _fit_scorer(self.config, background, None, cohorts, None, workers)

    def add_normalization(
        self, config: Cohort, cohort: SpeakerSet | None, workers: int | None
    ) -> Backend:
        """Return a copy with one more normalization. `config.inner` must be the current config."""
        members = self._get_background() if cohort is None else cohort.get_features()
        state = NormalizedScorer.fit(self.scorer, config, members, workers).state
        return replace(self, config=config, cohorts=(cohort, *self.cohorts), state=state)

    def _get_background(self) -> SpeakerFeatures:
        background = self.background.get_features().as_background()
        return replace(background, is_enrollment_set=self.is_enrollment_set)


def _build_scorer(config: MethodConfig, state: State) -> Scorer:
    if isinstance(config, Cohort):
        return NormalizedScorer(_build_scorer(config.inner, state["inner"]), config, state)
    if isinstance(config, SumRule):
        parts = [_build_scorer(part, state[str(k)]) for k, part in enumerate(config.parts)]
        return FusedScorer(parts, config, state)
    assert isinstance(config, Method)
    return MethodScorer(config, state)


def _fit_scorer(
    config: MethodConfig,
    background: SpeakerFeatures,
    enrolled: SpeakerFeatures | None,
    cohorts: list[SpeakerFeatures | None],
    fitted: Scorer | None,
    workers: int | None,
) -> Scorer:
    """Fit the method, unless `fitted` provides it, and then each normalization around it."""
    if isinstance(config, Cohort):
        fitted = fitted.inner if isinstance(fitted, NormalizedScorer) else None
        inner = _fit_scorer(config.inner, background, enrolled, cohorts[1:], fitted, workers)
        cohort = cohorts[0] if cohorts and cohorts[0] is not None else background
        return NormalizedScorer.fit(inner, config, cohort, workers)
    if isinstance(config, SumRule):
        parts = [
            _fit_scorer(
                part,
                select_speakers(config, index, background),
                enrolled and select_speakers(config, index, enrolled),
                [],
                None,
                workers,
            )
            for index, part in enumerate(config.parts)
        ]
        return FusedScorer.fit(parts, config, background, workers)
    assert isinstance(config, Method)
    return fitted or MethodScorer(config, config.fit(background, enrolled, workers))
