import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError, metrics
from pylsaspk.files import lines
from pylsaspk.files.lists import ListOptions
from tests.corpora import get_data_directory, load_protocol
from tests.reference import metrics as reference

pytestmark = pytest.mark.filterwarnings("error::pylsaspk.DataWarning")

KEY = ["a u target", "a v nontarget", "b u nontarget", "b v target"]
SCORES = ["a u 3.0", "a v 0.0", "b u 2.0", "b v 1.0"]


@pytest.fixture
def write(tmp_path):
    def write_lines(name, rows):
        (tmp_path / name).write_text("".join(f"{row}\n" for row in rows))
        return tmp_path / name

    return write_lines


@pytest.fixture(params=["one block", "many blocks"])
def block_size(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(lines, "READ_SIZE", 1)


def test_evaluate_matches_array_metrics_in_any_trial_order(write, rng, monkeypatch):
    monkeypatch.setattr(lines, "READ_SIZE", 20_000)
    digits = load_protocol("digits")
    scores = rng.normal(size=len(digits.is_target)) + 2 * digits.is_target
    rows = [" ".join(map(str, r)) for r in zip(digits.models, digits.tests, scores, strict=True)]
    key = (digits.directory / "trials").read_text().splitlines()
    report, shuffled = (
        pylsaspk.evaluate(write("scores", order(rows)), write("key", order(key)))
        for order in (list, rng.permutation)
    )
    assert report == shuffled
    for metric in ("eer", "min_dcf", "actual_dcf", "cllr", "min_cllr", "eer_threshold"):
        expected = getattr(metrics, metric)(scores, digits.is_target)
        assert getattr(report, metric) == pytest.approx(expected)
    assert report.eer_interval[0] < report.eer < report.eer_interval[1]
    errors = reference.compute_error_rates(scores, digits.is_target, report.false_accept_threshold)
    assert errors == (report.miss_at_false_accept, 0.01)


def test_evaluate_needs_no_key_for_labeled_scores(write):
    labeled = [f"{score} {key.split()[2]}" for score, key in zip(SCORES, KEY, strict=True)]
    assert pylsaspk.evaluate(write("labeled", labeled)).eer == 0.25
    with pytest.raises(InputError, match="give a key"):
        pylsaspk.evaluate(write("unlabeled", SCORES))


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        (SCORES[:3], KEY, r"missing 1 trial \(such as 'b v'\)"),
        ([*SCORES[:3], "b v.wav 1.0"], KEY, r"missing 1 trial.*extra.*'b v\.wav'"),
        ([*SCORES, "a v 0.5"], KEY, r"conflicting scores for 1 trial \(such as 'a v'\)"),
        (SCORES, [*KEY, "a v target"], r"conflicting labels for 1 trial \(such as 'a v'\)"),
        ([f"{row} target" for row in SCORES], KEY, "conflicting labels for 2 trials"),
        (SCORES, KEY[:1], "no non-target trial"),
    ],
)
def test_evaluate_rejects_mismatches_that_affect_metrics(write, scores, key, message):
    with pytest.raises(InputError, match=message):
        pylsaspk.evaluate(write("scores", scores), write("key", key))


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        ([*SCORES, "c u 9.0", "a w 9.0"], KEY, "extra scores for 2 trials"),
        ([*SCORES, *SCORES[:2]], KEY, "scores has duplicates of 2 trials"),
        (SCORES, [*KEY, KEY[0]], r"key has duplicates of 1 trial \(such as 'a u'\)"),
    ],
)
def test_evaluate_warns_of_harmless_mismatches(write, scores, key, message):
    with pytest.warns(DataWarning, match=message):
        report = pylsaspk.evaluate(write("scores", scores), write("key", key))
    assert (report.eer, report.targets, report.nontargets) == (0.25, 2, 2)


@pytest.mark.parametrize(("policy", "targets", "eer"), [("skip", 1, 0), ("reject", 2, 1 / 3)])
def test_evaluate_applies_missing_policy(write, policy, targets, eer):
    with pytest.warns(DataWarning, match="missing 1 trial"):
        report = pylsaspk.evaluate(write("scores", SCORES[:3]), write("key", KEY), missing=policy)
    assert (report.targets, report.eer, report.missing.count) == (targets, pytest.approx(eer), 1)


