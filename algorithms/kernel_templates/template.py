"""`KernelTemplate`: the base class of a kernel in the short form."""

import functools
import inspect
import operator
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast, get_args, get_origin

from algorithms.kernel_templates import generation, launch_checks
from algorithms.kernel_templates.calls import TemplateRequest, TypedRunCall, convert_scalars
from algorithms.kernel_templates.choices import get_choices
from algorithms.kernel_templates.declaration import (
    Declaration,
    get_tensor_arguments,
    read_declaration,
)
from algorithms.kernel_templates.driver_verification import verify_template
from algorithms.kernel_templates.family import TemplateFamily, make_family
from algorithms.kernel_templates.preparation import partition_launches
from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.kernel_templates.source import KernelSource
from algorithms.kernel_templates.tracing import (
    OperationArgument,
    ScalarArgument,
    Trace,
    TracedLaunch,
    TracedTensor,
    UnsupportedProblemError,
    flatten,
    get_traced_tensor,
)
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.runtime.backend import Backend
from algorithms.runtime.execution import execute_call
from algorithms.scheduling.operand_limits import check_operands
from algorithms.scheduling.schedule import Schedule
from algorithms.typed.kernel import Kernel
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import I32, MatrixLayout
from reflect import register


class _OutputsAllocated(BaseException):
    """Ends a symbolic trace before the launch arithmetic, which would specialize the sizes."""


