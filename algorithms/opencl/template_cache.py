"""Caches compiled templates in the package's `__pycache__`, as Python caches bytecode.

Compiling them would be a third of a new process's time to its first result.
"""

import contextlib
import importlib.util
import sys
from pathlib import Path

from algorithms.lazy_modules import jinja2


def create_template_cache() -> "jinja2.BytecodeCache":
    """Jinja checks an entry against its template's text. A failure only costs a compilation."""

    class TemplateCache(jinja2.FileSystemBytecodeCache):
        def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with contextlib.suppress(Exception):  # A corrupt entry can raise any exception.
                super().load_bytecode(bucket)

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            if not sys.dont_write_bytecode:
                with contextlib.suppress(OSError):
                    super().dump_bytecode(bucket)

    directory = Path(importlib.util.cache_from_source(__file__)).parent
    # Increment the last number when the environment's options change, which Jinja does not detect.
    return TemplateCache(str(directory), f"%s.jinja-{jinja2.__version__}-2.cache")
