"""Speaker labels in plain text. One layout applies to the whole text, by the rules in corpora.md.

The private functions take a text that starts with two line breaks, and a header's match starts at
the line break before it.
"""

import re
import textwrap
from collections import Counter, defaultdict
from functools import partial
from itertools import groupby

from pylsaspk.core.errors import InputError, format_names
from pylsaspk.files.transcripts import chat, layouts
from pylsaspk.files.transcripts.layouts import Layout
from pylsaspk.files.transcripts.tracks import Turn

type Headers = list[re.Match[str]]

PROSE = "prose"
MIN_COVERAGE = 2 / 3
MIN_TURN_COUNT = 8
MIN_UNKNOWN_COVERAGE = 1 / 20
MIN_UNKNOWN_TURN_COUNT = 4
MAX_TITLE_CHARACTERS = 100
MAX_SHORT_TURN_CHARACTERS = 200
_SAMPLE_CHARACTERS = 200


def is_name(label: str) -> bool:
    """Return whether `label` is written like a name: ``Ann de Vries (host)``, not ``I said``."""
    words = label.partition("(")[0].split()
    if not 1 <= len(words) <= 6 or not re.fullmatch(r"[\w+@~][^!?;。、，=]{0,59}", label):
        return False
    inner_words = [word for word in words[1:-1] if len(word) > len("della")]
    is_capitalized = not any(word.islower() for word in (words[0], words[-1], *inner_words))
    is_handle = len(words) == 1 and not label.replace("-", "").isalpha()
    return is_capitalized or is_handle or bool(re.fullmatch(layouts.NUMBERED_LABEL, label))


def parse_text(text: str, turn_pattern: str | None, is_cues: bool) -> tuple[list[Turn], str]:
    """Return a turn for each line and the layout's name, or no turns and `PROSE`.

    If `is_cues`, each line is a cue, and a label on the first one is enough for a layout to fit.
    """
    if turn_pattern is not None:
        # Inline flags such as (?i) must stay at the start.
        pattern = re.sub(r"(?s)\A(\(\?\w+\))?(.*)", r"\1\\n(?:\2)", turn_pattern)
        body = "\n".join(["\n", *text.splitlines()])
        if headers := list(re.finditer(pattern, body, re.MULTILINE)):
            return _split_turns(body, headers, None), "--turn-pattern"
        if not is_cues:
            raise InputError(f"has no line that starts with --turn-pattern {turn_pattern!r}")
    if not _may_have_headers(text):
        return [], PROSE
    text = textwrap.dedent("\n".join(map(str.rstrip, text.splitlines()))).strip("\n")
    text = "\n\n" + (text if text.isascii() else re.sub(layouts.DIRECTION_MARKS, "", text))
    body = "\n\n" + re.sub(layouts.METADATA, "", text).strip("\n")
    if re.match(layouts.NUMBERED_LABEL, body[2:]):  # Some services put all turns on one line.
        body = re.sub(rf"(?<=[^\W\d]|[.?!]) (?={layouts.NUMBERED_LABEL}: )", "\n", body)
    has_times = re.search(layouts.TIMESTAMP_HINT, body) or re.match(r"\W*\d", body)
    for layout in (*(layouts.TIMED if has_times else ()), *layouts.UNTIMED):
        headers = _find_headers(body, layout)
        if headers and _is_fitting(body, headers, layout, is_cues):
            return _split_turns(body, headers, layout), layout.name
    speech = re.sub(_get_timestamp_pattern(text), "", text) if has_times else text
    _reject_unknown_layout(speech)
    if speech == text:
        return [], PROSE
    return [Turn(line.strip()) for line in speech.split("\n")], "TIME text"


