"""Print the text methods' figures in docs/accuracy.md, docs/idiolect.md and docs/federalist.md.

PYLSASPK_DATA=... python -m benches.accuracy_idiolect [corpora topic transcribers ...]

With a background, a model's scores do not depend on who else is enrolled, so all impostors are
unseen. Without one, half of the speakers are enrolled and the other half are the impostors.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
import polars as pl

import pylsaspk
from benches import transcribers
from benches.transcribers import Rewrite
from benches.trials import (
    compute_eer,
    compute_threshold,
    decide_trials,
    format_eer,
    format_rate,
    load_protocol,
    make_loader,
    read_item,
    score_trials,
)
from pylsaspk import Models, Utterance
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import sample_evenly
from pylsaspk.core.errors import DataWarning
from tests.corpora import get_data_directory

CORPORA = ("switchboard", "meetings", "assembly", "earnings")
#: The two halves of a corpus's enrolled speakers.
EVEN_HALF, ODD_HALF = 0, 1
TOPIC_CASES = {"switchboard": (4, 2, 1), "meetings": (2, 1), "assembly": (2, 1), "earnings": (1,)}


def get_speaker_names(corpus: str, half: int | None) -> list[str]:
    """Return the enrolled speakers of one half, or all. A team or a call stays in one half."""
    names = list(load_protocol(corpus).enrollment)
    teams = sorted({name.split("_")[0] for name in names})
    return [name for name in names if half is None or name.split("_")[0] in teams[half::2]]


def enroll_corpus(
    corpus: str = "switchboard",
    text_count: int = sys.maxsize,
    rewrite: Rewrite = str,
    background_size: int = sys.maxsize,
    background_rewrite: Rewrite = str,
    half: int | None = None,
    background_corpus: str | None = None,
    **options: Any,
) -> Models:
    protocol = load_protocol(corpus).select_models(get_speaker_names(corpus, half))
    candidates = list(load_protocol(background_corpus or corpus).background.items())
    background = {
        name: list(map(make_loader(background_rewrite), utterances))
        for name, utterances in (
            candidates[k] for k in sample_evenly(len(candidates), background_size)
        )
    }
    return protocol.limit_enrollment(text_count).enroll_models(
        background=background, loader=make_loader(rewrite), **options
    )


def select_trials(protocol: Protocol, models: Models) -> Protocol:
    """Keep the trials of `models`. If only some speakers are enrolled, the rest are impostors."""
    if len(models) == len(protocol.enrollment):
        return protocol
    subset = protocol.select_models(models.names)
    is_unseen = ~pl.col("is_target").any().over("test")
    return replace(subset, trials=subset.trials.filter(pl.col("is_target") | is_unseen))


def score_corpus(
    models: Models, corpus: str = "switchboard", rewrite: Rewrite = str, condition: str = "default"
) -> pl.DataFrame:
    protocol = select_trials(load_protocol(corpus, condition), models)
    return score_trials(protocol, models, make_loader(rewrite))


def get_conversation_id(corpus: str, utterance_id: str) -> str:
    if corpus == "switchboard":
        return utterance_id[:-1]
    return utterance_id.split("_")[1 if corpus == "assembly" else 0]


def pair_partners(corpus: str, text_count: int) -> Protocol:
    """Pair each model with the other speakers of its enrollment conversations, as non-targets."""
    protocol = load_protocol(corpus).limit_enrollment(text_count)
    background_ids = {x.id for utterances in protocol.background.values() for x in utterances}
    conversations = defaultdict(list)
    for id_ in protocol.corpus.ids:
        # `earnings` has several transcripts of each speaker's call.
        if id_ not in background_ids and (corpus != "earnings" or id_.endswith("first")):
            conversations[get_conversation_id(corpus, id_)].append(id_)
    trials = pl.DataFrame(
        {"model": name, "test": partner_id, "is_target": False}
        for name, utterances in protocol.enrollment.items()
        for utterance in utterances
        for partner_id in conversations[get_conversation_id(corpus, utterance.id)]
        if partner_id != utterance.id
    )
    return replace(protocol, trials=trials)


def measure_identification_rate(group_size: int, text_count: int) -> float:
    """Return the closed-set accuracy in groups of `group_size` speakers with no background."""
    protocol, is_correct = load_protocol("switchboard").limit_enrollment(text_count), []
    for names in batched(protocol.enrollment, group_size, strict=False):
        if len(names) == group_size:
            group = protocol.select_models(names)
            models = group.enroll_models(background={})
            for name, id_, _ in group.trials.filter("is_target").iter_rows():
                matches = models.identify(Utterance(protocol.corpus, id_), top=1)
                is_correct.append([name] == [match.name for match in matches])
    return float(np.mean(is_correct))


def load_federalist_papers() -> dict[str, dict[str, str]]:
    """Return the papers' texts by label (an author, "joint" or "disputed") and id."""
    directory = get_data_directory("federalist")
    papers: dict[str, dict[str, str]] = {}
    for paper, label in map(str.split, (directory / "labels").read_text().splitlines()):
        papers.setdefault(label, {})[paper] = (directory / "data" / f"{paper}.txt").read_text()
    return papers