def test_evaluate_counts_unscorable_and_unreadable_trials_as_rejected(write):
    scores = write("scores", ["a u 3.0", "a v -inf", "b u -inf", "b v nan"])
    with pytest.warns(DataWarning, match="1 trial.* as unreadable"):
        report = pylsaspk.evaluate(scores, write("key", KEY))
    assert (report.gated.count, report.unreadable.examples, report.min_dcf) == (2, ["b v"], 0.5)
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["cllr"] is None


def test_interval_widens_when_models_share_speakers(write, rng):
    """The ten models of a speaker share a score offset, so their trials are correlated."""
    target_offsets = rng.normal(size=8)
    rows = [
        f"m{speaker}_{phrase} t{test_speaker}_{phrase}_{repetition} "
        + (
            f"{rng.normal(2 + target_offsets[test_speaker])} target"
            if test_speaker == speaker
            else f"{rng.normal()} imp"
        )
        for speaker, test_speaker, phrase, repetition in np.ndindex(8, 8, 10, 5)
    ]
    speaker_list = write("speaker_list", [f"m{s}_{phrase} s{s}" for s, phrase in np.ndindex(8, 10)])
    by_model = pylsaspk.evaluate(write("scores", rows))
    by_speaker = pylsaspk.evaluate(write("scores", rows), speakers=speaker_list)
    assert (by_model.resampled, by_speaker.resampled) == ("models", "speakers")
    assert np.ptp(by_speaker.eer_interval) > 1.5 * np.ptp(by_model.eer_interval)


@pytest.mark.parametrize(
    ("speakers", "message"),
    [({"x": ["a"]}, "models 'b'"), ({"x": ["a", "b"], "y": ["b"]}, "two speakers")],
)
def test_evaluate_rejects_invalid_speaker_list(write, speakers, message):
    with pytest.raises(InputError, match=message):
        pylsaspk.evaluate(write("scores", SCORES), write("key", KEY), speakers=speakers)


def test_default_interval_on_voxsrc_resamples_speakers():
    files = [
        get_data_directory(f"formats/scores/voxsrc21_{kind}.txt.gz")
        for kind in ("scores", "trials")
    ]
    report = pylsaspk.evaluate(*files)
    assert report.resampled == "speakers"
    assert report.eer_interval == pytest.approx((0.0421, 0.0611), abs=0.002)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_evaluate_accepts_dataframes(table):
    columns = {"model": [*"aabb"], "test": [*"uvuv"], "score": [3, 0, 2, 1], "label": [1, 0, 0, 1]}
    assert pylsaspk.evaluate(table(columns), table(columns)).eer == 0.25
    assert pylsaspk.evaluate(table({c: columns[c] for c in ("label", "score")})).eer == 0.25


@pytest.mark.usefixtures("block_size")
def test_evaluate_matches_scores_without_ids_by_position(write):
    lines = write("lines", ["3 target", "0 nontarget", "2 nontarget", "1 target"])
    by_class = write("targets", ["3", "1"]), write("nontargets", ["0", "2"])
    for report in map(pylsaspk.evaluate, (lines, by_class)):
        assert (report.eer, report.resampled, report.identification) == (0.25, "trials", None)
    assert pylsaspk.evaluate(write("unlabeled", "3021"), write("key", KEY)).eer == 0.25
    with pytest.raises(InputError, match=r"has 5 trials .* has 4"):
        pylsaspk.evaluate(write("unlabeled", "30215"), write("key", KEY))


def test_evaluate_ignores_third_class_unless_mapped(write):
    scores, key = write("scores", [*SCORES, "a w 9.0"]), write("key", [*KEY, "a w spoof"])
    with pytest.warns(DataWarning, match="third class"):
        report = pylsaspk.evaluate(scores, key)
    assert (report.eer, report.skipped.examples, report.extra.count) == (0.25, ["a w"], 0)
    mapped_report = pylsaspk.evaluate(
        scores, key, key_options=ListOptions(labels={"spoof": "nontarget"})
    )
    assert mapped_report.eer == metrics.eer([3, 0, 2, 1, 9], [1, 0, 0, 1, 0])


