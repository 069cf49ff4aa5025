"""`python -m tilewright` is the `tilewright` command."""

from tilewright.cli.app import app

app(prog_name="tilewright")