class KernelTemplate[Descriptor](Kernel[Descriptor]):
    """A subclass names its OpenCL C, and defines `run` and `compute_reference`.

    `run` takes typed tensors and numbers, allocates with `empty`, calls `launch` and returns its
    outputs. It is traced once for each problem, on tensors that have no memory. Defining the class
    registers its family, and `self.traits` has the descriptor's fields.
    """

    source_files: ClassVar[str | tuple[str, ...]] = ()
    """Paths relative to the module that sets them. The alternative is `source_text`."""
    source_text: ClassVar[str] = ""
    index_inputs: ClassVar[tuple[str, ...]] = ()
    """The `I32` tensor parameters that load as `int`, and so do not make `real` a `double`."""

    builder: ClassVar[TemplateFamily]
    Signature: ClassVar[Any]
    declaration: ClassVar[Declaration]
    type_parameters: ClassVar[tuple[TypeVar, ...]]
    inherited_types: ClassVar[Mapping[TypeVar, Any]]
    problem_type = TemplateProblem

    _source: ClassVar[KernelSource]
    _trace: Trace
    _output_indices: Sequence[int] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        is_generated = "_reduce_value" in vars(cls)  # A specialization or a kernel class.
        if hasattr(cls, "run") and not is_generated and not hasattr(cls, "family"):
            _define_template(cls)

    # What a subclass may define, besides `run` and `compute_reference`.

    @staticmethod
    def limits(traits: Descriptor) -> Iterable[str]:
        """A message for each constraint that a combination of the choices violates."""
        return ()

    # Instances.

    @classmethod
    def build(cls, algorithm: Descriptor) -> type[Self]:
        """The kernel class for these types and this algorithm: `Norm[FP32].build(tile)`."""
        kernel: type[Self] = cls.builder.build(cls.get_signature(), algorithm).Instance
        return kernel

    @classmethod
    def get_signature(cls) -> Any:
        """The signature with the class's type arguments, and no elementwise operations."""
        if cls.type_parameters and cls is cls.builder.template:
            raise TypeError(f"{cls.__name__} needs its types, as in {cls.__name__}[FP32]")
        return cls.Signature(*cls.template_arguments[: len(cls.type_parameters)])

    # For use in `run`.

    @property
    def target(self) -> Target:
        """The device that `run` is traced for."""
        return self._trace.target

    @property
    def auxiliary_placements(self) -> Sequence[Placement]:
        """Those of the epilogue's arrays. There are none while only the outputs are inferred."""
        return self._trace.auxiliaries

    def empty[X: AnyTensor](
        self, tensor_type: type[X], shape: Sequence[int], order: Sequence[int] | None = None
    ) -> X:
        """A new output, or a workspace if `run` does not return it.

        `order` lists the axes in memory, slowest first. By default the layout decides.
        """
        data_type, layout = get_tensor_arguments(tensor_type)
        data_type = self.signature.resolve_data_type(data_type)
        shape = tuple(map(operator.index, shape) if self._output_indices is None else shape)
        layout_order = Tensor.of(data_type, layout).get_memory_order(shape)
        order = order or layout_order
        if any(size < 0 for size in shape) or sorted(order) != sorted(layout_order):
            raise ValueError(f"cannot allocate the shape {shape} with the axis order {order}")
        self._trace.allocations.append(
            TracedTensor(data_type, layout, Placement.packed(shape, order))
        )
        if self._output_indices and len(self._trace.allocations) > max(self._output_indices):
            raise _OutputsAllocated
        return cast(X, self._trace.allocations[-1].to_tensor())

    def empty_like[X: AnyTensor](self, tensor: X) -> X:
        """With the same type and shape. A strided layout also keeps its axes' order in memory."""
        traced = get_traced_tensor(tensor)
        order = traced.placement.order if traced.layout.strided else None
        return self.empty(type(tensor), tensor.shape, order)

    def require(self, condition: object, reason: str) -> None:
        """Unless `condition` holds, this kernel declines the problem, and another may take it."""
        if not condition:
            raise UnsupportedProblemError(reason)

    def launch(
        self,
        function_name: str,
        groups: int | Sequence[int],
        block: int | Sequence[int],
        /,
        *,
        vector_width: int | None = None,
        constants: Mapping[str, object] | None = None,
        seconds: float = 0,
        **arguments: object,
    ) -> None:
        """Runs `groups` work-groups of `block` work-items, with the kernel's arguments by name.

        `vector_width` defaults to the trait of that name, or 1. `constants` are further macros.
        `seconds` is an estimate: untuned, the kernel with the lowest total runs, or else the first.
        """
        if self._output_indices is not None:
            return
        self._trace.launches.append(
            TracedLaunch(
                function_name=function_name,
                groups=_to_dimensions(groups),
                block=_to_dimensions(block),
                vector_width=vector_width or getattr(self.traits, "vector_width", 1),
                constants=constants or {},
                seconds=seconds,
                arguments={name: _to_argument(value) for name, value in arguments.items()},
            )
        )

    # The hooks of `Kernel`.

    @classmethod
    def trace_run(
        cls,
        inputs: Mapping[str, Placement],
        settings: Iterable[tuple[str, Any]],
        target: Target,
        output_indices: Sequence[int] | None = None,
        auxiliaries: Sequence[Placement] = (),
    ) -> Trace:
        """Raises `UnsupportedProblemError` if the kernel declines.

        With `output_indices`, the sizes may be symbolic and no launch is recorded. If it is not
        empty, it locates the outputs among the allocations, and `run` stops after the last one.
        """
        declaration, kernel = cls.declaration, cls()
        kernel._output_indices = output_indices
        tensors = {
            p.name: TracedTensor(
                cls.signature.resolve_data_type(p.data_type), p.layout, inputs[p.name]
            )
            if p.name in inputs
            else None
            for p in declaration.tensors
        }
        arguments: dict[str, Any] = {name: x and x.to_tensor() for name, x in tensors.items()}
        arguments |= {n: ScalarArgument(n, i) for i, n in enumerate(declaration.scalar_names)}
        arguments |= {n: OperationArgument(i) for i, n in enumerate(declaration.operation_names)}
        trace = kernel._trace = Trace(target, list(tensors.values()), auxiliaries)
        try:
            results = cast(Any, kernel).run(**arguments, **dict(settings))
        except _OutputsAllocated:
            trace.outputs = [trace.allocations[index] for index in output_indices or ()]
            return trace
        trace.outputs = [
            *map(get_traced_tensor, results if isinstance(results, tuple) else [results])
        ]
        layouts = tuple(output.layout for output in {*trace.outputs} & {*trace.allocations})
        if len(layouts) != len(trace.outputs) or len(layouts) != len(declaration.result_layouts):
            count = len(declaration.result_layouts)
            raise TypeError(f"{declaration.name}.run must return {count} tensors that it allocated")
        if output_indices is None:
            launch_checks.validate_trace(declaration.name, trace, cls._source)
        return trace

    @classmethod
    def _trace_problem(cls, problem: TemplateProblem, target: Target) -> Trace:
        inputs = problem.input_placements
        auxiliaries = problem.placements[len(inputs) : problem.input_count]
        return cls.trace_run(inputs, problem.settings, target, auxiliaries=auxiliaries)

    @classmethod
    def _find_objections(cls, problem: TemplateProblem, target: Target) -> Iterator[str]:
        yield from check_operands(problem, target)
        try:
            trace = cls._trace_problem(problem, target)
        except UnsupportedProblemError as error:
            yield str(error)
            return
        yield from dict.fromkeys(launch_checks.find_target_objections(trace))
        outputs = [(x.placement.shape, x.data_type) for x in trace.outputs]
        shapes = problem.operand_shapes[problem.input_count :]
        if outputs != [*zip(shapes, (each for each, _ in problem.output_types), strict=True)]:
            raise TypeError(
                f"the outputs of {cls.declaration.name}.run must not depend on its traits"
            )

    @classmethod
    def _estimate_seconds(cls, problem: TemplateProblem, target: Target) -> float:
        trace = cls._trace_problem(problem, target)
        _, launches = partition_launches(cls._source, problem, trace)
        seconds = sum(launch.seconds for launch in launches)
        return seconds or target.launch_seconds + problem.num_bytes() / target.bytes_per_second

    @classmethod
    def _make_schedule(cls, problem: TemplateProblem, target: Target) -> Schedule:
        trace = cls._trace_problem(problem, target)
        traits = {name: getattr(cls.traits, name) for name in cls.family.algorithm_parameters}
        return generation.make_schedule(cls._source, problem, trace, traits)

    @classmethod
    def _verify_in_child_process(cls, problem: TemplateProblem, device: Backend) -> None:
        verify_template(cls, problem, device)


