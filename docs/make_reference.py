"""Writes api.md from the docstrings, and cli.md from the commands' help texts."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import typer

import pylsaspk
from pylsaspk.cli.main import app

DIRECTORY = Path(__file__).parent
#: The text above this line of a page is not generated.
MARKER = "<!-- The rest is written by make_reference.py. -->\n"
SECTIONS = {
    "Speakers": "enroll fit_background load link extract_embeddings Models Decision ReasonCode "
    "Match",
    "Forensic reports": "build_forensic_report ForensicReport",
    "Utterances and corpora": "read_item open_corpus CorpusOptions Corpus Utterance",
    "Trial lists": "score_trials merge_shards ListOptions",
    "Evaluation": "evaluate compare Report train_fusion fuse Fusion metrics run_benchmark",
    "Kernels": "dtw similarity subspace NgramCounter cepstra",
    "Methods and errors": "Method InputError DataWarning",
}

type Definition = tuple[ModuleType, ast.stmt]


@cache
def find_definition(module: ModuleType, name: str) -> Definition | None:
    """Follow imports to the statement that defines `name`, if that is in this package."""
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pylsaspk"):
            for alias in node.names:
                if (alias.asname or alias.name) in (name, "*"):
                    source_name = name if alias.name == "*" else alias.name
                    return find_definition(import_module(node.module), source_name)
        elif getattr(node, "col_offset", 1) == 0 and get_defined_name(node) == name:
            return module, node
    return None


def get_defined_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        is_overload = "overload" in map(ast.unparse, node.decorator_list)
        return None if is_overload else node.name
    if isinstance(node, ast.TypeAlias | ast.Assign):
        return ast.unparse(node.name if isinstance(node, ast.TypeAlias) else node.targets[0])
    return None


def get_comment(module: ModuleType, node: ast.stmt) -> str:
    """Return the ``#:`` comment above a statement."""
    preceding = "".join(inspect.getsourcelines(module)[0][: node.lineno - 1])
    comment = re.search(r"(?:^ *#:.*\n)*\Z", preceding, re.MULTILINE)[0]
    return " ".join(comment.replace("#:", "").replace("``", "`").split())


def is_property(node: ast.FunctionDef) -> bool:
    return any("property" in ast.unparse(decorator) for decorator in node.decorator_list)


def format_signature(node: ast.FunctionDef, name: str) -> str:
    """Format a signature as the source spells it, so that type aliases keep their names."""
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args)).replace("=", " = ")
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    signature = f"{name}{returns}" if is_property(node) else f"{name}({arguments}){returns}"
    text, *parameters = re.split(r"(?<=,) (?=\*|\w+:)", signature.replace("'", '"'))
    for parameter in parameters:
        is_short = len(text.rpartition("\n")[2]) + len(parameter) < 100
        text += (" " if is_short else "\n    ") + parameter
    return f"```text\n{text}\n```"


def format_docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    """Convert a Google-style docstring to Markdown."""
    docstring = (ast.get_docstring(node) or "").replace("``", "`")
    summary, *sections = re.split(r"^([A-Z]\w+):\n", docstring, flags=re.MULTILINE)
    blocks = [summary.strip()]
    for heading, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if heading == "Examples":
            parts = body.strip().split("\n\n")
            blocks += [f"```pycon\n{p}\n```" if p.startswith(">>>") else p for p in parts]
        elif heading in ("Args", "Attributes", "Raises"):
            entries = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", body.strip(), flags=re.MULTILINE)
            blocks += [f"**{heading.replace('Args', 'Parameters')}**", entries]
        else:
            blocks.append(f"**{heading}** {body.strip()}")
    return "\n\n".join(blocks)


def iter_members(node: ast.ClassDef, is_exported: bool) -> Iterator[Any]:
    """Yield the public fields and methods. Of a type that is not exported, a method is public only
    if its docstring has sections.
    """
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and not ast.unparse(member).startswith("_"):
            yield member
        elif isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
            docstring = ast.get_docstring(member) or ""
            if docstring and (is_exported or re.search(r"^(Args|Returns):", docstring, re.M)):
                yield member


