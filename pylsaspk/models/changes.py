"""The one function that derives a snapshot from another, for enroll, add, update and remove."""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from pylsaspk.backend.backend import Backend
from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.backend.speaker_table import EnrolledSpeakers, SpeakerTable
from pylsaspk.core import progress
from pylsaspk.core.arrays import Array, Indices
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError, format_names, suppress_warnings, warn_user
from pylsaspk.core.speakers import NOT_IN_BACKGROUND, SpeakerFeatures, SpeakerSet
from pylsaspk.models.utterance_selection import validate_phrase_lengths
from pylsaspk.quality.gate import compute_enrollment_statistics
from pylsaspk.quality.measures import hash_strings

#: Without a background, the method is refitted once the speakers outside the fit exceed this
#: fraction of those in it. The amortized cost of adding a speaker is then constant.
MAX_UNFITTED_FRACTION = 1 / 128


def apply_change(
    snapshot: Snapshot,
    workers: int | None,
    speakers: SpeakerSet | None = None,
    removed_names: Collection[str] = (),
    iter_background_chunks: Callable[[], Iterator[SpeakerFeatures]] | None = None,
) -> Snapshot:
    """Return the snapshot with `speakers` added or replaced, and with `removed_names` erased.

    The back end is fitted if it has no state, if it was fitted on data that this changes, or if it
    has no background and the enrolled speakers have outgrown it.
    """
    backend, table = snapshot.backend, snapshot.table
    names = () if speakers is None else speakers.names
    if speakers is not None and backend.config.text_dependent:
        validate_phrase_lengths(speakers, backend.input_spec.kind)
    if removed_names:
        backend, table = _erase_speakers(backend, table, removed_names)
    is_stale = backend is not snapshot.backend or backend.state is None
    is_stale |= not backend.fitted_names.isdisjoint([*names, *removed_names])
    if speakers is not None:
        # The models are placeholders until `_enroll_speakers` has run.
        added = EnrolledSpeakers(
            speakers, _make_placeholders(len(speakers)), compute_enrollment_statistics(speakers)
        )
        if not (is_stale or _is_outgrown(snapshot, sum(name not in table for name in names))):
            added = replace(added, models=_enroll_speakers(backend, speakers, workers))
            return replace(snapshot, table=_upsert_speakers(table, added))
    elif not is_stale:
        return replace(snapshot, table=table)
    previous_models = table.merge_segments().models if len(table) else None
    if speakers is not None:
        table = _upsert_speakers(_replace_models(table, _make_placeholders(len(table))), added)
    is_first_fit = backend.state is None and not backend.error
    try:
        with nullcontext() if is_first_fit else suppress_warnings():
            backend, table = _refit(
                backend, table, previous_models, workers, iter_background_chunks
            )
    except InputError as error:
        if isinstance(error, _MissingUtterancesError) or not (removed_names or backend.error):
            raise
        warn_user(f"too few speakers are left to score with: {error}")
        backend = replace(backend, state=None, error=str(error), fitted_names=frozenset())
        table = _replace_models(table, _make_placeholders(len(table)))
        if backend.is_enrollment_set:
            backend = replace(backend, background=backend.background.take(np.arange(0)))
    if snapshot.backend.state is not None and backend.state is not None:
        before, after = (x.scorer.count_normalizations() for x in (snapshot.backend, backend))
        if before != after:
            warn_user(
                f"score normalisation is now {'on' if after > before else 'off'}, as the cohort's "
                "size has changed; scores are on another scale, so set any fixed threshold anew"
            )
    scores = snapshot.development_scores
    if scores and backend.fingerprint != snapshot.backend.fingerprint:
        if not scores.is_lower_bound:
            warn_user(
                "the method was refitted, so the calibration is dropped; call calibrate again"
            )
        scores = None
    return Snapshot(backend, table, scores)


