import json

import pytest
import xlsxwriter

from pylsaspk import CorpusOptions, DataWarning, InputError, open_corpus, read_item
from pylsaspk.files.sources import as_item
from tests.corpora import get_data_directory
from tests.files.file_tree import write_files

TURNS = [
    ("Ann Lee", "so, shall we start?"),
    ("Bo", "one thing: we meet at 10:30"),
    ("Bo", "R&D is late"),
    ("Ann Lee", "fine by me"),
]
EXPECTED_TEXTS = {
    name: "\n".join(text for speaker, text in TURNS if speaker == name) for name, _ in TURNS
}
RECORDS = [
    {"start": k, "text": f" {text}", "speaker": speaker} for k, (speaker, text) in enumerate(TURNS)
]


def format_turns(template, head="", turns=TURNS):
    return head + "".join(
        template.format(k=k, name=speaker, text=t) for k, (speaker, t) in enumerate(turns, 1)
    )


TIMES = "00:00:0{k}.000 --> 00:00:0{k}.900"
SRT = "{k}\n" + TIMES.replace(".", ",")
FILES = {
    "teams.vtt": format_turns(
        "a1-b2/{k}-0\n" + TIMES + " align:start\n<v {name}>{text}</v>\n\nNOTE checked\n\n",
        "WEBVTT\nKind: captions\n\nSTYLE\n::cue { color: red }\n\n",
    )
    .replace("&", "&amp;")
    .replace("by me", "<i>by</i>\nme"),
    "short-times.vtt": format_turns(
        "0:0:{k}.0 --> 0:0:{k}.90\n<v.loud {name}>{text}\n\n", "WEBVTT\n\n"
    ),
    "zoom.vtt": format_turns("{k}\n" + TIMES + "\n{name}: {text}\n\n", "\ufeffWEBVTT\n\n"),
    "windows.srt": format_turns(SRT + "\n{{\\an8}}{name}: {text}\n\n").replace("\n", "\r\n"),
    "on-change.srt": format_turns(SRT + "\n{name}: {text}\n\n").replace("Bo: R", "R"),
    "cramped.srt": format_turns(SRT + "\n[{name}]: {text}\n"),
    "shared-cue.srt": format_turns("- {name}: {text}\n", SRT.format(k=1) + "\n"),
    "whisperx.json": json.dumps({"segments": [*RECORDS, {"start": 9, "text": "nobody's"}]}),
    "list.json": json.dumps(RECORDS, indent=1),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "colon.txt": format_turns("{name}: {text}\n"),
    "titled.txt": format_turns("{name}: {text}\n\n", "Weekly meeting\nDate: 3 May\n\n"),
    "bold.txt": format_turns("**{name}:** {text}\n"),
    "wide.txt": format_turns("{name}：{text}\n"),
    "stamped.txt": format_turns("[00:00:0{k}] {name}: {text}\n"),
    "range.txt": format_turns("[{k}.00s -> {k}.50s] {name}: {text}\n"),
    "bare-stamp.txt": format_turns("0:0{k} {name}: {text}\n"),
    "rev.txt": format_turns("{name} (00:0{k}):\n{text}\n\n"),
    "otter.txt": format_turns("{name}  0:0{k}\n{text}\n\n"),
    "zoom.txt": format_turns("[{name}] 11:02:0{k}\n{text}\n\n"),
    "chat.txt": format_turns("11:02:0{k}\t{name}:\t{text}\n"),
    "zoom-chat.txt": format_turns("10:01:0{k} From {name} to Everyone: {text}\n"),
    "direct-chat.txt": format_turns(
        "10:01:0{k} From  {name}  To  Cy Day(Direct Message):\n\t{text}\n"
    ),
    "old-chat.txt": format_turns("10:01:0{k}\t From {name} : {text}\n"),
    "webex.vtt": format_turns('{k} "{name}" (1234)\n' + TIMES + "\n{text}\n\n", "WEBVTT\n\n"),
    "gap.srt": format_turns(SRT + "\n{name}: {text}\n\n").replace("by me", "by\n\nme"),
    "highlighted.srt": format_turns(
        SRT + "\n<u>{name}</u>: {text}\n\n" + SRT + "\n{name}: <u>{text}</u>\n\n"
    ),
    "diarised.json": json.dumps({"speakers": RECORDS, "chunks": [{"text": "all", "start": 0}]}),
    "listed-names.json": json.dumps({"speakers": [{"name": "Bo"}], "segments": RECORDS}),
    "otter-whole.txt": format_turns("{name}  0:0{k}\n{text}\n\n", "SPEAKERS\nAnn Lee, Bo\n\n")
    + "Transcribed by https://otter.ai\n",
    "teams.txt": format_turns(
        "{name}   0:0{k}\n{text}\n\n", "Weekly\nMay 3, 2024, 10:00AM\n32m 10s\n\n"
    )
    + "Bo stopped transcription\n",
    "stamp-then-name.txt": format_turns("[10:0{k} AM] {name}\n{text}\n\n"),
    "stamp-after-colon.txt": format_turns("{name}: (00:0{k})\n{text}\n\n"),
    "phone.txt": format_turns("5/3/24, 10:0{k}\u202fam - {name}: {text}\n"),
    "brackets.txt": format_turns("[{name}] {text}\n"),
    "f4.txt": format_turns("{name}: {text} #00:00:0{k}-3#\n"),
    "name-above.txt": format_turns("{name}\n0:0{k}\n{text}\n\n"),
    "name-below.txt": format_turns("00:00:0{k}\n{name}\n{text}\n"),
    "name-in-cue.txt": format_turns(TIMES + "\n{name}\n{text}\n\n"),
    "columns.txt": format_turns("{name}    00:00:0{k}    {text}\n"),
    "dated.txt": format_turns("[12/03/2024, 10:22:0{k}] {name}: {text}\n"),
    "numbered.txt": format_turns("{k}. {name}: {text}\n"),
    "seconds.txt": format_turns("{k}.00\t{k}.50\t{name}\t{text}\n"),
    "table.txt": format_turns(
        "{k}\t{name}\t{text} (pause 0.28)\n", "Interview 3\nLine\tSpkr\tContent\n"
    ),
}


