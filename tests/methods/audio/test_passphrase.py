from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import pylsaspk
from benches import accuracy_passphrase as accuracy
from benches import conditions
from benches.trials import (
    FAR,
    compute_accept_rate,
    compute_eer,
    cross_trials,
    load_protocol,
    make_loader,
    read_item,
    score_trials,
)
from pylsaspk.core.speakers import SpeakerFeatures
from pylsaspk.core.utterances import Recording
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE
from pylsaspk.features.spectrogram import Spectrogram
from pylsaspk.methods.audio.whitened_dtw import WhitenedDtw
from pylsaspk.methods.table import build_passphrase
from tests import audio_signals
from tests.methods.audio.limits import compute_rate_limit
from tests.reference import passphrase as reference
from tests.synthetic import (
    NAMES,
    compute_score_matrix,
    get_enrolled_models,
    make_corpus,
    make_feature_generator,
)

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.core.errors.DataWarning")


def make_feature_corpus():
    rng = np.random.default_rng(0)
    speakers = [
        [generate()[:length] for length in (30, 27, 24)]
        for generate in map(make_feature_generator, [rng] * 8)
    ]
    return speakers[:2], speakers[2:], make_corpus("features").tests[:3]


def make_audio_corpus():
    corpus, rng = make_corpus("audio"), np.random.default_rng(0)
    noisy = audio_signals.add_noise(
        rng, Recording(*corpus.tests[0]), 10, "pink", margin_seconds=0.3
    )
    paused = np.concatenate(
        (corpus.tests[2][0], rng.normal(0, 1e-4, SAMPLE_RATE), corpus.tests[1][0])
    )
    speakers, background = list(corpus.speakers.values()), list(corpus.background.values())
    tests = [corpus.tests[0], (noisy.samples, SAMPLE_RATE), (paused, SAMPLE_RATE)]
    return speakers[:2], [utterances[:2] for utterances in background[:6]], tests


def read_digits_corpus():
    def read_utterances(name, count=2):
        return list(map(read_item, load_protocol("digits").enrollment[name][:count]))

    background = [
        read_utterances(f"{name}_{digit}") for name in ("george", "nicolas") for digit in (1, 2, 3)
    ]
    return (
        [read_utterances("theo_1"), read_utterances("theo_2")],
        background,
        read_utterances("theo_1", 4)[2:],
    )


@pytest.mark.parametrize("source", [make_feature_corpus, make_audio_corpus, read_digits_corpus])
def test_passphrase_scores_match_reference(source):
    def to_reference_utterances(items, is_test=False):
        return [
            reference.compute_spectrogram(item[0].astype(float), item[1], is_test)
            if isinstance(item, tuple)
            else reference.Utterance(item)
            for item in items
        ]

    speakers, background, tests = source()
    speakers[0], background[0] = speakers[0][:1], background[0][:1]
    background_by_name = {f"other{k}": utterances for k, utterances in enumerate(background)}
    models = pylsaspk.enroll(dict(zip(NAMES, speakers, strict=False)), background_by_name)
    expected = reference.compute_scores(
        list(map(to_reference_utterances, speakers)),
        list(map(to_reference_utterances, background)),
        to_reference_utterances(tests, True),
    )
    np.testing.assert_allclose(compute_score_matrix(models, tests), expected, atol=1e-4)


def test_nearest_approximates_exact_search_independently_of_batch():
    corpus, method = make_corpus("audio", background_count=50), build_passphrase().inner

    def extract_features(items):
        return method.front_end.extract([Recording(*item) for item in items])

    utterances = [
        utterance
        for speaker_utterances in corpus.background.values()
        for utterance in speaker_utterances
    ]
    background = SpeakerFeatures.from_counts(extract_features(utterances), [3] * 50)
    state = method.fit(background, None, 1)
    models = method.enroll(state, background, 1)
    tests = method.prepare(state, extract_features(corpus.tests), 1)
    indices, scores = method.nearest(state, models, tests, 3, 2)
    table = method.score_all(state, models, tests, 1).T
    np.testing.assert_array_equal(scores, np.take_along_axis(table, indices, axis=1))
    assert scores.mean() == pytest.approx(np.sort(table)[:, -3:].mean(), abs=0.01)
    single_test_scores = method.nearest(state, models, tests.take(np.array([5])), 3, 1)[1]
    np.testing.assert_array_equal(single_test_scores[0], scores[5])


