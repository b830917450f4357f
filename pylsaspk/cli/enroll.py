"""The commands that write model files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.options import InputOptions, add_input_options, parse_options
from pylsaspk.cli.output import print_message
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError, format_count
from pylsaspk.core.locks import lock_output

EnrolmentList = Annotated[
    Path | None,
    Option(
        "--enroll",
        metavar="LIST",
        help="Lines of `name utt1 utt2 ...`, or utt2spk. Default: the data's own speakers.",
    ),
]
Background = Annotated[
    Path | None,
    Option(
        metavar="LIST|FILE",
        parser=shared.VerbatimPath,
        help="Background speakers: lines of `name utt1 utt2 ...`, a directory or store, or a "
        "file from `background`. Default: the enrolled speakers.",
    ),
]
People = Annotated[
    Path | None,
    Option(
        metavar="LIST",
        help="Lines of `person name1 name2 ...`, where one person is enrolled under several names.",
    ),
]
ConversationList = Annotated[
    Path | None,
    Option(
        metavar="LIST",
        help="Lines of `conversation utt1 utt2 ...`. Default: the data's own conversations.",
    ),
]
Out = Annotated[Path, Option(metavar="FILE", help="The model file to write.")]
OptionalOut = Annotated[
    Path | None, Option(metavar="FILE", help="Where to write. Default: over --models.")
]


@add_input_options
def enroll(
    *,
    data: shared.Data,
    speakers: EnrolmentList = None,
    background: Background = None,
    method: shared.MethodName = None,
    option: shared.MethodOptions = None,
    people: People = None,
    conversations: ConversationList = None,
    out: Out,
    workers: shared.Workers = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Build a model of each speaker, and write them to one file."""
    corpus, background_speakers = open_with_background(
        data, background, method, option, layout, input_options, out
    )
    require_writable(out, sources=(speakers, people, conversations))
    models = pylsaspk.enroll(
        input_options.read_speakers(corpus, speakers, layout),
        background_speakers,
        method,
        people=read_groups(people, "people", input_options),
        conversations=read_groups(conversations, "conversations", input_options),
        workers=workers,
        **parse_options(option),
    )
    models.save(out)
    print_message(f"Enrolled {format_count(len(models), 'speaker')} with {models.method} in {out}")


