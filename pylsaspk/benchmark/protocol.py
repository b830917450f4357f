"""A protocol's lists bound to a corpus, and the scoring and evaluation of its trials."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from pylsaspk.benchmark.protocol_files import DEFAULT_CONDITION, get_list_path
from pylsaspk.core.arrays import Floats, Indices, Mask
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.core.utterances import Kind, get_kind
from pylsaspk.evaluation.reports import compare
from pylsaspk.evaluation.results import Report
from pylsaspk.files.corpus import Corpus, Utterance, load_speakers, open_corpus
from pylsaspk.files.lists import DEFAULT_OPTIONS, ListOptions, read_speakers
from pylsaspk.files.trials import read_key
from pylsaspk.methods.base import MethodConfig
from pylsaspk.models.enroll import enroll
from pylsaspk.models.manifest import SpeakerSources
from pylsaspk.models.models import Models

type UtterancesByName = Mapping[str, Sequence[Utterance]]
#: Returns what to enroll or score in place of an utterance, such as its embedding or a noisy copy.
type Loader = Callable[[Utterance], Any]


@dataclass(frozen=True, eq=False)
class Protocol:
    """One condition of a protocol directory, with its ids resolved in a corpus.

    Attributes:
        corpus: The utterances.
        enrollment: The enrollment utterances of each model.
        background: The utterances of each background speaker. It may be empty.
        trials: The key, with the columns `model`, `test` and `is_target`.
        speakers: The model and test ids of each speaker, or None to infer them from the key.
    """

    corpus: Corpus
    enrollment: UtterancesByName = field(repr=False)
    background: UtterancesByName = field(repr=False)
    trials: pl.DataFrame = field(repr=False)
    speakers: Mapping[str, Sequence[str]] | None = field(repr=False)

    @classmethod
    def from_directory(
        cls,
        directory: Path,
        condition: str = DEFAULT_CONDITION,
        corpus: Corpus | None = None,
        speakers_path: Path | None = None,
        options: ListOptions = DEFAULT_OPTIONS,
    ) -> Self:
        """Read the lists. `corpus` and `speakers_path` default to `data` and `speakers` in it."""
        corpus = corpus or open_corpus(directory / "data")
        enroll_path = get_list_path(directory, "enroll", condition)
        enrollment = load_speakers(corpus, enroll_path, options)
        background = {}
        if (directory / "background").exists():
            background = load_speakers(corpus, directory / "background", options)
        if not speakers_path and (directory / "speakers").exists():
            speakers_path = directory / "speakers"
        speakers = read_speakers(speakers_path, options) if speakers_path else None
        trials_path = get_list_path(directory, "trials", condition)
        trials = pl.concat(read_key(trials_path, options))
        trials = trials.unique(maintain_order=True)
        if unknown_ids := sorted(set(trials["model"].unique()) - enrollment.keys()):
            raise InputError(
                f"{trials_path} has models that {enroll_path} lacks: {format_names(unknown_ids)}"
            )
        protocol = cls(corpus, enrollment, background, trials, speakers)
        if missing_ids := corpus.missing(protocol.test_ids):
            raise InputError(
                f"{trials_path} has tests that {corpus.path} lacks: {format_names(missing_ids)}"
            )
        return protocol

    @property
    def key(self) -> pl.DataFrame:
        """The trials with the column names that the evaluation functions read."""
        return self.trials.select("model", "test", label="is_target")

    @cached_property
    def test_ids(self) -> list[str]:
        return self.trials["test"].unique(maintain_order=True).to_list()

    @cached_property
    def is_target(self) -> Mask:
        return self.trials["is_target"].to_numpy()

    @cached_property
    def kind(self) -> Kind:
        return get_kind(self.corpus.item(self.test_ids[0]))

    def select_models(self, names: Collection[str]) -> Self:
        """Return the protocol with only the models in `names` and their trials."""
        enrollment = {name: items for name, items in self.enrollment.items() if name in names}
        trials = self.trials.filter(pl.col("model").is_in(list(enrollment)))
        return replace(self, enrollment=enrollment, trials=trials)

    def limit_enrollment(self, max_count: int) -> Self:
        """Return the protocol with only the first `max_count` utterances of each model."""
        if max_count >= max(map(len, self.enrollment.values())):
            return self
        truncated = {name: items[:max_count] for name, items in self.enrollment.items()}
        return replace(self, enrollment=truncated)

    def enroll_models(
        self,
        method: str | MethodConfig | None = None,
        workers: int | None = None,
        *,
        background: SpeakerSources | Models | None = None,
        loader: Loader | None = None,
        **options: Any,
    ) -> Models:
        """Enroll the models through `loader`, on `background` or else the protocol's background."""
        speakers = self.enrollment
        if loader:
            speakers = {name: list(map(loader, items)) for name, items in speakers.items()}
        background = self.background if background is None else background
        return enroll(speakers, background, method, workers=workers, **options)

    def load_tests(self, loader: Loader | None = None) -> list[Any]:
        """Return the tests in the order of `test_ids`."""
        tests = [Utterance(self.corpus, id_) for id_ in self.test_ids]
        return list(map(loader, tests)) if loader else tests

    def index_trials(self, models: Models, trials: pl.DataFrame) -> tuple[Indices, Indices]:
        """Return the index of each trial's model in `models`, and of its test in `test_ids`."""
        model_indices = trials["model"].replace_strict(models.names, np.arange(len(models)))
        test_indices = trials["test"].replace_strict(self.test_ids, np.arange(len(self.test_ids)))
        return model_indices.to_numpy(), test_indices.to_numpy()

    def score_models(
        self, models: Models, workers: int | None = None, loader: Loader | None = None
    ) -> Floats:
        """Return the score of each trial."""
        tests = models.prepare(self.load_tests(loader), workers)
        return models.score_pairs(tests, *self.index_trials(models, self.trials), workers)

    def score_method(
        self, method: str | MethodConfig, workers: int | None = None, **options: Any
    ) -> Floats:
        """Enroll with a method and its options, and return the score of each trial."""
        return self.score_models(self.enroll_models(method, workers, **options), workers)

    def evaluate_scores(self, systems: Sequence[Floats], seed: int = 0) -> list[Report]:
        """Evaluate the scores of each system, with differences from the first system."""
        return compare(list(systems), self.key, speakers=self.speakers, seed=seed)
