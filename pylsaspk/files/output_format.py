"""The output formats of score files. `--help` imports this module, so it must not import NumPy."""

from typing import Literal, get_args

from pylsaspk.core.errors import require_choice

#: "auto" selects the format by the file's suffix, and "nist" is NIST's submission table.
type OutputFormat = Literal["auto", "nist"]

#: The header of a NIST table for each column role.
NIST_NAME_BY_ROLE = {
    "model": "modelid",
    "test": "segmentid",
    "side": "side",
    "label": "targettype",
    "score": "LLR",
}


def validate_output_format(out_format: str) -> None:
    require_choice("out_format", out_format, get_args(OutputFormat.__value__))
