"""Warnings about trials that are unscorable, unreadable or test a model on its own enrollment."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np

from pylsaspk.core.arrays import Indices
from pylsaspk.core.errors import format_names, warn_user
from pylsaspk.files.corpus.base import remove_extension
from pylsaspk.scoring.encoded_trials import EncodedTrials, ScoredBlock

_EXAMPLE_COUNT = 3


class TrialWarnings:
    """Counts the trials of each category block by block, and keeps the first few as examples."""

    def __init__(self, trials: EncodedTrials, enrollment_ids: Mapping[str, Sequence[str]]) -> None:
        self.trial_count = 0
        self._trials = trials
        # Enrollment utterances are indexed by id without extension, so that `a.wav` matches `a`.
        index_by_id: dict[str, int] = {}
        pairs = [
            model_code << 32 | index_by_id.setdefault(alias, len(index_by_id))
            for model_code, name in enumerate(trials.model_ids)
            for id_ in enrollment_ids.get(name, ())
            for alias in _list_aliases(id_)
        ]
        self._enrollment_pairs = np.sort(np.array(pairs, dtype=np.int64))
        test_ids = (remove_extension(id_) if "." in id_ else id_ for id_ in trials.test_ids)
        #: By test code: the index of the enrollment utterance that the test is, or -1.
        self._utterance_indices = np.fromiter(map(index_by_id.get, test_ids, repeat(-1)), np.int64)
        self._is_enrollment_utterance = self._utterance_indices >= 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)

    def add_block(self, block: ScoredBlock) -> None:
        (model_codes, test_codes, *_), scores = block.codes, block.numbers[0]
        self.trial_count += len(scores)
        if not np.isfinite(scores).all():
            unscorable, unreadable = map(np.flatnonzero, (scores == -np.inf, np.isnan(scores)))
            self._count_trials("are unscorable, and score -inf", block, unscorable)
            self._count_trials("have an unreadable utterance, and score nan", block, unreadable)
        if self._is_enrollment_utterance.any():
            candidates = np.flatnonzero(self._is_enrollment_utterance.take(test_codes))
            pairs = model_codes[candidates].astype(np.int64) << 32
            pairs |= self._utterance_indices[test_codes[candidates]]
            indices = np.searchsorted(self._enrollment_pairs, pairs)
            self._count_trials(
                "test a model on its own enrolment, which understates error rates",
                block,
                candidates[self._enrollment_pairs.take(indices, mode="clip") == pairs],
            )

    def _count_trials(self, category: str, block: ScoredBlock, indices: Indices) -> None:
        self._counts[category] += len(indices)
        for index in indices[: _EXAMPLE_COUNT - len(self._examples[category])]:
            model_id = self._trials.model_ids[block.codes[0, index]]
            test_id = self._trials.test_ids[block.codes[1, index]]
            self._examples[category].append(f"{model_id} {test_id}")

    def emit_warnings(self) -> None:
        for category, count in (+self._counts).items():
            warn_user(
                f"{count:,} of the trials {category}, such as "
                f"{format_names(self._examples[category])}"
            )


def _list_aliases(enrollment_id: str) -> list[str]:
    """Return the ids that a list may use for an utterance: for a file, any suffix of its path."""
    if not enrollment_id.startswith("/"):
        return [enrollment_id]
    components = remove_extension(enrollment_id).split("/")
    return ["/".join(components[k:]) for k in range(len(components))]
