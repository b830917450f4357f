"""Text files that are small enough to read into memory at once."""

from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from pylsaspk.files.lines import read_lines

_MAX_SMALL_BYTES = 1 << 20


def read_text(path: Path, encoding: str) -> str:
    """Return the text of a file, with a line feed at the end of every line."""
    # `read_lines` takes longer to set up than a small file takes to read.
    if encoding == "utf-8" and str(path) != "-":
        with suppress(UnicodeError, OSError):
            if S_ISREG((status := path.stat()).st_mode) and 0 < status.st_size <= _MAX_SMALL_BYTES:
                text = path.read_bytes().decode()
                if not ("\0" in text or "\r" in text or "\ufeff" in text):
                    return text if text.endswith("\n") else f"{text}\n"
    return "".join(block.text.decode() for block in read_lines(path, encoding))


def read_numbered_lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    """Return the line number and text of each line that is not blank."""
    return [line for block in read_lines(path, encoding) for line in block.get_numbered_lines()]
