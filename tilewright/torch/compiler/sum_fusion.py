"""Fusion of a product into the sum that reads it, as in the gradient of a gate or a layer scale."""

from concepts.primitives import ArithMul
from tilewright.ops.reduction import reduce
from tilewright.ops.statistics import sum_products
from tilewright.torch.compiler.builder import Builder
from tilewright.torch.compiler.ir import Step, find_only_reader, find_readers, get_view_key
from tilewright.torch.compiler.lowerings.training import allocate_reduced


def fuse_summed_products(builder: Builder, steps: list[Step]) -> list[Step]:
    """It must precede the fusion of pointwise steps, which would hide the product."""
    readers, fused = find_readers(steps), set[Step]()
    for step in steps:
        if not (step.is_pointwise and type(step.epilogue) is ArithMul):
            continue
        reader = find_only_reader(step, readers)
        if (
            reader
            and reader.function is reduce
            and reader.settings["operation"] == "sum"
            and reader.settings.get("keepdims")
            and get_view_key(reader.inputs[0]) == get_view_key(step.outputs[0])
        ):
            (x, y), axes = step.inputs, reader.settings["axis"]
            kept = tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))
            reader.function, reader.settings = sum_products, {"axis": axes}
            reader.tensors, reader.origins = {"x": x, "y": y}, step.origins + reader.origins
            reader.outputs = [reader.outputs[0][kept], allocate_reduced(builder, x, axes)]
            fused.add(step)
    return [step for step in steps if step not in fused]
