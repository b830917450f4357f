import numpy as np
import pytest

from pylsaspk.kernels._native import lists as native


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 5000])
def test_trial_table_matches_dict(rng, count):
    trials, queries = rng.integers(60, size=(2, count, 2), dtype=np.int32).view(np.int64)[..., 0]
    first_rows = {trial: row for row, trial in reversed(list(enumerate(trials)))}
    slots = np.zeros(count + 1, np.uint32)
    duplicates = zip(*native.fill_table(trials, slots), strict=True)
    assert list(duplicates) == [
        (row, first_rows[t]) for row, t in enumerate(trials) if first_rows[t] != row
    ]
    rows = native.find_in_table(trials, slots, queries)
    assert rows.tolist() == [first_rows.get(trial, -1) for trial in queries]


@pytest.mark.parametrize("bins", [1, 2, 3, 17, 40])
def test_count_scores_matches_searchsorted(rng, bins):
    thresholds = np.append(-np.inf, np.arange(bins - 1))
    scores = np.append(rng.integers(-4, 90, size=500) / 2, [-np.inf, np.inf])
    histograms = rng.integers(3, size=len(scores))
    counts, expected = np.zeros((2, 3, bins), np.uint32)
    native.count_scores(scores, histograms, thresholds, counts)
    np.add.at(expected, (histograms, thresholds.searchsorted(scores, "right") - 1), 1)
    np.testing.assert_array_equal(counts, expected)


def format_scores(scores):
    cells, codes = native.CellTable(), np.zeros(len(scores), np.int32)
    cells.extend(["id"])
    return native.format_lines([cells], [codes], [scores], " ").tobytes().split()[1::2]


def test_format_lines_matches_repr_in_fixed_notation_range(rng):
    scores = rng.choice([-1, 1], 20_000) * 10.0 ** rng.uniform(-3, 5, 20_000)
    powers = np.concatenate([2.0 ** np.arange(-9, 17), 10.0 ** np.arange(-2, 5)])
    # With few mantissa bits, a value can lie exactly between two shortest decimals.
    low_bits = rng.integers(52, size=len(scores))
    truncated = (scores.view(np.int64) >> low_bits << low_bits).view(np.float64)
    neighbors = [np.nextafter(powers, limit) for limit in (0, np.inf)]
    scores = np.concatenate([scores, scores.round(3), truncated, powers, *neighbors])
    scores = scores[(np.abs(scores) >= 1e-3) & (np.abs(scores) < 1e5)]
    assert format_scores(scores) == [repr(score).encode() for score in scores.tolist()]


def test_format_lines_round_trips_any_double(rng):
    scores = np.frombuffer(rng.bytes(8 * 5000))
    scores = np.append(scores, [0.0, -0.0, 1e5, 123456.0, np.inf, -np.inf, np.nan, 5e-324])
    np.testing.assert_array_equal(list(map(float, format_scores(scores))), scores)


def test_format_lines_rejects_code_without_cell():
    with pytest.raises(IndexError):
        native.format_lines([native.CellTable()], [[0]], [], " ")
