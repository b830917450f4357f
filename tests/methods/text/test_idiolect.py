import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylsaspk
from benches import accuracy_idiolect as accuracy
from benches import transcribers
from benches.trials import (
    compute_accept_rate,
    compute_eer,
    compute_threshold,
    load_protocol,
    score_trials,
)
from pylsaspk.core.errors import InputError
from pylsaspk.kernels.ngrams.tokens import tokenize_text
from pylsaspk.methods.text import idiolect_background, topic_penalty
from pylsaspk.methods.text.idiolect import TOPIC_PENALTY_LABEL, Idiolect, build_idiolect
from tests.methods.text.helpers import (
    extract_speakers,
    fit_and_enroll,
    get_rate_interval,
    score_texts,
)
from tests.reference import idiolect as reference

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.core.errors.DataWarning")

#: The default method without S-norm, and that without the topic penalty too.
UNNORMALIZED = build_idiolect().inner
COSINE = build_idiolect(topic_penalty=False).inner
TOPIC = "\n" + "\n".join(f"topic{k}" for k in range(30))


def make_speakers(speaker_count, text_count=3, format_word="w{}".format, separator=" "):
    """Return each speaker's texts, drawn from a unigram distribution of that speaker."""
    rng = np.random.default_rng(0)

    def draw_text(probabilities):
        lines = [rng.choice(200, size, p=probabilities) for size in rng.integers(1, 12, size=30)]
        return "\n".join(separator.join(map(format_word, line)) for line in lines)

    distributions = rng.dirichlet(60 / np.arange(1, 201), size=speaker_count)
    return [[draw_text(p) for _ in range(text_count)] for p in distributions]


def load_speakers(speaker_count):
    """Return groups of three truncated switchboard transcripts."""
    corpus = load_protocol("switchboard").corpus
    texts = corpus.items(corpus.ids[: 3 * speaker_count])
    texts = ["\n".join(map(" ".join, tokenize_text(text)[:30])) for text in texts]
    return [texts[k : k + 3] for k in range(0, len(texts), 3)]


def add_names(speakers):
    return {f"s{k:02}": texts for k, texts in enumerate(speakers)}


def compute_scores(method, background, enrolled, tests):
    return score_texts(method, *fit_and_enroll(method, enrolled, background), tests)


def assert_eer_at_most(trials, expected_eer):
    """Allow `expected_eer` plus the sampling error of the target trials."""
    assert compute_eer(trials) <= get_rate_interval(expected_eer, trials["is_target"].sum())[1]


@pytest.mark.parametrize("get_speakers", [make_speakers, load_speakers])
@pytest.mark.parametrize("rank", [0, 5, 64])
def test_idiolect_cosines_match_reference(get_speakers, rank):
    speakers = get_speakers(11)
    background = [texts[: 1 + k % 3] for k, texts in enumerate(speakers[:8])]
    enrolled = [speakers[8][:1], speakers[9][:2], speakers[10]]
    tests = [speakers[8][2], speakers[9][2], transcribers.join_lines(speakers[8][1]), "never seen"]
    tests.append(transcribers.make_line_truncator(8)(speakers[9][2]))
    assert_allclose(
        compute_scores(
            build_idiolect(rank=rank, topic_penalty=False).inner, background, enrolled, tests
        ),
        reference.compute_cosines(background, enrolled, tests, rank),
        atol=1e-5,
    )


@pytest.mark.parametrize("get_speakers", [make_speakers, load_speakers])
@pytest.mark.parametrize("chunk_size", [2, 1000])
def test_topic_penalty_matches_reference_in_listed_and_all_pairs(
    monkeypatch, get_speakers, chunk_size
):
    monkeypatch.setattr(topic_penalty, "_TEXT_PAIRS_PER_CHUNK", chunk_size)
    ann, bo, *background = get_speakers(9)
    enrolled = [[ann[0] + TOPIC], [bo[0] + TOPIC, bo[1]], ann[:2]]
    tests = [bo[2] + TOPIC, ann[2], ann[0], "never seen"]
    cosines = compute_scores(COSINE, background, enrolled, tests)
    penalties = reference.compute_topic_penalties(background, enrolled, tests, cosines)
    assert (penalties[:2, 0] > 0.01).all()

    state, models = fit_and_enroll(UNNORMALIZED, enrolled, background)
    scores = score_texts(UNNORMALIZED, state, models, tests)
    assert_allclose(scores, cosines - penalties, atol=1e-6)
    prepared = UNNORMALIZED.prepare(state, UNNORMALIZED.front_end.extract(tests), 1)
    i, j = np.divmod(np.arange(scores.size)[::-1], len(tests))
    for min_dense_fraction in 0, np.inf:
        monkeypatch.setattr(topic_penalty, "_MIN_DENSE_FRACTION", min_dense_fraction)
        assert_array_equal(UNNORMALIZED.score(state, models, prepared, i, j, 2), scores[i, j])


