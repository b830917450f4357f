"""Compares the command line's PLDA training, adaptation and scores with Kaldi's binaries."""

import shutil
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

import pylsaspk
from pylsaspk.files.plda import read_mean
from tests import corpora
from tests.kaldi import needs_kaldi, run_kaldi
from tests.methods.test_plda import Population, load_real_speakers
from tests.synthetic import compute_score_matrix

pytestmark = needs_kaldi

PREPROCESS = (
    "ivector-subtract-global-mean {mean} ark:- ark:- | transform-vec transform.mat ark:- ark:- | "
    "ivector-normalize-length ark:- ark:-"
)
TRAIN = """
ivector-mean ark:train.ark mean.vec
ivector-mean ark:adapt.ark adapt.vec
ivector-compute-lda --dim={lda} "ark:ivector-subtract-global-mean ark:train.ark ark:- |" \\
    ark:utt2speaker transform.mat
ivector-compute-plda ark:train "ark:cat train.ark | {train} |" plda
ivector-adapt-plda --within-covar-scale=0.75 --between-covar-scale=0.25 plda \\
    "ark:cat adapt.ark | {adapt} |" adapted
ivector-copy-plda --binary=false plda plda.txt
copy-matrix --binary=false transform.mat transform.txt
copy-vector --binary=true mean.vec mean.bin
"""
SCORE = """
ivector-mean ark:enroll ark:all.ark ark:means.ark ark,t:counts.ark
ivector-plda-scoring {flags} --num-utts=ark:counts.ark {model} \\
    "ark:cat means.ark | {pipeline} |" "ark:cat all.ark | {pipeline} |" trials kaldi.scores
"""
IMPORTED = "transform=transform.mat mean=mean.vec"
SCALES = "within_scale=0.75 between_scale=0.25"


def write_lists(train, speakers, adapt):
    """Write arks and lists. Each of `speakers` has one to four enrollment vectors and one test."""
    ids = {
        f"t{s:04}": {f"t{s:04}-{k:03}": v for k, v in enumerate(vectors)}
        for s, vectors in enumerate(train)
    }
    training = {id_: vector for vectors in ids.values() for id_, vector in vectors.items()}
    evaluation = {
        f"s{s}-{k}": v for s, vectors in enumerate(speakers) for k, v in enumerate(vectors[:5])
    }
    unlabelled = {f"a{k}": vector for k, vector in enumerate(adapt)}
    for name, vectors in ("train", training), ("all", training | evaluation), ("adapt", unlabelled):
        kaldiio.save_ark(f"{name}.ark", {id_: np.float32(v) for id_, v in vectors.items()})
    speaker_indices = range(len(speakers))
    lines = {
        "train": [" ".join([name, *vectors]) for name, vectors in ids.items()],
        "utt2speaker": [f"{id_} {name}" for name, vectors in ids.items() for id_ in vectors],
        "enroll": [
            " ".join([f"s{s}", *(f"s{s}-{k}" for k in range(1 + s % 4))]) for s in speaker_indices
        ],
        "trials": [f"s{model} s{test}-4" for model in speaker_indices for test in speaker_indices],
    }
    for name, rows in lines.items():
        Path(name).write_text("".join(row + "\n" for row in rows))


def assert_scores_match_kaldi(run, options, model, pipeline, flags=""):
    run_kaldi(SCORE.format(model=model, pipeline=pipeline, flags=flags))
    arguments = " ".join(f"--option {option}" for option in options.split())
    arguments += "" if "model=" in options else " --background train"
    for command in (
        f"enroll --data all.ark --enroll enroll --method plda {arguments} --out models",
        "score --models models --data all.ark --trials trials --out scores",
    ):
        status, _, messages = run(command)
        assert status == 0, messages
    expected = np.loadtxt("kaldi.scores", usecols=2)
    assert_allclose(np.loadtxt("scores", usecols=2), expected, atol=5e-5 * np.abs(expected).max())


