"""`Models`, the public interface to enrolled speakers."""

import io
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.typing import ArrayLike

from pylsaspk.backend.normalization import NormalizedScorer
from pylsaspk.backend.snapshot import DevelopmentScores, Snapshot
from pylsaspk.backend.speaker_table import EnrolledSpeakers, SpeakerTable
from pylsaspk.core.arrays import Floats, are_index_vectors, validate_pairs
from pylsaspk.core.atomic_write import is_stream, write_atomically
from pylsaspk.core.batch import Batch, compute_fingerprint, flatten
from pylsaspk.core.errors import InputError, format_names, suppress_warnings, warn_user
from pylsaspk.core.locks import lock_output
from pylsaspk.core.speakers import NOT_IN_BACKGROUND, SpeakerSet
from pylsaspk.core.utterances import Kind
from pylsaspk.decision import thresholds
from pylsaspk.decision.results import Decision, Match
from pylsaspk.evaluation.roc import validate_trials
from pylsaspk.files.sources import Source, describe_source
from pylsaspk.methods.audio.alignment import AlignmentExplanation
from pylsaspk.methods.cohort import Cohort, Norm
from pylsaspk.methods.text.explanations import TextExplanation
from pylsaspk.models import modelfile
from pylsaspk.models.changes import apply_change, find_background_indices
from pylsaspk.models.conversations import Conversations
from pylsaspk.models.feature_pipeline import FeaturePipeline
from pylsaspk.models.manifest import (
    BackgroundSource,
    Manifest,
    SpeakerSources,
    name_speakers,
    validate_labels,
)
from pylsaspk.models.serialization import encode_snapshot
from pylsaspk.models.trial_measures import TrialMeasure, measure_tests, validate_measures
from pylsaspk.models.utterance_selection import drop_utterances, read_speakers
from pylsaspk.quality.gate import get_unscorable_reason
from pylsaspk.quality.measures import hash_vectors

_FIRST_ROW = np.zeros(1, np.int64)


