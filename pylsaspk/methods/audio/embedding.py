"""The method `embedding`: cosine scoring of embeddings from an ONNX speaker model."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pylsaspk.core.batch import State
from pylsaspk.features.neural_embeddings import NeuralEmbeddings
from pylsaspk.features.onnx_extractor import Preprocessing
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.vectors import Vectors


@dataclass(frozen=True)
class EmbeddingCosine(Vectors):
    """Scores by the cosine of the embeddings that `extractor` computes from recordings.

    Unlike `Vectors`, it does not center them. The mean of a background from another domain would
    raise every impostor score, whereas the raw cosine's impostor distribution is stable.
    """

    extractor: NeuralEmbeddings = field(default_factory=NeuralEmbeddings)

    @property
    def front_end(self) -> NeuralEmbeddings:
        return self.extractor

    @property
    def is_domain_independent(self) -> bool:
        return True

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        return {"centre": np.zeros_like(background.features["vectors"][0])}


def build_embedding(
    embedding_model: str | Path | None = None, embedding_preprocessing: Preprocessing = "auto"
) -> EmbeddingCosine:
    """Build the text-independent method `embedding`.

    A speaker's model is the mean of their length-normalized embeddings. The score is the cosine.

    Args:
        embedding_model: An ONNX file, a directory that holds one, or a Hugging Face Hub id of the
            form ``owner/name[:file.onnx][@revision]``. Enrollment fails without it.
        embedding_preprocessing: The toolkit whose filterbank settings the model expects:
            "wespeaker", "3d-speaker", or "auto" to infer it from the file.

    Returns:
        The method.

    Raises:
        InputError: If the extra `onnx` is not installed, or `embedding_model` is not found or is
            not a speaker embedding model.
    """
    if embedding_model is None:  # Callers build a method without options to query its input kinds.
        return EmbeddingCosine(extractor=NeuralEmbeddings(preprocessing=embedding_preprocessing))
    extractor = NeuralEmbeddings.from_model(embedding_model, embedding_preprocessing)
    return EmbeddingCosine(extractor=extractor)
