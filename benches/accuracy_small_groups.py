"""Print the error rates of `verify(far=0.01)` for small groups of users, in docs/embeddings.md.

PYLSASPK_DATA=... python -m benches.accuracy_small_groups METHOD CORPUS[:BACKGROUND_CORPUS] ...

A background corpus without a background list gives its enrolled speakers. A user without a
threshold counts as missed. Rates are in percent, with 95 % intervals from a bootstrap over the
claimed speakers.
"""

import argparse
import warnings
from functools import cache
from itertools import batched

import polars as pl

import pylsaspk
from benches.accuracy_embeddings import ONE_PHRASE_HELP, build_methods, get_phrases, select_phrase
from benches.trials import cross_trials, decide_trials, format_rate, get_speaker, load_protocol

MAX_TEST_COUNT, MAX_RATE = 240, 16_000


@cache
def fit_background(corpus: str, phrase: str, method: str, rate: int) -> pylsaspk.Models:
    protocol = select_phrase(load_protocol(corpus), phrase)
    speakers = protocol.background or protocol.enrollment
    people = {name: get_speaker(name) for name in speakers}
    return pylsaspk.fit_background(speakers, build_methods()[method], people=people, rate=rate)


def decide_groups(
    method: str, corpus: str, background_corpus: str, group_size: int, phrase: str = ""
) -> pl.DataFrame:
    """Enroll each group by itself, and return all trials with the column `is_accepted`."""
    protocol = load_protocol(corpus)
    sources = protocol, load_protocol(background_corpus)
    rate = min(MAX_RATE, *(source.corpus.item(source.test_ids[0]).rate for source in sources))
    background = fit_background(background_corpus, phrase, method, rate)
    test_ids = sorted(protocol.test_ids)
    protocol = cross_trials(protocol, test_ids[:: len(test_ids) // MAX_TEST_COUNT | 1])
    protocol = select_phrase(protocol, phrase)
    tests, parts = background.prepare(protocol.load_tests()), []
    speakers = sorted(set(map(get_speaker, protocol.enrollment)))
    for group in batched(speakers, group_size, strict=False):
        people = {x: get_speaker(x) for x in protocol.enrollment if get_speaker(x) in group}
        models = protocol.select_models(people).enroll_models(background=background, people=people)
        parts.append(decide_trials(protocol, models, tests))
    return pl.concat(parts)


def format_error_rates(trials: pl.DataFrame) -> str:
    is_accepted = pl.col("is_accepted")
    errors = {
        "false accepts": (trials.filter("is_same_phrase", is_target=False), is_accepted),
        "misses": (trials.filter("is_target"), ~is_accepted),
        "wrong phrases": (trials.filter(is_same_phrase=False), is_accepted),
    }
    return ", ".join(
        f"{name} {format_rate(subset, is_error, 'model_speaker')}"
        for name, (subset, is_error) in errors.items()
        if len(subset)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["passphrase", "embedding", "fusion"])
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--users", type=int, default=4, help="the size of a group")
    parser.add_argument("--one-phrase", action="store_true", help=ONE_PHRASE_HELP)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    for case in arguments.cases:
        corpus, _, background_corpus = case.partition(":")
        phrases = get_phrases(load_protocol(corpus)) if arguments.one_phrase else [""]
        settings = arguments.method, corpus, background_corpus or corpus, arguments.users
        trials = pl.concat(decide_groups(*settings, phrase) for phrase in phrases)
        print(f"{arguments.method}, {case}: {format_error_rates(trials)}", flush=True)


if __name__ == "__main__":
    main()
