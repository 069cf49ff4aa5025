"""Formats and parses the tokens of an instance string. The text is never evaluated."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

from concepts import ElementwiseOperation, get_operation
from concepts.elementwise import NAME_PATTERN
from concepts.subtyping import erase_new_type
from concepts.type_hints import UNION_ORIGINS, resolve_type

# Tokens that replace a value's default token in one spelling, such as `half` for `fp16`.
type TokenOverrides = Mapping[Any, str]


class InstanceStringError(ValueError):
    """An instance string is malformed."""

    def __init__(self, text: str, position: int, expected: str) -> None:
        super().__init__(text, position, expected)
        self.text, self.position, self.expected = text, position, expected

    def __str__(self) -> str:
        remainder = self.text[self.position :]
        found = repr(remainder[:32] + "..." * (len(remainder) > 32)) if remainder else "the end"
        return f"at position {self.position}: expected {self.expected}, found {found}"


def format_value(value: Any, token_overrides: TokenOverrides | None = None) -> str:
    """The token for a number, a bool, a string, an enum member, a tag, or a tuple of these."""
    if isinstance(value, tuple):
        items = ",".join(format_value(item, token_overrides) for item in value)
        constructor = "Seq" if all(isinstance(item, int) for item in value) else "Tuple"
        return f"{constructor}({items})" if value else "EmptyTuple"
    if token_overrides and value in token_overrides:
        return token_overrides[value]
    if isinstance(value, type):
        name = None if issubclass(value, ElementwiseOperation) else vars(value).get("name")
        return name if isinstance(name, str) else value.__name__
    if isinstance(value, Enum):
        return value.value if isinstance(value, str) else value.name
    if isinstance(value, str):
        return "".join(
            chr(byte) if chr(byte).isalnum() and byte < 128 else f"%{byte:02X}"
            for byte in value.encode()
        )
    return repr(int(value) if isinstance(value, bool) else value)


class Cursor:
    """Reads an instance string from left to right."""

    def __init__(self, text: str, token_overrides: TokenOverrides | None = None) -> None:
        self.text, self.position, self.token_overrides = text, 0, token_overrides

    def raise_error(self, expected: str) -> NoReturn:
        raise InstanceStringError(self.text, self.position, expected)

    def skip_literal(self, literal: str) -> bool:
        """Consumes `literal` if it is next, and returns whether it was."""
        found = self.text.startswith(literal, self.position)
        self.position += len(literal) * found
        return found

    def read_pattern(self, pattern: str, expected: str) -> str:
        found = re.compile(pattern).match(self.text, self.position) or self.raise_error(expected)
        self.position = found.end()
        return found[0]

    def read_value(self, hint: Any, field: str) -> Any:
        """Parses the next value as the type `hint`. `field` names it in an error."""
        hint = erase_new_type(hint)
        if get_origin(hint) in UNION_ORIGINS:  # of tuples that differ in length
            return self._read_tuple(get_args(hint), field)
        if get_origin(hint) is tuple:
            return self._read_tuple((hint,), field)
        if hint is bool:
            return self._read_choice({"0": False, "1": True, "false": False, "true": True}, field)
        if hint is int:
            return int(self.read_pattern(r"-?[0-9]{1,30}(?![0-9A-Za-z.])", f"{field} (an integer)"))
        if hint is float:
            number = r"-?(?:inf|[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)"
            return float(self.read_pattern(number, f"{field} (a number)"))
        if hint is str:
            token = self.read_pattern(r"(?:[0-9A-Za-z]|%[0-9A-F]{2})*", field)
            escaped = re.sub(r"%(..)", lambda code: chr(int(code[1], 16)), token)
            return escaped.encode("latin-1").decode(errors="replace")
        if get_origin(hint) is type:
            return self._read_tag(get_args(hint)[0], field)
        choices = get_args(hint) if get_origin(hint) is Literal else hint
        return self._read_choice(
            {format_value(choice, self.token_overrides): choice for choice in choices}, field
        )

    def _read_tag(self, base: Any, field: str) -> Any:
        base = resolve_type(base.__bound__) if isinstance(base, TypeVar) else base
        if base is not ElementwiseOperation:
            tags = [tag for tag in _iter_subclasses(base) if not tag.__subclasses__()]
            return self._read_choice(
                {format_value(tag, self.token_overrides): tag for tag in tags}, field
            )
        start, expected = self.position, f"{field} (a known elementwise operation)"
        try:
            return get_operation(self.read_pattern(NAME_PATTERN, expected))
        except ValueError as error:
            raise InstanceStringError(self.text, start, expected) from error

    def _read_tuple(self, options: tuple[Any, ...], field: str) -> tuple[Any, ...]:
        start = self.position
        items: list[Any] = []
        item_type_lists = [get_args(option) for option in options]
        longest = max(item_type_lists, key=len)
        if not self.skip_literal("EmptyTuple"):
            self.read_pattern(r"(?:Seq|Tuple)\(", f"{field} (Seq(...), Tuple(...) or EmptyTuple)")
            while not items or self.skip_literal(","):
                hint = longest[0 if ... in longest else min(len(items), len(longest) - 1)]
                items.append(self.read_value(hint, f"an item of {field}"))
            self.read_pattern(r"\)", f"',' or ')' in {field}")
        if not any(
            ... in item_types or len(item_types) == len(items) for item_types in item_type_lists
        ):
            lengths = " or ".join(str(len(item_types)) for item_types in item_type_lists)
            raise InstanceStringError(self.text, start, f"{field} ({lengths} items)")
        return tuple(items)

    def _read_choice(self, choices: Mapping[str, Any], field: str) -> Any:
        # Longest first: a token such as G_K_YX_C may contain the separator, and start with G_K.
        pattern = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
        choice_list = ", ".join(list(choices)[:9]) + ", ..." * (len(choices) > 9)
        return choices[
            self.read_pattern(f"(?:{pattern})(?![0-9A-Za-z])", f"{field} (one of {choice_list})")
        ]


def _iter_subclasses(base: type[object]) -> Iterator[type]:
    for child in base.__subclasses__():
        yield child
        yield from _iter_subclasses(child)
