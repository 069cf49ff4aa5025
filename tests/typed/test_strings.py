"""Instance strings: CK's spellings exactly, and parsing back to the same class."""

import contextlib
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algorithms import (
    ConvBuilder,
    ConvForward,
    Operation,
    Reference,
    build,
    from_string,
    instances,
    instances_matching,
    tables,
)
from concepts import (
    BIAS_LAYOUTS,
    DATA_TYPES,
    DIRECTIONS,
    FP16,
    FP32,
    FP64,
    GKYXC,
    GKZYXC,
    GNHWC,
    GNHWK,
    MATRIX_LAYOUTS,
    NDHWGC,
    NDHWGK,
    NHWGC,
    NHWGK,
    Add,
    AddReluAdd,
    Auxiliary,
    ConstraintError,
    ConvSignature,
    GemmSignature,
    PassThrough,
    Relu,
    Scale,
    chain,
    conv_layouts,
    get_leaf_types,
)
from reflect import InstanceStringError, InstanceTraits

from .samples import CK_FAMILIES, FORWARD, V3, changed, conv, first_row, signatures_of

LINES = Path(__file__).with_name("ck_strings.txt").read_text().splitlines()
*FULL, TOO_FEW_WAVES, K_TILE_TOO_SMALL = (s for s in LINES if s[0] != "#" and " " not in s)
SHORT = [line for line in LINES if line[0] != "#" and " " in line]
V3_ANGLE = ConvBuilder[FORWARD, V3].Instance.instance_string("angle")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_reference_has_cks_traits_and_one_name_for_every_style(direction):
    traits = InstanceTraits[
        ConvBuilder[conv(direction, accumulation_data_type=FP32), Reference()].Instance
    ]
    assert (traits.spatial_dim, traits.direction) == (2, direction)
    assert traits.a_data_type is traits.b_data_type is traits.e_data_type is FP16
    assert (traits.in_layout, traits.wei_layout, traits.out_layout) == (NHWGC, GKYXC, NHWGK)
    assert traits.a_elementwise_operation is traits.b_elementwise_operation is PassThrough
    assert traits.cde_elementwise_operation is PassThrough
    assert traits.block_size == traits.m_per_block == traits.n_per_block == traits.k_per_block == 0
    names = {traits.instance_string(style) for style in ("underscore", "angle", "short")}
    assert names == {f"GPU_Reference_{direction.__name__}_2D_fp16_NHWGC_GKYXC_NHWGK"}


def test_the_first_instance_of_a_table_gives_its_name_through_the_base_interface():
    table = tables()["device_grouped_conv_fwd_xdl_f16_comp_instances"]
    op = table.instances(conv(input=GNHWC, output=GNHWK))[0]()
    base = ConvForward[FP16, GNHWC, GKYXC, GNHWK]
    assert isinstance(op, base)
    assert op.instance_string() == (
        "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3_2_GNHWC_GKYXC_EmptyTuple_GNHWK"
        "_half_half_float_half_EmptyTuple_half_PassThrough_PassThrough_PassThrough"
        "_Default_MNKPadding_256_128_128_64_8_8_32_32_2_2"
        "_Seq(8,32,1)_Seq(1,0,2)_Seq(1,0,2)_2_8_8_0_Seq(8,32,1)_Seq(1,0,2)_Seq(1,0,2)_2_8_8_0"
        "_1_1_Seq(1,32,1,8)_8_Intrawave_v4_half_half"
    )


@pytest.mark.parametrize("text", FULL, ids=range(len(FULL)))
def test_cks_own_strings_parse_and_print_unchanged(text):
    assert from_string(text).instance_string("angle" if "<" in text else "underscore") == text


@pytest.mark.parametrize(
    ("text", "waves"), [(TOO_FEW_WAVES, "2×1"), (K_TILE_TOO_SMALL, "1×1")], ids=[0, 1]
)
def test_a_well_formed_string_can_violate_the_limits(text, waves):
    with pytest.raises(ConstraintError, match=f"block_size: .*{waves} waves"):
        from_string(text)


def test_older_v3_strings_lack_the_last_fields():
    assert V3_ANGLE.endswith(",false,1>")
    older = V3_ANGLE.replace(",false,1>", ",false>"), V3_ANGLE.replace(",false,1>", ">")
    assert {from_string(text) for text in older} == {from_string(V3_ANGLE)}


def test_a_field_that_ck_omits_is_appended_only_when_not_default():
    plain = ConvBuilder[FORWARD, V3].Instance.instance_string()
    merged = ConvBuilder[FORWARD, changed(V3, "num_groups_to_merge", 4)].Instance
    assert merged.instance_string() == f"{plain}_num_groups_to_merge=4"
    fused = ConvBuilder[conv(output_operation=Relu), Reference()].Instance
    assert fused.instance_string().endswith("_NHWGK_cde_elementwise_operation=Relu")


def assert_round_trip(kernel):
    assert from_string(kernel.instance_string()) is kernel
    assert from_string(kernel.instance_string("angle")) is kernel


def test_every_shipped_kernel_parses_back_and_pickles():
    signatures = {s for table in tables().values() for s in signatures_of(table)}
    kernels = [kernel for signature in signatures for kernel in instances(signature)]
    assert len({kernel.instance_string() for kernel in kernels}) == len(kernels) > 500
    for kernel in kernels:
        assert_round_trip(kernel)
    assert pickle.loads(pickle.dumps(kernels)) == kernels


