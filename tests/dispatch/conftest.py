import json

import pytest
from typer.testing import CliRunner

import tilewright as tw
from reflect import register
from reflect.family import REGISTERED
from tests.dispatch.doubles import FaultyFamily
from tilewright.cli.app import app


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Each test has a store of its own, and shares the built programs with the others."""
    monkeypatch.setattr(
        "tilewright.selection.store.get_cache_directory", lambda: tmp_path / "cache"
    )
    yield tw.Store()
    tw.Registry.instance().clear()
    tw.default_registry.clear()


@pytest.fixture
def faulty_family():
    """A user's family, which offers one kernel for each fault name in its `offers` list."""
    family = register(FaultyFamily())
    family.offers = []
    yield family
    del REGISTERED[family.name]


@pytest.fixture
def cli():
    def invoke_cli(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments and result.stdout:
            result.document = json.loads(result.stdout)
        return result

    return invoke_cli
