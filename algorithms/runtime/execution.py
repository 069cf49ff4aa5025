"""The launch path: bind the operands, apply the aliasing rule, look up the plan and launch it.

Typed kernels, the array functions and CK's dispatcher each describe a `Call` to `execute_call`.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import attrs

from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray, allocate_like, empty_like
from algorithms.runtime.backend import DeviceLike, LaunchError, get_live_devices
from algorithms.runtime.binding import Binding, bind_operands
from algorithms.runtime.plan import Plan
from algorithms.runtime.prepacked import run_with_constants


def _drop_buffers(arrays: Sequence[DeviceArray]) -> Sequence[DeviceArray]:
    return [DeviceArray(x.device, None, x.data_type, x.shape, x.strides) for x in arrays]


@attrs.frozen
class PlanEntry:
    """An entry of the plan cache.

    `outputs` are arrays without buffers, which give the forms of the results. If the driver
    refuses to launch `plan`, `make_fallback` gives the entry that replaces this one.
    """

    plan: Plan
    outputs: Sequence[DeviceArray] = attrs.field(converter=_drop_buffers)
    make_fallback: Callable[[LaunchError], "PlanEntry"] | None = None

    @property
    def sources(self) -> set[str]:
        return self.plan.sources


@attrs.define  # It is constructed in half the time of a frozen class.
class Call:
    """One call of a kernel, whatever the interface.

    `inputs` and `outputs` hold the caller's arrays by name; without `outputs`, they are allocated.
    `key` must hold everything that `make_plan` depends on, except the operands' forms.
    """

    in_place_input: ClassVar[str | None] = None
    """The name of an input that is an output's old values, which a kernel updates in place."""

    key: object
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    parameters: Sequence[float]
    device: DeviceLike

    def make_plan(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]) -> PlanEntry:
        """Checks the operands and compiles. `outputs` is empty if the call allocates them."""
        raise NotImplementedError


def execute_call(call: Call) -> list[Any]:
    """Enqueues the call, and returns its outputs. Only a call on host arrays waits."""
    inputs = [*call.inputs.values()]
    if call.device is None and not call.outputs:
        # Device arrays on one device are bound already, and here each microsecond counts.
        for array in inputs:
            if type(array) is not DeviceArray or array.device is not inputs[0].device:
                break
        else:
            key = _make_key(call, inputs, [])
            entry = _get_plan_entry(key, call, inputs, ())
            outputs = [allocate_like(output) for output in entry.outputs]
            _launch_entry(key, entry, inputs + outputs, call.parameters)
            return outputs
    binding = bind_operands(call.inputs, call.outputs, call.device)
    inputs, outputs = binding.inputs, _resolve_aliasing(call, binding) if call.outputs else []
    key = _make_key(call, inputs, outputs)
    entry = _get_plan_entry(key, call, inputs, outputs)
    outputs = outputs or [binding.allocate_output(output) for output in entry.outputs]
    try:
        _launch_entry(key, entry, inputs + outputs, call.parameters)
    finally:
        binding.release_operands()
    if not call.outputs:
        return [binding.export_output(output) for output in outputs]
    for index, array in enumerate(outputs):
        if array is not binding.outputs[index]:
            binding.write_output(index, array)
    return [*call.outputs.values()]


def compile_call(call: Call) -> None:
    """Puts the call's plan into the cache, so that `execute_call` only launches."""
    binding = bind_operands(call.inputs, call.outputs, call.device)
    inputs, outputs = binding.inputs, _resolve_aliasing(call, binding)
    _get_plan_entry(_make_key(call, inputs, outputs), call, inputs, outputs)


def clear_plan_caches() -> None:
    for device in get_live_devices():
        device.plans.clear()


def check_distinct_elements(name: str, output: DeviceArray) -> None:
    if Placement.from_array(output).has_internal_overlap:
        raise ValueError(f"{name}'s strides {output.strides} give several elements one address")


def _resolve_aliasing(call: Call, binding: Binding) -> list[DeviceArray]:
    """The aliasing rule: an output that overlaps an input is written through a temporary."""
    outputs, protected = [*binding.outputs], binding.inputs
    if len(outputs) > 1:
        for (a, first), (b, second) in itertools.combinations(
            zip(call.outputs, outputs, strict=True), 2
        ):
            if first.overlaps(second):
                raise ValueError(f"the outputs {a} and {b} overlap")
    if call.in_place_input in call.inputs:
        named_inputs = zip(call.inputs, protected, strict=True)
        protected = [array for name, array in named_inputs if name != call.in_place_input]
    for index, output in enumerate(outputs):
        if output.buffer is None or any(map(output.overlaps, protected)):
            check_distinct_elements([*call.outputs][index], output)
            outputs[index] = empty_like(output)
    return outputs


def _make_key(call: Call, inputs: list[DeviceArray], outputs: list[DeviceArray]) -> object:
    key = [call.key, len(outputs)]
    for array in inputs + outputs:
        key.append(array.form)
    return tuple(key)


def _get_plan_entry(
    key: object, call: Call, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
) -> PlanEntry:
    plans = inputs[0].device.plans
    try:
        entry: PlanEntry | None = plans.get(key)
    except TypeError:  # An argument that cannot be hashed is invalid, and `make_plan` names it.
        entry = None
    if entry is None:
        for name, output in zip(call.outputs, outputs, strict=True):
            check_distinct_elements(name, output)
        entry = plans.insert(key, call.make_plan(inputs, outputs))
    return entry


def _launch_entry(
    key: object, entry: PlanEntry, operands: list[DeviceArray], parameters: Sequence[float]
) -> None:
    try:
        if entry.plan.schedule.prepare:
            run_with_constants(entry.plan, operands, parameters)
        else:
            entry.plan.run(operands, parameters)
    except LaunchError as error:
        if entry.make_fallback is None:
            raise
        fallback = entry.plan.device.plans.insert(key, entry.make_fallback(error))
        if error.has_written_output:  # An input that is updated in place may be lost.
            raise
        _launch_entry(key, fallback, operands, parameters)
