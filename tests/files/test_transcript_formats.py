"""JSON, tables, subtitles and NIST's formats, and the normalization that they share."""

import json

import numpy as np
import pytest
import xlsxwriter

from pylsaspk import CorpusOptions, InputError, open_corpus, read_item
from pylsaspk.files.sources import as_item
from pylsaspk.files.transcripts import nist
from pylsaspk.files.transcripts.tracks import Turn
from tests.files.test_transcripts import SRT, format_turns

SEGMENTS = [(0, "is the oven on"), (1, "since noon I think"), (0, "then turn it down")]
EXPECTED_TEXTS = ["is the oven on\nthen turn it down", "since noon I think"]
FULL_TEXT = " ".join(text for _, text in SEGMENTS)


def make_words(make_word):
    """Call make_word(speaker, word, start, end) for each word of SEGMENTS."""
    return [
        make_word(speaker, word, 2 * k + index / 4, 2 * k + (index + 1) / 4)
        for k, (speaker, text) in enumerate(SEGMENTS)
        for index, word in enumerate(text.split())
    ]


def make_segments(make_segment):
    return [
        make_segment(speaker, text, 2 * k, 2 * k + 1) for k, (speaker, text) in enumerate(SEGMENTS)
    ]


def make_google_word(tag, word, start, end):
    return {"word": word, "startTime": f"{start}s", "endTime": f"{end}s", "speakerTag": tag}


def make_google_result(make_word):
    return {"alternatives": [{"words": make_words(make_word)}]}


