"""Fusion of pointwise steps: with each other, into epilogues and into input operations."""

from collections.abc import Callable

import attrs

from concepts import Node
from tilewright.ops.gemm import matmul
from tilewright.ops.normalization import softmax
from tilewright.ops.reduction import reduce
from tilewright.torch.compiler.ir import (
    OperandTable,
    Step,
    Storage,
    Value,
    covers_storage,
    find_only_reader,
    find_readers,
    get_view_key,
    is_pointwise_convolution,
    reindex_values,
)

_MAX_AUXILIARIES = 8
_MAX_STAGES = 64


def remove_dead_steps(steps: list[Step]) -> list[Step]:
    live_storages, live_steps = set[Storage](), []
    for step in reversed(steps):
        if any(x.buffer.is_output or x.buffer in live_storages for x in step.outputs):
            live_steps.append(step)
            live_storages.update(value.buffer for value in step.inputs)
    return live_steps[::-1]


def fuse_pointwise_steps(steps: list[Step]) -> list[Step]:
    """An epilogue is preferred to an input operation, which may be computed more than once."""
    return _merge_steps(_merge_steps(steps, _merge_epilogues), _absorb_as_input_operation)


def _merge_steps(steps: list[Step], merge: Callable[[Step, Step, Value], bool]) -> list[Step]:
    """Merges each step into its only reader, if `merge(step, reader, read value)` can.

    Going backward, the branches of a pointwise graph meet in one step before their common
    source is visited. A merged step runs at the reader's position.
    """
    readers, merged = find_readers(steps), set[Step]()
    for step in reversed(steps):
        reader = find_only_reader(step, readers)
        if reader is None or len(step.outputs) > 1 or _is_narrowing_cast(step):
            continue
        read, *others = (x for x in reader.inputs if x.buffer is step.outputs[0].buffer)
        is_aligned = all(get_view_key(other) == get_view_key(read) for other in others)
        if is_aligned and covers_storage(read) and merge(step, reader, read):
            merged.add(step)
            reader.origins = step.origins + reader.origins
            for storage in {value.buffer for value in step.inputs}:
                readers[storage] = [*{reader, *readers[storage]} - {step}]
    return [step for step in steps if step not in merged]


def _merge_epilogues(step: Step, reader: Step, read: Value) -> bool:
    if (
        len(step.inputs) + len(reader.auxiliaries) > _MAX_AUXILIARIES
        or len(step.epilogue.stages + reader.epilogue.stages) > _MAX_STAGES
    ):
        return False
    if not step.is_pointwise:
        return reader.is_pointwise and _absorb_as_epilogue(step, reader, read)
    is_main_input = any(value.buffer is read.buffer for value in reader.tensors.values())
    return (reader.is_pointwise or not is_main_input) and _inline_operand(step, reader, read)


def _is_narrowing_cast(step: Step) -> bool:
    """A program may round on purpose, as in `x.half().float()`, and fusion would skip that."""
    source, result = step.inputs[0].data_type, step.outputs[0].data_type
    is_cast = not {"_to_copy", "copy"}.isdisjoint(step.origins)
    return is_cast and source is not result and result.size <= source.size


def _apply_epilogue(step: Step, operands: list[Node]) -> Node:
    return step.epilogue(*operands[: step.epilogue.arity + 1])


def _absorb_as_epilogue(step: Step, reader: Step, read: Value) -> bool:
    """The pointwise `reader` becomes `step`, with its own operation appended to the epilogue."""
    written = step.outputs[0]
    if (moved := reindex_values((*reader.inputs, *reader.outputs), read, written)) is None:
        return False
    table = OperandTable(written)
    result = _apply_epilogue(step, [*map(table.get_node, (written, *step.auxiliaries))])
    operands = [result if x.buffer is written.buffer else table.get_node(x) for x in moved[:-1]]
    result = _apply_epilogue(reader, operands)
    for field in attrs.fields(Step):
        if field.name != "origins":
            setattr(reader, field.name, getattr(step, field.name))
    reader.outputs = moved[-1:]
    table.set_epilogue(reader, result)
    return True


def _inline_operand(step: Step, reader: Step, read: Value) -> bool:
    """The reader's epilogue computes the pointwise `step` in place of loading its result."""
    if (sources := reindex_values(step.inputs, step.outputs[0], read)) is None:
        return False
    operands = reader.inputs if reader.is_pointwise else [reader.outputs[0], *reader.auxiliaries]
    table = OperandTable(sources[0] if operands[0].buffer is read.buffer else operands[0])
    inlined = _apply_epilogue(step, [*map(table.get_node, sources)])
    nodes = [inlined if x.buffer is read.buffer else table.get_node(x) for x in operands]
    table.set_epilogue(reader, _apply_epilogue(reader, nodes))
    return True


def _absorb_as_input_operation(step: Step, reader: Step, read: Value) -> bool:
    """A product may load an element several times, so it takes only cheap operations."""
    name, first = next(iter(reader.tensors.items()))
    is_product = reader.function is matmul or is_pointwise_convolution(reader)
    if (
        not (
            reader.function in (reduce, softmax) or (is_product and not step.epilogue.needs_floats)
        )
        or not step.is_pointwise
        or [value for value in reader.inputs if value.buffer is read.buffer] != [first]
        or reader.input_operation
        or step.auxiliaries
        or not step.has_epilogue
        or step.inputs[0].data_type is not read.data_type
        or (sources := reindex_values(step.inputs, step.outputs[0], read)) is None
    ):
        return False
    reader.tensors = reader.tensors | {name: sources[0]}
    reader.input_operation = step.epilogue
    return True
