"""The column names of transcript and embedding tables, which also apply to JSON keys."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from pylsaspk.files.options import CorpusOptions

#: The known names of each role in order of precedence, as `_normalize_name` returns them.
_NAMES_BY_ROLE = {
    "id": "id ids uttid uttids utt utts utteranceid utterance key keys name names path paths file "
    "files filename filenames",
    "text": "text transcript transcription sentence content utterance body displaytext display "
    "punctuatedword word words lexical",
    "speaker": "speakerdisplayname speaker speakername speakerlabel speakerid speakertag spkr spk "
    "speakerindex talker participant participantname participantid participantrole",
    "conversation": "conversation conversationid sessionid meetingid recordingid",
    "channel": "channel channeltag channellabel channelindex",
    "start": "start starttime startms startoffset offset offsetmilliseconds offsetsfrom timestamp "
    "timestamps",
    "end": "end endtime endms endoffset offsetsto stop",
    # These are too general to stand alone: a sender needs a text, and a message a speaker.
    "sender": "sendername sender authorname author username user from",
    "message": "message value",
}
_PUNCTUATION = re.compile(r"[\W_]+")


def find_columns(header: Iterable[str], options: CorpusOptions) -> dict[str, list[str]]:
    """Return the names in `header` by role, best first. `options` overrides the known names."""
    spellings = defaultdict(list)
    for name in header:
        spellings[_normalize_name(name)].append(name)
    columns = {}
    for role, known_names in _NAMES_BY_ROLE.items():
        requested_name = getattr(options, f"{role}_column", None)
        candidates = [_normalize_name(requested_name)] if requested_name else known_names.split()
        if matches := list(filter(spellings.__contains__, candidates)):
            columns[role] = [name for match in matches for name in spellings[match]]
    return columns


def find_column(role: str, header: Sequence[str], options: CorpusOptions) -> int | None:
    """Return the index in `header` of the best column for `role`, if there is one."""
    names = find_columns(header, options).get(role)
    return header.index(names[0]) if names else None


def has_text_columns(roles: Iterable[str], options: CorpusOptions) -> bool:
    """Return whether `roles` include the text and each column that `options` names."""
    requested = [role for role in ("speaker", "conversation") if getattr(options, f"{role}_column")]
    return {"text", *requested}.issubset(roles)


def _normalize_name(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold()
