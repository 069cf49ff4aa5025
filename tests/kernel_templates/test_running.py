"""Short-form templates as array functions and as typed kernels."""

import logging
import pickle

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import tilewright as tw
from algorithms import Tensor
from algorithms.opencl.devices import resolve
from algorithms.runtime.numpy_types import NUMPY_TYPES
from concepts import DATA_TYPES, FP16, FP32, Add, Clamp, Packed1D, Scale, Strided, chain

from .samples import Axpy, SumAndMax, Tile, axpy, sum_and_max

X = np.random.default_rng(0).integers(-4, 5, (3, 5, 7)).astype(np.float32)
VIEWS = {
    "packed": X,
    "transposed": X.transpose(2, 0, 1),
    "sliced": X[1:, ::2, 1:6],
    "reversed": X[::-1, :, ::-1],
    "broadcast": np.broadcast_to(X[0, 0], (4, 7)),
    "scalar": X[1, 2, 3, ...],
    "empty": X[:, :0],
}


@pytest.mark.parametrize("x", VIEWS.values(), ids=VIEWS)
def test_any_strides_give_numpys_result(x):
    np.testing.assert_array_equal(axpy(x, x, alpha=3), 4 * x, strict=True)


@pytest.mark.parametrize("data_type", DATA_TYPES)
def test_every_data_type_loads_and_stores(data_type):
    x = abs(X).astype(NUMPY_TYPES[data_type])
    np.testing.assert_array_equal(
        axpy(x, np.float32(1), 0.5 + 0.5), (abs(X) + 1).astype(x.dtype), strict=True
    )


def test_int32_keeps_every_bit():
    x = np.array([2**31 - 1, -(2**30) - 1], np.int32)
    np.testing.assert_array_equal(axpy(x), x)


def test_results_are_of_the_arguments_kind():
    on_device = axpy(tw.to_device(X)[1:, 2:], alpha=2)
    assert isinstance(on_device, tw.DeviceArray)
    np.testing.assert_array_equal(on_device.numpy(), 2 * X[1:, 2:])
    queue = cl.CommandQueue(context := cl.Context([resolve().hardware]))
    total, largest = sum_and_max(cl.array.to_device(queue, X.ravel()))
    assert (total.context, total.get(), largest.get()) == (context, X.sum(), X.max())


def test_input_operations_epilogues_and_result_types_are_fused():
    bias = np.arange(7, dtype=np.float16)
    epilogue = chain(Add(), Clamp(0, 9)), bias
    y = axpy(X, X[0], 2, input_ops=("relu", Scale(-1)), epilogue=epilogue, out_dtype=np.float64)
    np.testing.assert_array_equal(
        y, (2 * X.clip(0) - X[0] + bias).clip(0, 9).astype(float), strict=True
    )


def test_out_may_be_strided_and_may_overlap_an_input():
    x, guarded = X.copy(), np.full((3, 5, 16), 77, np.float32)
    assert axpy(x, x[::-1], out=x) is x
    np.testing.assert_array_equal(x, X + X[::-1])
    axpy(X, out=guarded[..., 1:15:2])
    assert (guarded == 77).sum() == guarded.size - X.size
    np.testing.assert_array_equal(guarded[..., 1:15:2], X)


@pytest.mark.parametrize("kernel", SumAndMax.builder.instances(SumAndMax[FP16].get_signature()))
def test_several_launches_share_a_workspace_and_give_two_outputs(kernel):
    x = X.ravel().astype(np.float16)
    total, largest = sum_and_max(x, part_count=6, kernel=kernel)
    assert (total, total.dtype, largest, largest.dtype) == (X.sum(), "f4", X.max(), "f2")


def test_new_scalars_sizes_and_settings_need_no_build(caplog):
    sum_and_max(X.ravel()), axpy(X)
    with caplog.at_level(logging.DEBUG, "tilewright.programs"):
        np.testing.assert_array_equal(np.signbit(axpy(X[:2], alpha=-0.0)), np.signbit(-0.0 * X[:2]))
        np.testing.assert_array_equal(axpy(X[:2], alpha=0.5), X[:2] / 2)
        assert sum_and_max(X.ravel()[:64], part_count=7, is_mean=True)[0] == X.ravel()[:64].mean()
    assert not caplog.records


def test_a_kernel_class_runs_on_tensors():
    kernel = Axpy[FP32, FP16].build(Tile(24, 4))
    assert issubclass(kernel, Axpy[FP32, FP16])
    x = Tensor[FP32, Strided].from_numpy(X)
    y = kernel().run(x, Tensor[FP16, Strided].from_numpy(np.ones(7, np.float16)), alpha=2)
    assert isinstance(y, Tensor[FP32, Strided])
    np.testing.assert_array_equal(y, 2 * X + 1)
    with pytest.raises(TypeError, match=r"y: expected Tensor\[FP16, Strided\], found Tensor\[FP32"):
        kernel().run(x, x)
    vector = Tensor[FP32, Packed1D].from_numpy(X.ravel())
    total, largest = SumAndMax[FP32].build(Tile(1, 4))().run(vector)
    assert (total.numpy(), largest.numpy()) == (X.sum(), X.max())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: axpy(X, X[:2], out=out), ValueError, "does not broadcast to"),
        (lambda out: axpy(X[:2], out=out), ValueError, r"out must have shape \(2, 5, 7\)"),
        (lambda out: axpy(X, alpha="2", out=out), TypeError, "alpha must be a real number"),
        (lambda out: axpy(X, beta=2, out=out), TypeError, r"Axpy\(\) .*unexpected .* 'beta'"),
        (lambda out: axpy(X, X, 2, 3, out=out), TypeError, "4 positional arguments"),
        (lambda out: axpy(X, x=X, out=out), TypeError, "multiple values"),
        (lambda out: axpy(None, out=out), TypeError, "x has type object"),
        (
            lambda out: axpy(X, out=out, out_dtype="float16"),
            TypeError,
            "out must have type float16",
        ),
        (lambda out: axpy(X, epilogue=(Add, X[0, :2]), out=out), ValueError, "epilogue's array 0"),
        (lambda out: sum_and_max(X, out=out), ValueError, "x: .* has the axes L"),
        (lambda out: sum_and_max(X.ravel(), out=out), ValueError, "out must hold 2 arrays"),
        (lambda out: sum_and_max(X.ravel(), part_count=99), ValueError, "at most 64 parts"),
        (lambda out: sum_and_max(X.ravel(), part_count=X), TypeError, "part_count must be None"),
        (lambda out: sum_and_max(X.ravel(), out=(out[0, 0, 0, ...],) * 2), ValueError, "overlap"),
        (lambda out: axpy(X, kernel=Axpy[FP16, FP16].build(Tile(1, 4))), TypeError, "cannot take"),
    ],
)
def test_bad_arguments_are_named_before_anything_is_written(call, error, message):
    out = np.zeros_like(X)
    with pytest.raises(error, match=message):
        call(out)
    assert not out.any()


def test_an_array_function_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(axpy)) is axpy is tw.make_array_function(Axpy)


def test_profile_rejects_a_function_and_names_get_problem():
    with pytest.raises(TypeError, match="get_problem"):
        tw.profile(axpy, X)
