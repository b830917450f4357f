import json
import math
from html.parser import HTMLParser

import numpy as np
import pytest

import pylsaspk
from pylsaspk import InputError
from pylsaspk.decision import calibration, validation_trials
from pylsaspk.models.forensic.analysis import build_forensic_report

pytestmark = pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")


def make_speakers(prefix, count, seed):
    """Return four texts per speaker. No word recurs within three, so none is a repetition."""
    rng, speakers = np.random.default_rng(seed), {}

    def make_text(probabilities):
        words = [f"w{rng.choice(20, p=probabilities)}x{k % 3}" for k in range(240)]
        words[::40] = [f"rare{k}" for k in rng.choice(100, 6, replace=False)]
        return "\n".join(" ".join(words[k : k + 8]) for k in range(0, len(words), 8))

    for index in range(count):
        probabilities = rng.dirichlet(np.full(20, 3))
        speakers[f"{prefix}{index}"] = [make_text(probabilities) for _ in range(4)]
    return speakers


SPEAKERS, BACKGROUND = make_speakers("s", 12, 0), make_speakers("b", 12, 1)
KNOWN = {name: texts[:3] for name, texts in SPEAKERS.items()}
QUESTIONED = SPEAKERS["s0"][3]


@pytest.fixture(scope="module")
def models():
    return pylsaspk.enroll(KNOWN, BACKGROUND)


def count_occurrences(ngram, texts, crosses_lines):
    tokens, count = ngram.split(), 0
    for text in texts:
        if crosses_lines and not {"<s>", "</s>"} & set(tokens):
            sequences = [text.split()]
        else:
            sequences = [["<s>", *line.split(), "</s>"] for line in text.splitlines()]
        for words in sequences:
            count += sum(words[k : k + len(tokens)] == tokens for k in range(len(words)))
    return count


@pytest.mark.parametrize("method", ["idiolect", "bigram", "lsa"])
@pytest.mark.parametrize("has_background", [False, True])
def test_report_counts_match_direct_counts(method, has_background):
    speakers = dict(list(KNOWN.items())[:4])
    models = pylsaspk.enroll(speakers, BACKGROUND if has_background else None, method=method)
    report = build_forensic_report(models, "s0", QUESTIONED)
    others = list(BACKGROUND.values()) if has_background else list(speakers.values())[1:]
    samples = [QUESTIONED], KNOWN["s0"], [text for texts in others for text in texts]
    assert len(report.ngrams_for) == 20
    for entry in report.ngrams_for + report.ngrams_against:
        expected = [count_occurrences(entry.ngram, s, method == "idiolect") for s in samples]
        assert [entry.questioned_count, entry.known_count, entry.background_count] == expected
        words = [token for token in entry.ngram.split() if token not in ("<s>", "</s>")]
        assert [QUESTIONED[a:b].split() for a, b in entry.spans] == [words] * expected[0]
    token_counts = [size.token_count for size in report.sample_sizes.values()]
    assert token_counts == [240 * len(texts) for texts in samples]


def test_report_likelihood_ratio_matches_llr_in_each_base(models):
    report = json.loads(build_forensic_report(models, "s0", QUESTIONED).to_json())
    assert report["ln_lr"] == models.llr("s0", QUESTIONED) > 0
    assert report["likelihood_ratio"] == pytest.approx(10 ** report["log10_lr"])
    assert report["likelihood_ratio"] == pytest.approx(math.exp(report["ln_lr"]))
    assert report["warnings"] == []


def test_report_lists_shared_topic_and_weights_sum_to_explanation():
    topic = "\nyacht harbor w0x0 anchor w1x1 regatta" * 4
    known = {"s0": [KNOWN["s0"][0] + topic, *KNOWN["s0"][1:]]}
    models, text = pylsaspk.enroll(known, BACKGROUND), QUESTIONED + topic
    report, explanation = build_forensic_report(models, "s0", text), models.explain("s0", text)
    assert [tuple(vars(entry).values()) for entry in report.shared_words[:4]] == [
        (word, 4, 1, 0) for word in ("anchor", "harbor", "regatta", "yacht")
    ]
    assert report.topic_penalty > 0
    listed_weight = sum(entry.weight for entry in report.ngrams_for + report.ngrams_against)
    assert listed_weight + report.unlisted_weight - report.topic_penalty == pytest.approx(
        sum(weight for _, weight in explanation.in_favour + explanation.against)
    )


@pytest.mark.parametrize(("count", "source"), [(12, "enrolled"), (2, "background")])
def test_validation_repeats_the_trials_of_the_calibration(monkeypatch, tmp_path, count, source):
    results, run_trials = [], calibration.run_trials

    def record_trials(*arguments):
        results.append(run_trials(*arguments))
        return results[-1]

    for module in calibration, validation_trials:
        monkeypatch.setattr(module, "run_trials", record_trials)
    pylsaspk.enroll(dict(list(KNOWN.items())[:count]), BACKGROUND).save(tmp_path / "models")
    report = build_forensic_report(pylsaspk.load(tmp_path / "models"), "s0", QUESTIONED)
    fitted, repeated = results
    for fitted_trials, repeated_trials in zip(fitted, repeated, strict=True):
        np.testing.assert_array_equal(repeated_trials["score"], fitted_trials["score"])
    trials = report.validation
    assert (trials.source, trials.speaker_count) == (source, 12)
    assert np.median(trials.nontarget_log10_lrs) < 0 < np.median(trials.target_log10_lrs)


def test_report_of_unscorable_text_has_no_ratio(models, tmp_path):
    report = build_forensic_report(models, "s0", "[silence]")
    assert json.loads(report.to_json())["score"] is report.likelihood_ratio is None
    report.save_html(tmp_path / "case.html")
    assert "the test is unscorable" in (tmp_path / "case.html").read_text()


def test_report_warns_if_questioned_text_is_known(models):
    (warning,) = build_forensic_report(models, "s0", KNOWN["s0"][0]).warnings
    assert "one of the known texts" in warning


def test_report_rejects_vector_models_and_invalid_top(models):
    with pytest.raises(InputError, match="idiolect, lsa or bigram, got vectors"):
        build_forensic_report(pylsaspk.enroll({"a": [[1.0, 0.0]]}, method="vectors"), "a", [0, 1])
    with pytest.raises(InputError, match="top must be at least 1, got 0"):
        build_forensic_report(models, "s0", QUESTIONED, top=0)


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_html_keeps_markup_in_texts_and_names_as_text(tmp_path):
    name, token = "</title><i>Ann</i>", '"><u>'
    models = pylsaspk.enroll({name: [(token, "b") * 9], "bo": ["c d e"]}, method="bigram")
    tokens = (token, "b", "<script>&amp;</script>", "\u202e\x1b")
    build_forensic_report(models, name, tokens).save_html(tmp_path / "case.html")
    page = PageParser((tmp_path / "case.html").read_text(encoding="utf-8"))
    assert not {"i", "u", "script"} & set(page.tags)
    assert '"><u> b <script>&amp;</script> \\u202e\\x1b' in page.text
    assert f"Known speaker: {name}" in page.text
    assert "There is no likelihood ratio" in page.text
