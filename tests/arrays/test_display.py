"""Display in a notebook: `_repr_pretty_` if an object has it, or else its `repr`."""

import types

import numpy as np

import tilewright as tw
from algorithms import GemmBuilder, Reference, Tensor
from algorithms.runtime.arrays import empty
from concepts import FP32, GemmSignature, RowMajor
from reflect import describe

KERNEL = GemmBuilder[GemmSignature(FP32), Reference()].Instance


def render_pretty(value):
    pieces = []
    value._repr_pretty_(types.SimpleNamespace(text=pieces.append), False)
    return "".join(pieces)


def test_a_kernel_shows_its_name_and_a_description_its_tree():
    name = KERNEL.instance_string()
    assert (repr(KERNEL), repr(KERNEL())) == (f"<{name}>", f"{name}()")
    assert render_pretty(describe(KERNEL)) == describe(KERNEL).detailed()


def test_arrays_show_their_shape_dtype_and_values():
    array = tw.to_device(np.eye(2, dtype=np.float32))
    suffix = f"device={array.device})\n[[1. 0.]\n [0. 1.]]"
    assert render_pretty(array) == f"DeviceArray(shape=(2, 2), dtype=float32, {suffix}"
    assert (
        render_pretty(Tensor[FP32, RowMajor](array))
        == f"Tensor[FP32, RowMajor](shape=(2, 2), {suffix}"
    )


def test_a_large_array_is_not_downloaded_to_be_shown():
    array = empty((2048, 2048), FP32, tw.devices()[0])
    assert render_pretty(array) == repr(array)
