import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from pylsaspk import CorpusOptions, DataWarning, InputError, open_corpus
from pylsaspk.core.utterances import Kind
from pylsaspk.files.corpus import load_background_speakers, load_speakers
from pylsaspk.files.lists import ListOptions
from tests.corpora import get_data_directory
from tests.files.file_tree import write_files

VECTORS = {"007": np.float32([1, 2]), "7": np.float32([3, 4.5]), "a/b.wav": np.float32([5, 6])}
CALL = np.column_stack([np.sin(np.arange(16000) * 0.2), np.sin(np.arange(16000) * 0.31)])


def test_directory_matches_ids_with_or_without_directories_and_extension(tmp_path):
    files = {"a/x.txt": "ax", "b/x.txt": "bx", "b/y.1.TXT": "y", "e\u0301.txt": "e", "._x.txt": ""}
    corpus = open_corpus(write_files(tmp_path, files))
    ids = ["a/x", "b/x.txt", "b\\x", "./a/x.txt", "y.1", "\xe9"]
    assert corpus.items(ids) == ["ax\n", "bx\n", "bx\n", "ax\n", "y\n", "e\n"]
    assert corpus.missing(["y.1", "z", "y.1A"]) == ["z", "y.1A"]
    with pytest.raises(InputError, match=r"'x' could be 'a/x.txt', 'b/x.txt'"):
        corpus.item("x")


def test_directory_selects_transcript_or_audio_by_requested_kind(tmp_path):
    soundfile.write(write_files(tmp_path, {"a.txt": "hello"}) / "a.wav", CALL[:, 0], 8000)
    with pytest.raises(InputError, match="could be"):
        open_corpus(tmp_path).item("a")
    assert open_corpus(tmp_path, CorpusOptions(kinds=(Kind.TEXT,))).item("a") == "hello\n"


def test_directory_skips_symlink_cycle(tmp_path):
    (write_files(tmp_path, {"a/x.txt": "x"}) / "a" / "loop").symlink_to(tmp_path)
    assert open_corpus(tmp_path).ids == ["a/x"]


def test_directory_uses_encoding_option_and_reports_undecodable_line(tmp_path):
    write_files(tmp_path, {"a.txt": "one\r\ncafé".encode("cp1252"), "b.txt": "\ufeffhi"})
    assert open_corpus(tmp_path).item("b") == "hi\n"
    with pytest.raises(InputError, match=r"a\.txt, line 2.*encoding"):
        open_corpus(tmp_path).item("a")
    assert open_corpus(tmp_path, CorpusOptions(encoding="cp1252")).item("a") == "one\ncafé\n"


def test_id_suffix_selects_channel(tmp_path):
    soundfile.write(tmp_path / "sw2005.wav", CALL, 8000, "DOUBLE")
    corpus = open_corpus(tmp_path)
    for id_, channel in {"sw2005A": 0, "sw2005_b": 1, "sw2005:B": 1, "sw2005-A": 0}.items():
        assert_array_equal(corpus.item(id_).samples, CALL[:, channel])


def test_fingerprint_depends_only_on_requested_ids(tmp_path):
    corpus = open_corpus(write_files(tmp_path, {"a.txt": "a", "b.txt": "b"}))
    fingerprint_of_a, fingerprint_of_all = corpus.fingerprint(["a"]), corpus.fingerprint()
    write_files(tmp_path, {"b.txt": "other"})
    assert corpus.fingerprint(["a"]) == fingerprint_of_a
    assert corpus.fingerprint() != fingerprint_of_all


def test_npy_requires_one_unique_id_per_row(tmp_path):
    np.save(tmp_path / "v.npy", np.ones((3, 2)))
    for ids, message in ("a\nb\n", "one id for each row"), ("a\nb\na\n", "repeats the id 'a'"):
        with pytest.raises(InputError, match=message):
            open_corpus(write_files(tmp_path, {"v.txt": ids}) / "v.npy")


