"""Running systems on tasks, and recording each result as soon as it is complete."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.benchmark.protocol_files import compute_fingerprint, list_conditions
from pylsaspk.benchmark.resources import ResourceUsage, describe_environment, measure_resources
from pylsaspk.benchmark.results import (
    FORMAT_VERSION,
    JsonObject,
    encode_distributions,
    get_entry_key,
    read_results,
    summarize_report,
    write_results,
)
from pylsaspk.benchmark.systems import MethodSpec, System, get_system_name, resolve_system
from pylsaspk.benchmark.tasks import TASKS
from pylsaspk.core import progress
from pylsaspk.core.errors import InputError, format_names, warn_user
from pylsaspk.core.locks import lock_output
from pylsaspk.files.corpus import open_corpus
from pylsaspk.methods.table import DEFAULT_METHODS

#: The name of a prepared task, or the path of a protocol directory.
type TaskSpec = str | os.PathLike[str]


class _Job(NamedTuple):
    """One entry to compute. `identity` has the entry's fields that are known beforehand."""

    identity: JsonObject
    protocol: Protocol
    system: System


def run_benchmark(
    tasks: TaskSpec | Sequence[TaskSpec],
    methods: MethodSpec | Sequence[MethodSpec] | Mapping[str, MethodSpec] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    conditions: str | Sequence[str] = (),
    prefer_audio: bool = False,
    resume: bool = False,
    workers: int | None = None,
) -> JsonObject:
    """Measure the accuracy, CPU time and memory of methods on benchmark tasks.

    A method is skipped, with a warning, on a task whose kind of data it does not accept.

    Args:
        tasks: Names of tasks that ``pylsaspk benchmark prepare`` has prepared, or protocol
            directories with `data/`, `enroll`, `trials` and optionally `background`.
        methods: The systems to run, optionally as a mapping from their names in the results. Each
            is a method's name with any settings, as in ``"lsa rank=50"``; a `Method` class or
            instance; a function from an utterance (a `str`, a `Recording` or an array) to a vector
            of shape (dimension,), which is scored by the cosine; ``"module:object"`` for a class
            or function; or a score file. By default, each task runs the default method of its data.
        out: A JSON file to update after each entry. Its entries for other tasks, conditions or
            methods are kept.
        conditions: The conditions to run. By default, all are run.
        prefer_audio: If a task has both transcripts and audio, pass the audio to a function.
        resume: Skip the entries that `out` already has for the same data.
        workers: The number of threads, or None for one per core.

    Returns:
        The content of the results file: ``"versions"``, ``"cpu"``, and the list ``"results"``. An
        entry has ``"task"``, ``"condition"``, ``"method"``, ``"eer"`` (a fraction), ``"min_dcf"``,
        their intervals, ``"cpu_seconds"`` and ``"peak_memory_mb"``.

    Raises:
        InputError: If a task is unknown or not prepared, a protocol is malformed, a method cannot
            be loaded or suits no task, or `out` is not a results file of this environment.

    Examples:
        >>> from pathlib import Path
        >>> import pylsaspk
        >>> Path("tiny/data").mkdir(parents=True)
        >>> for name, text in {"a1": "um um", "a2": "um so", "b1": "so so", "b2": "so"}.items():
        ...     _ = Path(f"tiny/data/{name}.txt").write_text(text)
        >>> _ = Path("tiny/enroll").write_text("ann a1 a2\\nbo b1\\n")
        >>> _ = Path("tiny/trials").write_text("bo b2 target\\nann b2 nontarget\\n")
        >>> def count_fillers(text):
        ...     return [text.count("um"), text.count("so")]
        >>> [entry] = pylsaspk.run_benchmark("tiny", count_fillers)["results"]
        >>> entry["task"], entry["method"], entry["eer"]
        ('tiny', 'count_fillers', 0.0)
    """
    systems = _resolve_systems(methods)
    output_path = None if out is None else Path(out)
    with lock_output(output_path, wait=False) if output_path else nullcontext():
        document = _open_results(output_path)
        entries = {get_entry_key(entry): entry for entry in document["results"]}
        jobs = _build_jobs(_make_list(tasks), systems, _make_list(conditions), prefer_audio)
        with progress.track_progress("Benchmark", len(jobs)) as advance:
            for job in jobs:
                key = get_entry_key(job.identity)
                if not (resume and job.identity.items() <= entries.get(key, {}).items()):
                    entries[key] = _run_job(job, workers)
                    document["results"] = list(entries.values())
                    if output_path:
                        write_results(output_path, document)
                advance(1)
    return document


def get_task_directory(task: TaskSpec) -> Path:
    """Return the protocol directory of a task's name, or validate the path of one."""
    if isinstance(task, str) and task in TASKS:
        if not (directory := TASKS[task].directory).is_dir():
            raise InputError(
                f"task {task} is not prepared; run `pylsaspk benchmark prepare {task}`, or write "
                f"./{task} for a directory of that name"
            )
        return directory
    if not Path(task, "trials").is_file():
        raise InputError(
            f"task {os.fspath(task)!r} is not a directory with a list `trials`, or one of "
            f"{', '.join(TASKS)}"
        )
    return Path(task)


