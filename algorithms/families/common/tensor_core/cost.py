"""The costs of the tile loader and the epilogue, which the tensor-core cost models share."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.async_copy import MAX_COPY_BYTES, MIN_ASYNC_COPY_BYTES
from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore
from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE
from algorithms.families.common.tensor_core.tile_loader import TileLoader


@attrs.frozen(kw_only=True)
class TensorCoreCoefficients:
    copy_issue: float
    shared_predicate: float
    window_predicate: float
    index_division: float
    synchronous_copy_issue: float
    synchronous_copy_latency: float
    copy_16_bytes: float
    copy_8_bytes: float
    copy_narrow: float
    staged_store_16_bytes: float
    staged_store_8_bytes: float
    staged_store_narrow: float
    staged_store_narrow_transposed: float
    direct_store_along_n: float
    direct_store_along_m: float
    direct_store_strided: float


COEFFICIENTS = CoefficientFile(TensorCoreCoefficients, __file__)


def estimate_load_cycles(loader: TileLoader) -> float:
    """The cycles that the loading threads spend on one k step."""
    cost, vector_bytes = COEFFICIENTS.values, loader.copy.vector_bytes
    is_synchronous = vector_bytes < MIN_ASYNC_COPY_BYTES
    copy_count = loader.stage_bytes / vector_bytes
    cycles_per_copy = cost.copy_issue + cost.synchronous_copy_issue * is_synchronous
    if loader.shares_predicates:
        cycles_per_copy += cost.shared_predicate
    else:
        cycles_per_copy += cost.window_predicate * len(loader.view.windows)
    # A thread decomposes each of its indices along k into the axes of k.
    index_count = loader.k_step / loader.k_stride
    division_count = index_count * (len(loader.contraction.get_fused_axes([loader.view], "k")) - 1)
    issue_cycles = copy_count / loader.thread_count * cycles_per_copy
    issue_cycles += division_count * cost.index_division
    cycles_by_size = {MAX_COPY_BYTES: cost.copy_16_bytes, 8: cost.copy_8_bytes}
    memory_cycles = copy_count / WARPGROUP_SIZE * cycles_by_size.get(vector_bytes, cost.copy_narrow)
    return max(issue_cycles, memory_cycles) + cost.synchronous_copy_latency * is_synchronous


def estimate_store_cycles(epilogue: EpilogueStore) -> float:
    """The cycles that an SM spends on each output element."""
    return 1 / _get_store_throughput(epilogue)


def _get_store_throughput(epilogue: EpilogueStore) -> float:
    cost, c, staging = COEFFICIENTS.values, epilogue.contraction, epilogue.staging
    if staging is None:
        if c.is_contiguous(c.e, "n"):
            return cost.direct_store_along_n
        return cost.direct_store_along_m if c.is_contiguous(c.e, "m") else cost.direct_store_strided
    if staging.vector_width == 8:
        return cost.staged_store_16_bytes
    if staging.vector_width == 4:
        return cost.staged_store_8_bytes
    return (
        cost.staged_store_narrow_transposed if staging.is_transposed else cost.staged_store_narrow
    )
