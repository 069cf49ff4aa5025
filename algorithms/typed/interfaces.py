"""The interfaces: real base classes of every kernel, generic in the signature's tags.

The type parameters are the first tensor's type and the three layouts; then, with defaults, the
other two types, the three elementwise operations and the traits. Tensors come in the signature's
order: input, weight and output, or A, B and C.

`run` takes the operations' parameters as instances, and uses their defaults otherwise. It enqueues
the work and returns at once.
"""

from collections.abc import Sequence
from typing import Any, Generic

from typing_extensions import TypeVar

from algorithms.geometry import Geometry, Padding, PerAxis, parse_per_axis
from algorithms.lazy_modules import np
from algorithms.problems import ConvProblem, Problem
from algorithms.typed.calls import Shape, run_contraction
from algorithms.typed.contraction_kernel import ContractionKernel
from algorithms.typed.tensor import AnyTensor, Tensor
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import (
    BackwardData,
    BackwardWeight,
    DataType,
    ElementwiseOperation,
    Forward,
    Layout,
    PassThrough,
    RowMajor,
)
from reflect import Traits

T1 = TypeVar("T1", bound=DataType)
T2 = TypeVar("T2", bound=DataType, default=T1)
T3 = TypeVar("T3", bound=DataType, default=T1)
L1 = TypeVar("L1", bound=Layout)
L2 = TypeVar("L2", bound=Layout)
L3 = TypeVar("L3", bound=Layout)
M1 = TypeVar("M1", bound=Layout, default=RowMajor)
M2 = TypeVar("M2", bound=Layout, default=RowMajor)
M3 = TypeVar("M3", bound=Layout, default=RowMajor)
Op1 = TypeVar("Op1", bound=ElementwiseOperation, default=PassThrough)
Op2 = TypeVar("Op2", bound=ElementwiseOperation, default=PassThrough)
Op3 = TypeVar("Op3", bound=ElementwiseOperation, default=PassThrough)

# Each default maps the tensors to A, B and the result.
ForwardTr = TypeVar(
    "ForwardTr",
    bound=Traits,
    covariant=True,
    default=ContractionTraits[T1, T2, T3, L1, L2, L3, Op1, Op2, Op3, L1, L2, L3, Forward],
)
BackwardDataTr = TypeVar(
    "BackwardDataTr",
    bound=Traits,
    covariant=True,
    default=ContractionTraits[T3, T2, T1, L3, L2, L1, Op3, Op2, Op1, L1, L2, L3, BackwardData],
)
BackwardWeightTr = TypeVar(
    "BackwardWeightTr",
    bound=Traits,
    covariant=True,
    default=ContractionTraits[T3, T1, T2, L3, L1, L2, Op3, Op1, Op2, L1, L2, L3, BackwardWeight],
)
GemmTr = TypeVar(
    "GemmTr",
    bound=Traits,
    covariant=True,
    default=ContractionTraits[T1, T2, T3, M1, M2, M3, Op1, Op2, Op3, Any, Any, Any, Any],
)


class ConvForward(
    ContractionKernel[ForwardTr], Generic[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3, ForwardTr]
):
    """Computes a convolution's output."""

    operation = Operation.FORWARD
    problem_type = ConvProblem

    def run(
        self,
        x: Tensor[T1, L1],
        w: Tensor[T2, L2],
        *auxiliaries: AnyTensor,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        input_operation: Op1 | None = None,
        weight_operation: Op2 | None = None,
        output_operation: Op3 | None = None,
        split_k: int | None = None,
        out: Tensor[T3, L3] | None = None,
    ) -> Tensor[T3, L3]:
        def get_result_shape(image: Shape, weight: Shape) -> Shape:
            geometry = Geometry.of(image[3:], weight[3:], stride, padding, dilation)
            return (*image[:2], weight[1], *geometry.output_size)

        operations = input_operation, weight_operation, output_operation
        result: Tensor[T3, L3] = run_contraction(
            type(self),
            {"x": x, "w": w},
            auxiliaries,
            operations,
            out,
            get_result_shape,
            stride=stride,
            padding=padding,
            dilation=dilation,
            split_k=split_k,
        )
        return result


