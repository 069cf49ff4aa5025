"""Makes mypy check a module again when a constant that it uses changes.

mypy tracks the types of a module's names, and `TILE = 63` has the same type as `TILE = 64`.
"""

import hashlib

from mypy.checker import TypeChecker
from mypy.nodes import GDEF, MypyFile, SymbolTableNode, Var
from mypy.options import Options
from mypy.server.trigger import make_trigger
from mypy.types import AnyType, TypeOfAny

from concepts import ConstraintError
from tilewright.mypy.project import read_source_text
from tilewright.mypy.trusted_code import TrustedCode

TRUSTED_CODE_ANCHOR = ConstraintError.__module__
"""The module whose cache entry holds the digest of the trusted code.

Each module with a verdict depends on it. In every entry, the digest would empty the whole cache.
"""

_ANY_SOURCE_TRIGGER = make_trigger("tilewright.mypy.any_source")


def compute_cache_key(
    module_name: str, path: str, options: Options, trusted_code: TrustedCode
) -> str | None:
    """mypy includes this in the module's interface hash, so its dependents see each edit."""
    if module_name == TRUSTED_CODE_ANCHOR:
        return trusted_code.digest
    return _hash_source(path, options)


def add_source_symbol(module: MypyFile, options: Options) -> None:
    """For dmypy, which compares symbol tables: adds a symbol that changes with the source text."""
    if digest := _hash_source(module.path, options):
        variable = Var("__tilewright_source__", AnyType(TypeOfAny.special_form))
        # The comparison includes the full name of each symbol.
        variable._fullname = f"{module.fullname}.{variable.name}{digest}"
        symbol = SymbolTableNode(GDEF, variable, module_public=False, module_hidden=True)
        symbol.no_serialize = True
        module.names[variable.name] = symbol
        trigger = make_trigger(f"{module.fullname}.{variable.name}")
        module.plugin_deps[trigger] = {_ANY_SOURCE_TRIGGER}


def depend_on_sources(checker: TypeChecker) -> None:
    """Makes dmypy check the current function or module again after any edit.

    dmypy reads `plugin_deps` only when the module itself changes, so a list of the modules that
    were read would miss those that another module starts to import.
    """
    targets = checker.tree.plugin_deps.setdefault(_ANY_SOURCE_TRIGGER, set())
    targets.add(checker.tscope.current_target())


def _hash_source(path: str, options: Options) -> str | None:
    text = read_source_text(path, options)
    return None if text is None else hashlib.sha256(text).hexdigest()
