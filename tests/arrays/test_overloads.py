"""The array functions' overloads declare exactly the parameters of their implementations."""

import inspect
from typing import get_args, get_overloads

import pytest

import tilewright as tw

NAMES = "matmul", "conv", "conv_transpose", "conv_backward_data", "conv_backward_weight"


@pytest.mark.parametrize("name", NAMES)
def test_each_overload_has_every_parameter(name):
    function = getattr(tw, name)
    overloads = get_overloads(function)
    assert overloads
    for overload in overloads:
        parameters = dict(inspect.signature(overload).parameters)
        (options,) = get_args(parameters.pop("options").annotation)
        assert {*parameters, *options.__optional_keys__} == {
            *inspect.signature(function).parameters
        }
