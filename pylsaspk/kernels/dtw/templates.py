"""Averaging of sequences under DTW."""

from typing import Unpack

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Mask, Ragged, compute_offsets
from pylsaspk.core.errors import (
    InputError,
    format_names,
    require_positive,
    suppress_warnings,
    warn_user,
)
from pylsaspk.kernels import sequences
from pylsaspk.kernels.dtw.batches import BatchSolver
from pylsaspk.kernels.dtw.distances import align, warp, warp_validated_pairs
from pylsaspk.kernels.dtw.options import DtwOptions, validate_options
from pylsaspk.kernels.sequences import Collection


def template(
    takes: Collection, *, passes: int = 1, workers: int | None = None, **options: Unpack[DtwOptions]
) -> Floats:
    """Average sequences under DTW into one template.

    The initial template is the sequence of (upper) median length. The result does not depend on
    the order of the sequences. One that has no path to the template is excluded, with a
    `DataWarning`.

    Args:
        takes: The sequences to average, such as utterances of one phrase; a collection as in
            `cdist`.
        passes: With 1, each sequence is warped onto the initial template and all have equal
            weight, as in Clemins, Ewalt and Johnson. With more, this is the number of iterations
            of DTW barycenter averaging (DBA).
        workers: The number of threads. None uses all available cores.
        **options: The keyword options of `distance`.

    Returns:
        The template, shape (frames, features), with as many frames as the initial template.

    Raises:
        InputError: If `takes` is empty, or a sequence or option is invalid.

    Examples:
        >>> from pylsaspk import dtw
        >>> dtw.template([[0, 9], [1, 2, 8]]).ravel().tolist()
        [0.5, 1.0, 8.5]
    """
    require_positive("passes", passes)
    packed = sequences.pack_sequences(takes, "takes")
    if not len(packed):
        raise InputError("takes is empty; a template needs at least one sequence")
    if not isinstance(takes, Ragged):
        sequences.check_axis_order("takes", sequences.View.from_ragged(packed))
    order = np.array(sorted(range(len(packed)), key=lambda k: sequences.get_sort_key(packed[k])))
    average = packed[order[len(order) // 2]]
    if passes == 1:
        views = sequences.view_collections(packed, [average], ("takes", "template"))
        solver = BatchSolver(*views, validate_options(**options), workers)
        warped = warp_validated_pairs(solver, order, np.zeros(len(order), np.int64))
        has_path = np.isfinite(warped.distances)
        stack = warped.frames.values.reshape(len(order), *average.shape)
        # A sequence without a path is warped to zeros.
        total = stack.sum(axis=0, dtype=np.float64)
        average = (total / np.count_nonzero(has_path)).astype(stack.dtype)
    else:
        average, has_path = _compute_barycenter(
            packed.take(order), average, passes, workers, options
        )
    if not has_path.all():
        indices = format_names(sorted(order[~has_path]))
        warn_user(
            f"the template excludes the sequences at indices {indices} of takes, as radius or step "
            f"allows no alignment with its {len(average)} frames; increase radius or use a step "
            "without slope limits"
        )
    return average


def align_speaker_utterances(
    utterances: Ragged, rows: Ragged, workers: int | None, **options: Unpack[DtwOptions]
) -> tuple[Ragged, Ragged]:
    """Warp each utterance onto its speaker's utterance of (upper) median length.

    `rows` lists the utterance indices of each speaker. Returns the warped utterances and each
    speaker's mean of them, which equals the result of `template`.
    """
    median_indices = find_median_utterances(utterances, rows, upper=True)
    warped = warp(
        utterances, utterances, rows.values, median_indices, workers=workers, **options
    ).frames
    offsets = compute_offsets(warped.lengths[rows.offsets[:-1]])
    sums: Floats = np.zeros((offsets[-1], utterances.values.shape[1]))
    averages = Ragged(sums, offsets)
    for utterance, speaker in zip(warped, rows.row_indices.tolist(), strict=True):
        averages[speaker][:] += utterance
    sums /= rows.lengths.repeat(averages.lengths)[:, None]
    return warped, Ragged(sums.astype(utterances.values.dtype), offsets)


def find_median_utterances(utterances: Ragged, rows: Ragged, upper: bool) -> Indices:
    """Return, for each utterance, the index of its speaker's utterance of median length.

    For an even count, `upper` selects the longer of the two middle utterances.
    """
    norms = np.add.reduceat(
        np.abs(utterances.values).sum(axis=1, dtype=np.float64), utterances.offsets[:-1]
    )
    order = np.lexsort((norms, utterances.lengths, rows.row_indices))
    medians: Indices = order[rows.offsets[:-1] + (rows.lengths - (not upper)) // 2]
    return medians[rows.row_indices]


def _compute_barycenter(
    utterances: Ragged, average: Floats, passes: int, workers: int | None, options: DtwOptions
) -> tuple[Floats, Mask]:
    """Run DBA from `average`. Return the barycenter and a mask of the utterances with a path.

    Each iteration sets a frame to the mean of the frames aligned with it, weighted as the step
    pattern weights their costs.
    """
    is_diagonal_doubled = options.get("step") not in ("symmetric1", "asymmetric")

    def compute_weighted_path(utterance: int) -> Indices:
        with suppress_warnings():  # `template` has already checked the axis order.
            path = align(utterances[utterance], average, **options).path
        weights = np.ones(len(path), np.int64)
        if is_diagonal_doubled:
            weights[1:] += np.diff(path, axis=0).all(axis=1)
        return np.column_stack([path[:, 0] + utterances.offsets[utterance], path[:, 1], weights])

    for _ in range(passes):
        paths = threads.map_chunks(compute_weighted_path, range(len(utterances)), workers)
        i, j, weights = np.concatenate(paths).T
        sums = [
            np.bincount(j, weights * feature[i], len(average)) for feature in utterances.values.T
        ]
        totals = np.bincount(j, weights, len(average))[:, None]
        # A frame that every path skips is unchanged.
        means = np.where(totals > 0, np.column_stack(sums) / np.maximum(totals, 1), average)
        previous, average = average, means.astype(average.dtype)
        if np.array_equal(previous, average):
            break
    return average, np.array([len(path) > 0 for path in paths])
