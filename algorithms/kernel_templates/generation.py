"""Generating one launch of a template: the author's source under its loads and stores."""

import ctypes
import enum
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import attrs

from algorithms.kernel_templates.addressing import Addressing, SizeFields, make_addressing
from algorithms.kernel_templates.preparation import partition_launches
from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.kernel_templates.source import TENSOR_KINDS, KernelSource
from algorithms.kernel_templates.tracing import (
    OperationArgument,
    ScalarArgument,
    TensorView,
    Trace,
    TracedLaunch,
    TracedTensor,
)
from algorithms.opencl.conversions import Conversion, format_c_type, format_lane
from algorithms.opencl.environment import get_environment
from algorithms.opencl.generation import ENTRY, Launch
from algorithms.opencl.operation_code import OperationCode
from algorithms.opencl.struct_layout import has_tail_padding
from algorithms.placement import Placement
from algorithms.scheduling.schedule import Schedule, WorkspaceList
from concepts import FP64, I32, DataType, ElementwiseOperation, PassThrough


@attrs.frozen
class _Buffer:
    """An operand or a workspace."""

    slot: int
    data_type: type[DataType]
    placement: Placement
    operation: type[ElementwiseOperation] = PassThrough
    first_parameter: int = 0
    is_index: bool = False


@attrs.frozen(kw_only=True)
class _Access:
    """The functions of one tensor at one vector width. A `suffix` of "v" marks the vector ones."""

    suffix: str
    conversion: Conversion
    operation: OperationCode


@attrs.frozen(kw_only=True)
class _TensorCode:
    name: str
    slot: int
    c_type: str
    indices: Sequence[str]
    extents: Sequence[str]
    divisions: Sequence[str]
    addressing: Addressing
    is_index: bool
    is_loaded: bool
    is_stored: bool
    accesses: Sequence[_Access]
    auxiliary_names: Sequence[str] = ()

    @property
    def has_vectors(self) -> bool:
        return len(self.accesses) > 1

    @property
    def word_c_type(self) -> str:
        """A stored vector as 32-bit words, if its lanes are narrower and fill at least one."""
        conversion = self.accesses[-1].conversion
        word_count = conversion.data_type.size * conversion.width // 4
        is_packed = 0 < word_count < conversion.width
        return format_c_type(I32, word_count) if is_packed else conversion.stored_c_type


@attrs.frozen(kw_only=True)
class _PreludeParameters:
    real: str
    vector: str
    lanes: Sequence[str]
    index_type: str
    group_size: int
    tree_strides: Sequence[int]
    lane_halves: Sequence[tuple[str, int]]
    constants: Mapping[str, str]
    tensors: Sequence[_TensorCode]
    operations: Mapping[str, OperationCode]
    size_fields: Mapping[str, str]
    parameter_types: Mapping[int, str]
    has_sizes_padding: bool
    has_call_padding: bool
    has_fp64: bool
    is_gpu: bool
    ptx: bool


def make_schedule(
    source: KernelSource, problem: TemplateProblem, trace: Trace, traits: Mapping[str, object]
) -> Schedule:
    """`traits` become the source's constants."""
    operands, first_parameter = [], 0
    for slot, (spec, placement) in enumerate(zip(problem.specs, problem.placements, strict=True)):
        is_index = slot in problem.index_slots
        operands.append(
            _Buffer(slot, spec.data_type, placement, spec.operation, first_parameter, is_index)
        )
        first_parameter += len(spec.operation.parameter_names)
    operations, operation_count = [], len(problem.signature.template.declaration.operation_names)
    for operation in problem.inner_operations or (PassThrough,) * operation_count:
        real = problem.accumulation_data_type
        operations.append(
            OperationCode(
                operation,
                real,
                first_parameter=first_parameter,
                inlines_transcendentals=not trace.target.is_gpu,
            )
        )
        first_parameter += len(operation.parameter_names)
    inputs = [tensor for tensor in trace.inputs if tensor]
    buffers = dict(zip(inputs, operands, strict=False))
    buffers |= zip(trace.outputs, operands[problem.input_count :], strict=True)
    workspaces = WorkspaceList(len(operands))
    for tensor in trace.workspaces:
        slot = workspaces.add_workspace(tensor.placement.span * tensor.data_type.size)
        buffers[tensor] = _Buffer(slot, tensor.data_type, tensor.placement)
    generator = _LaunchGenerator(
        source=source,
        trace=trace,
        traits=traits,
        real=problem.accumulation_data_type,
        buffers=buffers,
        auxiliaries=operands[len(inputs) : problem.input_count],
        operations=operations,
        first_scalar=first_parameter,
    )
    has_results = any(0 not in shape for shape in problem.operand_shapes[problem.input_count :])
    prepare, launches = (
        tuple(generator.generate_launch(x) for x in phase if has_results and 0 not in x.groups)
        for phase in partition_launches(source, problem, trace)
    )
    return Schedule(
        launches=launches,
        prepare=prepare,
        workspaces=tuple(workspaces.sizes),
        output_count=problem.output_count,
    )


