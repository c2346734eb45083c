"""Imports point one way, and every class has a name of its own."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A part may import from itself and from those before it.
PARTS = [
    "_core.base",
    "_core.maths",
    "_core.summaries",
    "_core.forgetting",
    "_core.estimates",
    "_core.learners",
    "_display",
    "densities",
    "models",
    "_specs",
    "_saving",
    "feeds.parsing",
    "feeds.files",
    "feeds.live",
    "feeds",
    "replay.streams",
    "replay.reference",
    "replay.findings",
    "replay.compare",
    "replay.report",
    "replay",
    "fitting",
    "watch",
    "report",
    "cli",
    "__main__",
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in sorted((ROOT / "streamkde").rglob("*.py"))
}


def imported(tree):
    """The package's modules that are named anywhere, also in functions and for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports name their module in full"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in TREES else node.module


IMPORTS = {name: set(imported(tree)) & TREES.keys() for name, tree in TREES.items()}
# The package itself only lists the public names, and imports each on first use.
del IMPORTS["streamkde"]


def rank(module):
    found = [part for part in PARTS if f"{module}.".startswith(f"streamkde.{part}.")]
    assert found, f"{module} has no place in PARTS"
    return PARTS.index(max(found, key=len))


def test_imports_point_one_way():
    pairs = [(name, other) for name, others in IMPORTS.items() for other in others - {"streamkde"}]
    assert [(name, other) for name, other in pairs if rank(other) > rank(name)] == []


def test_no_modules_import_each_other():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_the_references_share_no_arithmetic_with_the_estimators():
    used = {other for name in IMPORTS if ".replay.reference" in name for other in IMPORTS[name]}
    assert {name for name in used if ".replay." not in name} == {
        "streamkde._core.forgetting.policy"
    }


def test_the_top_level_has_at_most_five_modules():
    assert len(list((ROOT / "streamkde").glob("*.py"))) <= 5


def test_no_class_name_occurs_twice():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
