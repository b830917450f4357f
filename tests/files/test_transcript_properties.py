"""Seeded property tests of the transcript parsers."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pylsaspk import CorpusOptions, InputError
from pylsaspk.files.transcripts import SUFFIXES, nist, parse_tracks
from tests.files.test_transcripts import FILES, SRT, TIMES, format_turns

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=15)
NAMES = ["Mia Roth", "Omar", "Zoë de Wit", "Ольга", "山田", "Speaker 2", "O'Neil"]
WORDS = ["so", "Yes", "we", "café", "it's", "42", "10:30", "Okay?", "well,", "да", "Monday"]
TEMPLATES = [
    "{name}: {text}\n",
    "**{name}:**\n{text}\n\n",
    "[{name}] {text}\n",
    "[00:0{k}] {name}: {text}\n",
    "10:00:0{k} From {name} to Everyone:\n\t{text}\n",
    "1/2/25, 9:0{k} p. m. - {name}: {text}\n",
    "{name}  0:0{k}\n{text}\n\n",
    "[{name}] 10:00:0{k}\n{text}\n\n",
    "0:0{k} | {name}\n{text}\n\n",
    SRT + "\n{name}: {text}\n\n",
    TIMES + "\n<v {name}>{text}\n\n",
    '{{"speaker": "{name}", "text": "{text}"}}\n',
    'speaker,text\n{name},"{text}"\n',
]
SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(
    lambda words: " ".join(["and", *words, "then"])
)
KEYS = ["text", "speaker", "speakers", "start", "end", "channel", "channels", "alternatives", "x"]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(KEYS), children)
    ),
    max_leaves=12,
)
NIST_SAMPLES = [
    "r A 0.1 0.2 hi 0.9 lex mia\nr A * * <ALT>\nr A * * <ALT_END>\n",
    "r A mia 0.0 1.0 <o> { a / b } c\n",
    "SPEAKER r 1 0.1 0.2 <NA> <NA> mia <NA> <NA>\n",
]


@st.composite
def draw_turns(draw):
    """Draw turns of one to three speakers, each of whom speaks at least twice."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    order = draw(st.permutations(names * draw(st.integers(2, 3))))
    return [(name, f"{draw(SENTENCES)} {k}x") for k, name in enumerate(order)]


@st.composite
def draw_corrupted_file(draw):
    text = draw(st.sampled_from([*FILES.values(), *NIST_SAMPLES * 5]))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        insertion = draw(st.text(' \t\n\r:,"[]{}<>-0aA\u200e', max_size=3) | st.text(max_size=3))
        text = text[:start] + insertion + text[start + draw(st.integers(0, 30)) :]
    return text


def assert_round_trip(text, turns, suffix=".txt"):
    tracks = parse_tracks(text, CorpusOptions(), "call", suffix)
    expected = {name: "\n".join(t for n, t in turns if n == name) for name, _ in turns}
    assert {track.speaker: track.text for track in tracks} == expected


@pytest.mark.parametrize("template", TEMPLATES)
@SEEDED
@given(draw_turns())
def test_parse_tracks_returns_written_turns(template, turns):
    assert_round_trip(format_turns(template, turns=turns), turns)


@SEEDED
@given(draw_turns())
def test_parse_tracks_returns_turns_written_as_stm_and_ctm(turns):
    turns = [(name.replace(" ", "_"), text) for name, text in turns]
    assert_round_trip(format_turns("r 1 {name} {k}.0 {k}.5 {text}\n", turns=turns), turns)
    ctm = "".join(
        f"r 1 {2 * k + index / 10} 0.1 {word} NA lex {name}\n"
        for k, (name, text) in enumerate(turns)
        for index, word in enumerate(text.split())
    )
    assert_round_trip(ctm, turns)


@settings(SEEDED, max_examples=300)
@given(draw_corrupted_file() | JSON_VALUES.map(json.dumps) | st.text())
def test_parse_tracks_returns_tracks_or_raises_input_error(text):
    for suffix in SUFFIXES[:-1]:
        with suppress(InputError):
            tracks = parse_tracks(text, CorpusOptions(), "call", suffix)
            assert all(track.id and isinstance(track.text, str) for track in tracks)
    with suppress(InputError):
        assert all(turn.start_seconds <= turn.end_seconds for turn in nist.parse_rttm(text))
