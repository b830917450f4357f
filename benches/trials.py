"""The corpora under PYLSASPK_DATA as `Protocol`s, and error rates of tables of scored trials."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from pylsaspk import Models, Utterance, metrics
from pylsaspk.benchmark.protocol import Loader, Protocol
from pylsaspk.benchmark.protocol_files import DEFAULT_CONDITION
from pylsaspk.core.arrays import Indices, Mask
from pylsaspk.core.batch import Batch
from pylsaspk.core.utterances import Kind, Recording
from pylsaspk.decision.thresholds import compute_thresholds
from pylsaspk.evaluation.bootstrap import REPLICATE_COUNT, compute_interval
from tests.corpora import get_data_directory

FAR = 0.01

#: Maps the result of `read_item` to another, such as a noisy copy.
type Transform = Callable[[Any], Any]


@cache
def load_protocol(corpus: str, condition: str = DEFAULT_CONDITION) -> Protocol:
    return Protocol.from_directory(get_data_directory(corpus), condition)


@cache
def read_item(utterance: Utterance) -> Any:
    """Return a text, a vector, or the samples and rate of a recording."""
    item = utterance.corpus.item(utterance.id)
    return (item.samples, item.rate) if isinstance(item, Recording) else item


def make_loader(transform: Transform) -> Loader:
    return lambda utterance: transform(read_item(utterance))


def get_speaker(id_: str) -> str:
    """Return the speaker of a model or an utterance whose id starts with SPEAKER_PHRASE."""
    return id_.partition("_")[0]


def cross_trials(protocol: Protocol, test_ids: Sequence[str] | None = None) -> Protocol:
    """Pair each test with every model that has its speaker or its phrase.

    The trials gain the columns `model_speaker`, `test_speaker` and `is_same_phrase`. Audio ids
    start with SPEAKER_PHRASE. In other data, each model is a speaker and all phrases are equal.
    """
    test_to_model = dict(protocol.trials.filter("is_target").select("test", "model").iter_rows())

    def describe_ids(side: str, ids: Sequence[str]) -> pl.DataFrame:
        if protocol.kind == Kind.AUDIO:
            rows = [(id_, *id_.split("_")[:2]) for id_ in ids]
        else:
            rows = [(id_, test_to_model[id_] if side == "test" else id_, "") for id_ in ids]
        return pl.DataFrame(rows, [side, f"{side}_speaker", f"{side}_phrase"], orient="row")

    tests = describe_ids("test", test_ids or sorted(protocol.test_ids))
    models = describe_ids("model", list(protocol.enrollment))
    is_same_speaker = pl.col("model_speaker") == pl.col("test_speaker")
    is_same_phrase = pl.col("model_phrase") == pl.col("test_phrase")
    trials = (
        tests.join(models, how="cross", maintain_order="left_right")
        .filter(is_same_speaker | is_same_phrase)
        .with_columns(is_same_phrase=is_same_phrase, is_target=is_same_speaker & is_same_phrase)
    )
    speakers = dict(models.group_by("model_speaker").agg("model").iter_rows())
    return replace(protocol, trials=trials, speakers=speakers)


def score_trials(protocol: Protocol, models: Models, loader: Loader | None = None) -> pl.DataFrame:
    """Return the trials with the column `score`."""
    return protocol.trials.with_columns(score=protocol.score_models(models, loader=loader))


def compute_acceptances(
    models: Models, tests: Batch, i: Indices, j: Indices, far: float = FAR
) -> Mask:
    """Return what `verify` would decide for each trial."""
    snapshot = models.snapshot
    thresholds = compute_thresholds(snapshot, snapshot.enrolled, far, i, tests, j)
    return models.score_pairs(tests, i, j) >= thresholds


def decide_trials(protocol: Protocol, models: Models, tests: Batch | None = None) -> pl.DataFrame:
    """Return the trials of `models` with the column `is_accepted`. `tests` are prepared tests."""
    trials = protocol.select_models(models.names).trials
    tests = models.prepare(protocol.load_tests()) if tests is None else tests
    is_accepted = compute_acceptances(models, tests, *protocol.index_trials(models, trials))
    return trials.with_columns(is_accepted=is_accepted)


def split_wrong_phrases(trials: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the trials in which the test has the model's phrase, and the other trials."""
    return trials.filter("is_same_phrase"), trials.filter(is_same_phrase=False)


def compute_eer(trials: pl.DataFrame) -> float:
    return metrics.eer(trials["score"].to_numpy(), trials["is_target"].to_numpy())


def compute_threshold(trials: pl.DataFrame) -> float:
    """Return the score that the fraction `FAR` of the non-target trials exceed."""
    return float(np.quantile(trials.filter(is_target=False)["score"], 1 - FAR))


def compute_accept_rate(trials: pl.DataFrame, threshold: float) -> float:
    return float((trials["score"] > threshold).mean())


def format_eer(protocol: Protocol, trials: pl.DataFrame) -> str:
    """Return the EER in percent, with the interval that `pylsaspk eval` gives."""
    [report] = replace(protocol, trials=trials).evaluate_scores([trials["score"].to_numpy()])
    return _format_estimate(report.eer, *report.eer_interval)


def format_rate(trials: pl.DataFrame, is_error: pl.Expr, speaker_column: str) -> str:
    """Return an error rate in percent, with a 95 % interval from a bootstrap over speakers."""
    totals = trials.group_by(speaker_column).agg(errors=is_error.sum(), count=pl.len())
    counts = totals.sort(speaker_column).select("errors", "count").to_numpy()
    draws = np.random.default_rng(0).integers(len(counts), size=(REPLICATE_COUNT, len(counts)))
    interval = compute_interval(np.divide(*counts[draws].sum(axis=1).T))
    return _format_estimate(np.divide(*counts.sum(axis=0)), *interval)


def _format_estimate(rate: float, low: float, high: float) -> str:
    return f"{100 * rate:.1f} ({100 * low:.1f} to {100 * high:.1f})"
