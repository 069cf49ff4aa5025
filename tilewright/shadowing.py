"""Detecting a user's module that shadows the `concepts`, `reflect` or `algorithms` package."""

import importlib.util
import sys
from pathlib import Path


def require_own_packages() -> None:
    install_directory = Path(__file__).resolve().parent.parent
    for name in "concepts", "reflect", "algorithms":
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(name), "origin", None)
        if origin and Path(origin).resolve().parent != (install_directory / name).resolve():
            raise ImportError(
                f"{origin} shadows tilewright's package {name!r}; rename it, "
                "or run from another directory"
            )
