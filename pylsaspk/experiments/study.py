"""Cached scoring of one protocol, and the tables and figures that the experiments share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import warn_user
from pylsaspk.core.progress import track_progress
from pylsaspk.evaluation.curve import Costs, Curve
from pylsaspk.evaluation.formatting import format_cost, format_interval, format_percent
from pylsaspk.evaluation.plots import plot_eers
from pylsaspk.evaluation.results import Report
from pylsaspk.evaluation.roc import Roc
from pylsaspk.files.table_writer import write_scores
from pylsaspk.methods.options import get_default_options
from pylsaspk.methods.table import METHODS

#: Takes named curves, an output path and a title, as `plot_det` does.
type PlotFunction = Callable[[Mapping[str, Curve], Path, str], object]
#: Runs one experiment. The second argument is its name, which is the stem of its output files.
type Experiment = Callable[[Study, str], Table]


@dataclass(frozen=True)
class Table:
    """The result of one experiment."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figure_path: Path | None = None


@dataclass
class Study:
    """A protocol with the settings of a run of experiments.

    Attributes:
        protocol: The lists and their corpus.
        output_directory: The directory for figures and score files.
        audio_protocol: The same lists on the recordings, if `protocol` is on their transcripts.
        seed: The seed of every random choice.
        workers: The number of threads, or None for one per core.
    """

    protocol: Protocol
    output_directory: Path
    audio_protocol: Protocol | None = None
    seed: int = 0
    workers: int | None = None
    _score_cache: dict[object, Floats] = field(default_factory=dict, repr=False)

    def score_method(self, method: str, protocol: Protocol | None = None, **options: Any) -> Floats:
        """Return a score for each trial. `protocol` replaces `self.protocol` if it is given."""
        protocol = protocol or self.protocol
        key = method, protocol, frozenset((get_default_options(METHODS[method]) | options).items())
        if key not in self._score_cache:
            scores = protocol.score_method(method, self.workers, **options)
            if unscorable_count := int((scores == -np.inf).sum()):
                warn_user(f"{method} has {unscorable_count:,} unscorable trials, which it rejects")
            self._score_cache[key] = scores
        return self._score_cache[key]

    def format_error_rates(self, scores: Floats) -> list[str]:
        """Return the EER and the minDCF as table cells."""
        roc = Roc(scores, self.protocol.is_target)
        return [format_percent(roc.eer()), format_cost(roc.min_dcf(Costs()))]

    def compare_systems(
        self, name: str, title: str, systems: Mapping[str, Floats], plot: PlotFunction
    ) -> Table:
        """Write each system's scores and curve, and tabulate its difference from the first."""
        for system, scores in systems.items():
            file_name = re.sub(r",? ", "-", system.replace(" + ", "+"))
            frame = self.protocol.trials.select("model", "test", score=scores)
            write_scores(self.output_directory / "scores" / file_name, [frame])
        reports = self.protocol.evaluate_scores(list(systems.values()), self.seed)
        report_by_system = dict(zip(systems, reports, strict=True))
        figure_path = self.output_directory / f"{name}.png"
        plot({key: report.curve for key, report in report_by_system.items()}, figure_path, title)
        header = ["System", "EER", "Interval", "EER change", "minDCF", "minDCF change"]
        rows = [[system, *_format_report(report)] for system, report in report_by_system.items()]
        return Table(title, header, rows, figure_path)

    def sweep_ranks(
        self, method: str, ranks: Sequence[int], protocol: Protocol | None = None, **options: Any
    ) -> dict[int, float]:
        """Return the EER of `method` at each rank."""
        eers = {}
        with track_progress(f"{method} by rank", len(ranks)) as advance:
            for rank in ranks:
                scores = self.score_method(method, protocol, rank=rank, **options)
                eers[rank] = Roc(scores, self.protocol.is_target).eer()
                advance(1)
        return eers

    def tabulate_ranks(self, name: str, title: str, sweeps: dict[str, dict[int, float]]) -> Table:
        """Plot and tabulate the results of `sweep_ranks` for several systems."""
        figure_path = self.output_directory / f"{name}.png"
        plot_eers(sweeps, figure_path, title, "Singular values")
        rows = []
        for rank in sorted(set().union(*sweeps.values())):
            cells = (
                format_percent(eers[rank]) if rank in eers else "-" for eers in sweeps.values()
            )
            rows.append([str(rank), *cells])
        return Table(title, ["Rank", *sweeps], rows, figure_path)


def _format_report(report: Report) -> list[str]:
    difference = report.difference
    return [
        format_percent(report.eer),
        format_interval(report.eer_interval, format_percent),
        format_interval(difference.eer_interval if difference else None, format_percent),
        format_cost(report.min_dcf),
        format_interval(difference.min_dcf_interval if difference else None, format_cost),
    ]
