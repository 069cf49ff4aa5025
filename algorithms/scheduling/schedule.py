"""A schedule: everything that running a problem takes, as plain data."""

from functools import cached_property

import attrs

from algorithms.opencl.generation import Launch


@attrs.frozen(kw_only=True)
class Schedule:
    """Launches, in order, over numbered buffers: the inputs, the outputs, then the workspaces.

    `workspaces` holds each workspace's size in bytes. The `prepare` launches read only constant
    operands, and fill workspaces that `launches` do not overwrite. A caller that keeps its
    workspaces therefore runs them once.
    """

    launches: tuple[Launch, ...]
    workspaces: tuple[int, ...] = ()
    prepare: tuple[Launch, ...] = ()
    output_count: int = 1

    @property
    def sources(self) -> set[str]:
        return {launch.source for launch in (*self.prepare, *self.launches)}

    @cached_property
    def prepare_slots(self) -> tuple[int, ...]:
        """The buffers of the `prepare` launches, in the order of their first use."""
        return tuple(dict.fromkeys(slot for launch in self.prepare for slot in launch.slots))

    @cached_property
    def prepare_key(self) -> tuple[Launch, ...]:
        """The `prepare` launches, with indices into `prepare_slots` for slots.

        Schedules with equal keys fill their workspaces alike from the same constants.
        """
        return tuple(
            attrs.evolve(launch, slots=tuple(map(self.prepare_slots.index, launch.slots)))
            for launch in self.prepare
        )

    def format_source(self, name: str) -> str:
        """Every program, each under the kernel's `name` and a note of how to launch it."""
        notes: dict[str, list[str]] = {}
        for step, launch in enumerate((*self.prepare, *self.launches), 1):
            notes.setdefault(launch.source, []).append(
                f"// Step {step}: {launch.groups} work-groups of {launch.block} on arrays "
                f"{launch.slots}, with Sizes as the bytes {launch.sizes.hex()}\n"
            )
        return "\n".join(f"// {name}\n{''.join(steps)}\n{text}" for text, steps in notes.items())


@attrs.define
class WorkspaceList:
    """Numbers a schedule's workspaces, whose slots follow those of `operand_count` operands."""

    operand_count: int
    sizes: list[int] = attrs.Factory(list)

    @property
    def next_slot(self) -> int:
        return self.operand_count + len(self.sizes)

    def add_workspace(self, size: int) -> int:
        """Returns the slot of a new workspace of `size` bytes."""
        self.sizes.append(size)
        return self.next_slot - 1
