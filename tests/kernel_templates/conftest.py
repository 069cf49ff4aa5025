from tests.dispatch.conftest import cli, store

__all__ = ["cli", "store"]