@add_input_options
def background(
    *,
    data: shared.Data,
    speakers: Annotated[
        Path | None, Option("--background", metavar="LIST", help="Lines of `name utt1 utt2 ...`.")
    ] = None,
    method: shared.MethodName = None,
    option: shared.MethodOptions = None,
    people: People = None,
    conversations: ConversationList = None,
    out: Out,
    workers: shared.Workers = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Fit a background once, to reuse with `enroll --background`."""
    from pylsaspk.models.enroll import get_input_kinds

    corpus = input_options.open_corpus(data, get_input_kinds(method))
    inputs = corpus, speakers, people, conversations
    require_writable(out, sources=chain(inputs, iter_option_files(option)))
    sources = input_options.read_speakers(corpus, speakers, layout)
    models = pylsaspk.fit_background(
        sources,
        method,
        people=read_groups(people, "people", input_options),
        conversations=read_groups(conversations, "conversations", input_options),
        workers=workers,
        **parse_options(option),
    )
    backend = models.snapshot.backend
    count = len(backend.background if backend.streamed_name_digests is None else sources)
    models.save(out)
    print_message(f"Fitted {models.method} on {format_count(count, 'speaker')} in {out}")


@add_input_options
def add(
    *,
    models: shared.Models,
    data: shared.Data,
    speakers: EnrolmentList = None,
    people: People = None,
    conversations: ConversationList = None,
    out: OptionalOut = None,
    workers: shared.Workers = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Add speakers to a model file."""
    with _edit_model_file(models, out) as loaded:
        corpus = input_options.open_corpus(data, (loaded.kind,))
        require_writable(out or models, sources=(corpus, speakers, people, conversations))
        new_speakers = input_options.read_speakers(corpus, speakers, layout)
        loaded.add(
            new_speakers,
            workers,
            people=read_groups(people, "people", input_options),
            conversations=read_groups(conversations, "conversations", input_options),
        )
    print_message(
        f"Added {format_count(len(new_speakers), 'speaker')}; {out or models} now holds "
        f"{len(loaded):,}"
    )


@add_input_options
def update(
    *,
    models: shared.Models,
    data: shared.Data,
    speakers: EnrolmentList = None,
    conversations: ConversationList = None,
    out: OptionalOut = None,
    workers: shared.Workers = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Add utterances to enrolled speakers. Their earlier files are not needed."""
    with _edit_model_file(models, out) as loaded:
        corpus = input_options.open_corpus(data, (loaded.kind,))
        require_writable(out or models, sources=(corpus, speakers, conversations))
        new_items = input_options.read_speakers(corpus, speakers, layout)
        loaded.update(
            new_items,
            workers,
            conversations=read_groups(conversations, "conversations", input_options),
        )
    print_message(f"Updated {format_count(len(new_items), 'speaker')} in {out or models}")


def remove(
    names: Annotated[list[str], Argument(metavar="NAME...", help="The speakers to erase.")],
    models: shared.Models,
    utterance_ids: Annotated[
        list[str] | None,
        Option(
            "--utterance",
            metavar="ID",
            help="Erase only this enrolment utterance of one speaker; may be repeated.",
        ),
    ] = None,
    out: OptionalOut = None,
) -> None:
    """Erase enrolled or background speakers from a model file, or utterances of one speaker."""
    if utterance_ids and len(names) > 1:
        raise InputError(f"--utterance applies to one speaker, got {len(names)}")
    with _edit_model_file(models, out) as loaded:
        if utterance_ids:
            loaded.remove_utterances(names[0], utterance_ids)
        else:
            loaded.remove(*names)
    count = format_count(
        len(set(utterance_ids or names)), "utterance" if utterance_ids else "speaker"
    )
    print_message(
        f"Removed {count}; {out or models} now holds {format_count(len(loaded), 'speaker')}"
    )


@contextmanager
def _edit_model_file(models: Path, out: Path | None) -> Iterator[pylsaspk.Models]:
    """Load the file, and save it after the block, holding its lock throughout."""
    with lock_output(out or models):
        loaded = pylsaspk.load(models)
        yield loaded
        loaded.save(out or models)


def open_with_background(
    data: Path,
    background: Path | None,
    method: str | None,
    options: list[str] | None,
    layout: str | None,
    input_options: InputOptions,
    out: Path,
) -> tuple[pylsaspk.Corpus, pylsaspk.Models | dict[str, list[pylsaspk.Utterance]] | None]:
    """Open the corpus and the background, and check that `out` is none of their files."""
    from pylsaspk.models.enroll import get_input_kinds
    from pylsaspk.models.modelfile import is_model_file

    fitted = pylsaspk.load(background) if background and is_model_file(background) else None
    corpus = input_options.open_corpus(
        data, get_input_kinds(method) if fitted is None else (fitted.kind,)
    )
    background_speakers = (
        input_options.read_background(corpus, background, layout)
        if background and fitted is None
        else {}
    )
    stores = {item.corpus for items in background_speakers.values() for item in items}
    require_writable(out, sources=chain((corpus, *stores, background), iter_option_files(options)))
    return corpus, background_speakers or fitted


def iter_option_files(options: list[str] | None) -> Iterator[Path]:
    """Yield the files that a method's options name, as those of `plda` may."""
    for path in map(Path, parse_options(options).values()):
        yield path
        with suppress(InputError, OSError):
            yield from pylsaspk.open_corpus(path).files()


def read_groups(path: Path | None, noun: str, input_options: InputOptions) -> dict[str, str]:
    """Read lines of `group id1 id2 ...` as a map from id to group. `noun` names the groups."""
    from pylsaspk.evaluation.speaker_inference import invert_groups
    from pylsaspk.files.lists import read_speakers

    return invert_groups(read_speakers(path, input_options.to_list_options()), noun) if path else {}
