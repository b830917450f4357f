"""The options that all utterance readers share."""

import re
from dataclasses import dataclass
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Kind


@dataclass(frozen=True)
class CorpusOptions:
    """Options for reading a corpus. The defaults suit files that describe themselves.

    Attributes:
        encoding: The encoding of text files, as a Python codec name.
        channel: The channel to read where an id names none: "A" or "1", "B" or "2", and so on.
        allow_commands: Whether to run the shell commands in an scp file.
        ctm: A CTM file with the word timings of the recordings.
        ids: A file with the id of each row of a matrix, one on each line.
        speaker_column: The table column or JSON key that holds the speaker.
        conversation_column: The table column or JSON key that holds the conversation id.
        text_column: The table column or JSON key that holds the text.
        kinds: The kinds of utterance to read where a corpus holds several.
        voice: The speaker label to read from a transcript where an id names none.
        rttm: An RTTM file with the speakers of a CTM transcript. The default is the file with the
            CTM's stem and the suffix .rttm.
        plain_text: Whether to read .txt files unchanged, without parsing speaker labels,
            timestamps or arrays.
        working_folder: The directory that relative paths start from. The default is the working
            directory at the time when the corpus is opened.
        turn_pattern: A regular expression for the header of a turn in plain text. It is matched at
            the start of each line, and its group `speaker` captures the speaker label.

    Raises:
        InputError: If `turn_pattern` is invalid, lacks the group, or is set with `plain_text`.

    Examples:
        >>> import pylsaspk
        >>> from pathlib import Path
        >>> _ = Path("call.txt").write_text("Ann - shall we start\\nBo - yes please\\n")
        >>> options = pylsaspk.CorpusOptions(turn_pattern=r"(?P<speaker>\\w+) - ")
        >>> pylsaspk.open_corpus("call.txt", options).ids
        ['call_Ann', 'call_Bo']
    """

    encoding: str = "utf-8"
    channel: str | None = None
    allow_commands: bool = False
    ctm: Path | None = None
    ids: Path | None = None
    speaker_column: str | None = None
    conversation_column: str | None = None
    text_column: str | None = None
    kinds: tuple[Kind, ...] = tuple(Kind)
    voice: str | None = None
    rttm: Path | None = None
    plain_text: bool = False
    working_folder: Path | None = None
    turn_pattern: str | None = None

    def __post_init__(self) -> None:
        if self.turn_pattern is None:
            return
        subject = f"--turn-pattern {self.turn_pattern!r}"
        try:
            group_names = re.compile(self.turn_pattern).groupindex
        except (re.PatternError, OverflowError) as error:
            raise InputError(f"{subject} is not a regular expression ({error})") from None
        if "speaker" not in group_names:
            raise InputError(f"{subject} needs a group for the speaker label: (?P<speaker>...)")
        if self.plain_text:
            raise InputError(f"{subject} cannot be combined with --plain-text")
