from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError
from pylsaspk.files.trials import read_scores
from tests.scoring.trial_case import InstrumentedModels

IGNORE_UNCALIBRATED = pytest.mark.filterwarnings("ignore:the column LLR holds uncalibrated")


def read_rows(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def test_nist_table_has_list_columns_and_llr(case, tmp_path):
    rows = [["segmentid", "modelid", "note"]]
    rows += [[f"utterance-00{k}.wav", "003", note] for k, note in enumerate(["a b", "", "x"])]
    case.trials.write_text("".join("\t".join(row) + "\n" for row in rows))
    with pytest.warns(DataWarning, match="uncalibrated"):
        case.score_trials(tmp_path / "out", out_format="nist")
    llrs = ["LLR", *map(repr, case.score_trials().tolist())]
    assert read_rows(tmp_path / "out") == [[*row, llr] for row, llr in zip(rows, llrs, strict=True)]


@IGNORE_UNCALIBRATED
def test_nist_table_keeps_segment_and_side_apart(case, tmp_path):
    data = {"call": case.vectors["utterance-000"], "call:B": case.vectors["utterance-001"]}
    case.trials.write_text("modelid\tsegmentid\tside\n000\tcall\ta\n000\tcall\tb\n")
    pylsaspk.score_trials(case.models, data, case.trials, tmp_path / "out", out_format="nist")
    assert read_rows(tmp_path / "out") == [
        ["modelid", "segmentid", "side", "LLR"],
        ["000", "call", "a", repr(case.models.score("000", data["call"]))],
        ["000", "call", "b", repr(case.models.score("000", data["call:B"]))],
    ]


@IGNORE_UNCALIBRATED
def test_nist_table_names_columns_of_list_without_header(case, tmp_path):
    case.score_trials(tmp_path / "out", out_format="nist", memory_mb=0.005)
    assert read_rows(tmp_path / "out")[0] == ["modelid", "segmentid", "LLR"]
    table = pl.concat(read_scores(tmp_path / "out"))
    assert (table["model"].to_list(), table["test"].to_list()) == (case.model_ids, case.test_ids)
    np.testing.assert_array_equal(table["score"], case.score_individually())


@IGNORE_UNCALIBRATED
@pytest.mark.parametrize("options", [{"out_format": "nist"}, {"quality": ["magnitude"]}])
def test_extra_columns_are_equal_for_shards_executors_and_resumed_runs(case, tmp_path, options):
    def interrupt_run():
        raise KeyboardInterrupt

    single, out = tmp_path / "single", tmp_path / "out"
    case.score_trials(single, **options)
    parts = [tmp_path / f"part{number}" for number in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        case.score_trials(part, shard=(number, 3), **options)
    pylsaspk.merge_shards(parts, out)
    assert out.read_bytes() == single.read_bytes()
    with ThreadPoolExecutor(2) as executor:
        case.score_trials(out, executor=executor, shards=3, **options)
    assert out.read_bytes() == single.read_bytes()
    out.unlink()
    with pytest.raises(KeyboardInterrupt):
        case.score_trials(out, InstrumentedModels(case.models, interrupt_run), **options)
    case.score_trials(out, **options)
    assert out.read_bytes() == single.read_bytes()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_magnitude_of_model_is_mean_over_its_utterances(tmp_path, name):
    models = pylsaspk.enroll(
        {"ann": [np.array([3.0, 4.0]), np.array([0.0, 2.0])]}, method="vectors"
    )
    data, out = {"call": np.array([5.0, 12.0])}, tmp_path / name
    pylsaspk.score_trials(models, data, (["ann"], ["call"]), out, quality=["magnitude"])
    table = pl.read_csv(out) if name.endswith(".csv") else pl.read_parquet(out)
    assert table.select("model_magnitude", "test_magnitude").rows() == [(3.5, 13.0)]


def test_length_of_model_is_sum_over_its_texts(tmp_path):
    speakers = {"ann": ["well you know it", "you know well"], "bo": ["so I think so too"]}
    models = pylsaspk.enroll(speakers, method="bigram")
    trials, out = (["ann", "bo"], ["call", "call"]), tmp_path / "out.csv"
    pylsaspk.score_trials(models, {"call": "I think you know"}, trials, out, quality=["length"])
    assert pl.read_csv(out).select("model_length", "test_length").rows() == [(7, 4), (5, 4)]


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
def test_fuse_accepts_measures_of_unreadable_utterances(case, tmp_path, rng):
    data = case.vectors | {case.test_ids[0]: np.full(24, np.nan)}
    trials = list(dict.fromkeys(zip(case.model_ids, case.test_ids, strict=True)))
    key, scores, out = (tmp_path / name for name in ("key", "scores", "out"))
    key.write_text("".join(f"{m} {t} {rng.choice(['target', 'imp'])}\n" for m, t in trials))
    pylsaspk.score_trials(
        case.models, data, key, scores, quality=["magnitude"], skip_unreadable=True
    )
    fusion = pylsaspk.train_fusion([scores], key, quality="magnitude")
    pylsaspk.fuse([scores], out, fusion, quality="magnitude")
    is_unreadable = np.isnan(np.loadtxt(out, usecols=2))
    assert is_unreadable.tolist() == [test == case.test_ids[0] for _, test in trials]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": ["cohort_mean"]}, "cohort_mean requires S-norm"),
        ({"quality": ["length"]}, "utt2dur"),
        ({"quality": ["snr"]}, "magnitude"),
        ({"quality": ["magnitude"], "out_format": "nist"}, "no columns for quality"),
        ({"out_format": "kaldi"}, "out_format"),
    ],
)
def test_invalid_output_option_writes_nothing(case, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        case.score_trials(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_magnitude_with_format_1_models_raises_input_error(tmp_path):
    directory = Path(__file__).parents[1] / "fixtures" / "format-1"
    models, data = directory / "vectors.models", {"call": np.load(directory / "ann.npy")}
    trials = ["ann"], ["call"]
    with pytest.raises(InputError, match="magnitude requires the enrolment utterances"):
        pylsaspk.score_trials(models, data, trials, tmp_path / "out", quality=["magnitude"])
