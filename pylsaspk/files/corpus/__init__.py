"""Opening a corpus of any supported format, and grouping its utterances by speaker."""

import re
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from pylsaspk.core.errors import InputError, format_count, format_names
from pylsaspk.files.arrays import PICKLE_HINT
from pylsaspk.files.corpus import archives, kaldi, scp, tables
from pylsaspk.files.corpus.base import Corpus as Corpus
from pylsaspk.files.corpus.base import Utterance as Utterance
from pylsaspk.files.corpus.base import format_example_ids, get_utt2spk_path, resolve_option_paths
from pylsaspk.files.corpus.directory import Directory, SingleFile
from pylsaspk.files.corpus.transcripts import TranscriptCorpus
from pylsaspk.files.error_context import get_suffix
from pylsaspk.files.lists import ListOptions, read_speakers
from pylsaspk.files.options import CorpusOptions as CorpusOptions
from pylsaspk.files.transcripts import SUFFIXES, UNSUPPORTED_FORMATS, read_tracks

_CLASSES_BY_SUFFIX: dict[str, type[Corpus]] = {
    **dict.fromkeys([*SUFFIXES, *UNSUPPORTED_FORMATS], TranscriptCorpus),
    ".ark": kaldi.Ark,
    ".npy": archives.Npy,
    ".npz": archives.Npz,
    ".parquet": tables.VectorTable,
    ".safetensors": archives.Safetensors,
    ".scp": scp.Scp,
}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
#: A Kaldi rspecifier such as `ark,s,cs:FILE`. The groups are the table type and its source.
_RSPECIFIER = re.compile(r"(?s)(?:[a-z]{1,3},)*(ark|scp)(?:,[a-z]{1,3})*:\s*(.*\S)\s*")


def open_corpus(path: str | PathLike[str], options: CorpusOptions | None = None) -> Corpus:
    """Open a directory or file of utterances, and index it by id.

    Audio, and the arrays of an `.npy`, `.npz` or ark, are read on demand. A transcript has one
    utterance for each speaker, with the id ``conversation_speaker``.

    Args:
        path: One of the following: a directory of transcripts, audio files, arrays or arks; a
            Kaldi data directory, table or rspecifier; a transcript; or an `.npy`, `.npz`,
            `.safetensors`, Parquet or CSV file of vectors.
        options: How to read the files. None means the defaults of `CorpusOptions`.

    Returns:
        The indexed corpus.

    Raises:
        InputError: If `path` does not exist, has an unsupported format, is corrupt or empty,
            repeats an id, or is a command and `options.allow_commands` is false.

    Examples:
        >>> from pathlib import Path
        >>> import pylsaspk
        >>> _ = Path("xvector.ark").write_text("ann-1 [ 1 0.5 ]\\nbo-1 [ 0 2 ]\\n")
        >>> corpus = pylsaspk.open_corpus("ark:xvector.ark")
        >>> corpus.ids
        ['ann-1', 'bo-1']
        >>> corpus.vectors(["bo-1"]).tolist()
        [[0.0, 2.0]]
    """
    options = resolve_option_paths(options or CorpusOptions())
    working_directory, name = options.working_folder or Path(), fspath(path)
    suffix = None
    if (match := _RSPECIFIER.fullmatch(name)) and not (working_directory / name).exists():
        table_type, source = match.groups()
        if source.endswith("|"):
            return (kaldi.Ark if table_type == "ark" else scp.Scp)(Path(name), options, source)
        suffix, name = f".{table_type}", "/dev/stdin" if source == "-" else source
    path = working_directory / name
    if not path.exists():
        raise InputError(f"{name} does not exist; expected a directory or file of utterances")
    if path.is_dir():
        if (table_path := kaldi.find_table(path, options)) is None:
            is_ark_directory = kaldi.is_ark_directory(path, options)
            return (kaldi.Ark if is_ark_directory else Directory)(path, options)
        path = table_path
    if not suffix and _is_kaldi_text(path):
        return kaldi.TextTable(path, options)
    suffix = suffix or get_suffix(path.name)
    if suffix in (".csv", ".tsv") and tables.detect_csv_layout(path, options):
        return tables.VectorTable(path, options)
    if suffix in _PICKLE_SUFFIXES:
        raise InputError(f"{name} is a pickle; {PICKLE_HINT}")
    if suffix not in _CLASSES_BY_SUFFIX:
        suffixes = ", ".join(
            suffix for suffix in _CLASSES_BY_SUFFIX if suffix not in UNSUPPORTED_FORMATS
        )
        raise InputError(
            f"{name} is not a corpus; expected a directory, a Kaldi `text` file or rspecifier, or "
            f"a file that ends in {suffixes}"
        )
    return _CLASSES_BY_SUFFIX[suffix](path, options)


