"""Detection of systems or quality measures that are passed to a fusion in the wrong order."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.errors import InputError, warn_user

#: The values indicate another order if that order brings this fraction of an input's values, and
#: at least `MIN_VALUE_COUNT` of them, back into the training ranges. Scores of the training
#: population fall outside its range with a probability of only 2 / (training trials + 1).
MIN_VALUE_FRACTION = 0.1
MIN_VALUE_COUNT = 20
_MAX_SAMPLE_SIZE = 1024


class TrainedInput(Protocol):
    """The name and the value range of one input at training time."""

    @property
    def name(self) -> str: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def remove_common_directory(names: Sequence[str]) -> list[str]:
    """Remove the directory that all `names` share, which a saved fusion should not disclose."""
    paths = [name.split("/") for name in names]
    while paths and all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def check_input_order(
    noun: str, trained: Sequence[TrainedInput], names: Sequence[str], values: Sequence[Floats]
) -> None:
    """Raise `InputError` if the inputs match the training inputs better in another order.

    The names decide if they identify the inputs, and otherwise the value ranges do. If the names
    confirm the order and the ranges contradict it, the result is a warning.

    Args:
        noun: What messages call the inputs, in the plural.
        trained: The training inputs. It is empty for a fusion that did not record them.
        names: The name of each input, or an empty sequence.
        values: The values of each input, of shape (trials,) or (sides, trials).
    """
    if len(trained) < 2:
        return
    identity = list(range(len(trained)))
    name_order = _match_names([each.name for each in trained], names)
    order: list[int] | None
    if name_order not in (None, identity):
        order, evidence = name_order, "names"
    else:
        order, evidence = _match_ranges(trained, values), "value ranges"
    if order is None or order == identity:
        return
    labels = names if len(set(names)) == len(trained) else [f"number {k + 1}" for k in identity]
    training_inputs = ", ".join(
        f"{each.name or f'number {number}'} ({each.low:.4g} to {each.high:.4g})"
        for number, each in enumerate(trained, 1)
    )
    message = (
        f"the {evidence} of the {noun} indicate another order than in training, which used "
        f"{training_inputs}; pass them in the order {', '.join(labels[k] for k in order)}"
    )
    if name_order == identity:
        warn_user(message)
    else:
        raise InputError(f"{message}, or name them as in training if their order is right")


def _match_names(trained_names: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Return the index in `names` of each training input, or None if the names do not tell.

    Names match by the words that distinguish them, so dev/plda.txt matches plda_eval.scores.
    """
    if min(len(set(trained_names)), len(set(names))) < 2:
        return None
    words = _extract_distinctive_words(names)
    overlaps = np.array(
        [[len(a & b) for b in words] for a in _extract_distinctive_words(trained_names)], float
    )
    order = _solve_assignment(overlaps)
    matched_count = np.count_nonzero(overlaps[:, order].diagonal())
    # One input may be matched by elimination, but a single shared word can be a coincidence.
    return order if matched_count >= max(2, len(order) - 1) else None


def _extract_distinctive_words(names: Sequence[str]) -> list[set[str]]:
    """Return the words of each name that not all names share.

    A name without such a word, like ecapa beside ecapa_plda, gets the empty string instead.
    """
    words = [set(re.findall(r"[^\W\d_]+|\d+", name.casefold())) for name in names]
    common_words = set.intersection(*words)
    return [name_words - common_words or {""} for name_words in words]


def _match_ranges(trained: Sequence[TrainedInput], values: Sequence[Floats]) -> list[int] | None:
    """Return the order that fits the training ranges clearly better than the given one, if any."""
    trial_count = values[0].shape[-1]
    if trial_count < MIN_VALUE_COUNT:
        return None
    samples = [each[..., :: 1 + trial_count // _MAX_SAMPLE_SIZE] for each in values]

    def compute_fraction_in_range(sample: Floats, limits: TrainedInput) -> float:
        outside_count = np.count_nonzero(sample > limits.high)
        outside_count += np.count_nonzero(sample[sample < limits.low] > -np.inf)
        return float(1 - outside_count / sample.size)

    min_gain = max(MIN_VALUE_FRACTION, MIN_VALUE_COUNT / trial_count)
    given_total = sum(map(compute_fraction_in_range, samples, trained, strict=True))
    if len(trained) - given_total < min_gain:
        return None
    fractions_in_range = np.array(
        [[compute_fraction_in_range(sample, each) for sample in samples] for each in trained]
    )
    order = _solve_assignment(fractions_in_range)
    gain = fractions_in_range[:, order].trace() - given_total
    return order if gain >= min_gain else None


def _solve_assignment(similarities: Floats) -> list[int]:
    """Return the column for each row that maximizes the total, preferring the identity on a tie."""
    identity = list(range(len(similarities)))
    if (similarities.diagonal() == similarities.max(axis=1)).all():
        return identity  # The usual case avoids the slow import.
    from scipy.optimize import linear_sum_assignment

    order: list[int] = linear_sum_assignment(similarities, maximize=True)[1].tolist()
    return order if similarities[:, order].trace() > similarities.trace() else identity
