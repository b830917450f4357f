"""The `experiments` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from pylsaspk.cli import options as shared
from pylsaspk.cli.options import InputOptions, add_input_options
from pylsaspk.cli.output import print_message, print_table
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError, require_choice


@add_input_options
def experiments(
    *,
    protocol: Annotated[
        Path | None,
        Option(metavar="DIR", help="A directory with data/, enroll, trials and any background."),
    ] = None,
    condition: Annotated[
        str, Option(metavar="NAME", help="The condition of the protocol to run.")
    ] = "default",
    speakers: Annotated[
        Path | None,
        Option(
            metavar="LIST",
            help="Lines of `model speaker`, for the confidence intervals. Default: the protocol's "
            "list `speakers`.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="The corpus. Without --protocol, lists are sampled from it."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="LIST", help="Lines of `utt speaker`. Default: the labels of the corpus."),
    ] = None,
    phrases: Annotated[
        Path | None,
        Option(metavar="LIST", help="Lines of `utt phrase`, if there are several passphrases."),
    ] = None,
    enroll_items: Annotated[
        int,
        Option(metavar="N", min=1, help="The maximum enrollment utterances of a sampled model."),
    ] = 4,
    audio: Annotated[
        Path | None,
        Option(metavar="PATH", help="The recordings of the transcripts, to add gmm and aann."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run only this experiment, such as rank; may be repeated."),
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The directory for tables, figures and lists.")
    ],
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of every random choice.")] = 0,
    workers: shared.Workers = None,
    input_options: InputOptions,
) -> None:
    """Run the papers' experiments on transcripts or passphrases."""
    from pylsaspk.benchmark.protocol import Protocol
    from pylsaspk.benchmark.protocol_files import DEFAULT_CONDITION, list_conditions
    from pylsaspk.core.utterances import Kind
    from pylsaspk.experiments.protocol_sampling import sample_protocol
    from pylsaspk.experiments.report import run_experiments
    from pylsaspk.experiments.study import Study
    from pylsaspk.files.lists import ListOptions, read_speakers

    if protocol and (labels or phrases):
        raise InputError("--protocol cannot be combined with --labels or --phrases")
    if not (data := data or (protocol and protocol / "data")):
        raise InputError("give --protocol, or --data with --labels")
    conditions = list_conditions(protocol) if protocol else [DEFAULT_CONDITION]
    require_choice("--condition", condition, conditions)
    audio_kinds = Kind.AUDIO, Kind.FEATURES
    corpus = input_options.open_corpus(data, (Kind.TEXT,) if audio else (Kind.TEXT, *audio_kinds))
    recordings = input_options.open_corpus(audio, audio_kinds) if audio else None
    options = input_options.to_list_options()
    if not protocol:
        ids_by_speaker = {
            name: [utterance.id for utterance in utterances]
            for name, utterances in input_options.read_speakers(corpus, labels).items()
        }
        ids_by_phrase = read_speakers(phrases, options) if phrases else None
        protocol, speakers, options = out / "lists", None, ListOptions()
        existing_lists = filter(Path.is_file, protocol.glob("*"))
        require_writable(*existing_lists, sources=(labels, phrases, corpus))
        sample_protocol(ids_by_speaker, ids_by_phrase, protocol, enroll_items, seed)
        print_message(f"Wrote the sampled lists to {protocol}")
    load_protocol = partial(
        Protocol.from_directory, protocol, condition, speakers_path=speakers, options=options
    )
    audio_protocol = load_protocol(recordings) if recordings else None
    study = Study(load_protocol(corpus), out, audio_protocol, seed, workers)
    for table in run_experiments(study, only or ()):
        print(table.title)
        print_table(table.header, table.rows)
        print(flush=True)
    print_message(f"Wrote the tables and figures to {out}; start with report.md")
