"""Requested false-accept rates, on synthetic speakers and unseen impostors."""

import math

import numpy as np
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError, metrics
from pylsaspk.backend import backend
from pylsaspk.decision import thresholds
from tests.methods.test_plda import load_real_speakers

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.core.errors.DataWarning")


def generate_features(person, phrase=0, count=3, session=0):
    """Return feature matrices of a synthetic speaker saying a synthetic phrase."""
    speaker_rng, noise = (
        np.random.default_rng([seed, person, phrase]) for seed in (0, 1 + session)
    )
    knots = np.random.default_rng(phrase).normal(size=(10, 12)) + speaker_rng.normal(
        0, 0.3, (10, 12)
    )
    knots += np.random.default_rng([9, person]).normal(0, 0.4, 12)
    smooth = np.repeat(knots, 2, axis=0)
    return [smooth + noise.normal(0, 0.25, smooth.shape) for _ in range(count)]


def make_feature_speakers(speaker_ids, phrases=(0,), count=3):
    return {
        f"{k:03}_{phrase}": generate_features(k, phrase, count)
        for k in speaker_ids
        for phrase in phrases
    }


def generate_vectors(person, count=3, session=0, domain=0.0, noise=0.7):
    centroid = np.random.default_rng([0, person]).normal(size=32) + domain * np.cos(np.arange(32))
    return list(
        centroid + np.random.default_rng([1 + session, person]).normal(0, noise, (count, 32))
    )


def make_vector_speakers(speaker_ids, **options):
    return {f"{k:03}_0": generate_vectors(k, **options) for k in speaker_ids}


def measure_accept_rate(models, items, far, names=None):
    """Return the fraction of claims that `verify` accepts, with every item claiming every name."""
    rows = [models.names.index(name) for name in names or models.names]
    i, j = (grid.ravel() for grid in np.meshgrid(rows, range(len(items))))
    tests = models.prepare(items)
    limits = thresholds.compute_thresholds(
        models.snapshot, models.snapshot.enrolled, far, i, tests, j
    )
    return np.mean(models.score_pairs(tests, i, j) >= limits)


def compute_rate_limit(far, speaker_count):
    """Return `far` plus three standard errors of a rate that so many speakers calibrate.

    Trials that share a speaker are correlated, so each pair of speakers counts as one trial.
    """
    return far + 3 * np.sqrt(far * (1 - far) / math.comb(speaker_count, 2))


def measure_false_accept_rate(models, far):
    names = [name for name in models.names if name.endswith("_0")]
    return measure_accept_rate(
        models, [generate_features(person, 0, 1)[0] for person in range(500, 700)], far, names
    )


def measure_true_accept_rate(models, far):
    claims = [
        (name, generate_features(*map(int, name.split("_")), 1, session=9)[0])
        for name in models.names
    ]
    return np.mean(
        [bool(models.verify(name, utterance, far=far)) for name, utterance in claims[:10]]
    )


def generate_impostors(**options):
    return [generate_vectors(person, 1, **options)[0] for person in range(5000, 5400)]


@pytest.mark.parametrize("method", ["passphrase", "dtw"])
@pytest.mark.parametrize("phrases", [(0,), (0, 1, 2, 3)])
@pytest.mark.parametrize(("users", "background_count"), [(2, 30), (20, 10), (20, 0)])
def test_far_holds_for_impostors_who_know_the_phrase(users, background_count, phrases, method):
    background = make_feature_speakers(range(100, 100 + background_count), phrases)
    models = pylsaspk.enroll(make_feature_speakers(range(users), phrases), background, method)
    assert measure_false_accept_rate(models, 0.05) < compute_rate_limit(
        0.05, users if users > 2 else background_count
    )
    assert measure_true_accept_rate(models, 0.05) > 0.7


