"""Importing the module that defines a template, from a file that need not be on `sys.path`."""

import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path

from reflect.family import REGISTERED, AnyFamily

_MAIN_MODULES = "__main__", "__mp_main__"


def locate_module(file: Path) -> tuple[Path, str]:
    """The directory that holds the file's outermost package, and the module's name from there."""
    root = next(parent for parent in file.parents if not (parent / "__init__.py").exists())
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    return root, name.removesuffix(".__init__")


def append_search_path(directory: Path) -> None:
    """Last, so that its files shadow no installed module."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def import_file(file: Path, module_name: str | None = None) -> None:
    """Imports the file once: as `module_name`, or else under the name that its neighbours use."""
    file = file.resolve(strict=True)
    root, natural_name = locate_module(file)
    append_search_path(root)
    if module_name in (None, natural_name) and _find_module_file(natural_name) == file:
        importlib.import_module(natural_name)
        return
    # The natural name is invalid, or belongs to another module.
    name = module_name or f"_imported_{hashlib.sha256(os.fsencode(file)).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        if not (spec and spec.loader):
            raise ImportError(f"{file} is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise


def restore_family(name: str, module_name: str, file: str | None) -> AnyFamily:
    """Unpickles a template's family. A main module is never run, because it is a program."""
    if name not in REGISTERED and module_name not in _MAIN_MODULES:
        if _find_module_file(module_name):
            importlib.import_module(module_name)
        elif file and Path(file).is_file():
            import_file(Path(file), module_name)
    if name not in REGISTERED:
        raise ImportError(
            f"this process cannot import the template {name}, which {file or module_name} defined; "
            "define it at the top level of a module that every process can import"
        )
    return REGISTERED[name]


def _find_module_file(module_name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module_name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
