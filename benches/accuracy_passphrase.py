"""Print the results of `passphrase` in docs/accuracy.md. Thresholds are in accuracy_decisions.

Usage: PYLSASPK_DATA=... python -m benches.accuracy_passphrase [calls] [commands] [digits]

Acceptance rates are at the threshold that accepts 1 % of impostors in the corpus's first condition.
They show whether a condition raises the scores of impostors, or of a target's wrong phrases.
Utterance ids have the form speaker_phrase_index.
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import polars as pl

import pylsaspk
from benches import conditions
from benches.conditions import Waveform
from benches.trials import (
    compute_accept_rate,
    compute_eer,
    compute_threshold,
    cross_trials,
    load_protocol,
    make_loader,
    read_item,
    score_trials,
    split_wrong_phrases,
)
from pylsaspk import Models, Utterance
from pylsaspk.benchmark.protocol import Loader, Protocol

#: The number of calls of a speaker in the leave-one-call-out trials.
CALL_COUNT = 4


@cache
def fit_background(corpus: str) -> Models | None:
    speakers = load_protocol(corpus).background
    return pylsaspk.fit_background(speakers) if speakers else None


def make_context_loader(corpus: str, count_per_side: int, same_phrase: bool = False) -> Loader:
    """Return a loader that surrounds a test with other tests of the same speaker."""
    tests = sorted(load_protocol(corpus).load_tests(), key=lambda test: test.id)

    def load_with_context(utterance: Utterance) -> Waveform:
        speaker, phrase, _ = utterance.id.split("_")
        candidates = [
            read_item(test)
            for test in tests
            if test.id.startswith(f"{speaker}_")
            and test.id.startswith(f"{speaker}_{phrase}_") == same_phrase
            and test.id != utterance.id
        ]
        return conditions.add_context(read_item(utterance), candidates, count_per_side)

    return load_with_context


def compute_impostor_threshold(trials: pl.DataFrame) -> float:
    return compute_threshold(trials.filter("is_same_phrase"))


def print_row(
    label: str, trials: pl.DataFrame, threshold: float, has_wrong_phrases: bool = True
) -> None:
    """`has_wrong_phrases` is False if a test of another phrase may contain the model's phrase."""
    trials, wrong_phrases = split_wrong_phrases(trials)
    far = compute_accept_rate(trials.filter(is_target=False), threshold)
    row = f"{label:<52}EER {compute_eer(trials):5.1%}; accepted: {far:5.1%}"
    if has_wrong_phrases:
        rate = compute_accept_rate(wrong_phrases, threshold)
        row += f" of impostors, {rate:5.1%} of wrong phrases"
    print(row, flush=True)


def score_held_out_calls(enrollment_count: int) -> pl.DataFrame:
    """Test on each of a speaker's calls in turn, after enrolling `enrollment_count` others."""
    protocol, words_by_model, folds = load_protocol("calls"), defaultdict(list), []
    for id_ in sorted(protocol.corpus.ids):
        if id_.startswith("p") and id_.endswith("alone"):
            words_by_model[id_.rsplit("_", 2)[0]].append(Utterance(protocol.corpus, id_))
    calls = {name: x[:CALL_COUNT] for name, x in words_by_model.items() if len(x) >= CALL_COUNT}
    for fold in range(CALL_COUNT):
        enrollment = {name: x[fold + 1 :] + x[:fold] for name, x in calls.items()}
        subset = replace(protocol, enrollment=enrollment).limit_enrollment(enrollment_count)
        subset = cross_trials(subset, [words[fold].id for words in calls.values()])
        folds.append(score_trials(subset, subset.enroll_models(background=fit_background("calls"))))
    return pl.concat(folds)


