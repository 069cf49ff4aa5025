"""Importing the modules that define a user's templates and families."""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points
from pathlib import Path

from tilewright.cli.output import print_status

ENTRY_POINT_GROUP = "tilewright.templates"


def import_templates(names: Sequence[str]) -> None:
    """Loads the entry points, and then each module or file in `names`.

    A broken entry point is only a warning, because the command may not need it.
    """
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            with _guard_import(f"the entry point {entry_point.name} = {entry_point.value}"):
                entry_point.load()
        except ImportError as error:
            print_status(f"warning: {error}")
    if not names:
        return
    # Lazily, like the commands' implementations: it loads every built-in family.
    from algorithms.kernel_templates.loading import append_search_path, import_file

    append_search_path(Path.cwd())
    for name in names:
        with _guard_import(name):
            if name.endswith(".py") or Path(name).name != name:
                import_file(Path(name))
            else:
                importlib.import_module(name)


@contextlib.contextmanager
def _guard_import(name: str) -> Iterator[None]:
    """Keeps a module's output off stdout, and turns its failure into an error with its line."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        location = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        message = f"cannot import {name}: {location}{type(error).__name__}: {error}"
        raise ImportError(message) from error
