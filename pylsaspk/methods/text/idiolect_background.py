"""Fitting `idiolect` on a background: n-gram weights and nuisance directions.

docs/idiolect.md gives the formulas. The state has these keys, which model files store:

- `vocabulary`: sorted n-gram keys.
- `weights`: the weight of each n-gram, and a last entry for all out-of-vocabulary n-grams.
- `everyday`: in the same layout, the recurrence weight: the factor on an n-gram that occurs in only
  one of a speaker's enrolment texts.
- `directions`: (vocabulary, count). The last ``len(measured_kinds)`` columns are gated directions,
  whose products are added to the inner product. The products of the other columns are subtracted.
- `measured_kinds`, `usual_measures`: the n-gram kind whose rate controls each gate, and the
  background's mean rate. See `compute_rates`.
- `notices`: the hashes of the boilerplate sentences.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pylsaspk.core.arrays import Array, Floats, Indices, Ragged
from pylsaspk.core.batch import Batch, State
from pylsaspk.features.idiolect_ngrams import RUNNING_KIND
from pylsaspk.kernels import ngrams
from pylsaspk.kernels.ngrams import sparse
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.text.counts import find_boilerplate, subtract_boilerplate

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The vocabulary keeps this many n-grams with the highest document frequency, if that is above 1.
MAX_VOCABULARY_SIZE = 1 << 14
#: Approximate number of texts from which the nuisance directions are estimated.
MAX_SAMPLED_TEXT_COUNT = 2000
#: Approximate number of texts on which the two rarity exponents are compared.
_MAX_RARITY_TEXT_COUNT = 256
#: Texts are sampled in consecutive runs of this length, so that speakers keep several texts.
_SAMPLE_RUN_LENGTH = 8

#: The recurrence weight is 0.5 for an n-gram that occurs once in this many n-grams.
_RECURRENCE_HALF_WEIGHT_INTERVAL = 40_000
#: Pseudo-count, in speakers, that shrinks an n-gram's intraclass correlation toward 0.
_SHRINKAGE_PRIOR_COUNT = 10
#: The exponent of the inverse document frequency, without and with speaker-specific topics.
_RARITY_EXPONENTS = (0.05, 0.4)
#: Number of speakers with several texts that is required to detect speaker-specific topics.
_MIN_RARITY_SPEAKER_COUNT = 10
#: The length of the short text that defines the length directions, relative to the mean length.
_SHORT_TEXT_FRACTION = 0.1
#: Factor on a text's deviation from its speaker's mean, in the scatter of the nuisance directions.
_WITHIN_SPEAKER_GAIN = 6
#: A direction's energy is halved if the scatter along it equals the energy of this many texts.
_RIDGE_TEXT_COUNT = 3


def argsort_texts(speakers: SpeakerFeatures) -> Indices:
    """Sort each speaker's texts by a checksum, so that their input order affects no sample."""
    rows = zip(speakers.features["keys"], speakers.features["counts"], strict=True)
    checksums = np.array([keys @ counts.astype(np.uint64) for keys, counts in rows])
    order: Indices = np.lexsort((checksums, speakers.rows.row_indices))
    return order


