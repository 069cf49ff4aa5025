"""The engine interface. The scheduler adds lowering, repacking and split-K around it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import attrs

from algorithms import lowering
from algorithms.contraction import Contraction, Dimension
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem

MAX_PRIVATE_BYTES = 4 * 2**20
"""Bytes of a CPU work-item's arrays. Under PoCL they are on a thread's stack, often of 8 MiB."""


@attrs.frozen(kw_only=True)
class Workload:
    """An engine's cost model, which determines its time estimate and its split-K count.

    There are `tiles` independent tasks, of which the device runs `slots` at a time. Each takes
    `tile_seconds`, and `step_seconds` for every `k_step` of k. A split-K part has whole steps.
    On a power-limited device, busy slots gain the fraction `relief` of the idle slots' time.

    The scheduler splits k further where a part's sum would exceed the error bound. It assumes one
    accumulator that adds a part's terms sequentially, unless the remaining fields say otherwise:

    - `block_length`: terms are summed in blocks of this length, or in this many accumulators.
    - `step_terms`, `extra_terms`: a part has at most `step_terms` terms for each step, by default
      `k_step`, and `extra_terms` more.
    - `truncates`: additions round toward zero, which doubles their error.
    - `can_split`: false if the kernel cannot write partial results.
    """

    tiles: int
    slots: int
    k_step: int
    step_seconds: float
    tile_seconds: float = 0
    relief: float = 0
    block_length: int = 1
    step_terms: int = 0
    extra_terms: int = 0
    truncates: bool = False
    can_split: bool = True


@attrs.frozen
class Prepacking:
    """A launch that packs b into a workspace of `size` bytes, in its last slot."""

    launch: Launch
    size: int


def check_block_size(block_size: int, target: Target) -> Iterator[str]:
    if block_size > target.max_work_group:
        yield f"work-group size: needs {block_size}, has {target.max_work_group}"


def check_private_memory(size: int) -> Iterator[str]:
    if size > MAX_PRIVATE_BYTES:
        yield f"private memory: needs {size:,} bytes, has {MAX_PRIVATE_BYTES:,}"


class Engine(ABC):
    """Multiplies the tiles of any contraction whose k is not empty."""

    contiguous: Dimension = "n"
    """The dimension along which the engine stores, and lays out split-K's workspace."""

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        """The required placement of a (0), b (1) or the result (-1). The scheduler adds copies."""
        return {}

    def lower(self, problem: AnyProblem) -> Sequence[Contraction]:
        return lowering.lower(problem)

    def prepare(self, contraction: Contraction) -> Contraction:
        """The form of the contraction that the methods below receive."""
        return contraction.simplify()

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        yield from ()

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return 0

    def prepack(self, contraction: Contraction, target: Target, slot: int) -> Prepacking | None:
        """How to pack b into the workspace `slot`, or None if the engine does not.

        `launch` then receives the same view of b, with that slot. A constant b is packed in the
        schedule's `prepare` phase.
        """
        return None

    @abstractmethod
    def workload(self, contraction: Contraction, target: Target) -> Workload: ...

    @abstractmethod
    def launch(self, contraction: Contraction, target: Target) -> Launch: ...

    def make_launches(
        self, contraction: Contraction, target: Target, add_workspace: Callable[[int], int]
    ) -> Sequence[Launch]:
        """The launches of a contraction without split-K, for an engine that needs several.

        `add_workspace` takes a size in bytes, and returns the slot of a new workspace.
        """
        return (self.launch(contraction, target),)
