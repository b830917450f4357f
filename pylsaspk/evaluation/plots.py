"""DET, ROC, Tippett and line plots, drawn without pyplot's global state."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from pylsaspk.core.arrays import Array, Floats
from pylsaspk.core.atomic_write import require_writable, write_atomically
from pylsaspk.core.errors import InputError
from pylsaspk.evaluation.curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The x and y coordinates of each named line.
type Lines = Mapping[str, tuple[Array, Array]]

FORMATS = ("png", "pdf", "svg")
#: A plot cannot resolve more points than this on one curve.
MAX_POINT_COUNT = 4000

_DET_TICKS_PERCENT = np.array([0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80])
_RATE_LABELS = ("False accepts (%)", "Misses (%)")
_LINE_STYLES = ("-", "--", "-.", ":")


def plot_det(
    curves: Mapping[str, Curve],
    path: str | PathLike[str] | None = None,
    title: str = "",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a DET curve: the miss rate against the false-accept rate, on normal-deviate axes.

    Args:
        curves: The curve of each system, by its name in the legend.
        path: A .png, .pdf or .svg file to which to save the figure, or None.
        title: The title of the plot.
        ax: The Matplotlib axes to draw on. By default, a new figure is created without pyplot.

    Returns:
        The axes.

    Raises:
        InputError: If `curves` is empty, or `path` is not writable or has another suffix.

    Examples:
        >>> from pylsaspk import metrics
        >>> curve = metrics.curve([1, 3, 0, 2], [1, 1, 0, 0])
        >>> ax = metrics.plot_det({"baseline": curve}, "det.png")
    """
    lines = _scale_curves(curves, _compute_probits)
    percents = _select_det_ticks(curves)
    ticks, labels = _compute_probits(percents / 100), [f"{percent:g}" for percent in percents]
    with _draw_lines(lines, path, title, _RATE_LABELS, ax) as ax:
        ax.set_xticks(ticks, labels)
        ax.set_yticks(ticks, labels)
        ax.axline((0, 0), slope=1, color="0.6", linewidth=0.6)
        ax.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]], aspect="equal")
    return ax


def plot_roc(
    curves: Mapping[str, Curve],
    path: str | PathLike[str] | None = None,
    title: str = "",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the miss rate against the false-accept rate, on linear axes.

    Args:
        curves: The curve of each system, by its name in the legend.
        path: A .png, .pdf or .svg file to which to save the figure, or None.
        title: The title of the plot.
        ax: The Matplotlib axes to draw on. By default, a new figure is created without pyplot.

    Returns:
        The axes.

    Raises:
        InputError: If `curves` is empty, or `path` is not writable or has another suffix.

    Examples:
        >>> from pylsaspk import metrics
        >>> curve = metrics.curve([1, 3, 0, 2], [1, 1, 0, 0])
        >>> ax = metrics.plot_roc({"baseline": curve}, "roc.png")
    """
    lines = _scale_curves(curves, lambda rates: 100 * rates)
    # Beyond a few times the EER, every curve runs along an axis.
    max_percent = np.clip(400 * max(map(Curve.crossing, curves.values()), default=0), 1, 100)
    with _draw_lines(lines, path, title, _RATE_LABELS, ax) as ax:
        ax.axline((0, 0), slope=1, color="0.6", linewidth=0.6)
        ax.set(xlim=(0, max_percent), ylim=(0, max_percent), aspect="equal")
    return ax


def plot_tippett(
    curves: Mapping[str, Curve],
    path: str | PathLike[str] | None = None,
    title: str = "",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the fractions of targets below and of non-targets above each likelihood ratio.

    The scores must be natural-log likelihood ratios. The x axis shows them in base 10.

    Args:
        curves: The curve of each system, by its name in the legend.
        path: A .png, .pdf or .svg file to which to save the figure, or None.
        title: The title of the plot.
        ax: The Matplotlib axes to draw on. By default, a new figure is created without pyplot.

    Returns:
        The axes.

    Raises:
        InputError: If `curves` is empty, or `path` is not writable or has another suffix.

    Examples:
        >>> from pylsaspk import metrics
        >>> curve = metrics.curve([1, 3, 0, 2], [1, 1, 0, 0])
        >>> ax = metrics.plot_tippett({"baseline": curve}, "tippett.png")
    """
    lines = {}
    for name, curve in curves.items():
        points = _downsample_curve(curve.take(np.flatnonzero(np.isfinite(curve.thresholds))))
        log10_ratios = points.thresholds / np.log(10)
        # A NaN separates the two branches of one line, so they share a color and a legend entry.
        lines[name] = (
            np.r_[log10_ratios, np.nan, log10_ratios],
            100 * np.r_[points.misses, 0, points.false_accepts],
        )
    labels = "log10 likelihood ratio", "Targets below (rising), non-targets above (%)"
    with _draw_lines(lines, path, title, labels, ax) as ax:
        ax.axvline(0, color="0.6", linewidth=0.6)
        ax.set_ylim(0, 100)
        if legend := ax.get_legend():
            legend.set_loc("center left")
    return ax


def plot_eers(
    eers: Mapping[str, Mapping[int, float]], path: Path, title: str, parameter_name: str
) -> None:
    """Plot each system's equal error rate against the value of a parameter."""
    lines = {
        name: (np.array([*by_value]), 100 * np.array([*by_value.values()]))
        for name, by_value in eers.items()
    }
    with _draw_lines(lines, path, title, (parameter_name, "Equal error rate (%)"), None) as ax:
        ax.set_ylim(bottom=0)


def validate_plot_path(path: Path) -> None:
    """Raise `InputError` unless `path` is writable and has the suffix of a supported format."""
    require_writable(path)
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"cannot save a plot as {path}; end its name in .{', .'.join(FORMATS)}")


