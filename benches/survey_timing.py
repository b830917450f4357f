"""A fixture for the surveys, which have too many cases to give each the usual time."""

import pytest

from benches import conftest

SURVEY_SECONDS_PER_IMPLEMENTATION = 0.1


@pytest.fixture
def short_timing(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(conftest, "SECONDS_PER_IMPLEMENTATION", SURVEY_SECONDS_PER_IMPLEMENTATION)