def test_topic_penalty_preserves_ranking_if_all_texts_share_vocabulary_absent_from_background():
    speakers = make_speakers(24)
    jargon = "\n" + "\n".join(f"jargon{k}" for k in range(400))
    enrolled = [[texts[0] + jargon] for texts in speakers[:6]]
    arguments = speakers[6:], enrolled, [texts[1] + jargon for texts in speakers[:6]]
    scores, cosines = (compute_scores(method, *arguments) for method in (UNNORMALIZED, COSINE))
    assert (scores < cosines).all()
    assert_array_equal(scores.argsort(axis=None), cosines.argsort(axis=None))


def test_topic_penalty_is_skipped_if_background_has_too_few_pairs():
    ann, *background = make_speakers(3)
    arguments = background, [ann[:1]], ann
    assert_array_equal(compute_scores(UNNORMALIZED, *arguments), compute_scores(COSINE, *arguments))


@pytest.mark.parametrize("topic", ["", TOPIC], ids=["no penalty", "penalty"])
def test_idiolect_explanation_sums_to_score_and_ranks_recurring_phrase(topic):
    ann, *background = make_speakers(6)
    *enrollment, test = [text + "\nto be honest" * 9 + topic for text in ann]
    method = UNNORMALIZED if topic else COSINE
    models = pylsaspk.enroll({"ann": enrollment}, add_names(background), method=method)
    explanation = models.explain("ann", test)
    total = sum(weight for _, weight in explanation.in_favour + explanation.against)
    assert total == pytest.approx(models.score("ann", test), abs=1e-5)
    assert "to be honest" in [ngram for ngram, _ in explanation.in_favour[:15]]
    assert (explanation.against[0].ngram == TOPIC_PENALTY_LABEL) == bool(topic)


def test_idiolect_scores_empty_test_or_model_as_negative_infinity():
    ann, *background = make_speakers(4)
    scores = compute_scores(UNNORMALIZED, background, [ann[:2], ["..."]], [ann[2], ""])
    assert (scores == -np.inf).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    "background",
    [[["a b"]], [["a"], ["b"]], [["a b c"] * 2] * 3, [["", "a b"], ["a", ""]], [[""], [""]]],
    ids=["one text", "no shared word", "identical texts", "some empty", "all empty"],
)
def test_idiolect_separates_speakers_with_degenerate_background(background):
    scores = compute_scores(UNNORMALIZED, background, [["a x y"], ["a p q"]], ["x y a", "a p q q"])
    assert np.abs(scores).max() <= 1
    assert scores.argmax(axis=0).tolist() == [0, 1]


@pytest.mark.parametrize(
    "script",
    [{}, {"format_word": lambda k: chr(0x4E00 + k), "separator": ""}],
    ids=["words", "chinese"],
)
@pytest.mark.parametrize("speaker_count", [2, 12])
def test_idiolect_identifies_speakers_without_background(script, speaker_count):
    speakers = add_names(make_speakers(speaker_count, text_count=5, **script))
    enrolled = {name: texts[:4] for name, texts in speakers.items()}
    models = pylsaspk.enroll(enrolled)
    assert [models.identify(texts[4])[0].name for texts in speakers.values()] == list(speakers)


def test_idiolect_raises_on_one_speaker_without_background():
    with pytest.raises(InputError, match="add a background"):
        pylsaspk.enroll(add_names(make_speakers(1)))


@pytest.mark.parametrize("in_background", [False, True])
def test_boilerplate_leaves_scores_nearly_unchanged(in_background):
    speakers = make_speakers(20)

    def score_rewritten(method, rewrite):
        rewritten = [[rewrite(text) for text in texts] for texts in speakers]
        background = (rewritten if in_background else speakers)[5:]
        enrolled, tests = [t[:2] for t in rewritten[:5]], [t[2] for t in rewritten[:5]]
        return compute_scores(method, background, enrolled, tests)

    rewrites = str, transcribers.prepend_notice
    cosines = np.array([score_rewritten(COSINE, rewrite) for rewrite in rewrites])
    assert_allclose(cosines[1], cosines[0], atol=0.015)
    penalties = cosines - [score_rewritten(UNNORMALIZED, rewrite) for rewrite in rewrites]
    # A word that the notice has twice keeps one count, and is rare in this background.
    assert penalties[1].mean() <= penalties[0].mean() + 0.01


def test_duplicate_enrollment_text_is_not_boilerplate():
    (text, *_), *background = make_speakers(6)
    score = compute_scores(COSINE, background, [[text, text]], [text]).item()
    assert score == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("has_speaker_topics", [False, True])
def test_recurrence_weights_are_one_only_if_topics_are_speaker_specific(has_speaker_topics):
    rng = np.random.default_rng(0)
    speakers = make_speakers(30, text_count=2)
    if has_speaker_topics:
        speakers = [[speakers[0][0][:300]] * 2 for _ in speakers]

    def add_topic(text, topic):
        words = rng.permutation([*text.split(), *(f"t{topic}x{k}" for k in range(15))])
        if has_speaker_topics:
            return " ".join(words)
        return " ".join([text, *(word for word in words if "t" in word)])

    speakers = [
        [add_topic(text, k if has_speaker_topics else rng.integers(20)) for text in texts]
        for k, texts in enumerate(speakers)
    ]
    state = COSINE.fit(extract_speakers(COSINE.front_end, speakers).as_background(), None, 1)
    assert (state["everyday"] == 1).all() == has_speaker_topics