def test_passphrase_is_invariant_to_feature_scale_and_offset():
    _, speakers, tests = make_feature_corpus()
    units = np.logspace(-4, 4, 13)

    def score_transformed(transform):
        transformed = {
            f"speaker{k}": list(map(transform, utterances)) for k, utterances in enumerate(speakers)
        }
        return compute_score_matrix(pylsaspk.enroll(transformed), list(map(transform, tests)))

    np.testing.assert_allclose(
        score_transformed(lambda x: (x + 1e6) * units), score_transformed(np.asarray), atol=1e-5
    )


def test_passphrase_is_invariant_to_gain_and_zero_padding():
    samples, rate = make_corpus("audio").tests[0]
    tests = [(samples, rate), (samples * 1e-3, rate), (np.pad(samples, (1234, 5000)), rate)]
    scores = compute_score_matrix(get_enrolled_models("passphrase"), tests)
    np.testing.assert_allclose(scores, scores[:, [0, 0, 0]], atol=1e-4)


def test_passphrase_locates_phrase_in_one_minute_recording():
    corpus, models = make_corpus("audio"), get_enrolled_models("passphrase")
    # The phrase is nearly a palindrome, so the filler excludes the claimed speaker's two tests.
    filler = np.resize(
        np.concatenate([samples[::-1] for samples, _ in corpus.tests[2:]]), 30 * SAMPLE_RATE
    )
    phrase = corpus.tests[0][0]
    with_phrase, without_phrase = (
        (np.concatenate((filler, phrase, filler)), SAMPLE_RATE),
        (np.tile(filler, 2), SAMPLE_RATE),
    )
    embedded, isolated = (
        models.explain("ann", with_phrase),
        models.explain("ann", (phrase, SAMPLE_RATE)),
    )
    assert (embedded.start - 30, embedded.end - 30) == pytest.approx(
        (isolated.start, isolated.end), abs=0.06
    )
    assert models.identify(with_phrase)[0].name == "ann"
    assert models.score("ann", with_phrase) > 0 > models.score("ann", without_phrase)


def test_enroll_trims_extra_words_from_one_utterance():
    corpus = make_corpus("audio")
    first, second, (samples, rate) = corpus.speakers["ann"]
    with_extra_words = (
        np.concatenate((corpus.tests[3][0][::-1], samples, corpus.tests[5][0][::-1])),
        rate,
    )
    models = pylsaspk.enroll(
        {"plain": [first, (samples, rate)], "wordy": [first, with_extra_words]}
    )
    baseline_length, trimmed_length = (
        len(models.explain(name, second).path) for name in ("plain", "wordy")
    )
    assert trimmed_length == pytest.approx(baseline_length, abs=4)


def test_passphrase_ranks_target_first_with_one_utterance_and_no_background():
    corpus = make_corpus("features")
    (scores,) = compute_score_matrix(
        pylsaspk.enroll({"ann": corpus.speakers["ann"][:1]}), corpus.tests
    )
    assert scores[:2].min() > scores[2:].max()


def test_passphrase_is_finite_for_constant_features_and_two_frames():
    utterances = np.random.default_rng(0).normal(size=(6, 2, 3)) * (1, 1, 0)
    models = pylsaspk.enroll({f"speaker{k}": [utterance] for k, utterance in enumerate(utterances)})
    scores = compute_score_matrix(models, list(utterances))
    assert np.isfinite(scores).all()
    assert scores.argmax(axis=0).tolist() == list(range(6))


