"""Prepacked arrays: immutable snapshots, which keep the workspaces that plans pack them into."""

import threading
from collections.abc import Sequence
from typing import Any

from algorithms.host_array import HostArray
from algorithms.runtime.arrays import ArrayWrapper, DeviceArray, copy_array, empty_like
from algorithms.runtime.backend import Backend, Buffer, DeviceLike
from algorithms.runtime.fifo_cache import FifoCache
from algorithms.runtime.numpy_types import NumpyType
from algorithms.runtime.plan import Plan
from algorithms.runtime.transfers import to_device

MAX_PACKED_LAYOUTS = 8
"""The packed copies that one array keeps. Beyond that the oldest is dropped."""


class ConstantArray(DeviceArray):
    """The operand that a `PrepackedArray` binds to. Its `form` gives it plans of its own."""

    __slots__ = ("identity", "lock", "packed_workspaces")

    def __init__(self, array: DeviceArray) -> None:
        super().__init__(array.device, array.buffer, array.data_type, array.shape, array.strides)
        self.form = (*self.form, "constant")
        self.identity = object()  # It stands for the array in keys, and keeps no buffer alive.
        self.lock = threading.Lock()
        self.packed_workspaces: FifoCache[list[Buffer]] = FifoCache(MAX_PACKED_LAYOUTS)


class PrepackedArray:
    """The result of `prepack`."""

    __slots__ = ("operand",)

    def __init__(self, operand: ConstantArray) -> None:
        self.operand = operand

    def __repr__(self) -> str:
        return f"PrepackedArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return self.operand.__array__(dtype, copy)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operand.shape

    @property
    def dtype(self) -> NumpyType:
        return self.operand.dtype

    @property
    def device(self) -> Backend:
        return self.operand.device

    def numpy(self) -> HostArray:
        """A copy of the snapshot on the host."""
        return self.operand.numpy()


def prepack(array: object, device: DeviceLike = None) -> PrepackedArray:
    """A snapshot of the weights `array`, which each kernel packs once instead of on every call.

    It is on `device`, or by default on a device array's own device or else the default device.
    """
    source = array.operand if isinstance(array, PrepackedArray) else array
    source = source.array if isinstance(source, ArrayWrapper) else source
    if device is None and isinstance(source, DeviceArray):
        device = source.device.default_queue_device
    snapshot = to_device(source, device)
    if snapshot is source:
        snapshot = copy_array(snapshot, empty_like(snapshot))
    return PrepackedArray(ConstantArray(snapshot))


def run_with_constants(
    plan: Plan, operands: Sequence[DeviceArray], parameters: Sequence[float]
) -> None:
    """`plan.run`, except that a `ConstantArray` keeps the workspaces that `prepare` fills.

    Plans with equal `prepare` phases share them. The device's queue runs in order, so no launch
    overtakes the packing.
    """
    schedule, device, operand_count = plan.schedule, plan.device, len(operands)
    sources = [operands[slot] for slot in schedule.prepare_slots if slot < operand_count]
    constants = [source for source in sources if isinstance(source, ConstantArray)]
    if not constants:
        plan.run(operands, parameters)
        return
    indices = [slot - operand_count for slot in schedule.prepare_slots if slot >= operand_count]
    owner, key = constants[0], (schedule.prepare_key, *(x.identity for x in constants))
    with owner.lock:
        kept = dict(zip(indices, owner.packed_workspaces.get(key, ()), strict=False))
        workspaces = [
            kept[index] if index in kept else device.allocate(size)
            for index, size in enumerate(schedule.workspaces)
        ]
        if not kept:
            plan.prepare(device.queue, operands, workspaces)
            owner.packed_workspaces.insert(key, [workspaces[index] for index in indices])
    plan.launch(device.queue, operands, workspaces, parameters)
