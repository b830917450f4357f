"""JSON and JSON Lines, read by one recursive walk that makes a table of each key path's objects."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pylsaspk.core.errors import InputError, format_names
from pylsaspk.files.options import CorpusOptions
from pylsaspk.files.transcripts.fields import COLUMN_HINT, Table, assign_roles, make_turns
from pylsaspk.files.transcripts.tracks import TURN_MARKER, NotATranscriptError, Turn, is_word_level

MAX_DEPTH = 64
_TOO_DEEP = f"nests JSON values more than {MAX_DEPTH} levels deep"
_N_BEST_KEYS = {"alternatives", "Alternatives", "nbest", "nBest", "NBest"}
_WHITESPACE = re.compile(r"\s*")

#: The keys that lead to a value. The elements of a list have the key "".
type KeyPath = tuple[str, ...]
#: JSON values, each with the row index of its parent object.
type Children = list[tuple[int, Any]]


def parse_json(text: str, options: CorpusOptions) -> tuple[list[Turn], str]:
    """Return the turns of the table that is the transcript, and its key path."""
    documents = list(_iter_documents(text))
    all_tables = list(_walk([(0, document) for document in documents], (), {}, options))
    _join_speakers_by_start([table for _, table in all_tables])
    tables = [(path, table) for path, table in all_tables if "text" in table]
    if not tables and re.search(r'\A\s*\[\s*\]|"(?:segments|results)": *\[\]', text):
        return [], ""
    # The same speech may be there as a whole text, as segments and as words, beside summaries.
    min_size = max((len("".join(table["text"].values())) for _, table in tables), default=0) / 3
    ranks = [_rank_table(table, min_size) for _, table in tables]
    best_rank = max(ranks, default=())
    best = [entry for entry, rank in zip(tables, ranks, strict=True) if rank == best_rank]
    path, table = best[0] if best else ((), {})
    if "speaker" not in table:
        speakers = {name for _, other in all_tables for name in other.get("speaker", {}).values()}
        if len(speakers) > 1 and not (table and options.text_column):
            raise NotATranscriptError(
                f"names the speakers {format_names(sorted(speakers))}, but not beside their text; "
                f'{COLUMN_HINT}, or save a list of {{"speaker": ..., "text": ...}}'
            )
        if not table or options.speaker_column:
            raise NotATranscriptError(f"has no objects with a text and a speaker; {COLUMN_HINT}")
    for other_path, other in best:
        if len(other_path) == len(path) and other.keys() == table.keys() and other != table:
            keys = format_names([".".join(path), ".".join(other_path)])
            raise NotATranscriptError(
                f"has different transcripts under {keys}; save them as one list"
            )
    turns = make_turns(table, options)
    # A top-level object `speakers` maps labels to names.
    if isinstance(documents[0], dict) and isinstance(names := documents[0].get("speakers"), dict):
        names = {label: name for label, name in names.items() if name and isinstance(name, str)}
        turns = [turn._replace(speaker=names.get(turn.speaker, turn.speaker)) for turn in turns]
    return turns, ".".join(filter(None, path))


def _iter_documents(text: str) -> Iterator[Any]:
    """Yield the one value of a JSON file, or each value of JSON Lines."""
    decoder, offset = json.JSONDecoder(), 0
    try:
        while (space := _WHITESPACE.match(text, offset)) and space.end() < len(text):
            document, offset = decoder.raw_decode(text, space.end())
            yield document
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"is not valid JSON ({error}); save it again") from None


def _walk(
    values: Children, path: KeyPath, parents: Table, options: CorpusOptions
) -> Iterator[tuple[KeyPath, Table]]:
    """Yield the table of the objects among `values`, and then the tables of their descendants."""
    if len(path) >= MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    objects, elements = [], []
    for parent, value in values:
        if type(value) is dict:
            for child in value.values():
                if type(child) is not dict or "text" not in child:
                    objects.append((parent, value))
                    break
            else:  # An object that maps ids to segments is a list of them.
                elements += [(parent, child) for child in value.values()]
        elif type(value) is list and not {dict, list}.isdisjoint(map(type, value)):
            if path[-1:] == ("channels",):  # The index in this list is the default channel.
                channels = (child if type(child) is dict else {"": child} for child in value)
                value = [{"channel": index} | child for index, child in enumerate(channels)]
            elements += [(parent, element) for element in value]
    if elements:
        yield from _walk(elements, (*path, ""), parents, options)
    if not objects:
        return
    inherited = {
        role: {row: column[parent] for row, (parent, _) in enumerate(objects) if parent in column}
        for role in ("speaker", "conversation", "channel")
        if (column := parents.get(role))
    }
    scalars, children = _split_columns([value for _, value in objects])
    yield path, (table := assign_roles(scalars, options, inherited))
    # The children of segments with several speakers only repeat them word by word.
    if "text" not in table or len(set(table.get("speaker", {}).values())) < 2:
        for key, column_values in children.items():
            yield from _walk(column_values, (*path, key), table, options)


def _split_columns(objects: list[dict[str, Any]]) -> tuple[Table, dict[str, Children]]:
    """Return the scalars and the containers of `objects` by key.

    The scalars include those of child objects, under keys such as ``author.name``.
    """
    scalars: Table = defaultdict(dict)
    containers: dict[str, Children] = defaultdict(list)
    for row, object_ in enumerate(objects):
        for key in _N_BEST_KEYS.intersection(object_):
            hypotheses = object_[key]  # The best one stands for the list.
            if type(hypotheses) is list and hypotheses and type(hypotheses[0]) is dict:
                object_ = object_ | {key: None} | hypotheses[0]
        for key, value in object_.items():
            if (value_type := type(value)) is str:
                scalars[key][row] = value.strip()
            elif value_type is float or value_type is int:
                if value or not key.endswith(("Tag", "_tag")):  # Google's tag 0 means unset.
                    scalars[key][row] = str(value)
            elif value_type is list and key == "text":  # Lines, or runs of formatted text.
                runs = (run.get("text") if type(run) is dict else run for run in value)
                scalars[key][row] = " ".join(run.strip() for run in runs if type(run) is str)
                containers[key].append((row, value))
            elif value_type is list or value_type is dict:
                containers[key].append((row, value))
                for name, scalar in value.items() if value_type is dict else ():
                    if type(scalar) in (str, int, float):
                        scalars[f"{key}.{name}"][row] = str(scalar).strip()
        if object_.get("speaker_turn_next") is True:
            scalars["text"][row] = f"{scalars['text'].get(row, '')} {TURN_MARKER}"
    return scalars, containers


def _join_speakers_by_start(tables: list[Table]) -> None:
    """Add the speakers that some services list apart from the text, by start time."""
    speakers_by_start = {
        table["start"][row]: speaker
        for table in tables
        if "text" not in table and "start" in table
        for row, speaker in table.get("speaker", {}).items()
        if row in table["start"]
    }
    for table in tables:
        starts = table.get("start", {})
        if "text" in table and starts and all(map(speakers_by_start.__contains__, starts.values())):
            speakers = {row: speakers_by_start[start] for row, start in starts.items()}
            table["speaker"] = speakers | table.get("speaker", {})


def _rank_table(table: Table, min_size: float) -> tuple[int, ...]:
    """Return a sort key that prefers complete text, then speakers, then timed segments."""
    speakers = table.get("speaker", {})
    texts = [text for row, text in table["text"].items() if row in speakers or not speakers]
    return (
        sum(map(len, texts)) >= min_size,
        min(2, len(set(speakers.values()))),
        len(set(table.get("channel", {}).values())) > 1,
        not is_word_level(texts),
        "start" in table,
        len(texts) > 1,
    )
