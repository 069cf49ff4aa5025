"""Reads the plugin's section of mypy's configuration file."""

import configparser
import tomllib
from pathlib import Path
from typing import Any

_SECTION, _OPTION = "tilewright.mypy", "family_modules"


def read_family_modules(config_file: Path) -> list[str]:
    """The names of the modules that define the project's own families."""
    text = config_file.read_text(encoding="utf-8")
    section: dict[str, Any]
    if config_file.suffix == ".toml":
        section = tomllib.loads(text).get("tool", {}).get("tilewright", {}).get("mypy", {})
    else:
        parser = configparser.RawConfigParser(default_section="")
        parser.read_string(text)
        section = dict(parser[_SECTION]) if parser.has_section(_SECTION) else {}
    if unknown_options := section.keys() - {_OPTION}:
        raise ValueError(f"{_SECTION} has only the option {_OPTION}, not {min(unknown_options)}")
    names = section.get(_OPTION, [])
    if isinstance(names, str):
        return names.replace(",", " ").split()
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"{_OPTION}: expected a list of module names, found {names!r}")
    return names
