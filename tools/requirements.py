"""Print what the project and one of its extras require, for `pip install --requirement`."""

import argparse
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"] | {"base": []}


def required_by(extra: str) -> Iterator[str]:
    for requirement in EXTRAS[extra]:
        if ours := re.fullmatch(r"streamkde\[(.*)\]", requirement):
            for included in ours[1].split(","):
                yield from required_by(included)
        else:
            yield requirement


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("extra", choices=EXTRAS)
parser.add_argument("--oldest", action="store_true", help="pin each at its lower bound")
given = parser.parse_args()
for requirement in [*PROJECT["dependencies"], *required_by(given.extra)]:
    print(requirement.replace(">=", "==") if given.oldest else requirement)