def enroll_federalist_authors(
    papers: Mapping[str, Mapping[str, str]], excluded_paper: str = ""
) -> Models:
    return pylsaspk.enroll(
        {
            author: [text for paper, text in papers[author].items() if paper != excluded_paper]
            for author in ("Hamilton", "Madison")
        }
    )


def print_row(*cells: float | str) -> None:
    """Print a row of a Markdown table. A float is a rate."""
    print("|", " | ".join(c if isinstance(c, str) else f"{100 * c:.1f} %" for c in cells), "|")


def print_corpora() -> None:
    def print_eers(case: str, corpus_trials: list[pl.DataFrame]) -> None:
        eers = list(map(compute_eer, corpus_trials))
        print_row(case, *eers, float(np.prod(eers) ** (1 / len(eers))))

    print_row("EER", *CORPORA, "Geometric mean")
    models = {corpus: enroll_corpus(corpus) for corpus in CORPORA}
    trials = {corpus: score_corpus(models[corpus], corpus) for corpus in CORPORA}
    print_eers("Whole tests", list(trials.values()))
    for half, case in (EVEN_HALF, "Even half of the speakers"), (ODD_HALF, "Odd half"):
        is_in_half = {c: pl.col("model").is_in(get_speaker_names(c, half)) for c in CORPORA}
        print_eers(case, [trials[c].filter(is_in_half[c]) for c in CORPORA])
    for word_count in (200, 100, 50):
        truncate = transcribers.make_word_truncator(word_count)
        truncated_trials = [score_corpus(models[c], c, truncate) for c in CORPORA]
        print_eers(f"Tests of {word_count} words", truncated_trials)
    cases: dict[str, dict[str, Any]] = {
        "One enrolment text": {"text_count": 1},
        "Background of 30": {"background_size": 30},
        "Background of 10": {"background_size": 10},
        "No background": {"background_size": 0, "half": ODD_HALF},
        "`line_breaks=False`": {"line_breaks": False},
    }
    for case, options in cases.items():
        print_eers(case, [score_corpus(enroll_corpus(c, **options), c) for c in CORPORA])


def print_topic_row(
    corpus: str, text_count: int, background: Models, has_penalty: bool, knows_conversations: bool
) -> None:
    """Print the rates at `verify`'s thresholds, pooled over two enrolments of alternate speakers.

    A test that is itself another speaker's enrolment text raises its threshold, so only partners
    who are not enrolled count.
    """
    protocol, partners = load_protocol(corpus), pair_partners(corpus, text_count)
    ids = protocol.corpus.ids if knows_conversations else []
    conversations = {id_: get_conversation_id(corpus, id_) for id_ in ids}
    trial_parts, partner_parts = [], []
    for half in EVEN_HALF, ODD_HALF:
        group = protocol.select_models(list(protocol.enrollment)[half::2])
        models = group.limit_enrollment(text_count).enroll_models(
            background=background, conversations=conversations
        )
        enrolled_ids = [x.id for utterances in group.enrollment.values() for x in utterances]
        trial_parts.append(decide_trials(select_trials(protocol, models), models))
        is_unseen = ~pl.col("test").is_in(enrolled_ids)
        partner_parts.append(decide_trials(partners, models).filter(is_unseen))
    trials, is_accepted = pl.concat(trial_parts), pl.col("is_accepted")
    rates = [
        format_rate(trials.filter("is_target"), ~is_accepted, "model"),
        format_rate(trials.filter(is_target=False), is_accepted, "model"),
        format_rate(pl.concat(partner_parts), is_accepted, "model"),
    ]
    print_row(corpus, str(text_count), str(has_penalty), str(knows_conversations), *rates)


def print_topic() -> None:
    rate_names = "Misses %", "False accepts %", "Partners accepted %"
    print_row("Corpus", "Texts", "`topic_penalty`", "`conversations`", *rate_names)
    for corpus, text_counts in TOPIC_CASES.items():
        speakers = load_protocol(corpus).background
        for has_penalty in True, False:
            background = pylsaspk.fit_background(speakers, topic_penalty=has_penalty)
            for text_count in text_counts:
                for knows_conversations in (False, True) if has_penalty else (False,):
                    print_topic_row(
                        corpus, text_count, background, has_penalty, knows_conversations
                    )


