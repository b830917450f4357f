"""Metrics and reports as the text of table cells. A cell is None where a metric does not apply."""

from collections.abc import Callable, Iterator, Sequence

from pylsaspk.evaluation.results import Condition, Difference, Report

#: The name of a metric and its formatted value.
type _Cell = tuple[str, str | None]


def format_percent(fraction: float) -> str:
    """Format a rate as a percentage."""
    return f"{100 * fraction:.2f} %"


def format_cost(value: float) -> str:
    """Format a detection cost or Cllr."""
    return f"{value:.4f}"


def format_interval(
    bounds: tuple[float, float] | None, format_value: Callable[[float], str]
) -> str:
    """Format a confidence interval, or "-" if there is none."""
    return " to ".join(map(format_value, bounds)).replace(" % to", " to") if bounds else "-"


def tabulate_systems(names: Sequence[str], reports: Sequence[Report]) -> list[list[str]]:
    """Return a header, then a row for each metric that applies, with a column for each system."""
    return [["", *names], *_merge_cells([list(_iter_system_cells(each)) for each in reports])]


def tabulate_conditions(report: Report) -> list[list[str]]:
    """Return a header, then a row per condition, with a column per metric that applies."""
    cells = [
        [(", ".join(report.by), name or '""'), *_iter_condition_cells(each, report.may_be_llr)]
        for name, each in report.conditions.items()
    ]
    return [list(row) for row in zip(*_merge_cells(cells), strict=True)]


def iter_footnotes(reports: Sequence[Report]) -> Iterator[str]:
    """Yield the sentences that state the settings behind the tables."""
    report = reports[0]
    more_priors = "".join(f", {prior.p_target:g}" for prior in report.priors[1:])
    yield f"DCF: {report.costs}{more_priors}."
    if any(each.eer_interval for each in reports):
        yield f"Confidence intervals: bootstrap over {report.resampled}."
    if any(each.may_be_llr for each in reports):
        yield "Actual DCF and Cllr assume log-likelihood ratios; `fuse` calibrates raw scores."
    if report.by:
        yield "A condition's misses and false accepts are at the EER threshold of all trials."
    if report.equalised:
        yield "Each condition has equal weight in the pooled metrics."
    if report.distances:
        yield "Scores are distances: a trial is accepted at or below a threshold."


def _merge_cells(records: list[list[_Cell]]) -> list[list[str]]:
    """Return each metric's name and its value in every record, unless no record has a value."""
    return [
        [cells[0][0], *(text or "-" for _, text in cells)]
        for cells in zip(*records, strict=True)
        if any(text for _, text in cells)
    ]


def _iter_system_cells(report: Report) -> Iterator[_Cell]:
    has_several_priors = len(report.priors) > 1
    eer_difference, dcf_difference = _format_differences(report.difference)
    yield "EER", format_percent(report.eer)
    yield (
        "  95 % interval",
        report.eer_interval and format_interval(report.eer_interval, format_percent),
    )
    yield "  minus first system", eer_difference
    yield "  interpolated", format_percent(report.eer_interpolated)
    yield "  threshold", _format_threshold(report.eer_threshold)
    yield "minDCF", format_cost(report.min_dcf)
    yield (
        "  95 % interval",
        report.min_dcf_interval and format_interval(report.min_dcf_interval, format_cost),
    )
    yield "  minus first system", dcf_difference
    for prior in report.priors:
        if has_several_priors:
            yield f"  at prior {prior.p_target:g}", format_cost(prior.min_dcf)
        indent = "    " if has_several_priors else "  "
        yield f"{indent}threshold", _format_threshold(prior.min_dcf_threshold)
    miss_rate = _format_optional(report.miss_at_false_accept, format_percent)
    yield f"Misses at {100 * report.false_accept:g} % false accepts", miss_rate or "too few trials"
    yield "  threshold", _format_optional(report.false_accept_threshold, _format_threshold)
    yield "Actual DCF", format_cost(report.actual_dcf) if report.may_be_llr else None
    for prior in report.priors if has_several_priors else ():
        yield (
            f"  at prior {prior.p_target:g}",
            format_cost(prior.actual_dcf) if report.may_be_llr else None,
        )
    yield "Cllr", format_cost(report.cllr) if report.may_be_llr else None
    yield "minCllr", format_cost(report.min_cllr)
    ranks = report.identification
    yield "Identified at rank 1", format_percent(ranks.rank_1) if ranks else None
    yield (
        "  within rank 5",
        format_percent(ranks.rank_5) if ranks and ranks.candidates > 5 else None,
    )
    yield "  tests", f"{ranks.tests:,}" if ranks else None
    yield "  models per test", f"{ranks.candidates:,.1f}" if ranks else None
    yield "Target trials", f"{report.targets:,}"
    yield "Non-target trials", f"{report.nontargets:,}"
    for name, summary in (
        ("Third class (ignored)", report.skipped),
        ("Unscorable (-inf)", report.gated),
        ("Unreadable (NaN)", report.unreadable),
        ("Missing", report.missing),
        ("Extra", report.extra),
        ("Duplicate", report.duplicate),
    ):
        yield name, f"{summary.count:,}" if summary.count else None


def _iter_condition_cells(condition: Condition, may_be_llr: bool) -> Iterator[_Cell]:
    yield "EER", _format_optional(condition.eer, format_percent)
    yield (
        "95 % interval",
        condition.eer_interval and format_interval(condition.eer_interval, format_percent),
    )
    yield "Minus first system", _format_differences(condition.difference)[0]
    yield "minDCF", _format_optional(condition.min_dcf, format_cost)
    if may_be_llr:
        yield "Actual DCF", _format_optional(condition.actual_dcf, format_cost)
        yield "Cllr", _format_optional(condition.cllr, format_cost)
    yield "Misses", _format_optional(condition.miss_rate, format_percent)
    yield "False accepts", _format_optional(condition.false_accept_rate, format_percent)
    yield "Targets", f"{condition.targets:,}"
    yield "Non-targets", f"{condition.nontargets:,}"


def _format_differences(difference: Difference | None) -> tuple[str | None, str | None]:
    """Format the differences in EER and in minDCF, each with its interval."""
    if not difference:
        return None, None
    return (
        f"{format_percent(difference.eer)} "
        f"({format_interval(difference.eer_interval, format_percent)})",
        f"{format_cost(difference.min_dcf)} "
        f"({format_interval(difference.min_dcf_interval, format_cost)})",
    )


def _format_threshold(threshold: float) -> str:
    return f"{threshold:.7g}"


def _format_optional(value: float | None, format_value: Callable[[float], str]) -> str | None:
    return None if value is None else format_value(value)
