"""Synthetic evaluation protocols: directories with data/, enroll, background and trials."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pylsaspk.core.errors import InputError, format_names
from pylsaspk.demo import meetings, synthetic_audio
from pylsaspk.demo.synthetic_text import TextSpeaker

ENROLLED_SPEAKER_COUNT = 16
BACKGROUND_SPEAKER_COUNT = 30
ENROLLMENT_UTTERANCE_COUNT = 3
TEST_UTTERANCE_COUNT = 4
#: The file that lists the checksums of the files that the last run wrote.
_MANIFEST_NAME = "GENERATED"
_PROTOCOL_FILE_NAMES = ("enroll", "background", "trials", "models", "scores", "det.png")

#: Writes a new utterance of one speaker, given a path without a suffix.
type UtteranceWriter = Callable[[Path], object]


def _make_ids(prefix: str, speaker_count: int, utterance_count: int) -> dict[str, list[str]]:
    names = [f"{prefix}{number:02}" for number in range(1, speaker_count + 1)]
    return {name: [f"{name}_{k}" for k in range(1, utterance_count + 1)] for name in names}


_ENROLLED_IDS = _make_ids(
    "speaker", ENROLLED_SPEAKER_COUNT, ENROLLMENT_UTTERANCE_COUNT + TEST_UTTERANCE_COUNT
)
_BACKGROUND_IDS = _make_ids("other", BACKGROUND_SPEAKER_COUNT, ENROLLMENT_UTTERANCE_COUNT)
_ALL_IDS = _ENROLLED_IDS | _BACKGROUND_IDS


def write_demo(directory: Path) -> list[Path]:
    """Write the meetings and both protocols deterministically. Return the protocol directories."""
    meetings.write_meetings(directory)
    return [
        _write_protocol(directory / "text", _make_text_writer),
        _write_protocol(directory / "audio", _make_audio_writer),
    ]


@contextmanager
def protect_modified_files(directory: Path) -> Iterator[None]:
    """Check on entry that the demo overwrites no user data, and record its checksums on exit.

    Raises:
        InputError: If `directory` is not empty and has no manifest, or if a file that the demo
            writes differs from its checksum in the manifest.
    """
    manifest = directory / _MANIFEST_NAME
    if directory.exists() and any(directory.iterdir()) and not manifest.is_file():
        raise InputError(f"{directory} holds other files; choose a new directory with --out")
    directory.mkdir(parents=True, exist_ok=True)
    recorded_lines = manifest.read_text().splitlines() if manifest.exists() else []
    checksums = _compute_checksums(directory)
    if modified := [name for name, line in checksums.items() if line not in recorded_lines]:
        raise InputError(
            f"the demo would overwrite {format_names(modified)} in {directory}, which changed "
            "since it "
            "last ran; delete them, or choose a new directory with --out"
        )
    try:
        yield
    finally:
        header = "`pylsaspk demo` made these files. Nobody said any of it."
        manifest.write_text("\n".join([header, "", *_compute_checksums(directory).values(), ""]))


def _compute_checksums(directory: Path) -> dict[str, str]:
    """Return a line in `sha256sum` format for each of the demo's files that exists."""
    ids = [id_ for speaker_ids in _ALL_IDS.values() for id_ in speaker_ids]
    names = [
        f"{protocol}/{name}"
        for protocol, suffix in (("text", ".txt"), ("audio", ".wav"))
        for name in (*_PROTOCOL_FILE_NAMES, *(f"data/{id_}{suffix}" for id_ in ids))
    ]
    return {
        name: f"{hashlib.sha256((directory / name).read_bytes()).hexdigest()}  {name}"
        for name in (*names, *meetings.MEETING_FILES, *meetings.CALL_FILES)
        if (directory / name).is_file()
    }


def _make_text_writer(rng: np.random.Generator) -> UtteranceWriter:
    talker = TextSpeaker.draw_random(rng)
    return lambda path: path.with_suffix(".txt").write_text(talker.generate_text(rng))


def _make_audio_writer(rng: np.random.Generator) -> UtteranceWriter:
    import soundfile

    speaker = synthetic_audio.AudioSpeaker.draw_random(rng)
    return lambda path: soundfile.write(
        path.with_suffix(".wav"), speaker.synthesize_phrase(rng), synthetic_audio.SAMPLE_RATE
    )


def _write_protocol(
    directory: Path, make_writer: Callable[[np.random.Generator], UtteranceWriter]
) -> Path:
    rng = np.random.default_rng(0)
    (directory / "data").mkdir(parents=True, exist_ok=True)
    for ids in _ALL_IDS.values():
        write_utterance = make_writer(rng)
        for id_ in ids:
            write_utterance(directory / "data" / id_)
    lists = {
        "enroll": [
            [name, *ids[:ENROLLMENT_UTTERANCE_COUNT]] for name, ids in _ENROLLED_IDS.items()
        ],
        "background": [[name, *ids] for name, ids in _BACKGROUND_IDS.items()],
        "trials": [
            [model, id_, "target" if model == name else "nontarget"]
            for model in _ENROLLED_IDS
            for name, ids in _ENROLLED_IDS.items()
            for id_ in ids[ENROLLMENT_UTTERANCE_COUNT:]
        ],
    }
    for name, rows in lists.items():
        (directory / name).write_text("".join(" ".join(row) + "\n" for row in rows))
    return directory
