"""Binary files of many embeddings or feature matrices: `.npy`, `.npz` and safetensors."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Item
from pylsaspk.files.arrays import MAX_NPY_HEADER_BYTES, parse_npy, parse_npy_header
from pylsaspk.files.binary import BinaryFile, require_bounded_expansion
from pylsaspk.files.columns import find_column
from pylsaspk.files.corpus.base import Corpus
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.text import read_text

#: An archive with more arrays than this has one for each utterance, and not a matrix with labels.
_MAX_COLUMN_COUNT = 8
#: The fixed part of a zip member's header. It ends with the lengths of the name and extra field.
_ZIP_HEADER_BYTES = 30


class MatrixCorpus(Corpus):
    """An array with one utterance in each row. It is in memory unless a subclass overrides that."""

    _matrix: Array
    _ids_path: Path | None = None
    #: The speaker of each row, if the file has speaker labels.
    _row_speakers: Sequence[str] = ()

    @property
    def speakers(self) -> dict[str, list[str]] | None:
        speakers: dict[str, list[str]] = {}
        for name, key in zip(self._row_speakers, self.keys, strict=False):
            if name:
                speakers.setdefault(name, []).append(key)
        return speakers or None

    def _read_item(self, key: str, channel: str | None) -> Item:
        stack = self._gather_rows(np.array([self._rows[key]]))
        assert stack is not None
        item: Array = stack[0]
        return item

    def _gather_rows(self, rows: Indices) -> Array | None:
        return self._matrix[rows]

    def _list_files(self, keys: Sequence[str]) -> Iterable[Path]:
        return filter(None, [self._ids_path])

    def _load_row_ids(
        self, shape: tuple[int, ...], stored_ids: list[str] | None = None
    ) -> list[str]:
        """Return the ids from `options.ids`, or else `stored_ids`, or else a sidecar file."""
        ids = stored_ids
        if ids is None or self.options.ids:
            self._ids_path = self.options.ids or self._find_ids_file()
            if self._ids_path is None:
                raise InputError(
                    f"{self.name} needs a file with the id of each row, one on each line; pass it "
                    f"with --ids, or save it as {self.path.with_suffix('.ids')}"
                )
            lines = read_text(self._ids_path, self.options.encoding).split("\n")
            ids = list(filter(None, map(str.strip, lines)))
        if len(shape) < 2 or len(ids) != shape[0]:
            raise InputError(
                f"{self.name} has shape {shape} and {self._ids_path or 'it'} has {len(ids):,} "
                "ids; there must be one id for each row"
            )
        return ids

    def _find_ids_file(self) -> Path | None:
        paths = (self.path.with_suffix(suffix) for suffix in (".ids", ".txt", ".list", ".lst"))
        return next(filter(Path.is_file, paths), None)

    def _index_columns(self, arrays: Mapping[str, Array]) -> list[str] | None:
        """Return the ids if `arrays` are a matrix and its labels, and otherwise None."""
        matrices = [a for a in arrays.values() if a.ndim > 1 and a.dtype.kind in "fiu"]
        columns = {name: a for name, a in arrays.items() if a.ndim == 1 and a.dtype.kind != "f"}
        if len(matrices) != 1 or not (columns or self.options.ids or self._find_ids_file()):
            return None
        self._matrix, names = matrices[0], list(columns)
        labels = [_to_strings(column) for column in columns.values()]
        if (speaker_index := find_column("speaker", names, self.options)) is not None:
            self._row_speakers = labels.pop(speaker_index)
            del names[speaker_index]
        id_index = find_column("id", names, self.options)
        if id_index is None and len(names) > 1:
            raise InputError(f"{self.name} has the arrays {', '.join(names)}; name one of them ids")
        return self._load_row_ids(self._matrix.shape, labels[id_index or 0] if labels else None)


class Npy(MatrixCorpus):
    """An `.npy` file, whose rows are read on demand, and a text file of their ids."""

    def _build_index(self) -> list[str]:
        self._file = BinaryFile(self.path)
        with add_error_context(self.name):
            self._header = header = parse_npy_header(self._file.peek(0, MAX_NPY_HEADER_BYTES))
            self._row_bytes = math.prod(header.shape[1:]) * header.dtype.itemsize
            data_size = math.prod(header.shape[:1]) * self._row_bytes
            if not 0 < data_size <= self._file.size - header.offset:
                raise InputError("is empty or truncated; save it again")
            if header.is_fortran_order:
                self._matrix = parse_npy(self._file.read(0, self._file.size))
        return self._load_row_ids(header.shape)

    def _gather_rows(self, rows: Indices) -> Array | None:
        shape, is_fortran_order, dtype, offset = self._header
        if is_fortran_order:
            return super()._gather_rows(rows)
        records = self._file.read_records(offset + rows * self._row_bytes, self._row_bytes)
        return records.view(dtype).reshape(len(rows), *shape[1:])


class Npz(MatrixCorpus):
    """An `.npz` file with one array for each id, or with a matrix and its ids."""

    def _build_index(self) -> list[str]:
        self._file = BinaryFile(self.path)
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = archive.infolist()
        except NotImplementedError, OSError, ValueError, zipfile.BadZipFile:
            raise self._make_corruption_error() from None
        fields = [
            (m.header_offset, m.compress_size, m.file_size, m.compress_type, m.CRC) for m in members
        ]
        if any(not 0 <= offset <= offset + size <= self._file.size for offset, size, *_ in fields):
            raise self._make_corruption_error()
        require_bounded_expansion(self.name, self._file.size, sum(m.file_size for m in members))
        self._members = np.array(fields, np.int64)
        names = [member.filename.removesuffix(".npy") for member in members]
        ids = None
        if len(names) <= _MAX_COLUMN_COUNT:
            arrays = {name: self._read_array(row) for row, name in enumerate(names)}
            ids = self._index_columns(arrays)
        self._is_matrix = ids is not None
        return names if ids is None else ids

    def _read_item(self, key: str, channel: str | None) -> Item:
        return (
            super()._read_item(key, channel)
            if self._is_matrix
            else self._read_array(self._rows[key])
        )

    def _gather_rows(self, rows: Indices) -> Array | None:
        if self._is_matrix:
            return super()._gather_rows(rows)
        contents = self._read_members(rows)
        with add_error_context(self.name):
            shape, is_fortran_order, dtype, offset = parse_npy_header(contents[0])
        size = offset + math.prod(shape) * dtype.itemsize
        if is_fortran_order or size == offset or set(map(len, contents)) != {size}:
            return None
        records = np.frombuffer(b"".join(contents), np.uint8).reshape(len(rows), size)
        if (records[:, :offset] != records[0, :offset]).any():
            return None
        return records[:, offset:].copy().view(dtype).reshape(len(rows), *shape)

    def _read_array(self, row: int) -> Array:
        (data,) = self._read_members(np.array([row]))
        with add_error_context(self.name):
            return parse_npy(data)

    def _read_members(self, rows: Indices) -> list[bytes]:
        """Read and verify zip members. `zipfile` is five times slower, and is not fork-safe."""
        offsets, compressed_sizes, sizes, methods, checksums = self._members[rows].T
        lengths = self._file.read_records(offsets, _ZIP_HEADER_BYTES)[:, -4:].copy().view("<u2")
        starts = offsets + _ZIP_HEADER_BYTES + lengths.sum(axis=1, dtype=np.int64)
        contents = self._file.read_ranges(starts.tolist(), compressed_sizes.tolist())
        with suppress(zlib.error):
            for index in np.flatnonzero(methods == zipfile.ZIP_DEFLATED).tolist():
                decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
                contents[index] = decompressor.decompress(contents[index], int(sizes[index]) + 1)
            if list(map(zlib.crc32, contents)) == checksums.tolist():
                return contents
        raise self._make_corruption_error()

    def _make_corruption_error(self) -> InputError:
        return InputError(f"{self.name} is not a valid .npz file; save it again")


class Safetensors(MatrixCorpus):
    """A safetensors file with one tensor for each id, or with a matrix and its ids."""

    def _build_index(self) -> list[str]:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.path, "numpy") as file:
                self._tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
                metadata_ids = json.loads((file.metadata() or {}).get("ids", "null"))
            arrays = self._tensors | ({"ids": np.array(metadata_ids, str)} if metadata_ids else {})
        except RecursionError, SafetensorError, ValueError:
            raise InputError(
                f"{self.name} is not a valid safetensors file; save it again"
            ) from None
        except AttributeError, TypeError:
            raise InputError(
                f"{self.name} has a dtype that NumPy does not support; save it as float32"
            ) from None
        if len(arrays) <= _MAX_COLUMN_COUNT and (ids := self._index_columns(arrays)) is not None:
            self._tensors = {}
            return ids
        names = list(self._tensors)
        if len({(tensor.shape, tensor.dtype) for tensor in self._tensors.values()}) == 1:
            self._matrix, self._tensors = np.array(list(self._tensors.values())), {}
        return names

    def _read_item(self, key: str, channel: str | None) -> Item:
        return self._tensors[key] if self._tensors else super()._read_item(key, channel)

    def _gather_rows(self, rows: Indices) -> Array | None:
        return None if self._tensors else super()._gather_rows(rows)


def _to_strings(column: Array) -> list[str]:
    values = column.tolist()
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]