def _make_list[T](values: T | Sequence[T]) -> list[T]:
    if isinstance(values, Sequence) and not isinstance(values, str):
        return list(values)
    return [values]


def _resolve_systems(
    methods: MethodSpec | Sequence[MethodSpec] | Mapping[str, MethodSpec],
) -> dict[str, System]:
    if not isinstance(methods, Mapping):
        specs: list[MethodSpec] = _make_list(methods)
        names = [get_system_name(spec) for spec in specs]
        _require_distinct_names(names, "methods", "list each once, or pass a dict of names")
        methods = dict(zip(names, specs, strict=True))
    return {name: resolve_system(spec) for name, spec in methods.items()}


def _require_distinct_names(names: list[str], parameter: str, hint: str) -> None:
    if repeated_names := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"several {parameter} have the name {format_names(repeated_names)}; {hint}"
        )


def _open_results(path: Path | None) -> JsonObject:
    """Return the results in `path`, or empty results if there are none yet."""
    header = {"format": FORMAT_VERSION, **describe_environment()}
    if not (path and path.is_file() and path.stat().st_size):
        return header | {"results": []}
    document = read_results(path)
    if changed_fields := [name for name in header if document.get(name) != header[name]]:
        raise InputError(
            f"{path} has results with different {format_names(changed_fields)}; use another file"
        )
    return document


def _build_jobs(
    tasks: list[TaskSpec], systems: dict[str, System], conditions: list[str], prefer_audio: bool
) -> list[_Job]:
    """Read every list and match systems with tasks, so that errors precede any scoring."""
    if not tasks:
        raise InputError("tasks must contain at least one task or protocol directory")
    directories = [get_task_directory(task) for task in tasks]
    names = [Path(os.path.normpath(directory.absolute())).name for directory in directories]
    _require_distinct_names(names, "tasks", "list each once, or rename a directory")
    known_conditions = {name for directory in directories for name in list_conditions(directory)}
    if unknown_conditions := sorted(set(conditions) - known_conditions):
        raise InputError(
            f"no task has the condition {format_names(unknown_conditions)}; the conditions are "
            f"{', '.join(sorted(known_conditions))}"
        )
    jobs, skip_messages = [], {}
    for task, name, directory in zip(tasks, names, directories, strict=True):
        identity = _identify_task(task, name, directory)
        for condition, protocols in _iter_conditions(directory, conditions, prefer_audio):
            default_method = DEFAULT_METHODS[protocols[0].kind]
            for method, system in (systems or _resolve_systems(default_method)).items():
                reasons = [system.get_skip_reason(protocol) for protocol in protocols]
                if None in reasons:
                    protocol = protocols[reasons.index(None)]
                    fields = {"condition": condition, "method": method, "input": str(protocol.kind)}
                    jobs.append(_Job({"task": name} | fields | identity, protocol, system))
                else:
                    subject = name if system.is_measurable else f"{name} ({condition})"
                    skip_messages[f"{method} cannot run on {subject}: {reasons[0]}"] = method
    scheduled_methods = {job.identity["method"] for job in jobs}
    for message, method in skip_messages.items():
        if method not in scheduled_methods:
            raise InputError(message)
    for message in skip_messages:
        warn_user(message)
    return jobs


def _identify_task(task: TaskSpec, name: str, directory: Path) -> JsonObject:
    """Return the version and fingerprint of a task, and verify those of a named task."""
    fingerprint = compute_fingerprint(directory)
    is_standard = name in TASKS and fingerprint == TASKS[name].fingerprint
    if task in TASKS and not is_standard:
        raise InputError(f"{directory} was modified; run `pylsaspk benchmark prepare {name}` again")
    return {"version": TASKS[name].version if is_standard else None, "fingerprint": fingerprint}


def _iter_conditions(
    directory: Path, conditions: list[str], prefer_audio: bool
) -> Iterator[tuple[str, list[Protocol]]]:
    """Yield each selected condition with its protocol on each corpus, the preferred one first."""
    corpora = [open_corpus(directory / "data")]
    if (directory / "audio").is_dir():
        corpora.insert(0 if prefer_audio else 1, open_corpus(directory / "audio"))
    for condition in list_conditions(directory):
        if not conditions or condition in conditions:
            yield condition, [Protocol.from_directory(directory, condition, c) for c in corpora]


def _run_job(job: _Job, workers: int | None) -> JsonObject:
    with measure_resources() if job.system.is_measurable else nullcontext(ResourceUsage()) as usage:
        scores = job.system.score_trials(job.protocol, workers)
    [report] = job.protocol.evaluate_scores([scores])
    resources = asdict(usage) | {"workers": workers}
    return job.identity | summarize_report(report) | resources | encode_distributions(report)