def get_texts_by_speaker(corpus):
    return {name: corpus.item(id_) for name, (id_,) in corpus.speakers.items()}


@pytest.mark.parametrize("name", FILES)
def test_open_corpus_returns_each_speakers_text_for_every_layout(tmp_path, name):
    path = write_files(tmp_path, {name: FILES[name]}) / name
    for corpus in open_corpus(path), open_corpus(tmp_path):
        assert corpus.conversations == {
            f"{path.stem}_{speaker}": path.stem for speaker in EXPECTED_TEXTS
        }
        assert get_texts_by_speaker(corpus) == EXPECTED_TEXTS
    assert read_item(path, voice="Bo") == EXPECTED_TEXTS["Bo"]
    for source in path, FILES[name]:
        with pytest.raises(
            InputError, match="2 speakers, 'Ann Lee', 'Bo'; choose one with --voice"
        ):
            as_item(source)


@pytest.mark.parametrize("text", ["i <3 you, and 5 > 4", "up --> down", "I started transcription"])
@pytest.mark.parametrize("template", [SRT + "\n{name}: {text}\n\n", "{name}: {text}\n"])
def test_as_item_keeps_speech_that_resembles_markup(template, text):
    assert as_item(format_turns(template, turns=[("Ann", text), ("Ann", "yes")])) == f"{text}\nyes"


def test_as_item_rejects_cue_with_invalid_time():
    with pytest.raises(InputError, match=r"line 5: .* is not a cue's times"):
        as_item(format_turns(SRT + "\n{text}\n\n").replace("2\n00:00", "00:75"))


