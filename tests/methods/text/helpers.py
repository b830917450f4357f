"""Runs a text method directly on lists of texts, without the `Models` layer."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.stats import binom

from pylsaspk import metrics
from pylsaspk.methods.base import SpeakerFeatures
from tests.corpora import load_protocol
from tests.reference.ngrams import make_random_text


def make_random_speakers(rng, count):
    """Return two texts per speaker, from a shared vocabulary plus one phrase unique to the text."""
    return [
        [
            make_random_text(rng, 150, words=40) + f"\nsays {rng.integers(1e9)}\n" * 4
            for _ in range(2)
        ]
        for _ in range(count)
    ]


def extract_speakers(front_end, speakers):
    features = front_end.extract([text for texts in speakers for text in texts])
    return SpeakerFeatures.from_counts(features, [len(texts) for texts in speakers])


def fit_and_enroll(method, speakers, background, in_background=None):
    """Return the state and the models. If `background` is None, `speakers` are the background."""
    enrolled = extract_speakers(method.front_end, speakers)
    if background is None:
        enrolled = training_set = replace(enrolled.as_background(), is_enrollment_set=True)
    else:
        training_set = extract_speakers(method.front_end, background).as_background()
    if in_background is not None:
        enrolled = replace(enrolled, background_indices=np.array(in_background))
    state = method.fit(training_set, None, 1)
    return state, method.enroll(state, enrolled, 2)


def score_texts(method, state, models, texts):
    tests = method.prepare(state, method.front_end.extract(texts), 1)
    return method.score_all(state, models, tests, 2)


def get_rate_interval(rate, trial_count):
    """Return the central 95 % interval of a rate measured on `trial_count` independent trials."""
    return np.array(binom.interval(0.95, trial_count, rate)) / trial_count


@cache
def load_switchboard():
    """Return the enrolled speakers, the background, the tests, and the trials' (i, j) indices."""
    lists = load_protocol("switchboard")
    enrolled, background = (
        [[path.read_text() for path in paths] for paths in lists.get_paths(speakers).values()]
        for speakers in (lists.enroll, lists.background)
    )
    ids, j = np.unique(lists.tests, return_inverse=True)
    i = np.array([*map(list(lists.enroll).index, lists.models)])
    return enrolled, background, [lists.files[utt].read_text() for utt in ids], i, j


def assert_switchboard_eer(method, expected_eer):
    """Assert that the EER is within the sampling error of the target trials of `expected_eer`."""
    enrolled, background, tests, i, j = load_switchboard()
    scores = score_texts(method, *fit_and_enroll(method, enrolled, background), tests)
    is_target = load_protocol("switchboard").is_target
    low, high = get_rate_interval(expected_eer, is_target.sum())
    assert low <= metrics.eer(scores[i, j], is_target) <= high
