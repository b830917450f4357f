"""The base class of the methods that compare a test with a speaker's averaged template."""

from dataclasses import dataclass

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels import dtw
from pylsaspk.kernels.acoustic.speech import EndpointRule
from pylsaspk.kernels.dtw.options import Band, DtwOptions, Metric, Step, validate_options
from pylsaspk.methods.audio import frames
from pylsaspk.methods.base import Method, SpeakerFeatures


@dataclass(frozen=True)
class TemplateMethod(Method):
    """Builds the features and templates of Clemins, Ewalt and Johnson. Subclasses define the score.

    The state holds ``weights``, the inverse variance of each feature over the enrollment and
    background frames. Models have the Ragged column ``template``, and tests have ``frames``.

    Attributes:
        metric: The local cost between two frames, as in `dtw.distance`.
        step: The DTW step pattern, as in `dtw.distance`.
        radius: The Sakoe-Chiba radius in frames, or None for no band.
        band: The shape of the band, as in `dtw.distance`.
        passes: 1 warps each utterance onto the one of median length and averages. A higher value
            runs that many iterations of DTW barycenter averaging.
        endpoints: The rule that selects frames: "peak", "floor", "speech" or "none".
    """

    metric: Metric = "euclidean"
    step: Step = "symmetric2"
    radius: int | None = None
    band: Band = "widened"
    passes: int = 1
    endpoints: EndpointRule = "peak"

    def __post_init__(self) -> None:
        validate_options(self.metric, self.step, self.radius, self.band)
        Cepstra(endpoints=self.endpoints)
        if self.passes < 1:
            raise InputError(f"passes must be at least 1, got {self.passes}")

    @property
    def front_end(self) -> Cepstra:
        return Cepstra(endpoints=self.endpoints)

    @property
    def text_dependent(self) -> bool:
        return True

    @property
    def fits_enrolled(self) -> bool:
        return True

    def get_dtw_options(self, weights: Floats | None) -> DtwOptions:
        """Return the keyword arguments for the DTW kernels, with per-feature `weights`."""
        return DtwOptions(
            metric=self.metric, step=self.step, radius=self.radius, band=self.band, weights=weights
        )

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        speaker_sets = [speakers for speakers in (background, enrolled) if speakers]
        training_frames = frames.pool_frames(
            utterance for speakers in speaker_sets for utterance in speakers.features["frames"]
        )
        return {"weights": frames.fit_scaler(training_frames)["deviation"] ** -2}

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        options = self.get_dtw_options(state["weights"])

        def build_template(speaker_index: int) -> Floats:
            utterances = frames.get_speaker_utterances(speakers, speaker_index)
            return dtw.template(utterances, passes=self.passes, **options)

        return Batch(
            template=Ragged.from_rows(
                threads.map_chunks(build_template, range(len(speakers)), workers)
            )
        )
