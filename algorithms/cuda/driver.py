"""The CUDA driver's API, from the package cuda-bindings."""

from typing import Any

try:
    from cuda.bindings import driver as api
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "CUDA arrays need cuda-bindings: install tilewright with its `cuda` extra", name=error.name
    ) from None

__all__ = ["CudaError", "api", "call_driver"]


class CudaError(RuntimeError):
    """A function of the CUDA driver returned an error status."""


def call_driver(function_name: str, *arguments: Any) -> Any:
    """Returns the function's first result, if it has any, or raises `CudaError`."""
    status, *results = getattr(api, function_name)(*arguments)
    if status:
        raise CudaError(f"{function_name} returned {status.name}")
    return results[0] if results else None