CTM = """;; a comment
call A 0.4 0.2 there;tag 0.9
call A 0.1 0.2 hello
call B 0.0 0.2 yes
call A * * <ALT_BEGIN>
call A 2.0 0.2 it
call A * * <ALT>
call A 2.0 0.2 at
call A * * <ALT_END>
call A 2.2 0.1 @
solo 1 0.0 0.2 alone
"""


def test_ctm_gives_one_transcript_per_channel(tmp_path):
    corpus = open_corpus(
        write_files(tmp_path, {"a.ctm": CTM, "b.ctm": CTM + "x A 1 word"}) / "a.ctm"
    )
    assert corpus.ids == ["call_A", "call_B", "solo"]
    assert corpus.items(corpus.ids) == ["hello there\nit", "yes", "alone"]
    with pytest.raises(InputError, match="2 channels"):
        corpus.item("call")
    with pytest.raises(InputError, match=r"b\.ctm, line 12"):
        open_corpus(tmp_path / "b.ctm")


@pytest.mark.parametrize(
    "sheet",
    [
        'Who,Call,Said\nann,007,"well, hi"\nbo,007,yes\nann,007,bye\n',
        "\ufeffMy calls;;\r\n\r\nsaid;who;call\r\nwell, hi;ann;007\r\n;;"
        "\r\nyes;bo;007\r\nbye;ann ;007",
        "Who\tCall\tSaid\t\nann\t007\twell, hi\t\nbo\t007\tyes\nann\t007\tbye\n\n",
    ],
)
def test_csv_transcript_is_read_with_named_columns(tmp_path, sheet):
    options = CorpusOptions(speaker_column="Who", conversation_column="Call", text_column="Said")
    corpus = open_corpus(write_files(tmp_path, {"calls.csv": sheet}) / "calls.csv", options)
    assert corpus.speakers == {"ann": ["007_ann"], "bo": ["007_bo"]}
    assert corpus.items(corpus.ids) == ["well, hi\nbye", "yes"]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("who,said\nann,hi\n", "--text-column"),
        ("speaker,text\nann,well, hi\n", "line 2: more cells"),
        ("speaker,text\nann,hi\n,there\n", "line 3: no speaker"),
        ('speaker,text\nann,"hi\nbo,there"\ncy,yes\n', "line 2.*quotes"),
    ],
)
def test_invalid_csv_transcript_is_rejected(tmp_path, sheet, message):
    with pytest.raises(InputError, match=message):
        open_corpus(write_files(tmp_path, {"calls.csv": sheet}) / "calls.csv")


def test_speakers_differing_only_in_case_cause_warning(tmp_path):
    with pytest.warns(DataWarning, match="'ann', 'Ann', who count as different people"):
        open_corpus(write_files(tmp_path, {"a.csv": "speaker,text\nann,hi\nAnn,bye\n"}) / "a.csv")


def test_real_ctm_and_kaldi_files_are_indexed():
    formats = get_data_directory("formats")
    tagged, scored = (open_corpus(formats / "ctm" / n) for n in ("lvc_hyp.ctm", "lvc_hypc.ctm"))
    assert tagged.ids == ["2347_A", "2347_B", "3129_A", "3129_B"]
    assert tagged.items(tagged.ids) == scored.items(scored.ids)
    assert (
        open_corpus(formats / "ctm" / "supervision.ctm")
        .item("recording-1")
        .startswith("transcript of")
    )
    assert len(open_corpus(formats / "kaldi" / "libri_dev_trials_f" / "text").ids) == 1018
    assert len(open_corpus(formats / "kaldi" / "mini_librispeech" / "wav.scp").ids) == 38


def get_ids_by_speaker(speakers):
    return {
        name: [utterance.id for utterance in utterances] for name, utterances in speakers.items()
    }


def test_directory_infers_speakers_from_subdirectories(tmp_path):
    write_files(tmp_path, {"ann/1.txt": "a", "ann/day/2.txt": "b", "bo/1.txt": "Speaker 1: c"})
    assert open_corpus(tmp_path).speakers == {
        "ann": ["ann/1", "ann/day/2"],
        "bo": ["bo/1_Speaker 1"],
    }
    assert open_corpus(tmp_path / "ann" / "day").speakers is None