def format_entry(name: str, definition: Definition, is_exported: bool) -> tuple[str, list[Any]]:
    """Return the Markdown of one name, and the annotations that it shows."""
    module, node = definition
    blocks, annotations, members = [f"### `{name}`"], [], [node]
    if isinstance(node, ast.TypeAlias | ast.Assign):
        blocks += [f"```text\n{ast.unparse(node.value)}\n```", get_comment(module, node)]
        annotations.append(node.value)
    elif isinstance(node, ast.ClassDef):
        members = list(iter_members(node, is_exported))
        fields = [member for member in members if isinstance(member, ast.AnnAssign)]
        annotations += [*node.bases, *(field.annotation for field in fields)]
        comments = {ast.unparse(field): get_comment(module, field) for field in fields}
        lines = [f"{field}  # {text}" if text else field for field, text in comments.items()]
        header = ast.unparse(ast.ClassDef(node.name, node.bases, body=[ast.Pass()]))
        blocks.append("```text\n" + "\n    ".join([header.split("\n")[0], *lines]) + "\n```")
        blocks.append(format_docstring(node))
    for member in members:
        if isinstance(member, ast.FunctionDef):
            qualified_name = name if member is node else f"{name}.{member.name}"
            blocks += [format_signature(member, qualified_name), format_docstring(member)]
            arguments = (x for x in ast.walk(member.args) if isinstance(x, ast.arg))
            annotations += [member.returns, *(argument.annotation for argument in arguments)]
    return "\n\n".join(filter(None, blocks)), list(filter(None, annotations))


def iter_exported_definitions(names: str) -> Iterator[tuple[str, Definition]]:
    for name in names.split():
        if isinstance(value := getattr(pylsaspk, name), ModuleType):
            for member in value.__all__:
                yield f"{name}.{member}", find_definition(value, member)
        else:
            yield name, find_definition(sys.modules[value.__module__], name)


def build_api_page() -> str:
    """List the exported names, and then every type of this package that they mention."""
    blocks, type_entries = [], {}
    pending: list[tuple[ModuleType, ast.expr]] = []
    visited = set()
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name, (module, node) in iter_exported_definitions(names):
            text, annotations = format_entry(name, (module, node), is_exported=True)
            blocks.append(text)
            visited.add((module, node.lineno))
            pending += [(module, annotation) for annotation in annotations]
    for owner, annotation in pending:
        for name in (x.id for x in ast.walk(annotation) if isinstance(x, ast.Name)):
            definition = find_definition(owner, name)
            if definition and (key := (definition[0], definition[1].lineno)) not in visited:
                visited.add(key)
                text, annotations = format_entry(name, definition, is_exported=False)
                type_entries[name, definition[0].__name__] = text
                pending += [(definition[0], nested) for nested in annotations]
    return "\n\n".join([*blocks, "## Types", *map(type_entries.get, sorted(type_entries))])


def iter_command_help(command: Any, context: typer.Context) -> Iterator[str]:
    yield f"## `{context.command_path}`\n\n```text\n{command.get_help(context)}\n```"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_help(subcommand, typer.Context(subcommand, context, name))


def build_cli_page() -> str:
    command = typer.main.get_command(app)
    context = typer.Context(command, info_name="pylsaspk", terminal_width=100)
    return "\n\n".join(iter_command_help(command, context))


def build_pages() -> dict[Path, str]:
    bodies = {DIRECTORY / "api.md": build_api_page(), DIRECTORY / "cli.md": build_cli_page()}
    return {
        path: f"{path.read_text().partition(MARKER)[0]}{MARKER}\n{body}\n"
        for path, body in bodies.items()
    }


if __name__ == "__main__":
    for path, page in build_pages().items():
        path.write_text(page)
