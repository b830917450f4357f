"""The latent space of each `lsa` speaker, computed from a Gram matrix instead of an SVD.

W has a row per term, the speaker's counts in column 0 and the background's in the other columns.
D is the diagonal matrix of squared term weights, with zero for a term below `min_count`. If
D^½ W = T S Cᵀ, then WᵀDW = C S² Cᵀ and a test x is projected to xᵀDW C S⁻², so T is never formed.

The background's part of WᵀDW and of xᵀDW is computed once, with the weights of the background
alone. A model stores corrections for the terms whose weight its speaker changes.

The state has these keys:

- `vocabulary`, `table`: the background's sorted n-gram keys, and a sparse row of counts for each.
- `owners`, `entropy_over`: the speaker index of each background column.
- `common`: the terms with a nonzero weight in the background alone, and those weights (`scales`).
- `gram` or `factorization`: the background's WᵀDW, or its tridiagonal form if it is large.
- `shared`: only if the enrolled speakers are the background, each with one column. Their matrices
  W then differ only in the order of the columns, so they share one decomposition.

A model has the columns `axes` (C), `energies` (the diagonal of S²), `in_use` (a mask of the columns
of W), and the weight corrections of `common` and of other (`extra`) terms. With a `shared`
decomposition, `axes` is Ragged, and is empty for the models that use that decomposition.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pylsaspk.core import threads
from pylsaspk.core.arrays import Array, Floats, Indices, Mask, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams.matching import TermWeights
from pylsaspk.methods.text import lsa_eigen

#: Lower bound on a term's entropy, in nats. A term of one speaker would otherwise weigh 1 / 0.
MIN_ENTROPY = 0.1
#: An eigenvalue, squared norm or weight change below this relative size is rounding error.
RELATIVE_TOLERANCE = 1e-12
#: Lanczos iteration is faster than a full decomposition from this many columns per eigenpair.
_MIN_LANCZOS_COLUMNS_PER_RANK = 6


@dataclass(frozen=True)
class SpaceOptions:
    """The options of `Lsa` that determine the latent spaces."""

    min_count: int
    entropy: bool
    rank: int

    def should_use_lanczos(self, column_count: int) -> bool:
        """With entropy weighting, a speaker changes all its terms, so the update has full rank."""
        min_column_count = _MIN_LANCZOS_COLUMNS_PER_RANK * max(self.rank, 50)
        return column_count >= min_column_count and not self.entropy

    def compute_weights(
        self, rows: csr_array, column_mask: Mask, speaker_counts: Array, column_speakers: Indices
    ) -> Floats:
        """Return the diagonal of D for the terms with these background `rows` and `speaker_counts`.

        The entropy is over speakers, and `column_speakers` gives the speaker of columns 1 and up.
        """
        totals = rows @ column_mask.astype(np.float64) + speaker_counts
        weights: Floats = (totals >= self.min_count).astype(np.float64)
        if self.entropy:
            entries = np.arange(1, len(column_mask)), column_speakers
            by_speaker = rows @ csr_array((column_mask[1:].astype(np.float64), entries))
            by_speaker.data = _compute_n_log_n(by_speaker.data)
            sums = by_speaker.sum(axis=1) + _compute_n_log_n(speaker_counts)
            entropies = (_compute_n_log_n(totals) - sums) / np.maximum(totals, 1)
            weights /= np.maximum(entropies, MIN_ENTROPY) ** 2
        return weights


def fit_background(
    keys: Ragged, counts: Ragged, column_speakers: Indices, options: SpaceOptions, is_shared: bool
) -> State:
    """Return the state, given a row of n-gram `keys` and `counts` per background column."""
    column_count = len(column_speakers) + 1
    vocabulary, table = _build_term_table(keys, counts)
    term_indices = np.flatnonzero(ngrams.sum_rows(table["counts"]) >= options.min_count)
    rows = _get_term_rows(table, term_indices, column_count)
    weights = options.compute_weights(
        rows, np.ones(column_count, bool), np.zeros(len(term_indices)), column_speakers
    )
    gram = lsa_eigen.compute_gram(rows, weights)
    state: dict[str, Any] = {
        "vocabulary": vocabulary,
        "table": table,
        "owners": column_speakers,
        "entropy_over": column_speakers,
        "common": Batch(keys=vocabulary[term_indices], scales=weights, rows=term_indices),
    }
    if options.should_use_lanczos(column_count):
        state["factorization"] = lsa_eigen.tridiagonalize_gram(gram)
    else:
        state["gram"] = gram
    if is_shared:
        axes, eigenvalues = ModelBuilder(state, options).decompose_gram(
            np.zeros(column_count), rows[:0], weights[:0], np.arange(column_count) > 0
        )
        checksums = np.array([*map(_compute_checksum, keys, counts, strict=True)])
        state["shared"] = {"axes": axes, "energies": eigenvalues, "checksums": checksums}
    return state


class ModelBuilder:
    """Builds speakers' models against one fitted background."""

    def __init__(self, state: State, options: SpaceOptions) -> None:
        self.state = state
        self.options = options
        self.column_count = len(state["owners"]) + 1
        self.rank = min(options.rank, self.column_count)
        # Format 1 computed the entropy over columns, even if a speaker has several.
        self.column_speakers = state.get("entropy_over", np.arange(self.column_count - 1))
        self.factorization = state.get("factorization")
        if self.factorization is None and options.should_use_lanczos(self.column_count):
            # Formats 1 and 2 store the Gram matrix at any size.
            self.factorization = lsa_eigen.tridiagonalize_gram(state["gram"])

    def build_models(
        self, keys: Ragged, counts: Ragged, background_indices: Indices, workers: int | None
    ) -> Batch:
        """Return a model per row of `counts`. Each excludes its speaker's background columns."""
        shared = self.state.get("shared")

        def build_model(speaker: int) -> Batch:
            index, terms = background_indices[speaker], (keys[speaker], counts[speaker])
            column_mask = np.append(True, self.state["owners"] != index)
            if column_mask.all():
                return self._build_model(*terms, column_mask)
            if shared is not None and shared["checksums"][index] == _compute_checksum(*terms):
                return self._make_model(shared["axes"][:0], shared["energies"], column_mask)
            return self._build_model(*self._add_excluded_terms(*terms, column_mask), column_mask)

        return Batch.concatenate(threads.map_chunks(build_model, range(len(keys)), workers))

    def decompose_gram(
        self, first_row: Floats, update_rows: csr_array, coefficients: Floats, column_mask: Mask
    ) -> tuple[Floats, Floats]:
        """Return C and the diagonal of S², padded with zeros beyond the numerical rank.

        `lsa_eigen` describes the parameters.
        """
        update = first_row, update_rows, coefficients, column_mask
        if self.factorization is None:
            values, vectors = lsa_eigen.solve_dense(self.state["gram"], *update)
        else:
            values, vectors = lsa_eigen.solve_lanczos(self.factorization, *update, self.rank)
        rank = min(self.rank, int((values > RELATIVE_TOLERANCE * abs(values[-1])).sum()))
        vectors = vectors[:, ::-1][:, :rank]
        vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(rank)])
        # A column without terms must be a zero vector, or its cosine would be that of noise.
        vectors[np.square(vectors).sum(axis=1) < RELATIVE_TOLERANCE] = 0
        axes, eigenvalues = np.zeros((self.column_count, self.rank)), np.zeros(self.rank)
        axes[column_mask, :rank], eigenvalues[:rank] = vectors, values[::-1][:rank]
        return axes, eigenvalues

    def _build_model(self, keys: Array, counts: Array, column_mask: Mask) -> Batch:
        table, common = self.state["table"], self.state["common"]
        row_indices = ngrams.locate_keys(keys, self.state["vocabulary"])
        common_indices = ngrams.locate_keys(keys, common["keys"])
        background_weights = np.append(common["scales"], 0)[common_indices]

        # Added counts alone cannot change the weight of a term that has reached `min_count`.
        may_change = (common_indices < 0) | self.options.entropy | ~column_mask.all()
        rows = _get_term_rows(table, row_indices[may_change], self.column_count)
        weights = background_weights.copy()
        weights[may_change] = self.options.compute_weights(
            rows, column_mask, counts[may_change], self.column_speakers
        )
        changes = weights - background_weights
        changes[(row_indices < 0) | (np.abs(changes) <= RELATIVE_TOLERANCE * weights)] = 0
        weighted_counts = weights * counts

        # Row 0 of WᵀDW is xᵀDW for the speaker's counts x.
        first_row = np.zeros((1, self.column_count))
        speaker = _make_row(keys=np.arange(len(keys), dtype=np.uint32), counts=counts)
        term_weights = TermWeights(
            weighted_counts, weights * (row_indices >= 0), row_indices, table
        )
        term_weights.add_weighted_counts(first_row, speaker, np.arange(1))
        axes, eigenvalues = self.decompose_gram(
            first_row[0],
            rows[np.flatnonzero(changes[may_change])],
            changes[changes != 0],
            column_mask,
        )
        terms = Batch(
            keys=keys,
            places=common_indices,
            rows=row_indices,
            first=weighted_counts,
            scales=changes,
        )
        is_used = (weighted_counts != 0) | (changes != 0)
        return self._make_model(axes, eigenvalues, column_mask, terms.take(np.flatnonzero(is_used)))

    def _make_model(
        self, axes: Floats, eigenvalues: Floats, column_mask: Mask, terms: Batch | None = None
    ) -> Batch:
        terms = _NO_TERMS if terms is None else terms
        is_common = terms["places"] >= 0
        return Batch(
            axes=Ragged.from_rows([axes]) if "shared" in self.state else axes[None],
            energies=eigenvalues[None],
            in_use=column_mask[None],
            common=_make_row(**{name: terms[name][is_common] for name in _COMMON_COLUMNS}),
            extra=_make_row(**{name: terms[name][~is_common] for name in _EXTRA_COLUMNS}),
        )

    @cached_property
    def _common_rows(self) -> csr_array:
        return _get_term_rows(self.state["table"], self.state["common"]["rows"], self.column_count)

    def _add_excluded_terms(
        self, keys: Array, counts: Array, column_mask: Mask
    ) -> tuple[Array, Array]:
        """Add the common terms of the excluded columns with count 0: their weights may change."""
        is_affected = self._common_rows @ (~column_mask).astype(np.float64) > 0
        all_keys, _ = ngrams.count_unique(
            np.append(keys, self.state["common"]["keys"][is_affected])
        )
        return all_keys, ngrams.look_up_values(all_keys, keys, counts)


