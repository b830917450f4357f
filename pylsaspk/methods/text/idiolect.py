"""The default text method: a cosine of weighted n-gram counts, after nuisance projection.

docs/idiolect.md gives the formulas. `idiolect_background` fits the state.
"""

from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Ragged, compute_offsets, validate_indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError
from pylsaspk.features.idiolect_ngrams import IdiolectNgrams, IdiolectNgramsWithWords
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.kernels.ngrams.tokens import Units
from pylsaspk.methods.base import Method, MethodConfig, SpeakerFeatures
from pylsaspk.methods.cohort import Cohort
from pylsaspk.methods.text import idiolect_background, topic_penalty
from pylsaspk.methods.text.counts import (
    find_boilerplate,
    get_values,
    hash_keys,
    require_impostors,
    subtract_boilerplate,
    subtract_group_boilerplate,
)
from pylsaspk.methods.text.explanations import TextExplanation, sum_by_ngram

MAX_RANK = 1000
#: The entry for the topic penalty in an explanation.
TOPIC_PENALTY_LABEL = "<shared topic>"

#: A gate is 1 if the text's length or disfluency rate is within the first factor of the
#: background's mean, and 0 beyond the second, where truncation or the transcriber is the cause.
_GATE_FACTORS = (2.5, 6)
_TERMS_PER_CHUNK = 100_000


def build_idiolect(
    orders: tuple[int, int] = (1, 3),
    units: Units = "auto",
    line_breaks: bool = True,
    rank: int = 64,
    topic_penalty: bool = True,
) -> Cohort:
    """Build the default text method, which compares wording and suppresses topic and transcriber.

    The score is a cosine of weighted n-gram counts after nuisance attribute projection, minus a
    penalty for shared content words, with S-norm against up to 256 background speakers.

    Args:
        orders: The lowest and the highest n-gram order, inclusive.
        units: The tokens. "auto" is words, but characters in scripts without spaces.
        line_breaks: Whether to count the n-grams at the start and end of lines and sentences.
        rank: The number of nuisance directions to attenuate, from 0 to 1,000.
        topic_penalty: Whether to lower the score of a test that shares unusually many content words
            with an enrolment text. Set it to False if tests come from the enrolment's conversation.

    Returns:
        The method, to pass as `method` to `enroll`, `fit_background` or `link`.

    Raises:
        InputError: If an option is out of range.

    Examples:
        >>> import warnings
        >>> import pylsaspk
        >>> speakers = {"ann": ["well, you know, it was fine"], "bo": ["I mean, it was so fine"]}
        >>> with warnings.catch_warnings(action="ignore"):  # Two speakers are too few for S-norm.
        ...     models = pylsaspk.enroll(speakers, method="idiolect", orders=(1, 2))
        >>> models.identify("well, it rained, you know")[0].name
        'ann'
    """
    front_end = IdiolectNgrams(orders, units, line_breaks, any_transcriber=True)
    method = Idiolect(front_end, rank, log_counts=True, topic_penalty=topic_penalty)
    return Cohort(method, "s", size=256)


