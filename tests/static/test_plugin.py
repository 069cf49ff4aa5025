"""The plugin's verdict is that of the import, or silence."""

import re

import pytest

from tests.static import cases
from tests.static.support import ROOT, assert_same_words, get_plugin_errors
from tilewright.mypy.config import read_family_modules

MODULES = {name: text for name, (_, text) in cases.INVALID.items()} | cases.VALID
README_SECTION = re.compile(
    r"^```py\n# (\w+)\.py\n(.*?)^```$.*?^```console\n\$ mypy \1\.py\n(.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


@pytest.fixture(scope="module")
def messages(workspace):
    for name, text in cases.HELPERS.items():
        workspace.write(name, text)
    modules = MODULES | {
        "literals": cases.LITERALS,
        "in_function": f"def declare() -> None:\n    tile = 63\n    {cases.declare('tile')}",
        "in_main": f"if __name__ == '__main__':\n    {cases.BAD}",
        "named_signature": (
            "bad = GemmSignature(FP16, c_operation=Add)\nGemmBuilder[bad, Reference()]"
        ),
        "ignored": f"{cases.BAD}  # type: ignore[kernel-limit]",
        "used": f"K = {cases.BAD}\nprint(InstanceTraits[K].block_size, K().run)",
    }
    for name, text in modules.items():
        workspace.write_module(f"case_{name}", text)
    found = workspace.run_mypy(*(f"case_{name}.py" for name in modules))
    assert not (workspace.directory / "side_effect.txt").exists()
    return {name: found[f"case_{name}"] for name in modules}


@pytest.fixture(scope="module")
def import_errors(workspace, messages):
    errors = workspace.import_modules(f"case_{name}" for name in MODULES)
    return {name: errors[f"case_{name}"] for name in MODULES}


@pytest.mark.parametrize("name", cases.INVALID)
def test_an_invalid_declaration_gets_the_runtime_diagnostic(name, messages, import_errors):
    code, text = cases.INVALID[name]
    errors = [(m.line, m.code) for m in messages[name] if m.severity == "error"]
    assert errors == [(len(text.strip().splitlines()) + 1, f"kernel-{code}")]
    assert_same_words(messages[name], import_errors[name])


@pytest.mark.parametrize("name", cases.VALID)
def test_a_valid_program_is_not_reported(name, messages, import_errors):
    assert import_errors[name] is None
    assert get_plugin_errors(messages[name]) == []


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("in_function", [4]),
        ("in_main", [3]),
        ("named_signature", [2, 3]),
        ("ignored", []),
        ("used", [2]),
    ],
)
def test_error_lines(name, lines, messages):
    assert [m.line for m in messages[name] if m.severity == "error"] == lines


def test_integer_traits_are_literals_and_cause_no_errors(messages):
    expected = "Literal[256]", "Literal[16]", "Literal[4]", "Literal[64]", "int"
    assert [m.text for m in messages["literals"]] == [f'Revealed type is "{t}"' for t in expected]


def test_the_readme_shows_the_output_of_mypy(workspace):
    name, code, expected = README_SECTION.search((ROOT / "README.md").read_text("utf-8")).groups()
    workspace.write(f"{name}.py", f"# {name}.py\n{code}")
    assert workspace.run_python("-m", "mypy", f"{name}.py").stdout == expected


def test_a_warm_cache_sees_a_changed_constant(workspace):
    workspace.write("warm_middle.py", "from warm_constants import TILE\nDOUBLE = 2 * TILE\n")
    workspace.write_module("warm", f"from warm_middle import DOUBLE\n{cases.declare('DOUBLE')}")
    for tile, error_count in (32, 0), (33, 1), (34, 0):
        workspace.write("warm_constants.py", f"TILE = {tile}\n")
        assert len(get_plugin_errors(workspace.run_mypy("warm.py")["warm"])) == error_count


def test_the_plugin_loads_no_backend(workspace):
    result = workspace.run_python("-c", "import sys, tilewright.mypy; print(*sys.modules)")
    assert {"mypy", "numpy", "pyopencl"} & set(result.stdout.split()) == {"mypy"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("mypy.ini", "[mypy]\n", []),
        ("setup.cfg", "[tilewright.mypy]\nfamily_modules = a.b,\n  c\n", ["a.b", "c"]),
        ("pyproject.toml", "[tool.tilewright.mypy]\nfamily_modules = ['a', 'b']\n", ["a", "b"]),
        ("pyproject.toml", "[tool.tilewright.mypy]\nfamily_modules = 1\n", "list of module names"),
        ("mypy.ini", "[tilewright.mypy]\nmodules = a\n", "only the option family_modules"),
    ],
)
def test_configuration(name, text, expected, tmp_path):
    (tmp_path / name).write_text(text)
    if isinstance(expected, list):
        assert read_family_modules(tmp_path / name) == expected
    else:
        with pytest.raises(ValueError, match=expected):
            read_family_modules(tmp_path / name)
