"""Small synthetic corpora in memory, one for each kind of utterance."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np

import pylsaspk
from pylsaspk.demo.synthetic_audio import SAMPLE_RATE, AudioSpeaker
from pylsaspk.demo.synthetic_text import TextSpeaker
from pylsaspk.methods.table import METHODS
from pylsaspk.models.enroll import get_input_kinds

#: The methods that need no external model.
SELF_CONTAINED_METHODS = [name for name in METHODS if name != "embedding"]
NAMES = ("ann", "bo", "cy", "di")


def make_text_generator(rng):
    speaker = TextSpeaker.draw_random(rng)
    return lambda: speaker.generate_text(rng, lines=100)


def make_audio_generator(rng):
    speaker = AudioSpeaker.draw_random(rng)
    return lambda: (speaker.synthesize_phrase(rng), SAMPLE_RATE)


def make_feature_generator(rng):
    knots = np.sin(np.arange(6)[:, None] * np.arange(1, 14)) + rng.normal(0, 0.4, (6, 13))

    def generate_frames():
        times = np.linspace(0, 5, rng.integers(30, 45))
        smooth = np.column_stack([np.interp(times, np.arange(6), column) for column in knots.T])
        return smooth + rng.normal(0, 0.2, smooth.shape)

    return generate_frames


def make_vector_generator(rng):
    centroid = rng.normal(size=24)
    return lambda: centroid + rng.normal(0, 0.6, 24)


GENERATOR_FACTORIES = {
    "text": make_text_generator,
    "audio": make_audio_generator,
    "features": make_feature_generator,
    "vector": make_vector_generator,
}


@dataclass(frozen=True)
class SyntheticCorpus:
    speakers: dict
    background: dict
    #: Two for each speaker, in the order of NAMES.
    tests: list


@cache
def make_corpus(kind, background_count=12):
    rng = np.random.default_rng(7)
    generators = {name: GENERATOR_FACTORIES[kind](rng) for name in NAMES}
    speakers = {name: [generate() for _ in range(3)] for name, generate in generators.items()}
    tests = [generate() for generate in generators.values() for _ in range(2)]
    background_generators = {
        f"other{k:02}": GENERATOR_FACTORIES[kind](rng) for k in range(background_count)
    }
    background = {
        name: [generate() for _ in range(3)] for name, generate in background_generators.items()
    }
    return SyntheticCorpus(speakers, background, tests)


def make_corpus_for_method(method):
    return make_corpus(get_input_kinds(method)[0])


def enroll_ignoring_warnings(*arguments, **options):
    if "aann" in [x for x in (*arguments, options.get("method")) if isinstance(x, str)]:
        options.setdefault("steps", 30)  # The default makes its tests the slowest by far.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pylsaspk.DataWarning)
        return pylsaspk.enroll(*arguments, **options)


@cache
def get_enrolled_models(method):
    """Return models that many tests share, and must not change."""
    corpus = make_corpus_for_method(method)
    return enroll_ignoring_warnings(corpus.speakers, corpus.background, method)


def compute_score_matrix(models, items, names=None, workers=1):
    """Return the scores, with a row for each name and a column for each item."""
    rows = [models.names.index(name) for name in names or models.names]
    i, j = np.meshgrid(rows, np.arange(len(items)), indexing="ij")
    prepared = models.prepare(items, workers)
    return models.score_pairs(prepared, i.ravel(), j.ravel(), workers).reshape(i.shape)
