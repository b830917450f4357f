"""Fitting a background, and enrolling speakers against it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pylsaspk.backend.backend import Backend, InputSpec
from pylsaspk.backend.snapshot import Snapshot
from pylsaspk.backend.speaker_table import SpeakerTable
from pylsaspk.core.arrays import sample_evenly
from pylsaspk.core.errors import InputError, require_choice, warn_user
from pylsaspk.core.utterances import Kind, Recording, get_kind
from pylsaspk.decision.thresholds import warn_of_mismatch
from pylsaspk.files.audio import MAX_RATE, MIN_RATE
from pylsaspk.files.corpus import Utterance
from pylsaspk.methods.base import MethodConfig
from pylsaspk.methods.options import get_default_options, parse_options
from pylsaspk.methods.table import DEFAULT_METHODS, METHODS
from pylsaspk.models.changes import apply_change
from pylsaspk.models.conversations import Conversations
from pylsaspk.models.feature_pipeline import FeaturePipeline
from pylsaspk.models.manifest import (
    BackgroundSource,
    Manifest,
    SpeakerSources,
    name_speakers,
    validate_labels,
)
from pylsaspk.models.models import Models, load
from pylsaspk.models.utterance_selection import read_speakers
from pylsaspk.quality.measures import hash_strings

#: Speech has little energy above 8 kHz, so the default sample rate is no higher than this.
MAX_DEFAULT_RATE = 16_000
#: The numbers of speakers, and of utterances of each, that are stored of a streamed background.
STORED_SPEAKER_COUNT, STORED_UTTERANCE_COUNT = 1024, 8


def enroll(
    speakers: SpeakerSources,
    background: BackgroundSource | Models | os.PathLike[str] | None = None,
    method: str | MethodConfig | None = None,
    *,
    people: Mapping[str, str] | None = None,
    conversations: Conversations | None = None,
    workers: int | None = None,
    **options: object,
) -> Models:
    """Build a model of each speaker from their utterances.

    Args:
        speakers: Each name with its utterances, as ``{"ann": [item, item], "bo": [item]}``.
        background: Other speakers in the same form; unlabelled utterances, as a list or a corpus;
            or the result of `fit_background` or its file. By default the enrolled speakers serve
            as the background.
        method: A method's name, a `Method`, a `Cohort` or a `SumRule`. The default is "idiolect"
            for text and "passphrase" for audio. Embeddings in memory need "vectors" or "plda".
        people: A map from model name to speaker id, for a person with several models, as
            ``{"ann_open": "ann", "ann_close": "ann"}``. Trials between such models are not
            impostor trials. It may name background speakers too.
        conversations: A map from an utterance's corpus id, path or text to its conversation id.
            Trials within one conversation do not set thresholds. By default a corpus of transcripts
            supplies the conversations that it names.
        workers: The number of threads, or None for one per core.
        options: The method's options, and ``rate``, the sample rate in Hz to analyze audio at.

    Returns:
        The enrolled speakers.

    Raises:
        InputError: If an utterance cannot be read or does not suit the method, if a speaker has
            only empty utterances, or if an option is invalid.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> speakers = {"ann": [np.array([1.0, 0.0])], "bo": [np.array([0.0, 1.0])]}
        >>> pylsaspk.enroll(speakers, method="vectors")
        <Models: vectors, 2 speakers ('ann', 'bo')>
    """
    snapshot = build_snapshot(speakers, background, method, workers, options, people, conversations)
    warn_of_mismatch(snapshot, snapshot.enrolled.speakers.names)
    return Models(snapshot)


def fit_background(
    background: BackgroundSource,
    method: str | MethodConfig | None = None,
    *,
    people: Mapping[str, str] | None = None,
    conversations: Conversations | None = None,
    workers: int | None = None,
    **options: object,
) -> Models:
    """Fit a method on a background once, for any number of calls to `enroll`.

    Args:
        background: Named speakers as in `enroll`, or unlabelled utterances as a list or a corpus.
        method: As in `enroll`.
        people: A map from background name to speaker id, as in `enroll`.
        conversations: The conversation id of each utterance, as in `enroll`.
        workers: The number of threads, or None for one per core.
        options: The method's options, and ``rate``, the sample rate in Hz to analyze audio at.

    Returns:
        Models without speakers, which can be saved.

    Raises:
        InputError: If an utterance cannot be read or does not suit the method, or if an option is
            invalid.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> background = pylsaspk.fit_background(list(np.eye(3)), "vectors")
        >>> pylsaspk.enroll({"ann": [np.array([1.0, 2.0, 4.0])]}, background).names
        ('ann',)
    """
    return Models(build_snapshot(None, background, method, workers, options, people, conversations))


def build_snapshot(
    speakers: SpeakerSources | None,
    background: BackgroundSource | Models | os.PathLike[str] | None,
    method: str | MethodConfig | None,
    workers: int | None,
    options: dict[str, Any],
    people: Mapping[str, str] | None = None,
    conversations: Conversations | None = None,
    is_linking: bool = False,
) -> Snapshot:
    """Implement `enroll`.

    If `is_linking`, speakers with only empty items are dropped, and the method is the result of its
    `adapt_for_linking`. A fitted background is refitted if that changes the method.
    """
    if speakers is not None and isinstance(background, Models | os.PathLike | str):
        models = background if isinstance(background, Models) else load(background)
        if options or method not in (None, models.method):
            raise InputError(
                f"that background was fitted for {models.method}, and its options are fixed; give "
                "the method and options when you fit it"
            )
        manifest = Manifest.from_sources(
            speakers, models.kind == Kind.VECTOR, people, conversations
        )
        validate_labels(manifest)
        enrolled = read_speakers(manifest, models.pipeline, workers, not is_linking)
        snapshot = models.as_background().snapshot
        config = snapshot.backend.config
        if is_linking and (config := config.adapt_for_linking()) is not snapshot.backend.config:
            snapshot = Snapshot(
                replace(snapshot.backend, config=config, state=None), SpeakerTable()
            )
        return apply_change(snapshot, workers, enrolled)
    takes_vectors = method is not None and Kind.VECTOR in get_input_kinds(method)
    sources = [] if speakers is None else [speakers]
    if background is not None and ((named := name_speakers(background)) or not sources):  # type: ignore[arg-type]
        sources.append(named)
    manifests = [
        Manifest.from_sources(s, takes_vectors, people, conversations) for s in sources or [{}]
    ]
    validate_labels(*manifests)
    spec = _infer_input_spec(manifests, takes_vectors, options)
    name, shown_options, config = _resolve_method(method or DEFAULT_METHODS[spec.kind], options)
    if spec.kind not in config.front_end.kinds:
        raise InputError(
            f"{name} takes {' or '.join(sorted(config.front_end.kinds))}, but "
            f"{manifests[0].get_label(0)} is {spec.kind}; try {DEFAULT_METHODS[spec.kind]}"
        )
    pipeline = FeaturePipeline(spec, config.front_end)
    config = config.adapt_for_linking() if is_linking else config
    make_backend = partial(Backend, name, shown_options, config, spec)
    added = (
        None
        if speakers is None
        else read_speakers(manifests.pop(0), pipeline, workers, not is_linking)
    )
    if added is not None and not manifests:
        return apply_change(Snapshot(make_backend(added, True), SpeakerTable()), workers, added)
    (manifest,), iter_chunks, name_digests = manifests, None, None
    if config.streams_background and len(manifest.sources) > (
        size := STORED_SPEAKER_COUNT * STORED_UTTERANCE_COUNT
    ):
        iter_chunks = partial(manifest.iter_chunks, pipeline, size, workers)
        name_digests = np.unique(hash_strings(manifest.names))
        indices = sample_evenly(len(manifest.names), STORED_SPEAKER_COUNT)
        manifest = manifest.take(indices, STORED_UTTERANCE_COUNT)
    others = read_speakers(manifest, pipeline, workers, is_enrollment=False)
    others = others.take(others.argsort_by_digest())
    backend = make_backend(others, False, streamed_name_digests=name_digests)
    return apply_change(Snapshot(backend, SpeakerTable()), workers, added, (), iter_chunks)


def build_method(name: str, options: Mapping[str, Any]) -> MethodConfig:
    return _resolve_method(name, options)[2]


def get_input_kinds(method: str | MethodConfig | None) -> tuple[Kind, ...]:
    """Return the kinds of utterance that `method` takes, or every kind for None."""
    config = build_method(method, {}) if isinstance(method, str) else method
    return tuple(kind for kind in Kind if config is None or kind in config.front_end.kinds)


def _resolve_method(
    method: str | MethodConfig, options: Mapping[str, Any]
) -> tuple[str, dict[str, Any], MethodConfig]:
    """Return the method's name, its options for display, and its configuration."""
    if isinstance(method, MethodConfig):
        if options:
            raise InputError(f"the options {list(options)} require a method name, not an object")
        return type(method).__name__, {}, method
    require_choice("method", method, METHODS)
    values = parse_options(method, METHODS[method], options)
    shown = {
        name: _format_option(v)
        for name, v in (get_default_options(METHODS[method]) | values).items()
    }
    return method, shown, METHODS[method](**values)


