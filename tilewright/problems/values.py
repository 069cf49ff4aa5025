"""Parsing single values, with errors that name the parameter."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any


def parse_integer(name: str, token: str, minimum: int | None = None) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", token):
        raise ValueError(f"{name} must be an integer of up to 18 digits, got {token!r}")
    if minimum is not None and int(token) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {token}")
    return int(token)


def select_option[T](name: str, key: Any, options: Mapping[Any, T]) -> T:
    if key not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(str, options))}; got {key!r}")
    return options[key]


def suggest_name(token: str, valid_names: Iterable[str]) -> str:
    """An error message's suffix with the closest of `valid_names`, or "" if none is close."""
    matches = difflib.get_close_matches(token, list(valid_names), n=1, cutoff=0.7)
    return f"; did you mean {matches[0]}?" if matches else ""
