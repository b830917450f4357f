"""False accepts, misses and likelihood ratios of the decision stage, on unseen impostors.

Usage: python -m benches.accuracy_decisions [--cases] [METHOD...]
"""

import argparse
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import batched, product
from typing import Any

import numpy as np
import polars as pl

import pylsaspk
from benches import conditions, transcribers
from benches.trials import (
    Transform,
    compute_acceptances,
    cross_trials,
    load_protocol,
    make_loader,
    read_item,
)
from pylsaspk import metrics
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import Array
from pylsaspk.core.utterances import Kind
from pylsaspk.decision import thresholds
from pylsaspk.files.corpus import load_speakers
from pylsaspk.models.enroll import get_input_kinds
from tests import audio_signals
from tests.corpora import get_data_directory
from tests.synthetic import SELF_CONTAINED_METHODS

GROUP_SIZE, DRAW_COUNT, MAX_TEST_COUNT = 12, 3, 200
FARS = (0.01, 0.001, 0.05)
MATCHED = "matched"
#: In this condition `people` is not given, although each person has several models.
NO_SPEAKER_IDS = "no speaker ids"
NON_SPEECH_KINDS = ("fillers", "word lists", "noise", "tones", "melodies", "reversed speech")


def keep_item(item: Any) -> Any:
    return item


@dataclass
class Corpus:
    name: str
    #: The result of `cross_trials`.
    protocol: Protocol
    #: By condition: the transforms of the enrollment utterances and of the tests.
    conditions: dict[str, tuple[Transform, Transform]]
    non_speech: dict[str, list[Any]] = field(default_factory=dict)


def load_corpus(name: str, transforms: dict[str, Any], background_name: str = "") -> Corpus:
    background = load_protocol(background_name or name).background
    protocol = replace(load_protocol(name), background=background)
    test_ids = protocol.trials.filter("is_target")["test"]
    test_ids = test_ids[np.random.default_rng(0).permutation(len(test_ids))[:MAX_TEST_COUNT]]
    label = f"{name} on {background_name}" if background_name else name
    return Corpus(label, cross_trials(protocol, test_ids.to_list()), transforms)


def iter_text_corpora() -> Iterator[Corpus]:
    matched = {MATCHED: (keep_item, keep_item)}
    short = {
        f"tests of {n} words": (keep_item, transcribers.make_word_truncator(n)) for n in (100, 50)
    }
    shared = {
        "no apostrophes": transcribers.remove_apostrophes_and_hyphens,
        "boilerplate": transcribers.prepend_notice,
        "no fillers": transcribers.remove_disfluencies,
        "eight lines": transcribers.make_line_truncator(8),
        "one line": transcribers.join_lines,
    }
    transforms = matched | short | {name: (change, change) for name, change in shared.items()}
    corpus = load_corpus("switchboard", transforms)
    rng, text = np.random.default_rng(0), " ".join(corpus.protocol.load_tests(read_item))
    words = [word for word, _ in Counter(text.lower().split()).most_common(2000)]
    fillers = ["uh", "um", "yeah", "uh-huh", "right", "you know", "okay", "oh", "well", "I mean"]
    corpus.non_speech = {
        "fillers": ["\n".join(rng.choice(fillers, 60)) for _ in range(20)],
        "word lists": [" ".join(rng.permutation(words[:n])[:200]) for n in (50, 200, 2000) * 7],
    }
    yield corpus
    yield load_corpus("meetings", {"another genre": matched[MATCHED]}, "switchboard")
    yield load_corpus("meetings", matched | short)
    yield load_corpus("assembly", matched)
    yield load_corpus("earnings", matched)


def iter_audio_corpora() -> Iterator[Corpus]:
    shared = {
        "white noise": conditions.make_white_noise_condition(20),
        "one microphone": conditions.make_microphone_condition(
            conditions.get_microphone_names(held_out=True)[0]
        ),
    }
    transforms = {
        MATCHED: (keep_item, keep_item),
        "noisy tests": (keep_item, conditions.make_noise_condition(10)),
        NO_SPEAKER_IDS: (keep_item, keep_item),
    }
    transforms |= {name: (change, change) for name, change in shared.items()}
    telephone = {"telephone tests": (keep_item, conditions.simulate_telephone)}
    for name, extra_transforms in ("commands", telephone), ("calls", {}):
        corpus = load_corpus(name, transforms | extra_transforms)
        _, rate = read_item(corpus.protocol.load_tests()[0])
        corpus.non_speech = generate_non_speech(rate)
        yield corpus


