"""The computation of a forensic report from the models and a questioned text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.scorer import MethodScorer, Scorer
from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.core.arrays import Array
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, suppress_warnings
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.core.utterances import Text
from pylsaspk.core.version import __version__
from pylsaspk.decision.calibration import CalibrationError
from pylsaspk.decision.results import ReasonCode
from pylsaspk.decision.validation_trials import run_validation_trials
from pylsaspk.features.idiolect_ngrams import IdiolectNgrams
from pylsaspk.features.ngram_spans import join_tokens, locate_ngrams, locate_tokens
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.files.sources import Source, describe_source
from pylsaspk.kernels import ngrams
from pylsaspk.methods.text.explanations import TextExplanation
from pylsaspk.methods.text.idiolect import TOPIC_PENALTY_LABEL
from pylsaspk.models.feature_pipeline import LoadedSource
from pylsaspk.models.forensic.report import ForensicReport, NgramEvidence, SampleSize, SharedWord
from pylsaspk.models.models import Models


def build_forensic_report(
    models: Models, name: str, item: Source, *, top: int = 20, workers: int | None = None
) -> ForensicReport:
    """Compute the likelihood ratio of one questioned text, with the evidence behind it.

    Args:
        models: Models of a text method.
        name: The enrolled speaker, whose enrollment texts are the known texts.
        item: The questioned text.
        top: The maximum number of n-grams of each sign, and of shared words, to list.
        workers: The number of threads, or None for one per core.

    Returns:
        The report. If it has no likelihood ratio, its `warnings` give the reason.

    Raises:
        InputError: If the method does not count n-grams, `name` is not enrolled, `item` is not a
            readable text, or `top` is below 1.

    Examples:
        >>> import pylsaspk
        >>> from pylsaspk.models.forensic.analysis import build_forensic_report
        >>> speakers = {"ann": ["you know, it was fine, you know"], "bo": ["I mean, it was fine"]}
        >>> models = pylsaspk.enroll(speakers, method="bigram")
        >>> report = build_forensic_report(models, "ann", "It rained, you know.")
        >>> evidence = report.ngrams_for[0]
        >>> evidence.ngram, evidence.known_count, evidence.background_count, evidence.spans
        ('you know', 2, 0, ((11, 19),))
        >>> report.save_html("case.html")
    """
    models = Models(snapshot := models.snapshot)  # Unaffected by changes in other threads.
    if not isinstance(front_end := models.pipeline.front_end, Ngrams | IdiolectNgrams):
        raise InputError(
            f"a forensic report requires the method idiolect, lsa or bigram, got {models.method}"
        )
    if top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    known, background = _select_samples(snapshot, name)
    label = describe_source(item, "the questioned text")
    text = cast(Text, models.pipeline.read_item(item, label))
    source = cast(Source, LoadedSource(text))  # A pipe can be read only once.
    features, quality = models.pipeline.extract_item(source)
    with suppress_warnings():
        score = models.score(name, source)
        try:
            validation = run_validation_trials(snapshot, workers)
        except CalibrationError as error:
            validation, llr, warnings = None, None, [f"There is no likelihood ratio: {error}."]
        else:
            llr, warnings = _compute_llr(models, name, source)
    for sample_name, sample in ("known", known), ("background", background):
        if quality["digest"].item() in sample.quality["digest"].tolist():
            warnings.append(
                f"The questioned text is one of the {sample_name} texts, so the result is biased."
            )

    explanation = cast(TextExplanation, models.explain(name, source))
    weights = dict(explanation.in_favour + explanation.against)
    topic_penalty = abs(weights.pop(TOPIC_PENALTY_LABEL, 0.0))
    listed = [ngram for ngram, weight in weights.items() if weight > 0][:top]
    listed += [ngram for ngram, weight in weights.items() if weight < 0][:top]
    lines, key_to_ngram = locate_tokens(front_end, text), front_end.decode_keys(text)
    spans = locate_ngrams(front_end, lines, set(listed))
    questioned_counts, known_counts, background_counts = (
        _sum_counts(key_to_ngram, batch["keys"].values, batch["counts"].values)
        for batch in (features, known.features, background.features)
    )
    evidence = [
        NgramEvidence(
            ngram,
            weights.pop(ngram),
            questioned_counts[ngram],
            known_counts[ngram],
            background_counts[ngram],
            tuple(spans[ngram]),
        )
        for ngram in listed
    ]
    words = [token.text for line in lines for token in line]
    return ForensicReport(
        speaker=name,
        item=label,
        method=models.method,
        version=__version__,
        models_fingerprint=models.fingerprint,
        score=score if score > -math.inf else None,
        likelihood_ratio=None if llr is None else math.exp(llr),
        log10_lr=None if llr is None else llr / math.log(10),
        ln_lr=llr,
        warnings=tuple(warnings),
        sample_sizes={
            "questioned": _measure_sample(1, quality),
            "known": _measure_sample(1, known.quality),
            "background": _measure_sample(len(set(background.speaker_ids)), background.quality),
        },
        ngrams_for=tuple(entry for entry in evidence if entry.weight > 0),
        ngrams_against=tuple(entry for entry in evidence if entry.weight < 0),
        unlisted_weight=math.fsum(weights.values()),
        topic_penalty=topic_penalty if _has_topic_model(snapshot.backend.scorer) else None,
        shared_words=tuple(_find_shared_words(words, known, background)[:top]),
        validation=validation,
        text=join_tokens(text),
    )


def _select_samples(snapshot: Snapshot, name: str) -> tuple[SpeakerSet, SpeakerSet]:
    """Return the speaker `name`, and the background without that person."""
    known, background = snapshot.table.take_speakers([name]).speakers, snapshot.backend.background
    if not len(known.quality):
        raise InputError(f"the model file stores no n-gram counts of {name!r}; enrol them again")
    is_other = np.array([id_ != known.speaker_ids[0] for id_ in background.speaker_ids], bool)
    is_other &= np.arange(len(background)) != background.find_speaker_indices(known)
    return known, background.take(np.flatnonzero(is_other))


def _compute_llr(models: Models, name: str, source: Source) -> tuple[float | None, list[str]]:
    """Return the natural-log likelihood ratio, or None and a warning with the reason."""
    if llr := models.llr(name, source):
        return llr, []
    # `llr` returns exactly 0 for a trial that the calibration does not apply to.
    decision, reason = models.verify(name, source, far=0.5), "the calibration does not apply"
    if decision.reason_code in (ReasonCode.UNSCORABLE, ReasonCode.DOMAIN_MISMATCH):
        reason = decision.reason
    return None, [f"There is no likelihood ratio: {reason}."]


def _sum_counts(key_to_ngram: Mapping[int, str], keys: Array, counts: Array) -> Counter[str]:
    """Return the total of `counts` for each n-gram. Several keys may decode to one n-gram."""
    vocabulary = np.array(sorted(key_to_ngram), np.uint64)
    indices = ngrams.locate_keys(keys, vocabulary)
    key_totals = np.bincount(indices[indices >= 0], counts[indices >= 0], len(vocabulary))
    totals = Counter[str]()
    for key, total in zip(vocabulary.tolist(), key_totals.tolist(), strict=True):
        totals[key_to_ngram[key]] += int(total)
    return totals


def _find_shared_words(
    words: Sequence[str], known: SpeakerSet, background: SpeakerSet
) -> list[SharedWord]:
    """Return the content words that are in a known text, in descending order of tf-idf."""
    key_to_word = Ngrams((1, 1), boundaries=False).decode_keys(tuple(words))
    known_frequencies, background_frequencies = (
        _sum_counts(key_to_word, keys, np.ones(len(keys)))
        for keys in (known.words.values, background.words.values)
    )
    text_count = len(background.quality)
    shared_words = [
        SharedWord(word, count, known_frequencies[word], background_frequencies[word])
        for word, count in sorted(Counter(words).items())
        if known_frequencies[word] and 2 * background_frequencies[word] < text_count
    ]

    def compute_tf_idf(entry: SharedWord) -> float:
        idf = math.log((text_count + 1) / (entry.background_text_count + 1))
        return math.log1p(entry.questioned_count) * idf

    return sorted(shared_words, key=compute_tf_idf, reverse=True)


def _measure_sample(speaker_count: int, quality: Batch) -> SampleSize:
    # `length` is capped for repetitive texts, and format 1 has no word counts.
    token_counts = np.maximum(ngrams.sum_rows(quality["word_counts"]), quality["length"])
    return SampleSize(speaker_count, len(quality), int(token_counts.sum()))


def _has_topic_model(scorer: Scorer) -> bool:
    while isinstance(scorer, NormalizedScorer):
        scorer = scorer.inner
    return isinstance(scorer, MethodScorer) and "topic" in scorer.state
