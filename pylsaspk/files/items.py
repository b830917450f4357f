"""Reading one file as one item: a transcript, a recording, a feature matrix or an embedding."""

import sys
from os import PathLike
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Item, Kind
from pylsaspk.files import ark, arrays, audio, transcripts
from pylsaspk.files.error_context import add_error_context, get_suffix
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.text import read_text
from pylsaspk.files.transcripts.tracks import select_text

KINDS_BY_SUFFIX: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys([*transcripts.SUFFIXES, *transcripts.UNSUPPORTED_FORMATS], (Kind.TEXT,)),
    **dict.fromkeys([*audio.SUFFIXES, *audio.RECORDER_SUFFIXES], (Kind.AUDIO,)),
    ".npy": (Kind.FEATURES, Kind.VECTOR),
}
STANDARD_INPUT = Path("-")


def get_file_kinds(name: str) -> tuple[Kind, ...]:
    """Return the kinds of item that a file may hold, or an empty tuple for an unknown suffix."""
    _, dot, extension = name.rpartition(".")
    return KINDS_BY_SUFFIX.get(dot + extension.lower(), ())


def as_path(path: str | PathLike[str]) -> Path:
    # Path(path) parses a Path again, which takes as long as reading a small file.
    return path if isinstance(path, Path) else Path(path)


def read_item(
    path: str | PathLike[str],
    *,
    channel: str | None = None,
    voice: str | None = None,
    encoding: str = "utf-8",
    turn_pattern: str | None = None,
    plain_text: bool = False,
) -> Item:
    """Read one utterance from a transcript, an audio file or an array file.

    Args:
        path: The file, or "-" for standard input. The type of a pipe, or of a file without a
            suffix, is detected from its contents.
        channel: The channel to read if the file has several: "A" or "1" for the first, "B" or "2"
            for the second, and so on.
        voice: The speaker label to read if the transcript has several.
        encoding: The encoding of a text file, as a Python codec name.
        turn_pattern: A regular expression for the header of a turn in plain text. It is matched at
            the start of each line, and its group `speaker` captures the speaker label.
        plain_text: Whether to read plain text unchanged, without parsing speaker labels,
            timestamps or arrays.

    Returns:
        A `str` with a line for each turn, a `Recording`, a feature matrix of shape
        (frames, features), or an embedding of shape (features,).

    Raises:
        InputError: If the file is missing, invalid or of an unknown type, or if it has several
            speakers or channels and none is selected.

    Examples:
        >>> import pylsaspk
        >>> from pathlib import Path
        >>> _ = Path("call.txt").write_text("Ann: shall we start\\nBo: yes please\\n")
        >>> pylsaspk.read_item("call.txt", voice="Bo")
        'yes please'
    """
    channel = None if channel is None else str(channel)
    options = CorpusOptions(
        encoding, channel, voice=voice, turn_pattern=turn_pattern, plain_text=plain_text
    )
    return read_file(as_path(path), options, channel)


def read_file(path: Path, options: CorpusOptions, channel: str | None) -> Item:
    """Read a file by its suffix, or by its contents if it has none."""
    if path == STANDARD_INPUT:
        with add_error_context("standard input"):
            return parse_bytes_item(sys.stdin.buffer.read(), options, channel)
    if not path.is_file():
        if path.is_dir():
            raise InputError(f"{path} is a directory; name a file")
        if not path.exists():
            raise InputError(f"{path} does not exist; check the name")
    elif (suffix := get_suffix(path.name)) == ".txt":
        text = read_text(path, options.encoding)
        with add_error_context(path):
            return parse_text_item(text, options, channel, path.stem)
    elif KINDS_BY_SUFFIX.get(suffix) == (Kind.TEXT,):
        tracks = transcripts.read_tracks(path, options)
        with add_error_context(path):
            return select_text(tracks, options.voice, channel)
    elif Kind.AUDIO in get_file_kinds(path.name):
        with add_error_context(path):
            return audio.make_recording(*audio.read_audio(path), channel)
    elif suffix == ".npy":
        with add_error_context(path):
            return arrays.remove_batch_axes(arrays.parse_npy(path.read_bytes()))
    elif suffix:
        raise InputError(f"{path} has an unknown suffix; name a transcript, audio or .npy file")
    with add_error_context(path):  # A pipe, or a file with no suffix.
        return parse_bytes_item(path.read_bytes(), options, channel)


def parse_bytes_item(data: bytes, options: CorpusOptions, channel: str | None) -> Item:
    """Detect the type of `data` and parse it. The caller prefixes errors with the source."""
    if not data:
        raise InputError("is empty")
    if data.startswith(arrays.NPY_MAGIC):
        return arrays.remove_batch_axes(arrays.parse_npy(data))
    if ark.is_binary_array(data):
        return arrays.remove_batch_axes(ark.parse_array(data))
    if (text := as_text(data, options.encoding)) is not None:
        return parse_text_item(text, options, channel)
    return audio.make_recording(*audio.read_audio(data), channel)


def as_text(data: bytes, encoding: str) -> str | None:
    """Decode `data`, or return None if it is binary."""
    try:
        text = data.decode(encoding)
    except LookupError, UnicodeError:
        return None
    return None if "\0" in text else text


def parse_text_item(
    text: str, options: CorpusOptions, channel: str | None = None, conversation: str = "FILE"
) -> Item:
    """Return the array that `text` holds, or else the text of one speaker."""
    text = text.removeprefix("\ufeff")
    if not options.plain_text and (numbers := arrays.parse_numeric_text(text)) is not None:
        return numbers
    tracks = transcripts.parse_tracks(text, options, conversation)
    return select_text(tracks, options.voice, channel)