@contextmanager
def open_axes(
    ax: Axes | None, path: str | PathLike[str] | None, size_inches: float
) -> Iterator[Axes]:
    """Yield `ax`, or the axes of a new square figure; then save the figure to `path`, if given."""
    if path is not None:
        validate_plot_path(Path(path))
    if ax is None:
        from matplotlib.figure import Figure

        ax = Figure(figsize=(size_inches, size_inches), dpi=110, layout="constrained").subplots()
    yield ax
    if path is not None and (figure := ax.get_figure(root=True)):
        with write_atomically(Path(path)) as stream:
            figure.savefig(stream, format=Path(path).suffix[1:].lower())


@contextmanager
def _draw_lines(
    lines: Lines,
    path: str | PathLike[str] | None,
    title: str,
    axis_labels: tuple[str, str],
    ax: Axes | None,
) -> Iterator[Axes]:
    """Yield axes with `lines` and a legend, for the caller to scale before they are saved."""
    if not lines:
        raise InputError("curves must contain at least one curve, got none")
    with open_axes(ax, path, 5.6) as ax:
        handles, names = ax.get_legend_handles_labels()
        for name, (x, y) in lines.items():
            style = _LINE_STYLES[len(handles) % len(_LINE_STYLES)]
            handles += ax.plot(x, y, linestyle=style, label=name)
        # The names are set afterwards: Matplotlib hides a label that starts with "_", and parses
        # "$" as math.
        legend = ax.legend(handles, ["name"] * len(handles), loc="upper right", fontsize="small")
        for text, name in zip(legend.get_texts(), [*names, *lines], strict=True):
            text.set(text=name, parse_math=False, usetex=False)
        legend.set_in_layout(False)
        if title:
            ax.set_title(title, parse_math=False, usetex=False)
        ax.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
        ax.tick_params(labelsize="small")
        ax.grid(color="0.9")
        yield ax


def _scale_curves(curves: Mapping[str, Curve], scale: Callable[[Floats], Floats]) -> Lines:
    lines = {}
    for name, curve in curves.items():
        # No finite threshold accepts a score of -inf, so a curve with such scores ends early.
        points = _downsample_curve(curve.take(np.flatnonzero(curve.thresholds > -np.inf)))
        lines[name] = scale(points.false_accepts), scale(points.misses)
    return lines


def _downsample_curve(curve: Curve) -> Curve:
    """Keep at most `MAX_POINT_COUNT` points, about evenly spaced along the DET curve."""
    if len(curve.misses) <= MAX_POINT_COUNT:
        return curve
    misses, false_accepts = _clip_rates(curve.misses), _clip_rates(curve.false_accepts)
    positions = np.log(misses / (1 - misses) * (1 - false_accepts) / false_accepts)
    indices = positions.searchsorted(np.linspace(positions[0], positions[-1], MAX_POINT_COUNT // 2))
    return curve.take(np.union1d(indices, np.maximum(indices - 1, 0)))


def _select_det_ticks(curves: Mapping[str, Curve]) -> Floats:
    """Return tick values, in percent, that extend well beyond every curve's EER on both sides."""
    eers = [100 * curve.crossing() for curve in curves.values()]
    min_percent = np.clip(min(eers, default=0) / 20, 0.001, 0.1)
    first = _DET_TICKS_PERCENT.searchsorted(min_percent, "right") - 1
    last = _DET_TICKS_PERCENT.searchsorted(np.clip(4 * max(eers, default=0), 40, 80))
    return _DET_TICKS_PERCENT[first : last + 1]


def _clip_rates(rates: Floats) -> Floats:
    """Move rates of 0 and 1, whose probits are infinite, to finite values outside the plot."""
    return np.clip(rates, 1e-9, 1 - 1e-9)


def _compute_probits(rates: Floats) -> Floats:
    return np.array(list(map(NormalDist().inv_cdf, _clip_rates(rates).tolist())))
