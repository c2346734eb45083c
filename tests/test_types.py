"""mypy passes a user's right script, and finds each mistake in a wrong one."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import GenericAlias

import numpy as np
from numpy.typing import NDArray

import streamkde as sk

ROOT = Path(__file__).parents[1]
RIGHT, WRONG = (Path("tests", "typed", name) for name in ("right.py", "wrong.py"))


def test_mypy_finds_the_planted_mistakes_and_no_others():
    # With the project's settings, so that it starts from the cache that `make lint` leaves.
    command = [sys.executable, "-m", "mypy", RIGHT, WRONG]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found = set(re.findall(r"^(.+?):(\d+): error: .*\[([\w-]+)\]$", said.stdout, re.MULTILINE))
    planted = {
        (str(WRONG), str(number), line.rpartition("  # ")[2])
        for number, line in enumerate((ROOT / WRONG).read_text("utf-8").splitlines(), 1)
        if "  # " in line
    }
    assert planted and found == planted, said.stdout + said.stderr


def test_the_right_script_runs_and_gets_the_types_that_it_was_promised(monkeypatch):
    def checked(value, kind):
        kind = np.ndarray if kind == NDArray[np.float64] else kind
        assert isinstance(value, kind.__origin__ if isinstance(kind, GenericAlias) else kind)
        return value

    monkeypatch.setattr("typing.assert_type", checked)
    runpy.run_path(str(ROOT / RIGHT))


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(sk.__file__).read_text("utf-8"))
    exported = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)} - {None}
    assert exported == set(sk.__all__)
