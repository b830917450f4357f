from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import soundfile

import pylsaspk
from pylsaspk import DataWarning, InputError, score_trials
from pylsaspk.core import progress
from pylsaspk.core.batch import Batch
from pylsaspk.files.trials import read_scores
from pylsaspk.methods.vectors import Vectors
from pylsaspk.scoring.prepared_tests import PreparedTests
from tests.corpora import load_protocol
from tests.scoring.trial_case import BLOCK_SIZE, InstrumentedModels


def test_score_file_has_individual_scores_in_list_order(case, tmp_path):
    models = InstrumentedModels(case.models)
    assert case.score_trials(tmp_path / "out", models) == len(case.test_ids)
    expected = zip(case.model_ids, case.test_ids, case.score_individually(), strict=True)
    assert pl.concat(read_scores(tmp_path / "out")).rows() == list(expected)
    assert models.prepared_count == len(set(case.test_ids))
    assert {path.name for path in tmp_path.iterdir()} == {"data.npz", "trials", "out"}


@pytest.mark.parametrize("container", [list, tuple, np.array, pl.Series])
def test_id_sequences_and_mapping_match_files(case, container):
    scores = score_trials(
        case.models, case.vectors, (container(case.model_ids), container(case.test_ids))
    )
    np.testing.assert_array_equal(scores, case.score_trials())


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_dataframe_of_trials_matches_list_file(case, frame):
    trials = frame({"test": case.test_ids, "model": case.model_ids})
    np.testing.assert_array_equal(
        score_trials(case.models, case.vectors, trials), case.score_trials()
    )


def test_model_file_path_matches_loaded_models(case, tmp_path):
    case.models.save(tmp_path / "models")
    np.testing.assert_array_equal(
        case.score_trials(models=tmp_path / "models"), case.score_trials()
    )


def test_integer_ids_match_their_decimal_strings(rng):
    vectors = dict(enumerate(rng.normal(size=(3, 4))))
    models = pylsaspk.enroll({"0": [vectors[0]]}, method="vectors")
    scores = score_trials(models, vectors, (np.zeros(2, int), np.array([2, 1])))
    assert scores.tolist() == [models.score("0", vectors[k]) for k in (2, 1)]


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        ((["000"], []), "cannot pair"),
        ((["000", None], ["a", "b"]), "index 1: no model"),
        ((["000", 1], ["a", "b"]), "all strings"),
        ((np.zeros((2, 2)), ["a", "b"]), "1-D"),
        ([("000", "a"), ("000", "b")], "tuple"),
    ],
)
def test_invalid_id_sequences_raise(case, trials, message):
    with pytest.raises(InputError, match=message):
        score_trials(case.models, case.vectors, trials)


def test_spilled_tests_give_same_scores(case):
    models = InstrumentedModels(case.models)
    np.testing.assert_array_equal(
        case.score_trials(models=models, memory_mb=0.001), case.score_trials()
    )
    assert models.score_call_count > 5 * len(case.test_ids) / BLOCK_SIZE  # Several pages a block.
    assert models.prepared_count == len(set(case.test_ids))


def test_trials_past_memory_budget_give_same_scores(case):
    memory_mb = 2 * 3.5 * BLOCK_SIZE * 8 / 1e6  # The codes of three blocks stay in memory.
    np.testing.assert_array_equal(case.score_trials(memory_mb=memory_mb), case.score_individually())


def test_prepared_tests_promote_dtype_of_earlier_chunks(tmp_path):
    with (tmp_path / "spill").open("w+b") as spill_file:
        tests = PreparedTests(2, 1000, spill_file)
        for code, values in enumerate([np.uint8([7]), np.uint16([300])]):
            tests.add_tests(np.array([code]), Batch(values=values))
        tests.finish_pages()
        scores = tests.score_trials(lambda page, i, j: page["values"][j], np.zeros(2, int), [1, 0])
    assert scores.tolist() == [300, 7]


