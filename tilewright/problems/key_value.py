"""The key=value format, such as `gemm m=64 n=64 k=64` or `conv c=16 k=32 size=28x28 filter=3`."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from algorithms import ConvProblem, Operation, Problem
from algorithms.problems.contraction import parse_operation
from algorithms.problems.conv import DIRECTION_NAMES, make_conv_signature
from algorithms.problems.layouts import CHANNELS_FIRST, CHANNELS_LAST, get_conv_layouts
from concepts import (
    DATA_TYPES,
    I8,
    I32,
    LAYOUTS,
    Auxiliary,
    ColumnMajor,
    DataType,
    Direction,
    GemmSignature,
    Layout,
    RowMajor,
    get_result_type,
)
from tilewright.problems.jobs import Job, make_bias_placement, make_epilogue_fields
from tilewright.problems.values import parse_integer, select_option, suggest_name

OPERATION_NAMES = {
    operation: DIRECTION_NAMES[operation.direction] if operation.direction else "gemm"
    for operation in Operation
}
OPERATIONS = {name: operation for operation, name in OPERATION_NAMES.items()}
OPERATIONS["matmul"] = Operation.GEMM
DATA_TYPES_BY_NAME = {t.name: t for t in DATA_TYPES} | {t.numpy_name: t for t in DATA_TYPES}
DATA_TYPES_BY_NAME |= {"i8": I8, "i32": I32}

# A default of None marks a required setting.
_COMMON_DEFAULTS = {"dtype": "fp32", "out_dtype": "", "epilogue": "passthrough", "split_k": ""}
_COMMON_DEFAULTS |= {"constants": ""}
_GEMM_DEFAULTS = {"m": None, "n": None, "k": None, "batch": "", "layout": "rrr", **_COMMON_DEFAULTS}
_CONV_DEFAULTS = {"n": "1", "c": None, "k": None, "size": None, "filter": None, "stride": "1"}
_CONV_DEFAULTS |= {
    "padding": "0",
    "dilation": "1",
    "groups": "1",
    "layout": "channels_last",
    "allow_winograd": "0",
    **_COMMON_DEFAULTS,
}
_BOOLEANS = {"0": False, "1": True, "false": False, "true": True}
_LAYOUT_PATTERNS = {
    **dict.fromkeys(("channels_last", "nwc", "nhwc", "ndhwc"), CHANNELS_LAST),
    **dict.fromkeys(("channels_first", "ncw", "nchw", "ncdhw"), CHANNELS_FIRST),
}


def is_continuation(tokens: Sequence[str]) -> bool:
    keys = {token.lower().partition("=")[0] for token in tokens}
    return keys <= {*_GEMM_DEFAULTS, *_CONV_DEFAULTS, *DATA_TYPES_BY_NAME}


def parse_jobs(tokens: Sequence[str]) -> list[Job]:
    name = tokens[0]
    direction = OPERATIONS[name].direction
    fields = _parse_fields(name, tokens[1:], _CONV_DEFAULTS if direction else _GEMM_DEFAULTS)
    problem = _build_conv(direction, fields) if direction else _build_gemm(fields)
    split_k = parse_integer("split_k", fields["split_k"], 1) if fields["split_k"] else None
    if fields["constants"]:
        roles = {role: role for role in problem.roles[:2]}
        constants = [select_option("constants", x, roles) for x in fields["constants"].split(",")]
        problem = attrs.evolve(problem, constants=constants)
    return [Job(problem.with_split(split_k))]


def _parse_fields(name: str, tokens: Sequence[str], defaults: dict[str, Any]) -> dict[str, str]:
    explicit: dict[str, str] = {}
    for token in (token.lower().replace("×", "x") for token in tokens):
        if "m" in defaults and re.fullmatch(r"\d+x\d+x\d+", token):
            pairs = list(zip("mnk", token.split("x"), strict=True))
        elif token in DATA_TYPES_BY_NAME:
            pairs = [("dtype", token)]
        else:
            key, _, value = token.partition("=")
            pairs = [(key, value)]
        for key, value in pairs:
            if key not in defaults:
                hint = suggest_name(key, defaults) or f"; it has {', '.join(defaults)}"
                raise ValueError(f"{name} has no setting {key!r}{hint}")
            if not value:
                raise ValueError(f"{key} needs a value, as in {key}={defaults[key] or 8}")
            if explicit.setdefault(key, value) != value:
                raise ValueError(f"{key} is specified twice, as {explicit[key]} and as {value}")
    fields = defaults | explicit
    if missing := [f"{key}=" for key, value in fields.items() if value is None]:
        raise ValueError(f"{name} needs {', '.join(missing)}")
    return fields


def _build_gemm(fields: dict[str, str]) -> Problem:
    if not re.fullmatch("[rc]{2,3}", fields["layout"]):
        raise ValueError(f"layout must be an r or a c for each matrix, got {fields['layout']!r}")
    layouts: list[Any] = [RowMajor if x == "r" else ColumnMajor for x in f"{fields['layout']}r"[:3]]
    (a, b, e), operation = _parse_data_types(fields), parse_operation(fields["epilogue"])
    biases = (Auxiliary(RowMajor, e),) * operation.arity
    signature: Any = GemmSignature(
        a, layouts[0], layouts[1], layouts[2], a, b, e, c_operation=operation, auxiliaries=biases
    )
    m, n, k = (parse_integer(key, fields[key], 1) for key in "mnk")
    batch = _parse_sizes("batch", fields) if fields["batch"] else ()
    problem = Problem(m, n, k, signature, batch=batch)
    if not biases:
        return problem
    left, right, *_, result = problem.placements
    bias = make_bias_placement(result.shape)
    return attrs.evolve(problem, operands=(left, right, *[bias] * len(biases), result))


def _build_conv(direction: type[Direction], fields: dict[str, str]) -> ConvProblem:
    size, types = _parse_sizes("size", fields), _parse_data_types(fields)
    if (rank := len(size)) > 3:
        raise ValueError(f"size must have 1, 2 or 3 axes, got {fields['size']}")

    def broadcast_to_rank(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values * rank if len(values) == 1 else values

    padding: Any = fields["padding"]
    if padding not in ("same", "valid"):
        axes = (
            [parse_integer("padding", n) for n in axis.split(":")] for axis in padding.split("x")
        )
        padding = broadcast_to_rank(tuple(sides[0] if len(sides) == 1 else sides for sides in axes))
    epilogue = parse_operation(fields["epilogue"])
    signature_fields = make_epilogue_fields(direction, epilogue, types[2])
    signature_fields |= {
        f"{role}_data_type": t for role, t in zip(direction.roles, types, strict=True)
    }
    signature_fields["allow_winograd"] = select_option(
        "allow_winograd", fields["allow_winograd"], _BOOLEANS
    )
    batch, channels, filters, groups = (
        parse_integer(k, fields[k], 1) for k in ("n", "c", "k", "groups")
    )
    return ConvProblem.sized(
        *(batch, channels, filters, size, broadcast_to_rank(_parse_sizes("filter", fields))),
        stride=broadcast_to_rank(_parse_sizes("stride", fields)),
        padding=padding,
        dilation=broadcast_to_rank(_parse_sizes("dilation", fields)),
        groups=groups,
        signature=make_conv_signature(
            direction, types[0], _parse_layouts(fields["layout"], rank), **signature_fields
        ),
    )


def _parse_layouts(text: str, rank: int) -> Sequence[type[Layout]]:
    if text in _LAYOUT_PATTERNS:
        return get_conv_layouts(_LAYOUT_PATTERNS[text], rank)
    layouts_by_name = {
        x.name.lower(): x for x in LAYOUTS if len(x.axes) == rank + 3 and not x.strided
    }
    names = text.split(",")
    if len(names) != 3 or not set(names) <= set(layouts_by_name):
        example = ",".join(layout.name for layout in get_conv_layouts(CHANNELS_LAST, rank))
        raise ValueError(
            f"layout must be channels_last, channels_first or three like {example}; got {text!r}"
        )
    return [layouts_by_name[name] for name in names]


def _parse_data_types(fields: dict[str, str]) -> tuple[type[DataType], ...]:
    first, _, second = fields["dtype"].partition(",")
    a, b = (select_option("dtype", name, DATA_TYPES_BY_NAME) for name in (first, second or first))
    if result_name := fields["out_dtype"]:
        return a, b, select_option("out_dtype", result_name, DATA_TYPES_BY_NAME)
    return a, b, get_result_type(a, b, a)


def _parse_sizes(key: str, fields: dict[str, str]) -> tuple[int, ...]:
    return tuple(parse_integer(key, token, 1) for token in fields[key].split("x"))
