"""Streaming reader for text files: yields blocks of whole lines, normalized to UTF-8 and LF."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pylsaspk.core.errors import InputError
from pylsaspk.kernels._native import lists as native

#: Enough for a spk2utt line with half a million utterances.
MAX_LINE_CHARACTERS = 1 << 24
#: Bytes per read, or characters for encodings other than UTF-8.
READ_SIZE = 1 << 20

_MAX_BYTES_PER_CHARACTER = 4
#: Matches nothing in a blank line, or in an empty spreadsheet row such as ``,,,``.
_CONTENT_CHARACTER = re.compile(r"[^\s,;]")
_GZIP_MAGIC = b"\x1f\x8b"
_ENCODING_EXAMPLES = "such as utf-16 (Excel's Unicode text, PowerShell), cp1252 or utf-8"


class ListEncoding(str):
    """The name of an encoding that `--list-encoding` controls, so that errors name that option."""


@dataclass(frozen=True)
class LineBlock:
    """Consecutive lines of a file in UTF-8, each terminated by a line feed."""

    text: bytes
    first_line_number: int

    def get_numbered_lines(self, max_line_count: int = -1) -> list[tuple[int, str]]:
        """Return (line number, line) for the non-empty lines among the first `max_line_count`."""
        lines = enumerate(self.text.split(b"\n", max_line_count)[:-1], self.first_line_number)
        decoded = ((number, line.decode()) for number, line in lines)
        return [(number, line) for number, line in decoded if _CONTENT_CHARACTER.search(line)]

    def drop_lines_before(self, line_number: int) -> LineBlock:
        remaining_text = self.text.split(b"\n", line_number - self.first_line_number)[-1]
        return LineBlock(remaining_text, line_number)


def read_lines(path: Path, encoding: str) -> Iterator[LineBlock]:
    """Yield the lines of a plain or gzipped text file, or of standard input if `path` is ``-``."""
    line_number = 1
    for text in _align_to_lines(_read_utf_8_chunks(path, encoding)):
        line_count, is_normalized = native.scan_text(text)
        if not is_normalized or len(text) > MAX_LINE_CHARACTERS:
            text = _normalize_text(text, path, line_number, encoding)
            line_count, _ = native.scan_text(text)
        yield LineBlock(text, line_number)
        line_number += line_count


def _read_utf_8_chunks(path: Path, encoding: str) -> Iterator[bytes]:
    """Yield the file as UTF-8. Undecodable bytes stay invalid, so their line can be reported."""
    is_utf_8 = _is_utf_8(encoding)
    with open(0, "rb", closefd=False) if str(path) == "-" else path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        try:
            if is_utf_8:
                yield from iter(partial(source.read, READ_SIZE), b"")
                return
            if file.peek(3).startswith(codecs.BOM_UTF8):
                raise UnicodeError
            with io.TextIOWrapper(source, encoding, errors="surrogateescape") as stream:
                while text := stream.read(READ_SIZE):
                    yield text.encode(errors="surrogatepass")
        except UnicodeError:
            raise InputError(f"{path} is {_describe_decoding_error(encoding)}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is a corrupt or truncated gzip file ({error})") from None


def _align_to_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup `chunks` so that each ends with a line terminator."""
    pending = bytearray()
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        # A carriage return at the end of the chunk may be the first half of CRLF.
        end = max(end, chunk.rfind(b"\r", end, -1) + 1)
        # A short chunk is the last. It stays whole, so that a small file is one block.
        if end and len(chunk) >= READ_SIZE:
            yield b"".join((pending, memoryview(chunk)[:end]))
            pending = bytearray(chunk[end:])
        else:
            pending += chunk
        if len(pending) > _MAX_BYTES_PER_CHARACTER * (MAX_LINE_CHARACTERS + READ_SIZE):
            break  # `_normalize_text` rejects this line.
    if pending:
        yield bytes(pending).removesuffix(b"\n") + b"\n"


def _normalize_text(data: bytes, path: Path, first_line_number: int, encoding: str) -> bytes:
    """Validate UTF-8 lines, convert their terminators to LF and remove byte-order marks."""
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(
        data.decode(errors="surrogateescape"), final=True
    )
    text = text.replace("\ufeff", "")  # Concatenated files have one at the start of each part.

    def make_error(index: int, cause: str) -> InputError:
        return InputError(f"{path}, line {first_line_number + text.count('\n', 0, index)}: {cause}")

    if (index := text.find("\0")) >= 0:
        raise make_error(index, _describe_decoding_error(encoding))
    # Only a block's first line can be longer than one read.
    if text.find("\n") > MAX_LINE_CHARACTERS:
        raise make_error(0, f"the line exceeds the limit of {MAX_LINE_CHARACTERS:,} characters")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise make_error(error.start, _describe_decoding_error(encoding)) from None


def _is_utf_8(encoding: str) -> bool:
    try:
        "".encode(encoding)  # Also rejects codecs that are not text encodings.
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding; use one {_ENCODING_EXAMPLES}") from None
    return codecs.lookup(encoding).name.startswith("utf-8")


def _describe_decoding_error(encoding: str) -> str:
    if isinstance(encoding, ListEncoding):
        option = "--list-encoding, which all lists share"
    else:
        option = "its --encoding"
    return f"not {encoding} text; give {option}, {_ENCODING_EXAMPLES}"
