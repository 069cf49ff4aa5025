"""Depth-first fusion: inverted-residual blocks and MLPs as one step each."""

from typing import Any

import attrs

from tilewright.ops.convolution import conv
from tilewright.ops.depth_first import expand_depthwise, inverted_residual, mlp
from tilewright.ops.gemm import matmul
from tilewright.ops.reduction import reduce
from tilewright.torch.compiler.ir import (
    Step,
    Storage,
    Value,
    find_only_reader,
    find_readers,
    get_view_key,
    is_pointwise_convolution,
)
from tilewright.torch.compiler.planning import estimate_seconds, is_supported

type _Readers = dict[Storage, list[Step]]


def fuse_depth_first(steps: list[Step]) -> list[Step]:
    readers, replacements = find_readers(steps), dict[Step, Step | None]()
    writers = {value.buffer: step for step in steps for value in step.outputs}
    for step in steps:
        if step in replacements:
            continue
        producer = writers.get(step.inputs[0].buffer)
        if producer in replacements or (producer and _find_consumer(producer, readers) is not step):
            producer = None
        match = _match_block(producer, step, readers) or _match_mlp(producer, step)
        if match and _is_faster_fused(match):
            match.fused.origins = [name for member in match.members for name in member.origins]
            replacements |= dict.fromkeys(match.members) | {match.position: match.fused}
    return [kept for step in steps if (kept := replacements.get(step, step))]


@attrs.frozen
class _Match:
    """`fused` replaces `members`, and runs where `position` did."""

    fused: Step
    members: list[Step]
    position: Step


def _is_faster_fused(match: _Match) -> bool:
    """Fusion can lose only by packing the weights in each call, which spares most estimates."""
    _, *weights = match.fused.tensors.values()
    return is_supported(match.fused) and (
        all(weight.buffer.constant for weight in weights)
        or estimate_seconds(match.fused) < sum(map(estimate_seconds, match.members))
    )


def _reads_output(reader: Step, step: Step) -> bool:
    """Whether `reader` takes the step's output, as it is, for its first tensor and no other."""
    first, *others = reader.inputs
    written = step.outputs[0]
    return (
        get_view_key(first) == get_view_key(written)
        and all(other.buffer is not written.buffer for other in others)
        and not reader.input_operation
    )


def _find_consumer(step: Step, readers: _Readers) -> Step | None:
    """The step's only reader, if the step's epilogue is an activation."""
    reader = find_only_reader(step, readers)
    is_plain = not (step.auxiliaries or step.input_operation)
    return reader if reader and is_plain and _reads_output(reader, step) else None


def _is_depthwise(step: Step) -> bool:
    if step.function is not conv or step.outputs[0].ndim != 4 or step.input_operation:
        return False
    channel_counts = {step.settings["groups"], step.inputs[0].shape[1], step.outputs[0].shape[1]}
    return len(channel_counts) == 1 and max(step.settings["dilation"]) == 1


def _match_block(producer: Step | None, depthwise: Step, readers: _Readers) -> _Match | None:
    if not _is_depthwise(depthwise) or depthwise.auxiliaries:
        return None
    expand, project = (
        step if step and is_pointwise_convolution(step) else None
        for step in (producer, _find_consumer(depthwise, readers))
    )
    layers = {"expand": expand, "depthwise": depthwise, "project": project}
    members = [step for step in layers.values() if step]
    tensors: dict[str, Value] = {"x": members[0].tensors["x"]}
    settings: dict[str, Any] = {name: depthwise.settings[name] for name in ("stride", "padding")}
    for name, step in layers.items():
        if step is None:
            settings[f"{name}_weight"] = None
            continue
        tensors[f"{name}_weight"] = step.tensors["w"]
        if "bias" in step.tensors:
            tensors[f"{name}_bias"] = step.tensors["bias"]
        if step is not project:
            settings[f"{name}_activation"] = step.epilogue
    fused = Step(
        function=inverted_residual,
        tensors=tensors,
        settings=settings,
        outputs=[*members[-1].outputs],
        origins=[],
    )
    if project:
        fused.epilogue, fused.auxiliaries = project.epilogue, project.auxiliaries
        return _Match(fused, members, project)
    if mean := _find_spatial_mean(depthwise, readers):
        (output,) = mean.outputs
        del settings["project_weight"]
        fused.function = expand_depthwise
        fused.outputs.append(output.view(output.shape[:2], output.strides[:2]))
        members.append(mean)
    return _Match(fused, members, depthwise) if len(members) > 1 else None


def _find_spatial_mean(step: Step, readers: _Readers) -> Step | None:
    """The pooling of a squeeze-and-excitation."""
    for reader in readers.get(step.outputs[0].buffer, ()):
        if (
            reader.function is reduce
            and (reader.settings["operation"], reader.settings["axis"]) == ("mean", (2, 3))
            and not reader.has_epilogue
            and reader.outputs[0].data_type is step.inputs[0].data_type
            and _reads_output(reader, step)
        ):
            return reader
    return None


def _match_mlp(first: Step | None, second: Step) -> _Match | None:
    if not first or not all(map(_is_linear_layer, (first, second))):
        return None
    tensors = {"x": first.tensors["a"]}
    for index, step in enumerate((first, second), 1):
        tensors[f"w{index}"] = step.tensors["b"]
        if "bias" in step.tensors:
            tensors[f"b{index}"] = step.tensors["bias"]
    fused = attrs.evolve(
        second, function=mlp, tensors=tensors, settings={"activation": first.epilogue}
    )
    return _Match(fused, [first, second], second)


def _is_linear_layer(step: Step) -> bool:
    if step.function is not matmul or step.tensors["b"].ndim != 2:
        return False
    return "bias" not in step.tensors or step.tensors["bias"].shape == step.outputs[0].shape[-1:]
