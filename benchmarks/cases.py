"""The cases of a suite file, each as a tilewright call and its PyTorch and NumPy baselines."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from operator import sub
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
import torch

import tilewright as tw
from algorithms import ConvProblem, Problem
from algorithms.geometry import Geometry
from algorithms.problems.layouts import CHANNELS_FIRST, get_conv_layouts
from benchmarks.template_cases import TemplateCase
from concepts import BackwardData, BackwardWeight, Forward, RowMajor

DIRECTIONS = ("forward", "backward_data", "backward_weight")

type TensorPair = tuple[torch.Tensor, torch.Tensor]
type Baseline = tuple[Callable[[Any, Any], Any], Any, Any]


@attrs.frozen
class GemmCase:
    name: str
    category: str
    m: int
    n: int
    k: int
    layout: str
    batch: tuple[int, ...] = ()

    function = staticmethod(tw.matmul)

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        assert problem.signature
        inputs = problem.signature.tensors[:2]
        layout = "".join("n" if tensor.layout is RowMajor else "t" for tensor in inputs)
        sizes = problem.m, problem.n, problem.k, layout, problem.batch
        return cls(problem.format_text(), "gemm", *sizes)

    @property
    def has_integer_baseline(self) -> bool:
        """Whether `torch._int_mm` takes these sizes on every device."""
        is_aligned = self.n % 8 == 0 and self.k % 8 == 0
        return is_aligned and self.m > 16 and self.layout == "nt" and not self.batch

    @property
    def reduction_length(self) -> int:
        return self.k

    @property
    def call(self) -> partial[Any]:
        return partial(self.function)

    def to_tilewright_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    to_torch_order = to_tilewright_order

    def make_operands(self, make_random: Callable[..., torch.Tensor]) -> TensorPair:
        def make_matrix(rows: int, columns: int, letter: str) -> torch.Tensor:
            if letter == "n":
                return make_random(*self.batch, rows, columns)
            return make_random(*self.batch, columns, rows).mT

        return make_matrix(self.m, self.k, self.layout[0]), make_matrix(
            self.k, self.n, self.layout[1]
        )

    def compute_reference(self, a: torch.Tensor, b: torch.Tensor) -> TensorPair:
        """The result, and the magnitude to which its error bound is proportional."""
        return a @ b, a.abs() @ b.abs()

    def make_baselines(self, a: torch.Tensor, b: torch.Tensor) -> Iterator[Baseline]:
        yield torch.matmul if a.is_floating_point() else torch._int_mm, a, b
        if a.is_cpu and a.dtype in (torch.float32, torch.float64):
            yield np.matmul, a.numpy(), b.numpy()


@attrs.frozen
class ConvCase:
    """Operands have PyTorch's shapes. Their memory is channels-last unless `channels_first`."""

    name: str
    category: str
    direction: str
    batch: int
    channels: int
    filters: int
    groups: int
    geometry: Geometry
    channels_first: bool
    is_transposed: bool = False
    """Whether backward data is called as `conv_transpose`."""

    @classmethod
    def from_problem(cls, problem: ConvProblem) -> Self:
        assert problem.signature
        direction = DIRECTIONS[(Forward, BackwardData, BackwardWeight).index(problem.direction)]
        counts = problem.batch, problem.in_channels, problem.out_channels, problem.groups
        layout, *_ = get_conv_layouts(CHANNELS_FIRST, len(problem.geometry.size))
        channels_first = problem.signature.tensors[0].layout is layout
        name = re.sub(
            r"layout=\S+", "layout=channels_first" * channels_first, problem.format_text()
        )
        return cls(
            " ".join(name.split()), "conv", direction, *counts, problem.geometry, channels_first
        )

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of the input, the weight and the output."""
        return (
            (self.batch, self.channels, *self.geometry.size),
            (self.filters, self.channels // self.groups, *self.geometry.filter),
            (self.batch, self.filters, *self.geometry.output_size),
        )

    @property
    def function(self) -> Any:
        if self.is_transposed:
            return tw.conv_transpose
        return tw.conv if self.direction == "forward" else getattr(tw, f"conv_{self.direction}")

    @property
    def call(self) -> partial[Any]:
        geometry = self.geometry
        image, weight, _ = (
            self.to_tilewright_order(torch.empty(s, device="meta")).shape for s in self.shapes
        )
        shape: dict[str, dict[str, Any]] = {
            "backward_data": {"input_shape": image},
            "backward_weight": {"weight_shape": weight},
        }
        if self.is_transposed:
            parameters = geometry.filter, geometry.stride, geometry.padding, geometry.dilation
            min_size = Geometry.transposed(geometry.output_size, *parameters).size
            shape["backward_data"] = {"output_padding": [*map(sub, geometry.size, min_size)]}
        window = {
            "stride": geometry.stride,
            "padding": geometry.padding,
            "dilation": geometry.dilation,
        }
        grouping = {"groups": self.groups, "channels_last": not self.channels_first}
        return partial(self.function, **grouping, **window, **shape.get(self.direction, {}))

    def to_tilewright_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.channels_first else tensor.movedim(1, -1)

    def to_torch_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.channels_first else tensor.movedim(-1, 1)

    @property
    def reduction_length(self) -> int:
        if self.direction == "backward_weight":
            return self.batch * math.prod(self.geometry.output_size)
        reduced_channels = self.channels if self.direction == "forward" else self.filters
        return reduced_channels // self.groups * math.prod(self.geometry.filter)

    def make_operands(self, make_random: Callable[..., torch.Tensor]) -> TensorPair:
        image, weight, output = self.shapes
        shapes = (image, weight), (output, weight), (image, output)
        a, b = (make_random(*shape) for shape in shapes[DIRECTIONS.index(self.direction)])
        return (a, b) if self.channels_first else (_to_channels_last(a), _to_channels_last(b))

    def compute_reference(self, a: torch.Tensor, b: torch.Tensor) -> TensorPair:
        a, b = a.contiguous(), b.contiguous()
        function = self._make_torch_function(a, torch.Tensor.contiguous)
        return function(a, b), function(a.abs(), b.abs())

    def make_baselines(self, a: torch.Tensor, b: torch.Tensor) -> Iterator[Baseline]:
        yield self._make_torch_function(a, torch.Tensor.contiguous), a.contiguous(), b.contiguous()
        if self.channels_first:
            return
        case = self
        if a.ndim == 3:  # PyTorch has channels-last kernels only from two dimensions up.
            geometry = self.geometry
            geometry_2d = Geometry(
                (1, *geometry.size),
                (1, *geometry.filter),
                (1, *geometry.stride),
                ((0, 0), *geometry.padding),
                (1, *geometry.dilation),
            )
            case, a, b = attrs.evolve(self, geometry=geometry_2d), a.unsqueeze(2), b.unsqueeze(2)
        yield (
            case._make_torch_function(a, _to_channels_last),
            _to_channels_last(a),
            _to_channels_last(b),
        )

    def _make_torch_function(
        self, like: torch.Tensor, convert_format: Callable[[torch.Tensor], torch.Tensor]
    ) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
        geometry = self.geometry
        padding, output_padding = [left for left, _ in geometry.padding], [0] * len(geometry.size)
        settings = geometry.stride, padding, geometry.dilation, False, output_padding, self.groups
        if self.direction == "forward":
            return lambda x, w: torch.convolution(x, w, None, *settings)
        backward = torch.ops.aten.convolution_backward.default
        if self.direction == "backward_data":
            image = convert_format(like.new_empty(self.shapes[0]))
            return lambda dy, w: backward(dy, image, w, None, *settings, (True, False, False))[0]
        weight = convert_format(like.new_empty(self.shapes[1]))
        return lambda x, dy: backward(dy, x, weight, None, *settings, (False, True, False))[1]


type Case = GemmCase | ConvCase | TemplateCase


def read_suite(
    path: Path, on_gpu: bool, channels_first: bool = False
) -> Iterator[GemmCase | ConvCase]:
    for category, entries in json.loads(path.read_bytes()).items():
        for entry in entries:
            if entry["op"] == "gemm":
                sizes = (
                    entry["m"],
                    entry["n"],
                    entry["k"],
                    entry["layout"],
                    tuple(entry.get("batch", ())),
                )
                yield GemmCase(entry["name"], category, *sizes)
                continue
            geometry = Geometry.of(
                entry["size"], entry["filter"], entry["stride"], entry["padding"], entry["dilation"]
            )
            counts = entry["n" if on_gpu else "cpu_n"], entry["c"], entry["k"], entry["groups"]
            for direction in DIRECTIONS:
                name = f"{entry['name']} {direction}"
                yield ConvCase(name, category, direction, *counts, geometry, channels_first)


def _to_channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)
