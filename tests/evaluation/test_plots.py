import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

from pylsaspk import InputError, metrics
from pylsaspk.evaluation import plots
from pylsaspk.evaluation.alignment_plot import plot_alignment

MARKUP_NAMES = ["[red]$x$", "_a", r"$\nonsense$"]


def make_gaussian_curve(rng, trial_count):
    is_target = np.arange(trial_count) % 4 == 0
    return metrics.curve(rng.normal(size=trial_count) + 2 * is_target, is_target)


@pytest.mark.parametrize("plot", [metrics.plot_det, metrics.plot_roc, metrics.plot_tippett])
def test_plot_renders_names_as_plain_text(plot, rng, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot(
            {name: make_gaussian_curve(rng, 50) for name in MARKUP_NAMES}, tmp_path / "a.svg", "$t$"
        )
    svg = (tmp_path / "a.svg").read_text()
    assert all(f">{name}</text>" in svg for name in [*MARKUP_NAMES, "$t$"])


def test_downsample_curve_preserves_the_shape(rng):
    full = make_gaussian_curve(rng, 200_000)
    downsampled = plots._downsample_curve(full)
    assert len(downsampled.misses) <= plots.MAX_POINT_COUNT
    interpolated = np.interp(
        full.thresholds[:-1], downsampled.thresholds[:-1], downsampled.misses[:-1]
    )
    np.testing.assert_allclose(interpolated, full.misses[:-1], rtol=0.04)  # About a pixel.


@pytest.mark.parametrize("scores", [[0, 1], [1, 0], [0, 0], [-np.inf, -np.inf]])
def test_plot_det_draws_degenerate_curves(scores, tmp_path):
    metrics.plot_det({"a": metrics.curve(scores, [0, 1])}, tmp_path / "det.png")
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")


def test_plot_det_rejects_unknown_format_without_writing(rng, tmp_path):
    with pytest.raises(InputError, match=r"end its name in \.png"):
        metrics.plot_det({"a": make_gaussian_curve(rng, 50)}, tmp_path / "det.txt")
    assert not list(tmp_path.iterdir())


#: At its middle threshold, the miss rate is 10 % and the false-accept rate 40 %.
ASYMMETRIC_CURVE = metrics.Curve(np.log([0.1, 100, 1000]), *np.array([[0, 0.1, 1], [1, 0.4, 0]]))


@pytest.mark.parametrize(
    ("plot", "point"), [(metrics.plot_det, norm.ppf([0.4, 0.1])), (metrics.plot_roc, [40, 10])]
)
def test_plot_has_false_accepts_on_x_and_misses_on_y(plot, point):
    axes = plot({"a": ASYMMETRIC_CURVE})
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("False accepts (%)", "Misses (%)")
    np.testing.assert_allclose(axes.lines[0].get_xydata()[1], point)


def test_plot_tippett_draws_both_branches_in_base_ten():
    points = metrics.plot_tippett({"a": ASYMMETRIC_CURVE}).lines[0].get_xydata()
    np.testing.assert_allclose(points[[1, 5]], [[2, 10], [2, 40]])


@pytest.mark.parametrize("plot", [metrics.plot_det, metrics.plot_roc, metrics.plot_tippett])
def test_plot_with_ax_adds_to_those_axes_only(plot, tmp_path):
    other_ax, ax = Figure().subplots(2)
    ax.set_title("existing title")
    assert plot({"first": ASYMMETRIC_CURVE}, ax=ax) is ax
    plot({"second": ASYMMETRIC_CURVE}, tmp_path / "both.png", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["first", "second"]
    assert (ax.get_title(), len(other_ax.lines)) == ("existing title", 0)
    assert (tmp_path / "both.png").read_bytes().startswith(b"\x89PNG")


def test_plot_alignment_with_ax_draws_the_path_and_its_costs(rng):
    steps, costs = np.array([[0, 0], [1, 1], [2, 1]]), np.array([0.1, 0.5, 0.2])
    ax = Figure().subplots()
    plot_alignment(steps, costs, rng.random((3, 2)), np.array([0, 0.01, 0.05]), "seconds", ax=ax)
    matrix_ax, cost_ax, _ = ax.child_axes
    assert matrix_ax.lines[0].get_xydata().tolist() == [[0, 0], [0.01, 1], [0.05, 1]]
    np.testing.assert_array_equal(cost_ax.lines[0].get_ydata(), costs)
