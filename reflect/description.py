"""Descriptions of a kernel, as text and as JSON."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

import attrs

from reflect.family import Outline
from reflect.tokens import format_value
from reflect.traits import HasTraits, Style, Traits, get_kernel_traits

type KernelOrClass = HasTraits[Any] | type[HasTraits[Any]]


@attrs.frozen
class Description:
    """The result of `describe`."""

    traits: Traits

    def instance_string(self, style: Style = "underscore") -> str:
        return self.traits.instance_string(style)

    def brief(self) -> str:
        """One line, such as "2D Forward convolution"."""
        return self.traits.family.brief(self.traits)

    def detailed(self) -> str:
        """A tree of the signature, the algorithm, and the traits that do not affect the source."""
        family = self.traits.family
        outline = dict(family.outline(self.traits))
        if inert := family.inert(self.traits):
            outline["Inert on this engine"] = inert
        return "\n".join((family.title(self.traits), *_format_tree(outline, "")))

    def as_dict(self) -> dict[str, Any]:
        """The full description, in types that `json.dumps` accepts."""
        family = self.traits.family
        values = ((name, getattr(self.traits, name, None)) for name in family.trait_types)
        return {
            "family": family.name,
            "brief": self.brief(),
            "instance_string": self.instance_string(),
            "traits": {
                name: _convert_to_json(value) for name, value in values if value is not None
            },
            "inert": dict(family.inert(self.traits)),
        }

    def __str__(self) -> str:
        return self.detailed()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's display hook."""
        printer.text(self.detailed())


@attrs.frozen
class Difference:
    """The result of `diff`. It is true when the kernels differ."""

    changes: Mapping[str, tuple[Any, Any]]  # None if one kernel lacks the trait

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __str__(self) -> str:
        lines = (f"{name}: {old} → {new}" for name, (old, new) in self.changes.items())
        return "\n".join(lines) or "no differences"


def describe(kernel: KernelOrClass) -> Description:
    """The description of a kernel class or object."""
    return Description(get_kernel_traits(kernel))


def diff(first: KernelOrClass, second: KernelOrClass) -> Difference:
    """The traits in which two kernels differ."""
    left, right = (
        {"family": description["family"], **description["traits"]}
        for description in (describe(first).as_dict(), describe(second).as_dict())
    )
    pairs = {name: (left.get(name), right.get(name)) for name in left | right}
    return Difference({name: pair for name, pair in pairs.items() if pair[0] != pair[1]})


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_convert_to_json(item) for item in value]
    return format_value(value) if isinstance(value, Enum | type) else value


def _format_tree(outline: Outline, indent: str) -> Iterator[str]:
    for position, (label, content) in enumerate(outline.items(), 1):
        connector, child_indent = ("└─ ", "   ") if position == len(outline) else ("├─ ", "│  ")
        if isinstance(content, str):
            yield f"{indent}{connector}{label}: {content}"
        else:
            yield f"{indent}{connector}{label}"
            yield from _format_tree(content, indent + child_indent)
