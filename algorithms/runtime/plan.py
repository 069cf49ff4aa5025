"""A plan: a schedule that is compiled for one device."""

from collections.abc import Sequence

from algorithms.runtime.backend import Backend, Buffer, Operand, Queue
from algorithms.scheduling.schedule import Schedule


class Plan:
    """Its methods take the problem's operands in order, placed as the problem said.

    They enqueue work, check nothing and keep no state between calls.
    """

    def __init__(self, name: str, device: Backend, schedule: Schedule) -> None:
        self.name = name
        self.device = device
        self.schedule = schedule
        self._executable = device.compile(name, schedule.launches, schedule.output_count)
        self._preparation = None
        if schedule.prepare:
            self._preparation = device.compile(name, schedule.prepare, schedule.output_count)

    @property
    def sources(self) -> set[str]:
        """The programs that the plan keeps alive."""
        return self.schedule.sources

    def allocate_workspaces(self) -> list[Buffer]:
        return [*map(self.device.allocate, self.schedule.workspaces)]

    def prepare(
        self, queue: Queue, operands: Sequence[Operand], workspaces: Sequence[Buffer]
    ) -> None:
        """Packs the problem's constant operands into `workspaces`, for any number of launches."""
        if self._preparation:
            self._preparation.launch(queue, operands, workspaces, ())

    def launch(
        self,
        queue: Queue,
        operands: Sequence[Operand],
        workspaces: Sequence[Buffer],
        parameters: Sequence[float] = (),
    ) -> None:
        """`parameters` are the numbers of the operands' elementwise operations, in order."""
        self._executable.launch(queue, operands, workspaces, parameters)

    def run(self, operands: Sequence[Operand], parameters: Sequence[float] = ()) -> None:
        """Prepares and launches on the device's queue, with workspaces from its memory pool."""
        queue, workspaces = self.device.queue, []
        if self.schedule.workspaces:
            workspaces = self.allocate_workspaces()
            self.prepare(queue, operands, workspaces)
        self.launch(queue, operands, workspaces, parameters)
