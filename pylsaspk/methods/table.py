"""The methods by name. A new method needs one module and one line here."""

from collections.abc import Callable

from pylsaspk.core.utterances import Kind
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.features.idiolect_ngrams import IdiolectNgrams
from pylsaspk.features.neural_embeddings import NeuralEmbeddings
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.methods.audio.aann import Aann, build_aann
from pylsaspk.methods.audio.chosen_words import ChosenWords
from pylsaspk.methods.audio.dtw import Dtw
from pylsaspk.methods.audio.embedding import EmbeddingCosine, build_embedding
from pylsaspk.methods.audio.gmm import Gmm, build_gmm
from pylsaspk.methods.audio.passphrase import build_passphrase
from pylsaspk.methods.audio.phrase_embedding import PhraseEmbeddingFusion
from pylsaspk.methods.audio.svd import AlignedSvd, Svd
from pylsaspk.methods.audio.whitened_dtw import WhitenedDtw
from pylsaspk.methods.base import MethodConfig
from pylsaspk.methods.cohort import Cohort
from pylsaspk.methods.plda import Plda, build_plda
from pylsaspk.methods.projected_vectors import ProjectedVectors, build_vectors
from pylsaspk.methods.sum_rule import SumRule
from pylsaspk.methods.text.bigram import Bigram
from pylsaspk.methods.text.idiolect import Idiolect, build_idiolect
from pylsaspk.methods.text.lsa import Lsa
from pylsaspk.methods.vectors import Vectors

#: A Method class, or a function that configures one. Its parameters are the method's options.
METHODS: dict[str, Callable[..., MethodConfig]] = {
    "idiolect": build_idiolect,
    "lsa": Lsa,
    "bigram": Bigram,
    "passphrase": build_passphrase,
    "dtw": Dtw,
    "svd": Svd,
    "aligned-svd": AlignedSvd,
    "gmm": build_gmm,
    "aann": build_aann,
    "embedding": build_embedding,
    "vectors": build_vectors,
    "plda": build_plda,
}

#: The other classes that a model file may name. A class in METHODS is stored under its name there.
#: Classes may be renamed freely, but a name that a release has written stays.
COMPONENTS: dict[str, type] = {
    "aann-networks": Aann,
    "cepstra": Cepstra,
    "chosen-words": ChosenWords,
    "cohort": Cohort,
    "embedding-cosine": EmbeddingCosine,
    "gmm-ubm": Gmm,
    "idiolect-cosine": Idiolect,
    "idiolect-ngrams": IdiolectNgrams,
    "neural-embeddings": NeuralEmbeddings,
    "phrase-embedding-fusion": PhraseEmbeddingFusion,
    "plda-model": Plda,
    "projected-vectors": ProjectedVectors,
    "spectrogram": Spectrogram,
    "sum-rule": SumRule,
    "vectors": Vectors,
    "whitened-dtw": WhitenedDtw,
}

DEFAULT_METHODS = {
    Kind.TEXT: "idiolect",
    Kind.AUDIO: "passphrase",
    Kind.FEATURES: "passphrase",
    Kind.VECTOR: "vectors",
}


def get_stored_classes() -> dict[str, type]:
    """Return the classes that a model file may name, including any that a user added to METHODS."""
    return {name: cls for name, cls in METHODS.items() if isinstance(cls, type)} | COMPONENTS
