"""Templates, traits, instance strings and descriptions, for any family of kernels."""

from reflect.description import Description, Difference, describe, diff
from reflect.family import AnyFamily, Built, Family, Outline, split_key
from reflect.registry import choose_family, families, from_string, on_register, register
from reflect.spelling import Spelling
from reflect.suggestions import LimitConstraintError
from reflect.template import Template, specialize
from reflect.tokens import Cursor, InstanceStringError, format_value
from reflect.traits import HasTraits, InstanceTraits, Style, Traits, member

__all__ = [
    "AnyFamily",
    "Built",
    "Cursor",
    "Description",
    "Difference",
    "Family",
    "HasTraits",
    "InstanceStringError",
    "InstanceTraits",
    "LimitConstraintError",
    "Outline",
    "Spelling",
    "Style",
    "Template",
    "Traits",
    "choose_family",
    "describe",
    "diff",
    "families",
    "format_value",
    "from_string",
    "member",
    "on_register",
    "register",
    "specialize",
    "split_key",
]