@pytest.fixture
def read_texts(tmp_path):
    def read_texts(name, content, **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        corpus = open_corpus(tmp_path / name, CorpusOptions(**options))
        return corpus.items(corpus.ids)

    return read_texts


AMAZON_ITEMS = make_words(
    lambda _, w, s, e: {"start_time": str(s), "end_time": str(e), "alternatives": [{"content": w}]}
)
DOCUMENTS = {
    "amazon-segments": {
        "results": {
            "transcripts": [{"transcript": FULL_TEXT}],
            "items": AMAZON_ITEMS,
            "audio_segments": make_segments(
                lambda n, t, s, e: {"transcript": t, "speaker_label": f"spk_{n}"}
            ),
        }
    },
    "amazon-labels-by-time": {
        "results": {
            "transcripts": [{"transcript": FULL_TEXT}],
            "items": [*AMAZON_ITEMS, {"type": "punctuation", "alternatives": [{"content": "."}]}],
            "speaker_labels": {
                "segments": make_words(
                    lambda n, w, s, e: {"start_time": str(s), "speaker_label": f"spk_{n}"}
                )
            },
        }
    },
    "google": {
        "results": [
            make_google_result(lambda n, *word: make_google_word(0, *word)),
            make_google_result(lambda n, *word: make_google_word(n + 1, *word)),
        ]
    },
    "azure": {
        "combinedRecognizedPhrases": [{"channel": 0, "display": FULL_TEXT}],
        "recognizedPhrases": make_segments(
            lambda n, t, s, e: {
                "channel": 0,
                "speaker": n + 1,
                "offset": f"PT{s}S",
                "nBest": [{"lexical": t, "display": t}, {"display": "second best"}],
            }
        ),
    },
    "azure-real-time": make_segments(
        lambda n, t, s, e: {
            "DisplayText": t,
            "SpeakerId": f"Guest-{n}",
            "NBest": [{"Display": t}, {"Display": "second best"}],
        }
    ),
    "amazon-call-analytics": {
        "Channel": "VOICE",
        "Transcript": make_segments(
            lambda n, t, s, e: {"Content": t, "ParticipantRole": ["AGENT", "CUSTOMER"][n]}
        ),
    },
    "numeric-user": make_segments(lambda n, t, s, e: {"text": t, "user": 100 + n}),
    "channel-lists": {"channels": [[{"text": text}] for text in EXPECTED_TEXTS]},
    "deepgram": {
        "results": {
            "channels": [
                {
                    "alternatives": [
                        {
                            "transcript": FULL_TEXT,
                            "words": make_words(
                                lambda n, w, s, e: {"word": w, "start": s, "end": e, "speaker": n}
                            ),
                        }
                    ]
                }
            ]
        }
    },
    "deepgram-channels": {
        "results": {
            "channels": [{"alternatives": [{"transcript": text}]} for text in EXPECTED_TEXTS]
        }
    },
    "teams": {
        "entries": make_segments(
            lambda n, t, s, e: {"text": t, "speakerId": "x", "speakerDisplayName": f"Guest {n}"}
        )
    },
    "nemo": {
        "session_id": "kitchen",
        "transcription": FULL_TEXT,
        "sentences": make_segments(lambda n, t, s, e: {"sentence": t, "speaker": f"speaker_{n}"}),
    },
    "milliseconds": make_words(
        lambda n, w, s, e: {"text": w, "start": 1000 * s + 20, "end": 1000 * e, "speaker": "AB"[n]}
    ),
    "inherited-speaker": {
        "monologues": make_segments(
            lambda n, t, s, e: {"speaker": n, "elements": [{"value": w} for w in t.split()]}
        )
    },
    "nested-author": {
        "messages": make_segments(lambda n, t, s, e: {"content": t, "author": {"name": f"user{n}"}})
    },
    "by-id": dict(enumerate(make_segments(lambda n, t, s, e: {"text": t, "speaker": n}))),
    "channels": make_segments(lambda n, t, s, e: {"text": t, "start": s, "channel": n}),
    "numbers-by-channel": make_segments(lambda n, t, s, e: {"text": t, "speaker": 0, "channel": n}),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json_gives_each_speakers_words_once(read_texts, name):
    assert read_texts("a.json", DOCUMENTS[name]) == EXPECTED_TEXTS


def test_json_column_options_apply_at_any_depth(read_texts):
    parts = make_segments(lambda n, t, s, e: {"by": n, "parts": [{"said": t}]})
    texts = read_texts("a.json", {"a": {"b": parts}}, speaker_column="by", text_column="said")
    assert texts == EXPECTED_TEXTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[" * 100_000, "more than 64 levels deep|not valid JSON"),
        ('{"a":' * 65 + "1" + "}" * 65, "more than 64 levels deep"),
        ({"Mia": [{"text": "is it on"}], "Omar": [{"text": "yes it is"}]}, "different transcripts"),
        (
            {"session_id": "a", "text": "hi yes", "turns": [{"speaker": 1}, {"speaker": 2}]},
            "speakers '1', '2'",
        ),
        (
            make_segments(lambda n, t, s, e: {"text": t, "speaker_turn_next": True}),
            "names no speakers",
        ),
        ({"message": "quota exceeded"}, "no objects with a text"),
    ],
    ids=range(6),
)
def test_unusable_json_raises_error_with_cause(read_texts, content, message):
    with pytest.raises(InputError, match=message):
        read_texts("a.json", content)


@pytest.mark.parametrize(
    "template", ["{text} [SPEAKER_TURN]\n", SRT + "\n>> {text}\n\n", SRT + "\n- {text}\n- no\n\n"]
)
def test_unnamed_speaker_changes_require_plain_text(read_texts, template):
    text = format_turns(template, turns=SEGMENTS)
    name = "a.srt" if "-->" in text else "a.txt"
    with pytest.raises(InputError, match="marks speaker changes but names no speakers"):
        read_texts(name, text)
    assert "oven" in read_texts(name, text, plain_text=True)[0]


@pytest.mark.parametrize(
    ("name", "header", "template"),
    [
        ("a.csv", "word,start,end,speaker\n", "{1},{2},{3},P{0}\n"),
        ("a.tsv", "channel\tstart\ttext\n", "{0}\t{2}\t{1}\n"),
        ("a.vtt", "WEBVTT\n\n", "00:{2:06.3f} --> 00:{3:06.3f}\n<v P{0}>{1}\n\n"),
        ("a.srt", "", "00:00:{2:06.3f} --> 00:00:{3:06.3f}\n[SPEAKER_0{0}]: {1}\n\n"),
        ("a.ctm", "", "r 1 {2} 0.25 {1} 0.9 lex P{0}\n"),
    ],
)
def test_one_word_turns_are_joined(read_texts, name, header, template):
    assert read_texts(name, header + "".join(make_words(template.format))) == EXPECTED_TEXTS


@pytest.mark.parametrize(
    "cues",
    [
        ["is it on", "is it on\nit is now", "it is now", "it is now\nthank you"],
        ["<b>is</b> it on", "is <b>it</b> on", "<b>it</b> is now", "it <b>is</b> now", "thank you"],
        ["is it on", "is it on\nit is now", "is it on\nit is now\nthank you"],
    ],
)
def test_repeated_caption_lines_count_once(cues):
    text = format_turns(SRT + "\n{text}\n\n", turns=[("", cue) for cue in cues])
    assert as_item(text) == "is it on\nit is now\nthank you"


def test_repeated_speech_in_ordinary_subtitles_is_kept():
    cues = ["is it on", "it is", "it is", "thank you", "not at all"]
    assert (
        as_item(format_turns(SRT + "\n{text}\n\n", turns=[("", c) for c in cues])).split("\n")
        == cues
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("r 1 0 1 <NA> <NA> Speaker 1 <NA> <NA>", "line 1: expected the fields"),
        ("r 1 0 1 <NA> <NA> Mia Roth <NA>", "line 1: expected the fields"),
        ("my call 1 0 1 <NA> <NA> mia <NA>", "line 1: expected the fields"),
        ("r 1 0 -1 <NA> <NA> mia <NA> <NA>", "line 1: expected a start and a duration"),
        ("r 1 0 1 <NA> <NA> <NA> <NA> <NA>", "speaker name other than <NA>"),
        ("s 1 0 1 <NA> <NA> mia\nSPEAKER t 1 0 1 <NA> <NA> mia", "'r', which its RTTM lacks"),
    ],
)
def test_invalid_rttm_raises_error_with_cause(read_texts, tmp_path, fields, message):
    (tmp_path / "a.rttm").write_text(f"SPEAKER {fields}\n")
    with pytest.raises(InputError, match=message):
        read_texts("a.ctm", "r 1 0 1 hello\n")