def print_call_results() -> None:
    protocol = cross_trials(load_protocol("calls"))
    models = protocol.enroll_models(background=fit_background("calls"))
    word_trials = score_trials(protocol, models)
    sentence_trials = score_trials(cross_trials(load_protocol("calls", "sentences")), models)
    threshold = compute_impostor_threshold(word_trials)
    print_row("calls, other days", word_trials, threshold)
    print_row("calls, in a sentence", sentence_trials, threshold)
    loader = make_loader(conditions.make_noise_condition(10))
    print_row("calls, recorded noise at 10 dB", score_trials(protocol, models, loader), threshold)
    loader = make_loader(conditions.simulate_emotion)
    print_row("calls, simulated emotion", score_trials(protocol, models, loader), threshold)
    for count in range(1, CALL_COUNT):
        print_row(f"calls, enrolled on {count} call(s)", score_held_out_calls(count), threshold)


def print_single_session_results(corpus: str) -> None:
    protocol, background = cross_trials(load_protocol(corpus)), fit_background(corpus)
    score_tests = partial(score_trials, protocol, protocol.enroll_models(background=background))
    trials = score_tests()
    print_row(corpus, trials, threshold := compute_impostor_threshold(trials))
    models = protocol.limit_enrollment(1).enroll_models(background=background)
    print_row("  one enrollment utterance", score_trials(protocol, models), threshold)
    for count in (1, 5):
        trials = score_tests(make_context_loader(corpus, count))
        print_row(f"  among {2 * count} other words", trials, threshold, has_wrong_phrases=False)
    trials = score_tests(make_context_loader(corpus, 2, same_phrase=True))
    print_row("  five repetitions in one test", trials, threshold)
    for label, condition in {
        "recorded noise at 10 dB": conditions.make_noise_condition(10),
        "recorded noise at 5 dB": conditions.make_noise_condition(5),
        "white noise at 10 dB": conditions.make_white_noise_condition(10),
        "telephone band": conditions.simulate_telephone,
        "simulated emotion": conditions.simulate_emotion,
        "held-out microphones": conditions.make_microphone_condition(
            *conditions.get_microphone_names(True)
        ),
    }.items():
        print_row(f"  {label}", score_tests(make_loader(condition)), threshold)
    if background is not None:
        print_background_mismatch_results(protocol, background, threshold)
        print_feature_matrix_results(protocol)
        print_no_background_results(protocol, make_context_loader(corpus, 2, same_phrase=True))


def print_background_mismatch_results(
    protocol: Protocol, background: Models, threshold: float
) -> None:
    """Apply each condition to the enrollment and test utterances, but not to the background."""
    condition_by_label = {
        "white noise at 25 dB": conditions.make_white_noise_condition(25),
        "telephone": conditions.simulate_telephone,
    }
    for name in conditions.get_microphone_names(held_out=True)[::6]:
        condition_by_label[f"microphone {name}"] = conditions.make_microphone_condition(name)
    for label, condition in condition_by_label.items():
        loader = make_loader(condition)
        models = protocol.enroll_models(background=background, loader=loader)
        trials = score_trials(protocol, models, loader)
        print_row(f"  enrollment and tests: {label}", trials, threshold)


def print_feature_matrix_results(protocol: Protocol) -> None:
    options = {"frame_ms": 25, "spectrum": "mel", "coefficients": 20, "endpoints": "floor"}
    loader = make_loader(partial(pylsaspk.cepstra, **options))
    background = {name: list(map(loader, items)) for name, items in protocol.background.items()}
    models = protocol.enroll_models(background=background, loader=loader)
    trials = score_trials(protocol, models, loader)
    print_row(
        "  feature matrices, at their own threshold", trials, compute_impostor_threshold(trials)
    )


def print_no_background_results(protocol: Protocol, repetition_loader: Loader) -> None:
    """Enroll every ninth model by itself."""
    subsets = [protocol.select_models([name]) for name in list(protocol.enrollment)[::9]]
    trials, repeated_trials = (
        pl.concat(score_trials(x, x.enroll_models(background={}), loader) for x in subsets)
        for loader in (None, repetition_loader)
    )
    threshold = compute_impostor_threshold(trials)
    print_row("  no background, at its own threshold", trials, threshold)
    print_row("    five repetitions in one test", repeated_trials, threshold)


def main() -> None:
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    for corpus in sys.argv[1:] or ("calls", "commands", "digits"):
        if corpus == "calls":
            print_call_results()
        else:
            print_single_session_results(corpus)


if __name__ == "__main__":
    main()