def _define_template(template: Any) -> None:
    name, run = template.__name__, template.run
    bases = (base for base in template.__mro__ if KernelTemplate in base.__bases__)
    specializations = (vars(base).get("template_arguments") for base in bases)
    if not (arguments := next(filter(None, specializations), None)):
        raise TypeError(f"{name} must derive from KernelTemplate[Descriptor], with its descriptor")
    get_choices(descriptor := arguments[0])
    template.type_parameters = tuple(vars(template).get("__parameters__", ()))
    template.inherited_types = _bind_inherited_types(template)
    template.declaration = read_declaration(
        name, inspect.unwrap(run), template.type_parameters, template.inherited_types
    )
    if not hasattr(template, "compute_reference"):
        raise TypeError(f"{name} needs a static method compute_reference with run's parameters")
    for method_name in "compute_reference", "make_test_inputs":
        try:
            if method := getattr(template, method_name, None):
                inspect.signature(method).bind(**template.declaration.signature.parameters)
        except TypeError as error:
            raise TypeError(f"{name}.{method_name} must take run's parameters: {error}") from None
    int32_names = tuple(p.name for p in template.declaration.tensors if p.data_type is I32)
    if isinstance(template.index_inputs, str) or {*template.index_inputs} - {*int32_names}:
        raise TypeError(
            f"{name}.index_inputs must be a tuple of the names of run's Tensor[I32, layout] "
            f"parameters, which are {int32_names}; got {template.index_inputs!r}"
        )
    template._source = KernelSource(_read_sources(template))

    @functools.wraps(run)
    def trace_or_launch(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_tracing = "_trace" in vars(self)  # A subclass's `run` may call this one.
        return run(self, *args, **kwargs) if is_tracing else _run_typed(type(self), args, kwargs)

    template.run = trace_or_launch
    template.builder = register(make_family(template, descriptor))


def _bind_inherited_types(cls: type) -> dict[TypeVar, Any]:
    """For each type parameter of a base, its argument: a tag, or a type parameter of `cls`."""
    bindings: dict[TypeVar, Any] = {}
    for base in types.get_original_bases(cls):
        origin, arguments = get_origin(base) or base, get_args(base)
        if arguments_of_class := vars(origin).get("template_arguments"):
            origin, arguments = origin.__bases__[0], arguments_of_class
        if issubclass(origin, KernelTemplate) and origin is not KernelTemplate:
            parameters = vars(origin).get("__parameters__", ())
            if len(arguments) != len(parameters):
                raise TypeError(f"{cls.__name__} must give its base {origin.__name__} its types")
            own = dict(zip(parameters, arguments, strict=True))
            bindings |= {p: own.get(a, a) for p, a in _bind_inherited_types(origin).items()} | own
    return bindings


def _read_sources(template: Any) -> list[tuple[str, str]]:
    keys = {"source_files", "source_text"}
    owner = next(base for base in template.__mro__ if not keys.isdisjoint(vars(base)))
    if bool(vars(owner).get("source_files")) == bool(text := vars(owner).get("source_text")):
        raise TypeError(f"{template.__name__} must set either source_files or source_text")
    if text:
        return [(f"{owner.__name__}.source_text", text)]
    # A notebook has no file, and its paths are relative to the working directory.
    directory = Path(getattr(sys.modules.get(owner.__module__), "__file__", "notebook")).parent
    names = (
        [template.source_files] if isinstance(template.source_files, str) else template.source_files
    )
    return [(Path(name).name, (directory / name).read_text("utf-8-sig")) for name in names]


def _run_typed(kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    declaration, signature = kernel.declaration, kernel.signature
    if signature != kernel.get_signature():
        raise TypeError(
            f"{kernel.instance_string()} is fused, so only its array function can run it"
        )
    arguments, inputs = declaration.bind_arguments(*args, **kwargs), {}
    for parameter in declaration.tensors:
        tensor = arguments[parameter.name]
        expected = Tensor.of(signature.resolve_data_type(parameter.data_type), parameter.layout)
        if isinstance(tensor, expected):
            inputs[parameter.name] = tensor.array
        elif not (tensor is None and parameter.is_optional):
            found = type(tensor).__name__
            raise TypeError(f"{parameter.name}: expected {expected.__name__}, found {found}")
    for name in declaration.operation_names:
        if arguments[name] is not None:
            raise TypeError(f"{name} must be None, because only the array function fuses it")
    settings = [arguments[name] for name in declaration.setting_names]
    scalars = convert_scalars(declaration.scalar_names, arguments)
    request = TemplateRequest(
        template=kernel.builder.template, settings=settings, scalars=scalars, kernel=kernel
    )
    key = kernel, repr(settings), *inputs
    arrays = execute_call(TypedRunCall(key, inputs, {}, scalars, None, request))
    pairs = zip(arrays, declaration.result_layouts, strict=True)
    results = tuple(Tensor.of(x.data_type, layout).wrap_unchecked(x) for x, layout in pairs)
    return results[0] if len(results) == 1 else results


def _to_dimensions(value: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))


def _to_argument(value: Any) -> Any:
    """A matrix has one index for its batch and rows; any other axis has an index of its own."""
    if not isinstance(value, Tensor):
        return operator.index(value) if hasattr(value, "__index__") else value
    axes = range(len(value.shape))
    if issubclass(get_traced_tensor(value).layout, MatrixLayout):
        return flatten(value, axes[:-1], axes[-1])
    return flatten(value, *axes or [()])
