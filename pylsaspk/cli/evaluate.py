"""The `eval` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.output import print_message, print_table
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError

if TYPE_CHECKING:
    from pylsaspk.evaluation.results import Report
    from pylsaspk.evaluation.trial_index import ScoreSource

ScoreFiles = Annotated[
    list[Path] | None, Option(metavar="FILE...", help="Score files, one for each system.")
]
#: An option takes one value, so in ``--scores a b c`` the files b and c are positional arguments.
MoreScoreFiles = Annotated[list[Path] | None, Argument(metavar="SCORES", hidden=True)]
ScoreLayout = Annotated[
    str | None,
    Option(metavar="NAME", help="Columns of the score files, such as model,test,score,label."),
]
KeyLayout = Annotated[
    str | None, Option(metavar="NAME", help="Layout of the key, such as kaldi or voxceleb.")
]
LabelMeanings = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="LABEL=MEANING",
        help="Map a label, such as spoof, to target, nontarget or skip; may be repeated.",
    ),
]
AttributeTables = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Table of model, test or speaker attributes; may be repeated."),
]


def evaluate(
    scores: ScoreFiles = None,
    more_scores: MoreScoreFiles = None,
    key: Annotated[
        Path | None,
        Option(
            metavar="LIST",
            help="Lines of `model utt target|nontarget`. Default: labels in the first score file.",
        ),
    ] = None,
    targets: Annotated[
        Path | None, Option(metavar="FILE", help="Scores of the target trials only.")
    ] = None,
    nontargets: Annotated[
        Path | None, Option(metavar="FILE", help="Scores of the non-target trials only.")
    ] = None,
    distances: Annotated[
        bool, Option("--distances", help="Lower scores favor the target hypothesis.")
    ] = False,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Also report each value of an attribute: a column of the key or of --attributes, "
            "or a file of `id value` lines. Repeat it to cross attributes.",
        ),
    ] = None,
    bins: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION=EDGES",
            help="Bin edges of a numeric --by attribute, such as utt2dur=2,5,10, or `none` for one "
            "row per value. Default: quartiles, if there are more than 20 distinct numbers.",
        ),
    ] = None,
    attributes: AttributeTables = None,
    equalise: Annotated[
        bool,
        Option("--equalise", "--equalize", help="Give each condition equal weight, as NIST does."),
    ] = False,
    speakers: Annotated[
        Path | None,
        Option(
            metavar="LIST",
            help="Lines of `model speaker`, for the confidence intervals. Default: inferred from "
            "the target trials.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a DET plot: .png, .pdf or .svg.")
    ] = None,
    roc: Annotated[
        Path | None, Option(metavar="FILE", help="Save a ROC plot on linear axes.")
    ] = None,
    tippett: Annotated[Path | None, Option(metavar="FILE", help="Save a Tippett plot.")] = None,
    as_json: shared.AsJson = False,
    c_miss: Annotated[float, Option(metavar="COST", help="Cost of a miss.")] = 10,
    c_fa: Annotated[float, Option(metavar="COST", help="Cost of a false accept.")] = 1,
    p_target: Annotated[
        list[float] | None,
        Option(metavar="P", help="Target prior (default 0.01). Repeat it to average the costs."),
    ] = None,
    false_accept: Annotated[
        float, Option(metavar="RATE", help="False-accept rate for which to find a threshold.")
    ] = 0.01,
    missing: Annotated[
        Literal["error", "reject", "skip"], Option(help="How to treat a trial that has no score.")
    ] = "error",
    seed: Annotated[int, Option(metavar="N", min=0, help="Seed of the bootstrap.")] = 0,
    workers: shared.Workers = None,
    layout: ScoreLayout = None,
    key_layout: KeyLayout = None,
    labels: LabelMeanings = None,
    encoding: shared.Encoding = "utf-8",
    list_encoding: shared.ListEncodingOption = None,
) -> None:
    """Report the error rates of one or more score files."""
    from pylsaspk.evaluation import plots
    from pylsaspk.evaluation.attributes import iter_attribute_files
    from pylsaspk.files.dataframes import iter_paths

    files: list[ScoreSource] = [*(scores or ()), *(more_scores or ())]
    if targets and nontargets:
        files.insert(0, (targets, nontargets))
    elif targets or nontargets or not files:
        raise InputError("give --scores, or both --targets and --nontargets")
    sources = iter_paths(files, key, speakers, *iter_attribute_files(by or (), attributes))
    require_writable(plot, roc, tippett, sources=sources)
    plot_options = (plots.plot_det, plot), (plots.plot_roc, roc), (plots.plot_tippett, tippett)
    requested_plots = [(draw, path) for draw, path in plot_options if path]
    for _, path in requested_plots:
        plots.validate_plot_path(path)
    options, key_options = make_list_options(layout, key_layout, labels, encoding, list_encoding)
    reports = pylsaspk.compare(
        files,
        key,
        speakers=speakers,
        by=by or (),
        bins=_parse_bins(bins),
        attributes=attributes or (),
        equalise=equalise,
        c_miss=c_miss,
        c_fa=c_fa,
        p_target=p_target or 0.01,
        false_accept=false_accept,
        distances=distances,
        missing=missing,
        seed=seed,
        workers=workers,
        options=options,
        key_options=key_options,
    )
    names = _get_display_names(reports)
    if as_json:
        systems = [report.to_json() for report in reports]
        print(json.dumps({**systems[0], "systems": systems}, allow_nan=False))
    else:
        _print_reports(names, reports)
    curves = {}
    for name, report in zip(names, reports, strict=True):
        curves[name] = report.curve
        curves |= {f"{name}: {value}": c.curve for value, c in report.conditions.items() if c.curve}
    for draw, path in requested_plots:
        draw(curves, path)
        print_message(f"Wrote {path}")


def make_list_options(
    layout: str | None,
    key_layout: str | None,
    labels: list[str] | None,
    encoding: str,
    list_encoding: str | None,
) -> tuple[pylsaspk.ListOptions, pylsaspk.ListOptions]:
    """Return the options for reading the score files, and those for reading the key."""
    meanings = shared.parse_pairs(labels, "--label takes LABEL=MEANING, such as spoof=nontarget")
    key_options = shared.InputOptions(encoding, list_encoding).to_list_options(key_layout, meanings)
    return pylsaspk.ListOptions(layout, encoding, meanings), key_options


def _parse_bins(arguments: list[str] | None) -> dict[str, list[float] | None]:
    usage = "--bins takes CONDITION=EDGES, such as utt2dur=2,5,10"
    bins = {}
    for name, text in shared.parse_pairs(arguments, usage).items():
        try:
            bins[name] = None if text == "none" else [float(edge) for edge in text.split(",")]
        except ValueError:
            raise InputError(f"{usage}, got the edges {text!r}") from None
    return bins


def _get_display_names(reports: list[Report]) -> list[str]:
    """Return the names of the score files, without directories if they remain distinct."""
    names = [" + ".join(Path(file).name for file in r.name.split(" + ")) for r in reports]
    return names if len(set(names)) == len(names) else [report.name for report in reports]


def _print_reports(names: list[str], reports: list[Report]) -> None:
    from pylsaspk.evaluation import formatting

    print_table(None, formatting.tabulate_systems(names, reports))
    for name, report in zip(names, reports, strict=True):
        if report.conditions:
            print()
            if len(reports) > 1:
                print_table(None, [[name]])
            print_table(None, formatting.tabulate_conditions(report))
    print("", *formatting.iter_footnotes(reports), sep="\n")