@pytest.mark.parametrize("rank", [-1, 1001])
def test_idiolect_raises_on_rank_out_of_range(rank):
    with pytest.raises(InputError, match="rank must be"):
        Idiolect(rank=rank)


def test_idiolect_check_raises_on_inconsistent_state():
    ann, *background = make_speakers(6)
    state, models = fit_and_enroll(UNNORMALIZED, [ann], background)
    UNNORMALIZED.check(state, models)
    for kinds in state["measured_kinds"] + 99, state["measured_kinds"][1:]:
        with pytest.raises(InputError, match="kinds"):
            UNNORMALIZED.check({**state, "measured_kinds": kinds}, models)
    with pytest.raises(InputError, match="topic weights"):
        UNNORMALIZED.check({**state, "topic": {**state["topic"], "idf": np.ones(1)}}, models)


def test_idiolect_state_size_is_bounded_for_large_background(monkeypatch):
    monkeypatch.setattr(idiolect_background, "MAX_VOCABULARY_SIZE", 100)
    monkeypatch.setattr(idiolect_background, "MAX_SAMPLED_TEXT_COUNT", 24)
    monkeypatch.setattr(topic_penalty, "_MAX_VOCABULARY_SIZE", 150)
    background = extract_speakers(UNNORMALIZED.front_end, make_speakers(32)).as_background()
    state = UNNORMALIZED.fit(background, None, 1)
    # 2 means, 2 length directions and 24 components, and 1 disfluent kind; 2 + 1 are gated.
    assert state["directions"].shape == (100, 2 + 2 + 24 + 1 + 3)
    assert len(state["topic"]["vocabulary"]) == 150


def test_idiolect_ignores_case_and_punctuation():
    ann, *background = make_speakers(10)
    models = pylsaspk.enroll({"ann": ann[:2]}, add_names(background))
    text = ann[2].replace(" w1", ", W1").replace("\n", "?\n")
    assert models.score("ann", text) == models.score("ann", transcribers.convert_to_uppercase(text))


@pytest.fixture(scope="module")
def switchboard_models():
    return accuracy.enroll_corpus()


@pytest.mark.parametrize(("text_count", "expected_eer"), [(4, 0.054), (1, 0.146)])
def test_switchboard_eer_and_partner_acceptance_are_within_limits(text_count, expected_eer):
    models = accuracy.enroll_corpus(text_count=text_count)
    trials = accuracy.score_corpus(models)
    assert_eer_at_most(trials, expected_eer)
    partners = score_trials(accuracy.pair_partners("switchboard", text_count), models)
    accept_rate = compute_accept_rate(partners, compute_threshold(trials))
    assert accept_rate <= get_rate_interval(0.04, len(partners))[1]


@pytest.mark.parametrize(
    ("rewrite", "expected_eer"),
    [
        (transcribers.join_lines, 0.059),
        (transcribers.remove_apostrophes_and_hyphens, 0.054),
        (transcribers.split_at_apostrophes_and_hyphens, 0.054),
        (transcribers.remove_disfluencies, 0.074),
    ],
)
@pytest.mark.slow
def test_switchboard_eer_is_within_limit_for_other_transcription_conventions(
    switchboard_models, rewrite, expected_eer
):
    assert_eer_at_most(accuracy.score_corpus(switchboard_models, rewrite=rewrite), expected_eer)


@pytest.mark.parametrize(
    ("corpus", "expected_eer"), [("meetings", 0.015), ("assembly", 0.122), ("earnings", 0.13)]
)
def test_eer_is_within_limit_on_other_corpora(corpus, expected_eer):
    models = accuracy.enroll_corpus(corpus)
    assert_eer_at_most(accuracy.score_corpus(models, corpus), expected_eer)


@pytest.mark.parametrize(("background_size", "expected_eer"), [(0, 0.053), (30, 0.091)])
def test_switchboard_eer_is_within_limit_with_small_or_no_background(background_size, expected_eer):
    models = accuracy.enroll_corpus(background_size=background_size)
    assert_eer_at_most(accuracy.score_corpus(models), expected_eer)


def test_disputed_federalist_papers_are_attributed_to_madison():
    papers = accuracy.load_federalist_papers()
    models = accuracy.enroll_federalist_authors(papers)
    authors = [models.identify(text)[0].name for text in papers["disputed"].values()]
    assert authors == ["Madison"] * 12


def test_author_with_few_texts_is_identified_against_author_with_many():
    papers = accuracy.load_federalist_papers()
    madison = list(papers["Madison"].values())
    models = pylsaspk.enroll({"many": list(papers["Hamilton"].values()), "few": madison[:4]})
    # Guessing gets 9 or more of 10 right with probability 1.1 %.
    assert sum(models.identify(text)[0].name == "few" for text in madison[4:]) >= 9
