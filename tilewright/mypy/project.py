"""The source files of the modules in mypy's build."""

import re
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from mypy.nodes import MypyFile
from mypy.options import Options

from tilewright.mypy.sources import Source, parse_source
from tilewright.mypy.trusted_code import TrustedCode

_PLUGIN_PACKAGE = __name__.rpartition(".")[0]
_REGISTER_IMPORT = re.compile(
    rb"""from\ reflect[\w.]*\ import\ (\* | ([^\n(]* | \([^)]*) \bregister\b)
    | reflect(\.registry)?\.register\b
    | import\ reflect[\w.]*\ as\b""",
    re.VERBOSE,
)


def read_source_text(path: str, options: Options) -> bytes | None:
    """The text that mypy checks for `path`. None for a stub, or if there is no such file."""
    if path.endswith(".pyi"):
        return None
    for original, shadow in options.shadow_file or ():
        if Path(original).resolve() == Path(path).resolve():
            path = shadow
    try:
        return Path(path).read_bytes()
    except OSError:
        return None


class Project:
    """Caches what it reads, so an instance must not outlive the check of one module.

    It adds the name of each module that it parses to `read_modules`.
    """

    def __init__(
        self,
        modules: Mapping[str, MypyFile],
        options: Options,
        trusted_code: TrustedCode,
        read_modules: set[str],
    ) -> None:
        self._read_modules = read_modules
        self.modules, self.options, self.trusted_code = modules, options, trusted_code
        self.sources: dict[str, Source | None] = {}
        self._matches_import: dict[str, bool] = {}

    def load_source(self, module_name: str) -> Source | None:
        if module_name not in self.sources:
            self._read_modules.add(module_name)
            text = self._read_text(module_name)
            self.sources[module_name] = (
                None
                if text is None
                else parse_source(module_name, self._is_package(module_name), text)
            )
        return self.sources[module_name]

    def is_mutated(self, name: str) -> bool:
        """Whether a module that has been read assigns to an attribute with, or of, this name."""
        return any(source and name in source.mutated_names for source in self.sources.values())

    def matches_import(self, module_name: str) -> bool:
        """Whether mypy checks the same code under this name as this process has imported."""
        if module_name not in self._matches_import:
            file = getattr(sys.modules.get(module_name), "__file__", None)
            text = read_source_text(file, self.options) if file else None
            is_same = text is not None and text == self._read_text(module_name)
            self._matches_import[module_name] = is_same
        return self._matches_import[module_name]

    @cached_property
    def may_register_families(self) -> bool:
        """Whether a module that the plugin has not imported may register a family."""
        return any(map(_REGISTER_IMPORT.search, self._untrusted_texts))

    def may_define_template(self, name: str) -> bool:
        """Whether such a module has a class of this name. A `KernelTemplate` registers itself."""
        pattern = re.compile(rb"class %b\b" % re.escape(name.encode()))
        return any(map(pattern.search, self._untrusted_texts))

    @cached_property
    def _untrusted_texts(self) -> list[bytes]:
        imported = {name for name in sys.modules if self.trusted_code.contains(name)}
        names = (n for n in self.modules if n not in imported and not n.startswith(_PLUGIN_PACKAGE))
        return [text for name in names if (text := self._read_text(name))]

    def _is_package(self, module_name: str) -> bool:
        return self.modules[module_name].is_package_init_file()

    def _read_text(self, module_name: str) -> bytes | None:
        if module_name not in self.modules:
            return None
        path = self.modules[module_name].path
        is_namespace_package = Path(path).is_dir()
        return b"" if is_namespace_package else read_source_text(path, self.options)