@dataclass(frozen=True)
class Idiolect(Method):
    """The `idiolect` method without cohort normalization.

    The defaults are those of the earliest model files. The function `idiolect` sets the current
    ones.

    Args:
        counting: The front end.
        rank: The number of nuisance directions to attenuate, from 0 to 1,000.
        log_counts: Whether a count c becomes log(1 + c) instead of √c.
        topic_penalty: Whether to subtract the penalty for shared content words from the cosine.

    Raises:
        InputError: If `rank` is out of range.
    """

    counting: IdiolectNgrams = field(default_factory=IdiolectNgrams)
    rank: int = 64
    log_counts: bool = False
    topic_penalty: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.rank <= MAX_RANK:
            raise InputError(f"rank must be from 0 to {MAX_RANK:,}, got {self.rank}")

    @cached_property
    def front_end(self) -> IdiolectNgrams:
        if self.topic_penalty:
            return IdiolectNgramsWithWords(*astuple(self.counting))
        return self.counting

    def adapt_for_linking(self) -> MethodConfig:
        """Drop the topic penalty but keep its words, for the topic regression that replaces it."""
        if self.topic_penalty:
            return replace(self, counting=self.front_end, topic_penalty=False)
        return self

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        require_impostors("idiolect", background)
        order = idiolect_background.argsort_texts(background)
        state = idiolect_background.fit_background(
            background, order, self._compress_counts, self.rank, workers
        )
        if self.topic_penalty and (
            topic_model := topic_penalty.fit_topic_model(background, order, workers)
        ):
            return {**state, "topic": topic_model}
        return state

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        features, shared_boilerplate = speakers.features, _get_boilerplate(state)

        def enroll_chunk(span: slice) -> Batch:
            offsets = speakers.offsets[span.start : span.stop + 1]
            speaker_texts = [slice(*bounds) for bounds in pairwise(offsets.tolist())]
            boilerplates = [
                np.append(shared_boilerplate, find_boilerplate(features, texts))
                for texts in speaker_texts
            ]
            counts = subtract_group_boilerplate(boilerplates, features, speaker_texts)
            rows, gates = self._build_vectors(state, features, offsets, counts)
            # Each text is scaled to the square root of its size. A rare n-gram that occurs in only
            # one of the texts probably reflects its topic, and is scaled by its recurrence weight.
            sizes = ngrams.sum_rows(Ragged(counts, rows["values"].offsets)).astype(np.float64)
            pooling = sparse.Pooling(offsets - offsets[0], sizes, state["everyday"])
            models = _project_vectors(state, rows, gates, pooling)
            if "topic" in state:
                words = topic_penalty.count_topic_words(features, speaker_texts, boilerplates)
                models["topic"] = topic_penalty.enroll_topic_vectors(
                    state["topic"], *words, pooling.groups, sizes
                )
            return Batch(**models)

        term_counts = np.diff(features["keys"].offsets[speakers.offsets])
        return threads.map_row_chunks(enroll_chunk, term_counts, _TERMS_PER_CHUNK, workers)

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        def prepare_chunk(texts: slice) -> Batch:
            tests = _project_vectors(state, *self._build_test_vectors(state, features, texts))
            if "topic" in state:
                words = topic_penalty.count_topic_words(
                    features, [texts], [_get_boilerplate(state)]
                )
                tests["topic"] = topic_penalty.prepare_topic_vectors(state["topic"], *words)
            return Batch(**tests)

        term_counts = features["keys"].lengths
        return threads.map_row_chunks(prepare_chunk, term_counts, _TERMS_PER_CHUNK, workers)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        scores = sparse.compute_pair_dots(models, tests, i, j, workers)
        if "topic" in state:
            trials = np.flatnonzero(scores > 0)
            overlaps = topic_penalty.compute_pair_overlaps(
                state["topic"], models["topic"], tests["topic"], i[trials], j[trials], workers
            )
            scores[trials] -= topic_penalty.compute_penalties(
                state["topic"], overlaps, scores[trials]
            )
        scores[models["blank"][i] | tests["blank"][j]] = -np.inf
        return scores

    def score_all(self, state: State, models: Batch, tests: Batch, workers: int | None) -> Floats:
        scores = sparse.compute_all_dots(models, tests, workers)
        if "topic" in state:
            overlaps = topic_penalty.compute_all_overlaps(
                state["topic"], models["topic"], tests["topic"], workers
            )
            scores -= topic_penalty.compute_penalties(state["topic"], overlaps, scores)
        scores[models["blank"]] = scores[:, tests["blank"]] = -np.inf
        return scores

    def explain(self, state: State, model: Batch, item: Any) -> TextExplanation:
        """Return weights that sum to the score. A topic penalty is listed as `<shared topic>`."""
        features, directions = self.front_end.extract([item]), state["directions"]
        rows, gates = self._build_test_vectors(state, features, slice(0, 1))
        columns, values = rows["columns"].values, rows["values"].values
        model_columns, model_values = model["columns"][0], model["values"][0]

        # The score is linear in the test's values. A model's first values are its projections.
        scales = np.append(np.ones(directions.shape[1] - gates.shape[1]), gates)
        corrections = np.append(directions @ (scales * model_values[: len(scales)]), 0)
        gradient = corrections[np.minimum(columns - np.uint32(sparse.FIRST_TERM), len(directions))]
        column_to_value = dict(zip(model_columns.tolist(), model_values.tolist(), strict=True))
        gradient += [column_to_value.get(column, 0) for column in columns.tolist()]
        contributions = gradient * values * sparse.damp_directions(rows, directions, gates)[1]
        weights = sum_by_ngram(
            features["keys"].values, contributions, self.front_end.decode_keys(item)
        )
        if "topic" in state:
            test = self.prepare(state, features, 1)
            overlap = topic_penalty.compute_all_overlaps(
                state["topic"], model["topic"], test["topic"], 1
            )
            penalty = topic_penalty.compute_penalties(state["topic"], overlap, contributions.sum())
            weights[TOPIC_PENALTY_LABEL] = -penalty.item()
        return TextExplanation.from_weights(weights)

    def check(self, state: State, models: Batch) -> None:
        sparse.validate_rows(models)
        term_count = len(state["vocabulary"])
        shapes = state["weights"].shape, state["everyday"].shape, state["directions"].shape[:-1]
        if shapes != ((term_count + 1,), (term_count + 1,), (term_count,)):
            raise InputError(
                f"the weights and directions of idiolect have shapes {shapes}, which do not match "
                f"its vocabulary of {term_count} n-grams"
            )
        if (kinds := state.get("measured_kinds")) is not None:
            validate_indices("idiolect's kinds", kinds, ngrams.MAX_ORDER + 1)
            if kinds.shape != state["usual_measures"].shape:
                raise InputError(
                    f"idiolect has {kinds.size} gated kinds, but "
                    f"{state['usual_measures'].size} mean rates"
                )
        if "topic" in state:
            topic_penalty.validate_topic_arrays(state["topic"], models["topic"])

    def _compress_counts(self, counts: Array) -> Floats:
        values: Floats = (np.log1p if self.log_counts else np.sqrt)(counts, dtype=np.float32)
        return values

    def _build_vectors(
        self, state: State, features: Batch, text_offsets: Indices, counts: Array
    ) -> tuple[Batch, Floats]:
        """Return a sparse row of weighted `counts` per text, and a row of gates per group of texts.

        Group k is the rows ``text_offsets[k]:text_offsets[k + 1]`` of `features`.
        """
        texts = slice(text_offsets[0], text_offsets[-1])
        keys = get_values(features["keys"], texts)
        indices = ngrams.locate_keys(keys, state["vocabulary"])
        columns = (indices + sparse.FIRST_TERM).astype(np.uint32)
        columns = np.where(indices < 0, hash_keys(keys), columns)
        values = self._compress_counts(counts) * state["weights"][indices]
        offsets = compute_offsets(np.diff(features["keys"].offsets[texts.start : texts.stop + 1]))
        rows = Batch(columns=Ragged(columns, offsets), values=Ragged(values, offsets))
        group_keys = Ragged(keys, offsets[text_offsets - text_offsets[0]])
        return rows, _compute_gates(state, group_keys, counts, np.diff(text_offsets))

    def _build_test_vectors(
        self, state: State, features: Batch, texts: slice
    ) -> tuple[Batch, Floats]:
        counts = subtract_boilerplate(_get_boilerplate(state), features, texts)
        return self._build_vectors(state, features, np.arange(texts.start, texts.stop + 1), counts)


def _get_boilerplate(state: State) -> Array:
    boilerplate: Array = state.get("notices", np.empty(0, np.uint32))  # Absent in format 1.
    return boilerplate


def _compute_gates(state: State, keys: Ragged, counts: Array, text_counts: Indices) -> Floats:
    """Return the weight, from 0 to 1, of each gated direction for each row of `keys`."""
    if "measured_kinds" not in state:  # Format 1 has no gated directions.
        return np.empty((len(keys), 0))
    kind_counts = idiolect_background.count_kinds(keys, counts)
    rates = idiolect_background.compute_rates(kind_counts, text_counts, state["measured_kinds"])
    log_ratios = np.abs(np.log(np.maximum(rates / state["usual_measures"], 1e-9)))
    gates: Floats = np.interp(log_ratios, np.log(_GATE_FACTORS), (1, 0))
    return gates


def _project_vectors(
    state: State, rows: Batch, gates: Floats, pooling: sparse.Pooling | None = None
) -> dict[str, Any]:
    """Return the columns of tests, or with `pooling` of models. `blank` marks the zero vectors."""
    vectors, scales = sparse.damp_directions(rows, state["directions"], gates, pooling)
    return {**vectors.columns, "blank": scales == 0}
