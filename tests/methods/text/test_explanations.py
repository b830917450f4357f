from pylsaspk.methods.text.explanations import PRINTED_NGRAM_COUNT, TextExplanation


def test_from_weights_sorts_by_magnitude_then_alphabetically():
    explanation = TextExplanation.from_weights(
        {"so": 1, "um": -1, "you know": 3, "oh": 1, "a": 0, "uh": -2}
    )
    assert explanation.in_favour == (("you know", 3), ("oh", 1), ("so", 1))
    assert explanation.against == (("uh", -2), ("um", -1))


def test_repr_lists_largest_weights_and_sums_remainder():
    lines = str(
        TextExplanation.from_weights({f"w{k}": k for k in range(1, PRINTED_NGRAM_COUNT + 4)})
    ).splitlines()
    assert lines[1].split() == [f"+{PRINTED_NGRAM_COUNT + 3}", f"w{PRINTED_NGRAM_COUNT + 3}"]
    assert lines[-2].split() == ["+6", "(3", "more)"]
    assert lines[-1] == "Against it: nothing"
