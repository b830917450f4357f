"""Running all shards of a job on a `concurrent.futures` executor, such as a Dask cluster."""

import logging
import pickle
import platform
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pylsaspk.core import progress
from pylsaspk.core.arrays import sample_evenly
from pylsaspk.core.errors import InputError, UnusableIdsError
from pylsaspk.core.version import __version__
from pylsaspk.scoring.checkpoints import read_checkpoint
from pylsaspk.scoring.data import TrialData, make_unreadable_error
from pylsaspk.scoring.encoded_trials import ScoredBlock, Shard, interleave_shards
from pylsaspk.scoring.shards import Job, score_shard

CONNECT_TIMEOUT_SECONDS = 10
#: A worker compares this many tests with those that the submitting process read.
_SAMPLE_TEST_COUNT = 16


def score_on_executor(job: Job, executor: Executor, shard_count: int) -> Generator[ScoredBlock]:
    """Run `shard_count` shards on `executor`, and then yield each block from their checkpoints."""
    shards = [Shard(number, shard_count) for number in range(1, shard_count + 1)]
    _run_shards(job, executor, shards)
    for index in range(job.trials.block_count):
        parts = [read_checkpoint(job.get_checkpoint_path(shard, index)) for shard in shards]
        yield interleave_shards(job.trials.read_block(index), parts)


def _run_shards(job: Job, executor: Executor, shards: list[Shard]) -> None:
    handle = _JobHandle(job)
    # Dask traverses a task's arguments, but treats a partial as opaque.
    futures = [executor.submit(partial(_write_checkpoints, handle, shard)) for shard in shards]
    causes: dict[str, str] = {}
    try:
        with progress.track_progress("Scoring shards", len(shards)) as advance:
            for future in as_completed(futures):
                try:
                    future.result()
                except UnusableIdsError as error:
                    causes.update(error.causes)
                advance(1)
    finally:
        for future in futures:
            future.cancel()
    if causes:
        ordered_causes = {id_: causes[id_] for id_ in job.trials.test_ids if id_ in causes}
        raise make_unreadable_error(ordered_causes)


def _write_checkpoints(handle: _JobHandle | _SerializedJob, shard: Shard) -> None:
    """Score `shard` into checkpoints. Repeating this is safe, even concurrently."""
    job = handle.load_job()
    for _ in score_shard(job, shard):
        if job.abort_flag_path.exists():
            return


@dataclass
class _JobHandle:
    """Passes a job to threads as it is, and to other processes as a `_SerializedJob`."""

    job: Job

    def load_job(self) -> Job:
        return self.job

    def __reduce__(self) -> tuple[object, ...]:
        return _SerializedJob, self._serialized_fields

    @cached_property
    def _serialized_fields(self) -> tuple[Job, bytes, str, str]:
        job_without_data = replace(self.job, data=TrialData({}))
        return job_without_data, pickle.dumps(self.job.data), _hash_sample(self.job), __version__


@dataclass(frozen=True)
class _SerializedJob:
    job_without_data: Job
    #: Unpickling a corpus opens its files, which a scheduler that unpickles tasks may not have.
    pickled_data: bytes
    sample_fingerprint: str
    version: str

    def load_job(self) -> Job:
        """Return the job, after checking that this worker has the same release and data."""
        worker = f"a worker on {platform.node()}"
        if self.version != __version__:
            raise InputError(f"{worker} has pylsaspk {__version__}; install {self.version} there")
        if not (directory := self.job_without_data.trials.directory).exists():
            raise InputError(f"{worker} cannot access {directory}; use a shared output directory")
        job = replace(self.job_without_data, data=pickle.loads(self.pickled_data))
        if _hash_sample(job) != self.sample_fingerprint:
            raise InputError(f"{worker} reads different data from {job.data.name}; use shared data")
        return job


def _hash_sample(job: Job) -> str:
    ids = job.trials.test_ids
    indices = sample_evenly(len(ids), _SAMPLE_TEST_COUNT)
    return job.data.compute_fingerprint([ids[index] for index in indices])


@contextmanager
def connect_to_dask(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor for the scheduler at `address`, and its number of worker threads."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler requires Dask; run `pip install pylsaspk[dask]`") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise InputError(f"no Dask scheduler answers at {address}; check the address") from None
    # The client logs a traceback for each attempt to reconnect to a lost scheduler.
    with _disable_logger("distributed.client"), client, warnings.catch_warnings():
        # Each shard is one long task, so sending the models with it adds little.
        warnings.filterwarnings("ignore", "Sending large graph")
        thread_count = sum(client.nthreads().values())
        if not thread_count:
            raise InputError(f"the scheduler at {address} has no workers; start some")
        try:
            yield client.get_executor(pure=False), thread_count
        except KilledWorker:
            raise InputError(
                "several Dask workers died on one shard; give them more memory or lower "
                "--memory-mb, and run again to resume"
            ) from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise InputError(
                f"lost the Dask scheduler at {address}; start it, and run again to resume"
            ) from None


@contextmanager
def _disable_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
