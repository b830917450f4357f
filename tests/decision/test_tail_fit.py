import math

import pytest
from scipy import stats

from pylsaspk.decision.tail_fit import compute_predictive_far


@pytest.mark.parametrize("speaker_count", [6, 10, 100])
@pytest.mark.parametrize("far", [0.05, 0.01])
def test_compute_predictive_far_matches_student_prediction_bound(far, speaker_count):
    pair_count = math.comb(speaker_count, 2)
    bound = stats.t.isf(far, pair_count - 1) * math.sqrt(1 + 1 / pair_count)
    assert compute_predictive_far(far, speaker_count) == pytest.approx(
        stats.norm.sf(bound), rel=0.15
    )
