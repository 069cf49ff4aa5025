"""The elementwise template."""
