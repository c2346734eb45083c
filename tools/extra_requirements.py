"""Print the requirements of one of the project's extras."""

import sys
import tomllib
from pathlib import Path

EXTRAS = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]


def show(extra: str) -> None:
    for requirement in EXTRAS[extra]:
        if requirement.startswith("streamkde["):
            for included in requirement.removeprefix("streamkde[").removesuffix("]").split(","):
                show(included)
        else:
            print(requirement)


show(sys.argv[1])