def test_models_changed_during_run_do_not_affect_scores(case):
    expected = case.score_individually()

    @contextmanager
    def remove_speaker_while_scoring(label, total):
        if label == "Preparing tests":
            case.models.remove("000")
        yield lambda step_count: None

    with progress.set_progress_listener(remove_speaker_while_scoring):
        np.testing.assert_array_equal(case.score_trials(), expected)
    assert "000" not in case.models


@pytest.mark.parametrize("index", [-1, 9])
@pytest.mark.parametrize("trial_count", [1, 5000])
def test_score_pairs_rejects_out_of_range_speaker_index(case, index, trial_count):
    prepared = case.models.prepare(list(case.vectors.values()))
    i, j = np.zeros((2, trial_count), np.int64)
    i[-1] = index
    with pytest.raises(InputError, match=f"is {index}, out of range for 9"):
        case.models.score_pairs(prepared, i, j)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "NaN"), (2e15, "scale")])
def test_invalid_vector_raises_alone_and_in_matrix(case, value, message):
    vectors = np.ones((3, 24))
    vectors[1, 5] = value
    for call in (
        partial(case.models.score, "000", vectors[1]),
        partial(case.models.prepare, vectors),
    ):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(("corpus", "method"), [("digits", "dtw"), ("switchboard", "bigram")])
def test_ragged_tests_match_individual_scores_in_memory_and_spilled(corpus, method, rng):
    dataset = load_protocol(corpus)
    models = pylsaspk.enroll(
        dataset.get_paths(dict(list(dataset.enroll.items())[:3])), method=method
    )
    tests = sorted(set(dataset.tests))[:40]
    trials = rng.choice(models.names, 60), rng.choice(tests, 60)
    expected = [models.score(name, dataset.files[test]) for name, test in zip(*trials, strict=True)]
    for memory_mb in (0.01, 100):
        scores = score_trials(models, dataset.directory / "data", trials, memory_mb=memory_mb)
        np.testing.assert_array_equal(scores, expected)


def test_unusable_ids_error_lists_all_before_preparing(case):
    absent = [f"absent-{k}" for k in range(30)]
    models = InstrumentedModels(case.models)
    with pytest.raises(InputError, match=r"not enrolled: '0'.*'absent-0'.*10 more") as caught:
        score_trials(models, case.data, (["0"] + ["000"] * 29, absent))
    assert list(caught.value.causes) == ["0", *absent]
    assert models.prepared_count == 0


def test_unusable_ids_error_shows_existing_ids(case):
    for data in case.data, case.vectors:
        with pytest.raises(
            InputError, match=r"models are '000'.*'utt/1'; its ids include 'utterance-000'"
        ):
            score_trials(case.models, data, (["spk0"], ["utt/1"]))


@pytest.mark.parametrize("shards", [None, 3])
def test_unreadable_utterances_raise_or_score_nan(case, tmp_path, shards):
    expected = case.score_individually()
    invalid = {"utterance-003": np.full(24, np.nan), "utterance-140": np.ones(7)}
    np.savez(case.data, **case.vectors | invalid)
    with ThreadPoolExecutor(2) as pool:
        run = (
            partial(case.score_trials, executor=pool, shards=shards)
            if shards
            else case.score_trials
        )
        with pytest.raises(InputError, match="2 unreadable") as caught:
            run(tmp_path / "out")
        assert caught.value.causes.keys() == invalid.keys()
        assert not (tmp_path / "out").exists()

        del case.vectors["utterance-077"]
        np.savez(case.data, **case.vectors | invalid)
        is_unreadable = np.isin(case.test_ids, [*invalid, "utterance-077"])
        with pytest.warns(
            DataWarning, match=f"{is_unreadable.sum()} of the trials have an unreadable"
        ):
            scores = run(skip_unreadable=True)
    np.testing.assert_array_equal(scores, np.where(is_unreadable, np.nan, expected))


