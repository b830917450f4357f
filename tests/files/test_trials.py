import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pylsaspk import DataWarning, InputError
from pylsaspk.files import lines
from pylsaspk.files.lists import ListOptions
from pylsaspk.files.trials import TrialList, read_key, read_scores
from tests.corpora import get_data_directory, load_protocol

KEY = [("ann", "007", True), ("bo", "7", False), ("NA", "1e3", False)]


def read_trials(path, options):
    trials = TrialList(path, options)
    for i, j, *_ in trials:
        models, tests = [trials.models.names[k] for k in i], [trials.tests.names[k] for k in j]
        yield pl.DataFrame({"model": models, "test": tests})


@pytest.fixture
def read(tmp_path):
    def read_rows(reader, content, **options):
        path = tmp_path / "list"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pl.concat(reader(path, ListOptions(**options))).rows()

    return read_rows


@pytest.mark.parametrize(
    "content",
    [
        "ann 007 target\nbo 7 nontarget\nNA 1e3 nontarget\n",
        "\ufeffann\t007\tTARGET\r\n\r\nbo\t7\tNonTarget\r\nNA\t1e3\tnon-target",
        "ann 007 tgt\rbo 7 imp\rNA 1e3 imp\r",
        "# made in May\n  ann   007 \t target \nbo\t7 nontarget\nNA 1e3  nontarget\n\n\n",
        "\ufeffann 007 target\n\ufeffbo 7 nontarget\nNA 1e3 nontarget\n",
        "My three trials\nmodel test label\nann 007 1\nbo 7 0\nNA 1e3 0\n",
        "1 ann 007\n0 bo 7\n0 NA 1e3\n",
        'ann, 007, true,,\n"bo","7","false",,\n,,,,\nNA,1e3,false,,\n',
        "My trials;;\n;;\nModel ID;Segment ID;Target type\nann;007;1\nbo;7;0\nNA;1e3;0\n",
        "modelid\tsegmentid\tside\ttargettype\tnote\nann\t007\ta\ttarget\t\n"
        "bo\t7\tA\tnontarget\tx y\nNA\t1e3\ta\tnontarget\n",
        "ann 007 1.0\nbo 7 0.0\nNA 1e3 0.0\n",
        "ann 007 +1\nbo 7 -1\nNA 1e3 -1\n",
        "file1,file2,label\nann,007,1\nbo,7,0\nNA,1e3,0\n",
        "ann 007 tgt lab\nbo 7 imp field\nNA 1e3 imp lab\n",
        "ann\u3000007\u00a0target\nbo 7 nontarget\u00a0\nNA 1e3 nontarget\n",
        "label test model\n1 007 ann\n0 7 bo\n0 1e3 NA\n",
        gzip.compress(b"ann 007 target\nbo 7 nontarget\nNA 1e3 nontarget\n", mtime=0),
    ],
)
def test_key_layouts_give_same_trials(read, content):
    assert read(read_key, content) == KEY
    assert read(read_trials, content) == [row[:2] for row in KEY]


def test_parquet_ids_are_read_as_strings(tmp_path):
    table = pl.DataFrame({"LLR": [0.5], "segmentid": [7], "modelid": ["007"], "target": [True]})
    table.write_parquet(tmp_path / "[a]")
    assert pl.concat(read_scores(tmp_path / "[a]")).rows() == [("007", "7", True, 0.5)]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("header", [("enroll", "test", "label"), ("a", "b", "label"), "012"])
def test_read_key_accepts_dataframes(table, header):
    key = table(dict(zip(header, map(list, zip(*KEY, strict=True)), strict=True)))
    assert pl.concat(read_key(key)).rows() == KEY


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"model": ["a", None], "test": "b", "label": 1}), "index 1: no model"),
        (pl.DataFrame({"test": "a", "x": "b", "label": 1}), "assign their roles with --layout"),
        (pl.DataFrame({"model": [[1]], "test": "b", "label": 1}), "as a table"),
        ({"model": ["a"]}, "a file or a DataFrame, got dict"),
    ],
)
def test_invalid_dataframe_raises(source, message):
    with pytest.raises(InputError, match=message):
        list(read_key(source))


def test_corrupt_parquet_is_read_or_raises_one_line_error(read, tmp_path, rng):
    table = pl.DataFrame(KEY * 50, ["model", "test", "label"], orient="row")
    table.write_parquet(tmp_path / "clean", compression="uncompressed")
    clean = np.fromfile(tmp_path / "clean", np.uint8)
    messages = []
    for _ in range(100):
        corrupt = clean.copy()
        corrupt[rng.integers(len(clean))] ^= 1 << int(rng.integers(8))
        try:
            read(read_key, corrupt.tobytes())
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert not any("\n" in message for message in messages)


def test_third_class_is_excluded_unless_mapped(read):
    content = "a b target\na c spoof\na d other\n"
    with pytest.warns(DataWarning, match="1 trials of a third class"):
        assert len(read(read_key, content, labels={"other": "nontarget"})) == 2
    meanings = {"Spoof": "nontarget", "other": "target"}
    assert [row[2] for row in read(read_key, content, labels=meanings)] == [True, False, True]


def test_unbalanced_quote_is_literal_text(read):
    content = 'model\ttest\n"a\tx\nb\ty\nc"\t"z" z\n'
    assert read(read_trials, content) == [('"a', "x"), ("b", "y"), ('c"', '"z" z')]


