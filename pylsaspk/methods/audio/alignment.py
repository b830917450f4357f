"""Explanations of a passphrase score: the DTW path and the local costs along it."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Unpack

import numpy as np

from pylsaspk.core.arrays import Floats, Indices, Ragged, sample_evenly
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Item, Recording
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels import dtw
from pylsaspk.kernels.dtw.options import DtwOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The cost map is subsampled to at most this many frames per axis.
MAX_PLOTTED_FRAMES = 400


@dataclass(frozen=True, eq=False, repr=False)
class AlignmentExplanation:
    """The alignment of a test, or of its best-matching subsequence, with a speaker's template.

    Attributes:
        distance: The normalized DTW distance on which the score is based.
        path: Pairs of (test frame index, template frame index), of shape (length, 2).
        costs: The local cost of each pair in `path`, of shape (length,).
        seconds: The time of each test frame in its recording, of shape (test_frame_count,), or None
            if the test is a feature matrix.
        cost_map: The local costs between test frames (rows) and template frames (columns), each
            subsampled evenly to at most 400.
        test_frame_count: The number of frames in the whole test.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> frames = np.random.default_rng(0).normal(size=(3, 30, 8))
        >>> models = pylsaspk.enroll({"ann": [frames[0]], "bo": [frames[1]]}, method="dtw")
        >>> explanation = models.explain("ann", frames[2])
        >>> explanation.start, explanation.end
        (0.0, 29.0)
    """

    distance: float
    path: Indices
    costs: Floats
    seconds: Floats | None
    cost_map: Floats
    test_frame_count: int

    @property
    def start(self) -> float:
        """The first matched test frame: its time in seconds, or its index for a feature matrix."""
        return float(self._frame_times[self.path[0, 0]])

    @property
    def end(self) -> float:
        """The last matched test frame: its time in seconds, or its index for a feature matrix."""
        return float(self._frame_times[self.path[-1, 0]])

    @property
    def _frame_times(self) -> Floats:
        return np.arange(float(self.test_frame_count)) if self.seconds is None else self.seconds

    def plot(
        self, path: str | PathLike[str] | None = None, title: str = "", *, ax: Axes | None = None
    ) -> Axes:
        """Plot the path over the cost map, with the local cost along the path below it.

        Args:
            path: The output file. Its extension selects the format: .png, .pdf or .svg.
            title: The title of the figure.
            ax: Matplotlib axes to draw on, in place of a new figure.

        Returns:
            The axes of the cost map.

        Raises:
            InputError: If the extension is not supported or `path` is not writable.
        """
        from pylsaspk.evaluation.alignment_plot import plot_alignment

        unit = "frames" if self.seconds is None else "seconds"
        times = self._frame_times
        return plot_alignment(self.path, self.costs, self.cost_map, times, unit, path, title, ax=ax)

    def __repr__(self) -> str:
        format_time = ("frame {:.0f}" if self.seconds is None else "{:.2f} s").format
        peak_time = self._frame_times[self.path[self.costs.argmax(), 0]]
        return (
            f"best match from {format_time(self.start)} to {format_time(self.end)}, "
            f"distance {self.distance:.3g}; "
            f"the local cost peaks at {format_time(peak_time)} with {self.costs.max():.3g}"
        )


def explain_alignment(
    item: Item, template: Floats, front_end: Cepstra, **options: Unpack[DtwOptions]
) -> AlignmentExplanation:
    """Align the whole of `item` with `template`, using the DTW `options`."""
    test, seconds = (
        front_end.compute_features(item)
        if isinstance(item, Recording)
        else (np.asarray(item), None)
    )
    options["normalize"] = True
    distance, path = dtw.align(test, template, **options)
    if not len(path):
        raise InputError(
            f"no path aligns {len(test)} test frames with {len(template)} template frames under "
            f"step={options.get('step')!r} and radius={options.get('radius')}"
        )
    cost_options = DtwOptions(
        metric=options.get("metric", "euclidean"), weights=options.get("weights")
    )
    return explain_path(test, template, distance, path, seconds, **cost_options)


def explain_path(
    test: Floats,
    template: Floats,
    distance: float,
    path: Indices,
    seconds: Floats | None,
    **cost_options: Unpack[DtwOptions],
) -> AlignmentExplanation:
    """Compute the local costs along `path`, with the metric and weights in `cost_options`."""
    # The DTW distance between two one-frame sequences is the local cost of that pair of frames.
    test_frames, template_frames = (Ragged(x, np.arange(len(x) + 1)) for x in (test, template))
    costs = dtw.pairs(
        test_frames, template_frames, path[:, 0], path[:, 1], workers=1, **cost_options
    )
    plotted_frames = [
        frames.take(sample_evenly(len(frames), MAX_PLOTTED_FRAMES))
        for frames in (test_frames, template_frames)
    ]
    cost_map = dtw.cdist(plotted_frames[0], plotted_frames[1], workers=1, **cost_options)
    return AlignmentExplanation(distance, path, costs, seconds, cost_map, len(test))
