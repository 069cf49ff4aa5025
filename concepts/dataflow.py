"""Expression graphs as linked terms, and their canonical form as a list of stages.

In that form a value has a name: "x" is the accumulator, "d0" the first auxiliary tensor and "v0"
the first stage's result. The last stage's result is the graph's.
"""

from collections.abc import Callable, Sequence

import attrs

MAX_STAGES = 256

type StageInputs = tuple[tuple[str, ...], ...]
"""For each stage, the names of the values that it reads as its own x, d0, d1 and so on."""

type Value[T] = Term[T] | str


@attrs.frozen(eq=False, repr=False)
class Term[T]:
    """One application of `operation`. An input is another term, or the name of a graph input."""

    operation: T
    inputs: tuple[Value[T], ...]


def get_input_names(arity: int) -> tuple[str, ...]:
    return ("x", *(f"d{index}" for index in range(arity)))


def get_result_name(stage_index: int) -> str:
    return f"v{stage_index}"


def get_chain_inputs(arities: Sequence[int]) -> StageInputs:
    """Each stage reads the previous result and the next auxiliary tensors."""
    auxiliaries = iter(get_input_names(sum(arities))[1:])
    return tuple(
        (get_result_name(index - 1) if index else "x", *(next(auxiliaries) for _ in range(arity)))
        for index, arity in enumerate(arities)
    )


def count_auxiliaries(stage_inputs: StageInputs) -> int:
    """Raises `ValueError` unless the auxiliary tensors that are read are numbered without gaps."""
    indices = {int(name[1:]) for names in stage_inputs for name in names if name[0] == "d"}
    if unused := set(range(len(indices))) - indices:
        raise ValueError(f"the graph's result does not depend on auxiliary tensor {min(unused)}")
    return len(indices)


def link_terms[T](
    operations: Sequence[T | None], stage_inputs: StageInputs, arguments: Sequence[Value[T]]
) -> Value[T]:
    """The result of a list of stages on `arguments`. An operation of None is the identity."""
    values = dict(zip(get_input_names(len(arguments) - 1), arguments, strict=True))
    for index, (operation, names) in enumerate(zip(operations, stage_inputs, strict=True)):
        if undefined := [name for name in names if name not in values]:
            raise ValueError(f"stage {index} of the graph reads {undefined[0]}, which is undefined")
        inputs = tuple(values[name] for name in names)
        values[get_result_name(index)] = inputs[0] if operation is None else Term(operation, inputs)
    return values[get_result_name(len(operations) - 1)]


def linearize_terms[T](
    result: Term[T], get_merge_key: Callable[[T], object]
) -> tuple[tuple[T, ...], StageInputs]:
    """The stages in depth-first postorder, which depends only on the graph's structure.

    Terms with the same inputs and the same merge key become one stage, unless that key is None.
    """
    operations: list[T] = []
    stage_inputs: list[tuple[str, ...]] = []
    names_by_term: dict[Term[T], str] = {}
    names_by_key: dict[object, str] = {}
    stack = [result]
    while stack:
        if max(len(stack), len(operations) + 1) > MAX_STAGES:
            raise ValueError(f"an operation may have at most {MAX_STAGES} stages")
        term = stack[-1]
        pending = [x for x in term.inputs if isinstance(x, Term) and x not in names_by_term]
        if pending:
            stack.append(pending[0])
            continue
        inputs = tuple(x if isinstance(x, str) else names_by_term[x] for x in term.inputs)
        key = get_merge_key(term.operation) or term, inputs
        if key not in names_by_key:
            names_by_key[key] = get_result_name(len(operations))
            operations.append(term.operation)
            stage_inputs.append(inputs)
        names_by_term[stack.pop()] = names_by_key[key]
    return tuple(operations), tuple(stage_inputs)
