"""Derive Cython's cross-module declarations from the Python source, at build time.

One compiled module can use another's C-level classes and functions only through a `.pxd` file,
which would repeat every field and signature. Instead the build stages a copy of each module,
line for line, beside a `.pxd` written from its annotations. What cannot be translated with its
meaning intact is refused.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

ALIASES_MODULE = "streamkde._core.base.c_types"
ALIASES = {
    "Bits": "unsigned long long",
    "Flag": "bint",
    "Index": "Py_ssize_t",
    "Input": "const double[::1]",
    "IntVector": "int[::1]",
    "Matrix": "double[:, ::1]",
    "Pointer": "double*",
    "Single": "float",
    "SingleMatrix": "float[:, ::1]",
    "SinglePointer": "float*",
    "Vector": "double[::1]",
}
NUMERIC = {"int", "double", "Flag", "Index"}
NEVER_NONE = {"Bits", "Flag", "Index", "Pointer", "Single", "SinglePointer"}
EXACT_BUILTINS = {"bytearray", "dict", "list", "str", "tuple"}
NO_ERRORS = "exceptval(check=False)"
# What a C function may be decorated with: marks that are translated or need no declaration.
MARKS = {"cfunc", "ccall", "final", "inline", NO_ERRORS}
DIRECTIVES = {"boundscheck", "cdivision", "cpow", "initializedcheck", "nonecheck", "wraparound"}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Untranslatable(Exception):
    """Names the file and the line, and says what to write instead."""


def decorators(node: ast.AST) -> set[str]:
    """Names of the `@cython.*` decorators on a definition."""
    names = (ast.unparse(decorator) for decorator in getattr(node, "decorator_list", []))
    return {name.removeprefix("cython.") for name in names if name.startswith("cython.")}


def is_c_function(node: ast.AST) -> bool:
    return bool(decorators(node) & {"cfunc", "ccall"})


def is_none(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def gives_status(node: ast.AST | None) -> bool:
    """A C status code reports errors more cheaply than `None` or `void` would."""
    return isinstance(node, ast.FunctionDef) and is_c_function(node) and is_none(node.returns)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """All that is in a function, without what is in the functions and classes in it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, SCOPES):
            yield from own_nodes(child)


def is_hint(node: ast.stmt) -> bool:
    """An `@overload`, or an `if TYPE_CHECKING:` with no `else`."""
    if isinstance(node, ast.If):
        return ast.unparse(node.test) == "TYPE_CHECKING" and not node.orelse
    return "overload" in map(ast.unparse, getattr(node, "decorator_list", []))


def take_hints(tree: ast.Module) -> list[ast.stmt]:
    """Take what only a type checker reads out of a module and its classes, and return it."""
    hints = []
    for scope in [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]:
        hints += filter(is_hint, scope.body)
        scope.body = [node for node in scope.body if not is_hint(node)]
    return hints