class Models:
    """Speakers enrolled against one background. `enroll` and `load` create them.

    A test must be of the kind that was enrolled. A score is higher for a likelier match, and -inf
    for an unscorable trial. Any number of threads may read and change one object at once: each call
    sees the speakers as they were before or after a change, and a failed change has no effect.

    Examples:
        >>> import numpy as np
        >>> import pylsaspk
        >>> rng = np.random.default_rng(0)
        >>> vectors = rng.normal(size=(20, 1, 32)) + rng.normal(0, 0.3, (20, 4, 32))
        >>> speakers = {f"user{k:02}": list(vectors[k, :3]) for k in range(20)}
        >>> models = pylsaspk.enroll(speakers, method="vectors")
        >>> tests = list(vectors[:, 3])
        >>> len(models), "user07" in models
        (20, True)

        The examples of the methods continue from this one.
    """

    def __init__(
        self, snapshot: Snapshot, file_checksums: Mapping[Path, str] | None = None
    ) -> None:
        #: Readers take this once. Changes replace it, and never modify it.
        self.snapshot = snapshot
        self.pipeline = FeaturePipeline(
            snapshot.backend.input_spec, snapshot.backend.config.front_end
        )
        #: The checksum of each file, as these models last loaded or saved it.
        self._file_checksums = dict(file_checksums or {})
        #: By process id, since a fork would inherit a lock that another thread holds.
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Models, (self.snapshot, self._file_checksums)

    def __len__(self) -> int:
        return len(self.snapshot.table)

    def __contains__(self, name: object) -> bool:
        return name in self.snapshot.table

    def __repr__(self) -> str:
        names = self.names
        return f"<Models: {self.method}, {len(names)} speakers ({format_names(names)})>"

    @property
    def names(self) -> tuple[str, ...]:
        """The enrolled speakers, in the order in which `score_pairs` indexes them."""
        return _get_names(self.snapshot)

    @property
    def enrolment_ids(self) -> dict[str, tuple[str, ...]]:
        """The corpus ids, paths or content hashes of each speaker's utterances, sorted."""
        return {
            name: tuple(sorted(ids)) if len(ids) > 1 else ids
            for speakers in (segment.speakers for segment in self.snapshot.table.segments)
            for name, ids in zip(speakers.names, speakers.utterance_ids, strict=True)
        }

    @property
    def method(self) -> str:
        """The method's name."""
        return self.snapshot.backend.method_name

    @property
    def kind(self) -> Kind:
        """The kind of utterance that these models take: text, audio, features or vector."""
        return self.pipeline.spec.kind

    @property
    def fingerprint(self) -> str:
        """A checksum of everything that the scores and decisions depend on."""
        return compute_fingerprint(encode_snapshot(self.snapshot))

    def score(self, name: str, item: Source) -> float:
        """Score one test against one speaker.

        Args:
            name: An enrolled speaker.
            item: The test utterance.

        Returns:
            The score, which is -inf if the trial is unscorable.

        Raises:
            InputError: If `name` is not enrolled, or `item` is unreadable or of another kind.

        Examples:
            >>> models.score("user00", tests[0]) > models.score("user01", tests[0])
            True
        """
        snapshot = self.snapshot
        # Building the batches of the general path takes several times as long as one cosine.
        if (row := self.pipeline.get_valid_row(item)) is not None:
            enrolled, index = snapshot.table.locate_speaker(name)
            score = snapshot.backend.scorer.score_vector(enrolled.models, index, row)
            if score is not None:
                _warn_if_enrolled(enrolled.speakers, index, item, hash_vectors(row).item())
                return score
        return self._score_trial(snapshot, name, item)[3]

    def verify(
        self, name: str, item: Source, *, far: float = 0.01, threshold: float | None = None
    ) -> Decision:
        """Accept or reject the claim that a test is by a speaker.

        Args:
            name: The claimed speaker.
            item: The test utterance.
            far: The false-accept rate, between 0 and 1, that sets the threshold.
            threshold: The lowest score to accept, in place of `far`.

        Returns:
            The decision, which is true if the claim is accepted.

        Raises:
            InputError: If there are too few impostor trials for `far`, or as in `score`.

        Examples:
            >>> bool(models.verify("user00", tests[0])), bool(models.verify("user01", tests[0]))
            (True, False)
        """
        if threshold is not None and math.isnan(threshold):
            raise InputError("threshold must be a number, got NaN")
        snapshot = self.snapshot
        trial = self._score_trial(snapshot, name, item)
        return thresholds.decide_claim(snapshot, *trial, far, threshold)

    def identify(self, item: Source, top: int | None = 5, far: float | None = None) -> list[Match]:
        """Rank the enrolled speakers for one test.

        Args:
            item: The test utterance.
            top: The maximum number of speakers to return, or None for all.
            far: If given, the fraction of unenrolled speakers who may be given any name. Speakers
                below the resulting threshold are left out, so an empty list means "none of these".

        Returns:
            The speakers with their scores, best first, without unscorable trials.

        Raises:
            InputError: If nobody is enrolled, if `top` is below 1, or as in `verify`.

        Examples:
            >>> [match.name for match in models.identify(tests[7], far=0.05)]
            ['user07']
        """
        snapshot = self.snapshot
        if top is not None and top < 1:
            raise InputError(f"top must be at least 1, got {top}")
        if not len(snapshot.table):
            raise InputError("these models are a background without speakers; enrol some")
        enrolled, test = snapshot.enrolled, self._prepare_test(snapshot, item)
        indices, scores = snapshot.rank_speakers(test, top or len(enrolled))
        if not len(indices):
            cause = get_unscorable_reason(self.kind, enrolled.statistics, test["quality"], 0)
            warn_user(f"{describe_source(item)} is unscorable, as {cause}")
        if far is not None:
            is_accepted = thresholds.accept_candidates(snapshot, indices, test, scores, far)
            indices, scores = indices[is_accepted], scores[is_accepted]
        names = enrolled.speakers.names
        return [Match(names[k], s) for k, s in zip(indices.tolist(), scores.tolist(), strict=True)]

    def llr(self, name: str, item: Source) -> float:
        """Compute the log likelihood ratio of one trial, with no development key.

        Args:
            name: An enrolled speaker.
            item: The test utterance.

        Returns:
            The natural log of how much likelier the score is for `name` than for an impostor. It
            tends to 0 as the test gets shorter or noisier.

        Raises:
            InputError: If there are too few speakers or utterances to calibrate, or as in `score`.

        Examples:
            >>> models.llr("user00", tests[0]) > 0 > models.llr("user01", tests[0])
            True
        """
        snapshot = self.snapshot
        enrolled, index, test, score = self._score_trial(snapshot, name, item)
        trial = np.array([index]), np.array([0]), np.array([score])
        return float(thresholds.compute_llrs(snapshot, enrolled, test, *trial, 1)[0])

    def threshold(self, far: float, name: str | None = None) -> float:
        """Return the threshold for a test like the enrollment utterances.

        `verify` adjusts this value to each test.

        Args:
            far: The false-accept rate, between 0 and 1.
            name: An enrolled speaker. By default the result is the mean over the speakers.

        Returns:
            The threshold, which is infinite on a domain mismatch with the background.

        Raises:
            InputError: If `name` is not enrolled, or there are too few impostor trials for `far`.

        Examples:
            >>> models.threshold(0.01) > models.threshold(0.1)
            True
        """
        snapshot = self.snapshot
        if name is None:
            return thresholds.compute_mean_threshold(snapshot, far)
        enrolled, index = snapshot.table.locate_speaker(name)
        return float(thresholds.compute_thresholds(snapshot, enrolled, far, np.array([index]))[0])

    def calibrate(self, scores: ArrayLike, is_target: ArrayLike) -> None:
        """Take thresholds from development trials, until the method is refitted.

        Args:
            scores: Scores by these models, of shape (trials,).
            is_target: Boolean labels of shape (trials,).

        Raises:
            InputError: If the arrays do not match, or no impostor trial has a finite score.

        Examples:
            >>> import copy
            >>> calibrated = copy.copy(models)
            >>> calibrated.calibrate(np.linspace(0, 1, 101), np.arange(101) == 100)
            >>> round(calibrated.threshold(0.1), 1)
            0.9
        """
        values, labels = validate_trials(scores, is_target)
        if not len(impostor_scores := values[~labels & (values > -np.inf)]):
            raise InputError("no impostor trial of that key has a score; give trials that have one")
        development_scores = DevelopmentScores(np.sort(impostor_scores).astype(np.float64))
        self._change(lambda snapshot: replace(snapshot, development_scores=development_scores))

    def explain(self, name: str, item: Source) -> TextExplanation | AlignmentExplanation:
        """Show what contributes to the score of one trial.

        Args:
            name: An enrolled speaker.
            item: The test utterance.

        Returns:
            For text, the n-grams with the most weight. For a passphrase, the alignment.

        Raises:
            InputError: If the method has no explanation, or as in `score`.

        Examples:
            >>> texts = {"ann": ["well I guess so\\n" * 9], "bo": ["yes of course\\n" * 9]}
            >>> text_models = pylsaspk.enroll(texts, method="bigram")
            >>> "I guess".lower() in str(text_models.explain("ann", "well I guess not"))
            True
        """
        snapshot = self.snapshot
        enrolled, index = snapshot.table.locate_speaker(name)
        model, test = (
            enrolled.models.take(np.array([index])),
            self.pipeline.read_item(item, describe_source(item)),
        )
        return cast(
            TextExplanation | AlignmentExplanation, snapshot.backend.scorer.explain(model, test)
        )

    def prepare(
        self, items: Sequence[Source], workers: int | None = None, *, llr: bool = False
    ) -> Batch:
        """Do the work that each test needs only once, for `score_pairs` or `llr_pairs`.

        Args:
            items: The test utterances.
            workers: The number of threads, or None for one per core.
            llr: Whether to prepare for `llr_pairs` too.

        Returns:
            One row for each test. The rows are valid until the method is refitted.

        Raises:
            InputError: If `items` is empty, or one is unreadable or of another kind.

        Examples:
            >>> len(models.prepare(tests))
            20
        """
        prepared, errors_by_index = self.prepare_usable(items, workers, llr=llr)
        if errors_by_index:
            raise InputError(next(iter(errors_by_index.values())))
        return prepared

    def prepare_usable(
        self,
        items: Sequence[Source],
        workers: int | None = None,
        *,
        llr: bool = False,
        quality: Sequence[TrialMeasure] = (),
    ) -> tuple[Batch, dict[int, str]]:
        """Prepare the tests that can be read, and report the others.

        Args:
            items: The test utterances.
            workers: The number of threads, or None for one per core.
            llr: Whether to prepare for `llr_pairs` too.
            quality: The quality measures to add as the column ``measures``, of shape
                (tests, measures).

        Returns:
            One row for each usable test, and the error message of each other test by its index.

        Raises:
            InputError: If `items` is empty, or the tests do not have a measure of `quality`.

        Examples:
            >>> prepared, errors = models.prepare_usable([tests[0], "a text"])
            >>> len(prepared), list(errors)
            (1, [1])
        """
        snapshot = self.snapshot
        if isinstance(items, str) or not len(items):
            raise InputError("items must be a list of one or more items")
        validate_measures(snapshot, quality)
        features, measured, errors_by_index = self.pipeline.extract(items, workers)
        if not len(measured):
            return Batch(quality=measured), errors_by_index
        tests = snapshot.prepare_tests(features, measured, workers)
        if isinstance(items, np.ndarray) and any(
            map(partial(np.may_share_memory, items), flatten(tests)[1])
        ):
            tests = tests.take(np.arange(len(tests)))  # The caller may reuse its array.
        tags = {"backend_fingerprint": _shorten_fingerprint(snapshot.backend.fingerprint)}
        if llr:
            tags["cohort_fingerprint"] = _get_cohort_fingerprint(snapshot, workers)
            tests = thresholds.add_cohort_statistics(snapshot, tests, workers)
        columns = {name: np.full(len(tests), tag) for name, tag in tags.items()}
        if quality:
            columns["measures"] = measure_tests(features, tests, quality)
        return Batch(**tests.columns, **columns), errors_by_index

    def score_pairs(
        self, prepared: Batch, i: ArrayLike, j: ArrayLike, workers: int | None = None
    ) -> Floats:
        """Score speaker ``names[i[k]]`` against prepared test ``j[k]``, for each trial ``k``.

        Args:
            prepared: The result of `prepare`.
            i: Speaker indices of shape (trials,).
            j: Test indices of shape (trials,).
            workers: The number of threads, or None for one per core.

        Returns:
            Scores of shape (trials,).

        Raises:
            InputError: If an index is out of range, or `prepared` is from another fit.

        Examples:
            >>> scores = models.score_pairs(models.prepare(tests), [0, 1], [0, 0])
            >>> float(scores[0]) == models.score("user00", tests[0])
            True
        """
        return _score_pairs(self.snapshot, prepared, i, j, workers)

    def llr_pairs(
        self, prepared: Batch, i: ArrayLike, j: ArrayLike, workers: int | None = None
    ) -> Floats:
        """Compute the log likelihood ratios of listed trials, as `llr` does for one.

        Args:
            prepared: The result of `prepare` with ``llr=True``, since the speakers last changed.
            i: Speaker indices of shape (trials,).
            j: Test indices of shape (trials,).
            workers: The number of threads, or None for one per core.

        Returns:
            Natural-log likelihood ratios of shape (trials,).

        Raises:
            InputError: If an index is out of range, or `prepared` is not valid for these speakers.

        Examples:
            >>> llrs = models.llr_pairs(models.prepare(tests, llr=True), [0, 1], [0, 0])
            >>> (llrs > 0).tolist()
            [True, False]
        """
        snapshot = self.snapshot
        tags = prepared.columns.get("cohort_fingerprint")
        if tags is None or (tags != _get_cohort_fingerprint(snapshot, workers)).any():
            raise InputError("prepare the tests with llr=True, after any change to the speakers")
        rows, columns = validate_pairs(i, j, len(snapshot.table), len(prepared))
        if not len(scores := _score_pairs(snapshot, prepared, rows, columns, workers)):
            return scores
        return thresholds.compute_llrs(
            snapshot, snapshot.enrolled, prepared, rows, columns, scores, workers
        )

    def normalised(
        self,
        norm: Norm,
        top: int | None = None,
        cohort: BackgroundSource | None = None,
        workers: int | None = None,
    ) -> Models:
        """Return a copy whose scores are normalized against a cohort.

        The scores are on a new scale, so the copy has no development key from `calibrate`.

        Args:
            norm: Z-norm, T-norm, S-norm or adaptive S-norm.
            top: The number of highest cohort scores that each side uses. The default is 300 for
                "as", and otherwise all.
            cohort: Speakers or utterances, as for the background of `enroll`. By default the
                stored background.
            workers: The number of threads, or None for one per core.

        Returns:
            New models. These stay as they are.

        Raises:
            InputError: If `norm` or `top` is invalid, or a cohort utterance is unreadable.

        Examples:
            >>> models.normalised("s").score("user00", tests[0]) > 3
            True
        """
        snapshot, members = self.snapshot, None
        config = Cohort(snapshot.backend.config, norm, top)
        if cohort is not None:
            manifest = self._build_manifest(name_speakers(cohort))
            members = read_speakers(manifest, self.pipeline, workers, is_enrollment=False)
        backend, segments = snapshot.backend.add_normalization(config, members, workers), []
        if len(snapshot.table):
            enrolled, scorer = snapshot.enrolled, cast(NormalizedScorer, backend.scorer)
            indices = np.full(len(enrolled), NOT_IN_BACKGROUND)
            if members is None:
                indices = backend.background.find_speaker_indices(enrolled.speakers)
            else:
                find_background_indices(enrolled.speakers, members, "cohort")
            models = scorer.add_model_statistics(enrolled.models, indices, workers)
            segments.append(replace(enrolled, models=models))
        return Models(Snapshot(backend, SpeakerTable(*segments)), self._file_checksums)

    def add(
        self,
        speakers: SpeakerSources,
        workers: int | None = None,
        *,
        people: Mapping[str, str] | None = None,
        conversations: Conversations | None = None,
    ) -> None:
        """Enroll more speakers.

        With a background, the other speakers' scores stay as they are. Without one, the method is
        refitted as the speakers grow in number, unless `calibrate` has been called.

        Args:
            speakers: Each new name with its utterances, as in `enroll`.
            workers: The number of threads, or None for one per core.
            people: A map from model name to speaker id, as in `enroll`.
            conversations: The conversation id of each utterance, as in `enroll`.

        Raises:
            InputError: If a name is enrolled already, or as in `enroll`.

        Examples:
            >>> models.add({"ann": list(rng.normal(size=(2, 32)))})
            >>> models.names[-1]
            'ann'
        """
        manifest = self._build_manifest(speakers, people, conversations)
        added = read_speakers(manifest, self.pipeline, workers, is_enrollment=True)

        def add_speakers(snapshot: Snapshot) -> Snapshot:
            if names := [name for name in added.names if name in snapshot.table]:
                raise InputError(
                    f"{format_names(names)} is enrolled already; use update for more items"
                )
            snapshot = apply_change(snapshot, workers, added)
            thresholds.warn_of_mismatch(snapshot, added.names)
            return snapshot

        self._change(add_speakers)

    def update(
        self,
        speakers: SpeakerSources,
        workers: int | None = None,
        *,
        conversations: Conversations | None = None,
    ) -> None:
        """Give enrolled speakers more utterances. The result is that of enrolling with them all.

        A `DataWarning` says if most of a speaker's new utterances score as another person's.

        Args:
            speakers: Each enrolled name with its new utterances.
            workers: The number of threads, or None for one per core.
            conversations: The conversation id of each utterance, as in `enroll`.

        Raises:
            InputError: If a name is not enrolled, an utterance is enrolled already, the speaker
                came from a format-1 file, or as in `enroll`.

        Examples:
            >>> models.update({"user19": [tests[19]]})
            >>> len(models.enrolment_ids["user19"])
            4
        """
        manifest = self._build_manifest(speakers, conversations=conversations)

        def update_speakers(snapshot: Snapshot) -> Snapshot:
            stored = _take_stored_speakers(snapshot, manifest.names)
            merged = read_speakers(manifest, self.pipeline, workers, True, stored.speakers)
            thresholds.warn_of_other_speakers(snapshot, stored, merged, workers)
            snapshot = apply_change(snapshot, workers, merged)
            thresholds.warn_of_mismatch(snapshot, merged.names)
            return snapshot

        self._change(update_speakers)

    def remove_utterances(self, name: str, items: Sequence[Source]) -> None:
        """Take utterances out of a speaker's model. The result is that of enrolling without them.

        Args:
            name: An enrolled speaker.
            items: Each utterance as its entry in `enrolment_ids`, or as the item itself.

        Raises:
            InputError: If `name` is not enrolled, does not have one of `items`, or would be left
                without utterances.

        Examples:
            >>> models.remove_utterances("user18", models.enrolment_ids["user18"][:1])
            >>> len(models.enrolment_ids["user18"])
            2
        """

        def remove_items(snapshot: Snapshot) -> Snapshot:
            speaker = _take_stored_speakers(snapshot, [name]).speakers
            return apply_change(snapshot, None, drop_utterances(speaker, items, self.pipeline))

        self._change(remove_items)

    def remove(self, *names: str) -> None:
        """Erase speakers, whether they are enrolled or in the background or a cohort.

        Background and cohort speakers who share an utterance or speaker id are erased too. Other
        scores stay as they are, unless the method was fitted on erased data and is thus refitted.

        Args:
            names: The speakers to erase.

        Raises:
            InputError: If a name is unknown.

        Examples:
            >>> models.remove("user17")
            >>> "user17" in models
            False
        """
        self._change(lambda snapshot: apply_change(snapshot, None, removed_names=names))

    def as_background(self) -> Models:
        """Return a copy from which every enrolled speaker is erased, to enroll others on.

        Returns:
            Models without speakers.

        Raises:
            InputError: If the speakers were enrolled without a background, so that none is left.

        Examples:
            >>> len(pylsaspk.enroll({"ann": tests[:2]}, tests[2:], "vectors").as_background())
            0
        """
        snapshot = self.snapshot
        if names := _get_names(snapshot):
            with suppress_warnings():
                snapshot = apply_change(snapshot, None, removed_names=names)
                backend = snapshot.backend
                speaker_sets = filter(None, (backend.background, *backend.cohorts))
                if namesakes := {n for s in speaker_sets for n in s.index.keys() & set(names)}:
                    snapshot = apply_change(snapshot, None, removed_names=namesakes)
        if snapshot.backend.is_enrollment_set:
            raise InputError(
                "these models have no background apart from their enrolled speakers; make one "
                "with fit_background or `pylsaspk background`"
            )
        return Models(snapshot)

    def save(self, path: str | os.PathLike[str] | IO[bytes], *, overwrite: bool = False) -> None:
        """Write a model file. A new file is readable by its owner alone.

        The write is atomic, so a failure leaves an earlier file as it was.

        Args:
            path: A file name, or a binary file object that is open for writing.
            overwrite: Whether to replace a file that has changed since these models last loaded or
                saved it.

        Raises:
            InputError: If the file has changed in that way, or the method is not in `METHODS`.
            OSError: If the file cannot be written.

        Examples:
            >>> models.save("speakers.models")
        """
        if not isinstance(path, str | os.PathLike):
            modelfile.write_archive(path, *modelfile.flatten_snapshot(self.snapshot))
            return
        path = Path(path)
        with lock_output(path):
            expected = (
                None if overwrite or is_stream(path) else self._file_checksums.get(path.resolve())
            )
            if expected and modelfile.read_checksum(path) not in (None, expected):
                raise InputError(
                    f"{path} has changed since it was loaded, and saving would undo that change; "
                    "load it again and repeat yours, or pass overwrite=True"
                )
            contents, arrays = modelfile.flatten_snapshot(self.snapshot)
            with write_atomically(path, private=True) as stream:
                checksum = modelfile.write_archive(stream, contents, arrays)
            self._file_checksums[path.resolve()] = checksum

    def summary(self) -> dict[str, object]:
        """Describe these models.

        Returns:
            Plain data under the keys ``method``, ``options``, ``items``, ``speakers``,
            ``background``, ``thresholds`` and ``format``.

        Examples:
            >>> models.summary()["items"]
            {'kind': 'vector', 'dimension': 32, 'dtype': 'float64'}
        """
        snapshot = self.snapshot
        backend, spec = snapshot.backend, vars(self.pipeline.spec) | {"kind": self.kind.value}
        return {
            "method": self.method,
            "options": dict(backend.options),
            "items": {name: value for name, value in spec.items() if value},
            "speakers": list(_get_names(snapshot)),
            "background": "the enrolled speakers"
            if backend.is_enrollment_set
            else sorted(backend.background.names),
            "thresholds": thresholds.describe_thresholds(snapshot),
            "format": modelfile.VERSION,
        }

    def _change(self, derive_snapshot: Callable[[Snapshot], Snapshot]) -> None:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self.snapshot = derive_snapshot(self.snapshot)

    def _build_manifest(
        self,
        speakers: SpeakerSources,
        people: Mapping[str, str] | None = None,
        conversations: Conversations | None = None,
    ) -> Manifest:
        manifest = Manifest.from_sources(speakers, self.kind == Kind.VECTOR, people, conversations)
        validate_labels(manifest)
        return manifest

    def _prepare_test(self, snapshot: Snapshot, item: Source) -> Batch:
        return snapshot.prepare_tests(*self.pipeline.extract_item(item), 1)

    def _score_trial(
        self, snapshot: Snapshot, name: str, item: Source
    ) -> tuple[EnrolledSpeakers, int, Batch, float]:
        """Return the speaker's segment and index in it, the prepared test, and the score."""
        enrolled, index = snapshot.table.locate_speaker(name)
        test = self._prepare_test(snapshot, item)
        _warn_if_enrolled(enrolled.speakers, index, item, test["quality"]["digest"].item())
        scores = snapshot.score_trials(enrolled, test, np.array([index]), _FIRST_ROW, 1)
        return enrolled, index, test, scores.item()


