"""CK's descriptor types against their concepts, and the diagnostics when one fails."""

from typing import ClassVar, Final, Literal, Protocol

import attrs
import pytest

import algorithms
import concepts
from algorithms import MNK, ConvBuilder, ThreadBlock
from concepts import (
    Concept,
    ConstraintError,
    ConvAlgorithmDescriptor,
    SpecifiesGridwiseFwdXdlGemm,
    SpecifiesThreadBlock,
    ThreadBlockDescriptor,
    check,
    diagnose,
    get_leaf_types,
    static_assert,
)
from reflect import records

from .samples import CK_FAMILIES, FORWARD, V3, changed

PARTS = {
    "GridwiseXdlGemmDescriptor": "XdlParams",
    "BlockTransferDescriptor4D": "BlockTransfer4D",
    **{
        f"{name}Descriptor": name
        for name in (
            *("ThreadBlock", "GridwiseFwdXdlGemm", "GridwiseBwdXdlGemm", "GridwiseWmmaGemm"),
            *("BlockGemm", "BlockTransfer", "ThreadCluster", "LdsTransfer", "Epilogue"),
            *("AccessOrder", "TileThreadBlock", "TileTransfer", "TileBlockGemm"),
            *("TileOptimizations", "DlThreadConfig", "DlThreadCluster", "DlBlockTransfer"),
            "DlEpilogue",
        )
    },
}
SPECIFIES = {
    "ThreadBlock_": "ThreadBlock",
    "FwdXdlGemm_": "GridwiseFwdXdlGemm",
    "BwdXdlGemm_": "GridwiseBwdXdlGemm",
    "WmmaGemm_": "GridwiseWmmaGemm",
    "BlockGemm_": "BlockGemm",
    "ConvSpecializationFwd_": "FwdConvSpecialization GemmSpecialization",
    "ConvSpecializationBwdData_": "BwdDataConvSpecialization GemmPadding",
    "ConvSpecializationBwdWeight_": "BwdWeightConvSpecialization",
    "Prefetch_": "NumPrefetchStages NumGroupsToMerge LoopScheduler",
    "Transfer_": "BlockTransfer LdsTransfer ThreadClusterAccessOrder SourceAccessOrder",
    "Transfer4D_": "BlockTransfer4D LdsTransfer ThreadClusterAccessOrder SourceAccessOrder",
    "TransposeParams_": "TransposeTransfer",
    "TileThreadBlock_": "TileThreadBlock",
    "TileTransfer_": "TileTransfer",
    "TileBlockGemm_": "TileBlockGemm",
    "TileOptimizations_": "TileOptimizations",
    "TileConvSpecialization_": "TileConvSpecialization",
    "DlThreadConfig_": "DlThreadConfig",
    "DlThreadCluster_": "DlThreadCluster",
    "DlTransfer_": "DlFwdBlockTransfer DlEpilogue",
    "FwdXdl": "ThreadBlock GridwiseFwdXdlGemm FwdConvSpecialization NumPrefetchStages",
    "Tile": "TileThreadBlock TileBlockGemm TileOptimizations",
}


@pytest.mark.parametrize(("concept", "part"), PARTS.items())
def test_a_part_has_exactly_its_concepts_members_in_order(concept, part):
    concept, part = getattr(concepts, concept), getattr(algorithms, part)
    static_assert(concept[part])
    assert list(records.flatten_fields(part)) == list(get_leaf_types(concept).items())


@pytest.mark.parametrize(("mixin", "aspects"), SPECIFIES.items())
def test_a_mixin_specifies_its_aspects(mixin, aspects):
    for aspect in aspects.split():
        static_assert(getattr(concepts, f"Specifies{aspect}")[getattr(algorithms, mixin)])


@pytest.mark.parametrize("name", [*CK_FAMILIES, "Reference"])
def test_an_algorithm_descriptor_satisfies_its_own_concept_and_no_other(name):
    descriptor = getattr(algorithms, name)
    static_assert(ConvAlgorithmDescriptor[descriptor])
    names = *CK_FAMILIES, "Reference"
    assert [n for n in names if getattr(concepts, f"{n}Algorithm")[descriptor]] == [name]


class MissingBlockSize:
    tile_size: MNK


