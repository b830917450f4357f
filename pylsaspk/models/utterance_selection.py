"""The choice and order of each speaker's utterances, which depend on their content alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pylsaspk.core.arrays import Indices, Ragged, compute_offsets
from pylsaspk.core.errors import InputError, format_names, warn_user
from pylsaspk.core.speakers import SpeakerSet
from pylsaspk.core.utterances import Kind
from pylsaspk.files.sources import Source, describe_source, list_sources
from pylsaspk.models.feature_pipeline import FeaturePipeline, get_utterance_id
from pylsaspk.models.manifest import Manifest, format_labels
from pylsaspk.quality.phrase_matching import find_outlier_utterances

#: The limit on the speech in one utterance of a phrase. DTW is quadratic in the length.
MAX_PHRASE_SECONDS = 120


def read_speakers(
    manifest: Manifest,
    pipeline: FeaturePipeline,
    workers: int | None,
    is_enrollment: bool,
    stored: SpeakerSet | None = None,
) -> SpeakerSet:
    """Read a manifest, add the `stored` utterances of the same speakers, and select among all.

    An upsampled recording is left out if its speaker has one at the full rate. The others are
    ordered by content, so that not even rounding depends on the order in which they came.
    """
    speakers, source_indices = manifest.read_speakers(pipeline, workers, is_enrollment)
    speaker_indices, count = speakers.rows.row_indices, len(speakers)
    stored_ids: list[str] = []
    if stored is not None:
        stored_pairs = zip(stored.rows.row_indices, stored.quality["digest"], strict=True)
        if not set(stored_pairs).isdisjoint(
            zip(speaker_indices, speakers.quality["digest"], strict=True)
        ):
            raise InputError("one of those items is enrolled already; give only the new ones")
        stored_ids = [id_ for ids in stored.utterance_ids for id_ in ids]
        speaker_indices = np.append(speaker_indices, stored.rows.row_indices)
        speakers = SpeakerSet.concatenate(
            [replace(speakers, speaker_ids=stored.speaker_ids), stored]
        )

    def get_label(row: int) -> str:
        is_new = row < len(source_indices)
        return (
            manifest.get_label(source_indices[row])
            if is_new
            else stored_ids[row - len(source_indices)]
        )

    quality, is_upsampled = speakers.quality, speakers.quality["is_upsampled"]
    has_full_rate = np.bincount(speaker_indices[~is_upsampled], minlength=count) > 0
    is_dropped = is_upsampled & has_full_rate[speaker_indices]
    for action, is_affected in ("left out", is_dropped), ("upsampled", is_upsampled & ~is_dropped):
        _warn_of_rows(
            f"{action} {is_affected.sum():,} of {len(quality):,} items of a lower sample rate than "
            f"the models' {pipeline.spec.rate} Hz",
            np.flatnonzero(is_affected),
            get_label,
        )
    order = np.lexsort((quality["digest"], quality["length"], speaker_indices))
    order = order[~is_dropped[order]]
    if not np.array_equal(order, np.arange(len(quality))) or stored is not None:
        offsets = compute_offsets(np.bincount(speaker_indices[order], minlength=count))
        speakers = speakers.take_utterances(Ragged(order, offsets))
    if is_enrollment:
        outlier_rows = np.sort(order[find_outlier_utterances(speakers, workers)])
        message = (
            "each of these utterances differs from its speaker's others by DTW distance, and may "
            "contain another phrase or speaker"
        )
        _warn_of_rows(message, outlier_rows, get_label)
    return speakers


def drop_utterances(
    speaker: SpeakerSet, items: Sequence[Source], pipeline: FeaturePipeline
) -> SpeakerSet:
    """Return one speaker without `items`, each given by its utterance id or as the item itself."""
    (name,), (ids,), quality = speaker.names, speaker.utterance_ids, speaker.quality
    is_kept = np.ones(len(ids), bool)
    remaining_ids = list(ids)
    for item in list_sources(items, pipeline.spec.kind == Kind.VECTOR):
        cause = f"{describe_source(item)} is not among the items of {name!r}: {format_names(ids)}"
        if isinstance(item, str) and (item in ids or pipeline.spec.kind != Kind.TEXT):
            id_, is_match = item, np.equal(ids, item) & quality["has_id"]
            if item in ids:
                cause = f"{name!r} was enrolled by an earlier release; give the item, not its id"
        else:
            (digest,) = pipeline.extract_item(item)[1]["digest"].tolist()
            id_, is_match = get_utterance_id(item, digest), quality["digest"] == digest
        if not is_match.any():
            raise InputError(cause)
        is_kept &= ~is_match
        remaining_ids = [other for other in remaining_ids if other != id_]
    if not is_kept.any():
        raise InputError(f"{name!r} would have no items left; remove the speaker instead")
    speaker = speaker.take_utterances(speaker.rows.filter_values(is_kept))
    if quality["has_id"].all():
        return speaker
    # The ids of a migrated speaker do not follow the rows. If the removed ones cannot be told from
    # the items, digests replace them all.
    if len(remaining_ids) != is_kept.sum():
        remaining_ids = [get_utterance_id("", x) for x in speaker.quality["digest"].tolist()]
    return replace(speaker, utterance_ids=(tuple(remaining_ids),))


def validate_phrase_lengths(speakers: SpeakerSet, kind: Kind) -> None:
    lengths = speakers.quality["length"]
    if kind == Kind.AUDIO and lengths.max(initial=0) > MAX_PHRASE_SECONDS:
        raise InputError(
            f"{speakers.names[speakers.rows.row_indices[lengths.argmax()]]!r} has an item with "
            f"{lengths.max():.0f} s of speech, but a phrase may last {MAX_PHRASE_SECONDS} s at "
            "most; for free speech, use the method gmm"
        )


def _warn_of_rows(message: str, rows: Indices, get_label: Callable[[int], str]) -> None:
    if len(rows):
        warn_user(f"{message}: {format_labels(list(map(get_label, rows.tolist())))}")
