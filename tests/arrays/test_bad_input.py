"""Invalid input raises an error that names the argument and its value, and leaves `out` intact."""

import re

import numpy as np
import pytest

import tilewright as tw
from algorithms import ConvBuilder, Gemm, GemmBuilder, Reference, Tensor
from algorithms.opencl.devices import Device, resolve
from concepts import (
    FP16,
    FP32,
    GKXC,
    NWGC,
    NWGK,
    Add,
    BackwardData,
    Clamp,
    ConvSignature,
    Forward,
    GemmSignature,
    Relu,
    RowMajor,
)

from .support import assert_same, make_integers, parametrize_location

A, B, C = make_integers(3, 4), make_integers(4, 5), make_integers(3, 5)
X, W, Y = make_integers(2, 4, 9), make_integers(6, 4, 3), make_integers(2, 6, 7)
INT8_OPERANDS = A.astype(np.int8), B.astype(np.int8)
GEMM = GemmBuilder[GemmSignature(FP32), Reference()].Instance
HALF_GEMM = GemmBuilder[GemmSignature(FP16), Reference()].Instance
CONV, BACKWARD = (
    ConvBuilder[
        ConvSignature(
            spatial_dim=1, direction=direction, data_type=FP32, input=NWGC, weight=GKXC, output=NWGK
        ),
        Reference(),
    ].Instance
    for direction in (Forward, BackwardData)
)


def make_matmul_call(*arguments, out=C, **keywords):
    return tw.matmul, arguments or (A, B), keywords | {"out": out}


def make_conv_call(*arguments, **keywords):
    return tw.conv, arguments or (X, W), keywords | {"out": Y}


def make_call(function, *arguments, **keywords):
    return function, arguments, keywords


