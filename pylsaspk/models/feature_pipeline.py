"""The first stages: each source is read once, and becomes features and quality measures."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pylsaspk.backend.backend import InputSpec
from pylsaspk.core import progress, threads
from pylsaspk.core.arrays import Floats
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Item, Kind, Recording, get_kind
from pylsaspk.features.base import FrontEnd
from pylsaspk.files.audio import resample_recording
from pylsaspk.files.corpus import Utterance
from pylsaspk.files.corpus.base import UtteranceList, remove_extension
from pylsaspk.files.error_context import add_error_context
from pylsaspk.files.sources import (
    Source,
    as_item,
    describe_source,
    get_absolute_path,
    validate_array,
)
from pylsaspk.quality.measures import WORD_COLUMNS, measure_quality

#: Larger features would overflow float32 when they are squared and summed.
MAX_FEATURE_VALUE = 1e15

_ITEMS_PER_CHUNK = {Kind.TEXT: 32, Kind.AUDIO: 32, Kind.FEATURES: 64}
#: Fewer vectors take less time than starting a thread and concatenating its results.
_VECTORS_PER_CHUNK = 4096
#: The rows of a matrix need no reading, and one chunk of them no copy.
_MATRIX_ROWS_PER_CHUNK = 1 << 16
#: A batch of recordings ends at this many samples, so that long ones are analyzed one at a time.
_MAX_BATCH_SAMPLES = 1 << 20
_KIND_DESCRIPTIONS = {
    Kind.TEXT: "a transcript",
    Kind.AUDIO: "a recording",
    Kind.FEATURES: "a feature matrix",
    Kind.VECTOR: "a 1-D vector",
}


@dataclass(frozen=True)
class LoadedSource:
    """A source that has been read: its item, or the error that reading raised."""

    item: Item | InputError


def load_source(source: Source | LoadedSource, label: str) -> LoadedSource:
    try:
        return source if isinstance(source, LoadedSource) else LoadedSource(as_item(source, label))
    except (InputError, OSError) as error:
        return LoadedSource(InputError(str(error)))


class Extraction(NamedTuple):
    """One row of `features` and of `quality` for each source that has no error."""

    features: Batch
    quality: Batch
    errors_by_index: dict[int, str]


@dataclass(frozen=True)
class FeaturePipeline:
    """Converts sources to the input form of a back end, and extracts their features."""

    spec: InputSpec
    front_end: FrontEnd

    def read_item(self, source: Source | LoadedSource, label: str) -> Item:
        item, spec = load_source(source, label).item, self.spec
        if isinstance(item, InputError):
            raise item
        if spec.kind == Kind.FEATURES and getattr(item, "shape", None) == (spec.dimension,):
            item = np.asarray(item)[None]  # A file of one frame is read as a vector.
        kind, expected = get_kind(item), _KIND_DESCRIPTIONS[spec.kind]
        if kind != spec.kind:
            hint = "pass audio as (samples, rate)" if kind == Kind.VECTOR else "use one kind"
            raise InputError(
                f"{label} is {_KIND_DESCRIPTIONS[kind]}, but these models take {expected}; {hint}"
            )
        if isinstance(item, Recording):
            return resample_recording(item, spec.rate)
        if not isinstance(item, np.ndarray):
            return item
        if item.shape[-1] != spec.dimension:
            hint = "; transpose librosa's (features, frames)" if kind == Kind.FEATURES else ""
            raise InputError(
                f"{label} has {item.shape[-1]} features, but these models take {expected} with "
                f"{spec.dimension}{hint}"
            )
        with add_error_context(label):
            return self._cast_array(item)

    def get_valid_row(self, source: Source) -> Floats | None:
        """Return `source` as a matrix of one row, if it is an embedding that needs no check."""
        if type(source) is np.ndarray and self._is_valid_matrix(matrix := source[None]):
            return matrix
        return None

    def extract_item(self, source: Source) -> tuple[Batch, Batch]:
        """Return the features and quality measures of one test, or raise its error."""
        if (matrix := self.get_valid_row(source)) is not None:
            return self._extract_items(matrix, False)
        return self._extract_items([self.read_item(source, describe_source(source))], False)

    def extract(
        self,
        sources: Sequence[Any],
        workers: int | None,
        get_label: Callable[[int], str] | None = None,
        is_enrollment: bool = False,
    ) -> Extraction:
        """Extract from `sources`, holding few in memory at once. `get_label` names one by index."""
        errors_by_index: dict[int, str] = {}
        read_lock = threads.TimedLock()

        def read_batch(indices: Iterator[int]) -> list[tuple[Item, bool]]:
            """Return the next readable items, each with whether it was upsampled."""
            batch, sample_count = [], 0
            for index in indices:
                label = get_label(index) if get_label else describe_source(sources[index])
                loaded = load_source(sources[index], label)
                recording = loaded.item if isinstance(loaded.item, Recording) else None
                is_upsampled = recording is not None and recording.rate < self.spec.rate
                try:
                    batch.append((self.read_item(loaded, label), is_upsampled))
                except InputError as error:
                    errors_by_index[index] = str(error)
                sample_count += len(recording.samples) if recording else 0
                if batch and sample_count > _MAX_BATCH_SAMPLES:
                    break
            return batch

        def extract_batch(items: Any, is_upsampled: Sequence[bool] = ()) -> Batch:
            features, quality = self._extract_items(items, is_enrollment)
            if any(is_upsampled):
                quality = Batch(**quality.columns | {"is_upsampled": np.array(is_upsampled)})
            return Batch(features=features, quality=quality)

        def extract_chunk(chunk: slice) -> list[Batch]:
            if (vectors := self._read_vectors(sources[chunk])) is not None:
                return [extract_batch(vectors)]
            indices, parts = iter(range(chunk.start, chunk.stop)), []
            while batch := read_lock.run_task(read_batch, indices):
                parts.append(extract_batch(*map(list, zip(*batch, strict=True))))
                threads.raise_if_cancelled()
            return parts

        if (kind := self.spec.kind) == Kind.VECTOR:
            is_matrix = isinstance(sources, np.ndarray)
            chunk_size = _MATRIX_ROWS_PER_CHUNK if is_matrix else _VECTORS_PER_CHUNK
            chunks = threads.split_range(len(sources), chunk_size)
        else:
            chunks = threads.split_range_evenly(len(sources), _ITEMS_PER_CHUNK[kind], workers)
        with progress.track_progress("Extracting features"):
            results = threads.map_chunks(extract_chunk, chunks, workers)
        parts = [part for result in results for part in result]
        rows = Batch.concatenate(parts or [Batch(features=np.empty(0), quality=np.empty(0))])
        return Extraction(rows["features"], rows["quality"], dict(sorted(errors_by_index.items())))

    def _extract_items(self, items: Any, is_enrollment: bool) -> tuple[Batch, Batch]:
        features = self.front_end.extract(items)
        return features.drop_columns(*WORD_COLUMNS), measure_quality(items, features, is_enrollment)

    def _read_vectors(self, sources: Sequence[Any]) -> Floats | None:
        """Read and validate embeddings as one matrix, or return None if that is not possible."""
        if self.spec.kind != Kind.VECTOR:
            return None
        with suppress(TypeError, ValueError, OSError):
            if self._is_valid_matrix(matrix := _stack_vectors(sources)):
                return matrix
            if matrix.shape[1:] == (self.spec.dimension,):
                return self._cast_array(validate_array(matrix))
        return None

    def _is_valid_matrix(self, matrix: Floats) -> bool:
        """Return whether `matrix` holds embeddings that need no conversion, and is not all zero.

        One pass suffices: the sum of squares bounds every value, and is NaN if any value is.
        """
        spec = self.spec
        return bool(
            spec.kind == Kind.VECTOR
            and matrix.shape[1:] == (spec.dimension,)
            and matrix.dtype == spec.dtype
            and 0 < np.vdot(matrix, matrix) < MAX_FEATURE_VALUE**2 / 2
        )

    def _cast_array(self, array: Floats) -> Floats:
        if (peak := max(float(array.max()), -float(array.min()))) > MAX_FEATURE_VALUE:
            raise InputError(
                f"holds a value of magnitude {peak:g}, over {MAX_FEATURE_VALUE:g}; scale it down"
            )
        return array.astype(self.spec.dtype, copy=False)


def _stack_vectors(sources: Sequence[Any]) -> Floats:
    """Return `sources` as one unvalidated array, reading those of a corpus in one call."""
    if isinstance(sources, UtteranceList):
        return sources.read_vectors()
    if isinstance(sources, np.ndarray) or set(map(type, sources)) == {np.ndarray}:
        return np.asarray(sources)
    rows: Any = [source.item if isinstance(source, LoadedSource) else source for source in sources]
    stored_indices = [index for index, row in enumerate(rows) if isinstance(row, Utterance)]
    if len(corpora := {rows[index].corpus for index in stored_indices}) == 1:
        stored: Floats = corpora.pop().vectors([rows[index].id for index in stored_indices])
        if len(stored) == len(rows):
            return stored
        for index, vector in zip(stored_indices, stored, strict=True):
            rows[index] = vector
    return np.asarray(rows)


def get_utterance_id(source: Source, digest: int) -> str:
    """Return the label of an utterance: its corpus id, its absolute path, or else its digest."""
    if isinstance(source, Utterance):
        return remove_extension(source.id)
    return str(get_absolute_path(source)) if isinstance(source, os.PathLike) else f"#{digest:016x}"