def test_directory_prefers_subdirectory_to_label_shared_by_all_files(tmp_path):
    write_files(tmp_path, {"ann/1.txt": "Guest: a\nGuest: b", "bo/1.txt": "Guest: c\nGuest: d"})
    assert open_corpus(tmp_path).speakers == {"ann": ["ann/1_Guest"], "bo": ["bo/1_Guest"]}


def test_speaker_list_accepts_absolute_and_relative_paths(tmp_path, monkeypatch):
    files = {"voices/ann/1.txt": "a", "other/1.txt": "b", "far/1.txt": "c", "far/cy/2.txt": "d"}
    files["far/list"] = f"ann voices/ann/1.txt\nbo {tmp_path}/other/1.txt\ncy far/1.txt cy/2.txt\n"
    monkeypatch.chdir(write_files(tmp_path, files))
    with pytest.warns(DataWarning, match="'far/1.txt' is not in voices"):
        speakers = load_speakers(open_corpus("voices"), tmp_path / "far/list", ListOptions())
    texts = {
        name: [u.corpus.item(u.id) for u in utterances] for name, utterances in speakers.items()
    }
    assert texts == {"ann": ["a\n"], "bo": ["b\n"], "cy": ["c\n", "d\n"]}


def test_directory_prefers_own_file_to_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"a.txt": "stray", "data/ann/a.txt": "meant"}))
    assert open_corpus("data").item("a.txt") == "meant\n"


def test_background_loads_from_list_or_corpus(tmp_path):
    np.savez(write_files(tmp_path, {"list.csv": "speaker,utterance\nann,7\n"}) / "v.npz", **VECTORS)
    corpus = open_corpus(tmp_path / "v.npz")
    assert get_ids_by_speaker(
        load_background_speakers(corpus, tmp_path / "list.csv", ListOptions())
    ) == {"ann": ["7"]}
    assert list(load_background_speakers(corpus, tmp_path / "v.npz", ListOptions())) == list(
        VECTORS
    )


def test_directory_prefers_wav_to_original_and_annotations(tmp_path):
    write_files(tmp_path, {"call.m4a": b"", "call.TextGrid": "", "call.json": "{}"})
    soundfile.write(tmp_path / "call.wav", CALL, 8000, "DOUBLE")
    soundfile.write(tmp_path / "solo.wav", CALL[:, [0, 0]], 8000)
    corpus = open_corpus(tmp_path)
    assert corpus.conversations == {"call_A": "call", "call_B": "call", "solo": "solo"}
    assert_array_equal(corpus.item("call_B").samples, CALL[:, 1])


@pytest.mark.parametrize("name", ["data", "v.npz", "v.scp", "wav.scp", "talk.vtt"])
@pytest.mark.parametrize("uses_all_ids", [True, False])
def test_fingerprint_depends_on_contents_and_not_on_location(tmp_path, name, uses_all_ids):
    def compute_fingerprint(directory, value):
        write_files(directory, {"data/a.txt": f"word{value}", "wav.scp": f"a {directory}/a.wav"})
        write_files(directory, {"talk.vtt": f"WEBVTT\n\n00:01.000 --> 00:02.000\nword{value}"})
        np.savez(directory / "v.npz", a=[value, 0.0])
        kaldiio.save_ark(
            str(directory / "v.ark"), {"a": np.float32([value, 0])}, str(directory / "v.scp")
        )
        soundfile.write(directory / "a.wav", [0, value / 4, 0], 8000)
        corpus = open_corpus(directory / name)
        return corpus.fingerprint(None if uses_all_ids else corpus.ids)

    first = compute_fingerprint(tmp_path / "here", 1)
    assert compute_fingerprint(tmp_path / "elsewhere", 1) == first
    shutil.rmtree(tmp_path / "here")
    assert compute_fingerprint(tmp_path / "here", 2) != first


