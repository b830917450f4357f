"""Tests of the subspace distance against the slow reference implementation."""

import numpy as np
import pytest
import soundfile

from pylsaspk import InputError, dtw, subspace
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from pylsaspk.kernels.sequences import pack_sequences
from pylsaspk.kernels.subspace import singular
from tests import corpora
from tests.reference import subspace as reference


def make_sequences(rng, count, width, max_length=60):
    return [rng.normal(size=(length, width)) for length in rng.integers(1, max_length, count)]


def make_sequence_with_spectrum(rng, values, length=30):
    left, _ = np.linalg.qr(rng.normal(size=(length, len(values))))
    right, _ = np.linalg.qr(rng.normal(size=(len(values), len(values))))
    return left * values @ right


def assert_matches_reference(templates, tests, rank=10, relative=False, aligned=False, **options):
    i, j = np.divmod(np.arange(len(templates) * len(tests))[::-1], len(tests))

    def compute_expected(template, test):
        if aligned:
            path = dtw.align(test, template, **options).path
            if not len(path):
                return np.inf
            test = reference.warp_along_path(test, path)
        return reference.compute_distance(template, test, rank, relative)

    actual = subspace.pairs(templates, tests, i, j, rank, aligned, relative, **options)
    expected_distances = [
        compute_expected(templates[a], tests[b]) for a, b in zip(i, j, strict=True)
    ]
    np.testing.assert_allclose(actual, expected_distances, rtol=1e-8, atol=1e-18)
    return actual


@pytest.fixture
def lapack_calls(monkeypatch):
    """Record the sequences for which the SIMD eigensolver falls back to LAPACK."""
    calls, svd = [], singular._compute_svd
    monkeypatch.setattr(singular, "_compute_svd", lambda *args: calls.append(args[0]) or svd(*args))
    return calls


@pytest.mark.parametrize("width", [*range(1, 18), 39, 70, 300])
def test_decompose_matches_lapack_and_rarely_falls_back(rng, instruction_set, lapack_calls, width):
    sequences = make_sequences(rng, 3 + width % 9, width) + make_sequences(
        rng, 2, width, max_length=400
    )
    rank = 1 + width * 7 % 13
    actual = singular.compute_truncated_svds(pack_sequences(sequences, "sequences"), rank, 1)
    assert len(lapack_calls) <= 1 + sum(min(frames.shape) > 256 for frames in sequences)
    for frames, values, vectors in zip(sequences, actual["values"], actual["vectors"], strict=True):
        s, v = reference.compute_truncated_svd(frames, rank)
        signs = np.sign(np.sum(vectors[: len(s)].T * v, axis=0))
        np.testing.assert_allclose(values[: len(s)], s, rtol=1e-10)
        np.testing.assert_allclose(vectors[: len(s)].T * signs, v, atol=1e-9)
        assert not values[len(s) :].any()
        assert not vectors[len(s) :].any()


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    ("width", "rank"), [(1, 10), (2, 1), (5, 10), (39, 10), (39, 39), (300, 4)]
)
def test_unaligned_pairs_match_reference(rng, instruction_set, width, rank, relative):
    tests = [*make_sequences(rng, 4, width), rng.normal(size=(1, width))]
    assert_matches_reference(make_sequences(rng, 3, width), tests, rank, relative)


@pytest.mark.parametrize(
    "options",
    [{}, {"step": "asymmetric"}, {"radius": 3, "metric": "cosine"}, {"weights": np.arange(13)}],
)
def test_aligned_pairs_match_reference(rng, instruction_set, options):
    assert_matches_reference(
        make_sequences(rng, 3, 13), make_sequences(rng, 7, 13), 6, aligned=True, **options
    )


def test_aligned_pairs_are_infinite_without_path(rng):
    short, long = (rng.normal(size=(length, 4)) for length in (5, 40))
    actual = assert_matches_reference([long], [short, long + 1], aligned=True, step="symmetricP1")
    assert np.isinf(actual).tolist() == [False, True]
    assert np.isinf(
        assert_matches_reference([long], [short], aligned=True, step="symmetricP1")
    ).all()


@pytest.mark.parametrize("aligned", [False, True])
def test_pairs_match_reference_on_real_utterances(instruction_set, lapack_calls, aligned):
    paths = list(corpora.load_protocol("digits").files.values())[::97]
    frames = list(Cepstra().extract([Recording(*soundfile.read(path)) for path in paths])["frames"])
    assert_matches_reference(frames[:4], frames[4:], aligned=aligned)
    assert len(lapack_calls) <= 1


