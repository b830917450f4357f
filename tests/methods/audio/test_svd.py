import numpy as np
import pytest

from pylsaspk import InputError, dtw, metrics
from tests import corpora
from tests.reference import subspace as reference
from tests.synthetic import compute_score_matrix, enroll_ignoring_warnings, make_corpus


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("svd", {}),
        ("svd", {"rank": 4, "relative": True}),
        ("aligned-svd", {}),
        ("aligned-svd", {"rank": 20, "relative": True, "weighted": False, "radius": 4}),
    ],
)
def test_svd_scores_match_reference(method, options):
    corpus = make_corpus("features")
    models = enroll_ignoring_warnings(corpus.speakers, corpus.background, method, **options)
    all_speakers = corpus.speakers | corpus.background
    weights = 1 / np.vstack(
        [utterance for utterances in all_speakers.values() for utterance in utterances]
    ).var(axis=0)
    radius = options.get("radius")

    def compute_score(template, test):
        if method == "aligned-svd":
            path_weights = weights if options.get("weighted", True) else None
            test = reference.warp_along_path(
                test, dtw.align(test, template, weights=path_weights, radius=radius)[1]
            )
        return -reference.compute_distance(
            template, test, options.get("rank", 10), "relative" in options
        )

    templates = [
        dtw.template(utterances, weights=weights, radius=radius)
        for utterances in corpus.speakers.values()
    ]
    expected = [[compute_score(template, test) for test in corpus.tests] for template in templates]
    np.testing.assert_allclose(compute_score_matrix(models, corpus.tests), expected, rtol=1e-8)


@pytest.mark.parametrize("method", ["svd", "aligned-svd"])
def test_svd_scores_short_fragment_as_unscorable(method):
    corpus = make_corpus("features")
    models = enroll_ignoring_warnings(corpus.speakers, method=method)
    assert models.score("ann", corpus.tests[0][:3]) == -np.inf


def test_aligned_svd_scores_trial_without_path_as_unscorable():
    corpus = make_corpus("features")
    models = enroll_ignoring_warnings(corpus.speakers, method="aligned-svd", step="symmetricP1")
    slowed_test = corpus.tests[0].repeat(4, axis=0)
    scores = compute_score_matrix(models, [corpus.tests[0], slowed_test], ["ann"])[0]
    assert np.isneginf(scores).tolist() == [False, True]


def test_svd_raises_on_nonpositive_rank():
    with pytest.raises(InputError, match="rank must be a positive integer"):
        enroll_ignoring_warnings(make_corpus("features").speakers, method="svd", rank=0)


@pytest.mark.parametrize(
    ("corpus", "method", "percent"),
    [
        ("digits", "svd", 14.6),
        ("digits", "aligned-svd", 15.0),
        ("commands", "svd", 21.7),
        ("commands", "aligned-svd", 19.6),
    ],
)
@pytest.mark.slow
def test_svd_eer_matches_independent_implementation(corpus, method, percent):
    protocol = corpora.load_protocol(corpus)
    models = enroll_ignoring_warnings(
        protocol.get_paths(protocol.enroll), protocol.get_paths(protocol.background), method
    )
    utterances, j = np.unique(protocol.tests, return_inverse=True)
    i = np.array([models.names.index(name) for name in protocol.models])
    scores = models.score_pairs(models.prepare([protocol.files[u] for u in utterances]), i, j)
    # The choice among utterances of equal median length changes the EER by about one point.
    assert 100 * metrics.eer(scores, protocol.is_target) == pytest.approx(percent, abs=1)