def test_evaluate_detects_and_negates_distances(write):
    rows = ["a u 0.1 target", "a v 0.9 imp", "b u -inf imp", "b v 0.2 target"]
    with pytest.warns(DataWarning, match="look like distances"):
        pylsaspk.evaluate(write("distances", rows))
    report = pylsaspk.evaluate(write("distances", rows), distances=True)
    assert (report.eer, report.eer_threshold, report.gated.count) == (0, 0.2, 1)


@pytest.fixture
def table(rng):
    """All model-test pairs. Long tests are better separated and three times as numerous."""
    models, tests = np.divmod(np.arange(20 * 160), 160)
    is_target, is_long = models == tests % 20, tests >= 40
    scores = (rng.normal(size=len(tests)) + (1 + 2 * is_long) * is_target).round(1)
    return pl.DataFrame(
        {
            "model": [f"m{model}" for model in models],
            "test": [f"t{test}" for test in tests],
            "label": is_target,
            "score": scores,
            "length": np.where(is_long, "long", "short"),
            "gender": np.where(models % 2, "f", "m"),
        }
    )


def test_condition_metrics_match_those_of_their_trials(table, write):
    genders = write("spk2gender", [f"m{model} {'mf'[model % 2]}" for model in range(20)])
    lengths = table.select("test", "length").unique()
    unlabeled = table.select("model", "test", "score").sample(fraction=1, shuffle=True, seed=0)
    for report in (
        pylsaspk.evaluate(unlabeled, table, by=["length", "gender"]),
        pylsaspk.evaluate(table.reverse(), table.drop("length"), by=["length", "gender"]),
        pylsaspk.evaluate(table[:, :4], by=["test.length", genders], attributes=lengths),
    ):
        assert list(report.conditions) == ["long, f", "long, m", "short, f", "short, m"]
        for name, part in table.group_by("length", "gender"):
            condition, trials = report.conditions[", ".join(name)], (part["score"], part["label"])
            assert (condition.eer, condition.cllr) == pytest.approx(
                (metrics.eer(*trials), metrics.cllr(*trials))
            )
            errors = reference.compute_error_rates(*map(np.asarray, trials), report.eer_threshold)
            assert (condition.miss_rate, condition.false_accept_rate) == errors


def test_two_sided_attribute_gives_combined_conditions(write):
    genders = write("meta.csv", ["Speakers", "age,id,sex", "1,a,f", "2,b,m"])
    rows = ["a/1 a/2 1.0 target", "a/1 b/1 0.5 imp", "b/1 b/2 2.0 target"]
    report = pylsaspk.evaluate(write("scores", rows), by="sex", attributes=genders)
    counts = {name: (c.targets, c.nontargets, c.eer) for name, c in report.conditions.items()}
    assert counts == {"f": (1, 0, None), "f/m": (0, 1, None), "m": (1, 0, None)}
    with pytest.raises(InputError, match="no sex is given for 'c/1'"):
        pylsaspk.evaluate(write("scores", [*rows, "a/1 c/1 0.5 imp"]), by="sex", attributes=genders)


def test_equalized_metrics_match_repeating_the_smaller_partition(table):
    priors = [0.01, 0.2]
    report = pylsaspk.evaluate(table, by="length", equalise=True, p_target=priors)
    balanced = pl.concat([table, *[table.filter(length="short")] * 2])
    trials = balanced["score"].to_numpy(), balanced["label"].to_numpy()
    for metric in ("eer", "cllr", "min_cllr", "eer_threshold"):
        assert getattr(report, metric) == pytest.approx(getattr(metrics, metric)(*trials))
    for metric in ("min_dcf", "actual_dcf"):
        each = [
            getattr(reference, f"compute_{metric}")(*trials, c_miss=10, c_fa=1, p_target=p)
            for p in priors
        ]
        assert [getattr(prior, metric) for prior in report.priors] == pytest.approx(each)
        assert getattr(report, metric) == pytest.approx(np.mean(each))
        assert getattr(metrics, metric)(*trials, p_target=priors) == pytest.approx(np.mean(each))
    expected_threshold = metrics.false_accept_threshold(trials[0][~trials[1]], 0.01)
    assert report.false_accept_threshold == expected_threshold
    assert np.median(report.draws.eer) == pytest.approx(report.eer, abs=0.01)


