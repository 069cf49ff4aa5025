"""Decoding short strings, as in ckProfiler's and MIOpen's logs, and finding their kernels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from algorithms.ck.family import CkFamily
from algorithms.ck.short_fields import FIELDS_BY_LABEL, FIELDS_BY_NAME, SPLIT_K_PATTERN
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel_family import find_instances
from concepts import (
    DIRECTIONS,
    FP16,
    FP32,
    GKYXC,
    MATRIX_LAYOUTS,
    NHWGC,
    NHWGK,
    AnySignature,
    ConvSignature,
    GemmSignature,
    Signature,
)
from reflect import AnyFamily, Cursor, families
from reflect.family import REGISTERED

MAX_SHORT_STRING_LENGTH = 10_000

# CK appends these to a kernel's name without changing the order of its fields.
_VARIANT_SUFFIXES = re.compile(r"(?:_v1|_DirectLoad|_WmmaPorted)+$")
_FIELD_SEPARATOR = re.compile(r",(?![^()]*\))")  # A comma outside Seq(...).


@attrs.frozen
class ShortString:
    """The traits that a short string specifies.

    `family` is set if it is registered, and `is_complete` if `traits` has all its algorithm
    parameters. A field whose meaning is unknown is named by its position, as in `field_3`.
    """

    name: str
    traits: Mapping[str, Any]
    family: AnyFamily | None = None

    @property
    def family_name(self) -> str:
        return self.family.name if self.family else self.name

    @property
    def is_complete(self) -> bool:
        return self.family is not None and set(self.family.algorithm_parameters) <= set(self.traits)


def decode_short_string(text: str) -> ShortString:
    """Decodes CK's strings, whether shipped or not, and each registered family's default one."""
    if len(text) > MAX_SHORT_STRING_LENGTH:
        raise ValueError(f"a short string has at most {MAX_SHORT_STRING_LENGTH:,} characters")
    if match := SPLIT_K_PATTERN.match(text):
        traits = {name: _parse_ck_value(value) for name, value in match.groupdict().items()}
        labelled = _decode_labelled(_split_fields(text[match.end() :]))
        return ShortString(text.partition("_")[0], traits | labelled, REGISTERED["GemmXdlSplitK"])
    if not (match := re.fullmatch(r"(\w+)\s*<([^<>]*)>(.*)", text, re.DOTALL)):
        raise ValueError(f"expected a short string such as Name<1, 2>, found {text[:80]!r}")
    name, fields = match[1], _split_fields(match[2])
    for family in families():
        if family.name == name and not match[3]:
            return ShortString(name, _decode_parameters(family, fields), family)
    base_name = _VARIANT_SUFFIXES.sub("", name)
    ck_family = _find_ck_family(base_name)
    layouts = [layout.split() for layout in FIELDS_BY_NAME.get(base_name, ())]
    layouts += [ck_family.short_fields.split()] if ck_family else []
    if not (layouts or name.startswith("Device")):
        raise ValueError(f"{name} is neither a registered family nor one of CK's kernels")
    values = [field for field in fields if ":" not in field]
    numbered = [f"field_{number}" for number in range(1, len(values) + 1)]
    names = next((layout for layout in layouts if len(layout) == len(values)), numbered)
    traits = dict(zip(names, map(_parse_ck_value, values), strict=True))
    labelled_fields = [field for field in fields if ":" in field] + _split_fields(match[3])
    return ShortString(name, traits | _decode_labelled(labelled_fields), ck_family)


def instances_matching(text: str, signature: AnySignature | None = None) -> tuple[AnyKernel, ...]:
    """The shipped kernels with this short string.

    A short string names no types or layouts. Without a `signature`, the search covers
    `get_default_signatures()`.
    """
    if not (signature is None or isinstance(signature, Signature)):
        raise TypeError(f"signature: expected a ConvSignature or GemmSignature, not {signature!r}")
    expected = _normalize_short_string(text)
    signatures = get_default_signatures() if signature is None else (signature,)
    kernels = dict.fromkeys(kernel for each in signatures for kernel in find_instances(each))
    return tuple(
        k for k in kernels if _normalize_short_string(k.instance_string("short")) == expected
    )


def get_default_signatures() -> Iterator[AnySignature]:
    """fp16 and fp32, for 2D NHWGC convolutions and for GEMMs with a row-major result."""
    data_type: Any
    for data_type in FP16, FP32:
        for direction in DIRECTIONS:
            yield ConvSignature(
                spatial_dim=2,
                direction=direction,
                data_type=data_type,
                input=NHWGC,
                weight=GKYXC,
                output=NHWGK,
            )
        yield from (GemmSignature(data_type, a, b) for a in MATRIX_LAYOUTS for b in MATRIX_LAYOUTS)


def _normalize_short_string(text: str) -> str:
    """Removes whitespace, a split-K count such as +4, and all text after the closing bracket."""
    return re.sub(r"\s|(?<=>).*|\+\d+\s*$", "", text)


def _split_fields(text: str) -> list[str]:
    text = text.strip().removeprefix(",")
    return [field.strip() for field in _FIELD_SEPARATOR.split(text)] if text else []


def _decode_parameters(family: AnyFamily, fields: Sequence[str]) -> dict[str, Any]:
    names = list(family.algorithm_parameters)
    if len(fields) != len(names):
        raise ValueError(
            f"{family.name}'s short string has {len(names)} fields ({', '.join(names)}), "
            f"found {len(fields)}"
        )
    traits = {}
    for name, field in zip(names, fields, strict=True):
        cursor = Cursor(field)
        traits[name] = cursor.read_value(family.trait_types[name], name)
        cursor.read_pattern(r"$", f"the end of {name}")
    return traits


def _find_ck_family(name: str) -> CkFamily[Any, Any, Any] | None:
    for family in families(CkFamily):
        name_template = getattr(family, "ck_name", "")
        if name in map(name_template.format, family.operations):
            return family
    return None


def _decode_labelled(fields: Sequence[str]) -> dict[str, Any]:
    """Decodes `Label: value` fields. A value with several traits separates them with x."""
    traits: dict[str, Any] = {}
    for field in fields:
        label, _, value = (part.strip() for part in field.partition(":"))
        if not value:  # ckProfiler's "KBatch 4", or backward data's unlabelled specialization.
            label, _, value = label.partition(" ")
            label, value = (label, value) if value else ("", label)
        names = FIELDS_BY_LABEL.get(label, label).split()
        values = value.split("x") if len(names) > 1 else [value]
        if not value or len(values) != len(names):
            raise ValueError(f"expected values for {', '.join(names)}, found {field!r}")
        traits |= zip(names, map(_parse_ck_value, values), strict=True)
    return traits


def _parse_ck_value(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
