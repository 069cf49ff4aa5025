"""Composable Kernel's families, which run on the portable engine."""