def generate_non_speech(rate: int) -> dict[str, list[Any]]:
    rng, count = np.random.default_rng(0), int(0.6 * rate)

    def generate_melody() -> Array:
        phase = 2 * np.pi * np.cumsum(np.repeat(rng.uniform(150, 900, 4), count // 4)) / rate
        return sum(np.sin(k * phase) / k for k in (1, 2, 3)) + rng.normal(0, 0.01, len(phase))

    noises = [
        audio_signals.make_noise(rng, count, color)
        for color in [*audio_signals.NOISE_EXPONENTS] * 5
    ]
    return {
        "noise": [(noise * np.hanning(count), rate) for noise in noises],
        "tones": [
            (x, rate) for _ in range(2) for x in audio_signals.make_tones(rng, count, rate).values()
        ],
        "melodies": [(generate_melody(), rate) for _ in range(30)],
    }


def iter_vector_corpora() -> Iterator[Corpus]:
    directory = get_data_directory("xvectors")
    store = pylsaspk.open_corpus(directory / "xvector.ark")
    speakers = load_speakers(store, directory / "utt2spk", pylsaspk.ListOptions())
    users, background = (dict(list(speakers.items())[half::2]) for half in (0, 1))
    targets = pl.DataFrame(
        {"model": name, "test": utterance.id, "is_target": True}
        for name, utterances in users.items()
        for utterance in utterances[-10:]
    )
    protocol = Protocol(store, users, background, targets, None).limit_enrollment(3)
    std = store.vectors(store.ids).std(axis=0)
    shift = (std * np.random.default_rng(0).normal(size=len(std))).astype(np.float32)
    transforms = {MATCHED: (keep_item, keep_item), "another domain": (lambda x: x + shift,) * 2}
    yield Corpus("xvectors", cross_trials(protocol, protocol.test_ids), transforms)


def iter_groups(protocol: Protocol, is_lone: bool) -> Iterator[dict[str, str]]:
    """Yield draws of a dozen people, or all models in groups that use the background's trials.

    A group maps each model to its speaker.
    """
    people = {name: speaker for speaker, names in protocol.speakers.items() for name in names}
    if is_lone:
        for names in batched(protocol.enrollment, GROUP_SIZE - 1, strict=False):
            yield {name: people[name] for name in names}
        return
    for seed in range(DRAW_COUNT):
        selected = np.random.default_rng(seed).permutation(sorted(protocol.speakers))[:GROUP_SIZE]
        yield {name: speaker for name, speaker in people.items() if speaker in selected}


def measure_case(
    corpus: Corpus, background: pylsaspk.Models, condition: str, is_lone: bool
) -> dict[str, float]:
    """Return the rates in percent and the Cllr, pooled over the groups of enrolled speakers."""
    protocol = corpus.protocol
    enrollment_loader, test_loader = map(make_loader, corpus.conditions[condition])
    items = protocol.load_tests(test_loader)
    non_speech = corpus.non_speech if condition == MATCHED else {}
    if non_speech and protocol.kind == Kind.AUDIO:
        non_speech = non_speech | {"reversed speech": [(x[::-1], rate) for x, rate in items]}
    prepared = {name: background.prepare(x) for name, x in ({"": items} | non_speech).items()}
    test_speakers = protocol.trials.unique("test", maintain_order=True)["test_speaker"]
    results: dict[str, list[Array]] = defaultdict(list)
    for people in iter_groups(protocol, is_lone):
        group = protocol.select_models(people)
        has_ids = not is_lone and condition != NO_SPEAKER_IDS
        models = group.enroll_models(
            background=background, loader=enrollment_loader, people=people if has_ids else None
        )
        snapshot, speakers = models.snapshot, list(people.values())
        trials = group.trials.filter("is_same_phrase")
        if not is_lone:
            trials = trials.filter(pl.col("is_target") | ~pl.col("test_speaker").is_in(speakers))
        i, j = protocol.index_trials(models, trials)
        tests = thresholds.add_cohort_statistics(snapshot, prepared[""], None)
        scores, labels = models.score_pairs(tests, i, j), trials["is_target"].to_numpy()
        has_threshold = np.array([models.threshold(FARS[-1], n) < np.inf for n in models.names])
        trial_count = len(thresholds.get_calibration(snapshot, None).impostor_scores)
        for far in (far for far in FARS if far * trial_count >= 1):
            is_accepted = compute_acceptances(models, tests, i, j, far)
            results[f"far {far}"].append(is_accepted[~labels])
            if far == FARS[0]:
                results["misses"].append(~is_accepted[labels & has_threshold[i]])
        llrs = thresholds.compute_llrs(snapshot, snapshot.enrolled, tests, i, j, scores, None)
        results["with a threshold"].append(has_threshold)
        results["trials"].append(np.array([scores, llrs, labels, has_threshold[i]]).T)
        for name in non_speech:
            pairs = np.nonzero(np.ones((len(models), len(prepared[name])), bool))
            if name == "reversed speech":
                pairs = i[~labels], j[~labels]
            results[name].append(compute_acceptances(models, prepared[name], *pairs, FARS[0]))
        if not is_lone:
            unseen_indices = (~test_speakers.is_in(speakers)).arg_true()[:25]
            matches = [models.identify(items[k], 1, 0.05) for k in unseen_indices]
            results["identified"].append(np.array(list(map(bool, matches))))
    scores, llrs, *flags = np.concatenate(results.pop("trials")).T
    labels, has_threshold = np.array(flags, bool)
    pooled = {name: np.concatenate(parts) for name, parts in results.items()}
    rates = {name: 100 * x.mean() if len(x) else np.nan for name, x in pooled.items()}
    if (labels & has_threshold).any():
        oracle = np.quantile(scores[~labels & has_threshold], 0.99, method="higher")
        oracle_misses = 100 * (scores[labels & has_threshold] <= oracle).mean()
        rates["extra misses"] = rates["misses"] - oracle_misses
    cllr = metrics.cllr(llrs, labels)
    return rates | {"Cllr": cllr, "above minCllr": cllr - metrics.min_cllr(llrs, labels)}


def format_cell(rows: list[dict[str, Any]], column: str) -> str:
    """Return the mean over the cases, with the worst case in brackets."""
    values = [row[column] for row in rows if np.isfinite(row.get(column, np.nan))]
    digits = 2 if "Cllr" in column or "0.001" in column else 1
    return f"{np.mean(values):.{digits}f} ({max(values):.{digits}f})" if values else "-"


def print_report(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        row["non-speech"] = max((row[k] for k in NON_SPEECH_KINDS if k in row), default=np.nan)
    columns = [f"far {far}" for far in FARS]
    columns += ["extra misses", "non-speech", "identified", "Cllr", "above minCllr"]
    matched_columns = ["with a threshold", "extra misses"]
    print(
        "| Enrolled | Method | Cases",
        *columns,
        *(f"{c}, matched" for c in matched_columns),
        sep=" | ",
    )
    for is_lone, method in product((False, True), dict.fromkeys(row["method"] for row in rows)):
        cases = [row for row in rows if (row["method"], row["is_lone"]) == (method, is_lone)]
        matched = [row for row in cases if row["condition"] == MATCHED]
        cells = [format_cell(cases, column) for column in columns]
        cells += [format_cell(matched, column) for column in matched_columns]
        print(f"| {1 if is_lone else GROUP_SIZE} | `{method}` | {len(cases)}", *cells, sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(SELF_CONTAINED_METHODS))
    parser.add_argument("--cases", action="store_true", help="print each case too")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    loaders = {
        "text": iter_text_corpora,
        "audio": iter_audio_corpora,
        "vector": iter_vector_corpora,
    }
    rows = []
    for kind, iter_corpora in loaders.items():
        methods = [method for method in arguments.methods if kind in get_input_kinds(method)]
        for corpus, method in (
            (c, m) for c in (iter_corpora() if methods else ()) for m in methods
        ):
            background = pylsaspk.fit_background(corpus.protocol.background, method)
            for condition, is_lone in product(corpus.conditions, (False, True)):
                if is_lone and condition == NO_SPEAKER_IDS:
                    continue
                figures = measure_case(corpus, background, condition, is_lone)
                rows.append(
                    figures | {"method": method, "condition": condition, "is_lone": is_lone}
                )
                if arguments.cases:
                    values = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
                    size = "lone" if is_lone else "dozen"
                    print(f"{method}, {corpus.name}, {condition}, {size}: {values}", flush=True)
    print_report(rows)


if __name__ == "__main__":
    main()