class ConvBackwardData(
    ContractionKernel[BackwardDataTr],
    Generic[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3, BackwardDataTr],
):
    """Computes the gradient of a convolution's input, whose image has `input_size`."""

    operation = Operation.BACKWARD_DATA
    problem_type = ConvProblem

    def run(
        self,
        dy: Tensor[T3, L3],
        w: Tensor[T2, L2],
        input_size: Sequence[int],
        *auxiliaries: AnyTensor,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        input_operation: Op1 | None = None,
        weight_operation: Op2 | None = None,
        output_operation: Op3 | None = None,
        split_k: int | None = None,
        out: Tensor[T1, L1] | None = None,
    ) -> Tensor[T1, L1]:
        def get_result_shape(output: Shape, weight: Shape) -> Shape:
            size = parse_per_axis(
                "input_size", input_size, len(output) - 3, minimum=0, maximum=None
            )
            return (*output[:2], weight[2], *size)

        operations = output_operation, weight_operation, input_operation
        result: Tensor[T1, L1] = run_contraction(
            type(self),
            {"dy": dy, "w": w},
            auxiliaries,
            operations,
            out,
            get_result_shape,
            input_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            split_k=split_k,
        )
        return result


class ConvBackwardWeight(
    ContractionKernel[BackwardWeightTr],
    Generic[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3, BackwardWeightTr],
):
    """Computes the gradient of a convolution's filters, which have `filter_size`."""

    operation = Operation.BACKWARD_WEIGHT
    problem_type = ConvProblem

    def run(
        self,
        x: Tensor[T1, L1],
        dy: Tensor[T3, L3],
        filter_size: Sequence[int],
        *auxiliaries: AnyTensor,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        input_operation: Op1 | None = None,
        weight_operation: Op2 | None = None,
        output_operation: Op3 | None = None,
        split_k: int | None = None,
        out: Tensor[T2, L2] | None = None,
    ) -> Tensor[T2, L2]:
        def get_result_shape(output: Shape, image: Shape) -> Shape:
            size = parse_per_axis(
                "filter_size", filter_size, len(output) - 3, minimum=1, maximum=None
            )
            return (output[0], output[2], image[2], *size)

        operations = output_operation, input_operation, weight_operation
        result: Tensor[T2, L2] = run_contraction(
            type(self),
            {"dy": dy, "x": x},
            auxiliaries,
            operations,
            out,
            get_result_shape,
            filter_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            split_k=split_k,
        )
        return result


class Gemm(ContractionKernel[GemmTr], Generic[T1, M1, M2, M3, T2, T3, Op1, Op2, Op3, GemmTr]):
    """Computes a matrix product. Batch axes and auxiliary tensors broadcast as in NumPy."""

    operation = Operation.GEMM
    problem_type = Problem

    def run(
        self,
        a: Tensor[T1, M1],
        b: Tensor[T2, M2],
        *auxiliaries: AnyTensor,
        a_operation: Op1 | None = None,
        b_operation: Op2 | None = None,
        c_operation: Op3 | None = None,
        split_k: int | None = None,
        out: Tensor[T3, M3] | None = None,
    ) -> Tensor[T3, M3]:
        def get_result_shape(left: Shape, right: Shape) -> Shape:
            return (*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1])

        operations = a_operation, b_operation, c_operation
        result: Tensor[T3, M3] = run_contraction(
            type(self),
            {"a": a, "b": b},
            auxiliaries,
            operations,
            out,
            get_result_shape,
            split_k=split_k,
        )
        return result


INTERFACES: dict[Operation, type[ContractionKernel[Any]]] = {
    interface.operation: interface
    for interface in (Gemm, ConvForward, ConvBackwardData, ConvBackwardWeight)
}