@pytest.mark.parametrize("gap", [0, *10.0 ** np.arange(-15, 0)])
def test_pairs_match_reference_for_close_and_small_singular_values(rng, instruction_set, gap):
    close = make_sequence_with_spectrum(rng, [9, 5 + gap, 5, 5 - gap, 2, 1])
    close_at_rank = make_sequence_with_spectrum(rng, [9, 7, 5, 4, 2 + gap, 2])
    small = make_sequence_with_spectrum(rng, [9, 5, 3 * gap, 2 * gap, gap, 0])
    generic = rng.normal(size=(20, 6))
    assert_matches_reference([close, close_at_rank, small], [generic], 5)
    assert_matches_reference([generic], [close, close_at_rank, small], 5)


@pytest.mark.parametrize("width", [39, 100])
def test_low_rank_input_needs_no_lapack_fallback(rng, instruction_set, lapack_calls, width):
    tests = [
        x.repeat(rng.integers(1, 9, len(x)), axis=0) for x in make_sequences(rng, 12, width, 16)
    ]
    tests += [rng.normal(size=(50, rank)) @ rng.normal(size=(rank, width)) for rank in range(1, 9)]
    assert_matches_reference(make_sequences(rng, 2, width), tests)
    assert not lapack_calls


def test_pairs_match_reference_for_degenerate_sequences(rng, instruction_set):
    generic = rng.normal(size=(20, 6))
    degenerate = [np.zeros((9, 6)), np.ones((9, 6)), np.eye(6), np.diag([1.0, 6, 2, 5, 3, 4])]
    degenerate += [generic[:, [0, 1, 2, 0, 1, 2]], generic * [1, 0, 1, 0, 1, 1], generic + 1e6]
    for relative in (False, True):
        assert_matches_reference(degenerate, [rng.normal(size=(20, 6))], relative=relative)
        assert_matches_reference([rng.normal(size=(20, 6))], degenerate, relative=relative)


@pytest.mark.parametrize("scale", [1e-200, 1e-140, 1e-30, 1e30, 1e90])
def test_relative_distance_is_scale_invariant(rng, scale):
    x = rng.normal(size=(2, 20, 6))
    actual = subspace.pairs(x * scale, x * scale, [0], [1], relative=True)
    assert actual[0] == pytest.approx(reference.compute_distance(*x, relative=True), rel=1e-10)


def test_float32_input_is_decomposed_in_float64(rng):
    assert_matches_reference(*(rng.normal(size=(2, 3, 30, 13)) + 20).astype(np.float32))


def test_pairs_accept_any_array_layout(rng, tmp_path):
    x = rng.integers(-99, 99, size=(3, 20, 6))
    np.save(tmp_path / "x.npy", x.astype(float))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for array in (x, mapped, np.asfortranarray(mapped), mapped.repeat(2, axis=2)[:, :, ::2]):
        assert_matches_reference(array[:1], array[1:], aligned=True)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 39), (np.float64, 39), (np.float32, 80)])
def test_pair_distance_is_independent_of_batch(rng, instruction_set, aligned, dtype, width):
    templates, tests = (
        [x.astype(dtype) for x in make_sequences(rng, n, width, 90)] for n in (9, 200)
    )
    i, j = rng.integers(9, size=700), rng.integers(200, size=700)
    all_distances = subspace.pairs(templates, tests, i, j, aligned=aligned, workers=3)
    for count in (1, 7, 100):
        subset = rng.permutation(700)[:count]
        subset_distances = subspace.pairs(
            templates, tests, i[subset], j[subset], aligned=aligned, workers=1
        )
        np.testing.assert_array_equal(subset_distances, all_distances[subset])


def test_empty_pair_list_gives_empty_result():
    assert subspace.pairs([], [], [], []).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rank": 0}, "rank must be a positive integer"),
        ({"rank": 2.5}, "rank must be a positive integer"),
        ({"tests": [np.ones((4, 2))]}, "3 features and tests has 2"),
        ({"tests": [np.full((4, 3), np.nan)]}, r"tests\[0\] has NaN"),
        ({"templates": [np.ones((0, 3))]}, r"templates\[0\] is empty"),
        ({"j": [1]}, r"j\[0\] is 1"),
        ({"radius": 5}, "aligned=True"),
        ({"aligned": True, "weights": [1, 2]}, "2 weights for 3 features"),
    ],
)
def test_invalid_input_raises_input_error(change, message):
    arguments = {"templates": [np.ones((4, 3))], "tests": [np.ones((5, 3))], "i": [0], "j": [0]}
    with pytest.raises(InputError, match=message):
        subspace.pairs(**arguments | change)
