"""A contraction's signature as flat fields, for instance strings and descriptions."""

from collections.abc import Mapping
from typing import Any

from algorithms.typed.traits import Operation
from concepts import (
    AnySignature,
    Auxiliary,
    ConstraintError,
    ConvSignature,
    DataType,
    ElementwiseOperation,
    GemmSignature,
    Layout,
    PassThrough,
    get_accumulation_type,
    get_result_type,
)
from reflect import Outline, format_value

LAYOUTS = ("a_layout", "b_layout", "e_layout")
TYPES = ("a_data_type", "b_data_type", "e_data_type")
OPERATIONS = ("a_elementwise_operation", "b_elementwise_operation", "cde_elementwise_operation")

PARAMETERS: Mapping[str, Any] = {
    "operation": Operation,
    **dict.fromkeys(LAYOUTS, type[Layout]),
    **dict.fromkeys((*TYPES, "acc_data_type"), type[DataType]),
    **dict.fromkeys(OPERATIONS, type[ElementwiseOperation]),
    "ds_layout": tuple[type[Layout], ...],
    "ds_data_type": tuple[type[DataType], ...],
    "allow_winograd": bool,
}

# The value of each field that a spelling omits.
DEFAULTS: Mapping[str, Any] = {
    "b_data_type": lambda fields: fields["a_data_type"],
    "e_data_type": lambda fields: get_result_type(
        fields["a_data_type"], fields["b_data_type"], fields["a_data_type"]
    ),
    "acc_data_type": lambda fields: get_accumulation_type(
        fields["a_data_type"], fields["b_data_type"]
    ),
    **dict.fromkeys(OPERATIONS, PassThrough),
    "ds_layout": (),
    "ds_data_type": (),
}


def to_tensor_order(names: tuple[str, str, str], operation: Operation) -> tuple[str, ...]:
    """The names for A, B and the result, reordered as input, weight and output."""
    if (direction := operation.direction) is None:
        return names
    return tuple(names[direction.roles.index(role)] for role in ("input", "weight", "output"))


def make_signature(fields: Mapping[str, Any]) -> AnySignature:
    layouts, types = fields["ds_layout"], fields["ds_data_type"]
    if len(layouts) != len(types):
        raise ConstraintError(
            f"ds_data_type: expected {len(layouts)} types, as in ds_layout, found {len(types)}"
        )
    keywords = {
        "data_type": fields["a_data_type"],
        "accumulation_data_type": fields["acc_data_type"],
        "auxiliaries": tuple(map(Auxiliary, layouts, types)),
    }
    direction = fields["operation"].direction
    tensors = direction.roles if direction else "abc"
    for tensor, layout, data_type, operation in zip(
        tensors, LAYOUTS, TYPES, OPERATIONS, strict=True
    ):
        keywords[tensor if direction else f"{tensor}_layout"] = fields[layout]
        keywords[f"{tensor}_data_type"] = fields[data_type]
        keywords[f"{tensor}_operation"] = fields[operation]
    if direction is None:
        if fields.get("allow_winograd"):
            raise ConstraintError("allow_winograd: expected 0 for a GEMM, found 1")
        return GemmSignature(**keywords)
    keywords["allow_winograd"] = fields.get("allow_winograd", False)
    rank = fields.get("spatial_dim", len(fields["a_layout"].axes) - 3)
    return ConvSignature(spatial_dim=rank, direction=direction, **keywords)


def make_outline(signature: AnySignature) -> Outline:
    names = ("Input", "Weight", "Output") if isinstance(signature, ConvSignature) else "ABC"
    tensors = dict(zip(names, signature.tensors, strict=True))
    types = {f"{name} type": tensor.data_type.__name__ for name, tensor in tensors.items()}
    is_uniform = len(set(types.values())) == 1
    return {
        **({"Tensor type": signature.a.data_type.__name__} if is_uniform else types),
        "Accumulation type": signature.accumulation_data_type.__name__,
        **{f"{name} layout": format_value(tensor.layout) for name, tensor in tensors.items()},
        **{f"{name} operation": format_value(tensor.operation) for name, tensor in tensors.items()},
        **{
            f"Auxiliary {index}": f"{d.data_type.__name__}, {format_value(d.layout)}"
            for index, d in enumerate(signature.ds)
        },
        **({"Winograd": "permitted"} if signature.allow_winograd else {}),
    }
