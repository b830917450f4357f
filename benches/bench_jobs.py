"""Whole jobs with the default methods: a second worker and an archive."""

import timeit
from functools import partial

import numpy as np
import pytest

import pylsaspk
from benches.conftest import BaselineComparison
from pylsaspk.decision.thresholds import fill_caches
from pylsaspk.demo.synthetic_text import TextSpeaker
from tests.corpora import load_protocol

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


def enroll_and_score(name: str, workers: int) -> None:
    corpus = load_protocol(name)
    speakers, background = corpus.get_paths(corpus.enroll), corpus.get_paths(corpus.background)
    models = pylsaspk.enroll(speakers, background, workers=workers)
    fill_caches(models.snapshot, workers)
    pylsaspk.score_trials(models, corpus.files, (corpus.models, corpus.tests), workers=workers)


@pytest.mark.parametrize("name", ["switchboard", "meetings", "commands", "calls"])
def test_two_workers(comparison: BaselineComparison, name: str) -> None:
    """Each round times one worker and then two, so that both see the same machine load."""
    enroll_and_score(name, 2)
    rounds = comparison.record_results(
        lambda: [timeit.timeit(partial(enroll_and_score, name, n), number=1) for n in (1, 2)]
    )
    one, two = np.min(rounds, axis=0)
    comparison.add_row(f"{one * 1e3:10.0f} ms; two workers are {one / two:.2f}x one  target 1.7x")


def test_link_1k_transcripts(comparison: BaselineComparison) -> None:
    rng = np.random.default_rng(0)
    speakers = [TextSpeaker.draw_random(rng) for _ in range(200)]
    tracks = {
        (k, call): speaker.generate_text(rng)
        for k, speaker in enumerate(speakers)
        for call in range(5)
    }
    comparison.report_time(lambda: pylsaspk.link(tracks))