def print_mismatch_row(corpus: str, background_corpus: str, text_count: int) -> None:
    options: dict[str, Any] = {"background_size": 80, "background_corpus": background_corpus}
    eers = []
    for has_penalty in True, False:
        models = enroll_corpus(corpus, text_count, topic_penalty=has_penalty, **options)
        eers.append(format_eer(load_protocol(corpus), score_corpus(models, corpus)))
    print_row(corpus, background_corpus, str(text_count), *eers)


def print_mismatch() -> None:
    print_row("Corpus", "Background", "Texts", "EER %", "EER % without the penalty")
    for corpus, background_corpus in ("meetings", "switchboard"), ("switchboard", "meetings"):
        for text_count in TOPIC_CASES[corpus][0], 1:
            print_mismatch_row(corpus, background_corpus, text_count)


def print_transcribers() -> None:
    print_row("switchboard", "Tests only", "Enrolment too", "Its score at 1 % false accepts")
    verbatim_models = enroll_corpus()
    for rewrite, case in [
        (str, "As typed"),
        (transcribers.remove_apostrophes_and_hyphens, "No apostrophes or hyphens"),
        (transcribers.split_at_apostrophes_and_hyphens, "Spaces instead of them"),
        (transcribers.remove_disfluencies, "No fillers or stutters"),
        (transcribers.convert_to_uppercase, "Upper case, no punctuation"),
        (transcribers.join_lines, "No line breaks"),
        (transcribers.wrap_lines, "Wrapped at 72 columns"),
        (transcribers.prepend_notice, "A two-line notice"),
        (transcribers.make_line_truncator(8), "The first eight lines"),
    ]:
        mismatched = score_corpus(verbatim_models, rewrite=rewrite)
        matched = score_corpus(enroll_corpus(rewrite=rewrite), rewrite=rewrite)
        print_row(
            case, *map(compute_eer, (mismatched, matched)), f"{compute_threshold(matched):.1f}"
        )
    rewrite = transcribers.prepend_notice
    models = enroll_corpus(rewrite=rewrite, background_rewrite=rewrite)
    matched = score_corpus(models, rewrite=rewrite)
    print_row(
        "The notice in the background too",
        "",
        compute_eer(matched),
        f"{compute_threshold(matched):.1f}",
    )


def print_recognizers() -> None:
    print_row("EER", "earnings, typed", "Rev", "LibriSpeech", "switchboard", "20 % errors", "40 %")
    background = load_protocol("switchboard").background.values()
    texts = [read_item(utterance) for utterances in background for utterance in utterances]
    words = [word.strip(",.?") for text in texts for word in text.split()]
    for method in ("idiolect", "lsa", "bigram"):
        models = enroll_corpus("earnings", method=method)
        real = [score_corpus(models, "earnings", str, r) for r in ("default", "rev", "librispeech")]
        models = enroll_corpus(method=method)
        simulators = [transcribers.make_error_simulator(rate, words) for rate in (0, 0.2, 0.4)]
        simulated = [score_corpus(models, rewrite=simulator) for simulator in simulators]
        print_row(f"`{method}`", *map(compute_eer, real + simulated))


def print_identification() -> None:
    for group_size, text_count in ((2, 4), (2, 1), (5, 4), (5, 1)):
        rate = measure_identification_rate(group_size, text_count)
        print_row(f"Identified among {group_size}, from {text_count} text(s)", rate)


def print_federalist() -> None:
    papers = load_federalist_papers()
    models = enroll_federalist_authors(papers)
    for paper, text in papers["disputed"].items():
        print(paper, *(f"{name} {score:+.3f}" for name, score in models.identify(text)))
    print(models.explain("Madison", "\n".join(papers["disputed"].values())))
    for author in ("Hamilton", "Madison"):
        errors = [
            paper
            for paper, text in papers[author].items()
            if enroll_federalist_authors(papers, paper).identify(text)[0].name != author
        ]
        print(f"{author}, leave-one-out over {len(papers[author])} papers; errors: {errors}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for print_table in (
        print_corpora,
        print_topic,
        print_mismatch,
        print_transcribers,
        print_recognizers,
        print_identification,
        print_federalist,
    ):
        if not sys.argv[1:] or print_table.__name__.removeprefix("print_") in sys.argv:
            print_table()
            print()
