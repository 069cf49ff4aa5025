"""The only code that the plugin runs: the library, and the modules that the configuration lists."""

import hashlib
import importlib
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

LIBRARY_PACKAGES = ("concepts", "reflect", "algorithms")

_ROOT = Path(__file__).parents[2]

# A process imports a module once, so this outlives the plugin's instances, as in `dmypy run`.
_imported_files: dict[Path, tuple[int, int] | None] = {}
_family_files: set[Path] = set()


@attrs.frozen
class TrustedCode:
    """`digest` changes with any file on which a verdict depends, other than the checked ones."""

    module_names: frozenset[str]
    digest: str

    def contains(self, module_name: str) -> bool:
        return is_library_module(module_name) or module_name in self.module_names


def is_library_module(module_name: str) -> bool:
    return module_name.partition(".")[0] in LIBRARY_PACKAGES


def import_trusted_code(module_names: Sequence[str], search_path: Sequence[str]) -> TrustedCode:
    """Imports `module_names`, looking in the directories of `search_path` first."""
    previous_modules, previous_path = set(sys.modules), sys.path[:]
    sys.path[:0] = search_path
    try:
        for name in module_names:
            try:
                importlib.import_module(name)
            except (Exception, SystemExit) as error:
                message = f"cannot import {name}: {type(error).__name__}: {error}"
                raise ValueError(message) from error
    finally:
        sys.path[:] = previous_path
    _family_files.update(_get_module_files({*sys.modules} - previous_modules | {*module_names}))
    files = sorted({*_find_library_files(), *_family_files})
    digest = hashlib.sha256(repr(sorted(module_names)).encode())
    for file in files:
        _imported_files.setdefault(file, _get_file_version(file))
        digest.update(file.read_bytes() if file.exists() else b"")
    return TrustedCode(frozenset(module_names), digest.hexdigest())


def has_imported_code_changed() -> bool:
    """Whether a file has been edited since this process imported it."""
    return any(_get_file_version(file) != version for file, version in _imported_files.items())


def _find_library_files() -> Iterable[Path]:
    for directory in (*(_ROOT / package for package in LIBRARY_PACKAGES), Path(__file__).parent):
        yield from directory.rglob("*.py")


def _get_module_files(module_names: Iterable[str]) -> Iterable[Path]:
    for name in module_names:
        if name.partition(".")[0] not in sys.stdlib_module_names:
            file = getattr(sys.modules[name], "__file__", None)
            if isinstance(file, str) and file.endswith(".py"):
                yield Path(file).absolute()


def _get_file_version(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
