"""The commands for single utterances: `verify`, `identify` and `explain`."""

import dataclasses
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.options import InputOptions, add_input_options
from pylsaspk.cli.output import print_message, print_table
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError, warn_user
from pylsaspk.files.escaping import escape_control_characters

if TYPE_CHECKING:
    from pylsaspk.decision.results import Match
    from pylsaspk.models.models import Models

#: Exit status of `verify` for a claim that it rejects.
REJECTED_EXIT_STATUS = 1
DEFAULT_FAR = 0.01

Speaker = Annotated[str, Option(metavar="NAME", help="The enrolled speaker who is claimed.")]
Item = Annotated[str, Argument(metavar="ITEM", help="A file, or with --data an utterance id.")]
OptionalData = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        parser=shared.VerbatimPath,
        help="A corpus in which to look ITEM up by its id.",
    ),
]


@add_input_options
def verify(
    *,
    item: Item,
    models: shared.Models,
    speaker: Speaker,
    far: Annotated[
        float, Option(metavar="RATE", help="The false-accept rate that sets the threshold.")
    ] = DEFAULT_FAR,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="The lowest score to accept, instead of --far.")
    ] = None,
    scores: Annotated[
        Path | None,
        Option(metavar="FILE", help="Development scores by these models, to set the threshold."),
    ] = None,
    key: Annotated[Path | None, Option(metavar="LIST", help="The labels of --scores.")] = None,
    data: OptionalData = None,
    as_json: shared.AsJson = False,
    input_options: InputOptions,
) -> None:
    """Accept or reject a claim that ITEM is by a speaker.

    Exits with 0 if accepted, 1 if rejected, and 2 on bad input.
    """
    loaded = pylsaspk.load(models)
    if scores:
        from pylsaspk.evaluation.trial_index import read_labeled_scores
        from pylsaspk.files.lists import ListOptions

        options = ListOptions(encoding=input_options.encoding)
        loaded.calibrate(
            *read_labeled_scores(scores, key, options, input_options.to_list_options())
        )
    elif key:
        raise InputError("--key needs --scores: run `score` on that key with these models first")
    (source,) = _open_sources([item], data, loaded, input_options)
    decision = loaded.verify(speaker, source, far=far, threshold=threshold)
    print(
        _format_json(dataclasses.asdict(decision))
        if as_json
        else escape_control_characters(decision)
    )
    if not decision:
        raise Exit(REJECTED_EXIT_STATUS)


@add_input_options
def identify(
    *,
    items: Annotated[
        list[str] | None,
        Argument(
            metavar="[ITEM...]", help="Files, or with --data utterance ids. Default: all of --data."
        ),
    ] = None,
    models: shared.Models,
    top: Annotated[int, Option(metavar="N", min=1, help="How many speakers to list.")] = 5,
    far: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="List only matches that at most this fraction of unenrolled speakers would get.",
        ),
    ] = None,
    data: OptionalData = None,
    as_json: shared.AsJson = False,
    input_options: InputOptions,
) -> None:
    """Rank the enrolled speakers for each ITEM, and say whether the likeliest would pass."""
    loaded = pylsaspk.load(models)
    items = items or (input_options.open_corpus(data, (loaded.kind,)).ids if data else None)
    if not items:
        raise InputError("name the items to identify, or give --data to take all of it")
    sources = _open_sources(items, data, loaded, input_options)
    rows: list[dict[str, Any]] = []
    for item, source in zip(items, sources, strict=True):
        matches = loaded.identify(source, top, far)
        accepted, verdict = matches, "" if matches else "none of these"
        if matches and far is None:
            accepted, verdict = _check_default_far(loaded, source, matches)
        if verdict:
            print_message(f"{item}: {verdict}")
        rows += [
            {
                "item": item,
                "rank": rank,
                "speaker": name,
                "score": score,
                "passes": (name, score) in accepted,
            }
            for rank, (name, score) in enumerate(matches, 1)
        ]
    if as_json:
        print(json.dumps(rows))
    elif rows:
        cells = ([row["item"], row["rank"], row["speaker"], f"{row['score']:.4f}"] for row in rows)
        print_table(["item", "rank", "speaker", "score"], cells)


def _check_default_far(
    models: Models, source: Any, matches: list[Match]
) -> tuple[list[Match], str]:
    """Return the matches accepted at the default rate, and a message about the best."""
    try:
        accepted = models.identify(source, len(matches), DEFAULT_FAR)
    except InputError as error:
        warn_user(str(error))
        return [], ""
    verdict = "passes" if matches[0] in accepted else "does not pass, so it may be none of these,"
    return accepted, f"{matches[0].name} {verdict} at --far {DEFAULT_FAR}"


@add_input_options
def explain(
    *,
    item: Item,
    models: shared.Models,
    speaker: Speaker,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a passphrase's alignment here.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a text's forensic report here, as HTML.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a text's forensic report as JSON.")
    ] = False,
    top: Annotated[
        int, Option(metavar="N", min=1, help="How many n-grams of each sign the report lists.")
    ] = 20,
    data: OptionalData = None,
    input_options: InputOptions,
) -> None:
    """Show the n-grams or the alignment behind a score, or write a forensic report."""
    loaded = pylsaspk.load(models)
    (source,) = _open_sources([item], data, loaded, input_options)
    require_writable(plot, html, sources=(models, getattr(source, "corpus", None)))
    if plot and loaded.kind == "text":
        raise InputError(f"{loaded.method} has no alignment to draw; leave out --plot")
    if html or as_json:
        from pylsaspk.models.forensic.analysis import build_forensic_report

        report = build_forensic_report(loaded, speaker, source, top=top)
        for warning in report.warnings:
            warn_user(warning)
        if html:
            report.save_html(html)
            print_message(f"Wrote the report to {html}")
        if as_json:
            print(report.to_json())
        return
    explanation = loaded.explain(speaker, source)
    print("\n".join(map(escape_control_characters, str(explanation).splitlines())))
    if plot and (draw := getattr(explanation, "plot", None)):
        draw(plot)
        print_message(f"Drew the alignment in {plot}")


def _open_sources(
    items: list[str], data: Path | None, models: Models, input_options: InputOptions
) -> list[Any]:
    from pylsaspk.files.corpus import Utterance, open_file

    if data is None:
        return [open_file(Path(item), input_options.to_corpus_options()) for item in items]
    corpus = input_options.open_corpus(data, (models.kind,))
    return [Utterance(corpus, item) for item in items]


def _format_json(fields: dict[str, Any]) -> str:
    """Strict JSON has no infinity, so a score of -inf is null."""
    finite = {k: None if isinstance(v, float) and math.isinf(v) else v for k, v in fields.items()}
    return json.dumps(finite)
