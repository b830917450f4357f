"""The content of a forensic report, and its JSON form."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pylsaspk.core.atomic_write import write_atomically
from pylsaspk.decision.validation_trials import ValidationTrials
from pylsaspk.models.forensic.html_page import render_page


@dataclass(frozen=True)
class NgramEvidence:
    """One n-gram of the questioned text.

    Attributes:
        ngram: The tokens, joined by spaces. `<s>` and `</s>` mark the start and end of a line.
        weight: Its contribution to the score before cohort normalization.
        questioned_count: Its number of occurrences in the questioned text.
        known_count: That in the speaker's enrollment texts.
        background_count: That in the other speakers' background texts.
        spans: The (start, stop) offsets of its occurrences in the questioned text, in code points.
    """

    ngram: str
    weight: float
    questioned_count: int
    known_count: int
    background_count: int
    spans: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class SharedWord:
    """A word of the questioned and known texts that is in under half of the background texts.

    Attributes:
        word: The normalized word.
        questioned_count: Its number of occurrences in the questioned text.
        known_text_count: The number of known texts that contain it.
        background_text_count: The number of background texts that contain it.
    """

    word: str
    questioned_count: int
    known_text_count: int
    background_text_count: int


@dataclass(frozen=True)
class SampleSize:
    """The size of the questioned, known or background sample.

    Attributes:
        speaker_count: The number of speakers.
        text_count: The number of texts.
        token_count: The total number of tokens, which are words by default.
    """

    speaker_count: int
    text_count: int
    token_count: int


@dataclass(frozen=True)
class ForensicReport:
    """The evidence on whether one speaker produced a text. `build_forensic_report` returns it.

    Attributes:
        speaker: The name of the known speaker.
        item: The label of the questioned text, such as its file name.
        method: The name of the scoring method.
        version: The version of pylsaspk.
        models_fingerprint: `Models.fingerprint`.
        score: `Models.score`, or None if the trial is unscorable.
        likelihood_ratio: The ratio itself, for the same speaker against a different one. It is None
            if the trial is unscorable or the models have no calibration that applies to it.
        log10_lr: Its base-10 logarithm, or None.
        ln_lr: Its natural logarithm, as `Models.llr` returns it, or None.
        warnings: Why there is no likelihood ratio, or why it is biased.
        sample_sizes: The sizes of the samples "questioned", "known" and "background".
        ngrams_for: The n-grams with the largest positive weights, largest first.
        ngrams_against: Those with the most negative weights, most negative first.
        unlisted_weight: The total weight of all other n-grams.
        topic_penalty: The amount subtracted from the score for a shared topic before cohort
            normalization, or None if the models apply no such penalty.
        shared_words: The shared content words with the highest tf-idf weights, highest first.
        validation: The trials of the Tippett plot, or None if the models have no calibration.
        text: The questioned text.
    """

    speaker: str
    item: str
    method: str
    version: str
    models_fingerprint: str
    score: float | None
    likelihood_ratio: float | None
    log10_lr: float | None
    ln_lr: float | None
    warnings: tuple[str, ...]
    sample_sizes: dict[str, SampleSize]
    ngrams_for: tuple[NgramEvidence, ...] = field(repr=False)
    ngrams_against: tuple[NgramEvidence, ...] = field(repr=False)
    unlisted_weight: float
    topic_penalty: float | None
    shared_words: tuple[SharedWord, ...] = field(repr=False)
    validation: ValidationTrials | None = field(repr=False)
    text: str = field(repr=False)

    def to_json(self) -> str:
        """Serialize the report.

        Returns:
            One line of ASCII JSON: an object with the attributes as its keys.
        """
        return json.dumps(asdict(self), allow_nan=False)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page without scripts or external resources.

        Args:
            path: The output file. A new file is readable by its owner only.

        Raises:
            InputError: If `path` is not writable.
        """
        with write_atomically(Path(path), private=True) as stream:
            stream.write(render_page(asdict(self)).encode(errors="backslashreplace"))
