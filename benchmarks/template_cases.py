"""The cases of `benchmarks.templates`: each built-in template's function beside PyTorch's."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import attrs
import torch
import torch.nn.functional as F

import tilewright as tw
from concepts import Add, make_operation

type Shape = tuple[int, ...]
type Tensors = tuple[torch.Tensor, ...]

_MIN_TERM_COUNT = 64


@attrs.frozen
class TemplateCase:
    """Both functions take operands of these shapes. `term_count` is the length of one sum."""

    function_name: str
    description: str
    ours: Callable[..., Any]
    peer: Callable[..., torch.Tensor]
    shapes: Sequence[Shape]
    term_count: int = 1
    is_channels_last: bool = False

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.shapes[0]))
        parts = self.function_name, shape, self.description, "NHWC" * self.is_channels_last
        return " ".join(filter(None, parts))

    @property
    def function(self) -> Any:
        return getattr(tw, self.function_name)

    @property
    def call(self) -> partial[Any]:
        return partial(self.ours)  # It merges with a partial that it wraps.

    @property
    def reduction_length(self) -> int:
        return max(self.term_count, _MIN_TERM_COUNT)

    def to_tilewright_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    to_torch_order = to_tilewright_order

    def make_operands(self, make_random: Callable[..., torch.Tensor]) -> Tensors:
        operands = (make_random(*shape) for shape in self.shapes)
        if not self.is_channels_last:
            return tuple(operands)
        return tuple(
            x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in operands
        )

    def compute_reference(self, *operands: torch.Tensor) -> Tensors:
        """The result and its magnitude. As in the tuner, errors are relative to the maximum."""
        expected = self.peer(*operands)
        return expected, expected.abs().max().expand(expected.shape)

    def make_baselines(self, *operands: torch.Tensor) -> Iterator[tuple[Any, ...]]:
        yield self.peer, *operands


def make_norm_cases(shape: Shape) -> Iterator[TemplateCase]:
    row = shape[-1:]
    yield TemplateCase(
        "layer_norm",
        "",
        tw.layer_norm,
        lambda x, weight, bias: F.layer_norm(x, row, weight, bias),
        (shape, row, row),
        shape[-1],
    )
    yield TemplateCase(
        "rms_norm",
        "",
        tw.rms_norm,
        lambda x, weight: F.rms_norm(x, row, weight, 1e-5),
        (shape, row),
        shape[-1],
    )


def make_softmax_case(shape: Shape, axis: int) -> TemplateCase:
    ours, peer = partial(tw.softmax, axis=axis), partial(torch.softmax, dim=axis)
    return TemplateCase("softmax", f"axis {axis}", ours, peer, [shape], shape[axis])


def make_reduce_case(shape: Shape, operation: Any, *axes: int) -> TemplateCase:
    function: Any = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[operation]
    return TemplateCase(
        "reduce",
        f"{operation} {','.join(map(str, axes))}",
        partial(tw.reduce, operation=operation, axis=axes),
        partial(function, dim=axes),
        [shape],
        math.prod(shape[axis] for axis in axes),
    )


def make_pool_case(name: str, shape: Shape, size: int, stride: int, padding: int) -> TemplateCase:
    rank, keywords = len(shape) - 2, {"stride": stride, "padding": padding}
    return TemplateCase(
        name,
        f"{size}/{stride}",
        partial(getattr(tw, name), size=size, **keywords),
        partial(getattr(F, f"{name}{rank}d"), kernel_size=size, **keywords),
        [shape],
        size**rank,
    )


def make_elementwise_case(description: str, *shapes: Shape) -> TemplateCase:
    operations: dict[str, tuple[Any, Callable[..., torch.Tensor]]] = {
        "add": (Add(), torch.add),
        "relu": ("relu", torch.relu),
        "gelu": ("gelu", F.gelu),
        "addcmul": (make_operation(lambda x, y, z: x + y * z), torch.addcmul),
    }
    operation, peer = operations[description]
    description += " broadcast" * (len(set(shapes)) > 1)
    return TemplateCase(
        "elementwise", description, partial(tw.elementwise, operation), peer, shapes
    )


def _in_both_formats(case: TemplateCase) -> Iterator[TemplateCase]:
    yield case
    yield attrs.evolve(case, is_channels_last=True)


def enumerate_cases(scale: int) -> Iterator[TemplateCase]:
    """`scale` multiplies the batch of the large cases. Each peer is one eager operator."""
    for shape in (128, 768), (4096 * scale, 4096), (100352 * scale, 96):
        yield from make_norm_cases(shape)
    yield make_softmax_case((64, 1000), -1)
    yield make_softmax_case((32 * scale, 12, 197, 197), -1)
    yield make_softmax_case((4096 * scale, 4096), -1)
    yield make_softmax_case((256 * scale, 50257), -1)
    yield from _in_both_formats(make_softmax_case((8 * scale, 21, 256, 256), 1))
    yield make_reduce_case((128, 768), "sum", 1)
    yield make_reduce_case((4096 * scale, 4096), "sum", 0, 1)
    yield make_reduce_case((4096 * scale, 4096), "sum", 0)
    yield make_reduce_case((4096 * scale, 4096), "max", 1)
    yield from _in_both_formats(make_reduce_case((64 * scale, 64, 56, 56), "mean", 0, 2, 3))
    yield from _in_both_formats(make_reduce_case((8, 2048, 7, 7), "mean", 2, 3))
    yield from _in_both_formats(make_pool_case("max_pool", (1, 64, 56, 56), 2, 2, 0))
    yield from _in_both_formats(make_pool_case("max_pool", (16 * scale, 64, 112, 112), 3, 2, 1))
    yield from _in_both_formats(make_pool_case("avg_pool", (1, 192, 35, 35), 3, 1, 1))
    yield from _in_both_formats(make_pool_case("avg_pool", (32 * scale, 128, 56, 56), 2, 2, 0))
    yield make_elementwise_case("add", (128, 768), (128, 768))
    yield make_elementwise_case("add", (4096 * scale, 4096), (4096 * scale, 4096))
    yield make_elementwise_case("gelu", (4096 * scale, 3072))
    images, channels = (64 * scale, 64, 56, 56), (64, 1, 1)
    yield from _in_both_formats(make_elementwise_case("addcmul", images, images, channels))


def enumerate_held_out_cases(scale: int) -> Iterator[TemplateCase]:
    """Shapes on which no kernel and no cost coefficient was tuned."""
    for shape in (50, 1280), (9000 * scale, 1001), (600 * scale, 12288), (200000 * scale, 40):
        yield from make_norm_cases(shape)
    yield make_softmax_case((500000 * scale, 10), -1)
    yield make_softmax_case((8, 128256), -1)
    yield make_softmax_case((16 * scale, 8, 77, 1024), -1)
    yield make_softmax_case((1500, 5000 * scale), 0)
    yield make_reduce_case((3000000 * scale, 3), "sum", 0)
    yield make_reduce_case((300000 * scale, 50), "mean", 1)
    yield make_reduce_case((40 * scale, 300, 1000), "max", 1)
    yield from _in_both_formats(make_reduce_case((200 * scale, 320, 14, 14), "sum", 0, 2, 3))
    yield from _in_both_formats(make_pool_case("max_pool", (32 * scale, 256, 13, 13), 5, 1, 2))
    yield from _in_both_formats(make_pool_case("avg_pool", (64 * scale, 768, 17, 17), 5, 3, 0))
    yield make_pool_case("max_pool", (8 * scale, 32, 40000), 4, 4, 0)
    yield make_pool_case("avg_pool", (2 * scale, 32, 40, 60, 60), 3, 2, 1)
    yield make_elementwise_case("relu", (10000019 * scale,))
    yield make_elementwise_case("add", (3000 * scale, 1), (3001,))
    yield from _in_both_formats(make_elementwise_case("add", (200 * scale, 960, 7, 7), (960, 1, 1)))
