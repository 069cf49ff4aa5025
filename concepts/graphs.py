"""Builds elementwise operations from expression graphs, without defining classes."""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import NoReturn, TypeGuard

import attrs

from concepts.dataflow import Term, Value, get_input_names
from concepts.elementwise import (
    MAX_AUXILIARIES,
    ElementwiseOperation,
    apply_operation,
    collect_operation,
)
from concepts.operations import Add, Clamp, Scale
from concepts.primitives import ArithConstant, ArithDiv, ArithMax, ArithMin, ArithMul, ArithSub

type Operand = Node | float


@attrs.frozen(eq=False, repr=False)
class Node:
    """A value in an expression graph. Arithmetic on nodes, or `Relu()(node)`, gives a new node."""

    _value: Value[ElementwiseOperation]

    __array_ufunc__ = None  # NumPy's scalars then defer to the reflected operators.

    @staticmethod
    def from_accumulator() -> "Node":
        """The value `x` that the operation transforms. In an input operation it is the input."""
        return Node("x")

    @staticmethod
    def from_auxiliary(index: int) -> "Node":
        if index not in range(MAX_AUXILIARIES):
            raise ValueError(f"index must be from 0 to {MAX_AUXILIARIES - 1}, got {index!r}")
        return Node(get_input_names(MAX_AUXILIARIES)[index + 1])

    def apply_operation(self, operation: ElementwiseOperation, *auxiliaries: Operand) -> "Node":
        """The same as `operation(self, *auxiliaries)`."""
        if len(auxiliaries) != operation.arity:
            raise TypeError(
                f"{type(operation).__name__} takes {operation.arity + 1} inputs, "
                f"got {len(auxiliaries) + 1}"
            )
        inputs = [_make_node(operand)._value for operand in (self, *auxiliaries)]
        return Node(apply_operation(operation, inputs))

    def __add__(self, other: Operand) -> "Node":
        return Add()(*_order_operands(self, other))

    def __mul__(self, other: Operand) -> "Node":
        if isinstance(other, Node):
            return ArithMul()(*_order_operands(self, other))
        return Scale(_check_number(other))(self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Operand) -> "Node":
        return ArithSub()(self, other)

    def __rsub__(self, other: float) -> "Node":
        return _make_node(other) - self

    def __truediv__(self, other: Operand) -> "Node":
        return ArithDiv()(self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return _make_node(other) / self

    def __neg__(self) -> "Node":
        return self * -1

    def __bool__(self) -> NoReturn:
        raise TypeError("a graph node has no truth value; use minimum, maximum or an operation")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, numbers.Number):
            raise TypeError("a graph node cannot be compared with a number; use an operation")
        return self is other

    __hash__ = object.__hash__


def minimum(first: Operand, second: Operand) -> Node:
    """The smaller value, or NaN if either is NaN."""
    node, other = _order_operands(first, second)
    return Clamp(-math.inf, other)(node) if _is_limit(other) else ArithMin()(node, other)


def maximum(first: Operand, second: Operand) -> Node:
    """The larger value, or NaN if either is NaN."""
    node, other = _order_operands(first, second)
    return Clamp(other, math.inf)(node) if _is_limit(other) else ArithMax()(node, other)


def make_operation(graph: Node | Callable[..., Node]) -> ElementwiseOperation:
    """The operation that computes a node, or a function of the accumulator and auxiliary values::

        make_operation(lambda x, bias, gate: (x + bias) * Sigmoid()(gate) + 0.5 * x)

    The function is called once, with a node for each positional parameter that has no default.
    The result's class depends only on the graph's structure, and its numbers are parameters.
    """
    if isinstance(graph, Node):
        return collect_operation(graph._value)
    arity = _count_inputs(graph) - 1
    result = graph(Node.from_accumulator(), *map(Node.from_auxiliary, range(arity)))
    if not isinstance(result, Node):
        raise TypeError(f"the graph's function must return a Node, got {type(result).__name__}")
    operation = make_operation(result)
    if operation.arity != arity:
        raise ValueError(
            f"the graph's result does not depend on auxiliary tensor {operation.arity}"
        )
    return operation


def _count_inputs(function: Callable[..., Node]) -> int:
    parameters = inspect.signature(function).parameters.values()
    count = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    if not count or any(p.kind is p.VAR_POSITIONAL for p in parameters):
        raise TypeError(
            "the graph's function needs one positional parameter for the accumulator and one for "
            f"each auxiliary tensor, got {inspect.signature(function)}"
        )
    return count


def _check_number(operand: float) -> float:
    if not issubclass(type(operand), numbers.Real):
        raise TypeError(
            f"a graph's operand must be a Node or a real number, got {type(operand).__name__}; "
            "pass an array as an auxiliary tensor"
        )
    return operand


def _make_node(operand: Operand) -> Node:
    if isinstance(operand, Node):
        return operand
    return Node(Term(ArithConstant(_check_number(operand)), ("x",)))


def _order_operands(first: Operand, second: Operand) -> tuple[Node, Operand]:
    """Puts a commutative operation's number or auxiliary value last, where a chain has it."""

    def get_rank(operand: Operand) -> int:
        if not isinstance(operand, Node):
            return 2
        return int(isinstance(operand._value, str) and operand._value != "x")

    first, second = sorted((first, second), key=get_rank)
    return _make_node(first), second


def _is_limit(operand: Operand) -> TypeGuard[float]:
    """Whether `Clamp` can take the operand as a limit. It would ignore a NaN."""
    return not isinstance(operand, Node) and not math.isnan(_check_number(operand))
