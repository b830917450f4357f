"""The experiments of Clemins, Ewalt and Johnson, "Time-Aligned SVD Analysis for Speaker
Identification".
"""

from pathlib import Path
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Floats, Mask
from pylsaspk.evaluation.fusion import Fusion
from pylsaspk.evaluation.plots import open_axes, plot_det, plot_roc
from pylsaspk.experiments.study import Experiment, Study, Table

#: The method and options of each SVD system.
SVD_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "svd": ("svd", {}),
    "aligned-svd": ("aligned-svd", {}),
    "aligned-svd, unweighted path": ("aligned-svd", {"weighted": False}),
}
RANKS = (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 26, 32, 39)


def _score_svd_variants(study: Study) -> dict[str, Floats]:
    return {
        label: study.score_method(method, **options)
        for label, (method, options) in SVD_VARIANTS.items()
    }


def compare_single_systems(study: Study, name: str) -> Table:
    systems = {"dtw": study.score_method("dtw")} | _score_svd_variants(study)
    systems["passphrase"] = study.score_method("passphrase")
    return study.compare_systems(name, "Single systems", systems, plot_det)


def compare_model_distances(study: Study, name: str) -> Table:
    """Reproduce Figures 3 and 4: one model's SVD distances, without and with time alignment.

    The model is the first that has a target trial, so the choice does not depend on the scores.
    """
    trials, is_target = study.protocol.trials, study.protocol.is_target
    model = trials.filter("is_target")["model"][0]
    is_selected = (trials["model"] == model).to_numpy()
    distances = {key: -study.score_method(key)[is_selected] for key in ("svd", "aligned-svd")}
    title, figure_path = (
        f"SVD distances to the model {model}",
        study.output_directory / f"{name}.png",
    )
    _plot_distances(distances, is_target[is_selected], figure_path, title)
    classes = {"target": is_target[is_selected], "non-target": ~is_target[is_selected]}
    rows = [
        [
            system,
            label,
            *(f"{value:.4g}" for value in np.sort(values[mask])[[0, mask.sum() // 2, -1]]),
        ]
        for system, values in distances.items()
        for label, mask in classes.items()
        if mask.any()
    ]
    return Table(title, ["System", "Trials", "Minimum", "Median", "Maximum"], rows, figure_path)


def _plot_distances(distances: dict[str, Floats], is_target: Mask, path: Path, title: str) -> None:
    """Plot each system's distances against the trial index, in panels with a common scale."""
    with open_axes(None, path, 6.4) as ax:
        ax.set_axis_off()
        ax.set_title(title, parse_math=False, usetex=False)
        panel = None
        for index, (system, values) in enumerate(distances.items()):
            panel = ax.inset_axes((0, 0.53 * (1 - index), 1, 0.45), sharey=panel)
            for mask, marker, label in ((is_target, "+", "Target"), (~is_target, "o", "Impostor")):
                panel.plot(
                    np.flatnonzero(mask), values[mask], marker, fillstyle="none", label=label
                )
            panel.set(ylabel=f"{system} distance", xlabel="Trial" if index else "")
            panel.legend()


def compare_alignments(study: Study, name: str) -> Table:
    """Reproduce Figure 5."""
    title = "SVD with and without time alignment"
    return study.compare_systems(name, title, _score_svd_variants(study), plot_roc)


def compare_two_thresholds(study: Study, name: str) -> Table:
    """Reproduce Figure 7."""
    systems = {"dtw": study.score_method("dtw")}
    for label, svd_scores in _score_svd_variants(study).items():
        scores = [systems["dtw"], svd_scores]
        rule = Fusion.train("two-thresholds", scores, study.protocol.is_target)
        systems[f"dtw + {label}"] = rule.apply(scores)
    return study.compare_systems(name, "DTW and SVD thresholds", systems, plot_roc)


def compare_ranks(study: Study, name: str) -> Table:
    """Reproduce Figure 6."""
    sweeps = {
        label: study.sweep_ranks(method, RANKS, **options)
        for label, (method, options) in SVD_VARIANTS.items()
    }
    return study.tabulate_ranks(name, "SVD by the number of singular values", sweeps)


#: The experiments by name, in the order of the report.
EXPERIMENTS: dict[str, Experiment] = {
    "single": compare_single_systems,
    "distances": compare_model_distances,
    "alignment": compare_alignments,
    "two-thresholds": compare_two_thresholds,
    "rank": compare_ranks,
}
