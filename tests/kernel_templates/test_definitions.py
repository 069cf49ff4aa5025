"""Ways to define a template: subclasses, aliases, descriptors and source files."""

import dataclasses
import enum
import pickle
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Choices, KernelTemplate, Tensor, from_string, instances
from concepts import FP16, FP32, DataType, Packed1D
from tilewright.testing import check_template

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_kernel.py"
X = np.arange(5, dtype=np.float32)
SOURCE = """kernel void apply(input x, output y) {
    y_store(get_global_id(0), 2 * x_load(get_global_id(0)));
}"""

type Vector[T: DataType] = Tensor[T, Packed1D]


@attrs.frozen
class NoParameters: ...


class Double[T: DataType](KernelTemplate[NoParameters]):
    source_text = SOURCE

    def run(self, x: "Vector[T]") -> "Tensor[T, Packed1D]":
        y = self.empty(Tensor[T, Packed1D], x.shape)
        self.launch("apply", x.shape[0], 1, x=x, y=y)
        return y

    @staticmethod
    def compute_reference(x):
        return 2 * x


class Triple[U: DataType](Double[U]):
    source_text = SOURCE.replace("2 *", "3 *")


class HalfDouble(Double[FP16]): ...


class Quadruple[U: DataType](Double[U]):
    def run(self, x: Vector[U]) -> Vector[U]:
        return super().run(super().run(x))


@pytest.mark.parametrize(
    ("template", "factor"), [(Double, 2), (Triple, 3), (HalfDouble, 2), (Quadruple, 4)]
)
def test_a_subclass_is_a_template_of_its_own(template, factor):
    x, function = X.astype(np.float16), tw.make_array_function(template)
    np.testing.assert_array_equal(function(x), factor * x, strict=True)
    (kernel,) = instances(function.get_problem(x).signature)
    assert kernel.family.name == template.__name__
    assert from_string(kernel.instance_string()) is kernel
    assert from_string(kernel.instance_string("angle")) is kernel
    assert pickle.loads(pickle.dumps(kernel)) is kernel
    np.testing.assert_array_equal(kernel().run(Tensor[FP16, Packed1D].from_numpy(x)), factor * x)


def test_a_subclass_must_give_its_bases_types():
    with pytest.raises(TypeError, match="x must be float16"):
        tw.make_array_function(HalfDouble)(X)
    with pytest.raises(TypeError, match="Bare must give its base Double its types"):

        class Bare(Double): ...


def run_elementwise(self, x: Vector[FP32]) -> Vector[FP32]:
    self.launch("apply", x.shape[0], 1, x=x, y=(y := self.empty_like(x)))
    return y


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


@dataclasses.dataclass(frozen=True)
class Mixed:
    sign: Annotated[Sign, Choices(Sign.MINUS, Sign.PLUS)]
    function: Annotated[str, Choices("half_sqrt", "fabs")]
    factor: Annotated[float, Choices(0.5, 2)]
    is_shifted: bool


def test_enums_strings_floats_and_flags_are_choices():
    class Mix(KernelTemplate[Mixed]):
        run, compute_reference = run_elementwise, Double.compute_reference
        source_text = SOURCE.replace("2 *", "IS_SHIFTED + SIGN * FACTOR * FUNCTION(4.f) *")

    kernels = instances(Mix.get_signature())
    assert len(kernels) == 16
    assert all(from_string(kernel.instance_string()) is kernel for kernel in kernels)
    result = tw.make_array_function(Mix)(X, kernel=Mix.build(Mixed(Sign.MINUS, "fabs", 0.5, True)))
    np.testing.assert_array_equal(result, 1 - 2 * X)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"size": Annotated[int, Choices(1, "2")]}, "Defective.size has the type int, .* '2'"),
        ({"size": int | None}, "Defective.size has no candidate values"),
        ({"algorithm": bool}, "Defective.algorithm has the name of a built-in trait"),
        (dict.fromkeys("abcde", Annotated[int, Choices(*range(99))]), "the limit is 10,000"),
    ],
)
def test_a_faulty_descriptor_fails_at_class_definition(fields, message):
    descriptor = dataclasses.make_dataclass("Defective", fields.items(), frozen=True)
    with pytest.raises(TypeError, match=message):

        class Invalid(KernelTemplate[descriptor]):
            source_text, compute_reference = SOURCE, Double.compute_reference

            def run(self, x: Vector[FP32]) -> Vector[FP32]: ...


def test_a_windows_file_and_deferred_annotations_keep_the_line_numbers(tmp_path):
    module = EXAMPLE.read_text().replace("RmsNorm", "WindowsNorm")
    module = module.replace("import math", "from __future__ import annotations\nimport math")
    (tmp_path / "norm.py").write_text(module.partition("if __name__")[0] + "rms_norm(*ARRAYS)")
    source = EXAMPLE.with_name("rms_norm.cl").read_text().replace("rsqrt", "rsqrtt") + "// Größe"
    (tmp_path / "rms_norm.cl").write_text(source, encoding="utf-8-sig", newline="\r\n")
    line = source[: source.index("rsqrtt")].count("\n") + 1
    with pytest.raises(RuntimeError, match=rf"rms_norm.cl:{line}:\d+: .*rsqrtt"):
        runpy.run_path(tmp_path / "norm.py", {"ARRAYS": (X[None], X)})


def test_the_example_runs_and_is_short(tmp_path, monkeypatch):
    assert len([line for line in EXAMPLE.read_text().splitlines() if line.strip()]) <= 50
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    process = subprocess.run(
        [sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "as fast as the default" in process.stdout


@attrs.frozen
class Fault:
    fault: Annotated[int, Choices(0, 1, 2, 3, 4)]


class Defective(KernelTemplate[Fault]):
    compute_reference = Double.compute_reference
    source_text = """kernel void apply(input x, output y) {
    const index_t i = get_global_id(0);
    if (FAULT != 1 || i) y_store(i, 2 * x_load(i) + (FAULT == 2));
    if (FAULT == 3 && !i) y_store(-1, 0);
#if FAULT == 4
    undeclared;
#endif
}"""

    def run(self, x: Vector[FP32]) -> Vector[FP32]:
        self.require(x.shape[0] > 1, "it needs two elements")
        self.require(x.shape[0] > 2 or not self.traits.fault, "it needs three elements")
        return run_elementwise(self, x)


def test_check_template_names_each_failing_instance():
    with pytest.raises(AssertionError) as failure:
        check_template(Defective, X)
    for part in [
        "4 of 5 instances fail Defective x=5",
        "Defective<1> is wrong: it left 1 values unwritten",
        "Defective<2> is wrong: 5 of 5 values are wrong",
        "Defective<3> is wrong: it wrote 1 values outside",
        "Defective<4> failed to build",
    ]:
        assert part in str(failure.value)


def test_check_template_needs_an_instance_to_run_and_times_none():
    (trial,) = check_template(tw.make_array_function(Defective), X[:2]).trials
    assert (trial.choice.name("short"), trial.seconds) == ("Defective<0>", None)
    with pytest.raises(AssertionError, match="it needs two elements"):
        check_template(Defective, X[:1])