@pytest.mark.parametrize("count", [1, 10])
def test_far_holds_for_any_number_of_utterances(count):
    models = pylsaspk.enroll(
        make_feature_speakers(range(10), count=count), make_feature_speakers(range(100, 140)), "dtw"
    )
    assert measure_false_accept_rate(models, 0.05) < compute_rate_limit(0.05, 40)
    assert measure_true_accept_rate(models, 0.05) > 0.7


@pytest.mark.parametrize("far", [0.001, 0.01, 0.05])
def test_far_holds_on_enrolled_trials_when_background_domain_differs(far):
    models = pylsaspk.enroll(
        make_vector_speakers(range(200), domain=1),
        make_vector_speakers(range(1000, 1300)),
        "vectors",
    )
    assert (
        far / 2
        < measure_accept_rate(models, generate_impostors(domain=1), far)
        < compute_rate_limit(far, 128)
    )


def test_threshold_follows_add_and_remove():
    users, background = (
        make_vector_speakers(range(30), domain=2),
        make_vector_speakers(range(1000, 1100)),
    )
    models = pylsaspk.enroll({"000_0": users["000_0"]}, background, "vectors")
    assert models.threshold(0.01) == np.inf
    for name in reversed(list(users)[1:]):
        models.add({name: users[name]})
    expected = pylsaspk.enroll(users, background, "vectors")
    assert models.threshold(0.01, "000_0") == pytest.approx(expected.threshold(0.01, "000_0"))
    models.remove(*list(users)[1:])
    assert models.threshold(0.01) == np.inf


def test_threshold_does_not_depend_on_names():
    def reverse_names(speakers):
        return {name[::-1]: items for name, items in speakers.items()}

    users, background = (
        make_feature_speakers(range(13), (0, 1)),
        make_feature_speakers(range(100, 112), (0, 1)),
    )
    for speakers in users, {"000_1": users["000_1"]}:
        expected = pylsaspk.enroll(speakers, background).threshold(0.05, "000_1")
        actual = pylsaspk.enroll(reverse_names(speakers), reverse_names(background)).threshold(
            0.05, "1_000"
        )
        assert expected == pytest.approx(actual)


def test_far_holds_for_one_person_under_several_names():
    speakers = {f"{k}-{s}": generate_vectors(k, session=s) for k in range(15) for s in range(3)}
    undeclared = pylsaspk.enroll(speakers, method="vectors")
    people = {name: name.partition("-")[0] for name in speakers}
    declared = pylsaspk.enroll(speakers, method="vectors", people=people)
    rate_limit = compute_rate_limit(0.01, 45)
    assert measure_accept_rate(undeclared, generate_impostors(), 0.01) < rate_limit
    assert 0.001 < measure_accept_rate(declared, generate_impostors(), 0.01) < rate_limit
    assert declared.verify("3-0", generate_vectors(3, 1, session=9)[0])


def test_verify_accepts_target_when_background_domain_matches():
    background = pylsaspk.fit_background(make_vector_speakers(range(1000, 1100)), "vectors")
    lone_models = [pylsaspk.enroll(make_vector_speakers([k]), background) for k in range(30)]
    assert (
        np.mean(
            [
                bool(m.verify(m.names[0], generate_vectors(k, 1, 9)[0]))
                for k, m in enumerate(lone_models)
            ]
        )
        > 0.8
    )
    assert np.mean(
        [measure_accept_rate(models, generate_impostors(), 0.01) for models in lone_models]
    ) < compute_rate_limit(0.01, 100)


def test_verify_accepts_nobody_on_domain_mismatch():
    with pytest.warns(DataWarning, match="accept nobody as '000_0'.*domain.*enrol a dozen"):
        models = pylsaspk.enroll(
            make_vector_speakers([0], domain=2), make_vector_speakers(range(1000, 1100)), "vectors"
        )
    test = generate_vectors(0, 1, session=9, domain=2)[0]
    decision = models.verify("000_0", test)
    assert not decision
    assert decision.reason_code == "domain_mismatch"
    assert "domain" in decision.reason
    assert models.llr("000_0", test) == 0
    assert models.identify(test, far=0.05) == []
    assert models.verify("000_0", test, threshold=0.5)
    models.calibrate(np.linspace(-0.5, 0.5, 1000), np.arange(1000) == 999)
    assert models.verify("000_0", test)