VALUE_ERRORS = {
    "a has 4 columns but b has 3 rows: (3, 4) @ (3, 5)": make_matmul_call(A, C),
    "a and b need at least one axis each, got shapes () and": make_matmul_call(make_integers(), B),
    "a (2, 3, 4) and b (3, 4, 5) do not broadcast": make_matmul_call(
        make_integers(2, 3, 4), make_integers(3, 4, 5)
    ),
    "out must have shape (3, 5), got (3, 4)": make_matmul_call(out=A),
    "bias has shape (3,), which does not broadcast to the result's (3, 5)": make_matmul_call(
        bias=make_integers(3)
    ),
    "split_k must be at least 1, got 0": make_matmul_call(split_k=0),
    "activation: no elementwise operation is called 'relu7'": make_matmul_call(activation="relu7"),
    "activation: Add takes 1 auxiliary arrays, got 0": make_matmul_call(activation=Add),
    "epilogue: Relu takes 0 auxiliary arrays, got 1": make_matmul_call(epilogue=(Relu, C)),
    "epilogue: PassThrough takes 0 auxiliary arrays, got 1": make_matmul_call(epilogue=(None, C)),
    "input_ops: Add takes 1 auxiliary arrays, got 0": make_matmul_call(input_ops=(Add, None)),
    "either an epilogue or its shorthands": make_matmul_call(epilogue=Relu, alpha=2),
    "no device matches 'abacus'": make_matmul_call(device="abacus"),
    "cannot run this problem": make_matmul_call(kernel=HALF_GEMM),
    "kernel takes 0 auxiliary arrays, got 1": make_matmul_call(kernel=GEMM, bias=C),
    "takes whole 32-bit numbers, got 0.5": make_matmul_call(
        *INT8_OPERANDS, alpha=0.5, out=C.astype(np.int32)
    ),
    "Tanh needs floating-point": make_matmul_call(
        *INT8_OPERANDS, activation="tanh", out=C.astype(np.int32)
    ),
    "x and w must both have 3, 4 or 5 axes, got shapes (2, 4, 9) and (3, 4)": make_conv_call(X, A),
    "x has 4 channels, but w (6, 4, 3) expects 8 with groups=2": make_conv_call(groups=2),
    "groups=3 does not divide x's 4 channels": make_conv_call(groups=3),
    "groups=4 does not divide w's 6 channels": make_conv_call(X, make_integers(6, 1, 3), groups=4),
    "groups must be at least 1, got 0": make_conv_call(groups=0),
    "stride must be at least 1, got 0": make_conv_call(stride=0),
    "stride must have 1 entries, got 2: (1, 1)": make_conv_call(stride=(1, 1)),
    "dilation must be at least 1, got -1": make_conv_call(dilation=-1),
    "padding must be at least 0, got -1": make_conv_call(padding=-1),
    """padding must be numbers, "same" or "valid", got 'full'""": make_conv_call(padding="full"),
    "the filter spans 11 along spatial axis 0 (size 3, dilation 5), but the padded input only 9": (
        make_conv_call(dilation=5)
    ),
    "filter must be at least 1, got 0": make_conv_call(X, make_integers(6, 4, 0)),
    "bias has 7 values for 6 channels": make_conv_call(bias=make_integers(7)),
    "residual has shape (2, 4, 9), which does not broadcast": make_conv_call(residual=X),
    "x has 4 channels, but w's first axis has 6": make_call(tw.conv_transpose, X, W, out=Y),
    "output_padding (2,) must be below stride (2,)": make_call(
        tw.conv_transpose, Y, W, stride=2, output_padding=2, out=X
    ),
    "padding 5 leaves a result of size (-1,)": make_call(tw.conv_transpose, Y, W, padding=5, out=X),
    "dy must have the convolution's output shape (2, 6, 9), got (2, 6, 7)": make_call(
        tw.conv_backward_data, Y, W, X.shape, padding=1, out=X
    ),
    "input_shape must have 3 entries, got 1": make_call(tw.conv_backward_data, Y, W, [9], out=X),
    "x has 4 channels, but weight_shape (6, 2, 3) expects 2": make_call(
        tw.conv_backward_weight, X, Y, (6, 2, 3), out=W
    ),
}
TYPE_ERRORS = {
    "out_dtype is float16, but out has type float32": make_matmul_call(out_dtype="float16"),
    "out_dtype has type complex64, which is none of float64,": make_matmul_call(
        out_dtype=np.complex64
    ),
    "out_dtype must be a NumPy type or a tag, got 'real'": make_matmul_call(out_dtype="real"),
    "alpha must be a real number, got 1j": make_matmul_call(alpha=1j),
    "beta must be a real number, got [1]": make_matmul_call(beta=[1]),
    "split_k must be an integer, got 2.0": make_matmul_call(split_k=2.0),
    "activation must be an operation such as": make_matmul_call(activation=np.tanh),
    "activation: the parameters of Clamp(floor=None": make_matmul_call(activation=Clamp(None, 6)),
    "epilogue must be an operation such as": make_matmul_call(epilogue=[]),
    "input_ops must be a pair of operations or None, got 'relu'": make_matmul_call(
        input_ops="relu"
    ),
    "kernel must be a kernel class, such as a builder's Instance; got [": make_matmul_call(
        kernel=[GEMM]
    ),
    "kernel must be a kernel class, such as a builder's Instance; got <Gemm": make_matmul_call(
        kernel=Gemm
    ),
    "kernel has a ConvSignature, not a GemmSignature": make_matmul_call(kernel=CONV),
    "device must be a Device, an index or a name, got 1.5": make_matmul_call(device=1.5),
    "stride must be an integer, got 1.0": make_conv_call(stride=1.0),
    "stride must be an integer, got <generator": make_conv_call(stride=(n for n in [1])),
    "groups must be an integer, got True": make_conv_call(groups=True),
    "input_shape must be a shape of 3 integers, got 9": make_call(
        tw.conv_backward_data, Y, W, 9, out=X
    ),
}


@parametrize_location
@pytest.mark.parametrize("message", VALUE_ERRORS | TYPE_ERRORS)
def test_invalid_call_names_the_cause_and_leaves_out_unchanged(to_location, message):
    def transfer(value):
        if isinstance(value, tuple):
            return tuple(map(transfer, value))
        return to_location(value) if isinstance(value, np.ndarray) else value

    function, arguments, keywords = (VALUE_ERRORS | TYPE_ERRORS)[message]
    transferred = {name: transfer(value) for name, value in keywords.items()}
    error = ValueError if message in VALUE_ERRORS else TypeError
    with pytest.raises(error, match=re.escape(message)):
        function(*transfer(arguments), **transferred)
    assert_same(transferred["out"], keywords["out"])


