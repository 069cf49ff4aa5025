"""Descriptions, and their consistency with the generated source."""

import json
import re
from enum import Enum
from operator import attrgetter

import attrs
import pytest

from algorithms import (
    ConvBuilder,
    ConvForward,
    ConvProblem,
    GemmBuilder,
    Problem,
    Reference,
    build,
    tables,
)
from algorithms.opencl.target import H100
from algorithms.scheduling import scheduler
from concepts import (
    FP16,
    FP32,
    GKYXC,
    NHWGC,
    NHWGK,
    BackwardData,
    ConstraintError,
    GemmSignature,
    PipelineVersion,
)
from reflect import InstanceTraits, describe, diff

from .samples import CK_FAMILIES, FORWARD, V3, changed, conv, first_row

KERNEL = ConvBuilder[FORWARD, V3].Instance


def test_brief_names_the_rank_and_the_direction():
    assert describe(KERNEL()).brief() == "2D Forward convolution"
    backward = ConvBuilder[conv(BackwardData), Reference()].Instance
    assert describe(backward).brief() == "2D Backward Data convolution"
    assert describe(GemmBuilder[GemmSignature(FP32), Reference()].Instance).brief() == "GEMM"


def test_detailed_is_a_tree():
    lines = describe(KERNEL).detailed().splitlines()
    assert lines[:3] == ["2D Forward Convolution Kernel", "├─ Signature", "│  ├─ Tensor type: FP16"]
    assert "│  ├─ Data tile size: 128×128×32" in lines
    assert "│     │  ├─ Tile (k0×mn×k1): 4×128×8" in lines
    assert "   ├─ pipeline_scheduler: the OpenCL compiler orders the instructions" in lines


@pytest.mark.parametrize("family", CK_FAMILIES)
def test_every_family_describes_itself_in_json(family):
    kernel = build(*first_row(family)).Instance
    description = describe(kernel).as_dict()
    assert json.loads(json.dumps(description)) == description
    assert description["traits"]["k_per_block"] == InstanceTraits[kernel].k_per_block > 0
    assert (
        set(description["inert"])
        < set(description["traits"])
        > set(kernel.family.algorithm_parameters)
    )
    assert f"Family: {family}" in describe(kernel).detailed()


def test_a_diff_lists_the_differing_traits():
    other = ConvBuilder[FORWARD, changed(V3, "block_gemm.pipeline_version", PipelineVersion.V4)]
    assert str(diff(KERNEL, other.Instance)) == "pipeline_version: v1 → v4"
    assert not diff(KERNEL, KERNEL())


def test_traits_are_read_only():
    with pytest.raises(AttributeError, match="read-only"):
        InstanceTraits[KERNEL].block_size = 64


def test_a_non_kernel_is_rejected():
    interface = ConvForward[FP16, NHWGC, GKYXC, NHWGK]
    with pytest.raises(TypeError, match="is not a kernel"):
        describe(interface)
    with pytest.raises(TypeError, match="is an interface"):
        interface()
    with pytest.raises(TypeError, match="neither a kernel nor a subscripted interface"):
        InstanceTraits[ConvForward]
    with pytest.raises(TypeError, match="argument 1 of ConvForward: expected a DataType"):
        ConvForward[NHWGC, FP16, GKYXC, NHWGK]


def test_source_needs_no_device():
    text = KERNEL.source(ConvProblem.sized(2, 64, 128, (10, 10), (3, 3)), H100)
    assert text.startswith(f"// {KERNEL.instance_string()}\n")
    assert "reqd_work_group_size(256, 1, 1)" in text


def get_adjacent_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, Enum):
        return [other for other in type(value) if other is not value]
    if isinstance(value, tuple):
        return [value[::-1], (*value[1:], value[0]), tuple(max(n // 2, 1) for n in value)]
    return [value * 2, value // 2]


@pytest.mark.parametrize("family", CK_FAMILIES)
def test_a_parameter_affects_the_source_unless_it_is_inert(family):
    signature, _ = first_row(family)
    family_tables = [table for table in tables().values() if table.family.name == family]
    algorithm = family_tables[0].algorithms[
        min(len(family_tables[0].rows) - 1, 2 if family == "FwdDl" else 1)
    ]
    kernel = build(signature, algorithm).Instance
    problem = ConvProblem.sized(2, 64, 64, (8, 8), (3, 3))
    if family == "GemmXdlSplitK":
        problem = Problem(256, 256, 256)
    problem = attrs.evolve(problem, signature=signature, auto_split=False)

    def generate_source(variant):
        return re.sub(
            "//.*", "", scheduler.make_schedule(variant.engine(), problem, H100).format_source("")
        )

    original, affects_source = generate_source(kernel), {}
    for name, paths in kernel.family.algorithm_parameters.items():
        for path in paths:
            for value in get_adjacent_values(attrgetter(path)(algorithm)):
                try:
                    other = build(signature, changed(algorithm, path, value)).Instance
                except ConstraintError:
                    continue
                if other is not kernel:
                    affects_source[name] = (
                        affects_source.get(name) or generate_source(other) != original
                    )
    inert = describe(kernel).as_dict()["inert"]
    assert {name for name, has_effect in affects_source.items() if not has_effect} == set(
        inert
    ) & set(affects_source)
    assert any(affects_source.values())