@pytest.mark.parametrize("norm", [None, "s"])
@pytest.mark.parametrize("other_users", [0, 20])
def test_verify_accepts_nobody_for_phrase_that_nobody_else_says(norm, other_users):
    speakers = make_feature_speakers(range(1)) | make_feature_speakers(
        range(1, 1 + other_users), (1, 2)
    )
    models = pylsaspk.enroll(speakers, make_feature_speakers(range(100, 120), (1, 2)))
    models.threshold(0.05)
    models = models.normalised(norm) if norm else models
    assert measure_false_accept_rate(models, 0.05) == 0
    assert (
        "say their phrase"
        in models.verify("000_0", generate_features(0, session=1)[0], far=0.05).reason
    )


def test_verify_raises_when_each_speaker_has_own_phrase():
    models = pylsaspk.enroll({f"{k}": generate_features(k, k) for k in range(40)})
    with pytest.raises(InputError, match=r"say the same phrase.*all saying it"):
        models.verify("0", generate_features(0, session=1)[0])


def test_verify_raises_when_far_needs_more_trials():
    models = pylsaspk.enroll(
        make_vector_speakers(range(12)), make_vector_speakers(range(100, 112)), "vectors"
    )
    with pytest.raises(InputError, match=r"10,000 impostor trials.*have 396"):
        models.verify("000_0", generate_vectors(0)[0], far=1e-4)


@pytest.mark.parametrize("method", ["svd", "aligned-svd", "dtw"])
def test_verify_rejects_non_speech_near_every_model(rng, method):
    users = make_feature_speakers(range(20))
    models = pylsaspk.enroll(users, make_feature_speakers(range(100, 112)), method)
    average = np.mean([utterance for items in users.values() for utterance in items], axis=0)
    non_speech = [
        scale * rng.normal(rng.normal(size=12), 1, (20, 12)) for scale in (0.01, 0.3, 1) * 20
    ] + [average]
    assert measure_accept_rate(models, non_speech, 0.01) <= compute_rate_limit(0.01, 20)


def test_normalised_estimates_new_threshold_and_drops_development_key():
    models = pylsaspk.enroll(
        make_vector_speakers(range(40)), make_vector_speakers(range(1000, 1040)), "vectors"
    )
    assert models.threshold(0.01) < 1
    models.calibrate(np.linspace(-0.5, 0.5, 1000), np.arange(1000) == 999)
    assert (
        0.004
        < measure_accept_rate(models.normalised("s"), generate_impostors(), 0.01)
        < compute_rate_limit(0.01, 40)
    )


def test_development_key_survives_changes_without_refit(tmp_path):
    models = pylsaspk.enroll(
        make_feature_speakers(range(3)), make_feature_speakers(range(100, 108))
    )
    models.calibrate(np.linspace(-1, 0, 1000), np.arange(1000) == 999)
    models.add(make_feature_speakers([7]))
    models.update({"000_0": generate_features(0, session=1)})
    models.remove("001_0")
    models.save(tmp_path / "models")
    threshold = pylsaspk.load(tmp_path / "models").threshold(0.1, "000_0")
    assert threshold == pytest.approx(-0.1, abs=0.005)


@pytest.mark.parametrize("users", [1, 15])
def test_load_restores_calibration_without_fitting(users, tmp_path, monkeypatch):
    models = pylsaspk.enroll(
        make_feature_speakers(range(users)), make_feature_speakers(range(100, 120))
    )
    fingerprint, test = models.fingerprint, generate_features(0, session=1)[0]
    models.save(tmp_path / "models")
    expected = models.verify("000_0", test), models.llr("000_0", test)
    assert models.fingerprint == fingerprint
    monkeypatch.setattr(thresholds, "fit_calibration", None)
    loaded = pylsaspk.load(tmp_path / "models")
    assert (loaded.verify("000_0", test), loaded.llr("000_0", test)) == expected


