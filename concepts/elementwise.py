"""How elementwise operations are defined, composed and found by name."""

import copyreg
import re
from array import array
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self, cast

import attrs

from concepts.dataflow import (
    MAX_STAGES,
    StageInputs,
    Term,
    Value,
    count_auxiliaries,
    get_chain_inputs,
    get_input_names,
    linearize_terms,
    link_terms,
)
from concepts.parameters import collect_parameters, define_constructor

# Auxiliary tensors and parameters are kernel arguments, whose total size a device limits.
MAX_AUXILIARIES = 64
MAX_PARAMETERS = 256
MAX_NAME_LENGTH = 16_384

GRAPH_PATTERN = r"Graph\((?:\w+\([\w,]+\),?)+\)"
NAME_PATTERN = rf"Chain\([\w,]+\)|{GRAPH_PATTERN}|[A-Za-z0-9]+"
"""Matches an operation's name at the start of a longer text."""

_BY_NAME: dict[str, type["ElementwiseOperation"]] = {}
_redefinition_listeners: list[Callable[[], None]] = []


class _GraphType(type):
    """Marks the classes of chains and other graphs, so that they pickle as their structure."""


class _GraphNode(Protocol):
    def apply_operation(self, operation: "ElementwiseOperation", *auxiliaries: Any) -> Self: ...


