import gzip
import os
import pickle
import threading

import kaldiio
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from pylsaspk import CorpusOptions, InputError, open_corpus
from pylsaspk.core.utterances import Kind, Word
from pylsaspk.files import binary
from pylsaspk.files.corpus import load_speakers
from pylsaspk.files.lists import ListOptions
from tests.files.file_tree import write_files

VECTORS = {"007": np.float32([1, 2]), "7": np.float32([3, 4.5]), "a/b.wav": np.float32([5, 6])}
CALL = np.column_stack([np.sin(np.arange(16000) * 0.2), np.sin(np.arange(16000) * 0.31)])


@pytest.mark.parametrize("options", [{}, {"text": True}, {"compression_method": 2}])
def test_data_directory_reads_binary_text_and_compressed_matrices(tmp_path, rng, options):
    matrices = {"a": rng.random((9, 3), np.float32), "b": rng.random((12, 3), np.float32)}
    kaldiio.save_ark(str(tmp_path / "f.ark"), matrices, str(tmp_path / "feats.scp"), **options)
    assert open_corpus(tmp_path).item("b") == pytest.approx(matrices["b"], abs=0.01)


def test_ark_rejects_pickled_or_truncated_entry(tmp_path):
    ark, scp = tmp_path / "v.ark", tmp_path / "v.scp"
    kaldiio.save_ark(str(ark), VECTORS, scp=str(scp), write_function="pickle")
    with pytest.raises(InputError, match="pickled"):
        open_corpus(ark)
    with pytest.raises(InputError, match="pickled"):
        open_corpus(scp).item("7")
    kaldiio.save_ark(str(ark), VECTORS)
    ark.write_bytes(ark.read_bytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        open_corpus(ark)


def test_data_directory_applies_segments_and_word_timings(tmp_path):
    soundfile.write(tmp_path / "call.wav", CALL, 8000, "DOUBLE")
    files = {
        "text": "u1 HELLO THERE\nu2\n",
        "wav.scp": "call call.wav\n",
        "segments": "u1 call 0.5 1.0 1\nu2 call 1.5 9\n",
        "words.ctm": "call B 0.1 0.1 um\ncall B 0.75 0.125 hello\ncall A 0.75 0.1 yes\n",
    }
    with pytest.raises(InputError, match=r"text and wav\.scp; pass the one"):
        open_corpus(write_files(tmp_path, files))
    assert open_corpus(tmp_path / "text").items(["u1", "u2"]) == ["HELLO THERE", ""]
    corpus = open_corpus(tmp_path, CorpusOptions(kinds=(Kind.AUDIO,), ctm=tmp_path / "words.ctm"))
    assert_array_equal(corpus.item("u1").samples, CALL[4000:8000, 1])
    assert corpus.item("u1").words == (Word("hello", 0.25, 0.375),)
    with pytest.raises(InputError, match=r"no segment from 1\.5 to 9 s"):
        corpus.item("u2")


def test_scp_command_runs_only_when_allowed(tmp_path):
    soundfile.write(tmp_path / "a.wav", CALL[:, 0], 8000, "DOUBLE")
    write_files(
        tmp_path, {"wav.scp": f"a touch {tmp_path}/ran; cat {tmp_path}/a.wav |\nb false |\n"}
    )
    with pytest.raises(InputError, match="--allow-commands"):
        open_corpus(tmp_path).item("a")
    assert not (tmp_path / "ran").exists()
    trusted = open_corpus(tmp_path, CorpusOptions(allow_commands=True))
    assert_array_equal(trusted.item("a").samples, CALL[:, 0])
    with pytest.raises(InputError, match=r"`false`.* failed"):
        trusted.item("b")


def test_scp_command_may_output_array(tmp_path):
    write_files(tmp_path, {"wav2vec.scp": "a echo [ 1 2.5 ] |\n"})
    corpus = open_corpus(tmp_path / "wav2vec.scp", CorpusOptions(allow_commands=True))
    assert corpus.vectors(["a"]).tolist() == [[1, 2.5]]


def test_scp_keeps_working_directory_after_chdir_and_pickling(tmp_path, monkeypatch):
    for name, value in ("first", 1), ("second", 2):
        monkeypatch.chdir(write_files(tmp_path, {f"{name}/data/notes": ""}) / name)
        kaldiio.save_ark("v.ark", {"a": np.float32([value, 0])}, scp="data/v.scp")
    monkeypatch.chdir(tmp_path / "first")
    corpus = open_corpus("data/v.scp")
    monkeypatch.chdir(tmp_path / "second")
    for corpus_copy in corpus, pickle.loads(pickle.dumps(corpus)):
        assert corpus_copy.item("a").tolist() == [1, 0]


def test_rspecifier_options_gzip_and_ranges_are_supported(tmp_path, rng):
    matrix = rng.random((9, 4), np.float32)
    kaldiio.save_ark(str(tmp_path / "f.1"), {"a": matrix})
    kaldiio.save_mat(str(tmp_path / "a.mat"), matrix)
    table = "a f.1:2[2:4]\nb f.ark.gz:2[:,1:2]\nc a.mat[7:10,0:2]\nd f.1:2[5:40]\n"
    compressed = gzip.compress((tmp_path / "f.1").read_bytes())
    write_files(tmp_path, {"wav2vec.scp": table, "f.ark.gz": compressed, "segments": "u r 0 1\n"})
    assert_array_equal(open_corpus(f"ark,s,cs:{tmp_path}/f.1").item("a"), matrix)
    assert_array_equal(open_corpus(tmp_path / "f.ark.gz").item("a"), matrix)
    corpus = open_corpus(f"scp:{tmp_path}/wav2vec.scp")
    for id_, segment in {"a": matrix[2:5], "b": matrix[:, 1:3], "c": matrix[7:, :3]}.items():
        assert_array_equal(corpus.item(id_), segment)
    with pytest.raises(InputError, match=r"no range \[5:40\]"):
        corpus.item("d")


def test_scp_of_wav_arks_applies_call_sides_and_segments(tmp_path):
    samples = (CALL * 20000).astype(np.int16)
    recordings = {"left": (8000, samples), "right": (8000, samples), "mono": (8000, samples[:, 1])}
    kaldiio.save_ark(str(tmp_path / "sound.ark"), recordings, str(tmp_path / "sound.scp"))
    sides = "left call A\nright call B\nmono other B\n"
    write_files(tmp_path, {"reco2file_and_channel": sides, "w.ctm": "call B 1.5 0.25 yes\n"})
    conversations = open_corpus(tmp_path / "sound.scp").conversations
    assert conversations == {"left": "call", "right": "call", "mono": "other"}
    write_files(tmp_path, {"segments": "u right 1 -1.0\nv left 1 1\nw mono 0 1\n"})
    corpus = open_corpus(tmp_path / "sound.scp")
    assert_array_equal(corpus.item("u").samples * 2**15, samples[8000:, 1])
    assert_array_equal(corpus.item("w").samples * 2**15, samples[:8000, 1])
    assert len(corpus.item("v").samples) == 0
    timed_corpus = open_corpus(tmp_path / "sound.scp", CorpusOptions(ctm=tmp_path / "w.ctm"))
    assert timed_corpus.item("u").words == (Word("yes", 0.5, 0.75),)
    assert_array_equal(
        open_corpus(tmp_path / "sound.ark").item("left_B").samples * 2**15, samples[:, 1]
    )


def test_mp3_segment_equals_slice_of_full_recording(tmp_path):
    soundfile.write(tmp_path / "a.mp3", CALL[:, 0] / 2, 8000)
    write_files(tmp_path, {"wav.scp": "a a.mp3\n", "segments": "all a 0 -1\nsegment a 1.0 1.5\n"})
    recording, segment = open_corpus(tmp_path).items(["all", "segment"])
    assert_array_equal(segment.samples, recording.samples[8000:12000])


def save_vectors(path, values_by_id):
    path.parent.mkdir(parents=True, exist_ok=True)
    kaldiio.save_ark(str(path), {id_: np.float32([v, 0]) for id_, v in values_by_id.items()})


@pytest.mark.parametrize("name", ["xvector.{}.ark", "embedding_{:03}.ark"])
def test_directory_of_job_arks_is_read_as_their_concatenation(tmp_path, name):
    for job in range(1, 12):
        save_vectors(tmp_path / name.format(job), {} if job == 1 else {f"u{job}": job})
    save_vectors(tmp_path / "spk_xvector.ark", {"ann": 0})
    write_files(tmp_path, {"num_jobs": "11", "notes.txt": "hello", "utt2spk": "u2 ann\nu3 ann\n"})
    corpus = pickle.loads(pickle.dumps(open_corpus(tmp_path)))
    assert corpus.ids == [f"u{job}" for job in range(2, 12)]
    assert corpus.vectors(["u10", "u2", "u10"])[:, 0].tolist() == [10, 2, 10]
    assert corpus.item("u3").tolist() == [3, 0]
    assert list(load_speakers(corpus, None, ListOptions())) == ["ann"]
    assert tmp_path / name.format(11) in corpus.files()
    fingerprint = corpus.fingerprint()
    save_vectors(tmp_path / name.format(11), {"u11": -1})
    assert open_corpus(tmp_path).fingerprint() != fingerprint


def test_directory_with_two_sets_of_arks_is_rejected(tmp_path):
    save_vectors(tmp_path / "train.1.ark", {"a": 1})
    save_vectors(tmp_path / "test.1.ark", {"b": 2})
    with pytest.raises(InputError, match=r"'test\.N\.ark', 'train\.N\.ark'"):
        open_corpus(tmp_path)


def test_directory_with_audio_and_arks_is_read_by_requested_kind(tmp_path):
    save_vectors(tmp_path / "xvector.1.ark", {"vector": 1})
    soundfile.write(tmp_path / "audio.wav", CALL[:, 0], 8000)
    assert open_corpus(tmp_path, CorpusOptions(kinds=(Kind.VECTOR,))).ids == ["vector"]
    assert open_corpus(tmp_path, CorpusOptions(kinds=(Kind.AUDIO,))).keys == ["audio.wav"]


@pytest.mark.parametrize(
    "rspecifier", ["ark:cat exp/v.ark |", "ark,s,cs:gzip -c exp/v.ark| ", "scp:sort exp/v.scp |"]
)
def test_pipe_rspecifier_runs_only_when_allowed(tmp_path, monkeypatch, rspecifier):
    monkeypatch.chdir(write_files(tmp_path, {"exp/v.scp": "a exp/v.ark:2\n"}))
    save_vectors(tmp_path / "exp/v.ark", {"a": 1})
    with pytest.raises(InputError, match="--allow-commands"):
        open_corpus(rspecifier)
    options = CorpusOptions(allow_commands=True)
    corpus = open_corpus(rspecifier, options)
    for copy in pickle.loads(pickle.dumps(corpus)), open_corpus(corpus.path, corpus.options):
        assert copy.vectors(["a"]).tolist() == [[1, 0]]
    assert tmp_path / "exp/v.ark" in corpus.files()
    fingerprint = corpus.fingerprint()
    save_vectors(tmp_path / "exp/v.ark", {"a": 2})
    assert open_corpus(rspecifier, options).fingerprint() != fingerprint


def test_failing_pipe_rspecifier_reports_status_and_stderr():
    with pytest.raises(InputError, match=r"failed \(status 3\): no such model"):
        open_corpus("ark:echo no such model >&2; exit 3 |", CorpusOptions(allow_commands=True))


def test_ark_is_read_from_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=(b"a [ 1 2 ]\n",), daemon=True)
    writer.start()
    assert open_corpus(f"ark:{pipe}").vectors(["a"]).tolist() == [[1, 2]]
    writer.join()


