"""The experiments of Khan and Yegnanarayana, "Latent Semantic Analysis for Speaker Recognition"."""

from dataclasses import replace
from itertools import product
from random import Random

from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import Floats
from pylsaspk.core.progress import track_progress
from pylsaspk.evaluation.fusion import Fusion
from pylsaspk.evaluation.plots import plot_det
from pylsaspk.experiments.study import Experiment, Study, Table

NGRAM_ORDERS = {
    "unigrams": (1, 1),
    "bigrams": (2, 2),
    "2- to 5-grams": (2, 5),
    "1- to 5-grams": (1, 5),
}
SIMILARITIES = ("pearson", "cosine", "jaccard")
SMALL_BACKGROUND_SIZE = 30
#: If the recordings have word timings, `aann` uses only this many most frequent words.
FREQUENT_WORD_COUNT = 10
#: The paper used rank 17 with its small background, and 34 and 100 with its large one.
RANKS = (5, 10, 17, 34, 50, 100, 150, 200)
#: The paper enrolled 4, 8 and 16 conversations.
ENROLLMENT_COUNTS = (1, 2, 4, 8, 16)


def _score_paper_systems(study: Study) -> dict[str, Floats]:
    systems = {method: study.score_method(method) for method in ("lsa", "bigram")}
    if audio := study.audio_protocol:
        word_count = FREQUENT_WORD_COUNT if audio.corpus.options.ctm else 0
        systems["aann"] = study.score_method("aann", audio, frequent_words=word_count)
        systems["gmm"] = study.score_method("gmm", audio)
    return systems


def _fuse_by_sum(systems: dict[str, Floats], names: tuple[str, ...]) -> dict[str, Floats]:
    scores = [systems[name] for name in names]
    return {" + ".join(names): Fusion.train("sum", scores).apply(scores)}


def compare_single_systems(study: Study, name: str) -> Table:
    """Reproduce the paper's Figure 2, and add the default method."""
    systems = _score_paper_systems(study) | {"idiolect": study.score_method("idiolect")}
    return study.compare_systems(name, "Single systems", systems, plot_det)


def compare_fused_systems(study: Study, name: str) -> Table:
    """Reproduce Figure 3: each pair with `lsa`, then the first three systems, then all four."""
    systems = _score_paper_systems(study)
    names = tuple(systems)
    combinations: list[tuple[str, ...]] = [("lsa", other) for other in names[1:]]
    for combination in combinations + [names[:count] for count in range(3, len(names) + 1)]:
        systems |= _fuse_by_sum(systems, combination)
    return study.compare_systems(name, "Fused by the sum rule", systems, plot_det)


def compare_acoustic_fusions(study: Study, name: str) -> Table:
    """Test the paper's main claim, with the acoustic system that `name` ends in as the baseline.

    The logistic weights are fitted on the evaluated trials, so their result is optimistic.
    """
    method, systems = name.removeprefix("fused-"), _score_paper_systems(study)
    fusions = {method: systems[method]} | _fuse_by_sum(systems, ("lsa", method))
    fusions |= _fuse_by_sum(systems, ("lsa", "bigram", method))
    scores = [systems["lsa"], systems[method]]
    rule = Fusion.train("logistic", scores, study.protocol.is_target)
    fusions[f"lsa + {method}, logistic"] = rule.apply(scores)
    return study.compare_systems(name, f"Text systems added to {method}", fusions, plot_det)


def compare_term_types(study: Study, name: str) -> Table:
    """Reproduce the paper's Table 1."""
    rows = []
    with track_progress("Term types", len(NGRAM_ORDERS) * len(SIMILARITIES)) as advance:
        for (term_type, orders), similarity in product(NGRAM_ORDERS.items(), SIMILARITIES):
            row = [term_type, similarity]
            for entropy in (True, False):
                row += study.format_error_rates(
                    study.score_method("lsa", orders=orders, similarity=similarity, entropy=entropy)
                )
            rows.append(row)
            advance(1)
    header = ["Terms", "Similarity", "Weighted EER", "Weighted minDCF", "EER", "minDCF"]
    return Table("lsa by term type, similarity and entropy weighting", header, rows)


def _select_backgrounds(study: Study) -> dict[str, Protocol]:
    """Return the protocol with its full background and, if that is large, with a random subset."""
    background = study.protocol.background
    protocols = {f"all {len(background)}" if background else "the enrolled": study.protocol}
    if len(background) > SMALL_BACKGROUND_SIZE:
        names = Random(study.seed).sample(sorted(background), SMALL_BACKGROUND_SIZE)
        subset = {name: background[name] for name in names}
        protocols[str(SMALL_BACKGROUND_SIZE)] = replace(study.protocol, background=subset)
    return protocols


def compare_backgrounds(study: Study, name: str) -> Table:
    systems = {
        f"lsa, {label} speakers": study.score_method("lsa", protocol)
        for label, protocol in _select_backgrounds(study).items()
    }
    return study.compare_systems(name, "lsa by background", systems, plot_det)


def compare_enrollment_counts(study: Study, name: str) -> Table:
    """Score the same trials with fewer and fewer enrollment utterances for each model."""
    full_count = max(map(len, study.protocol.enrollment.values()))
    counts = sorted({min(count, full_count) for count in ENROLLMENT_COUNTS}, reverse=True)
    systems = {
        f"lsa, enrolled on {count}": study.score_method(
            "lsa", study.protocol.limit_enrollment(count)
        )
        for count in counts
    }
    return study.compare_systems(name, "lsa by enrollment utterances", systems, plot_det)


def compare_ranks(study: Study, name: str) -> Table:
    sweeps = {}
    for label, protocol in _select_backgrounds(study).items():
        background_size = len(protocol.background)
        column_count = background_size + 1 if background_size else len(protocol.enrollment)
        ranks = sorted({min(rank, column_count) for rank in RANKS})
        sweeps[f"{label} speakers"] = study.sweep_ranks("lsa", ranks, protocol)
    return study.tabulate_ranks(name, "lsa by rank", sweeps)


def list_experiments(has_audio: bool) -> dict[str, Experiment]:
    """Return the experiments by name, in the order of the report."""
    acoustic_names = ("fused-aann", "fused-gmm") if has_audio else ()
    return {
        "single": compare_single_systems,
        "fused": compare_fused_systems,
        **dict.fromkeys(acoustic_names, compare_acoustic_fusions),
        "terms": compare_term_types,
        "background": compare_backgrounds,
        "enrollment": compare_enrollment_counts,
        "rank": compare_ranks,
    }
