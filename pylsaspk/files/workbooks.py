"""Excel workbooks as rows of strings."""

import io
import re
import zipfile
import zlib
from pathlib import Path
from xml.parsers import expat

from pylsaspk.core.errors import InputError
from pylsaspk.files.fork_safety import require_polars_threads

MAX_WORKBOOK_BYTES = 1 << 28
MAX_SHEET_CELLS = 1 << 23
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, expat.ExpatError
#: A cell that may lie outside A1:BZ99999, a range of fewer than `MAX_SHEET_CELLS` cells.
_DISTANT_CELL = rb'c(?<=[<:]c)(?! r="[AB]?[A-Z]\d{1,5}")[\s>/]'
#: Captures the index in a cell that refers to a shared string.
_SHARED_STRING_CELL = rb"""t\s*=\s*["']s["'][^<>]*>\s*<[\w:]*v>\s*(\d{1,9})"""


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each sheet by its name. The caller prefixes errors with `path`."""
    import fastexcel

    require_polars_threads()
    contents = path.read_bytes()
    try:
        _require_size_limits(contents)
        workbook = fastexcel.read_excel(contents)
        sheets = {
            name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        }
        return {
            name: [[(cell or "").strip() for cell in row] for row in sheet.to_polars().iter_rows()]
            for name, sheet in sheets.items()
        }
    except (fastexcel.FastExcelError, *_ARCHIVE_ERRORS):
        raise InputError("is not a valid Excel workbook; save it again as .xlsx") from None


def _require_size_limits(contents: bytes) -> None:
    """Raise InputError if fastexcel would allocate too much for the workbook `contents`."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        members = archive.infolist()
        if (size := sum(member.file_size for member in members)) <= MAX_WORKBOOK_BYTES:
            parts = {member.filename.lower(): archive.read(member) for member in members}
            sheets = [xml for xml in parts.values() if b"sheetData" in xml]
            for xml in sheets:
                if re.search(_DISTANT_CELL, xml):
                    _require_cell_limit(xml)
            # Each cell gets its own copy of a shared string.
            strings = parts.get("xl/sharedstrings.xml", b"").split(b"si><")
            if max(map(len, strings)) * size > MAX_WORKBOOK_BYTES * len(b'<c t="s"><v>0</v></c>'):
                size += _count_shared_string_bytes(parts["xl/sharedstrings.xml"], sheets)
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(f"expands to over {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")


def _count_shared_string_bytes(strings_xml: bytes, sheets: list[bytes]) -> int:
    """Return the total size of the shared strings in the cells of `sheets`."""
    sizes = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", strings_xml)[1:])))
    indices = (index for xml in sheets for index in re.findall(_SHARED_STRING_CELL, xml))
    return sum(sizes.get(int(index), 0) for index in indices)


def _require_cell_limit(sheet_xml: bytes) -> None:
    """Refuse a large sheet, since fastexcel allocates every cell up to the last value."""
    position, extent = [0, 0], [0, 0]

    def track_position(tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        letters, digits = re.findall(r"([A-Z]{0,9})(\d{0,12})", attributes.get("r", "").upper())[0]
        if tag == "row":
            position[:] = int(digits or position[0] + 1), 0
        elif tag == "c":
            column = sum((ord(letter) - 64) * 26**k for k, letter in enumerate(letters[::-1]))
            position[:] = int(digits or position[0]), column or position[1] + 1
        elif tag in ("v", "is"):
            extent[:] = map(max, extent, position, strict=True)
            if extent[0] * extent[1] > MAX_SHEET_CELLS:
                raise InputError(
                    f"has a sheet of {extent[0]:,} rows by {extent[1]:,} columns, over the limit "
                    f"of {MAX_SHEET_CELLS:,} cells; delete stray cells, or save it as CSV"
                )

    parser = expat.ParserCreate()
    parser.StartElementHandler = track_position
    parser.Parse(sheet_xml, True)
