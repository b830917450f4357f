"""Benchmarks of enrollment, test preparation and verification with `passphrase`."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pytest

import pylsaspk
from benches.conditions import Waveform
from benches.conftest import BaselineComparison, measure_best_time
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


@cache
def synthesize_utterances(speaker_index: int) -> list[Waveform]:
    rng = np.random.default_rng(speaker_index)
    synthesizer = AudioSpeaker.draw_random(rng)
    return [(synthesizer.synthesize_phrase(rng), SAMPLE_RATE) for _ in range(3)]


def make_speakers(first: int, count: int) -> dict[str, list[Waveform]]:
    return {f"speaker{k}": synthesize_utterances(k) for k in range(first, first + count)}


@cache
def get_models() -> pylsaspk.Models:
    return pylsaspk.enroll(make_speakers(300, 20), make_speakers(0, 300))


def report_scaling(
    comparison: BaselineComparison, call: Callable[..., object], count: int, unit: str
) -> None:
    """Report the time per `unit` with one worker, and the speedup with two."""
    serial = comparison.measure_time(partial(call, workers=1))
    parallel = measure_best_time(partial(call, workers=2))
    comparison.add_row(
        f"{serial / count * 1e3:10.3f} ms per {unit}; 2 workers: {serial / parallel:.2f}x"
    )


@pytest.mark.parametrize("speaker_count", [100, 400])
def test_enroll(comparison: BaselineComparison, speaker_count: int) -> None:
    enroll = partial(pylsaspk.enroll, make_speakers(50, speaker_count), make_speakers(0, 50))
    report_scaling(comparison, enroll, speaker_count, "speaker")


def test_prepare(comparison: BaselineComparison) -> None:
    tests = [synthesize_utterances(index)[0] for index in range(320, 448)]
    report_scaling(comparison, partial(get_models().prepare, tests), len(tests), "test")


@pytest.mark.parametrize("seconds", [1, 10])
def test_verify(comparison: BaselineComparison, seconds: int) -> None:
    test = np.resize(synthesize_utterances(320)[0][0], seconds * SAMPLE_RATE), SAMPLE_RATE
    verify = partial(get_models().verify, "speaker300", test)
    comparison.report_time(verify, "with a background of 300")
