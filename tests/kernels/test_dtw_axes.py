"""Tests of transposed input and of tables with reordered columns, for DTW and subspace."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from pylsaspk import DataWarning, InputError, dtw, subspace
from pylsaspk.core.arrays import Ragged, compute_offsets

pytestmark = pytest.mark.filterwarnings("error::pylsaspk.DataWarning")

FUNCTIONS = {
    "distance": dtw.distance,
    "align": lambda x, y: dtw.align(x, y).path,
    "search": lambda x, y: dtw.search(x, y).distances,
    "cdist": lambda x, y: dtw.cdist([x], [y]),
    "cdist of one list": lambda x, y: dtw.cdist([x, y]),
    "pairs": lambda x, y: dtw.pairs([x], [y], [0], [0]),
    "warp": lambda x, y: dtw.warp([x], [y], [0], [0]).frames[0],
    "nearest": lambda x, y: dtw.nearest([x], [y]).distances,
    "search_pairs": lambda x, y: dtw.search_pairs([x], [y], [0], [0]).distances,
    "search_paths": lambda x, y: dtw.search_paths([x], [y], [0], [0]).frames[0],
    "template": lambda x, y: dtw.template([x, y]),
    "template of two passes": lambda x, y: dtw.template([x, y], passes=2),
    "subspace": lambda x, y: subspace.pairs([x], [y], [0], [0]),
}


def make_signals(rng, shape, correlation=0.9):
    """Return (series, frames, features) AR(1) signals with a different mean for each feature."""
    return lfilter([1], [1, -correlation], rng.normal(size=shape), axis=1) + rng.normal(
        scale=3, size=shape[2]
    )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_transposed_sequences_of_equal_length_warn_once(rng, function):
    x, y = make_signals(rng, (2, 44, 20))
    FUNCTIONS[function](x, y)
    for convert in (np.transpose, lambda frames: frames.T.copy()):
        with pytest.warns(DataWarning, match=r"shape \(20, 44\).*transpose") as warnings:
            FUNCTIONS[function](convert(x), convert(y))
        assert len(warnings) == 1


@pytest.mark.parametrize(
    ("frame_count", "feature_count", "correlation"),
    [(30, 1, 0.95), (512, 1, 0.95), (100, 6, 0.8), (128, 3, 0.9), (301, 40, 0), (1000, 1, 0)],
)
def test_channels_first_collection_warns(rng, frame_count, feature_count, correlation):
    signals = make_signals(rng, (5, frame_count, feature_count), correlation)
    with pytest.warns(DataWarning, match="last axis looks like time.*aeon"):
        dtw.cdist(signals.transpose(0, 2, 1))


def test_channels_first_sequences_of_unequal_length_raise(rng):
    with pytest.raises(InputError, match=r"transpose.*aeon"):
        dtw.cdist([rng.normal(size=(1, length)) for length in (50, 60)])


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("shape", [(1, 39), (10, 90), (50, 768), (10, 1024), (100, 257)])
def test_wide_frames_in_the_right_order_do_not_warn(rng, shape, correlation):
    assert dtw.cdist(make_signals(rng, (3, *shape), correlation)).shape == (3, 3)


def test_unequal_lengths_and_ragged_input_are_never_taken_as_transposed(rng):
    spectra = rng.normal(size=(9, 201)).cumsum(axis=1)
    assert dtw.distance(spectra[:4], spectra[4:]) == dtw.cdist([spectra[:4], spectra[4:]])[0, 1]
    assert dtw.cdist(Ragged(spectra, compute_offsets([3, 3, 3]))).shape == (3, 3)


@pytest.mark.parametrize("library", ["polars", "pandas"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_table_columns_are_matched_by_name(rng, function, library):
    make_table = pytest.importorskip(library).DataFrame
    x, y = rng.normal(size=(12, 3)), rng.normal(size=(15, 3))
    x_table = make_table({"f0": x[:, 0], "f1": x[:, 1], "f2": x[:, 2]})
    y_table = make_table({"f2": y[:, 2], "f0": y[:, 0], "f1": y[:, 1]})
    assert_array_equal(FUNCTIONS[function](x_table, y_table), FUNCTIONS[function](x, y))


def test_tables_without_common_column_names_are_matched_by_position(rng):
    x, y = rng.normal(size=(2, 12, 2))
    tables = pl.DataFrame(x, schema=["a", "b"]), pl.DataFrame(y, schema=["d", "c"])
    assert dtw.distance(*tables) == dtw.distance(tables[0], y) == dtw.distance(x, y)


def test_partly_matching_column_names_raise(rng):
    x, y = rng.normal(size=(2, 12, 2))
    tables = pl.DataFrame(x, schema=["f0", "rms"]), pl.DataFrame(y, schema=["energy", "f0"])
    with pytest.raises(
        InputError, match=r"xs\[1\] has the columns \['energy', 'f0'\], but xs\[0\]"
    ):
        dtw.cdist(tables)
