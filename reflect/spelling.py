"""The grammar of a full instance string. One `Spelling` both prints and parses it."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from reflect.tokens import Cursor, TokenOverrides, format_value
from reflect.traits import Style, Traits


@attrs.frozen
class Spelling:
    """`name_field_field` or `name<field,field>`, where each field is a trait.

    A parameter that is not among `fields` must be `fixed` or have a default in `omitted`. It is
    then appended as `name=value` whenever it differs, so two kernels never share a string.
    """

    name: str
    style: Style
    fields: tuple[str, ...]
    # Trait values that `name` implies. The spelling applies only to kernels that have them.
    fixed: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    # A default is a value, or a function of the values that come before it.
    omitted: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    token_overrides: TokenOverrides = attrs.field(factory=dict, kw_only=True)
    # Flags that print as true or false, and not as 1 or 0.
    true_or_false: frozenset[str] = attrs.field(default=frozenset(), kw_only=True)

    @property
    def prefix(self) -> str:
        return self.name + ("<" if self.style == "angle" else "_")

    @property
    def _separator(self) -> str:
        return "," if self.style == "angle" else "_"

    def with_omitted(self, defaults: Mapping[str, Any]) -> Self:
        """The spelling in which the parameters in `defaults` are omitted instead of fields."""
        fields = tuple(name for name in self.fields if name not in defaults)
        return attrs.evolve(self, fields=fields, omitted={**self.omitted, **defaults})

    def applies_to(self, traits: Traits) -> bool:
        return all(getattr(traits, name) == value for name, value in self.fixed.items())

    def format_traits(self, traits: Traits) -> str:
        values = {
            name: getattr(traits, name) for name in (*self.fixed, *self.fields, *self.omitted)
        }
        parts = [self.format_field(name, values[name]) for name in self.fields]
        parts += [
            f"{name}={self.format_field(name, values[name])}"
            for name in self.omitted
            if name not in self.fields and values[name] != self._get_default(name, values)
        ]
        return self.prefix + self._separator.join(parts) + ">" * (self.style == "angle")

    def parse(self, text: str, field_types: Mapping[str, Any]) -> list[tuple[str, Any, int]]:
        """The name, the value and the position of every field, including omitted ones.

        A field that has a default may be missing from the end, as in CK's older strings.
        """
        cursor = Cursor(text, self.token_overrides)
        cursor.skip_literal(self.prefix)
        parsed_fields = [(name, value, 0) for name, value in self.fixed.items()]

        def read_field(name: str) -> None:
            start = cursor.position
            parsed_fields.append((name, cursor.read_value(field_types[name], name), start))

        for index, name in enumerate(self.fields):
            if index and not cursor.skip_literal(self._separator):
                if name in self.omitted:
                    break
                cursor.raise_error(f"{self._separator!r} and then {name}")
            read_field(name)
        values = {name: value for name, value, _ in parsed_fields}
        for name in (name for name in self.omitted if name not in values):
            if cursor.skip_literal(f"{self._separator}{name}="):
                read_field(name)
            else:
                parsed_fields.append((name, self._get_default(name, values), cursor.position))
            values[name] = parsed_fields[-1][1]
        terminator = ">" * (self.style == "angle")
        if text[cursor.position :] != terminator:
            cursor.raise_error(f"{terminator!r} and then the end" if terminator else "the end")
        return parsed_fields

    def format_field(self, name: str, value: Any) -> str:
        return (
            str(value).lower()
            if name in self.true_or_false
            else format_value(value, self.token_overrides)
        )

    def _get_default(self, name: str, values: Mapping[str, Any]) -> Any:
        default = self.omitted[name]
        return default(values) if callable(default) and not isinstance(default, type) else default
