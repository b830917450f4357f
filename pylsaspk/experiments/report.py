"""Running the experiments that suit a protocol's data, and writing their report."""

from collections.abc import Iterator, Sequence

from pylsaspk.benchmark.comparison import format_markdown_table
from pylsaspk.benchmark.protocol_files import write_rows
from pylsaspk.core.atomic_write import write_atomically
from pylsaspk.core.errors import require_choice
from pylsaspk.core.utterances import Kind
from pylsaspk.evaluation.curve import Costs
from pylsaspk.experiments import passphrases, transcripts
from pylsaspk.experiments.study import Study, Table


def run_experiments(study: Study, names: Sequence[str] = ()) -> Iterator[Table]:
    """Run the named experiments, or all, and yield each table. Write `report.md` at the end."""
    protocol, directory = study.protocol, study.output_directory
    experiments = passphrases.EXPERIMENTS
    if protocol.kind == Kind.TEXT:
        experiments = transcripts.list_experiments(study.audio_protocol is not None)
    for name in names:
        require_choice("--only", name, experiments)
    (directory / "scores").mkdir(parents=True, exist_ok=True)
    # An interrupted run must not leave the report of an earlier run next to its own files.
    (directory / "report.md").unlink(missing_ok=True)
    sections = [
        "# The papers' experiments",
        f"{len(protocol.enrollment):,} models, {len(protocol.background):,} background entries and "
        f"{len(protocol.trials):,} trials, of which {protocol.is_target.sum():,} are target "
        f"trials. minDCF: {Costs()}. Intervals are 95 % bootstrap intervals over "
        f"{'the listed speakers' if protocol.speakers else 'speakers inferred from the key'}. A "
        "change is the interval of a system's value minus that of the first system in its table.",
    ]
    for name in dict.fromkeys(names or experiments):
        table = experiments[name](study, name)
        rows = [table.header, *table.rows]
        write_rows(directory / f"{name}.csv", rows, ",")
        sections += [f"## {table.title}", format_markdown_table(rows)]
        if table.figure_path:
            sections.append(f"![{name}]({table.figure_path.name})")
        yield table
    with write_atomically(directory / "report.md") as stream:
        stream.write("\n\n".join(sections).encode() + b"\n")
