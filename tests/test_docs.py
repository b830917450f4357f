"""Runs the ``python`` and ``sh`` blocks of each page, in a directory where the demo has run."""

import doctest
import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pylsaspk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: The commit of the last release.
RELEASE = "9581ec4"
# This runs the checkout's command, whether or not it is installed.
PREAMBLE = f'set -euo pipefail; pylsaspk() {{ "{sys.executable}" -m pylsaspk "$@"; }}\n'


def run_shell(script, directory):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(
        ["bash", "-c", PREAMBLE + script],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert not run.returncode, run.stderr
    return run


def find_code_blocks(text):
    return re.findall(r"^```(python|sh)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    run = run_shell("pylsaspk demo", directory)
    return directory / "demo", run


def test_demo_reports_synthetic_data_and_writes_plots(demo):
    directory, run = demo
    assert "generated" in run.stderr
    rates = [float(rate) for rate in re.findall(r"^EER +([\d.]+) %", run.stdout, re.MULTILINE)]
    assert len(rates) == 2
    assert max(rates) < 15
    assert all((directory / kind / "det.png").stat().st_size for kind in ("text", "audio"))


def run_examples(text, demo, directory, monkeypatch):
    shutil.copytree(demo[0], directory / "demo")
    monkeypatch.chdir(directory)
    names = {"__name__": "__docs__"}
    for language, code in find_code_blocks(text):
        if language == "sh":
            run_shell(code, directory)
        else:
            exec(compile(code, "example", "exec"), names)


@pytest.mark.usefixtures("interpreted_peers")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_code_blocks(page.read_text())],
    ids=lambda page: page.name,
)
def test_page_examples_run(page, demo, tmp_path, monkeypatch):
    run_examples(page.read_text(), demo, tmp_path, monkeypatch)


def run_git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)


@pytest.mark.usefixtures("interpreted_peers")
@pytest.mark.parametrize(
    "page", run_git("grep", "-lE", "^```(python|sh)$", RELEASE, "--", "*.md").split()
)
@pytest.mark.slow
def test_last_release_examples_still_run(page, demo, tmp_path, monkeypatch):
    text, current_path = run_git("show", page), ROOT / page.partition(":")[2]
    if current_path.exists() and find_code_blocks(text) == find_code_blocks(
        current_path.read_text()
    ):
        pytest.skip("today's page has the same examples")
    run_examples(text, demo, tmp_path, monkeypatch)


def test_reference_pages_are_current():
    generator = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    for path, page in generator["build_pages"]().items():
        assert page == path.read_text(), "run python docs/make_reference.py"
        assert not re.search(r"^(?!>>>).*\w\((.*: |.* -> )Any\b", page, re.MULTILINE)
    assert {*" ".join(generator["SECTIONS"].values()).split(), "Source"} == set(pylsaspk.__all__)


def iter_public_objects():
    for value in (getattr(pylsaspk, name) for name in pylsaspk.__all__ if name != "Source"):
        names = value.__all__ if inspect.ismodule(value) else ()
        yield from [getattr(value, name) for name in names] or [value]


@pytest.mark.filterwarnings("ignore::pylsaspk.DataWarning")
@pytest.mark.parametrize("value", list(iter_public_objects()), ids=lambda value: value.__name__)
def test_docstring_lists_parameters_and_examples_run(value, tmp_path, monkeypatch):
    """The examples of a class and of its methods run in source order, in one namespace."""
    monkeypatch.chdir(tmp_path)
    members = [value, *(vars(value).values() if inspect.isclass(value) else ())]
    functions = [getattr(member, "__func__", member) for member in members]
    functions = [x for x in functions if inspect.isfunction(x) and not x.__name__.startswith("_")]
    for function in (function for function in functions if function.__doc__):
        parameters = function.__code__.co_varnames[
            : function.__code__.co_argcount + function.__code__.co_kwonlyargcount
        ]
        assert [
            x
            for x in parameters
            if x not in ("self", "cls") and not re.search(rf"\b{x}[:,]", function.__doc__)
        ] == []
    text = "\n\n".join(x.__doc__ or "" for x in dict.fromkeys([value, *functions]))
    examples = doctest.DocTestParser().get_doctest(text, {}, value.__name__, None, None)
    result = doctest.DocTestRunner().run(examples)
    # A result type needs no example, as the function that returns it has one.
    assert result.attempted or hasattr(value, "_fields") or value is pylsaspk.ForensicReport
    assert not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