def find_background_indices(speakers: SpeakerSet, background: SpeakerSet, role: str) -> Indices:
    """Return each speaker's index in a background or cohort, and warn of those that are in it."""
    indices = background.find_speaker_indices(speakers)
    member_indices = np.flatnonzero(indices != NOT_IN_BACKGROUND).tolist()
    if names := [speakers.names[index] for index in member_indices]:
        warn_user(
            f"the {role} holds the enrolled speaker {format_names(names)}, or their utterances; "
            "take them out of it"
        )
    return indices


class _MissingUtterancesError(InputError):
    pass


def _is_outgrown(snapshot: Snapshot, added_count: int) -> bool:
    backend, table, scores = snapshot.backend, snapshot.table, snapshot.development_scores
    # A new fit would invalidate a development key.
    if not backend.is_enrollment_set or (scores and not scores.is_lower_bound):
        return False
    if len(table) + added_count <= (1 + MAX_UNFITTED_FRACTION) * len(backend.background):
        return False
    return all(segment.speakers.utterance_counts.all() for segment in table.segments)


def _make_placeholders(count: int) -> Batch:
    return Batch(placeholder=np.zeros(count, bool))


def _replace_models(table: SpeakerTable, models: Batch) -> SpeakerTable:
    return SpeakerTable(replace(table.merge_segments(), models=models)) if len(table) else table


def _enroll_speakers(backend: Backend, speakers: SpeakerSet, workers: int | None) -> Batch:
    indices = find_background_indices(speakers, backend.background, "background")
    with progress.track_progress("Enrolling"):
        return backend.scorer.enroll(speakers.get_features(indices), workers)


def _upsert_speakers(table: SpeakerTable, added: EnrolledSpeakers) -> SpeakerTable:
    """Append the `added` speakers or, if they are in the table, replace them."""
    if added.speakers.names[0] not in table:
        return table.append(added)
    enrolled, rows = table.merge_segments(), np.arange(len(table))
    rows[[enrolled.speakers.index[name] for name in added.speakers.names]] = len(table) + np.arange(
        len(added)
    )
    return SpeakerTable(EnrolledSpeakers.concatenate([enrolled, added]).take(rows))


def _refit(
    backend: Backend,
    table: SpeakerTable,
    previous_models: Batch | None,
    workers: int | None,
    iter_background_chunks: Callable[[], Iterator[SpeakerFeatures]] | None,
) -> tuple[Backend, SpeakerTable]:
    """Fit and enroll as from scratch. A format-1 template, which has no utterances, is kept."""
    if not len(table):
        if backend.is_enrollment_set:
            raise InputError("add some")
        backend = replace(backend, fitted_names=frozenset())
        return backend.fit(None, workers, iter_background_chunks), table
    speakers = table.merge_segments().speakers
    indices = np.flatnonzero(speakers.utterance_counts)
    kept_names = [speakers.names[k] for k in np.flatnonzero(speakers.utterance_counts == 0)]
    can_keep = backend.config.fits_enrolled and (len(indices) or not backend.is_enrollment_set)
    if kept_names and not can_keep:
        raise _MissingUtterancesError(
            "that requires a new fit, but this file came from format 1, which lacks the items of "
            f"{format_names(kept_names)}; remove them too, and add them again"
        )
    # Sorting by name makes the fit independent of the order in which the speakers were added.
    indices = np.array(sorted(indices.tolist(), key=speakers.names.__getitem__), np.int64)
    is_identity = np.array_equal(indices, np.arange(len(speakers)))
    fitted = speakers if is_identity else speakers.take(indices)
    uses_enrolled = backend.is_enrollment_set or backend.config.fits_enrolled
    backend = replace(backend, fitted_names=frozenset(speakers.names if uses_enrolled else ()))
    if backend.is_enrollment_set:
        backend, features = (
            replace(backend, background=fitted),
            fitted.get_features().as_background(),
        )
    else:
        features = fitted.get_features(
            find_background_indices(fitted, backend.background, "background")
        )
    is_in_state = uses_enrolled and not backend.is_enrollment_set and len(fitted) > 0
    with progress.track_progress("Fitting the background"):
        backend = backend.fit(features if is_in_state else None, workers, iter_background_chunks)
    parts = [previous_models] if kept_names and previous_models else []
    rows = np.arange(len(speakers))
    rows[indices] = sum(map(len, parts)) + np.arange(len(indices))
    if len(fitted):
        with progress.track_progress("Enrolling"):
            parts.append(backend.scorer.enroll(features, workers))
    models = Batch.concatenate(parts)
    return backend, _replace_models(table, models if is_identity else models.take(rows))


