import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylsaspk
from benches.accuracy_embeddings import build_methods, score_above_threshold, select_phrase
from benches.trials import compute_accept_rate, cross_trials, load_protocol, split_wrong_phrases
from pylsaspk import InputError
from pylsaspk.decision import thresholds
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker
from pylsaspk.features.neural_embeddings import LOCATION_VARIABLE
from pylsaspk.methods.audio.embedding import build_embedding
from pylsaspk.methods.audio.passphrase import build_passphrase
from pylsaspk.models.extract_embeddings import extract_embeddings
from tests.methods.audio.limits import compute_rate_limit
from tests.onnx_models import write_model
from tests.synthetic import compute_score_matrix, enroll_ignoring_warnings, make_corpus

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def model_path(tmp_path):
    return write_model(tmp_path / "model.onnx")


@pytest.fixture
def models(model_path):
    corpus = make_corpus("audio")
    return enroll_ignoring_warnings(corpus.speakers, corpus.background, build_embedding(model_path))


def test_embedding_score_is_cosine_without_centering(models, model_path):
    corpus = make_corpus("audio")

    def normalize_rows(rows):
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    def compute_unit_vectors(recordings):
        return normalize_rows(extract_embeddings(recordings, model_path))

    means = [compute_unit_vectors(items).mean(axis=0) for items in corpus.speakers.values()]
    expected = normalize_rows(np.array(means)) @ compute_unit_vectors(corpus.tests).T
    assert_allclose(compute_score_matrix(models, corpus.tests), expected, atol=1e-4)


def test_embedding_score_is_independent_of_batch_and_workers(models):
    tests = make_corpus("audio").tests
    single_scores = np.hstack([compute_score_matrix(models, [test]) for test in tests])
    assert_array_equal(compute_score_matrix(models, tests, workers=2), single_scores)


def test_embedding_scores_silence_as_unscorable(models):
    assert models.score("ann", (np.zeros(8000), 8000)) == -np.inf


def test_loaded_models_raise_if_extractor_checksum_differs(models, model_path, tmp_path):
    test = make_corpus("audio").tests[0]
    models.save(tmp_path / "speakers.models")
    assert pylsaspk.load(tmp_path / "speakers.models").score("ann", test) == models.score(
        "ann", test
    )
    write_model(tmp_path / "other.onnx", seed=1).replace(model_path)
    with pytest.raises(InputError, match="has the checksum"):
        pylsaspk.load(tmp_path / "speakers.models").score("ann", test)


def test_loaded_models_find_moved_extractor_through_environment(
    models, model_path, tmp_path, monkeypatch
):
    test = make_corpus("audio").tests[0]
    expected = models.score("ann", test)
    models.save(tmp_path / "speakers.models")
    moved_path = model_path.rename(tmp_path / "moved.onnx")
    loaded = pylsaspk.load(tmp_path / "speakers.models")
    with pytest.raises(InputError, match=f"does not exist.*{LOCATION_VARIABLE}"):
        loaded.score("ann", test)
    monkeypatch.setenv(LOCATION_VARIABLE, str(write_model(tmp_path / "other.onnx", seed=1)))
    with pytest.raises(InputError, match="has the checksum"):
        loaded.score("ann", test)
    monkeypatch.setenv(LOCATION_VARIABLE, str(moved_path))
    assert loaded.score("ann", test) == expected


def test_fusion_adds_dtw_score_and_capped_cosine(model_path):
    corpus = make_corpus("audio")
    method = build_passphrase(embedding_model=model_path).inner
    background_tests = [item for items in corpus.background.values() for item in items]
    is_impostor = np.arange(12)[:, None] != np.arange(12).repeat(3)

    def compute_standardized_scores(part):
        background_models = enroll_ignoring_warnings(corpus.background, corpus.background, part)
        impostor_scores = compute_score_matrix(background_models, background_tests)[is_impostor]
        scores = compute_score_matrix(
            enroll_ignoring_warnings(corpus.speakers, corpus.background, part), corpus.tests
        )
        return (scores - impostor_scores.mean()) / impostor_scores.std()

    caps, cosines = map(compute_standardized_scores, (method.phrase, method.embedding))
    assert 0 < np.mean(cosines > caps) < 1
    models = enroll_ignoring_warnings(corpus.speakers, corpus.background, method)
    assert_allclose(
        compute_score_matrix(models, corpus.tests), caps + np.minimum(cosines, caps), atol=1e-3
    )


