"""Removal of what a chat program adds to messages: recipients and notices."""

import re

from pylsaspk.files.transcripts.tracks import Turn

#: Attachments and edit marks, and all that follows iOS's left-to-right mark, in any language.
_NOTICE = (
    r"(?m)\u200e.*|<[^<>\d\n][^<>\n]{2,60}>$|\A\S+\.\w{2,4} \([^()\n]+\)$|\Anull\Z"
    r"|\A(?:Replying to|Reacted to|Removed an? \S+ reaction from) (?=.*(?:[\"“]|\.\.\.)).*"
    r"|\A(?:This message was deleted|You deleted this message|Missed (?:voice|video) call)\.?\Z"
)
#: A first line with a quotation that is truncated or followed by an emoji or a blank line.
_QUOTING_LINE = (
    r".{0,40}?[\"“„«「]\s?(.{1,60}?)(?:(?:\.\.\.|…)\s?[\"”“»」].{0,40}$"
    r"|\s?[\"”“»」](?:.{0,30}[\u2600-\u27bf\U0001f000-\U0001faff].{0,30}$|.{0,20}\n\s*\n))"
)
_QUOTE_PREFIX_LENGTH = 12
_COMMON_SEPARATORS = r"(?-i:para|an?|à|aan)"


def remove_recipients(messages: list[Turn]) -> list[Turn]:
    """Reduce labels of the form ``From SENDER to RECIPIENT``, in any language, to the sender."""
    labels = dict.fromkeys(message.speaker for message in messages)
    trimmed_labels = [re.sub(r"(?i) \(to .*\)$", "", label) for label in labels]
    senders = dict(zip(labels, _extract_senders(trimmed_labels), strict=True))
    return [Turn(message.text, senders[message.speaker]) for message in messages]


def _extract_senders(labels: list[str]) -> list[str]:
    rows = [label.split() or [""] for label in dict.fromkeys(labels)]
    # Most languages put a word for "from" first. Japanese may have only a word between the names.
    prefix = rows[0][0] if all(row[0] == rows[0][0] and row[1:] for row in rows) else ""
    # The word for "to" is inside every label and is not written like a name. It cannot be inferred
    # from one label, or if only direct messages name a recipient.
    inner_words = [row[1 + bool(prefix) : -1] for row in rows]
    separators = [
        word
        for word in inner_words[0]
        if rows[1:] and word.isalpha() and all(word in words for words in inner_words)
        if (
            not (word.istitle() and word[2:])
            if prefix
            else word == "to" or word.lower() == word.upper()
        )
    ]
    if prefix.lower() == "from":
        separators = ["to"]
    elif not separators and not prefix:
        return labels
    separator = next(iter(separators), _COMMON_SEPARATORS)
    splits = [re.split(rf"\s(?i:{separator})\s", label.removeprefix(prefix)) for label in labels]
    # Without any recipient, a shared first word means "from" only if full names follow it.
    has_full_names = rows[1:] and prefix.isalpha() and 2 * sum(len(r) > 2 for r in rows) > len(rows)
    is_sender_label = separators or has_full_names or any(parts[1:] for parts in splits)
    return [parts[0] for parts in splits] if is_sender_label else labels


def remove_notices(messages: list[Turn]) -> list[Turn]:
    """Remove notices, including a reply's or reaction's quotation of an earlier message."""
    result, prefixes = [], set()
    for message in messages:
        text = re.sub(_NOTICE, "", message.text).strip()
        quotation = re.match(_QUOTING_LINE, text, re.MULTILINE)
        if quotation and " ".join(quotation[1].split())[:_QUOTE_PREFIX_LENGTH] in prefixes:
            text = text[quotation.end() :].strip()
        prefixes.add(" ".join(text.split())[:_QUOTE_PREFIX_LENGTH])
        if text:
            result.append(message._replace(text=text))
    return result