def load(path: str | os.PathLike[str] | IO[bytes]) -> Models:
    """Read a model file of any released format. No code in it is run.

    Args:
        path: A file name, or a binary file object that is open for reading.

    Returns:
        The models as they were saved.

    Raises:
        InputError: If the file is missing, truncated, altered, or not of a known format.

    Examples:
        >>> import io
        >>> import pylsaspk
        >>> file = io.BytesIO()
        >>> pylsaspk.enroll({"ann": [[1.0, 0.0]]}, method="vectors").save(file)
        >>> pylsaspk.load(io.BytesIO(file.getvalue())).names
        ('ann',)
    """
    if isinstance(path, bytes):
        raise InputError("path is bytes; wrap a file's contents in io.BytesIO")
    if not isinstance(path, str | os.PathLike):
        # A zip needs random access, which the body of a response from an object store lacks.
        return Models(modelfile.read_archive(io.BytesIO(path.read()), "the file object")[0])
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file; name one that `enroll` wrote")
    with path.open("rb") as stream:
        snapshot, checksum = modelfile.read_archive(stream, str(path))
    return Models(snapshot, {path.resolve(): checksum})


def _warn_if_enrolled(speakers: SpeakerSet, index: int, item: Source, digest: int) -> None:
    rows = slice(speakers.offsets.item(index), speakers.offsets.item(index + 1))
    if digest in speakers.quality["digest"][rows].tolist():
        warn_user(
            f"{describe_source(item)} was part of the enrolment of {speakers.names[index]!r}, so "
            "it scores too high"
        )


