"""Parsing of a convolution's stride, padding and dilation, and the sizes that follow from them.

The `compute_*` functions never convert a size to `int`, so they also accept symbolic integers.
"""

import operator
from collections.abc import Sequence
from typing import Any, Literal, Self

import attrs

type PerAxis = int | Sequence[int]
type Padding = int | Sequence[int | Sequence[int]] | Literal["same", "valid"]
type PaddingPairs = tuple[tuple[int, int], ...]

MAX_PARAMETER_VALUE = 2**24
"""The upper bound on a stride, a dilation or a padding."""


@attrs.frozen
class Geometry:
    """The spatial parameters of a convolution. `padding` has a (left, right) pair for each axis."""

    size: tuple[int, ...]
    filter: tuple[int, ...]
    stride: tuple[int, ...]
    padding: PaddingPairs
    dilation: tuple[int, ...]

    @classmethod
    def of(
        cls,
        size: Sequence[int],
        filter: Sequence[int],
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
    ) -> Self:
        rank = len(size)
        size = parse_per_axis("size", size, rank, minimum=0, maximum=None)
        filter = parse_per_axis("filter", filter, rank, minimum=1, maximum=None)
        stride = parse_per_axis("stride", stride, rank, minimum=1)
        dilation = parse_per_axis("dilation", dilation, rank, minimum=1)
        if isinstance(padding, str) and padding == "same":
            pairs = compute_same_padding(size, filter, stride, dilation)
        else:
            pairs = parse_padding(padding, rank)
        check_filter_fits(size, filter, pairs, dilation)
        return cls(size, filter, stride, pairs, dilation)

    @classmethod
    def transposed(
        cls,
        output_size: Sequence[int],
        filter: Sequence[int],
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        output_padding: PerAxis = 0,
    ) -> Self:
        """Returns the convolution whose backward-data pass is this transposed convolution."""
        rank = len(output_size)
        parse_per_axis("the input's size", output_size, rank, minimum=1, maximum=None)
        filter = parse_per_axis("filter", filter, rank, minimum=1, maximum=None)
        stride = parse_per_axis("stride", stride, rank, minimum=1)
        dilation = parse_per_axis("dilation", dilation, rank, minimum=1)
        extra = parse_per_axis("output_padding", output_padding, rank, minimum=0)
        if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
            raise ValueError(
                f"output_padding {extra} must be below stride {stride} or dilation {dilation}"
            )
        effective_size = compute_effective_filter_size(filter, dilation)
        if isinstance(padding, str) and padding == "same":
            totals = map(operator.sub, effective_size, stride)
            pairs = tuple(map(_split_padding, totals))
            pairs = tuple((max(left, 0), right + min(left, 0)) for left, right in pairs)
        else:
            pairs = parse_padding(padding, rank)
        pairs = tuple((left, right - e) for (left, right), e in zip(pairs, extra, strict=True))
        axes = zip(output_size, stride, effective_size, pairs, strict=True)
        size = tuple((extent - 1) * step + span - sum(pair) for extent, step, span, pair in axes)
        if min(size) < 1:
            raise ValueError(f"padding {padding} leaves a result of size {size}")
        return cls(size, filter, stride, pairs, dilation)

    @property
    def output_size(self) -> tuple[int, ...]:
        return compute_output_size(self.size, self.filter, self.stride, self.padding, self.dilation)


def compute_effective_filter_size(
    filter: Sequence[int], dilation: Sequence[int]
) -> tuple[int, ...]:
    """Returns the number of input elements that the dilated filter spans along each axis."""
    return tuple(step * (taps - 1) + 1 for taps, step in zip(filter, dilation, strict=True))


def compute_output_size(
    size: Sequence[int],
    filter: Sequence[int],
    stride: Sequence[int],
    padding: PaddingPairs,
    dilation: Sequence[int],
) -> tuple[int, ...]:
    axes = zip(size, padding, compute_effective_filter_size(filter, dilation), stride, strict=True)
    return tuple((extent + sum(pair) - span) // step + 1 for extent, pair, span, step in axes)


def compute_same_padding(
    size: Sequence[int], filter: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> PaddingPairs:
    """Returns the smallest padding that gives ceil(size / stride) outputs along each axis."""
    axes = zip(size, compute_effective_filter_size(filter, dilation), stride, strict=True)
    return tuple(
        _split_padding(max(span - 1 - (extent - 1) % step, 0)) for extent, span, step in axes
    )


def check_filter_fits(
    size: Sequence[int], filter: Sequence[int], padding: PaddingPairs, dilation: Sequence[int]
) -> None:
    """Raises `ValueError` if the dilated filter is larger than the padded input."""
    for axis, span in enumerate(compute_effective_filter_size(filter, dilation)):
        padded_size = size[axis] + sum(padding[axis])
        if span > padded_size:
            raise ValueError(
                f"the filter spans {span} along spatial axis {axis} (size {filter[axis]}, "
                f"dilation {dilation[axis]}), but the padded input only {padded_size}"
            )


def parse_integer(name: str, value: Any, minimum: int, maximum: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    number = operator.index(value)
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {number}")
    if maximum is not None and number > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {number}")
    return number


def parse_per_axis(
    name: str, value: PerAxis, rank: int, minimum: int, maximum: int | None = MAX_PARAMETER_VALUE
) -> tuple[int, ...]:
    items = broadcast_to_length(name, value, rank)
    return tuple(parse_integer(name, item, minimum, maximum) for item in items)


def parse_padding(padding: Padding, rank: int) -> PaddingPairs:
    """Parses numeric or "valid" padding. For "same", see `compute_same_padding`."""
    if isinstance(padding, str):
        if padding != "valid":
            raise ValueError(f'padding must be numbers, "same" or "valid", got {padding!r}')
        padding = 0
    items = broadcast_to_length("padding", padding, rank)
    pairs = (parse_per_axis("padding", item, 2, minimum=0) for item in items)
    return tuple((left, right) for left, right in pairs)


def broadcast_to_length(name: str, value: object, length: int) -> tuple[Any, ...]:
    """Repeats a scalar `length` times, or checks that a sequence has `length` entries."""
    # Plans are cached by the `repr` of their arguments, so other sequence types, whose `repr`
    # may omit entries, are not accepted.
    value = value.tolist() if hasattr(value, "tolist") else value
    items = tuple(value) if isinstance(value, (tuple, list, range)) else (value,) * length
    if len(items) != length:
        raise ValueError(f"{name} must have {length} entries, got {len(items)}: {value!r}")
    return items


def _split_padding(total: int) -> tuple[int, int]:
    """Returns (left, right). An odd `total` puts the extra element on the right."""
    return total // 2, total - total // 2
