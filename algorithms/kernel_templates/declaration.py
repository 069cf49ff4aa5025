"""A template's arguments, as the annotations of its `run` method declare them."""

import inspect
import operator
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import attrs

from algorithms.typed.tensor import Tensor
from concepts import DataType, ElementwiseOperation, Layout
from concepts.type_hints import UNION_ORIGINS, resolve_type

RESERVED_KEYWORDS = "out", "out_dtype", "epilogue", "input_ops", "kernel", "device"
"""Every array function has these."""
PROBLEM_KEYWORDS = (
    "dtype",
    "out_dtype",
    "epilogue",
    "auxiliaries",
    "input_ops",
    "strides",
    "alignments",
)
"""Every problem's text has these."""


@attrs.frozen
class TensorParameter:
    name: str
    data_type: type[DataType] | TypeVar
    layout: type[Layout]
    is_optional: bool


@attrs.frozen
class Declaration:
    """A `float` parameter is a scalar: a kernel argument whose value needs no new plan.

    An `ElementwiseOperation | None` is an inner operation, whose class is part of the signature.
    Any other parameter that is not a tensor is a setting, which is part of the problem.
    """

    name: str
    signature: inspect.Signature
    tensors: tuple[TensorParameter, ...]
    scalar_names: tuple[str, ...]
    operation_names: tuple[str, ...]
    setting_names: tuple[str, ...]
    setting_types: Mapping[str, Any]
    result_layouts: tuple[type[Layout], ...]
    defaults: Mapping[str, Any]
    bind_arguments: Callable[..., dict[str, Any]] = attrs.field(eq=False)
    """Takes the arguments of `run`, and returns them by name with the defaults filled in."""


def define_forwarder(
    name: str, signature: inspect.Signature, expression: str, **namespace: Any
) -> Any:
    """A function with `signature` that returns `expression`, where `{arguments}` is a dict.

    It is generated because Python binds arguments several times faster than `Signature.bind`.
    """
    parameters = signature.parameters.values()
    bare = [p.replace(default=p.empty, annotation=p.empty) for p in parameters]
    items = ", ".join(f"{p.name!r}: {p.name}" for p in bare if p.name not in RESERVED_KEYWORDS)
    result = expression.format(arguments=f"{{{items}}}")
    exec(f"def function{inspect.Signature(bare)}: return {result}", namespace)
    function = namespace["function"]
    optional = [p for p in parameters if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    function.__name__ = function.__qualname__ = name
    return function


def read_declaration(
    name: str,
    run: Callable[..., Any],
    type_parameters: tuple[TypeVar, ...],
    inherited_types: Mapping[TypeVar, Any],
) -> Declaration:
    """`inherited_types` has the arguments for the type parameters of the template's bases."""
    scope = {p.__name__: p for p in (*inherited_types, *type_parameters)}
    hints = {
        key: resolve_type(hint, bindings=inherited_types)
        for key, hint in get_type_hints(run, localns=scope).items()
    }
    _, *parameters = inspect.signature(run).parameters.values()
    tensors, operation_names, scalar_names, setting_names = [], [], list[str](), list[str]()
    for parameter in parameters:
        prefix = f"{name}.run: the parameter {parameter.name}"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{prefix} is {parameter.kind.description}; it must be passed by name")
        if parameter.name in (*RESERVED_KEYWORDS, *PROBLEM_KEYWORDS):
            raise TypeError(f"{prefix} has a name that array functions or problem texts reserve")
        if parameter.name not in hints:
            raise TypeError(f"{prefix} needs a type annotation")
        if tensor := _read_tensor_parameter(parameter.name, hints[parameter.name], prefix):
            if isinstance(tensor.data_type, TypeVar) and tensor.data_type not in type_parameters:
                raise TypeError(f"{prefix} has the type {tensor.data_type}, which {name} lacks")
            tensors.append(tensor)
        elif hints[parameter.name] == ElementwiseOperation | None:
            operation_names.append(parameter.name)
        else:
            is_scalar = hints[parameter.name] is float
            (scalar_names if is_scalar else setting_names).append(parameter.name)
    if not tensors or tensors[0].is_optional:
        raise TypeError(f"{name}.run must take a Tensor[type, layout], and the first is required")
    results = hints.get("return")
    result_hints = get_args(results) if get_origin(results) is tuple else (results,)
    if not all(result_arguments := [*map(get_tensor_arguments, result_hints)]):
        raise TypeError(
            f"{name}.run must be annotated to return a Tensor[type, layout] or a tuple of them"
        )
    signature = inspect.Signature(parameters)
    return Declaration(
        name,
        signature,
        tuple(tensors),
        tuple(scalar_names),
        tuple(operation_names),
        tuple(setting_names),
        {key: hints[key] for key in setting_names},
        tuple(arguments[1] for arguments in result_arguments),
        {p.name: p.default for p in parameters if p.default is not p.empty},
        define_forwarder(name, signature, "{arguments}"),
    )


def get_tensor_arguments(hint: Any) -> tuple[Any, ...]:
    """The data type and layout of a subscripted `Tensor`, or nothing for any other type."""
    if get_origin(hint) is Tensor:
        return get_args(hint)
    return hint.template_arguments if isinstance(hint, type) and issubclass(hint, Tensor) else ()


def normalize_setting(name: str, value: Any) -> Any:
    """A hashable value that `repr` prints whole, and `ast.literal_eval` reads back."""
    if isinstance(value, list | tuple | range):
        return tuple(normalize_setting(name, item) for item in value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if hasattr(value, "__index__") and not getattr(value, "shape", ()):
        return operator.index(value)
    raise TypeError(f"{name} must be None, a number, a string or a tuple of these, got {value!r}")


def _read_tensor_parameter(name: str, hint: Any, prefix: str) -> TensorParameter | None:
    options = get_args(hint) if get_origin(hint) in UNION_ORIGINS else (hint,)
    for option in options:
        if option is Tensor:
            raise TypeError(f"{prefix} needs a type and a layout, as in Tensor[T, RowMajor]")
        if arguments := get_tensor_arguments(option):
            return TensorParameter(name, arguments[0], arguments[1], NoneType in options)
    return None
