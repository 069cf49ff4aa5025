"""The contraction IR, which expresses every operation as a batch of GEMMs over affine views.

The four dimensions are g (the batch of GEMMs), m, n and k. Each is a list of axes, flattened. A
view maps the axes to an address by an affine function, and its windows define the padding.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Literal, Self

import attrs

from algorithms.placement import round_up
from concepts import DataType, ElementwiseOperation, PassThrough

type Dimension = Literal["g", "m", "n", "k"]
DIMENSIONS: tuple[Dimension, ...] = ("g", "m", "n", "k")


def _propagate_binary(operation: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def apply(left: int, right: int) -> int:
        return DynamicInt(operation(left, right)) if isinstance(right, int) else NotImplemented

    return apply


def _propagate_unary(operation: Callable[[int], int]) -> Callable[[int], int]:
    return lambda operand: DynamicInt(operation(operand))


class DynamicInt(int):
    """An integer that reaches the kernel as an argument, as does the result of arithmetic on it.

    Plain integers are compile-time constants. Batch and image sizes are dynamic, so new ones need
    no new build. `int(value)` makes a constant; printing a dynamic value in a template is an error.
    """

    __add__ = __radd__ = _propagate_binary(int.__add__)
    __mul__ = __rmul__ = _propagate_binary(int.__mul__)
    __sub__ = _propagate_binary(int.__sub__)
    __rsub__ = _propagate_binary(int.__rsub__)
    __floordiv__ = _propagate_binary(int.__floordiv__)
    __rfloordiv__ = _propagate_binary(int.__rfloordiv__)
    __mod__ = _propagate_binary(int.__mod__)
    __rmod__ = _propagate_binary(int.__rmod__)
    __lshift__ = _propagate_binary(int.__lshift__)
    __rshift__ = _propagate_binary(int.__rshift__)
    __neg__ = _propagate_unary(int.__neg__)
    __abs__ = _propagate_unary(int.__abs__)


class AxisKind(Enum):
    """What an axis indexes. A fused axis has the kind of its fastest part."""

    GROUP = auto()
    BATCH = auto()
    PIXEL = auto()  # a spatial axis of an image
    TAP = auto()  # a spatial axis of a filter
    CHANNEL = auto()
    PHASE = auto()  # an input position modulo the stride, in backward data
    INDEX = auto()  # anything else, such as a matrix's rows


@attrs.frozen
class Axis:
    """`name` identifies the axis in views and in generated code. Only `kind` carries meaning."""

    name: str
    extent: int
    kind: AxisKind = AxisKind.INDEX

    def with_extent(self, extent: int) -> "Axis":
        return Axis(self.name, extent, self.kind)


@attrs.frozen
class Affine:
    """`start` plus each axis's index times its step."""

    start: int
    steps: Mapping[str, int]

    def get_step(self, axis: Axis) -> int:
        return self.steps.get(axis.name, 0)


@attrs.frozen
class Window(Affine):
    """A coordinate. Where it falls outside [0, limit), the view holds padding.

    A tail is the window that `Contraction.pad_dimension` puts on an axis.
    """

    limit: int
    is_tail: bool = False


@attrs.frozen
class Limb:
    """The bits `(value >> shift) & mask` of an integer. The top limb's mask is -1."""

    shift: int
    mask: int


@attrs.frozen(kw_only=True)
class Summation:
    """The limits within which a reduction of `term_count` terms meets the documented error bound.

    A floating-point term may pass through `max_chain_length` additions, split-K's included. One
    partition accumulates `max_part_terms` integers exactly. An integer total that `is_multiword`
    can overflow the accumulator, so only the split-K reduction forms it, unless it `may_wrap`.
    """

    term_count: int = 0
    max_chain_length: int = sys.maxsize
    max_part_terms: int = sys.maxsize
    is_multiword: bool = False
    may_wrap: bool = False


@attrs.frozen(kw_only=True)
class View:
    """One operand. `slot` is its index among a schedule's buffers; `alignment` is in bytes.

    `role` is the problem's name for the operand, such as "weight". It survives transposition.
    All memory from an element up to the address `last` may be read. With a `limb`, only that part
    of each value, after the operation, is multiplied. `is_constant` is whether the role is among
    the problem's `constants`.
    """

    slot: int
    role: str = "workspace"
    data_type: type[DataType]
    address: Affine
    alignment: int
    last: int = 0
    windows: tuple[Window, ...] = ()
    operation: type[ElementwiseOperation] = PassThrough
    first_parameter: int = 0
    limb: Limb | None = None
    is_constant: bool = False


