import pandas as pd
import polars as pl
import pytest

from pylsaspk import DataWarning, InputError
from pylsaspk.files.lists import ListOptions, read_speakers
from tests.corpora import get_data_directory

SPEAKERS = {"ann": ["007", "7"], "NA": ["1e3"]}


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="enroll", **options):
        (tmp_path / name).write_text(content)
        return read_speakers(tmp_path / name, ListOptions(**options))

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "ann 007 7\nNA 1e3\n",
        "\ufeff# speakers\r\nann\t007 7\r\n\r\nNA\t1e3",
        "ann,007,7\nNA,1e3,\n,,\n",
        "ann 007\nNA 1e3\nann 7\n",
        "007 ann\n7 ann\n1e3 NA\n",
        "Enrolment\n\nsegmentid;modelid;side\n007;ann;a\n7;ann;a\n1e3;NA;a\n",
        "ann 007,7\nNA 1e3\n",
        "ann\t007, 7\nNA\t1e3\n",
        "speaker,take1,take 2\nann,007,7\nNA,1e3,\n",
        "speaker,file,age,file_2\nann,007,31,7\nNA,,40,1e3\n",
        "Takes,,\ntake1,take2,speaker\n007,7,ann\n1e3,,NA\n",
        "speaker,enroll1,enroll2\nann,007,7\nNA,1e3,\n",
        "speaker_id,filename\nann,007\nann,7\nNA,1e3\n",
        "speaker,file,file\nann,007,7\nNA,1e3\n",
        "speaker utt\nann 007 7\nNA 1e3\n",
        "speaker\tutterance\nann\t007\nann\t7\nNA\t1e3\n",
    ],
)
def test_read_speakers_gives_same_result_for_all_layouts(read, content):
    assert read(content) == SPEAKERS


def test_read_speakers_reads_parquet(tmp_path):
    table = pl.DataFrame({"id": ["007", "7", "1e3"], "speaker": ["ann", "ann", "NA"]})
    table.write_parquet(tmp_path / "enroll")
    assert read_speakers(tmp_path / "enroll") == SPEAKERS


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_read_speakers_reads_dataframes(table):
    assert (
        read_speakers(table({"id": ["007", "7", "1e3"], "spk": ["ann", "ann", "NA"]})) == SPEAKERS
    )
    assert read_speakers(table({"spk": [*SPEAKERS], "utt": [*SPEAKERS.values()]})) == SPEAKERS


@pytest.mark.parametrize("content", ["a\nb\n", "utterance\na\nb\n"])
def test_read_speakers_makes_each_bare_id_a_speaker(read, content):
    assert read(content) == {"a": ["a"], "b": ["b"]}


def test_read_speakers_distinguishes_comma_joined_ids_from_csv(read):
    assert read("spk a,b,c\n") == {"spk": ["a", "b", "c"]}
    assert read("x a,b\ny c,d\nx e,f\n") == {"x": ["a", "b", "e", "f"], "y": ["c", "d"]}
    assert read("ann lee,a\nann lee,b\n") == {"ann lee": ["a", "b"]}
    assert read("Ann Lee,a,b\n") == {"Ann Lee": ["a", "b"]}
    assert read("Speaker 1,3,4\nSpeaker 2,5,6\n")["Speaker 2"] == ["5", "6"]


def test_read_speakers_rejects_unnamed_utterance_column(read):
    content = "speaker,file,again\nann,a1.wav,other.wav\n"
    with pytest.raises(InputError, match="under 'again' looks like an utterance"):
        read(content)
    assert read(content, layout="test=file") == {"ann": ["a1.wav"]}


def test_read_speakers_orders_two_columns_by_option_or_file_name(read):
    assert read("a b\n") == {"a": ["b"]}
    assert read("a b\n", name="utt2spk") == read("a b\n", layout="utt2spk") == {"b": ["a"]}


@pytest.mark.parametrize("content", ['"Ann Lee" "take 1"', "Ann Lee,take 1", "Ann Lee\ttake 1"])
def test_read_speakers_keeps_spaces_in_names(read, content):
    assert read(content) == {"Ann Lee": ["take 1"]}


def test_read_speakers_warns_of_similar_names(read):
    with pytest.warns(DataWarning, match="'ann', 'ANN'"):
        assert list(read("ann a\nANN b\n")) == ["ann", "ANN"]


def test_read_speakers_counts_repeated_utterance_once(read):
    with pytest.warns(DataWarning, match="repeats 'ann a'"):
        assert read("ann a b a\n") == {"ann": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("ann a\n\nbo\n", None, "line 3: expected `name utt1"),
        ("a ann\nb bo c\n", "utt2spk", "line 2: expected `utt name`"),
        ("\n", None, "no speakers"),
        ("ann a\n", "voxceleb", "must be spk2utt"),
    ],
)
def test_read_speakers_rejects_malformed_list(read, content, layout, message):
    with pytest.raises(InputError, match=message):
        read(content, layout=layout)


def test_read_speakers_agrees_on_kaldi_spk2utt_and_utt2spk():
    directory = get_data_directory("formats/kaldi/libri_dev_trials_f")
    assert read_speakers(directory / "spk2utt") == read_speakers(directory / "utt2spk")


@pytest.mark.parametrize("title", ["", "Report\n", "Staff report,,\n,,\n"])
@pytest.mark.parametrize("header", ["person,name1,name2", "Person,File 1,File 2"])
def test_read_speakers_reads_numbered_columns_below_title(read, title, header):
    assert read(f"{title}{header}\nann,007,7\nNA,1e3,\n") == SPEAKERS


def test_read_speakers_ignores_numbered_names_beside_utterances(read):
    assert read("speaker,file,name1,name2\nann,007,Ann,Lee\n") == {"ann": ["007"]}


@pytest.mark.parametrize(
    ("name", "line"),
    [("utt2spk", "朝\u3000一 山田\u3000太郎"), ("spk2utt", "山田\u3000太郎 朝\u3000一")],
)
def test_kaldi_speaker_table_splits_only_at_ascii_whitespace(tmp_path, name, line):
    (tmp_path / name).write_text(line)
    assert read_speakers(tmp_path / name) == {"山田\u3000太郎": ["朝\u3000一"]}
