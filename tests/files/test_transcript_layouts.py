"""Plain text has one layout, is prose, or raises an error."""

import pytest

from pylsaspk import CorpusOptions, InputError, open_corpus, read_item
from pylsaspk.files.sources import as_item
from tests.files.test_transcripts import SRT, format_turns, get_texts_by_speaker

TURNS = [
    ("Mia Roth", "did the parcel arrive this morning"),
    ("Omar Diaz", "not yet but the van is outside"),
    ("Mia Roth", "please sign for it if you can"),
    ("Li Wen", "I am at the door already"),
    ("Omar Diaz", "good then I will stay upstairs"),
    ("Li Wen", "there are two boxes and a tube"),
]
EXPECTED_TEXTS = {name: "\n".join(t for n, t in TURNS if n == name) for name, _ in TURNS}
ESSAY_PARAGRAPH = (
    "We moved to the coast in the spring of that year, and nothing went as we had planned it. The "
    "roof leaked, the well ran dry, and the neighbors kept geese. By autumn we had learned to like "
    "all three, or at least to say so when anybody asked."
)


@pytest.fixture
def read_texts(tmp_path):
    def read_texts(text, **options):
        (path := tmp_path / "a.txt").write_text(text)
        return get_texts_by_speaker(open_corpus(path, CorpusOptions(**options)))

    return read_texts


@pytest.mark.parametrize(
    "header",
    [
        "3/28/25, 9:1{k}\u202fPM - {name}: ",
        "28/3/2025, 9:1{k}\u202fa.\u00a0m. - {name}: ",
        "28/3/25 9:1{k} de la tarde - {name}: ",
        "28.03.25, 9:1{k} nachm. - {name}: ",
        "28.3.2025 klo 9.1{k} - {name}: ",
        "28/03/2025 à 09:1{k} - {name} : ",
        "2025-03-28, 09 h 1{k} - {name}: ",
        "28.03.25 г., 9:1{k} ч. - {name}: ",
        "2025/3/28 上午9:1{k} - {name}: ",
        "2025. 3. 28. 오후 9:1{k} - {name}: ",
        "2025년 3월 28일 오후 9:1{k}, {name} : ",
        "٢٨\u200f/٣\u200f/٢٠٢٥، ٩:١٠ ص - {name}: ",
        "\u200e[28/03/2025, 09:1{k}:07] ~\u202f{name}: ",
        "[28/3/25, 9:1{k}:07 p. m.] \u202a{name}\u202c: ",
        "[28.3.2025 klo 9.1{k}.07] {name}: ",
        "[2025/3/28 下午9:1{k}:07] {name}: ",
        "[09:1{k}, 28/03/2025] {name}: ",
        "Mar 28, 2025, 9:1{k} AM - {name}: ",
        "2025-03-28T09:1{k}:07.120Z {name}: ",
        "2025-03-28 09:1{k}:07 From {name} to Everyone:\n\t",
        "{name}, [28.03.2025 09:1{k}]\n",
        "[{name}] [오후 9:1{k}] ",
        "{name}  [9:1{k} AM]\n",
        "09:1{k}\t{name}\t",
        "[Yesterday 9:1{k} AM] {name}\n",
        "{name} to Everyone 9:1{k} AM\n",
        "09:1{k}:07\t De {name} : ",
        "**{name}** *[09:1{k}]*: ",
    ],
)
def test_chat_gives_senders_for_any_locale_of_timestamp(read_texts, header):
    assert read_texts(format_turns(header + "{text}\n", turns=TURNS)) == EXPECTED_TEXTS


@pytest.mark.parametrize(
    ("public_header", "direct_header"),
    [
        ("From {} To Everyone:\n\t", "From {} To Kai Berg(Direct Message):\n\t"),
        ("\t From  {} : ", "\t From  {}  to  Kai Berg(Privately) : "),
        ("Von {} an Alle:\n\t", "Von {} an Kai Berg (Direktnachricht):\n\t"),
        ("\t Von {} : ", "\t Von {} an Kai Berg(Privat) : "),
        ("De {} à Tout le monde :\n\t", "De {} à Kai Berg (Message direct) :\n\t"),
        ("De  {}  À  Tout le monde:\n\t", "De  {}  À  Kai Berg(Message direct):\n\t"),
        ("Od {} do Wszyscy:\n\t", "Od {} do Kai Berg:\n\t"),
        ("Od {} Do Wszyscy:\n\t", "Od {} Do Kai Berg:\n\t"),
        ("{} から 全員 : ", "{} から Kai Berg (プライベート) : "),
        ("시작 {} 수신자 모두:\n\t", "시작 {} 수신자 Kai Berg:\n\t"),
        ("От {} кому Все:\n\t", "От {} кому Kai Berg:\n\t"),
        ("从 {} 至 所有人：\n\t", "从 {} 至 Kai Berg(私聊)：\n\t"),
    ],
)
def test_chat_gives_senders_without_recipients(read_texts, public_header, direct_header):
    text = "".join(
        f"14:0{k}:30 {(direct_header if k == 2 else public_header).format(name)}{speech}\n"
        for k, (name, speech) in enumerate(TURNS)
    )
    assert read_texts(text) == EXPECTED_TEXTS


