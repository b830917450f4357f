import math

import numpy as np
import pytest

import pylsaspk
from pylsaspk.backend.speaker_table import EnrolledSpeakers


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
def test_add_copies_logarithmic_number_of_rows_on_average(rng, monkeypatch):
    speakers = {f"user{k}": [vector] for k, vector in enumerate(rng.normal(size=(2000, 4)))}
    models = pylsaspk.enroll(speakers, list(rng.normal(size=(8, 4))), "vectors")
    copied_counts, concatenate = [], EnrolledSpeakers.concatenate

    def count_rows(parts):
        copied_counts.append(sum(map(len, parts)))
        return concatenate(parts)

    monkeypatch.setattr(EnrolledSpeakers, "concatenate", count_rows)
    for index, vector in enumerate(rng.normal(size=(128, 4))):
        models.add({f"new{index}": [vector]})
        assert np.isclose(models.score(f"new{index}", vector), 1)
    assert 0 < sum(copied_counts) < 2 * 128 * math.log2(128)
    assert models.names[2000:] == tuple(f"new{index}" for index in range(128))
