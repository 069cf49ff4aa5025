"""Tracing a template's `run`: its tensors have no memory, and its launches are only recorded."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, cast

import attrs

from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import DataType, Layout


class UnsupportedProblemError(Exception):
    """One kernel declines the problem, which another of its template may support."""


@attrs.frozen(eq=False)
class ScalarArgument:
    """Stands for a `float` argument. One plan serves all its values, so `run` cannot read it."""

    name: str
    index: int

    def _reject_use(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self.name} is a kernel argument, so run() can only pass it to launch(); compute "
            "with it in the kernel, or annotate it as `float | None` to plan for each value"
        )

    __bool__ = __float__ = __neg__ = __abs__ = __pow__ = __rpow__ = _reject_use
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _reject_use
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _reject_use
    __eq__ = __ne__ = _reject_use
    __hash__ = object.__hash__


@attrs.frozen
class OperationArgument:
    """Stands for the inner operation at `index` in the signature."""

    index: int


@attrs.frozen(eq=False)
class TracedTensor:
    """An argument of `run`, or a tensor that it allocates. It takes the place of a buffer."""

    data_type: type[DataType]
    layout: type[Layout]
    placement: Placement

    def to_tensor(self) -> AnyTensor:
        p = self.placement
        array = DeviceArray(
            cast(Any, None), self, self.data_type, p.shape, p.strides, 0, p.alignment
        )
        return Tensor.of(self.data_type, self.layout).wrap_unchecked(array)


@attrs.frozen
class TensorView:
    """A tensor as a kernel indexes it: each index covers a group of `broadcast_shape`'s axes."""

    tensor: TracedTensor
    broadcast_shape: tuple[int, ...]
    axis_groups: tuple[tuple[int, ...], ...]


def flatten(
    tensor: AnyTensor, *axis_groups: int | Iterable[int], shape: Sequence[int] | None = None
) -> TensorView:
    """A launch argument with one index for each group of axes, slowest axis first.

    The groups must name each axis once. With a `shape`, the tensor is broadcast to it first.
    Any strides will do: axes that are not adjacent in memory cost a division.
    """
    traced = get_traced_tensor(tensor)
    shape = traced.placement.broadcast_to(tensor.shape if shape is None else shape).shape
    axes = range(len(shape))
    groups = tuple(tuple(axes[i] for i in ([g] if isinstance(g, int) else g)) for g in axis_groups)
    if not groups or sorted(axis for group in groups for axis in group) != list(axes):
        raise ValueError(f"the groups {groups} must name each of {len(axes)} axes once")
    return TensorView(traced, shape, groups)


def get_traced_tensor(tensor: object) -> TracedTensor:
    traced = tensor.array.buffer if isinstance(tensor, Tensor) else None
    if not isinstance(traced, TracedTensor):
        raise TypeError(
            f"expected an argument of run() or a tensor that it allocated, got {tensor!r}"
        )
    if traced.to_tensor().array.form != cast(AnyTensor, tensor).array.form:
        raise TypeError("a launch takes whole tensors; regroup their axes with flatten()")
    return traced


@attrs.frozen(kw_only=True)
class TracedLaunch:
    function_name: str
    groups: tuple[int, ...]
    block: tuple[int, ...]
    vector_width: int
    constants: Mapping[str, object]
    seconds: float
    arguments: Mapping[str, TensorView | ScalarArgument | OperationArgument | float | None]


@attrs.define
class Trace:
    """`inputs` has one entry for each tensor parameter, which is None if it was not given.

    The allocations that `run` does not return as `outputs` are workspaces.
    """

    target: Target
    inputs: Sequence[TracedTensor | None]
    auxiliaries: Sequence[Placement] = ()
    allocations: list[TracedTensor] = attrs.Factory(list)
    launches: list[TracedLaunch] = attrs.Factory(list)
    outputs: list[TracedTensor] = attrs.Factory(list)

    @property
    def workspaces(self) -> list[TracedTensor]:
        return [tensor for tensor in self.allocations if tensor not in self.outputs]
