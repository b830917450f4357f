"""Print the first table of docs/accuracy.md, and draw the README's DET plot.

Usage: PYLSASPK_DATA=... python -m benches.accuracy_overview
"""

import warnings
from pathlib import Path

import pylsaspk
from pylsaspk.benchmark.results import decode_curve
from pylsaspk.benchmark.runner import run_benchmark
from tests.corpora import get_data_directory

AUDIO_METHODS = ("passphrase", "dtw", "svd", "aligned-svd", "gmm", "aann")
METHODS_BY_CORPUS = {
    "switchboard": ("idiolect", "lsa", "bigram"),
    "calls": AUDIO_METHODS,
    "digits": AUDIO_METHODS,
    "commands": AUDIO_METHODS,
}
PLOTTED_METHODS = {"switchboard": ("lsa", "idiolect"), "calls": ("dtw", "passphrase")}
FIGURE_PATH = Path(__file__).parents[1] / "docs" / "figures" / "det.png"


def main() -> None:
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    curves = {}
    for corpus, methods in METHODS_BY_CORPUS.items():
        document = run_benchmark(get_data_directory(corpus), methods, conditions="default")
        for entry in document["results"]:
            method = entry["method"]
            print(f"{corpus:12} {method:12} EER {entry['eer']:6.1%}  minDCF {entry['min_dcf']:.2f}")
            if method in PLOTTED_METHODS.get(corpus, ()):
                curves[f"{method} on {corpus}"] = decode_curve(entry)
    pylsaspk.metrics.plot_det(curves, FIGURE_PATH)


if __name__ == "__main__":
    main()
