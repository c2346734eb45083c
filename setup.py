"""Compile the modules that import `cython`. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent / "tools"))
from declarations import stage_package

STAGING = Path("build", "staged")
# Bounds, None and initialisation checks stay on: they cost little, and with them no argument,
# damaged state or second thread can reach memory outside a buffer.
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": True,
    "boundscheck": True,
    "cdivision": True,
    "cpow": True,
    "initializedcheck": True,
    "nonecheck": True,
    "wraparound": False,
}
# No fused multiply-add, so that answers are the same on every processor.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]


class IncrementalBuild(build_ext):
    def run(self):
        if self.inplace:
            # An editable install would use a temporary folder, and the next build start afresh.
            self.build_lib = f"build/lib.{self.plat_name}-{sys.implementation.cache_tag}"
            # What is left of a module that is gone, or no longer compiled, would still be imported.
            for built in Path("streamkde").rglob("*.so"):
                if ".".join([*built.parent.parts, built.name.partition(".")[0]]) not in sources:
                    built.unlink()
        super().run()


# Cython's own support code, compiled once instead of into every module. It takes longest, so it
# goes first.
RUNTIME = "streamkde._cython_runtime"
sources = {RUNTIME: STAGING / "streamkde" / "_cython_runtime.c"}
sources |= stage_package(Path("streamkde"), STAGING)
extensions = [
    Extension(name, [str(path)], extra_compile_args=[] if os.name == "nt" else FLAGS)
    for name, path in sources.items()
]
setup(
    ext_modules=cythonize(
        extensions,
        compiler_directives=DIRECTIVES,
        include_path=[str(STAGING)],
        nthreads=os.cpu_count() if sys.platform == "linux" else 0,
        shared_utility_qualified_name=RUNTIME,
    ),
    cmdclass={"build_ext": IncrementalBuild},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