@attrs.frozen(kw_only=True)
class _LaunchGenerator:
    source: KernelSource
    trace: Trace
    traits: Mapping[str, object]
    real: type[DataType]
    buffers: Mapping[TracedTensor, _Buffer]
    auxiliaries: Sequence[_Buffer]
    operations: Sequence[OperationCode]
    first_scalar: int

    def generate_launch(self, launch: TracedLaunch) -> Launch:
        function, target = self.source.functions[launch.function_name], self.trace.target
        sizes, width = SizeFields(self._choose_index_type(launch)), launch.vector_width
        tensors = list(self._make_tensors(launch, sizes))
        parameter_types: dict[int, type[DataType]] = {}
        for tensor in tensors:
            parameter_types |= tensor.accesses[0].operation.parameter_types
        operations = {
            name: attrs.evolve(self.operations[value.index], width=width)
            for name, value in launch.arguments.items()
            if isinstance(value, OperationArgument)
        }
        for operation in operations.values():
            parameter_types |= operation.parameter_types
        declarations = list(self._declare_scalars(launch, sizes, parameter_types))
        group_size, constants = math.prod(launch.block), self._get_constants(launch)
        self.source.check_conditions(function, constants)
        if group_size > 1 and not self.source.identifiers.isdisjoint({"group_sum", "group_max"}):
            declarations.append(f"local real group_scratch[{group_size}];")
        data_types = self.real, *(t.accesses[0].conversion.data_type for t in tensors)
        parameters = _PreludeParameters(
            real=format_c_type(self.real),
            vector=format_c_type(self.real, width),
            lanes=[format_lane("", lane, width) for lane in range(width)],
            index_type=sizes.index_type,
            group_size=group_size,
            tree_strides=[2**power for power in range((group_size - 1).bit_length())][::-1],
            lane_halves=[(format_c_type(self.real, n), n) for n in (8, 4, 2, 1) if n < width],
            constants=constants,
            tensors=tensors,
            operations=operations,
            size_fields={name: c_type for name, (c_type, _) in sizes.fields.items()},
            parameter_types={i: format_c_type(each) for i, each in parameter_types.items()},
            has_sizes_padding=has_tail_padding(c_type for c_type, _ in sizes.fields.values()),
            has_call_padding=has_tail_padding(map(format_c_type, parameter_types.values())),
            has_fp64=FP64 in data_types,
            is_gpu=target.is_gpu,
            ptx=target.sm >= 80,
        )
        template = get_environment().get_template("kernel_templates/prelude.cl")
        prelude = template.render(attrs.asdict(parameters, recurse=False))
        header = _format_header(launch.block, tensors, declarations)
        return Launch(
            source=f"{prelude}\n{self.source.specialize_text(function, header)}",
            groups=launch.groups,
            block=launch.block,
            sizes=sizes.pack_fields(),
            slots=tuple(tensor.slot for tensor in tensors),
            parameters=tuple(parameter_types.items()),
        )

    def _choose_index_type(self, launch: TracedLaunch) -> str:
        """32 bits where they suffice. The margin is for tiles that extend past an edge."""
        extents = [math.prod(launch.groups) * math.prod(launch.block)]
        extents += (b.placement.span for b in (*self.buffers.values(), *self.auxiliaries))
        for value in launch.arguments.values():
            if isinstance(value, TensorView):
                extents.append(math.prod(value.broadcast_shape))
            elif isinstance(value, int):
                extents.append(abs(value))
        return "int" if max(extents) < 2**30 else "long"

    def _get_constants(self, launch: TracedLaunch) -> dict[str, str]:
        kinds = self.source.functions[launch.function_name].parameters
        values = {
            **self.traits,
            "vector_width": launch.vector_width,
            "is_gpu": self.trace.target.is_gpu,
            "real_is_double": self.real is FP64,
            **{
                f"has_{n}": v is not None
                for n, v in launch.arguments.items()
                if kinds[n] in TENSOR_KINDS
            },
            **launch.constants,
        }
        return {name.upper(): _format_constant(name, value) for name, value in values.items()}

    def _make_tensors(self, launch: TracedLaunch, sizes: SizeFields) -> Iterator[_TensorCode]:
        """An output's auxiliary tensors precede it, because its store calls their loads."""
        for name, kind in self.source.functions[launch.function_name].parameters.items():
            if not isinstance(view := launch.arguments[name], TensorView):
                continue
            prefixes = f"{name}_loadv", f"{name}_storev"
            has_vectors = any(word.startswith(prefixes) for word in self.source.identifiers)
            if has_vectors and self.buffers[view.tensor].is_index:
                raise TypeError(f"{name} is in index_inputs, so it has no {name}_loadv")
            widths = (1, launch.vector_width) if has_vectors else (1,)
            has_epilogue = view.tensor is self.trace.outputs[0]
            auxiliaries = {
                f"{name}_d{i}": d for i, d in enumerate(self.auxiliaries) if has_epilogue
            }
            for auxiliary_name, buffer in auxiliaries.items():
                yield self._make_tensor(auxiliary_name, "input", buffer, view, widths, sizes)
            tensor = self._make_tensor(name, kind, self.buffers[view.tensor], view, widths, sizes)
            yield attrs.evolve(tensor, auxiliary_names=list(auxiliaries))

    def _make_tensor(
        self,
        name: str,
        kind: str,
        buffer: _Buffer,
        view: TensorView,
        widths: Sequence[int],
        sizes: SizeFields,
    ) -> _TensorCode:
        shape, groups, data_type = view.broadcast_shape, view.axis_groups, buffer.data_type
        placement = buffer.placement.broadcast_to(shape)
        if not self.trace.target.is_gpu:  # A CPU gains nothing from it, so it costs no build.
            placement = attrs.evolve(placement, alignment=data_type.size)
        extents = [math.prod(shape[axis] for axis in group) for group in groups]
        divisors = extents if f"{name}_divide" in self.source.identifiers else ()
        return _TensorCode(
            name=name,
            slot=buffer.slot,
            c_type=format_c_type(data_type),
            indices=[f"i{index}" for index in range(len(groups))],
            extents=[sizes.add_field(f"{name}_size{i}", size) for i, size in enumerate(extents)],
            divisions=[sizes.add_divisor(f"{name}_size{i}", n) for i, n in enumerate(divisors)],
            addressing=make_addressing(
                name, placement, groups, data_type.size, widths[-1], sizes, self.trace.target.is_gpu
            ),
            is_index=buffer.is_index,
            is_loaded=kind != "output",
            is_stored=kind != "input",
            accesses=[
                _Access(
                    suffix=suffix,
                    conversion=Conversion(data_type, self.real, width),
                    operation=OperationCode(
                        buffer.operation,
                        self.real,
                        width,
                        buffer.first_parameter,
                        inlines_transcendentals=not self.trace.target.is_gpu,
                    ),
                )
                for suffix, width in zip(("", "v"), widths, strict=False)
            ],
        )

    def _declare_scalars(
        self, launch: TracedLaunch, sizes: SizeFields, parameter_types: dict[int, type[DataType]]
    ) -> Iterator[str]:
        for name, kind in self.source.functions[launch.function_name].parameters.items():
            value = launch.arguments[name]
            if isinstance(value, ScalarArgument):
                parameter_types[self.first_scalar + value.index] = self.real
                yield f"const real {name} = job->call.parameter{self.first_scalar + value.index};"
            elif isinstance(value, int | float):
                c_type = {"real": format_c_type(self.real), "index_t": sizes.index_type}.get(
                    kind, kind
                )
                value = ctypes.c_float(value).value if c_type == "float" else value
                yield f"const {kind} {name} = {sizes.add_field(f'argument_{name}', value, c_type)};"


