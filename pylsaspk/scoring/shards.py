"""Scoring of one shard. A single run, a job-array task and an executor's worker all use this."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from pylsaspk.core import progress, threads
from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Kind
from pylsaspk.files.ids import Codes
from pylsaspk.models.models import Models
from pylsaspk.models.trial_measures import TrialMeasure, measure_models
from pylsaspk.scoring.checkpoints import is_valid_checkpoint, read_checkpoint, write_checkpoint
from pylsaspk.scoring.data import TrialData, make_unreadable_error
from pylsaspk.scoring.encoded_trials import EncodedTrials, ScoredBlock, Shard
from pylsaspk.scoring.prepared_tests import PreparedTests, count_bytes

#: Tests are prepared in chunks, which grow by up to this factor until they reach either maximum.
#: Threads wait for one another after each stage of a chunk, so few large chunks are the fastest.
_CHUNK_GROWTH_FACTOR = 8
_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE, _MAX_CHUNK_BYTES = 16, 4096, 1 << 25
#: The stages of vectors are bound by memory, so each thread takes this many through all of them.
_VECTORS_PER_TASK, _MAX_VECTORS_PER_CHUNK = 1024, 1 << 15


@dataclass(frozen=True)
class Job:
    """The inputs of a shard, valid on any machine that shares the run's directories."""

    models: Models
    data: TrialData
    trials: EncodedTrials
    checkpoint_directory: Path
    writes_checkpoints: bool
    skip_unreadable: bool
    budget_bytes: int
    workers: int | None
    #: Whether to compute log-likelihood ratios in place of scores.
    llr: bool
    #: The quality measures to add to each score.
    quality: Sequence[TrialMeasure]

    def get_checkpoint_path(self, shard: Shard, block_index: int) -> Path:
        return self.checkpoint_directory / f"{block_index}.{shard.number}-of-{shard.total}"

    @property
    def abort_flag_path(self) -> Path:
        """A shard that finds an unreadable test creates this file, and the others stop scoring."""
        return self.trials.directory / "abort"


def score_shard(job: Job, shard: Shard) -> Generator[ScoredBlock]:
    """Yield the shard's trials of each block, with the scores from a checkpoint if it has one."""
    trials = job.trials
    paths = [job.get_checkpoint_path(shard, index) for index in range(trials.block_count)]
    pending_blocks = {index for index, path in enumerate(paths) if not is_valid_checkpoint(path)}
    row_by_name = {name: row for row, name in enumerate(job.models.names)}
    # The row is -1 for a model whose utterance was unreadable.
    row_by_model_code = np.array([row_by_name.get(id_, -1) for id_ in trials.model_ids])
    scorer = partial(
        job.models.llr_pairs if job.llr else job.models.score_pairs, workers=job.workers
    )
    # These are indexed by code, and NaN for an unreadable utterance.
    model_measures = measure_models(job.models.snapshot, job.quality)[row_by_model_code]
    model_measures[row_by_model_code < 0] = np.nan
    test_measures = np.full((len(trials.test_ids), len(job.quality)), np.nan)

    def add_tests(chunk: list[tuple[Indices, Batch]]) -> None:
        for codes, prepared in chunk:
            tests.add_tests(codes, prepared.drop_columns("measures"))
            if job.quality:
                test_measures[codes] = prepared["measures"]

    def compute_numbers(model_codes: Codes, test_codes: Codes) -> Floats:
        numbers = np.empty((1 + 2 * len(job.quality), len(test_codes)))
        numbers[0] = tests.score_trials(scorer, row_by_model_code.take(model_codes), test_codes)
        if job.quality:
            numbers[1::2], numbers[2::2] = (
                model_measures[model_codes].T,
                test_measures[test_codes].T,
            )
        return numbers

    with TemporaryFile(dir=trials.directory) as spill_file:
        tests = PreparedTests(len(trials.test_ids), job.budget_bytes, spill_file)
        chunks = _prepare_tests(job, _find_required_tests(trials, shard, pending_blocks))
        with closing(chunks):
            threads.consume_in_background(add_tests, chunks)
        tests.finish_pages()
        for block_index, path in enumerate(paths):
            codes = trials.read_block(block_index)
            codes = codes[:, shard.select_trials(codes[1])]
            if block_index in pending_blocks:
                numbers = compute_numbers(codes[0], codes[1])
                if job.writes_checkpoints:
                    write_checkpoint(path, numbers)
            else:
                numbers = read_checkpoint(path).reshape(1 + 2 * len(job.quality), -1)
            yield ScoredBlock(codes, numbers)


def _find_required_tests(trials: EncodedTrials, shard: Shard, block_indices: set[int]) -> Indices:
    """Return the codes of the shard's tests that occur in these blocks."""
    is_required = np.full(len(trials.test_ids), len(block_indices) == trials.block_count)
    if not is_required.any():
        for block_index in block_indices:
            is_required[trials.read_block(block_index)[1]] = True
    codes = np.flatnonzero(is_required)
    return codes[shard.select_trials(codes)]


def _prepare_tests(job: Job, codes: Indices) -> Generator[list[tuple[Indices, Batch]]]:
    """Yield the tests with these `codes` in chunks, or raise an error with all unreadable ones."""
    ids = job.trials.test_ids
    required_ids = ids if len(codes) == len(ids) else [ids[code] for code in codes.tolist()]
    sources, order = job.data.sort_sources(required_ids)
    codes = codes[order]
    causes: dict[str, str] = {}
    start, chunk_size = 0, _MIN_CHUNK_SIZE
    max_chunk_bytes = min(_MAX_CHUNK_BYTES, job.budget_bytes // 4)
    task_size = max_chunk_size = _MAX_CHUNK_SIZE
    if job.models.kind == Kind.VECTOR:
        task_size, max_chunk_size = _VECTORS_PER_TASK, _MAX_VECTORS_PER_CHUNK

    def prepare_rows(rows: slice) -> tuple[Batch, dict[int, str]]:
        return job.models.prepare_usable(
            sources[rows], job.workers, llr=job.llr, quality=job.quality
        )

    with progress.track_progress("Preparing tests", len(codes)) as advance:
        while start < (stop := min(start + chunk_size, len(codes))):
            if not job.trials.directory.exists():
                raise InputError("this run has ended or another has replaced it; run it again")
            tasks = [slice(k, min(k + task_size, stop)) for k in range(start, stop, task_size)]
            results = threads.map_chunks(prepare_rows, tasks, job.workers)
            for rows, (_, errors) in zip(tasks, results, strict=True):
                causes |= {ids[codes[rows][index]]: cause for index, cause in errors.items()}
            if causes and not job.skip_unreadable:
                job.abort_flag_path.touch()
            else:
                yield [
                    (np.delete(codes[rows], list(errors)), prepared)
                    for rows, (prepared, errors) in zip(tasks, results, strict=True)
                    if len(prepared)
                ]
            byte_count = sum(count_bytes(prepared) for prepared, _ in results)
            growth = min(max_chunk_bytes / max(byte_count, 1), _CHUNK_GROWTH_FACTOR)
            chunk_size = max(_MIN_CHUNK_SIZE, min(int(growth * chunk_size), max_chunk_size))
            advance(stop - start)
            start = stop
    if causes and not job.skip_unreadable:
        raise make_unreadable_error(causes)
