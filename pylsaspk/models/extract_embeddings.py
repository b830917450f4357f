"""The public function `extract_embeddings`."""

import os
from collections.abc import Iterable

import numpy as np

from pylsaspk.core import progress, threads
from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError, format_names, warn_user
from pylsaspk.core.utterances import Recording, get_kind
from pylsaspk.features.neural_embeddings import NeuralEmbeddings
from pylsaspk.features.onnx_extractor import Preprocessing
from pylsaspk.files.corpus import Corpus, Utterance
from pylsaspk.files.sources import Source, as_item, describe_source, list_sources


def extract_embeddings(
    recordings: Corpus | Iterable[Source] | Source,
    embedding_model: str | os.PathLike[str],
    *,
    embedding_preprocessing: Preprocessing = "auto",
    workers: int | None = None,
) -> Floats:
    """Compute one speaker embedding per recording with an ONNX model.

    Each recording is cropped to its speech and resampled to the model's rate. Its embedding does
    not depend on the other recordings or on `workers`. Only one recording per thread is held in
    memory.

    Args:
        recordings: A corpus, in the order of its `ids`, or one or more recordings. A recording is
            an audio file as a `Path`, bytes or an open file, an `Utterance`, or
            ``(samples, rate)`` with the rate in Hz.
        embedding_model: An ONNX file, a directory that holds one, or a Hugging Face Hub id of the
            form ``owner/name[:file.onnx][@revision]``.
        embedding_preprocessing: The toolkit whose filterbank settings the model expects:
            "wespeaker", "3d-speaker", or "auto" to infer it from the file.
        workers: The number of threads, or None for one per core.

    Returns:
        A float32 array of shape (recordings, dimension), neither centered nor normalized. A silent
        recording gives a row of zeros, which the back ends treat as unscorable, and a warning.

    Raises:
        InputError: If the extra `onnx` is not installed, `embedding_model` is not found or is not
            a speaker embedding model, or a recording is not readable audio.

    Examples:
        >>> from pathlib import Path
        >>> import pylsaspk
        >>> paths = [Path("ann.wav"), Path("bo.wav")]
        >>> pylsaspk.extract_embeddings(paths, "campplus.onnx").shape  # doctest: +SKIP
        (2, 192)
    """
    front_end = NeuralEmbeddings.from_model(embedding_model, embedding_preprocessing)
    sources: list[Source]
    if isinstance(recordings, Corpus):
        sources = [Utterance(recordings, id_) for id_ in recordings.ids]
    else:
        sources = list_sources(recordings)
    extractor = front_end.load_extractor()
    embeddings = np.empty((len(sources), extractor.dimension), np.float32)

    def get_label(index: int) -> str:
        return describe_source(sources[index], f"recordings[{index}]")

    def embed_recording(index: int) -> None:
        recording = as_item(sources[index], get_label(index))
        if not isinstance(recording, Recording):
            raise InputError(
                f"{get_label(index)} must be the Path of an audio file or (samples, rate), "
                f"got {get_kind(recording)}"
            )
        embeddings[index] = extractor.compute_embedding(recording, embedding_preprocessing)

    with progress.track_progress("Extracting embeddings"):
        threads.map_chunks(embed_recording, range(len(sources)), workers)
    if silent_indices := np.flatnonzero(~embeddings.any(axis=1)).tolist():
        silent_labels = list(map(get_label, silent_indices))
        warn_user(f"silent recordings get an embedding of zeros: {format_names(silent_labels)}")
    return embeddings
