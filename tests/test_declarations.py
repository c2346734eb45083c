"""The build translates a compiled module with its meaning intact, or refuses it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools.declarations import Untranslatable, stage_package

HEAD = "import cython\n\nfrom streamkde._core.base.c_types import Index\n\n"
OTHER = f"""{HEAD}LIMIT = 3


@cython.cclass
class Box:
    size: Index

    @cython.cfunc
    def empty(self) -> None:
        self.size = 0
"""
FUNCTION = "@cython.cfunc\ndef f({}) -> {}:\n    {}"
CLASS = "@cython.cclass\nclass A:\n    {}"
METHOD = CLASS.format("{}\n    def f({}) -> float:\n        return 1.0")


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """The staged source and the `.pxd` of a module with this text."""
    monkeypatch.chdir(tmp_path)
    Path("pack").mkdir()
    Path("pack/other.py").write_text(OTHER)

    def staged(text, head=HEAD):
        Path("pack/mine.py").write_text(f"{head}{text}\n", "utf-8")
        path = stage_package(Path("pack"), Path("staged"))["pack.mine"]
        source = path.read_text("utf-8")
        assert source.count("\n") == f"{head}{text}\n".count("\n")
        return source, path.with_suffix(".pxd").read_text("utf-8")

    return staged


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        (FUNCTION.format("x: float = 1.0", "float", "return x"), 2, "no default"),
        (FUNCTION.format("*, x: float", "float", "return x"), 2, "no default"),
        (FUNCTION.format("x: float, /", "float", "return x"), 2, "no default"),
        (FUNCTION.format("*xs: float", "float", "return 1"), 2, "no default"),
        (FUNCTION.format("**xs: float", "float", "return 1"), 2, "no default"),
        (FUNCTION.format("x: list[\nfloat]", "float", "return 1"), 2, "one line"),
        (FUNCTION.format("x: Index | None", "float", "return 1"), 2, "cannot be None"),
        (FUNCTION.format("x: cython.int", "float", "return 1"), 2, "c_types"),
        (FUNCTION.format("", "'None'", "pass"), 2, "unquoted"),
        (FUNCTION.format("x", "None", "if x: return"), 3, "line of its own"),
        (FUNCTION.format("", "None", "pass") + "\ndef g():\n    return f()", 5, "C status"),
        (FUNCTION.format("", "None", "pass").replace("cfunc", "ccall"), 2, "would get 0"),
        (FUNCTION.format("", "None", "pass").replace("def", "async def"), 2, "async"),
        ("\n".join([FUNCTION.format("", "None", "pass")] * 2), 2, "once"),
        ("@cython.exceptval(-2)\n" + FUNCTION.format("", "float", "return 1"), 1, "exceptval"),
        ("@cython.nogil\n" + FUNCTION.format("", "float", "return 1"), 1, "nogil"),
        (
            "@cython.exceptval(check=False)\n" + FUNCTION.format("", "float", "raise E"),
            4,
            "swallow",
        ),
        ("class A:\n    @cython.cfunc\n    def f(self): pass", 3, "in a C class"),
        ("if True:\n    @cython.cclass\n    class A: pass", 3, "top level"),
        (METHOD.format("@property\n    @cython.cfunc", "self"), 3, "@property"),
        (METHOD.format("@cython.cfunc\n    @staticmethod", "x"), 4, "@staticmethod"),
        (METHOD.format("@cython.cfunc", "this"), 4, "`self`"),
        (CLASS.format("size: float = 1.0"), 3, "cannot have a value"),
        (CLASS.format("size = cython.declare(cython.int)"), 3, "annotations alone"),
        (CLASS.format("_fields = 'a'"), 3, "annotations alone"),
        (CLASS.format("if True:\n        size: float"), 3, "only fields"),
        (CLASS.format("a: float; b: float"), 3, "line of its own"),
        (CLASS.format("pass").replace("A:", "A(metaclass=M):"), 2, "keywords"),
        (
            "from pack.other import Box\nclass A(Box):\n  def f(self):\n    return self.empty()",
            4,
            "C status",
        ),
        ("from pack.other import Box as Crate", 1, "without `as`"),
        ("from streamkde._core.base.c_types import Flag as Bit", 1, "without `as`"),
        ("from pack.other import *", 1, "name what"),
        (FUNCTION.format("x: Annotated[Pointer, 4]", "None", "pass"), 2, "only a field"),
        (CLASS.format("x: Annotated[Pointer, SIZE]"), 3, "literal"),
        ("from .other import Box", 1, "full name"),
        ("from pack import other", 1, "not the module"),
        ("import pack.other as other", 1, "not the module"),
        ("def f():\n    from pack.other import Box", 2, "top level"),
        ("import cython as c", 1, "import cython"),
        ("from cython import cfunc", 1, "import cython"),
    ],
)
def test_what_would_be_lost_is_refused_with_its_place(stage, text, line, advice):
    with pytest.raises(Untranslatable) as refusal:
        stage(text)
    assert str(refusal.value).startswith(f"{Path('pack/mine.py')}:{line + HEAD.count(chr(10))}: ")
    assert advice in str(refusal.value)


def test_only_the_annotations_lose_their_element_types(stage):
    arguments = "é: list[float], b: dict[str, list[float]] | None, c: list[int] | str"
    source, header = stage(FUNCTION.format(arguments, "None", "pass"))
    assert "def f(é: list, b: dict | None, c: list[int] | str) -> cython.int:" in source
    assert "cdef int f(list é, dict b, object c) except? -1" in header


def test_a_field_can_be_a_c_array(stage):
    assert "cdef public double[16] ring" in stage(CLASS.format("ring: Annotated[Pointer, 16]"))[1]


def test_what_only_a_type_checker_reads_is_left_out(stage):
    hints = "if TYPE_CHECKING:\n        size: float\n    @overload\n    def f(self): ...\n"
    source, header = stage(CLASS.format(hints + "    def f(self): return 1"))
    assert source.split("class A:")[1].strip() == "def f(self): return 1"
    assert "size" not in header


def test_a_module_is_found_however_its_import_is_laid_out(stage):
    assert "cdef class A:" in stage(CLASS.format("pass"), head="import cython  # compiled\n")[1]


PROGRAM = '''from pack.other import LIMIT as MOST, Box

SEEN = []


@cython.cclass
class Crate(Box):
    """One\x0c

    two"""
    @cython.cfunc
    def note(self, x: float) -> None:
        def doubled():
            return 2 * x

        if x < 0:
            return None
        return SEEN.append(
            doubled()
        )

    names: dict[
        str, float
    ]

    @cython.cfunc
    def slow(self, x: float) -> None:
        if x > MOST:
            raise ValueError("too large")
        return self.note(x)

    def run(self, x):
        self.slow(x)
'''
TRIAL = """
import pack.other
from pack.mine import SEEN, Crate
assert not pack.other.__file__.endswith(".py")
assert (Crate().run(2), Crate().run(-1), SEEN, Crate._fields) == (None, None, [4.0], "names")
assert "\\n\\n" in Crate.__doc__
try:
    Crate().run(4)
except ValueError:
    print("raised")
"""


def test_a_translated_module_does_what_its_source_says(stage, monkeypatch):
    pytest.importorskip("Cython")
    stage(PROGRAM)
    monkeypatch.setenv("CFLAGS", "-O0 -g0")
    for package in Path("staged/streamkde/_core/base/c_types.pxd").parents[:3]:
        (package / "__init__.py").touch()
    build = ["-m", "Cython.Build.Cythonize", "-3", "-i", "pack/other.py", "pack/mine.py"]
    for arguments in (build, ["-c", TRIAL]):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd="staged", capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == "raised\n"
