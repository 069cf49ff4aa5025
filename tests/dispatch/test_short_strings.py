import re
from typing import Protocol

import attrs
import pytest

from algorithms import instances
from algorithms.ck.short_strings import decode_short_string, get_default_signatures
from concepts import FP32, Concept, DataType
from reflect import Family, HasTraits, Template, Traits, describe, register
from reflect.family import REGISTERED

FORWARD = "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle"
UNSHIPPED = f"{FORWARD}<192, 96, 48, 24, OddC, 16, 16, 2, 3, 4, 2, 1, 1, 3, 5>"
PIPELINE = "BlkGemmPipelineScheduler: Interwave, BlkGemmPipelineVersion: v2"


def test_every_shipped_short_string_decodes_to_its_kernels_traits():
    kernels = {
        kernel.instance_string("short"): kernel
        for signature in get_default_signatures()
        for kernel in instances(signature)
        if kernel.family.name != "Reference"
    }
    assert len({kernel.family for kernel in kernels.values()}) > 10
    for text, kernel in kernels.items():
        decoded = decode_short_string(text)
        assert decoded.family is kernel.family
        actual = {name: value for name, value in decoded.traits.items() if name != "layouts"}
        assert actual == {name: getattr(kernel.traits, name) for name in actual}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{UNSHIPPED}+4", {"n_per_block": 48, "n_xdl_per_wave": 3, "num_groups_to_merge": 5}),
        (UNSHIPPED.replace(" ", ""), {"block_size": 192, "conv_specialization": "OddC"}),
        (UNSHIPPED.replace(", 5>", ">"), {"c_shuffle_n_xdl_per_wave_per_shuffle": 3}),
        (
            UNSHIPPED.replace("<", "_V3_DirectLoad<").replace("5>", f"{PIPELINE}, 7>"),
            {"pipeline_scheduler": "Interwave", "pipeline_version": "v2", "num_groups_to_merge": 7},
        ),
        (
            "DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle<64, 32, 16, 48, Default, 8, 1, 2, 3, "
            f"4, 5, 6, 1, 1, 7, {PIPELINE}, 9, TransposeTransferSrcScalarPerVector: 2>, SplitK 3",
            {"c_block_transfer_scalar_per_vector": 7, "num_groups_to_merge": 9, "split_k": 3},
        ),
        (
            "DeviceConvNdBwdDataNwcKxcNwk_Xdl<64, 32, 16, 4, 8, 1, 2, 3, 4, 5, 6> "
            "Filter1x1Stride1Pad0",
            {"k1": 8, "conv_specialization": "Filter1x1Stride1Pad0"},
        ),
        (
            "DeviceGemmXdl<64, 32, 16, 4, 8, 16, 16, 2, 1, 8, 4, 2, 1> NumPrefetch: 2, "
            "LoopScheduler: Default, PipelineVersion: v1",
            {"b_block_transfer_src_scalar_per_vector": 2, "num_gemm_k_prefetch_stages": 2},
        ),
        (
            "DeviceGemmXdlUniversal<MNKPadding, RCR> BlkSize: 256, BlkTile: 224x256x64, "
            f"WaveTile: 16x16, WaveMap: 7x8, VmemReadVec: 8x4, {PIPELINE}",
            {"layouts": "RCR", "m_per_block": 224, "k_per_block": 64, "n_xdl_per_wave": 8},
        ),
        (
            "GemmXdlSplitKCShuffle_KPadding_CRR_B192_Vec1x2x4_96x48x3x8 LoopScheduler: Interwave",
            {"block_size": 192, "k0_per_block": 3, "loop_scheduler": "Interwave"},
        ),
        ("DeviceOfANewerVersion<64, Default>", {"field_1": 64, "field_2": "Default"}),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_describe_decodes_unshipped_string(cli, text, expected):
    traits = cli("describe", text, "--json").document["traits"]
    assert {name: traits.get(name) for name in expected} == expected


def test_describe_and_diff_print_decoded_traits(cli):
    assert "\n  conv_specialization: OddC\n" in cli("describe", UNSHIPPED).stdout
    assert cli("diff", UNSHIPPED, UNSHIPPED.replace("96", "32")).stdout == "m_per_block: 96 → 32\n"


def test_malformed_full_string_keeps_its_error(cli):
    assert "at position" in cli("describe", f"{FORWARD}<2,NHWGC>", status=1).stderr


def test_commands_accept_the_names_that_explain_prints(cli):
    explanation = cli("explain", "conv n=2 c=32 k=32 size=28x28 filter=3 padding=1").stdout
    names = re.findall(r"\w+<.*?>", explanation)
    assert names
    for name in names[:3]:
        assert cli("describe", name, "--json").document["family"] == name.partition("<")[0]
    assert "void contract(" in cli("source", names[0]).stdout


def test_unshipped_short_string_builds_a_kernel_for_the_problem(cli, faulty_family):
    document = cli("source", "Faulty<none>", "--problem", "gemm 4x5x6 bf16", "--json").document
    assert document["kernel"].startswith("Faulty_")
    assert "bf16" in document["kernel"]


@attrs.frozen
class SortSignature:
    data_type: type[DataType]


class SortAlgorithm(Concept, Protocol):
    @property
    def run_length(self) -> int: ...


@attrs.frozen
class MergeSort:
    run_length: int


class Sort(HasTraits[Traits], metaclass=Template): ...


class SortFamily(Family[SortSignature, SortAlgorithm, Sort]):
    name, signature_type, concept = "ShortSort", SortSignature, SortAlgorithm
    descriptor, traits = MergeSort, Traits

    def interface(self, signature):
        return Sort


@pytest.fixture
def sort_family():
    yield register(SortFamily())
    del REGISTERED[SortFamily.name]


def test_describe_and_diff_accept_a_family_that_is_not_a_contraction(cli, sort_family):
    kernel = sort_family[SortSignature(FP32), MergeSort(8)].Instance
    name = kernel.instance_string()
    assert cli("describe", name).stdout == f"{describe(kernel).detailed()}\n"
    assert cli("diff", name, "ShortSort<16>").stdout == "run_length: 8 → 16\n"
    assert "not a GEMM, convolution or template" in cli("source", name, status=1).stderr
