"""From a view's axis groups and a tensor's strides to C expressions for its addresses."""

import math
import struct
from collections.abc import Iterator, Sequence

import attrs

from algorithms.opencl.struct_layout import get_struct_format
from algorithms.placement import MAX_ALIGNMENT, Placement, ceil_div


class SizeFields:
    """Collects the fields of a kernel's `Sizes`, whose values need no new build."""

    def __init__(self, index_type: str) -> None:
        self.index_type = index_type
        self.fields: dict[str, tuple[str, float]] = {"alignment": ("long", 0)}

    def add_field(self, name: str, value: float, c_type: str | None = None) -> str:
        """Returns the C expression for the field."""
        self.fields[name] = c_type or self.index_type, value
        return f"job->sizes.{name}"

    def add_divisor(self, name: str, divisor: int) -> str:
        """Returns a C expression that divides the non-negative index `{}` by `divisor`."""
        divisor = max(divisor, 1)
        if self.index_type == "long":
            return f"(index_t)((uindex_t)({{}}) / {self.add_field(f'{name}_divisor', divisor)})"
        # The multiplier fits 32 bits, and the quotient is exact for dividends below 2**31.
        bit_count = 31 + (divisor - 1).bit_length()
        multiplier = self.add_field(f"{name}_multiplier", ceil_div(2**bit_count, divisor), "uint")
        shift = self.add_field(f"{name}_shift", bit_count)
        return f"(index_t)((ulong)(uint)({{}}) * {multiplier} >> {shift})"

    def pack_fields(self) -> bytes:
        codes = get_struct_format(c_type for c_type, _ in self.fields.values())
        return struct.pack(f"{codes}0q", *(value for _, value in self.fields.values()))


@attrs.frozen(kw_only=True)
class Addressing:
    """C expressions over the indices i0, i1, ... `offset` is an element's offset.

    A run is a range of the last index with the constant stride `lane_stride`. If that index has
    several, `is_in_one_run` tests the vector that starts at it. `vector_alignment` is in bytes,
    for a last index that the width divides.
    """

    offset: str
    lane_stride: str
    is_in_one_run: str | None
    vector_alignment: int


def make_addressing(
    name: str,
    placement: Placement,
    axis_groups: Sequence[Sequence[int]],
    element_size: int,
    vector_width: int,
    sizes: SizeFields,
    is_gpu: bool,
) -> Addressing:
    """Strides of 0 and 1 are constants.

    On a CPU, 0 is a variable for the first of several indices, and for an outer one of extent 1. A
    batch of one then needs no program of its own.
    """
    groups = [list(fuse_axes(placement, group)) for group in axis_groups]
    terms = []
    for index, runs in enumerate(groups):
        quotient, is_in_one_run = f"i{index}", None
        for position, (extent, stride) in enumerate(runs):
            prefix, coordinate, step = f"{name}_{index}_{position}", quotient, str(stride)
            if position < len(runs) - 1:
                divisor = sizes.add_field(f"{prefix}_extent", extent)
                quotient = sizes.add_divisor(prefix, extent).format(quotient)
                coordinate = f"({coordinate} - {quotient} * {divisor})"
                is_in_one_run = is_in_one_run or f"{coordinate} + VECTOR_WIDTH <= {divisor}"
            may_be_batch = not is_gpu and index < len(groups) - 1 and len(runs) == 1
            if stride not in (0, 1) or (
                may_be_batch and not stride and (extent == 1 or index == 0)
            ):
                step = sizes.add_field(f"{prefix}_stride", stride)
            if step != "0":
                terms.append(coordinate if stride == 1 else f"{coordinate} * {step}")
            if position == 0:
                lane_stride = step
    *outer, ((run_extent, _), *other_runs) = groups
    pitches = [stride for runs in (*outer, other_runs) for _, stride in runs]
    if is_in_one_run and run_extent % vector_width == 0:
        is_in_one_run = f"i{len(outer)} % VECTOR_WIDTH == 0 || {is_in_one_run}"
    elif is_in_one_run:
        pitches.append(run_extent)
    alignment = element_size * math.gcd(vector_width, *pitches)
    return Addressing(
        offset=" + ".join(terms) or "0",
        lane_stride=lane_stride,
        is_in_one_run=is_in_one_run,
        vector_alignment=math.gcd(MAX_ALIGNMENT, placement.alignment, alignment),
    )


def fuse_axes(placement: Placement, group: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Each run of axes that one stride steps through, as (extent, stride), fastest first."""
    extent, stride = 1, 0
    for axis in reversed(group):
        if extent == 1:
            extent, stride = placement.shape[axis], placement.strides[axis]
        elif placement.shape[axis] == 1 or placement.strides[axis] == extent * stride:
            extent *= placement.shape[axis]
        else:
            yield extent, stride
            extent, stride = placement.shape[axis], placement.strides[axis]
    yield extent, stride
