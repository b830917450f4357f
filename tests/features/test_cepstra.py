from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylsaspk
from pylsaspk.core.errors import InputError
from pylsaspk.core.utterances import Recording
from pylsaspk.features.cepstra import Cepstra
from tests import audio_signals
from tests.reference import cepstra as reference

FRONT_ENDS = [Cepstra(), Cepstra(25, 10, 20, "mel", endpoints="floor")]


@pytest.mark.parametrize("corpus", ["digits", "commands"])
def test_cepstra_defaults_match_reference_on_real_speech(instruction_set, corpus):
    for recording in audio_signals.read_utterances(corpus, step=250):
        expected = reference.compute_paper_features(recording.samples, recording.rate)
        assert_allclose(pylsaspk.cepstra((recording.samples, recording.rate)), expected, atol=1e-8)


@pytest.mark.parametrize("rate", [4000, 11025, 44100, 96000])
def test_cepstra_match_reference_at_any_sample_rate(rng, rate):
    samples = audio_signals.make_diphthong(rng, rate).samples
    expected = reference.compute_paper_features(samples, rate)
    assert_allclose(pylsaspk.cepstra((samples, rate)), expected, atol=1e-6)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("gain", [1e-200, 1e-4, -3, 1e200])
def test_cepstra_are_invariant_to_gain(rng, front_end, gain):
    recording = audio_signals.make_diphthong(rng)
    scaled = replace(recording, samples=recording.samples * gain)
    assert_allclose(*front_end.extract([scaled, recording])["frames"], atol=1e-8)


@pytest.mark.parametrize(
    ("front_end", "level"),
    [(front_end, 0) for front_end in FRONT_ENDS]
    + [(front_end, 1e-5) for front_end in FRONT_ENDS if front_end.endpoints != "peak"],
)
def test_cepstra_are_invariant_to_leading_silence_length(rng, front_end, level):
    word, silence = audio_signals.make_diphthong(rng).samples, rng.normal(0, level, 3000)
    delayed = [Recording(np.concatenate([silence[cut:], word]), 8000) for cut in (0, 1037)]
    assert_allclose(*front_end.extract(delayed)["frames"], atol=1e-8)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_cepstra_are_finite_for_degenerate_signals(rng, front_end):
    tone = np.sin(0.3 * np.arange(8000))
    signals = [np.zeros(0), np.ones(1), np.zeros(8000), np.ones(8000), tone, np.sign(tone)]
    signals += [np.eye(1, 8000, 4000)[0], np.concatenate([tone, 0 * tone, tone])]
    frames = front_end.extract([Recording(samples, 8000) for samples in signals])["frames"]
    assert frames.lengths.min() >= 1
    assert np.abs(frames.values).max() < 100


def test_cepstra_are_invariant_to_sample_dtype_and_strides(rng):
    samples = np.round(audio_signals.make_diphthong(rng).samples * 20_000)
    expected = pylsaspk.cepstra((samples, 8000))
    strided = np.repeat(samples, 2)[::2]
    strided.flags.writeable = False
    for variant in samples.astype(np.int16), samples.astype(np.float32), strided:
        assert_allclose(pylsaspk.cepstra((variant, 8000)), expected, atol=1e-9)


def test_extract_returns_feature_matrices_unchanged(rng):
    items = [rng.normal(size=(length, 3)).astype(np.float32) for length in (1, 7)]
    for item, frames in zip(items, Cepstra().extract(items)["frames"], strict=True):
        assert_array_equal(frames, item, strict=True)


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({"accelerations": False}, 26),
        ({"deltas": False}, 13),
        ({"deltas": False, "energy": False}, 12),
    ],
)
def test_cepstra_omit_trailing_columns_when_options_are_off(rng, settings, columns):
    audio = audio_signals.make_diphthong(rng).samples, 8000
    assert_array_equal(pylsaspk.cepstra(audio, **settings), pylsaspk.cepstra(audio)[:, :columns])


@pytest.mark.parametrize("corruption", ["click", "noise over", "noise around"])
def test_floor_endpoints_exclude_clicks_and_noise_that_peak_keeps(rng, corruption):
    word = audio_signals.make_diphthong(rng)
    noise = 0.1 * word.samples.std() * rng.normal(size=(2, word.rate))
    corrupted = {
        "click": audio_signals.add_click(rng, word),
        "noise over": audio_signals.add_noise(rng, word, 15, margin_seconds=1),
        "noise around": replace(word, samples=np.concatenate([noise[0], word.samples, noise[1]])),
    }[corruption]
    _, frame_times = Cepstra(endpoints="floor").compute_features(corrupted)
    assert frame_times[[0, -1]] == pytest.approx([1, 1 + len(word.samples) / word.rate], abs=0.08)
    assert Cepstra().compute_features(corrupted)[1][0] < 0.6


def test_speech_endpoints_drop_internal_pauses(rng):
    phrase = Recording(np.tile(np.pad(audio_signals.make_diphthong(rng).samples, 2000), 3), 8000)
    _, frame_times = Cepstra(endpoints="speech").compute_features(
        audio_signals.add_noise(rng, phrase, 20)
    )
    assert len(frame_times) == pytest.approx(150, abs=15)
    assert np.abs(frame_times % 1 - 0.5).max() < 0.26


def test_floor_endpoints_keep_quiet_stationary_speech(rng):
    word = audio_signals.make_diphthong(rng).samples
    sustained_tone = 0.1 * word.std() * np.sin(0.2 * np.arange(4000))
    phrase = Recording(np.pad(np.concatenate([word, sustained_tone]), 4000), 8000)
    _, frame_times = Cepstra(endpoints="floor").compute_features(
        audio_signals.add_noise(rng, phrase, 50)
    )
    assert frame_times[-1] == pytest.approx(1 + len(word) / 8000, abs=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {"spectrum": "plp"},
        {"endpoints": "x"},
        {"frame_ms": 0},
        {"shift_ms": np.nan},
        {"coefficients": 40},
        {"coefficients": 2.5},
    ],
)
def test_cepstra_error_names_invalid_option(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Cepstra(**settings)


@pytest.mark.parametrize(
    ("audio", "message"), [((np.array([0, np.nan]), 8000), "NaN"), (np.ones(800), "samples, rate")]
)
def test_cepstra_raise_on_invalid_audio(audio, message):
    with pytest.raises(InputError, match=message):
        pylsaspk.cepstra(audio)
