"""The mypy plugin, which checks constant kernel declarations: `plugins = tilewright.mypy`.

It evaluates a declaration from its source text and calls the real builder, so that no limit is
written twice.
"""

from mypy.plugin import Plugin

from tilewright.mypy.hooks import TilewrightPlugin
from tilewright.mypy.trusted_code import has_imported_code_changed

__version__: str


def plugin(version: str) -> type[Plugin]:
    """mypy's entry point. `dmypy run` calls it each time, and restarts if `__version__` changes."""
    global __version__
    __version__ = "outdated" if has_imported_code_changed() else "current"
    return TilewrightPlugin
