"""Seeded property tests of the list parsers and the table writer."""

import gzip
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pylsaspk import InputError
from pylsaspk.files import lines
from pylsaspk.files.attributes import AttributeTable
from pylsaspk.files.lists import ListOptions, read_speakers
from pylsaspk.files.table_writer import SCORE_HEADER, TableSchema, write_table, write_utt2spk
from pylsaspk.files.trials import TrialList

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

TOKENS = [
    *" \t,;\n\r\"'#=\0\ufeff\u00a0é",
    *["a", "u1", "1", "0", "-1", "0.5", "nan", "target", "model", "test", "label"],
]
TEXTS = st.lists(st.sampled_from([*TOKENS, "score", "take1", "side", "# "]), max_size=30).map(
    "".join
)
IDS = st.text("a1é漢/.-#'\"=@ ,;\t\x1b", min_size=1, max_size=40).map(str.strip).filter(bool)
#: The prefix keeps an id distinct from labels, numbers, comments and escaped formulas.
PREFIXED_IDS = IDS.map("u{}".format)
SEPARATORS = st.sampled_from(" \t,;")
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("lists")


def read_trial_rows(path, required_role, layout=None):
    """Return (model, test, label or score) tuples."""
    trials = TrialList(path, ListOptions(layout), required_role)
    return [
        (trials.models.names[model], trials.tests.names[test], value)
        for block in trials
        for model, test, value in zip(
            block.models,
            block.tests,
            block.labels if required_role == "label" else block.scores,
            strict=True,
        )
    ]


def format_table(rows, separator, line_end):
    def quote_cell(cell):
        return '"' + cell.replace('"', '""') + '"' if set(cell) & set(' \t,;"') else cell

    return line_end.join(separator.join(map(quote_cell, row)) for row in rows).encode()


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
@settings(seeded, max_examples=200)
@given(
    TEXTS.map(str.encode) | st.binary(max_size=40),
    st.sampled_from([None, None, "kaldi", "utt2spk", "score,-", "model=a,test=u1"]),
)
def test_any_bytes_give_result_or_input_error(directory, content, layout):
    path = directory / "list"
    path.write_bytes(content)
    for required_role in None, "label", "score":
        with suppress(InputError):
            trials = TrialList(path, ListOptions(layout), required_role)
            assert sum(len(block.models) for block in trials) > 0
            assert "" not in trials.models.names + trials.tests.names
    with suppress(InputError):
        assert all(read_speakers(path, ListOptions(layout)).values())
    with suppress(InputError):
        assert (AttributeTable(path, "utf-8").get_values("label", {"a"}) or {}).keys() <= {"a"}


@seeded
@given(TEXTS.filter(lambda text: "\0" not in text), st.integers(1, 9), st.booleans())
def test_read_lines_matches_splitlines_for_any_read_size(directory, text, read_size, is_utf_16):
    path, encoding = directory / "lines", "utf-16" if is_utf_16 else "utf-8"
    path.write_bytes(gzip.compress(f"{text}x".encode(encoding)))
    with patch.object(lines, "READ_SIZE", read_size):
        numbered = [
            (number, line.decode())
            for block in lines.read_lines(path, encoding)
            for number, line in enumerate(block.text.splitlines(), block.first_line_number)
        ]
    expected = [line.replace("\ufeff", "") for line in f"{text}x".splitlines()]
    assert numbered == list(enumerate(expected, 1))


@seeded
@given(
    st.lists(st.tuples(PREFIXED_IDS, PREFIXED_IDS, st.booleans()), min_size=1, max_size=8),
    st.sampled_from(["kaldi", "voxceleb", "header"]),
    SEPARATORS,
    LINE_ENDS,
)
def test_key_round_trips_in_every_layout(directory, key, layout, separator, line_end):
    rows = {
        "kaldi": [(model, test, ("nontarget", "target")[label]) for model, test, label in key],
        "voxceleb": [(str(int(label)), model, test) for model, test, label in key],
        "header": [("segmentid", "key", "modelid"), *((t, str(k), m) for m, t, k in key)],
    }[layout]
    (directory / "key").write_bytes(format_table(rows, separator, line_end))
    assert read_trial_rows(directory / "key", "label") == key


@seeded
@given(
    st.lists(st.tuples(IDS, IDS, st.floats(allow_nan=False)), min_size=1, max_size=5),
    st.sampled_from(["scores", "scores.csv", "scores.tsv.gz"]),
)
@example([("#", "a,", 0.5)], "scores")
@example([("1", "1.1", 0.5)], "scores")
@example([("0.5", "1.5", 2.5)], "scores")
def test_written_scores_read_back_or_require_layout(directory, rows, name):
    models, tests, scores = zip(*rows, strict=True)
    codes = np.arange(len(rows))
    schema = TableSchema(SCORE_HEADER, [models, tests])
    write_table(directory / name, schema, [([codes, codes], [np.array(scores)])], workers=1)
    try:
        result = read_trial_rows(directory / name, "score")
    except InputError as error:
        # Only a first column of numbers can be mistaken for scores.
        assert "are ambiguous; give --layout" in str(error)  # noqa: PT017
        assert all(model.strip("-.,0123456789") == "" for model in models)
        result = read_trial_rows(directory / name, "score", "kaldi")
    assert result == rows


@seeded
@given(
    st.dictionaries(IDS, st.integers(0, 9), min_size=1, max_size=6),
    st.sampled_from(["people", "people.csv", "people.tsv"]),
)
def test_written_utt2spk_reads_back(directory, clusters, name):
    numbers = {}
    speakers = {
        id_: f"person{numbers.setdefault(k, len(numbers) + 1)}" for id_, k in clusters.items()
    }
    write_utt2spk(directory / name, speakers)
    result = read_speakers(directory / name)
    assert {id_: speaker for speaker, ids in result.items() for id_ in ids} == speakers