def test_cached_call_does_not_skip_validation_of_an_equal_float():
    tw.matmul(A, B, split_k=1)
    with pytest.raises(TypeError, match=r"split_k must be an integer, got 1\.0"):
        tw.matmul(A, B, split_k=1.0)


@pytest.mark.parametrize("dtype", [np.int64, np.complex64, bool, object, "U3"])
def test_unsupported_dtype_is_rejected(dtype):
    with pytest.raises(TypeError, match=r"b has type \S+, which is none of float64, float32"):
        tw.matmul(A, B.astype(dtype))


def test_mixed_input_dtypes_require_out_dtype():
    with pytest.raises(TypeError, match="a is float32 and b is float16; convert one"):
        tw.matmul(A, B.astype(np.float16))


def test_beta_requires_out():
    with pytest.raises(ValueError, match="beta=2 scales the old contents of out"):
        tw.matmul(A, B, beta=2)


def test_out_must_be_writable_memory_with_distinct_elements():
    overlapping = np.lib.stride_tricks.as_strided(np.zeros(7, np.float32), (3, 5), (4, 4))
    with pytest.raises(TypeError, match="out must be an array, got list"):
        tw.matmul(A, B, out=C.tolist())
    with pytest.raises(ValueError, match="out is read-only"):
        tw.matmul(A, B, out=np.broadcast_to(C, C.shape))
    with pytest.raises(ValueError, match=r"out's strides \(1, 1\) give several elements one"):
        tw.matmul(A, B, out=overlapping)
    b = tw.to_device(B)
    with pytest.raises(ValueError, match=r"out's strides \(0, 1\) give several elements one"):
        tw.matmul(tw.to_device(A), b, out=b[:1].broadcast_to((3, 5)))
    assert not overlapping.any()


def test_operands_must_be_on_one_device():
    a, other = tw.to_device(A), Device(resolve().hardware)
    with pytest.raises(ValueError, match=r"on one device, found a on <.*>, b on the host"):
        tw.matmul(a, B)
    with pytest.raises(ValueError, match=r"a on the host, b on the host, out on <"):
        tw.matmul(A, B, out=tw.to_device(C))
    with pytest.raises(ValueError, match=r"a on <.*>, b on <.*>"):
        tw.matmul(a, tw.to_device(B, other))
    matrix = Tensor[FP32, RowMajor]
    with pytest.raises(ValueError, match=r"on one device, found a on <.*>, b on <.*>"):
        GEMM().run(matrix(a), matrix.from_numpy(B, other))


@pytest.mark.parametrize(
    ("groups", "keywords", "message"),
    [
        (2, {}, "the input has 1 groups of 4 channels, but the weight has 2 groups of 4"),
        (1, {"stride": 0}, "stride must be at least 1, got 0"),
        (1, {"dilation": 5}, "the filter spans 11 along spatial axis 0"),
        (1, {"padding": 1}, "out must have shape (2, 9, 1, 6), got (2, 7, 1, 6)"),
        (1, {"split_k": -1}, "split_k must be at least 1, got -1"),
    ],
)
def test_typed_layer_rejects_invalid_arguments(groups, keywords, message):
    x = Tensor[FP32, NWGC].from_numpy(make_integers(2, 9, 1, 4))
    w = Tensor[FP32, GKXC].from_numpy(make_integers(groups, 6, 3, 4))
    out = Tensor[FP32, NWGK].from_numpy(make_integers(2, 7, 1, 6))
    with pytest.raises(ValueError, match=re.escape(message)):
        CONV().run(x, w, out=out, **keywords)
    assert_same(out.numpy(), make_integers(2, 7, 1, 6))


def test_the_typed_layer_names_a_gradient_of_the_wrong_size():
    dy = Tensor[FP32, NWGK].from_numpy(make_integers(2, 7, 1, 6))
    w = Tensor[FP32, GKXC].from_numpy(make_integers(1, 6, 3, 4))
    message = "the output (G, N, K, ...) must have shape (1, 2, 6, 8), got (1, 2, 6, 7)"
    with pytest.raises(ValueError, match=re.escape(message)):
        BACKWARD().run(dy, w, (10,))


def test_tensor_rejects_a_host_array():
    with pytest.raises(TypeError, match="wraps a device array, not ndarray; from_numpy copies"):
        Tensor[FP32, RowMajor](A)
