"""A forensic report and its page, for a usual and a ten-times questioned text."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pylsaspk
from benches.conftest import BaselineComparison
from pylsaspk.demo.synthetic_text import TextSpeaker

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


@pytest.mark.parametrize("output", ["report", "page"])
@pytest.mark.parametrize("text_count", [1, 10])
def test_forensic_report(
    comparison: BaselineComparison, tmp_path: Path, text_count: int, output: str
) -> None:
    rng = np.random.default_rng(0)
    speakers = [TextSpeaker.draw_random(rng) for _ in range(41)]
    texts = {
        f"speaker{k}": [s.generate_text(rng) for _ in range(3)] for k, s in enumerate(speakers)
    }
    models = pylsaspk.enroll({"ann": texts.pop("speaker0")}, texts)
    questioned = "\n".join(speakers[0].generate_text(rng) for _ in range(text_count))
    build_report = partial(pylsaspk.build_forensic_report, models, "ann", questioned, workers=1)
    save_page = partial(build_report().save_html, tmp_path / "report.html")
    comparison.report_time(build_report if output == "report" else save_page)
