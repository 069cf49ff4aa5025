"""The typed layer's adapters to the launch path."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from algorithms.placement import Placement
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.execution import Call, PlanEntry, execute_call
from algorithms.typed.kernel import KernelClass
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import ElementwiseOperation, TensorSpec

_specialize_tensor: Callable[..., type[AnyTensor]] = functools.cache(Tensor.of)

type Shape = tuple[int, ...]
type ShapeRule = Callable[[Shape, Shape], Shape]


@attrs.define
class ProblemCall(Call):
    """Runs `kernel` on `problem`, whose operands are given in order and with canonical axes."""

    kernel: KernelClass
    problem: BaseProblem

    @classmethod
    def create(
        cls,
        kernel: KernelClass,
        problem: BaseProblem,
        operands: Sequence[Any],
        parameters: Sequence[float] = (),
    ) -> "ProblemCall":
        named = [*zip(problem.roles, operands, strict=True)]
        inputs, outputs = dict(named[: problem.input_count]), dict(named[problem.input_count :])
        return cls((kernel, problem), inputs, outputs, parameters, problem.device, kernel, problem)

    def make_plan(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]) -> PlanEntry:
        placements = tuple(map(Placement.from_array, (*inputs, *outputs)))
        problem = attrs.evolve(self.problem, operands=placements)
        return PlanEntry(self.kernel.plan(problem, inputs[0].device), outputs)


@attrs.define
class _TensorCall(Call):
    """A call of an interface's `run`. The arrays have their axes in their layouts' order."""

    kernel: Any
    get_result_shape: ShapeRule
    settings: Mapping[str, Any]

    def make_plan(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]) -> PlanEntry:
        signature = self.kernel.signature
        specs = signature.a, signature.b, *signature.ds
        tensors = [
            _get_tensor_class(s).wrap_unchecked(x) for s, x in zip(specs, inputs, strict=True)
        ]
        a, b = (tensor.to_canonical() for tensor in tensors[:2])
        result_class = _get_tensor_class(signature.e)
        shape = result_class.get_shape_from_canonical(self.get_result_shape(a.shape, b.shape))
        out = outputs[0] if outputs else result_class.empty(shape, a.device).array
        if out.shape != shape:
            raise ValueError(f"out must have shape {shape}, got {out.shape}")
        e = result_class.wrap_unchecked(out).to_canonical()
        ds = [_broadcast_auxiliary(index, d, e.shape) for index, d in enumerate(tensors[2:])]
        problem = self.kernel.problem_type.from_arrays(signature, a, b, ds, e, **self.settings)
        return PlanEntry(self.kernel.plan(problem, a.device), [out])


def run_contraction(
    kernel: KernelClass,
    operands: Mapping[str, AnyTensor],
    auxiliaries: Sequence[AnyTensor],
    operations: Sequence[ElementwiseOperation | None],
    out: AnyTensor | None,
    get_result_shape: ShapeRule,
    result_size: object = (),
    **settings: Any,
) -> Any:
    """`operands` and `operations` are in the order of the GEMM's A, B and result.

    `get_result_shape` maps the canonical shapes of A and B to the result's. It may depend on
    `result_size` and on `settings`, which are the keywords of the problem's `from_arrays`.
    """
    signature = kernel.signature
    if len(auxiliaries) != len(signature.ds):
        raise TypeError(
            f"{signature.e.operation.__name__} takes {len(signature.ds)} auxiliary tensors, "
            f"got {len(auxiliaries)}"
        )
    specs, inputs = (signature.a, signature.b, *signature.ds), dict(operands)
    for index, auxiliary in enumerate(auxiliaries):
        inputs[f"auxiliary {index}"] = auxiliary
    arrays = {
        name: _unwrap_tensor(name, x, spec)
        for (name, x), spec in zip(inputs.items(), specs, strict=False)
    }
    outputs = {} if out is None else {"out": _unwrap_tensor("out", out, signature.e)}
    parameters = _collect_parameters(operations, (signature.a, signature.b, signature.e))
    key = kernel, repr((result_size, settings))
    call = _TensorCall(key, arrays, outputs, parameters, None, kernel, get_result_shape, settings)
    (result,) = execute_call(call)
    return _get_tensor_class(signature.e).wrap_unchecked(result) if out is None else out


def _unwrap_tensor(name: str, tensor: AnyTensor, spec: TensorSpec) -> DeviceArray:
    if not isinstance(tensor, expected := _get_tensor_class(spec)):
        raise TypeError(f"{name}: expected {expected.__name__}, found {type(tensor).__name__}")
    return tensor.array


def _collect_parameters(
    operations: Sequence[ElementwiseOperation | None], specs: Sequence[TensorSpec]
) -> list[float]:
    parameters: list[float] = []
    for operation, spec in zip(operations, specs, strict=True):
        if operation is not None and type(operation) is not spec.operation:
            name = spec.operation.__name__
            raise TypeError(f"the signature's operation is {name}(...), not {operation!r}")
        if spec.operation.parameter_names:
            parameters += (operation or spec.operation()).parameters
    return parameters


def _broadcast_auxiliary(index: int, auxiliary: AnyTensor, shape: Shape) -> DeviceArray:
    try:
        return auxiliary.to_canonical(len(shape)).broadcast_to(shape)
    except ValueError as error:
        raise ValueError(f"auxiliary {index} does not fit the result: {error}") from None


def _get_tensor_class(spec: TensorSpec) -> type[AnyTensor]:
    return _specialize_tensor(spec.data_type, spec.layout)
