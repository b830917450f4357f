import pytest

from pylsaspk import InputError
from pylsaspk.methods.options import parse_options


def build_method(
    rank: int = 1,
    floor: float = 0.0,
    deltas: bool = True,
    orders: tuple[int, int] = (1, 1),
    radius: int | None = None,
    words: tuple[str, ...] | int | None = None,
):
    pass


@pytest.mark.parametrize(
    ("name", "raw_value", "expected"),
    [
        ("rank", "12", 12),
        ("floor", 2, 2.0),
        ("deltas", "False", False),
        ("orders", "1,3", (1, 3)),
        ("orders", [2, 5], (2, 5)),
        ("radius", "none", None),
        ("words", "10", 10),
        ("words", "uh,yeah", ("uh", "yeah")),
    ],
)
def test_parse_options_converts_to_annotated_type(name, raw_value, expected):
    value = parse_options("m", build_method, {name: raw_value})[name]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "raw_value"), [("rank", 1.5), ("rank", "x"), ("deltas", "maybe"), ("orders", "1,2,3")]
)
def test_parse_options_names_option_with_invalid_value(name, raw_value):
    with pytest.raises(InputError, match=f"option {name} takes"):
        parse_options("m", build_method, {name: raw_value})


def test_parse_options_lists_known_options():
    with pytest.raises(InputError, match="no option 'rnak'; it has rank, floor"):
        parse_options("m", build_method, {"rnak": 1})
