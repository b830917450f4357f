"""Latent semantic analysis of n-gram counts, with a space per speaker (Khan and Yegnanarayana)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pylsaspk.core import threads
from pylsaspk.core.arrays import Floats, Indices, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.errors import InputError, require_choice, require_positive, warn_user
from pylsaspk.features.ngrams import Ngrams
from pylsaspk.kernels import similarity
from pylsaspk.kernels.ngrams import matching
from pylsaspk.kernels.ngrams.tokens import Units
from pylsaspk.kernels.similarity.measures import Measure
from pylsaspk.methods.base import Method, SpeakerFeatures
from pylsaspk.methods.cohort import MIN_COHORT_SIZE
from pylsaspk.methods.text import lsa_scores
from pylsaspk.methods.text.counts import pool_counts, require_impostors
from pylsaspk.methods.text.explanations import TextExplanation, sum_by_ngram

#: Fitting takes time that is cubic in the number of background columns.
MAX_COLUMNS = 5_000

_TESTS_PER_CHUNK = 256


@dataclass(frozen=True)
class Lsa(Method):
    """Compare a test with a speaker in the truncated SVD of a matrix of n-gram counts.

    Each speaker has a matrix with a row per n-gram, a column for the speaker, and further columns
    for the background. docs/transcripts.md gives the formulas.

    Args:
        similarity: The measure in the latent space: the cosine, Pearson's correlation r as
            (1 + r) / 2, or the extended Jaccard coefficient.
        entropy: Whether to divide each n-gram's counts by their entropy over the speakers.
        test_norm: Whether to apply T-norm, with the background columns as the cohort. It requires
            8 background speakers, and is skipped with a warning if there are fewer.
        rank: The maximum number of singular vectors to keep.
        min_count: The minimum total count of an n-gram in the speaker and the background.
        orders: The lowest and the highest n-gram order, inclusive.
        columns: Whether the background has a column per speaker or per text ("conversation").
        units: The tokens. "auto" is words, but characters in scripts without spaces.
        line_breaks: Whether n-grams end at line breaks. False treats a text as one line.
        fold_variants: Whether variant characters, such as full-width letters, are normalized.

    Raises:
        InputError: If an option is out of range.

    Examples:
        >>> import pylsaspk
        >>> speakers = {"ann": ["you know, it was fine"], "bo": ["I mean, it was fine"]}
        >>> models = pylsaspk.enroll(speakers, method="lsa", min_count=1, test_norm=False)
        >>> models.identify("it rained, you know")[0].name
        'ann'
    """

    similarity: Measure = "cosine"
    entropy: bool = False
    test_norm: bool = True
    rank: int = 100
    min_count: int = 10
    orders: tuple[int, int] = (1, 5)
    columns: Literal["speaker", "conversation"] = "speaker"
    units: Units = "auto"
    line_breaks: bool = True
    fold_variants: bool = True

    def __post_init__(self) -> None:
        require_choice("similarity", self.similarity, similarity.MEASURES)
        require_choice("columns", self.columns, ("speaker", "conversation"))
        require_positive("rank", self.rank)
        require_positive("min_count", self.min_count)

    @property
    def front_end(self) -> Ngrams:
        return Ngrams(self.orders, True, self.units, self.line_breaks, self.fold_variants)

    def fit(
        self, background: SpeakerFeatures, enrolled: SpeakerFeatures | None, workers: int | None
    ) -> State:
        from pylsaspk.methods.text.lsa_space import SpaceOptions, fit_background

        require_impostors("lsa", background)
        if self.columns == "speaker":
            keys, counts = pool_counts(background)
            column_speakers = np.arange(len(background))
        else:
            keys, counts = background.features["keys"], background.features["counts"]
            column_speakers = background.rows.row_indices
        if len(keys) > MAX_COLUMNS:
            raise InputError(
                f"lsa supports at most {MAX_COLUMNS:,} background {self.columns}s, got "
                f"{len(keys):,}; use a smaller background, or the method idiolect"
            )
        has_t_norm = (
            self.test_norm and len(background) + background.held_out_count >= MIN_COHORT_SIZE
        )
        if self.test_norm and not has_t_norm:
            warn_user(
                f"lsa scores are not normalised: test_norm requires at least {MIN_COHORT_SIZE} "
                f"background speakers, got {len(background)}"
            )
        options = SpaceOptions(self.min_count, self.entropy, self.rank)
        is_shared = background.is_enrollment_set and self.columns == "speaker"
        state = fit_background(keys, counts, column_speakers, options, is_shared)
        return {**state, "normalises": np.array(True)} if has_t_norm else state

    def enroll(self, state: State, speakers: SpeakerFeatures, workers: int | None) -> Batch:
        from pylsaspk.methods.text.lsa_space import ModelBuilder, SpaceOptions

        builder = ModelBuilder(state, SpaceOptions(self.min_count, self.entropy, self.rank))
        models = builder.build_models(*pool_counts(speakers), speakers.background_indices, workers)
        unusable_count = sum(not self._is_usable(state, models, k) for k in range(len(models)))
        if unusable_count:
            message = (
                f"too few n-grams reach min_count={self.min_count} to model {unusable_count} of "
                f"{len(models)} speakers; add enrolment or background text, or lower min_count"
            )
            if unusable_count == len(models):
                raise InputError(message)
            warn_user(f"{message}; until then their scores are -inf")
        return models

    def prepare(self, state: State, features: Batch, workers: int | None) -> Batch:
        common = state["common"]
        weights = matching.TermWeights(
            np.zeros(len(common)), common["scales"], common["rows"], state["table"]
        )
        texts, test_indices = (
            matching.split_by_vocabulary(features, common["keys"]),
            np.arange(len(features)),
        )
        products = np.zeros((len(features), len(state["owners"]) + 1))

        def prepare_chunk(span: slice) -> Batch | None:
            weights.add_weighted_counts(products[span], texts["known"], test_indices[span])
            if "shared" not in state:
                return None
            return lsa_scores.project_shared(state, products[span], self.similarity)

        spans = threads.split_range(len(features), _TESTS_PER_CHUNK) or [slice(0)]
        chunks = [c for c in threads.map_chunks(prepare_chunk, spans, workers) if c is not None]
        shared = {"shared": Batch.concatenate(chunks)} if chunks else {}
        return Batch(**texts.columns, products=products, **shared)

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        def score_model(model: int, test_indices: Indices) -> Floats:
            if not self._is_usable(state, models, model):
                return np.full(len(test_indices), -np.inf)
            points = lsa_scores.project_tests(state, models, model, tests, test_indices)
            if "normalises" in state and lsa_scores.get_shared_column(models, model) is None:
                columns = models["axes"][model][models["in_use"][model], : points.shape[1]]
                return lsa_scores.compute_t_norm(points, columns, self.similarity)
            speaker = lsa_scores.get_speaker_vector(state, models, model)
            scores = lsa_scores.compute_similarities(points, speaker[None], self.similarity)[:, 0]
            if "normalises" not in state:
                return scores
            means, variances = (tests["shared"][k][test_indices] for k in ("mean", "variance"))
            return lsa_scores.compute_shared_t_norm(scores, means, variances, len(state["owners"]))

        return matching.score_by_model(score_model, i, j, workers)

    def explain(self, state: State, model: Batch, item: Any) -> TextExplanation:
        """Return weights that sum to the similarity before T-norm, minus 0.5 for "pearson"."""
        if not self._is_usable(state, model, 0):
            return TextExplanation.from_weights({})
        features = self.front_end.extract([item])
        keys, counts = features["keys"].values, features["counts"].values
        # The projection is linear, so each n-gram is projected as a separate test.
        offsets = np.arange(len(keys) + 1)
        terms = Batch(keys=Ragged(keys, offsets), counts=Ragged(counts, offsets))
        tests = self.prepare(state, terms, 1)
        points = lsa_scores.project_tests(state, model, 0, tests, offsets[:-1])
        speaker, test = lsa_scores.get_speaker_vector(state, model, 0), points.sum(axis=0)
        score = lsa_scores.compute_similarities(test[None], speaker[None], self.similarity).item()
        if self.similarity == "pearson":
            speaker, score = speaker - speaker.mean(), score - 0.5
        products = points @ speaker
        weights = products * (score / (products.sum() or 1))
        return TextExplanation.from_weights(
            sum_by_ngram(keys, weights, self.front_end.decode_keys(item))
        )

    def count_normalizations(self, state: State) -> int:
        return int("normalises" in state)

    def check(self, state: State, models: Batch) -> None:
        table, row_indices = state["table"], state["common"]["rows"]
        column_count, rank = len(state["owners"]) + 1, models["energies"].shape[1]
        if "shared" in state:
            has_valid_axes = state["shared"]["axes"].shape == (column_count, rank) and (
                np.isin(models["axes"].lengths, (0, column_count)).all()
            )
        else:
            has_valid_axes = models["axes"].shape[1:] == (column_count, rank)
        if not (
            has_valid_axes
            and table["columns"].values.dtype == np.uint16
            and table["columns"].values.max(initial=0) < column_count
            and table["columns"].values.shape == table["counts"].values.shape
            and ((row_indices >= 0) & (row_indices < len(table))).all()
            and len(state["vocabulary"]) == len(table)
        ):
            raise InputError("the arrays of the lsa models have inconsistent shapes or indices")

    def _is_usable(self, state: State, models: Batch, model: int) -> bool:
        """Return whether the speaker's vector is nonzero, in a space of at least 2 dimensions."""
        speaker = lsa_scores.get_speaker_vector(state, models, model)
        return len(speaker) >= min(2, self.rank) and bool(speaker.any())