@pytest.mark.parametrize("endpoints", ["floor", "peak", "speech", "none"])
def test_passphrase_score_is_never_nan_for_degenerate_signals(endpoints):
    corpus, rng = make_corpus("audio"), np.random.default_rng(0)
    models = pylsaspk.enroll(corpus.speakers, endpoints=endpoints, coefficients=39)
    gapped = np.concatenate((corpus.tests[0][0], np.zeros(5 * SAMPLE_RATE), corpus.tests[0][0]))
    signals = [
        np.zeros(SAMPLE_RATE),
        np.ones(SAMPLE_RATE),
        np.ones(1),
        rng.normal(size=300),
        gapped,
        gapped * 1e-35,
    ]
    signals += [
        *audio_signals.make_tones(rng, SAMPLE_RATE, SAMPLE_RATE).values(),
        corpus.speakers["ann"][0][0],
    ]
    assert (
        compute_score_matrix(models, [(samples, SAMPLE_RATE) for samples in signals]) < np.inf
    ).all()


def assert_eer_within_limit(trials, documented_eer):
    eer = compute_eer(trials.filter("is_same_phrase"))
    assert eer <= compute_rate_limit(documented_eer, trials["is_target"].sum())


def assert_impostor_rate_within_limit(trials, threshold):
    """Trials between the same two speakers are correlated, so each pair counts as one trial."""
    impostors = trials.filter("is_same_phrase", is_target=False)
    pair_count = impostors.n_unique(["model_speaker", "test_speaker"])
    assert compute_accept_rate(impostors, threshold) <= compute_rate_limit(FAR, pair_count)


def assert_wrong_phrase_rate_within_limit(trials, threshold):
    trials = trials.filter(is_same_phrase=False)
    assert compute_accept_rate(trials, threshold) <= compute_rate_limit(FAR, len(trials))


def test_passphrase_error_rates_on_calls_match_documented_rates():
    models = load_protocol("calls").enroll_models()
    word_trials = score_trials(cross_trials(load_protocol("calls")), models)
    sentence_trials = score_trials(cross_trials(load_protocol("calls", "sentences")), models)
    threshold = accuracy.compute_impostor_threshold(word_trials)
    assert_eer_within_limit(word_trials, 0.079)
    assert_eer_within_limit(sentence_trials, 0.095)
    assert_impostor_rate_within_limit(sentence_trials, threshold)
    assert_wrong_phrase_rate_within_limit(sentence_trials, threshold)


@pytest.mark.slow
def test_passphrase_eer_on_simulated_emotion_is_below_that_of_format_2_settings():
    protocol, config = cross_trials(load_protocol("calls")), build_passphrase()
    loader = cache(make_loader(conditions.simulate_emotion))
    eer, format_2_eer = (
        compute_eer(
            score_trials(protocol, protocol.enroll_models(method), loader).filter("is_same_phrase")
        )
        for method in (config, replace(config, inner=WhitenedDtw(Spectrogram(), search=True)))
    )
    # This is the ratio of 7.3 % to 8.8 %, the EERs of formats 1 and 2 on real emotional speech.
    assert eer < 0.83 * format_2_eer


def test_passphrase_error_rates_on_digits_match_documented_rates():
    protocol = cross_trials(load_protocol("digits"))
    trials = score_trials(protocol, protocol.enroll_models())
    assert_eer_within_limit(trials, 0.021)
    assert_wrong_phrase_rate_within_limit(trials, accuracy.compute_impostor_threshold(trials))


@pytest.fixture(scope="module")
def commands():
    """A function that scores half of the tests of `commands`, and the threshold on clean tests."""
    protocol = load_protocol("commands")
    protocol = cross_trials(protocol, sorted(protocol.test_ids)[::2])
    score_tests = partial(score_trials, protocol, protocol.enroll_models())
    return score_tests, accuracy.compute_impostor_threshold(score_tests())


@pytest.mark.parametrize(
    ("make_reader", "documented_eer"),
    [
        (lambda: read_item, 0.013),
        (lambda: make_loader(conditions.make_noise_condition(10)), 0.068),
        (lambda: make_loader(conditions.simulate_telephone), 0.056),
        (lambda: accuracy.make_context_loader("commands", 1), 0.03),
    ],
    ids=["clean", "noise", "telephone", "other words"],
)
def test_passphrase_error_rates_on_degraded_commands_match_documented_rates(
    commands, make_reader, documented_eer
):
    score_tests, threshold = commands
    trials = score_tests(make_reader())
    assert_eer_within_limit(trials, documented_eer)
    assert_impostor_rate_within_limit(trials, threshold)
