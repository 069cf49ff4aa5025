"""Split-K for every engine: parts write partial results to a workspace, and a reduction adds them.

Partial results keep the accumulation type and are added in a fixed order, so results are
deterministic. Splitting also bounds rounding error: no part exceeds `Contraction.summation`.
"""

import bisect
import math
from collections.abc import Iterator

import attrs

from algorithms.contraction import Affine, Axis, Contraction, Dimension, DynamicInt, View
from algorithms.opencl import arithmetic
from algorithms.opencl.engine import Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, ceil_div
from algorithms.scheduling.cost import COEFFICIENTS
from concepts import DataType

WORKSPACE_LIMIT = 64 * 2**20
"""The largest workspace, in bytes, for an automatically chosen part count."""

MAX_WORKSPACE_BYTES = 2**30
"""The largest workspace for a part count that the caller or the error bound requires."""

_ALWAYS_ALLOWED_PARTS = 16  # regardless of the workspace's size


def choose_part_count(
    contraction: Contraction, workload: Workload, target: Target, requested_count: int | None
) -> tuple[int, float]:
    """The number of parts, none of them empty, and the seconds that they take."""
    steps = ceil_div(contraction.extent("k"), workload.k_step)
    size = get_part_bytes(contraction)
    pair_count = len(arithmetic.get_limb_pairs(contraction))

    def estimate_time(count: int) -> tuple[float, float, int]:
        steps_per_part = ceil_div(steps, count)
        parts = ceil_div(steps, steps_per_part)
        occupancy = workload.tiles * parts / workload.slots
        waves = math.ceil(occupancy) - workload.relief * min(math.ceil(occupancy) - occupancy, 0.5)
        seconds = (
            pair_count * waves * (steps_per_part * workload.step_seconds + workload.tile_seconds)
        )
        if needs_reduction(contraction, parts):
            traffic_bytes = COEFFICIENTS.values.reduction_traffic * parts * size
            seconds += target.launch_seconds + traffic_bytes / target.bytes_per_second
        seconds += target.launch_seconds
        return max(seconds, target.estimate_host_seconds(min(parts, 2))), seconds, int(parts)

    full_wave_counts = (waves * workload.slots // workload.tiles for waves in (1, 2, 3, 4))
    counts = {1, *full_wave_counts, *(2**power for power in range(workload.slots.bit_length()))}
    allowed = [n for n in counts if n == 1 or 0 < n * size <= WORKSPACE_LIMIT]
    if requested_count:
        allowed = [min(requested_count, _get_max_parts(contraction))]
    min_count = get_min_parts(contraction, workload) or 1
    _, seconds, parts = min(map(estimate_time, {max(count, min_count) for count in allowed}))
    return parts, seconds


def get_min_parts(contraction: Contraction, workload: Workload) -> int | None:
    """The smallest part count that meets the error bound, or None if there is none."""
    summation = contraction.summation
    steps = int(ceil_div(contraction.extent("k"), workload.k_step))

    def is_accurate(part_count: int) -> bool:
        terms = ceil_div(steps, part_count) * (workload.step_terms or workload.k_step)
        terms = min(terms + workload.extra_terms, summation.term_count)
        chain = min(terms, terms // workload.block_length + workload.block_length)
        # The reduction is compensated where it would take more than a quarter of the chain.
        reduction_chain = min(part_count - 1, summation.max_chain_length // 4)
        chain = chain * (2 if workload.truncates else 1) + reduction_chain
        return terms <= summation.max_part_terms and chain <= summation.max_chain_length

    if is_accurate(1):
        return 1 if workload.can_split or not summation.is_multiword else None
    counts = range(1, steps + 1 if workload.can_split else 1)
    # Beyond this count the reduction's chain grows faster than the parts' chains shrink.
    counts = counts[: summation.max_chain_length // 4]
    index = bisect.bisect_left(counts, True, key=is_accurate)
    return counts[index] if index < len(counts) else None


def get_objections(contraction: Contraction, workload: Workload, target: Target) -> Iterator[str]:
    """The reasons why the engine cannot accumulate within the error bound."""
    part_count, term_count = get_min_parts(contraction, workload), contraction.summation.term_count
    if contraction.has_masked_result and not workload.can_split:
        yield "so many stride phases need a workspace, which the kernel cannot write"
        return
    if part_count is None:
        fault = "overflow" if contraction.accumulation.is_integer else "exceed the error bound"
        yield f"a sum of {term_count:,} terms could {fault}, and the kernel cannot split it"
        return
    size = part_count * get_part_bytes(contraction)
    is_excessive = (
        part_count > _get_max_parts(contraction) and not contraction.summation.is_multiword
    )
    if needs_reduction(contraction, part_count) and (
        is_excessive or size > target.max_buffer_bytes
    ):
        yield f"a sum of {term_count:,} terms needs too large a workspace: {size:,} bytes"


def get_block_length(contraction: Contraction, k_step: int = 1) -> int:
    """The length of a block in blocked summation: whole steps, or 1 if none is needed."""
    summation = contraction.summation
    if summation.term_count <= summation.max_chain_length:
        return 1
    return max(summation.max_chain_length // 2 // k_step, 1) * k_step


def needs_reduction(contraction: Contraction, part_count: int) -> bool:
    return part_count != 1 or contraction.summation.is_multiword or contraction.has_masked_result


def _get_max_parts(contraction: Contraction) -> int:
    return max(MAX_WORKSPACE_BYTES // get_part_bytes(contraction), _ALWAYS_ALLOWED_PARTS)


def get_part_bytes(contraction: Contraction) -> int:
    outputs = contraction.extent("g") * contraction.extent("m") * contraction.extent("n")
    pair_count = len(arithmetic.get_limb_pairs(contraction))
    return int(outputs) * pair_count * contraction.accumulation.size


def make_partial_contraction(
    contraction: Contraction, parts: int, slot: int, contiguous: Dimension
) -> Contraction:
    """The contraction that fills the workspace."""
    steps, step = {}, 1
    for dimension in _get_dimension_order(contiguous):
        for axis in reversed(contraction.get_axes(dimension)):
            steps[axis.name] = step
            step *= axis.extent
    workspace = View(
        slot=slot,
        data_type=contraction.accumulation,
        address=Affine(0, steps | {"part": step}),
        alignment=MAX_ALIGNMENT,
        # Full rows are faster to write than masked rows, and the reduction skips the padding.
        windows=tuple(w for w in contraction.e.windows if sum(map(bool, w.steps.values())) > 1),
    )
    return attrs.evolve(contraction, ds=(), e=workspace, parts=DynamicInt(parts))


def split_limbs(partial: Contraction) -> Iterator[Contraction]:
    """One contraction for each pair of limbs. Their parts follow each other in the workspace."""
    address = partial.e.address
    for index, (a_limb, b_limb) in enumerate(arithmetic.get_limb_pairs(partial)):
        start = index * partial.parts * address.steps["part"] if index else 0
        yield attrs.evolve(
            partial,
            a=attrs.evolve(partial.a, limb=a_limb),
            b=attrs.evolve(partial.b, limb=b_limb),
            e=attrs.evolve(partial.e, address=Affine(start, address.steps)),
        )


@attrs.frozen(kw_only=True)
class MultiwordSum:
    """The variables of multiword.cl. Pair i of limbs has the weight 2**(16 * first_digits[i])."""

    first_digits: tuple[int, ...]
    digit_count: int
    # The total keeps 8 bits more than this, and is rounded to odd beyond them.
    limit_exponent: int

    @staticmethod
    def get_digit_shifts(first_digit: int) -> list[tuple[int, int]]:
        """The digit that receives each 16-bit field of a 64-bit value, and the field's shift."""
        return list(enumerate(range(0, 64, 16), first_digit))


@attrs.frozen(kw_only=True)
class ReductionParameters:
    """The variables of reduce.cl. The workspace is packed in `order`, fastest dimension first.

    A work-group has `thread_count` by `slice_count` work-items. Each handles `vectors_per_thread`
    vectors of `width` outputs, and adds every `slice_count`-th part.
    """

    order: tuple[Dimension, ...]
    width: int
    thread_count: int
    slice_count: int
    vectors_per_thread: int
    outputs_per_thread: int = attrs.field(init=False)
    is_compensated: bool
    multiword: MultiwordSum | None

    @outputs_per_thread.default
    def _count_outputs_per_thread(self) -> int:
        return self.vectors_per_thread * self.width


def make_reduction_launch(
    contraction: Contraction, partial: Contraction, contiguous: Dimension, target: Target
) -> Launch:
    """The launch that adds the parts and applies the epilogue."""
    order = _get_dimension_order(contiguous)
    width = math.gcd(contraction.get_axes(contiguous)[-1].extent, 4 if target.is_gpu else 16)
    reduction = attrs.evolve(
        contraction, a=partial.e, b=partial.e, k=(Axis("part", partial.parts),)
    )
    summation, multiword = contraction.summation, None
    is_compensated = not contraction.accumulation.is_integer and (
        partial.parts > summation.max_chain_length // 4
        or summation.term_count > summation.max_part_terms
    )
    if summation.is_multiword:
        widened = attrs.evolve(reduction, accumulation=arithmetic.I64)
        total_type = arithmetic.get_epilogue_type(widened)
        reduction, width = attrs.evolve(reduction, accumulation=total_type), 1
        multiword = _make_multiword_sum(contraction, total_type)
    vector_count = math.prod(map(contraction.extent, order)) // width
    # A CPU's compiler would vectorise across adjacent work-items, and scatter the stores.
    thread_count, vectors_per_thread = (
        (min(256, target.max_work_group), 1) if target.is_gpu else (1, 256)
    )
    # Few outputs with many parts would leave a GPU idle, so several work-items share an output.
    has_low_occupancy = (
        target.is_gpu and partial.parts >= 16 and vector_count < 512 * target.compute_units
    )
    slice_count = 1
    if has_low_occupancy and not (multiword or is_compensated):
        thread_count, slice_count = (32, 8) if vector_count > 32 * target.compute_units else (8, 32)
    parameters = ReductionParameters(
        order=order,
        width=width,
        thread_count=thread_count,
        slice_count=slice_count,
        vectors_per_thread=vectors_per_thread,
        is_compensated=is_compensated,
        multiword=multiword,
    )
    return generate(
        "reduce.cl",
        reduction,
        parameters,
        groups=(ceil_div(vector_count, thread_count * vectors_per_thread), 1),
        block=(thread_count, slice_count),
    )


def _make_multiword_sum(contraction: Contraction, total_type: type[DataType]) -> MultiwordSum:
    pairs = arithmetic.get_limb_pairs(contraction)
    first_digits = tuple(sum(limb.shift for limb in pair if limb) // 16 for pair in pairs)
    # If the result is narrower than the total's type, the conversion to that type must be exact.
    limit_exponent = 44 if total_type.size == 8 else 16
    if total_type is contraction.e.data_type or total_type.is_integer:
        limit_exponent = 55
    return MultiwordSum(
        first_digits=first_digits, digit_count=max(first_digits) + 4, limit_exponent=limit_exponent
    )


def _get_dimension_order(contiguous: Dimension) -> tuple[Dimension, ...]:
    dimensions: tuple[Dimension, ...] = ("n", "m", "g")
    return (contiguous, *(d for d in dimensions if d != contiguous))