def test_paired_interval_separates_systems_with_overlapping_intervals(table):
    better = table.with_columns(pl.col("score") + 0.2 * pl.col("label"))
    first, second, same = pylsaspk.compare([table, better, table], by="length")
    assert second.eer_interval[1] > first.eer_interval[0]
    assert second.difference.eer == second.eer - first.eer
    assert second.difference.eer_interval[1] < 0
    assert second.conditions["short"].difference.eer_interval[1] < 0
    assert (first.difference, same.difference.eer_interval) == (None, (0, 0))


def test_identification_rates_match_brute_force_ranks(table):
    scores, is_target = (table[name].to_numpy().reshape(20, 160).T for name in ("score", "label"))
    ranks = (scores >= scores[is_target][:, None]).sum(axis=1)
    identification = pylsaspk.evaluate(table).identification
    assert (identification.tests, identification.candidates) == (160, 20)
    assert (identification.rank_1, identification.rank_5) == (
        np.mean(ranks == 1),
        np.mean(ranks <= 5),
    )


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, tuple, pd.Series, pl.Series])
def test_evaluate_on_arrays_matches_dataframe(table, convert):
    scores, is_target = table["score"].to_numpy(), table["label"].to_numpy()
    expected = pylsaspk.evaluate(table.select("score", "label"))
    report = pylsaspk.evaluate(convert(scores), convert(is_target))
    assert report.to_json() == expected.to_json() | {"name": "the score array"}
    assert report.eer == pytest.approx(metrics.eer(scores, is_target))
    by_class = pylsaspk.evaluate((convert(scores[is_target]), convert(scores[~is_target])))
    assert (by_class.eer, by_class.cllr) == (report.eer, report.cllr)


def test_evaluate_does_not_modify_arrays():
    distances = np.array([3.0, 1.0, 4.0, 2.0])
    assert pylsaspk.evaluate(distances, [1, 1, 0, 0], distances=True).eer == 0.25
    assert distances.tolist() == [3, 1, 4, 2]


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([0.1, 0.2], None, "give a key"),
        ([0.1, 0.2, 0.3], [0, 1], "has 3 trials and the label array has 2"),
        ([0, 1], [0.1, 0.2], "pass the scores first"),
        ([[0.1, 0.2]], [0, 1], "1-D"),
        ([], [], "no trials"),
    ],
)
def test_evaluate_rejects_invalid_arrays(scores, labels, message):
    with pytest.raises(InputError, match=message):
        pylsaspk.evaluate(scores, labels)


@pytest.fixture
def timed_table(table):
    """Test t0 lasts 0.25 s, and each further test 0.25 s more."""
    return table.with_columns(duration=(pl.col("test").str.slice(1).cast(int) + 1) / 4)


def test_numeric_attribute_is_binned_at_quartiles(timed_table):
    conditions = pylsaspk.evaluate(timed_table, by="duration").conditions
    assert list(conditions) == ["< 10.25", "10.25 to 20.25", "20.25 to 30.25", ">= 30.25"]
    assert [each.targets for each in conditions.values()] == [40] * 4
    subset = timed_table.filter(length="short")
    assert conditions["< 10.25"].eer == pytest.approx(metrics.eer(subset["score"], subset["label"]))


def test_bins_give_edges_in_numeric_order_and_keep_other_values(timed_table):
    duration = pl.when(test="t0").then(pl.lit("NA")).otherwise(pl.col("duration").cast(str))
    table = timed_table.with_columns(duration=duration)
    conditions = pylsaspk.evaluate(table, by="duration", bins={"duration": [2, 10, 30]}).conditions
    counts = [(name, each.targets) for name, each in conditions.items()]
    assert counts == [("< 2", 6), ("2 to 10", 32), ("10 to 30", 80), (">= 30", 41), ("NA", 1)]


def test_numeric_attribute_is_not_binned_with_few_values_or_on_request(timed_table):
    table = timed_table.filter(pl.col("duration") <= 5.25)
    assert len(pylsaspk.evaluate(table, by="duration").conditions) == 4
    assert len(pylsaspk.evaluate(table, by="duration", bins={"duration": None}).conditions) == 21
    assert (
        len(pylsaspk.evaluate(table.filter(pl.col("duration") <= 5), by="duration").conditions)
        == 20
    )