def _erase_speakers(
    backend: Backend, table: SpeakerTable, names: Collection[str]
) -> tuple[Backend, SpeakerTable]:
    """Erase enrolled, background or cohort speakers, and all who share an utterance with them."""
    separate_background = None if backend.is_enrollment_set else backend.background
    speaker_sets = [separate_background, *backend.cohorts]
    other_names = {name for name in names if name not in table}
    digests: list[Array] = []
    speaker_ids = set(other_names)
    if len(other_names) < len(set(names)):
        enrolled = table.merge_segments()
        indices = np.array([enrolled.speakers.index[name] for name in set(names) - other_names])
        digests.append(_get_digests(enrolled.speakers.take(indices)))
        speaker_ids |= {enrolled.speakers.speaker_ids[index] for index in indices}
        kept = enrolled.take(np.setdiff1d(np.arange(len(enrolled)), indices))
        table = SpeakerTable(kept) if len(kept) else SpeakerTable()
    streamed_digests, unknown_names = backend.streamed_name_digests, set(other_names)
    for members in filter(None, speaker_sets):
        indices = np.array([members.index[n] for n in other_names & members.index.keys()], np.int64)
        digests.append(_get_digests(members.take(indices)))
        unknown_names -= members.index.keys()
    for name in sorted(unknown_names):
        if streamed_digests is None or hash_strings([name])[0] not in streamed_digests:
            raise InputError(
                f"these models have no speaker {name!r}, enrolled or in the background"
            )
    erased_names, remaining_sets = set(other_names), []
    for speakers in speaker_sets:
        if speakers:
            is_shared = np.isin(speakers.quality["digest"], np.concatenate(digests))
            matches = {
                speakers.names[k] for k in speakers.rows.row_indices[is_shared]
            } - other_names
            pairs = zip(speakers.names, speakers.speaker_ids, strict=True)
            matches |= {name for name, id_ in pairs if id_ in speaker_ids and name not in names}
            if matches:
                warn_user(
                    f"also erased {format_names(sorted(matches))} from the background or cohort, "
                    "for sharing an utterance or a speaker id with a removed speaker"
                )
            erased_names |= matches
            is_kept = [name not in matches and name not in other_names for name in speakers.names]
            speakers = speakers if all(is_kept) else speakers.take(np.flatnonzero(is_kept))
            if namesakes := [name for name in names if name in speakers.index]:
                warn_user(
                    f"the background also has {format_names(namesakes)}; to erase them, remove "
                    "again"
                )
        remaining_sets.append(speakers)
    if not erased_names:
        return backend, table
    background, *cohorts = remaining_sets
    if streamed_digests is not None:
        warn_user(
            "the method's parameters are averages over a streamed background, and are kept; to "
            "take the erased speakers out of those too, fit the background again"
        )
        streamed_digests = np.setdiff1d(streamed_digests, hash_strings(erased_names))
    backend = replace(backend, cohorts=tuple(cohorts), streamed_name_digests=streamed_digests)
    if background is not None:
        backend = replace(backend, background=background, is_enrollment_set=not len(background))
    return backend, table


def _get_digests(speakers: SpeakerSet) -> Array:
    """Return the digests of the identifying utterances, and of their ids, which format 1 used."""
    id_digests = hash_strings(id_ for ids in speakers.utterance_ids for id_ in ids).byteswap()
    return np.append(speakers.quality["digest"][speakers.quality["is_identifying"]], id_digests)
