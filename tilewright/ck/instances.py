"""CK's `KernelInstance` protocol for registry entries, and its adapter for kernel classes."""

import time
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from algorithms import AnyProblem, AnyTensor, ContractionKernel, Tensor
from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.execution import compile_call, execute_call
from algorithms.runtime.loader import resolve_device
from algorithms.typed.calls import ProblemCall
from algorithms.typed.kernel import KernelClass
from concepts import ElementwiseOperation, Verdict
from reflect import describe
from tilewright.ck.keys import KernelKey
from tilewright.verification.expectation import ExpectedOutputs


@runtime_checkable
class KernelInstance(Protocol):
    def get_key(self) -> KernelKey: ...
    def get_name(self) -> str: ...
    def supports(self, problem: AnyProblem) -> Verdict | bool: ...
    def run(self, a: Any, b: Any, c: Any, ds: Sequence[Any], problem: AnyProblem) -> float:
        """Write `c`, and return the elapsed milliseconds."""

    def validate(
        self, a: Any, b: Any, c: Any, ds: Sequence[Any], problem: AnyProblem, tolerance: float
    ) -> Verdict | bool:
        """Return whether `c` already holds the correct result."""


@attrs.frozen
class TypedInstance:
    """A kernel class as a `KernelInstance`.

    Operands are tensors, or NumPy or device arrays with a tensor's axes. `operations` gives the
    parameters of the signature's elementwise operations, such as `Clamp(0, 6)`.
    """

    kernel: KernelClass
    operations: tuple[ElementwiseOperation, ...] = ()

    def get_key(self) -> KernelKey:
        return KernelKey.of(self.kernel)

    def get_name(self) -> str:
        return self.kernel.instance_string("short")

    def supports(self, problem: AnyProblem) -> Verdict:
        return self.kernel.supports(problem)

    def run(self, a: Any, b: Any, c: Any, ds: Sequence[Any], problem: AnyProblem) -> float:
        problem, tensors, arrays = self._wrap_operands(a, b, c, ds, problem)
        parameters = [value for values in self._get_parameters(problem) for value in values]
        call = ProblemCall.create(self.kernel, problem, arrays, parameters)
        device = arrays[0].device
        compile_call(call)
        device.synchronize()
        start = time.perf_counter()
        execute_call(call)
        device.synchronize()
        milliseconds = 1e3 * (time.perf_counter() - start)
        if isinstance(c, np.ndarray):
            c[...] = tensors[-1].numpy()
        return milliseconds

    def validate(
        self, a: Any, b: Any, c: Any, ds: Sequence[Any], problem: AnyProblem, tolerance: float
    ) -> Verdict:
        problem, _, arrays = self._wrap_operands(a, b, c, ds, problem)
        *inputs, result = (array.numpy() for array in arrays)
        return ExpectedOutputs(problem, inputs, self._get_parameters(problem)).check_outputs(
            [result], tolerance
        )

    def _get_parameters(self, problem: AnyProblem) -> list[tuple[float, ...]]:
        operations_by_type = {type(operation): operation for operation in self.operations}
        return [
            (operations_by_type.get(s.operation) or s.operation()).parameters for s in problem.specs
        ]

    def _wrap_operands(
        self, a: Any, b: Any, c: Any, ds: Sequence[Any], problem: Any
    ) -> tuple[AnyProblem, list[AnyTensor], list[DeviceArray]]:
        """Return the problem with the operands' strides, the tensors, and their canonical views."""
        signature = self.kernel.signature
        if len(ds) != len(signature.ds):
            raise ValueError(f"the kernel takes {len(signature.ds)} tensors in ds, got {len(ds)}")
        operands = {"a": a, "b": b, **{f"ds[{i}]": d for i, d in enumerate(ds)}, "c": c}
        operands = {n: x.array if isinstance(x, Tensor) else x for n, x in operands.items()}
        if not isinstance(operands["c"], np.ndarray | DeviceArray):
            raise TypeError(f"c must be a tensor, a NumPy array or a device array, got {c!r}")
        devices = {x.device for x in operands.values() if isinstance(x, DeviceArray)}
        if len(devices) > 1:
            raise ValueError(f"the operands are on several devices: {devices}")
        device = devices.pop() if devices else resolve_device(problem.device)
        problem = attrs.evolve(
            problem, signature=signature, device=device.default_queue_device, operands=None
        )
        tensors, arrays = [], []
        for (name, x), spec, placement in zip(
            operands.items(), problem.specs, problem.placements, strict=True
        ):
            cls = Tensor.of(spec.data_type, spec.layout)
            tensor = cls(x) if isinstance(x, DeviceArray) else cls.from_numpy(x, device)
            array = tensor.to_canonical(len(placement.shape))
            if name.startswith("ds"):
                array = array.broadcast_to(placement.shape)
            elif array.shape != placement.shape:
                expected = cls.get_shape_from_canonical(placement.shape)
                raise ValueError(f"{name} must have shape {expected}, got {tensor.shape}")
            tensors.append(tensor)
            arrays.append(array)
        return (
            attrs.evolve(problem, operands=tuple(map(Placement.from_array, arrays))),
            tensors,
            arrays,
        )


def as_instance(kernel: object) -> KernelInstance:
    cls = kernel if isinstance(kernel, type) else type(kernel)
    if issubclass(cls, ContractionKernel):
        describe(cls)  # It raises for an abstract interface, with the reason.
        return TypedInstance(cls)
    if isinstance(kernel, type) or not isinstance(kernel, KernelInstance):
        raise TypeError(f"expected a kernel class or a KernelInstance, got {kernel!r}")
    return kernel


def get_identifier(instance: KernelInstance) -> str:
    if isinstance(instance, TypedInstance):
        return instance.kernel.instance_string()  # Equal to its key's identifier, but faster.
    return instance.get_key().encode_identifier()