def test_read_item_requires_speaker_column_for_unknown_key(tmp_path):
    files = {"a.json": json.dumps(RECORDS).replace("speaker", "role"), "b.csv": "start,role,text\n"}
    files["b.csv"] += format_turns('{k},{name},"{text}"\n')
    for name in files:
        path = write_files(tmp_path, files) / name
        with pytest.raises(InputError, match="--speaker-column"):
            read_item(path)
        assert (
            get_texts_by_speaker(open_corpus(path, CorpusOptions(speaker_column="role")))
            == EXPECTED_TEXTS
        )


def test_as_item_reads_json_text_without_segments():
    assert as_item('{"text": "all of it", "segments": []}') == "all of it"


@pytest.mark.parametrize(
    "template",
    [
        "Ann: {text}\n",
        "ann lee: {text}\n",
        "(speaker 0) {text}\n",
        "[SPEAKER_00]: {text}\n",
        "00:00:0{k} Speaker 1\n{text}\n",
        "[00:0{k}.000 --> 00:0{k}.900]  {text}\n",
        "0:0{k}\n{text}\n",
        "Speaker 1\n{text}\n",
        "0:00:0{k}.000,0:00:0{k}.500\n{text}\n\n",
        "(0:0{k}) {text}\n",
        SRT + "\n{text}\n\n",
        '{{"start": {k}, "text": "{text}"}}\n',
        "call 1 ann {k}.0 {k}.5 <o,f0,female> {text}\n",
    ],
)
def test_as_item_strips_labels_and_times_of_single_speaker(template):
    assert as_item(format_turns(template)) == "\n".join(text for _, text in TURNS)


@pytest.mark.parametrize(
    "text",
    [
        "my point is this: we wait",
        "10:30 suits me\nand you?\nsee you at 11:15\n",
        "Note: it rained.\nWe left.\nWarning: mud.\nNote: more rain.\n",
        "Remember: we left.\nIt rained.\nAnd then he said: no.\nAnd then he said: yes.\nOh.\n",
        "From: Ann\nTo: Bo\nSubject: lunch\n\nShall we?\n",
        "[laughter] yes\n[laughter] no\n(sighs) well\n[Music]\n",
        "It is at https://example.org/a\nJohn 3:16 says so\nthe odds are 3:1\n",
        "We talked for a long while.\nAnn: that is who came.\nThen we ate.\nBo: he came too.\nBye.",
        "理由は二つあります：時間と費用です。\nそれだけです。\n",
        "Yeah\nwe met at 10:30\nOkay\nYeah\nright\nOkay\n",
        "(Applause) thanks\nso\n(Laughter) well\nyes\n(Applause) bye\nnow\n",
        "Remember: we left.\nAnd the last thing that he said was this: no.\n",
        "{F uh } I think so\n",
    ],
)
def test_as_item_keeps_prose_with_colons_and_times_unchanged(text):
    assert as_item(text) == text


LABEL_TEMPLATES = {
    "a.vtt": TIMES + "\n{name}: {text}\n\n",
    "a.srt": SRT + "\n{name}: {text}\n\n",
    "lines.txt": "{name}: {text}\n",
    "paragraphs.txt": "{name}:\n{text}\n\n",
}


@pytest.mark.parametrize("name", LABEL_TEMPLATES)
@pytest.mark.parametrize("order", ["ABXA", "XAB", "AXAX", "XX"])
@pytest.mark.parametrize(
    "label",
    [
        "1415****123",
        "+1 555 123 4567",
        "Jean-Luc van der Berg - Head of Sales",
        "Dr. Maria de la Cruz | Acme Corp",
    ],
)
def test_open_corpus_accepts_any_display_name_among_labels(tmp_path, name, order, label):
    names = {"A": "Ann", "B": "Bo", "X": label}
    turns = [(names[letter], f"words {k}") for k, letter in enumerate(order)]
    write_files(tmp_path, {name: format_turns(LABEL_TEMPLATES[name], turns=turns)})
    expected = {
        speaker: "\n".join(text for name, text in turns if name == speaker) for speaker, _ in turns
    }
    assert get_texts_by_speaker(open_corpus(tmp_path / name)) == expected


