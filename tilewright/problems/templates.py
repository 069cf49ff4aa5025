"""A template's problem as text, such as `RmsNorm x=512x1024 weight=1024 dtype=fp16`.

The store's keys have the same format, with the operands' strides.
"""

import ast
import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs

from algorithms.kernel_templates.calls import DeclinedProblemError, TemplateRequest
from algorithms.kernel_templates.declaration import PROBLEM_KEYWORDS, Declaration
from algorithms.kernel_templates.family import TemplateFamily
from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.opencl.target import TARGETS
from algorithms.placement import MAX_ALIGNMENT, Placement
from algorithms.problems.contraction import parse_operation
from algorithms.runtime.arrays import DeviceArray
from algorithms.typed.tensor import Tensor
from concepts import DataType
from reflect.family import REGISTERED
from tilewright.problems.jobs import Job
from tilewright.problems.key_value import DATA_TYPES_BY_NAME
from tilewright.problems.values import parse_integer, select_option, suggest_name

type _Fields = Mapping[str, str]


def find_template(name: str) -> Any:
    """The registered template of that name, or None."""
    family = REGISTERED.get(name)
    return family.template if isinstance(family, TemplateFamily) else None


def parse_jobs(tokens: Sequence[str]) -> list[Job]:
    return [Job(parse_template_problem(tokens))]


def parse_template_problem(tokens: Sequence[str]) -> TemplateProblem:
    """The first token names a registered template. Without `strides=`, operands are packed."""
    template = find_template(tokens[0])
    declaration = template.declaration
    fields = _parse_fields(declaration, tokens[1:])
    inputs = _make_inputs(template, fields)
    epilogue = parse_operation(fields.get("epilogue", "passthrough").lower())
    input_operations = fields["input_ops"].lower().split("/") if "input_ops" in fields else []
    if len(input_operations) not in (0, count := len(declaration.tensors)):
        raise ValueError(f"input_ops must have {count} operations, separated by '/'")
    request = TemplateRequest(
        template=template,
        settings=[
            _parse_setting(name, fields[name]) if name in fields else declaration.defaults[name]
            for name in declaration.setting_names
        ],
        scalars=[
            _parse_scalar(name, fields.get(name, declaration.defaults.get(name, 1)))
            for name in declaration.scalar_names
        ],
        input_operations=[*map(parse_operation, input_operations)],
        epilogue=epilogue,
        inner_operations=[
            parse_operation(fields.get(name, "passthrough").lower())
            for name in declaration.operation_names
        ],
        out_data_type=next(iter(_parse_data_types("out_dtype", fields, 1)), None),
    )
    problem = _trace_problem(request, inputs)
    result_shape, result_type = problem.placements[len(inputs)].shape, problem.specs[len(inputs)]
    # An auxiliary tensor is a bias along the last axis, as in a GEMM.
    bias = Placement.packed(result_shape[-1:], range(len(result_shape[-1:])))
    operands = [*problem.placements]
    operands[len(inputs) : len(inputs)] = [bias.broadcast_to(result_shape)] * epilogue.arity
    auxiliary_types = _parse_data_types("auxiliaries", fields, epilogue.arity)
    signature = attrs.evolve(
        problem.signature,
        auxiliary_data_types=auxiliary_types or (result_type.data_type,) * epilogue.arity,
    )
    if "strides" in fields and fields["strides"].count("/") != len(operands) - 1:
        raise ValueError(f"strides must have {len(operands)} operands, separated by '/'")
    placements = (_parse_placement(fields, *each) for each in enumerate(operands))
    return attrs.evolve(problem, signature=signature, operands=tuple(placements))


def _parse_fields(declaration: Declaration, tokens: Sequence[str]) -> _Fields:
    keys = [*declaration.signature.parameters, *PROBLEM_KEYWORDS]
    fields: dict[str, str] = {}
    for token in tokens:
        key, _, value = (f"dtype={token}" if token in DATA_TYPES_BY_NAME else token).partition("=")
        if key not in keys:
            hint = suggest_name(key, keys) or f"; it has {', '.join(keys)}"
            raise ValueError(f"{declaration.name} has no setting {key!r}{hint}")
        if not value:
            raise ValueError(f"{key} needs a value")
        if fields.setdefault(key, value) != value:
            raise ValueError(f"{key} is specified twice, as {fields[key]} and as {value}")
    required = [tensor.name for tensor in declaration.tensors if not tensor.is_optional]
    required += (name for name in declaration.setting_names if name not in declaration.defaults)
    if missing := [f"{name}=" for name in required if name not in fields]:
        raise ValueError(f"{declaration.name} needs {', '.join(missing)}")
    return fields


