"""The quality gate for audio and feature matrices, through the public calls."""

import numpy as np
import pytest

import pylsaspk
from pylsaspk import DataWarning, InputError
from tests import audio_signals
from tests.synthetic import (
    compute_score_matrix,
    enroll_ignoring_warnings,
    get_enrolled_models,
    make_corpus,
)

pytestmark = pytest.mark.filterwarnings("ignore:scores are not normalised")


def test_gate_passes_synthetic_voices_of_steady_pitch(rng):
    def synthesize_phrase(pitch):
        return audio_signals.make_steady_vowels(
            rng, 8000, audio_signals.FORMANTS.values(), pitch, noise_amplitude=0.003
        )

    models = pylsaspk.enroll(
        {
            "low": [synthesize_phrase(108), synthesize_phrase(112)],
            "high": [synthesize_phrase(195), synthesize_phrase(205)],
        }
    )
    assert (
        models.score("low", synthesize_phrase(110))
        > models.score("high", synthesize_phrase(110))
        > -np.inf
    )


def test_enroll_leaves_out_silence_and_refuses_it_alone(rng):
    with pytest.warns(DataWarning, match="left out 1 of 2"):
        pylsaspk.enroll({"ann": [audio_signals.make_diphthong(rng), (np.zeros(4000), 8000)]})
    with pytest.raises(InputError, match="nothing to enrol"):
        pylsaspk.enroll({"ann": (np.zeros(4000), 8000)})


@pytest.mark.parametrize("method", ["passphrase", "dtw", "svd", "aligned-svd", "gmm", "aann"])
def test_scores_do_not_depend_on_enrollment_level(method):
    def reduce_level(speakers):
        return {
            name: [(0.3 * samples.astype(float), rate) for samples, rate in recordings]
            for name, recordings in speakers.items()
        }

    corpus = make_corpus("audio")
    models = enroll_ignoring_warnings(
        reduce_level(corpus.speakers), reduce_level(corpus.background), method
    )
    expected = compute_score_matrix(get_enrolled_models(method), corpus.tests)
    np.testing.assert_allclose(
        compute_score_matrix(models, corpus.tests), expected, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("method", ["svd", "aligned-svd"])
@pytest.mark.parametrize(("rank", "columns"), [(1, 13), (10, 1)])
def test_svd_of_rank_one_is_unscorable(method, rank, columns):
    enrollment, test = (
        make_corpus("features").speakers[name][0][:, :columns] for name in ("ann", "bo")
    )
    assert (
        enroll_ignoring_warnings({"ann": enrollment}, method=method, rank=rank).score("ann", test)
        == -np.inf
    )


def test_enroll_warns_of_stereo_samples_without_rate(rng):
    samples = audio_signals.make_diphthong(rng).samples
    with pytest.warns(DataWarning, match=r"\(4000, 2\).*pass it as \(samples, rate\)"):
        pylsaspk.enroll({"ann": np.column_stack([samples, samples])}, method="svd")
