"""Parses the store's problem keys, including their strides and alignments."""

from collections.abc import Sequence
from typing import Any

import attrs

from algorithms import AnyProblem, ConvProblem, Problem
from algorithms.geometry import Geometry
from algorithms.placement import MAX_ALIGNMENT, Placement
from algorithms.problems import BaseProblem
from algorithms.problems.contraction import parse_operation
from algorithms.problems.layouts import get_packed_placement
from concepts import (
    DATA_TYPES,
    MATRIX_LAYOUTS,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    Direction,
    Forward,
    GemmSignature,
    Layout,
    conv_layouts,
    get_result_type,
)
from tilewright.problems.templates import find_template, parse_template_problem

_DATA_TYPES = {data_type.name: data_type for data_type in DATA_TYPES}
_DIRECTIONS: dict[str, type[Direction]] = {
    "conv": Forward,
    "conv_backward_data": BackwardData,
    "conv_backward_weight": BackwardWeight,
}

type _Fields = dict[str, str]


def parse_problem_key(key: str) -> BaseProblem:
    """The problem whose key is exactly `key`, or a ValueError. Layouts follow from the strides."""
    try:
        problem = _build_problem(key)
        if not problem.is_valid():
            raise ValueError("every size and split_k must be at least 1")
        if (canonical_key := problem.store_key) != key:
            raise ValueError(f"the canonical form is {canonical_key}")
    except KeyError as error:
        raise ValueError(f"invalid problem key: {error} is missing or unknown") from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f"invalid problem key: {error}") from None
    return problem


def _build_problem(key: str) -> BaseProblem:
    operation, *words = key.split(" ")
    if find_template(operation):
        return parse_template_problem([operation, *words])
    if operation != "gemm" and operation not in _DIRECTIONS:
        raise ValueError(f"{operation!r} is unknown; if it is a template, import its module")
    direction = None if operation == "gemm" else _DIRECTIONS[operation]
    fields = {name: value for name, _, value in (word.partition("=") for word in words)}
    sizes = _parse_conv_sizes(fields, direction) if direction else _parse_gemm_sizes(fields)
    placements = _parse_placements(fields, sizes.shapes)
    problem: AnyProblem = attrs.evolve(
        sizes,
        signature=_parse_signature(fields, direction, placements),
        operands=placements,
        smem_budget=int(fields.get("smem_budget", 0)),
        constants=fields["constants"].split(",") if "constants" in fields else (),
    )
    return problem.with_split(int(fields["split_k"]) if "split_k" in fields else None)


def _parse_gemm_sizes(fields: _Fields) -> Any:
    batch = _parse_integers(fields["batch"], "x") if "batch" in fields else ()
    return Problem(int(fields["m"]), int(fields["n"]), int(fields["k"]), batch=batch)


def _parse_conv_sizes(fields: _Fields, direction: type[Direction]) -> Any:
    """The problem has a placeholder signature, which gives its `shapes` the right order."""
    size = _parse_integers(fields["size"], "x")

    def split_axes(name: str, default: str) -> list[str]:
        values = fields.get(name, default).split("x")
        return values * len(size) if len(values) == 1 else values

    sides = [_parse_integers(axis, ":") for axis in split_axes("padding", "0")]
    padding = tuple((pair[0], pair[-1]) for pair in sides)
    geometry = Geometry.of(
        size,
        _parse_integers(fields["filter"], "x"),
        tuple(map(int, split_axes("stride", "1"))),
        [(left, max(right, 0)) for left, right in padding],
        tuple(map(int, split_axes("dilation", "1"))),
    )
    # A transposed convolution's right padding can be negative, which `Geometry.of` rejects.
    geometry = attrs.evolve(geometry, padding=padding)
    if len(size) > 3:
        raise ValueError(f"size must have 1, 2 or 3 axes, got {len(size)}")
    keywords: dict[str, Any] = {role: conv_layouts(role, len(size))[0] for role in direction.roles}
    keywords |= {"spatial_dim": len(size), "direction": direction, "data_type": DATA_TYPES[0]}
    batch, in_channels, out_channels = (int(fields[name]) for name in "nck")
    groups = int(fields.get("groups", 1))
    signature: Any = ConvSignature(**keywords)
    return ConvProblem(batch, in_channels, out_channels, geometry, signature, groups=groups)


