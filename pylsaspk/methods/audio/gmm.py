"""The method `gmm`: a universal background model (UBM) with MAP-adapted speaker means."""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels.acoustic import mixture
from pylsaspk.methods.audio import frames
from pylsaspk.methods.audio.chosen_words import restrict_to_words
from pylsaspk.methods.base import Method, SpeakerFeatures

#: The number of components is reduced until each has this many training frames.
MIN_FRAMES_PER_COMPONENT = 50
#: The background is subsampled to at most this many frames per component.
MAX_FRAMES_PER_COMPONENT = 500

CEPSTRA = Cepstra(
    frame_ms=25, coefficients=24, spectrum="mel", accelerations=False, endpoints="speech"
)


@dataclass(frozen=True)
class Gmm(Method):
    """Scores by the mean frame log likelihood ratio of the speaker's mixture to the UBM.

    `gmm` documents the options.
    """

    cepstra: Cepstra = CEPSTRA
    components: int = 64
    relevance: float = 4.0

    def __post_init__(self) -> None:
        if not 1 <= self.components <= mixture.MAX_COMPONENTS:
            raise InputError(
                f"components must be from 1 to {mixture.MAX_COMPONENTS}, got {self.components}"
            )
        if not 0 <= self.relevance < np.inf:
            raise InputError(f"relevance must be finite and non-negative, got {self.relevance}")

    @property
    def front_end(self) -> Cepstra:
        return self.cepstra

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        if background.is_enrollment_set and len(background) < 2:
            raise InputError(
                f"gmm requires at least 2 speakers to train its UBM, got {len(background)}; "
                "add a background or more speakers"
            )
        max_frames = MAX_FRAMES_PER_COMPONENT * self.components
        training_frames = frames.pool_frames(background.features["frames"], max_frames)
        scaler = frames.fit_scaler(training_frames)
        component_count = min(
            self.components, max(1, len(training_frames) // MIN_FRAMES_PER_COMPONENT)
        )
        ubm = mixture.train_mixture(
            frames.standardize_frames(training_frames, scaler), component_count, workers
        )
        return {**scaler, "mixture": ubm._asdict(), "quadratic": ubm.compute_quadratic_terms()}

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        ubm = mixture.Mixture(**state["mixture"])

        def adapt_to_speaker(speaker_index: int) -> Floats:
            training_frames = frames.standardize_frames(
                frames.pool_frames(frames.get_speaker_utterances(speakers, speaker_index)), state
            )
            return mixture.adapt_means(ubm, training_frames, self.relevance).compute_linear_terms()

        return Batch(
            linear=np.stack(threads.map_chunks(adapt_to_speaker, range(len(speakers)), workers))
        )

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        tests = frames.standardize_utterances(features["frames"], state)
        linear = mixture.Mixture(**state["mixture"]).compute_linear_terms()[None]
        rows = np.arange(len(tests))
        baseline = mixture.compute_mean_log_likelihoods(
            state["quadratic"], linear, tests, np.zeros_like(rows), rows, workers
        )
        return Batch(frames=tests, baseline=baseline)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        scores = mixture.compute_mean_log_likelihoods(
            state["quadratic"], models["linear"], tests["frames"], i, j, workers
        )
        scores -= tests["baseline"][j]
        return scores


def build_gmm(
    components: int = Gmm.components,
    relevance: float = Gmm.relevance,
    words: tuple[str, ...] = (),
    frequent_words: int = 0,
) -> Method:
    """Build the method `gmm`: a GMM-UBM system.

    Args:
        components: The number of diagonal Gaussians, from 1 to 4,096. It is reduced to one per 50
            background frames if the background is small.
        relevance: The MAP relevance factor: the weight of a UBM mean, in frames.
        words: If not empty, use only the frames of these words. Requires word timings.
        frequent_words: If positive, use the frames of the background's most frequent words, this
            many, in addition to `words`. Requires word timings.

    Returns:
        The method.

    Raises:
        InputError: If an option is out of range.
    """
    return restrict_to_words(Gmm(CEPSTRA, components, relevance), CEPSTRA, words, frequent_words)
