import numpy as np
import polars as pl
import pytest

from pylsaspk.evaluation import speaker_inference
from pylsaspk.evaluation.trial_index import TrialIndex
from pylsaspk.files.lists import ListOptions


def infer_speaker_groups(targets, nontargets):
    """Return the model and test ids of each inferred speaker."""
    rows = [(*pair.split(), pair in targets) for pair in (*targets, *nontargets)]
    key = pl.DataFrame(rows, ["model", "test", "label"], orient="row")
    index = TrialIndex(key, ListOptions(), "label")
    assignment, groups = speaker_inference.assign_speakers(index, {}), {}
    for id_, speaker_index in zip(
        index.model_ids + index.test_ids, np.r_[assignment[:2]], strict=True
    ):
        groups.setdefault(speaker_index, set()).add(id_)
    return sorted(" ".join(sorted(group)) for group in groups.values())


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [
        pytest.param(
            ["a b", "b c", "d e"], ["a e", "d f"], ["a b c", "d e", "f"], id="chain of targets"
        ),
        pytest.param(
            ["m a", "m z", "n b"], ["m b", "n x"], ["a m z", "b n", "x"], id="one model per test"
        ),
        pytest.param(["a/1 a/2"], ["a/3 b/1"], ["a/1 a/2 a/3", "b/1"], id="directory per speaker"),
        pytest.param(["w/1 w/2"], ["w/1 w/3"], ["w/1 w/2", "w/3"], id="one shared directory"),
        pytest.param(["1 2", "2 3"], ["1 3"], ["1 2", "2 3"], id="separate model and test ids"),
        pytest.param(["a x", "b x", "b y"], ["a y"], ["a", "b x y"], id="two speakers in a test"),
    ],
)
def test_assign_speakers_infers_speakers_from_the_key(targets, nontargets, expected):
    assert infer_speaker_groups(targets, nontargets) == expected
