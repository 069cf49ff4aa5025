"""Device arrays whose element type and layout are part of their static type."""

from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import Placement
from algorithms.problems.layouts import get_axis_order
from algorithms.runtime.arrays import ArrayWrapper, DeviceArray, empty
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.host import as_host_array
from algorithms.runtime.loader import find_array_backend, load_backend, resolve_device
from algorithms.runtime.transfers import to_device
from concepts import BiasLayout, DataType, Layout, MatrixLayout, Strided
from concepts.data_types import ConcreteDataType
from reflect import Template, specialize

if TYPE_CHECKING:
    from pyopencl.array import Array

# Both must be invariant, and Python 3.12's generic syntax would infer them to be covariant.
T = TypeVar("T", bound=DataType)
L = TypeVar("L", bound=Layout)


class Tensor(ArrayWrapper, Generic[T, L], metaclass=Template):  # noqa: UP046
    """`Tensor[FP16, NHWGC]` wraps a device array whose axes are in the layout's order.

    A matrix's axes are (*batch, rows, columns) in both of its layouts.
    """

    def __init__(self, array: "DeviceArray | Array") -> None:
        """Wraps a device array or a pyopencl array, without a copy."""
        data_type, layout = self._get_tags()
        name = type(self).__name__
        if backend_name := find_array_backend(array):
            (array,) = load_backend(backend_name).import_arrays({name: array}, None)
        if not isinstance(array, DeviceArray):
            raise TypeError(
                f"{name} wraps a device array, not {type(array).__name__}; from_numpy copies one"
            )
        if array.data_type is not data_type:
            raise TypeError(f"{name} holds {data_type.numpy_name}, not {array.dtype}")
        order = self.get_memory_order(array.shape)
        if issubclass(layout, MatrixLayout):
            has_valid_strides = array.strides[order[-1]] == 1 or array.shape[order[-1]] <= 1
        else:
            has_valid_strides = (
                Placement.from_array(array).strides == Placement.packed(array.shape, order).strides
            )
        if not (has_valid_strides or layout.strided or 0 in array.shape):
            raise ValueError(f"{name} cannot have shape {array.shape} with strides {array.strides}")
        self.array = array

    @classmethod
    def wrap_unchecked(cls, array: DeviceArray) -> Self:
        """The constructor without its checks."""
        tensor = cls.__new__(cls)
        tensor.array = array
        return tensor

    @overload
    @staticmethod
    def of[Type: ConcreteDataType, Order: Layout](
        data_type: type[Type], layout: type[Order]
    ) -> "type[Tensor[Type, Order]]": ...
    @overload
    @staticmethod
    def of[Order: Layout](
        data_type: type[DataType], layout: type[Order]
    ) -> "type[Tensor[Any, Order]]": ...
    @staticmethod
    def of(data_type: type[DataType], layout: type[Layout]) -> "type[AnyTensor]":
        """`Tensor[data_type, layout]`, for tags held in variables."""
        return specialize(Tensor, data_type, layout)

    @classmethod
    def from_numpy(cls, array: HostArray, device: DeviceLike = None) -> Self:
        """Copies the array to the device. Its type must be the tensor's: nothing is rounded."""
        host = as_host_array("the array", array)
        order = cls.get_memory_order(host.shape)
        packed = to_device(np.asarray(host.transpose(order), order="C"), device)
        return cls(packed.transpose(_invert_permutation(order)))

    @classmethod
    def empty(cls, shape: tuple[int, ...], device: DeviceLike = None) -> Self:
        return cls(
            empty(shape, cls._get_tags()[0], resolve_device(device), cls.get_memory_order(shape))
        )

    def numpy(self) -> HostArray:
        """A copy on the host, once the work that writes it has finished."""
        return self.array.numpy()

    def to_pyopencl(self) -> "Array":
        """The same memory, with the events of the work that writes it."""
        array: Array = load_backend("opencl").export_array(self.array, {})
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def to_canonical(self, rank: int | None = None) -> DeviceArray:
        """A view whose axes are (G, N, C, *size) or the like. A bias is given `rank` axes."""
        array, layout = self.array, self._get_tags()[1]
        if issubclass(layout, MatrixLayout):
            return array
        if issubclass(layout, BiasLayout):
            (groups, channels), (group_stride, channel_stride) = array.shape, array.strides
            spatial_dim = (rank or 3) - 3
            return array.view(
                (groups, 1, channels, *[1] * spatial_dim),
                (group_stride, 0, channel_stride, *[0] * spatial_dim),
            )
        return array.transpose(_invert_permutation(get_axis_order(layout, array.ndim)))

    @classmethod
    def get_shape_from_canonical(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the tensor whose `to_canonical` view has this one."""
        layout = cls._get_tags()[1]
        if issubclass(layout, MatrixLayout):
            return shape
        return tuple(shape[axis] for axis in get_axis_order(layout, len(shape)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, device={self.array.device})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self!r}{self.array.format_preview()}")

    @classmethod
    def _get_tags(cls) -> tuple[type[DataType], type[Layout]]:
        if not cls.template_arguments:
            raise TypeError("a tensor needs its type and layout, as in Tensor[FP16, NHWGC]")
        data_type, layout = cls.template_arguments
        return data_type, layout

    @classmethod
    def get_memory_order(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The axes, slowest first. Raises `ValueError` if `shape` has the wrong rank."""
        layout = cls._get_tags()[1]
        if issubclass(layout, MatrixLayout):
            if len(shape) < 2:
                raise ValueError(f"{cls.__name__} has at least two axes, not the shape {shape}")
            return get_axis_order(layout, len(shape))
        if layout is not Strided and len(shape) != len(layout.axes):
            axes = ", ".join(layout.axes)
            raise ValueError(f"{cls.__name__} has the axes {axes}, not the shape {shape}")
        return tuple(range(len(shape)))


AnyTensor = Tensor[Any, Any]


def _invert_permutation(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))
