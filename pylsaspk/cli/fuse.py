"""The `fuse` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.evaluate import (
    AttributeTables,
    KeyLayout,
    LabelMeanings,
    MoreScoreFiles,
    ScoreFiles,
    ScoreLayout,
    make_list_options,
)
from pylsaspk.cli.output import print_message
from pylsaspk.core.atomic_write import is_stream, require_writable
from pylsaspk.core.errors import InputError
from pylsaspk.files.output_format import OutputFormat


def fuse(
    scores: ScoreFiles = None,
    more_scores: MoreScoreFiles = None,
    key: Annotated[Path | None, Option(metavar="LIST", help="Labeled trials to train on.")] = None,
    rule: Annotated[
        Literal["sum", "logistic", "two-thresholds"] | None,
        Option(
            metavar="NAME",
            help="sum (default without --key) adds standardized scores; logistic (default with "
            "--key) gives log-likelihood ratios; two-thresholds takes DTW scores, then SVD scores.",
        ),
    ] = None,
    p_target: Annotated[
        float, Option(metavar="P", help="Target prior at which the logistic rule fits best.")
    ] = 0.5,
    quality: Annotated[
        list[str] | None,
        Option(
            metavar="MEASURE",
            help="Quality measure: a file of `id value` lines, such as utt2dur, or a column of the "
            "first score file or of --attributes; may be repeated.",
        ),
    ] = None,
    attributes: AttributeTables = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the rule as JSON.")] = None,
    load: Annotated[Path | None, Option(metavar="FILE", help="Apply a saved rule.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Fused score file to write.")] = None,
    out_format: Annotated[
        OutputFormat, Option(help="nist writes NIST's submission table: the trial's ids, and LLR.")
    ] = "auto",
    layout: ScoreLayout = None,
    key_layout: KeyLayout = None,
    labels: LabelMeanings = None,
    encoding: shared.Encoding = "utf-8",
    list_encoding: shared.ListEncodingOption = None,
) -> None:
    """Fuse the scores of several systems, or calibrate those of one."""
    from pylsaspk.evaluation.attributes import iter_attribute_files
    from pylsaspk.files.dataframes import iter_paths

    files = [*(scores or ()), *(more_scores or ())]
    measures, tables = quality or (), attributes or ()
    if load and (key or rule or save):
        raise InputError("--load cannot be combined with --key, --rule or --save")
    if not (out or save):
        raise InputError("give --out to write fused scores, or --save to save the rule")
    sources = iter_paths(files, key, load, *iter_attribute_files(measures, tables))
    require_writable(out, save, sources=sources)
    options, key_options = make_list_options(layout, key_layout, labels, encoding, list_encoding)

    fusion = pylsaspk.Fusion.load(load) if load else None
    # `pylsaspk.fuse` trains the default sum rule itself. Any other case needs a training pass.
    if not load and (key or rule or quality or not out):
        if out and (pipes := [file for file in files if is_stream(file)]):
            raise InputError(f"{pipes[0]} is a pipe, but it must be read twice; save it to a file")
        fusion = pylsaspk.train_fusion(
            files,
            key,
            rule=rule,
            p_target=p_target,
            quality=measures,
            attributes=tables,
            options=options,
            key_options=key_options,
        )
    if out:
        fusion = pylsaspk.fuse(
            files,
            out,
            fusion,
            out_format=out_format,
            quality=measures,
            attributes=tables,
            options=options,
            key_options=key_options,
        )
    if fusion and not load:
        source = f"the trials of {key}" if key else "the score files given"
        print_message(f"Trained the {fusion.rule} rule on {source}: {fusion}")
        if save:
            fusion.save(save)
            print_message(f"Saved the rule to {save}")
    if out:
        print_message(f"Wrote {out}")