def _format_option(value: object) -> object:
    """Return an option as plain data. Arrays may be personal data, so only their type is shown."""
    if isinstance(value, str | int | float | tuple | None):
        return value
    return str(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"


def _infer_input_spec(
    manifests: list[Manifest], takes_vectors: bool, options: dict[str, Any]
) -> InputSpec:
    """Infer the input form from a sample of the items. This takes ``rate`` out of `options`."""
    previews = [manifest.preview_items() for manifest in manifests]
    index, item = next(iter(previews[0].items()))
    kind, label = get_kind(item), manifests[0].get_label(index)
    is_from_file = isinstance(manifests[0].sources[index], Utterance | os.PathLike)
    # A 1-D array in memory is as likely to be samples without their rate.
    if kind == Kind.VECTOR and not is_from_file and not takes_vectors:
        raise InputError(
            f"{label} is a 1-D array; pass audio as (samples, rate), and embeddings with "
            'method="vectors"'
        )
    if kind == Kind.AUDIO:
        rates = [[x.rate for x in items.values() if isinstance(x, Recording)] for items in previews]
        # The 10th percentile, so that a few narrowband recordings do not lower the rate of all.
        max_rate = min(sorted(values)[len(values) // 10] for values in rates if values)
        rate = options.pop("rate", None) or min(max_rate, MAX_DEFAULT_RATE)
        if not str(rate).isdecimal() or not MIN_RATE <= int(rate) <= min(max_rate, MAX_RATE):
            raise InputError(
                f"rate must be from {MIN_RATE} Hz to the recordings' {max_rate} Hz, got {rate!r}"
            )
        return InputSpec(kind, rate=int(rate))
    if not isinstance(item, np.ndarray):
        return InputSpec(kind)
    if kind == Kind.FEATURES and item.shape[1] <= 2 and len(item) >= 2000:
        warn_user(
            f"{label} has shape {item.shape} and is taken as (frames, features); if it is audio, "
            "pass it as (samples, rate)"
        )
    dtypes = {getattr(x, "dtype", None) for items in previews for x in items.values()}
    dtype = "float32" if dtypes == {np.dtype(np.float32)} else "float64"
    return InputSpec(kind, dimension=item.shape[-1], dtype=dtype)
