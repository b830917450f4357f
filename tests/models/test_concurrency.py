"""Changes and reads from several threads behave as if they had run one at a time."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pylsaspk
from tests.synthetic import compute_score_matrix

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


@pytest.fixture(autouse=True)
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def generate_vectors(rng, count):
    return list(rng.normal(size=12) + rng.normal(0, 0.3, (count, 12)))


def apply_random_changes(models, seed):
    """Change speakers whom no other thread touches, and return their expected utterances."""
    rng, speakers = np.random.default_rng(seed), {}
    for step in range(25):
        name = rng.choice(sorted(speakers)).item() if speakers else None
        operation = rng.choice(["add", "add", "update", "remove", "drop"]) if name else "add"
        if operation == "add":
            speakers[f"{seed}-{step}"] = generate_vectors(rng, 2)
            models.add({f"{seed}-{step}": speakers[f"{seed}-{step}"]})
        elif operation == "update":
            speakers[name] = speakers[name] + (vectors := generate_vectors(rng, 1))
            models.update({name: vectors})
        elif operation == "drop" and len(speakers[name]) > 1:
            models.remove_utterances(name, [speakers[name].pop(0)])
        else:
            models.remove(name)
            del speakers[name]
    return speakers


@pytest.mark.parametrize(("method", "has_background"), [("vectors", True), ("plda", False)])
def test_concurrent_changes_equal_fresh_enrollment(rng, method, has_background):
    background = {f"other{k}": generate_vectors(rng, 3) for k in range(10 * has_background)}
    speakers = {f"user{k}": generate_vectors(rng, 3) for k in range(4)}
    models = pylsaspk.enroll(speakers, background, method)
    with ThreadPoolExecutor(4) as executor:
        for result in executor.map(apply_random_changes, [models] * 4, range(4)):
            speakers |= result
    expected, tests = pylsaspk.enroll(speakers, background, method), generate_vectors(rng, 5)
    assert models.enrolment_ids == expected.enrolment_ids
    assert_array_equal(
        compute_score_matrix(models, tests, expected.names), compute_score_matrix(expected, tests)
    )


def test_verify_during_remove_scores_claimed_speaker(rng):
    speakers = {f"user{k:03}": generate_vectors(rng, 2) for k in range(150)}
    models, claimed = pylsaspk.enroll(speakers, speakers["user000"][:1], "vectors"), "user148"
    test = speakers["user149"][0] + 0.01
    expected, is_done = models.score(claimed, test), threading.Event()

    def verify_repeatedly():
        scores = set()
        while not is_done.is_set():
            scores.add(models.verify(claimed, test, threshold=0.9).score)
            assert models.identify(test, 1)[0].name == "user149"
        return scores

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(verify_repeatedly)
        try:
            for name in list(speakers)[1:148]:
                models.remove(name)
        finally:
            is_done.set()
        assert future.result() == {expected}


def test_concurrent_first_verify_calls_detect_domain_mismatch(rng):
    background = {f"other{k}": generate_vectors(rng, 3) for k in range(40)}
    speakers = {f"user{k}": list(np.add(generate_vectors(rng, 3), 9)) for k in range(8)}
    for _ in range(5):
        models = pylsaspk.enroll(speakers, background, "vectors")
        with ThreadPoolExecutor(8) as executor:
            decisions = executor.map(models.verify, speakers, [np.full(12, 9.0)] * 8)
        assert {decision.reason_code for decision in decisions} == {"domain_mismatch"}
