"""Keeps stored pickles loadable. A pickle names each class by the module that held it then."""

import importlib
import sys

_CK_FAMILY_MODULES = "dl", "tile", "xdl_backward", "xdl_forward", "xdl_split_k"
_MODULES_OF_0_3_0 = {
    "algorithms.interfaces": "algorithms.typed.interfaces",
    "algorithms.tensor": "algorithms.typed.tensor",
    **{f"algorithms.families.{n}": f"algorithms.ck.families.{n}" for n in _CK_FAMILY_MODULES},
}


def register_stored_module_names() -> None:
    """`pickle` imports the package `algorithms` first, and then finds these in `sys.modules`."""
    for stored_name, current_name in _MODULES_OF_0_3_0.items():
        sys.modules[stored_name] = importlib.import_module(current_name)
