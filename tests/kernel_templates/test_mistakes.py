"""A template's author gets an error that names the mistake, at definition or at the first call."""

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import KernelTemplate, Tensor
from concepts import FP32, Packed1D

from .samples import Tile

Vector = Tensor[FP32, Packed1D]
SOURCE = """// Line 1
kernel void scale(input x,
                  output y, real factor) {
    const index_t i = get_global_id(0);
    y_store(i, factor * x_load(i));
}"""


def launch_scale(kernel, x, y, factor):
    kernel.launch("scale", x.shape[0], 1, x=x, y=y, factor=factor)


def run_template(source=SOURCE, launch=launch_scale):
    class Mistaken(KernelTemplate[Tile]):
        source_text = source

        def run(self, x: Vector, factor: float = 2) -> Vector:
            y = self.empty_like(x)
            launch(self, x, y, factor)
            return y

        @staticmethod
        def compute_reference(x, factor):
            return factor * x

    return tw.make_array_function(Mistaken)(np.ones(3, np.float32))


def test_a_redefined_template_runs_its_new_source():
    assert (run_template() == 2).all()
    assert (run_template(SOURCE.replace("factor *", "1 + factor *")) == 3).all()


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("x_load(i)", "x_load(i) * BLOCK_SIZ", RuntimeError, r"source_text:5:\d+.*BLOCK_SIZ"),
        ("    const", "#if VECTOR_WITH > 1\n#endif\n const", TypeError, "text:4: .* VECTOR_WITH"),
        ("input x", "global float *x", TypeError, "text:2: the parameter 'global float \\*x'"),
        ("input x", "input z", TypeError, "x: the kernel has no such parameter\n  z: no argument"),
        ("input x", "output x", TypeError, "x: an argument of run is an `input`"),
        ("output y", "workspace y", TypeError, "y: run returns this tensor"),
        ("real factor", "int factor", TypeError, "factor: expected an integer"),
        ("void scale", "void scales", TypeError, "launches 'scale'; its source has scales"),
        ("(i));\n}", "(i));", TypeError, "no closing brace"),
    ],
)
def test_mistakes_in_the_source(old, new, error, message):
    with pytest.raises(error, match=message):
        run_template(SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda kernel, x, y, factor: launch_scale(kernel, x, y, factor / 2), "only pass it"),
        (lambda kernel, x, y, factor: factor == 1, "factor is a kernel argument"),
        (lambda kernel, x, y, factor: None, "no launch writes"),
        (lambda kernel, x, y, factor: launch_scale(kernel, Vector(x.array[1:]), y, 2), "whole"),
    ],
)
def test_mistakes_in_run(launch, message):
    with pytest.raises(TypeError, match=message):
        run_template(launch=launch)


def test_mistakes_in_the_class():
    @attrs.frozen
    class Bare:
        size: int

    def define(base=KernelTemplate[Tile], **members):
        def run(self, x: Vector) -> Vector: ...

        defaults = {"run": run, "source_text": SOURCE, "compute_reference": lambda x: x}
        return type(base)("Mistaken", (base,), defaults | members)

    def take_untyped_tensor(self, x: Tensor) -> Vector: ...

    for arguments, message in [
        ({"base": KernelTemplate}, r"derive from KernelTemplate\[Descriptor\]"),
        ({"base": KernelTemplate[Bare]}, r"Bare.size has no candidate values"),
        ({"run": lambda self, x: x}, "the parameter x needs a type annotation"),
        ({"run": take_untyped_tensor}, "needs a type and a layout"),
        ({"compute_reference": lambda z: z}, "compute_reference must take run's parameters"),
        ({"source_text": ""}, "either source_files or source_text"),
    ]:
        with pytest.raises(TypeError, match=message):
            define(**arguments)
