"""Speaker linking: clustering the anonymous speakers of many conversations."""

import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.backend.speaker_table import SpeakerTable
from pylsaspk.core import progress, threads
from pylsaspk.core.errors import InputError, format_names
from pylsaspk.decision.calibration import CalibrationError
from pylsaspk.decision.clustering import cluster_scores
from pylsaspk.decision.tail_fit import estimate_threshold
from pylsaspk.decision.thresholds import get_calibration
from pylsaspk.files.sources import Source
from pylsaspk.methods.base import MethodConfig
from pylsaspk.methods.text.topic_regression import subtract_topic_effect
from pylsaspk.models.enroll import build_snapshot
from pylsaspk.models.manifest import BackgroundSource
from pylsaspk.models.models import Models

#: Every pair is scored, which takes 5 GB at this size.
MAX_ITEM_COUNT = 20_000


def link[Id: Hashable](
    items: Mapping[Id, Source],
    background: BackgroundSource | Models | os.PathLike[str] | None = None,
    conversations: Mapping[Id, Hashable] | None = None,
    method: str | MethodConfig | None = None,
    *,
    workers: int | None = None,
    **options: object,
) -> dict[Id, int]:
    """Cluster utterances by speaker, with nobody enrolled.

    Args:
        items: From 2 to 20,000 ids, each with all that one speaker said in one conversation.
        background: Other speakers, as in `enroll`. By default `items` serve as the background.
        conversations: Each id's conversation, as in `Corpus.conversations`. Two ids of one
            conversation are never linked.
        method: As in `enroll`.
        workers: The number of threads, or None for one per core.
        options: The method's options.

    Returns:
        A cluster number for each id, counted from 0 in the order of `items`. An empty utterance
        is a cluster of its own.

    Raises:
        InputError: If the number of items is out of range, if `conversations` names none of them,
            or for any of the causes in `enroll`.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> rng = np.random.default_rng(0)
        >>> vectors = rng.normal(size=(10, 32)).repeat(3, axis=0) + rng.normal(0, 0.1, (30, 32))
        >>> clusters = pylsaspk.link(dict(enumerate(vectors)), method="vectors")
        >>> [clusters[index] for index in range(6)]
        [0, 0, 0, 1, 1, 1]
    """
    if not isinstance(items, Mapping) or not 1 < len(items) <= MAX_ITEM_COUNT:
        raise InputError(f"items must be a dict of 2 to {MAX_ITEM_COUNT:,} ids, each with its item")
    ids = {str(id_): id_ for id_ in items}
    if conversations and not any(id_ in conversations for id_ in items):
        raise InputError(f"conversations names none of the items, such as {format_names(ids)}")
    speakers = {name: [items[id_]] for name, id_ in ids.items()}
    snapshot = build_snapshot(speakers, background, method, workers, options, is_linking=True)
    scorer, enrolled = snapshot.backend.scorer, snapshot.enrolled
    features = enrolled.speakers.features
    tests = scorer.prepare(features, workers)
    scores = np.empty((len(enrolled), len(enrolled)), np.float32)

    def score_block(block: slice) -> None:
        models = enrolled.models.take(np.arange(block.start, block.stop))
        scores[block] = scorer.score_all(models, tests, workers)

    with progress.track_progress("Comparing all pairs"):
        threads.map_chunks(score_block, threads.split_range(len(enrolled), 256), workers)
        if "unigrams" in features.columns:  # Only `idiolect` with `topic_penalty` extracts them.
            subtract_topic_effect(scores, features["unigrams"], workers)
    get_min_threshold: Callable[[float], float] | None = None
    if not snapshot.backend.is_enrollment_set:
        with suppress(CalibrationError):
            calibration = get_calibration(Snapshot(snapshot.backend, SpeakerTable()), workers)
            get_min_threshold = partial(estimate_threshold, calibration.impostor_scores)
    names = enrolled.speakers.names
    codes = _number_values([(conversations or {}).get(ids[name], object()) for name in names])
    clusters = cluster_scores(scores, np.array(codes), get_min_threshold)
    labels = dict(zip(names, clusters.tolist(), strict=True))
    return dict(zip(ids.values(), _number_values([labels.get(n, n) for n in ids]), strict=True))


def _number_values(values: list[Hashable]) -> list[int]:
    """Number the distinct values from 0, in the order of their first occurrence."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]