# Compared by identity, because a DynamicInt number equals a plain one but generates other code.
@attrs.frozen(kw_only=True, eq=False)
class Contraction:
    """e[g, m, n] = operation(sum over k of a[g, m, k] · b[g, k, n], *ds[g, m, n]).

    Each of several split-K `parts` reduces its range of k, and e's address has a step named "part".
    `has_fp64` is whether the epilogue may run in FP64 when no operand has that type. With
    `has_masked_result`, stores go through the split-K reduction, which honours e's windows.
    `inlines_transcendentals` replaces the runtime's fp32 `exp` and the like, as suits a CPU.
    """

    g: tuple[Axis, ...]
    m: tuple[Axis, ...]
    n: tuple[Axis, ...]
    k: tuple[Axis, ...]
    a: View
    b: View
    ds: tuple[View, ...]
    e: View
    accumulation: type[DataType]
    parts: int = 1
    summation: Summation = Summation()
    has_fp64: bool = True
    inlines_transcendentals: bool = False
    has_masked_result: bool = False

    @property
    def views(self) -> tuple[View, ...]:
        return (self.a, self.b, *self.ds, self.e)

    def get_axes(self, dimension: Dimension) -> tuple[Axis, ...]:
        """Return the axes of `dimension`, slowest first."""
        axes: tuple[Axis, ...] = getattr(self, dimension)
        return axes

    def extent(self, dimension: Dimension) -> int:
        return math.prod(axis.extent for axis in self.get_axes(dimension))

    def is_contiguous(self, view: View, dimension: Dimension) -> bool:
        """Return whether `view` has unit stride along the fastest axis of `dimension`."""
        return view.address.get_step(self.get_axes(dimension)[-1]) == 1

    def get_vector_width(
        self, view: View, dimension: Dimension, max_width: int, across_axes: bool = False
    ) -> int:
        """Return the number of elements along `dimension` that one aligned access can transfer.

        It is a power of two up to `max_width`. A vector never crosses the edge of the image, and
        only a tail can truncate it. It stays within the fastest axis, unless `across_axes`.
        """
        *slower, fastest = self.get_axes(dimension)
        if not self.is_contiguous(view, dimension):
            return 1
        run, length = [fastest], fastest.extent
        for axis in reversed(slower if across_axes else ()):
            is_windowed = any(window.get_step(a) for window in view.windows for a in (*run, axis))
            if is_windowed or view.address.get_step(axis) != length:
                break
            run, length = [*run, axis], length * axis.extent
        spatial_windows = [w for w in view.windows if w.get_step(fastest) and not w.is_tail]
        if any(window.get_step(fastest) != 1 for window in spatial_windows):
            return 1
        names = {axis.name for axis in run}
        divisibility_terms = [
            view.alignment // view.data_type.size,
            length,
            *(w.limit for w in spatial_windows),
        ]
        for form in view.address, *spatial_windows:
            divisibility_terms += (
                form.start,
                *(s for name, s in form.steps.items() if name not in names),
            )
        return math.gcd(max_width, *divisibility_terms)

    def transpose(self) -> Self:
        """Return the equivalent contraction with a and b, and m and n, exchanged."""
        return attrs.evolve(self, m=self.n, n=self.m, a=self.b, b=self.a)

    def pad_dimension(self, dimension: Dimension, multiple: int) -> Self:
        """Round the fastest axis of `dimension` up to `multiple`. The added indices are padding."""
        *slower, fastest = self.get_axes(dimension)
        if fastest.extent % multiple == 0:
            return self
        window = Window(0, {fastest.name: 1}, fastest.extent, is_tail=True)
        operands = {"g": "abe", "m": "ae", "n": "be", "k": "ab"}[dimension]
        changes = {
            name: attrs.evolve(view := getattr(self, name), windows=(*view.windows, window))
            for name in operands
        }
        axes = (*slower, fastest.with_extent(round_up(fastest.extent, multiple)))
        return attrs.evolve(self, **changes, **{dimension: axes})  # type: ignore[arg-type]

    def simplify(self) -> Self:
        """Sort the axes into memory order, and fuse those that are contiguous in every view.

        The order is the result's for g, b's for n and otherwise a's. Fusing reduces a pointwise
        convolution to a plain GEMM. Each dimension keeps an axis.
        """
        ordering_views = {"g": self.e, "m": self.a, "n": self.b, "k": self.a}
        axes = {d: tuple(self._sort_axes(self.get_axes(d), ordering_views[d])) for d in DIMENSIONS}
        kept = {axis.name for group in axes.values() for axis in group if self._is_kept(axis)}
        a, b, *ds, e = (_restrict_view(view, kept) for view in self.views)
        return attrs.evolve(self, a=a, b=b, ds=tuple(ds), e=e, **axes)  # type: ignore[arg-type]

    def _is_kept(self, axis: Axis) -> bool:
        """A batch of one stays if lowering gave it a step, to share larger batches' code."""
        return axis.extent != 1 or (
            axis.kind is AxisKind.BATCH and self.a.address.get_step(axis) > 0
        )

    def _sort_axes(self, axes: tuple[Axis, ...], ordering_view: View) -> Iterator[Axis]:
        nontrivial = [axis for axis in axes if self._is_kept(axis)]
        if not nontrivial:
            yield axes[-1].with_extent(1)
            return
        nontrivial.sort(key=lambda axis: -abs(ordering_view.address.get_step(axis)) or -math.inf)
        yield from _fuse_axes(nontrivial, self.views)

    def is_linear(self, view: View, dimension: Dimension) -> bool:
        """Return whether `view` has a single stride along all of `dimension`."""
        return len(self.get_fused_axes([view], dimension)) == 1

    def get_fused_axes(self, views: Sequence[View], dimension: Dimension) -> tuple[Axis, ...]:
        """Return the axes of `dimension`, fused where they are contiguous in all of `views`."""
        return tuple(_fuse_axes(self.get_axes(dimension), views))


def _fuse_axes(axes: Sequence[Axis], views: Sequence[View]) -> Iterator[Axis]:
    forms = [form for view in views for form in (view.address, *view.windows)]
    outer, *rest = axes
    for inner in rest:
        if all(form.get_step(outer) == form.get_step(inner) * inner.extent for form in forms):
            outer = inner.with_extent(outer.extent * inner.extent)
        else:
            yield outer
            outer = inner
    yield outer


def _restrict_view(view: View, names: set[str]) -> View:
    def get_steps(form: Affine) -> dict[str, int]:
        return {name: step for name, step in form.steps.items() if name in names and step}

    return attrs.evolve(
        view,
        address=Affine(view.address.start, get_steps(view.address)),
        windows=tuple(attrs.evolve(w, steps=get_steps(w)) for w in view.windows),
    )
