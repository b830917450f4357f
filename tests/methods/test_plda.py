from dataclasses import replace
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylsaspk
from pylsaspk import DataWarning, InputError, metrics
from pylsaspk.core.batch import Batch
from pylsaspk.methods.base import SpeakerFeatures
from pylsaspk.methods.plda import Plda, build_plda
from pylsaspk.methods.plda_training import compute_scatter
from pylsaspk.methods.vectors import Vectors
from tests import corpora
from tests.reference import plda as reference
from tests.reference.similarity import argsort_top_k
from tests.synthetic import compute_score_matrix, enroll_ignoring_warnings, make_corpus


class Population:
    """Speakers drawn from the model. With `spread`, some directions discriminate far better."""

    def __init__(self, rng, width, spread=1.0):
        self.rng, self.mean = rng, rng.normal(size=width)
        self.between, self.within = (
            np.linalg.qr(rng.normal(size=(width, width)))[0]
            * np.exp(spread * np.linspace(-1, 1, width))[:, None]
            for _ in range(2)
        )

    def draw_speakers(self, counts):
        def draw_vectors(count, factor):
            return self.rng.normal(size=(count, len(factor))) @ factor

        return [
            self.mean + draw_vectors(1, self.between) + draw_vectors(count, self.within)
            for count in counts
        ]


def load_real_speakers():
    directory = corpora.get_data_directory("xvectors")
    store = dict(kaldiio.load_ark(str(directory / "xvector.ark")))
    ids, names = np.loadtxt(directory / "utt2spk", str).T
    return [np.array([store[id_] for id_ in ids[names == name]]) for name in np.unique(names)]


def group_vectors(speakers):
    return SpeakerFeatures.from_counts(Batch(vectors=np.vstack(speakers)), list(map(len, speakers)))


def fit_and_prepare(method, background, speakers, tests):
    state = method.fit(background, None, 1)
    prepared = method.prepare(state, Batch(vectors=np.array(tests)), 1)
    return state, method.enroll(state, group_vectors(speakers), 1), prepared


def compute_eer(method, background, speakers):
    """Enroll each speaker's first two vectors, and test the others."""
    tests = group_vectors([vectors[2:] for vectors in speakers])
    enrolment = [vectors[:2] for vectors in speakers]
    fitted = fit_and_prepare(
        method, group_vectors(background), enrolment, tests.features["vectors"]
    )
    is_target = np.arange(len(speakers))[:, None] == tests.rows.row_indices
    return metrics.eer(method.score_all(*fitted, 1).ravel(), is_target.ravel())


def test_training_and_scores_match_reference(rng):
    population = Population(rng, 5)
    background = population.draw_speakers(rng.integers(1, 5, 120))
    speakers, tests = population.draw_speakers([1, 2, 6]), population.draw_speakers([1] * 4)
    tests = [*np.vstack(tests), speakers[2][0]]
    imported = {"centre": np.zeros(5), "lengths": np.zeros(2)}
    method = Plda(shrinkage=0, given=imported, normalize_length=False)
    fitted = fit_and_prepare(method, group_vectors(background), speakers, tests)
    model = reference.train_plda(background)
    expected = [
        [reference.compute_llr(vectors, test, *model) for test in tests] for vectors in speakers
    ]
    assert_allclose(method.score_all(*fitted, 1), expected, atol=1e-9)
    assert_allclose(
        method.score(*fitted, *np.divmod(range(15), 5), 1), np.ravel(expected), atol=1e-9
    )


@pytest.mark.parametrize("lda", [None, 4])
def test_streamed_background_gives_same_scores_from_few_rows(rng, lda):
    population = Population(rng, 6)
    background = group_vectors(population.draw_speakers(rng.integers(1, 4, 900)))

    def iter_chunks():
        return map(background.take, np.array_split(np.arange(900), 50))

    streamed = replace(background.take(np.arange(9)), iter_background_chunks=iter_chunks)
    trials = population.draw_speakers([1, 3]), population.draw_speakers([5])[0]
    method = Plda(lda)
    actual, expected = (
        method.score_all(*fit_and_prepare(method, b, *trials), 1) for b in (streamed, background)
    )
    assert_allclose(actual, expected, atol=1e-8)
    assert len(compute_scatter(streamed, lambda vectors: vectors).rows) <= 3 * 12


