"""Write docs/api.md from the signatures and docstrings of the public names.

It reads the source and imports nothing, since a compiled module loses its overloads and its
properties' types. A base class is found by its name, which no other class in the package has.
"""

import ast
import functools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """\
<!-- `make api` writes this page from the docstrings. Edit those, and not the page. -->

# API reference

Every public class and function, with its settings and an example. To decide which one you need,
start with [Choosing an estimator](estimators.md).

A density learns from `update` or `update_many`, and answers questions such as `pdf` at any moment.
A model follows river's interface: `learn_one`, and then `predict_one` or `score_one`. Settings are
fixed when an object is made. The methods that several classes have are described once, under
[Shared methods](#shared-methods). A name without brackets is a property.
"""
TYPES = """\
| name | means |
|---|---|
| `Number`, `Count` | a number, and a whole number: Python's or NumPy's |
| `Reading` | a number. None, NaN and infinities are missing readings, which are skipped and counted |
| `Readings` | a list, array, series or other iterable of readings |
| `Floats` | a NumPy array of float64 |
| `Features` | one row: a dict of values by feature name, or a pandas series |
| `Frame` | a pandas or polars data frame |
| `Table` | many rows: a frame, a dict of columns, a list of rows or a 2-D array |
| `FeatureRanges` | a list of feature names, or a dict of `(low, high)` by name |
| `Time` | a `datetime`, a `numpy.datetime64` or a number of seconds |
| `Times`, `Weights` | one time or weight for all the readings, or one for each |
| `Window`, `HalfLife` | a number of readings, a span such as `"24h"`, or None to forget nothing: see [Forgetting](forgetting.md) |
| `Univariate`, `Multivariate`, `Density` | a density of one number, a density of rows, and any density |
| `SlotDensity` | the class of the density that a `Seasonal` was given |
| `Event` | a dict that describes an alarm: see [Alarms](monitor.md) |
| `PathName`, `Source` | a path; and a path, a binary stream or a frame |
"""  # noqa: E501
# The base classes whose methods are described once, for all that derive from them.
SHARED = {
    "Learner": "Methods for counting and merging",
    "Univariate": "Methods for one number",
    "Multivariate": "Methods for rows",
    "Classifier": "Methods for classifiers",
}
# A top-level name goes under the first heading that has one of its classes, or else under the last.
HEADINGS = {
    "Densities of one number": {"Univariate"},
    "Densities of rows": {"Multivariate"},
    "Densities of categories and cycles": {"Categorical", "Seasonal"},
    "Classifiers": {"Classifier"},
    "Alarms and drift": {"Stateful"},
    "Fitting, comparing, drawing and saving": set(),
}
# These lead their sections. Functions come next, and then the other classes.
FIRST = {"KDE", "MultivariateKDE", "Monitor", "fit", "read_log", "replay"}
SUBPACKAGES = {"feeds": "Reading logs", "replay": "Checking convergence"}
BREAK = "\n\n"
SELVES = ("self", "cls")
C_METHODS = {"cython.cfunc", "cython.ccall"}
PROPERTIES = {"property", "cached_property", "functools.cached_property"}
Definition = ast.ClassDef | ast.FunctionDef


@functools.cache
def parse(module: str) -> ast.Module:
    path = ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_text("utf-8"))


@functools.cache
def imports(module: str) -> dict[str, str]:
    """Where each name that a module takes from the package comes from."""
    nodes = (node for node in ast.walk(parse(module)) if isinstance(node, ast.ImportFrom))
    ours = (node for node in nodes if node.module.startswith("streamkde"))
    return {alias.name: node.module for node in ours for alias in node.names}


def lineage(module: str, name: str) -> list[Definition]:
    """A function, or a class and its bases in the package. For anything else, nothing."""
    for node in parse(module).body:
        if isinstance(node, Definition) and node.name == name:
            bases = map(ast.unparse, getattr(node, "bases", []))
            return [node, *(found for base in bases for found in lineage(module, base))]
    source = imports(module).get(name)
    return lineage(source, name) if source else []


def public(module: str) -> list[list[Definition]]:
    found = (lineage(module, name) for name in sorted(imports(module), key=str.lower))
    return sorted(
        filter(None, found),
        key=lambda line: (line[0].name not in FIRST, isinstance(line[0], ast.ClassDef)),
    )


def marks(node: Definition) -> set[str]:
    return {ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list}


def source_of(node: ast.AST) -> str:
    return ast.unparse(node).replace("'", '"')


def type_of(annotation: ast.expr | None) -> str:
    """Nothing, where it would tell a reader nothing."""
    kind = source_of(annotation) if annotation else "Any"
    kind = kind if "Literal" in kind else kind.replace('"', "")
    return "" if kind in ("Any", "None", "NoReturn") else kind


def arguments(function: ast.FunctionDef) -> list[str]:
    def written(argument: ast.arg, default: ast.expr | None = None, stars: str = "") -> str:
        kind = type_of(argument.annotation)
        text, equals = (f"{argument.arg}: {kind}", " = ") if kind else (argument.arg, "=")
        return stars + text + (equals + source_of(default) if default else "")

    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    return [
        *(written(a, d) for a, d in zip(given.args, defaults, strict=True) if a.arg not in SELVES),
        *([written(given.vararg, stars="*")] if given.vararg else ["*"] * bool(given.kwonlyargs)),
        *map(written, given.kwonlyargs, given.kw_defaults),
        *([written(given.kwarg, stars="**")] if given.kwarg else []),
    ]


