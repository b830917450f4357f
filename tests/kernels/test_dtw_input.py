"""Tests of the input types that the DTW functions accept, and of their error messages."""

import _thread
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pylsaspk import InputError, dtw
from pylsaspk.core.arrays import Ragged
from pylsaspk.kernels import sequences

FRAMES = np.arange(12.0).reshape(4, 3)


def make_read_only(array, directory):
    array.setflags(write=False)
    return array


def make_memory_mapped(array, directory):
    path = directory / f"{len(list(directory.iterdir()))}.npy"
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def make_unaligned(array, directory):
    return np.frombuffer(b"." + array.tobytes(), offset=1).reshape(array.shape)


CONVERSIONS = {
    "integer": lambda array, _: array.astype(np.int16),
    "unsigned": lambda array, _: array.astype(np.uint8),
    "float16": lambda array, _: array.astype(np.float16),
    "float32": lambda array, _: array.astype(np.float32),
    "big-endian": lambda array, _: array.astype(">f8"),
    "strided": lambda array, _: np.repeat(array, 2, axis=-1)[..., ::2],
    "fortran": lambda array, _: np.asfortranarray(array),
    "lists": lambda array, _: array.tolist(),
    "read-only": make_read_only,
    "memory-mapped": make_memory_mapped,
    "unaligned": make_unaligned,
}


@pytest.mark.parametrize("shape", [(5, 11), (5, 11, 3)])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_results_are_independent_of_array_dtype_and_layout(rng, tmp_path, conversion, shape):
    original = rng.integers(0, 200, shape).astype(float)
    expected = dtw.cdist(original, metric="cityblock")
    converted = CONVERSIONS[conversion](original.copy(), tmp_path)
    rows = [CONVERSIONS[conversion](row.copy(), tmp_path) for row in original]
    for xs, ys in [
        (converted, converted),
        (rows, rows),
        (rows, original),
        (list(original), iter(rows)),
    ]:
        assert_array_equal(dtw.cdist(xs, ys, metric="cityblock"), expected)
    for y in (rows[1], original[1]):
        assert dtw.distance(rows[0], y, metric="cityblock") == expected[0, 1]
        assert dtw.align(rows[0], y, metric="cityblock").distance == expected[0, 1]
    assert_array_equal(converted, original)
    assert_array_equal(rows, original)


def test_result_is_float32_only_if_all_input_is():
    frames_float32 = FRAMES.astype(np.float32)
    assert (
        dtw.cdist([frames_float32], frames_float32[None]).dtype
        == dtw.template([frames_float32]).dtype
        == np.float32
    )
    assert (
        dtw.cdist([frames_float32], [FRAMES]).dtype
        == dtw.cdist([frames_float32, FRAMES]).dtype
        == np.float64
    )


def test_pack_neither_copies_nor_revalidates_memory_mapped_ragged(tmp_path, monkeypatch):
    packed = Ragged(make_memory_mapped(FRAMES, tmp_path), np.array([0, 1, 4]))
    assert sequences.pack_sequences(packed, "xs") is packed
    expected = dtw.distance(FRAMES[:1], FRAMES[1:])
    monkeypatch.setattr(sequences, "_is_in_range", None)
    assert dtw.pairs(packed, packed, [0], [1]) == [expected]


def test_empty_collections_give_empty_results():
    assert dtw.cdist([], [FRAMES]).shape == (0, 1)
    assert dtw.cdist([FRAMES], np.empty((0, 4, 3))).shape == (1, 0)
    assert dtw.pairs([FRAMES], [FRAMES], [], []).shape == dtw.pairs([], [], [], []).shape == (0,)
    assert len(dtw.warp([FRAMES], [FRAMES], [], []).frames) == 0


