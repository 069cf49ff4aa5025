"""The kernels of short-form templates, for commands that have no problem to give their types."""

from collections.abc import Iterator, Sequence

from algorithms.kernel_templates.family import TemplateFamily
from algorithms.problems import BaseProblem
from algorithms.typed.kernel import KernelClass
from concepts import DATA_TYPES, FP16, FP32, ConstraintError, DataType, MatrixLayout, Strided
from reflect import families
from tilewright.problems.commands import parse_problem
from tilewright.problems.key_value import DATA_TYPES_BY_NAME
from tilewright.problems.templates import find_template
from tilewright.problems.values import select_option

_PREFERRED_TYPES: tuple[type[DataType], ...] = FP16, FP32, *DATA_TYPES


def find_template_kernels(dtype: str) -> Iterator[KernelClass]:
    """Of every template that takes these types. One type stands for all of its type parameters."""
    data_types = [select_option("--dtype", x, DATA_TYPES_BY_NAME) for x in dtype.lower().split(",")]
    for family in families(TemplateFamily):
        yield from _get_instances(family, data_types)


def match_short_string(text: str) -> Iterator[KernelClass]:
    """The template kernels with this short string, in fp16 first as for the other families."""
    if template := find_template(text.partition("<")[0]):
        for data_type in _PREFERRED_TYPES:
            for kernel in _get_instances(template.builder, [data_type]):
                if kernel.instance_string("short").replace(" ", "") == text.replace(" ", ""):
                    yield kernel


def make_sample_problem(kernel: KernelClass) -> BaseProblem:
    """Every axis has 64 elements, and a layout of any rank has two axes."""
    tokens = [kernel.family.name]
    for tensor in kernel.family.template.declaration.tensors:
        has_any_rank = issubclass(tensor.layout, MatrixLayout | Strided)
        rank = 2 if has_any_rank else len(tensor.layout.axes)
        tokens.append(f"{tensor.name}={'x'.join(['64'] * rank)}")
    if data_types := kernel.signature.data_types:
        tokens.append(f"dtype={','.join(data_type.name for data_type in data_types)}")
    try:
        return parse_problem(" ".join(tokens))
    except (ValueError, LookupError) as error:
        raise ValueError(f"add --problem, because {' '.join(tokens)} is invalid: {error}") from None


def _get_instances(
    family: TemplateFamily, data_types: Sequence[type[DataType]]
) -> Sequence[KernelClass]:
    count = len(family.template.type_parameters)
    arguments = [*data_types] * count if len(data_types) == 1 else data_types
    if len(arguments) != count:
        return ()
    try:
        return family.instances(family.signature_type(*arguments))
    except ConstraintError:  # Its bounds or its limits exclude these types.
        return ()
