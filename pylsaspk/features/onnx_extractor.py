"""Speaker embeddings from an ONNX network whose input is Kaldi filterbanks."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.files.audio import MAX_RATE, MIN_RATE, resample_recording
from pylsaspk.files.onnx_models import ModelFile, import_onnx_dependency
from pylsaspk.kernels.acoustic.fbank import WindowType, compute_fbank

#: The toolkit whose filterbank settings a model expects. "auto" infers it from the ONNX file.
type Preprocessing = Literal["auto", "wespeaker", "3d-speaker"]

#: Each toolkit's window, and the sample value that it uses for full scale.
FBANK_SETTINGS: dict[str, tuple[WindowType, float]] = {
    "wespeaker": ("hamming", 32768.0),
    "3d-speaker": ("povey", 1.0),
}
DEFAULT_RATE, DEFAULT_BAND_COUNT = 16_000, 80
#: Shorter input is repeated to this length. Statistics pooling needs at least two frames after the
#: network's downsampling, which is by 8 in a ResNet.
MIN_SEGMENT_FRAMES = 16
#: Longer input is split into equal segments, which bounds the network's memory use.
MAX_SEGMENT_FRAMES = 6000
#: Audio kept before the first speech frame and after the last.
SPEECH_MARGIN_SECONDS = 0.1

_ENDPOINTER = Cepstra(frame_ms=25, coefficients=1, energy=False, deltas=False, endpoints="floor")


class OnnxExtractor:
    """An ONNX Runtime session with the preprocessing that its model expects.

    Each call runs one utterance on the calling thread. An embedding is therefore independent of
    other utterances and of the thread count, which it would not be in a padded batch.

    Attributes:
        rate: The sample rate that the model expects, in Hz.
        band_count: The number of mel bands that it expects.
        dimension: The length of an embedding.
        toolkit: The inferred `Preprocessing`.
    """

    def __init__(self, model_file: ModelFile) -> None:
        onnxruntime = import_onnx_dependency("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Errors are raised, so they need not be logged too.
        self._label = f"embedding_model {model_file.location!r}"
        try:
            self._session = onnxruntime.InferenceSession(
                model_file.path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors derive directly from Exception.
            raise InputError(f"{self._label} is not a valid ONNX model: {error}") from error
        inputs = self._session.get_inputs()
        input_shapes = {node.name: node.shape for node in inputs}
        if len(inputs) != 1 or len(inputs[0].shape) != 3 or isinstance(inputs[0].shape[1], int):
            raise InputError(
                f"{self._label} must have one input of shape (batch, frames, bands) with a "
                f"variable frame count, got {input_shapes}"
            )
        self._input_name, band_count = inputs[0].name, inputs[0].shape[2]
        self.band_count: int = band_count if isinstance(band_count, int) else DEFAULT_BAND_COUNT
        metadata = self._session.get_modelmeta()
        properties = metadata.custom_metadata_map  # Set in the exports of sherpa-onnx.
        rate = properties.get("sample_rate", str(DEFAULT_RATE))
        if not (rate.isdecimal() and MIN_RATE <= int(rate) <= MAX_RATE):
            raise InputError(
                f"{self._label} has the sample_rate {rate!r} in its metadata; expected an integer "
                f"from {MIN_RATE} to {MAX_RATE}"
            )
        self.rate = int(rate)
        is_wespeaker_export = (self._input_name, metadata.producer_name) == ("feats", "pytorch")
        default_toolkit = "wespeaker" if is_wespeaker_export else "3d-speaker"
        self.toolkit: str = properties.get("framework", default_toolkit)
        probe = np.random.default_rng(0).normal(size=(MIN_SEGMENT_FRAMES, self.band_count))
        self.dimension = len(self._run_network(probe))

    def compute_embedding(self, recording: Recording, preprocessing: Preprocessing) -> Floats:
        """Return the float32 embedding of the speech in `recording`.

        A signal whose filterbanks do not change over time, such as silence, gives a zero vector.
        """
        toolkit = self.toolkit if preprocessing == "auto" else preprocessing
        if toolkit not in FBANK_SETTINGS:
            raise InputError(
                f"{self._label} is from the toolkit {toolkit!r}; the supported ones are "
                f"{' and '.join(FBANK_SETTINGS)}"
            )
        window_type, full_scale = FBANK_SETTINGS[toolkit]
        samples = crop_speech(recording, self.rate) * full_scale
        fbank = compute_fbank(samples, self.rate, self.band_count, window_type)
        if (fbank == fbank[0]).all():
            return np.zeros(self.dimension, np.float32)
        fbank -= fbank.mean(axis=0)
        fbank = np.resize(fbank, (max(len(fbank), MIN_SEGMENT_FRAMES), self.band_count))
        segments = np.array_split(fbank, math.ceil(len(fbank) / MAX_SEGMENT_FRAMES))
        embedding: Floats = np.mean([self._run_network(segment) for segment in segments], axis=0)
        return embedding

    def _run_network(self, fbank: Floats) -> Floats:
        threads.raise_if_cancelled()
        try:
            outputs = self._session.run(None, {self._input_name: fbank[None].astype(np.float32)})
        except Exception as error:
            raise InputError(
                f"{self._label} failed on filterbanks of shape {fbank.shape}: {error}"
            ) from error
        shapes = [np.shape(output) for output in outputs]
        if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][0] != 1:
            raise InputError(
                f"{self._label} must have one output of shape (batch, dimension), got {shapes}"
            )
        embedding: Floats = outputs[0][0].astype(np.float32)
        if not np.isfinite(embedding).all():
            raise InputError(
                f"{self._label} returned NaN or infinity for filterbanks of shape {fbank.shape}"
            )
        return embedding


@lru_cache(maxsize=4)
def load_extractor(model_file: ModelFile) -> OnnxExtractor:
    """Return the extractor for `model_file`. Sessions are thread-safe, so all callers share one."""
    return OnnxExtractor(model_file)


def crop_speech(recording: Recording, rate: int) -> Floats:
    """Return the span from the first speech frame to the last, with margins, resampled to `rate`.

    The span is peak-normalized, so that an embedding does not depend on the gain even though
    Kaldi's energy floor is absolute.
    """
    samples = np.trim_zeros(recording.samples).astype(np.float64)
    if not len(samples):
        return samples
    frame_times = _ENDPOINTER.compute_frame_times(Recording(samples, recording.rate))
    margin = SPEECH_MARGIN_SECONDS + _ENDPOINTER.frame_ms / 2000
    start = max(0, round((frame_times[0] - margin) * recording.rate))
    span = samples[start : round((frame_times[-1] + margin) * recording.rate)]
    return resample_recording(
        Recording(span / (np.abs(span).max() or 1.0), recording.rate), rate
    ).samples
