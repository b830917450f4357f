"""`score_trials`: encode the list, validate its ids, and score and write it block by block."""

import copy
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.core import progress
from pylsaspk.core.arrays import Floats
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError, warn_user
from pylsaspk.core.threads import count_workers
from pylsaspk.core.utterances import Kind
from pylsaspk.core.version import __version__
from pylsaspk.decision.thresholds import fill_caches
from pylsaspk.files.dataframes import ListSource
from pylsaspk.files.lists import DEFAULT_OPTIONS, FileName, ListOptions
from pylsaspk.files.output_format import OutputFormat, validate_output_format
from pylsaspk.files.trials import TrialList
from pylsaspk.models.enroll import enroll
from pylsaspk.models.models import Models, load
from pylsaspk.models.trial_measures import TrialMeasure, validate_model_measures
from pylsaspk.scoring.checkpoints import open_workspace
from pylsaspk.scoring.data import (
    DataSource,
    EnrollFunction,
    TrialData,
    enroll_utterances,
    validate_ids,
)
from pylsaspk.scoring.encoded_trials import (
    EncodedTrials,
    ScoredBlock,
    Shard,
    compute_fingerprint,
    encode_trials,
)
from pylsaspk.scoring.executors import score_on_executor
from pylsaspk.scoring.output_table import build_schema, write_output
from pylsaspk.scoring.shard_files import write_shard_file
from pylsaspk.scoring.shards import Job, score_shard
from pylsaspk.scoring.trial_warnings import TrialWarnings

DEFAULT_MEMORY_MB = 400

#: Enrolled models or their file; or a function that enrolls utterances, with None for `enroll`.
type ModelSource = Models | FileName | EnrollFunction | None
#: A list file, ``"-"`` for standard input, a DataFrame, or the tuple (model ids, test ids).
type TrialSource = ListSource | tuple[ArrayLike, ArrayLike]


class _Options(TypedDict, total=False):
    list_options: ListOptions
    llr: bool
    quality: Sequence[TrialMeasure]
    out_format: OutputFormat
    skip_unreadable: bool
    memory_mb: float
    workers: int | None
    shard: tuple[int, int] | None
    executor: Executor | None
    shards: int | None


