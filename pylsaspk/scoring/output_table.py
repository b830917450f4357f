"""The columns of a score file, in each output format."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pylsaspk.files.output_format import NIST_NAME_BY_ROLE, OutputFormat
from pylsaspk.files.table_writer import SCORE_HEADER, TableSchema, write_table
from pylsaspk.scoring.encoded_trials import EncodedTrials, ScoredBlock


def build_schema(
    trials: EncodedTrials, out_format: OutputFormat, quality: Sequence[str]
) -> TableSchema:
    if out_format == "nist":
        # The columns of a list without a header are named after their roles.
        header = [NIST_NAME_BY_ROLE.get(name, name) for name in (*trials.column_names, "score")]
        return TableSchema(header, trials.column_values, is_nist=True)
    header = [f"{side}_{name}" for name in quality for side in ("model", "test")]
    return TableSchema([*SCORE_HEADER, *header], [trials.model_ids, trials.test_ids])


def write_output(
    path: Path,
    schema: TableSchema,
    blocks: Iterable[ScoredBlock],
    temporary_directory: Path,
    workers: int | None = None,
) -> None:
    # The copied columns of the list, if there are any, replace the two ids.
    table_blocks = ((codes[-len(schema.values) :], numbers) for codes, numbers in blocks)
    write_table(path, schema, table_blocks, temporary_directory, workers)
