"""Print the B-cubed precision, recall and F of `link` on each corpus's labeled utterances.

Usage: PYLSASPK_DATA=... python -m benches.accuracy_link
"""

import warnings

import numpy as np

import pylsaspk
from benches.trials import load_protocol
from pylsaspk.benchmark.protocol import Protocol
from pylsaspk.core.arrays import Array

#: The substring that selects a corpus's utterance ids, and the conversation of an id.
CORPORA = {
    "meetings": ("", lambda id_: id_.partition("_")[0]),
    "assembly": ("", lambda id_: id_.partition("_")[2]),
    "switchboard": ("", lambda id_: id_[:-1]),
    "commands": ("open", lambda id_: id_),
}


def compute_b_cubed(predicted_labels: Array, true_labels: Array) -> tuple[float, float, float]:
    """Return the precision, recall and F-measure of a clustering."""
    is_same_cluster = np.equal.outer(predicted_labels, predicted_labels)
    is_same_speaker = np.equal.outer(true_labels, true_labels)
    correct_counts = (is_same_cluster & is_same_speaker).sum(axis=1)
    precision = (correct_counts / is_same_cluster.sum(axis=1)).mean()
    recall = (correct_counts / is_same_speaker.sum(axis=1)).mean()
    return precision, recall, 2 * precision * recall / (precision + recall)


def get_speaker_labels(protocol: Protocol) -> dict[str, str]:
    """Map each enrollment utterance and target test to its model."""
    enrollment = protocol.enrollment.items()
    labels = {utterance.id: model for model, utterances in enrollment for utterance in utterances}
    return labels | dict(protocol.trials.filter("is_target").select("test", "model").iter_rows())


def main() -> None:
    warnings.simplefilter("ignore", pylsaspk.DataWarning)
    print("| Corpus | Utterances | Speakers | Precision, recall, F | With no background |")
    for name, (substring, get_conversation) in CORPORA.items():
        protocol = load_protocol(name)
        labels = {id_: x for id_, x in get_speaker_labels(protocol).items() if substring in id_}
        utterances = {id_: pylsaspk.Utterance(protocol.corpus, id_) for id_ in labels}
        conversations = {id_: get_conversation(id_) for id_ in labels}
        cells = [f"`{name}`", str(len(labels)), str(len(set(labels.values())))]
        for background in protocol.background, None:
            clusters = pylsaspk.link(utterances, background, conversations)
            metrics = compute_b_cubed(np.array([*clusters.values()]), np.array([*labels.values()]))
            cells.append(", ".join(f"{value:.2f}" for value in metrics))
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
