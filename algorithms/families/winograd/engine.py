"""The base class of the Winograd engines."""

from abc import abstractmethod
from collections.abc import Callable

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.repacking import repack_images_channels_last
from algorithms.families.common.whole_image import WholeImageEngine
from algorithms.families.winograd.descriptor import Winograd
from algorithms.families.winograd.tiling import Tiling
from algorithms.opencl.engine import Prepacking, Workload
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem


@attrs.frozen
class WinogradEngine(WholeImageEngine):
    """Takes channels-last images, and transforms constant weights in the prepare phase."""

    descriptor: Winograd

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        return repack_images_channels_last(problem)

    def prepare(self, contraction: Contraction) -> Contraction:
        return contraction

    def prepack(self, contraction: Contraction, target: Target, slot: int) -> Prepacking | None:
        tiling = Tiling(self.descriptor, contraction)
        if not tiling.has_prepacked_weights:
            return None
        launch = self._make_weight_transform(tiling, target, slot)
        return Prepacking(launch, self._count_weight_bytes(tiling))

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        """One task, because the engine balances its own launches and never splits k."""
        return Workload(
            tiles=1,
            slots=1,
            k_step=contraction.extent("k"),
            step_seconds=self._estimate_seconds(Tiling(self.descriptor, contraction), target),
            block_length=self.descriptor.k_per_block,
            can_split=False,
        )

    def _transform_weights(
        self, contraction: Contraction, target: Target, add_workspace: Callable[[int], int]
    ) -> tuple[list[Launch], int]:
        """The weight transform, unless the prepare phase has it, and the slot of its result."""
        tiling = Tiling(self.descriptor, contraction)
        if tiling.has_prepacked_weights:
            return [], contraction.b.slot
        slot = add_workspace(self._count_weight_bytes(tiling))
        return [self._make_weight_transform(tiling, target, slot)], slot

    @abstractmethod
    def _count_weight_bytes(self, tiling: Tiling) -> int:
        """The size of the transformed weights."""

    @abstractmethod
    def _make_weight_transform(self, tiling: Tiling, target: Target, slot: int) -> Launch: ...

    @abstractmethod
    def _estimate_seconds(self, tiling: Tiling, target: Target) -> float: ...