def open_file(path: Path, options: CorpusOptions) -> Utterance:
    """Refer to one file, or to standard input for `-`, as an utterance read with `options`."""
    return Utterance(SingleFile(path, options), path.stem)


def load_background_speakers(
    corpus: Corpus, path: Path, options: ListOptions
) -> dict[str, list[Utterance]]:
    """Load background or cohort speakers from a list of ids in `corpus`, or from another corpus.

    If that other corpus has no speaker labels, each of its utterances is a speaker.
    """
    if not _is_corpus(path, corpus.options):
        return load_speakers(corpus, path, options)
    background = open_corpus(path, replace(corpus.options, ids=None, rttm=None, voice=None))
    if _find_utt2spk(background):
        return load_speakers(background, None, options)
    return _make_utterances(
        background, background.speakers or {id_: [id_] for id_ in background.ids}
    )


def load_speakers(
    corpus: Corpus, list_path: Path | None, options: ListOptions
) -> dict[str, list[Utterance]]:
    """Load each speaker's utterances from a list or, if it is None, from the corpus's labels."""
    if list_path is None:  # An `utt2spk` next to the data has the data's encoding.
        list_path = _find_utt2spk(corpus)
        options = replace(options, encoding=corpus.options.encoding)
    speakers = corpus.speakers if list_path is None else read_speakers(list_path, options)
    if speakers is None:
        raise InputError(
            f"{corpus.name} has no speaker labels; pass a list of speakers, or use a subdirectory "
            "for each speaker"
        )
    missing_ids = corpus.missing(id_ for ids in speakers.values() for id_ in ids)
    if missing_ids and list_path:
        paths = _resolve_paths(corpus, missing_ids, list_path.absolute().parent)
        speakers = {name: [paths.get(id_, id_) for id_ in ids] for name, ids in speakers.items()}
        missing_ids = [id_ for id_ in missing_ids if id_ not in paths]
    if missing_ids:
        raise InputError(
            f"{list_path} names {format_count(len(missing_ids), 'utterance')} that {corpus.name} "
            "lacks: "
            f"{format_names(missing_ids, 20)}; {format_example_ids(corpus)}; check the ids and the "
            "list's layout"
        )
    return _make_utterances(corpus, speakers)


def _resolve_paths(corpus: Corpus, ids: list[str], directory: Path) -> dict[str, str]:
    """Map the ids that are paths relative to `directory` to ids that `corpus` can read."""
    if isinstance(corpus, Directory):
        return {id_: path for id_ in ids if (path := corpus.resolve_path(id_, directory))}
    return {id_: path for id_ in ids if not corpus.missing([path := str(directory / id_)])}


def _make_utterances(corpus: Corpus, speakers: dict[str, list[str]]) -> dict[str, list[Utterance]]:
    return {name: [Utterance(corpus, id_) for id_ in ids] for name, ids in speakers.items()}


def _find_utt2spk(corpus: Corpus) -> Path | None:
    path = get_utt2spk_path(corpus)
    return path if path and path.is_file() else None


def _is_corpus(path: Path, options: CorpusOptions) -> bool:
    """Return whether `path` contains utterances, as opposed to a list of their ids."""
    suffix = get_suffix(path.name)
    if not path.is_file():
        return path.is_dir() or bool(_RSPECIFIER.fullmatch(str(path)))
    if suffix in (".csv", ".tsv"):
        return bool(tables.detect_csv_layout(path, options)) or _has_sentences(path, options)
    if suffix == ".parquet":
        return tables.has_vectors(path)
    return _is_kaldi_text(path) or (suffix in _CLASSES_BY_SUFFIX and suffix != ".txt")


def _is_kaldi_text(path: Path) -> bool:
    suffix, name = get_suffix(path.name), path.name.lower().removesuffix(".gz")
    is_named_text = name.removesuffix(suffix) == "text"
    return is_named_text and (suffix == ".txt" or suffix not in _CLASSES_BY_SUFFIX)


def _has_sentences(table_path: Path, options: CorpusOptions) -> bool:
    """Tell a transcript from a list. Both may have an `utterance` column, but ids have no space."""
    try:
        return any(" " in track.text for track in read_tracks(table_path, options))
    except InputError:
        return False
