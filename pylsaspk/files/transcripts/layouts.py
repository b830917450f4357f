"""The regular expressions for turn headers, which hold a speaker label and often a timestamp.

Most are strings, so that they are compiled only if they are used.
"""

import re
from typing import NamedTuple


class Layout(NamedTuple):
    """One way to write a turn header."""

    name: str
    #: Matches a header at the start of a line, and has the group `speaker`.
    pattern: str
    #: For chats, matches the start of every message, with or without a sender.
    message_start: str = ""
    #: Whether ordinary lines also match `pattern`, so that most lines or paragraphs must.
    needs_majority: bool = False


_SPACE = r"[^\S\n]"
_DATE = (
    r"(?:\d{1,4}[-/.年년] ?\d\d?[-/.月월] ?\d{1,4}"
    r"|\d\d?\.? (?:[^\W\d]{2,9}\.?,? ){1,3}\d{4}|\w{3,9}\.? \d\d?, \d{4})"
)
_CLOCK = (
    r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:]\d{1,7}(?![:\d]))?(?:Z|\+\d\d:?\d\d)?"
    rf"(?:{_SPACE}?(?i:[ap]\.?{_SPACE}?m\b\.?))?"
)
_SECONDS = r"\d{1,6}\.\d{1,6}+(?!\.\d)s?"
_UNTIL = r"(?: ?(?:--?>|[-–,]) ?|\t| )"
_CLOCK_RANGE = rf"{_CLOCK}(?:{_UNTIL}{_CLOCK})?"
#: A locale may put any words between the date and the time, and between the time and a dash.
_DATE_TIME = (
    rf"(?:{_DATE}[^\d\n]{{1,16}}(?:\d\d?(?:[:.]| ?h ?)\d\d[^\d\n:]{{0,16}}?(?= [-–] )"
    rf"|{_CLOCK}|\d\d?\.\d\d(?:\.\d\d)?)|{_CLOCK},(?: {_DATE}| \S+ \S+(?= [-–] )))"
)
_BRACKET_TAIL = r"[^\[\]()\n]{0,32}[\])]"
TIMESTAMP = (
    rf"(?>(?:\[[^\W\d]{{2,12}} ?|[\[(] ?)(?:{_DATE_TIME}|{_CLOCK}|{_SECONDS}){_BRACKET_TAIL}"
    rf"|(?:{_DATE_TIME}|{_CLOCK_RANGE}|{_SECONDS}{_UNTIL}{_SECONDS})(?!\w))"
)
GAP = rf"(?:{_SPACE}|[|:,–—]|-(?!\w)){{0,40}}+"
#: Finds a part of any `TIMESTAMP` quickly.
TIMESTAMP_HINT = rf"[:.](?<=\d.)\d++(?:(?<=:\d\d)|s?(?:[\])]|{_UNTIL}\d+\.\d|[-/.]\d+[^\d\n]+\d))"
#: Timestamps that cannot be part of a sentence.
EMBEDDED_TIMESTAMP = (
    r" ?[\[(#]\d\d?:\d\d:\d\d(?:[.,-]\d{1,3})?[\])#]"
    rf"|(?<=\n)(?:[\[(]{_CLOCK_RANGE}[\])]|(?=\d+:\d\d:\d\d){_CLOCK_RANGE}){GAP}"
)
LINE_NUMBER = r"\n *\d{1,5}(?!\S)"
SYSTEM_MESSAGE = rf"(?s)\n{_DATE_TIME} [-–] .*"
#: A left-to-right mark at the start of a message stays, because it identifies a notice.
DIRECTION_MARKS = r"[\u200e\u200f\u202a-\u202e\u2066-\u2069](?<!: \u200e)"
#: Lines that describe the recording.
METADATA = (
    r"(?i)\n(?:(?:(?:call|conference|episode|interview|meeting|recording|session|webinar) "
    r"(?:date|duration|id|link|location|name|notes|subject|summary|time|title|topic)"
    r"|(?:caption|chair|edit|host|moderat|organi[sz]|present|produc|record|transcrib|translat)ed by"
    r"|(?:captions|subtitles|transcript|transcription) by) ?:.*|Transcribed by \S+"
    r"|[^:\t\n\]]{1,120}+(?<= (?:started|stopped) transcription)|\w+ ended after \d.{,12})(?!.)"
)
#: Headings, and labels with a date, a time or punctuation that names lack.
NOT_A_NAME = (
    r"(?i)abstract|agenda|attendees|cc|conclusion|date|duration|example|from|introduction|location"
    r"|n\.?b\.?|notes?|p\.?s\.?|participants|re|source|subject|summary|time|title|to|topic|update"
    rf"|warning|.*\b(?:{_DATE}|\d\d?\.\d\d)\b.*|.*(?: — |`).*|[^\"]*\"[^\"]*"
)
NUMBERED_LABEL = r"(?i:speaker|spk)(?:[ _-]?\d+|[ _-][A-Z]\b)"

_NAME = r"(?P<speaker>[^\s:：\"“{\[(<*>-][^:：\t\n]{0,159}?)"
_LABEL = rf"\**+(?P<bracket>[\[(<])?{_NAME}(?(bracket)[\])>])\*{{0,2}}"
_COLON = rf"(?:{_SPACE}{{1,2}}:(?!\S)|(?<!\s)(?:(?<!\d):|:(?!\d))(?![/:=`])|：|\t)\*{{0,2}}"
_BULLET = rf"(?:(?:>>|-|\d+[.)]?{_SPACE}){_SPACE}*+)?"
_PREFIX = rf"{_SPACE}*+(?:{TIMESTAMP}{GAP})?{_BULLET}"
_CHAT_DATE = rf"(?>\[{_DATE_TIME}{_BRACKET_TAIL}|{_DATE_TIME})"
_CHAT_TIME = rf"(?=\[?\d\d:\d\d:\d\d){TIMESTAMP}"
_TO_COLON = r"[^\n:：\t]{0,160}+[:：\t]"
UNTIMED_LABEL = rf"(?={_TO_COLON}(?!\d\d)){_LABEL}{_COLON}(?! *{TIMESTAMP})"