def fit_background(
    background: SpeakerFeatures,
    order: Indices,
    compress_counts: Callable[[Array], Floats],
    rank: int,
    workers: int | None,
) -> State:
    """Return the state. `order` is the result of `argsort_texts`."""
    features, speaker_indices = background.features, background.rows.row_indices
    keys, all_texts = features["keys"], slice(0, len(features))
    boilerplate = find_boilerplate(features, all_texts)
    counts = Ragged(subtract_boilerplate(boilerplate, features, all_texts), keys.offsets)
    if len(boilerplate):
        keys, counts = (
            keys.filter_values(counts.values > 0),
            counts.filter_values(counts.values > 0),
        )
    vocabulary, document_frequencies = _select_vocabulary(keys.values)
    count_matrix = ngrams.build_csr_matrix(keys, counts, vocabulary)[order]
    values = count_matrix.copy()
    values.data = compress_counts(count_matrix.data)
    energies = _sum_squares(Ragged(compress_counts(counts.values), counts.offsets))[order]
    oov_energies = np.maximum(energies - _sum_squares(_as_ragged(values)), 0)

    def build_vectors(weights: Floats) -> csr_array:
        """Return the vocabulary's part of each text's weighted vector of unit length."""
        vectors = values.copy()
        vectors.data *= weights.astype(np.float32)[vectors.indices]
        squares = _sum_squares(_as_ragged(vectors)) + oov_energies * np.float32(weights[-1]) ** 2
        vectors.data /= np.repeat(np.sqrt(squares), np.diff(vectors.indptr))
        return vectors

    frequencies = np.append(document_frequencies, 0) + 1
    has_topics = _detect_speaker_topics(
        lambda exponent: build_vectors(frequencies**-exponent),
        speaker_indices,
        ngrams.sum_rows(counts)[order],
        workers,
    )
    recurrence_weights = frequencies / (
        frequencies + counts.values.sum() / _RECURRENCE_HALF_WEIGHT_INTERVAL
    )
    unweighted_vectors = build_vectors(np.ones(len(frequencies)))
    weights = np.append(_compute_consistency_weights(unweighted_vectors, speaker_indices), 1)
    weights *= (frequencies + 1) ** -_RARITY_EXPONENTS[has_topics]

    vectors, kinds = build_vectors(weights), ngrams.get_orders(vocabulary)
    # Few n-grams repeat in a short text, so its expected vector differs from that of a long one.
    short_counts = count_matrix.sum(axis=0) * (_SHORT_TEXT_FRACTION / len(order))
    short_vector = weights[:-1] * short_counts / np.sqrt(1 + short_counts)
    # An average over speakers would weight the noisy vectors of those with few texts more.
    mean_vector = vectors.sum(axis=0, dtype=np.float64)
    sample = _sample_texts(len(order), MAX_SAMPLED_TEXT_COUNT)
    directions, length_direction_count = _fit_directions(
        vectors[sample], speaker_indices[sample], mean_vector, short_vector, kinds, rank, workers
    )

    kind_counts = count_kinds(keys, counts.values).sum(axis=0, keepdims=True)
    disfluent_kinds = np.unique(kinds[kinds > RUNNING_KIND])
    # A transcriber who omits disfluencies shows most reliably in the most frequent kind.
    gate_kind = max(disfluent_kinds, key=lambda kind: kind_counts[0, kind], default=0)
    gate_kinds = np.repeat(
        [RUNNING_KIND, gate_kind], [length_direction_count, len(disfluent_kinds)]
    )
    return {
        "vocabulary": vocabulary,
        "weights": weights.astype(np.float32),
        "everyday": np.where(has_topics, 1, recurrence_weights).astype(np.float32),
        "directions": directions,
        "measured_kinds": gate_kinds,
        "usual_measures": compute_rates(kind_counts, len(order), gate_kinds)[0],
        "notices": boilerplate,
    }


def count_kinds(keys: Ragged, counts: Array) -> Floats:
    """Return the (rows, kinds) matrix of the total count of each kind of n-gram in each row."""
    kind_count = ngrams.MAX_ORDER + 1
    cells = np.repeat(np.arange(len(keys)) * kind_count, keys.lengths)
    totals = np.bincount(cells + ngrams.get_orders(keys.values), counts, len(keys) * kind_count)
    return totals.reshape(-1, kind_count).astype(np.float64)


def compute_rates(kind_counts: Floats, text_counts: int | Indices, kinds: Indices) -> Floats:
    """Return the rate of each of `kinds` in rows of `kind_counts` that sum `text_counts` texts.

    The rate of the running kind is per text. Any other rate is per running n-gram.
    """
    running_counts = np.maximum(kind_counts[:, [RUNNING_KIND]], 1)
    lengths = running_counts / np.reshape(text_counts, (-1, 1))
    return np.where(kinds == RUNNING_KIND, lengths, kind_counts[:, kinds] / running_counts)


def _sum_squares(rows: Ragged) -> Floats:
    return ngrams.sum_rows(Ragged(np.square(rows.values), rows.offsets))


def _as_ragged(matrix: csr_array) -> Ragged:
    return Ragged(matrix.data, matrix.indptr.astype(np.int64))


