"""The front end that computes speaker embeddings from recordings with an ONNX model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, require_choice
from pylsaspk.core.utterances import Kind
from pylsaspk.features.embeddings import Embeddings
from pylsaspk.features.onnx_extractor import OnnxExtractor, Preprocessing, load_extractor
from pylsaspk.files.onnx_models import find_model_file, import_onnx_dependency

#: The environment variable that overrides the location stored in a model file.
LOCATION_VARIABLE = "PYLSASPK_EMBEDDING_MODEL"


@dataclass(frozen=True)
class NeuralEmbeddings(Embeddings):
    """Extracts one embedding per recording, as the column ``vectors``.

    The fields identify the ONNX model and are stored in model files. The ONNX model itself is
    loaded by the first call that needs it.

    Attributes:
        location: The absolute path or pinned hub id of the ONNX file. Empty if none was given.
        checksum: The SHA-256 that the file must have.
        preprocessing: The toolkit whose filterbank settings to use.
    """

    location: str = ""
    checksum: str = ""
    preprocessing: Preprocessing = "auto"

    def __post_init__(self) -> None:
        choices = get_args(Preprocessing.__value__)
        require_choice("embedding_preprocessing", self.preprocessing, choices)

    @classmethod
    def from_model(
        cls, embedding_model: str | os.PathLike[str], preprocessing: Preprocessing = "auto"
    ) -> NeuralEmbeddings:
        """Locate and validate `embedding_model`, downloading it if it is a hub id."""
        import_onnx_dependency("onnxruntime")  # Fail before a download.
        model_file = find_model_file(embedding_model)
        load_extractor(model_file)
        return cls(model_file.location, model_file.checksum, preprocessing)

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({Kind.AUDIO})

    def extract(self, items: Sequence[Any]) -> Batch:
        extractor = self.load_extractor()
        embeddings = [extractor.compute_embedding(item, self.preprocessing) for item in items]
        return Batch(vectors=np.array(embeddings))

    def load_extractor(self) -> OnnxExtractor:
        """Return the extractor, after checking that its file has the recorded checksum."""
        if not self.location:
            raise InputError(
                "the method embedding requires the option embedding_model: an ONNX file, a "
                "directory that holds one, or a Hugging Face Hub id"
            )
        import_onnx_dependency("onnxruntime")
        errors = []
        for location in filter(None, (os.environ.get(LOCATION_VARIABLE), self.location)):
            try:
                model_file = find_model_file(location)
            except InputError as error:
                errors.append(str(error))
                continue
            if model_file.checksum == self.checksum:
                return load_extractor(model_file)
            errors.append(f"{location!r} has the checksum {model_file.checksum}")
        raise InputError(
            f"these speakers were enrolled with the embedding_model of SHA-256 checksum "
            f"{self.checksum}, but {' and '.join(errors)}; set {LOCATION_VARIABLE} to the original "
            "file, or enroll again"
        )