def test_a_diagnostic_has_a_line_for_each_member():
    assert diagnose(ThreadBlockDescriptor, MissingBlockSize).splitlines() == [
        "MissingBlockSize does not satisfy ThreadBlockDescriptor",
        "  [✗] block_size: expected int, found nothing (missing member)",
        "  [✓] tile_size.m: int",
        "  [✓] tile_size.n: int",
        "  [✓] tile_size.k: int",
    ]
    assert "thread_block" in diagnose(SpecifiesThreadBlock, MissingBlockSize)
    assert "gridwise_gemm" in diagnose(SpecifiesGridwiseFwdXdlGemm, MissingBlockSize)
    assert diagnose(ConvAlgorithmDescriptor, object) == "object satisfies ConvAlgorithmDescriptor"


def test_static_assert_lists_every_objection():
    with pytest.raises(ConstraintError) as caught:
        static_assert(ThreadBlockDescriptor[ThreadBlock(256.0, MNK(1, None, 1))])
    assert str(caught.value).splitlines() == [
        "static assertion failed:",
        "  ThreadBlockDescriptor.block_size: expected int, found 256.0 (float)",
        "  ThreadBlockDescriptor.tile_size.n: expected int, found None (NoneType)",
    ]
    with pytest.raises(TypeError, match="too big"):
        static_assert(False, "too big")


class Sized(Concept, Protocol):
    @property
    def size(self) -> int: ...


@pytest.mark.parametrize(
    ("hint", "is_valid"),
    [
        (ClassVar[int], True),
        (Final[int], True),
        (Literal[4], True),
        ("int", True),
        (bool, True),
        (int | None, False),
        (float, False),
        (Literal["4"], False),
        (tuple[int], False),
    ],
)
def test_a_class_is_checked_by_its_annotations(hint, is_valid):
    assert (
        bool(check(Sized, type("Candidate", (), {"__annotations__": {"size": hint}}))) is is_valid
    )


def test_a_property_and_a_bare_value_are_members():
    class Computed:
        @property
        def size(self) -> int:
            return 4

    static_assert(Sized[Computed])
    static_assert(Sized[type("Bare", (), {"size": 4})])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("thread_block.block_size", 256.0),
        ("transfer.a.src_access_order.order", (1.0, 0, 2)),
        ("num_groups_to_merge", 1.0),
        ("block_gemm.pipeline_version", "v1"),
    ],
)
def test_an_equal_value_of_the_wrong_type_is_not_a_cache_hit(path, value):
    ConvBuilder[FORWARD, V3]
    assert changed(V3, path, value) == V3
    with pytest.raises(ConstraintError, match=f"{path}: expected"):
        ConvBuilder[FORWARD, changed(V3, path, value)]


def test_the_error_shows_the_nearest_family_when_none_matches():
    nearly_valid = type("NearlyValid", (), attrs.asdict(V3, recurse=False) | {"block_gemm": 3})
    with pytest.raises(ConstraintError) as caught:
        ConvBuilder[FORWARD, nearly_valid()]
    lines = [line.strip() for line in str(caught.value).splitlines()]
    assert lines[0].endswith("The nearest is FwdXdlV3:")
    assert {"SpecifiesThreadBlock: [✓]", "SpecifiesBlockGemm: [✗]"} < set(lines)
    assert lines[-1] == "FwdXdlV3Algorithm.block_gemm: expected BlockGemmDescriptor, found 3 (int)"


def test_the_nearest_family_has_a_member_in_common_with_the_algorithm():
    incomplete = type("Incomplete", (), {"m_per_item": 4})
    with pytest.raises(ConstraintError, match="The nearest is Portable:"):
        ConvBuilder[FORWARD, incomplete()]


def test_a_builder_explains_a_malformed_subscript():
    with pytest.raises(TypeError, match=r"write ConvBuilder\[signature, algorithm\]"):
        ConvBuilder[FORWARD]
    with pytest.raises(TypeError, match="takes a ConvSignature first"):
        ConvBuilder[V3, FORWARD]
    with pytest.raises(TypeError, match="expected an instance, found the class FwdXdlV3"):
        ConvBuilder[FORWARD, type(V3)]


def test_a_with_method_returns_a_modified_copy():
    block = ThreadBlock(64, MNK(64, 64, 32))
    assert V3.with_thread_block(block) == attrs.evolve(V3, thread_block=block) != V3
