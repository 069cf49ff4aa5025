"""The array function of a short-form template."""

import inspect
from collections.abc import Sequence
from typing import Any, Protocol, cast

import attrs

from algorithms import KernelTemplate
from algorithms.kernel_templates.calls import TemplateRequest, convert_scalars
from algorithms.kernel_templates.declaration import RESERVED_KEYWORDS, define_forwarder
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.execution import PlanEntry
from algorithms.runtime.numpy_types import get_data_type
from concepts import ElementwiseOperation
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.fusion import resolve_fusion, resolve_operation

_NO_OUTPUTS: dict[str, Any] = {}


class ArrayFunction(Protocol):
    __name__: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def get_problem(self, *args: Any, **kwargs: Any) -> BaseProblem:
        """The problem that a call with these arguments would solve. Nothing is built or run."""
        ...


@attrs.define
class TemplateCall(ArrayCall):
    template: Any
    settings: Sequence[Any]
    scalars: Sequence[float]
    operations: Sequence[type[ElementwiseOperation]]
    out_dtype: Any

    def build_problem(
        self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
    ) -> tuple[BaseProblem, Sequence[DeviceArray]]:
        count = len(self.template.declaration.tensors)
        input_operations, (epilogue, *inner_operations) = (
            self.operations[:count],
            self.operations[count:],
        )
        for parameter, operation in zip(
            self.template.declaration.tensors, input_operations, strict=True
        ):
            if parameter.name not in self.inputs and operation.parameter_names:
                raise ValueError(f"input_ops has an operation for {parameter.name}, which is None")
        request = TemplateRequest(
            template=self.template,
            settings=self.settings,
            scalars=self.scalars,
            input_operations=input_operations,
            epilogue=epilogue,
            inner_operations=inner_operations,
            out_data_type=None
            if self.out_dtype is None
            else get_data_type(self.out_dtype, "out_dtype"),
            kernel=self.kernel,
        )
        named = dict(zip(self.inputs, inputs, strict=True))
        return request.build_problem(named, outputs, inputs[0].device.target)

    def plan_forced_kernel(self, problem: BaseProblem, outputs: Sequence[DeviceArray]) -> PlanEntry:
        """The kernel gives the algorithm, and the call its elementwise operations."""
        assert self.kernel is not None
        kernel = self.template.builder.build(
            problem.signature, self.kernel.traits.algorithm
        ).Instance
        return PlanEntry(kernel.plan(problem, outputs[0].device), outputs)


def make_template_call(
    template: Any,
    arguments: dict[str, Any],
    out: Any = None,
    out_dtype: Any = None,
    epilogue: Any = None,
    input_ops: Any = None,
    kernel: Any = None,
    device: Any = None,
    call_type: type[TemplateCall] = TemplateCall,
) -> ArrayCall:
    """`arguments` holds every parameter of the template's `run`, with arrays for tensors."""
    declaration, inputs = template.declaration, {}
    for parameter in declaration.tensors:
        if (array := arguments[parameter.name]) is not None or not parameter.is_optional:
            inputs[parameter.name] = array
    (operations, parameters), auxiliaries = resolve_fusion(
        epilogue, input_ops, input_count=len(declaration.tensors)
    )
    if auxiliaries:
        inputs |= auxiliaries
    for name in declaration.operation_names:
        operation = resolve_operation(name, arguments[name], 0)
        operations += (type(operation),)
        parameters += tuple(map(float, operation.parameters))
    settings = [arguments[name] for name in declaration.setting_names]
    scalars = convert_scalars(declaration.scalar_names, arguments)
    outputs = _NO_OUTPUTS
    if out is not None:
        is_tuple = isinstance(out, tuple)
        outputs = {f"out[{i}]": array for i, array in enumerate(out)} if is_tuple else {"out": out}
    key = template, repr(settings) if settings else "", operations, out_dtype, kernel, *inputs
    parameters = (*parameters, *scalars)
    return call_type(
        key,
        inputs,
        outputs,
        parameters,
        device,
        kernel,
        template,
        settings,
        scalars,
        operations,
        out_dtype,
    )


def make_array_function(template: type[KernelTemplate[Any]]) -> ArrayFunction:
    """A function with the parameters of the template's `run`, over arrays of any kind and strides.

    It also takes `out`, `out_dtype`, `epilogue`, `input_ops`, `kernel` and `device`, as `matmul`
    does. The epilogue and `out_dtype` apply to the first output.
    """
    if not (
        isinstance(template, type)
        and issubclass(template, KernelTemplate)
        and hasattr(template, "builder")
    ):
        raise TypeError(f"expected a subclass of KernelTemplate that defines run, got {template!r}")
    template = template.builder.template
    if "array_function" in vars(template):
        return cast("ArrayFunction", vars(template)["array_function"])
    common = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in RESERVED_KEYWORDS
    ]
    make_call = define_forwarder(
        template.__name__,
        inspect.Signature([*template.declaration.signature.parameters.values(), *common]),
        # Python mangles such names in a class, so no parameter of `run` can shadow them.
        f"__make_call(__template, {{arguments}}, {', '.join(RESERVED_KEYWORDS)})",
        __make_call=make_template_call,
        __template=template,
    )
    make_call.__module__, make_call.__doc__ = template.__module__, template.__doc__
    function = array_function(make_call)
    # A function is pickled by its qualified name, so that name must lead back to it.
    function.__qualname__ = f"{template.__qualname__}.array_function"
    type.__setattr__(template, "array_function", function)
    return cast("ArrayFunction", function)
