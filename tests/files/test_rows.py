import csv
import io

import numpy as np
import pytest

from pylsaspk.files.lines import LineBlock
from pylsaspk.files.rows import TextBlock, parse_table


@pytest.mark.parametrize("separator", "\t;, ")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_table_rows_reads_csv_module_output(rng, separator, quoting):
    def make_cell():
        return "a" + "".join(rng.choice(list('bé漢"",; \n'), rng.integers(20))) + "z"

    rows = [[make_cell() for _ in range(rng.integers(1, 5))] for _ in range(300)]
    text, starts = io.StringIO(), []
    for row in rows:
        starts.append(text.getvalue().count("\n") + 1)
        csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerow(row)
    assert parse_table(text.getvalue(), separator) == list(zip(starts, rows, strict=True))


@pytest.mark.parametrize(
    ("text", "separator", "cells"),
    [
        ('ann\t"Come in," she said', "\t", [["ann", '"Come in," she said']]),
        ('ann\t"Come\nbo\tin"', "\t", [["ann", '"Come'], ["bo", 'in"']]),
        ('ann,"Come\nbo,"in, now"', ",", [["ann", '"Come'], ["bo", "in, now"]]),
        ('a,"', ",", [["a", '"']]),
        (" a\u00a0,, \" b \" ,,\n,,\n'=1,'s", ",", [["a", "", "b"], ["=1", "'s"]]),
        ("", ",", []),
    ],
)
def test_table_rows_handles_stray_quotes_and_empty_cells(text, separator, cells):
    assert [row for _, row in parse_table(text, separator)] == cells


def test_parse_numbers_matches_float(rng):
    numbers = rng.normal(size=2000) * 10.0 ** rng.integers(-320, 300, 2000)
    cells = [f"{number:.{rng.integers(1, 25)}g}" for number in numbers]
    text = "\n".join([*cells, "0x10", "1e"]).encode()
    parsed, invalid_row = TextBlock("list", LineBlock(text, 1), " ", 1).parse_numbers(0)
    assert invalid_row == len(cells)
    np.testing.assert_array_equal(parsed[:invalid_row], list(map(float, cells)))
