"""Converting the array functions' keywords to elementwise operations and auxiliary arrays."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from concepts import Add, Bilinear, ElementwiseOperation, PassThrough, Scale, chain, get_operation
from concepts.elementwise import on_redefine

type OperationLike = ElementwiseOperation | type[ElementwiseOperation] | str
type Epilogue = OperationLike | Sequence[object]
type InputOperations = Sequence[OperationLike | None]


class Fusion(NamedTuple):
    """The operations of each input and of the result, with their parameters concatenated."""

    operations: tuple[type[ElementwiseOperation], ...]
    parameters: tuple[float, ...]


@functools.cache
def _get_identity_fusion(input_count: int) -> Fusion:
    return Fusion((PassThrough,) * (input_count + 1), ())


def resolve_fusion(
    epilogue: Epilogue | None,
    input_ops: InputOperations | None,
    activation: OperationLike | None = None,
    addends: dict[str, object] | None = None,
    alpha: float = 1,
    beta: float = 0,
    input_count: int = 2,
) -> tuple[Fusion, dict[str, object]]:
    """Return the fusion and its auxiliary arrays by name.

    With a nonzero `beta`, the first of `addends` is the previous value of `out`.
    """
    is_unscaled = type(alpha) is int and alpha == 1
    if is_unscaled and not addends and epilogue is input_ops is activation is None:
        return _get_identity_fusion(input_count), {}
    auxiliaries = addends or {}
    result_operation: object = None
    if epilogue is not None:
        if activation is not None or auxiliaries or alpha != 1:
            raise ValueError(
                "give either an epilogue or its shorthands (alpha, beta, bias, residual, "
                "activation); concepts.chain joins operations"
            )
        result_operation, *arrays = (
            epilogue if isinstance(epilogue, tuple | list) and epilogue else [epilogue]
        )
        result_operation = PassThrough if result_operation is None else result_operation
        auxiliaries = {f"the epilogue's array {i}": array for i, array in enumerate(arrays)}
    input_ops = (None,) * input_count if input_ops is None else input_ops
    if not (isinstance(input_ops, tuple | list) and len(input_ops) == input_count):
        expected = "a pair of" if input_count == 2 else f"a tuple of {input_count}"
        raise TypeError(f"input_ops must be {expected} operations or None, got {input_ops!r}")
    arguments: tuple[Any, ...] = (
        result_operation,
        activation,
        len(auxiliaries),
        alpha,
        beta,
        *input_ops,
    )
    # The cache key is a repr, because -0.0 == 0.0 and a user's `__eq__` may ignore parameters.
    values = "" if type(alpha) in (int, float) and alpha else repr(alpha)
    for operation in result_operation, activation, *input_ops:
        if operation is not None and isinstance(operation, ElementwiseOperation):
            values += repr(operation.parameters)
    try:
        return _get_cached_fusion(values, *arguments), auxiliaries
    except TypeError:  # An unhashable argument. The uncached call names it in its error.
        pass
    return _make_fusion(*arguments), auxiliaries


def _make_fusion(
    epilogue: object,
    activation: object,
    auxiliary_count: int,
    alpha: float,
    beta: float,
    *input_ops: object,
) -> Fusion:
    for name, number in ("alpha", alpha), ("beta", beta):
        if not isinstance(number, numbers.Real):
            raise TypeError(f"{name} must be a real number, got {number!r}")
    if epilogue is None:
        scaling = [Bilinear(alpha, beta)] if beta else [Scale(alpha)] if alpha != 1 else []
        additions = [Add()] * (auxiliary_count - bool(beta))
        result = chain(*scaling, *additions, resolve_operation("activation", activation, 0))
    else:
        result = resolve_operation("epilogue", epilogue, auxiliary_count)
    operations = (
        *(resolve_operation("input_ops", operation, 0) for operation in input_ops),
        result,
    )
    parameters = tuple(float(number) for operation in operations for number in operation.parameters)
    return Fusion(tuple(map(type, operations)), parameters)


_get_cached_fusion: Any = functools.lru_cache(maxsize=1024, typed=True)(
    lambda _, *arguments: _make_fusion(*arguments)
)
on_redefine(_get_cached_fusion.cache_clear)


def resolve_operation(name: str, operation: object, auxiliary_count: int) -> ElementwiseOperation:
    if operation is None:
        return chain()
    if isinstance(operation, str):
        try:
            operation = get_operation(operation)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if isinstance(operation, type) and issubclass(operation, ElementwiseOperation):
        operation = operation()
    if not isinstance(operation, ElementwiseOperation):
        raise TypeError(
            f'{name} must be an operation such as Clamp(0, 6) or "relu", got {operation!r}'
        )
    if operation.arity != auxiliary_count:
        kind = type(operation).__name__
        raise ValueError(
            f"{name}: {kind} takes {operation.arity} auxiliary arrays, got {auxiliary_count}"
        )
    if not all(isinstance(number, numbers.Real) for number in operation.parameters):
        raise TypeError(f"{name}: the parameters of {operation!r} must be real numbers")
    return operation