def test_saved_background_restores_calibration_without_fitting(tmp_path, monkeypatch):
    speakers, background = make_feature_speakers(range(2)), make_feature_speakers(range(100, 120))
    expected = pylsaspk.enroll(speakers, background).threshold(0.05)
    pylsaspk.fit_background(background).save(tmp_path / "background")
    monkeypatch.setattr(thresholds, "fit_calibration", None)
    assert pylsaspk.enroll(speakers, tmp_path / "background").threshold(0.05) == expected


def test_identify_far_is_per_unenrolled_speaker():
    models = pylsaspk.enroll(
        make_vector_speakers(range(300), noise=0.4),
        make_vector_speakers(range(1000, 1020)),
        "vectors",
    )
    is_identified = [bool(models.identify(item, far=0.1)) for item in generate_impostors(noise=0.4)]
    assert 0.005 < np.mean(is_identified) < 0.13
    (match,) = models.identify(generate_vectors(7, 1, session=9, noise=0.4)[0], far=0.1)
    assert match.name == "007_0"


def test_llr_is_calibrated():
    models = pylsaspk.enroll(
        make_vector_speakers(range(100), noise=1.5),
        make_vector_speakers(range(1000, 1020)),
        "vectors",
    )
    items = [vector for k in range(100) for vector in generate_vectors(k, 4, session=9, noise=1.5)]
    i, j = np.divmod(np.arange(100 * 400), 400)
    ratios, is_target = models.llr_pairs(models.prepare(items, llr=True), i, j), i == j // 4
    assert metrics.cllr(ratios, is_target) < metrics.min_cllr(ratios, is_target) + 0.08 < 0.6
    assert models.llr("003_0", items[5]) == ratios[3 * 400 + 5]
    assert models.llr("003_0", np.zeros(32)) == 0


def test_llr_raises_without_target_trials():
    models = pylsaspk.enroll(make_vector_speakers(range(40), count=1), method="vectors")
    with pytest.raises(InputError, match="two items or more"):
        models.llr("000_0", generate_vectors(0)[0])


@pytest.mark.parametrize("initial_count", [2, 4, 9])
@pytest.mark.parametrize("method", ["vectors", "plda"])
def test_far_holds_for_speakers_added_without_background(method, initial_count):
    models = pylsaspk.enroll(make_vector_speakers(range(initial_count)), method=method)
    models.add(make_vector_speakers(range(initial_count, 30)))
    assert (
        0.01
        < measure_accept_rate(models, generate_impostors(), 0.05)
        < compute_rate_limit(0.05, 30)
    )


@pytest.mark.parametrize("count", range(6, 13))
def test_far_holds_for_six_or_more_speakers(count):
    models = pylsaspk.enroll(make_vector_speakers(range(count)), method="vectors").normalised("s")
    assert (
        0
        < measure_accept_rate(models, generate_impostors(), 0.05)
        < compute_rate_limit(0.05, count)
    )


def test_far_holds_when_cohort_holds_enrolled_speakers():
    users = make_vector_speakers(range(14))
    models = pylsaspk.enroll(users, make_vector_speakers(range(1000, 1040)), "vectors")
    assert measure_accept_rate(
        models.normalised("t", cohort=users), generate_impostors(), 0.01
    ) < compute_rate_limit(0.01, 14)


def test_development_key_is_dropped_on_refit():
    models = pylsaspk.enroll(make_vector_speakers(range(20)), method="plda")
    models.calibrate(np.linspace(1000, 2000, 1000), np.arange(1000) == 999)
    models.add(make_vector_speakers([20]))
    assert models.threshold(0.05) > 1000
    with pytest.warns(DataWarning, match="calibration is dropped"):
        models.remove("007_0")
    assert models.threshold(0.05) < 1000


