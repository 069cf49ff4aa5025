import pytest

from tests.static.support import Workspace


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """One directory, so that mypy analyzes the library once."""
    return Workspace(tmp_path_factory.mktemp("static"))
