"""The commands that score trial lists."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Argument, Option
from typer.core import TyperCommand

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.enroll import iter_option_files
from pylsaspk.cli.options import InputOptions, add_input_options, parse_options
from pylsaspk.cli.output import print_message
from pylsaspk.core.atomic_write import is_stream, require_writable, write_atomically
from pylsaspk.core.errors import InputError, UnusableIdsError, format_count
from pylsaspk.files.escaping import escape_control_characters
from pylsaspk.files.output_format import OutputFormat

Out = Annotated[
    Path,
    Option(
        metavar="FILE",
        help="The score file: lines of `model utt score`, or the format that the suffix .csv, "
        ".tsv, .parquet or .gz selects. - is standard output.",
    ),
]
Trials = Annotated[
    Path,
    Option(
        metavar="LIST",
        help="Lines of `model utt [label]`, a VoxCeleb or NIST list, or - for standard input.",
    ),
]
Models = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A model file from `enroll`. Without one, both id columns are utterances.",
    ),
]
Background = Annotated[
    Path | None,
    Option(
        metavar="LIST|FILE", parser=shared.VerbatimPath, help="The background, as for `enroll`."
    ),
]
Norm = Annotated[
    Literal["z", "t", "s", "as"] | None,
    Option(help="Apply Z-norm, T-norm, S-norm or adaptive S-norm against a cohort."),
]
Top = Annotated[
    int | None,
    Option(metavar="N", min=2, help="The number of highest cohort scores for --norm as."),
]
Cohort = Annotated[
    Path | None,
    Option(
        metavar="LIST|PATH",
        parser=shared.VerbatimPath,
        help="The cohort: a list of speakers or of ids in --data, or a separate corpus. "
        "Default: the background.",
    ),
]
CohortData = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        parser=shared.VerbatimPath,
        help="The cohort's utterances, if they are not in --data.",
    ),
]
CohortBy = Annotated[
    Literal["speaker", "utterance"],
    Option(help="Average the cohort by speaker, or make each utterance a member."),
]
Llr = Annotated[
    bool, Option("--llr", help="Write calibrated natural-log likelihood ratios as the scores.")
]
Quality = Annotated[
    list[str] | None,
    Option(
        metavar="MEASURE",
        help="Add a quality measure of each model and test, for `fuse --quality`: magnitude, "
        "cohort_mean or length; may be repeated.",
    ),
]
OutFormat = Annotated[
    OutputFormat,
    Option(help="nist writes NIST's submission table: the columns of --trials, and LLR."),
]
SkipUnreadable = Annotated[
    bool,
    Option("--skip-unreadable", help="Score NaN for a missing or unreadable utterance."),
]
MemoryMb = Annotated[
    int,
    Option(
        metavar="MB", min=1, help="The memory budget for trials and tests; past it they go to disk."
    ),
]
ShardOption = Annotated[
    str | None,
    Option(metavar="I/N", help="Score shard I of N, counted from 1, into a file for `merge`."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Score on the workers of this Dask scheduler.")
]

_PARAMETERS_BY_SECTION = {
    "Input and output": (
        "models",
        "data",
        "trials",
        "out",
        "out_format",
        "layout",
        "llr",
        "quality",
        "skip_unreadable",
        "help",
    ),
    "Enrolment, without --models": ("method", "option", "background"),
    "Score normalisation": ("norm", "top", "cohort", "cohort_data", "cohort_by"),
    "Resources and sharding": ("workers", "memory_mb", "shard", "scheduler"),
}
_DEFAULT_SECTION = "Reading utterances"


class ScoreCommand(TyperCommand):
    """Groups the options in the help text, which Typer does only when Rich renders it."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = {parameter.name: parameter for parameter in self.get_params(ctx)}
        sections = {
            title: [parameters.pop(name) for name in names]
            for title, names in _PARAMETERS_BY_SECTION.items()
        }
        for title, options in (sections | {_DEFAULT_SECTION: list(parameters.values())}).items():
            with formatter.section(title):
                formatter.write_dl([option.get_help_record(ctx) for option in options])


