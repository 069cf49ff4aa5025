"""From the arguments of one call of a template to its problem."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from algorithms.kernel_templates.declaration import normalize_setting
from algorithms.kernel_templates.problem import TemplateProblem, TemplateSignature
from algorithms.kernel_templates.tracing import Trace, TracedTensor, UnsupportedProblemError
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.execution import Call, PlanEntry
from algorithms.runtime.numpy_types import NUMPY_TYPES
from algorithms.typed.tensor import Tensor
from concepts import ConstraintError, DataType, ElementwiseOperation, PassThrough


class DeclinedProblemError(ValueError):
    """Every kernel of a template declines the problem."""


@attrs.frozen(kw_only=True)
class TemplateRequest:
    """Everything about a call but its arrays. A `kernel` gives the algorithm, and no selection."""

    template: Any
    settings: Sequence[Any]
    scalars: Sequence[float]
    input_operations: Sequence[type[ElementwiseOperation]] = ()
    epilogue: type[ElementwiseOperation] = PassThrough
    inner_operations: Sequence[type[ElementwiseOperation]] = ()
    out_data_type: type[DataType] | None = None
    kernel: Any = None

    def build_problem(
        self, inputs: Mapping[str, DeviceArray], outputs: Sequence[DeviceArray], target: Target
    ) -> tuple[TemplateProblem, Sequence[DeviceArray]]:
        """Checks the arrays, which need no buffers. Returns the problem and its outputs.

        `inputs` holds the tensor arguments that were given, then the auxiliary arrays.
        `outputs` is empty if the call allocates them.
        """
        declaration = self.template.declaration
        tensors = {p.name: inputs[p.name] for p in declaration.tensors if p.name in inputs}
        auxiliaries = {name: array for name, array in inputs.items() if name not in tensors}
        settings = self._normalize_settings()
        signature = self._infer_signature(tensors)
        placements = {name: Placement.from_array(array) for name, array in tensors.items()}
        trace = self._trace_first_kernel(signature, placements, settings, target)
        results = self._get_outputs(trace, outputs, next(iter(tensors.values())))
        for parameter, operation in zip(declaration.tensors, self.input_operations, strict=False):
            if parameter.name in self.template.index_inputs and operation is not PassThrough:
                raise ValueError(f"input_ops must be None for the index input {parameter.name}")
        out_data_type = results[0].data_type
        signature = attrs.evolve(
            signature,
            input_operations=_omit_identities(self.input_operations),
            inner_operations=_omit_identities(self.inner_operations),
            epilogue=self.epilogue,
            auxiliary_data_types=tuple(array.data_type for array in auxiliaries.values()),
            out_data_types=() if out_data_type is trace.outputs[0].data_type else (out_data_type,),
        )
        broadcast = [
            _broadcast_auxiliary(*named, results[0].shape) for named in auxiliaries.items()
        ]
        problem = TemplateProblem(
            signature=signature,
            tensor_names=tuple(tensors),
            output_types=tuple((tensor.data_type, tensor.layout) for tensor in trace.outputs),
            settings=settings,
            scalars=tuple(self.scalars),
            operands=(*placements.values(), *broadcast, *map(Placement.from_array, results)),
        )
        return problem, results

    def infer_outputs(
        self,
        tensors: Mapping[str, DeviceArray],
        target: Target,
        examples: Mapping[str, DeviceArray] | None = None,
    ) -> Sequence[TracedTensor]:
        """Traces only the allocations, so the arrays' sizes and strides may be symbolic.

        `examples` are the arrays at concrete sizes, which show how much of `run` must be traced.
        """
        signature, settings = self._infer_signature(tensors), self._normalize_settings()

        def trace_run(arrays: Mapping[str, DeviceArray], indices: Sequence[int]) -> Trace:
            placements = {name: Placement.from_array(array) for name, array in arrays.items()}
            return self._trace_first_kernel(signature, placements, settings, target, indices)

        output_indices: list[int] = []
        if examples:
            example = trace_run(examples, ())
            output_indices += map(example.allocations.index, example.outputs)
        return trace_run(tensors, output_indices).outputs

    def _normalize_settings(self) -> tuple[tuple[str, Any], ...]:
        names = self.template.declaration.setting_names
        return tuple(zip(names, map(normalize_setting, names, self.settings), strict=True))

    def _infer_signature(self, tensors: Mapping[str, DeviceArray]) -> TemplateSignature:
        owners: dict[Any, str] = {}
        for parameter in self.template.declaration.tensors:
            if (array := tensors.get(parameter.name)) is None:
                continue
            try:
                Tensor.of(array.data_type, parameter.layout).get_memory_order(array.shape)
            except ValueError as error:
                raise ValueError(f"{parameter.name}: {error}") from None
            if isinstance(parameter.data_type, type):
                expected, origin = parameter.data_type, "as declared"
            else:
                owner = owners.setdefault(parameter.data_type, parameter.name)
                expected, origin = tensors[owner].data_type, f"as {owner} is"
            if array.data_type is not expected:
                raise TypeError(
                    f"{parameter.name} must be {NUMPY_TYPES[expected]}, {origin}; got {array.dtype}"
                )
        first = next(iter(tensors))  # It also gives the type of the tensors that were left out.
        data_types = [
            tensors[owners.get(p, first)].data_type for p in self.template.type_parameters
        ]
        signature: TemplateSignature = self.template.Signature(*data_types)
        if self.kernel is not None:
            if self.kernel.family is not self.template.builder:
                raise TypeError(
                    f"kernel must be an instance of {self.template.__name__}, got {self.kernel!r}"
                )
            if self.kernel.signature.data_types != signature.data_types:
                found = ", ".join(str(NUMPY_TYPES[each]) for each in data_types)
                raise TypeError(f"{self.kernel.instance_string()} cannot take arrays of {found}")
        return signature

    def _trace_first_kernel(
        self,
        signature: TemplateSignature,
        placements: Mapping[str, Placement],
        settings: Sequence[tuple[str, Any]],
        target: Target,
        output_indices: Sequence[int] | None = None,
    ) -> Trace:
        """The outputs' shapes do not depend on the algorithm, so any kernel's trace gives them."""
        family, reasons = self.template.builder, dict[str, None]()
        if objections := tuple(family.signature_objections(signature)):
            raise ConstraintError(f"{family.name} does not take these types:", objections)
        for kernel in [self.kernel] if self.kernel else family.instances(signature):
            try:
                trace: Trace = kernel.trace_run(placements, settings, target, output_indices)
            except UnsupportedProblemError as error:
                reasons[str(error)] = None
            else:
                return trace
        raise DeclinedProblemError(
            "\n  ".join((f"{family.name} cannot run this problem:", *reasons))
        )

    def _get_outputs(
        self, trace: Trace, given: Sequence[DeviceArray], like: DeviceArray
    ) -> Sequence[DeviceArray]:
        if given and len(given) != len(trace.outputs):
            raise ValueError(f"out must hold {len(trace.outputs)} arrays, got {len(given)}")
        outputs = []
        for index, tensor in enumerate(trace.outputs):
            placement, data_type = tensor.placement, tensor.data_type
            if index == 0:
                data_type = self.out_data_type or (given[0].data_type if given else data_type)
            output = DeviceArray(like.device, None, data_type, placement.shape, placement.strides)
            name = f"out[{index}]" if len(trace.outputs) > 1 else "out"
            if given and given[index].shape != output.shape:
                raise ValueError(f"{name} must have shape {output.shape}, got {given[index].shape}")
            if given and given[index].data_type is not data_type:
                raise TypeError(f"{name} must have type {output.dtype}, got {given[index].dtype}")
            outputs.append(output)
        return given or outputs


@attrs.define
class TypedRunCall(Call):
    """A call of a kernel's own `run`."""

    request: TemplateRequest

    def make_plan(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]) -> PlanEntry:
        device, kernel = inputs[0].device, self.request.kernel
        named = dict(zip(self.inputs, inputs, strict=True))
        problem, outputs = self.request.build_problem(named, outputs, device.target)
        return PlanEntry(kernel.plan(problem, device), outputs)


def convert_scalars(names: Sequence[str], arguments: Mapping[str, Any]) -> list[float]:
    scalars = []
    for name in names:
        value = arguments[name]
        if type(value) is not float and not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a real number, got {value!r}")
        scalars.append(float(value))
    return scalars


def _omit_identities(
    operations: Sequence[type[ElementwiseOperation]],
) -> tuple[type[ElementwiseOperation], ...]:
    """The operations, or none if all are `PassThrough`."""
    return () if all(operation is PassThrough for operation in operations) else tuple(operations)


def _broadcast_auxiliary(name: str, array: DeviceArray, shape: tuple[int, ...]) -> Placement:
    try:
        return Placement.from_array(array).broadcast_to(shape)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
