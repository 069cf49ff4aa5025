"""The plugin runs a project's family only if the configuration lists its module."""

import pytest

from tests.static.support import assert_same_words, get_plugin_errors

FAMILY = """
from collections.abc import Iterator
from reflect import register
import own_limits

class StripAlgorithm(Concept, typing.Protocol):
    @property
    def length(self) -> int: ...

@attrs.frozen
class Strip:
    length: int

class StripFamily(ContractionFamily[StripAlgorithm, ContractionTraits]):
    name, concept, descriptor, traits = "Strip", StripAlgorithm, Strip, ContractionTraits

    def limits(self, traits: ContractionTraits) -> Iterator[str]:
        if traits.algorithm.length > own_limits.MAX_LENGTH:
            yield "length: too long"

StripBuilder = register(StripFamily())
"""
TEMPLATE = """
@attrs.frozen
class RowTile:
    block_size: typing.Annotated[int, Choices(32, 64)]

class Copy[T: DataType](KernelTemplate[RowTile]):
    source_text = "kernel void copy(input x, output y) {}"

    def run(self, x: Tensor[T, RowMajor]) -> Tensor[T, RowMajor]:
        return self.empty_like(x)

    @staticmethod
    def compute_reference(x: typing.Any) -> typing.Any:
        return x
"""
TEMPLATE_USE = """
from own_template import Copy, RowTile
from_string("Copy_fp32_32")
K = Copy[FP32].build(RowTile(64))
size: typing.Literal[64] = InstanceTraits[K].block_size
Copy[FP32].build(RowTile(48))
"""
LISTED = "[tilewright.mypy]\nfamily_modules = own_family, own_template\n"


@pytest.fixture
def project(workspace):
    workspace.write_module("own_family", FAMILY)
    workspace.write("own_limits.py", "MAX_LENGTH = 16\n")
    workspace.write_module("own_template", TEMPLATE)
    workspace.write_module("own_use", TEMPLATE_USE)
    imports = "from own_family import Strip, StripBuilder\n"
    workspace.write_module("own_kernel", imports + "StripBuilder[sig, Strip(20)]")
    workspace.write_module(
        "own_dispatch",
        imports + "ConvBuilder[sig, Strip(4)]\nfrom_string('Strip_' + 'Forward')\n",
    )
    yield workspace
    workspace.configure()


@pytest.mark.slow
def test_an_unlisted_family_silences_what_it_could_make_valid(project):
    messages = project.run_mypy("own_kernel.py", "own_dispatch.py")
    assert get_plugin_errors(messages["own_kernel"] + messages["own_dispatch"]) == []
    assert get_plugin_errors(project.run_mypy("own_use.py")["own_use"]) == []


def test_a_listed_family_is_checked_and_a_warm_cache_sees_its_changed_limit(project):
    project.configure(LISTED)
    messages = project.run_mypy("own_kernel.py", "own_dispatch.py", "own_use.py")
    assert_same_words(messages["own_use"], project.import_modules(["own_use"])["own_use"])
    assert {message.line for message in messages["own_use"]} == {6}
    assert_same_words(messages["own_kernel"], project.import_modules(["own_kernel"])["own_kernel"])
    assert messages["own_kernel"][-1].text.endswith("length = 16")
    assert [error.code for error in get_plugin_errors(messages["own_dispatch"])] == [
        "kernel-string"
    ]
    project.write("own_limits.py", "MAX_LENGTH = 32\n")
    assert project.run_mypy("own_kernel.py")["own_kernel"] == []


def test_a_listed_module_that_does_not_import_is_a_configuration_error(project):
    project.configure("[tilewright.mypy]\nfamily_modules = absent\n")
    result = project.run_python("-m", "mypy", "own_kernel.py")
    assert result.returncode == 2
    assert "mypy.ini: error: cannot import absent: ModuleNotFoundError" in result.stderr


@pytest.mark.exhaustive
def test_dmypy_never_applies_an_outdated_limit(project):
    def count_errors(*arguments):
        messages = project.run_mypy(*arguments, "own_kernel.py", program="mypy.dmypy")
        return len(get_plugin_errors(messages["own_kernel"]))

    project.configure(LISTED)
    try:
        assert count_errors("run", "--") == 1
        project.write("own_limits.py", "MAX_LENGTH = 32\n")
        assert count_errors("check") == 0
        project.write("own_limits.py", "MAX_LENGTH = 8\n")
        assert count_errors("run", "--") == 1  # This command restarts the daemon.
    finally:
        project.run_python("-m", "mypy.dmypy", "stop")