_COMMON_COLUMNS = "places", "first", "scales"
_EXTRA_COLUMNS = "keys", "first", "scales", "rows"
_NO_TERMS = Batch(
    keys=np.empty(0, np.uint64),
    places=np.empty(0, np.int64),
    rows=np.empty(0, np.int64),
    first=np.empty(0),
    scales=np.empty(0),
)


def _build_term_table(keys: Ragged, counts: Ragged) -> tuple[Array, Batch]:
    """Transpose a row per column into a row per term. Return the sorted keys and those rows."""
    # `sort` is several times faster than `argsort`, so each index replaces the low bits of its key.
    # The stable sort orders the few keys that tie in their high bits, in linear time.
    index_mask = np.uint64((1 << len(keys.values).bit_length()) - 1)
    packed = keys.values & ~index_mask | np.arange(len(keys.values), dtype=np.uint64)
    packed.sort()
    order = (packed & index_mask).view(np.int64)
    sorted_keys = keys.values[order]
    correction = sorted_keys.argsort(kind="stable")
    order, sorted_keys = order[correction], sorted_keys[correction]

    is_start = np.ones(len(order) + 1, bool)
    is_start[1:-1] = sorted_keys[1:] != sorted_keys[:-1]
    offsets = np.flatnonzero(is_start)
    columns = np.repeat(np.arange(1, len(keys) + 1, dtype=np.uint16), keys.lengths)
    return sorted_keys[offsets[:-1]], Batch(
        columns=Ragged(columns[order], offsets), counts=Ragged(counts.values[order], offsets)
    )


def _get_term_rows(table: Batch, row_indices: Indices, column_count: int) -> csr_array:
    """Return rows of `table` as a SciPy matrix. Index -1, a term that it lacks, is an empty row."""
    rows = table.take(row_indices[row_indices >= 0])
    offsets = rows["counts"].offsets[np.append(0, np.cumsum(row_indices >= 0))]
    entries = rows["counts"].values, rows["columns"].values, offsets
    return csr_array(entries, (len(row_indices), column_count))


def _compute_checksum(keys: Array, counts: Array) -> np.uint64:
    return np.uint64(keys @ counts.astype(np.uint64))


def _compute_n_log_n(counts: Array) -> Floats:
    products: Floats = counts * np.log(np.maximum(counts, 1))
    return products


def _make_row(**columns: Array) -> Batch:
    return Batch(**{name: Ragged.from_rows([row]) for name, row in columns.items()})