def _parse_placements(fields: _Fields, shapes: Sequence[tuple[int, ...]]) -> tuple[Placement, ...]:
    strides = [_parse_integers(operand, ",") for operand in fields["strides"].split("/")]
    if len(strides) < 3 or {len(operand) for operand in strides} != {len(shapes[0])}:
        raise ValueError(f"expected {len(shapes[0])} strides for each of at least 3 operands")
    alignments = (MAX_ALIGNMENT,) * len(strides)
    if "alignments" in fields:
        alignments = _parse_integers(fields["alignments"], "/")
    if any(alignment < 1 or MAX_ALIGNMENT % alignment for alignment in alignments):
        raise ValueError(f"alignments must divide {MAX_ALIGNMENT}, got {fields['alignments']}")
    # Auxiliary tensors have the shape of the result.
    operand_shapes = *shapes[:2], *[shapes[2]] * (len(strides) - 2)
    operands = zip(operand_shapes, strides, alignments, strict=True)
    return tuple(Placement(*operand) for operand in operands)


def _parse_signature(
    fields: _Fields, direction: type[Direction] | None, placements: Sequence[Placement]
) -> Any:
    def parse_types(name: str) -> list[Any]:
        return [_DATA_TYPES[word] for word in fields[name].split(",")] if name in fields else []

    first_name, _, second_name = fields["dtype"].partition(",")
    a_type, b_type = _DATA_TYPES[first_name], _DATA_TYPES[second_name or first_name]
    (result_type,) = parse_types("out_dtype") or [get_result_type(a_type, b_type, a_type)]
    (accumulation_type,) = parse_types("accumulation") or [None]
    a_placement, b_placement, *auxiliary_placements, result_placement = placements
    auxiliary_types = parse_types("auxiliaries") or [result_type] * len(auxiliary_placements)
    a_stages, b_stages = fields.get("input_ops", "passthrough/passthrough").split("/")

    def infer_layout(index: int, placement: Placement) -> type[Layout]:
        if direction is None:
            row_stride, column_stride = map(abs, placement.strides[-2:])
            return MATRIX_LAYOUTS[0 < row_stride < column_stride]
        *packed, strided = conv_layouts(direction.roles[index], len(placement.shape) - 3)
        matches = (
            x
            for x in packed
            if get_packed_placement(x, placement.shape).strides == placement.strides
        )
        layout: type[Layout] = next(matches, strided)
        return layout

    keywords: dict[str, Any] = {"data_type": a_type, "accumulation_data_type": accumulation_type}
    keywords["auxiliaries"] = tuple(
        Auxiliary(infer_layout(2, placement), data_type)
        for placement, data_type in zip(auxiliary_placements, auxiliary_types, strict=True)
    )
    tensors = (
        (a_placement, a_type, a_stages),
        (b_placement, b_type, b_stages),
        (result_placement, result_type, fields.get("epilogue", "passthrough")),
    )
    for index, (placement, data_type, stages) in enumerate(tensors):
        role = direction.roles[index] if direction else "abc"[index]
        keywords[role if direction else f"{role}_layout"] = infer_layout(index, placement)
        keywords[f"{role}_data_type"] = data_type
        keywords[f"{role}_operation"] = parse_operation(stages)
    if direction is None:
        return GemmSignature(**keywords)
    keywords |= {"spatial_dim": len(a_placement.shape) - 3, "direction": direction}
    keywords["allow_winograd"] = "allow_winograd" in fields
    return ConvSignature(**keywords)


def _parse_integers(text: str, separator: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(separator)))