DATED_CHAT = Layout(
    "DATE TIME Name: text", rf"{_CHAT_DATE}{GAP}(?:~\s)?{_NAME}{_COLON}", _CHAT_DATE
)
TIMED = (
    DATED_CHAT,
    Layout("HH:MM:SS Name: text", rf"{_CHAT_TIME}{GAP}{_LABEL}{_COLON}", _CHAT_TIME),
    Layout("TIME Name: text", rf"{_BULLET}{TIMESTAMP}{GAP}{_LABEL}{_COLON}"),
    Layout(
        "Name TIME text",
        rf"(?=.*[:.]\d|.*+\n\W*\d){_BULLET}{_LABEL}(?<![.?!])"
        rf"(?:{_COLON} *| *(?=[\[(])|,?(?:{_SPACE}|[|•·–-]){{1,40}}+|\n *(?!{_CHAT_DATE}))"
        rf"{TIMESTAMP}\**(?:{_COLON}|$|(?<=[\])])|  )",
    ),
    Layout(
        "TIME Name / text",
        rf"{TIMESTAMP}{GAP}\n?{_LABEL}(?<![.,?!…])(?=\n(?!{TIMESTAMP}).)",
        needs_majority=True,
    ),
)
UNTIMED = (
    Layout("Name: text", rf"(?={_TO_COLON}){_PREFIX}{_LABEL}(?:{GAP}{TIMESTAMP})?{_COLON}"),
    Layout("[Name] text", rf"{_PREFIX}(?=[\[(<][^\Wa-z]){_LABEL}(?= +\S)", needs_majority=True),
    Layout("Speaker N / text", rf"{_PREFIX}[\[(<]?(?P<speaker>{NUMBERED_LABEL})(?:[\])>]|$)"),
)

#: Indentation, line numbers and bullets, but not the markup of tags, fields, tables or code.
_LEAD = r"(?P<lead>(?:[^\w\n<:|`]|\d[:|]?){0,24}+)"
_WORD = r"(?:(?:M[RrSs]|M[Rr][Ss]|D[Rr])\. )?+[^\W\d_a-z][\w'’-]{0,24}+"
_SURNAME = r"(?:(?: [a-z]{2,3})? (?!I\b)[^\W\d_a-z][\w'’-]{0,24}+| \d\d?(?![\d:]| [a-z]))"
_MARK = r"(?: \([^()\n]{1,40}\))?(?: ?[|=>–—―→•·「】\t\u3000]| - |  | \d\d?:\d\d:\d)"
_WEAK_MARK = r"[])}*]|\":| (?:--|[/~]|\d\d?:\d\d) |(?<=[a-z])\. (?=\S+ \S+ \S)"
#: The next line is longer than a name, and not in upper case.
_SPEECH_BELOW = r"(?=\n+(?=.{12})[^\n]*?(?:[^\W\dA-Z_]|[^\0-\x7f]))"
_CAPITALIZED_NAME = rf"(?:[QA](?= )|{_WORD}(?P<surname>{_SURNAME}){{0,3}}+)"
#: The name just matched has several words or is in upper case, so it is hardly an ordinary word.
_IS_DISTINCTIVE = r"(?(surname)|(?<=[A-Z]{2}))"
#: Layouts that are detected but not parsed. The group `lead` holds the markup before the label.
UNKNOWN = (
    Layout(
        "a name and a delimiter",
        rf"{_LEAD}(?P<speaker>{_CAPITALIZED_NAME})(?:{_MARK}|(?<=[A-Z])\. |：| ?:\s(?![a-z])"
        rf"|(?<=\b[QA]) (?![a-z])|{_IS_DISTINCTIVE}(?: ?: | \d|{_SPEECH_BELOW}))",
    ),
    Layout(
        "a word and a delimiter that prose also has",
        rf"{_LEAD}(?P<speaker>(?![MD][rs]s?\. )\w++(?={_MARK}| ?: |{_WEAK_MARK})"
        rf"|{_CAPITALIZED_NAME}(?={_SPEECH_BELOW}|{_WEAK_MARK}"
        rf"|{_IS_DISTINCTIVE}[.,;]? .*[a-z]))",
        needs_majority=True,
    ),
    Layout(
        "any timestamp, a word and a colon",
        r"(?P<lead>)(?=.*[:.]\d).{0,40}?\d[:.]\d.{0,60}?\b(?P<speaker>\w++) ?:\s",
        needs_majority=True,
    ),
)
#: Captures the indentation and most of those labels with their delimiters, and skips prose quickly.
ANY_LABEL = re.compile(
    r"\n(?!\w(?![A-Z])[\w'-]*+(?:[,、。]|[.?!]\s*\n| [,.I]\W| [a-z']++.(?![A-Z][a-z])))"
    rf"{_LEAD}({_WORD}{_SURNAME}{{1,3}}+|[A-Z]{{2,24}} |Q |[A-Z]{{1,24}}\. "
    rf"|[\w'’-]{{1,24}}+(?:{_MARK}|{_WEAK_MARK}|\n))"
)
