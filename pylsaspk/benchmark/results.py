"""The results file: JSON with a list `results`, one entry for each task, condition and method."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.atomic_write import write_atomically
from pylsaspk.core.errors import InputError
from pylsaspk.evaluation.bootstrap import BootstrapSamples
from pylsaspk.evaluation.curve import Curve
from pylsaspk.evaluation.results import Report

#: One entry of `results`, or the whole file, as JSON values.
type JsonObject = dict[str, Any]

FORMAT_VERSION = 1
REFERENCE_PATH = Path(__file__).with_name("reference.json")
MAX_DET_POINT_COUNT = 200
_REPORT_FIELDS = ("eer", "eer_interval", "min_dcf", "min_dcf_interval", "targets", "nontargets")
_REQUIRED_FIELDS = {"task", "condition", "method", "fingerprint", "det", "bootstrap"}


def get_entry_key(entry: JsonObject) -> tuple[str, str, str]:
    return entry["task"], entry["condition"], entry["method"]


def summarize_report(report: Report) -> JsonObject:
    """Return the metrics of an entry, as `eval --json` gives them."""
    metrics = report.to_json()
    return {name: metrics[name] for name in (*_REPORT_FIELDS, "costs", "resampled")} | {
        "unscorable": report.gated.count
    }


def encode_distributions(report: Report) -> JsonObject:
    """Return the DET curve and bootstrap replicates, which let `compare` work without scores."""
    curve = report.curve.take(np.flatnonzero(report.curve.thresholds > -np.inf))
    indices = np.linspace(0, len(curve.misses) - 1, min(len(curve.misses), MAX_DET_POINT_COUNT))
    curve = curve.take(indices.astype(np.int64))
    return {
        "det": {
            "misses": _encode_array(curve.misses, 6),
            "false_accepts": _encode_array(curve.false_accepts, 6),
        },
        "bootstrap": {
            "eer": _encode_array(report.draws.eer, 5),
            "min_dcf": _encode_array(report.draws.min_dcf, 4),
        },
    }


def _encode_array(values: Floats, decimals: int) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.round(decimals).tolist()]


def decode_curve(entry: JsonObject) -> Curve:
    """Return an entry's DET curve. Its thresholds are not stored, so they are point indices."""
    misses, false_accepts = (np.array(entry["det"][name], float) for name in Curve._fields[1:])
    return Curve(np.arange(len(misses), dtype=float), misses, false_accepts)


def decode_bootstrap(entry: JsonObject) -> BootstrapSamples:
    samples = entry["bootstrap"]
    return BootstrapSamples(np.array(samples["eer"], float), np.array(samples["min_dcf"], float))


def read_results(path: Path) -> JsonObject:
    """Read a results file, or raise `InputError` if `path` is any other file."""
    try:
        document: JsonObject = json.loads(path.read_bytes())
        if (format_version := document["format"]) == FORMAT_VERSION:
            for entry in document["results"]:
                if missing_fields := _REQUIRED_FIELDS.union(_REPORT_FIELDS) - entry.keys():
                    raise KeyError(min(missing_fields))
            return document
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is not a benchmark results file: {cause}") from None
    raise InputError(f"{path} has results format {format_version!r}, not {FORMAT_VERSION}")


def write_results(path: Path, document: JsonObject) -> None:
    """Write a results file atomically, with one line for each entry."""
    header = json.dumps({name: value for name, value in document.items() if name != "results"})
    entries = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in document["results"])
    with write_atomically(path) as stream:
        stream.write(f'{header[:-1]}, "results": [\n{entries}\n]}}\n'.encode())
