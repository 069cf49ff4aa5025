"""Finds the Python files under some paths, and imports them with error recovery."""

import ast
import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from algorithms.kernel_templates.loading import locate_module
from tilewright.lint.findings import Finding
from tilewright.lint.recovery import RECOVERY_NAME, Recovery, add_recovery, find_linted_frames

# Importing these would run a program.
_SKIPPED_FILES = {"__main__.py", "setup.py"}


def find_python_files(paths: Sequence[Path]) -> list[Path]:
    """Searches directories recursively, except hidden ones and virtual environments."""
    files: list[Path] = []
    for path in paths:
        found = [path] if path.is_file() and path.suffix == ".py" else list(_search_directory(path))
        if not found:
            raise ValueError(f"{path} is neither a Python file nor a directory that has one")
        files += (file.resolve() for file in found)
    return list(dict.fromkeys(files))


def _search_directory(root: Path) -> Iterator[Path]:
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not (name.startswith(".") or (directory / name / "pyvenv.cfg").exists())
        )
        for name in sorted(set(names) - _SKIPPED_FILES):
            if name.endswith(".py") and not name.startswith("."):
                yield directory / name


class _RecoveringLoader(SourceFileLoader):
    """Neither reads nor writes bytecode files, which must not hold transformed code."""

    def __init__(self, name: str, file: Path, importer: "Importer") -> None:
        super().__init__(name, str(file))
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        self._importer.imported_files.add(Path(self.path))
        tree = add_recovery(ast.parse(self.get_data(self.path), self.path))
        vars(module)[RECOVERY_NAME] = self._importer.recovery
        exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))


class Importer:
    """A finder for `sys.meta_path`, so that the files also recover when one imports another."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.recovery = Recovery()
        self.imported_files: set[Path] = set()
        self._files = dict.fromkeys(files)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and (file := Path(spec.origin).resolve()) in self._files):
            return None
        spec.loader = _RecoveringLoader(name, file, self)
        return spec

    def import_files(self, preload: Callable[[], object]) -> None:
        """`preload` may import some of the files itself, and they still run only once."""
        with self._activate(Path.cwd()):
            preload()
        for file in self._files:
            root, name = locate_module(file)
            try:
                with self._activate(root):
                    if file not in self.imported_files:
                        self._import_file(file, root, name)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # Including `sys.exit` and `pytest.skip`.
                self.recovery.findings.add(
                    Finding.from_exception(*_locate_error(error, file), error)
                )

    def _import_file(self, file: Path, root: Path, name: str) -> None:
        package = name.partition(".")[0]
        loaded_file = Path(getattr(sys.modules.get(package), "__file__", None) or "").resolve()
        if loaded_file in self.imported_files and not loaded_file.is_relative_to(root / package):
            _unload_package(package)  # Another linted directory has a module of this name.
        if all(part.isidentifier() for part in name.split(".")):
            importlib.import_module(name)
        if file not in self.imported_files:  # Its name is invalid, or belongs to a loaded module.
            loader = _RecoveringLoader(f"{name}_linted", file, self)
            spec = ModuleSpec(loader.name, loader, origin=loader.path)
            spec.has_location = True
            module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
            loader.exec_module(module)

    @contextlib.contextmanager
    def _activate(self, root: Path) -> Iterator[None]:
        """The module search path of both `python file.py` and `python -m package.module`."""
        saved = sys.path[:], sys.meta_path[:], sys.argv[:]
        sys.path[:0] = str(root), str(Path.cwd())
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        del sys.argv[1:]
        try:
            yield
        finally:
            sys.path[:], sys.meta_path[:], sys.argv[:] = saved


def _locate_error(error: BaseException, imported_file: Path) -> tuple[str, int]:
    """The innermost linted line, which is the same whichever module imports the failing one."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).exists():
        return error.filename, error.lineno or 1
    locations = [(frame.f_code.co_filename, line) for frame, line in find_linted_frames(error)]
    return locations[-1] if locations else (str(imported_file), 1)


def _unload_package(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