def _format_header(
    block: Sequence[int], tensors: Sequence[_TensorCode], declarations: Sequence[str]
) -> str:
    """The kernel's real signature and first statements, on one line to keep the line numbers."""
    size = ", ".join(map(str, itertools.islice((*block, 1, 1), 3)))
    # Intel's vectoriser can crash on a kernel of one work-item, unless a type hint turns it off.
    hint = "__attribute__((vec_type_hint(float8), min_vector_width(512))) " * (
        math.prod(block) == 1
    )
    slots = [t.slot for t in tensors]  # Different slots never overlap if one of them is written.
    pointers = "".join(
        f", global {t.c_type} *{'restrict ' * (slots.count(t.slot) == 1)}{t.name}_buffer"
        for t in tensors
    )
    addresses = "".join(f", {t.name}_buffer + call_.{t.name}_offset" for t in tensors)
    return (
        f"{hint}kernel __attribute__((reqd_work_group_size({size}))) "
        f"void {ENTRY}(const Sizes sizes_, const Call call_{pointers}) {{ "
        f"const Job job_ = {{sizes_, call_{addresses}}}, *job = &job_; {' '.join(declarations)}"
    )


def _format_constant(name: str, value: object) -> str:
    value = value.value if isinstance(value, enum.Enum) else value
    if not (name.isascii() and name.isidentifier()):
        raise TypeError(f"a constant's name must be an ASCII identifier, got {name!r}")
    if isinstance(value, int):
        return f"({int(value)})" if value < 0 else str(int(value))
    if isinstance(value, float) and math.isfinite(value):
        return f"((real){value.hex()})"
    if isinstance(value, str) and value.isascii() and value.isidentifier():
        return value
    raise TypeError(f"the constant {name} must be a finite number or an identifier, got {value!r}")
