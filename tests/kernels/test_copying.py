"""Copies between layouts."""

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.shuffles import plan_register_transpose
from algorithms.opencl.target import H100
from algorithms.placement import Placement
from algorithms.runtime.arrays import copy_array
from algorithms.scheduling.copies import schedule_copy
from concepts import FP16


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (1, 0, 2, 3), (3, 2, 1, 0)])
def test_copy_to_permuted_layout_preserves_values(order):
    values = np.arange(2 * 19 * 9 * 11, dtype=np.float32).reshape(2, 19, 9, 11)
    source = tw.to_device(values).transpose(order)
    destination = tw.to_device(np.full(source.shape, np.nan, np.float32))
    copy_array(source, destination)
    np.testing.assert_array_equal(destination.numpy(), values.transpose(order))


def test_changing_contiguous_axis_selects_transpose_kernel():
    source = tw.to_device(np.zeros((2, 16, 8, 8), np.float16)).transpose((0, 2, 3, 1))
    destination = Placement.packed(source.shape, range(4))
    (launch,) = schedule_copy(Placement.from_array(source), destination, FP16, H100).launches
    assert "transpose_tile" in launch.source


@pytest.mark.parametrize("width", [2, 4, 8, 16])
def test_shuffle_network_transposes_registers_in_both_notations(width):
    matrix = np.arange(width * width).reshape(width, width)
    registers = matrix.copy()
    for low, high, *shuffles in plan_register_transpose(width):
        inputs = np.concatenate([registers[low], registers[high]])
        results = [inputs[list(shuffle.mask)].tolist() for shuffle in shuffles]
        assert results == [[registers[source] for source in s.sources] for s in shuffles]
        registers[[low, high]] = results
    np.testing.assert_array_equal(registers, matrix.T)