def result(function: ast.FunctionDef) -> str:
    return f" -> {kind}" if (kind := type_of(function.returns)) else ""


def field_of(node: ast.AnnAssign) -> str:
    text, _, options = source_of(node).partition(" = field(")
    return text + " = ..." * ("default" in options)


def call(prefix: str, node: Definition) -> str:
    """How it is made or called. A class that only has fields shows those."""
    if isinstance(node, ast.FunctionDef):
        parts, ending = arguments(node), result(node)
    elif init := next((m for m in node.body if getattr(m, "name", "") == "__init__"), None):
        parts, ending = arguments(init), ""
    else:
        fields = (member for member in node.body if isinstance(member, ast.AnnAssign))
        parts, ending = list(map(field_of, fields)), ""
        if not parts:
            return ""
    text = f"{prefix}{node.name}({', '.join(parts)}){ending}"
    if len(text) > 90:
        text = f"{prefix}{node.name}(\n" + "".join(f"    {p},\n" for p in parts) + f"){ending}"
    return f"```py\n{text}\n```"


def prose(text: str) -> str:
    """Markdown for plain text, in which only `code` is marked up."""
    pieces = re.split(r"(`[^`]*`)", text)
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def description(node: Definition) -> Iterator[str]:
    """The blocks of a docstring in NumPy's style."""
    text, marker, example = (ast.get_docstring(node) or "").partition(">>>")
    text = re.sub(r"Examples\n-+\n$", "", text)
    lead, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    yield prose(lead.strip())
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if entries := re.findall(r"^(\S.*)\n((?: +\S.*\n?)+)", body, re.MULTILINE):
            rows = (
                f"| `{name.replace(', ', '`, `')}` | {cell(prose(says))} |"
                for name, says in entries
            )
            yield "\n".join([f"| {title.lower().removesuffix('s')} | meaning |\n|---|---|", *rows])
        else:
            yield f"**{title}.** {prose(body.strip())}"
    if marker:
        yield f"```pycon\n{marker}{example}\n```"


def forms(owner: ast.ClassDef, method: ast.FunctionDef) -> list[str]:
    """The ways to use a method or a property."""
    if marks(method) & PROPERTIES:
        return [f"{method.name}: {type_of(method.returns)}".removesuffix(": ")]
    name = f"{owner.name}.{method.name}" if "classmethod" in marks(method) else method.name
    every = [node for node in owner.body if getattr(node, "name", "") == method.name]
    overloads = [node for node in every if "overload" in marks(node)]
    return [f"{name}({', '.join(arguments(f))}){result(f)}" for f in overloads or [method]]


def members(classes: list[Definition]) -> str:
    """A list of the public methods and properties that have a docstring."""
    items: dict[str, str] = {}
    for owner in classes:
        for node in owner.body:
            is_public = isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
            if is_public and ast.get_docstring(node) and not marks(node) & C_METHODS:
                head = "".join(f"**`{form}`**<br>\n" for form in forms(owner, node))
                item = textwrap.indent(head + "\n\n".join(description(node)), "  ")
                items.setdefault(node.name, "-" + item[1:])
    return "\n".join(items.values())


def link(title: str, text: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{text or title}](#{anchor})"


def entry(title: str, line: list[Definition], prefix: str | None) -> Iterator[str]:
    """A public name, or without a prefix a shared base. `line` is it and its bases."""
    shared = [base.name for base in line[1:] if base.name in SHARED]
    own = line[: [base.name for base in line].index(shared[0])] if shared else line
    yield f"### {title}"
    if prefix is not None:
        yield call(prefix, line[0])
        yield from description(line[0])
    if isinstance(line[0], ast.ClassDef):
        yield members(own)
    if shared:
        links = (link(SHARED[name], SHARED[name].lower()) for name in shared)
        yield f"See also the {' and the '.join(links)}."


def title_of(node: Definition) -> str:
    """`study` and `Study` must not share an anchor."""
    return node.name if isinstance(node, ast.ClassDef) else f"{node.name} (function)"


def heading_of(line: list[Definition]) -> str:
    names = {node.name for node in line}
    return next(heading for heading, bases in HEADINGS.items() if names & bases or not bases)


def section(heading: str, lines: list[list[Definition]], prefix: str) -> Iterator[str]:
    yield f"## {heading}"
    rows = [
        f"| {link(title_of(node), node.name)} | {cell(next(description(node)).split(BREAK)[0])} |"
        for node, *_ in lines
    ]
    yield "\n".join(["| name | in short |\n|---|---|", *rows])
    for line in lines:
        yield from entry(title_of(line[0]), line, prefix)


def blocks() -> Iterator[str]:
    top = public("streamkde")
    headings = [*HEADINGS, "Shared methods", *SUBPACKAGES.values(), "Types in the signatures"]
    yield from (INTRODUCTION.strip(), "\n".join(f"- {link(heading)}" for heading in headings))
    for heading in HEADINGS:
        yield from section(heading, [line for line in top if heading_of(line) == heading], "sk.")
    yield "## Shared methods"
    bases = {line[i].name: line[i:] for line in top for i in range(len(line))}
    for name, title in SHARED.items():
        yield from entry(title, bases[name], None)
    for name, heading in SUBPACKAGES.items():
        first, *rest = section(heading, public(f"streamkde.{name}"), "")
        yield from (first, f"Import these from `streamkde.{name}`.", *rest)
    yield from (f"## {headings[-1]}", TYPES.strip())


def page() -> str:
    return "\n\n".join(filter(None, blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
