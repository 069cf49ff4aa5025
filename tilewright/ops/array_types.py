"""Types for the array functions' overloads: the kinds of array, and the common keywords."""

from collections.abc import Buffer, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from typing_extensions import TypedDict

from algorithms import AnyKernel
from algorithms.host_array import HostArray
from algorithms.runtime.arrays import ArrayWrapper, DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from algorithms.typed.kernel import KernelClass
from tilewright.ops.fusion import Epilogue, InputOperations

if TYPE_CHECKING:
    from pyopencl.array import Array


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


type HostArrayLike = HostArray | Buffer | SupportsDLPack | Sequence[object]
type DeviceArrayLike = DeviceArray | ArrayWrapper
type PyOpenCLArray = Array
type AnyArray = HostArrayLike | DeviceArrayLike | PyOpenCLArray


class ContractionOptions(TypedDict, total=False):
    """The keywords of `matmul` and all convolutions, except `out`, which selects an overload."""

    out_dtype: TypeLike | None
    epilogue: Epilogue | None
    input_ops: InputOperations | None
    kernel: AnyKernel | None
    device: DeviceLike


class TemplateOptions(TypedDict, total=False, closed=True):
    """The same keywords, for the functions of the built-in templates."""

    out_dtype: TypeLike | None
    epilogue: Epilogue | None
    input_ops: InputOperations | None
    kernel: KernelClass | None
    device: DeviceLike