@attrs.frozen(eq=False)
class ElementwiseOperation:
    """A function applied to each element of an operand or of the result.

    The class is the tag that signatures and traits hold. An instance holds the parameter values,
    which are passed to the kernel as arguments::

        @attrs.frozen
        class Blend(ElementwiseOperation):
            expression = "share * x + ((real)(1) - share) * d0"
            arity = 1
            share: float = 0.5

    `expression` is OpenCL C over the value `x`, the auxiliary values `d0`, `d1`... and the
    parameters. All of them have the C type `real`. The decorator is optional.
    """

    expression: ClassVar[str]
    arity: ClassVar[int] = 0  # the number of auxiliary tensors
    vectorizes: ClassVar[bool] = False  # whether `real` may be a vector type
    needs_floats: ClassVar[bool] = False  # whether `real` must not be an integer type
    parameter_names: ClassVar[tuple[str, ...]] = ()
    # A graph's stages in evaluation order, and the values that each reads. Others have one stage.
    stages: ClassVar[tuple[type["ElementwiseOperation"], ...]] = ()
    stage_inputs: ClassVar[StageInputs] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        bases = [base for base in cls.__bases__ if issubclass(base, ElementwiseOperation)]
        # Decorators keep a class's own comparison methods, and theirs equate -0.0 with 0.0.
        for name in {"__eq__", "__hash__"} - vars(cls).keys():
            setattr(cls, name, getattr(bases[0], name))
        if isinstance(cls, _GraphType):
            return
        for base in bases:
            define_constructor(base)
        cls.parameter_names = collect_parameters(cls, ElementwiseOperation)
        cls.stages = (cls,)
        _check_definition(cls)
        cls.stage_inputs = (get_input_names(cls.arity),)
        _register_operation(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        define_constructor(cls)  # Not in __init_subclass__, which runs before any decorator.
        return object.__new__(cls)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _get_comparison_key(self) == _get_comparison_key(other)

    def __hash__(self) -> int:
        return hash((type(self), _get_comparison_key(self)))

    def __call__[N: _GraphNode](self, x: N, *auxiliaries: N | float) -> N:
        """A node of an expression graph: see `make_operation`."""
        if not hasattr(x, "apply_operation"):
            raise TypeError(
                f"{type(self).__name__} applies to a graph's Node, got {type(x).__name__}"
            )
        return x.apply_operation(self, *auxiliaries)

    @property
    def parameters(self) -> tuple[float, ...]:
        """The parameter values, in the order of `parameter_names`."""
        return tuple([getattr(self, name) for name in self.parameter_names])


def _get_comparison_key(operation: ElementwiseOperation) -> object:
    """The parameters' bit patterns as doubles, in which -0.0 differs from 0.0."""
    parameters = operation.parameters
    try:
        return array("d", parameters).tobytes()
    except (OverflowError, TypeError):  # Invalid parameters are reported when a kernel runs.
        return parameters


def _check_definition(operation: type[ElementwiseOperation]) -> None:
    name = operation.__name__
    # Instance strings join their fields with underscores.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise TypeError(f"{name}: an operation's name must be ASCII letters and digits")
    if not isinstance(getattr(operation, "expression", None), str):
        raise TypeError(f"{name} needs an `expression`: a string of OpenCL C over x")
    for parameter in operation.parameter_names:
        if not re.fullmatch(r"[A-Za-z]\w*", parameter, re.ASCII):
            raise TypeError(f"{name}.{parameter}: a parameter's name must be an ASCII identifier")
        if re.fullmatch(r"x|d\d+|real", parameter) or hasattr(ElementwiseOperation, parameter):
            raise TypeError(f"{name}.{parameter}: that name is reserved, and cannot be a parameter")
    used_indices = sorted({int(index) for index in re.findall(r"\bd(\d+)\b", operation.expression)})
    if used_indices != list(range(operation.arity)):
        used_names = ", ".join(f"d{index}" for index in used_indices) or "no auxiliary value"
        raise TypeError(
            f"{name} has arity {operation.arity}, but its expression reads {used_names}"
        )


def _register_operation(operation: type[ElementwiseOperation]) -> None:
    # A module may define a name again: attrs rebuilds a class to add slots, and a notebook reruns
    # an edited cell. The name then refers to the latest definition.
    key = operation.__name__.lower()
    registered = _BY_NAME.get(key, operation)
    if (registered.__module__, registered.__name__) != (operation.__module__, operation.__name__):
        owner = f"{registered.__module__}.{registered.__name__}"
        raise TypeError(
            f"{operation.__name__}: the name belongs to {owner}, "
            "and instance strings require unique operation names"
        )
    _BY_NAME[key] = operation
    if registered is not operation:
        for listener in _redefinition_listeners:
            listener()


def on_redefine(listener: Callable[[], None]) -> None:
    """Calls `listener` after an operation is redefined, to clear caches that are keyed by name."""
    _redefinition_listeners.append(listener)


class PassThrough(ElementwiseOperation):
    """The identity operation."""

    expression = "x"
    vectorizes = True


@attrs.frozen
class _Graph(ElementwiseOperation, metaclass=_GraphType):
    steps: tuple[ElementwiseOperation, ...] = attrs.field()

    @steps.default
    def _make_default_steps(self) -> tuple[ElementwiseOperation, ...]:
        return tuple(stage() for stage in self.stages)

    @property
    def parameters(self) -> tuple[float, ...]:
        return tuple(value for step in self.steps for value in step.parameters)


type _Stages = tuple[type[ElementwiseOperation], ...]

_GRAPH_CLASSES: dict[tuple[_Stages, StageInputs], type[_Graph]] = {}


# Stored pickles refer to this function and the next by name.
def _chain_class(stages: _Stages) -> type[ElementwiseOperation]:
    return _get_graph_class(stages, get_chain_inputs([stage.arity for stage in stages]))


def _get_graph_class(stages: _Stages, stage_inputs: StageInputs) -> type[ElementwiseOperation]:
    """The one class for a structure in canonical form."""
    key = stages, stage_inputs
    if key in _GRAPH_CLASSES:
        return _GRAPH_CLASSES[key]
    if not _is_chain(stages, stage_inputs):
        calls = (f"{s.__name__}({','.join(names)})" for s, names in zip(*key, strict=True))
        name = f"Graph({','.join(calls)})"
    elif len(stages) > 1:
        name = f"Chain({','.join(stage.__name__ for stage in stages)})"
    else:
        return stages[0]
    for stage, names in zip(*key, strict=True):
        if len(names) != stage.arity + 1:
            raise ValueError(f"{stage.__name__} takes {stage.arity + 1} inputs, got {len(names)}")
    arity = count_auxiliaries(stage_inputs)
    parameter_names = tuple(name for stage in stages for name in stage.parameter_names)
    _check_limit(len(stages), MAX_STAGES, "stages")
    _check_limit(arity, MAX_AUXILIARIES, "auxiliary tensors")
    _check_limit(len(parameter_names), MAX_PARAMETERS, "parameters")
    _check_limit(len(name), MAX_NAME_LENGTH, "characters in its name")
    namespace = {
        "stages": stages,
        "stage_inputs": stage_inputs,
        "arity": arity,
        "vectorizes": all(stage.vectorizes for stage in stages),
        "needs_floats": any(stage.needs_floats for stage in stages),
        "parameter_names": parameter_names,
    }
    graph_class = cast(type[_Graph], _GraphType(name, (_Graph,), namespace))
    return _GRAPH_CLASSES.setdefault(key, graph_class)


def _is_chain(stages: _Stages, stage_inputs: StageInputs) -> bool:
    return stage_inputs == get_chain_inputs([stage.arity for stage in stages])


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ValueError(f"an operation may have at most {limit:,} {unit}, got {count:,}")


def _reduce_graph_class(cls: Any) -> Any:
    if _is_chain(cls.stages, cls.stage_inputs):
        return _chain_class, (cls.stages,)
    return _get_graph_class, (cls.stages, cls.stage_inputs)


copyreg.pickle(_GraphType, _reduce_graph_class)


def apply_operation(
    operation: ElementwiseOperation, inputs: Sequence[Value[ElementwiseOperation]]
) -> Value[ElementwiseOperation]:
    """The term for the operation's result. A graph's stages are inlined."""
    steps = operation.steps if isinstance(operation, _Graph) else (operation,)
    operations = [None if type(step) is PassThrough else step for step in steps]
    return link_terms(operations, operation.stage_inputs, inputs)


def collect_operation(result: Value[ElementwiseOperation]) -> ElementwiseOperation:
    """The operation that computes `result`."""
    steps, stage_inputs = _linearize_graph(result, PassThrough())
    graph_class = _get_graph_class(tuple(map(type, steps)), stage_inputs)
    return graph_class(steps) if issubclass(graph_class, _Graph) else steps[0]


def _linearize_graph[T: (ElementwiseOperation, type[ElementwiseOperation])](
    result: Value[T], identity: T
) -> tuple[tuple[T, ...], StageInputs]:
    # Stages with parameters are not merged, or the structure would depend on the parameter values.
    return linearize_terms(
        Term(identity, (result,)) if isinstance(result, str) else result,
        lambda operation: None if operation.parameter_names else operation.stages,
    )


def chain(*operations: ElementwiseOperation) -> ElementwiseOperation:
    """Composes the operations, left to right. Each takes the next `arity` auxiliary tensors."""
    result: Value[ElementwiseOperation] = "x"
    arity = 0
    for operation in operations:
        if not isinstance(operation, ElementwiseOperation):
            raise TypeError(f"chain takes operation instances such as Relu(), not {operation!r}")
        auxiliaries = [f"d{arity + index}" for index in range(operation.arity)]
        result = apply_operation(operation, [result, *auxiliaries])
        arity += operation.arity
    composition = collect_operation(result)
    if composition.arity != arity:
        raise ValueError(f"the chain's result does not depend on auxiliary tensor {arity - 1}")
    return composition


def _parse_graph(name: str) -> type[ElementwiseOperation]:
    """Accepts only the canonical form, so that a graph has one name, in any case."""
    calls = re.findall(r"(\w+)\(([^()]*)\)", name.lower())
    stages = tuple(get_operation(stage) for stage, _ in calls)
    stage_inputs = tuple(tuple(names.split(",")) for _, names in calls)
    operations = [None if stage is PassThrough else stage for stage in stages]
    result = link_terms(operations, stage_inputs, get_input_names(MAX_AUXILIARIES))
    graph_class = _get_graph_class(*_linearize_graph(result, PassThrough))
    if graph_class.__name__.lower() != name.replace("_", "").lower():
        raise ValueError(f"the canonical form of {name} is {graph_class.__name__}")
    return graph_class


def get_operation(name: str) -> type[ElementwiseOperation]:
    """The operation class with a name such as "leaky_relu", "LeakyRelu" or "Chain(Add,Relu)".

    A graph's name lists its stages and their inputs, as in "Graph(Relu(x),Add(v0,x))".
    """
    _check_limit(len(name), MAX_NAME_LENGTH, "characters in its name")
    if re.fullmatch(GRAPH_PATTERN, name, re.IGNORECASE):
        return _parse_graph(name)
    if chain_match := re.fullmatch(r"Chain\((\w+(?:,\w+)+)\)", name):
        stages = tuple(map(get_operation, chain_match[1].split(",")))
        if PassThrough not in stages:
            return _chain_class(stages)
    try:
        return _BY_NAME[name.replace("_", "").lower()]
    except KeyError:
        known_names = ", ".join(sorted(operation.__name__ for operation in _BY_NAME.values()))
        raise ValueError(
            f"no elementwise operation is called {name!r}; known: {known_names}"
        ) from None
