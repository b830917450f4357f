"""The speaker of each model and test, from a speaker list or inferred from the key."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from pylsaspk.core.arrays import Array, Indices, sample_evenly
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.evaluation.trial_index import TrialIndex
from pylsaspk.files.column_layout import Label
from pylsaspk.files.ids import IdEncoder

#: What a bootstrap resamples.
type ResamplingUnit = Literal["speakers", "models", "trials"]

#: An inferred assignment is rejected if more than this fraction of the non-target trials would
#: have the same speaker on both sides.
MAX_CONFLICT_FRACTION = 0.01
_MAX_SAMPLE_SIZE = 1 << 17


class SpeakerAssignment(NamedTuple):
    """The speaker index of each model and test, independent of the order of the trials."""

    model_speakers: Indices
    #: None if the trials have no ids.
    test_speakers: Indices | None
    unit: ResamplingUnit


def invert_groups(groups: Mapping[str, Sequence[str]], noun: str) -> dict[str, str]:
    """Map each id to the name of its group. `noun` is what an error message calls the groups."""
    id_to_group = {id_: name for name, ids in groups.items() for id_ in ids}
    if shared := [id_ for name, ids in groups.items() for id_ in ids if id_to_group[id_] != name]:
        raise InputError(f"{format_names(shared)} are listed under two {noun}; keep one for each")
    return id_to_group


def get_speaker_prefix(id_: str) -> str:
    """Return the text before the first `/` or `-`: the speaker in VoxCeleb and Kaldi ids."""
    return id_.partition("/")[0].partition("-")[0]


def assign_speakers(index: TrialIndex, id_to_speaker: Mapping[str, str]) -> SpeakerAssignment:
    """Use `id_to_speaker` or, if it is empty, the first inference that the key does not contradict.

    A test that is in no target trial and has no listed speaker is a speaker of its own.
    """
    if not index.has_ids:
        return SpeakerAssignment(np.arange(len(index)), None, "trials")
    target_pairs = index.pairs[index.labels == Label.TARGET.value]
    if id_to_speaker:
        return _assign_listed_speakers(index, target_pairs, id_to_speaker, "speakers")
    rows = sample_evenly(len(index), _MAX_SAMPLE_SIZE)
    models, tests = index.pairs[rows[index.labels[rows] == Label.NONTARGET.value]].T
    for model_speakers, test_speakers in _iter_candidate_assignments(index, target_pairs):
        conflict_count = np.sum(model_speakers[models] == test_speakers[tests])
        if conflict_count <= MAX_CONFLICT_FRACTION * len(models):
            merges_models = len(np.unique(model_speakers)) < len(model_speakers)
            unit: ResamplingUnit = "speakers" if merges_models else "models"
            return SpeakerAssignment(model_speakers, test_speakers, unit)
    # Tests with several speakers connect all the models, so each model counts as one speaker.
    model_to_speaker = {model: model for model in index.model_ids}
    return _assign_listed_speakers(index, target_pairs, model_to_speaker, "models")


def _iter_candidate_assignments(
    index: TrialIndex, target_pairs: Array
) -> Iterator[tuple[Indices, Indices]]:
    """Yield speaker indices of the models and tests: by id prefix, then by target trials."""
    ids, model_count = index.model_ids + index.test_ids, len(index.model_ids)
    models, tests = target_pairs[:, 0], model_count + target_pairs[:, 1]
    # One trial usually rules out prefixes, which saves a pass over all the ids.
    if get_speaker_prefix(ids[models[0]]) == get_speaker_prefix(ids[tests[0]]):
        prefixes = _rank_names([get_speaker_prefix(id_) for id_ in ids])
        if np.array_equal(prefixes[models], prefixes[tests]):
            yield prefixes[:model_count], prefixes[model_count:]

    # A model and a test with equal ids are first treated as one utterance, and then as two.
    ranks = _rank_names(ids)
    for nodes in (ranks, 2 * ranks + (np.arange(len(ids)) >= model_count)):
        speakers = _find_components(int(nodes.max()) + 1, nodes[models], nodes[tests])[nodes]
        yield speakers[:model_count], speakers[model_count:]


def _find_components(node_count: int, models: Indices, tests: Indices) -> Indices:
    """Label the connected components of the model-test edges, in the order of their lowest node."""
    if (np.bincount(np.append(models, tests))[tests] == 1).all():
        # Each test has one edge, so each model is a component. This usual case avoids importing
        # SciPy, which takes longer than evaluating a small list.
        labels = np.arange(node_count)
        np.minimum.at(labels, models, tests)
        labels[tests] = labels[models]
        return labels
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(models), bool), (models, tests)), shape=(node_count, node_count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def _assign_listed_speakers(
    index: TrialIndex, target_pairs: Array, id_to_speaker: Mapping[str, str], unit: ResamplingUnit
) -> SpeakerAssignment:
    if unlisted := [model for model in index.model_ids if model not in id_to_speaker]:
        raise InputError(f"speakers has no entry for the models {format_names(unlisted)}; add them")
    test_to_speaker = id_to_speaker if unit == "speakers" else {}
    names = [id_to_speaker[model] for model in index.model_ids]
    # The tab sorts an unlisted test before every speaker, so that the maximum below replaces it
    # with the speaker of its target trial.
    ranks = _rank_names(names + [test_to_speaker.get(test, f"\t{test}") for test in index.test_ids])
    model_speakers, test_speakers = ranks[: len(names)], ranks[len(names) :]
    is_unlisted = np.array([test not in test_to_speaker for test in index.test_ids])
    models, tests = target_pairs[is_unlisted[target_pairs[:, 1]]].T
    np.maximum.at(test_speakers, tests, model_speakers[models])
    return SpeakerAssignment(model_speakers, test_speakers, unit)


def _rank_names(names: list[str]) -> Indices:
    """Return the index of each name among the sorted distinct names."""
    distinct = IdEncoder()
    codes = distinct.encode(names)
    return np.argsort(sorted(range(len(distinct)), key=distinct.names.__getitem__))[codes]