def test_standard_input_is_read_without_polars():
    program = (
        "import sys; from pylsaspk.files.trials import TrialList; trials = TrialList('-');"
        "print(*next(iter(trials)).tests, trials.tests.names, 'polars' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=b"a x\nb y\nc x\n")
    assert output == b"0 1 0 ['x', 'y'] False\n"


def test_side_column_gives_separate_test_ids(read):
    content = "modelid,segmentid,side\nm,call,a\nm,call,b\n"
    assert read(read_trials, content) == [("m", "call"), ("m", "call:B")]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("1 2 0.5", ("1", "2", 0.5)),
        ("0.5 1 2", ("1", "2", 0.5)),
        ("a b 3", ("a", "b", 3.0)),
        ("a;b;-0,5", ("a", "b", -0.5)),
        ("a b -inf", ("a", "b", -np.inf)),
        ("a b 0.5 1", ("a", "b", True, 0.5)),
        ("a b nontarget 1", ("a", "b", False, 1.0)),
        ("model test 0.5", ("model", "test", 0.5)),
        ('"1,a" "b,c" 0.5', ("1,a", "b,c", 0.5)),
        ("Lee,A b 0.5", ("Lee,A", "b", 0.5)),
        ("a b +1.0e999", ("a", "b", np.inf)),
        ("a b 0.5 target 21.5 19.5 0.25 0.125", ("a", "b", True, 0.5)),
        ("2.5 target", (True, 2.5)),
        ("label,score\n0,2.5", (False, 2.5)),
        ("0,25", (0.25,)),
    ],
)
def test_read_scores_recognizes_known_column_orders(read, content, row):
    assert read(read_scores, content) == [row]


@pytest.mark.parametrize(
    ("reader", "content", "layout", "row"),
    [
        (read_key, "1 5 0", "kaldi", ("1", "5", False)),
        (read_key, "1 5 0", "voxceleb", ("5", "0", True)),
        (read_scores, "a b 1 0", "model,test,label,score", ("a", "b", True, 0.0)),
        (read_trials, "x a b", "-,test,model", ("b", "a")),
        (read_key, "who,clip,ok\na,b,1", "model=who,test=clip,label=ok", ("a", "b", True)),
    ],
)
def test_unknown_or_ambiguous_columns_require_layout(read, reader, content, layout, row):
    with pytest.raises(InputError, match=r"line 1: .*--layout"):
        read(reader, content)
    assert read(reader, content, layout=layout) == [row]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_key, "a b target\n\na c targt\n", "line 3: the label 'targt'"),
        (read_key, "a b targt\na c target\n", "line 1: .*'a b targt'.*--layout.*--label"),
        (read_key, "a b target\na c\n", "line 2: expected 3 fields"),
        (read_key, "a b 1\na c 0\na d -1\n", "both the labels 0 and -1"),
        (read_key, "a b\n", "line 1: expected `model test label`"),
        (read_key, "model test\na b\n", "line 1: the header has no label"),
        (read_trials, "a b\na b\na b c\n", "line 3: expected 2 fields"),
        (read_trials, "a,b\n,c\n", "line 2: no model"),
        (read_scores, "a b 0.5\na c NA\n", "line 2: the score 'NA'"),
        (read_scores, "a,b,0.5\na,c,\n", "line 2: no score"),
        (read_trials, "s0 u10\nmodel test\ns2 u12\n", "line 2: .* like a header, but line 1"),
        (read_key, "a b target\nspk utt target\nc d nontarget\n", "like a header, but line 1"),
        (read_trials, "", "no trials"),
        (read_trials, "model test\n", "no trials"),
        (read_trials, "a b\né c\n".encode("cp1252"), "line 2: not utf-8"),
        (read_trials, "a b\n".encode("utf-16-le"), "line 1: not utf-8"),
        (read_trials, gzip.compress(b"a b\n" * 99, mtime=0)[:-9], "truncated gzip"),
        (read_trials, b"PAR1\x15 cut short", "as Parquet"),
    ],
)
def test_malformed_list_error_names_line_and_cause(read, reader, content, message):
    with pytest.raises(InputError, match=message):
        read(reader, content)


def test_encoding_option_is_applied_and_validated(read):
    assert read(read_trials, "é ü\n".encode("utf-16"), encoding="utf-16") == [("é", "ü")]
    with pytest.raises(InputError, match="not cp1252 text"):
        read(read_trials, "\ufeffé ü\n", encoding="cp1252")
    with pytest.raises(InputError, match="not an encoding"):
        read(read_trials, "a b\n", encoding="utf-9")


def test_overlong_line_raises(read):
    with pytest.raises(InputError, match="line 2: the line exceeds"):
        read(read_trials, "a b\n" + "x" * (lines.MAX_LINE_CHARACTERS + 1))


def test_invalid_row_after_sample_raises(read):
    content = "1 a b 0.5\n" * 300 + "2 a b 0.5\n"
    with pytest.raises(InputError, match="line 301: the label '2'"):
        read(read_scores, content)


def test_one_sampled_row_resolves_ambiguous_order(read):
    assert read(read_key, "1 7 0\n" * 150 + "2 7 1\n")[-1] == ("2", "7", True)


def test_public_lists_match_known_contents():
    expected = load_protocol("commands")
    key = pl.concat(read_key(expected.directory / "trials"))
    assert key.rows() == list(zip(expected.models, expected.tests, expected.is_target, strict=True))
    voxceleb = pl.concat(
        read_key(get_data_directory("formats/trials/voxceleb1_veri_test.head2000.txt"))
    )
    assert (len(voxceleb), voxceleb["is_target"].sum()) == (2000, 1000)
    scores = pl.concat(read_scores(get_data_directory("formats/scores/bt4vt_scores_1a.csv")))
    assert scores.row(0)[2:] == (True, -1.0756698846817017)