def test_unscorable_and_enrollment_trials_warn(tmp_path):
    texts = {"a": "well you know I think so", "b": "yes indeed it is so", "empty": ""}
    for id_, text in texts.items():
        (tmp_path / f"{id_}.txt").write_text(text)
    speakers = {"ann": [tmp_path / "a.txt"], "bo": [tmp_path / "b.txt"]}
    models = pylsaspk.enroll(speakers, method="bigram")
    with pytest.warns(DataWarning) as caught:
        scores = score_trials(models, tmp_path, (["ann", "bo", "bo"], ["a.txt", "a", "empty"]))
    assert np.isfinite(scores).tolist() == [True, True, False]
    unscorable, enrolled = (str(warning.message) for warning in caught)
    assert unscorable.startswith("1 of the trials are unscorable")
    assert unscorable.endswith("'bo empty'")
    assert enrolled.startswith("1 of the trials test a model on its own")
    assert enrolled.endswith("'ann a.txt'")


def test_utterance_pairs_without_models_give_cosine_scores(tmp_path, rng):
    vectors = {f"id{k}/video/00001": rng.normal(size=8) for k in range(4)}
    a, b, c, d = (f"{id_}.wav" for id_ in vectors)
    np.savez(tmp_path / "data.npz", **vectors)
    (tmp_path / "list").write_text(f"1 {a} {b}\n0 {c} {a}\n0 {d} {c}\n")
    unit = np.array([vector / np.linalg.norm(vector) for vector in vectors.values()])
    expected = (unit @ unit.T)[[0, 2, 3], [1, 0, 2]]
    run = partial(score_trials, None, tmp_path / "data.npz", tmp_path / "list")
    np.testing.assert_allclose(run(), expected)

    for invalid in np.full(8, np.inf), np.zeros(8):
        np.savez(tmp_path / "data.npz", **vectors | {"id3/video/00001": invalid})
        with pytest.raises(InputError, match="1 unreadable: 'id3"):
            run()
        with pytest.warns(DataWarning, match="unreadable"):
            np.testing.assert_allclose(run(skip_unreadable=True), [*expected[:2], np.nan])


@pytest.mark.filterwarnings("ignore:.*its own enrolment")
@pytest.mark.parametrize("similarity", ["cosine", "pearson", "jaccard"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_as_norm_reuses_cohort_scores_of_enrolled_tests(rng, monkeypatch, similarity, dtype):
    vectors = dict(enumerate(rng.normal(size=(40, 24)).astype(dtype)))
    speakers = {str(k): [vectors[k]] for k in range(30)} | {"two": [vectors[30], vectors[31]]}
    models = pylsaspk.enroll(speakers, method="vectors", similarity=similarity)
    models = models.normalised("as", 7, list(rng.normal(size=(200, 24)).astype(dtype)))
    trials, search_sizes, nearest = (
        (rng.choice(models.names, 40), np.arange(40)),
        [],
        Vectors.nearest,
    )

    def count_searches(method, state, members, tests, *args):
        search_sizes.append(len(tests))
        return nearest(method, state, members, tests, *args)

    monkeypatch.setattr(Vectors, "nearest", count_searches)
    scores = score_trials(models, vectors, trials)
    assert sum(search_sizes) == 10
    monkeypatch.setattr(Vectors, "symmetric", False)
    np.testing.assert_array_equal(scores, score_trials(models, vectors, trials))


@pytest.mark.filterwarnings("ignore:.*part of the enrolment")
def test_side_column_selects_channel(tmp_path):
    dataset = load_protocol("digits")
    (left, rate), (right, _) = (soundfile.read(dataset.files[dataset.tests[k]]) for k in (0, -1))
    call = np.zeros((max(len(left), len(right)), 2))
    call[: len(left), 0], call[: len(right), 1] = left, right
    soundfile.write(tmp_path / "call.wav", call, rate, "DOUBLE")
    (tmp_path / "list").write_text("modelid segmentid side\nm call a\nm call b\n")
    models = pylsaspk.enroll({"m": [(left, rate)]}, method="dtw")
    scores = score_trials(models, tmp_path, tmp_path / "list")
    assert scores.tolist() == [models.score("m", (channel, rate)) for channel in call.T]
