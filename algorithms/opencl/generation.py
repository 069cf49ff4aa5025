"""Rendering a kernel template over a contraction's views."""

from collections.abc import Sequence
from typing import Any

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.lazy_modules import jinja2
from algorithms.opencl.environment import get_environment
from algorithms.opencl.scope import Scope
from algorithms.placement import ceil_div, round_up
from concepts import DataType

ENTRY = "contract"


@attrs.frozen(kw_only=True)
class Launch:
    """One kernel launch. Its arguments are `sizes`, a `Call` and the buffer in each of `slots`.

    `groups` counts work-groups, `block` the work-items in each, and `cluster` the work-groups in
    a thread-block cluster. The `Call` holds each buffer's offset, then the `parameters`, as
    (index, type) pairs.
    A kernel with `scratch_bytes` takes them as one more buffer, in `scratch_slot`.
    """

    source: str
    groups: tuple[int, ...]
    block: tuple[int, ...]
    cluster: tuple[int, ...] = ()
    sizes: bytes
    slots: tuple[int, ...]
    parameters: tuple[tuple[int, type[DataType]], ...]
    scratch_bytes: int = 0
    scratch_slot: int | None = None


def generate(
    template: "str | jinja2.Template",
    contraction: Contraction,
    template_parameters: attrs.AttrsInstance | None = None,
    *,
    groups: Sequence[int],
    block: Sequence[int],
    k_step: int = 1,
    scratch_bytes: int = 0,
    **values: Any,
) -> Launch:
    """Renders a template that extends "kernel.cl".

    The template's variables are the fields of `template_parameters`, a frozen attrs instance, and
    any `values`. A `DynamicInt` among them becomes a kernel argument.
    `groups` counts work-groups and `block` the work-items in each. `k_step` is the workload's.
    """
    scope = Scope(contraction)
    k_per_part = contraction.extent("k")
    if contraction.parts > 1:
        k_per_part = DynamicInt(round_up(ceil_div(k_per_part, contraction.parts), k_step))
    if template_parameters is not None:
        values |= attrs.asdict(template_parameters, recurse=False)
    values = {
        k: scope.format_number(k, v) if isinstance(v, DynamicInt) else v for k, v in values.items()
    }
    source = (
        get_environment()
        .get_template(template)
        .render(
            c=contraction,
            scope=scope,
            block=(*block, 1, 1)[:3],
            is_single_work_item=all(size == 1 for size in block),
            k_per_part=k_per_part,
            scratch_bytes=scratch_bytes,
            **values,
        )
    )
    return Launch(
        source=source,
        groups=tuple(map(int, groups)),
        block=tuple(block),
        sizes=scope.pack_sizes(),
        slots=tuple(view.slot for view in contraction.views),
        parameters=tuple(scope.parameters.items()),
        scratch_bytes=scratch_bytes,
    )


def template_from(text: str) -> "jinja2.Template":
    """Compiles a user-defined template, which may extend and import the built-in ones."""
    return get_environment().from_string(text)
