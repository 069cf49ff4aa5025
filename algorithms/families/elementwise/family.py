"""An elementwise operation over broadcast operands."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import attrs

from algorithms.families.common.streaming.axes import (
    FloatingPoint,
    count_elements,
    get_gather_fraction,
    get_memory_order,
)
from algorithms.families.common.streaming.cost import (
    WARP_SIZE,
    StreamingWork,
    choose_units_per_group,
)
from algorithms.host_array import HostArray
from algorithms.kernel_templates.addressing import fuse_axes
from algorithms.kernel_templates.choices import Choices
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.placement import Placement, ceil_div
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import Strided


@attrs.frozen
class ElementwiseTile:
    """`vectors_per_item` applies to work-groups of several work-items."""

    block_size: Annotated[int, Choices(1, 128, 256)]
    vector_width: Annotated[int, Choices(16, 8, 4, 1)]
    vectors_per_item: Annotated[int, Choices(1, 2, 4)]


class DeviceElementwise[T: FloatingPoint](KernelTemplate[ElementwiseTile]):
    """The operation is the signature's epilogue, and the other operands its auxiliary arrays.

    `order` lists the result's axes in memory, slowest first. The default is the order of `x`.
    """

    source_files = "elementwise.cl"

    @staticmethod
    def limits(traits: ElementwiseTile) -> Iterable[str]:
        if traits.block_size == 1 and traits.vectors_per_item > 1:
            yield "vectors_per_item: expected 1 with a block_size of 1"
        if traits.block_size > 1 and traits.vector_width > 8:
            yield "vector_width: expected at most 8 with a block_size above 1"

    def run(self, x: Tensor[T, Strided], order: Sequence[int] | None = None) -> Tensor[T, Strided]:
        order = order or get_memory_order(x.array)
        y, size = self.empty(type(x), x.shape, order), math.prod(x.shape)
        block_size, width = self.traits.block_size, self.traits.vector_width
        groups = self._group_axes(x, y, order)
        row_length = count_elements(x, groups[-1])
        row_count = size // max(row_length, 1)
        unit_count, steps = row_count * (row_length // width), self.traits.vectors_per_item
        if block_size == 1:
            steps = choose_units_per_group(unit_count, size, self.target)
        group_count = ceil_div(unit_count, block_size * steps) or min(size, 1)
        vector_count = row_count * ceil_div(row_length, width)
        work = self._describe_work(x, groups[-1], group_count, vector_count)
        arguments: dict[str, Any] = {"x": flatten(x, *groups), "y": flatten(y, *groups)}
        if len(groups) > 1:
            arguments["unit_count"] = unit_count
        self.launch(
            "apply_rows" if len(groups) > 1 else "apply",
            group_count,
            block_size,
            constants={"has_tail": block_size == 1 or size % width != 0},
            seconds=work.estimate_seconds(self.target),
            units_per_group=block_size * steps,
            **arguments,
        )
        return y

    @staticmethod
    def compute_reference(x: HostArray, order: Sequence[int] | None) -> HostArray:
        return x

    def _group_axes(self, x: AnyTensor, y: AnyTensor, order: Sequence[int]) -> list[Sequence[int]]:
        """The axes of (batch, row, column) for `apply_rows` where it applies, or else one group."""
        if self.traits.block_size > 1:
            return [order]
        placements = [Placement.from_array(tensor.array) for tensor in (x, y)]
        placements += (each.broadcast_to(x.shape) for each in self.auxiliary_placements)
        outer_axes, column_axes = _split_fused_axes(order, placements)
        if not outer_axes or count_elements(x, column_axes) < self.traits.vector_width:
            return [order]
        return [*_split_fused_axes(outer_axes, placements), column_axes]

    def _describe_work(
        self, x: AnyTensor, vector_axes: Sequence[int], group_count: int, vector_count: int
    ) -> StreamingWork:
        block_size, width = self.traits.block_size, self.traits.vector_width
        steps = (
            self.traits.vectors_per_item if block_size > 1 else vector_count / max(group_count, 1)
        )
        steps, element_size = min(steps, vector_count), x.array.data_type.size
        access_count = 2 + self.signature.epilogue.arity
        # A GPU's widest access has 16 bytes, and a wider vector's accesses are not coalesced.
        segment_bytes = min(block_size, WARP_SIZE) * width * element_size
        return StreamingWork(
            group_count=group_count,
            block_size=block_size,
            vector_width=width,
            segment_bytes=segment_bytes if width * element_size <= 16 else 32,
            byte_count=access_count * math.prod(x.shape) * element_size,
            vector_operations=steps * (access_count + 2 * len(self.signature.epilogue.stages)),
            scalar_operations=20 + steps * 4 * access_count,
            gathered_vectors=steps * get_gather_fraction(x, vector_axes, width, self.target),
            dependent_loads=steps,
        )


def _split_fused_axes(
    axes: Sequence[int], placements: Sequence[Placement]
) -> tuple[Sequence[int], Sequence[int]]:
    """Splits off the most trailing axes that have a single stride in every placement."""
    start = next(
        index
        for index in range(len(axes) + 1)
        if all(len([*fuse_axes(each, axes[index:])]) == 1 for each in placements)
    )
    return axes[:start], axes[start:]
