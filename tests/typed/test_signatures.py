"""Tags, elementwise operations and signatures."""

import pickle
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from concepts import (
    FP16,
    FP32,
    FP64,
    GC,
    GKYXC,
    GNCHW,
    GNHWC,
    I8,
    I32,
    NGCHW,
    NHWGC,
    NHWGK,
    Add,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    Bilinear,
    Clamp,
    ConstraintError,
    ElementwiseOperation,
    Forward,
    G_NHW_C_strided,
    Gelu,
    GemmSignature,
    LeakyRelu,
    PassThrough,
    Relu,
    Scale,
    chain,
    conv_layouts,
    get_operation,
)

from .samples import FORWARD, conv


def test_declaring_and_describing_kernels_imports_no_numerical_library():
    program = (
        "import sys, algorithms, reflect\n"
        "from concepts import FP16, GemmSignature\n"
        "for kernel in algorithms.instances(GemmSignature(FP16)):\n"
        "    reflect.describe(algorithms.from_string(kernel.instance_string())).detailed()\n"
        "print({'numpy', 'jinja2', 'pyopencl'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2])
    assert output.strip() == b"set()"


def test_a_layout_has_its_axes():
    assert conv_layouts("input", 2) == (GNCHW, GNHWC, NHWGC, NGCHW, G_NHW_C_strided)
    assert (G_NHW_C_strided.axes, G_NHW_C_strided.strided) == ("GNHWC", True)
    assert (NHWGC.axes, NHWGC.strided) == ("NHWGC", False)


@pytest.mark.parametrize(
    ("direction", "layouts"),
    [
        (Forward, (NHWGC, GKYXC, NHWGK)),
        (BackwardData, (NHWGK, GKYXC, NHWGC)),
        (BackwardWeight, (NHWGK, NHWGC, GKYXC)),
    ],
)
def test_the_direction_determines_each_tensors_role(direction, layouts):
    signature = conv(direction)
    assert (signature.a.layout, signature.b.layout, signature.e.layout) == layouts


@pytest.mark.parametrize(
    ("operands", "accumulation_type", "result"),
    [(FP16, FP32, FP16), (FP64, FP64, FP64), (I8, I32, I32)],
)
def test_the_default_types_follow_the_operands(operands, accumulation_type, result):
    for signature in GemmSignature(operands), conv(BackwardData, operands):
        assert (signature.accumulation_data_type, signature.e.data_type) == (
            accumulation_type,
            result,
        )


def test_signatures_with_equal_resolved_values_are_equal():
    explicit = conv(accumulation_data_type=FP32, weight_data_type=FP16)
    assert {FORWARD, explicit, pickle.loads(pickle.dumps(FORWARD))} == {FORWARD}
    assert attrs.evolve(FORWARD, data_type=FP64) == conv(data_type=FP64) != FORWARD


@pytest.mark.parametrize(
    ("changes", "objection"),
    [
        ({"spatial_dim": 4}, "spatial_dim: expected 1, 2 or 3, found 4"),
        ({"direction": "forward"}, "direction: expected one of Forward"),
        ({"weight": NHWGC}, "weight: expected one of GKYXC"),
        ({"data_type": float}, "data_type: expected one of FP64"),
        ({"accumulation_data_type": FP16}, "expected one of FP32, FP64, I32, found FP16"),
        ({"accumulation_data_type": I32}, "I32 needs integer operands"),
        ({"output_operation": Relu()}, "output_operation: expected a class"),
        ({"output_operation": Add}, "Add takes 1 auxiliary tensors, but output has 0"),
        ({"input_operation": Add}, "Add takes 1 auxiliary tensors, but input has 0"),
        ({"auxiliaries": (Auxiliary(GC, FP16),)}, r"auxiliaries\[0\].layout: expected"),
        ({"auxiliaries": [NHWGK]}, "expected a tuple of Auxiliary"),
    ],
)
def test_an_invalid_signature_names_the_keyword(changes, objection):
    with pytest.raises(ConstraintError, match=objection):
        conv(**changes)


def test_a_chain_joins_its_stages():
    chained = chain(Scale(2), PassThrough(), chain(Add(), Bilinear(3, 4)), Gelu())
    assert chained.stages == (Scale, Add, Bilinear, Gelu)
    assert (chained.arity, chained.parameters, chained.needs_floats) == (2, (2, 3, 4), True)
    assert pickle.loads(pickle.dumps(chained)) == chained
    assert get_operation(type(chained).__name__) is type(chained)
    assert (chain(), chain(PassThrough(), Clamp(0, 6))) == (PassThrough(), Clamp(0, 6))


def test_an_operation_is_found_by_its_name():
    assert get_operation("leaky_relu") is LeakyRelu
    with pytest.raises(ValueError, match=r"no elementwise operation is called 'swish'.*Silu"):
        get_operation("swish")


@pytest.mark.parametrize(
    ("name", "body", "objection"),
    [
        ("Relu", {"expression": "x"}, "the name belongs to concepts.operations.Relu"),
        ("My_Op", {"expression": "x"}, "ASCII letters and digits"),
        ("NoExpression", {}, "needs an `expression`"),
        ("ExtraAuxiliary", {"expression": "x + d0"}, "has arity 0, but its expression reads d0"),
        (
            "SkippedAuxiliary",
            {"expression": "x + d1", "arity": 2},
            "has arity 2, but its expression reads d1",
        ),
        ("ReservedName", {"expression": "x", "__annotations__": {"x": float}}, "reserved"),
        (
            "NonAsciiName",
            {"expression": "x", "__annotations__": {"\u03b1": float}},
            "ASCII identifier",
        ),
    ],
)
def test_an_invalid_operation_is_rejected_at_definition(name, body, objection):
    with pytest.raises(TypeError, match=objection):
        type(name, (ElementwiseOperation,), body)