@add_input_options
def score(
    *,
    models: Models = None,
    data: shared.Data,
    trials: Trials,
    out: Out,
    out_format: OutFormat = "auto",
    method: shared.MethodName = None,
    option: shared.MethodOptions = None,
    background: Background = None,
    norm: Norm = None,
    top: Top = None,
    cohort: Cohort = None,
    cohort_data: CohortData = None,
    cohort_by: CohortBy = "speaker",
    llr: Llr = False,
    quality: Quality = None,
    skip_unreadable: SkipUnreadable = False,
    memory_mb: MemoryMb = 400,
    workers: shared.Workers = None,
    shard: ShardOption = None,
    scheduler: Scheduler = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Score a trial list. Run the same command again to resume after an interruption."""
    from pylsaspk.models.enroll import get_input_kinds
    from pylsaspk.models.modelfile import is_model_file
    from pylsaspk.scoring.executors import connect_to_dask

    require_writable(out, sources=(models, data, trials, background, cohort, cohort_data))
    if models and (method or option or background):
        raise InputError("--models fixes the method, its options and the background; drop one")
    if not norm and (top or cohort or cohort_data):
        raise InputError("--top and --cohort need --norm z, t, s or as")
    if norm and not (models or background or cohort or cohort_data):
        raise InputError(
            f"--norm {norm} needs a cohort; give --cohort, --background or --models. With the "
            "list's own utterances as the cohort, each score would depend on the other trials"
        )
    selected_shard = _parse_shard(shard)
    model_file = models or (background if background and is_model_file(background) else None)
    loaded = pylsaspk.load(model_file) if model_file else None
    kinds = get_input_kinds(method) if loaded is None else (loaded.kind,)
    corpus = input_options.open_corpus(data, kinds)

    background_speakers = (
        input_options.read_background(corpus, background) if background and loaded is None else {}
    )
    cohort_speakers = {}
    if cohort_path := cohort or cohort_data:
        cohort_corpus = (
            input_options.open_corpus(cohort_data, kinds) if cohort and cohort_data else corpus
        )
        cohort_speakers = input_options.read_background(cohort_corpus, cohort_path)
    utterances = chain(*background_speakers.values(), *cohort_speakers.values())
    corpora = {utterance.corpus for utterance in utterances}
    require_writable(out, sources=chain(corpora, iter_option_files(option)))
    if cohort_by == "utterance":
        cohort_speakers = {item.id: [item] for item in chain(*cohort_speakers.values())}

    def apply_norm(enrolled: pylsaspk.Models) -> pylsaspk.Models:
        return (
            enrolled.normalised(norm, top, cohort_speakers or None, workers) if norm else enrolled
        )

    def enroll_speakers(speakers: Mapping[str, Any]) -> pylsaspk.Models:
        source, settings = background_speakers or loaded, parse_options(option)
        return apply_norm(pylsaspk.enroll(speakers, source, method, workers=workers, **settings))

    cluster = connect_to_dask(scheduler) if scheduler else nullcontext((None, None))
    with cluster as (executor, shard_count), _save_unusable_ids(out):
        trial_count = pylsaspk.score_trials(
            apply_norm(loaded) if models and loaded is not None else enroll_speakers,
            corpus,
            trials,
            out,
            list_options=input_options.to_list_options(layout),
            llr=llr,
            quality=cast(Any, quality or ()),
            out_format=out_format,
            skip_unreadable=skip_unreadable,
            memory_mb=memory_mb,
            workers=workers,
            shard=selected_shard,
            executor=executor,
            shards=shard_count,
        )
    print_message(f"Scored {format_count(trial_count, 'trial')} into {out}")


vars(score)["command_class"] = ScoreCommand


def merge(
    parts: Annotated[list[Path], Argument(metavar="PART...", help="The file of every shard.")],
    out: Out,
) -> None:
    """Merge the files of `score --shard` into one score file."""
    print_message(f"Merged {pylsaspk.merge_shards(parts, out):,} trials into {out}")


def _parse_shard(shard: str | None) -> tuple[int, int] | None:
    if shard is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", shard)):
        raise InputError(f"--shard takes I/N, such as 1/8, got {shard!r}")
    return int(match[1]), int(match[2])


@contextmanager
def _save_unusable_ids(out: Path) -> Iterator[None]:
    """Write the ids of an `UnusableIdsError` error to a file, if its message omits some."""
    from pylsaspk.scoring.data import MAX_IDS_IN_MESSAGE

    try:
        yield
    except UnusableIdsError as error:
        if len(error.causes) <= MAX_IDS_IN_MESSAGE:
            raise
        report_path = (Path() if is_stream(out) else out.parent) / f"unusable-ids-{out.name}.txt"
        lines = (
            escape_control_characters(f"{id_}: {cause}") + "\n"
            for id_, cause in error.causes.items()
        )
        with write_atomically(report_path) as file:
            file.write("".join(lines).encode())
        raise InputError(f"{error}. All are listed in {report_path}") from None
