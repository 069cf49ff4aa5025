"""The shipped instance tables. Each row is an algorithm, and the caller supplies the signature."""

import itertools
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib import resources
from typing import Any

import attrs

from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from concepts import FP32, AnySignature
from reflect import Cursor, families, format_value


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Table:
    """`rows` give the `columns`. They are crossed with the `choices` of every other parameter."""

    name: str
    family: ContractionFamily[Any, Any, Any]
    data_types: list[str]
    layouts: list[str] | None = None  # for a GEMM; convolutions take all that their family does
    columns: str
    choices: Mapping[str, str]
    rows: list[str]

    def admits_signature(self, signature: AnySignature) -> bool:
        types = {format_value(tensor.data_type) for tensor in signature.tensors}
        return (
            self.family.admits_signature(signature)
            and any(types == {name} for name in self.data_types)
            and signature.accumulation_data_type is FP32
            and self.layouts
            in (None, [format_value(tensor.layout) for tensor in signature.tensors])
        )

    def instances(self, signature: AnySignature) -> tuple[AnyKernel, ...]:
        """The rows in order with the first choices, then again with each other combination."""
        if not self.admits_signature(signature):
            expected = " or ".join(self.data_types) + "".join(f" {n}" for n in self.layouts or ())
            raise TypeError(f"{self.name} is for {self.family.operations[0]} in {expected}")
        return tuple(self.family.build(signature, row).Instance for row in self.algorithms)

    @cached_property
    def algorithms(self) -> tuple[Any, ...]:
        names = *self.columns.split(), *self.choices
        return tuple(
            self.family.make_algorithm(
                dict(self._parse_values(names, (*row.split(), *combination)))
            )
            for combination in itertools.product(*map(str.split, self.choices.values()))
            for row in self.rows
        )

    def _parse_values(
        self, names: tuple[str, ...], tokens: tuple[str, ...]
    ) -> Iterator[tuple[str, Any]]:
        for name, token in zip(names, tokens, strict=True):
            yield name, Cursor(token).read_value(self.family.trait_types[name], name)


@cache
def tables() -> Mapping[str, Table]:
    """Every table by its name. CK's keep the names that they have there."""
    text = resources.files(__package__).joinpath("tables.toml").read_text(encoding="utf-8")
    document = tomllib.loads(text)
    by_name = {family.name: family for family in families(ContractionFamily)}
    result = {}
    for name, entry in document["tables"].items():
        defaults = document["families"][entry["family"]]
        merged = {
            "family": by_name[entry["family"]],
            "choices": defaults["choices"] | entry.get("choices", {}),
        }
        result[name] = Table(name=name, **(defaults | entry | merged))
    return result
