"""The plugin class: which of mypy's hooks apply to which names."""

import ast
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mypy.checker import TypeChecker
from mypy.errors import CompileError
from mypy.nodes import MypyFile, TypeInfo
from mypy.options import Options
from mypy.plugin import (
    AttributeContext,
    CheckerPluginInterface,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
    ReportConfigContext,
)
from mypy.types import AnyType, CallableType, Instance, Type, TypeOfAny, get_proper_type

from algorithms import KernelTemplate, build
from algorithms.typed.traits import InterfaceTraits
from concepts import Signature
from reflect import Family, InstanceTraits, Traits, from_string
from tilewright.mypy import invalidation
from tilewright.mypy.config import read_family_modules
from tilewright.mypy.module_check import ModuleCheck
from tilewright.mypy.project import Project
from tilewright.mypy.trusted_code import has_imported_code_changed, import_trusted_code


def _get_full_name(definition: Any) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"


def _is_int(declared_type: Type | None) -> bool:
    proper_type = get_proper_type(declared_type)
    return isinstance(proper_type, Instance) and proper_type.type.fullname == "builtins.int"


_FAMILY, _SIGNATURE, _FROM_STRING = map(_get_full_name, (Family, Signature, from_string))
_KERNEL_TEMPLATE = _get_full_name(KernelTemplate)
_TRAITS_BASES = _get_full_name(Traits), _get_full_name(InterfaceTraits)
_TRAITS_SUBSCRIPT = f"{_get_full_name(type(InstanceTraits))}.__getitem__"


class TilewrightPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        try:
            config_file = Path(options.config_file or "")
            names = read_family_modules(config_file) if options.config_file else []
            environment_path = os.environ.get("MYPYPATH", "").split(os.pathsep)
            directories = (*environment_path, *options.mypy_path, str(config_file.parent), ".")
            search_path = [str(Path(directory).absolute()) for directory in directories]
            self._trusted_code = import_trusted_code(names, search_path)
        except ValueError as error:
            raise CompileError([f"{options.config_file}: error: {error}"]) from error
        self._checker: TypeChecker | None = None
        self._module_check: ModuleCheck | None = None
        self._read_modules: dict[str, set[str]] = {}

    # Hooks on expressions.

    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], CallableType] | None:
        class_name, _, method_name = fullname.rpartition(".")
        if method_name == "build" and self._has_base(class_name, _KERNEL_TEMPLATE):
            return self._check_call
        is_builder = method_name == "__getitem__" and (
            class_name.startswith(f"{build.__module__}.") or self._has_base(class_name, _FAMILY)
        )
        return self._check_subscript if is_builder else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], CallableType] | None:
        is_checked = fullname == _FROM_STRING or self._has_base(fullname, _SIGNATURE)
        return self._check_call if is_checked else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        is_trait = self._has_base(fullname.rpartition(".")[0], *_TRAITS_BASES)
        return self._infer_trait if is_trait else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        return self._infer_traits_subscript if fullname == _TRAITS_SUBSCRIPT else None

    def _check_subscript(self, context: MethodSigContext) -> CallableType:
        signature, check = context.default_signature, self._get_module_check(context.api)
        if not (check and check.report_declaration(context.context)):
            return signature
        # The diagnostic replaces "Invalid index type", and the errors that would follow from it.
        any_type = AnyType(TypeOfAny.from_error)
        return signature.copy_modified(arg_types=[any_type], ret_type=any_type, variables=[])

    def _check_call(self, context: FunctionSigContext | MethodSigContext) -> CallableType:
        if check := self._get_module_check(context.api):
            check.report_declaration(context.context)
        return context.default_signature

    def _infer_trait(self, context: AttributeContext) -> Type:
        """For a trait that a `Traits` class declares."""
        is_int = _is_int(context.default_attr_type)
        if is_int and not context.is_lvalue and (check := self._get_module_check(context.api)):
            node = check.find_expression(context.context)
            if isinstance(node, ast.Attribute):
                return check.infer_literal_type(node) or context.default_attr_type
        return context.default_attr_type

    def _infer_traits_subscript(self, context: MethodContext) -> Type:
        """For `InstanceTraits[K].name`, whatever class mypy knows as the traits of K."""
        check = self._get_module_check(context.api)
        node = check and check.find_expression(context.context)
        parent = check and node and check.get_parent(node)
        if not (check and isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load)):
            return context.default_return_type
        traits = get_proper_type(context.default_return_type)
        declared = traits.type.get(parent.attr) if isinstance(traits, Instance) else None
        literal = check.infer_literal_type(parent)
        if literal is None or (declared and not _is_int(declared.type)):
            return context.default_return_type
        owner = context.api.named_generic_type("builtins.object", [])
        return owner.copy_with_extra_attr(parent.attr, literal)

    def _has_base(self, class_name: str, *base_names: str) -> bool:
        symbol = self.lookup_fully_qualified(class_name) if "." in class_name else None
        info = symbol and symbol.node
        return isinstance(info, TypeInfo) and any(map(info.has_base, base_names))

    def _get_module_check(self, checker: CheckerPluginInterface) -> ModuleCheck | None:
        """None if the module has no source, or if the imported limits may be outdated."""
        assert isinstance(checker, TypeChecker)
        if checker is not self._checker:  # mypy makes a new one each time it checks a module.
            name = checker.tree.fullname
            read_modules = self._read_modules.setdefault(name, {invalidation.TRUSTED_CODE_ANCHOR})
            project = Project(checker.modules, self.options, self._trusted_code, read_modules)
            source = project.load_source(name)
            self._checker, self._module_check = checker, None
            if source and not has_imported_code_changed():
                self._module_check = ModuleCheck(checker, project, source)
        return self._module_check

    # Hooks on the cache.

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return invalidation.compute_cache_key(ctx.id, ctx.path, self.options, self._trusted_code)

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        """Called once for each module, after it has been checked."""
        if self.options.fine_grained_incremental:
            invalidation.add_source_symbol(file, self.options)
        return self._read_modules.pop(file.fullname, set())
