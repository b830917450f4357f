"""The `info` command."""

import json
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.options import InputOptions, add_input_options
from pylsaspk.cli.output import print_table
from pylsaspk.core.errors import InputError, format_names

_TRANSCRIPT_COLUMNS = ("id", "speaker", "layout", "words")


@add_input_options
def info(
    file: Annotated[Path | None, Argument(metavar="[MODELS]", help="A model file.")] = None,
    models: Annotated[Path | None, Option(metavar="FILE", help="The same as MODELS.")] = None,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="A transcript, or a directory of transcripts.")
    ] = None,
    as_json: shared.AsJson = False,
    *,
    input_options: InputOptions,
) -> None:
    """Describe a model file or transcripts, or list the methods and their options."""
    path = file or models
    if data and path:
        raise InputError(f"pass either --data {data} or the model file {path}")
    if data:
        rows = _describe_transcripts(data, input_options)
        if as_json:
            print(json.dumps([dict(zip(_TRANSCRIPT_COLUMNS, row, strict=True)) for row in rows]))
        else:
            print_table(_TRANSCRIPT_COLUMNS, rows)
        return
    summary = _describe_installation() if path is None else pylsaspk.load(path).summary()
    if as_json:
        print(json.dumps(summary))
    else:
        print_table(None, ([k.replace("_", " "), _format_value(v)] for k, v in summary.items()))


def _describe_transcripts(
    data: Path, input_options: InputOptions
) -> list[tuple[str, str, str, int]]:
    """Return the id, speaker, layout and number of space-separated words of each utterance."""
    from pylsaspk.core.utterances import Kind
    from pylsaspk.files.items import get_file_kinds
    from pylsaspk.files.transcripts import read_tracks

    corpus = input_options.open_corpus(data, (Kind.TEXT,))
    speakers = {id_: name for name, ids in (corpus.speakers or {}).items() for id_ in ids}

    @cache
    def get_layout(path: Path) -> str:
        is_transcript = Kind.TEXT in get_file_kinds(path.name.removesuffix(".gz"))
        tracks = read_tracks(path, corpus.options) if is_transcript else []
        return tracks[0].layout if tracks else ""

    rows = []
    for id_ in corpus.ids:
        if not isinstance(text := corpus.item(id_), str):
            raise InputError(f"info --data describes transcripts, but {id_!r} in {data} is not one")
        layout = next(filter(None, map(get_layout, corpus.files([id_]))), "Kaldi text")
        rows.append((id_, speakers.get(id_, ""), layout, len(text.split())))
    return rows


def _describe_installation() -> dict[str, Any]:
    from pylsaspk.core.threads import count_workers
    from pylsaspk.kernels._native import simd
    from pylsaspk.methods.options import get_default_options
    from pylsaspk.methods.table import METHODS

    methods = {name: get_default_options(build) for name, build in METHODS.items()}
    return {"instruction_set": simd.active(), "cores": count_workers(None), **methods}


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"{len(value):,}: {format_names(value)}" if value else "none"
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, dict):
        return " ".join(f"{name}={_format_value(element)}" for name, element in value.items())
    return str(value)