@pytest.mark.parametrize("name", ["a.vtt", "a.srt", "lines.txt"])
def test_open_corpus_drops_metadata_lines(tmp_path, name):
    turns = [("Meeting title", "Plans"), *TURNS, ("Hosted by", "Cy"), ("Call ID", "7")]
    write_files(tmp_path, {name: format_turns(LABEL_TEMPLATES[name], turns=turns)})
    assert get_texts_by_speaker(open_corpus(tmp_path / name)) == EXPECTED_TEXTS


def test_as_item_detects_speakers_of_wrapped_turns():
    text = "ANN: a\nb\nc\nd\nBO: e\nhe said: f\ng\nh\nANN: i\nj\nk"
    assert as_item(text.replace("ANN", "Speaker 1").replace("BO: ", "")).startswith("a\nb\n")
    with pytest.raises(InputError, match="2 speakers, 'ANN', 'BO';"):
        as_item(text)


def test_open_corpus_splits_numbered_turns_on_one_line(tmp_path):
    write_files(tmp_path, {"a.txt": "Speaker 1: hi. Speaker 2: yes Speaker 1: bye"})
    assert get_texts_by_speaker(open_corpus(tmp_path / "a.txt")) == {
        "Speaker 1": "hi.\nbye",
        "Speaker 2": "yes",
    }


def test_as_item_reads_each_line_of_rolling_captions_once():
    cues = [" \nso<00:00:01.200><c> we</c>", "so we\n ", "so we\nleft<00:00:03.200><c> early</c>"]
    text = format_turns(TIMES + "\n{text}\n\n", "WEBVTT\n\n", [("", cue) for cue in cues])
    assert as_item(text) == "so we\nleft early"


