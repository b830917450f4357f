"""Comparison of results files: tables with paired differences, and DET plots."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pylsaspk.benchmark.results import (
    REFERENCE_PATH,
    JsonObject,
    decode_bootstrap,
    decode_curve,
    read_results,
)
from pylsaspk.core.atomic_write import write_atomically
from pylsaspk.core.errors import InputError, warn_user
from pylsaspk.evaluation.bootstrap import compute_interval
from pylsaspk.evaluation.formatting import format_cost, format_interval, format_percent
from pylsaspk.evaluation.plots import plot_det

#: The name of the project's own results. ``reference:METHOD`` selects one method from them.
REFERENCE_NAME = "reference"
METRIC_HEADER = ("EER", "EER interval", "minDCF", "CPU (s)", "Memory (MB)")
DIFFERENCE_HEADER = ("Baseline", "EER difference", "minDCF difference")
_FOOTNOTE = (
    "Intervals are 95 % bootstrap intervals over speakers. A difference is the system's value "
    "minus the baseline's, on the same replicates."
)


class LabeledEntry(NamedTuple):
    """An entry with its display name and the index of the file that it is from."""

    label: str
    source_index: int
    entry: JsonObject


#: The entries of each task and condition, in the order of their files.
type Comparison = dict[tuple[str, str], list[LabeledEntry]]


def load_comparison(sources: Sequence[str]) -> Comparison:
    """Group the entries of results files, and of the reference results for the same conditions."""
    groups: Comparison = defaultdict(list)
    requested_keys = set()
    for index, source in enumerate(sources):
        is_reference = source.partition(":")[0] == REFERENCE_NAME
        entries = _read_reference(source) if is_reference else read_results(Path(source))["results"]
        suffix = f" ({REFERENCE_NAME if is_reference else source})" if len(sources) > 1 else ""
        for entry in entries:
            key = entry["task"], entry["condition"]
            groups[key].append(LabeledEntry(entry["method"] + suffix, index, entry))
            if not is_reference:
                requested_keys.add(key)
    comparison = {
        k: group for k, group in groups.items() if k in requested_keys or not requested_keys
    }
    if not comparison:
        raise InputError(f"there are no results in {', '.join(sources)}")
    source_counts = [len({row.source_index for row in group}) for group in comparison.values()]
    if len(sources) > 1 and max(source_counts) == 1:
        warn_user(f"{', '.join(sources)} have no task and condition in common")
    return comparison


def _read_reference(source: str) -> list[JsonObject]:
    entries: list[JsonObject] = read_results(REFERENCE_PATH)["results"]
    if not (method := source.partition(":")[2]):
        return entries
    if method not in (methods := dict.fromkeys(entry["method"] for entry in entries)):
        raise InputError(f"the reference results have {', '.join(methods)}, not {method!r}")
    return [entry for entry in entries if entry["method"] == method]


def format_metrics(entry: JsonObject) -> list[str]:
    """Return the cells under `METRIC_HEADER`."""
    cpu_seconds, memory_mb = entry.get("cpu_seconds"), entry.get("peak_memory_mb")
    return [
        format_percent(entry["eer"]),
        format_interval(entry["eer_interval"], format_percent),
        format_cost(entry["min_dcf"]),
        "-" if cpu_seconds is None else f"{cpu_seconds:.1f}",
        "-" if memory_mb is None else f"{memory_mb:.0f}",
    ]


def tabulate_comparison(comparison: Comparison) -> list[list[str]]:
    """Return a header, then a row for each entry with its difference from its baseline."""
    rows = [["Task", "Condition", "System", *METRIC_HEADER, *DIFFERENCE_HEADER]]
    for key, group in comparison.items():
        for row in group:
            differences = _format_differences(row, _select_baseline(row, group))
            rows.append([*key, row.label, *format_metrics(row.entry), *differences])
    return rows


def _select_baseline(row: LabeledEntry, group: list[LabeledEntry]) -> LabeledEntry:
    """Return the same method in an earlier file if there is one, or else the first entry."""
    first_run = next(other for other in group if other.entry["method"] == row.entry["method"])
    return group[0] if first_run is row else first_run


def _format_differences(row: LabeledEntry, baseline: LabeledEntry) -> list[str]:
    if row is baseline:
        return ["-"] * len(DIFFERENCE_HEADER)
    if row.entry["fingerprint"] != baseline.entry["fingerprint"]:
        warn_user(
            f"{row.label} and {baseline.label} ran on different data or lists for task "
            f"{row.entry['task']}, so no difference is computed"
        )
        return ["different data", "-", "-"]
    samples = np.subtract(decode_bootstrap(row.entry), decode_bootstrap(baseline.entry))
    formats: dict[str, Callable[[float], str]] = {"eer": format_percent, "min_dcf": format_cost}
    return [baseline.label] + [
        f"{format_value(row.entry[name] - baseline.entry[name])} "
        f"({format_interval(compute_interval(metric_samples), format_value)})"
        for (name, format_value), metric_samples in zip(formats.items(), samples, strict=True)
    ]


def format_markdown_table(rows: Sequence[Iterable[str]]) -> str:
    """Format a header and rows as Markdown, with the markup characters in each cell escaped."""
    header, *body = ([re.sub(r"([\\|<\[*`])", r"\\\1", cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def write_comparison(
    comparison: Comparison, rows: Sequence[Sequence[str]], output_directory: Path
) -> Path:
    """Write a DET plot for each task and condition, and a Markdown page. Return the page's path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    sections = ["# Benchmark results", format_markdown_table(rows), _FOOTNOTE]
    for number, ((task, condition), group) in enumerate(comparison.items(), 1):
        # The number keeps names distinct that differ only in the replaced characters.
        name = re.sub(r"[^\w-]", "_", f"det-{number}-{task}-{condition}")
        curves = {row.label: decode_curve(row.entry) for row in group}
        plot_det(curves, output_directory / f"{name}.png", f"{task}, {condition}")
        sections.append(f"![DET curves]({name}.png)")
    page_path = output_directory / "comparison.md"
    with write_atomically(page_path) as stream:
        stream.write("\n\n".join(sections).encode() + b"\n")
    return page_path
