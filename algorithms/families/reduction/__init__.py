"""The reduction template."""
