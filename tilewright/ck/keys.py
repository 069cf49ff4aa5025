"""CK's `KernelKey`: a kernel's parameters as fields, by which registries index and filter."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple, Self

import attrs

from algorithms import Operation
from algorithms.typed.kernel import KernelClass
from concepts import (
    FP16,
    FP32,
    ColumnMajor,
    DataType,
    Layout,
    PipelineScheduler,
    PipelineVersion,
    RowMajor,
)
from reflect import InstanceTraits, format_value


class Shape(NamedTuple):
    m: int
    n: int
    k: int


def _to_shape(numbers: tuple[int, int, int]) -> Shape:
    return Shape(*numbers)


class Epilogue(StrEnum):
    NONE = "None"
    BIAS = "Bias"
    ACTIVATION = "Activation"
    C_SHUFFLE = "CShuffle"
    DEFAULT = "Default"


@attrs.frozen(kw_only=True)
class KeySignature:
    operation: Operation = Operation.GEMM
    dtype_a: type[DataType] = FP16
    dtype_b: type[DataType] = FP16
    dtype_c: type[DataType] = FP16
    dtype_acc: type[DataType] = FP32
    layout_a: type[Layout] = RowMajor
    layout_b: type[Layout] = ColumnMajor
    layout_c: type[Layout] = RowMajor
    transpose_a: bool = False
    transpose_b: bool = False
    grouped: bool = False
    split_k: int = 1
    elementwise_op: str = "PassThrough"
    num_d_tensors: int = 0
    structured_sparsity: bool = False


@attrs.frozen(kw_only=True)
class KeyAlgorithm:
    tile_shape: Shape = attrs.field(default=Shape(256, 256, 32), converter=_to_shape)
    wave_shape: Shape = attrs.field(default=Shape(2, 2, 1), converter=_to_shape)
    warp_tile_shape: Shape = attrs.field(default=Shape(32, 32, 16), converter=_to_shape)
    pipeline: PipelineVersion = PipelineVersion.V4
    scheduler: PipelineScheduler = PipelineScheduler.INTRAWAVE
    epilogue: Epilogue = Epilogue.C_SHUFFLE
    block_size: int = 256
    double_buffer: bool = True
    persistent: bool = False
    preshuffle: bool = False
    transpose_c: bool = False
    num_wave_groups: int = 1


@attrs.frozen
class KernelKey:
    """The defaults are those of CK's test key. Only a kernel class's key has an `instance`."""

    Signature = KeySignature
    Algorithm = KeyAlgorithm

    signature: KeySignature = attrs.Factory(KeySignature)
    algorithm: KeyAlgorithm = attrs.Factory(KeyAlgorithm)
    gfx_arch: str = ""
    instance: str = attrs.field(default="", kw_only=True)

    @classmethod
    def of(cls, kernel: KernelClass) -> Self:
        """Build the key from `kernel`'s traits. A shape that its family lacks is all zeros."""
        traits = InstanceTraits[kernel]
        signature = KeySignature(
            operation=traits.operation,
            dtype_a=traits.a_data_type,
            dtype_b=traits.b_data_type,
            dtype_c=traits.e_data_type,
            dtype_acc=traits.acc_data_type,
            layout_a=traits.a_layout,
            layout_b=traits.b_layout,
            layout_c=traits.e_layout,
            grouped=traits.operation is not Operation.GEMM,
            elementwise_op=format_value(traits.cde_elementwise_operation),
            num_d_tensors=len(traits.ds_layout),
        )

        def get_first_trait(*names: str, default: Any) -> Any:
            return next((getattr(traits, n) for n in names if hasattr(traits, n)), default)

        def get_warp_tile(axis: str) -> int:
            return int(
                get_first_trait(
                    f"{axis}_per_xdl", f"{axis}_per_wmma", f"{axis}_warp_tile", default=0
                )
            )

        def get_wave_count(axis: str) -> int:
            repeats = get_first_trait(f"{axis}_xdl_per_wave", f"{axis}_wmma_per_wave", default=0)
            wave_extent = repeats * get_warp_tile(axis)
            default_count = (
                getattr(traits, f"{axis}_per_block") // wave_extent if wave_extent else 0
            )
            return int(get_first_trait(f"{axis}_warp", default=default_count))

        has_c_shuffle = hasattr(traits, "c_thread_cluster_lengths")
        algorithm = KeyAlgorithm(
            tile_shape=(traits.m_per_block, traits.n_per_block, traits.k_per_block),
            wave_shape=(
                get_wave_count("m"),
                get_wave_count("n"),
                get_wave_count("k") or min(get_wave_count("m"), 1),
            ),
            warp_tile_shape=(get_warp_tile("m"), get_warp_tile("n"), get_warp_tile("k")),
            pipeline=get_first_trait("pipeline_version", default=PipelineVersion.V1),
            scheduler=get_first_trait(
                "pipeline_scheduler", "loop_scheduler", default=PipelineScheduler.DEFAULT
            ),
            epilogue=Epilogue.C_SHUFFLE if has_c_shuffle else Epilogue.DEFAULT,
            block_size=traits.block_size,
            double_buffer=get_first_trait("double_buffer", "double_smem_buffer", default=False),
            transpose_c=get_first_trait("transposed", default=False),
            num_wave_groups=get_first_trait("num_wave_groups", default=1),
        )
        return cls(signature, algorithm, instance=traits.instance_string())

    def encode_identifier(self) -> str:
        """Return `instance` if it is set, or else the shapes and every non-default field."""
        if self.instance:
            return self.instance
        shapes = (
            value for value in _get_fields(self.algorithm).values() if isinstance(value, Shape)
        )
        tokens = ["x".join(map(str, shape)) for shape in shapes]
        tokens += (*_format_non_defaults(self.signature), *_format_non_defaults(self.algorithm))
        return "_".join([*tokens, f"gfx_arch={self.gfx_arch!r}"] if self.gfx_arch else tokens)


def _get_fields(part: attrs.AttrsInstance) -> dict[str, Any]:
    return attrs.asdict(part, recurse=False)


def _format_non_defaults(part: attrs.AttrsInstance) -> Iterator[str]:
    defaults = _get_fields(type(part)())
    for name, value in _get_fields(part).items():
        if value != defaults[name] and not isinstance(value, Shape):
            # Free text is quoted, so that it cannot be mistaken for further fields.
            yield f"{name}={repr(value) if type(value) is str else format_value(value)}"
