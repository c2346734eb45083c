"""The code in the README, the manual and the docstrings runs as written."""

import ast
import doctest
import importlib
import re
from pathlib import Path

import matplotlib
import pytest

import streamkde as sk
from tools import api_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".") or page.parent == ROOT]
SOURCES = [
    path for path in sorted(ROOT.glob("streamkde/**/*.py")) if ">>>" in path.read_text("utf-8")
]


def relative(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_pages(page):
    text, names = page.read_text("utf-8"), {"__name__": "__page__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, relative(page), "exec"), names)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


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
    titles = re.findall(r"^##+ (.*)", text, re.MULTILINE)
    anchors = [re.sub("[,()]", "", title.lower()).replace(" ", "-") for title in titles]
    assert [to for to in re.findall(r"\]\(#(.*?)\)", text) if anchors.count(to) != 1] == []


def test_the_core_is_compiled():
    assert not importlib.import_module("streamkde._core.forgetting.memory").__file__.endswith(".py")
