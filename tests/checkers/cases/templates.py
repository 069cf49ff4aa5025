"""The types of traits, tags and operations, in users' templates and in the built-in ones."""

from typing import Any, Generic, Literal, TypeVar, assert_type

import attrs

from algorithms import AnyKernel, Gemm, GemmBuilder, Portable, PortableBuilder, Tensor
from algorithms.families.portable.family import PortableTraits
from concepts import (
    FP16,
    FP32,
    Add,
    Auxiliary,
    DataType,
    ElementwiseOperation,
    GemmSignature,
    PassThrough,
    Relu,
    RowMajor,
    chain,
)
from reflect import HasTraits, InstanceTraits, Template, Traits

T = TypeVar("T", bound=DataType)
PORTABLE = Portable(64, 32, 16, 4, 2)


class ReduceTraits(Traits):
    data_type: type[DataType]
    block_size: int


# The spelling that predates Python 3.12 is supported too.
class Reduce(HasTraits[ReduceTraits], Generic[T], metaclass=Template):  # noqa: UP046
    def run(self, x: Tensor[T, RowMajor]) -> Tensor[T, RowMajor]:
        assert_type(self.traits, ReduceTraits)
        print(self.traits.blok_size)  # error
        assert isinstance(x, Tensor.of(self.traits.data_type, RowMajor))
        return x

    @classmethod
    def get_block_size(cls) -> int:
        return assert_type(cls.traits.block_size, int)


class Tile[Type: DataType, Size: int](metaclass=Template):
    pass


def check_constant_arguments(
    valid: Tile[FP32, Literal[64]],
    bare_value: Tile[FP32, 64],  # error
) -> None: ...


def check_tags_in_variables(data_type: type[DataType]) -> None:
    assert_type(Tensor.of(FP16, RowMajor).empty((1, 1)), Tensor[FP16, RowMajor])
    assert_type(Tensor.of(data_type, RowMajor).empty((1, 1)), Tensor[Any, RowMajor])


def check_signature_defaults() -> None:
    kernel = GemmBuilder[GemmSignature(FP32), PORTABLE].Instance
    assert_type(kernel(), Gemm[FP32])
    assert_type(InstanceTraits[kernel].e_data_type, type[FP32])
    assert_type(InstanceTraits[kernel].b_layout, type[RowMajor])
    assert_type(InstanceTraits[kernel].cde_elementwise_operation, type[PassThrough])


def check_family_builder() -> tuple[AnyKernel, PortableTraits]:
    kernel = PortableBuilder[GemmSignature(FP32), PORTABLE].Instance
    return kernel, InstanceTraits[kernel]


def check_chain(a: Tensor[FP32, RowMajor], is_fused: bool) -> ElementwiseOperation:
    epilogue = chain(Add(), Relu())
    auxiliaries = (Auxiliary(RowMajor, FP32),)
    fused = attrs.evolve(GemmSignature(FP32), c_operation=type(epilogue), auxiliaries=auxiliaries)
    GemmBuilder[fused, PORTABLE].Instance().run(a, a, a, c_operation=epilogue)
    if not is_fused:
        epilogue = Relu()
    return epilogue