def test_open_corpus_reads_each_sheet_as_a_conversation(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "talks.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "nothing here")
        for name in "May", "June":
            sheet = book.add_worksheet(name)
            for row, cells in enumerate([["Title"], [], ["Speaker", "Sentence"], *TURNS, [7, 42]]):
                sheet.write_row(row, 1, cells)
    corpus = open_corpus(tmp_path / "talks.xlsx")
    assert corpus.speakers["Bo"] == ["talks_May_Bo", "talks_June_Bo"]
    assert corpus.items(["talks_June_Bo", "talks_May_7"]) == [EXPECTED_TEXTS["Bo"], "42"]


def test_open_corpus_assigns_ctm_words_to_rttm_speakers(tmp_path):
    ctm = "r A 0.0 0.4 hello\nr A 0.4 0.3 there\nr A 0.9 0.4 yes\nr A 1.3 0.1 bye\nr A 9 1 late\n"
    turns = [("0.1 0.9", "ann"), ("1.0 0.3", "bo"), ("1.3 2", "ann")]
    rttm = format_turns("SPEAKER r 1 {name} <NA> <NA> {text} <NA> <NA>\n", turns=turns)
    write_files(tmp_path, {"a.ctm": ctm, "a.rttm": rttm})
    for path in tmp_path, tmp_path / "a.ctm":
        assert get_texts_by_speaker(open_corpus(path)) == {
            "ann": "hello there\nbye\nlate",
            "bo": "yes",
        }


def test_open_corpus_reads_stm_without_markup(tmp_path):
    stm = (
        ";; a comment\nr A ann 2 3 <O> (uh) bye\nr A ann 0 1 { um / uh } hi { @ / a }\n"
        "r A inter_segment_gap 1 2\nr B bo 0 1 yes\nr B bo 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\n"
    )
    corpus = open_corpus(write_files(tmp_path, {"a.stm": stm}) / "a.stm")
    assert get_texts_by_speaker(corpus) == {"ann": "um hi\nuh bye", "bo": "yes"}
    assert corpus.item("r_B") == "yes"


def test_open_corpus_warns_of_same_stem_file_with_different_text(tmp_path):
    write_files(
        tmp_path, {"a.vtt": FILES["zoom.vtt"], "a.json": FILES["list.json"], "a.txt": "other"}
    )
    with pytest.warns(DataWarning, match=r"a\.txt.*a\.vtt"):
        assert open_corpus(tmp_path).ids == ["a_Ann Lee", "a_Bo"]


def test_open_corpus_lists_speakers_of_transcript_directory(tmp_path):
    numbered = "Speaker 1: hi\nSpeaker 2: yes\n"
    files = {"may/a.vtt": FILES["zoom.vtt"], "may/a.txt": "the same, unlabelled", "c.txt": numbered}
    files |= {"b.json": FILES["list.json"], "d.txt": numbered, "e.docx": "", "f.csv": "x,y\n"}
    corpus = open_corpus(write_files(tmp_path, files))
    with pytest.warns(DataWarning, match=r"f\.csv has no header.*e\.docx is a Word.*pandoc"):
        speakers = corpus.speakers
    assert speakers["Bo"] == ["b_Bo", "may/a_Bo"]
    assert speakers["c_Speaker 1"] == ["c_Speaker 1"]
    assert corpus.items(["a_Bo", "may/a.txt"]) == [EXPECTED_TEXTS["Bo"], "the same, unlabelled\n"]
    assert tmp_path / "f.csv" not in corpus.files()
    assert open_corpus(tmp_path, CorpusOptions(voice="Bo")).item("b") == EXPECTED_TEXTS["Bo"]
    assert open_corpus(tmp_path, CorpusOptions(plain_text=True)).item("c") == numbered


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.TextGrid", "", "Praat TextGrid; in Praat"),
        ("a.txt", "@UTF8\n@Begin\n", "CHAT transcript; convert"),
        ("a.srt", FILES["on-change.srt"].replace("03,000", "0x"), r"a\.srt, line 10"),
        ("a.vtt", "just words", "has no cues"),
        ("a.json", FILES["list.json"][:50], "not valid JSON"),
        ("a.jsonl", '{"who": "a", "text": "x"}\n{"who": "b", "text": "y"}', "--speaker-column"),
        (
            "a.json",
            json.dumps({"text": "hi yes", "words": [{"speaker_id": "s0"}, {"speaker_id": "s1"}]}),
            "names the speakers 's0', 's1'",
        ),
        ("a.xlsx", "not a workbook", "not a valid Excel workbook"),
    ],
)
def test_read_item_names_cause_for_unreadable_file(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_item(write_files(tmp_path, {name: content}) / name)


def test_open_corpus_does_not_read_table_times_as_vectors(tmp_path):
    write_files(
        tmp_path, {"a.csv": "start,end,speaker,said\n0.5,1.5,ann,hi there\n1.5,2.5,bo,yes\n"}
    )
    with pytest.raises(InputError, match="--text-column"):
        open_corpus(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "count", "id_", "start"),
    [
        ("teams.vtt", 2, "teams_Jane Doe", "Nice. I am the student being interviewed, and I"),
        ("zoom.vtt", 3, "zoom_Student 1", "I have some experience"),
        ("zoom_captions.txt", 2, "zoom_captions_Johnny Doe", "How you doing?\nI'm okay."),
        ("podcast.srt", 3, "podcast_Sarah", "Creating good audio is"),
        ("whisper.vtt", 1, "whisper", "Hello and welcome"),
        ("whisper.json", 1, "whisper", "Hello.\nHow are you?"),
        ("whisper_diarised.json", 2, "whisper_diarised_Eoin", "Hello and welcome"),
        ("calls.stm", 4, "2347_2347-a", "i've um as far"),
        ("call.ctm", 3, "4320211_0", "good morning ladies"),
        ("coraal_interview.txt", 2, "coraal_interview_ATL_se0_ag1_f_01", "They talking about"),
        ("classroom.csv", 3, "classroom_student", "No.\nYes."),
        ("classroom.xlsx", 3, "classroom_T", "It looks like histogram"),
    ],
)
def test_open_corpus_reads_real_transcripts(name, count, id_, start):
    corpus = open_corpus(get_data_directory("formats") / "transcripts" / name)
    assert len(corpus.ids) == count
    assert corpus.item(id_).startswith(start)