@overload
def score_trials(
    models: ModelSource,
    data: DataSource,
    trials: TrialSource,
    out: None = None,
    **options: Unpack[_Options],
) -> Floats: ...
@overload
def score_trials(
    models: ModelSource,
    data: DataSource,
    trials: TrialSource,
    out: FileName,
    **options: Unpack[_Options],
) -> int: ...
def score_trials(
    models: ModelSource,
    data: DataSource,
    trials: TrialSource,
    out: FileName | None = None,
    *,
    list_options: ListOptions = DEFAULT_OPTIONS,
    llr: bool = False,
    quality: Sequence[TrialMeasure] = (),
    out_format: OutputFormat = "auto",
    skip_unreadable: bool = False,
    memory_mb: float = DEFAULT_MEMORY_MB,
    workers: int | None = None,
    shard: tuple[int, int] | None = None,
    executor: Executor | None = None,
    shards: int | None = None,
) -> Floats | int:
    """Score every trial of a list, in list order.

    If `out` is given, `memory_mb` bounds the memory for any number of trials. Repeating an
    interrupted call with the same `out` resumes from its checkpoints.

    Args:
        models: Enrolled models, or the path of a model file. For a list with utterances in both
            columns, None enrolls each utterance of the first column with the default method, and a
            function such as ``partial(enroll, method="dtw")`` enrolls them with other settings.
        data: A corpus, its path, or a mapping from id to utterance.
        trials: A list file, ``"-"`` for standard input, a pandas or Polars DataFrame, or the tuple
            (model ids, test ids) of two sequences of shape (trials,).
        out: The score file to write, or ``"-"`` for standard output. Its suffix selects the format.
            If None, the scores are returned.
        list_options: The layout and encoding of `trials`.
        llr: If True, compute calibrated natural-log likelihood ratios, as `Models.llr` does.
        quality: Quality measures to write after each score, for `fuse`. Each adds the columns
            ``model_NAME`` and ``test_NAME``, and the file then has a header.
        out_format: "nist" writes NIST's submission table, which has the columns of `trials` and
            ``LLR``, separated by tabs.
        skip_unreadable: If True, a missing or unreadable utterance scores NaN and is not an error.
        memory_mb: The memory budget of each shard in megabytes, half for the encoded trials and
            half for the prepared tests. What exceeds it is stored on disk.
        workers: The number of threads. The default is all cores, or one per task of `executor`.
        shard: ``(i, n)`` scores only shard `i` of `n`, counted from 1, and writes `out` as an input
            for `merge_shards`.
        executor: Runs the shards. Its workers need access to the data and the directory of `out`.
        shards: The number of shards for `executor`. The default is the number of local cores.

    Returns:
        The float64 scores, of shape (trials,), or the number of trials written to `out`. A score is
        -inf for an unscorable trial, such as one with a silent test.

    Raises:
        InputError: An option is invalid, the list is malformed, `out` is an input or is in use, a
            model is not enrolled, or an utterance is missing or unreadable. In the last two cases
            the error's `causes` maps every such id to its cause. No score is written.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> models = pylsaspk.enroll({"ann": [np.array([1.0, 0.0])]}, method="vectors")
        >>> data = {"call1": np.array([3.0, 4.0]), "call2": np.array([0.0, 2.0])}
        >>> pylsaspk.score_trials(models, data, (["ann", "ann"], ["call1", "call2"]))
        array([0.6, 0. ])
    """
    selected_shard = Shard(*shard or (1, 1))
    if not 1 <= selected_shard.number <= selected_shard.total:
        raise InputError("there is no shard {}/{}; shards count from 1".format(*selected_shard))
    if shard and (executor or out is None):
        raise InputError(f"shard={shard} requires `out` and cannot be combined with `executor`")
    quality = cast(Any, (quality,) if isinstance(quality, str) else tuple(dict.fromkeys(quality)))
    validate_output_format(out_format)
    if (quality or out_format == "nist") and out is None:
        raise InputError("`quality` and `out_format` describe the output file, and require `out`")
    if quality and out_format == "nist":
        raise InputError("NIST's submission table has no columns for quality measures; drop one")
    if not memory_mb > 0:
        raise InputError(f"memory_mb must be positive, got {memory_mb}")
    if isinstance(trials, list) or (isinstance(trials, tuple) and len(trials) != 2):
        raise InputError("trials must be a file, a DataFrame, or the tuple (model_ids, test_ids)")
    thread_count = count_workers(1 if executor and workers is None else workers)
    output_path, list_path, models_path = map(_get_path, (out, trials, models))
    if isinstance(models, str | PathLike):
        models = load(models)
    elif isinstance(models, Models):
        models = copy.copy(models)  # Another thread may change the caller's models during the run.
    enrolled = models if isinstance(models, Models) else None
    trial_data = TrialData.from_source(data, tuple(Kind) if enrolled is None else (enrolled.kind,))
    require_writable(output_path, sources=(list_path, models_path, trial_data))

    with open_workspace(output_path) as workspace:
        # The codes get half of the budget. An executor's workers read them from the file.
        budget_bytes = int(memory_mb * 1e6)
        code_bytes = 0 if executor else budget_bytes // 2
        trial_list = TrialList(trials, list_options, reads_all_columns=out_format == "nist")
        encoded = encode_trials(trial_list, workspace.temporary_directory, code_bytes)
        if encoded.has_sides:
            trial_data = trial_data.select_first_channel()
        validate_ids(encoded, enrolled, trial_data, skip_unreadable)
        if not isinstance(models, Models):
            models = enroll_utterances(
                encoded.model_ids, models or enroll, trial_data, skip_unreadable
            )
        validate_model_measures(models.snapshot, quality)
        if llr and executor:
            fill_caches(models.snapshot, workers)  # Otherwise each shard would calibrate again.
        # Hashing the inputs is needed only to resume or to merge.
        is_resumable = bool(output_path and (shard or executor or encoded.block_count > 1))
        input_fingerprint = _hash_inputs(encoded, trial_data, models) if is_resumable else ""
        fingerprint = compute_fingerprint(
            __version__, input_fingerprint, llr, quality, skip_unreadable
        )
        job = Job(
            models=models,
            data=trial_data,
            trials=encoded,
            checkpoint_directory=workspace.create_checkpoint_directory(fingerprint),
            writes_checkpoints=is_resumable or executor is not None,
            llr=llr,
            quality=quality,
            skip_unreadable=skip_unreadable,
            budget_bytes=budget_bytes,
            workers=thread_count,
        )
        if executor:
            scored = score_on_executor(job, executor, count_workers(shards))
        else:
            scored = score_shard(job, selected_shard)
        trial_warnings = TrialWarnings(encoded, models.enrolment_ids)
        schema = build_schema(encoded, out_format, quality)
        with closing(scored), closing(_track_blocks(scored, encoded, trial_warnings)) as blocks:
            if output_path is None:
                scores = np.concatenate([block.numbers[0] for block in blocks])
            elif shard:
                write_shard_file(output_path, encoded, schema, blocks, selected_shard, fingerprint)
            else:
                write_output(output_path, schema, blocks, encoded.directory, thread_count)
    trial_warnings.emit_warnings()
    if out_format == "nist" and not llr:
        warn_user("the column LLR holds uncalibrated scores; give --llr to calibrate them")
    return trial_warnings.trial_count if output_path else scores


def _get_path(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) else None


def _hash_inputs(trials: EncodedTrials, data: TrialData, models: Models) -> str:
    # If most vectors of a store are tests, hashing its files is faster than reading each vector.
    is_mostly_used = models.kind == Kind.VECTOR and 2 * len(trials.test_ids) >= len(data.ids)
    data_fingerprint = data.compute_fingerprint(None if is_mostly_used else trials.test_ids)
    return compute_fingerprint(trials.fingerprint, data_fingerprint, models.fingerprint)


def _track_blocks(
    blocks: Iterator[ScoredBlock], trials: EncodedTrials, trial_warnings: TrialWarnings
) -> Generator[ScoredBlock]:
    """Yield `blocks`, reporting progress and adding each to `trial_warnings`."""
    with progress.track_progress("Scoring trials", trials.block_count) as advance:
        for block in blocks:
            trial_warnings.add_block(block)
            advance(1)
            yield block
