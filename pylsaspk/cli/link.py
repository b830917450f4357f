"""The `link` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import pylsaspk
from pylsaspk.cli import options as shared
from pylsaspk.cli.enroll import Background, ConversationList, open_with_background, read_groups
from pylsaspk.cli.options import InputOptions, add_input_options, parse_options
from pylsaspk.cli.output import print_message
from pylsaspk.core.atomic_write import require_writable, write_atomically


@add_input_options
def link(
    *,
    data: shared.Data,
    background: Background = None,
    conversations: ConversationList = None,
    method: shared.MethodName = None,
    option: shared.MethodOptions = None,
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="Lines of `id person` for `enroll --enroll`, or a table if the suffix is "
            ".csv, .tsv or .parquet.",
        ),
    ] = Path("-"),
    as_json: shared.AsJson = False,
    workers: shared.Workers = None,
    layout: shared.Layout = None,
    input_options: InputOptions,
) -> None:
    """Cluster the anonymous speakers of many conversations by identity.

    Two speakers of one conversation are never linked. Utterances in --background are excluded.
    """
    from pylsaspk.files.lists import LINKED_SPEAKER_PREFIX
    from pylsaspk.files.table_writer import write_utt2spk
    from pylsaspk.models.conversations import validate_conversations

    corpus, background_source = open_with_background(
        data, background, method, option, layout, input_options, out
    )
    require_writable(out, sources=(conversations,))
    speakers = background_source.values() if isinstance(background_source, dict) else ()
    background_ids = {item.id for items in speakers for item in items if item.corpus is corpus}
    utterances = {
        id_: pylsaspk.Utterance(corpus, id_) for id_ in corpus.ids if id_ not in background_ids
    }
    id_to_conversation = read_groups(conversations, "conversations", input_options)
    validate_conversations(id_to_conversation, utterances.values())
    settings = parse_options(option)
    clusters = pylsaspk.link(
        utterances,
        background_source,
        corpus.conversations | id_to_conversation,
        method,
        workers=workers,
        **settings,
    )
    if as_json:
        with write_atomically(out) as file:
            file.write(f"{json.dumps(clusters)}\n".encode())
    else:
        write_utt2spk(out, {id_: f"{LINKED_SPEAKER_PREFIX}{k + 1}" for id_, k in clusters.items()})
    print_message(f"Linked {len(clusters):,} speakers into {len(set(clusters.values())):,} people")
