"""The PyTorch operator of a short-form template."""

import collections.abc
import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any, Literal, cast, get_args, get_origin

import torch
from torch import SymInt, Tensor
from torch._library.custom_ops import CustomOpDef
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from algorithms import KernelTemplate
from algorithms.kernel_templates.calls import TemplateRequest, convert_scalars
from algorithms.kernel_templates.declaration import Declaration, normalize_setting
from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from concepts.type_hints import UNION_ORIGINS
from tilewright.ops.templates import make_array_function
from tilewright.torch.dispatch import are_tensors_plain
from tilewright.torch.planned_calls import TensorCall, run_planned_call, run_unplanned_call
from tilewright.torch.tensors import (
    DATA_TYPES,
    check_dense_tensors,
    get_host_device,
)

_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str"}
_SEQUENCE_ORIGINS = tuple, list, collections.abc.Sequence
_TORCH_DTYPES = {data_type: dtype for dtype, data_type in DATA_TYPES.items()}

type _TensorForm = tuple[str, torch.dtype, tuple[int, ...], tuple[int, ...]]
"""A tensor argument's name, dtype, shape and strides."""
type _OutputForm = tuple[torch.dtype, tuple[int, ...], list[int]]
"""An output's dtype, shape and axis order in memory."""


@functools.cache  # Defining an operator again would invalidate the earlier definition.
def make_operator(template: type[KernelTemplate[Any]], name: str | None = None) -> CustomOpDef:
    """A custom operator with the parameters of the template's `run`.

    `name` is `namespace::operator`, by default `tilewright::` and the template's name. A backward
    pass raises an error until the result's `register_autograd` has been called.
    """
    function = make_array_function(template)
    declaration = template.declaration
    tensor_names = [parameter.name for parameter in declaration.tensors]
    schema, implicit_defaults = _make_schema(declaration)
    infer_outputs = functools.partial(_infer_outputs, template.builder.template)
    infer_cached_outputs = functools.lru_cache(maxsize=256)(infer_outputs)

    def bind_arguments(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments = declaration.bind_arguments(*args, **kwargs)
        return arguments | {k: v for k, v in implicit_defaults.items() if arguments[k] is None}

    def describe_tensor_call(*values: Any) -> TensorCall:
        names = (
            *tensor_names,
            *declaration.setting_names,
            "settings text",
            *declaration.scalar_names,
        )
        arguments = dict(zip(names, values, strict=True))
        del arguments["settings text"]
        outputs = infer_cached_outputs(*_describe_call(declaration, arguments))
        return TensorCall(function, _allocate_outputs(outputs, values[0].device), arguments)

    def run_operator(*args: Any, **kwargs: Any) -> Any:
        arguments = bind_arguments(args, kwargs)
        tensors = [arguments[name] for name in tensor_names]
        settings = tuple(normalize_setting(n, arguments[n]) for n in declaration.setting_names)
        settings += (repr(settings),)  # The cache key must distinguish 0.0 from -0.0.
        scalars = convert_scalars(declaration.scalar_names, arguments)
        if are_tensors_plain(tensors):
            return run_planned_call(describe_tensor_call, tensors, settings, scalars)
        return run_unplanned_call(describe_tensor_call(*tensors, *settings, *scalars))

    def run_fake_operator(*args: Any, **kwargs: Any) -> Any:
        arguments = bind_arguments(args, kwargs)
        forms, settings = _describe_call(declaration, arguments)
        try:
            outputs = infer_outputs(forms, settings, _get_example_forms(forms))
        except (TypeError, AttributeError):  # `run` needs real integers, so specialize the graph.
            outputs = infer_outputs(_convert_sizes(forms, int), settings)
        return _allocate_outputs(outputs, arguments[declaration.tensors[0].name].device)

    name = name or f"tilewright::{declaration.name}"
    operator = torch.library.custom_op(name, run_operator, mutates_args=(), schema=schema)
    operator.register_fake(run_fake_operator)
    return operator


def _describe_call(
    declaration: Declaration, arguments: Mapping[str, Any]
) -> tuple[tuple[_TensorForm, ...], tuple[Any, ...]]:
    """The forms of the tensors, which it validates, and the values of the settings."""
    tensors = {p.name: x for p in declaration.tensors if (x := arguments[p.name]) is not None}
    check_dense_tensors(tensors)
    for name, tensor in tensors.items():
        if tensor.dtype not in DATA_TYPES:
            declared = next(p.data_type for p in declaration.tensors if p.name == name)
            expected = (
                _TORCH_DTYPES[declared]
                if isinstance(declared, type)
                else f"one of {', '.join(map(str, DATA_TYPES))}"
            )
            raise TypeError(f"{name} is {tensor.dtype}; expected {expected}")
    return (
        tuple((name, x.dtype, tuple(x.shape), x.stride()) for name, x in tensors.items()),
        tuple(normalize_setting(name, arguments[name]) for name in declaration.setting_names),
    )


def _convert_sizes(
    forms: Sequence[_TensorForm], convert: Callable[[Any], int]
) -> list[_TensorForm]:
    return [
        (name, dtype, (*map(convert, shape),), (*map(convert, strides),))
        for name, dtype, shape, strides in forms
    ]


def _get_example_forms(forms: Sequence[_TensorForm]) -> list[_TensorForm]:
    """The forms at the sizes of the call being compiled; none if a size depends on data."""
    if has_free_unbacked_symbols([(shape, strides) for _, _, shape, strides in forms]):
        return []
    return _convert_sizes(forms, lambda n: cast(int, n.node.hint) if isinstance(n, SymInt) else n)


def _infer_outputs(
    template: Any,
    forms: Sequence[_TensorForm],
    settings: Sequence[Any],
    example_forms: Sequence[_TensorForm] = (),
) -> list[_OutputForm]:
    """Sizes and strides may be symbolic."""
    arrays, examples = (
        {
            name: DeviceArray(cast(Any, None), None, DATA_TYPES[dtype], shape, strides)
            for name, dtype, shape, strides in each
        }
        for each in (forms, example_forms)
    )
    request = TemplateRequest(template=template, settings=settings, scalars=())
    return [
        (_TORCH_DTYPES[x.data_type], x.placement.shape, _get_memory_order(x.placement))
        for x in request.infer_outputs(arrays, get_host_device().target, examples)
    ]


def _get_memory_order(placement: Placement) -> list[int]:
    """Slowest axis first. An axis without a stride keeps its index, as PyTorch lays it out."""
    ordered = (axis for axis in placement.order if placement.strides[axis] != 0)
    return [next(ordered) if s != 0 else axis for axis, s in enumerate(placement.strides)]


def _allocate_outputs(forms: Sequence[_OutputForm], device: Any) -> Tensor | tuple[Tensor, ...]:
    outputs = tuple(
        torch.empty_permuted(shape, order, dtype=dtype, device=device)
        for dtype, shape, order in forms
    )
    return outputs[0] if len(outputs) == 1 else outputs


def _make_schema(declaration: Declaration) -> tuple[str, dict[str, Any]]:
    """Also returns the defaults that the schema cannot hold, for which it has None."""
    if names := ", ".join(declaration.operation_names):
        raise TypeError(
            f"{declaration.name}.run: a PyTorch schema cannot hold the operation {names}"
        )
    types = {p.name: "Tensor" + "?" * p.is_optional for p in declaration.tensors}
    types |= dict.fromkeys(declaration.scalar_names, "float")
    for name, hint in declaration.setting_types.items():
        types[name] = _get_schema_type(f"{declaration.name}.run: the setting {name}", hint)
    parameters, implicit_defaults = [], {}
    for name, parameter in declaration.signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if name not in declaration.defaults:
            parameters.append(f"{types[name]} {name}")
        elif default := _format_default(types[name], parameter.default):
            parameters.append(f"{types[name]} {name}={default}")
        elif types[name].endswith("?"):
            raise TypeError(
                f"{declaration.name}.run: a PyTorch schema cannot give {types[name]} {name} "
                f"the default {parameter.default!r}"
            )
        else:
            implicit_defaults[name] = parameter.default
            parameters.append(f"{types[name]}? {name}=None")
    results = ", ".join(["Tensor"] * (count := len(declaration.result_layouts)))
    results = results if count == 1 else f"({results})"
    return f"({', '.join(parameters)}) -> {results}", implicit_defaults


def _get_schema_type(subject: str, hint: Any) -> str:
    """A schema has no unions, so `int | Sequence[int]` takes only a sequence."""
    options = get_args(hint) if get_origin(hint) in UNION_ORIGINS else (hint,)
    item_types, is_list = set(), False
    for option in (option for option in options if option is not NoneType):
        if get_origin(option) in _SEQUENCE_ORIGINS:
            item_types |= set(get_args(option)) - {...}
            is_list = True
        else:
            is_literal = get_origin(option) is Literal
            item_types |= set(map(type, get_args(option))) if is_literal else {option}
    if len(item_types) != 1 or (item_type := item_types.pop()) not in _SCHEMA_TYPES:
        raise TypeError(
            f"{subject} has the type {hint}; a PyTorch operator takes bool, int, float or str, "
            "a sequence of one of these, and None"
        )
    return _SCHEMA_TYPES[item_type] + "[]" * is_list + "?" * (NoneType in options)


def _format_default(schema_type: str, value: Any) -> str | None:
    """None if the schema's grammar has no such literal for that type."""
    if value is None:
        return "None" if schema_type.endswith("?") else None
    if "[]" in schema_type:
        is_integer_list = schema_type.startswith("int") and isinstance(value, tuple | list)
        return str(list(value)) if is_integer_list else None
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() and value.isprintable() else None
    if schema_type.startswith("float"):
        return repr(float(value)) if math.isfinite(value) else None
    return repr(value)
