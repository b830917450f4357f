"""Options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import pylsaspk
from pylsaspk.core.errors import InputError

if TYPE_CHECKING:
    from pylsaspk.core.utterances import Kind
    from pylsaspk.files.corpus import Corpus, CorpusOptions, Utterance
    from pylsaspk.files.lists import ListOptions


class VerbatimPath(Path):
    """A path argument that keeps its spelling, since it may be a command such as `ark:a//b |`."""

    def __init__(self, argument: str) -> None:
        super().__init__(argument)
        self._argument = argument

    def __fspath__(self) -> str:
        return self._argument

    def with_segments(self, *segments: str | PathLike[str]) -> Path:  # type: ignore[override]
        return Path(*segments)


Models = Annotated[Path, Option(metavar="FILE", help="A model file written by `enroll`.")]
Data = Annotated[
    Path,
    Option(
        metavar="PATH",
        parser=VerbatimPath,
        help="The corpus: a directory, a Kaldi data directory or table, a transcript, or a vector "
        "file.",
    ),
]
MethodName = Annotated[
    str | None,
    Option(
        "--method",
        metavar="NAME",
        help="The recognition method; `pylsaspk info` lists them. Default: idiolect for text, "
        "passphrase for audio, vectors for embeddings.",
    ),
]
MethodOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="KEY=VALUE", help="A setting of the method; may be repeated."),
]
Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        show_default=False,
        help="The number of threads. Default: PYTHON_CPU_COUNT if set, or else the number of CPUs "
        "available to this process, within a container's quota.",
    ),
]
Layout = Annotated[
    str | None, Option(metavar="NAME", help="The column layout of a list, if it is ambiguous.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _make_column_option(field: str) -> Any:
    return Option(metavar="NAME", help=f"The table column or JSON key that holds the {field}.")


Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files.")]
ListEncodingOption = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The encoding of speaker, trial, key and attribute lists. Default: --encoding.",
    ),
]


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """The options for reading corpora and lists. `add_input_options` adds them to a command."""

    encoding: Encoding = "utf-8"
    list_encoding: ListEncodingOption = None
    channel: Annotated[
        str | None, Option(metavar="A|B", help="The channel to read from two-channel recordings.")
    ] = None
    voice: Annotated[
        str | None, Option(metavar="NAME", help="The speaker label to read from transcripts.")
    ] = None
    plain_text: Annotated[
        bool,
        Option("--plain-text", help="Parse no labels, timestamps or arrays in .txt files."),
    ] = False
    turn_pattern: Annotated[
        str | None,
        Option(
            metavar="REGEX",
            help="The turn header at the start of a line, with a group (?P<speaker>...).",
        ),
    ] = None
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="The speakers of NAME.ctm. Default: NAME.rttm.")
    ] = None
    ctm: Annotated[
        Path | None, Option(metavar="FILE", help="The word timings of the recordings, as a CTM.")
    ] = None
    ids: Annotated[
        Path | None,
        Option(metavar="FILE", help="The id of each row of a matrix, one on each line."),
    ] = None
    speaker_column: Annotated[str | None, _make_column_option("speaker")] = None
    conversation_column: Annotated[str | None, _make_column_option("conversation")] = None
    text_column: Annotated[str | None, _make_column_option("text")] = None
    allow_commands: Annotated[
        bool, Option("--allow-commands", help="Run the shell commands of a trusted scp file.")
    ] = False

    def to_corpus_options(self, **extra_fields: Any) -> CorpusOptions:
        fields = dataclasses.asdict(self)
        del fields["list_encoding"]
        return pylsaspk.CorpusOptions(**fields, **extra_fields)

    def to_list_options(
        self, layout: str | None = None, labels: dict[str, str] | None = None
    ) -> ListOptions:
        from pylsaspk.files.lines import ListEncoding

        encoding = ListEncoding(self.list_encoding or self.encoding)
        return pylsaspk.ListOptions(layout, encoding, labels)

    def open_corpus(self, data: Path, kinds: tuple[Kind, ...]) -> Corpus:
        return pylsaspk.open_corpus(data, self.to_corpus_options(kinds=kinds))

    def read_speakers(
        self, corpus: Corpus, list_path: Path | None, layout: str | None = None
    ) -> dict[str, list[Utterance]]:
        """Return the utterances of each speaker in `list_path`, or else in the corpus itself."""
        from pylsaspk.files.corpus import load_speakers

        return load_speakers(corpus, list_path, self.to_list_options(layout))

    def read_background(
        self, corpus: Corpus, path: Path, layout: str | None = None
    ) -> dict[str, list[Utterance]]:
        """Read a background or cohort: a list of speakers in `corpus`, or a separate corpus."""
        from pylsaspk.files.corpus import load_background_speakers

        return load_background_speakers(corpus, path, self.to_list_options(layout))


def add_input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `input_options` with an option for each field of `InputOptions`."""
    fields = inspect.signature(InputOptions).parameters
    parameters = [
        p for p in inspect.signature(command).parameters.values() if p.name != "input_options"
    ]

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        input_options = InputOptions(**{name: arguments.pop(name) for name in fields})
        command(**arguments, input_options=input_options)

    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in (*parameters, *fields.values())]
    run_command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return run_command


def parse_pairs(pairs: list[str] | None, usage: str) -> dict[str, str]:
    """Parse KEY=VALUE arguments. `usage` starts the error message for an invalid one."""
    if invalid_pairs := [pair for pair in pairs or () if "=" not in pair]:
        raise InputError(f"{usage}, not {invalid_pairs[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())


def parse_options(pairs: list[str] | None) -> dict[str, Any]:
    """Parse the arguments of --option."""
    options = parse_pairs(pairs, "--option takes KEY=VALUE, such as rank=50")
    if reserved := options.keys() & {
        "background",
        "conversations",
        "method",
        "people",
        "speakers",
        "workers",
    }:
        raise InputError(f"{reserved.pop()} is not a setting of a method; see --help")
    return options