def test_fusion_nearest_returns_floored_top_scores_among_best_dtw_matches(model_path):
    corpus, method = make_corpus("audio"), build_passphrase(embedding_model=model_path).inner
    models, phrase_models = (
        enroll_ignoring_warnings(corpus.background, corpus.background, part)
        for part in (method, method.phrase)
    )
    scores, phrase_scores = (
        compute_score_matrix(x, corpus.tests).T for x in (models, phrase_models)
    )
    is_candidate = phrase_scores >= np.sort(phrase_scores)[:, -4, None]
    expected = np.argsort(np.where(is_candidate, -scores, np.inf))[:, :2]
    snapshot, tests = models.snapshot, models.prepare(corpus.tests)["method"]
    indices, actual = snapshot.backend.scorer.find_nearest_models(
        snapshot.enrolled.models, tests, 2, 1
    )
    assert_array_equal(indices, expected)
    top_scores = np.take_along_axis(scores, expected, axis=1)
    assert 0 < np.mean(top_scores < 1) < 1
    assert_allclose(actual, np.maximum(top_scores, 1), atol=1e-6)


def test_fused_passphrase_rejects_wrong_phrases(rng, model_path, tmp_path):
    synthesizer, background = AudioSpeaker.draw_random(rng), make_corpus("audio").background
    speakers = {"ann": [(synthesizer.synthesize_phrase(rng), SAMPLE_RATE) for _ in range(3)]}
    method = build_passphrase(embedding_model=model_path)
    enroll_ignoring_warnings(speakers, background, method).save(tmp_path / "fused.models")
    fused_models = pylsaspk.load(tmp_path / "fused.models")
    right_phrase = synthesizer.synthesize_phrase(rng), SAMPLE_RATE
    wrong_phrases = [
        (synthesizer.synthesize_phrase(rng, phrase), SAMPLE_RATE)
        for phrase in ("iaaeu", "eauai", "uoaoi")
    ]
    assert fused_models.verify("ann", right_phrase, far=0.05)
    assert not any(fused_models.verify("ann", test, far=0.05) for test in wrong_phrases)
    assert fused_models.explain("ann", right_phrase).path.shape[1] == 2


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
def test_fused_passphrase_rejects_wrong_phrases_with_one_phrase_background():
    protocol = load_protocol("commands")
    protocol = cross_trials(protocol, sorted(protocol.test_ids)[::7])
    trials, wrong_phrases = split_wrong_phrases(
        score_above_threshold(select_phrase(protocol, "cancel"), build_methods()["fusion"])
    )
    targets = trials.filter("is_target")
    # Without the floor on cohort scores, 37.5 % of these trials are accepted.
    assert compute_accept_rate(wrong_phrases, 0) < 0.375 / 2
    assert (targets["score"] <= 0).mean() <= compute_rate_limit(0.007, len(targets))


def test_fused_passphrase_ranks_target_first_without_background(model_path):
    corpus, method = make_corpus("audio"), build_passphrase(embedding_model=model_path)
    models = enroll_ignoring_warnings({"ann": corpus.speakers["ann"]}, method=method)
    (scores,) = compute_score_matrix(models, corpus.tests)
    assert scores[:2].min() > scores[2:].max() > -np.inf


@pytest.mark.parametrize("name", ["embedding", "fusion"])
def test_format_3_file_gives_stored_scores(name, monkeypatch):
    directory = FIXTURES / "format-3/onnx"
    monkeypatch.setenv(LOCATION_VARIABLE, str(directory / "extractor.onnx"))
    models = pylsaspk.load(directory / f"{name}.models")
    trials = json.loads((directory / "scores.json").read_text())[name]
    assert len(trials) == 4
    for model, test, expected in trials:
        assert models.score(model, directory.parent / test) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["embedding", "passphrase"])
def test_verify_uses_raw_scores_on_domain_mismatch(method, model_path, monkeypatch):
    monkeypatch.setattr(thresholds, "_detect_mismatch", lambda *_: (np.full(1, np.inf), ["reason"]))
    corpus = make_corpus("audio")
    speakers = {"ann": corpus.speakers["ann"]}
    models = pylsaspk.enroll(speakers, corpus.background, method, embedding_model=model_path)
    decisions = [models.verify("ann", test, far=0.05) for test in corpus.tests]
    assert all(np.isfinite(decision.threshold) for decision in decisions)
    assert any(decisions[:2])
    assert not all(decisions[2:])
    assert np.isinf(models.threshold(0.05, "ann")) == (method == "passphrase")
    assert models.normalised("z").verify("ann", corpus.tests[0], far=0.05).threshold == np.inf


def test_background_threshold_of_fusion_is_constant_before_t_norm(model_path):
    corpus = make_corpus("audio")
    speakers = {"ann": corpus.speakers["ann"]}
    models = pylsaspk.enroll(speakers, corpus.background, embedding_model=model_path)
    assert np.isfinite(models.threshold(0.05, "ann"))
    limits = np.array([models.verify("ann", test, far=0.05).threshold for test in corpus.tests])
    cohort_means = models.prepare(corpus.tests)["method"]["cohort"]["mean"]
    assert np.ptp(limits) > 0.1
    assert np.ptp(limits + cohort_means) < 1e-6
