import numpy as np
import pytest

import pylsaspk
from pylsaspk import DataWarning, Fusion, InputError

TRIALS = [f"m{number % 7} t{number // 7}" for number in range(280)]
IS_TARGET = np.arange(280) % 5 == 0


def write_trials(path, values, order=range(280)):
    path.write_text("".join(f"{TRIALS[index]} {values[index]}\n" for index in order))
    return path


def read_scores(path):
    trials, scores = zip(
        *(row.rsplit(" ", 1) for row in path.read_text().splitlines()), strict=True
    )
    return list(trials), np.array(scores, dtype=float)


@pytest.mark.parametrize("rule", ["sum", "logistic", "two-thresholds"])
def test_fuse_on_shuffled_files_matches_fusion_on_arrays(rule, tmp_path, rng):
    systems = rng.normal(size=(2, 280)) + IS_TARGET
    systems[1, 3] = -np.inf
    orders = rng.permutation(280), rng.permutation(280)
    files = [write_trials(tmp_path / str(k), systems[k], orders[k]) for k in (0, 1)]
    key = write_trials(tmp_path / "key", np.where(IS_TARGET, "target", "nontarget"))

    pylsaspk.fuse(files, tmp_path / "fused", pylsaspk.train_fusion(files, key, rule=rule))

    trials, scores = read_scores(tmp_path / "fused")
    assert trials == [TRIALS[index] for index in orders[0]]
    expected = Fusion.train(rule, systems, IS_TARGET).apply(systems)
    np.testing.assert_allclose(scores, expected[orders[0]], atol=1e-9)


def test_fuse_keeps_nan_for_unreadable_trial(tmp_path, rng):
    first, second = rng.normal(size=(2, 280))
    second[9] = np.nan
    with pytest.warns(DataWarning, match="unreadable"):
        pylsaspk.fuse(
            [write_trials(tmp_path / "a", first), write_trials(tmp_path / "b", second)],
            tmp_path / "f",
        )
    assert np.flatnonzero(~np.isfinite(scores := read_scores(tmp_path / "f")[1])).tolist() == [9]
    assert np.isnan(scores[9])


def test_fuse_with_missing_trial_raises_and_writes_nothing(tmp_path, rng):
    scores = rng.normal(size=280)
    files = [write_trials(tmp_path / "a", scores), write_trials(tmp_path / "b", scores, range(279))]
    with pytest.raises(InputError, match=r"b is missing 1 trial \(such as 'm6 t39'\)"):
        pylsaspk.fuse(files, tmp_path / "fused")
    assert not (tmp_path / "fused").exists()


def test_fuse_to_nist_table_writes_header_and_llrs(tmp_path, rng):
    files = [write_trials(tmp_path / "scores", rng.normal(size=280) + IS_TARGET)]
    key = write_trials(tmp_path / "key", np.where(IS_TARGET, "target", "nontarget"))
    fusion = pylsaspk.train_fusion(files, key)
    pylsaspk.fuse(files, tmp_path / "lines", fusion)
    pylsaspk.fuse(files, tmp_path / "table", fusion, out_format="nist")
    expected = "modelid segmentid LLR\n" + (tmp_path / "lines").read_text()
    assert (tmp_path / "table").read_text() == expected.replace(" ", "\t")


@pytest.mark.parametrize("names", [("table", "lines"), ("lines", "table")])
def test_fuse_to_nist_table_takes_sides_from_any_system(tmp_path, names):
    (tmp_path / "table").write_text("modelid\tsegmentid\tside\tLLR\nm\tcall\tb\t3\nm\tcall\ta\t1\n")
    (tmp_path / "lines").write_text("m call:B 8.0\nm call 0.0\n")
    with pytest.warns(DataWarning, match="uncalibrated scores of the sum rule"):
        pylsaspk.fuse([tmp_path / name for name in names], tmp_path / "out", out_format="nist")
    assert (tmp_path / "out").read_text().splitlines() == [
        "modelid\tsegmentid\tside\tLLR",
        "m\tcall\tb\t2.0",
        "m\tcall\ta\t-2.0",
    ]
