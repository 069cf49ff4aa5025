"""Tensors, and the arguments of `run`."""

import pickle

import attrs
import numpy as np
import pytest

from algorithms import ConvBuilder, ConvProblem, GemmBuilder, Portable, Reference, Tensor
from algorithms.runtime.transfers import to_device
from algorithms.scheduling import scheduler
from concepts import (
    DIRECTIONS,
    FP16,
    FP32,
    GKYXC,
    NHWGC,
    NHWGK,
    Add,
    Auxiliary,
    Bilinear,
    Clamp,
    ColumnMajor,
    ElementwiseOperation,
    Forward,
    G_K_strided,
    GemmSignature,
    RowMajor,
    ScaleAdd,
    chain,
)

from .exact import assert_exact, convolve
from .samples import conv

Matrix = Tensor[FP32, RowMajor]
A, B = np.arange(12, dtype=np.float32).reshape(3, 4), np.arange(16, dtype=np.float32).reshape(4, 4)
GEMM = GemmBuilder[GemmSignature(FP32), Reference()].Instance()


@attrs.frozen
class AddAmount(ElementwiseOperation):
    expression = "x + amount"
    amount: float = 1


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_reference_runs_every_direction(direction):
    problem = ConvProblem.sized(2, 6, 4, (7, 6), (3, 2), stride=(2, 3), padding=(1, 0), groups=2)
    assert_exact(ConvBuilder[conv(direction), Reference()].Instance, problem)


@pytest.mark.parametrize("algorithm", [Reference(), Portable(16, 16, 8, 4, 4)])
def test_operations_receive_their_parameters_and_auxiliary_tensors(algorithm):
    """Padding stays zero, although the input's operation would make it nonzero."""
    epilogue = chain(Add(), Bilinear(2, -1), Clamp(-50, 60))
    auxiliaries = Auxiliary(G_K_strided, FP32), Auxiliary(NHWGK, FP16)
    signature = conv(
        Forward,
        FP32,
        input_operation=AddAmount,
        output_operation=type(epilogue),
        auxiliaries=auxiliaries,
    )
    random = np.random.default_rng(1)
    shapes = (2, 5, 4, 2, 4), (2, 8, 3, 3, 4), (2, 8), (2, 5, 4, 2, 8)
    x, w, bias, residual = (random.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    y = (
        ConvBuilder[signature, algorithm]
        .Instance()
        .run(
            Tensor[FP32, NHWGC].from_numpy(x),
            Tensor[FP32, GKYXC].from_numpy(w),
            Tensor[FP32, G_K_strided].from_numpy(bias),
            Tensor[FP16, NHWGK].from_numpy(residual.astype(np.float16)),
            padding=1,
            input_operation=AddAmount(2),
            output_operation=epilogue,
        )
    )
    problem = ConvProblem.sized(2, 8, 16, (5, 4), (3, 3), padding=1, groups=2, signature=signature)
    image, weight = (x + 2).transpose(3, 0, 4, 1, 2), w.transpose(0, 1, 4, 2, 3)
    accumulators = convolve(problem, image, weight).transpose(1, 3, 4, 0, 2)
    np.testing.assert_array_equal(y.numpy(), np.clip(2 * (accumulators + bias) - residual, -50, 60))


def test_a_gemm_broadcasts_batches_and_auxiliary_tensors():
    signature = GemmSignature(FP32, c_operation=ScaleAdd, auxiliaries=(Auxiliary(RowMajor, FP32),))
    op, batch = GemmBuilder[signature, Reference()].Instance(), np.stack([A, -A])
    tensors = [Matrix.from_numpy(array) for array in (batch, B, B[:1])]
    np.testing.assert_array_equal(op.run(*tensors).numpy(), batch @ B + B[:1])
    np.testing.assert_array_equal(
        op.run(*tensors, c_operation=ScaleAdd(3)).numpy(), 3 * batch @ B + B[:1]
    )
    with pytest.raises(TypeError, match="ScaleAdd takes 1 auxiliary tensors, got 0"):
        op.run(*tensors[:2])


def test_cached_call_does_not_schedule_again(monkeypatch):
    GEMM.run(Matrix.from_numpy(A), Matrix.from_numpy(B))
    monkeypatch.delattr(scheduler, "make_schedule")
    np.testing.assert_array_equal(
        GEMM.run(Matrix.from_numpy(-A), Matrix.from_numpy(B)).numpy(), -A @ B
    )


def test_out_may_be_an_input():
    a = Matrix.from_numpy(A)
    np.testing.assert_array_equal(GEMM.run(a, Matrix.from_numpy(B), out=a).numpy(), A @ B)


def test_a_matrix_may_have_any_leading_dimension():
    corner = Matrix(to_device(B)[1:, 1:])
    np.testing.assert_array_equal(GEMM.run(corner, corner).numpy(), B[1:, 1:] @ B[1:, 1:])


def test_wrong_shapes_leave_out_untouched():
    a, b, out = (Matrix.from_numpy(array) for array in (A, B, B))
    with pytest.raises(ValueError, match=r"out must have shape \(3, 4\), got \(4, 4\)"):
        GEMM.run(a, b, out=out)
    with pytest.raises(ValueError, match="a has 4 columns but b has 3 rows"):
        GEMM.run(b, a, out=out)
    np.testing.assert_array_equal(out.numpy(), B)


def test_tensor_validates_dtype_shape_and_strides():
    with pytest.raises(TypeError, match="holds float32, not float64"):
        Matrix.from_numpy(np.zeros((2, 2)))
    with pytest.raises(ValueError, match=r"has the axes N, H, W, G, C, not the shape \(3, 4\)"):
        Tensor[FP32, NHWGC].from_numpy(A)
    with pytest.raises(ValueError, match=r"cannot have shape \(4, 3\) with strides \(1, 4\)"):
        Matrix(to_device(A).T)
    with pytest.raises(TypeError, match="needs its type and layout"):
        Tensor.from_numpy(A)


def test_a_column_major_tensor_keeps_its_shape():
    tensor = Tensor[FP32, ColumnMajor].from_numpy(A)
    assert (tensor.shape, tensor.array.strides) == ((3, 4), (1, 3))
    np.testing.assert_array_equal(tensor.numpy(), A)


def test_tensor_classes_and_kernel_objects_pickle():
    assert pickle.loads(pickle.dumps(Matrix)) is Tensor.of(FP32, RowMajor)
    assert type(pickle.loads(pickle.dumps(GEMM))) is type(GEMM)
