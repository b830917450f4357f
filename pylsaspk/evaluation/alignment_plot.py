"""The plot of a DTW alignment between a test utterance and a template."""

from os import PathLike
from typing import TYPE_CHECKING

from pylsaspk.core.arrays import Floats, Indices, sample_evenly
from pylsaspk.evaluation.plots import open_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PATH_COLOR = "tab:red"


def plot_alignment(
    steps: Indices,
    costs: Floats,
    cost_map: Floats,
    times: Floats,
    unit: str,
    path: str | PathLike[str] | None = None,
    title: str = "",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a warping path over the cost matrix, and below it the cost along the path.

    Args:
        steps: The test frame and template frame of each step, of shape (steps, 2).
        costs: The cost of each step, of shape (steps,).
        cost_map: The costs between evenly spaced test frames (rows) and template frames (columns).
        times: The time of each test frame. Pauses may leave gaps.
        unit: The unit of `times`.
        path: A file to which to save the figure, or None.
        title: The title of the plot.
        ax: The axes whose area the panels fill. By default, a new figure is created.

    Returns:
        The enclosing axes. Its `child_axes` are the two panels and the color bar.
    """
    test_times = times[sample_evenly(len(times), len(cost_map))]
    template_frames = sample_evenly(steps[-1, 1] + 1, cost_map.shape[1])
    with open_axes(ax, path, 6.4) as ax:
        ax.set_axis_off()
        ax.set_title(title, parse_math=False, usetex=False)
        matrix_ax = ax.inset_axes((0, 0.27, 0.92, 0.73))
        cost_ax = ax.inset_axes((0, 0, 0.92, 0.24), sharex=matrix_ax)
        mesh = matrix_ax.pcolormesh(
            test_times, template_frames, cost_map.T, cmap="Blues_r", rasterized=True
        )
        colorbar_ax = ax.inset_axes((0.96, 0.27, 0.04, 0.73))
        ax.figure.colorbar(mesh, cax=colorbar_ax, label="Cost of a pair of frames")
        matrix_ax.plot(times[steps[:, 0]], steps[:, 1], color=_PATH_COLOR)
        matrix_ax.set_ylabel("Template (frames)")
        matrix_ax.tick_params(labelbottom=False)
        cost_ax.plot(times[steps[:, 0]], costs, color=_PATH_COLOR)
        cost_ax.set(xlabel=f"Test ({unit})", ylabel="Cost on the path")
        cost_ax.set_ylim(0, 1.05 * float(cost_map.max()) or 1)
        cost_ax.grid(color="0.9")
    return ax