def _compute_gram(vectors: csr_array, workers: int | None) -> Floats:
    values = _as_ragged(vectors)
    rows = Batch(columns=Ragged(vectors.indices.astype(np.uint32), values.offsets), values=values)
    return sparse.compute_all_dots(rows, rows, workers)


def _sample_texts(text_count: int, max_count: int) -> Indices:
    run_step = -(-text_count // max_count)
    return np.flatnonzero(np.arange(text_count) // _SAMPLE_RUN_LENGTH % run_step == 0)


def _select_vocabulary(keys: Array) -> tuple[Array, Array]:
    """Return the sorted vocabulary and its document frequencies."""
    distinct_keys, frequencies = ngrams.count_unique(keys)
    candidates = np.flatnonzero(frequencies > 1)
    ranking = np.argsort(-frequencies[candidates], kind="stable")
    selected = np.sort(candidates[ranking[:MAX_VOCABULARY_SIZE]])
    return distinct_keys[selected], frequencies[selected]


def _find_paired_texts(speaker_indices: Indices) -> Indices:
    """Return the indices of the texts whose speaker has at least two."""
    return np.flatnonzero(np.bincount(speaker_indices)[speaker_indices] > 1)


def _detect_speaker_topics(
    build_vectors: Callable[[float], csr_array],
    speaker_indices: Indices,
    text_sizes: Array,
    workers: int | None,
) -> bool:
    """Return whether the higher rarity exponent separates the background's speakers better."""
    rows = _find_paired_texts(speaker_indices)
    if len(np.unique(speaker_indices[rows])) < _MIN_RARITY_SPEAKER_COUNT:
        return False
    rows = rows[_sample_texts(len(rows), _MAX_RARITY_TEXT_COUNT)]
    is_diagonal = np.eye(len(rows), dtype=bool)
    is_nontarget = speaker_indices[rows, None] != speaker_indices[rows]
    if not is_nontarget.any():
        return False
    length_basis = np.linalg.qr(np.vander(np.log1p(text_sizes[rows]), 3))[0]

    def compute_separation(exponent: float) -> float:
        scores = _compute_gram(build_vectors(exponent)[rows], workers)
        scores[is_diagonal] = scores.mean(axis=1, where=~is_diagonal)
        # Regress out a quadratic in the log length on each side, then scale as S-norm does.
        scores -= length_basis @ (length_basis.T @ scores)
        scores -= (scores @ length_basis) @ length_basis.T
        scales = np.sqrt(np.mean(scores**2, axis=1, where=is_nontarget)) + 1e-9
        scores = scores / scales + scores / scales[:, None]
        targets, nontargets = scores[~is_nontarget & ~is_diagonal], scores[is_nontarget]
        difference = targets.mean() - nontargets.mean()
        return float(difference / (targets.std() + nontargets.std() + 1e-9))

    low_separation, high_separation = map(compute_separation, _RARITY_EXPONENTS)
    return high_separation > low_separation


def _compute_consistency_weights(vectors: csr_array, speaker_indices: Indices) -> Floats:
    """Return 1 / (1 - r) for each n-gram, where r is its shrunk intraclass correlation."""
    from scipy.sparse import csr_array

    rows, term_count = _find_paired_texts(speaker_indices), vectors.shape[1]
    _, speaker_indices, text_counts = np.unique(
        speaker_indices[rows], return_inverse=True, return_counts=True
    )
    if len(text_counts) < 2:
        return np.ones(term_count)
    vectors = vectors[rows].astype(np.float64)
    sums = csr_array((np.ones(len(rows)), (speaker_indices, np.arange(len(rows))))) @ vectors
    squares = np.bincount(vectors.indices, vectors.data**2, term_count)
    total_variance = (squares - sums.sum(axis=0) ** 2 / len(rows)) / (len(rows) - 1)
    mean_squares = sums.data**2 / np.repeat(text_counts, np.diff(sums.indptr))
    within_scatter = squares - np.bincount(sums.indices, mean_squares, term_count)
    within_variance = within_scatter / (len(rows) - len(text_counts))
    has_variance = total_variance > 1e-9 * squares
    correlations = 1 - np.divide(
        within_variance, total_variance, out=np.ones(term_count), where=has_variance
    )
    speaker_counts = np.bincount(sums.indices, minlength=term_count)
    shrunk_correlations = correlations * speaker_counts / (speaker_counts + _SHRINKAGE_PRIOR_COUNT)
    weights: Floats = 1 / (1 - shrunk_correlations)
    return weights


def _fit_directions(
    vectors: csr_array,
    speaker_indices: Indices,
    mean_vector: Floats,
    short_vector: Floats,
    kinds: Indices,
    rank: int,
    workers: int | None,
) -> tuple[Floats, int]:
    """Return the state's `directions`, and how many of the gated ones are length directions.

    The mean is projected out and not subtracted, so it leaves no offset in a text that lacks a
    kind. The gated directions are the length directions, then one for each disfluent kind.
    """
    present_kinds = np.unique(kinds)
    kind_masks, is_disfluent = kinds[:, None] == present_kinds, present_kinds > RUNNING_KIND
    kind_means = _normalize_columns(kind_masks * mean_vector[:, None])
    is_edge = kinds < RUNNING_KIND
    means = _normalize_columns(np.column_stack((is_edge, ~is_edge)) * mean_vector[:, None])
    residuals = kind_masks * short_vector[:, None] - kind_means * (short_vector @ kind_means)
    min_norm = 1e-4 * float(np.linalg.norm(short_vector))
    lengths = _normalize_columns(residuals[:, ~is_disfluent], min_norm)
    removed = np.hstack((means, lengths))

    starts = np.flatnonzero(np.diff(speaker_indices, prepend=-1))
    text_counts = np.diff(starts, append=len(speaker_indices))

    def scale_deviations(rows: Floats) -> Floats:
        speaker_means = np.add.reduceat(rows, starts) / text_counts[:, None]
        speaker_means = np.repeat(speaker_means, text_counts, axis=0)
        scaled_rows: Floats = speaker_means + _WITHIN_SPEAKER_GAIN * (rows - speaker_means)
        return scaled_rows

    # Principal components of the remainder, computed from the Gram matrix of the texts. A component
    # with eigenvalue λ gets the squared length λ / (λ + ridge), the fraction of it to remove.
    projections = vectors @ removed
    ridge = _RIDGE_TEXT_COUNT * max(1 - float(np.square(projections).sum(axis=1).mean()), 1e-3)
    gram = _compute_gram(vectors, workers) - projections @ projections.T
    eigenvalues, mixtures = np.linalg.eigh(scale_deviations(scale_deviations(gram).T))
    eigenvalues, mixtures = np.maximum(eigenvalues[::-1][:rank], 0), mixtures[:, ::-1][:, :rank]
    mixtures = scale_deviations(mixtures / np.sqrt(eigenvalues + ridge))
    components = vectors.T @ mixtures.astype(np.float32) - removed @ (projections.T @ mixtures)
    nuisance = np.hstack((removed, components))

    # The disfluency directions remove what `nuisance` leaves of the mean of each disfluent kind.
    # They are subtracted and then added through their gate, so an open gate cancels them.
    disfluent_means = kind_means[:, is_disfluent]
    remainders = disfluent_means - nuisance @ (nuisance.T @ disfluent_means)
    energies, rotation = np.linalg.eigh(disfluent_means.T @ remainders)
    disfluencies = remainders @ rotation / np.sqrt(np.where(energies > 1e-6, energies, np.inf))

    length_scatter = np.square(scale_deviations(vectors @ lengths)).sum(axis=0)
    gated_lengths = lengths * (ridge / (ridge + length_scatter)) ** 0.25
    directions = np.hstack((nuisance, disfluencies, gated_lengths, disfluencies), dtype=np.float32)
    return directions, lengths.shape[1]


def _normalize_columns(matrix: Floats, min_norm: float = 0) -> Floats:
    """Scale each column to unit length, or to zero if its norm is at most `min_norm`."""
    norms = np.linalg.norm(matrix, axis=0)
    unit_columns: Floats = matrix / np.where(norms > min_norm, norms, np.inf)
    return unit_columns
