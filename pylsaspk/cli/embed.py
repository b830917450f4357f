"""The `embed` command."""

import struct
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal

from typer import Option

from pylsaspk.cli import options as shared
from pylsaspk.cli.options import InputOptions, add_input_options
from pylsaspk.cli.output import print_message
from pylsaspk.core.atomic_write import require_writable, write_atomically
from pylsaspk.core.errors import InputError, format_count, format_names
from pylsaspk.core.utterances import Kind

if TYPE_CHECKING:
    from pylsaspk.core.arrays import Floats
    from pylsaspk.files.corpus import Corpus


@add_input_options
def embed(
    *,
    data: shared.Data,
    embedding_model: Annotated[
        str,
        Option(
            metavar="PATH|ID",
            help="An ONNX speaker model: a file, a directory or a Hugging Face Hub id.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="FILE", help="The output: a NumPy .npz or a binary Kaldi .ark file.")
    ],
    embedding_preprocessing: Annotated[
        Literal["auto", "wespeaker", "3d-speaker"],
        Option(help="The toolkit whose filterbank settings the model expects."),
    ] = "auto",
    workers: shared.Workers = None,
    input_options: InputOptions,
) -> None:
    """Compute a speaker embedding for each recording.

    The output serves as --data for the methods vectors and plda.
    """
    from pylsaspk.models.extract_embeddings import extract_embeddings

    write_embeddings = {".npz": _write_npz, ".ark": _write_ark}.get(out.suffix.lower())
    if write_embeddings is None:
        raise InputError(f"--out must end in .npz or .ark, got {str(out)!r}")
    corpus = input_options.open_corpus(data, (Kind.AUDIO,))
    invalid_ids = [id_ for id_ in corpus.ids if id_.split() != [id_]]
    if invalid_ids and write_embeddings is _write_ark:
        raise InputError(
            f"ids in an .ark file cannot contain whitespace, got {format_names(invalid_ids)}; "
            "write an .npz file instead"
        )
    require_writable(out, sources=(corpus, Path(embedding_model)))
    embeddings = extract_embeddings(
        corpus, embedding_model, embedding_preprocessing=embedding_preprocessing, workers=workers
    )
    with write_atomically(out, private=True) as stream:  # Embeddings are biometric data.
        write_embeddings(stream, corpus, embeddings)
    print_message(
        f"Wrote {format_count(len(embeddings), 'embedding')} of length {embeddings.shape[1]} to "
        f"{out}"
    )


def _write_npz(stream: BinaryIO, corpus: Corpus, embeddings: Floats) -> None:
    """Write the arrays ``embeddings``, ``ids`` and, if the corpus labels every id, ``speaker``."""
    import numpy as np

    speaker_by_id = {id_: name for name, ids in (corpus.speakers or {}).items() for id_ in ids}
    arrays = {"embeddings": embeddings, "ids": np.array(corpus.ids)}
    if speaker_by_id.keys() >= set(corpus.ids):
        arrays["speaker"] = np.array([speaker_by_id[id_] for id_ in corpus.ids])
    np.savez(stream, allow_pickle=False, **arrays)


def _write_ark(stream: BinaryIO, corpus: Corpus, embeddings: Floats) -> None:
    """Write Kaldi's binary float vectors. kaldiio could, but it belongs to another extra."""
    header = b" \0BFV " + struct.pack("<bi", 4, embeddings.shape[1])
    for id_, embedding in zip(corpus.ids, embeddings.astype("<f4", copy=False), strict=True):
        stream.write(id_.encode(errors="surrogateescape") + header + embedding.tobytes())