@pytest.mark.parametrize(
    "header", ["1/2/25, 09:1{k} - {name}: ", "09:1{k}:00\t{name}:\t", "[09:1{k}] {name}: "]
)
def test_chat_line_without_timestamp_continues_message(read_texts, header):
    lines = "Plan: wait\n\nRisk: rain\nPlan: go"
    turns = [*TURNS[:2], ("Kai", lines), *TURNS[2:]]
    expected = EXPECTED_TEXTS | {"Kai": lines.replace("\n\n", "\n")}
    assert read_texts(format_turns(header + "{text}\n", turns=turns)) == expected


@pytest.mark.parametrize(
    ("message", "speech"),
    [
        ('Replying to "a message before we..."\n\t\n\tfine', "fine"),
        ('Antwort auf "did the parcel arriv..."\n\t\n\tfine', "fine"),
        ('Reacted to "did the parcel arriv..." with 👍', None),
        ('Removed a 👍 reaction from "did the parcel arriv..."', None),
        ('Se ha reaccionado a "I am at the door alr..." con ❤️', None),
        ("<Medien ausgeschlossen>", None),
        ("fine <This message was edited>", "fine"),
        ("\u200eimage omise", None),
        ("IMG-20250102-WA0001.jpg (archivo adjunto)", None),
        ("This message was deleted", None),
        ('she only said "maybe later..." and left', 'she only said "maybe later..." and left'),
    ],
)
def test_chat_notices_are_not_speech(read_texts, message, speech):
    text = "1/2/25, 09:10 - Messages are encrypted.\n1/2/25, 09:10 - Li Wen joined\n"
    text += format_turns("1/2/25, 09:1{k} - {name}: {text}\n", turns=[*TURNS, ("Kai", message)])
    text += '1/2/25, 09:20 - Li Wen changed the subject to "Post: today"\n'
    assert read_texts(text) == EXPECTED_TEXTS | ({"Kai": speech} if speech else {})


def test_labels_are_found_when_only_some_turns_have_timestamps(read_texts):
    lines = [f"{f'[00:0{k}] ' * (k % 2 == 0)}{n}: {t}" for k, (n, t) in enumerate(TURNS * 2)]
    expected = {name: f"{text}\n{text}" for name, text in EXPECTED_TEXTS.items()}
    assert read_texts("\n".join(lines).replace("010", "10")) == expected


def test_long_turns_after_a_title_are_split(read_texts):
    turns = [(name, f"{ESSAY_PARAGRAPH}\n\n{ESSAY_PARAGRAPH}") for name in ["Host", "Mia"] * 4]
    texts = read_texts(format_turns("{name}: {text}\n\n", "An interview\n\n", turns))
    assert texts == dict.fromkeys(["Host", "Mia"], "\n".join([ESSAY_PARAGRAPH] * 8))


@pytest.mark.parametrize("uses_first_names", [False, True])
@pytest.mark.parametrize(
    "template",
    [
        "{name} - {text}\n",
        "{name} — {text}\nand so on\nand so forth\n",
        "{name}> {text}\n",
        "{name} | {text}\n",
        "{name}   {text}\n",
        "**{name}** {text}\n",
        "【{name}】{text}\n",
        "{{{name}}} {text}\n",
        '"{name}": "{text}"\n',
        "{name}\n{text}\n",
        "{name}\n{text}\n\n",
        "{name} — Today at 9:1{k} AM\n{text}\n",
        "Friday 9:1{k} - {name}: {text}\n",
        " {k}    {name} - {text}\n1{k}  and so on\n",
        SRT + "\n{name} - {text}\n\n",
    ],
)
def test_unknown_layout_raises_error_that_lists_labels(template, uses_first_names):
    turns = [(name.split()[0] if uses_first_names else name, text) for name, text in TURNS]
    with pytest.raises(InputError, match=r"labels '(Mia|Roth).*--turn-pattern.*--plain-text"):
        as_item(format_turns(template, turns=turns))


