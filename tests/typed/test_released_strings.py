"""Instance strings that users may have stored."""

from pathlib import Path

import pytest

from algorithms import Patch, build
from reflect import from_string

FILES = sorted((Path(__file__).parents[1] / "data").glob("instance_strings_*.txt"))
RELEASED = [text for file in FILES for text in file.read_text().split()]


@pytest.mark.parametrize("text", RELEASED)
def test_a_released_string_still_names_its_kernel(text):
    assert from_string(text).instance_string() == text


@pytest.mark.parametrize("style", ["underscore", "angle"])
def test_a_newer_field_appears_only_where_it_differs(style):
    signature = from_string(next(t for t in RELEASED if t.startswith("Patch_Forward"))).signature
    kernel = build(signature, Patch(merged_columns=2)).Instance
    text = kernel.instance_string(style)
    assert "merged_columns=2" in text
    assert "merged_rows" not in text
    assert from_string(text) is kernel