@pytest.mark.parametrize("space", ["\u3000", "\xa0", "\u2028", "\x85", "\x1f"])
def test_tables_split_keys_at_ascii_whitespace_only(tmp_path, space):
    key = f"a{space}b{space}"
    soundfile.write(tmp_path / "a.wav", CALL, 8000, "DOUBLE")
    files = {"text": f"{key}\thello\n", "wav.scp": f" {key}  a.wav \r\n", "v.ark": f"{key}\t[ 1 ]"}
    write_files(tmp_path, files | {"reco2file_and_channel": f"{key} {key} B\n"})
    assert [open_corpus(tmp_path / name).ids for name in files] == [[key]] * 3
    write_files(tmp_path, {"segments": f"{key}1 {key} 0 1\n"})
    assert_array_equal(open_corpus(tmp_path / "wav.scp").item(f"{key}1").samples, CALL[:8000, 1])


@pytest.mark.parametrize(
    ("table", "expected_ids"),
    [
        ("u1 echo [ 1 2.5 ] |\n", ["u1"]),
        ("call echo [ 1 2.5 ] |\n", ["call"]),
        ("u1 a.wav\n", ["u1"]),
        ("call a.wav\n", ["u1", "u2"]),
        ("call cat a.wav |\n", ["u1", "u2"]),
    ],
)
def test_segments_apply_only_to_audio_keyed_by_recording(tmp_path, table, expected_ids):
    soundfile.write(tmp_path / "a.wav", CALL[:, 0], 8000)
    write_files(tmp_path, {"other.scp": table, "segments": "u1 call 0 1\nu2 call 1 2\n"})
    corpus = open_corpus("other.scp", CorpusOptions(allow_commands=True, working_folder=tmp_path))
    assert corpus.ids == expected_ids
    assert len(corpus.items(corpus.ids)) == len(expected_ids)


