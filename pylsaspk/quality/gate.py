"""The quality gate, which marks trials with too little content as unscorable.

Some distances shrink toward a perfect match as a test gets shorter or emptier. Other non-speech
input is scored, and the threshold rejects it.
"""

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Mask
from pylsaspk.core.batch import Batch
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.core.utterances import Kind
from pylsaspk.kernels import ngrams

#: A test needs this fraction of the speaker's median utterance length, clipped to a lower and an
#: upper limit in words, seconds or frames. The lower limit never exceeds half of that length.
MIN_LENGTH = {
    Kind.TEXT: (0.025, 0.0, 10.0),
    Kind.AUDIO: (0.15, 0.125, 0.5),
    Kind.FEATURES: (0.15, 12.5, 50.0),
    Kind.VECTOR: (0.0, 0.0, 0.0),
}
EMPTY_REASONS = {
    Kind.TEXT: "it is empty of words",
    Kind.AUDIO: "it is silent, or holds only clicks",
    Kind.FEATURES: "it is silent, as all its frames are equal",
    Kind.VECTOR: "it is all zeros, which suggests a failed extraction",
}


def compute_enrollment_statistics(speakers: SpeakerSet) -> Batch:
    """Return each speaker's median ``length`` and ``band_audibility``, and their ``words``."""
    medians = {name: speakers.compute_medians(name) for name in ("length", "band_audibility")}
    return Batch(**medians, words=speakers.words)


def prepare_tests(quality: Batch, vocabulary: Array) -> Batch:
    """Keep the quality measures that the gate and the decision stage use.

    ``oov_words`` holds the words of a text that has none in the background's `vocabulary`, since
    the claimed speaker may still have used one.
    """
    words = quality["words"]
    if len(words.values):
        has_known_word = np.full(len(words), not len(vocabulary))
        has_known_word[words.row_indices[ngrams.locate_keys(words.values, vocabulary) >= 0]] = True
        words = words.filter_values(~has_known_word[words.row_indices])
    columns = quality.columns
    return Batch(
        length=columns["length"],
        duration=columns["duration"],
        band_audibility=columns["band_audibility"],
        digest=columns["digest"],
        oov_words=words,
    )


def find_unscorable(kind: Kind, statistics: Batch, tests: Batch, i: Indices, j: Indices) -> Indices:
    """Return each ``k`` for which speaker ``i[k]`` and test ``j[k]`` fail the quality check."""
    needs_check = tests["length"] <= MIN_LENGTH[kind][2]
    if len(tests["oov_words"].values):
        needs_check |= tests["oov_words"].lengths > 0
    if not np.count_nonzero(needs_check):
        return i[:0]
    trials = np.flatnonzero(needs_check[j])
    failures = _check_trials(kind, statistics, tests, i[trials], j[trials])
    return trials[np.any(list(failures.values()), axis=0)]


def get_unscorable_reason(kind: Kind, statistics: Batch, test: Batch, speaker_index: int) -> str:
    """Return why one test scores -inf against one speaker."""
    failures = _check_trials(kind, statistics, test, np.array([speaker_index]), np.array([0]))
    reasons = (reason for reason, (has_failed,) in failures.items() if has_failed)
    return next(reasons, "it cannot be aligned or compared with the model")


def _check_trials(
    kind: Kind, statistics: Batch, tests: Batch, i: Indices, j: Indices
) -> dict[str, Mask]:
    oov_words, lengths = tests["oov_words"], tests["length"][j]
    is_unknown = oov_words.lengths[j] > 0
    for trial in np.flatnonzero(is_unknown):
        indices = ngrams.locate_keys(statistics["words"][i[trial]], oov_words[j[trial]])
        is_unknown[trial] = (indices < 0).all()
    fraction, lower_limit, upper_limit = MIN_LENGTH[kind]
    median_lengths: Floats = statistics["length"][i]
    lower_limits = np.minimum(median_lengths / 2, lower_limit)
    min_lengths = np.clip(fraction * median_lengths, lower_limits, upper_limit)
    # Noise masks the weaker parts of speech, so a noisy test may hold more than was detected.
    audibility = np.maximum(tests["band_audibility"][j], 1e-6)
    masking_factors = np.fmax(statistics["band_audibility"][i] / audibility, 1)
    is_short = np.fmin(lengths * masking_factors, tests["duration"][j]) < min_lengths
    return {
        EMPTY_REASONS[kind]: lengths == 0,
        "all its words are unknown to the model": is_unknown,
        "it is far too short compared with the enrolment utterances": is_short,
    }
