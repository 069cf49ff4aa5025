"""Test cases for the array functions: operands, guarded outputs and float64 references."""

import math

import attrs
import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import tilewright as tw
from algorithms import ContractionFamily, Reference, build, instances
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX512, GENERIC_GPU, NEON
from algorithms.runtime.numpy_types import NUMPY_TYPES, get_data_type
from concepts import BF8, BF16, FP8, FP16, FP32, FP64, I8, I32, U8, Add, Relu, chain
from reflect import families
from tilewright import oracle
from tilewright.accuracy import check_accuracy

GUARD_VALUE = 77
TYPE_PAIRS = [
    *[(FP16, FP16)] * 3,
    *[(FP32, FP32)] * 2,
    (BF16, BF16),
    (FP64, FP64),
    (FP16, FP32),
    (FP32, BF16),
    (I8, I32),
    (U8, I32),
    (I8, FP32),
    (FP8, FP16),
    (BF8, BF8),
]


@attrs.frozen
class OperandLayout:
    """The axis order of an operand in memory, and the padding `before` and `after` each row."""

    order: tuple
    before: int = 0
    after: int = 0

    def embed(self, values):
        """Return a device view of `values` and its backing array, padded with `GUARD_VALUE`."""
        *outer, row_length = (values.shape[axis] for axis in self.order)
        backing = np.full(
            (outer[0] + 2, *outer[1:], self.before + row_length + self.after), GUARD_VALUE
        )
        backing = backing.astype(values.dtype)
        backing[self.get_view_index(values.ndim, row_length)] = values.transpose(self.order)
        on_device = tw.to_device(backing)
        view = on_device[self.get_view_index(values.ndim, row_length)].transpose(
            np.argsort(self.order).tolist()
        )
        return view, on_device

    def get_view_index(self, ndim, row_length):
        return (
            slice(1, -1),
            *[slice(None)] * (ndim - 2),
            slice(self.before, self.before + row_length),
        )


@attrs.frozen
class KernelTestCase:
    """One call of `function`. `reference(a, b)` is the float64 result without the epilogue."""

    function: object
    reference: object = attrs.field(repr=False)
    shapes: tuple
    layouts: tuple
    types: tuple
    keywords: dict
    reduction_length: int
    fused: bool = False
    integer_valued: bool = True

    def make_operands(self):
        rng, data_type = np.random.default_rng(0), self.types[0]
        if self.integer_valued or data_type.is_integer:
            low = 0 if data_type is U8 else -2
            values = (rng.integers(low, 3, shape) for shape in self.shapes[:2])
        else:
            values = (rng.standard_normal(shape) for shape in self.shapes[:2])
        return [value.astype(NUMPY_TYPES[data_type]) for value in values]

    def make_arguments(self):
        """Return the operands, the keywords with a poisoned `out`, and `out`'s backing array."""
        dtype = NUMPY_TYPES[self.types[1]]
        poisoned = np.full(self.shapes[2], -99 if self.types[1].is_integer else np.nan).astype(
            dtype
        )
        arrays = [
            layout.embed(v)
            for layout, v in zip(self.layouts, (*self.make_operands(), poisoned), strict=True)
        ]
        keywords = self.keywords | {"out": arrays[2][0]}
        if self.fused:
            keywords["epilogue"] = BIAS_RELU, tw.to_device(self.make_bias().astype(dtype))
        return [view for view, _ in arrays[:2]], keywords, arrays[2][1]

    def make_bias(self):
        return np.random.default_rng(1).integers(-3, 4, (1, *self.shapes[2][1:]))

    def get_problem(self):
        arguments, keywords, _ = self.make_arguments()
        return self.function.get_problem(*arguments, **keywords)

    def check(self, kernel=None):
        arguments, keywords, backing = self.make_arguments()
        result = self.function(*arguments, **keywords, kernel=kernel).numpy()
        name = kernel and kernel.instance_string()
        host_backing = backing.numpy()
        guard = np.array(GUARD_VALUE).astype(host_backing.dtype)
        layout = self.layouts[2]
        host_backing[layout.get_view_index(host_backing.ndim, result.shape[layout.order[-1]])] = (
            guard
        )
        assert (host_backing == guard).all(), f"{name} wrote outside its output"

        a, b = (operand.astype(np.float64) for operand in self.make_operands())
        expected, magnitude = self.reference(a, b), self.reference(abs(a), abs(b))
        if self.fused:
            expected = np.maximum(expected + self.make_bias(), 0)
            magnitude = magnitude + abs(self.make_bias())
        if self.integer_valued:
            rounded = expected.astype(result.dtype).astype(np.float64)
            np.testing.assert_array_equal(result.astype(np.float64), rounded, err_msg=str(name))
        verdict = check_accuracy(
            result.astype(np.float64),
            expected,
            magnitude,
            depth=self.reduction_length,
            data_type=get_data_type(result.dtype),
            accumulation={FP64: FP64, I8: I32, U8: I32}.get(self.types[0], FP32),
        )
        assert verdict, (name, verdict.objections)


BIAS_RELU = chain(Add(), Relu())