@pytest.mark.parametrize(
    "names",
    [("Q.", "A."), ("MR. ROTH.", "MS. DIAZ."), ("ROTH", "DIAZ"), ("Mr. Roth.", "Mr. Diaz.")],
)
def test_uppercase_labels_without_colon_raise_error(names):
    turns = [(names[k % 2], text) for k, (_, text) in enumerate(TURNS)]
    with pytest.raises(InputError, match="speaker labels"):
        as_item(format_turns("{name} {text}\n", turns=turns))


@pytest.mark.parametrize(
    "paragraphs",
    [
        ["Cost: less than we feared. {}", "Time: more. {}", "{}", "{}", "Cost: the geese. {}"],
        ["Pro: the air. {}", "Con: the wind. {}", "{}", "Pro: the sea. {}", "Con: salt. {}", "{}"],
        ["The Coast: A Memoir", "{}", "{}"],
        ["Introduction: {}", "Background: {}", "Conclusion: {}"],
        ["Title: The Coast", "Introduction:\n{}", "Body:\n{}", "{}", "Conclusion:\n{}"],
        ["Dear Sir: {}"],
        ["\t{}", "\t{}", "\tFinally: {}"],
        ["{}", "{}", "Mia: Is it far?\nOmar: No.\nMia: Good.", "{}"],
        ["{}", "9:00 Breakfast: eggs\n10:00 Walk: the cliffs", "{}"],
        ["Chapter 1", "{}", "Chapter 2", "{}", "Chapter 3", "{}", "Chapter 4", "{}"],
        ["Remember: we left."],
        ["Usage", *["{}\nadded: v1", "{}\nchanges: none", "{}"] * 5],
        ["Manual", *["## Class: Reader", "{}", "* Returns: A list", "{}", "> Stability: 2"] * 3],
        ["## [1.2.3](https://example.org)", "[1.2.2](https://example.org)", "{}"],
        ["OPEN THE FRONT DOOR", "CLOSE THE FRONT DOOR"] * 4,
        ["WELL  I THINK SO", "OH  I SEE  YES", "WE WENT THERE TWICE"] * 4,
    ],
)
def test_prose_is_unchanged(paragraphs):
    text = "\n\n".join(paragraph.format(ESSAY_PARAGRAPH) for paragraph in paragraphs)
    assert as_item(text) == text


def test_turn_pattern_reads_unknown_layout(read_texts, tmp_path):
    text = format_turns("{name} SAYS {text}\n", "A title\n", TURNS)
    pattern = r"(?i)(?P<speaker>\w+ \w+) says "
    assert read_texts(text, turn_pattern=pattern) == EXPECTED_TEXTS
    assert read_item(tmp_path / "a.txt", voice="Li Wen", turn_pattern=pattern).startswith("I am")
    assert read_item(tmp_path / "a.txt", plain_text=True) == text
    subtitles = format_turns(SRT + "\n{name} says {text}\n\n", turns=TURNS)
    assert read_texts(subtitles, turn_pattern=pattern) == EXPECTED_TEXTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"turn_pattern": "("}, "not a regular expression"),
        ({"turn_pattern": r"\w+:"}, "needs a group"),
        ({"turn_pattern": "(?P<speaker>x)", "plain_text": True}, "cannot be combined"),
        ({"turn_pattern": "(?P<speaker>x)"}, "no line that starts with"),
    ],
)
def test_unusable_turn_pattern_raises_error(read_texts, options, message):
    with pytest.raises(InputError, match=message):
        read_texts("Mia: six", **options)


def test_chat_may_start_with_long_system_messages(read_texts):
    notices = f"1/2/25, 09:00 - {ESSAY_PARAGRAPH}\n"
    text = format_turns("1/2/25, 09:1{k} - {name}: {text}\n", notices, TURNS)
    assert read_texts(text) == EXPECTED_TEXTS


def test_line_numbers_are_not_speech(read_texts):
    text = format_turns("{k}   {name}:  {text}\n1{k}\n", turns=TURNS)
    assert read_texts(text) == EXPECTED_TEXTS


@pytest.mark.parametrize("mark", [".  ", " "])
def test_court_record_with_two_label_forms_raises_error(mark):
    colloquy = "THE COURT: Go on.\nMR. ROTH: Thank you.\n"
    examination = f"Q{mark}Did the parcel arrive?\nA{mark}It came at noon.\n" * 3
    with pytest.raises(InputError, match="speaker labels 'Q', 'A'"):
        as_item((colloquy + examination) * 2)
