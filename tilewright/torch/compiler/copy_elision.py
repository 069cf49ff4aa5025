"""Elides a copy by placing its source inside its destination, as for a part of a concatenation.

Fusion already does so where the copy is the source's only reader. This pass serves the others,
such as a U-Net's skip connections, and runs last because it leaves strided views behind.
"""

from collections.abc import Sequence

from tilewright.torch.compiler.ir import Step, Value, covers_storage, reindex_values

_MIN_CONTIGUOUS_BYTES = 64
"""With shorter runs, each reader of the source would load cache lines that it uses only in part."""


def elide_copies(steps: list[Step]) -> list[Step]:
    kept = [*steps]
    for copy in steps:
        if copy.is_copy and _can_move_source(copy):
            others = [step for step in kept if step is not copy]
            if _move_storage(others, copy.inputs[0], copy.outputs[0]):
                kept = others
    return kept


def _can_move_source(copy: Step) -> bool:
    source, destination = copy.inputs[0], copy.outputs[0]
    storage = source.buffer
    if storage.is_input or storage.is_output or storage.constant or not covers_storage(source):
        return False
    axes = zip(source.shape, source.strides, destination.strides, strict=True)
    run_length = max((extent for extent, a, b in axes if a == b == 1), default=0)
    return run_length * source.data_type.size >= _MIN_CONTIGUOUS_BYTES


def _move_storage(steps: Sequence[Step], source: Value, destination: Value) -> bool:
    """Replaces each view of the storage of `source`, if every one has an equivalent."""
    moved: dict[Value, Value] = {}
    for step in steps:
        for value in (*step.inputs, *step.outputs):
            if value.buffer is source.buffer:
                views = covers_storage(value) and reindex_values([destination], source, value)
                if not views:
                    return False
                moved[value] = views[0]
    for step in steps:
        step.tensors = {name: moved.get(x, x) for name, x in step.tensors.items()}
        step.auxiliaries = [moved.get(x, x) for x in step.auxiliaries]
        step.outputs = [moved.get(x, x) for x in step.outputs]
    return True
