"""The method `passphrase`."""

from pathlib import Path

from pylsaspk.features.onnx_extractor import Preprocessing
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.kernels.acoustic.speech import EndpointRule
from pylsaspk.methods.audio.embedding import build_embedding
from pylsaspk.methods.audio.phrase_embedding import PhraseEmbeddingFusion
from pylsaspk.methods.audio.whitened_dtw import WhitenedDtw
from pylsaspk.methods.base import Method
from pylsaspk.methods.cohort import Cohort

MAX_COHORT_SIZE = 1000
#: Moves cepstral resolution from the low bands, which follow the pitch and the vocal effort, to the
#: higher formants, which vary less for one speaker.
WARP_EXPONENT = 1.5


def build_passphrase(
    coefficients: int = 20,
    endpoints: EndpointRule = "floor",
    cohort_top_k: int = 5,
    embedding_model: str | Path | None = None,
    embedding_preprocessing: Preprocessing = "auto",
) -> Cohort:
    """Score by subsequence DTW of whitened cepstra, minus the mean of the best cohort scores.

    Args:
        coefficients: The number of mel cepstra in a frame. Fewer favor the phrase, more the voice.
        endpoints: How the phrase is cut out of its recording: "floor", "peak" or "none".
        cohort_top_k: The number of highest background scores in the T-norm mean.
        embedding_model: An ONNX speaker model to fuse with, as for the method `embedding`.
        embedding_preprocessing: The toolkit whose filterbank settings that model expects.
    """
    front_end = Spectrogram(coefficients, endpoints, WARP_EXPONENT)
    phrase = WhitenedDtw(front_end, search=True, weights_by_noise=True)
    method: Method = phrase
    if embedding_model is not None:
        embedding = build_embedding(embedding_model, embedding_preprocessing)
        method = PhraseEmbeddingFusion(phrase, embedding)
    return Cohort(method, "t", top=cohort_top_k, scaled=False, size=MAX_COHORT_SIZE)
