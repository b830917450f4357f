import numpy as np

from pylsaspk.files.ids import IdEncoder


def test_encode_assigns_codes_by_first_appearance_across_calls(rng):
    names = ["007", "7", "NA", "1e3", "", *(f"a-long-utterance-id-{k}" for k in range(5000))]
    encoder, expected = IdEncoder(), {}
    for size in (0, 1, 17, 20_000, 300):
        ids = [names[k] for k in rng.integers(len(names), size=size)]
        codes = encoder.encode(ids)
        np.testing.assert_array_equal(codes, [expected.setdefault(id, len(expected)) for id in ids])
    assert encoder.names == list(expected)


def test_encode_matches_dictionary_for_runs_cycles_and_random_order(rng):
    numbers = [*np.repeat(range(90), 70), *np.tile(range(300), 5), *rng.integers(400, size=2000)]
    ids, expected = [f"id{number}" for number in numbers * 2], {}
    codes = IdEncoder().encode(ids)
    assert codes.tolist() == [expected.setdefault(id_, len(expected)) for id_ in ids]
