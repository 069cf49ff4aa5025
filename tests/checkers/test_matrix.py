"""Four type checkers accept the examples and the manual, and reject the manual's mistakes.

In `cases/`, a line that ends in `# error` must be rejected and every other line accepted. A
checker's defect is pinned as `# error, except in ty` or `# valid, except in ty`.
"""

import ast
import re
from pathlib import Path

import pytest

from tests.checkers.runners import ROOT, RUNNERS
from tests.test_docs import SCRIPTS

pytestmark = pytest.mark.exhaustive

MARKER = re.compile(r"# (error|valid)(?:, except in (.+))?$")
CASES = {
    f"cases/{path.name}": path.read_text(encoding="utf-8")
    for path in sorted(Path(__file__).parent.glob("cases/*.py"))
}
EXAMPLES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted(ROOT.glob("examples/**/*.py"))
}
DOCUMENTATION = EXAMPLES | {page: script for page, script in SCRIPTS.items() if script}


def get_module_file_name(source_name):
    return re.sub(r"\W", "_", source_name) + ".py"


def get_expected_lines(source, checker):
    markers = enumerate(map(MARKER.search, source.splitlines()), 1)
    return {
        line
        for line, marker in markers
        if marker and (marker[1] == "error") != (checker in re.findall(r"\w+", marker[2] or ""))
    }


@pytest.fixture(scope="module", params=RUNNERS)
def checker(request):
    return request.param


@pytest.fixture(scope="module")
def errors(checker, tmp_path_factory):
    """For each source, the checker's error messages by line number."""
    directory = tmp_path_factory.mktemp(checker)
    errors_by_file = {}
    for name, source in (DOCUMENTATION | CASES).items():
        (directory / get_module_file_name(name)).write_text(source, encoding="utf-8")
        errors_by_file[get_module_file_name(name)] = {}
    for path, line, message in RUNNERS[checker](directory):
        errors_by_file[Path(path).name][line] = message
    return {name: errors_by_file[get_module_file_name(name)] for name in DOCUMENTATION | CASES}


@pytest.mark.parametrize("name", DOCUMENTATION)
def test_a_page_or_an_example_is_accepted(errors, name):
    assert errors[name] == {}


@pytest.mark.parametrize("name", CASES)
def test_exactly_the_marked_lines_are_rejected(checker, errors, name):
    expected = get_expected_lines(CASES[name], checker)
    unexpected = {line: message for line, message in errors[name].items() if line not in expected}
    missed = sorted(expected - errors[name].keys())
    assert (unexpected, missed) == ({}, [])


def test_the_table_of_mistakes_has_one_case_for_each_row_and_names_each_exception():
    page = (ROOT / "docs" / "typed-layer.md").read_text(encoding="utf-8")
    table = page.partition("| Mistake |")[2].partition("\n\n")[0]
    rows = dict(re.findall(r"^\| (.+?) \| (yes.*?) \|", table, re.MULTILINE))

    source, expected_rows = CASES["cases/mistakes.py"], {}
    for function in ast.parse(source).body:
        if isinstance(function, ast.FunctionDef):
            body = "\n".join(source.splitlines()[function.lineno : function.end_lineno])
            error_count = body.count("# error")
            assert error_count, function.name
            exceptions = [c for c in RUNNERS if len(get_expected_lines(body, c)) < error_count]
            verdict = f"yes, except in {' and '.join(exceptions)}" if exceptions else "yes"
            expected_rows[ast.get_docstring(function)] = verdict
    assert rows == expected_rows