@pytest.mark.parametrize("line", ["my call 1 0 1 hi", "r 1 0 1 new york", "r 1 0 1 hi 0.9 mia"])
def test_ctm_with_shifted_fields_raises_error(read_texts, line):
    with pytest.raises(InputError, match="line 1: expected the fields"):
        read_texts("a.ctm", line)


def test_assign_speakers_matches_comparison_of_all_pairs():
    random = np.random.default_rng(0)
    words, segments = (
        [
            Turn("", str(k), "r", "1", start, start + random.integers(length))
            for k, start in enumerate(np.sort(random.integers(1000, size=count)))
        ]
        for count, length in [(500, 8), (100, 40)]
    )

    def compute_overlap(word, segment):
        return min(word.end_seconds, segment.end_seconds) - max(
            word.start_seconds, segment.start_seconds
        )

    expected = [max(segments, key=lambda s: compute_overlap(word, s)).speaker for word in words]
    assert [word.speaker for word in nist.assign_speakers(words, segments)] == expected


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        ("{ a { b / c } d / e } f", "a b d f"),
        ("{ a / { b / c } d } and/or {{@/x}/y} z", "a and/or z"),
        ("{ " * 5000 + "a" + " / b }" * 5000, "a"),
    ],
    ids=range(3),
)
def test_stm_keeps_first_of_nested_alternatives(read_texts, transcript, expected):
    assert read_texts("a.stm", f"r A mia 0 1 {transcript}") == [expected]


def test_table_rows_without_text_are_ignored(read_texts):
    assert read_texts("a.csv", "speaker,text\nMia,is it on\nTotal,\n") == ["is it on"]


def test_workbook_over_cell_limit_raises_error(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["speaker", "text"])
        sheet.write(99_999, 99, "stray")
    with pytest.raises(InputError, match="100,000 rows by 100 columns, over the limit"):
        read_item(tmp_path / "a.xlsx")


def test_workbook_that_repeats_a_long_string_raises_error(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["word " * 6000] * 10_000)
    with pytest.raises(InputError, match="expands to over 268,435,456 bytes"):
        read_item(tmp_path / "a.xlsx")