def make_frames_with(value, dtype=np.float64):
    array = FRAMES.astype(dtype)
    array[3, 2] = value
    return array


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (make_frames_with(np.nan), "has NaN at frame 3, feature 2.*tslearn"),
        (make_frames_with(-np.inf), "has infinity at frame 3"),
        (make_frames_with(1e200), r"has 1e\+200 at frame 3"),
        (np.empty((0, 3)), "is empty"),
        (np.empty((4, 0)), "is empty"),
        (FRAMES.T, "has 4.*librosa"),
        (FRAMES[None], r"has shape \(1, 4, 3\)"),
        (3.0, r"has shape \(\)"),
        (FRAMES * 1j, "must hold real numbers"),
        ("take.wav", "must hold real numbers"),
        ([[1, 2, 3], [4]], "is not rectangular"),
        (np.ma.masked_equal(FRAMES, 5), "has masked values"),
        (np.broadcast_to(0.0, (sequences.MAX_FRAMES + 1, 3)), "has 50,000,001 frames"),
    ],
)
def test_invalid_sequence_error_names_sequence_and_cause(instruction_set, invalid, message):
    for function in (dtw.distance, dtw.align):
        with pytest.raises(InputError, match=f"y {message}"):
            function(FRAMES, invalid)
    with pytest.raises(InputError, match=rf"ys\[1\] {message}"):
        dtw.cdist([FRAMES], [FRAMES, invalid])
    with pytest.raises(InputError, match=rf"takes\[1\] {message}"):
        dtw.template([FRAMES, invalid])


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (np.stack([FRAMES, make_frames_with(np.nan)]), r"xs\[1\] has NaN"),
        (Ragged.from_rows([FRAMES, make_frames_with(np.nan)]), r"xs\[1\] has NaN"),
        (Ragged.from_rows([FRAMES, FRAMES[:0]]), r"xs\[1\] is empty"),
        (np.empty((2, 0, 3)), r"xs\[0\] is empty"),
        ([make_frames_with(1e20, np.float32)], "scale float32 features"),
        ([FRAMES.T.copy()], "xs has 4 features and ys has 3"),
        (np.arange(4.0), "put one sequence in a list"),
        (None, "must be a list of sequences"),
    ],
)
def test_invalid_collection_error_names_cause(invalid, message):
    with pytest.raises(InputError, match=message):
        dtw.pairs(invalid, [FRAMES], [0], [0])


@pytest.mark.parametrize("function", [dtw.pairs, dtw.warp])
@pytest.mark.parametrize(
    ("i", "j", "message"),
    [
        ([0, 2], [0, 0], r"i\[1\] is 2"),
        ([0], [-1], r"j\[0\] is -1"),
        ([0], [0, 0], "lengths must be equal"),
    ],
)
def test_invalid_indices_raise_input_error(function, i, j, message):
    with pytest.raises(InputError, match=message):
        function([FRAMES, FRAMES], [FRAMES], i, j)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "manhattan"}, "metric must be one of euclidean"),
        ({"step": ["symmetric1"]}, "step must be one of"),
        ({"band": "itakura"}, "band must be one of"),
        ({"radius": -1}, "radius must be"),
        ({"radius": 0.1}, "radius must be"),
        ({"weights": [1, 1]}, "2 weights for 3 features"),
        ({"weights": np.eye(3)}, "one number per feature"),
        ({"weights": [1, -1, 1]}, r"weights\[1\] is -1"),
        ({"weights": [1, 1, np.inf]}, "floor the variances"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        dtw.distance(FRAMES, FRAMES, **options)
    with pytest.raises(InputError, match=message):
        dtw.cdist([FRAMES], **options)


def test_template_rejects_empty_input_and_zero_passes():
    with pytest.raises(InputError, match="at least one sequence"):
        dtw.template([])
    with pytest.raises(InputError, match="passes must be"):
        dtw.template([FRAMES], passes=0)


def test_align_rejects_traceback_over_memory_limit():
    x = np.zeros(100_000)
    with pytest.raises(InputError, match=r"100,000 frames .* limit of 2 GB.*radius="):
        dtw.align(x, x)
    with pytest.raises(InputError, match="limit of 2 GB"):
        dtw.warp([x], [x], [0], [0])


@pytest.mark.parametrize("workers", [1, 2])
def test_keyboard_interrupt_stops_all_worker_threads(workers):
    """Without the interrupt, each of these pairs would take many minutes."""
    xs = np.zeros((2, 2_000_000))
    before = set(threading.enumerate())
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        dtw.cdist(xs, workers=workers)
    while set(threading.enumerate()) - before:
        time.sleep(0.01)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_weight_overflow_raises_instead_of_returning_infinity(metric):
    x = np.full((4, 3), 1e10, np.float32)
    options = {"metric": metric, "weights": [1, 1e30, 1]}
    with pytest.raises(InputError, match=r"weights\[1\] is 1e\+30 .* overflows float32"):
        dtw.distance(x, -x, **options)
    with pytest.raises(InputError, match="overflows float32"):
        dtw.cdist([x, -x], **options)
    assert np.isfinite(dtw.distance(x.astype(np.float64), -x, **options))
    assert dtw.distance(x / 1e12, x[:1] / 1e12, step="symmetricP1", **options) == np.inf