def test_segments_with_unknown_recording_of_wav_scp_are_rejected(tmp_path):
    write_files(tmp_path, {"wav.scp": "call-1 a.wav\n", "segments": "u1 call_1 0 1\n"})
    with pytest.raises(InputError, match="no recording 'call_1'; its keys are 'call-1'"):
        open_corpus(tmp_path)


@pytest.mark.parametrize(("scp", "ark"), [("v.scp", "v.ark"), ("data/test/v.scp", "exp/v.ark")])
def test_scp_path_found_in_two_copies_is_rejected(tmp_path, monkeypatch, scp, ark):
    write_files(tmp_path, {f"noisy/{scp}": f"a {ark}:2\n"})
    save_vectors(tmp_path / "noisy" / ark, {"a": 1})
    save_vectors(tmp_path / "clean" / ark, {"a": 2})
    monkeypatch.chdir(tmp_path / "clean")
    with pytest.raises(InputError, match=f"ambiguous: .*clean/{ark} and .*noisy/{ark} differ"):
        open_corpus(f"../noisy/{scp}").vectors(["a"])
    save_vectors(tmp_path / "clean" / ark, {"a": 1})
    assert open_corpus(f"../noisy/{scp}").item("a").tolist() == [1, 0]
    (tmp_path / "clean" / ark).unlink()
    assert open_corpus(f"../noisy/{scp}").item("a").tolist() == [1, 0]


def test_gzip_ark_is_rejected_early_beyond_expansion_limit(tmp_path, monkeypatch):
    header = gzip.compress(b"a \0BFM \4\xff\xff\0\0\4\xff\xff\0\0")
    write_files(tmp_path, {"v.ark.gz": header + gzip.compress(bytes(1 << 20)) * 2000})
    monkeypatch.setattr(binary, "_EXEMPT_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"limit of 100-fold expansion.* to [\d,]{,10};"):
        open_corpus(tmp_path / "v.ark.gz")


def test_text_ark_with_bom_and_long_whitespace_is_indexed(tmp_path):
    write_files(tmp_path, {"v.ark": "\ufeffa [ 1 2 ]" + "\n" * 5000 + "b [ 3 4 ]\n"})
    assert open_corpus(tmp_path / "v.ark").ids == ["a", "b"]
