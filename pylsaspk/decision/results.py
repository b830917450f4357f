"""The results of `Models.identify` and `Models.verify`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from pylsaspk.core.batch import Batch


class Match(NamedTuple):
    """A speaker that `Models.identify` returns.

    Attributes:
        name: The enrolled speaker.
        score: The score of the test against that speaker.

    Examples:
        >>> import pylsaspk
        >>> name, score = pylsaspk.Match("ann", 2.5)
        >>> name
        'ann'
    """

    name: str
    score: float


class ReasonCode(StrEnum):
    """The outcome of `Models.verify`, for programs. Each member equals its lower-case name.

    Attributes:
        ACCEPTED: The score reaches the threshold.
        BELOW_THRESHOLD: The score does not reach the threshold.
        UNSCORABLE: The test is empty, silent or far too short, and scores -inf.
        DOMAIN_MISMATCH: The speaker's data or phrase is unlike that of the speakers who calibrate
            the threshold, so no threshold is known to be safe.

    Examples:
        >>> import pylsaspk
        >>> pylsaspk.ReasonCode.UNSCORABLE == "unscorable"
        True
    """

    ACCEPTED = "accepted"
    BELOW_THRESHOLD = "below_threshold"
    UNSCORABLE = "unscorable"
    DOMAIN_MISMATCH = "domain_mismatch"


@dataclass(frozen=True)
class Decision:
    """The result of `Models.verify`. It is true if the claim is accepted.

    Attributes:
        accepted: Whether `score` reaches `threshold`.
        score: The trial's score.
        threshold: The threshold that was applied to this trial.
        reason: A sentence for people. Its wording may change between releases.
        reason_code: The outcome, for programs.

    Examples:
        >>> import pylsaspk
        >>> models = pylsaspk.enroll({"ann": [[1.0, 0.0]]}, method="vectors")
        >>> decision = models.verify("ann", [0.0, 1.0], threshold=0.5)
        >>> bool(decision), str(decision.reason_code)
        (False, 'below_threshold')
    """

    accepted: bool
    score: float
    threshold: float
    reason: str
    reason_code: ReasonCode

    def __bool__(self) -> bool:
        return self.accepted

    def __str__(self) -> str:
        verdict = "accept" if self.accepted else "reject"
        return f"{verdict}: {self.reason} (score {self.score:.4g}, threshold {self.threshold:.4g})"


def format_rejection_hint(test: Batch, statistics: Batch, index: int, is_phrase: bool) -> str:
    """Compare a rejected test's quality with the enrollment `statistics` of speaker `index`."""
    length_ratio, audibility_ratio = (
        test[name][0] / (statistics[name][index] or np.nan)
        for name in ("length", "band_audibility")
    )
    is_noisy, is_short = audibility_ratio < 0.75, length_ratio < 0.5
    # Noise masks the ends of speech, and a cut removes the pauses in which noise is measured.
    if is_noisy and is_short:
        return "; the test has little clear speech, so it is too short or too noisy"
    if is_noisy:
        return "; the test is too noisy or too narrow in band, compared with the enrolment"
    if is_short:
        return "; the test is too short, at under half the length of the enrolment utterances"
    if length_ratio > 2 and is_phrase:
        return "; the test is too long, so a recording of the phrase alone may score higher"
    return ""
