"""A program: a region's plans, bound to memory. A run is a list of launches and one wait."""

import functools
import time
from collections.abc import Sequence

import torch
from torch import Tensor

from algorithms.runtime.backend import Buffer, BufferOperand, Queue
from algorithms.runtime.plan import Plan
from tilewright.torch.compiler.arena import assign_offsets
from tilewright.torch.compiler.constants import ConstantSet
from tilewright.torch.compiler.ir import Storage, get_constant_key
from tilewright.torch.compiler.memory import Memory
from tilewright.torch.compiler.planning import BoundStep, bind_step, build_plans
from tilewright.torch.compiler.sizes import TensorForm
from tilewright.torch.compiler.translation import Translation


class Program:
    def __init__(self, translation: Translation, memory: Memory, constants: ConstantSet) -> None:
        self.steps = [*map(bind_step, translation.steps)]
        self.plans = build_plans(self.steps)
        self._identity = object()  # As a key, it does not keep the program alive.
        self._memory, self._arena = memory, memory.get_arena()
        self._output_forms = [
            TensorForm(x.shape, x.strides, x.buffer.dtype) for x in translation.outputs
        ]
        self._external = [x.buffer for x in (*translation.inputs, *translation.outputs)]
        self._addresses: list[int] = [0] * len(self._external)
        self._arena_address: int | None = None
        self._kept_tensors: list[Tensor] = []
        self._operands: dict[Storage, list[BufferOperand]] = {}
        self._launches: list[
            tuple[Plan, list[BufferOperand], list[BufferOperand], Sequence[float]]
        ] = []
        uses = [
            self._add_launch(step, plan, constants)
            for step, plan in zip(self.steps, self.plans, strict=True)
        ]
        temporaries = self._operands.keys() - self._external
        byte_counts = {storage: storage.byte_count for storage in temporaries}
        self._offsets, self.arena_bytes = assign_offsets(uses, byte_counts)

    def _add_launch(self, step: BoundStep, plan: Plan, constants: ConstantSet) -> list[Storage]:
        """Returns the storages that the launch uses."""
        schedule, operand_count = plan.schedule, len(step.operands)
        launch_slots = {slot for launch in schedule.launches for slot in launch.slots}
        launch_slots.update(x.scratch_slot for x in schedule.launches if x.scratch_slot)
        packed = self._pack_constants(step, plan, constants)
        storages = [value.buffer for value in step.operands]
        storages += [Storage(max(size, 1), torch.uint8) for size in schedule.workspaces]
        operands = [BufferOperand(offset=value.offset) for value in step.operands]
        operands += [BufferOperand() for _ in schedule.workspaces]
        for slot in launch_slots:
            storage = storages[slot]
            if slot in packed or storage.constant:
                tensor = packed[slot] if slot in packed else _compute_constant(storage, constants)
                self._kept_tensors.append(tensor)
                operands[slot].buffer = self._wrap_tensor(tensor, storage)
            else:
                self._operands.setdefault(storage, []).append(operands[slot])
        self._launches.append(
            (plan, operands[:operand_count], operands[operand_count:], step.parameters)
        )
        return storages

    def _pack_constants(
        self, step: BoundStep, plan: Plan, constants: ConstantSet
    ) -> dict[int, Tensor]:
        """The workspaces that the plan's `prepare` phase fills, by slot."""
        schedule, operand_count = plan.schedule, len(step.operands)
        slots = sorted(schedule.prepare_slots)
        sources = {slot: step.operands[slot] for slot in slots if slot < operand_count}
        sizes = {slot: schedule.workspaces[slot - operand_count] for slot in slots[len(sources) :]}

        @functools.cache
        def run_preparation() -> dict[int, Tensor]:
            tensors = {slot: _compute_constant(x.buffer, constants) for slot, x in sources.items()}
            operands = [BufferOperand(offset=value.offset) for value in step.operands]
            for slot, value in sources.items():
                operands[slot].buffer = self._wrap_tensor(tensors[slot], value.buffer)
            workspaces: list[Buffer] = [None] * len(schedule.workspaces)
            for slot, size in sizes.items():
                tensors[slot] = constants.allocate_bytes(size, self._memory.allocate_block)
                workspaces[slot - operand_count] = self._memory.wrap_address(
                    tensors[slot].data_ptr(), size
                )
            self._memory.run_launches(lambda queue, _: plan.prepare(queue, operands, workspaces), 0)
            return tensors

        key = schedule.prepare, *map(get_constant_key, sources.values())
        return {
            slot: constants.get_shared((key, slot), lambda slot=slot: run_preparation()[slot])  # type: ignore[misc]
            for slot in sizes
        }

    def _wrap_tensor(self, tensor: Tensor, storage: Storage) -> Buffer:
        return self._memory.wrap_address(tensor.data_ptr(), storage.byte_count)

    def run(
        self, input_addresses: Sequence[int], seconds: list[float] | None = None
    ) -> list[Tensor]:
        """Returns new tensors. With `seconds`, each step is awaited, and its time is appended."""
        outputs = [*map(self._memory.allocate, self._output_forms)]
        addresses = [*input_addresses, *map(Tensor.data_ptr, outputs)]

        def launch_steps(queue: Queue, arena_address: int) -> None:
            self._bind_addresses(addresses, arena_address)
            for plan, operands, workspaces, parameters in self._launches:
                start = time.perf_counter()
                plan.launch(queue, operands, [each.buffer for each in workspaces], parameters)
                if seconds is not None:
                    plan.device.synchronize()
                    seconds.append(time.perf_counter() - start)

        key = (self._identity, *addresses) if seconds is None else None
        self._memory.run_launches(launch_steps, self.arena_bytes, key)
        return outputs

    def _bind_addresses(self, addresses: list[int], arena_address: int) -> None:
        """Most addresses are those of the previous run."""
        previous, self._addresses = self._addresses, [0] * len(addresses)
        for storage, address, old in zip(self._external, addresses, previous, strict=True):
            if address != old:
                self._bind_storage(storage, address)
        self._addresses = addresses
        if arena_address != self._arena_address:
            self._arena_address = None
            for storage, offset in self._offsets.items():
                self._bind_storage(storage, arena_address + offset)
            self._arena_address = arena_address

    def _bind_storage(self, storage: Storage, address: int) -> None:
        buffer = self._memory.wrap_address(address, storage.byte_count)
        for operand in self._operands.get(storage, ()):
            operand.buffer = buffer


def _compute_constant(storage: Storage, constants: ConstantSet) -> Tensor:
    assert storage.constant is not None
    return constants.get_shared(storage.constant.key, storage.constant.compute)