def test_ctm_channel_zero_renumbers_only_its_recording(tmp_path):
    ctm = "r0 0 0 1 zero\nr0 1 0 1 one\nr1 1 0 1 first\nr1 2 0 1 second\n"
    corpus = open_corpus(write_files(tmp_path, {"a.ctm": ctm}) / "a.ctm")
    assert corpus.items(["r0_A", "r0_B", "r1_A", "r1_B"]) == ["zero", "one", "first", "second"]
    assert corpus.conversations == {"r0_A": "r0", "r0_B": "r0", "r1_A": "r1", "r1_B": "r1"}


@pytest.mark.parametrize("suffix", ["call A 3 1 more\n", CTM])
def test_ctm_with_unclosed_alternation_is_rejected(tmp_path, suffix):
    ctm = "call A * * <ALT_BEGIN>\ncall A 1 1 it\ncall A * * <ALT>\ncall A 1 1 at\n" + suffix
    with pytest.raises(InputError, match=r"a\.ctm, line 3: this <ALT> has no <ALT_END>"):
        open_corpus(write_files(tmp_path, {"a.ctm": ctm}) / "a.ctm")


@pytest.mark.parametrize(
    ("name", "rows", "texts"),
    [
        ("a.tsv", 'ann\t"Come in\nbo\tlate\ncy\tthe end"\n', ['"Come in', "late", 'the end"']),
        ("a.tsv", 'ann\t"Come in," she said\nbo\tlate\n', ['"Come in," she said', "late"]),
        ("a.csv", 'ann,"Come in\nbo,late\n', ['"Come in', "late"]),
        ("a.csv", 'ann,"Come in,\nwell, 1,000"\nbo,late\n', ["Come in,\nwell, 1,000", "late"]),
    ],
)
def test_table_with_stray_quote_keeps_all_rows(tmp_path, name, rows, texts):
    corpus = open_corpus(write_files(tmp_path, {name: f"speaker{rows[3]}text\n{rows}"}) / name)
    assert corpus.ids == ["ann", "bo", "cy"][: len(texts)]
    assert corpus.items(corpus.ids) == texts


@pytest.mark.parametrize("id_", ["2.txt", "ann/2.txt", "./ann/2.txt"])
def test_directory_does_not_read_missing_file_from_another_copy(tmp_path, monkeypatch, id_):
    files = {"noisy/ann/1.txt": "noisy", "clean/ann/2.txt": "clean", "clean/2.txt": "clean"}
    monkeypatch.chdir(write_files(tmp_path, files | {"clean/list": f"ann {id_}\n"}) / "clean")
    corpus = open_corpus("../noisy")
    with pytest.raises(InputError, match=r"its ids include 'ann/1'.*absolute path"):
        corpus.item(id_)
    with pytest.raises(InputError, match=r"lacks.*its ids include 'ann/1'"):
        load_speakers(corpus, tmp_path / "clean/list", ListOptions())
    assert corpus.item(str(tmp_path / "clean" / id_)) == "clean\n"


def test_directory_warns_of_unsupported_files_but_not_of_sidecars(tmp_path):
    skipped_names = ["bo/1.html", "bo/2.html", "bo/3.html", "cy/1.md", "cy/2", "cy/3.txt.gz"]
    write_files(
        tmp_path, dict.fromkeys(["ann/1.txt", "ann/1.phn", ".hidden", *skipped_names], "hello")
    )
    with pytest.warns(DataWarning) as records:
        assert open_corpus(tmp_path).speakers == {"ann": ["ann/1"]}
    assert str(records[0].message).endswith(
        ": 'bo/1.html', 'bo/2.html' and 1 more; 'cy/1.md'; 'cy/2'; 'cy/3.txt.gz'"
    )
    with pytest.raises(InputError, match=r"holds no utterances.*'1\.html'"):
        open_corpus(tmp_path / "bo")


def test_directory_lists_stereo_file_with_nan_samples(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((100, 2), np.nan), 8000, "FLOAT")
    assert open_corpus(tmp_path).ids == ["a"]
    with pytest.raises(InputError, match="NaN"):
        open_corpus(tmp_path).item("a")
