"""The operands of an array function, from which it builds a signature and a problem."""

from collections.abc import Sequence

import attrs

from algorithms.placement import get_packed_strides
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.numpy_types import TypeLike, get_data_type
from concepts import I32, AnySignature, DataType, ElementwiseOperation, Layout


@attrs.frozen
class Operands:
    """`inputs` holds a, b and the auxiliary arrays. `forced_signature` is that of `kernel=`."""

    inputs: dict[str, DeviceArray]
    operations: tuple[type[ElementwiseOperation], ...]
    out: DeviceArray | None
    out_dtype: TypeLike | None
    forced_signature: AnySignature | None

    @property
    def pair(self) -> tuple[DeviceArray, DeviceArray]:
        a, b, *_ = self.inputs.values()
        return a, b

    @property
    def auxiliaries(self) -> list[tuple[str, DeviceArray]]:
        return list(self.inputs.items())[2:]

    def get_preferred_layouts(self, kind: type[AnySignature]) -> list[type[Layout] | None]:
        """Return the forced kernel's input and result layouts, which resolve ambiguous strides."""
        forced, count = self.forced_signature, len(self.inputs) + 1
        if forced is None:
            return [None] * count
        if not isinstance(forced, kind):
            raise TypeError(f"kernel has a {type(forced).__name__}, not a {kind.__name__}")
        ds = [d.layout for d in forced.ds]
        if len(ds) != count - 3:
            raise ValueError(f"kernel takes {len(ds)} auxiliary arrays, got {count - 3}")
        return [forced.a.layout, forced.b.layout, *ds, forced.e.layout]

    def get_result(self, shape: tuple[int, ...], order: Sequence[int]) -> DeviceArray:
        """Return the validated `out`, or else an unallocated array with the axis order `order`."""
        data_type = self._get_result_type()
        if self.out is None:
            strides = get_packed_strides(shape, order)
            return DeviceArray(self.pair[0].device, None, data_type, shape, strides)
        if self.out.shape != shape:
            raise ValueError(f"out must have shape {shape}, got {self.out.shape}")
        return self.out

    def _get_result_type(self) -> type[DataType]:
        requested = None if self.out_dtype is None else get_data_type(self.out_dtype, "out_dtype")
        if self.out is not None:
            if requested not in (None, self.out.data_type):
                raise TypeError(f"out_dtype is {self.out_dtype}, but out has type {self.out.dtype}")
            return self.out.data_type
        if requested is not None:
            return requested
        if self.forced_signature is not None:
            return self.forced_signature.e.data_type
        a, b = self.pair
        if a.data_type.is_integer and b.data_type.is_integer:
            return I32
        if a.data_type is not b.data_type:
            first, second, *_ = self.inputs
            raise TypeError(
                f"{first} is {a.dtype} and {second} is {b.dtype}; convert one, or give an out_dtype"
            )
        return a.data_type


def broadcast_auxiliary(name: str, array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    try:
        return array.broadcast_to(shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which does not broadcast to the result's {shape}"
        ) from None