def _make_inputs(template: Any, fields: _Fields) -> dict[str, DeviceArray]:
    """Arrays without buffers, for the tensors whose shapes are given."""
    data_types = _parse_data_types(
        "dtype", {"dtype": "fp32", **fields}, len(template.type_parameters)
    )
    signature, inputs = template.Signature(*data_types), dict[str, DeviceArray]()
    for tensor in template.declaration.tensors:
        if (text := fields.get(tensor.name, "None")) == "None" and tensor.is_optional:
            continue
        sizes = [] if text == "()" else text.replace("×", "x").split("x")
        shape = tuple(parse_integer(tensor.name, size, 0) for size in sizes)
        data_type = signature.resolve_data_type(tensor.data_type)
        try:
            order = Tensor.of(data_type, tensor.layout).get_memory_order(shape)
        except ValueError as error:
            raise ValueError(f"{tensor.name}: {error}") from None
        p = _parse_placement(fields, len(inputs), Placement.packed(shape, order))
        inputs[tensor.name] = DeviceArray(
            cast(Any, None), None, data_type, shape, p.strides, 0, p.alignment
        )
    return inputs


def _trace_problem(request: TemplateRequest, inputs: Mapping[str, DeviceArray]) -> TemplateProblem:
    """Text names no device. Any target that a kernel accepts gives the same outputs."""
    *targets, last_target = TARGETS.values()
    for target in targets:
        with contextlib.suppress(DeclinedProblemError):
            return request.build_problem(inputs, (), target)[0]
    return request.build_problem(inputs, (), last_target)[0]


def _parse_placement(fields: _Fields, slot: int, default: Placement) -> Placement:
    """`default`, with the strides and the alignment that `fields` gives the operand in `slot`."""

    def parse_entry(key: str, fallback: Sequence[int]) -> tuple[int, ...]:
        if key not in fields:
            return tuple(fallback)
        entries = fields[key].split("/")
        tokens = [
            token for entry in entries[slot : slot + 1] for token in entry.split(",") if entry
        ]
        if len(tokens) != len(fallback):
            raise ValueError(f"{key}: expected {len(fallback)} integers for operand {slot + 1}")
        return tuple(parse_integer(key, token) for token in tokens)

    (alignment,) = parse_entry("alignments", [MAX_ALIGNMENT])
    if alignment < 1 or MAX_ALIGNMENT % alignment:
        raise ValueError(f"alignments must divide {MAX_ALIGNMENT}, got {fields['alignments']}")
    strides = parse_entry("strides", default.strides)
    return Placement.from_array(Placement(default.shape, strides, alignment))


def _parse_data_types(key: str, fields: _Fields, count: int) -> tuple[type[DataType], ...]:
    """One type stands for all `count`. There are none if the key is absent."""
    names = fields[key].lower().split(",") if key in fields else []
    if len(names) not in (0, 1, count):
        raise ValueError(f"{key} must have {count} types, got {fields[key]}")
    data_types = tuple(select_option(key, name, DATA_TYPES_BY_NAME) for name in names)
    return data_types * count if len(names) == 1 else data_types


def _parse_scalar(name: str, value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"{name} must be a real number, got {value!r}") from None


class _NameReplacer(ast.NodeTransformer):
    """A bare word is a string, because a shell removes quotes. `repr` prints inf and nan so."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(float(node.id) if node.id in ("inf", "nan") else node.id)


def _parse_setting(name: str, text: str) -> object:
    if re.fullmatch(r"\d+(x\d+)+", text):
        return tuple(parse_integer(name, token) for token in text.split("x"))
    try:
        return ast.literal_eval(_NameReplacer().visit(ast.parse(text, mode="eval")))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f"{name} must be a Python literal without spaces, got {text[:80]!r}"
        ) from None