def test_identify_raises_when_far_needs_more_trials():
    models = pylsaspk.enroll(make_vector_speakers(range(3)), method="vectors")
    models.calibrate([1, -0.2], [True, False])
    with pytest.raises(InputError, match="1,000 impostor trials"):
        models.identify(generate_vectors(0)[0], far=0.001)


def test_enroll_raises_when_people_names_no_speaker():
    with pytest.raises(InputError, match="no speaker here"):
        pylsaspk.enroll(make_vector_speakers(range(3)), method="vectors", people={"OOO_0": "ann"})


def test_duplicate_registration_does_not_raise_other_thresholds():
    models = pylsaspk.enroll(make_vector_speakers(range(12)), method="vectors")
    threshold = models.threshold(0.01, "005_0")
    models.add({"second_account": generate_vectors(0, session=1)})
    assert models.threshold(0.01, "005_0") == pytest.approx(threshold, abs=0.1)


def test_enroll_fits_once_and_background_is_calibrated_once(monkeypatch):
    fit_calls, fit_scorer = [], backend._fit_scorer
    monkeypatch.setattr(backend, "_fit_scorer", lambda *a: fit_calls.append(a) or fit_scorer(*a))
    background = pylsaspk.enroll(
        make_vector_speakers([0]), make_vector_speakers(range(100, 130)), "plda"
    ).as_background()
    assert len(fit_calls) == 1
    pylsaspk.enroll(make_vector_speakers([1]), background).threshold(0.05)
    call_count = len(fit_calls)
    pylsaspk.enroll(make_vector_speakers([2]), background).threshold(0.05)
    assert len(fit_calls) == call_count > 1


@pytest.mark.parametrize("background_count", [20, 40])
def test_plda_gives_lone_user_likelihood_ratios(background_count):
    background = make_vector_speakers(range(100, 100 + background_count))
    models = pylsaspk.enroll(make_vector_speakers([0]), background, "plda")
    target, impostor = (generate_vectors(person, session=1)[0] for person in (0, 1))
    assert models.llr("000_0", target) > 0 > models.llr("000_0", impostor)


def test_verify_scores_test_against_background_once(monkeypatch):
    models = pylsaspk.enroll(make_feature_speakers([0]), make_feature_speakers(range(100, 120)))
    models.threshold(0.05)
    method, trial_counts = models.snapshot.backend.config.inner, []
    score = type(method).score

    def count_trials(self, state, templates, tests, i, j, workers):
        trial_counts.append(len(i))
        return score(self, state, templates, tests, i, j, workers)

    monkeypatch.setattr(type(method), "score", count_trials)
    assert models.verify("000_0", generate_features(0, session=1)[0], far=0.05)
    assert trial_counts == [20, 1]


@pytest.mark.parametrize(("shrinkage", "count"), [(None, 1), (None, 20), (0.3, 3)])
def test_plda_far_holds_for_lone_users_of_any_utterance_count(rng, shrinkage, count):
    projection = rng.normal(size=(512, 96))  # Training in 512 dimensions takes 20 times as long.
    speakers = [vectors @ projection for vectors in load_real_speakers()]
    others = {f"other{index}": list(vectors) for index, vectors in enumerate(speakers[1::2])}
    background = pylsaspk.fit_background(others, "plda", shrinkage=shrinkage)
    tests, rates = np.array([vectors[-10:] for vectors in speakers[::2]]), []
    for index, vectors in enumerate(speakers[::2]):
        models = pylsaspk.enroll({"user": list(vectors[:count])}, background)
        groups = tests[index], np.vstack(np.delete(tests, index, axis=0))
        rates.append([measure_accept_rate(models, list(group), 0.01) for group in groups])
    target_rate, impostor_rate = np.mean(rates, axis=0)
    assert target_rate > 0.5
    assert impostor_rate < compute_rate_limit(0.01, 20)