def test_model_file_hardly_grows_with_streamed_background(rng, tmp_path):
    sizes = []
    for count in 1100, 2200:
        speakers = Population(rng, 8).draw_speakers([8] * count)
        background = {f"s{k:04}": vectors for k, vectors in enumerate(speakers)}
        pylsaspk.fit_background(background, "plda").save(tmp_path / "models")
        sizes.append((tmp_path / "models").stat().st_size)
    assert sizes[1] < 1.02 * sizes[0]


def test_plda_beats_cosine_with_enough_speakers(rng):
    population = Population(rng, 24, spread=1.5)
    data = population.draw_speakers([6] * 400), population.draw_speakers([8] * 60)
    assert max(compute_eer(Plda(), *data), compute_eer(Plda(lda=16), *data)) < 0.5 * compute_eer(
        Vectors(), *data
    )


@pytest.mark.parametrize("count", [2, 5, 20, 80])
def test_plda_is_near_cosine_where_cosine_is_optimal(rng, count):
    population = Population(rng, 32, spread=0)
    population.within *= 1.4
    data = population.draw_speakers([6] * count), population.draw_speakers([12] * 100)
    assert compute_eer(Plda(), *data) < 1.25 * compute_eer(Vectors(), *data)


@pytest.mark.parametrize("lda", [None, 150])
def test_plda_is_near_cosine_on_twenty_real_speakers(lda):
    speakers = load_real_speakers()
    data = speakers[::2], speakers[1::2]
    assert compute_eer(Plda(lda), *data) < 1.1 * compute_eer(Vectors(), *data)


def test_unlabelled_background_ranks_as_cosine(rng):
    population = Population(rng, 12)
    background, tests = (
        group_vectors(population.draw_speakers([1] * 50)),
        population.draw_speakers([40])[0],
    )
    with pytest.warns(DataWarning, match="no background speaker has several"):
        fitted = fit_and_prepare(Plda(), background, [tests[:1]], tests)
    cosines = Vectors().score_all(*fit_and_prepare(Vectors(), background, [tests[:1]], tests), 1)
    ranks = (np.argsort(np.argsort(row[0])) for row in (Plda().score_all(*fitted, 1), cosines))
    assert np.corrcoef(*ranks)[0, 1] > 0.99


def test_adaptation_lowers_eer_in_another_domain(rng):
    population = Population(rng, 16)
    background = population.draw_speakers([5] * 300)
    population.mean = population.mean + 2 * rng.normal(size=16)
    population.within = population.within + 6 * np.outer(*rng.normal(size=(2, 16))) / 16
    data = background, population.draw_speakers([8] * 80)
    unlabelled = np.vstack(population.draw_speakers([1] * 500))
    assert compute_eer(build_plda(adapt=unlabelled), *data) < 0.7 * compute_eer(build_plda(), *data)


def test_nearest_equals_sorted_scores(rng):
    population, method = Population(rng, 20), Plda()
    speakers = [x.astype(np.float32) for x in population.draw_speakers(rng.integers(1, 9, 700))]
    fitted = fit_and_prepare(
        method, group_vectors(speakers[:200]), speakers, [x[0] for x in speakers[:90]]
    )
    scores = method.score(*fitted, *np.divmod(range(700 * 90), 90), 1).reshape(700, 90)
    assert scores.dtype == np.float32
    for search, table in (method.nearest, scores.T), (method.nearest_tests, scores):
        indices, scores_found = search(*fitted, 7, 1)
        assert_array_equal(indices, argsort_top_k(table, 7))
        assert_array_equal(scores_found, np.take_along_axis(table, indices, 1))


def test_model_loads_without_imported_kaldi_files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plda").write_text("<Plda>  [ 0 0.1 ]\n [\n  2 0 \n  0.5 1 ]\n [ 3 1 ]\n</Plda> ")
    Path("mean.vec").write_text(f" [ {'0.1 ' * 24}]\n")
    Path("transform.mat").write_text(f" [\n  {'1 0 ' * 12}\n  {'0 1 ' * 12}]\n")
    unlabelled = rng.normal(size=(30, 24))
    np.savez("adapt.npz", **{f"u{k}": vector for k, vector in enumerate(unlabelled)})
    files = {"model": "plda", "mean": Path("mean.vec"), "transform": "transform.mat"}
    corpus = make_corpus("vector")
    models = enroll_ignoring_warnings(corpus.speakers, method="plda", adapt="adapt.npz", **files)
    expected = compute_score_matrix(models, corpus.tests)
    for adapt in unlabelled, list(unlabelled), pylsaspk.open_corpus("adapt.npz"):
        refitted = enroll_ignoring_warnings(corpus.speakers, method="plda", adapt=adapt, **files)
        assert_allclose(compute_score_matrix(refitted, corpus.tests), expected)
    for path in list(tmp_path.iterdir()):
        path.unlink()
    models.save("models")
    loaded = pylsaspk.load("models")
    loaded.remove("ann")
    assert_array_equal(compute_score_matrix(loaded, corpus.tests), expected[1:])


