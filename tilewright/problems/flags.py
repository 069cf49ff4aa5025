"""The `-f value` and `--flag value` arguments of MIOpenDriver and the BLAS benchmarks."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.problems.values import parse_integer, select_option, suggest_name


class FlagTable:
    """A program's flags, declared as `name,alias=default` with optional alias and default.

    A name that ends in `?` is a switch: given without a value, it is 1. An `ignored` flag does not
    affect the problem; if its default is an integer, its value must be one. An `unsupported` flag
    is accepted only with its default.
    """

    def __init__(self, supported: str, ignored: str, unsupported: str) -> None:
        self.defaults: dict[str, str] = {}
        self.labels: dict[str, str] = {}
        self.names_by_flag: dict[str, str] = {}
        self.switches: set[str] = set()
        self._declare_flags(supported)
        self.ignored = self._declare_flags(ignored)
        self.unsupported = self._declare_flags(unsupported)

    def _declare_flags(self, declarations: str) -> set[str]:
        names = set()
        for declaration in declarations.split():
            spellings, _, default = declaration.partition("=")
            declared_name, _, alias = spellings.partition(",")
            name = declared_name.removesuffix("?")
            if name != declared_name:
                self.switches.add(name)
            self.defaults[name] = default
            self.labels[name] = f"--{name}"
            self.names_by_flag[f"--{name}"] = name
            if alias:
                alias_flag = f"-{alias}" if len(alias) == 1 else f"--{alias}"
                self.labels[name] += f" ({alias_flag})"
                self.names_by_flag[alias_flag] = name
            names.add(name)
        return names

    def is_continuation(self, tokens: Sequence[str]) -> bool:
        """Whether `tokens` start with a flag and include one of this table's."""
        flags = (token.partition("=")[0] for token in tokens)
        return tokens[0].startswith("-") and any(flag in self.names_by_flag for flag in flags)


class Flags:
    """One command's values by long name. The last value of a repeated flag is used."""

    def __init__(self, table: FlagTable, tokens: Sequence[str]) -> None:
        self.labels = table.labels
        explicit_values = _parse_flags(table, tokens)
        self._values = table.defaults | explicit_values
        for name, value in explicit_values.items():
            if name in table.ignored and table.defaults[name].isdigit():
                self.get_integer(name, minimum=None)
            elif name in table.unsupported and value != table.defaults[name]:
                raise ValueError(f"{self.labels[name]} {value} is not supported")

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def get_integer(self, name: str, minimum: int | None = 0) -> int:
        return parse_integer(self.labels[name], self[name], minimum)

    def get_float(self, name: str) -> float:
        try:
            return float(self[name])
        except ValueError:
            raise ValueError(f"{self.labels[name]} must be a number, got {self[name]!r}") from None

    def get_option[T](self, name: str, options: Mapping[Any, T]) -> T:
        return select_option(self.labels[name], self[name], options)


def is_flag(token: str) -> bool:
    """A negative number is a value, not a flag."""
    return re.match(r"-[^\d.]", token) is not None


def split_assignments(tokens: Sequence[str]) -> list[str]:
    """Splits each `--flag=value` into two tokens."""
    parts = (token.split("=", 1) if token.startswith("--") else [token] for token in tokens)
    return [part for pair in parts for part in pair]


def _parse_flags(table: FlagTable, tokens: Sequence[str]) -> dict[str, str]:
    values = {}
    remaining = deque(split_assignments(tokens))
    while remaining:
        flag = remaining.popleft()
        if not flag.startswith("-"):
            raise ValueError(f"expected a flag such as -n, found {flag!r}")
        if (name := table.names_by_flag.get(flag)) is None:
            raise ValueError(f"unknown flag {flag}{suggest_name(flag, table.names_by_flag)}")
        if remaining and not is_flag(remaining[0]):
            values[name] = remaining.popleft()
        elif name in table.switches:
            values[name] = "1"
        else:
            raise ValueError(f"{flag} needs a value")
    return values
