"""Inheritance, equality and redefinition of elementwise operations."""

import dataclasses
import pickle
import sys
import types

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import GemmBuilder, Reference
from concepts import FP32, Clamp, ElementwiseOperation, GemmSignature, Relu, Scale, chain
from reflect import from_string

THREES = np.full((2, 2), 3, np.float32)  # Each element of THREES @ THREES is 18.
DECORATORS = ["", "@attrs.frozen", "@attrs.frozen(slots=False)"]


@pytest.fixture
def run_cell(monkeypatch):
    """Executes source in one module, as a notebook does, and returns the module."""
    module = types.ModuleType("notebook")
    vars(module).update(globals(), __name__="notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)

    def run(source):
        exec(source, vars(module))
        return module

    return run


def compute_element(activation):
    return tw.matmul(THREES, THREES, activation=activation)[0, 0]


@pytest.mark.parametrize("decorator", DECORATORS)
def test_subclass_overrides_default(run_cell, decorator):
    capped = run_cell(f"{decorator}\nclass Capped(Clamp):\n ceil: float = 6").Capped
    assert (capped().parameters, capped(ceil=5).parameters) == ((0, 6), (0, 5))
    assert pickle.loads(pickle.dumps(capped(1, 5))).parameters == (1, 5)
    assert Clamp().ceil == np.inf
    assert compute_element(capped) == 6
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        capped().ceil = 1


@pytest.mark.parametrize("parent_decorator", DECORATORS)
@pytest.mark.parametrize("decorator", DECORATORS)
def test_override_is_inherited(run_cell, parent_decorator, decorator):
    run_cell(f"{parent_decorator}\nclass Capped(Clamp):\n ceil: float = 6")
    child = run_cell(f"{decorator}\nclass Child(Capped):\n gain: float = 2").Child
    assert child().parameters == (0, 6, 2)
    assert child(floor=1, ceil=4, gain=3).parameters == (1, 4, 3)


def test_undecorated_subclass_keeps_positional_order(run_cell):
    floored = run_cell("class Floored(Clamp):\n floor: float = 1").Floored
    assert floored(2, 6).parameters == (2, 6)


@pytest.mark.parametrize("decorator", DECORATORS)
def test_unannotated_override_is_rejected(run_cell, decorator):
    with pytest.raises(TypeError, match=r"Capped.ceil overrides a parameter.*`ceil: float"):
        run_cell(f"{decorator}\nclass Capped(Clamp):\n ceil = 6")


def test_dataclass_cannot_drop_inherited_parameters():
    @dataclasses.dataclass(frozen=True)
    class DataclassClamp(Clamp):
        ceil: float = 6

    with pytest.raises(TypeError, match="cannot inherit the attrs fields floor"):
        DataclassClamp()


@pytest.mark.parametrize("decorator", DECORATORS)
@pytest.mark.parametrize(
    "mixin_decorator", ["", "@attrs.frozen(slots=False)", "@dataclasses.dataclass(frozen=True)"]
)
def test_mixin_supplies_parameters_and_defaults(run_cell, mixin_decorator, decorator):
    run_cell(
        f"{mixin_decorator}\nclass Mixin:\n gain: float = 2\n scale: float = 5\n tag: str = ''"
    )
    source = f"{decorator}\nclass Gained(Mixin, Scale):\n expression = 'gain * x + scale'"
    gained = run_cell(source).Gained
    assert (gained.parameter_names, gained().parameters) == (("scale", "gain"), (5, 2))
    assert gained(scale=1) != gained(scale=2)
    assert compute_element(gained(gain=3)) == 3 * 18 + 5


@pytest.mark.parametrize("decorator", [*DECORATORS, "@dataclasses.dataclass(frozen=True)"])
def test_negative_zero_parameter_is_distinct(run_cell, decorator):
    body = "class Gain(ElementwiseOperation):\n expression = 'gain * x'\n gain: float = 1"
    gain = run_cell(f"{decorator}\n{body}").Gain
    for create in gain, Scale, lambda value: chain(gain(value), Relu()):
        assert create(0.0) == create(0) != create(-0.0) == create(np.float32(-0.0))
        assert hash(create(0.0)) == hash(create(0)) != hash(create(-0.0))


def test_redefinition_replaces_the_operation_everywhere(run_cell):
    def define(factor):
        source = f"class Edited(ElementwiseOperation):\n expression = '{factor} * x'"
        return run_cell(source).Edited

    def build_kernel(operation):
        signature = GemmSignature(FP32, c_operation=type(chain(operation(), Relu())))
        return GemmBuilder[signature, Reference()].Instance

    old = define(2)
    assert compute_element(old) == compute_element("edited") == 36
    old_kernel = build_kernel(old)
    old_pickle = pickle.dumps(old_kernel)

    new = define(3)
    assert compute_element(new) == compute_element("edited") == 54
    assert build_kernel(new) is not old_kernel
    assert from_string(old_kernel.instance_string()) is build_kernel(new)
    assert pickle.loads(old_pickle) is build_kernel(new)
    assert tw.matmul(THREES, THREES, epilogue=chain(old(), Relu()), kernel=old_kernel)[0, 0] == 36
    for size in 2, 5:  # Selection has already seen the first shape, but not the second.
        ones = np.ones((size, size), np.float32)
        assert tw.matmul(ones, ones, epilogue=new())[0, 0] == 3 * size
        assert tw.matmul(ones, ones, epilogue=old())[0, 0] == 2 * size


def test_another_module_cannot_redefine_an_operation(run_cell):
    run_cell("class Owned(ElementwiseOperation):\n expression = 'x'")
    with pytest.raises(TypeError, match=r"the name belongs to notebook\.Owned"):
        type("Owned", (ElementwiseOperation,), {"expression": "-x"})
