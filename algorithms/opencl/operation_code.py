"""The variables of operations.cl: an elementwise operation as a sequence of C function calls."""

import re
from collections.abc import Iterator

import attrs

from algorithms.opencl import arithmetic
from algorithms.opencl.conversions import format_c_type, format_lane
from algorithms.opencl.transcendentals import inline_transcendentals
from concepts import FP32, DataType, ElementwiseOperation, PassThrough
from concepts.dataflow import get_input_names, get_result_name


@attrs.frozen
class Macro:
    """A macro that an expression may call. `ptx_body` replaces `body` on NVIDIA's compiler."""

    signature: str
    body: str
    ptx_body: str


_MACROS = {
    # 1 + erf(z) cancels near erf(z) = -1, where only NVIDIA's erf is known to be accurate enough.
    "ONE_PLUS_ERF": Macro("ONE_PLUS_ERF(z)", "erfc(-(z))", "((real)(1) + erf(z))"),
}


@attrs.frozen
class StageCall:
    destination: str
    arguments: tuple[str, ...]


@attrs.frozen(kw_only=True)
class StageCode:
    """One stage's C function, with one call, or one for each lane if it does not vectorise."""

    c_type: str
    declarations: tuple[str, ...]
    expression: str
    macros: tuple[Macro, ...]
    transcendental_width: int | None  # of the functions that it needs from transcendentals.cl
    calls: tuple[StageCall, ...]


@attrs.frozen
class OperationCode:
    """`operation` on `width` values of `value_type`.

    Its parameters are numbered from `first_parameter`. With an `input_magnitude`, which bounds the
    absolute value of an integer x, built-in stages saturate instead of overflowing.
    """

    operation: type[ElementwiseOperation]
    value_type: type[DataType]
    width: int = 1
    first_parameter: int = 0
    input_magnitude: int | None = None
    inlines_transcendentals: bool = False

    @property
    def c_type(self) -> str:
        return format_c_type(self.value_type, self.width)

    @property
    def parameter_types(self) -> dict[int, type[DataType]]:
        """The type of each field `parameter<index>` that the kernel's `Call` needs."""
        types = (
            arithmetic.get_parameter_type(stage, self.value_type)
            for stage in self.operation.stages
            for _ in stage.parameter_names
        )
        return dict(enumerate(types, self.first_parameter))

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return get_input_names(self.operation.arity)[1:]

    @property
    def temporaries(self) -> list[str]:
        """The variables to declare, besides the function's arguments."""
        inputs = get_input_names(self.operation.arity)
        return [x for x in dict.fromkeys(self._assign_variables().values()) if x not in inputs]

    @property
    def result(self) -> str:
        return self._assign_variables()[get_result_name(len(self.operation.stages) - 1)]

    @property
    def stages(self) -> list[StageCode]:
        return [] if self.operation is PassThrough else list(self._make_stages())

    def _assign_variables(self) -> dict[str, str]:
        """Each value's C variable. A result overwrites its first input if that is dead."""
        stage_inputs = self.operation.stage_inputs
        last_uses = {name: index for index, names in enumerate(stage_inputs) for name in names}
        variables = {name: name for name in get_input_names(self.operation.arity)}
        constants = self.auxiliary_names
        for index, (first, *_) in enumerate(stage_inputs):
            result = get_result_name(index)
            is_reusable = last_uses[first] == index and first not in constants
            variables[result] = variables[first] if is_reusable else result
        return variables

    def _make_stages(self) -> Iterator[StageCode]:
        operation, variables = self.operation, self._assign_variables()
        expressions = [stage.expression for stage in operation.stages]
        if self.input_magnitude is not None:
            expressions = arithmetic.get_saturating_expressions(
                operation, self.value_type, self.input_magnitude
            )
        indices = iter(self.parameter_types)
        for index, stage in enumerate(operation.stages):
            width = self.width if stage.vectorizes else 1
            c_type = format_c_type(self.value_type, width)
            call_count = 1 if stage.vectorizes else self.width
            inputs = [variables[name] for name in operation.stage_inputs[index]]
            parameters = [
                f"({c_type})(job->call.parameter{next(indices)})" for _ in stage.parameter_names
            ]
            # A parameter's own name may be a keyword or a macro in C, so it gets a prefix.
            renamed = {name: f"parameter_{name}" for name in stage.parameter_names}
            names = (*get_input_names(stage.arity), *renamed.values())
            expression = expressions[index]
            if self.inlines_transcendentals and self.value_type is FP32:
                expression = inline_transcendentals(expression, width)
            identifiers = re.findall(r"\w+", expression)
            yield StageCode(
                c_type=c_type,
                declarations=tuple(f"const {c_type} {name}" for name in names),
                expression=_rename_variables(expression, renamed),
                transcendental_width=None if expression == expressions[index] else width,
                macros=tuple(macro for name, macro in _MACROS.items() if name in identifiers),
                calls=tuple(
                    StageCall(
                        format_lane(variables[get_result_name(index)], lane, call_count),
                        (*(format_lane(name, lane, call_count) for name in inputs), *parameters),
                    )
                    for lane in range(call_count)
                ),
            )


def _rename_variables(expression: str, new_names: dict[str, str]) -> str:
    """Leaves the names of functions and of members as they are."""
    return re.sub(
        r"(?<![.\w])\w+\b(?!\s*\()", lambda name: new_names.get(name[0], name[0]), expression
    )
