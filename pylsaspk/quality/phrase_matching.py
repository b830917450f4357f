"""Comparison of utterances by their phrase, from coarse MFCCs and without a fitted method."""

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Mask, Ragged
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.kernels import dtw
from pylsaspk.kernels.dtw.templates import align_speaker_utterances
from pylsaspk.quality.measures import MAX_COARSE_FRAMES

#: An utterance is an outlier if the distance to its nearest neighbor exceeds the median distance
#: among the speaker's other utterances by this factor.
OUTLIER_RATIO = 1.5
#: Two utterances cannot show which is the outlier, and among many, one outlier does little harm.
CHECKED_UTTERANCE_COUNTS = range(3, 17)


def find_outlier_utterances(speakers: SpeakerSet, workers: int | None) -> list[int]:
    """Return the rows that differ from their speaker's other utterances, such as a wrong word."""
    sequences, outlier_rows = speakers.quality["coarse_mfcc"], []
    is_phrase = _is_phrase(sequences)
    for count in CHECKED_UTTERANCE_COUNTS if is_phrase.any() else ():
        rows = speakers.offsets[:-1][speakers.utterance_counts == count, None] + np.arange(count)
        if not len(rows := rows[is_phrase[rows].all(axis=1)]):
            continue
        selected, (first, second) = sequences.take(rows.ravel()), np.triu_indices(count, 1)
        indices = np.arange(rows.size).reshape(rows.shape)
        i, j = indices[:, first].ravel(), indices[:, second].ravel()
        distances = dtw.pairs(selected, selected, i, j, normalize=True, workers=workers)
        distances = distances.reshape(len(rows), -1)
        for column in range(count):
            is_in_pair = (first == column) | (second == column)
            limits = OUTLIER_RATIO * np.median(distances[:, ~is_in_pair], axis=1)
            is_outlier = (distances[:, is_in_pair].min(axis=1) > limits) & (limits > 0)
            outlier_rows += rows[is_outlier, column].tolist()
    return outlier_rows


def count_same_phrase(query: SpeakerSet, reference: SpeakerSet, workers: int | None) -> Floats:
    """Estimate how many other people of `reference` say the phrase of each speaker of `query`.

    A null template is the phrase reversed, or rotated by half: the same sounds in another order. A
    reference template counts if it is nearer to the phrase than any is to the null template, which
    one is by chance. The result has shape (2, len(query)), a row for each null template, and is
    NaN if the utterances are not phrases.
    """
    templates = _build_phrase_templates(query, workers)
    references = templates if reference is query else _build_phrase_templates(reference, workers)
    if not (templates and references):
        return np.full((2, len(query)), np.nan)
    templates = [
        *templates,
        *(frames[::-1] for frames in templates),
        *(np.roll(frames, len(frames) // 2, axis=0) for frames in templates),
    ]
    distances = dtw.cdist(templates, references, metric="cosine", normalize=True, workers=workers)
    distances = distances.reshape(3, len(query), -1)
    distances[:, np.equal.outer(query.speaker_ids, reference.speaker_ids)] = np.inf
    counts: Floats = (distances[0] < distances[1:].min(axis=2, keepdims=True)).sum(axis=2)
    return counts


def _build_phrase_templates(speakers: SpeakerSet, workers: int | None) -> list[Floats]:
    """Return a voice-normalized template of each speaker, or none unless all have a phrase."""
    sequences, max_count = speakers.quality["coarse_mfcc"], CHECKED_UTTERANCE_COUNTS.start
    row_lists = [rows[:max_count] for rows in speakers.rows.filter_values(_is_phrase(sequences))]
    if not (row_lists and all(map(len, row_lists))):
        return []
    rows = Ragged.from_rows(row_lists)
    selected = sequences.take(rows.values)
    frames = selected.values - _broadcast_means(selected.values, selected.offsets)
    # Partial variance normalization: strong cepstra carry the phrase, and weak ones the voice.
    scale = _broadcast_means(frames**2, selected.offsets[rows.offsets]) ** 0.25
    normalized = Ragged(frames / np.where(scale > 0, scale, 1), selected.offsets)
    speaker_rows = Ragged(np.arange(len(selected)), rows.offsets)
    return list(align_speaker_utterances(normalized, speaker_rows, workers, metric="cosine")[1])


def _broadcast_means(frames: Floats, offsets: Indices) -> Floats:
    """Return, for each frame, the mean of the frames between the same two offsets."""
    lengths = np.diff(offsets)
    means: Floats = np.add.reduceat(frames, offsets[:-1]) / lengths[:, None].astype(frames.dtype)
    return means.repeat(lengths, axis=0)


def _is_phrase(sequences: Ragged) -> Mask:
    """A sequence of the maximum length is free speech, whose utterances need not agree."""
    return (sequences.lengths > 0) & (sequences.lengths < MAX_COARSE_FRAMES)
