"""Symbolic sizes: reading them from a graph's arguments, and evaluating expressions over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import SymInt, Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_map_only


class TensorForm(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype)


class SizeReader:
    """Knows which argument of a graph gives each symbol."""

    def __init__(self, placeholders: Sequence[fx.Node]) -> None:
        # A source is an argument's index, and an index into its shape followed by its strides.
        sources: list[tuple[SymInt | int, int, int | None]] = []
        stride_sources = []
        for index, node in enumerate(placeholders):
            value = node.meta.get("val")
            if isinstance(value, SymInt):
                sources.append((value, index, None))
            elif isinstance(value, Tensor) and value.layout is torch.strided:
                entries = [(n, index, i) for i, n in enumerate((*value.shape, *value.stride()))]
                sources += entries[: value.ndim]
                stride_sources += entries[value.ndim :]
        self._sources: dict[Any, tuple[int, int | None]] = {}
        for size, index, position in (*sources, *stride_sources):
            if isinstance(size, SymInt) and size.node.expr.is_Symbol:
                self._sources.setdefault(size.node.expr, (index, position))

    def can_evaluate(self, value: Any) -> bool:
        """Whether the arguments determine a symbolic integer, or a fake tensor's form."""
        return all(symbol in self._sources for symbol in free_symbols(value))

    def read_key(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple(
            arguments[index]
            if position is None
            else (*arguments[index].shape, *arguments[index].stride())[position]
            for index, position in self._sources.values()
        )

    def bind_key(self, key: tuple[int, ...]) -> "Sizes":
        return Sizes(dict(zip(self._sources, key, strict=True)))


class Sizes:
    """A value for each symbol."""

    def __init__(self, bindings: dict[Any, int]) -> None:
        self._bindings = bindings
        self._results: dict[Any, int] = dict(bindings)
        self._forms: dict[fx.Node, TensorForm | None] = {}
        self.key = tuple(bindings.values())

    def evaluate(self, size: SymInt | int) -> int:
        if not isinstance(size, SymInt):
            return size
        expression: Any = size.node.expr
        if expression not in self._results:
            self._results[expression] = int(expression.subs(self._bindings))
        return self._results[expression]

    def get_form(self, node: fx.Node) -> Any:
        """The `TensorForm` of the node's result in eager PyTorch, or one for each result."""
        return tree_map_only(Tensor, self._evaluate_form, node.meta["val"])

    def find_form(self, node: fx.Node) -> TensorForm | None:
        """Like `get_form`, for any node: None unless it is a dense tensor of known sizes."""
        if node not in self._forms:
            value = node.meta.get("val")
            is_dense = isinstance(value, Tensor) and value.layout is torch.strided
            is_known = is_dense and all(symbol in self._bindings for symbol in free_symbols(value))
            self._forms[node] = self.get_form(node) if is_known else None
        return self._forms[node]

    def _evaluate_form(self, fake: Tensor) -> TensorForm:
        shape, strides = map(self.evaluate, fake.shape), map(self.evaluate, fake.stride())
        return TensorForm(tuple(shape), tuple(strides), fake.dtype)