@pytest.mark.parametrize(("lda", "tolerance"), [(None, 1e-9), (10, 0.15)])
def test_model_file_holds_no_adaptation_vector_and_can_be_refitted(rng, tmp_path, lda, tolerance):
    population = Population(rng, 16)
    background = {
        f"other{k}": vectors for k, vectors in enumerate(population.draw_speakers([4] * 60))
    }
    population.mean = population.mean + rng.normal(size=16)
    population.within = 2 * population.within
    ann, *other_speakers = population.draw_speakers([2] * 100)
    unlabelled = np.vstack([ann, *other_speakers])
    speakers = {"ann": ann[:1], "bo": population.draw_speakers([2])[0]}
    models = enroll_ignoring_warnings(speakers, background, "plda", adapt=unlabelled, lda=lda)
    assert models.summary()["options"]["adapt"] == "<ndarray>"
    models.remove("ann")
    models.save(tmp_path / "models")
    contents = (tmp_path / "models").read_bytes()
    assert not any(vector.tobytes() in contents for vector in unlabelled)

    loaded = pylsaspk.load(tmp_path / "models")
    loaded.remove("other0")
    del background["other0"], speakers["ann"]
    fresh = enroll_ignoring_warnings(speakers, background, "plda", adapt=unlabelled, lda=lda)
    actual, expected = (
        compute_score_matrix(fitted, list(unlabelled)) for fitted in (loaded, fresh)
    )
    assert np.abs(actual - expected).mean() < tolerance * expected.std()


MODEL = {"mean": np.zeros(3), "transform": np.eye(3), "psi": np.ones(3)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lda": 0}, "positive"),
        ({"lda": 5}, "only 4 dimensions"),
        ({"shrinkage": 1.5}, "from 0 to 1"),
        ({"within_scale": np.nan}, "from 0 to 1"),
        ({"lda": 2, "given": MODEL}, "lda is for training"),
        ({"shrinkage": 0, "given": MODEL}, "shrinkage is for training"),
        ({"given": MODEL}, "model is for 3 dimensions, but gets 4"),
        ({"given": {"centre": np.zeros(3)}}, "mean is for 3 dimensions"),
        ({"given": {"lda": np.ones((2, 9))}}, "transform is for .* but the vectors have 4"),
        ({"adapt": np.ones((5, 3))}, "adapt is for 3 dimensions"),
        ({"adapt": np.full((5, 4), np.nan)}, "without NaN"),
        ({"adapt": np.ones(4)}, "vectors of one length"),
    ],
)
def test_invalid_option_is_named(rng, settings, message):
    with pytest.raises(InputError, match=message):
        Plda(**settings).fit(group_vectors(Population(rng, 4).draw_speakers([2] * 5)), None, 1)


@pytest.mark.parametrize("lda", [None, 2])
def test_background_without_variation_is_refused(lda):
    with pytest.raises(InputError, match="all the same"):
        Plda(lda).fit(group_vectors([np.ones((3, 4))] * 4), None, 1)


def test_prepare_refuses_vector_that_would_overflow():
    method = Plda(given=MODEL | {"lengths": np.zeros(2)}, normalize_length=False)
    with pytest.raises(InputError, match="far too long"):
        fit_and_prepare(method, group_vectors([np.eye(3)]), [np.eye(3)], [np.full(3, 1e14)])


def test_default_shrinkage_costs_nothing_with_ample_data(rng):
    population = Population(rng, 60)
    population.within *= 2
    data = population.draw_speakers([6] * 1500), population.draw_speakers([10] * 200)
    assert compute_eer(Plda(), *data) < 1.03 * compute_eer(Plda(shrinkage=0), *data)
