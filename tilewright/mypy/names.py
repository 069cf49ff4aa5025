"""Resolves a name to its only binding, through scopes, imports and modules."""

import ast
import builtins
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

from reflect import Family
from tilewright.mypy.project import Project
from tilewright.mypy.sources import Scope, Source
from tilewright.mypy.trusted_code import is_library_module
from tilewright.mypy.values import ModuleReference, NotConstantError

_SUPPORT_MODULES = {"attr", "attrs", "builtins", "copy", "dataclasses", "enum", "math", "typing"}


class NameResolver:
    """`evaluate` gives the value of an expression or a class definition."""

    def __init__(self, project: Project, evaluate: Callable[[ast.AST, Source], Any]) -> None:
        self._project, self._evaluate = project, evaluate

    def resolve_name(self, node: ast.Name, source: Source) -> Any:
        innermost = scope = source.scopes[node]
        while scope.parent:
            is_class = isinstance(scope.node, ast.ClassDef)
            if node.id in scope.bindings and (scope is innermost or not is_class):
                binding = self._get_only_binding(scope, node.id)
                if is_class and not _is_bound_before(binding, node, scope):
                    raise NotConstantError  # A class body falls back to the global of that name.
                return self._evaluate_binding(binding, source)
            scope = scope.parent
        if self._may_define(source, node.id, frozenset()):
            return self._resolve_global(source, node.id)
        if node.id in source.rebound_names or source.has_dynamic_stores or node.id.startswith("_"):
            raise NotConstantError
        return getattr(builtins, node.id)

    def resolve_module_attribute(self, module_name: str, name: str) -> Any:
        if self._project.is_mutated(name):
            raise NotConstantError
        submodule = ModuleReference(f"{module_name}.{name}")
        if module := self._get_imported_module(module_name):
            value = vars(module)[name]
            return submodule if value is sys.modules.get(submodule.name, submodule) else value
        source = self._load_source(module_name)
        if submodule.name not in self._project.modules:
            return self._resolve_global(source, name)
        for binding in source.module_scope.bindings.get(name, ()):
            statement = source.parents[binding]
            is_from_import = isinstance(statement, ast.ImportFrom) and not getattr(
                binding, "asname", None
            )
            if not (is_from_import and _get_origin(statement, source) == module_name):
                raise NotConstantError  # The submodule and the binding replace each other.
        return submodule

    def _get_imported_module(self, module_name: str) -> Any:
        """The module itself if its attributes may be read directly, or else None."""
        if is_library_module(module_name):
            if not self._project.matches_import(module_name):
                raise NotConstantError
        elif module_name not in _SUPPORT_MODULES:
            return None
        return sys.modules[module_name]

    def _load_source(self, module_name: str) -> Source:
        if source := self._project.load_source(module_name):
            return source
        raise NotConstantError

    def _resolve_global(self, source: Source, name: str) -> Any:
        if name in source.rebound_names or source.has_dynamic_stores:
            raise NotConstantError
        origins = self._find_star_origins(source, name, frozenset())
        values = [self.resolve_module_attribute(origin, name) for origin in origins]
        if name in source.module_scope.bindings:
            binding = self._get_only_binding(source.module_scope, name)
            imported = self._get_imported_definition(binding, name, source)
            values.append(imported or self._evaluate_binding(binding, source))
        if not values or any(value is not values[0] for value in values):
            raise NotConstantError
        return values[0]

    def _get_imported_definition(self, binding: ast.AST, name: str, source: Source) -> Any:
        """A trusted module's class or family. Its other values may depend on the environment."""
        if not self._project.trusted_code.contains(source.name):
            return None
        if not self._project.matches_import(source.name):
            raise NotConstantError
        value = vars(sys.modules[source.name]).get(name)
        return value if isinstance(binding, ast.ClassDef) or isinstance(value, Family) else None

    def _may_define(self, source: Source, name: str, visited: frozenset[str]) -> bool:
        return name in source.module_scope.bindings or any(
            self._find_star_origins(source, name, visited)
        )

    def _find_star_origins(
        self, source: Source, name: str, visited: frozenset[str]
    ) -> Iterator[str]:
        """The modules from which `source` gets `name` by `import *`."""
        for statement in source.star_imports:
            origin = _get_origin(statement, source)
            if origin in visited:
                raise NotConstantError
            if module := self._get_imported_module(origin):
                is_public = name in vars(module) and not name.startswith("_")
                is_exported = name in module.__all__ if hasattr(module, "__all__") else is_public
            else:
                is_exported = self._is_exported(self._load_source(origin), name, visited | {origin})
            if is_exported:
                yield origin

    def _is_exported(self, source: Source, name: str, visited: frozenset[str]) -> bool:
        if source.has_dynamic_stores or name in source.rebound_names:
            raise NotConstantError
        is_defined = self._may_define(source, name, visited)
        if "__all__" not in source.module_scope.bindings:
            return is_defined and not name.startswith("_")
        is_modified = any(
            isinstance(n, ast.Name) and n.id == "__all__" and isinstance(n.ctx, ast.Load)
            for n in source.parents
        )
        if is_modified:
            raise NotConstantError
        binding = self._get_only_binding(source.module_scope, "__all__")
        return name in self._evaluate_binding(binding, source)

    def _get_only_binding(self, scope: Scope, name: str) -> ast.AST:
        bindings, source = scope.bindings[name], scope.source
        if name in source.rebound_names or self._project.is_mutated(name):
            raise NotConstantError
        # `import a.b` and `import a.c` both bind `a`, to the same module.
        is_repeated_import = all(
            isinstance(binding, ast.alias)
            and isinstance(source.parents[binding], ast.Import)
            and not binding.asname
            for binding in bindings
        )
        if source.has_dynamic_stores or not (len(bindings) == 1 or is_repeated_import):
            raise NotConstantError
        return bindings[0]

    def _evaluate_binding(self, binding: ast.AST, source: Source) -> Any:
        match binding, source.parents[binding]:
            case ast.ClassDef(), _:
                return self._evaluate(binding, source)
            case ast.alias(name, alias), ast.Import():
                return ModuleReference(name if alias else name.partition(".")[0])
            case ast.alias(name), ast.ImportFrom() as statement:
                return self.resolve_module_attribute(_get_origin(statement, source), name)
            case _, ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return self._evaluate(value, source)
            case _, ast.Tuple(targets) as pattern:
                values = self._evaluate_binding(pattern, source)
                is_starred = any(isinstance(target, ast.Starred) for target in targets)
                if isinstance(values, tuple) and len(values) == len(targets) and not is_starred:
                    return next(v for t, v in zip(targets, values, strict=True) if t is binding)
        raise NotConstantError


def _get_origin(statement: ast.AST, source: Source) -> str:
    """The absolute name of the module that a `from` statement imports from."""
    assert isinstance(statement, ast.ImportFrom)
    relative_name = "." * statement.level + (statement.module or "")
    return importlib.util.resolve_name(relative_name, source.package)


def _is_bound_before(binding: ast.AST, use: ast.Name, scope: Scope) -> bool:
    """Whether a statement directly in the scope's body makes `binding`, and ends before `use`."""
    nodes = (binding, *scope.source.iter_ancestors(binding))
    statement = next(node for node in nodes if isinstance(node, ast.stmt))
    is_direct = scope.source.parents[statement] is scope.node
    return is_direct and (statement.end_lineno or use.lineno) < use.lineno
