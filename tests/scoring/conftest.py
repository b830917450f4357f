import pytest

from tests.scoring.trial_case import BLOCK_SIZE, ScoringCase


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.setattr("pylsaspk.scoring.encoded_trials.BLOCK_SIZE", BLOCK_SIZE)
    return ScoringCase.create_files(tmp_path)