@st.composite
def signatures(draw, operation):
    def draw_one(options):
        return draw(st.sampled_from(options))

    direction, rank = operation.direction, draw_one((1, 2, 3))
    tensors = direction.roles if direction else "abc"
    epilogue = type(
        chain(*draw(st.lists(st.sampled_from((Add(), Scale(), AddReluAdd())), max_size=2)))
    )
    fields = {"data_type": FP16, "accumulation_data_type": draw_one((None, FP32, FP64))}
    for tensor in tensors:
        layouts = conv_layouts(tensor, rank) if direction else MATRIX_LAYOUTS
        fields[tensor if direction else f"{tensor}_layout"] = draw_one(layouts)
        fields[f"{tensor}_data_type"] = draw_one((None, *DATA_TYPES))
        fields[f"{tensor}_operation"] = (
            epilogue if tensor == tensors[2] else draw_one((PassThrough, Relu))
        )
    layouts += tuple(bias for bias in BIAS_LAYOUTS if set(bias.axes) <= set(layouts[0].axes))
    fields["auxiliaries"] = tuple(
        Auxiliary(draw_one(layouts), draw_one(DATA_TYPES)) for _ in range(epilogue.arity)
    )
    if direction:
        return ConvSignature(spatial_dim=rank, direction=direction, **fields)
    return GemmSignature(**fields)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_any_kernel_parses_back_to_the_same_class(data):
    table = data.draw(st.sampled_from(list(tables().values())))
    signature = data.draw(signatures(data.draw(st.sampled_from(table.family.operations))))
    algorithm = data.draw(st.sampled_from(table.algorithms))
    assert_round_trip(build(signature, algorithm).Instance)
    assert_round_trip(build(signature, Reference()).Instance)
    for path, hint in data.draw(
        st.permutations(list(get_leaf_types(table.family.concept).items()))
    )[:8]:
        if hint in (int, bool):
            value = data.draw(st.booleans() if hint is bool else st.sampled_from((1, 2, 4)))
            with contextlib.suppress(ConstraintError):
                algorithm = build(
                    signature, changed(algorithm, path, value)
                ).Instance.traits.algorithm
    assert_round_trip(build(signature, algorithm).Instance)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("256,128", "25x,128", "block_size (an integer)"),
        ("NHWGC", "NHWC", "a_layout (one of"),
        ("MNKPadding", "__import__('os')", "gemm_specialization (one of"),
        ("Seq(4,64,1)", "Seq(4,64)", "a_thread_cluster_lengths (3 items)"),
        ("PassThrough", "Quantize", "a_elementwise_operation (a known elementwise operation)"),
        ("fp16,EmptyTuple,fp16", "fp32,EmptyTuple,fp16", "c_shuffle_data_type to be fp16"),
        (",Intrawave,v1,fp16,fp16,false,1>", "", "',' and then pipeline_scheduler"),
        (">", ",7>", "'>' and then the end"),
        ("Device", "Devise", "a family's name, such as DeviceGroupedConvFwd"),
    ],
)
def test_a_malformed_string_gets_the_position_and_the_field(old, new, expected):
    with pytest.raises(InstanceStringError) as caught:
        from_string(V3_ANGLE.replace(old, new, 1))
    assert str(caught.value).startswith(f"at position {V3_ANGLE.index(old)}: expected {expected}")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_corrupted_string_gives_a_kernel_or_a_documented_error(data):
    text = data.draw(st.sampled_from(FULL))
    start = data.draw(st.integers(0, len(text)))
    suffix = text[start + data.draw(st.integers(0, 12)) :]
    with contextlib.suppress(InstanceStringError, ConstraintError):
        assert_round_trip(
            from_string(text[:start] + data.draw(st.text("019-_,<>()=S", max_size=3)) + suffix)
        )


def test_a_short_string_gives_the_shipped_kernels_that_match():
    found = [instances_matching(text) for text in SHORT]
    assert [len(kernels) for kernels in found] == [0, 1, 0, 1, 0, 0, 1]  # The tables are excerpts.
    assert found[-1][0].instance_string("short") == SHORT[-1].removesuffix("+1")
    assert found[-1][0].operation is Operation.BACKWARD_WEIGHT
    signature_3d = conv(spatial_dim=3, input=NDHWGC, weight=GKZYXC, output=NDHWGK)
    assert [kernel.signature for kernel in instances_matching(SHORT[1], signature_3d)] == [
        signature_3d
    ]
    with pytest.raises(InstanceStringError, match="instances_matching"):
        from_string(SHORT[1])


def test_each_family_has_cks_short_spelling():
    names = {
        name: build(*first_row(name)).Instance.instance_string("short") for name in CK_FAMILIES
    }
    assert names["FwdXdlV3"].endswith(
        "_V3<256, 128, 128, 64, Default, 32, 32, 2, 2, 8, 8, 8, 1, 1, "
        "BlkGemmPipelineScheduler: Intrawave, BlkGemmPipelineVersion: v4>"
    )
    assert names["FwdWmma"].endswith("_Wmma_CShuffle<128, 64, 64, 32, Default, 8, 16, 16, 2, 2>")
    assert names["FwdDl"].endswith("_NHWK<8, 16, 4, 2, Default, 1>")
    assert names["GemmXdlSplitK"] == (
        "GemmXdlSplitKCShuffle_MNKPadding_RRR_B128_Vec1x2x2_128x128x4x8 "
        "LoopScheduler: Default, PipelineVersion: v1"
    )