@pytest.fixture(scope="module", params=["generated", "xvectors"])
def recipe_directory(request, tmp_path_factory):
    if request.param == "generated":
        population = Population(np.random.default_rng(0), 30)
        train, speakers = (
            population.draw_speakers([1, 2, 5, 9] * 60),
            population.draw_speakers([5] * 12),
        )
        adapt = 1.3 * np.vstack(population.draw_speakers([1] * 200))
    else:
        all_speakers = load_real_speakers()
        train, speakers = all_speakers[:30], all_speakers[30:]
        adapt = [vector for vectors in speakers for vector in vectors[5:]]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("kaldi"))
        write_lists(train, speakers, adapt)
        pipeline = (PREPROCESS.format(mean=mean) for mean in ("mean.vec", "adapt.vec"))
        run_kaldi(TRAIN.format(lda=20, train=next(pipeline), adapt=next(pipeline)))
        return Path.cwd()


@pytest.fixture
def trained_kaldi_files(recipe_directory, tmp_path):
    shutil.copytree(recipe_directory, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("options", "model", "mean"),
    [
        ("lda=20 shrinkage=0", "plda", "mean.vec"),
        (f"lda=20 shrinkage=0 adapt=adapt.ark {SCALES}", "adapted", "adapt.vec"),
        (f"shrinkage=0 {IMPORTED}", "plda", "mean.vec"),
        (f"model=plda {IMPORTED}", "plda", "mean.vec"),
        ("model=plda.txt transform=transform.txt mean=mean.bin", "plda", "mean.vec"),
        (f"model=plda transform=transform.mat adapt=adapt.ark {SCALES}", "adapted", "adapt.vec"),
    ],
)
def test_plda_scores_match_kaldi_recipe(run, trained_kaldi_files, options, model, mean):
    assert_scores_match_kaldi(run, options, model, PREPROCESS.format(mean=mean))


def test_plda_scores_match_kaldi_without_length_normalization(run, trained_kaldi_files):
    options, pipeline = (
        f"model=plda {IMPORTED} normalize_length=no",
        PREPROCESS.format(mean="mean.vec"),
    )
    assert_scores_match_kaldi(run, options, "plda", pipeline, "--normalize-length=false")


def test_cosine_scores_equal_kaldi_dot_products_divided_by_dimension(run, trained_kaldi_files):
    run_kaldi("""
    ivector-subtract-global-mean mean.vec ark:all.ark ark:- | ivector-normalize-length ark:- ark:u
    ivector-mean ark:enroll ark:u ark:- | ivector-normalize-length ark:- ark:means
    ivector-compute-dot-products trials ark:means ark:u kaldi.scores
    """)
    assert run("enroll --data all.ark --enroll enroll --background train.ark --out models")[0] == 0
    assert run("score --models models --data all.ark --trials trials --out scores")[0] == 0
    expected = np.loadtxt("kaldi.scores", usecols=2) / len(read_mean(Path("mean.vec")))
    assert_allclose(np.loadtxt("scores", usecols=2), expected, atol=1e-5)


def test_vbx_model_and_transform_give_kaldi_scores(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py", reason="h5py has no build for Python 3.15")
    directory = corpora.get_data_directory("formats") / "plda"
    raw = dict(list(kaldiio.load_ark(str(directory / "ES2005a.ark")))[::40])
    with h5py.File(directory / "transform.h5") as file:
        transformed = normalize(np.array(list(raw.values())) - file["mean1"]) @ file["lda"]
        transformed = normalize(transformed - file["mean2"]).astype(np.float32)
    monkeypatch.chdir(tmp_path)
    kaldiio.save_ark("lda.ark", dict(zip(raw, transformed, strict=True)))
    Path("trials").write_text("".join(f"{a} {b}\n" for a in raw for b in raw))
    run_kaldi(f"ivector-plda-scoring {directory}/plda ark:lda.ark ark:lda.ark trials scores")
    expected = np.loadtxt("scores", usecols=2).reshape(len(raw), -1)
    for vectors, transform in (transformed, None), (list(raw.values()), directory / "transform.h5"):
        speakers = {name: [vector] for name, vector in zip(raw, vectors, strict=True)}
        models = pylsaspk.enroll(
            speakers, method="plda", model=directory / "plda", transform=transform
        )
        assert_allclose(compute_score_matrix(models, list(vectors), list(raw)), expected, atol=1e-3)
