"""Reads the types that a class declares, resolved as mypy resolves them.

Annotations are evaluated one at a time, so an unresolvable one affects only its own member.
"""

import ast
import contextlib
import inspect
import operator
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from types import GenericAlias, MemberDescriptorType, ModuleType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    ForwardRef,
    Literal,
    TypeAliasType,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

import typing_extensions
from typing_extensions import Format, NoDefault, evaluate_forward_ref

MISSING: Final[Any] = object()
UNION_ORIGINS: Final = (Union, UnionType)
_ALIAS_TYPES: Final = (TypeAliasType, typing_extensions.TypeAliasType)

type TypeBindings = Mapping[Any, Any]


class UnresolvedType(type):
    """The metaclass of placeholders for annotations that cannot be evaluated at run time."""


def get_own_annotations(owner: Any) -> dict[str, Any]:
    """The annotations of a class or function, excluding inherited ones. Never raises NameError."""
    return typing_extensions.get_annotations(owner, format=Format.FORWARDREF)


def get_member_type(owner: Any, name: str) -> Any:
    """The type that a class, or a subscripted generic class, declares for `name`, or MISSING."""
    bindings_by_class = dict(_iter_type_bindings(owner, {}))
    has_slot = False
    for base in getattr(get_origin(owner) or owner, "__mro__", ()):
        bindings = bindings_by_class.get(base, {})
        value = vars(base).get(name, MISSING)
        if getter := _get_property_getter(base, name):
            annotations = get_own_annotations(getter) if inspect.isfunction(getter) else {}
            return resolve_type(annotations.get("return", Any), base, bindings)
        hint = resolve_type(get_own_annotations(base).get(name, Final), base, bindings)
        if hint is not Final and hint is not ClassVar:
            return hint
        if isinstance(value, MemberDescriptorType):
            has_slot = True
        elif value is not MISSING:
            return infer_type(value)
    return Any if has_slot else MISSING


def _get_property_getter(cls: type, name: str) -> Any:
    value = vars(cls).get(name)
    if isinstance(value, property | cached_property):
        return value.fget if isinstance(value, property) else value.func
    # In a slotted class, attrs replaces a cached_property with a slot and a generated __getattr__.
    generated_globals = getattr(vars(cls).get("__getattr__"), "__globals__", {})
    return generated_globals.get("cached_properties", {}).get(name)


def keep_type_parameters(cls: Any) -> Any:
    """`cls[T, ...]` for a generic class, so that its members' types keep `T` instead of Any."""
    parameters = cls.__dict__.get("__parameters__") if isinstance(cls, type) else None
    return GenericAlias(cls, parameters) if parameters else cls


def infer_type(value: object) -> Any:
    """The type that mypy infers for a value."""
    if type(value) is tuple:
        return GenericAlias(tuple, tuple(map(infer_type, value)))
    return GenericAlias(type, value) if isinstance(value, type) else type(value)


def is_type_expression(value: object) -> bool:
    """Whether `value` is a class, a subscripted generic, a `type` alias or a NewType."""
    kinds = type, typing_extensions.NewType, *_ALIAS_TYPES
    return isinstance(value, kinds) or get_origin(value) is not None


def resolve_type(hint: Any, owner: type = object, bindings: TypeBindings | None = None) -> Any:
    """`hint` without forward references, aliases, qualifiers or the type variables in `bindings`.

    `owner` is the class in whose scope forward references are evaluated.
    """
    bindings = bindings or {}
    if isinstance(hint, str | ForwardRef):
        return resolve_type(_evaluate_reference(hint, owner), owner, bindings)
    if isinstance(hint, TypeVar):
        return bindings.get(hint, hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, ClassVar, Final):
        return resolve_type(arguments[0], owner, bindings)
    if origin is Literal:
        return hint
    resolved = tuple(resolve_type(argument, owner, bindings) for argument in arguments)
    if isinstance(alias := origin or hint, _ALIAS_TYPES):
        return _expand_alias(alias, resolved, owner, bindings)
    if origin in UNION_ORIGINS:
        return reduce(operator.or_, resolved)
    if resolved != arguments:
        return GenericAlias(origin, resolved)
    return type(None) if hint is None else hint


def _expand_alias(
    alias: Any, arguments: tuple[Any, ...], owner: type, bindings: TypeBindings
) -> Any:
    if alias in bindings:  # A recursive alias is expanded once.
        return Any
    try:
        value = alias.__value__
    except NameError:
        return UnresolvedType(alias.__name__, (), {})
    own_bindings = _bind_parameters(alias.__type_params__, arguments)
    return resolve_type(value, owner, {**bindings, **own_bindings, alias: Any})


def _bind_parameters(parameters: tuple[Any, ...], arguments: tuple[Any, ...]) -> TypeBindings:
    """As in mypy, a parameter without an argument takes its default, or else Any."""
    bindings = dict(zip(parameters, arguments, strict=False))
    for parameter in parameters[len(arguments) :]:
        default = getattr(parameter, "__default__", NoDefault)
        default = Any if default is NoDefault else default
        bindings[parameter] = resolve_type(default, object, bindings)
    return bindings


def _iter_type_bindings(hint: Any, outer: TypeBindings) -> Iterator[tuple[type, TypeBindings]]:
    """The class of `hint` and each of its bases, with the values of their type parameters."""
    cls = get_origin(hint) or hint
    if isinstance(cls, type):
        arguments = tuple(resolve_type(argument, cls, outer) for argument in get_args(hint))
        parameters = vars(cls).get("__parameters__", ())
        bindings = _bind_parameters(parameters, arguments) if type(parameters) is tuple else {}
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            yield from _iter_type_bindings(base, bindings)
        yield cls, bindings


def _evaluate_reference(reference: str | ForwardRef, owner: type) -> Any:
    text = reference if isinstance(reference, str) else reference.__forward_arg__
    module = sys.modules.get(owner.__module__)
    namespace = {name: value for name, value in vars(owner).items() if is_type_expression(value)}
    namespace |= {parameter.__name__: parameter for parameter in owner.__type_params__}
    namespace.setdefault(owner.__name__, owner)
    while True:
        try:
            return evaluate_forward_ref(
                ForwardRef(reference) if isinstance(reference, str) else reference,
                globals=vars(module) if module else {},
                locals=namespace,
            )
        except NameError as error:
            name = error.name or text  # Before Python 3.14, a bare name leaves `error.name` unset.
            if name in namespace:
                return UnresolvedType(text, (), {})
            namespace[name] = _import_type_checking_name(module, name)
        except (AttributeError, SyntaxError, TypeError):
            return UnresolvedType(text, (), {})


def _import_type_checking_name(module: ModuleType | None, name: str) -> Any:
    """What `name` is bound to under the module's `if TYPE_CHECKING:`, or else a placeholder."""
    # Source can be unavailable, as in a notebook, and the import can be circular or stub-only.
    with contextlib.suppress(ImportError, OSError, TypeError):
        for block in ast.parse(inspect.getsource(module)).body if module else ():
            if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
                for statement in block.body:
                    if name in _get_bound_names(statement):
                        namespace = dict(vars(module))
                        exec(ast.unparse(statement), namespace)
                        return eval(name, namespace)  # Unlike indexing, resolves a lazy import.
    return UnresolvedType(name, (), {})


def _get_bound_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    return [statement.name.id] if isinstance(statement, ast.TypeAlias) else []
