"""A fusion detects systems and quality measures that are given in another order."""

import numpy as np
import pytest

from pylsaspk import DataWarning, Fusion, InputError

pytestmark = pytest.mark.filterwarnings("error::pylsaspk.DataWarning")

IS_TARGET = np.arange(1000) % 5 == 0


def make_scores(rng, scales=(1, 1), offsets=0):
    scores = rng.normal(size=(len(scales), len(IS_TARGET))) + 2 * IS_TARGET
    return (scores.T * scales + offsets).T


@pytest.mark.parametrize(
    ("trained_names", "names"),
    [
        ("dev/cosine dev/plda", "eval/cosine eval/plda"),
        ("exp/ecapa/dev.txt exp/resnet/dev.txt", "exp/ecapa/eval.txt exp/resnet/eval.txt"),
        ("ecapa_dev ecapa_plda_dev", "ECAPA-test.csv ECAPA-PLDA-test.csv"),
        ("r34.dev r101.dev r152.dev", "r34.eval r101.eval r152.eval"),
        ("a b c", "a b renamed"),
    ],
)
def test_apply_detects_permuted_names_of_identically_distributed_systems(rng, trained_names, names):
    names = names.split()
    scores = make_scores(rng, [1] * len(names))
    fusion = Fusion.train("logistic", scores, IS_TARGET, system_names=trained_names.split())
    np.testing.assert_array_equal(fusion.apply(scores, system_names=names), fusion.apply(scores))
    with pytest.raises(InputError, match=f"names of the systems .* order {', '.join(names)}"):
        fusion.apply(np.roll(scores, 1, axis=0), system_names=np.roll(names, 1).tolist())


@pytest.mark.parametrize("names", [["2.scores", "3.scores"], ["x", "y"], ["same", "same"]])
def test_apply_accepts_unrelated_names(rng, names):
    fusion = Fusion.train("sum", make_scores(rng), system_names=["1.scores", "2.scores"])
    scores = make_scores(rng)
    np.testing.assert_array_equal(fusion.apply(scores, system_names=names), fusion.apply(scores))


@pytest.mark.parametrize("rule", ["sum", "logistic", "two-thresholds"])
@pytest.mark.parametrize(("scales", "offsets"), [((0.1, 15), 0), ((1, 3), 0), ((1, 1), (0, -3))])
def test_apply_detects_swapped_unnamed_systems_by_range(rng, rule, scales, offsets):
    fusion = Fusion.train(rule, make_scores(rng, scales, offsets), IS_TARGET)
    scores = make_scores(rng, scales, offsets)
    for subset in (scores, scores[:, IS_TARGET], scores[:, ~IS_TARGET], scores[:, :1]):
        assert fusion.apply(subset).shape == subset[0].shape
    with pytest.raises(InputError, match=r"value ranges of the systems .* number 2, number 1"):
        fusion.apply(scores[::-1])


@pytest.mark.parametrize("shift", [-2, 1, 3, 50])
def test_apply_accepts_a_domain_shift_of_all_systems(rng, shift):
    fusion = Fusion.train("sum", make_scores(rng, (1, 1.5), (0, 1)))
    assert np.isfinite(fusion.apply(make_scores(rng, (1, 1.5), (shift, shift + 1)))).all()


def test_apply_only_warns_of_ranges_when_names_confirm_the_order(rng):
    scores = make_scores(rng, (1, 100))
    fusion = Fusion.train("sum", scores, system_names=["a", "b"])
    with pytest.warns(DataWarning, match="value ranges of the systems"):
        fusion.apply(scores[::-1], system_names=["a", "b"])


def test_apply_detects_swapped_quality_measures_by_name_or_range(rng):
    scores, names = make_scores(rng, [1]), ["utt2dur", "utt2snr"]
    quality = [rng.uniform(2, 20, (2, 1000)), rng.uniform(-5, 40, (2, 1000))]
    fusion = Fusion.train("logistic", scores, IS_TARGET, quality=quality, quality_names=names)
    with pytest.raises(InputError, match=r"names of the quality measures .* utt2dur, utt2snr"):
        fusion.apply(scores, quality[::-1], quality_names=names[::-1])
    with pytest.raises(InputError, match="value ranges of the quality measures"):
        fusion.apply(scores, quality[::-1])


def test_train_does_not_record_the_common_directory(rng):
    names = ["/data/private/cosine/dev", "/data/private/plda/dev"]
    fusion = Fusion.train("sum", make_scores(rng), system_names=names)
    assert [system.name for system in fusion.systems] == ["cosine/dev", "plda/dev"]
