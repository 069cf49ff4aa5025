"""A module's syntax tree, indexed by position, with the bindings of each scope.

The plugin parses source text itself, because mypy keeps no syntax tree of a cached module, and
drops the statements that it considers unreachable.
"""

import ast
import functools
import warnings
from collections.abc import Iterator

import attrs

type Locator = tuple[type[ast.expr], str, int, int | None]
"""An expression's class, the name that it calls, subscripts or reads, its first and last line."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_INLINE_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NAMED_BINDINGS = (
    *_FUNCTIONS,
    *(ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar),
    *(ast.TypeVar, ast.TypeVarTuple, ast.ParamSpec),
)
_SETTER_FUNCTIONS = {"setattr", "__setattr__", "delattr"}


@attrs.define(eq=False)
class Scope:
    """A module, a class or a function. The bindings of its comprehensions count as its own."""

    source: "Source"
    node: ast.AST
    parent: "Scope | None"
    bindings: dict[str, list[ast.AST]] = attrs.Factory(dict)


class Source:
    """One parsed module.

    `rebound_names` are declared `global` or `nonlocal`. `mutated_names` are the attribute and the
    object in each assignment to an attribute. If `has_dynamic_stores`, any name may be rebound.
    """

    def __init__(self, name: str, is_package: bool, text: bytes) -> None:
        self.name = name
        self.package = name if is_package else name.rpartition(".")[0]
        self.parents: dict[ast.AST, ast.AST] = {}
        self.scopes: dict[ast.AST, Scope] = {}
        self.star_imports: list[ast.ImportFrom] = []
        self.rebound_names: set[str] = set()
        self.mutated_names: set[str] = set()
        self.has_dynamic_stores = False
        self._expressions: dict[Locator, list[ast.expr]] = {}
        self._lines = text.splitlines()
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text)
        self.module_scope = Scope(self, self.tree, None)
        self._visit(self.tree, self.module_scope)

    def find_expression(self, locator: Locator, columns: tuple[int, int | None]) -> ast.expr | None:
        """A call, a subscript or an attribute, unless it is in a lambda or a comprehension."""
        nodes = self._expressions.get(locator, [])
        if len(nodes) > 1:
            # mypy's parsers count the columns after a non-ASCII character differently.
            is_ascii = all(line.isascii() for line in self._lines[locator[2] - 1 : locator[3]])
            nodes = [n for n in nodes if is_ascii and (n.col_offset, n.end_col_offset) == columns]
        if not nodes or any(isinstance(n, _INLINE_SCOPES) for n in self.iter_ancestors(nodes[0])):
            return None
        return nodes[0]

    def iter_ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _visit(self, node: ast.AST, scope: Scope) -> None:
        self.scopes[node] = scope
        if name := self._get_bound_name(node):
            scope.bindings.setdefault(name, []).append(node)
        self._record_stores(node)
        match node:
            case ast.Call(named) | ast.Subscript(named) | (ast.Attribute() as named):
                locator = type(node), get_last_name(named), node.lineno, node.end_lineno
                self._expressions.setdefault(locator, []).append(node)
        inner_scope, inner_nodes = scope, set[ast.AST]()
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            inner_scope, inner_nodes = Scope(self, node, scope), {*node.body, *node.type_params}
        if isinstance(node, _FUNCTIONS):  # The defaults belong to the enclosing scope.
            for child in ast.iter_child_nodes(node.args):
                if isinstance(child, ast.arg):
                    inner_scope.bindings[child.arg] = [child]
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr_context):
                self.parents[child] = node
                self._visit(child, inner_scope if child in inner_nodes else scope)

    def _get_bound_name(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Name):
            return None if isinstance(node.ctx, ast.Load) else node.id
        if isinstance(node, ast.alias):
            return None if node.name == "*" else node.asname or node.name.partition(".")[0]
        if isinstance(node, ast.MatchMapping):
            return node.rest
        return node.name if isinstance(node, _NAMED_BINDINGS) else None

    def _record_stores(self, node: ast.AST) -> None:
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                self.rebound_names.update(names)
            case ast.ImportFrom(names=[ast.alias("*")]):
                self.star_imports.append(node)
            case ast.Attribute(owner, name, ast.Store() | ast.Del()) if not _is_self(owner):
                self.mutated_names.update((name, get_last_name(owner)))
            case ast.Attribute(owner, "__dict__") if not _is_self(owner):
                self.has_dynamic_stores = True
            case ast.Call(ast.Name("globals" | "locals" | "exec" | "eval")):
                self.has_dynamic_stores = True
            case ast.Call(ast.Name("vars"), arguments):
                is_accessed = isinstance(self.parents[node], ast.Subscript | ast.Attribute)
                self.has_dynamic_stores |= not arguments or (
                    is_accessed and not _is_self(arguments[0])
                )
            case ast.Call(function, [owner, *_] as arguments) if not _is_self(owner):
                is_setter = get_last_name(function) in _SETTER_FUNCTIONS
                is_mock = "patch" in map(
                    get_last_name, (function, getattr(function, "value", node))
                )
                if is_setter or is_mock:  # They take an object and a name, or else a dotted path.
                    path = next(
                        (x.value for x in arguments[:2] if isinstance(x, ast.Constant)), None
                    )
                    self.mutated_names.update((get_last_name(owner), *str(path).split(".")))
                    self.has_dynamic_stores |= is_setter and not isinstance(path, str)


def get_last_name(node: ast.AST) -> str:
    """`c` for the expressions `c` and `a.b.c`, and "" for any other kind."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return ""


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


@functools.lru_cache(maxsize=64)
def parse_source(name: str, is_package: bool, text: bytes) -> Source | None:
    """None if this interpreter cannot parse the text."""
    try:
        return Source(name, is_package, text)
    except (SyntaxError, ValueError, RecursionError):
        return None