def find_supporting_kernels(problem, other_targets=(GENERIC_GPU, AVX512, NEON)):
    """Return the predefined instances and all targets' candidates that support `problem`."""
    kernels = [build(problem.signature, Reference()).Instance, *instances(problem.signature)]
    for family in families(ContractionFamily):
        for target in resolve(), *other_targets:
            kernels += family.candidates(problem, target)
            kernels += family.tuning_candidates(problem, target)
    return [kernel for kernel in dict.fromkeys(kernels) if kernel.supports(problem)]


def row_margins():
    return st.sampled_from([(0, 0), (0, 0), (0, 0), (0, 8), (8, 0), (1, 0), (0, 3), (2, 2)])


def case_options():
    return st.fixed_dictionaries(
        {
            "types": st.sampled_from(TYPE_PAIRS),
            "fused": st.booleans(),
            "integer_valued": st.booleans(),
        }
    )


def make_matmul_case(m, n, k, layouts, batches=((), ()), split_k=None, **fields):
    batch = np.broadcast_shapes(*batches)
    shapes = (*batches[0], m, k), (*batches[1], k, n), (*batch, m, n)
    keywords = {"split_k": split_k}
    return KernelTestCase(
        tw.matmul, np.matmul, shapes, layouts, keywords=keywords, reduction_length=k, **fields
    )


@st.composite
def matmul_cases(draw):
    sizes = st.sampled_from([1, 2, 3, 8, 17, 24, 58, 64, 72, 131, 264, 300])
    m, n, k = draw(st.lists(sizes, min_size=3, max_size=3, unique=True))
    batches = draw(st.sampled_from([((), ())] * 3 + [((3,), (3,)), ((2,), ()), ((2, 1), (3,))]))
    layouts = []
    for rank in len(batches[0]), len(batches[1]), len(np.broadcast_shapes(*batches)):
        matrix = draw(st.permutations([rank, rank + 1]))
        layouts.append(OperandLayout((*range(rank), *matrix), *draw(row_margins())))
    split_k = draw(st.sampled_from([None, None, 1, 2, 5, 1000]))
    return make_matmul_case(m, n, k, tuple(layouts), batches, split_k, **draw(case_options()))


def make_conv_case(direction, batch, groups, c, k, geometry, layouts, split_k=None, **fields):
    """`c` and `k` are the input and output channels per group."""
    x = batch, groups * c, *geometry.size
    w = groups * k, c, *geometry.filter
    y = batch, groups * k, *geometry.output_size
    tap_count = math.prod(geometry.filter)
    keywords = {"stride": geometry.stride, "padding": geometry.padding, "groups": groups}
    shapes, reduction_length, extra = {
        "conv": ((x, w, y), c * tap_count, {}),
        "conv_backward_data": ((y, w, x), k * tap_count, {"input_shape": x}),
        "conv_backward_weight": (
            (x, y, w),
            math.prod(y) // y[1],
            {"weight_shape": w, "split_k": split_k},
        ),
    }[direction]
    return KernelTestCase(
        getattr(tw, direction),
        lambda a, b: getattr(oracle, direction)(a, b, geometry, groups),
        shapes,
        layouts,
        keywords=keywords | extra | {"dilation": geometry.dilation},
        reduction_length=reduction_length,
        **fields,
    )


def get_channels_last_order(rank):
    return 0, *range(2, rank + 2), 1


@st.composite
def conv_cases(draw, direction):
    rank = draw(st.sampled_from([2, 2, 1, 3]))

    def draw_per_axis(*values):
        return draw(st.tuples(*[st.sampled_from(values)] * rank))

    sizes = st.sampled_from([9, 4, 5, 11, 1] if rank == 3 else [17, 9, 12, 30, 5, 1])
    size = draw(st.lists(sizes, min_size=rank, max_size=rank, unique=True))
    padding = tuple(zip(draw_per_axis(1, 0, 2), draw_per_axis(1, 0, 3), strict=True))
    filter, stride, dilation = (
        draw_per_axis(3, 1, 2, 4),
        draw_per_axis(1, 1, 2, 3),
        draw_per_axis(1, 1, 2),
    )
    axes = zip(size, padding, filter, dilation, strict=True)
    assume(all(extent + sum(pad) > dilate * (taps - 1) for extent, pad, taps, dilate in axes))
    geometry = Geometry.of(size, filter, stride, padding, dilation)
    channels = [(1, 16, 24), (24, 1, 1), (1, 3, 16), (6, 4, 4), (1, 72, 58), (10, 1, 2), (2, 8, 40)]
    channels += [(13, 1, 1), (1, 1, 8), (2, 24, 3), (3, 5, 7), (1, 64, 32), (4, 2, 1)]
    orders = st.sampled_from([get_channels_last_order(rank)] * 3 + [tuple(range(rank + 2))])
    return make_conv_case(
        direction,
        draw(st.sampled_from([2, 1, 3])),
        *draw(st.sampled_from(channels)),
        geometry,
        tuple(OperandLayout(draw(orders), *draw(row_margins())) for _ in range(3)),
        draw(st.sampled_from([None, None, 1, 3, 10000])),
        **draw(case_options()),
    )
