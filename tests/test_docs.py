"""The code in the README, the manual and the docstrings runs, and prints what they show."""

import ast
import doctest
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main
from tools import api_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".") or page.parent == ROOT]
SOURCES = [
    path for path in sorted(ROOT.glob("streamkde/**/*.py")) if ">>>" in path.read_text("utf-8")
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A command, which a backslash may continue, and the lines up to the next one.
PROMPTED = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def relative(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


def anchors_of(text):
    titles = re.findall(r"^#+ (.*)", re.sub(FENCED, "", text), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def output_of(command):
    """Run a line of a console block. A plain command of ours is spared a process's start-up."""
    if command.startswith("streamkde ") and "|" not in command:
        result = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
        status, output = result.exit_code, result.output
    else:
        python = shlex.quote(sys.executable)
        names = f'python() {{ {python} "$@"; }}; streamkde() {{ python -m streamkde "$@"; }}'
        shell = ["bash", "-o", "pipefail", "-c", f"{names}; exec 2>&1; {command}"]
        done = subprocess.run(shell, stdout=subprocess.PIPE, encoding="utf-8", timeout=120)
        status, output = done.returncode, done.stdout
    assert status == 0, output
    return output


def assert_shown(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if not doctest.OutputChecker().check_output(shown, printed, flags):
        pytest.fail(f"The page shows:\n{shown}\nThe real output is:\n{printed}", pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_pages(page, capsys, monkeypatch):
    """`python` and `console` blocks run, and an `output` block is what the one before it prints."""
    monkeypatch.setenv("COLUMNS", "100")
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__page__"}
    for language, block in re.findall(FENCED, page.read_text("utf-8")):
        if language == "python":
            capsys.readouterr()
            exec(compile(block, relative(page), "exec"), names)
        elif language == "output":
            assert_shown(block, capsys.readouterr().out)
        elif language == "console":
            for command, shown in re.findall(PROMPTED, block):
                assert_shown(shown, output_of(command))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=relative)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target.read_text("utf-8")), f"{name}#{anchor}"


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in PAGES[1:] if f"]({relative(page)})" not in readme] == []


@pytest.mark.parametrize("path", SOURCES, ids=relative)
def test_docstrings(path):
    # Read from the source, since doctest cannot look into a compiled module.
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            names = dict(vars(importlib.import_module(name)))
            runner.run(parser.get_doctest(ast.get_docstring(node) or "", names, name, None, 0))
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("name", sk.__all__)
def test_every_public_name_has_an_example(name):
    assert ">>>" in getattr(sk, name).__doc__


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "run `make api`"


def test_the_api_reference_has_every_public_name_and_method():
    text = api_reference.page()
    for module in (sk, *map(importlib.import_module, ("streamkde.feeds", "streamkde.replay"))):
        names = [name for name in module.__all__ if callable(getattr(module, name))]
        assert [name for name in names if f"\n| [{name}](#" not in text] == []
    for cls in sk.KDE, sk.MultivariateKDE, sk.Categorical, sk.BayesClassifier, sk.AnomalyDetector:
        ours = [base for base in cls.__mro__ if base.__module__.startswith("streamkde")]
        names = {name for base in ours for name in vars(base) if not name.startswith("_")}
        assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
    anchors = anchors_of(text)
    assert [to for to in re.findall(r"\]\(#(.*?)\)", text) if anchors.count(to) != 1] == []


def test_the_core_is_compiled():
    assert not importlib.import_module("streamkde._core.forgetting.memory").__file__.endswith(".py")
