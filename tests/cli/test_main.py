"""Behavior that the root command gives every subcommand."""

import pytest
import typer
from typer.core import TyperGroup

from pylsaspk.cli.main import app


def iter_single_valued_options(command, words=()):
    if isinstance(command, TyperGroup):
        for name, subcommand in command.commands.items():
            yield from iter_single_valued_options(subcommand, (*words, name))
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            yield " ".join(words), option.opts[0]


def test_repeated_single_valued_option_is_rejected_by_every_command(run):
    for command, option in dict(iter_single_valued_options(typer.main.get_command(app))).items():
        status, _, messages = run(f"{command} {option} 1 {option}=2")
        assert status == 2
        assert messages == f"error: {option} takes one value, but is given 2 times\n"


def test_repeated_flags_and_list_options_are_accepted(run):
    inputs = "--data absent --trials --trials --out out"
    _, _, messages = run(f"score {inputs} --llr --llr --option a=1 --option b=2")
    assert "absent does not exist" in messages


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_score_help_groups_options_in_sections(run, flag):
    _, output, _ = run(f"score {flag}")
    landmarks = ["Score normalisation:", "--cohort-by", "Reading utterances:", "--channel"]
    assert sorted(landmarks, key=output.index) == landmarks
