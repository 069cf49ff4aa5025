"""Third-party modules that are imported on first use, so that declaring a kernel needs neither."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["jinja2", "np"]


class _LazyModule:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # Introspection must not import.
            raise AttributeError(name)
        value = vars(self)[name] = getattr(importlib.import_module(self._module_name), name)
        return value


if TYPE_CHECKING:
    import jinja2
    import numpy as np
else:
    jinja2, np = _LazyModule("jinja2"), _LazyModule("numpy")
