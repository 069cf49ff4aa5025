"""The Jinja environment in which all OpenCL C templates are rendered."""

import functools
from pathlib import Path

from algorithms.contraction import DynamicInt
from algorithms.lazy_modules import jinja2
from algorithms.opencl.conversions import Conversion, format_c_type, format_lane, format_width
from algorithms.opencl.operation_code import OperationCode
from algorithms.opencl.template_cache import create_template_cache


@functools.cache
def get_environment() -> "jinja2.Environment":
    """Shared templates are found by file name, and a family's by path in the package."""
    shared_directory = Path(__file__).with_name("templates")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([shared_directory, shared_directory.parents[1]]),
        undefined=jinja2.StrictUndefined,
        finalize=_reject_dynamic_value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=create_template_cache(),
    )
    environment.globals |= {
        "Conversion": Conversion,
        "OperationCode": OperationCode,
        "c_type": format_c_type,
        "format_lane": format_lane,
        "format_width": format_width,
        "ptx": False,
    }
    environment.tests["dynamic"] = lambda number: isinstance(number, DynamicInt)
    return environment


def _reject_dynamic_value(value: object) -> object:
    if isinstance(value, DynamicInt):
        raise TypeError(
            f"the template prints the run-time size {value}, which would need a build for each "
            "size; pass it to generate() as a value, or make it a constant with int()"
        )
    return value