class Module:
    """One source file, and what it defines in C."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = ".".join(path.with_suffix("").parts)
        self.source = path.read_text(encoding="utf-8")
        self.tree = ast.parse(self.source, path)
        self.hints = take_hints(self.tree)
        self.classes = {
            node.name: node
            for node in self.tree.body
            if isinstance(node, ast.ClassDef) and "cclass" in decorators(node)
        }
        self.functions = {
            node.name: node
            for node in self.tree.body
            if isinstance(node, ast.FunctionDef) and is_c_function(node)
        }

    def require(self, condition: object, node: ast.stmt | ast.expr, advice: str) -> None:
        if not condition:
            raise Untranslatable(f"{self.path}:{node.lineno}: {advice}")

    def is_compiled(self) -> bool:
        found = False
        for node in ast.walk(self.tree):
            advice = "write `import cython` at the top level, and `cython.` before its names"
            if isinstance(node, ast.ImportFrom):
                self.require(node.module != "cython", node, advice)
            elif isinstance(node, ast.Import):
                for alias in (alias for alias in node.names if alias.name == "cython"):
                    self.require(not alias.asname and node in self.tree.body, node, advice)
                    found = True
        return found


class Translation:
    """A module's `.pxd`, and its source without what the `.pxd` declares."""

    def __init__(self, module: Module, modules: dict[str, Module]) -> None:
        self.module, self.modules, self.require = module, modules, module.require
        self.lines = module.source.removesuffix("\n").split("\n")
        self.header: list[str] = []
        self.types = set(module.classes)
        self.functions = dict(module.functions)
        # Each is a row, the columns to replace as the parser counts them, and the new text.
        self.splices: list[tuple[int, int, int, str]] = []
        self.error_marks: list[ast.expr] = []

        for node in module.hints:
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            self.lines[first - 1 : node.end_lineno] = [""] * (node.end_lineno - first + 1)
        for node in ast.walk(module.tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self.translate_import(node)
        self.check_places()
        for definition in module.classes.values():
            self.translate_class(definition)
        for function in module.functions.values():
            self.header.append(self.signature(function, is_method=False))
        self.check_statuses()
        for row, start, stop, text in sorted(self.splices, reverse=True):
            line = self.lines[row].encode()
            self.lines[row] = (line[:start] + text.encode() + line[stop:]).decode()
        self.mark_errors()

    def replace(self, node: ast.stmt, text: str) -> None:
        first, last = node.lineno - 1, node.end_lineno
        before = self.lines[first].encode()[: node.col_offset]
        after = self.lines[last - 1].encode()[node.end_col_offset :].strip()
        alone = not before.strip() and after[:1] in (b"", b"#")
        self.require(alone, node, "give this statement a line of its own")
        self.lines[first:last] = [before.decode() + text] + [""] * (last - first - 1)

    def splice(self, node: ast.expr, text: str) -> None:
        self.require(node.lineno == node.end_lineno, node, "write this annotation on one line")
        self.splices.append((node.lineno - 1, node.col_offset, node.end_col_offset, text))

    def translate_import(self, node: ast.Import | ast.ImportFrom) -> None:
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        whole = {prefix + alias.name for alias in node.names} & {*self.modules, ALIASES_MODULE}
        self.require(not whole, node, "import a compiled module's names, and not the module")
        if isinstance(node, ast.Import):
            return
        self.require(not node.level, node, "write the module's full name")
        if node.module == ALIASES_MODULE:
            types, functions = {alias.name for alias in node.names}, {}
        elif other := self.modules.get(node.module):
            types, functions = set(other.classes), other.functions
        else:
            return
        self.require(node.names[0].name != "*", node, "name what is imported")
        in_c = [alias for alias in node.names if alias.name in types or alias.name in functions]
        if node not in self.module.tree.body:
            self.require(not in_c, node, "import C names at the top level")
            return
        for alias in in_c:
            self.require(not alias.asname, node, f"import the C name {alias.name} without `as`")
            self.header.append(f"from {node.module} cimport {alias.name}")
            if alias.name in functions:
                self.functions[alias.name] = functions[alias.name]
            else:
                self.types.add(alias.name)
        in_python = ", ".join(ast.unparse(alias) for alias in node.names if alias not in in_c)
        self.replace(node, f"from {node.module} import {in_python}" if in_python else "")

    def check_places(self) -> None:
        """A C definition anywhere else would be left out of the `.pxd`."""
        module = self.module
        methods = [member for definition in module.classes.values() for member in definition.body]
        declared = [*module.classes.values(), *module.functions.values()]
        declared += [member for member in methods if isinstance(member, ast.FunctionDef)]
        for node in ast.walk(module.tree):
            if is_c_function(node) or "cclass" in decorators(node):
                advice = "define it once, with no `async`, at the top level or in a C class"
                self.require(node in declared, node, advice)

    def check_statuses(self) -> None:
        """Python must not be handed a status code where the source says None."""
        everywhere = {n: c for module in self.modules.values() for n, c in module.classes.items()}

        def method(owner: ast.AST | None, name: str) -> ast.stmt | None:
            if not isinstance(owner, ast.ClassDef):
                return None
            own = (member for member in owner.body if getattr(member, "name", None) == name)
            inherited = (method(everywhere.get(ast.unparse(base)), name) for base in owner.bases)
            return next(own, None) or next(filter(None, inherited), None)

        for top in self.module.tree.body:
            scopes = (n for n in ast.walk(top) if isinstance(n, SCOPES) and not gives_status(n))
            for node in (node for scope in scopes for node in own_nodes(scope)):
                if isinstance(node, ast.Return) and isinstance(node.value, ast.Call):
                    name = ast.unparse(node.value.func)
                    owner, _, member = name.partition(".")
                    called = self.functions.get(name) or method(
                        top if owner == "self" else everywhere.get(owner), member
                    )
                    advice = f"{name} gives a C status and not None: call it, and then return"
                    self.require(not gives_status(called), node, advice)

    def c_type(self, annotation: ast.expr | None, in_signature: bool = True) -> str:
        if annotation is None:
            return "object"
        text = ast.unparse(annotation)
        is_plain = not text.startswith(("cython.", "'", '"'))
        self.require(is_plain, annotation, "name the type unquoted, and a C type as in c_types.py")
        if text == "float":
            return "double"
        if text.startswith("Annotated[Pointer, "):
            length = text.removeprefix("Annotated[Pointer, ").removesuffix("]")
            advice = "only a field can be a C array, and its length is a literal number"
            self.require(length.isdigit() and not in_signature, annotation, advice)
            return f"double[{length}]"
        optional = isinstance(annotation, ast.BinOp) and is_none(annotation.right)
        kind = annotation.left if optional else annotation
        name = ast.unparse(kind.value if isinstance(kind, ast.Subscript) else kind)
        self.require(not optional or name not in NEVER_NONE, annotation, f"{name} cannot be None")
        if name in EXACT_BUILTINS and in_signature:
            # A `.pxd` knows no element types, and the two signatures must agree.
            self.splice(kind, name)
        return name if name in self.types | EXACT_BUILTINS else "object"

    def translate_class(self, definition: ast.ClassDef) -> None:
        name, bases = definition.name, ", ".join(map(ast.unparse, definition.bases))
        self.require(not definition.keywords, definition, "a C class takes no keywords")
        fields, methods = [], []
        for member in definition.body:
            if isinstance(member, ast.AnnAssign):
                is_shared = ast.unparse(member.annotation).startswith("ClassVar")
                advice = "a field cannot have a value: set it in __init__, or make it a ClassVar"
                self.require(is_shared == bool(member.value), member, advice)
                fields += [member] * (not is_shared)
            elif isinstance(member, ast.Assign):
                hidden = ast.unparse(member).startswith("_fields =")
                hidden |= ast.unparse(member.value).startswith("cython.declare")
                self.require(not hidden, member, "declare fields by annotations alone")
            elif isinstance(member, ast.FunctionDef):
                methods += [member] * is_c_function(member)
            else:
                is_inert = isinstance(member, ast.Expr | ast.Pass | ast.AsyncFunctionDef)
                self.require(is_inert, member, "a C class holds only fields, values and methods")
        names = [ast.unparse(field.target) for field in fields]
        members = [
            f"cdef public {self.c_type(field.annotation, in_signature=False)} {name}"
            for field, name in zip(fields, names, strict=True)
        ]
        for field in fields:
            # streamkde._core.base.state reads `_fields` to copy an object.
            self.replace(field, f"_fields = {' '.join(names)!r}" if field is fields[0] else "")
        members += [self.signature(method, is_method=True) for method in methods]
        self.header.append(f"cdef class {name}({bases}):" if bases else f"cdef class {name}:")
        self.header += [f"    {member}" for member in members or ["pass"]]

    def signature(self, node: ast.FunctionDef, is_method: bool) -> str:
        marks, given = decorators(node), node.args
        for decorator in node.decorator_list:
            mark = ast.unparse(decorator).removeprefix("cython.")
            known = mark in marks and (mark in MARKS or mark.partition("(")[0] in DIRECTIVES)
            self.require(known, decorator, f"a C function cannot have @{ast.unparse(decorator)}")
        unusual = given.defaults, given.posonlyargs, given.kwonlyargs, given.vararg, given.kwarg
        advice = "a C function's arguments are plain: no default, `/`, `*` or `**`"
        self.require(not any(unusual), node, advice)
        has_self = [argument.arg for argument in given.args[:1]] == ["self"]
        self.require(has_self or not is_method, node, "a C method's first argument is `self`")
        arguments = ["self"] * is_method + [
            f"{self.c_type(argument.annotation)} {argument.arg}"
            for argument in given.args[is_method:]
        ]
        result = self.c_type(node.returns)
        if gives_status(node):
            advice = (
                "Python would get 0 from a `ccall` that returns None: use `cfunc` or a plain def"
            )
            self.require("ccall" not in marks, node, advice)
            result = "int"
            self.return_status(node)
        suffix = ""
        if NO_ERRORS in marks:
            suffix = " noexcept"
            for statement in own_nodes(node):
                raises = isinstance(statement, ast.Raise | ast.Assert)
                self.require(not raises, statement, f"@cython.{NO_ERRORS} would swallow this error")
        elif result == "Pointer":
            suffix = " except *"
        elif result in NUMERIC:
            # Only a result of -1 makes the caller ask Python whether there was an error.
            suffix = " except? -1"
            self.error_marks.append(node.decorator_list[0])
        keyword = "cpdef" if "ccall" in marks else "cdef"
        return f"{keyword} {result} {node.name}({', '.join(arguments)}){suffix}"

    def return_status(self, function: ast.FunctionDef) -> None:
        self.splice(function.returns, "cython.int")
        for node in own_nodes(function):
            if isinstance(node, ast.Return):
                is_bare = node.value is None or is_none(node.value)
                call = "" if is_bare else f"{ast.unparse(node.value)}; "
                self.replace(node, f"{call}return 0")

    def mark_errors(self) -> None:
        """Each new decorator takes the place of a blank line, which keeps the line numbers."""
        strings = (
            n for n in ast.walk(self.module.tree) if isinstance(n, ast.Constant | ast.JoinedStr)
        )
        quoted = {row for node in strings for row in range(node.lineno, node.end_lineno)}
        spare = [
            row for row, line in enumerate(self.lines) if not line.strip() and row not in quoted
        ]
        lines: list[list[str]] = [[line] for line in self.lines]
        for decorator in sorted(self.error_marks, key=lambda mark: mark.lineno):
            row = decorator.lineno - 1
            blank = max((each for each in spare if each < row), default=None)
            self.require(blank is not None, decorator, "leave a blank line above this function")
            spare.remove(blank)
            indent = self.lines[row].partition("@")[0]
            lines[blank], lines[row] = (
                [],
                [f"{indent}@cython.exceptval(-1, check=True)", *lines[row]],
            )
        self.lines = [line for group in lines for line in group]

    def write(self, root: Path) -> Path:
        staged = root / self.module.path
        write_if_changed(staged.with_suffix(".pxd"), "\n".join(self.header) + "\n")
        write_if_changed(staged, "\n".join(self.lines) + "\n")
        for package in self.module.path.parents[:-1]:
            write_if_changed(root / package / "__init__.py", "")
        return staged


def write_if_changed(path: Path, text: str) -> None:
    """Keep the old modification time where possible, so that only changed modules rebuild."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def stage_package(package: Path, root: Path) -> dict[str, Path]:
    """Stage every module of the package that imports `cython`; map its name to the copy."""
    every = map(Module, sorted(package.rglob("*.py")))
    modules = {module.name: module for module in every if module.is_compiled()}
    typedefs = "".join(f"ctypedef {c_type} {alias}\n" for alias, c_type in ALIASES.items())
    write_if_changed(root.joinpath(*ALIASES_MODULE.split(".")).with_suffix(".pxd"), typedefs)
    return {name: Translation(module, modules).write(root) for name, module in modules.items()}