def _may_have_headers(text: str) -> bool:
    """Return False for most prose, from a few substring searches and two samples of its lines."""
    if ":" in text or "：" in text or "\t" in text:
        return True
    for bracket in "[(<":
        if bracket in text and (text[0] == bracket or f"\n{bracket}" in text):
            return True
    middle = max(_SAMPLE_CHARACTERS, text.rfind("\n", 0, len(text) // 2))
    sample = f"\n{text[:_SAMPLE_CHARACTERS]}{text[middle : middle + _SAMPLE_CHARACTERS]}"
    for indentation, label in layouts.ANY_LABEL.findall(sample):
        # A single word on its own line is usually a short answer, unless it is frequent.
        min_count = 2 if label[-1] != "\n" else max(2, text.count("\n") // 20)
        if text.count(label if indentation else f"\n{label}") >= min_count:
            return True
    return False


def _match_headers(text: str, pattern: str) -> Headers:
    """Return the matches of `pattern` at the starts of lines, except for headings."""
    matches = list(re.finditer(rf"\n{pattern}", text, re.MULTILINE))
    labels = {match["speaker"] for match in matches}
    headings = {label for label in labels if re.fullmatch(layouts.NOT_A_NAME, label)}
    return [match for match in matches if match["speaker"] not in headings]


def _find_headers(text: str, layout: Layout) -> Headers:
    """Return the headers whose labels are names or recur, or all if no block lacks a header."""
    headers = _match_headers(text, layout.pattern)
    counts = Counter(header["speaker"] for header in headers)
    names = {label for label, count in counts.items() if count > 2 or is_name(label)}
    if len(names) == len(counts) or (layout is layouts.DATED_CHAT and headers[1:]):
        return headers
    phrase_count = sum(counts[label] == 1 and " " in label for label in counts.keys() - names)
    is_plausible = layout.message_start or 2 * phrase_count < len(headers)
    if headers[1:] and is_plausible and _compute_coverage(text, headers, layout) >= 1:
        return headers
    return [header for header in headers if header["speaker"] in names]


def _compute_coverage(text: str, headers: Headers, layout: Layout) -> float:
    """Return the fraction of messages, lines or paragraphs with a header, from the first on."""
    body = text[headers[0].start() :]
    if layout.message_start:
        return len(headers) / len(re.findall(rf"\n{layout.message_start}", body))
    # A header that fills its line also covers the next one.
    line_count = sum(text.count("\n", header.start(), header.end() + 1) for header in headers)
    paragraph_count = 1 + sum(text[header.start() - 1] == "\n" for header in headers[1:])
    return max(
        line_count / len(re.findall(r"\n.", body)),
        paragraph_count / max(2, 1 + len(re.findall(r"\n\n.", body))),
    )


def _is_fitting(text: str, headers: Headers, layout: Layout, is_cues: bool) -> bool:
    """Return whether `headers` divide `text` into the turns of a conversation."""
    labels = [header["speaker"] for header in headers]
    counts, coverage = Counter(labels), _compute_coverage(text, headers, layout)
    is_dense, is_timed = coverage > MIN_COVERAGE, layout in layouts.TIMED
    is_recurring = 2 * sum(count for count in counts.values() if count > 1) >= len(labels)
    # A chat may start with system messages, which have no sender.
    first_message = layout.message_start and re.search(rf"\n{layout.message_start}", text)
    preamble_length = (first_message or headers[0]).start() - 1
    if preamble_length > max(MAX_TITLE_CHARACTERS, len(text) / (3 if is_dense else 10)):
        return False
    if is_timed and layout is not layouts.DATED_CHAT:  # Is only a part of the turns timed?
        untimed = Counter(h["speaker"] for h in _match_headers(text, layouts.UNTIMED_LABEL))
        if any(name in counts or count > 2 for name, count in untimed.items() if is_name(name)):
            return False
    if all(re.fullmatch(layouts.NUMBERED_LABEL, label) for label in counts):
        return True
    if layout.needs_majority:
        return is_dense and is_recurring
    is_short = len(text) <= MAX_SHORT_TURN_CHARACTERS * len(headers)
    is_exchange = coverage >= 1 and is_short and not preamble_length
    if (is_cues and not preamble_length) or (
        headers[1:] and is_dense and (is_timed or is_exchange)
    ):
        return True
    if len(headers) < MIN_TURN_COUNT and not is_timed and _continues_sentences(text, headers):
        return is_dense and is_short and is_recurring
    has_names = 2 * sum(counts[name] for name in filter(is_name, counts)) > len(labels)
    is_dialogue = has_names and len(list(groupby(labels))) > len(counts)
    return is_exchange or (is_recurring and (is_dense or is_dialogue or not preamble_length))


def _continues_sentences(text: str, headers: Headers) -> bool:
    """Return whether a punctuated text mostly continues in lower case after `headers`."""
    lowercase_count = sum(text[h.end() : h.end() + 2].strip()[:1].islower() for h in headers)
    return 2 * lowercase_count > len(headers) and text.endswith((".", "?", "!"))


def _reject_unknown_layout(text: str) -> None:
    """Raise InputError if a few names keep starting the lines of a text that no layout fits."""
    if text.isupper():  # Any word looks like a name, and removed punctuation leaves double spaces.
        text = re.sub(" +", " ", text)
    for layout in layouts.UNKNOWN:
        matches = _match_headers(text, layout.pattern)
        # The headers of one layout have the same markup, apart from indentation and numbers.
        matches_by_lead = defaultdict(list)
        for match in matches:
            matches_by_lead[re.sub(r"[\s\d]", "", match["lead"])].append(match)
        headers = max(matches_by_lead.values(), key=len, default=[])
        counts = Counter(header["speaker"] for header in headers)
        headers = [header for header in headers if counts[header["speaker"]] > 1]
        labels = [label for label, _ in groupby(header["speaker"] for header in headers)]
        if (
            len(labels) >= MIN_UNKNOWN_TURN_COUNT
            and 2 * len(headers) > len(matches)
            and 3 * (headers[-1].start() - headers[0].start()) > len(text)
            and _compute_coverage(text, headers, layout)
            > (MIN_COVERAGE if layout.needs_majority else MIN_UNKNOWN_COVERAGE)
        ):
            raise InputError(
                f"seems to have the speaker labels {format_names(dict.fromkeys(labels))} in an "
                "unknown layout; describe it with --turn-pattern REGEX, or pass --plain-text if "
                "the text has one speaker (in Python, read_item takes turn_pattern and plain_text)"
            )


def _get_timestamp_pattern(text: str) -> str:
    """Return the timestamps to remove. ``10:30`` is one only if it starts a third of the lines."""
    timestamp_count = len(re.findall(rf"\n{layouts.TIMESTAMP}", text))
    if 3 * timestamp_count < max(9, len(re.findall(r"\n.", text))):
        return layouts.EMBEDDED_TIMESTAMP
    return rf"{layouts.EMBEDDED_TIMESTAMP}|(?<=\n){layouts.TIMESTAMP}{layouts.GAP}"


def _split_turns(text: str, headers: Headers, layout: Layout | None) -> list[Turn]:
    """Return a turn for each line from the first header on."""
    ends = [*(header.start() for header in headers[1:]), len(text)]
    speeches = [text[header.end() : end] for header, end in zip(headers, ends, strict=True)]
    if 2 * len(re.findall(layouts.LINE_NUMBER, text)) > text.count("\n"):
        speeches = [re.sub(layouts.LINE_NUMBER, "\n", speech) for speech in speeches]
    if layout is layouts.DATED_CHAT:
        speeches = [re.sub(layouts.SYSTEM_MESSAGE, "", speech) for speech in speeches]
    elif re.search(layouts.TIMESTAMP_HINT, "\n".join(speeches)):
        speeches = list(map(partial(re.compile(_get_timestamp_pattern(text)).sub, ""), speeches))
    if layout in layouts.UNTIMED:  # A court record has both ``THE COURT:`` and ``Q.``.
        _reject_unknown_layout("\n" + "".join(s[s.find("\n") :] for s in speeches if "\n" in s))
    # Markdown around a label is not part of it.
    labels = [(header["speaker"] or "").strip("*•# " if layout else "") for header in headers]
    turns = list(map(Turn, map(str.strip, speeches), labels, strict=True))
    if layout in layouts.TIMED:
        turns = chat.remove_recipients(turns)
    if layout and layout.message_start:
        turns = chat.remove_notices(turns)
    return [Turn(line.strip(), turn.speaker) for turn in turns for line in turn.text.split("\n")]