def _get_names(snapshot: Snapshot) -> tuple[str, ...]:
    return sum((segment.speakers.names for segment in snapshot.table.segments), ())


def _shorten_fingerprint(fingerprint: str) -> int:
    return int(fingerprint[:15], 16)


def _get_cohort_fingerprint(snapshot: Snapshot, workers: int | None) -> int:
    thresholds.get_calibration(snapshot, workers, needs_llr=True)
    calibration = thresholds.get_calibration(snapshot, workers)
    return _shorten_fingerprint(
        compute_fingerprint((calibration.cohort.speaker_ids, calibration.impostor_scores))
    )


def _score_pairs(
    snapshot: Snapshot, prepared: Batch, i: ArrayLike, j: ArrayLike, workers: int | None
) -> Floats:
    rows, columns = np.asarray(i), np.asarray(j)
    # On a dense list of vectors, a separate range check would take a fifth of the time.
    is_nonempty = len(snapshot.table) and len(prepared) and rows.size
    if not (
        is_nonempty
        and are_index_vectors(rows, columns)
        and snapshot.backend.scorer.validates_indices
    ):
        rows, columns = validate_pairs(rows, columns, len(snapshot.table), len(prepared))
    if not len(rows):
        return np.empty(0)
    if (
        prepared["backend_fingerprint"] != _shorten_fingerprint(snapshot.backend.fingerprint)
    ).any():
        raise InputError("those tests were prepared for another method or fit; prepare them again")
    return snapshot.score_trials(snapshot.enrolled, prepared, rows, columns, workers)


def _take_stored_speakers(snapshot: Snapshot, names: Sequence[str]) -> EnrolledSpeakers:
    stored = snapshot.table.take_speakers(names)
    if not stored.speakers.utterance_counts.all():
        raise InputError(
            f"the items of {format_names(names)} are not all stored, as format 1 enrolled them; "
            "remove them, and add them with all their items"
        )
    return stored
