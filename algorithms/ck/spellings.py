"""CK's instance strings, as lists of traits."""

from collections.abc import Iterator, Mapping
from typing import Any

from algorithms.typed import signature_fields
from algorithms.typed.traits import Operation
from concepts import BF8, BF16, FP8, FP16, FP32, FP64, I8, I32, U8
from reflect import Spelling

LAYOUTS = "a_layout b_layout ds_layout e_layout"
OPERATIONS = " ".join(signature_fields.OPERATIONS)
HEAD = (
    f"spatial_dim {LAYOUTS} a_data_type b_data_type acc_data_type c_shuffle_data_type "
    f"ds_data_type e_data_type {OPERATIONS} conv_specialization gemm_specialization"
)
BLOCK = "block_size m_per_block n_per_block"
XDL = "m_per_xdl n_per_xdl m_xdl_per_wave n_xdl_per_wave"
WMMA = "m_per_wmma n_per_wmma m_wmma_per_wave n_wmma_per_wave"
SHUFFLES = "c_shuffle_m_xdl_per_wave_per_shuffle c_shuffle_n_xdl_per_wave_per_shuffle"
_INPUT_TRANSFER = (
    "{0}_thread_cluster_lengths {0}_thread_cluster_arrange_order "
    "{0}_block_transfer_src_access_order {0}_block_transfer_src_vector_dim "
    "{0}_block_transfer_src_scalar_per_vector {0}_block_transfer_dst_scalar_per_vector_k1 "
    "{0}_block_lds_extra_{1}"
)
A_VECTOR, B_VECTOR = (f"{operand}_block_transfer_src_scalar_per_vector" for operand in "ab")
C_VECTOR = "c_block_transfer_scalar_per_vector"
TRANSFER = (
    f"{_INPUT_TRANSFER.format('a', 'm')} {_INPUT_TRANSFER.format('b', 'n')} "
    f"{SHUFFLES} c_thread_cluster_lengths {C_VECTOR}"
)
COMPUTE = "a_compute_data_type b_compute_data_type"
TRANSPOSES = (
    "max_transpose_transfer_src_scalar_per_vector max_transpose_transfer_dst_scalar_per_vector"
)

# The defaults of the parameters that some spellings omit.
_DEFAULTS: Mapping[str, Any] = {
    **signature_fields.DEFAULTS,
    "a_direct_load": False,
    "b_direct_load": lambda values: values["a_direct_load"],
    "num_groups_to_merge": 1,
    "tile_size_k": lambda values: values["k0_per_block"],
}
_BOOLEAN_FIELDS = frozenset(
    ("a_block_lds_extra_m", "b_block_lds_extra_n", "a_direct_load", "b_direct_load")
)
_UNDERSCORE_TYPE_NAMES = {
    FP64: "double",
    FP32: "float",
    FP16: "half",
    BF16: "bhalf",
    FP8: "f8",
    BF8: "bf8",
    I32: "int32",
    I8: "int8",
    U8: "uint8",
}


def _get_defaults(parameters: Mapping[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    """The defaults of the `parameters` that are not among `fields`."""
    return {name: v for name, v in _DEFAULTS.items() if name in parameters and name not in fields}


def make_spellings(
    name: str,
    operation: Operation,
    parameters: Mapping[str, Any],
    fields: str,
    angle_only_fields: str = "",
    token_overrides: Mapping[Any, str] | None = None,
) -> Iterator[Spelling]:
    """The underscore and angle spellings. Only the second has `angle_only_fields`."""
    field_names, tokens = tuple(fields.split()), dict(token_overrides or {})
    common: dict[str, Any]
    common = {"fixed": {"operation": operation}, "omitted": _get_defaults(parameters, field_names)}
    yield Spelling(
        name, "underscore", field_names, token_overrides=tokens | _UNDERSCORE_TYPE_NAMES, **common
    )
    yield Spelling(
        name,
        "angle",
        (*field_names, *angle_only_fields.split()),
        token_overrides=tokens,
        true_or_false=_BOOLEAN_FIELDS,
        **common,
    )
