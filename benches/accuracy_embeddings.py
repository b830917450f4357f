"""Print the error rates at fixed thresholds in docs/embeddings.md.

PYLSASPK_DATA=... python -m benches.accuracy_embeddings [--one-phrase] [CORPUS ...]

Misses and wrong-phrase accepts are at the score that 1 % of same-phrase impostors exceed. Intervals
are those of `pylsaspk eval`.
"""

import argparse
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

import pylsaspk
from benches.trials import (
    compute_accept_rate,
    compute_threshold,
    cross_trials,
    format_eer,
    load_protocol,
    score_trials,
    split_wrong_phrases,
)
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.methods.audio.embedding import build_embedding
from pylsaspk.methods.audio.passphrase import build_passphrase
from tests.corpora import get_data_directory

ONE_PHRASE_HELP = "pool one run per phrase, in which all users and background speakers say it"


def build_methods() -> dict[str, Any]:
    model_path = get_data_directory("models") / "campplus.onnx"
    return {
        "passphrase": build_passphrase(),
        "embedding": build_embedding(model_path),
        "fusion": build_passphrase(embedding_model=model_path),
    }


def select_phrase(protocol: Protocol, phrase: str) -> Protocol:
    """Keep the models and the background speakers whose names end in `phrase`, and every test."""
    background = {name: x for name, x in protocol.background.items() if name.endswith(phrase)}
    names = [name for name in protocol.enrollment if name.endswith(phrase)]
    return replace(protocol.select_models(names), background=background)


def get_phrases(protocol: Protocol) -> list[str]:
    return sorted({name.partition("_")[2] for name in protocol.enrollment})


def score_above_threshold(protocol: Protocol, method: pylsaspk.Method) -> pl.DataFrame:
    """Return the trials, with the 1 % impostor score subtracted from the column `score`."""
    trials = score_trials(protocol, protocol.enroll_models(method))
    return trials.with_columns(pl.col("score") - compute_threshold(trials.filter("is_same_phrase")))


def print_error_rates(corpus: str, methods: Mapping[str, Any], is_one_phrase: bool) -> None:
    protocol = cross_trials(load_protocol(corpus))
    subsets = [
        select_phrase(protocol, x) for x in (get_phrases(protocol) if is_one_phrase else [""])
    ]
    for name, method in methods.items():
        trials, wrong_phrases = split_wrong_phrases(
            pl.concat(score_above_threshold(subset, method) for subset in subsets)
        )
        cells = [
            f"{corpus:<12}{name:<12}EER % {format_eer(protocol, trials)}",
            f"misses {1 - compute_accept_rate(trials.filter('is_target'), 0):5.1%}",
        ]
        if len(wrong_phrases):
            cells.append(f"wrong phrases accepted {compute_accept_rate(wrong_phrases, 0):5.1%}")
        print(*cells, sep=", ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["calls", "commands", "digits"])
    parser.add_argument("--one-phrase", action="store_true", help=ONE_PHRASE_HELP)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    for corpus in arguments.corpora:
        print_error_rates(corpus, build_methods(), arguments.one_phrase)


if __name__ == "__main__":
    main()
